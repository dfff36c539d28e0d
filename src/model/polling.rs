//! Trying again until a deadline: a command with `until`, and the wait for a server that reboots.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::attempt::Extent;
use super::job::Job;
use super::later;
use super::spec::{Commands, Until};
use super::state::{Event, Outcome};
use crate::error::{Error, fail};

const BETWEEN_LOOKS_AT_A_REBOOT: Duration = Duration::from_secs(1);

/// What is kept of an attempt's earlier tries, whose steps are dropped so that the job's record does not grow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Polling {
    pub tries: u32,
    /// In a row, up to the last try.
    pub successes: u32,
    pub last_failure: Option<Error>,
    pub next_at: Timestamp,
    pub follows_reboot: bool,
    /// Their output, as if it were one step's.
    pub output: [Extent; 2],
}

impl Commands {
    pub fn polling(&self) -> Option<Until> {
        let of_reboot = |timeout| Until { every: BETWEEN_LOOKS_AT_A_REBOOT, timeout, successes: 1 };
        self.until.or(self.reboot.as_ref().map(|reboot| of_reboot(reboot.timeout)))
    }
}

impl Job {
    pub fn polling(&self) -> Option<&Polling> {
        self.open_attempt()?.polling.as_ref()
    }

    /// It counts from the stored start of the attempt, and so outlasts a restart.
    pub fn polling_deadline(&self, until: &Until, now: Timestamp) -> Timestamp {
        later(self.open_attempt().map_or(now, |attempt| attempt.started_at), until.timeout)
    }
}

/// Another try, or the end of the attempt.
pub fn after_try(
    job: &Job,
    commands: &Commands,
    failure: Option<Error>,
    retry_after: Duration,
    now: Timestamp,
) -> Event {
    let end = |outcome| Event::End { outcome, retry_after };
    let Some(until) = commands.polling() else { return end(failure.map_or(Outcome::Completed, Outcome::Failed)) };
    let before = job.polling().cloned().unwrap_or_default();
    let successes = if failure.is_none() { before.successes + 1 } else { 0 };
    let tries = before.tries.saturating_add(1);
    let deadline = job.polling_deadline(&until, now);
    if successes >= until.successes {
        return end(Outcome::Completed);
    } else if now < deadline {
        let next_at = later(now, until.every).min(deadline);
        let follows_reboot = commands.reboot.is_some();
        return Event::Repeat(Polling { tries, successes, last_failure: failure, next_at, follows_reboot, ..before });
    }
    let limit = until.timeout;
    end(Outcome::Failed(match failure {
        Some(cause) if commands.reboot.is_some() => fail!("timeout-reboot", limit = limit, cause = cause),
        Some(cause) => fail!("timeout-until", limit = limit, tries = tries, cause = cause),
        None => fail!("timeout-successes", limit = limit, count = successes, wanted = until.successes),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::state::apply;

    /// Tries one a second for ten seconds. `+` stands for a success.
    fn outcome_of(tries: &str) -> Option<Outcome> {
        let until = Until { every: Duration::from_secs(1), timeout: Duration::from_secs(10), successes: 3 };
        let commands = Commands { until: Some(until), ..Commands::default() };
        let mut now = Timestamp::UNIX_EPOCH;
        let mut job = apply(Job::default(), Event::Start(Vec::new()), now)?;
        for sign in tries.chars() {
            let failure = (sign != '+').then(|| fail!("exit_status", code = 7));
            match after_try(&job, &commands, failure, Duration::ZERO, now) {
                Event::End { outcome, .. } => return Some(outcome),
                repeat => job = apply(job, repeat, now)?,
            }
            now = job.polling()?.next_at;
        }
        None
    }

    #[test]
    fn only_successes_in_a_row_count() {
        assert_eq!(outcome_of("++-++"), None);
        assert_eq!(outcome_of("++-+++"), Some(Outcome::Completed));
    }

    #[test]
    fn the_try_at_the_deadline_is_the_last_and_gives_its_cause() {
        assert_eq!(outcome_of("----------"), None);
        let Some(Outcome::Failed(error)) = outcome_of("-----------") else { panic!() };
        assert_eq!(error.cause(), Some(fail!("exit_status", code = 7)));
        assert_eq!(outcome_of("--------+++"), Some(Outcome::Completed));
    }
}
