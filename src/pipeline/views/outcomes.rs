//! How each job of a batch ended, within one reply's budget.

use schemars::JsonSchema;
use serde::Serialize;

use super::{batch, job};
use crate::error::{Result, ShownError};
use crate::model::batch::Batch;
use crate::model::job::{Job, Status};
use crate::pipeline::Call;
use crate::sync::blocking;

const LISTED: usize = 50;

#[derive(Serialize, JsonSchema)]
pub struct Outcome {
    id: String,
    alias: String,
    name: Option<String>,
    status: Status,
    output: String,
    stderr: String,
    truncated: Option<bool>,
    masked: Option<bool>,
    exit_code: Option<u32>,
    signal: Option<String>,
    error: Option<ShownError>,
    completed_at: Option<String>,
}

/// Failures first.
pub async fn of(call: &Call, batch: &Batch) -> Result<Vec<Outcome>> {
    let mut jobs = batch::trouble_first(call, batch).await?;
    // The jobs that would have rolled a run back are no news.
    jobs.retain(|job| job.run.is_none() || !job.is_unneeded());
    jobs.truncate(LISTED);
    let call = call.clone();
    blocking(move || read(&call, &jobs)).await
}

fn read(call: &Call, jobs: &[Job]) -> Result<Vec<Outcome>> {
    let budget = call.setup.config.limits.result_output / jobs.len().max(1) as u64;
    let outcome = |job: &Job| {
        let logs = job::logs(call, job)?;
        let deciding = job::deciding_step(job);
        let [stdout, stderr] = job::excerpts(call, job, &logs, job::shown_ranges(job, &logs), budget);
        Ok(Outcome {
            id: job.id.to_string(),
            alias: job.alias.clone(),
            name: job.name.clone(),
            status: job.status,
            truncated: (stdout.cut || stderr.cut).then_some(true),
            output: stdout.text,
            stderr: stderr.text,
            masked: call.app.outputs.is_masked(job, job.attempts.len()).then_some(true),
            exit_code: deciding.and_then(|end| end.exit_code),
            signal: deciding.and_then(|end| end.signal.clone()),
            error: job::failure(call, job),
            completed_at: job.completed_at.map(|at| at.to_string()),
        })
    };
    jobs.iter().map(outcome).collect()
}
