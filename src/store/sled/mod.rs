//! The store in sled, for one daemon. One thread writes, and commits changes in groups.

mod audit;
mod audit_log;
mod backup;
mod compaction;
mod counts;
mod database;
mod import;
mod integrity;
mod jobs;
mod migration;
mod packing;
mod reader;
mod replacement;
mod reserve;
mod salvage;
mod search;
mod spec_files;
mod tree;
mod witness;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

pub use audit_log::each_after as each_audit_record;
pub use import::SledImport;
pub use salvage::Damaged;

use crate::error::{Error, Result, fail};
use crate::store::transaction::{Backend, Context, Entry, Scan, Transaction, Writer, keys};
use crate::store::{BackupPart, Observer, Signals, Store, StoreBackup, Topic};
use crate::sync::blocking;
use database::{Database, FORMAT};
use reader::Reader;
use witness::Witness;

#[derive(Clone)]
pub struct Files {
    /// The folder of the database.
    pub queue: PathBuf,
    pub witness: PathBuf,
    pub audit: PathBuf,
}

pub struct SledStore {
    reader: Reader,
    context: Arc<Context>,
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
        let context = Arc::new(Context::new(None));
        let writer = Writer::start({
            let (reader, context) = (reader.clone(), context.clone());
            move |changes| writer::serve(&reader, &context, audit_log, &changes)
        })?;
        Ok(Self { reader, context, writer, audit_path: audit.to_owned() })
    }

    /// Returns once all is on disk, and its files can be moved.
    pub async fn close(self) {
        self.writer.stop().await;
        self.reader.database().close();
    }

    /// For a few small entries, which take less time to read than a change of thread would.
    async fn read<T>(&self, read: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        let _open = self.reader.database().stay_open().await;
        read(&self.reader)
    }

    /// For any other reading, on a thread that may block.
    async fn scan<T: Send + 'static>(&self, scan: impl FnOnce(&Reader) -> Result<T> + Send + 'static) -> Result<T> {
        let reader = self.reader.clone();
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
}

#[async_trait]
impl Backend for SledStore {
    fn context(&self) -> &Context {
        &self.context
    }

    fn writer(&self) -> &Writer {
        &self.writer
    }

    fn check_accepting(&self) -> Result<()> {
        self.reader.database().check_space()
    }

    fn damaged(&self, cause: serde_json::Error) -> Error {
        self.reader.database().damaged(cause)
    }

    async fn bytes(&self, key: Vec<u8>) -> Result<Option<Vec<u8>>> {
        let may_be_large = key.starts_with(keys::SCHEDULE_ARGUMENTS);
        let read = move |reader: &Reader| reader.database().bytes(&key);
        if may_be_large { self.scan(read).await } else { self.read(read).await }
    }

    async fn entries(&self, scan: Scan) -> Result<Vec<Entry>> {
        self.read_or_scan(scan.limit, move |reader| reader.entries(scan)).await
    }
}

#[async_trait]
impl Store for SledStore {
    fn signals(&self) -> &Arc<Signals> {
        &self.context.signals
    }

    fn observe(&self, observer: Observer) {
        drop(self.context.observer.set(observer));
    }

    async fn check_space(&self) -> Result<()> {
        self.reader.database().check_space()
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
        let reader = self.reader.clone();
        let start = move |_: &mut Transaction| {
            let database = reader.database();
            database.start_compaction_if_due().map(|()| database.is_compacting())
        };
        if self.write(start).await? {
            done.raised().await;
        }
        Ok(())
    }

    async fn start_backup(&self) -> Result<StoreBackup> {
        let audit = self.audit_path.clone();
        let reader = self.reader.clone();
        let start = move |_: &mut Transaction| {
            Ok(StoreBackup {
                parts: Box::new(backup::Parts::start(&reader)?.map(|part| part.map(BackupPart::Sled))),
                audit: audit_log::as_it_stands(&audit)?,
                last_number: reader.totals()?.last_number,
            })
        };
        self.write(start).await
    }

    async fn flush(&self) {
        drop(self.write(|_| Ok(())).await);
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
