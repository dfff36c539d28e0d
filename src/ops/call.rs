//! Who calls, and how a call waits.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::arguments::Names;
use super::{Tool, views};
use crate::config::Config;
use crate::error::{Error, Result, ShownError};
use crate::i18n::{Language, Message};
use crate::inventory::Selection;
use crate::inventory::setup::Setup;
use crate::scheduler::Scheduler;
use crate::store::{Found, Listener, Topic};

/// Several clients give up on a silent call after a minute.
const LONGEST_SILENT_WAIT: Duration = Duration::from_secs(45);
const FIRST_NOTE: Duration = Duration::from_millis(250);
const NOTE_EVERY: Duration = Duration::from_secs(1);
const LONGEST_TIME: Duration = Duration::from_secs(100 * 365 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Operator,
    Agent,
}

/// What a client says of itself, before any of an agent's bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub role: Role,
    pub language: Option<Language>,
    pub system_language: Language,
    pub toolsets: Option<Vec<String>>,
    pub folder: Option<PathBuf>,
    pub agent: Option<PathBuf>,
}

/// How a job that a call waits for is getting on.
pub struct Note {
    pub message: String,
    /// Done, and in all.
    pub bytes: Option<(u64, u64)>,
}

pub struct Call {
    pub scheduler: Arc<Scheduler>,
    pub setup: Arc<Setup>,
    pub caller: Arc<Caller>,
    /// Becomes the id of the job, so that a call that is sent again finds it.
    pub id: Uuid,
    pub began: Instant,
    pub notes: Option<mpsc::Sender<Note>>,
}

pub fn seconds(count: f64) -> Duration {
    Duration::try_from_secs_f64(count).unwrap_or(LONGEST_TIME).min(LONGEST_TIME)
}

/// A `timeout` argument, where 0 stands for none.
pub fn time_limit(count: f64) -> Option<Duration> {
    Some(seconds(count)).filter(|limit| !limit.is_zero())
}

impl Caller {
    pub fn language(&self, config: Option<&Config>) -> Language {
        self.language.or(config.and_then(|config| config.language)).unwrap_or(self.system_language)
    }

    pub fn may_use(&self, tool: &Tool, config: Option<&Config>) -> bool {
        let chosen = self.toolsets.as_ref().or(config.and_then(|config| config.toolsets.as_ref()));
        let is_on = chosen
            .map_or(tool.toolset == "default", |names| names.iter().any(|name| name == "all" || name == tool.toolset));
        is_on || self.role == Role::Operator || tool.name == "help"
    }
}

impl Call {
    pub fn language(&self) -> Language {
        self.caller.language(Some(&self.setup.config))
    }

    pub fn may_use(&self, tool: &Tool) -> bool {
        self.caller.may_use(tool, Some(&self.setup.config))
    }

    pub fn say(&self, message: &Message) -> String {
        self.language().say(message)
    }

    pub fn show(&self, error: &Error) -> ShownError {
        error.show(self.language())
    }

    pub fn select(&self, selectors: &[String]) -> Result<Selection> {
        self.setup.inventory.select(selectors, self.caller.role == Role::Operator)
    }

    /// A list gives a batch, even a list of one.
    pub fn targets(&self, names: &Names) -> Result<Selection> {
        let selection = self.select(names.as_slice())?;
        Ok(Selection { single: selection.single && matches!(names, Names::One(_)), ..selection })
    }

    pub fn agent_socket(&self) -> Option<PathBuf> {
        self.caller.agent.clone().or_else(|| self.setup.config.ssh.agent.clone())
    }

    pub fn deadline(&self, wait: f64) -> Instant {
        let may_stay = self.notes.is_some() || self.caller.role == Role::Operator;
        self.began + seconds(wait).min(if may_stay { LONGEST_TIME } else { LONGEST_SILENT_WAIT })
    }

    /// Looks again at each change of the job or batch, until what it sees is enough or the deadline passes.
    pub async fn watch<T, F: Future<Output = Result<T>>>(
        &self,
        id: Uuid,
        with_output: bool,
        deadline: Instant,
        mut look: impl FnMut() -> F,
        is_enough: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let signals = &self.scheduler.store.signals;
        let (mut changes, mut output) =
            (signals.listen(Topic::State(id)), with_output.then(|| signals.listen(Topic::Output(id))));
        let mut next_note = Instant::now() + FIRST_NOTE;
        loop {
            let seen = look().await?;
            if is_enough(&seen) || Instant::now() >= deadline {
                return Ok(seen);
            }
            tokio::select! {
                () = changes.raised() => {}
                Some(()) = OptionFuture::from(output.as_mut().map(Listener::raised)) => {}
                () = sleep_until(deadline) => {}
                () = sleep_until(next_note), if self.notes.is_some() => {
                    next_note = Instant::now() + NOTE_EVERY;
                    let note = views::note(self, &self.scheduler.store.get(id)?);
                    drop(self.notes.as_ref().map(|notes| notes.try_send(note)));
                }
            }
        }
    }

    /// The job or batch once it has ended, or as it stands after `wait` seconds.
    pub async fn await_end(&self, id: Uuid, wait: f64) -> Result<Found> {
        let look = || std::future::ready(self.scheduler.store.get(id));
        self.watch(id, false, self.deadline(wait), look, |found| found.status().has_ended()).await
    }
}
