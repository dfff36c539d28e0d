//! `task_retry`.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::Deserialize;

use super::Call;
use super::call::time_limit;
use super::order::{Options, Order, Step};
use crate::error::{Result, fail};
use crate::inventory::Selection;
use crate::model::batch::Batch;
use crate::model::job::{Job, Kind, Status};
use crate::model::spec::{Spec, Work};
use crate::model::stage::{Need, When};
use crate::store::Found;

#[derive(Deserialize, JsonSchema)]
pub struct Retry {
    id: String,
    #[schemars(range(min = 0))]
    timeout: Option<f64>,
    #[serde(flatten)]
    options: Options,
}

fn has_failed(job: &Job) -> bool {
    job.status != Status::Completed && !job.is_unneeded()
}

/// The jobs share `spec`. What the call leaves open stays as it was for them.
fn again(call: &Call, jobs: &[&Job], Spec { mut work, plan, tool, .. }: Spec, asked: &Retry) -> Result<Step> {
    let (first, aliases) = (jobs[0], jobs.iter().map(|job| job.alias.clone()).collect::<Vec<_>>());
    match (&mut work, asked.timeout.map(time_limit)) {
        (Work::Commands(commands), Some(limit)) => commands.steps.iter_mut().for_each(|step| step.timeout = limit),
        (Work::Transfer(transfer), Some(limit)) => transfer.timeout = limit,
        (Work::Permit { .. }, _) => return Err(fail!("not_retryable-permit", id = first.id)),
        (_, None) => {}
    }
    call.select(&aliases)?;
    let before = Options {
        priority: Some(first.priority),
        retries: Some(first.retries),
        notify_room: first.room.clone(),
        ..plan.map(|plan| plan.rollout).unwrap_or_default().into()
    };
    let concurrency = asked.options.concurrency.or(before.concurrency);
    let options = Options { concurrency, ..asked.options.clone().within(&before) };
    let step = Step::new(work, first.kind, first.summary.clone(), Selection { aliases, single: false }, options);
    // Before the tool was stored with each job, its kind told.
    let by_kind = match first.kind {
        Kind::Sequence => "task_exec_sequence",
        Kind::Transfer => "task_transfer",
        _ => "task_exec",
    };
    Ok(Step { tool: tool.or(Some(by_kind.into())), repeats: jobs.iter().map(|job| Some(job.id)).collect(), ..step })
}

/// What failed runs again, and whatever comes after it is armed again whole: a rollback guards the second try too.
fn workflow(call: &Call, batch: &Batch, jobs: &[Job], asked: &Retry) -> Result<Order> {
    if jobs.len() as u64 != batch.total() {
        return Err(fail!("not_retryable-forgotten", id = batch.id));
    }
    let (mut steps, mut positions, mut verdicts) = (Vec::new(), HashMap::new(), HashMap::new());
    let (mut left_alone, mut follows_rollback) = (HashSet::new(), batch.follows_rollback);
    for jobs in jobs.chunk_by(|left, right| left.spec == right.spec) {
        let spec = call.scheduler.store.spec(&jobs[0])?;
        let Some(plan) = spec.plan.clone() else { continue };
        let earlier = || plan.after.iter().filter(|(_, need)| *need == Need::Step).map(|(id, _)| id);
        let after: Vec<usize> = earlier().filter_map(|id| positions.get(id).copied()).collect();
        // A cancel may have ended it before it could be found not to be needed.
        let is_unneeded = match plan.when {
            When::Failure => after.is_empty(),
            When::Success => earlier().any(|id| verdicts.get(id) == Some(&true)),
            When::Always => false,
        };
        verdicts.insert(plan.stage, is_unneeded);
        let chosen: Vec<_> = jobs.iter().filter(|job| !after.is_empty() || has_failed(job)).collect();
        if chosen.len() < jobs.len() {
            left_alone.insert(plan.stage);
        }
        let has_run = jobs.iter().any(|job| !job.attempts.is_empty());
        follows_rollback |= plan.when == When::Failure && has_run && earlier().any(|id| left_alone.contains(id));
        if !is_unneeded && !chosen.is_empty() {
            positions.insert(plan.stage, steps.len());
            let mut step = again(call, &chosen, spec, asked)?;
            step.options.concurrency = plan.rollout.concurrency.map(u64::from);
            steps.push(Step { name: jobs[0].name.clone(), after, when: plan.when, ..step });
        }
    }
    let concurrency = asked.options.concurrency.or(batch.throttle.as_ref().map(|throttle| throttle.most.into()));
    let notify_room = asked.options.notify_room.clone().or_else(|| batch.room.clone());
    Ok(Order { steps, workflow: Some(Options { concurrency, notify_room, ..asked.options.clone() }), follows_rollback })
}

pub fn order(call: &Call, asked: Retry) -> Result<Order> {
    let found = call.find(&asked.id)?;
    if !found.status().has_ended() {
        return Err(fail!("not_retryable-unfinished", id = found.id()));
    }
    let jobs = call.members(&found, &Status::ALL)?;
    let failed: Vec<_> = jobs.iter().filter(|job| job.status != Status::Completed).collect();
    let nothing = || match &found {
        Found::Batch(batch) if batch.total() > jobs.len() as u64 => fail!("not_retryable-forgotten", id = batch.id),
        _ => fail!("not_retryable-completed", id = found.id()),
    };
    if let Found::Batch(batch) = &found
        && batch.is_workflow
    {
        return Some(workflow(call, batch, &jobs, &asked)?).filter(|order| !order.steps.is_empty()).ok_or_else(nothing);
    }
    let mut step = again(call, &failed, call.scheduler.store.spec(failed.first().ok_or_else(nothing)?)?, &asked)?;
    step.targets.single = matches!(found, Found::Job(_));
    Ok(step.into())
}
