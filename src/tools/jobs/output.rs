//! `task_output`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use indexmap::IndexSet;
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::error::{Result, ShownError, fail, nearest};
use crate::i18n::{Value, msg};
use crate::model::job::{Job, NO_SERVER, Status};
use crate::model::rollback::with_rollbacks;
use crate::model::run::UNDO_PREFIX;
use crate::model::stream::Stream;
use crate::output::{self, text};
use crate::pipeline::views::unless_empty;
use crate::pipeline::wait::Subject;
use crate::pipeline::{Call, Effect, Tool, Toolset, views};
use crate::store::Found;
use crate::sync::blocking;

/// An operator's page goes to a terminal or a pipe, not into a model's context.
const OPERATOR_PAGE: u64 = 1 << 20;
const LONGEST_CHARACTER: u64 = 4;

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("task_output", Toolset::Default, Effect::Reads, page)]
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Encoding {
    #[default]
    Text,
    Base64,
}

#[derive(Deserialize, JsonSchema)]
pub struct Read {
    id: String,
    alias: Option<String>,
    step: Option<String>,
    #[serde(default)]
    stream: Stream,
    offset: Option<u64>,
    #[schemars(range(min = 1))]
    limit: Option<u64>,
    tail: Option<u64>,
    grep: Option<String>,
    #[schemars(range(min = 0))]
    wait: Option<f64>,
    #[serde(default)]
    encoding: Encoding,
    #[schemars(range(min = 1))]
    attempt: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OutputPage {
    pub data: String,
    pub offset: u64,
    pub next_offset: u64,
    pub total_bytes: u64,
    pub eof: bool,
    pub status: Status,
    pub attempt: usize,
    pub attempts: usize,
    pub dropped_bytes: Option<u64>,
    pub lossy: Option<bool>,
    pub masked: Option<bool>,
    pub warnings: Option<Vec<String>>,
    pub error: Option<ShownError>,
}

struct Reading {
    call: Arc<Call>,
    asked: Read,
    pattern: Option<Regex>,
    /// A search that waits goes on from where it found nothing.
    searched: AtomicU64,
}

/// Without a `step`, the one that the server is at, that failed, or that it did last.
async fn chosen_step(
    call: &Call,
    id: Uuid,
    jobs: &[Job],
    alias: Option<&String>,
    step: Option<&String>,
) -> Result<Uuid> {
    let mut found = Vec::new();
    for (job, rollback) in with_rollbacks(jobs) {
        let latest = rollback.unwrap_or(job);
        let steps = latest.run.iter().flat_map(|run| views::run::steps(latest, run, true));
        let mut own = Vec::new();
        for view in steps {
            own.extend(view.undo_id.map(|id| (format!("{UNDO_PREFIX}{}", view.name), id)));
            own.extend(view.id.map(|id| (view.name, id)));
        }
        if alias.is_none_or(|alias| *alias == job.alias || (job.alias == NO_SERVER && step.is_some())) {
            found.push(own);
        }
    }
    let chosen: Vec<_> =
        found.iter().filter_map(|own| own.iter().rfind(|(name, _)| step.is_none_or(|step| step == name))).collect();
    match &chosen[..] {
        [(_, job)] => Ok(call.one_job(job).await?.id),
        [] => {
            let name = step.or(alias).cloned().unwrap_or_default();
            let known = found.iter().flatten().map(|(name, _)| name.as_str()).collect::<IndexSet<_>>();
            Err(fail!("bad_argument-not_in_run", id = id, name = &name, nearest = nearest(&name, known, 3)))
        }
        _ => Err(fail!("bad_argument-batch_output", id = id)),
    }
}

/// In a batch, `alias` chooses the job, with `step` where a server has several.
async fn chosen_job(call: &Call, Read { id, alias, step, .. }: &Read) -> Result<Uuid> {
    let found = call.find(id).await?;
    if matches!(found, Found::Batch(_)) && alias.is_none() && step.is_none() {
        return Err(fail!("bad_argument-batch_output", id = found.id()));
    }
    let mut jobs = call.members(&found, &Status::ALL).await?;
    if jobs.iter().any(|job| job.run.is_some()) {
        return chosen_step(call, found.id(), &jobs, alias.as_ref(), step.as_ref()).await;
    }
    if let Some(alias) = alias {
        let near = nearest(alias, jobs.iter().map(|job| job.alias.as_str()).collect::<IndexSet<_>>(), 3);
        jobs.retain(|job| job.alias == *alias);
        jobs.first()
            .ok_or_else(|| fail!("bad_argument-not_in_batch", id = found.id(), name = alias, nearest = near))?;
    }
    let steps: Vec<_> = jobs.iter().filter_map(|job| job.name.clone()).collect::<IndexSet<_>>().into_iter().collect();
    if let Some(step) = step {
        jobs.retain(|job| job.name.as_ref() == Some(step));
    }
    match (&jobs[..], step) {
        ([job], _) => Ok(job.id),
        ([], Some(step)) => {
            let near = nearest(step, steps.iter().map(String::as_str), 3);
            Err(fail!("bad_argument-not_in_batch", id = found.id(), name = step, nearest = near))
        }
        (_, Some(_)) => Err(fail!("bad_argument-batch_output", id = found.id())),
        (_, None) => Err(fail!("missing_argument-step", steps = steps)),
    }
}

pub async fn page(call: Arc<Call>, asked: Read) -> Result<OutputPage> {
    if asked.tail.is_some() && asked.offset.is_some_and(|offset| offset > 0) {
        return Err(fail!("bad_argument-together", first = "tail", second = "offset"));
    }
    let id = chosen_job(&call, &asked).await?;
    let deadline = call.deadline(asked.wait.unwrap_or(0.0));
    let pattern = asked.grep.as_deref().map(|text| output::pattern("grep", text)).transpose()?;
    let reading = Arc::new(Reading { call: call.clone(), pattern, searched: asked.offset.unwrap_or(0).into(), asked });
    let look = || async {
        let job = call.app.store.job(id).await?;
        let reading = reading.clone();
        blocking(move || reading.page(job)).await
    };
    call.watch(Subject::Output(id), deadline, look, |page| !page.data.is_empty() || page.eof).await
}

impl Reading {
    fn page(&self, job: Job) -> Result<OutputPage> {
        let call = &self.call;
        let asked = &self.asked;

        let usual = call.setup.config.limits.output_page;
        let attempt = asked.attempt.unwrap_or(job.attempts.len().max(1));
        let log = call.app.outputs.log(&job, attempt, asked.stream)?;
        let is_final = job.status.has_ended()
            || (asked.attempt.is_some()
                && job.attempts.get(attempt - 1).is_some_and(|record| record.ended_at.is_some()));
        let encoding = call.setup.inventory.encoding_of(&job.alias);
        let as_text = asked.encoding == Encoding::Text;
        let limit = asked.limit.unwrap_or(usual).min(if call.caller.role.is_person() {
            usual.max(OPERATOR_PAGE)
        } else {
            usual
        });
        let limit = if as_text { limit.max(LONGEST_CHARACTER) } else { limit };
        // With a pattern, `tail` says how far back to search.
        let reach = if self.pattern.is_some() { output::TAIL_BYTES } else { limit };
        let start = asked.tail.map_or(Ok(self.searched.load(Relaxed)), |lines| log.start_of_tail(lines, reach))?;
        let run = log.run_from(start);
        let mut warnings = Vec::new();
        if let Some(lines) = asked.tail.filter(|_| start > 0 && start == log.total.saturating_sub(reach)) {
            warnings.push(msg!("warning-tail_cut", count = lines, limit = Value::Bytes(reach)));
        }
        if job.status.has_ended() && attempt > job.attempts.len().max(1) {
            warnings.push(msg!("warning-no_such_attempt", count = job.attempts.len()));
        }
        let (mut offset, mut bytes, next_offset);
        offset = run.start;
        if let Some(pattern) = &self.pattern {
            let matches = |line: &[u8]| {
                if encoding == encoding_rs::UTF_8 {
                    pattern.is_match(line)
                } else {
                    pattern.is_match(text::decode(line, encoding).text.as_bytes())
                }
            };
            (bytes, next_offset) = log.search(offset, limit as usize, is_final, matches)?;
            self.searched.store(next_offset, Relaxed);
            if bytes.len() as u64 > limit {
                bytes.truncate(text::whole_length(&bytes[..limit as usize], encoding));
                warnings.push(msg!("warning-long_line", limit = Value::Bytes(limit)));
            }
        } else {
            bytes = log.read(offset..run.end.min(offset.saturating_add(limit)))?;
            let may_go_on = offset + (bytes.len() as u64) < run.end || (!is_final && run.end == log.total);
            if as_text && may_go_on {
                bytes.truncate(text::whole_length(&bytes, encoding));
            }
            if as_text && asked.tail.is_some() && offset > 0 && log.total - offset >= limit {
                offset += bytes.drain(..text::broken_start(&bytes, encoding)).len() as u64;
            }
            next_offset = offset + bytes.len() as u64;
        }
        let decoded = if as_text {
            text::decode(&bytes, encoding)
        } else {
            text::Text { text: BASE64_STANDARD.encode(&bytes), ..text::Text::default() }
        };
        let dropped: u64 =
            log.gaps.iter().map(|gap| gap.end.min(next_offset).saturating_sub(gap.start.max(start))).sum();
        warnings.extend((dropped > 0).then(|| msg!("warning-dropped", size = Value::Bytes(dropped))));
        warnings.extend(decoded.lossy.then(|| msg!("warning-lossy", encoding = encoding.name())));
        let is_cut_short = job
            .attempts
            .get(attempt - 1)
            .is_some_and(|record| record.extents(asked.stream).any(|extent| extent.incomplete));
        warnings.extend(is_cut_short.then(|| msg!("warning-output_incomplete")));
        Ok(OutputPage {
            data: decoded.text,
            offset,
            next_offset,
            total_bytes: log.total,
            eof: is_final && next_offset >= log.total,
            status: job.status,
            attempt,
            attempts: job.attempts.len(),
            dropped_bytes: Some(dropped).filter(|dropped| *dropped > 0),
            lossy: decoded.lossy.then_some(true),
            masked: call.app.outputs.is_masked(&job, attempt).then_some(true),
            warnings: unless_empty(warnings.iter().map(|warning| call.say(warning)).collect()),
            error: job.error.as_ref().map(|error| call.show(error)),
        })
    }
}
