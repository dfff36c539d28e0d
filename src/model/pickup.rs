//! What pickups remember of one source and destination, from one poll to the next.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::attempt::Verified;
use super::raw_path::RawPath;

/// SFTP gives times in whole seconds, and two good clocks still differ a little.
const CLOCK_SLACK_SECONDS: i64 = 2;

/// A download's `pickup` argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pickup {
    pub settle: Duration,
    pub remove: bool,
    pub move_to: Option<String>,
}

#[derive(Default)]
pub struct PickupState {
    pub polled_at: Option<Timestamp>,
    /// By path on the server.
    pub files: BTreeMap<RawPath, SeenFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenFile {
    pub size: u64,
    pub modified: u32,
    pub unchanged_since: Timestamp,
    pub missing_since: Option<Timestamp>,
    pub taken: Option<Taken>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Taken {
    /// The one whose result lists it.
    pub job: Uuid,
    /// Its path below the source folder.
    pub name: RawPath,
    pub destination: RawPath,
    pub verified: Option<Verified>,
    pub stage: TakenStage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TakenStage {
    /// It is on the disk under this hidden name. Once that name has gone, it has its own.
    Received(RawPath),
    Delivered,
    /// Its source has been removed or moved, so a file of that name is a new one.
    Cleared,
}

/// The files that came, for a job's result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PickedUp {
    pub folder: String,
    /// Below `folder`.
    pub names: Vec<String>,
    /// Files that were left for a later poll.
    pub waiting: u64,
}

impl Pickup {
    pub fn clears_source(&self) -> bool {
        self.remove || self.move_to.is_some()
    }
}

impl PickedUp {
    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.names.iter().map(|name| format!("{}/{name}", self.folder.trim_end_matches('/')))
    }
}

impl SeenFile {
    pub fn stage(&self) -> Option<&TakenStage> {
        self.taken.as_ref().map(|taken| &taken.stage)
    }
}

/// Whether the server dates this before a poll that did not see it, as one does whose clock is behind.
pub fn predates_poll(modified: u32, polled_at: Option<Timestamp>) -> bool {
    polled_at.is_some_and(|at| i64::from(modified) + CLOCK_SLACK_SECONDS < at.as_second())
}

/// For a file that is seen for the first time. Its own time counts only where the server's clock can be trusted.
pub fn unchanged_since(modified: u32, is_clock_behind: bool, now: Timestamp) -> Timestamp {
    // It may have been written to at the very end of that second.
    let stated = Timestamp::from_second(i64::from(modified) + 1).unwrap_or(now);
    if is_clock_behind { now } else { stated.min(now) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_never_taken_for_older_than_it_can_be() {
        let now = Timestamp::from_second(1000).unwrap();
        assert_eq!(unchanged_since(900, false, now).as_second(), 901);
        assert_eq!(unchanged_since(5000, false, now), now);
        assert_eq!(unchanged_since(900, true, now), now);
        assert_eq!([900, 999].map(|modified| predates_poll(modified, Some(now))), [true, false]);
        assert!(!predates_poll(900, None));
    }
}
