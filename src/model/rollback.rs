//! Which jobs of a run have been rolled back, and what is left to undo.

use std::collections::{HashMap, HashSet};

use super::job::{Job, Status};
use super::run::ServerRun;
use super::runbook::Section;

/// Each job of the run's own, with the job that has begun to roll it back.
pub fn with_rollbacks(jobs: &[Job]) -> Vec<(&Job, Option<&Job>)> {
    let undone = |job: &Job| job.run.as_ref()?.undoes;
    let ids: HashSet<_> = jobs.iter().map(|job| job.id).collect();
    let (rollbacks, mut own): (Vec<_>, Vec<_>) =
        jobs.iter().partition(|job| undone(job).is_some_and(|id| ids.contains(&id)));
    own.sort_by_key(|job| job.number);
    let begun = rollbacks.into_iter().filter(|job| job.run.as_ref().is_some_and(|run| !run.steps.is_empty()));
    let begun: HashMap<_, _> = begun.map(|job| (undone(job), job)).collect();
    own.into_iter().map(|job| (job, begun.get(&Some(job.id)).copied())).collect()
}

/// The jobs that an undo would take up, each with its steps. `before` is among them once no server needs it.
pub fn left_to_undo(jobs: &[Job]) -> Vec<(&Job, ServerRun)> {
    let own = with_rollbacks(jobs);
    let is_before = |job: &Job| job.run.as_ref().is_some_and(|run| run.section == Section::Before);
    let stands = |(job, rollback): &(&Job, Option<&Job>)| job.status == Status::Completed && rollback.is_none();
    let needs_before = own.iter().all(stands) || own.iter().any(|pair| stands(pair) && !is_before(pair.0));
    let open = own.iter().filter(|pair| !stands(pair) || (is_before(pair.0) && !needs_before));
    open.filter_map(|(job, rollback)| Some((*job, rollback.unwrap_or(job).run.as_ref()?.left_to_undo(job.id))))
        .filter(|(_, rest)| rest.has_steps_to_undo())
        .collect()
}
