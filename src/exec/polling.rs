//! Carrying out `until`, and waiting for a server that reboots. `model/polling.rs` decides on each further try.

use std::time::Duration;

use super::ending::{CommandResult, Exit};
use super::executor::Run;
use crate::error::{Code, Error, Result, fail};
use crate::model::attempt::{Launch, Purpose, StepEnd};
use crate::model::job::{Job, Status};
use crate::model::polling::after_try;
use crate::model::spec::{Commands, Reboot};
use crate::model::state::{Event, Outcome};
use crate::model::{elapsed, now};

/// A try that starts just before the deadline must still be able to give its own cause.
const SHORTEST_TRY: Duration = Duration::from_secs(3);
/// What a shell answers for a program that HUP, KILL or TERM has ended.
const ENDED_BY_SHUTDOWN: [u32; 3] = [129, 137, 143];

/// A wrong password or a changed host key does not mend itself, and trying again may lock the account.
fn may_pass(commands: &Commands, error: &Error) -> bool {
    let is_booting = commands.reboot.is_some();
    match error.code() {
        Code::ExitStatus | Code::Signal | Code::Timeout | Code::BadCwd | Code::OutcomeUnknown => true,
        // A server that is starting turns users away.
        Code::AuthFailed | Code::Handshake | Code::NoShell => is_booting || error.is_transient(),
        _ => error.is_transient(),
    }
}

/// A server that cannot be reached is a failed try like any other.
pub fn after_trouble_while_polling(
    job: &Job,
    commands: &Commands,
    error: &Error,
    retry_after: Duration,
) -> Option<Vec<Event>> {
    let until = commands.polling()?;
    let failed_try = || after_try(job, commands, Some(error.clone()), retry_after, now());
    let is_rebooting = commands.reboot.is_some() && job.status == Status::Running && !job.steps().is_empty();
    match job.open_step() {
        Some(step) if is_rebooting && step.purpose == Purpose::Command => {
            let end = match error.code() {
                Code::Storage | Code::DiskFull => return None,
                _ if job.cancel_asked => {
                    Event::End { outcome: Outcome::Crashed(fail!("outcome_unknown-abandoned")), retry_after }
                }
                _ if !may_pass(commands, error) => Event::End { outcome: Outcome::Failed(error.clone()), retry_after },
                _ if now() >= job.polling_deadline(&until, now()) => failed_try(),
                _ => return None,
            };
            Some(vec![Event::EndStep(StepEnd { at: now(), ..StepEnd::default() }), end])
        }
        Some(_) => None,
        None if !may_pass(commands, error) || (commands.reboot.is_some() && !is_rebooting) => None,
        None if job.status == Status::Pending => Some(vec![Event::Start(Vec::new()), failed_try()]),
        None => Some(vec![failed_try()]),
    }
}

impl CommandResult {
    /// A command that reboots its server is often ended by that.
    pub(super) fn excuse_shutdown(&mut self) {
        let was_ended = match self.exit {
            Exit::Code(code) => ENDED_BY_SHUTDOWN.contains(&code),
            Exit::Signal(_) | Exit::Unknown(_) => true,
            Exit::Unstarted | Exit::Prompt(_) => false,
        };
        if was_ended && self.stop.is_none() {
            self.exit = Exit::Code(0);
            self.warnings.clear();
            for extent in &mut self.output {
                extent.incomplete = false;
            }
        }
    }
}

impl Run<'_> {
    /// False when the job has changed meanwhile, as by a cancel.
    pub(super) async fn await_next_try(&mut self) -> bool {
        let left = self.job.polling().map_or(Duration::ZERO, |polling| elapsed(now(), polling.next_at));
        left.is_zero()
            || (!self.is_cancelled().await && tokio::time::timeout(left, self.changes.raised()).await.is_err())
    }

    /// No try runs far past the deadline.
    pub(super) fn time_left_for_try(&self) -> Option<Duration> {
        let deadline = self.job.polling_deadline(&self.commands.polling()?, now());
        let started_at = self.job.open_step().map_or_else(now, |step| step.started_at);
        Some(elapsed(started_at, deadline).max(SHORTEST_TRY))
    }

    fn next_try(&self, failure: Option<Error>) -> Event {
        after_try(&self.job, self.commands, failure, self.retry_after, now())
    }

    pub(super) fn after_polled_step(&self, outcome: Option<Outcome>) -> Option<Event> {
        let has_rebooted = self.commands.reboot.is_some() && self.purpose == Purpose::Command;
        Some(match outcome? {
            Outcome::Completed if has_rebooted => return None,
            outcome if has_rebooted => self.ending(outcome),
            Outcome::Completed => self.next_try(None),
            Outcome::Failed(error) | Outcome::Crashed(error) if may_pass(self.commands, &error) => {
                self.next_try(Some(error))
            }
            outcome => self.ending(outcome),
        })
    }

    /// Once the command that reboots has ended.
    pub(super) async fn look_for_new_boot(&mut self, reboot: &Reboot) -> Result<()> {
        self.command_executor.shells.log_in_afresh(self.target).await?;
        let (control, place) = self.durable_shell("task_reboot").await?;
        self.command_executor.shells.give_back(self.target, control);
        let is_new = |before: &Launch| matches!(before, Launch::Durable(before) if before.boot != place.boot);
        let failure = match self.job.steps().first() {
            Some(step) if !is_new(&step.launch) => Some(fail!("timeout-same_boot", alias = &self.job.alias)),
            _ if reboot.ready.is_none() => None,
            _ => {
                self.purpose = Purpose::Ready;
                return self.begin().await;
            }
        };
        self.record(vec![self.next_try(failure)]).await.map(drop)
    }
}
