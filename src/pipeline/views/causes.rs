//! Giving each cause of failure once in a reply.

use std::collections::HashMap;

use crate::error::{Error, ShownError};
use crate::i18n::{Message, msg};
use crate::model::job::{Job, Status};
use crate::model::stage::DependencyResult;
use crate::pipeline::Call;

/// For an error that the reply gives whole at `place`.
pub fn same_as(call: &Call, error: &ShownError, place: &str) -> ShownError {
    ShownError {
        code: error.code.clone(),
        message: call.say(&msg!("cause-same", place = place)),
        hint: call.say(&msg!("cause-see", place = place)),
    }
}

/// A job that was skipped quotes the failure that stopped it. Where that is one of `jobs`, it then only names it.
pub fn name_failures_in_skips(jobs: &mut [Job]) {
    let mut names = HashMap::<Message, Message>::new();
    for job in jobs.iter().filter(|job| job.status != Status::Skipped) {
        if let Some(DependencyResult::Failed(failure)) = job.verdict() {
            let named = msg!("blame-listed", id = job.id, alias = &job.alias);
            let in_step = job.name.as_ref().map(|name| msg!("blame-step", name = name, failure = named.clone()));
            names.insert(failure, in_step.unwrap_or(named));
        }
    }
    let errors = jobs.iter_mut().filter(|job| job.status == Status::Skipped).filter_map(|job| job.error.as_mut());
    for error in errors {
        if let Some(named) = error.part("failure").and_then(|failure| names.get(&failure)) {
            let Error(message) = error;
            message.args.retain(|(name, _)| name != "failure");
            message.args.push(("failure".into(), named.clone().into()));
        }
    }
}
