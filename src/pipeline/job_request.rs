//! What a call that starts jobs asks for, before any of it is stored.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::error::{Result, fail};
use crate::i18n::shorten;
use crate::inventory::Selection;
use crate::inventory::setup::Setup;
use crate::model::job::{Kind, NO_SERVER, SUMMARY_CHARS};
use crate::model::run::{RunSummary, ServerRun};
use crate::model::spec::{Author, Side, Work};
use crate::model::stage::{Rollout, Tolerance, When};
use crate::policy::Verdict;

#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct Options {
    #[schemars(range(min = 0))]
    pub wait: Option<f64>,
    #[schemars(range(min = 0))]
    pub remind_after: Option<f64>,
    pub idempotency_key: Option<String>,
    pub priority: Option<i64>,
    pub run_at: Option<String>,
    pub after: Option<Vec<String>>,
    #[schemars(range(max = 100))]
    pub retries: Option<u32>,
    pub notify_room: Option<String>,
    #[serde(default)]
    pub dry_run: bool,
    #[schemars(range(min = 1))]
    pub concurrency: Option<u64>,
    pub canary: Option<u64>,
    pub max_failures: Option<Failures>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Failures {
    Count(u64),
    Share(String),
}

/// The same work on one server or several.
pub struct RequestedStep {
    pub tool: Option<String>,
    pub work: Work,
    pub kind: Kind,
    pub summary: String,
    pub targets: Selection,
    pub options: Options,
    /// For a retry, the job that each new one repeats.
    pub repeats: Vec<Option<Uuid>>,
    pub name: Option<String>,
    /// Earlier steps of its workflow, by position.
    pub after: Vec<usize>,
    pub when: When,
    /// For a runbook, each server's job with its id.
    pub runs: Vec<(Uuid, ServerRun)>,
}

/// What a run of a runbook adds to a request.
pub struct PlannedRun {
    pub summary: RunSummary,
    pub author: Author,
    /// On all of its steps.
    pub verdict: Verdict,
    pub servers: Vec<PlannedServer>,
}

/// One server's steps with their values. Its alias may be `before` or `after`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct PlannedServer {
    pub alias: String,
    pub steps: Vec<PlannedServerStep>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct PlannedServerStep {
    pub name: String,
    /// Where it runs, if not on its own server.
    pub alias: Option<String>,
    /// A condition that only the run will settle.
    pub r#if: Option<String>,
    pub skipped: Option<bool>,
    pub work: Option<String>,
    pub undo: Option<String>,
}

pub struct JobRequest {
    pub steps: Vec<RequestedStep>,
    /// The options of a workflow as a whole. Any other call has one step, which holds its options.
    pub workflow: Option<Options>,
    pub follows_rollback: bool,
    /// The batch that it retries.
    pub retry_of: Option<Uuid>,
    pub run: Option<PlannedRun>,
}

/// For a summary: the first few parts, and a sign if there are more.
pub fn join_first<'a>(mut parts: impl Iterator<Item = &'a str>, separator: &str) -> String {
    let mut kept: Vec<_> = parts.by_ref().take(20).map(|part| shorten(part, SUMMARY_CHARS + 1)).collect();
    kept.extend(parts.next().map(|_| "…".to_owned()));
    kept.join(separator)
}

/// No batch is larger, so a larger number means the same.
pub fn capped(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

impl Options {
    pub const SELDOM_USED: [&str; 6] = ["remind_after", "priority", "run_at", "after", "retries", "notify_room"];
    pub const NAMES: [&str; 11] = [
        "wait",
        "remind_after",
        "idempotency_key",
        "priority",
        "run_at",
        "after",
        "retries",
        "notify_room",
        "concurrency",
        "canary",
        "max_failures",
    ];

    /// What it leaves open comes from `wider`, and it waits for what either names.
    pub fn within(self, wider: &Self) -> Self {
        let after = [&self.after, &wider.after].into_iter().flatten().flatten().cloned().collect();
        Self {
            remind_after: self.remind_after.or(wider.remind_after),
            priority: self.priority.or(wider.priority),
            run_at: self.run_at.or_else(|| wider.run_at.clone()),
            after: Some(after),
            retries: self.retries.or(wider.retries),
            notify_room: self.notify_room.or_else(|| wider.notify_room.clone()),
            canary: self.canary.or(wider.canary),
            max_failures: self.max_failures.or_else(|| wider.max_failures.clone()),
            ..self
        }
    }

    /// The first option that is set and that only makes sense for a call of its own.
    pub fn of_a_whole_call(&self) -> Option<&'static str> {
        let given = [("dry_run", self.dry_run), ("idempotency_key", self.idempotency_key.is_some())];
        given.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }

    pub fn start_time(&self) -> Result<Option<Timestamp>> {
        let parse = |text: &String| text.trim().parse().map_err(|_| fail!("bad_argument-time", given = text));
        self.run_at.as_ref().map(parse).transpose()
    }

    pub fn rollout(&self) -> Result<Rollout> {
        let tolerance = |failures: &Failures| match failures {
            Failures::Count(count) => Ok(Tolerance::Count(capped(*count))),
            Failures::Share(text) => Tolerance::parse(text),
        };
        Ok(Rollout {
            concurrency: self.concurrency.map(capped),
            canary: self.canary.map_or(0, capped),
            max_failures: self.max_failures.as_ref().map(tolerance).transpose()?,
        })
    }
}

impl From<Rollout> for Options {
    fn from(rollout: Rollout) -> Self {
        let failures = |tolerance| match tolerance {
            Tolerance::Count(count) => Failures::Count(count.into()),
            Tolerance::Percent(percent) => Failures::Share(format!("{percent}%")),
        };
        Self {
            concurrency: rollout.concurrency.map(u64::from),
            canary: Some(rollout.canary.into()),
            max_failures: rollout.max_failures.map(failures),
            ..Self::default()
        }
    }
}

impl RequestedStep {
    /// Those that it copies from, too.
    pub fn servers(&self) -> impl Iterator<Item = &String> {
        let pairs = if let Work::Transfer(transfer) = &self.work { &transfer.pairs[..] } else { &[] };
        let sources = pairs
            .iter()
            .filter_map(|pair| if let Side::Server(alias) = &pair.source.side { Some(alias) } else { None });
        let of_steps = self.runs.iter().flat_map(|(_, run)| &run.steps).map(|step| &step.alias);
        self.targets.aliases.iter().chain(sources).chain(of_steps).filter(|alias| *alias != NO_SERVER)
    }

    pub fn check_secrets(&self, setup: &Setup, author: Author) -> Result<()> {
        let Work::Commands(commands) = &self.work else { return Ok(()) };
        commands.secret_names().try_for_each(|name| setup.named_secret(name, author, &self.targets.aliases).map(drop))
    }

    pub fn new(work: Work, kind: Kind, summary: String, targets: Selection, options: Options) -> Self {
        let repeats = Vec::new();
        let after = Vec::new();
        Self {
            tool: None,
            work,
            kind,
            summary,
            targets,
            options,
            repeats,
            name: None,
            after,
            when: When::Success,
            runs: Vec::new(),
        }
    }
}

impl From<RequestedStep> for JobRequest {
    fn from(step: RequestedStep) -> Self {
        Self { steps: vec![step], workflow: None, follows_rollback: false, retry_of: None, run: None }
    }
}

impl JobRequest {
    pub fn options(&self) -> &Options {
        self.workflow.as_ref().unwrap_or_else(|| &self.steps[0].options)
    }

    pub fn is_batch(&self) -> bool {
        self.workflow.is_some() || !self.steps[0].targets.single
    }

    pub fn total(&self) -> usize {
        self.steps.iter().map(|step| step.targets.aliases.len()).sum()
    }

    pub fn summary(&self) -> String {
        if self.run.is_some() {
            return self.steps[0].summary.clone();
        }
        join_first(self.steps.iter().map(|step| step.name.as_deref().unwrap_or(&step.summary)), ", ")
    }
}

pub const DEFAULT_TIMEOUT: f64 = 600.0;

pub const DEFAULT_WAIT: f64 = 30.0;
