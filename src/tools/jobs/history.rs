//! `task_history`, `task_retry_all` and `task_purge`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::error::{Result, ShownError};
use crate::i18n::msg;
use crate::model::documents::PastCall;
use crate::model::job::{ENDED, Job, Kind, Status};
use crate::model::{elapsed, now};
use crate::pipeline::call::seconds;
use crate::pipeline::views::{self, JobView};
use crate::pipeline::{Call, Caller, Effect, Tool, Toolset};
use crate::policy::Permit;
use crate::store::{JobCursor, Page, Scope};

const DEFAULT_HISTORY: usize = 100;
const DEFAULT_RETRIES: usize = 20;
const PAGE: usize = 500;
const LISTED_IDS: usize = 100;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("task_history", Toolset::Queue, Effect::Reads, history),
        Tool::acting("task_retry_all", Toolset::Queue, plan_retry_all, retry_all),
        Tool::immediate("task_purge", Toolset::Queue, Effect::Stops, purge),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct History {
    alias: Option<String>,
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    offset: Option<usize>,
    #[serde(rename = "compact")]
    _compact: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct Past {
    jobs: Vec<JobView>,
    /// They follow the last job, and have no outcome.
    imported: Vec<PastCall>,
    next_offset: Option<usize>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Retried {
    #[default]
    Crashed,
    Failed,
    Both,
}

#[derive(Deserialize, JsonSchema)]
pub struct RetryAll {
    #[serde(default)]
    status: Retried,
    #[serde(default)]
    dry_run: bool,
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Retries {
    dry_run: bool,
    count: usize,
    jobs: Vec<Retry>,
    /// The first refusal.
    error: Option<ShownError>,
}

#[derive(Serialize, JsonSchema)]
struct Retry {
    retry_of: String,
    alias: String,
    cmd: String,
    id: Option<String>,
    error: Option<ShownError>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Purged {
    #[default]
    Crashed,
    Failed,
    Completed,
    AllTerminal,
}

#[derive(Deserialize, JsonSchema)]
pub struct Purge {
    #[serde(default)]
    status: Purged,
    #[schemars(range(min = 0))]
    older_than_days: Option<f64>,
    dry_run: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct Forgotten {
    dry_run: bool,
    count: usize,
    ids: Vec<String>,
}

pub async fn history(call: Arc<Call>, History { alias, limit, offset, .. }: History) -> Result<Past> {
    let start = offset.unwrap_or(0);
    let limit = limit.unwrap_or(DEFAULT_HISTORY).min(PAGE * 2);
    let end = start.saturating_add(limit);
    let mut jobs = Vec::new();
    let mut seen = 0;
    let scope = alias.clone().map_or(Scope::All, Scope::Alias);
    let mut cursor = JobCursor::newest_first(&*call.app.store, scope, &Status::ALL);
    while seen <= end
        && let Some(job) = cursor.next().await?
    {
        if !call.sees_server(&job.alias) {
            continue;
        }
        if (start..end).contains(&seen) {
            jobs.push(views::job::brief(&call, &job).await);
        }
        seen += 1;
    }
    let mut imported: Vec<PastCall> = call.app.store.documents().await?.into_iter().map(|(_, it)| it).rev().collect();
    imported.retain(|past| call.sees_server(&past.alias) && alias.as_ref().is_none_or(|alias| *alias == past.alias));
    let total = seen + imported.len();
    if let Some(alias) = alias.filter(|_| total == 0) {
        call.one_server("alias", &alias)?;
    }
    let imported = imported.into_iter().take(end.saturating_sub(seen)).skip(start.saturating_sub(seen)).collect();
    Ok(Past { jobs, imported, next_offset: (total > end).then_some(end) })
}

/// A job that has been retried, or that came from an import, is left alone.
async fn retryable(call: &Call, statuses: &[Status], limit: usize) -> Result<Vec<Job>> {
    let mut found = Vec::new();
    let mut cursor = JobCursor::newest_first(&*call.app.store, Scope::All, statuses);
    while let Some(job) = cursor.next().await? {
        if !call.sees_server(&job.alias)
            || job.kind == Kind::Approval
            || job.is_imported()
            || job.is_outline()
            || job.retried
        {
            continue;
        } else if job.slot.is_some() || job.step_of.is_some() {
            // It would run without what paces and guards it.
            call.warn(msg!("warning-retry_skips_stages"));
        } else if found.len() == limit {
            call.warn(msg!("warning-more_to_retry", limit = limit));
            break;
        } else {
            found.push(job);
        }
    }
    Ok(found.into_iter().rev().collect())
}

async fn plan_retry_all(call: Arc<Call>, RetryAll { status, dry_run, limit }: RetryAll) -> Result<(Vec<Job>, bool)> {
    let statuses: &[Status] = match status {
        Retried::Crashed => &[Status::Crashed],
        Retried::Failed => &[Status::Failed],
        Retried::Both => &[Status::Crashed, Status::Failed],
    };
    Ok((retryable(&call, statuses, limit.unwrap_or(DEFAULT_RETRIES)).await?, dry_run))
}

/// Each retry is a call of its own, which the rules judge by itself.
async fn retry_all(call: Arc<Call>, (failed, dry_run): (Vec<Job>, bool), _: Permit) -> Result<Retries> {
    let mut jobs = Vec::new();
    let caller = Arc::new(Caller { toolsets: Some(vec!["all".into()]), ..Caller::clone(&call.caller) });
    for job in failed {
        // The key keeps two such calls at once from both retrying a job.
        let asked =
            json!({"id": job.id, "wait": 0, "dry_run": dry_run, "idempotency_key": format!("retry:{}", job.id)});
        let one = Arc::new(Call::new(call.app.clone(), caller.clone())?);
        let answer =
            Box::pin(crate::tools::call(one, "task_retry", asked.as_object().cloned().unwrap_or_default())).await;
        let (id, error) = match answer {
            Ok(answer) => {
                (answer.value["id"].as_str().map(str::to_owned), ShownError::deserialize(&answer.value["error"]).ok())
            }
            Err(error) => (None, Some(call.show(&error))),
        };
        jobs.push(Retry { retry_of: job.id.to_string(), alias: job.alias, cmd: job.summary, id, error });
    }
    Ok(Retries { dry_run, count: jobs.len(), error: jobs.iter().find_map(|job| job.error.clone()), jobs })
}

async fn may_purge(call: &Call, job: &Job, age: std::time::Duration) -> bool {
    if !call.sees_server(&job.alias) || job.completed_at.is_none_or(|at| elapsed(at, now()) < age) {
        return false;
    }
    // A batch that goes on needs all its jobs.
    let Some(batch) = job.run_id().or(job.batch) else { return true };
    call.app.store.get(batch).await.is_ok_and(|batch| batch.status().has_ended())
}

pub async fn purge(call: Arc<Call>, Purge { status, older_than_days, dry_run }: Purge) -> Result<Forgotten> {
    let statuses: &[Status] = match status {
        Purged::Crashed => &[Status::Crashed],
        Purged::Failed => &[Status::Failed],
        Purged::Completed => &[Status::Completed],
        Purged::AllTerminal => &ENDED,
    };
    let age = seconds(older_than_days.unwrap_or(0.0) * 86_400.0);
    let store = &call.app.store;

    let mut forgotten = Forgotten { dry_run: dry_run != Some(false), count: 0, ids: Vec::new() };
    let mut before = u64::MAX;
    loop {
        let page = store.list(&Scope::All, statuses, Page::Before(before), PAGE).await?;
        let Some(last) = page.last() else { break };
        before = last.number;
        let mut jobs = Vec::new();
        for job in page {
            if may_purge(&call, &job, age).await {
                jobs.push(job);
            }
        }
        forgotten.count += jobs.len();
        forgotten.ids.extend(jobs.iter().take(LISTED_IDS - forgotten.ids.len()).map(|job| job.id.to_string()));
        if !forgotten.dry_run {
            call.app.retention.forget(jobs).await?;
        }
    }
    if !forgotten.dry_run {
        store.reclaim_space().await?;
    }
    call.warn_if_cut("ids", LISTED_IDS, forgotten.count);
    Ok(forgotten)
}
