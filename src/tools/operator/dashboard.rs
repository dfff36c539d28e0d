//! What the dashboard draws: activity, the stages of a batch, transfers and the audit.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::error::Result;
use crate::i18n::Message;
use crate::model::job::by_spec;
use crate::model::job::{Kind, Status};
use crate::model::now;
use crate::model::stage::When;
use crate::pipeline::arguments::Nothing;
use crate::pipeline::views::{self, JobView};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::store::JobCursor;
use crate::store::Scope;

const BARS: i64 = 48;
const LISTED: usize = 50;
/// Jobs have no index by type.
const SEARCHED_FOR_TRANSFERS: usize = 5000;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("operator/activity", Toolset::Operator, Effect::Reads, activity),
        Tool::immediate("operator/stages", Toolset::Operator, Effect::Reads, stages),
        Tool::immediate("operator/transfers", Toolset::Operator, Effect::Reads, transfers),
        Tool::immediate("operator/audit", Toolset::Operator, Effect::Reads, audit),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Scale {
    #[schemars(range(min = 1, max = 1440))]
    minutes: i64,
}

#[derive(Serialize, JsonSchema)]
pub struct Activity {
    bars: Vec<Bar>,
    running: u64,
    pending: u64,
    awaiting_approval: u64,
}

#[derive(Default, Serialize, JsonSchema)]
struct Bar {
    /// In Unix seconds.
    start: i64,
    completed: u64,
    failed: u64,
    other: u64,
}

#[derive(Deserialize, JsonSchema)]
pub struct OfBatch {
    id: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Stages {
    stages: Vec<StageView>,
}

#[derive(Serialize, JsonSchema)]
struct StageView {
    name: Option<String>,
    work: String,
    /// Earlier stages, by position.
    after: Vec<usize>,
    when: When,
    jobs: Vec<Cell>,
}

#[derive(Serialize, JsonSchema)]
struct Cell {
    id: String,
    alias: String,
    status: Status,
}

#[derive(Serialize, JsonSchema)]
pub struct Transfers {
    jobs: Vec<JobView>,
}

#[derive(Deserialize, JsonSchema)]
pub struct AuditPage {
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Records {
    records: Vec<Value>,
    next_cursor: Option<String>,
}

pub async fn activity(call: Arc<Call>, Scale { minutes }: Scale) -> Result<Activity> {
    let store = &call.app.store;
    let width = minutes * 60;
    let first = (now().as_second() / width + 1 - BARS) * width;
    let mut bars: Vec<_> = (0..BARS).map(|at| Bar { start: first + at * width, ..Bar::default() }).collect();
    for ended in store.count_endings(first).await? {
        let Some(bar) = bars.get_mut(((ended.minute - first) / width) as usize) else { continue };
        *match ended.status {
            Status::Completed => &mut bar.completed,
            Status::Failed | Status::Crashed => &mut bar.failed,
            _ => &mut bar.other,
        } += ended.count;
    }
    Ok(Activity {
        bars,
        running: store.count(Status::Running).await?,
        pending: store.count(Status::Pending).await?,
        awaiting_approval: store.count(Status::AwaitingApproval).await?,
    })
}

pub async fn stages(call: Arc<Call>, OfBatch { id }: OfBatch) -> Result<Stages> {
    let store = &call.app.store;
    let mut ids = Vec::<Option<Uuid>>::new();
    let mut stages = Vec::new();
    let all = store.all(&Scope::Batch(call.one_batch(&id).await?.id), &Status::ALL).await?;
    for jobs in by_spec(&all) {
        let plan = store.spec(&jobs[0]).await?.plan;
        let awaited = plan.iter().flat_map(|plan| &plan.after);
        stages.push(StageView {
            name: jobs[0].name.clone(),
            work: jobs[0].summary.clone(),
            after: awaited.filter_map(|(id, _)| ids.iter().position(|known| *known == Some(*id))).collect(),
            when: plan.as_ref().map_or(When::Success, |plan| plan.when),
            jobs: jobs
                .iter()
                .map(|it| Cell { id: it.id.to_string(), alias: it.alias.clone(), status: it.status })
                .collect(),
        });
        ids.push(plan.map(|plan| plan.stage));
    }
    Ok(Stages { stages })
}

/// Those that run, and then the latest others.
pub async fn transfers(call: Arc<Call>, _: Nothing) -> Result<Transfers> {
    let mut jobs = call.app.store.all(&Scope::All, &[Status::Running]).await?;
    let mut seen = 0;
    jobs.retain(|job| job.kind == Kind::Transfer);
    let mut cursor = JobCursor::newest_first(&*call.app.store, Scope::All, &Status::ALL);
    while seen < SEARCHED_FOR_TRANSFERS
        && jobs.len() < LISTED
        && let Some(job) = cursor.next().await?
    {
        jobs.extend(Some(job).filter(|job| job.kind == Kind::Transfer && job.status != Status::Running));
        seen += 1;
    }
    Ok(Transfers { jobs: views::job::briefs(&call, &jobs).await })
}

/// Newest first.
pub async fn audit(call: Arc<Call>, AuditPage { cursor }: AuditPage) -> Result<Records> {
    let mut page = call.app.store.audit_page(cursor.and_then(|cursor| cursor.parse().ok()), LISTED).await?;
    for record in &mut page.records {
        record["reason"] = Message::deserialize(&record["reason"]).ok().map(|reason| call.say(&reason)).into();
    }
    Ok(Records { records: page.records, next_cursor: page.next_cursor.map(|cursor| cursor.to_string()) })
}
