//! `task_queue`.

use std::collections::HashSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::search::{Search, SearchArguments, Searched};
use crate::error::{Result, fail};
use crate::model::job::{Job, Status};
use crate::pipeline::views::{self, JobView};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::store::{Page, Scope};

const DEFAULT_PAGE: usize = 20;
const LARGEST_PAGE: usize = 1000;

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("task_queue", Toolset::Default, Effect::Reads, list)]
}

#[derive(Deserialize, JsonSchema)]
struct QueueArguments {
    #[schemars(transform = with_partial)]
    status: Option<Status>,
    alias: Option<String>,
    batch_id: Option<String>,
    #[serde(flatten)]
    search: SearchArguments,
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
    pub searched: Option<Searched>,
}

/// The part of a request that the store has indexes for.
pub struct Listing {
    pub status: Option<Status>,
    pub aliases: Option<Arc<HashSet<String>>>,
    pub batch: Option<Uuid>,
}

/// Here a partial transfer is a failed job, so the word lists those.
fn with_partial(schema: &mut schemars::Schema) {
    if let Some(serde_json::Value::Array(choices)) = schema.get_mut("enum") {
        choices.push("partial".into());
    }
}

/// A server that has left the inventory still has its history.
async fn has_history(call: &Call, alias: &str) -> Result<bool> {
    let scope = Scope::Alias(alias.to_owned());
    Ok(!call.app.store.list(&scope, &Status::ALL, Page::Before(u64::MAX), 1).await?.is_empty())
}

impl Listing {
    /// Newest first.
    pub async fn page(&self, call: &Call, before: u64, limit: usize) -> Result<Vec<Job>> {
        let statuses = self.status.as_ref().map_or(&Status::ALL[..], std::slice::from_ref);
        let list = async |scope, limit| call.app.store.list(&scope, statuses, Page::Before(before), limit).await;
        let mut jobs = Vec::new();
        match (self.batch, &self.aliases) {
            (batch, None) => return list(batch.map_or(Scope::All, Scope::Batch), limit).await,
            (Some(batch), Some(aliases)) => {
                jobs = list(Scope::Batch(batch), usize::MAX).await?;
                jobs.retain(|job| aliases.contains(&job.alias));
                jobs.truncate(limit);
            }
            (None, Some(aliases)) => {
                for alias in aliases.iter() {
                    jobs.extend(list(Scope::Alias(alias.clone()), limit).await?);
                    jobs.sort_by_key(|job| std::cmp::Reverse(job.number));
                    jobs.truncate(limit);
                }
            }
        }
        Ok(jobs)
    }
}

async fn list(call: Arc<Call>, asked: QueueArguments) -> Result<JobList> {
    let QueueArguments { status, alias, batch_id, search, limit, cursor, .. } = asked;
    let limit = limit.unwrap_or(DEFAULT_PAGE).min(LARGEST_PAGE);
    let aliases = match alias.filter(|alias| alias != "all") {
        Some(alias) if call.sees_server(&alias) && has_history(&call, &alias).await? => Some([alias].into()),
        Some(selector) => Some(call.select(&[selector])?.aliases.into_iter().collect()),
        None => call.visible_aliases(),
    };
    let batch = match batch_id {
        Some(id) => Some(call.one_batch(&id).await?.id),
        None => None,
    };
    let listing = Listing { status, aliases: aliases.map(Arc::new), batch };
    if let Some(search) = Search::new(&call, &listing, search)? {
        return Box::pin(search.page(cursor.as_deref(), limit)).await;
    }
    let before = cursor
        .map_or(Ok(u64::MAX), |cursor| cursor.parse().map_err(|_| fail!("bad_argument-cursor", cursor = cursor)))?;
    let page = listing.page(&call, before, limit + 1).await?;
    let next_cursor = (page.len() > limit).then(|| page[limit - 1].number.to_string());
    let mut jobs = Vec::new();
    for job in page.iter().take(limit) {
        if call.sees_job(job).await {
            jobs.push(views::job::brief(&call, job).await);
        }
    }
    Ok(JobList { jobs, next_cursor, searched: None })
}
