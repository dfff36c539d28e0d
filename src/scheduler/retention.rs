//! Forgetting ended jobs, oldest first, by age and by total size; and old messages.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use crate::error::Result;
use crate::inventory::setup::LiveSetup;
use crate::model::job::Job;
use crate::model::{elapsed, now};
use crate::output::Outputs;
use crate::store::Store;
use crate::sync::{Lock, blocking};
use tokio::sync::{Notify, RwLock};
use uuid::Uuid;

const JOBS_AT_ONCE: usize = 500;
/// Gathers the endings of a busy queue, and lets a caller read the job that it waited for.
const PAUSE: Duration = Duration::from_secs(1);
const AFTER_A_FAILURE: Duration = Duration::from_secs(60);
/// For a source that is no longer polled. It spares one that is polled once a year.
const KEEP_PICKUPS: Duration = Duration::from_secs(400 * 86_400);
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// Whatever lives for as long as a client's connection.
pub type Connection = Weak<dyn Send + Sync>;

pub struct Retention {
    store: Arc<dyn Store>,
    outputs: Arc<Outputs>,
    live_setup: Arc<LiveSetup>,
    /// A job has ended, or the limits have changed.
    pub(super) may_expire: Notify,
    pub(super) rooms_may_expire: Notify,
    being_read: Mutex<Vec<(Uuid, Connection)>>,
    /// Shared by backups, and held alone to forget jobs.
    pub in_use: Arc<RwLock<()>>,
}

impl Retention {
    pub fn new(store: Arc<dyn Store>, outputs: Arc<Outputs>, live_setup: Arc<LiveSetup>) -> Self {
        Self {
            store,
            outputs,
            live_setup,
            may_expire: Notify::new(),
            rooms_may_expire: Notify::new(),
            being_read: Mutex::default(),
            in_use: Arc::default(),
        }
    }

    /// Keeps a batch, or a job that is in none, past the limits.
    pub fn keep_while_alive(&self, id: Uuid, reader: Connection) {
        let mut being_read = self.being_read.locked();
        being_read.retain(|(known, other)| other.strong_count() > 0 && !(*known == id && other.ptr_eq(&reader)));
        being_read.push((id, reader));
    }

    fn ids_being_read(&self) -> HashSet<Uuid> {
        self.being_read.locked().iter().filter(|(_, reader)| reader.strong_count() > 0).map(|(id, _)| *id).collect()
    }

    pub(super) async fn expire(self: Arc<Self>) {
        let mut has_forgotten = false;
        loop {
            let next = self.forget_due().await.unwrap_or_else(|error| {
                tracing::warn!(%error, "retention held up");
                AFTER_A_FAILURE
            });
            if next.is_zero() {
                has_forgotten = true;
            } else {
                if std::mem::take(&mut has_forgotten)
                    && let Err(error) = self.store.reclaim_space().await
                {
                    tracing::warn!(%error, "the space of forgotten jobs was not given back");
                }
                drop(tokio::time::timeout(next.min(LONGEST_SLEEP), self.may_expire.notified()).await);
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    pub(super) async fn expire_rooms(self: Arc<Self>) {
        loop {
            let Ok(rooms) = self.live_setup.last().map(|setup| setup.config.rooms.clone()) else {
                self.rooms_may_expire.notified().await;
                continue;
            };
            let before = |age| now().checked_sub(age).unwrap_or(jiff::Timestamp::MIN);
            if let Err(error) = self.store.expire_rooms(before(rooms.keep), before(rooms.keep_members)).await {
                tracing::warn!(%error, "retention of rooms held up");
            }
            if let Err(error) = self.store.expire_pickups(before(KEEP_PICKUPS)).await {
                tracing::warn!(%error, "retention of pickups held up");
            }
            let pause = (rooms.keep.min(rooms.keep_members) / 10).clamp(PAUSE, LONGEST_SLEEP);
            drop(tokio::time::timeout(pause, self.rooms_may_expire.notified()).await);
        }
    }

    /// Returns how long it is until the next job is due.
    async fn forget_due(&self) -> Result<Duration> {
        let queue = self.live_setup.last()?.config.queue.clone();
        let mut bytes = self.store.totals().await?.bytes;
        let age = |job: &Job| job.completed_at.map_or(Duration::ZERO, |at| elapsed(at, now()));
        let Some(oldest) = self.store.first_ended(1).await?.pop() else { return Ok(LONGEST_SLEEP) };
        if age(&oldest) < queue.keep && bytes <= queue.keep_size {
            return Ok(queue.keep - age(&oldest).min(queue.keep) + Duration::from_millis(1));
        }
        let mut jobs = self.store.first_ended(JOBS_AT_ONCE).await?;
        let is_due = |job: &&Job| {
            // The newest job stays even if it alone is over the size.
            let is_due = age(job) >= queue.keep || (bytes > queue.keep_size && bytes > self.store.size_of(job));
            bytes = bytes.saturating_sub(self.store.size_of(job));
            is_due
        };
        jobs.truncate(jobs.iter().take_while(is_due).count());
        if jobs.is_empty() {
            return Ok(queue.keep.saturating_sub(age(&oldest)) + PAUSE);
        }
        let mut kept = self.ids_being_read();
        // A later step, or an undo, may use an earlier one's output.
        for run in jobs.iter().filter_map(Job::run_id).collect::<HashSet<_>>() {
            if self.store.if_kept(run).await?.is_some_and(|run| !run.status().has_ended()) {
                kept.insert(run);
            }
        }
        jobs.retain(|job| !kept.contains(&job.run_id().or(job.batch).unwrap_or(job.id)));
        if jobs.is_empty() {
            return Ok(PAUSE);
        }
        self.forget(jobs).await.map(|()| Duration::ZERO)
    }

    /// Takes jobs that have ended.
    pub async fn forget(&self, jobs: Vec<Job>) -> Result<()> {
        let _alone = self.in_use.write().await;
        // The files go first: a crash in between leaves a job to forget again, and no stray file.
        let outputs = self.outputs.clone();
        let remove = move || match outputs.remove(&jobs) {
            Err(error) if error.is_transient() => Err(error),
            // A file that cannot be removed must not keep its job for ever.
            _ => Ok(jobs),
        };
        let jobs = blocking(remove).await?;
        self.store.forget(jobs).await
    }
}
