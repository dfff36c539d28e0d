//! The queue on disk. No sled type leaves this module.

mod audit_log;
mod changes;
mod compaction;
mod counts;
mod database;
mod documents;
mod history;
mod integrity;
mod keys;
mod migration;
mod once;
mod packing;
mod reader;
mod replacement;
mod reserve;
mod rooms;
mod salvage;
mod schedules;
mod signals;
mod spec_files;
mod stages;
mod tree;
mod witness;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use audit_log::{Head, each_after as each_audit_record, verify as verify_audit};
pub use changes::{Claim, Submission, Totals, weight};
pub use documents::AnyDocument;
pub use history::Archived;
pub use keys::Scope;
pub use reader::{Found, Page, Reader};
pub use rooms::Visit;
pub use salvage::Damaged;
pub use schedules::Arguments;
pub use signals::{Listener, Signals, Topic};

use crate::error::{Result, fail};
use crate::model::documents::Tunnel;
use database::{Database, FORMAT};
use witness::Witness;
use writer::{Observer, Shared, Writer};

#[derive(Clone)]
pub struct Files {
    /// The folder of the database.
    pub queue: PathBuf,
    pub witness: PathBuf,
    pub audit: PathBuf,
}

pub struct Store {
    shared: Arc<Shared>,
    writer: Writer,
    pub signals: Arc<Signals>,
    pub audit_path: PathBuf,
}

impl std::ops::Deref for Store {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.shared.reader
    }
}

impl Store {
    /// Refuses a store that has lost any commit, since its finished jobs would run again.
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

    /// Returns once every change that was asked for before has been committed or refused.
    pub async fn flush(&self) {
        drop(self.writer.write(|_| Ok(())).await);
    }

    fn start(reader: Reader, audit: &Path) -> Result<Self> {
        let head = reader.database().get(keys::AUDIT)?.unwrap_or_default();
        let last_lines = reader.database().get(keys::AUDIT_LINES)?.unwrap_or_default();
        let audit_log = audit_log::AuditLog::new(audit.to_owned(), head, last_lines);
        let signals = Arc::<Signals>::default();
        let shared = Arc::new(Shared {
            reader,
            signals: signals.clone(),
            observer: Default::default(),
            room_capacity: u64::MAX.into(),
        });
        Ok(Self { writer: Writer::start(shared.clone(), audit_log)?, shared, signals, audit_path: audit.to_owned() })
    }

    /// Returns once all is on disk, and its files can be moved.
    pub async fn close(self) {
        self.writer.stop().await;
        self.shared.reader.database().close();
    }

    /// The observer hears of each commit before its answers are given.
    pub fn observe(&self, observer: Observer) {
        drop(self.shared.observer.set(observer));
    }

    /// Returns if the thread that writes has died. Only a new daemon can then go on.
    pub async fn writer_stopped(&self) {
        self.writer.stopped.cancelled().await;
    }

    pub fn set_room_capacity(&self, posts: usize) {
        self.shared.room_capacity.store(posts as u64, std::sync::atomic::Ordering::Relaxed);
    }

    /// Through the writer, which has then written every line that the head counts.
    pub async fn audit_head(&self) -> Result<Head> {
        self.writer.write(|transaction| Ok(transaction.get(keys::AUDIT)?.unwrap_or_default())).await
    }

    /// Whether new work may be taken or started.
    pub fn check_room(&self) -> Result<()> {
        self.database().check_room()
    }

    /// Whether it can be read and written, and has room.
    pub fn check_health(&self) -> Result<()> {
        if self.writer.stopped.is_cancelled() {
            return Err(fail!("store_damaged-stopped"));
        }
        let audit = std::fs::File::options().append(true).open(&self.audit_path);
        if let Some(cause) = audit.err().filter(|cause| cause.kind() != std::io::ErrorKind::NotFound) {
            return Err(fail!("storage-audit", path = &self.audit_path, cause = &cause));
        }
        self.totals().and(self.check_room())
    }

    /// Gives the space of what has been removed back to the disk, if that is worth it. Other calls go on meanwhile.
    pub async fn reclaim_space(&self) -> Result<()> {
        let mut done = self.signals.listen(Topic::Compacted);
        let start = |transaction: &mut writer::Transaction| {
            let database = transaction.shared.reader.database();
            database.start_compaction_if_due().map(|()| database.is_compacting())
        };
        if self.writer.write(start).await? {
            done.raised().await;
        }
        Ok(())
    }

    /// An unfinished job, a schedule that will run again, or a tunnel.
    pub fn has_work_ahead(&self) -> Result<bool> {
        let has_tunnels = !self.document_names::<Tunnel>()?.is_empty();
        Ok(self.totals()?.unfinished > 0 || !self.next_runs(1)?.is_empty() || has_tunnels)
    }
}
