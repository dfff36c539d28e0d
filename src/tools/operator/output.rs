//! What the command line needs to print all the output of a batch, which it then reads job by job.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::model::job::{Job, Status};
use crate::pipeline::views::{self, BatchView};
use crate::pipeline::wait::Subject;
use crate::pipeline::{Call, Effect, Role, Tool, Toolset};
use crate::store::Found;
use crate::sync::blocking;

const ENDINGS_AT_ONCE: usize = 500;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("operator/batch_groups", Toolset::Operator, Effect::Reads, groups).for_roles_from(Role::Agent),
        Tool::immediate("operator/batch_output", Toolset::Operator, Effect::Reads, follow).for_roles_from(Role::Agent),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct OfBatch {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Follow {
    id: String,
    /// These two are as the last answer gave them.
    #[serde(default)]
    endings: u64,
    running_bytes: Option<u64>,
    #[schemars(range(min = 0))]
    wait: f64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct BatchOutput {
    /// Those that have newly ended, and then those that run.
    pub jobs: Vec<JobOutput>,
    pub endings: u64,
    pub running_bytes: u64,
    /// More endings can be had at once.
    pub has_more: bool,
    pub has_ended: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct JobOutput {
    pub id: String,
    pub alias: String,
    pub name: Option<String>,
    pub has_ended: bool,
    pub attempts: usize,
    /// Of stdout and stderr, in the last attempt.
    pub bytes: Vec<u64>,
}

pub async fn groups(call: Arc<Call>, OfBatch { id }: OfBatch) -> Result<BatchView> {
    views::batch::complete(&call, &call.one_batch(&id).await?).await
}

fn job_output(call: &Call, job: Job) -> Result<JobOutput> {
    Ok(JobOutput {
        bytes: views::job::logs(call, &job)?.iter().map(|log| log.total).collect(),
        id: job.id.to_string(),
        has_ended: job.status.has_ended(),
        attempts: job.attempts.len(),
        alias: job.alias,
        name: job.name,
    })
}

async fn written(call: &Arc<Call>, id: uuid::Uuid, mut endings: u64) -> Result<BatchOutput> {
    let store = &call.app.store;
    let mut jobs = Vec::new();
    let found = store.get(id).await?;
    let mut has_more = false;
    match &found {
        Found::Job(job) => jobs.push((**job).clone()),
        Found::Batch(batch) => {
            for (rank, job) in store.endings_since(batch, endings, ENDINGS_AT_ONCE).await? {
                jobs.push(job);
                endings = rank;
            }
            has_more = jobs.len() == ENDINGS_AT_ONCE;
            // One that has ended meanwhile comes with the next endings.
            let running = call.members(&found, &[Status::Running]).await?;
            jobs.extend(running.into_iter().filter(|job| !job.status.has_ended()));
        }
    }
    let call = call.clone();
    let jobs: Vec<_> = blocking(move || jobs.into_iter().map(|job| job_output(&call, job)).collect()).await?;
    let running_bytes = jobs.iter().filter(|job| !job.has_ended).flat_map(|job| &job.bytes).sum();
    Ok(BatchOutput { jobs, endings, running_bytes, has_more, has_ended: found.status().has_ended() && !has_more })
}

/// Waits until a job has written more, or has ended.
pub async fn follow(call: Arc<Call>, asked: Follow) -> Result<BatchOutput> {
    let id = call.find(&asked.id).await?.id();
    let look = || written(&call, id, asked.endings);
    let is_news = |now: &BatchOutput| {
        now.has_ended || (now.endings, Some(now.running_bytes)) != (asked.endings, asked.running_bytes)
    };
    call.watch(Subject::Output(id), call.deadline(asked.wait), look, is_news).await
}
