//! A batch, small however many servers it has: equal outcomes are folded, and failures come first.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{job, sentences};
use crate::error::{Error, Result, ShownError};
use crate::i18n::msg;
use crate::model::batch::Batch;
use crate::model::job::{Job, Kind, Status};
use crate::ops::{Call, unless_empty};
use crate::store::Scope;

const LISTED_GROUPS: usize = 20;
const LISTED_ALIASES: usize = 200;
const LISTED_TASKS: usize = 50;
/// Longer outputs are not compared, so they are never said to be equal.
const LARGEST_FOLDED: u64 = 256 << 10;

#[derive(Serialize, JsonSchema)]
pub struct BatchView {
    batch_id: String,
    status: Status,
    message: String,
    total: u64,
    counts: BTreeMap<String, u64>,
    groups: Vec<Group>,
    tasks: Vec<Task>,
    reminder: Option<String>,
    warnings: Option<Vec<String>>,
    created_at: String,
    completed_at: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Group {
    aliases: Vec<String>,
    count: usize,
    status: Status,
    exit_code: Option<u32>,
    signal: Option<String>,
    stdout: Option<String>,
    stderr: Option<String>,
    truncated: Option<bool>,
    masked: Option<bool>,
    error: Option<ShownError>,
    warnings: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct Task {
    id: String,
    alias: String,
    status: Status,
}

fn outcome(call: &Call, job: &Job) -> Result<Vec<u8>> {
    let exit_code = job::deciding_step(job).map(|end| end.exit_code);
    let mut hash = Sha256::new_with_prefix(
        serde_json::to_vec(&(job.status, &job.error, exit_code, job::warnings(job))).map_err(Error::internal)?,
    );
    for log in job::logs(call, job)?.iter().filter(|_| job.status.has_ended()) {
        hash.update(log.total.to_be_bytes());
        hash.update(
            (log.total <= LARGEST_FOLDED)
                .then(|| log.read(0..log.total).ok())
                .flatten()
                .unwrap_or_else(|| job.id.into()),
        );
    }
    Ok(hash.finalize().to_vec())
}

fn group(call: &Call, job: &Job, mut aliases: Vec<String>, shares: usize) -> Result<Group> {
    let (logs, deciding, count) = (job::logs(call, job)?, job::deciding_step(job), aliases.len());
    let budget = call.setup.config.limits.result_output / shares as u64;
    let texts = (job.status.has_ended() && job.kind != Kind::Transfer)
        .then(|| job::excerpts(call, job, &logs, [0..logs[0].total, 0..logs[1].total], budget));
    aliases.truncate(LISTED_ALIASES / shares);
    let masked = call.scheduler.outputs.is_masked(job, job.attempts.len()).then(|| msg!("warning-masked"));
    Ok(Group {
        aliases,
        count,
        status: job.status,
        exit_code: deciding.and_then(|end| end.exit_code),
        signal: deciding.and_then(|end| end.signal.clone()),
        truncated: texts.iter().flatten().any(|text| text.cut).then_some(true),
        masked: masked.as_ref().map(|_| true),
        stdout: texts.as_ref().map(|texts| texts[0].text.clone()),
        stderr: texts.map(|[_, stderr]| stderr.text),
        error: job.error.as_ref().map(|error| call.show(error)),
        warnings: unless_empty(job::warnings(job).iter().chain(&masked).map(|warning| call.say(warning)).collect()),
    })
}

pub fn whole(call: &Call, batch: &Batch) -> Result<BatchView> {
    let mut jobs = call.scheduler.store.all(&Scope::Batch(batch.id), &Status::ALL)?;
    // The jobs were read after the batch, so they are the fresher account.
    let mut batch = batch.clone();
    if jobs.len() as u64 == batch.total() {
        batch.counts.clear();
        jobs.iter().for_each(|job| *batch.counts.entry(job.status).or_default() += 1);
    }
    jobs.sort_by_key(|job| Status::ALL.iter().position(|status| *status == job.status));
    let mut folded = IndexMap::<_, (&Job, Vec<String>)>::new();
    for job in &jobs {
        folded.entry(outcome(call, job)?).or_insert((job, Vec::new())).1.push(job.alias.clone());
    }
    let shares = folded.len().clamp(1, LISTED_GROUPS);
    let is_cut = folded.len() > LISTED_GROUPS
        || jobs.len() > LISTED_TASKS
        || folded.values().any(|(_, aliases)| aliases.len() > LISTED_ALIASES / shares);
    let name = |status: &Status| {
        serde_json::to_value(status).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
    };
    Ok(BatchView {
        batch_id: batch.id.to_string(),
        status: batch.status(),
        message: call.say(&sentences::batch_state(&batch)),
        total: batch.total(),
        counts: batch.counts.iter().map(|(status, count)| (name(status), *count)).collect(),
        groups: folded
            .into_values()
            .take(LISTED_GROUPS)
            .map(|(job, aliases)| group(call, job, aliases, shares))
            .collect::<Result<_>>()?,
        tasks: jobs
            .iter()
            .take(LISTED_TASKS)
            .map(|job| Task { id: job.id.to_string(), alias: job.alias.clone(), status: job.status })
            .collect(),
        reminder: jobs.iter().find_map(|job| {
            Some(call.say(&msg!("reminder-batch", alias = &job.alias, reminder = sentences::reminder(call, job)?)))
        }),
        warnings: is_cut.then(|| vec![call.say(&msg!("warning-batch_cut"))]),
        created_at: batch.created_at.to_string(),
        completed_at: batch.completed_at.map(|at| at.to_string()),
    })
}
