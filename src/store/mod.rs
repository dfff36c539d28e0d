//! Everything durable but files, as traits in the domain's words. `sled` is their back end.
//!
//! Each method that writes is one commit. It returns once that is on disk, and is made even if its caller leaves.

mod audit;
#[cfg(test)]
mod conformance;
mod cursor;
mod documents;
mod jobs;
mod rooms;
mod schedules;
mod signals;
mod sled;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::sled::{Damaged, Files, SledStore, each_audit_record, verify_audit};
pub use audit::{AuditPage, AuditStore, Head};
pub use cursor::JobCursor;
pub use documents::{AnyDocument, DocumentStore};
pub use jobs::{
    Archived, EndingCount, Found, IdempotencyRecord, JobStore, Page, RenderedStep, Scope, Submission, Totals,
};
pub use rooms::{Delivery, Membership, RoomStore};
pub use schedules::{Arguments, ScheduleStore};
pub use signals::{Listener, Signals, Topic};

use crate::error::Result;
use crate::model::documents::{Document, Tunnel};
use crate::model::job::{Job, Status};

/// Takes the jobs that came in, became ready or ended unrun; and the status of each job that ended.
pub type Observer = Box<dyn Fn(Vec<Job>, Vec<Status>) + Send + Sync>;

#[async_trait]
pub trait Store: JobStore + ScheduleStore + RoomStore + DocumentStore + AuditStore {
    /// Raised after each commit, for whatever it changed.
    fn signals(&self) -> &Arc<Signals>;

    /// The observer hears of each commit before its answers are given.
    fn observe(&self, observer: Observer);

    /// Whether new work may be taken or started.
    async fn check_space(&self) -> Result<()>;

    /// Whether it can be read and written, and has space.
    async fn check_health(&self) -> Result<()>;

    /// Gives the space of what has been removed back to the disk, if that is worth it. Other calls go on meanwhile.
    async fn reclaim_space(&self) -> Result<()>;

    /// Returns once every change that was asked for before has been committed or refused.
    async fn flush(&self);

    /// Returns if it can never be written to again. Only a new daemon can then go on.
    async fn failed(&self);

    /// An unfinished job, a schedule that will run again, or a tunnel.
    async fn has_work_ahead(&self) -> Result<bool> {
        Ok(self.totals().await?.unfinished > 0
            || !self.next_runs(1).await?.is_empty()
            || !self.names_of_kind(Tunnel::KIND).await?.is_empty())
    }
}
