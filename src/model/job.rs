//! A job as it is stored.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::attempt::{Attempt, Purpose, Step, Watchdog};
use super::is_default;
use super::pickup::PickedUp;
use super::run::{ServerRun, StepOf};
use super::stage::StageSlot;
use crate::error::Error;
use crate::i18n::Message;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Status {
    // The numbers are part of the store's index keys.
    #[default]
    Pending = 0,
    AwaitingApproval = 1,
    Running = 2,
    Completed = 3,
    #[serde(alias = "partial")]
    Failed = 4,
    Cancelled = 5,
    Skipped = 6,
    Crashed = 7,
}

pub const SUMMARY_CHARS: usize = 500;
pub const UNFINISHED: [Status; 3] = [Status::Pending, Status::AwaitingApproval, Status::Running];
pub const ENDED: [Status; 5] = [Status::Failed, Status::Crashed, Status::Cancelled, Status::Skipped, Status::Completed];

impl Status {
    /// In the order in which a reader wants them: trouble first.
    pub const ALL: [Self; 8] = [
        Self::Failed,
        Self::Crashed,
        Self::Cancelled,
        Self::Skipped,
        Self::AwaitingApproval,
        Self::Running,
        Self::Pending,
        Self::Completed,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn has_ended(self) -> bool {
        self >= Self::Completed
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Exec,
    Sequence,
    Transfer,
    Interactive,
    Reboot,
    Edit,
    // One server's part in a run of a runbook.
    Runbook,
    // A runbook's `approve` step.
    Question,
    // A call that starts no job, and needs an approval.
    Approval,
}

impl Kind {
    /// Only these have output.
    pub fn runs_commands(self) -> bool {
        matches!(self, Self::Exec | Self::Sequence | Self::Interactive | Self::Reboot)
    }

    /// The others do nothing on a server themselves, and so do not count towards `max_per_server`.
    pub fn takes_a_slot(self) -> bool {
        !matches!(self, Self::Runbook | Self::Question | Self::Approval)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: Uuid,
    /// Its place in the order of submission.
    pub number: u64,
    pub spec: u64,
    /// The size of its specification, counted for one job of a batch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec_bytes: u64,
    pub kind: Kind,
    pub alias: String,
    /// The start of the command or the transfer's paths, so that listings read no specification.
    pub summary: String,
    pub status: Status,
    pub created_at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub batch: Option<Uuid>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub run_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_of: Option<Uuid>,
    /// It stays known when the retry itself has been forgotten.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retried: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retried_as: Option<Uuid>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub idempotency_key: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub remind_at: Option<Timestamp>,
    /// Its reminder has been posted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reminded: bool,
    #[serde(rename = "seat", default, skip_serializing_if = "is_default")]
    pub slot: Option<StageSlot>,
    /// Its stage has not let it go yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Option<Box<ServerRun>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub step_of: Option<StepOf>,
    /// Of its step in a workflow or a runbook.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub room: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub schedule: Option<String>,
    /// Who asked for it, as in `operator:ada`, `agent:claude-code` or `token:ci`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub who: Option<String>,
    /// In a cluster, the node that runs it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: Option<String>,
    /// The node that it was asked of, which has its local files and its submitter's ssh-agent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub home: Option<String>,
    /// It uses local files, so no other node can take it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_pinned: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub previous_node: Option<String>,
    /// How often it has changed node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handovers: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: Option<Box<Approval>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancel_asked: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub out_of_reach: Option<OutOfReach>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts: Vec<Attempt>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub completed_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<Error>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub reason: Message,
    /// The accounts and addresses that it is for.
    pub endpoints: String,
    /// The request, and once it is granted the approval.
    pub expires_at: Timestamp,
    /// Tells this request from a later one for the same job.
    pub ticket: Uuid,
    pub by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutOfReach {
    pub since: Timestamp,
    pub cause: Error,
}

impl Job {
    /// Nothing but its time and a slot stand before its start.
    pub fn is_ready(&self) -> bool {
        self.status == Status::Pending && !self.held && !self.run.as_ref().is_some_and(|run| run.awaits_lock)
    }

    pub fn holds_a_slot(&self) -> bool {
        self.status == Status::Running && self.kind.takes_a_slot()
    }

    /// When something is next to happen to it by the clock alone.
    pub fn alarm(&self) -> Option<Timestamp> {
        self.remind_at.filter(|_| !self.reminded).into_iter().chain(self.lapses_at()).min()
    }

    /// When it fails for want of an approval, or of the call that would use one.
    pub fn lapses_at(&self) -> Option<Timestamp> {
        let may_lapse =
            self.status == Status::AwaitingApproval || (self.kind, self.status) == (Kind::Approval, Status::Pending);
        self.approval.as_ref().filter(|_| may_lapse).map(|approval| approval.expires_at)
    }

    fn has_warning(&self, key: &str) -> bool {
        self.attempts.iter().flat_map(|attempt| &attempt.warnings).any(|warning| warning.key == key)
    }

    pub fn is_imported(&self) -> bool {
        self.has_warning("warning-imported")
    }

    /// A damaged store lost what it was to run, and only its outline is known.
    pub fn is_outline(&self) -> bool {
        self.has_warning("warning-outline")
    }

    /// A damaged store lost how it went on, and the audit told its end.
    pub fn has_recovered_end(&self) -> bool {
        self.has_warning("warning-recovered_end")
    }

    pub fn picked_up(&self) -> Option<&PickedUp> {
        self.attempts.last()?.transfer.as_ref()?.picked_up.as_ref()
    }

    /// A pickup that found nothing to take, or a server's part in a run that did nothing else.
    pub fn is_empty_poll(&self) -> bool {
        let has_only_polled = match &self.run {
            Some(run) => run.has_only_polled(),
            None => self.picked_up().is_some_and(|picked_up| picked_up.names.is_empty()),
        };
        self.status == Status::Completed && has_only_polled
    }

    pub fn steps(&self) -> &[Step] {
        self.attempts.last().map_or(&[], |attempt| &attempt.steps)
    }

    pub fn has_step_awaiting_approval(&self) -> bool {
        self.status == Status::Running && self.run.as_ref().is_some_and(|run| run.awaits_approval)
    }

    pub fn command_steps(&self) -> &[Step] {
        let steps = self.steps();
        &steps[..steps.iter().take_while(|step| step.purpose == Purpose::Command).count()]
    }

    pub fn open_attempt(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|_| self.status == Status::Running)
    }

    /// The step that has been launched, and whose end is not known yet.
    pub fn open_step(&self) -> Option<&Step> {
        self.open_attempt()?.steps.last().filter(|step| step.end.is_none())
    }

    /// Whether what it has begun must be seen through, whatever the rules have become and even after a cancel.
    pub fn must_finish(&self) -> bool {
        let must_revert =
            |watchdog: &Watchdog| watchdog.is_armed && (self.cancel_asked || watchdog.objection.is_some());
        self.open_step().is_some()
            || self.open_attempt().is_some_and(|it| it.edit.is_some() || it.watchdog.as_ref().is_some_and(must_revert))
    }

    /// Its watchdog, once there may be a change to revert.
    pub fn watchdog_of_change(&self) -> Option<&Watchdog> {
        self.open_attempt().filter(|attempt| !attempt.steps.is_empty())?.watchdog.as_ref()
    }

    /// Counted from 1: the attempt under way, or the one that comes next.
    pub fn attempt_number(&self) -> usize {
        self.attempts.len() + usize::from(self.status == Status::Pending)
    }

    pub fn started_at(&self) -> Option<Timestamp> {
        self.attempts.first().map(|attempt| attempt.started_at)
    }

    /// About what its output takes on disk.
    pub fn output_weight(&self) -> u64 {
        self.attempts.iter().map(Attempt::kept_bytes).sum()
    }
}

/// A batch's jobs, in their order, as one run for each of its steps.
pub fn by_spec(jobs: &[Job]) -> Vec<&[Job]> {
    jobs.chunk_by(|left, right| left.spec == right.spec).collect()
}

/// Doubles from `first` up to `longest`; the jitter keeps a fleet from coming back in step.
pub fn back_off(failures: usize, first: Duration, longest: Duration) -> Duration {
    let full = first.saturating_mul(1 << failures.min(20)).min(longest);
    full.mul_f64(0.75 + fastrand::f64() / 2.0)
}

/// Stands for the server of a call that concerns none. No real one can have this name.
pub const NO_SERVER: &str = "-";
