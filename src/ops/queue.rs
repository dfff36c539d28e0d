//! `task_status`, `wait_for_task` and `task_queue`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Call;
use super::views::{self, JobView, View};
use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::model::job::{Job, Status};
use crate::store::{Found, Page, Scope};

const DEFAULT_PATIENCE: f64 = 300.0;
const LONGEST_PATIENCE: f64 = 600.0;
const DEFAULT_PAGE: usize = 20;
const LARGEST_PAGE: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct Ask {
    id: String,
    #[schemars(range(min = 0))]
    wait: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Wait {
    task_id: String,
    #[schemars(range(min = 0))]
    timeout_seconds: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Waited {
    task_id: String,
    output: Option<String>,
    timeout: Option<bool>,
    wait_time_seconds: f64,
    #[serde(flatten)]
    job: JobView,
}

#[derive(Deserialize, JsonSchema)]
pub struct List {
    status: Option<Status>,
    alias: Option<String>,
    batch_id: Option<String>,
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    cursor: Option<String>,
    // Listings never hold output, so they are always compact.
    #[serde(rename = "compact")]
    _compact: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct Listing {
    jobs: Vec<JobView>,
    next_cursor: Option<String>,
}

pub fn one_job(call: &Call, id: &str) -> Result<Job> {
    match call.scheduler.store.find(id)? {
        Found::Job(job) => Ok(*job),
        Found::Batch(batch) => Err(fail!("bad_argument-batch", id = batch.id)),
    }
}

pub async fn status(call: Arc<Call>, Ask { id, wait }: Ask) -> Result<View> {
    let found = call.scheduler.store.find(&id)?;
    let found = match wait {
        Some(wait) => call.await_end(found.id(), wait).await?,
        None => found,
    };
    views::whole(&call, found).await
}

pub async fn wait(call: Arc<Call>, Wait { task_id, timeout_seconds }: Wait) -> Result<Waited> {
    let id = one_job(&call, &task_id)?.id;
    call.await_end(id, timeout_seconds.unwrap_or(DEFAULT_PATIENCE).min(LONGEST_PATIENCE)).await?;
    let job = call.scheduler.store.job(id)?;
    let (mut view, is_late) = (views::job::whole(&call, &job)?, !job.status.has_ended());
    if is_late {
        view.message = call.say(&msg!("job-wait_again", state = view.message));
    }
    let (output, wait_time_seconds) =
        (Some(view.stdout.take().unwrap_or_default()), call.began.elapsed().as_millis() as f64 / 1000.0);
    Ok(Waited { task_id: id.to_string(), output, timeout: is_late.then_some(true), wait_time_seconds, job: view })
}

pub async fn list(call: Arc<Call>, List { status, alias, batch_id, limit, cursor, .. }: List) -> Result<Listing> {
    let (store, limit) = (&call.scheduler.store, limit.unwrap_or(DEFAULT_PAGE).min(LARGEST_PAGE));
    let statuses = status.as_ref().map_or(&Status::ALL[..], std::slice::from_ref);
    let before = cursor
        .map_or(Ok(u64::MAX), |cursor| cursor.parse().map_err(|_| fail!("bad_argument-cursor", cursor = cursor)))?;
    // A server that has left the inventory still has its history.
    let has_history = |alias: &String| {
        store
            .list(&Scope::Alias(alias.clone()), &Status::ALL, Page::Before(u64::MAX), 1)
            .is_ok_and(|jobs| !jobs.is_empty())
    };
    let aliases = match alias.filter(|alias| alias != "all") {
        Some(alias) if has_history(&alias) => Some(vec![alias]),
        alias => alias.map(|alias| call.select(&[alias])).transpose()?.map(|selection| selection.aliases),
    };
    let mut jobs = Vec::new();
    match (batch_id.map(|id| store.find(&id)).transpose()?, aliases) {
        (Some(Found::Job(job)), _) => return Err(fail!("bad_argument-not_batch", id = job.id)),
        (Some(batch), Some(aliases)) => {
            let aliases: std::collections::HashSet<_> = aliases.into_iter().collect();
            jobs = store.list(&Scope::Batch(batch.id()), statuses, Page::Before(before), usize::MAX)?;
            jobs.retain(|job| aliases.contains(&job.alias));
        }
        (batch, None) => {
            jobs = store.list(
                &batch.map_or(Scope::All, |batch| Scope::Batch(batch.id())),
                statuses,
                Page::Before(before),
                limit + 1,
            )?
        }
        (None, Some(aliases)) => {
            for alias in aliases {
                jobs.extend(store.list(&Scope::Alias(alias), statuses, Page::Before(before), limit + 1)?);
                jobs.sort_by_key(|job| std::cmp::Reverse(job.number));
                jobs.truncate(limit + 1);
            }
        }
    }
    let next_cursor = (jobs.len() > limit).then(|| jobs[limit - 1].number.to_string());
    Ok(Listing { jobs: jobs.iter().take(limit).map(|job| views::job::brief(&call, job)).collect(), next_cursor })
}
