//! A run that follows from one that has ended: its retry, or its undoing. Both keep its definition and parameters.

use std::sync::Arc;

use super::plan::{EarlierRun, RunRequest, plan};
use crate::error::{Result, fail};
use crate::model::batch::Batch;
use crate::model::job::{Job, Status};
use crate::model::runbook::{RunbookCall, Section};
use crate::model::spec::{Author, Spec, Work};
use crate::pipeline::Call;
use crate::pipeline::job_request::{JobRequest, Options};
use crate::pipeline::submit::{Submitted, submit};
use crate::pipeline::views::run::with_rollbacks;
use crate::store::Found;

/// The definition, and the rights with which `call` may use it.
async fn definition(call: &Call, job: &Job) -> Result<(RunbookCall, Author, Option<String>)> {
    match call.app.store.spec(job).await? {
        Spec { work: Work::Runbook(run), author: Author::RunbookFile, tool, .. } => {
            Ok((*run, Author::RunbookFile, tool))
        }
        Spec { work: Work::Runbook(run), tool, .. } => Ok((*run, call.author(), tool)),
        _ => Err(fail!("not_retryable-outline", id = job.id)),
    }
}

/// `jobs` are those of the first run that this one takes up.
async fn plan_again(call: &Arc<Call>, jobs: &[&Job], mut earlier: EarlierRun, options: Options) -> Result<JobRequest> {
    let (run, author, tool) = definition(call, jobs[0]).await?;
    let section = |job: &Job| job.run.as_ref().map(|run| run.section).unwrap_or_default();
    earlier.unfinished = jobs.iter().map(|job| ((section(job), job.alias.clone()), job.id)).collect();
    let repeats_before = earlier.retried.is_some() && jobs.iter().any(|job| section(job) == Section::Before);
    earlier.before = run.before.filter(|_| !repeats_before);
    // The servers that go on must name their folders and files as those that have completed did.
    earlier.identity = Some((run.run_id, run.started_at));
    let servers: Vec<_> =
        jobs.iter().filter(|job| section(job) == Section::Steps).map(|job| job.alias.clone()).collect();
    if let Some(alias) =
        servers.iter().find(|alias| author == Author::RunbookFile && call.setup.inventory.is_record(alias))
    {
        return Err(fail!("denied-record_in_file", name = alias));
    }
    let before = Options {
        priority: Some(jobs[0].priority),
        notify_room: jobs[0].room.clone(),
        retries: run.retries,
        ..Options::default()
    };
    let request = RunRequest {
        runbook: run.runbook,
        author,
        params: run.params,
        servers,
        options: options.within(&before),
        earlier: Some(earlier),
    };
    let mut request = Box::pin(plan(call, request)).await?;
    for step in &mut request.steps {
        step.tool.clone_from(&tool);
    }
    Ok(request)
}

/// The servers that did not complete, or that were rolled back, each from its first step.
pub async fn retry(call: &Arc<Call>, batch: &Batch, jobs: &[Job], options: Options) -> Result<JobRequest> {
    if jobs.iter().all(|job| job.run.as_ref().is_some_and(|run| run.undoes.is_some())) {
        return Err(fail!("not_retryable-undoing", id = batch.id));
    }
    let left = with_rollbacks(jobs)
        .into_iter()
        .filter(|(job, rollback)| job.status != Status::Completed || rollback.is_some());
    let left: Vec<_> = left.map(|(job, _)| job).collect();
    if left.is_empty() {
        return Err(fail!("not_retryable-completed", id = batch.id));
    }
    plan_again(call, &left, EarlierRun { retried: Some(batch.id), ..EarlierRun::default() }, options).await
}

/// What a crash, a cancel or a failed undo has left on the servers that did not complete.
pub async fn undo(call: &Arc<Call>, found: Found, wait: Option<f64>) -> Result<Found> {
    let batch = match found {
        Found::Batch(batch) => *batch,
        Found::Job(job) => {
            return Err(fail!("bad_argument-undo_whole", id = job.id, run = job.run_id().unwrap_or_default()));
        }
    };
    if let Some(retry) = batch.retried_as {
        return Err(fail!("not_retryable-retried", id = batch.id, retry = retry));
    }
    let jobs = call.members(&Found::Batch(Box::new(batch.clone())), &Status::ALL).await?;
    let mut earlier = EarlierRun::default();
    let mut left = Vec::new();
    for (job, rollback) in with_rollbacks(&jobs) {
        let latest = rollback.unwrap_or(job);
        let rest = latest.run.as_ref().map(|run| run.left_to_undo(job.id));
        if let Some(rest) = rest.filter(|rest| latest.status != Status::Completed && rest.has_steps_to_undo()) {
            earlier.to_undo.insert(job.id, rest);
            left.push(job);
        }
    }
    if left.is_empty() {
        return Err(fail!("bad_argument-nothing_to_undo", id = batch.id));
    }
    // The key makes a second such call give the first one's run.
    let options = Options { wait, idempotency_key: Some(format!("undo:{}", batch.id)), ..Options::default() };
    match submit(call, plan_again(call, &left, earlier, options).await?).await? {
        Submitted::Stored(found) => Ok(found),
        Submitted::DryRun(_) => Ok(Found::Batch(Box::new(batch))),
    }
}
