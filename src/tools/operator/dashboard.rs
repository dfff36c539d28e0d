//! What the dashboard draws: activity, the stages of a batch, a job's whole request, and transfers.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use uuid::Uuid;

use crate::error::{Result, fail};

use crate::model::job::by_spec;
use crate::model::job::{Job, Kind, Status, UNFINISHED};
use crate::model::now;
use crate::model::spec::Work;
use crate::model::stage::When;
use crate::pipeline::describe::Description;
use crate::pipeline::views::{self, JobView};
use crate::pipeline::{Call, Effect, Role, Tool, Toolset};
use crate::store::{EndingCount, JobFilter, Page, Scope};

const BARS: i64 = 48;
const LISTED: usize = 50;
const SEARCHED_AT_ONCE: usize = 1000;
/// Jobs have no index by type.
const SEARCHED_FOR_TRANSFERS: usize = 5000;
/// These may hold secrets that Convoi was never told of. The audit leaves them out too.
const FOR_OPERATORS: [&str; 7] = ["env", "responses", "stdin", "content", "new_content", "old_string", "new_string"];

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("operator/activity", Toolset::Operator, Effect::Reads, activity),
        Tool::immediate("operator/stages", Toolset::Operator, Effect::Reads, stages),
        Tool::immediate("operator/job_request", Toolset::Operator, Effect::Reads, request),
        Tool::immediate("operator/transfers", Toolset::Operator, Effect::Reads, transfers),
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
    pub stages: Vec<StageView>,
}

#[derive(Serialize, JsonSchema)]
pub struct StageView {
    name: Option<String>,
    work: String,
    /// Earlier stages, by position.
    pub after: Vec<usize>,
    when: When,
    jobs: Vec<Cell>,
}

#[derive(Serialize, JsonSchema)]
struct Cell {
    id: String,
    alias: String,
    status: Status,
    is_out_of_reach: bool,
    cancel_requested: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct OfJob {
    id: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Request {
    fields: Vec<Field>,
}

#[derive(Serialize, JsonSchema)]
struct Field {
    argument: String,
    value: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct TransfersArguments {
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Transfers {
    jobs: Vec<JobView>,
    next_cursor: Option<String>,
}

/// The endings from this Unix second on, and how many jobs have each unfinished status.
async fn count_jobs(call: &Call, first: i64) -> Result<(Vec<EndingCount>, BTreeMap<Status, u64>)> {
    let store = &call.app.store;
    let mut endings = Vec::new();
    let mut unfinished = BTreeMap::new();
    let Some(aliases) = call.visible_aliases() else {
        for status in UNFINISHED {
            unfinished.insert(status, store.count(status).await?);
        }
        return Ok((store.count_endings(first).await?, unfinished));
    };
    // The store's counts are of all servers.
    let since = jiff::Timestamp::from_second(first).unwrap_or_default();
    let filter = JobFilter { aliases: Some(Arc::new(aliases)), since: Some(since), ..JobFilter::default() };
    let mut numbers = store.first_number_since(since).await?..u64::MAX;
    loop {
        let found = store.search(&filter, numbers.clone(), SEARCHED_AT_ONCE).await?;
        for job in &found.jobs {
            match job.completed_at {
                _ if !call.sees_job(job).await => {}
                Some(at) => endings.push(EndingCount { minute: at.as_second(), status: job.status, count: 1 }),
                None => *unfinished.entry(job.status).or_default() += 1,
            }
        }
        let Some((reached, _)) = found.reached else { return Ok((endings, unfinished)) };
        numbers.end = reached;
    }
}

pub async fn activity(call: Arc<Call>, Scale { minutes }: Scale) -> Result<Activity> {
    let width = minutes * 60;
    let first = (now().as_second() / width + 1 - BARS) * width;
    let mut bars: Vec<_> = (0..BARS).map(|at| Bar { start: first + at * width, ..Bar::default() }).collect();
    let (endings, unfinished) = count_jobs(&call, first).await?;
    for ended in endings {
        let Some(bar) = bars.get_mut(((ended.minute - first) / width) as usize) else { continue };
        *match ended.status {
            Status::Completed => &mut bar.completed,
            Status::Failed | Status::Crashed => &mut bar.failed,
            _ => &mut bar.other,
        } += ended.count;
    }
    let [pending, awaiting_approval, running] = UNFINISHED.map(|status| unfinished.get(&status).copied().unwrap_or(0));
    Ok(Activity { bars, running, pending, awaiting_approval })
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
                .map(|it| Cell {
                    id: it.id.to_string(),
                    alias: it.alias.clone(),
                    status: it.status,
                    is_out_of_reach: it.out_of_reach.is_some(),
                    cancel_requested: it.cancel_asked,
                })
                .collect(),
        });
        ids.push(plan.map(|plan| plan.stage));
    }
    Ok(Stages { stages })
}

/// All that a job was asked to do, where its view has only a summary.
pub async fn request(call: Arc<Call>, OfJob { id }: OfJob) -> Result<Request> {
    let mut work = call.app.store.spec(&call.one_job(&id).await?).await?.work;
    if let Work::Runbook(run) = &mut work {
        // Its steps are jobs, each with a request of its own.
        run.preview = None;
    }
    let mut description = Description::default();
    description.add_work(&work);
    let field = |(argument, value): (&str, String)| {
        let value = match argument {
            _ if call.caller.role == Role::Operator || !FOR_OPERATORS.contains(&argument) => value,
            "env" => format!("{}=***", value.split('=').next().unwrap_or_default()),
            _ => "***".to_owned(),
        };
        Field { argument: argument.to_owned(), value }
    };
    Ok(Request { fields: description.fields().into_iter().map(field).collect() })
}

/// Those that run, and then the others, newest first.
pub async fn transfers(call: Arc<Call>, TransfersArguments { cursor }: TransfersArguments) -> Result<Transfers> {
    let store = &call.app.store;
    let is_listed = |job: &Job| job.kind == Kind::Transfer && call.sees_server(&job.alias);
    let (mut jobs, mut before) = match cursor {
        None => (store.all(&Scope::All, &[Status::Running]).await?, u64::MAX),
        Some(cursor) => (Vec::new(), cursor.parse().map_err(|_| fail!("bad_argument-cursor", cursor = cursor))?),
    };
    jobs.retain(is_listed);
    let most = jobs.len() + LISTED;
    let others: Vec<_> = Status::ALL.into_iter().filter(|status| *status != Status::Running).collect();
    let mut next_cursor = None;
    'search: for _ in 0..SEARCHED_FOR_TRANSFERS / SEARCHED_AT_ONCE {
        let page = store.list(&Scope::All, &others, Page::Before(before), SEARCHED_AT_ONCE).await?;
        let is_last = page.len() < SEARCHED_AT_ONCE;
        for job in page {
            if is_listed(&job) && jobs.len() == most {
                next_cursor = Some(before);
                break 'search;
            }
            before = job.number;
            // One that has ended meanwhile is there already.
            if is_listed(&job) && jobs.iter().all(|listed| listed.id != job.id) {
                jobs.push(job);
            }
        }
        next_cursor = (!is_last).then_some(before);
        if is_last {
            break;
        }
    }
    let next_cursor = next_cursor.map(|number| number.to_string());
    Ok(Transfers { jobs: views::job::briefs(&call, &jobs).await, next_cursor })
}
