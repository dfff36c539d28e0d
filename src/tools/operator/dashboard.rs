//! What the dashboard draws: activity, the stages of a batch, transfers and the audit.

use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::i18n::Message;
use crate::model::job::{Kind, Status};
use crate::model::now;
use crate::model::stage::When;
use crate::pipeline::arguments::Nothing;
use crate::pipeline::views::{self, JobView};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::store::Scope;
use crate::sync::blocking;
use crate::tools::jobs::history::backward;

const BARS: i64 = 48;
const LISTED: usize = 50;
/// Jobs have no index by type.
const SEARCHED_FOR_TRANSFERS: usize = 5000;
/// Several times the longest record.
const AUDIT_BYTES: u64 = 512 << 10;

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
    stages: Vec<Stage>,
}

#[derive(Serialize, JsonSchema)]
struct Stage {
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
    blocking(move || {
        let store = &call.app.store;
        let width = minutes * 60;
        let first = (now().as_second() / width + 1 - BARS) * width;
        let mut bars: Vec<_> = (0..BARS).map(|at| Bar { start: first + at * width, ..Bar::default() }).collect();
        store.each_ending(first, |second, status| {
            let Some(bar) = bars.get_mut(((second - first) / width) as usize) else { return };
            *match status {
                Status::Completed => &mut bar.completed,
                Status::Failed | Status::Crashed => &mut bar.failed,
                _ => &mut bar.other,
            } += 1;
        })?;
        let [running, pending, waiting] =
            [Status::Running, Status::Pending, Status::AwaitingApproval].map(|it| store.count(it));
        Ok(Activity { bars, running: running?, pending: pending?, awaiting_approval: waiting? })
    })
    .await
}

pub async fn stages(call: Arc<Call>, OfBatch { id }: OfBatch) -> Result<Stages> {
    blocking(move || {
        let store = &call.app.store;
        let mut ids = Vec::<Option<Uuid>>::new();
        let mut stages = Vec::new();
        for jobs in store.all(&Scope::Batch(call.one_batch(&id)?.id), &Status::ALL)?.chunk_by(|a, b| a.spec == b.spec) {
            let plan = store.spec(&jobs[0])?.plan;
            let awaited = plan.iter().flat_map(|plan| &plan.after);
            stages.push(Stage {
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
    })
    .await
}

/// Those that run, and then the latest others.
pub async fn transfers(call: Arc<Call>, _: Nothing) -> Result<Transfers> {
    blocking(move || {
        let mut jobs = call.app.store.all(&Scope::All, &[Status::Running])?;
        let mut seen = 0;
        jobs.retain(|job| job.kind == Kind::Transfer);
        backward(&call, &Scope::All, &Status::ALL, |job| {
            jobs.extend(Some(job).filter(|job| job.kind == Kind::Transfer && job.status != Status::Running));
            seen += 1;
            seen < SEARCHED_FOR_TRANSFERS && jobs.len() < LISTED
        })?;
        Ok(Transfers { jobs: jobs.iter().map(|job| views::job::brief(&call, job)).collect() })
    })
    .await
}

/// Newest first. The cursor is a place in the file.
pub async fn audit(call: Arc<Call>, AuditPage { cursor }: AuditPage) -> Result<Records> {
    blocking(move || {
        let path = &call.app.store.audit_path;
        let mut bytes = Vec::new();
        let length = path.metadata().map_or(0, |file| file.len());
        let mut end = cursor.and_then(|cursor| cursor.parse().ok()).unwrap_or(length).min(length);
        let start = end.saturating_sub(AUDIT_BYTES);
        if end > 0 {
            let read = |mut file: std::fs::File| {
                file.seek(SeekFrom::Start(start)).and_then(|_| file.take(end - start).read_to_end(&mut bytes))
            };
            std::fs::File::open(path).and_then(read).map_err(|cause| Error::of_own_file(path, &cause))?;
        }
        let lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
        let whole = &lines[usize::from(start > 0 && lines.len() > 1)..];
        let mut records = Vec::new();
        for line in whole.iter().rev().take(LISTED) {
            end -= line.len() as u64;
            let Ok(mut record @ Value::Object(_)) = serde_json::from_slice(line) else { continue };
            record["reason"] = Message::deserialize(&record["reason"]).ok().map(|reason| call.say(&reason)).into();
            records.push(record);
        }
        Ok(Records { records, next_cursor: (end > 0).then(|| end.to_string()) })
    })
    .await
}
