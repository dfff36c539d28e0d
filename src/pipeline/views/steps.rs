//! The steps of a sequence.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::job::excerpts;
use crate::error::{Code, ShownError};
use crate::i18n::shorten;
use crate::model::attempt::Attempt;
use crate::model::elapsed;
use crate::model::job::{Job, Status};
use crate::model::spec::Commands;
use crate::model::stream::Stream;
use crate::output::Log;
use crate::pipeline::Call;

const LISTED_STEPS: usize = 50;
const COMMAND_CHARS: usize = 200;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StepView {
    pub step: usize,
    pub command: String,
    pub status: Status,
    pub exit_code: Option<u32>,
    pub signal: Option<String>,
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    pub truncated: Option<bool>,
    pub duration_ms: Option<u64>,
    pub error: Option<ShownError>,
}

fn status(job: &Job, at: usize) -> Status {
    match job
        .command_steps()
        .get(at)
        .map(|step| step.end.as_ref().map(|end| end.error.as_ref().map(|error| error.code())))
    {
        None if job.status.has_ended() => Status::Skipped,
        None => Status::Pending,
        Some(None) => job.status,
        Some(Some(None)) => Status::Completed,
        Some(Some(Some(Code::Cancelled))) => Status::Cancelled,
        Some(Some(Some(Code::OutcomeUnknown))) => Status::Crashed,
        Some(Some(Some(_))) => Status::Failed,
    }
}

/// Of a long sequence, the steps in trouble and those around the latest; and how many are left out.
pub fn results(call: &Call, job: &Job, commands: &Commands, logs: &[Log; 2]) -> (Vec<StepView>, usize) {
    let is_uneventful = |at: usize| matches!(status(job, at), Status::Completed | Status::Skipped | Status::Pending);
    let mut shown: Vec<_> = (0..commands.steps.len()).collect();
    shown.sort_by_key(|at| (is_uneventful(*at), at.abs_diff(job.command_steps().len())));
    shown.truncate(LISTED_STEPS);
    shown.sort_unstable();
    let ends = |at: usize| {
        job.command_steps()
            .get(at)
            .and_then(|step| step.end.as_ref())
            .map(|end| Stream::BOTH.map(|stream| end.output[stream].end))
    };
    let weight = |at: usize| if is_uneventful(at) { 1 } else { 4 };
    let weights: u64 = shown.iter().filter(|at| **at < job.command_steps().len()).map(|at| weight(*at)).sum();
    let view = |&at: &usize| {
        let step = job.command_steps().get(at);
        let starts =
            at.checked_sub(1).and_then(ends).or(job.attempts.last().map(Attempt::try_starts)).unwrap_or_default();
        let end = step.and_then(|step| step.end.as_ref());
        let stops = ends(at).unwrap_or([logs[0].total, logs[1].total]);
        let budget = call.setup.config.limits.result_output * weight(at) / weights.max(1);
        let (stdout, stderr) = step
            .map(|_| excerpts(call, job, logs, [starts[0]..stops[0], starts[1]..stops[1]], budget))
            .map(|[stdout, stderr]| (stdout, stderr))
            .unzip();
        StepView {
            step: at + 1,
            command: shorten(&commands.steps[at].command, COMMAND_CHARS),
            status: status(job, at),
            exit_code: end.and_then(|end| end.exit_code),
            signal: end.and_then(|end| end.signal.clone()),
            truncated: stdout.iter().chain(&stderr).any(|text| text.cut).then_some(true),
            stdout: stdout.map(|text| text.text),
            stderr: stderr.map(|text| text.text),
            duration_ms: step.zip(end).map(|(step, end)| elapsed(step.started_at, end.at).as_millis() as u64),
            error: end.and_then(|end| end.error.as_ref()).map(|error| call.show(error)),
        }
    };
    (shown.iter().map(view).collect(), commands.steps.len() - shown.len())
}
