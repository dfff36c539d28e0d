//! Looking through jobs for those that no index lists.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::job::{Job, Status};
use crate::model::role::names_caller;

#[derive(Clone, Default)]
pub struct JobFilter {
    pub status: Option<Status>,
    pub aliases: Option<Arc<HashSet<String>>>,
    pub who: Option<String>,
    /// A job passes if it was unfinished at any moment between the two.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Lets the store pass over jobs that cannot hold this text, in any letter case. The caller checks the others.
    pub text: Option<String>,
}

/// One stretch of a search, from newer jobs to older ones.
#[derive(Default)]
pub struct Candidates {
    pub jobs: Vec<Job>,
    pub examined: u64,
    /// The number and the creation of the last job that was examined. `None` when there was none left.
    pub reached: Option<(u64, Timestamp)>,
}

impl JobFilter {
    /// By all but `text`.
    pub fn admits(&self, job: &Job) -> bool {
        self.status.is_none_or(|status| job.status == status)
            && self.aliases.as_ref().is_none_or(|aliases| aliases.contains(&job.alias))
            && self.who.as_ref().is_none_or(|typed| job.who.as_ref().is_some_and(|who| names_caller(typed, who)))
            && self.since.is_none_or(|since| job.completed_at.is_none_or(|end| end >= since))
            && self.until.is_none_or(|until| job.created_at <= until)
    }
}
