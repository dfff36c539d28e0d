//! `wait_for_task` and `task_wait`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::model::batch::Batch;
use crate::model::job::{Job, Status};
use crate::pipeline::views::outcomes::{self, Outcome};
use crate::pipeline::views::{self, JobView, View};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::store::Found;

const DEFAULT_MAX_WAIT: f64 = 300.0;
const LONGEST_WAIT: f64 = 600.0;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("wait_for_task", Toolset::Default, Effect::Reads, wait).unlisting(&["id"]),
        Tool::immediate("task_wait", Toolset::Queue, Effect::Reads, by_id),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Wait {
    task_id: Option<String>,
    batch_id: Option<String>,
    /// Of either, as the other tools take it.
    id: Option<String>,
    #[schemars(range(min = 0))]
    timeout_seconds: Option<f64>,
    #[serde(default)]
    return_all: bool,
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ById {
    id: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Waited {
    Task(Box<OneTask>),
    Batch(Box<WholeBatch>),
}

#[derive(Default, Serialize, JsonSchema)]
pub struct OneTask {
    task_id: String,
    output: String,
    timeout: Option<bool>,
    wait_time_seconds: f64,
    newly_completed: Option<bool>,
    remaining_tasks: Option<u64>,
    previously_completed: Option<u64>,
    cursor: Option<String>,
    #[serde(flatten)]
    job: JobView,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct WholeBatch {
    batch_id: String,
    status: Status,
    message: String,
    all_complete: Option<bool>,
    timeout: Option<bool>,
    completed_tasks: u64,
    running_tasks: u64,
    pending_tasks: u64,
    total_tasks: u64,
    tasks: Option<Vec<Outcome>>,
    cursor: String,
    reminder: Option<String>,
    warnings: Option<Vec<String>>,
    wait_time_seconds: f64,
}

fn waited(call: &Call) -> f64 {
    call.began.elapsed().as_millis() as f64 / 1000.0
}

async fn one_task(call: &Call, job: &Job) -> Result<OneTask> {
    let mut view = views::job::whole(call, job).await?;
    let is_late = !job.status.has_ended() && view.prompt.is_none();
    if is_late {
        view.message = call.say(&msg!("job-wait_again", state = view.message));
    }
    Ok(OneTask {
        task_id: job.id.to_string(),
        output: view.stdout.take().unwrap_or_default(),
        timeout: is_late.then_some(true),
        wait_time_seconds: waited(call),
        job: view,
        ..OneTask::default()
    })
}

/// `cursor` is how many endings the caller has been told of.
async fn whole_batch(call: &Call, batch: &Batch, cursor: u64) -> Result<WholeBatch> {
    let state = views::sentences::batch_state(batch);
    let running = batch.count(Status::Running);
    let counted = WholeBatch {
        batch_id: batch.id.to_string(),
        status: batch.status(),
        completed_tasks: batch.ended(),
        running_tasks: running,
        pending_tasks: batch.total() - batch.ended() - running,
        total_tasks: batch.total(),
        cursor: cursor.to_string(),
        wait_time_seconds: waited(call),
        ..WholeBatch::default()
    };
    if !batch.status().has_ended() {
        let message = call.say(&msg!("batch-wait_again", state = state));
        return Ok(WholeBatch {
            message,
            timeout: Some(true),
            reminder: views::reminder(call, batch).await?,
            ..counted
        });
    }
    let tasks = outcomes::of(call, batch).await?;
    Ok(WholeBatch {
        message: call.say(&state),
        all_complete: Some(true),
        cursor: batch.ended().to_string(),
        warnings: ((tasks.len() as u64) < batch.total() - batch.run.as_ref().map_or(0, |_| batch.unneeded))
            .then(|| vec![call.say(&msg!("warning-batch_cut"))]),
        tasks: Some(tasks),
        ..counted
    })
}

async fn on_batch(call: Arc<Call>, id: &str, asked: &Wait, max_wait: f64) -> Result<Waited> {
    let store = &call.app.store;
    let batch = call.one_batch(id).await?;
    let read = |typed: &String| {
        let cursor = typed.trim().parse().ok().filter(|cursor| *cursor <= batch.ended());
        cursor.ok_or_else(|| fail!("bad_argument-batch_cursor", cursor = typed, id = batch.id))
    };
    let cursor = match &asked.cursor {
        Some(typed) => read(typed)?,
        None => store.endings_until(&batch, call.began_at).await?,
    };
    let look = || async {
        let batch = store.get(batch.id).await?.into_batch()?;
        let next = if asked.return_all { None } else { store.endings_since(&batch, cursor, 1).await?.pop() };
        Ok((batch, next))
    };
    let is_enough = |(batch, next): &(Batch, Option<_>)| next.is_some() || batch.status().has_ended();
    let (batch, next) = call.watch(batch.id.into(), call.deadline(max_wait), look, is_enough).await?;
    let Some((rank, job)) = next else {
        return Ok(Waited::Batch(Box::new(whole_batch(&call, &batch, cursor).await?)));
    };
    Ok(Waited::Task(Box::new(OneTask {
        newly_completed: Some(true),
        remaining_tasks: Some(batch.total() - rank),
        previously_completed: Some(rank - 1),
        cursor: Some(rank.to_string()),
        ..one_task(&call, &job).await?
    })))
}

pub async fn wait(call: Arc<Call>, mut asked: Wait) -> Result<Waited> {
    if let Some(id) = asked.id.take() {
        let (name, own) = match call.find(&id).await? {
            Found::Job(_) => ("task_id", &mut asked.task_id),
            Found::Batch(_) => ("batch_id", &mut asked.batch_id),
        };
        if *own.get_or_insert_with(|| id.clone()) != id {
            return Err(fail!("bad_argument-twice", name = name));
        }
    }
    let max_wait = asked.timeout_seconds.unwrap_or(DEFAULT_MAX_WAIT).min(LONGEST_WAIT);
    call.warn_if_ignored("cursor", asked.cursor.is_some() && asked.task_id.is_some());
    match (&asked.task_id, &asked.batch_id) {
        (Some(_), Some(_)) => Err(fail!("bad_argument-together", first = "task_id", second = "batch_id")),
        (None, None) => Err(fail!("missing_argument-either", first = "task_id", second = "batch_id")),
        (None, Some(id)) => on_batch(call, id, &asked, max_wait).await,
        (Some(id), None) => match call.await_end(call.one_job(id).await?.id, max_wait).await? {
            Found::Job(job) => Ok(Waited::Task(Box::new(one_task(&call, &job).await?))),
            Found::Batch(batch) => Err(fail!("bad_argument-batch", id = batch.id)),
        },
    }
}

pub async fn by_id(call: Arc<Call>, ById { id }: ById) -> Result<View> {
    views::whole(&call, call.await_end(call.find(&id).await?.id(), LONGEST_WAIT).await?).await
}
