//! The one way in which a job changes.
//!
//! ```text
//!            Start              End
//! pending ---------> running --------> completed | failed | cancelled | crashed
//!   | ^                 |
//!   | '-----------------'  End with a failure, while retries remain
//!   |-- Cancel --> cancelled
//!   |-- Skip ----> skipped  (a dependency or its rollout failed)
//!   |-- End -----> failed  (it could not be launched)
//!   '-- Ask -----> awaiting_approval -- Approve --> pending, or Refuse or Ring --> failed
//! ```

use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::attempt::{Attempt, EditReport, Launch, Purpose, Step, StepEnd, TransferReport, Watchdog};
use super::job::{Approval, Job, Kind, OutOfReach, Status};
use super::later;
use super::polling::Polling;
use super::run::ServerRun;
use crate::error::{Code, Error, fail};
use crate::i18n::Message;

#[derive(Clone, Debug)]
pub enum Event {
    /// Opens an attempt, with warnings about its server.
    Start(Vec<Message>),
    /// Recorded before the command is sent.
    Launch(Launch),
    /// The same, for a step that is none of the job's own commands.
    LaunchFor(Purpose, Launch),
    Confirm,
    /// The server answered that it cannot hold the command, which therefore never started.
    Withdraw,
    EndStep(StepEnd),
    /// A try is over, and another follows.
    Repeat(Polling),
    Watchdog(Watchdog),
    Report(TransferReport),
    /// `None` once it is known that the file was not replaced.
    Edit(Option<EditReport>),
    OutOfReach(Option<Error>),
    End {
        outcome: Outcome,
        retry_after: Duration,
    },
    Cancel,
    Remind(Option<Timestamp>),
    /// The time of its alarm may have come.
    Ring,
    /// Its stage lets it go.
    Release,
    Skip(Error),
    Ask(Approval),
    Approve {
        ticket: Uuid,
        by: String,
        lifetime: Duration,
    },
    Refuse(Error),
    Run(Box<ServerRun>),
    /// Before a cancel, for a run that is also to undo what it has done.
    AskUndo,
    /// Changes nothing, but has the store look at a run's current step again.
    Resume,
    /// The call that it permits is being made.
    Redeem,
    /// It was restored, and the queue that it came from may have gone on with it.
    SetAside,
    /// This node has it from now on.
    HandOver(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Completed,
    Failed(Error),
    Cancelled,
    Crashed(Error),
}

/// Where a job stood when a worker last saw it. Events from a worker that has fallen behind are refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub job: Uuid,
    attempt: usize,
    is_running: bool,
    /// How many steps that attempt has launched.
    step: usize,
    handovers: u32,
}

impl Job {
    pub fn position(&self) -> Position {
        let is_running = self.status == Status::Running;
        let step = if is_running { self.steps().len() } else { 0 };
        Position { job: self.id, attempt: self.attempt_number(), is_running, step, handovers: self.handovers }
    }
}

/// Returns `None` when the event does not apply to the job as it stands.
pub fn apply(mut job: Job, event: Event, now: Timestamp) -> Option<Job> {
    match (job.status, event) {
        (status, _) if status.has_ended() => return None,
        (_, Event::Remind(at)) => (job.remind_at, job.reminded) = (at, false),
        (_, Event::Ring | Event::Approve { .. } | Event::Redeem) if job.lapses_at().is_some_and(|at| at <= now) => {
            finish(&mut job, Status::Failed, Some(fail!("approval_expired")), now)
        }
        (Status::Pending, Event::Ask(approval)) => {
            (job.status, job.approval) = (Status::AwaitingApproval, Some(Box::new(approval)))
        }
        (Status::AwaitingApproval, Event::Approve { ticket, by, lifetime }) => {
            let approval = job.approval.as_mut().filter(|approval| approval.ticket == ticket)?;
            (approval.by, approval.expires_at) = (Some(by), later(job.run_at.unwrap_or(now).max(now), lifetime));
            job.status = Status::Pending;
        }
        (Status::AwaitingApproval, Event::Refuse(error)) => finish(&mut job, Status::Failed, Some(error), now),
        (Status::Pending, Event::Redeem) if job.kind == Kind::Approval => {
            finish(&mut job, Status::Completed, None, now)
        }
        (_, Event::Ring) if job.alarm().is_some_and(|at| at <= now) => job.reminded = true,
        (_, Event::Run(run)) => job.run = Some(run),
        (_, Event::AskUndo) => job.run.as_mut()?.undo_asked = true,
        (_, Event::Resume) => {}
        (_, Event::HandOver(node)) => {
            job.previous_node = job.node.replace(node);
            job.handovers = job.handovers.wrapping_add(1);
        }
        (Status::Running, Event::SetAside) => {
            end_attempt(&mut job, Outcome::Crashed(fail!("outcome_unknown-restored")), Duration::ZERO, now)?
        }
        (_, Event::SetAside) => {
            job.cancel_asked = true;
            finish(&mut job, Status::Cancelled, Some(fail!("cancelled-restored")), now);
        }
        (_, Event::Release) if job.held => job.held = false,
        (_, Event::Skip(reason)) if job.attempts.is_empty() => finish(&mut job, Status::Skipped, Some(reason), now),
        (Status::Running, Event::Cancel) => job.cancel_asked = true,
        (_, Event::Cancel) => {
            job.cancel_asked = true;
            finish(&mut job, Status::Cancelled, Some(fail!("cancelled-unstarted")), now);
        }
        (Status::Pending, Event::Start(warnings)) if !job.held => {
            job.status = Status::Running;
            job.attempts.push(Attempt { started_at: now, warnings, ..Attempt::default() });
        }
        (Status::Pending, Event::End { outcome: outcome @ Outcome::Failed(_), retry_after }) => {
            job.attempts.push(Attempt { started_at: now, ..Attempt::default() });
            end_attempt(&mut job, outcome, retry_after, now)?;
        }
        (Status::Running, Event::End { outcome, retry_after }) => end_attempt(&mut job, outcome, retry_after, now)?,
        (Status::Running, Event::OutOfReach(cause)) => {
            let since = job.out_of_reach.as_ref().map_or(now, |lost| lost.since);
            job.out_of_reach = cause.map(|cause| OutOfReach { since, cause });
        }
        (Status::Running, Event::Launch(_)) if job.cancel_asked => return None,
        (Status::Running, event) => {
            job.out_of_reach = None;
            advance(job.attempts.last_mut()?, event, now)?;
        }
        _ => return None,
    }
    Some(job)
}

fn advance(attempt: &mut Attempt, event: Event, now: Timestamp) -> Option<()> {
    let open_step = attempt.steps.last_mut().filter(|step| step.end.is_none());
    match (event, open_step) {
        (Event::Launch(launch), None) => return advance(attempt, Event::LaunchFor(Purpose::Command, launch), now),
        (Event::LaunchFor(purpose, launch), None) => {
            attempt.steps.push(Step { launch, started_at: now, confirmed: false, end: None, purpose })
        }
        (Event::Repeat(polling), None) => start_next_try(attempt, polling),
        (Event::Edit(report), None) => attempt.edit = report,
        (Event::Watchdog(watchdog), _) => attempt.watchdog = Some(watchdog),
        (Event::Confirm, Some(step)) => step.confirmed = true,
        (Event::Withdraw, Some(step)) if !step.confirmed => drop(attempt.steps.pop()),
        (Event::EndStep(end), Some(step)) => step.end = Some(StepEnd { at: end.at.max(step.started_at), ..end }),
        (Event::Report(report), None) => attempt.transfer = Some(report),
        _ => return None,
    }
    Some(())
}

/// The command that rebooted a server is no part of the tries that wait for it.
fn start_next_try(attempt: &mut Attempt, mut polling: Polling) {
    let kept = usize::from(polling.follows_reboot).min(attempt.steps.len());
    for end in attempt.steps.drain(kept..).filter_map(|step| step.end) {
        for (all, last) in polling.output.iter_mut().zip(end.output) {
            all.end = last.end;
            if let Some(gap) = last.gap {
                all.gap = Some(all.gap.as_ref().map_or(gap.start, |first| first.start)..gap.end);
            }
        }
    }
    attempt.polling = Some(polling);
}

fn end_attempt(job: &mut Job, outcome: Outcome, retry_after: Duration, now: Timestamp) -> Option<()> {
    let may_retry = job.attempts.len() <= job.retries as usize && !job.cancel_asked;
    let attempt = job.attempts.last_mut()?;
    let last_end = attempt.steps.last().map(|step| step.end.as_ref());
    let (status, error) = match outcome {
        Outcome::Crashed(error) => (Status::Crashed, Some(error)),
        // While a command may be running, nothing else is known to be true.
        _ if last_end == Some(None) => return None,
        Outcome::Completed => (Status::Completed, None),
        Outcome::Failed(error) => (Status::Failed, Some(error)),
        Outcome::Cancelled => (Status::Cancelled, Some(fail!("cancelled"))),
    };
    // A command that ended while nobody followed it keeps its own time.
    let ended_at = last_end.flatten().map_or(now, |end| end.at);
    attempt.ended_at = Some(ended_at);
    attempt.error.clone_from(&error);
    job.out_of_reach = None;
    if status == Status::Failed
        && may_retry
        && error.as_ref().is_some_and(|error| !matches!(error.code(), Code::Denied | Code::RevertFailed))
    {
        job.status = Status::Pending;
        job.run_at = Some(later(now, retry_after));
    } else {
        finish(job, status, error, ended_at);
    }
    Some(())
}

fn finish(job: &mut Job, status: Status, error: Option<Error>, at: Timestamp) {
    job.status = status;
    job.error = error;
    job.completed_at = Some(at);
    job.remind_at = None;
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::i18n::msg;

    fn events() -> Vec<Event> {
        let end = |outcome| Event::End { outcome, retry_after: Duration::from_secs(1) };
        let start = Event::Start(Vec::new());
        let failure = end(Outcome::Failed(fail!("cancelled")));
        vec![
            start.clone(),
            start,
            failure.clone(),
            failure,
            Event::Launch(Launch::Attached(msg!("attached-pty"))),
            Event::Confirm,
            Event::Withdraw,
            Event::EndStep(StepEnd::default()),
            Event::Report(TransferReport::default()),
            Event::OutOfReach(Some(fail!("cancelled"))),
            Event::OutOfReach(None),
            Event::Cancel,
            Event::Ring,
            Event::Release,
            Event::HandOver("b".into()),
            Event::Ask(Approval {
                reason: msg!("opaque-syntax"),
                endpoints: String::new(),
                expires_at: Timestamp::from_second(30).unwrap(),
                ticket: Uuid::nil(),
                by: None,
            }),
            Event::Approve { ticket: Uuid::nil(), by: String::new(), lifetime: Duration::ZERO },
            Event::Refuse(fail!("cancelled")),
            Event::Skip(fail!("not_needed")),
            Event::Remind(Some(Timestamp::UNIX_EPOCH)),
            end(Outcome::Completed),
            end(Outcome::Cancelled),
            end(Outcome::Crashed(fail!("cancelled"))),
        ]
    }

    fn launches(job: &Job) -> usize {
        job.attempts.iter().map(|attempt| attempt.steps.len()).sum()
    }

    proptest! {
        #![proptest_config(crate::seeded(3000))]

        #[test]
        fn any_order_of_events_keeps_the_invariants(
            (retries, held) in (0..3u32, any::<bool>()),
            events in prop::collection::vec(prop::sample::select(events()), 0..40),
        ) {
            let mut job = Job { retries, held, ..Job::default() };
            for (second, event) in (0..).zip(events) {
                let Some(next) = apply(job.clone(), event, Timestamp::from_second(second).unwrap()) else { continue };
                prop_assert!(!job.status.has_ended(), "an ended job changed");
                prop_assert!(!job.cancel_asked || launches(&next) <= launches(&job), "launched after a cancel");
                prop_assert!(job.status != Status::AwaitingApproval || next.attempts == job.attempts, "began unapproved");
                job = next;
                prop_assert!(!(job.held || job.status == Status::Skipped) || launches(&job) == 0);
                let ended = job.status.has_ended();
                prop_assert!(job.attempts.len() <= retries as usize + 1);
                prop_assert_eq!(job.completed_at.is_some(), ended);
                prop_assert_eq!(job.error.is_some(), ended && job.status != Status::Completed);
                prop_assert!(!ended || (job.remind_at.is_none() && job.out_of_reach.is_none()));
                let open = job.attempts.iter().flat_map(|attempt| &attempt.steps).filter(|step| step.end.is_none()).count();
                let may_be_running = matches!(job.status, Status::Running | Status::Crashed);
                prop_assert!(open <= usize::from(may_be_running), "a command that may be running was written off");
                prop_assert!(job.attempts.iter().rev().skip(1).all(|attempt| attempt.error.is_some()));
                let stored: Job = serde_json::from_slice(&serde_json::to_vec(&job).unwrap()).unwrap();
                prop_assert_eq!(&stored, &job);
            }
        }
    }
}
