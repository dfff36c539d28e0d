//! One open sled tree, with what sled leaves to its user: syncing, closing, and cleaning up after a crash.

use std::fs::File;
use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::replacement;
use crate::error::{Error, Result, fail};
use crate::platform;
use crate::sync::Lock;

const CACHE_BYTES: u64 = 8 << 20;
const SLOW_FLUSH: Duration = Duration::from_secs(1);

pub struct Tree {
    path: PathBuf,
    sled: Arc<sled::Db>,
    file: File,
    flush_began: Arc<Mutex<Option<Instant>>>,
}

/// When a batch cannot be written, sled may forget to wake the flush that waits for it. Another flush wakes it.
fn wake_stuck_flushes(sled: Weak<sled::Db>, flush_began: Arc<Mutex<Option<Instant>>>) {
    while sled.strong_count() > 0 {
        std::thread::sleep(SLOW_FLUSH);
        let is_slow = flush_began.locked().is_some_and(|began| began.elapsed() > SLOW_FLUSH);
        if is_slow && let Some(sled) = sled.upgrade() {
            // In the background, since on a slow disk this one waits too, and can be forgotten in its turn.
            drop(std::thread::Builder::new().spawn(move || sled.flush()));
        }
    }
}

/// sled panics on some damage.
fn guarded<T>(path: &Path, work: impl FnOnce() -> sled::Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(cause)))
            if !matches!(cause.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidData) =>
        {
            Err(Error::of_own_file(path, &cause))
        }
        Ok(Err(cause)) => Err(fail!("store_damaged", path = path, cause = cause.to_string())),
        Err(_) => Err(fail!("store_damaged-empty", path = path)),
    }
}

impl Tree {
    pub fn open(path: &Path) -> Result<Self> {
        // sled takes a snapshot that it had not finished for its newest, and calls the database corrupt.
        for snapshot in replacement::snapshots(path) {
            if snapshot.extension() == Some("generating".as_ref()) {
                drop(std::fs::remove_file(snapshot));
            }
        }
        // sled writes its settings before it makes the database, and calls half of them corrupt too.
        if !path.join("db").exists() {
            drop(std::fs::remove_file(path.join("conf")));
        }
        let config = sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let sled = Arc::new(guarded(path, || config.open())?);
        // Windows syncs only through a handle that may write.
        let file = File::options().read(true).write(true).open(path.join("db"));
        let file = file.map_err(|cause| Error::of_own_file(path, &cause))?;
        let tree = Self { path: path.to_owned(), sled, file, flush_began: Arc::default() };
        let sled = Arc::downgrade(&tree.sled);
        let flush_began = tree.flush_began.clone();
        std::thread::Builder::new().spawn(|| wake_stuck_flushes(sled, flush_began)).map_err(Error::internal)?;
        Ok(tree)
    }

    pub fn with<T>(&self, work: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T> {
        guarded(&self.path, || work(&self.sled))
    }

    pub fn sync(&self) -> Result<()> {
        self.with(|sled| {
            *self.flush_began.locked() = Some(Instant::now());
            let flushed = sled.flush();
            *self.flush_began.locked() = None;
            flushed?;
            // On Linux sled's flush stops short of the disk.
            Ok(self.file.sync_data()?)
        })
    }

    pub fn bytes_on_disk(&self) -> u64 {
        let blobs = self.path.join("blobs").read_dir().into_iter().flatten().flatten();
        let files = blobs.map(|blob| blob.metadata()).chain([self.file.metadata()]);
        files.flatten().map(|file| platform::allocated_bytes(&file)).sum()
    }

    /// Returns once the files can be opened again.
    pub fn close(self) {
        drop(self.sled);
        // sled's own threads may hold its lock a moment longer.
        drop(self.file.lock().and_then(|()| self.file.unlock()));
    }
}
