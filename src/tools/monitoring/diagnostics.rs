//! What the daemon says of itself, without reaching any server.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::log_buffer;
use crate::model::documents::{Api, Note, Project};
use crate::model::job::{Kind, Status};
use crate::pipeline::arguments::Nothing;
use crate::pipeline::views::{self, JobView};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::store::JobCursor;
use crate::store::{Page, Scope};

const DEFAULT_LINES: usize = 50;
const SAMPLED_JOBS: usize = 1000;
const LISTED_CRASHES: usize = 20;
const LISTED_NAMES: usize = 200;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("task_logs", Toolset::Queue, Effect::Reads, logs),
        Tool::immediate("queue_stats", Toolset::Queue, Effect::Reads, queue),
        Tool::immediate("pool_stats", Toolset::Queue, Effect::Reads, pool),
        Tool::immediate("system_diagnostics", Toolset::Queue, Effect::Reads, report),
        Tool::immediate("infra_audit", Toolset::Monitoring, Effect::Reads, audit),
    ]
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Level {
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Search {
    level: Option<Level>,
    search: Option<String>,
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    #[serde(rename = "compact")]
    _compact: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Verbosity {
    #[serde(default)]
    verbose: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Compactness {
    #[serde(rename = "compact")]
    _compact: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct Logs {
    logs: Vec<Line>,
}

#[derive(Serialize, JsonSchema)]
struct Line {
    level: String,
    message: String,
    timestamp: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Queue {
    stats: Stats,
    crashed_jobs: u64,
    can_retry: Vec<JobView>,
}

#[derive(Default, Serialize, JsonSchema)]
struct Stats {
    total: u64,
    by_status: BTreeMap<Status, u64>,
    /// How many of the latest jobs the next three are taken from.
    sampled: usize,
    by_type: BTreeMap<Kind, u64>,
    avg_duration: Option<u64>,
    success_rate: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Connections {
    total_connections: usize,
    by_server: BTreeMap<String, Kept>,
}

#[derive(Default, Serialize, JsonSchema)]
struct Kept {
    total: usize,
    in_use: usize,
    available: usize,
    sessions: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Report {
    version: &'static str,
    queue: Stats,
    crashed: Vec<JobView>,
    pool: Connections,
    server_count: usize,
    servers: Vec<String>,
    groups: Vec<String>,
    apis: Vec<String>,
    projects: Vec<String>,
    notes: Vec<String>,
    #[serde(flatten)]
    logs: Option<Logs>,
}

pub async fn logs(call: Arc<Call>, Search { level, search, limit, .. }: Search) -> Result<Logs> {
    call.check_unlimited()?;
    let wanted = level.map(|level| match level {
        Level::Error => tracing::Level::ERROR,
        Level::Warn => tracing::Level::WARN,
        Level::Info => tracing::Level::INFO,
        Level::Debug => tracing::Level::DEBUG,
    });
    let search = search.unwrap_or_default().to_lowercase();
    let found = log_buffer::lines()
        .into_iter()
        .filter(|line| wanted.is_none_or(|wanted| line.level == wanted) && line.text.to_lowercase().contains(&search));
    let view = |log_buffer::Line { at, level, text }| Line {
        level: level.as_str().to_lowercase(),
        message: text,
        timestamp: at.to_string(),
    };
    Ok(Logs { logs: call.first_of("logs", limit.unwrap_or(DEFAULT_LINES), found.map(view)) })
}

pub async fn queue(call: Arc<Call>, _: Nothing) -> Result<Queue> {
    call.check_unlimited()?;

    let store = &call.app.store;
    let mut stats = Stats::default();
    for status in Status::ALL {
        stats.by_status.extend(Some((status, store.count(status).await?)).filter(|(_, count)| *count > 0));
    }
    let mut durations = Vec::new();
    let mut ended = 0;
    let mut completed = 0;
    let mut cursor = JobCursor::newest_first(&**store, Scope::All, &Status::ALL);
    while stats.sampled < SAMPLED_JOBS
        && let Some(job) = cursor.next().await?
    {
        *stats.by_type.entry(job.kind).or_default() += 1;
        durations.extend(views::sentences::duration(&job).filter(|_| job.status.has_ended()).map(|it| it.as_millis()));
        ended += u32::from(job.status.has_ended() && !job.is_unneeded());
        completed += u32::from(job.status == Status::Completed);
        stats.sampled += 1;
    }
    stats.total = stats.by_status.values().sum();
    stats.avg_duration = durations.iter().sum::<u128>().checked_div(durations.len() as u128).map(|it| it as u64);
    stats.success_rate = (completed * 1000).checked_div(ended).map(|tenths| f64::from(tenths) / 10.0);
    let crashed = store.list(&Scope::All, &[Status::Crashed], Page::Before(u64::MAX), LISTED_CRASHES).await?;
    let crashed_jobs = stats.by_status.get(&Status::Crashed).copied().unwrap_or(0);
    call.warn_if_cut("can_retry", LISTED_CRASHES, crashed_jobs as usize);
    Ok(Queue { crashed_jobs, can_retry: views::job::briefs(&call, &crashed).await, stats })
}

pub async fn pool(call: Arc<Call>, _: Nothing) -> Result<Connections> {
    let mut by_server = BTreeMap::<_, Kept>::new();
    for (alias, sessions) in call.app.pool.open_sessions().into_iter().filter(|(it, _)| call.sees_server(it)) {
        let kept = by_server.entry(alias).or_default();
        *if sessions > 0 { &mut kept.in_use } else { &mut kept.available } += 1;
        (kept.total, kept.sessions) = (kept.total + 1, kept.sessions + sessions);
    }
    Ok(Connections { total_connections: by_server.values().map(|kept| kept.total).sum(), by_server })
}

pub async fn report(call: Arc<Call>, Verbosity { verbose }: Verbosity) -> Result<Report> {
    let Queue { stats, can_retry, .. } = queue(call.clone(), Nothing {}).await?;
    let store = &call.app.store;
    let inventory = &call.setup.inventory;

    Ok(Report {
        version: env!("CARGO_PKG_VERSION"),
        queue: stats,
        crashed: can_retry,
        pool: pool(call.clone(), Nothing {}).await?,
        server_count: inventory.entries.len(),
        servers: call.first_of("servers", LISTED_NAMES, inventory.entries.keys().cloned()),
        groups: call.first_of("groups", LISTED_NAMES, inventory.groups.keys().cloned()),
        apis: call.first_of("apis", LISTED_NAMES, store.document_names::<Api>().await?),
        projects: call.first_of("projects", LISTED_NAMES, store.document_names::<Project>().await?),
        notes: call.first_of("notes", LISTED_NAMES, store.document_names::<Note>().await?),
        logs: if verbose { Some(logs(call.clone(), Search::default()).await?) } else { None },
    })
}

pub async fn audit(call: Arc<Call>, _: Compactness) -> Result<Report> {
    report(call, Verbosity { verbose: false }).await
}
