//! `convoi recover`: rebuilding a damaged store from what it still holds, the audit and the output files.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use uuid::Uuid;

use super::lost_retries::LostRetries;
use crate::error::{Code, Error, Result, fail};
use crate::i18n::{Message, msg, shorten};
use crate::model::attempt::{Attempt, Launch, Purpose, RunnerFolder, Step, StepEnd};
use crate::model::audit::{Event, PastRecord};
use crate::model::batch::Batch;
use crate::model::job::{Job, Kind, SUMMARY_CHARS, Status};
use crate::model::now;
use crate::model::runbook::TOOL_PREFIX;
use crate::model::schedule::Schedule;
use crate::model::spec::{Commands, Spec, Work};
use crate::output::Outputs;
use crate::paths::Paths;
use crate::store::{
    Archived, AuditStore, Damaged, DiskFiles, IdempotencyRecord, JobStore, ScheduleStore, each_audit_record,
};

const JOBS_IN_A_COMMIT: usize = 200;

#[derive(Default, Serialize)]
pub struct Recovery {
    /// Jobs as the store had them.
    pub kept: u64,
    /// Jobs whose outcome comes from the audit.
    pub from_audit: u64,
    /// Jobs that may have run, and are now `crashed`.
    pub unknown: u64,
    pub paused_schedules: Vec<String>,
    /// By tool, the later calls that started no job. What they stored may be lost.
    pub other_calls: BTreeMap<String, u64>,
    pub damaged_files: PathBuf,
}

/// What the audit says of the time that the store may have lost.
#[derive(Default)]
struct History {
    /// The calls that started jobs.
    calls: IndexMap<Uuid, PastRecord>,
    endings: IndexMap<Uuid, PastRecord>,
    other_calls: BTreeMap<String, u64>,
    /// No record is missing from that time.
    is_whole: bool,
}

impl History {
    fn read(paths: &Paths, after: u64) -> Result<Self> {
        let mut history = Self { is_whole: paths.audit().exists(), ..Self::default() };
        let mut last_seq = after;
        each_audit_record(&paths.audit(), after, |record| {
            history.is_whole &= record.seq == last_seq + 1;
            last_seq = record.seq;
            history.add(record);
            Ok(())
        })?;
        Ok(history)
    }

    fn add(&mut self, record: PastRecord) {
        let tool = record.tool.as_deref().and_then(|name| crate::tools::registry::find(name).ok());
        match (record.event, tool) {
            (Event::Call, None) if record.tool.as_ref().is_some_and(|name| name.starts_with(TOOL_PREFIX)) => {
                drop(self.calls.insert(record.id, record))
            }
            (Event::Call, Some(tool)) if tool.starts_jobs() => drop(self.calls.insert(record.id, record)),
            (Event::Call, Some(tool)) if tool.effect != crate::pipeline::Effect::ReadsServers => {
                *self.other_calls.entry(tool.name.to_owned()).or_default() += 1
            }
            // The call was recorded, and then refused.
            (Event::Outcome, _) => drop(self.calls.swap_remove(&record.id)),
            (Event::Ended, _) => drop(self.endings.insert(record.id, record)),
            _ => {}
        }
    }
}

/// The audit keeps an error's code, and not its words.
fn error_of(ending: &PastRecord) -> Option<Error> {
    let name = ending.code.as_deref()?;
    Some(match (name.parse(), ending.exit_code) {
        (Ok(Code::ExitStatus), Some(code)) => fail!("exit_status", code = code),
        (code, _) => {
            Error::with_code(code.unwrap_or(Code::CauseLost), msg!("place-audit"), fail!("cause_lost", code = name))
        }
    })
}

/// Ends the job as the audit says or, failing that, as unknown. Its output is what the files hold.
fn conclude(job: &mut Job, ending: Option<&PastRecord>, outputs: &Outputs) {
    let (status, error, at) = match ending.and_then(|ending| Some((ending.outcome?, ending))) {
        Some((status, ending)) => (status, error_of(ending), ending.at),
        None => (Status::Crashed, Some(fail!("outcome_unknown-store")), now()),
    };
    let (attempts, mut output) = outputs.found_on_disk(job.id);
    for extent in output.iter_mut() {
        extent.incomplete |= status == Status::Crashed;
    }
    let started_at = job.started_at().unwrap_or(job.created_at);
    let end = StepEnd {
        at,
        exit_code: ending.and_then(|it| it.exit_code),
        error: error.clone(),
        output,
        ..StepEnd::default()
    };
    let launch = Launch::Durable(RunnerFolder { folder: String::new(), boot: String::new() });
    let last = Attempt {
        started_at,
        ended_at: Some(at),
        error: error.clone(),
        steps: vec![Step { launch, started_at, confirmed: true, end: Some(end), purpose: Purpose::Command }],
        warnings: vec![msg!("warning-recovered_end")],
        ..Attempt::default()
    };
    job.attempts.resize(attempts - 1, Attempt { started_at, ended_at: Some(at), ..Attempt::default() });
    job.attempts.push(last);
    (job.status, job.error, job.completed_at) = (status, error, Some(at));
    (job.remind_at, job.out_of_reach) = (None, None);
}

fn add_warning(job: &mut Job, warning: Message) {
    if job.attempts.is_empty() {
        job.attempts.push(Attempt { started_at: job.created_at, ended_at: job.completed_at, ..Attempt::default() });
    }
    if let Some(attempt) = job.attempts.last_mut() {
        attempt.warnings.push(warning);
    }
}

/// Whether an unfinished job can go on with no risk of running twice, although the store went back.
fn may_go_on(Archived { job, spec, .. }: &mut Archived, history: &History) -> bool {
    if job.status == Status::Pending {
        return history.is_whole && job.run_at.is_some_and(|at| at > now());
    }
    let is_one_launch = job.retries == 0
        && matches!(&spec.work, Work::Commands(work) if work.steps.len() == 1 && work.polling().is_none() && work.revert.is_none());
    match job.attempts.last_mut().and_then(|attempt| attempt.steps.last_mut()) {
        Some(step @ Step { launch: Launch::Durable(_), end: None, .. }) if is_one_launch => {
            // So that it is only followed, and never sent again.
            step.confirmed = true;
            true
        }
        _ => false,
    }
}

/// A job that only the audit knows.
fn outline(id: Uuid, alias: &str, batch: Option<Uuid>, call: Option<&PastRecord>, at: jiff::Timestamp) -> Archived {
    let tool = call.and_then(|call| call.tool.clone());
    let summary = call.map(|call| match call.arguments["cmd"].as_str() {
        Some(command) => command.to_owned(),
        None if tool.as_deref() == Some("task_retry") => format!("task_retry {}", call.arguments["id"]),
        None => format!("{} {}", tool.as_deref().unwrap_or_default(), call.arguments),
    });
    // Each token has keys of its own.
    let token = call.and_then(|call| call.who.as_deref()?.strip_prefix("token:"));
    let key = call.and_then(|call| call.arguments["idempotency_key"].as_str());
    let job = Job {
        id,
        kind: if tool.as_ref().is_some_and(|tool| tool.contains("transfer")) { Kind::Transfer } else { Kind::Exec },
        alias: alias.to_owned(),
        summary: shorten(&summary.unwrap_or_default(), SUMMARY_CHARS),
        created_at: call.map_or(at, |call| call.at),
        batch,
        schedule: call.and_then(|call| call.schedule.clone()),
        who: call.and_then(PastRecord::caller),
        idempotency_key: key.map(|key| token.map_or(key.to_owned(), |token| format!("{token}\0{key}"))),
        ..Job::default()
    };
    Archived {
        spec: Spec { tool, token: token.map(str::to_owned), ..Spec::of(Work::Commands(Commands::default())) },
        batch: batch.map(|id| Batch { id, created_at: job.created_at, ..Batch::default() }),
        // No fingerprint matches, so a call that repeats the key is refused with this job's id.
        claim: key.map(|_| IdempotencyRecord { id: batch.unwrap_or(id), fingerprint: String::new() }),
        job,
    }
}

/// The jobs that the store lacks, oldest first. `known` has the ids of its own jobs and batches.
fn lost_jobs<'a>(history: &'a History, known: &HashSet<Uuid>) -> Vec<(Archived, Option<&'a PastRecord>)> {
    let mut lost = Vec::new();
    let mut ended_on = HashSet::new();
    let mut batches = HashSet::new();
    for ending in history.endings.values().filter(|ending| !known.contains(&ending.id)) {
        let call = ending.batch_id.unwrap_or(ending.id);
        let alias = ending.servers.first().map_or("", String::as_str);
        ended_on.insert((call, alias));
        batches.extend(ending.batch_id);
        if alias != crate::model::job::NO_SERVER {
            lost.push((outline(ending.id, alias, ending.batch_id, history.calls.get(&call), ending.at), Some(ending)));
        }
    }
    for call in history.calls.values().filter(|call| !known.contains(&call.id)) {
        let batch = (call.servers.len() > 1 || batches.contains(&call.id)).then_some(call.id);
        for alias in call.servers.iter().filter(|alias| !ended_on.contains(&(call.id, alias.as_str()))) {
            let id = if batch.is_some() { Uuid::new_v4() } else { call.id };
            lost.push((outline(id, alias, batch, Some(call), call.at), None));
        }
    }
    lost.sort_by_key(|(archived, _)| archived.job.created_at);
    lost
}

/// `None` when the store is sound, and was left as it is. The caller holds the daemon's lock.
pub async fn recover(paths: &Paths) -> Result<Option<Recovery>> {
    let Some(damaged) = Damaged::examine(&paths.store())? else { return Ok(None) };
    let history = History::read(paths, damaged.whole_until)?;
    let outputs = Outputs { files: Arc::new(DiskFiles(paths.data.clone())), signals: Default::default() };
    let store = damaged.start_replacement().await?;
    let mut recovery = Recovery { damaged_files: damaged.kept_in.clone(), ..Recovery::default() };
    let mut known = HashSet::new();
    let mut waiting = Vec::new();
    let mut lost_retries = LostRetries::new(history.calls.values(), history.endings.values());

    for (mut archived, has_spec) in damaged.jobs() {
        known.extend([archived.job.id].into_iter().chain(archived.job.batch));
        let ending = history.endings.get(&archived.job.id);
        let is_right = archived.job.status.has_ended()
            || (has_spec && ending.is_none() && (!damaged.went_back || may_go_on(&mut archived, &history)));
        if is_right {
            recovery.kept += 1;
        } else {
            conclude(&mut archived.job, ending, &outputs);
            *if ending.is_some() { &mut recovery.from_audit } else { &mut recovery.unknown } += 1;
        }
        lost_retries.mark(&mut archived);
        if !has_spec {
            add_warning(&mut archived.job, msg!("warning-outline"));
        }
        waiting.push(archived);
        if waiting.len() == JOBS_IN_A_COMMIT {
            store.restore(std::mem::take(&mut waiting)).await?;
        }
    }
    for (mut archived, ending) in lost_jobs(&history, &known) {
        conclude(&mut archived.job, ending, &outputs);
        add_warning(&mut archived.job, msg!("warning-outline"));
        *if ending.is_some() { &mut recovery.from_audit } else { &mut recovery.unknown } += 1;
        waiting.push(archived);
        if waiting.len() == JOBS_IN_A_COMMIT {
            store.restore(std::mem::take(&mut waiting)).await?;
        }
    }
    store.restore(waiting).await?;
    store.finish_restore().await?;

    // A schedule may have fired, or been changed or removed, in what was lost.
    for (schedule, arguments) in damaged.schedules() {
        if !schedule.paused {
            recovery.paused_schedules.push(schedule.name.clone());
        }
        store
            .replace_schedule(None, Schedule { paused: true, next_at: None, ..schedule }, Some(arguments), None)
            .await?;
    }
    store.record(super::operator_record("recover")).await?;
    damaged.replace(store).await?;
    Ok(Some(Recovery { other_calls: history.other_calls, ..recovery }))
}
