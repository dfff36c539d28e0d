//! Everything durable, as traits in the domain's words. `sled` is their back end for one daemon, and `postgres` for several.
//!
//! Each method that writes is one commit. It returns once that is on disk, and is made even if its caller leaves.

mod audit;
mod audit_chain;
mod backup;
#[cfg(test)]
mod conformance;
mod cursor;
mod documents;
mod files;
mod jobs;
mod lease;
mod notices;
mod pickups;
mod postgres;
mod rooms;
mod schedules;
mod search;
mod signals;
mod sled;
mod transaction;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::sled::{Damaged, Files, SledImport, SledStore, each_audit_record};
pub use audit::{AuditPage, AuditQueries, AuditStore, Head};
pub use backup::{BackupPart, StoreBackup};
pub use cursor::JobCursor;
pub use documents::{AnyDocument, DocumentStore};
pub use files::{DataFile, DataFiles, DiskFiles, OpenedFile};
pub use jobs::{
    Archived, EndingCount, Found, IdempotencyRecord, JobQueries, JobStore, Page, RenderedStep, Scope, Submission,
    Totals,
};
pub use lease::{Lease, despite_outage};
pub use notices::NoticeStore;
pub use pickups::PickupStore;
pub use postgres::{Cluster, HostKeys, NodeSettings, PostgresStore, has_witness};
pub use rooms::{Delivery, Membership, RoomStore};
pub use schedules::{Arguments, ScheduleStore, Unstarted};
pub use search::{Candidates, JobFilter};
pub use signals::{Listener, Signals, Topic};

use crate::error::Result;
use crate::model::documents::{Document, Tunnel};
use crate::model::job::{Job, Status};

/// Takes the jobs that came in, became ready or ended unrun; and the status of each job that ended.
pub type Observer = Box<dyn Fn(Vec<Job>, Vec<Status>) + Send + Sync>;

#[async_trait]
pub trait Store:
    JobStore + ScheduleStore + RoomStore + DocumentStore + AuditStore + AuditQueries + NoticeStore + PickupStore
{
    /// `None` for a daemon that has its store to itself.
    fn cluster(&self) -> Option<&Arc<Cluster>> {
        None
    }

    /// Whether this daemon is the one to work on the job.
    fn owns(&self, job: &Job) -> bool {
        self.cluster().is_none_or(|cluster| job.node.as_ref() == Some(&cluster.name))
    }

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

    async fn start_backup(&self) -> Result<StoreBackup>;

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
