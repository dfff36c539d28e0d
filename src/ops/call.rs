//! Who calls, and what the call can reach.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::Instant;
use uuid::Uuid;

use super::Tool;
use super::arguments::Names;
use crate::config::Config;
use crate::error::{Error, Result, ShownError, fail};
use crate::i18n::{Language, Message};
use crate::inventory::Selection;
use crate::inventory::setup::Setup;
use crate::model::batch::Batch;
use crate::model::job::{Job, Status};
use crate::model::{elapsed, now};
use crate::scheduler::Scheduler;
use crate::ssh::Target;
use crate::store::{Found, Scope};

pub const LONGEST_TIME: Duration = Duration::from_secs(100 * 365 * 86_400);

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
    pub began_at: Timestamp,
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
    pub fn new(scheduler: Arc<Scheduler>, caller: Arc<Caller>) -> Result<Self> {
        Self::sent_as(Uuid::new_v4(), now(), scheduler, caller)
    }

    /// The call that a client first sent with this id, at this time.
    pub fn sent_as(id: Uuid, began_at: Timestamp, scheduler: Arc<Scheduler>, caller: Arc<Caller>) -> Result<Self> {
        let began = Instant::now().checked_sub(elapsed(began_at, now())).unwrap_or_else(Instant::now);
        Ok(Self { setup: scheduler.setup()?, scheduler, caller, id, began, began_at, notes: None })
    }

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

    pub async fn target(&self, alias: &str) -> Result<Target> {
        Ok(Target {
            server: self.setup.inventory.resolve(alias).await?,
            agent: self.agent_socket(),
            is_scheduled: false,
        })
    }

    /// Takes the id of a job or a batch, or a unique start of one.
    pub fn find(&self, id: &str) -> Result<Found> {
        self.scheduler.store.find(id)
    }

    pub fn one_job(&self, id: &str) -> Result<Job> {
        match self.find(id)? {
            Found::Job(job) => Ok(*job),
            Found::Batch(batch) => Err(fail!("bad_argument-batch", id = batch.id)),
        }
    }

    pub fn one_batch(&self, id: &str) -> Result<Batch> {
        match self.find(id)? {
            Found::Job(job) => Err(fail!("bad_argument-not_batch", id = job.id)),
            Found::Batch(batch) => Ok(*batch),
        }
    }

    pub fn members(&self, found: &Found, statuses: &[Status]) -> Result<Vec<Job>> {
        match found {
            Found::Job(job) => Ok(Vec::from_iter(statuses.contains(&job.status).then(|| (**job).clone()))),
            Found::Batch(batch) => self.scheduler.store.all(&Scope::Batch(batch.id), statuses),
        }
    }

    pub fn ids_starting(&self, typed: &str, limit: usize) -> Result<Vec<String>> {
        Ok(self.scheduler.store.ids_starting(typed, limit)?.iter().map(Uuid::to_string).collect())
    }

    /// Of servers and groups.
    pub fn names_starting<'a>(&'a self, typed: &'a str) -> impl Iterator<Item = String> + 'a {
        let inventory = &self.setup.inventory;
        let groups = inventory.groups.keys().map(|name| format!("group:{name}"));
        inventory.entries.keys().cloned().chain(groups).filter(move |name| name.starts_with(typed))
    }
}
