//! Jobs that were submitted together: one for each server, and in a workflow for each step.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::is_default;
use super::job::{Job, Status};
use super::run::RunSummary;
use super::stage::DependencyResult;
use crate::error::Code;
use crate::i18n::{Message, msg};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub id: Uuid,
    /// Shared by those of its jobs that belong to no stage.
    pub spec: u64,
    pub created_at: Timestamp,
    pub counts: BTreeMap<Status, u64>,
    pub cancel_asked: bool,
    /// How many of its jobs the store still holds; retention leaves `counts` true.
    pub kept: u64,
    pub completed_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_workflow: bool,
    /// It retries a workflow whose step for failures has run, perhaps to undo work that this does not repeat.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub follows_rollback: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_of: Option<Uuid>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retried_as: Option<Uuid>,
    /// Of the skipped jobs, those that are no failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unneeded: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<Message>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub room: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub schedule: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub throttle: Option<Throttle>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub who: Option<String>,
    /// Of the completed jobs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub empty_polls: u64,
    /// The time of the last reminder that made a notice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reminded_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Option<RunSummary>,
    /// False spares whoever polls it a reading of all its jobs.
    #[serde(default = "may_be_so")]
    pub has_reminders: bool,
}

fn may_be_so() -> bool {
    true
}

/// A workflow's limit on jobs at once, across its steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Throttle {
    pub most: u32,
    pub active: u32,
    pub stalled: VecDeque<Uuid>,
}

impl Batch {
    pub fn total(&self) -> u64 {
        self.counts.values().sum()
    }

    pub fn count(&self, status: Status) -> u64 {
        self.counts.get(&status).copied().unwrap_or(0)
    }

    pub fn ended(&self) -> u64 {
        self.counts.iter().filter(|(status, _)| status.has_ended()).map(|(_, count)| count).sum()
    }

    /// Those that ended without completing, and were needed.
    pub fn failures(&self) -> u64 {
        self.ended().saturating_sub(self.count(Status::Completed) + self.unneeded)
    }

    pub fn status(&self) -> Status {
        let total = self.total();
        let only_asks =
            self.run.as_ref().is_some_and(|run| run.awaiting > 0 && run.awaiting == self.count(Status::Running));
        if self.count(Status::Pending) == total {
            Status::Pending
        } else if self.count(Status::Pending) + self.count(Status::AwaitingApproval) == total || only_asks {
            Status::AwaitingApproval
        } else if self.ended() < total {
            Status::Running
        } else if self.failures() == 0 {
            Status::Completed
        } else if self.cancel_asked {
            Status::Cancelled
        } else {
            Status::Failed
        }
    }

    pub fn is_empty_poll(&self) -> bool {
        self.status() == Status::Completed && self.empty_polls > 0 && self.empty_polls == self.count(Status::Completed)
    }

    pub fn awaits_a_person(&self) -> bool {
        self.count(Status::AwaitingApproval) > 0 || self.run.as_ref().is_some_and(|run| run.awaiting > 0)
    }

    pub fn verdict(&self) -> Option<DependencyResult> {
        self.status().has_ended().then(|| match self.failures() {
            0 => DependencyResult::Completed,
            _ => DependencyResult::Failed(self.failure.clone().unwrap_or_else(|| msg!("blame-unknown", id = self.id))),
        })
    }

    /// With none of its jobs counted.
    pub fn emptied(self) -> Self {
        let throttle = self.throttle.map(|throttle| Throttle { most: throttle.most, ..Throttle::default() });
        let run = self.run.map(|run| RunSummary { awaiting: 0, failed_undos: 0, ..run });
        Self { counts: [].into(), run, kept: 0, unneeded: 0, empty_polls: 0, failure: None, throttle, ..self }
    }

    /// Counts a job as it now stands, in place of what it was.
    pub fn tally(&mut self, before: Option<&Job>, job: &Job) {
        match before {
            Some(before) => _ = self.counts.entry(before.status).and_modify(|count| *count = count.saturating_sub(1)),
            None => self.kept += 1,
        }
        self.has_reminders |= job.remind_at.is_some();
        self.empty_polls += u64::from(job.is_empty_poll());
        *self.counts.entry(job.status).or_default() += 1;
        self.counts.retain(|_, count| *count > 0);
        if let Some(throttle) = &mut self.throttle {
            let is_active = |job: &Job| u32::from(!job.held && !job.status.has_ended());
            throttle.active = (throttle.active + is_active(job)).saturating_sub(before.map_or(0, is_active));
        }
        if let Some(run) = &mut self.run {
            let awaits = |job: &Job| u64::from(job.has_step_awaiting_approval());
            run.awaiting = (run.awaiting + awaits(job)).saturating_sub(before.map_or(0, awaits));
            run.failed_undos += u64::from(job.error.as_ref().is_some_and(|error| error.code() == Code::UndoFailed));
        }
        match job.verdict() {
            Some(DependencyResult::Unneeded) => self.unneeded += 1,
            Some(DependencyResult::Failed(failure)) => _ = self.failure.get_or_insert(failure),
            _ => {}
        }
    }
}
