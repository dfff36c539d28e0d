//! A change that its server reverts unless Convoi confirms it. `sh/revert.sh` is the server's side.

use std::time::Duration;

use super::ending::{CommandResult, Exit};
use super::executor::Run;
use super::script;
use crate::error::{Code, Error, Result, fail};
use crate::i18n::msg;
use crate::model::attempt::{Launch, Purpose, StepEnd, Watchdog};
use crate::model::job::Job;
use crate::model::spec::{Commands, Revert, StepSpec};
use crate::model::state::{Event, Outcome};
use crate::model::{elapsed, now};
use crate::shell::quote;

/// The watchdog's exit codes, beside 0 for a confirmed change and those of a revert that failed.
const UNCHANGED: u32 = 212;
const REVERTED: u32 = 213;
/// How long a watchdog waits for its change to begin.
const LONGEST_BEFORE_CHANGE: Duration = Duration::from_secs(600);
const LONGEST_REVERT: Duration = Duration::from_secs(600);

pub(super) fn library() -> String {
    script::without_comments(include_str!("sh/revert.sh"))
}

pub(super) fn watchdog_step(commands: &Commands, revert: &Revert) -> StepSpec {
    let command = format!(
        "read -r cv_order; case $cv_order in confirm) exit 0 ;; unchanged) exit {UNCHANGED} ;; esac; \
         (eval {}) </dev/null; cv_code=$?; \
         case $cv_code in 0) exit {REVERTED} ;; {UNCHANGED} | {REVERTED}) exit 1 ;; esac; exit $cv_code",
        quote(&revert.command)
    );
    let of_change: Option<Duration> = commands.steps.iter().map(|step| Some(step.timeout? + revert.within)).sum();
    let timeout = of_change.map(|of_change| LONGEST_BEFORE_CHANGE + of_change + LONGEST_REVERT);
    StepSpec { command, timeout, continue_on_error: false }
}

fn is_overdue(job: &Job, revert: &Revert) -> bool {
    let ended_at = job.command_steps().last().and_then(|step| step.end.as_ref());
    ended_at.is_some_and(|end| elapsed(end.at, now()) >= revert.within)
}

fn objecting(watchdog: &Watchdog, objection: Error) -> Event {
    Event::Watchdog(Watchdog { objection: watchdog.objection.clone().or(Some(objection)), ..watchdog.clone() })
}

/// Trouble that will not pass in time, such as a refused login, is the reason to revert.
pub fn after_trouble_with_a_change(job: &Job, commands: &Commands, error: &Error) -> Option<Vec<Event>> {
    let watchdog = job.watchdog_of_change().filter(|watchdog| watchdog.objection.is_none())?;
    let may_pass = error.is_transient() || matches!(error.code(), Code::Storage | Code::DiskFull);
    let is_final = !may_pass || is_overdue(job, commands.revert.as_ref()?);
    (job.open_step().is_none() && is_final).then(|| vec![objecting(watchdog, error.clone())])
}

impl Run<'_> {
    fn watchdog(&self) -> Option<Watchdog> {
        self.job.open_attempt()?.watchdog.clone()
    }

    /// When no step is open.
    pub(super) async fn advance_change(&mut self, revert: &Revert) -> Result<()> {
        let Some(watchdog) = self.watchdog().filter(|watchdog| watchdog.is_armed) else {
            return self.arm(revert).await;
        };
        let delayed_by = self.job.out_of_reach.as_ref().map(|lost| lost.cause.clone()).or(watchdog.delayed_by.clone());
        let watchdog = Watchdog { delayed_by, ..watchdog };
        let has_confirm_run = self.job.steps().iter().any(|step| step.purpose == Purpose::Confirm);
        if self.job.cancel_asked {
            return self.call_watchdog(&watchdog, Some(fail!("cancelled"))).await;
        } else if watchdog.objection.is_some() || has_confirm_run {
            return self.call_watchdog(&watchdog, None).await;
        } else if self.step < self.commands.steps.len() {
            return self.begin().await;
        } else if is_overdue(&self.job, revert) {
            return self.call_watchdog(&watchdog, Some(self.lateness(&watchdog))).await;
        }
        let shells = &self.command_executor.shells;
        shells.log_in_afresh(self.target).await?;
        // A login that gives no shell is no way in.
        let (control, _) = self.durable_shell("revert").await?;
        shells.give_back(self.target, control);
        if revert.confirm.is_none() {
            return self.call_watchdog(&watchdog, None).await;
        }
        self.purpose = Purpose::Confirm;
        self.begin().await
    }

    /// Sending it again does no harm, since the claim lets one watchdog start.
    async fn arm(&mut self, revert: &Revert) -> Result<()> {
        self.purpose = Purpose::Watchdog;
        if self.commands.fresh_login {
            self.command_executor.shells.log_in_afresh(self.target).await?;
        }
        let sudo = self.fetch_secrets().await?;
        let (mut control, place) = self.durable_shell("revert").await?;
        let watchdog = Watchdog { place, is_armed: false, objection: None, delayed_by: None };
        if !self.record_with_start(vec![Event::Watchdog(watchdog.clone())]).await? {
            return Ok(());
        }
        let quarters = |time: Duration| time.as_millis() / 250;
        // Each look takes a little more than its quarter.
        let within = (quarters(revert.within) * 19 / 20).max(1);
        let attempt = self.attempt_name();
        let input = format!("cv_input() {{ cv_count_down {attempt} {within} {}; }}\n", quarters(LONGEST_BEFORE_CHANGE));
        let order = self.launch_order_with(&control, sudo.as_ref(), &input, true);
        match self.ask(&mut control, &order).await? {
            (answer, _) if answer == "following" => {}
            (answer, _) if answer == "moved" => return Ok(()),
            (_, detail) => return Err(self.undurable("revert", msg!("attached-unfit", cause = detail))),
        }
        if self.ask(&mut control, "cv_await_armed").await?.0 != "armed" {
            // Its end says why, as when sudo has refused.
            return self.call_watchdog(&watchdog, None).await;
        }
        control.order("cv_dismiss");
        self.command_executor.shells.give_back(self.target, control);
        self.record(vec![Event::Watchdog(Watchdog { is_armed: true, ..watchdog })]).await.map(drop)
    }

    /// Opens the step that gives the watchdog its decision. With no objection, that is to confirm.
    async fn call_watchdog(&mut self, watchdog: &Watchdog, objection: Option<Error>) -> Result<()> {
        let decision = objection.map_or(Event::Watchdog(watchdog.clone()), |cause| objecting(watchdog, cause));
        let launch = Event::LaunchFor(Purpose::Watchdog, Launch::Durable(watchdog.place.clone()));
        self.record(vec![decision, launch, Event::Confirm]).await.map(drop)
    }

    /// For the watchdog's open step.
    pub(super) fn decision_order(&self) -> String {
        let confirms = self.watchdog().is_some_and(|watchdog| watchdog.is_armed && watchdog.objection.is_none());
        let decision = if confirms { "confirm" } else { "revert" };
        format!("{}cv_name={}; cv_decide {decision}; cv_follow", library(), self.name())
    }

    fn lateness(&self, watchdog: &Watchdog) -> Error {
        let limit = self.commands.revert.as_ref().map(|revert| revert.within).unwrap_or_default();
        watchdog.delayed_by.clone().unwrap_or_else(|| fail!("timeout-unconfirmed", limit = limit))
    }

    /// What follows a step of the change, its `confirm`, or the watchdog's end.
    pub(super) fn after_change_step(
        &self,
        result: &CommandResult,
        end: &mut StepEnd,
        outcome: Option<Outcome>,
    ) -> Option<Event> {
        let watchdog = self.watchdog()?;
        if self.purpose == Purpose::Watchdog {
            return Some(self.ending(self.outcome_of_watchdog(&watchdog, result, end)));
        }
        match outcome? {
            Outcome::Failed(error) | Outcome::Crashed(error) => Some(objecting(&watchdog, error)),
            Outcome::Completed | Outcome::Cancelled => None,
        }
    }

    fn outcome_of_watchdog(&self, watchdog: &Watchdog, result: &CommandResult, end: &mut StepEnd) -> Outcome {
        let cause = watchdog.objection.clone().unwrap_or_else(|| self.lateness(watchdog));
        let is_cancelled = cause.code() == Code::Cancelled;
        let failure = end.error.take();
        end.exit_code = None;
        match (&result.exit, failure) {
            (Exit::Code(0), _) => Outcome::Completed,
            (Exit::Code(UNCHANGED), _) if is_cancelled => Outcome::Cancelled,
            (Exit::Code(UNCHANGED), _) => Outcome::Failed(fail!("reverted-unchanged", cause = cause)),
            (Exit::Code(REVERTED), _) if is_cancelled => {
                end.warnings.push(msg!("warning-reverted"));
                Outcome::Cancelled
            }
            (Exit::Code(REVERTED), _) | (_, None) => Outcome::Failed(fail!("reverted", cause = cause)),
            (_, Some(failure)) if !watchdog.is_armed || failure.code() == Code::BadCwd => Outcome::Failed(failure),
            (Exit::Unknown(_), Some(failure)) => Outcome::Crashed(fail!("outcome_unknown-watchdog", cause = failure)),
            (_, Some(failure)) => Outcome::Failed(fail!("revert_failed", cause = cause, failure = failure)),
        }
    }
}
