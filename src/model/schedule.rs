//! A call that is made again and again.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::elapsed;
use super::timing::Timing;
use crate::error::{Error, Result};

/// A run that is later than this was missed.
const GRACE: Duration = Duration::from_secs(120);
const REMEMBERED_RUNS: usize = 20;

/// What a run does while the one before has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    #[default]
    Skip,
    Queue,
    Allow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Missed {
    #[default]
    Skip,
    RunOnce,
}

/// Whose rights the runs have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub is_operator: bool,
    pub folder: Option<PathBuf>,
    pub token: Option<String>,
    /// The account, or the agent's client.
    #[serde(default)]
    pub name: Option<String>,
    /// In a cluster, the node that has `folder`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub name: String,
    /// The call that last changed it.
    pub revision: Uuid,
    pub timing: Timing,
    pub timezone: String,
    /// Its arguments are stored apart, since they may be large.
    pub tool: String,
    pub summary: String,
    pub overlap: Overlap,
    pub missed: Missed,
    pub paused: bool,
    pub owner: Owner,
    /// `None` while paused, and after its last run.
    pub next_at: Option<Timestamp>,
    /// The jobs or batches that it started last, newest first.
    pub latest: [Option<Uuid>; 2],
    /// Newest first.
    pub runs: VecDeque<Run>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub due_at: Timestamp,
    pub outcome: RunOutcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunOutcome {
    Started(Uuid),
    /// This job or batch had not ended.
    Overlapped(Uuid),
    /// This many, from `due_at` on.
    Missed(u64),
    Refused(Error),
    /// This many pickups in a row, from `due_at` on, found nothing. Their jobs are forgotten.
    Empty(u64),
}

impl Owner {
    /// As its runs' jobs have it.
    pub fn who(&self) -> String {
        let kind = if self.is_operator { "operator" } else { "agent" };
        match (&self.token, &self.name) {
            (Some(token), _) => format!("token:{token}"),
            (None, Some(name)) => format!("{kind}:{name}"),
            (None, None) => kind.to_owned(),
        }
    }
}

impl Schedule {
    pub fn record(&mut self, due_at: Timestamp, outcome: RunOutcome) {
        if let RunOutcome::Started(id) = outcome {
            self.latest = [Some(id), self.latest[0]];
        }
        self.runs.push_front(Run { due_at, outcome });
        self.runs.truncate(REMEMBERED_RUNS);
    }

    /// Counts the run that started `id` with the empty polls before it.
    pub fn fold_empty_poll(&mut self, id: Uuid) {
        let Some(at) = self.runs.iter().position(|run| run.outcome == RunOutcome::Started(id)) else { return };
        if let Some(Run { outcome: RunOutcome::Empty(count), .. }) = self.runs.get_mut(at + 1) {
            *count += 1;
            self.runs.remove(at);
        } else {
            self.runs[at].outcome = RunOutcome::Empty(1);
        }
    }

    /// Moves past `now` and records what was missed. Returns the time of the run to start, if there is one.
    pub fn advance(&mut self, now: Timestamp) -> Result<Option<Timestamp>> {
        let Some(first) = self.next_at.filter(|first| *first <= now) else { return Ok(None) };
        let clock = self.timing.clock(&self.timezone)?;
        let (latest, earlier) = clock.overdue(first, now);
        let starts = self.missed == Missed::RunOnce || elapsed(latest, now) <= GRACE;
        let missed = earlier + u64::from(!starts);
        if missed > 0 {
            self.record(first, RunOutcome::Missed(missed));
        }
        self.next_at = clock.next_after(latest);
        Ok(starts.then_some(latest))
    }
}
