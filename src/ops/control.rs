//! `task_cancel`, `task_retry` and `task_remind`.

use std::sync::Arc;

use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Call;
use super::call::time_limit;
use super::submit::{DEFAULT_WAIT, Options, Order, Started, reminder_time, submit};
use super::views::{self, View};
use crate::error::{Result, fail};
use crate::inventory::Selection;
use crate::model::job::{Job, Status};
use crate::model::spec::Work;
use crate::model::state::Event;
use crate::scheduler::UNFINISHED;
use crate::store::{Found, Scope};

#[derive(Deserialize, JsonSchema)]
pub struct Cancel {
    id: String,
    #[schemars(range(min = 0))]
    wait: Option<f64>,
    #[serde(default)]
    abandon: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Retry {
    id: String,
    #[schemars(range(min = 0))]
    timeout: Option<f64>,
    #[serde(flatten)]
    options: Options,
}

#[derive(Deserialize, JsonSchema)]
pub struct Remind {
    id: String,
    #[schemars(range(min = 0))]
    remind_after: f64,
}

fn members(call: &Call, found: &Found, statuses: &[Status]) -> Result<Vec<Job>> {
    match found {
        Found::Job(job) => Ok(Vec::from_iter(statuses.contains(&job.status).then(|| (**job).clone()))),
        Found::Batch(batch) => call.scheduler.store.all(&Scope::Batch(batch.id), statuses),
    }
}

pub async fn cancel(call: Arc<Call>, Cancel { id, wait, abandon }: Cancel) -> Result<View> {
    let (store, found) = (&call.scheduler.store, call.scheduler.store.find(&id)?);
    match &found {
        Found::Job(job) => call.scheduler.cancel(job.id).await?,
        Found::Batch(batch) => call.scheduler.cancel_batch(batch.id).await?,
    }
    if abandon {
        let running = members(&call, &found, &[Status::Running])?;
        try_join_all(running.iter().map(|job| call.scheduler.abandon(job)).collect::<Vec<_>>()).await?;
    }
    // Unless asked to, it does not wait for a server that is known to be out of reach.
    let is_settled = |found: &Found| {
        found.status().has_ended() || (wait.is_none() && matches!(found, Found::Job(job) if job.out_of_reach.is_some()))
    };
    let look = || std::future::ready(store.get(found.id()));
    views::whole(
        &call,
        call.watch(found.id(), false, call.deadline(wait.unwrap_or(DEFAULT_WAIT)), look, is_settled).await?,
    )
    .await
}

pub async fn retry(call: Arc<Call>, Retry { id, timeout, mut options }: Retry) -> Result<Started> {
    let found = call.scheduler.store.find(&id)?;
    if !found.status().has_ended() {
        return Err(fail!("not_retryable-unfinished", id = found.id()));
    }
    let jobs = members(&call, &found, &[Status::Failed, Status::Crashed, Status::Cancelled, Status::Skipped])?;
    let first = jobs.first().ok_or_else(|| fail!("not_retryable-completed", id = found.id()))?;
    let aliases: Vec<_> = jobs.iter().map(|job| job.alias.clone()).collect();
    call.select(&aliases)?;
    options.priority.get_or_insert(first.priority);
    options.retries.get_or_insert(first.retries);
    let mut work = call.scheduler.store.spec(first)?.work;
    match (&mut work, timeout.map(time_limit)) {
        (Work::Commands(commands), Some(limit)) => commands.steps.iter_mut().for_each(|step| step.timeout = limit),
        (Work::Transfer(transfer), Some(limit)) => transfer.timeout = limit,
        (_, None) => {}
    }
    let order = Order {
        work,
        kind: first.kind,
        summary: first.summary.clone(),
        targets: Selection { aliases, single: matches!(found, Found::Job(_)) },
        repeats: jobs.iter().map(|job| job.id).collect(),
    };
    submit(call, order, options).await
}

pub async fn remind(call: Arc<Call>, Remind { id, remind_after }: Remind) -> Result<View> {
    let found = call.scheduler.store.find(&id)?;
    let (jobs, at) = (members(&call, &found, &UNFINISHED)?, reminder_time(Some(remind_after)));
    try_join_all(
        jobs.iter().map(|job| call.scheduler.store.transition(job.id, vec![Event::Remind(at)])).collect::<Vec<_>>(),
    )
    .await?;
    views::whole(&call, call.scheduler.store.get(found.id())?).await
}
