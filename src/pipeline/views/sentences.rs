//! A job's state in one sentence.

use std::time::Duration;

use crate::error::Code;
use crate::i18n::{Message, Value, msg};
use crate::model::batch::Batch;
use crate::model::job::{Job, Kind, Status};
use crate::model::run::RunSummary;
use crate::model::stream::Stream;
use crate::model::{elapsed, now};
use crate::pipeline::Call;
use crate::sync::blocking;

pub fn duration(job: &Job) -> Option<Duration> {
    Some(elapsed(job.started_at()?, job.completed_at.unwrap_or_else(now)))
}

pub async fn state(call: &Call, job: &Job) -> Message {
    let alias = &job.alias;
    let duration = duration(job).unwrap_or_default();
    let report = job.attempts.last().and_then(|attempt| attempt.transfer.as_ref());
    match (job.status, &job.error, report) {
        (Status::Running, ..)
            if let Some(run) = &job.run
                && let Some(at) = run.current
                && let Some(step) = run.steps.get(at.index) =>
        {
            if at.is_undo {
                msg!("job-undoing", step = &step.name)
            } else {
                msg!("job-at_step", step = &step.name)
            }
        }
        (Status::Running, ..) => running(call, job, duration),
        (Status::Completed, ..) if job.kind == Kind::Question => msg!("job-answered"),
        (Status::Completed, ..) if job.run.as_ref().is_some_and(|run| run.undoes.is_some()) => msg!("job-undone"),
        (Status::Completed, ..) if job.kind == Kind::Approval => msg!("job-permit_used"),
        (Status::Completed, ..) if let Some(edit) = job.attempts.last().and_then(|attempt| attempt.edit.as_ref()) => {
            if edit.is_changed {
                msg!("job-edited", alias = alias)
            } else {
                msg!("job-unedited", alias = alias)
            }
        }
        (Status::Completed, _, Some(report)) if let Some(picked_up) = &report.picked_up => {
            let size = Value::Bytes(report.bytes_copied);
            msg!("job-picked_up", count = report.files_copied, size = size, waiting = picked_up.waiting)
        }
        (Status::Completed, _, Some(report)) => {
            let size = Value::Bytes(report.bytes_copied);
            let skipped = report.files_skipped;
            let copied =
                msg!("job-copied", count = report.files_copied, size = size, skipped = skipped, duration = duration);
            let copied = match report.bytes_reused {
                0 => copied,
                bytes => msg!("pair", first = copied, second = msg!("job-reused", size = Value::Bytes(bytes))),
            };
            match report.files_deleted {
                0 => copied,
                count => msg!("pair", first = copied, second = msg!("job-deleted", count = count)),
            }
        }
        (Status::Completed, ..) => msg!("job-completed", alias = alias, duration = duration),
        (Status::Failed, Some(error), _) => msg!("job-failed", alias = alias, cause = error.clone()),
        (Status::Crashed, Some(error), _) => msg!("job-crashed", alias = alias, cause = error.clone()),
        (_, Some(error), _) => error.0.clone(),
        (Status::AwaitingApproval, ..) => {
            let reason = job.approval.as_ref().map_or(msg!("ask-unknown"), |approval| approval.reason.clone());
            msg!("job-awaiting_approval", id = job.batch.unwrap_or(job.id), reason = reason)
        }
        _ if job.kind == Kind::Approval => msg!("job-permitted"),
        _ if job.run.as_ref().is_some_and(|run| run.awaits_lock) => msg!("job-lock"),
        _ if job.held => held(call, job).await,
        _ => match (job.run_at.filter(|at| *at > now()), job.attempts.last().and_then(|attempt| attempt.error.clone()))
        {
            (Some(at), Some(cause)) => {
                msg!("job-retrying", attempt = job.attempt_number(), delay = elapsed(now(), at), cause = cause)
            }
            (Some(at), None) => msg!("job-timed", time = at, delay = elapsed(now(), at)),
            _ if let Err(cause) = call.app.store.check_space().await => msg!("job-waiting_for_room", cause = cause),
            _ if let Some(reason) = wait_in_cluster(call, job) => reason,
            _ if call.app.scheduler.waits_for_slot(job) => msg!("job-queued", alias = alias),
            _ => msg!("job-connecting", alias = alias),
        },
    }
}

fn wait_in_cluster(call: &Call, job: &Job) -> Option<Message> {
    let cluster = call.app.store.cluster()?;
    let node = job.node.as_ref()?;
    let others = cluster.nodes_with_other_rules();
    if job.is_pinned && !cluster.is_alive(node) {
        Some(msg!("job-awaiting_node", node = node))
    } else if !others.is_empty() {
        Some(msg!("job-awaiting_rules", node = &cluster.name, others = others))
    } else {
        (*node != cluster.name).then(|| msg!("job-queued_on_node", alias = &job.alias, node = node))
    }
}

async fn held(call: &Call, job: &Job) -> Message {
    let Some(slot) = job.slot else { return msg!("job-turn") };
    match call.app.store.stage(slot.stage).await.ok().flatten() {
        Some(stage) if stage.waiting.is_none() => msg!("job-restoring"),
        Some(stage) if !stage.is_due() => msg!("job-after", awaited = stage.awaited),
        Some(stage) if stage.awaits_canaries(slot.position) => msg!("job-canary", count = stage.rollout.canary),
        _ => msg!("job-turn"),
    }
}

fn running(call: &Call, job: &Job, duration: Duration) -> Message {
    let alias = &job.alias;
    if let Some(lost) = &job.out_of_reach {
        if lost.cause.code() == Code::DiskFull {
            return msg!("job-disk_full", alias = alias, cause = lost.cause.clone());
        } else if lost.cause.code() == Code::OnAnotherNode {
            return msg!("job-awaiting_node", node = lost.cause.text("node").unwrap_or_default());
        } else if lost.cause.code() == Code::Storage {
            return msg!("job-unrecorded", alias = alias, path = lost.cause.text("path").unwrap_or_default());
        }
        let message = msg!(
            "job-out_of_reach",
            alias = alias,
            since = lost.since,
            duration = elapsed(lost.since, now()),
            cause = lost.cause.clone()
        );
        return if job.cancel_asked { msg!("job-cancel_kept", state = message) } else { message };
    }
    match call.app.transfer_executor.progress(job.id) {
        _ if job.cancel_asked => msg!("job-cancelling", alias = alias),
        Some(progress) => {
            let done = Value::Bytes(progress.bytes);
            let total = Value::Bytes(progress.total_bytes);
            let rate = Value::Bytes(progress.bytes_per_second);
            let message = msg!(
                "job-copying",
                done = done,
                total = total,
                rate = rate,
                files = progress.files,
                total_files = progress.total_files
            );
            progress
                .eta_seconds
                .filter(|eta| *eta > 0)
                .map_or(message.clone(), |eta| msg!("job-time_left", state = message, left = Duration::from_secs(eta)))
        }
        None if matches!(job.kind, Kind::Interactive | Kind::Transfer)
            && let Some(node) = call.app.other_node(job.node.as_ref()) =>
        {
            msg!("job-running_elsewhere", alias = alias, duration = duration, node = node)
        }
        None if call.app.command_executor.terminals.prompt(job.id).is_some() => msg!("job-prompting", alias = alias),
        None if let Some(polling) = job.polling()
            && let Some(cause) = polling.last_failure.clone() =>
        {
            match job.kind {
                Kind::Reboot => msg!("job-rebooting", alias = alias, duration = duration, cause = cause),
                _ => msg!("job-polling", alias = alias, duration = duration, tries = polling.tries, cause = cause),
            }
        }
        None if let Some(objection) = job.watchdog_of_change().and_then(|it| it.objection.clone()) => {
            msg!("job-reverting", alias = alias, cause = objection)
        }
        None if job.kind == Kind::Sequence => {
            msg!("job-running_step", alias = alias, duration = duration, step = job.steps().len().max(1))
        }
        None => msg!("job-running", alias = alias, duration = duration),
    }
}

pub async fn reminder(call: &Call, job: &Job) -> Option<Message> {
    job.remind_at.filter(|at| *at <= now())?;
    let Some(duration) = duration(job).filter(|_| job.status == Status::Running) else {
        return Some(msg!(
            "reminder-pending",
            duration = elapsed(job.created_at, now()),
            state = state(call, job).await
        ));
    };
    if !job.kind.runs_commands() {
        return Some(msg!("reminder-transfer", duration = duration, state = state(call, job).await));
    }
    let (outputs, job) = (call.app.outputs.clone(), job.clone());
    let last_written = move |stream| outputs.log(&job, job.attempts.len(), stream).ok()?.last_written;
    let written = blocking(move || Ok(Stream::BOTH.into_iter().filter_map(last_written).max())).await.ok().flatten();
    Some(match written {
        Some(at) => msg!("reminder-running", duration = duration, silence = at.elapsed().unwrap_or_default()),
        None => msg!("reminder-silent", duration = duration),
    })
}

fn run_state(batch: &Batch, run: &RunSummary) -> Message {
    let name = &run.runbook;
    let failure = batch.failure.clone().unwrap_or_else(|| msg!("blame-unknown", id = batch.id));
    match batch.status() {
        _ if run.awaiting + batch.count(Status::AwaitingApproval) > 0 => {
            msg!("run-awaiting_approval", name = name, id = batch.id)
        }
        Status::Completed if let Some(id) = run.undoes => msg!("run-undone", name = name, id = id),
        _ if let Some(id) = run.undone_by.last() => msg!("run-undone_by", name = name, id = *id),
        Status::Completed => msg!("run-completed", name = name),
        Status::Cancelled => msg!("run-cancelled", name = name),
        Status::Failed if run.failed_undos > 0 => msg!("run-undo_failed", name = name, failure = failure),
        Status::Failed => msg!("run-failed", name = name, failure = failure),
        Status::Pending if let Some(lock) = &run.lock => msg!("run-pending_lock", name = name, lock = lock),
        Status::Pending => msg!("run-pending", name = name),
        _ => msg!("run-running", name = name, running = batch.count(Status::Running)),
    }
}

/// A run whose sentence would only repeat its first failure.
pub fn is_plain_failure(batch: &Batch) -> bool {
    batch.run.as_ref().is_some_and(|run| run_state(batch, run).key == "run-failed")
}

pub fn batch_state(batch: &Batch) -> Message {
    if let Some(run) = &batch.run {
        return run_state(batch, run);
    }
    let total = batch.total();
    let completed = batch.count(Status::Completed);
    match batch.status() {
        _ if batch.count(Status::AwaitingApproval) > 0 => {
            msg!("batch-awaiting_approval", count = batch.count(Status::AwaitingApproval), id = batch.id)
        }
        Status::Completed if batch.is_workflow => {
            msg!("batch-workflow_completed", completed = completed, unneeded = batch.unneeded)
        }
        Status::Completed => msg!("batch-completed", total = total),
        Status::Cancelled => msg!("batch-cancelled", total = total, completed = completed),
        Status::Failed => msg!("batch-failed", total = total, failed = batch.failures()),
        _ => msg!("batch-running", total = total, ended = batch.ended(), failed = batch.failures()),
    }
}
