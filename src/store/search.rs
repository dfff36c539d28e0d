//! Looking through jobs for those that no index lists.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use regex::bytes::{Regex, RegexBuilder};
use uuid::Uuid;

use crate::error::{Error, Result};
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

/// A pattern for this text inside a JSON string.
fn as_stored(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    regex::escape(&quoted[1..quoted.len() - 1])
}

/// What the JSON of a job must match for the filter to have a chance.
pub fn patterns(filter: &JobFilter) -> Result<Vec<Regex>> {
    // A summary that was cut short may go on with the text.
    let of_text = filter.text.as_ref().map(|text| format!("{}|…", as_stored(text)));
    let patterns = of_text.into_iter().chain(filter.who.as_deref().map(as_stored));
    patterns
        .map(|pattern| RegexBuilder::new(&pattern).case_insensitive(true).build().map_err(Error::internal))
        .collect()
}

/// The first and the last of the ids that start so.
pub fn id_range(typed: &str) -> Option<(Uuid, Uuid)> {
    let digits = typed.trim().replace('-', "");
    let bound =
        |filler: &str| Uuid::parse_str(&(digits.clone() + &filler.repeat(32_usize.checked_sub(digits.len())?))).ok();
    bound("0").zip(bound("f"))
}
