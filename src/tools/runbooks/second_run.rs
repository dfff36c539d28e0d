//! A run that follows from one that has ended: its retry, or its undoing. Both keep its definition and parameters.

use std::collections::HashSet;
use std::sync::Arc;

use super::plan::{EarlierRun, RunRequest, plan};
use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::model::batch::Batch;
use crate::model::job::{Job, Status};
use crate::model::rollback::{left_to_undo, with_rollbacks};
use crate::model::run::RunSummary;
use crate::model::runbook::{RunbookCall, Section};
use crate::model::spec::{Author, Spec, Work};
use crate::pipeline::Call;
use crate::pipeline::job_request::{JobRequest, Options};
use crate::pipeline::submit::{Submitted, submit};
use crate::pipeline::views::run::{names_of, with_later_undos};
use crate::store::{Found, Page, Scope};

const JOBS_IN_A_PAGE: usize = 1000;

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
    let run = batch.run.clone().unwrap_or_default();
    if run.undoes.is_some() {
        return Err(fail!("not_retryable-undoing", id = batch.id));
    } else if let Some(undoing) = undo_under_way(call, &run).await? {
        return Err(fail!("not_retryable-unfinished", id = undoing.id()));
    }
    let jobs = with_later_undos(call, &run, jobs).await?;
    let not_undone = left_to_undo(&jobs).into_iter().filter(|(job, _)| job.status != Status::Completed);
    let not_undone: Vec<_> = not_undone.collect();
    if !not_undone.is_empty() {
        call.warn(msg!("warning-retry_not_undone", names = names_of(&not_undone)));
    }
    let left = with_rollbacks(&jobs)
        .into_iter()
        .filter(|(job, rollback)| job.status != Status::Completed || rollback.is_some());
    let left: Vec<_> = left.map(|(job, _)| job).collect();
    if left.is_empty() {
        return Err(fail!("not_retryable-completed", id = batch.id));
    }
    plan_again(call, &left, EarlierRun { retried: Some(batch.id), ..EarlierRun::default() }, options).await
}

async fn undo_under_way(call: &Call, run: &RunSummary) -> Result<Option<Found>> {
    let Some(id) = run.undone_by.last() else { return Ok(None) };
    Ok(call.app.store.if_kept(*id).await?.filter(|undoing| !undoing.status().has_ended()))
}

/// An undo must not wipe out what a later run of the same runbook, or under the same lock, does on `alias`.
async fn check_not_overtaken(call: &Call, batch: &Batch, run: &RunSummary, job: &Job, alias: &str) -> Result<()> {
    let store = &call.app.store;
    let mut seen: HashSet<_> = run.undone_by.iter().copied().chain([batch.id]).collect();
    let mut last = job.number;
    loop {
        let page = store.list(&Scope::Alias(alias.to_owned()), &Status::ALL, Page::After(last), JOBS_IN_A_PAGE).await?;
        let later = page.iter().filter(|other| !other.status.has_ended() || other.started_at() > job.started_at());
        for id in later.filter_map(Job::run_id).filter(|id| seen.insert(*id)).collect::<Vec<_>>() {
            let other = store.if_kept(id).await?.and_then(|other| other.into_batch().ok()?.run);
            if other.is_some_and(|other| other.runbook == run.runbook || (run.lock.is_some() && other.lock == run.lock))
            {
                return Err(fail!("bad_argument-overtaken", id = batch.id, later = id, alias = alias));
            }
        }
        match page.iter().map(|other| other.number).max() {
            Some(number) => last = number,
            None => return Ok(()),
        }
    }
}

/// What a crash, a cancel or a failed undo has left on the servers that did not complete.
pub async fn undo(call: &Arc<Call>, found: Found, wait: Option<f64>) -> Result<Found> {
    let batch = match found {
        Found::Batch(batch) => *batch,
        Found::Job(job) => {
            return Err(fail!("bad_argument-undo_whole", id = job.id, run = job.run_id().unwrap_or_default()));
        }
    };
    let batch = match batch.run.as_ref().and_then(|run| run.undoes) {
        Some(first) => call.app.store.get(first).await?.into_batch()?,
        None => batch,
    };
    let run = batch.run.clone().unwrap_or_default();
    if let Some(retry) = batch.retried_as {
        return Err(fail!("not_retryable-retried", id = batch.id, retry = retry));
    } else if let Some(undoing) = undo_under_way(call, &run).await? {
        return Ok(undoing);
    }
    let jobs = call.members(&Found::Batch(Box::new(batch.clone())), &Status::ALL).await?;
    let jobs = with_later_undos(call, &run, &jobs).await?;
    let mut earlier = EarlierRun { undone: Some(batch.id), ..EarlierRun::default() };
    let mut left = Vec::new();
    for (job, rest) in left_to_undo(&jobs) {
        let aliases: Vec<_> = if rest.section == Section::Steps { vec![&job.alias] } else { job.servers().collect() };
        for alias in aliases {
            check_not_overtaken(call, &batch, &run, job, alias).await?;
        }
        earlier.to_undo.insert(job.id, rest);
        left.push(job);
    }
    if left.is_empty() {
        return match run.undone_by.last() {
            Some(id) => call.app.store.get(*id).await,
            None => Err(fail!("bad_argument-nothing_to_undo", id = batch.id)),
        };
    }
    // Of two calls that race, the key gives the second the first one's run.
    let options = Options {
        wait,
        idempotency_key: Some(format!("undo:{}:{}", batch.id, run.undone_by.len())),
        ..Options::default()
    };
    match submit(call, plan_again(call, &left, earlier, options).await?).await? {
        Submitted::Stored(found) => Ok(found),
        Submitted::DryRun(_) => Ok(Found::Batch(Box::new(batch))),
    }
}
