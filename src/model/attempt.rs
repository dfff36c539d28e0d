//! One try of a job, as it is stored: its steps, and what they or its transfer reported.

use std::ops::Range;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use super::pickup::PickedUp;
use super::polling::Polling;
use super::stream::Stream;
use crate::error::Error;
use crate::i18n::Message;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<Error>,
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Vec<Step>,
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<Message>,
    #[serde(skip_serializing_if = "is_default")]
    pub transfer: Option<TransferReport>,
    #[serde(skip_serializing_if = "is_default")]
    pub polling: Option<Polling>,
    #[serde(skip_serializing_if = "is_default")]
    pub watchdog: Option<Watchdog>,
    /// Stored before the file is replaced, so that after a crash its hashes tell whether it was.
    #[serde(skip_serializing_if = "is_default")]
    pub edit: Option<EditReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EditReport {
    /// `None` for a file that was missing.
    pub old_hash: Option<String>,
    pub hash: String,
    pub size: usize,
    pub is_changed: bool,
    pub is_atomic: Option<bool>,
    /// A snapshot's id.
    pub backup: Option<String>,
    pub diff: Option<String>,
    pub warnings: Vec<Message>,
}

/// The process on the server that reverts a change unless it is confirmed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watchdog {
    pub place: RunnerFolder,
    pub is_armed: bool,
    /// Why the change is not to be confirmed.
    pub objection: Option<Error>,
    /// What had kept Convoi from the server, in case its confirmation then comes too late.
    pub delayed_by: Option<Error>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub launch: Launch,
    pub started_at: Timestamp,
    /// The server was seen to claim it, so a missing claim no longer means "never started".
    #[serde(default, skip_serializing_if = "is_default")]
    pub confirmed: bool,
    pub end: Option<StepEnd>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// One of the job's own commands. These come first.
    #[default]
    Command,
    /// The `confirm` of `revert`.
    Confirm,
    /// Tells the watchdog to stand down or to revert, and collects what it did.
    Watchdog,
    /// The `ready` of a reboot.
    Ready,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Launch {
    Durable(RunnerFolder),
    /// Lives only as long as its channel, for this reason.
    Attached(Message),
}

/// Which folder of claims, during which boot of its server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunnerFolder {
    pub folder: String,
    pub boot: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepEnd {
    pub at: Timestamp,
    pub exit_code: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub signal: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<Error>,
    /// stdout, then stderr.
    #[serde(skip_serializing_if = "is_default")]
    pub output: [Extent; 2],
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<Message>,
}

/// Where a step's output ends in its attempt's stream, and what was dropped from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extent {
    pub end: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub gap: Option<Range<u64>>,
    /// Bytes are missing at the end, and their number is unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub incomplete: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TransferReport {
    pub files_copied: u64,
    pub files_skipped: u64,
    pub files_deleted: u64,
    pub files_failed: u64,
    pub bytes_copied: u64,
    pub bytes_resumed: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub bytes_reused: u64,
    pub failures: Vec<(String, Error)>,
    pub verified: Option<Verified>,
    pub warnings: Vec<Message>,
    #[serde(skip_serializing_if = "is_default")]
    pub picked_up: Option<PickedUp>,
}

/// From the weakest check to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verified {
    Size,
    ReadBack,
    Sha256,
}

impl Attempt {
    pub fn extents(&self, stream: Stream) -> impl Iterator<Item = &Extent> {
        self.steps
            .iter()
            .filter_map(move |step| Some(&step.end.as_ref()?.output[stream]))
            .chain(self.polling.iter().map(move |polling| &polling.output[stream]))
    }

    /// The length of each stream after the steps that have ended.
    pub fn output_ends(&self) -> [u64; 2] {
        Stream::BOTH.map(|stream| self.extents(stream).map(|extent| extent.end).max().unwrap_or(0))
    }

    /// No step is under way, so `output_ends` counts every byte.
    pub fn is_settled(&self) -> bool {
        self.steps.iter().all(|step| step.end.is_some())
    }

    pub fn has_no_output(&self) -> bool {
        self.is_settled() && self.output_ends() == [0, 0]
    }

    pub fn gaps(&self, stream: Stream) -> Vec<Range<u64>> {
        let mut gaps: Vec<_> = self.extents(stream).filter_map(|extent| extent.gap.clone()).collect();
        gaps.sort_by_key(|gap| gap.start);
        gaps
    }

    /// Where the output of the latest try starts in each stream.
    pub fn try_starts(&self) -> [u64; 2] {
        Stream::BOTH.map(|stream| self.polling.as_ref().map_or(0, |polling| polling.output[stream].end))
    }

    pub fn kept_bytes(&self) -> u64 {
        let dropped: u64 =
            Stream::BOTH.into_iter().flat_map(|stream| self.gaps(stream)).map(|gap| gap.end - gap.start).sum();
        self.output_ends().iter().sum::<u64>().saturating_sub(dropped)
    }
}
