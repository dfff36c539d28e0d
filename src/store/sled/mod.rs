//! The store in sled, for one daemon. One thread writes, and commits changes in groups.

mod audit;
mod audit_log;
mod backup;
mod changes;
mod compaction;
mod counts;
mod database;
mod documents;
mod history;
mod integrity;
mod jobs;
mod keys;
mod migration;
mod notices;
mod packing;
mod pickups;
mod reader;
mod replacement;
mod reserve;
mod rooms;
mod runs;
mod salvage;
mod schedules;
mod search;
mod spec_files;
mod stages;
mod tree;
mod witness;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

pub use audit_log::each_after as each_audit_record;
pub use backup::SledImport;
pub use salvage::Damaged;

use crate::error::{Result, fail};
use crate::store::{Observer, Signals, Store, StoreBackup, Topic};
use crate::sync::blocking;
use database::{Database, FORMAT};
use reader::Reader;
use witness::Witness;
use writer::{Shared, Transaction, Writer};

#[derive(Clone)]
pub struct Files {
    /// The folder of the database.
    pub queue: PathBuf,
    pub witness: PathBuf,
    pub audit: PathBuf,
}

pub struct SledStore {
    shared: Arc<Shared>,
    writer: Writer,
    audit_path: PathBuf,
}

impl SledStore {
    /// Refuses a store that has lost any commit, since its finished jobs would run again. It blocks.
    pub fn open(files: &Files) -> Result<Self> {
        if !Database::exists(&files.queue) {
            if Witness::read(&files.witness).is_some_and(|commits| commits > 0) {
                tracing::warn!("the queue's folder was removed, so a new queue begins");
            }
            Witness::start(&files.witness, 0)?;
        }
        let reader = Reader::new(Database::open(&files.queue)?);
        let database = reader.database();
        database.begin_writing(integrity::check_at_start(&reader, files)?, Some(&files.witness))?;
        match database.format()? {
            Some(FORMAT) => {}
            Some(earlier) => {
                database.declare_format()?;
                migration::run(&reader, earlier)?;
                database.store_format()?;
            }
            None => database.store_format()?,
        }
        database.declare_format()?;
        database.start_compaction_if_due()?;
        Self::start(reader, &files.audit)
    }

    fn start(reader: Reader, audit: &Path) -> Result<Self> {
        let head = reader.database().get(keys::AUDIT)?.unwrap_or_default();
        let last_lines = reader.database().get(keys::AUDIT_LINES)?.unwrap_or_default();
        let audit_log = audit_log::AuditLog::new(audit.to_owned(), head, last_lines);
        let shared = Arc::new(Shared {
            reader,
            signals: Arc::default(),
            observer: Default::default(),
            room_capacity: u64::MAX.into(),
            subscriptions: Default::default(),
        });
        Ok(Self { writer: Writer::start(shared.clone(), audit_log)?, shared, audit_path: audit.to_owned() })
    }

    /// Returns once all is on disk, and its files can be moved.
    pub async fn close(self) {
        self.writer.stop().await;
        self.shared.reader.database().close();
    }

    /// For a few small entries, which take less time to read than a change of thread would.
    async fn read<T>(&self, read: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        let _open = self.shared.reader.database().stay_open().await;
        read(&self.shared.reader)
    }

    /// For any other reading, on a thread that may block.
    async fn scan<T: Send + 'static>(&self, scan: impl FnOnce(&Reader) -> Result<T> + Send + 'static) -> Result<T> {
        let reader = self.shared.reader.clone();
        blocking(move || scan(&reader)).await
    }

    /// For a listing of up to `limit` entries.
    async fn read_or_scan<T: Send + 'static>(
        &self,
        limit: usize,
        read: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        const FEW: usize = 32;
        if limit <= FEW { self.read(read).await } else { self.scan(read).await }
    }

    /// For a change that adds to the store, and so must leave the last of the disk to running jobs.
    async fn add<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.shared.reader.database().check_space()?;
        self.writer.write(change).await
    }
}

#[async_trait]
impl Store for SledStore {
    fn signals(&self) -> &Arc<Signals> {
        &self.shared.signals
    }

    fn observe(&self, observer: Observer) {
        drop(self.shared.observer.set(observer));
    }

    async fn check_space(&self) -> Result<()> {
        self.shared.reader.database().check_space()
    }

    async fn check_health(&self) -> Result<()> {
        if self.writer.stopped.is_cancelled() {
            return Err(fail!("store_damaged-stopped"));
        }
        let audit = std::fs::File::options().append(true).open(&self.audit_path);
        if let Some(cause) = audit.err().filter(|cause| cause.kind() != std::io::ErrorKind::NotFound) {
            return Err(fail!("storage-audit", path = &self.audit_path, cause = &cause));
        }
        self.read(Reader::totals).await?;
        self.check_space().await
    }

    async fn reclaim_space(&self) -> Result<()> {
        let mut done = self.signals().listen(Topic::Compacted);
        let start = |transaction: &mut Transaction| {
            let database = transaction.shared.reader.database();
            database.start_compaction_if_due().map(|()| database.is_compacting())
        };
        if self.writer.write(start).await? {
            done.raised().await;
        }
        Ok(())
    }

    async fn start_backup(&self) -> Result<StoreBackup> {
        let audit = self.audit_path.clone();
        let start = move |transaction: &mut Transaction| {
            let reader = &transaction.shared.reader;
            Ok(StoreBackup {
                parts: Box::new(backup::Parts::start(reader)?),
                audit: audit_log::as_it_stands(&audit)?,
                last_number: reader.totals()?.last_number,
            })
        };
        self.writer.write(start).await
    }

    async fn flush(&self) {
        drop(self.writer.write(|_| Ok(())).await);
    }

    async fn failed(&self) {
        self.writer.stopped.cancelled().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn open() -> (Arc<dyn Store>, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let [queue, witness, audit] = ["queue", "witness", "audit"].map(|name| folder.path().join(name));
        (Arc::new(SledStore::open(&Files { queue, witness, audit }).unwrap()), folder)
    }

    crate::store::conformance::conformance_tests!(open);
}
