//! From a job request to stored jobs: what every call that starts jobs has in common.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::call::seconds;
use super::dry_run::{DryRun, dry_run};
use super::job_request::{DEFAULT_WAIT, JobRequest, Options, PlannedRun, RequestedStep, capped};
use super::limits::{check_dependencies, check_total};
use super::views::View;
use super::{Call, Caller, admission};
use crate::error::{Code, Error, Result, fail};
use crate::i18n::shorten;
use crate::model::batch::{Batch, Throttle};
use crate::model::job::{Job, SUMMARY_CHARS, Status};
use crate::model::room::{RoomState, check_name};
use crate::model::spec::{Author, Spec, Work};
use crate::model::stage::{Need, Plan, Rollout, StageSlot, When};
use crate::model::{later, now};
use crate::store::{Found, Submission};

const AWAITED_CHARS: usize = 200;
const LONGEST_KEY: usize = 1024;

pub enum Submitted {
    Stored(Found),
    DryRun(Box<DryRun>),
}

/// The shapes of the result of a tool that starts jobs.
#[derive(serde::Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum JobToolResult {
    Queued(View),
    DryRun(Box<DryRun>),
}

/// Jobs that have yet to be judged.
pub struct Prepared {
    pub submission: Submission,
    pub run: Option<PlannedRun>,
}

/// For the run of a schedule.
#[derive(Default)]
pub struct ScheduledRun {
    pub schedule: Option<String>,
    /// The run before, which must end first.
    pub follows: Option<Uuid>,
    /// Whoever asked for this run out of its time.
    pub started_by: Option<Arc<Caller>>,
}

pub fn reminder_time(after: Option<f64>) -> Option<Timestamp> {
    after.filter(|after| *after > 0.0).map(|after| later(now(), seconds(after)))
}

async fn awaited(call: &Call, options: &Options) -> Result<Vec<Uuid>> {
    let typed = options.after.as_deref().unwrap_or_default();
    let limit = call.setup.config.limits.steps;
    if typed.len() > limit {
        return Err(fail!("too_large-steps", count = typed.len(), limit = limit));
    }
    let mut ids = Vec::new();
    for id in typed {
        ids.push(call.find(id).await?.id());
    }
    Ok(ids)
}

async fn room(call: &Call, options: &Options) -> Result<Option<String>> {
    let Some(name) = &options.notify_room else { return Ok(None) };
    check_name("notify_room", name)?;
    call.app.store.check_room_count(name).await?;
    let locked = call.app.store.room(name).await?.filter(|room| room.state == RoomState::Locked);
    locked.map_or(Ok(()), |room| room.check_open()).map(|()| Some(name.clone()))
}

/// Stored with each key, so what an earlier release hashed for the same call must stay as it was.
async fn fingerprint(call: &Call, request: &JobRequest) -> Result<String> {
    let mut hash = Sha256::new();
    for step in &request.steps {
        let RequestedStep { work, targets, repeats, options, .. } = step;
        let priority = options.priority.unwrap_or(0);
        let retries = options.retries.unwrap_or(0);
        if let Work::Runbook(run) = work {
            // Not its id or its time, nor a file's text, which may be edited between a call and its repetition.
            let text = run.runbook.path.is_none().then_some(&run.runbook);
            let essence =
                (&run.runbook.name, text, &run.params, &step.name, &targets.aliases, repeats, options.rollout()?);
            hash.update(serde_json::to_vec(&essence).map_err(Error::internal)?);
            continue;
        }
        let essence = (work, &targets.aliases, repeats, priority, options.start_time()?, retries);
        hash.update(serde_json::to_vec(&essence).map_err(Error::internal)?);
        let after = awaited(call, options).await?;
        let rollout = options.rollout()?;
        if step.name.is_some() || !after.is_empty() || rollout != Rollout::default() {
            let arrangement = (&step.name, &step.after, step.when, after, rollout, request.options().concurrency);
            hash.update(serde_json::to_vec(&arrangement).map_err(Error::internal)?);
        }
    }
    Ok(hex::encode(hash.finalize()))
}

/// `stages` are the id and name of each step of a workflow. `None` when nothing can hold the step's jobs back.
async fn plan(
    call: &Call,
    step: &RequestedStep,
    stages: &[(Uuid, String)],
    at: usize,
    origin: &ScheduledRun,
) -> Result<Option<Plan>> {
    let outside = awaited(call, &step.options).await?;
    let rollout = step.options.rollout()?;
    let follows = origin.follows.filter(|_| step.after.is_empty());
    if stages.is_empty() && outside.is_empty() && follows.is_none() && rollout == Rollout::default() {
        return Ok(None);
    }
    let names = step.after.iter().map(|at| stages[*at].1.clone());
    let names: Vec<_> = names.chain(outside.iter().chain(&follows).map(Uuid::to_string)).take(AWAITED_CHARS).collect();
    let after = (step.after.iter().map(|at| (stages[*at].0, Need::Step)))
        .chain(outside.iter().map(|id| (*id, Need::Completion)))
        .chain(follows.map(|id| (id, Need::End)));
    Ok(Some(Plan {
        stage: stages.get(at).map_or_else(Uuid::new_v4, |(id, _)| *id),
        after: after.collect(),
        awaited: shorten(&names.join(", "), AWAITED_CHARS),
        when: step.when,
        rollout,
    }))
}

async fn part(
    call: &Call,
    step: RequestedStep,
    plan: Option<Plan>,
    common: &Job,
    author: Author,
) -> Result<(Spec, Vec<Job>)> {
    let RequestedStep { tool, work, kind, summary, targets, options, repeats, name, runs, .. } = step;
    let model = Job {
        kind,
        summary: shorten(&summary, SUMMARY_CHARS),
        priority: options.priority.unwrap_or(0),
        run_at: options.start_time()?,
        retries: options.retries.unwrap_or(0),
        remind_at: reminder_time(options.remind_after),
        held: plan.is_some(),
        name: name.filter(|_| runs.is_empty()),
        room: room(call, &options).await?,
        ..common.clone()
    };
    let models = std::iter::repeat_n(model, targets.aliases.len());
    let job = |(position, (alias, model)): (u32, (String, Job))| Job {
        id: if common.batch.is_some() { Uuid::new_v4() } else { call.id },
        alias,
        retry_of: repeats.get(position as usize).copied().flatten(),
        slot: plan.as_ref().map(|plan| StageSlot { stage: plan.stage, position }),
        ..model
    };
    let mut jobs: Vec<_> = (0..).zip(targets.aliases.into_iter().zip(models)).map(job).collect();
    for (job, (id, run)) in jobs.iter_mut().zip(runs) {
        job.id = id;
        job.run = Some(Box::new(run));
    }
    Ok((Spec { work, agent: call.agent_socket(), plan, tool, token: call.caller.token.clone(), author }, jobs))
}

/// Checks all that can be known beforehand, and stores nothing.
pub async fn prepare(call: &Call, mut request: JobRequest, origin: &ScheduledRun) -> Result<Prepared> {
    // The jobs that roll a run back stand for no further servers.
    let is_rollback = |step: &&RequestedStep| request.run.is_some() && step.when == When::Failure;
    check_total(
        call,
        request.total() - request.steps.iter().filter(is_rollback).map(|step| step.runs.len()).sum::<usize>(),
    )?;
    let author = request.run.as_ref().map_or(call.author(), |run| run.author);
    let dependencies = |step: &RequestedStep| step.after.len() + step.options.after.as_ref().map_or(0, Vec::len);
    check_dependencies(call, request.steps.iter().map(dependencies).sum())?;
    let mut options = request.options().clone();
    if options.idempotency_key.as_ref().is_some_and(|key| key.is_empty() || key.len() > LONGEST_KEY) {
        return Err(fail!("bad_argument-key", limit = LONGEST_KEY));
    }
    if let Some(key) = &mut options.idempotency_key {
        super::arguments::plain("idempotency_key", &format!("-{key}"))?;
        // Each token has keys of its own.
        call.caller.token.iter().for_each(|token| *key = format!("{token}\0{key}"));
    }
    let key = match options.idempotency_key.clone() {
        Some(key) => Some((key, fingerprint(call, &request).await?)),
        None => None,
    };
    for step in &mut request.steps {
        if let Work::Transfer(transfer) = &mut step.work
            && !call.caller.is_local_operator()
        {
            super::file_access::confine(call, transfer)?;
        }
        step.check_secrets(&call.setup, call.author())?;
    }
    let is_workflow = request.workflow.is_some();
    let common = Job {
        created_at: now(),
        batch: request.is_batch().then_some(call.id),
        idempotency_key: options.idempotency_key.clone(),
        schedule: origin.schedule.clone(),
        who: Some(origin.started_by.as_ref().unwrap_or(&call.caller).who()),
        ..Job::default()
    };
    let most = options.concurrency.filter(|_| is_workflow);
    let batch = Batch {
        id: call.id,
        created_at: common.created_at,
        is_workflow,
        follows_rollback: request.follows_rollback,
        retry_of: request.retry_of,
        run: request.run.as_ref().map(|run| run.summary.clone()),
        room: room(call, &options).await?,
        schedule: origin.schedule.clone(),
        who: common.who.clone(),
        throttle: most.map(|most| Throttle { most: capped(most), ..Throttle::default() }),
        ..Batch::default()
    };
    let named = request.steps.iter().filter(|_| is_workflow);
    let stages: Vec<_> = named.map(|step| (Uuid::new_v4(), step.name.clone().unwrap_or_default())).collect();
    let mut parts = Vec::new();
    for (at, step) in request.steps.into_iter().enumerate() {
        let plan = plan(call, &step, &stages, at, origin).await?;
        parts.push(part(call, step, plan, &common, author).await?);
    }
    let submission = Submission {
        id: call.id,
        batch: common.batch.map(|_| batch),
        parts,
        key,
        most_unfinished: call.setup.config.limits.unfinished_jobs,
        record: Default::default(),
    };
    Ok(Prepared { submission, run: request.run })
}

/// Returns once the jobs need the caller's attention, or its wait is over.
/// Or the caller would take an outage for a refusal, and start the job again.
pub fn naming_stored_job(id: Uuid, error: Error) -> Error {
    match error.code() {
        Code::DatabaseUnavailable => fail!("database_unavailable-accepted", id = id, cause = error),
        _ => error,
    }
}

pub async fn submit(call: &Call, request: JobRequest) -> Result<Submitted> {
    let store = &call.app.store;
    let is_dry = request.options().dry_run;
    let wait = request.options().wait.unwrap_or(DEFAULT_WAIT);
    let prepared = prepare(call, request, &ScheduledRun::default()).await?;
    if is_dry {
        return Ok(Submitted::DryRun(Box::new(Box::pin(dry_run(call, prepared)).await?)));
    }
    let id = store.submit(admission::admit(call, prepared).await?).await?;
    call.keep_while_connected(id);
    let needs_person = |found: &Found| call.may_ask_person && found.status() == Status::AwaitingApproval;
    let look = || store.get(id);
    let is_enough = |found: &Found| call.needs_attention(found) || needs_person(found);
    let found = match call.watch(id.into(), call.deadline(wait), look, is_enough).await {
        // The job is stored, so the answer must name it.
        Err(error) if error.code() == Code::TooManyWaits => store.get(id).await,
        found => found,
    };
    let found = found.map_err(|error| naming_stored_job(id, error))?;
    if call.sees(&found).await { Ok(Submitted::Stored(found)) } else { Err(fail!("unknown_id", id = id)) }
}
