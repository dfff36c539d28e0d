//! What a step's end means for its job.

use std::time::Duration;

use super::Sudo;
use super::executor::Run;
use super::script::{BAD_CWD, UNARMED};
use crate::error::{Code, Error, fail};
use crate::i18n::{Message, msg};
use crate::model::attempt::{Extent, Purpose, StepEnd};
use crate::model::now;
use crate::model::state::Outcome;
use crate::model::stream::Stream;

#[derive(Clone, Debug, Default)]
pub enum Exit {
    Code(u32),
    Signal(String),
    /// A device is back at its prompt, and gives no status. This is the line in which it complained, if any.
    Prompt(Option<String>),
    /// The command started, and how it ended cannot be known.
    Unknown(Error),
    /// It was cancelled on its way.
    #[default]
    Unstarted,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Timeout,
    Cancel,
}

#[derive(Clone, Default)]
pub struct CommandResult {
    pub exit: Exit,
    pub stop: Option<Stop>,
    /// Why sudo did not let the command start.
    pub sudo_verdict: Option<String>,
    /// How long ago, if nobody was following.
    pub age: Duration,
    pub output: [Extent; 2],
    pub warnings: Vec<Message>,
}

impl CommandResult {
    pub fn unknown(cause: Error) -> Self {
        let cut_short = Extent { incomplete: true, ..Extent::default() };
        Self { exit: Exit::Unknown(cause), output: [cut_short.clone(), cut_short], ..Self::default() }
    }
}

impl Run<'_> {
    /// The step's record, and the job's outcome unless another step follows.
    pub(super) async fn judge(&self, result: &CommandResult) -> (StepEnd, Option<Outcome>) {
        let mut ending = result.clone();
        let own_step = self.commands.steps.get(self.step).filter(|_| self.purpose == Purpose::Command);
        let count = own_step.map_or(1, |_| self.commands.steps.len());
        let error = self.error_of(&ending).await;
        let place = |error: Error, step: usize| match count {
            _ if self.purpose == Purpose::Confirm => error.within(msg!("place-confirm")),
            _ if self.purpose == Purpose::Ready => error.within(msg!("place-ready")),
            1 => error,
            _ => error.within(msg!("place-step", step = step + 1, count = count)),
        };
        let earlier = self
            .job
            .steps()
            .iter()
            .enumerate()
            .find_map(|(at, step)| Some(place(step.end.as_ref()?.error.clone()?, at)));
        let first_error = earlier.or_else(|| Some(place(error.clone()?, self.step)));
        let outcome = match (&ending.exit, &error) {
            (Exit::Unknown(cause), _) => Some(Outcome::Crashed(place(cause.clone(), self.step))),
            (_, Some(error)) if error.code() == Code::Cancelled => Some(Outcome::Cancelled),
            (_, Some(error)) if !own_step.is_some_and(|step| step.continue_on_error) => {
                Some(Outcome::Failed(place(error.clone(), self.step)))
            }
            _ if self.step + 1 < count => None,
            _ => Some(first_error.map_or(Outcome::Completed, Outcome::Failed)),
        };
        for (extent, has_dropped) in ending.output.iter_mut().zip(self.sink.has_dropped) {
            if has_dropped {
                extent.incomplete = true;
                ending.warnings.push(msg!("warning-output_disk_full"));
            }
        }
        if ending.output.iter().any(|extent| extent.incomplete) {
            ending.warnings.push(msg!("warning-output_incomplete"));
        }
        for (extent, length) in ending.output.iter_mut().zip(self.sink.lengths) {
            extent.end = length;
            extent.gap.take_if(|gap| gap.end > length);
        }
        let (exit_code, signal) = match ending.exit {
            Exit::Code(code) => (Some(code), None),
            Exit::Signal(name) => (None, Some(name)),
            _ => (None, None),
        };
        let at = now().checked_sub(ending.age).unwrap_or_else(|_| now());
        (StepEnd { at, exit_code, signal, error, output: ending.output, warnings: ending.warnings }, outcome)
    }

    async fn error_of(&self, ending: &CommandResult) -> Option<Error> {
        let stream = if self.commands.pty { Stream::Stdout } else { Stream::Stderr };
        let last_words = || self.sink.last_words(stream, self.starts[stream]);
        Some(match (&ending.exit, ending.stop, &ending.sudo_verdict) {
            (Exit::Unknown(cause), ..) => cause.clone(),
            (Exit::Unstarted, ..) | (_, Some(Stop::Cancel), _) => fail!("cancelled"),
            (_, Some(Stop::Timeout), _) => fail!("timeout", limit = self.timeout().unwrap_or_default()),
            (.., Some(verdict)) => Sudo::refusal(verdict, &self.target.server, &last_words().await),
            (Exit::Prompt(complaint), ..) => fail!("exit_status-device", said = complaint.as_ref()?),
            (Exit::Signal(name), ..) => fail!("signal", signal = name),
            (Exit::Code(code), ..) if *code == BAD_CWD.1 && last_words().await.ends_with(BAD_CWD.0) => {
                fail!("bad_cwd", path = self.commands.cwd.clone().unwrap_or_default())
            }
            (Exit::Code(code), ..) if *code == UNARMED.1 && last_words().await.ends_with(UNARMED.0) => {
                fail!("timeout-unarmed")
            }
            (Exit::Code(0), ..) if self.purpose != Purpose::Command => return None,
            (Exit::Code(code), ..) if self.purpose == Purpose::Command && self.commands.ok_codes.contains(code) => {
                return None;
            }
            // Listings hold no output, so the error itself quotes the end of it.
            (Exit::Code(code), ..) => match last_words().await {
                said if said.is_empty() => fail!("exit_status", code = *code),
                said => fail!("exit_status-said", code = *code, said = said),
            },
        })
    }
}
