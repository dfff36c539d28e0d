//! Jobs that were submitted together, one for each server.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::job::Status;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub id: Uuid,
    pub spec: u64,
    pub created_at: Timestamp,
    pub counts: BTreeMap<Status, u64>,
    pub cancel_asked: bool,
    /// How many of its jobs the store still holds; retention leaves `counts` true.
    pub kept: u64,
    pub completed_at: Option<Timestamp>,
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

    pub fn status(&self) -> Status {
        let total = self.total();
        if self.count(Status::Completed) == total {
            Status::Completed
        } else if self.count(Status::Pending) == total {
            Status::Pending
        } else if self.ended() < total {
            Status::Running
        } else if self.cancel_asked {
            Status::Cancelled
        } else {
            Status::Failed
        }
    }

    pub fn recount(&mut self, from: Status, to: Status, now: Timestamp) {
        self.counts.entry(from).and_modify(|count| *count = count.saturating_sub(1));
        *self.counts.entry(to).or_default() += 1;
        self.counts.retain(|_, count| *count > 0);
        self.completed_at = self.status().has_ended().then_some(now);
    }
}
