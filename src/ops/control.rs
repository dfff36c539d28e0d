//! `task_cancel`, `task_retry` and `task_remind`.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Call;
use super::submit::{DEFAULT_WAIT, Options, Order, Started, reminder_time, submit};
use super::views::{self, View};
use crate::error::{Result, fail};
use crate::inventory::Selection;
use crate::model::job::{Job, Status};
use crate::model::state::{Event, Outcome};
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

async fn tell_each(call: &Call, jobs: impl Iterator<Item = &Job>, event: Event) -> Result<()> {
    let changes: Vec<_> = jobs.map(|job| call.scheduler.store.transition(job.id, vec![event.clone()])).collect();
    futures::future::try_join_all(changes).await.map(drop)
}

pub async fn cancel(call: Arc<Call>, Cancel { id, wait, abandon }: Cancel) -> Result<View> {
    let (store, found) = (&call.scheduler.store, call.scheduler.store.find(&id)?);
    match &found {
        Found::Job(job) => call.scheduler.cancel(job.id).await?,
        Found::Batch(batch) => call.scheduler.cancel_batch(batch.id).await?,
    }
    if abandon {
        let lost: Vec<_> =
            members(&call, &found, &[Status::Running])?.into_iter().filter(|job| job.out_of_reach.is_some()).collect();
        tell_each(
            &call,
            lost.iter(),
            Event::End { outcome: Outcome::Crashed(fail!("outcome_unknown-abandoned")), retry_after: Duration::ZERO },
        )
        .await?;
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

pub async fn retry(call: Arc<Call>, Retry { id, mut options }: Retry) -> Result<Started> {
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
    let order = Order {
        work: call.scheduler.store.spec(first)?.work,
        kind: first.kind,
        summary: first.summary.clone(),
        targets: Selection { aliases, single: matches!(found, Found::Job(_)) },
        repeats: jobs.iter().map(|job| job.id).collect(),
    };
    submit(call, order, options).await
}

pub async fn remind(call: Arc<Call>, Remind { id, remind_after }: Remind) -> Result<View> {
    let found = call.scheduler.store.find(&id)?;
    tell_each(&call, members(&call, &found, &UNFINISHED)?.iter(), Event::Remind(reminder_time(Some(remind_after))))
        .await?;
    views::whole(&call, call.scheduler.store.get(found.id())?).await
}
