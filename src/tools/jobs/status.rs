//! `task_status` and `task_queue`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, fail};
use crate::model::job::Status;
use crate::pipeline::views::{self, JobView, View};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::store::{Page, Scope};

const DEFAULT_PAGE: usize = 20;
const LARGEST_PAGE: usize = 1000;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("task_status", Toolset::Default, Effect::Reads, status),
        Tool::immediate("task_queue", Toolset::Default, Effect::Reads, list),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct StatusArguments {
    id: String,
    #[schemars(range(min = 0))]
    wait: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct QueueArguments {
    #[schemars(transform = with_partial)]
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

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct JobList {
    pub jobs: Vec<JobView>,
    pub next_cursor: Option<String>,
}

/// Here a partial transfer is a failed job, so the word lists those.
fn with_partial(schema: &mut schemars::Schema) {
    if let Some(serde_json::Value::Array(choices)) = schema.get_mut("enum") {
        choices.push("partial".into());
    }
}

pub async fn status(call: Arc<Call>, StatusArguments { id, wait }: StatusArguments) -> Result<View> {
    let found = call.find(&id).await?;
    let found = match wait {
        Some(wait) => call.await_end(found.id(), wait).await?,
        None => found,
    };
    views::whole(&call, found).await
}

/// A server that has left the inventory still has its history.
async fn has_history(call: &Call, alias: &str) -> bool {
    let scope = Scope::Alias(alias.to_owned());
    call.app.store.list(&scope, &Status::ALL, Page::Before(u64::MAX), 1).await.is_ok_and(|jobs| !jobs.is_empty())
}

pub async fn list(
    call: Arc<Call>,
    QueueArguments { status, alias, batch_id, limit, cursor, .. }: QueueArguments,
) -> Result<JobList> {
    let store = &call.app.store;
    let limit = limit.unwrap_or(DEFAULT_PAGE).min(LARGEST_PAGE);
    let statuses = status.as_ref().map_or(&Status::ALL[..], std::slice::from_ref);
    let before = cursor
        .map_or(Ok(u64::MAX), |cursor| cursor.parse().map_err(|_| fail!("bad_argument-cursor", cursor = cursor)))?;
    let aliases = match alias.filter(|alias| alias != "all") {
        Some(alias) if call.sees_server(&alias) && has_history(&call, &alias).await => Some(vec![alias]),
        alias => alias.map(|alias| call.select(&[alias])).transpose()?.map(|selection| selection.aliases),
    };
    let aliases = aliases.or_else(|| Some(call.scope()?.iter().cloned().collect()));
    let mut jobs = Vec::new();
    let batch = match batch_id {
        Some(id) => Some(call.one_batch(&id).await?),
        None => None,
    };
    match (batch, aliases) {
        (Some(batch), Some(aliases)) => {
            let aliases: std::collections::HashSet<_> = aliases.into_iter().collect();
            jobs = store.list(&Scope::Batch(batch.id), statuses, Page::Before(before), usize::MAX).await?;
            jobs.retain(|job| aliases.contains(&job.alias));
        }
        (batch, None) => {
            jobs = store
                .list(
                    &batch.map_or(Scope::All, |batch| Scope::Batch(batch.id)),
                    statuses,
                    Page::Before(before),
                    limit + 1,
                )
                .await?
        }
        (None, Some(aliases)) => {
            for alias in aliases {
                jobs.extend(store.list(&Scope::Alias(alias), statuses, Page::Before(before), limit + 1).await?);
                jobs.sort_by_key(|job| std::cmp::Reverse(job.number));
                jobs.truncate(limit + 1);
            }
        }
    }
    let next_cursor = (jobs.len() > limit).then(|| jobs[limit - 1].number.to_string());
    jobs.truncate(limit);
    Ok(JobList { jobs: views::job::briefs(&call, &jobs).await, next_cursor })
}
