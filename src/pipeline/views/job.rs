//! One job.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::steps::{self, StepView};
use super::{causes, notes, sentences, unless_empty};
use crate::error::{Result, ShownError};
use crate::i18n::{Message, msg};
use crate::model::attempt::{Attempt, Launch, StepEnd, TransferReport, Verified};
use crate::model::job::{Job, Kind, Status};
use crate::model::spec::{Spec, Work};
use crate::model::stream::Stream;
use crate::output::Log;
use crate::output::text::{Text, excerpt};
use crate::pipeline::Call;
use crate::pipeline::describe::EACH_SERVER;
use crate::sync::blocking;
use crate::transfer::Progress;

const LISTED_FILES: usize = 100;
const LISTED_ATTEMPTS: usize = 20;
/// Of the failed files' paths and causes in one reply.
const FAILURE_BYTES: usize = 16 << 10;

// Results lose their nulls anyway, but most of these fields are absent, and a page has many jobs.
#[skip_serializing_none]
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct JobView {
    pub id: String,
    pub r#type: Kind,
    pub alias: String,
    pub name: Option<String>,
    pub status: Status,
    pub message: String,
    pub cmd: Option<String>,
    pub paths: Option<String>,
    pub exit_code: Option<u32>,
    pub signal: Option<String>,
    pub error: Option<ShownError>,
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    pub stdout_bytes: Option<u64>,
    pub stderr_bytes: Option<u64>,
    pub truncated: Option<bool>,
    /// Some of the output cannot be had from `task_output` either.
    pub output_incomplete: Option<bool>,
    pub lossy: Option<bool>,
    pub masked: Option<bool>,
    pub results: Option<Vec<StepView>>,
    pub results_omitted: Option<usize>,
    /// Of a server's job in a run. Each is a job of its own.
    pub steps: Option<Vec<super::run::RunStepView>>,
    /// For such a step, the batch of its run.
    pub run_id: Option<String>,
    #[serde(flatten)]
    pub transfer: TransferView,
    #[serde(flatten)]
    pub edit: EditView,
    pub progress: Option<Progress>,
    pub approval: Option<super::approval::ApprovalView>,
    pub prompt: Option<String>,
    pub reminder: Option<String>,
    pub warnings: Option<Vec<String>>,
    /// For the first of `warnings`, in their order.
    pub warning_codes: Option<Vec<String>>,
    pub durable: Option<bool>,
    /// With `until`. The output that is shown is the last one's.
    pub tries: Option<u32>,
    pub batch_id: Option<String>,
    pub retry_of: Option<String>,
    pub retried_as: Option<String>,
    pub schedule: Option<String>,
    /// In a cluster, once it has started.
    pub node: Option<String>,
    pub who: Option<String>,
    pub notify_room: Option<String>,
    pub priority: Option<i64>,
    pub cancel_requested: Option<bool>,
    pub out_of_reach_since: Option<String>,
    pub created_at: String,
    pub run_at: Option<String>,
    pub remind_at: Option<String>,
    pub started_at: Option<String>,
    pub completed_at: Option<String>,
    pub duration_ms: Option<u64>,
    pub attempts: Option<Vec<AttemptView>>,
    /// In a search of output, its first matching lines.
    pub matches: Option<Vec<String>>,
    pub matches_truncated: Option<bool>,
}

#[skip_serializing_none]
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct TransferView {
    pub files_copied: Option<u64>,
    pub files_skipped: Option<u64>,
    pub files_deleted: Option<u64>,
    pub files_failed: Option<u64>,
    pub bytes_copied: Option<u64>,
    pub bytes_resumed: Option<u64>,
    pub bytes_reused: Option<u64>,
    pub failed_files: Option<Vec<FailedFile>>,
    pub verified: Option<Verified>,
    /// For a pickup: the files that came, and how many were left for a later poll.
    pub files: Option<Vec<String>>,
    pub files_waiting: Option<u64>,
}

#[skip_serializing_none]
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct EditView {
    pub hash: Option<String>,
    pub size: Option<usize>,
    pub changed: Option<bool>,
    pub atomic: Option<bool>,
    pub backup: Option<Backup>,
    pub diff: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Backup {
    pub snapshot_id: String,
    pub tag: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FailedFile {
    pub path: String,
    pub error: ShownError,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AttemptView {
    pub attempt: usize,
    pub started_at: String,
    pub completed_at: Option<String>,
    pub error: Option<ShownError>,
}

impl JobView {
    /// Its command, or the paths that it copies.
    pub fn work(&self) -> &str {
        self.cmd.as_deref().or(self.paths.as_deref()).unwrap_or_default()
    }
}

fn text(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

/// The step that explains how the job ended.
pub fn deciding_step(job: &Job) -> Option<&StepEnd> {
    let ends: Vec<_> =
        job.steps().iter().filter_map(|step| step.end.as_ref()).filter(|_| job.status.has_ended()).collect();
    let has_caused_it = |end: &&&StepEnd| {
        end.error
            .as_ref()
            .zip(job.error.as_ref())
            .is_some_and(|(own, whole)| own == whole || whole.cause().as_ref() == Some(own))
    };
    let last = job
        .command_steps()
        .last()
        .and_then(|step| step.end.as_ref())
        .filter(|_| job.status == Status::Completed && job.kind != Kind::Reboot);
    ends.iter().find(has_caused_it).copied().or(last)
}

/// A step that was not needed has a reason, which its `message` gives, and no error.
pub fn failure(call: &Call, job: &Job) -> Option<ShownError> {
    job.error.as_ref().filter(|_| !job.is_unneeded()).map(|error| call.show(error))
}

/// Without output, as listings show it.
pub async fn brief(call: &Call, job: &Job) -> JobView {
    let state = sentences::state(call, job).await;
    let reminder = sentences::reminder(call, job).await;
    let is_transfer = matches!(job.kind, Kind::Transfer | Kind::Edit);
    let deciding = deciding_step(job);
    let report = job.attempts.last().and_then(|attempt| attempt.transfer.as_ref());
    JobView {
        id: job.id.to_string(),
        r#type: job.kind,
        alias: job.alias.clone(),
        status: job.status,
        message: call.say(&state),
        cmd: (!is_transfer).then(|| job.summary.clone()),
        paths: is_transfer.then(|| job.summary.replacen(EACH_SERVER, &job.alias, 1)),
        exit_code: deciding.and_then(|end| end.exit_code),
        signal: deciding.and_then(|end| end.signal.clone()),
        error: failure(call, job),
        transfer: report.map(counts).unwrap_or_default(),
        progress: call.app.transfer_executor.progress(job.id).filter(|_| job.status == Status::Running),
        prompt: call.app.command_executor.terminals.prompt(job.id).map(|(prompt, _)| prompt),
        reminder: reminder.map(|reminder| call.say(&reminder)),
        durable: (!job.steps().is_empty())
            .then(|| job.steps().iter().all(|step| matches!(step.launch, Launch::Durable(_)))),
        tries: job
            .attempts
            .last()
            .and_then(|it| Some(it.polling.as_ref()?.tries + u32::from(!it.steps.is_empty())))
            .filter(|_| job.kind != Kind::Reboot),
        batch_id: text(job.batch),
        run_id: text(job.step_of.map(|step| step.run)),
        retry_of: text(job.retry_of),
        retried_as: text(job.retried_as),
        name: job.name.clone(),
        schedule: job.schedule.clone(),
        who: job.who.clone(),
        node: job.node.clone().filter(|_| job.is_pinned || !job.attempts.is_empty()),
        notify_room: job.room.clone(),
        priority: Some(job.priority).filter(|priority| *priority != 0),
        cancel_requested: (job.cancel_asked && job.status != Status::Cancelled).then_some(true),
        out_of_reach_since: text(job.out_of_reach.as_ref().map(|lost| lost.since)),
        created_at: job.created_at.to_string(),
        run_at: text(job.run_at),
        remind_at: text(job.remind_at),
        started_at: text(job.started_at()),
        completed_at: text(job.completed_at),
        duration_ms: sentences::duration(job).map(|duration| duration.as_millis() as u64),
        ..JobView::default()
    }
}

pub async fn briefs(call: &Call, jobs: &[Job]) -> Vec<JobView> {
    let mut views = Vec::new();
    for job in jobs {
        views.push(brief(call, job).await);
    }
    views
}

/// Of a job that failed, only its backup.
pub fn edit(job: &Job) -> EditView {
    let Some(report) = job.attempts.last().and_then(|attempt| attempt.edit.clone()) else { return EditView::default() };
    let backup = report.backup.map(|snapshot_id| Backup { snapshot_id, tag: None });
    if job.status != Status::Completed {
        return EditView { backup, ..EditView::default() };
    }
    EditView {
        hash: Some(report.hash),
        size: Some(report.size),
        changed: Some(report.is_changed),
        atomic: report.is_atomic,
        backup,
        diff: report.diff,
    }
}

fn counts(report: &TransferReport) -> TransferView {
    TransferView {
        files_copied: Some(report.files_copied),
        files_skipped: Some(report.files_skipped),
        files_deleted: Some(report.files_deleted),
        files_failed: Some(report.files_failed),
        bytes_copied: Some(report.bytes_copied),
        bytes_resumed: Some(report.bytes_resumed).filter(|bytes| *bytes > 0),
        bytes_reused: Some(report.bytes_reused).filter(|bytes| *bytes > 0),
        failed_files: None,
        verified: report.verified,
        files: None,
        files_waiting: report.picked_up.as_ref().map(|picked_up| picked_up.waiting),
    }
}

/// It blocks, as reading the logs does.
pub fn logs(call: &Call, job: &Job) -> Result<[Log; 2]> {
    let log = |stream| call.app.outputs.log(job, job.attempts.len(), stream);
    Ok([log(Stream::Stdout)?, log(Stream::Stderr)?])
}

/// The warning for output that went past the limit.
pub fn dropped(logs: &[Log; 2]) -> Option<Message> {
    let bytes: u64 = logs.iter().flat_map(|log| &log.gaps).map(|gap| gap.end - gap.start).sum();
    (bytes > 0).then(|| msg!("warning-dropped", size = crate::i18n::Value::Bytes(bytes)))
}

/// What a result shows of each stream: all of it, or with `until` that of the last try.
pub fn shown_ranges(job: &Job, logs: &[Log; 2]) -> [Range<u64>; 2] {
    let starts = job.attempts.last().map(Attempt::try_starts).unwrap_or_default();
    Stream::BOTH.map(|stream| starts[stream].min(logs[stream].total)..logs[stream].total)
}

/// Both streams within one budget, of which each may use what the other leaves.
pub fn excerpts(call: &Call, job: &Job, logs: &[Log; 2], ranges: [Range<u64>; 2], budget: u64) -> [Text; 2] {
    let lengths = ranges.clone().map(|range| range.end.saturating_sub(range.start));
    Stream::BOTH.map(|stream| {
        let share = budget - lengths[stream.other()].min(budget / 2);
        let read = excerpt(
            &logs[stream],
            ranges[stream].clone(),
            share,
            call.setup.inventory.encoding_of(&job.alias),
            call.language(),
        );
        // A lost file must not hide how the job ended.
        read.unwrap_or_else(|error| Text { text: format!("[{}]", call.show(&error).message), lossy: false, cut: true })
    })
}

pub fn warnings(job: &Job) -> Vec<Message> {
    let Some(attempt) = job.attempts.last() else { return Vec::new() };
    let of_steps = attempt.steps.iter().flat_map(|step| {
        let attached = if let Launch::Attached(reason) = &step.launch {
            Some(msg!("warning-attached", reason = reason.clone()))
        } else {
            None
        };
        attached.into_iter().chain(step.end.iter().flat_map(|end| end.warnings.clone()))
    });
    let all = attempt
        .warnings
        .iter()
        .chain(attempt.transfer.iter().flat_map(|report| &report.warnings))
        .chain(attempt.edit.iter().flat_map(|report| &report.warnings))
        .cloned()
        .chain(of_steps);
    all.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

pub async fn whole(call: &Call, job: &Job) -> Result<JobView> {
    let mut view = brief(call, job).await;
    let mut warnings = [notes::warnings(call, &job.alias).await, warnings(job)].concat();
    let listed_attempts = call.unless_person(LISTED_ATTEMPTS);
    let mut attempts: Vec<_> = job
        .attempts
        .iter()
        .enumerate()
        .skip(job.attempts.len().saturating_sub(listed_attempts))
        .map(|(at, attempt)| AttemptView {
            attempt: at + 1,
            started_at: attempt.started_at.to_string(),
            completed_at: text(attempt.ended_at),
            error: attempt.error.as_ref().map(|error| call.show(error)),
        })
        .collect();
    if let Some(AttemptView { error: Some(error), .. }) = attempts.last_mut()
        && view.error.as_ref() == Some(error)
        && !call.caller.role.is_person()
    {
        *error = causes::same_as(call, error, "`error`");
    }
    view.attempts = unless_empty(attempts);
    if job.approval.is_some() || job.has_step_awaiting_approval() {
        view.approval = super::approval::view(call, &crate::store::Found::Job(Box::new(job.clone()))).await?;
    }
    call.warn_if_cut("attempts", listed_attempts, job.attempts.len());

    if let Some(report) = job.attempts.last().and_then(|attempt| attempt.transfer.as_ref()) {
        let mut bytes = 0;
        let failures =
            report.failures.iter().map(|(path, error)| FailedFile { path: path.clone(), error: call.show(error) });
        let fits = |failure: &FailedFile| {
            bytes += failure.path.len() + failure.error.message.len() + failure.error.hint.len();
            bytes <= FAILURE_BYTES
        };
        let listed: Vec<_> = failures.take_while(fits).collect();
        let unlisted = report.files_failed.saturating_sub(listed.len() as u64);
        warnings.extend((unlisted > 0).then(|| msg!("warning-more_failures", count = unlisted)));
        view.transfer.failed_files = Some(listed);
    }
    view.transfer.files =
        job.picked_up().map(|it| call.first_of("files", call.unless_person(LISTED_FILES), it.paths()));
    view.edit = edit(job);
    view.steps = job.run.as_ref().map(|run| super::run::steps(job, run, true));
    if job.kind.runs_commands() && !job.attempts.is_empty() {
        let has_steps = job.kind == Kind::Sequence && !job.has_recovered_end() && !job.is_outline();
        let spec = if has_steps { Some(call.app.store.spec(job).await?) } else { None };
        if job.attempts.last().is_some_and(Attempt::has_no_output) {
            add_output(call, job, spec, &mut view, &mut warnings)?;
        } else {
            let (call, job) = (call.clone(), job.clone());
            let read = move || add_output(&call, &job, spec, &mut view, &mut warnings).map(|()| (view, warnings));
            (view, warnings) = blocking(read).await?;
        }
    }
    view.warning_codes =
        unless_empty(warnings.iter().map(|it| it.key.trim_start_matches("warning-").to_owned()).collect());
    view.warnings = unless_empty(warnings.iter().map(|warning| call.say(warning)).collect());
    Ok(view)
}

/// With a `spec`, also that of each step. It blocks, unless the attempt has no output.
fn add_output(
    call: &Call,
    job: &Job,
    spec: Option<Spec>,
    view: &mut JobView,
    warnings: &mut Vec<Message>,
) -> Result<()> {
    let logs = logs(call, job)?;
    let budget = call.setup.config.limits.result_output;
    let [stdout, stderr] = excerpts(call, job, &logs, shown_ranges(job, &logs), budget);
    (view.stdout_bytes, view.stderr_bytes, view.truncated) =
        (Some(logs[0].total), Some(logs[1].total), Some(stdout.cut || stderr.cut));
    view.lossy = (stdout.lossy || stderr.lossy).then_some(true);
    warnings.extend(
        view.lossy.map(|_| msg!("warning-lossy", encoding = call.setup.inventory.encoding_of(&job.alias).name())),
    );
    let dropped = dropped(&logs);
    warnings.extend(dropped.clone());
    view.masked = call.app.outputs.is_masked(job, job.attempts.len()).then_some(true);
    warnings.extend(view.masked.map(|_| msg!("warning-masked")));
    if dropped.is_some() || warnings.contains(&msg!("warning-output_incomplete")) {
        (view.truncated, view.output_incomplete) = (Some(true), Some(true));
    }
    (view.stdout, view.stderr) = (Some(stdout.text), Some(stderr.text));
    if let Some(Spec { work: Work::Commands(commands), .. }) = spec {
        let (results, omitted) = steps::results(call, job, &commands, &logs);
        (view.results, view.results_omitted) = (Some(results), Some(omitted).filter(|omitted| *omitted > 0));
    }
    Ok(())
}
