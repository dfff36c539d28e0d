//! The sled database: opening it, reading it, and making a group of writes durable.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use serde::de::DeserializeOwned;

use super::{keys, packing};
use crate::error::{Error, Result, fail};

pub const FORMAT: u32 = 2;
const CACHE_BYTES: u64 = 8 << 20;
/// Kept free, so that jobs that were accepted can still record their end.
const RESERVE_BYTES: u64 = 8 << 20;

/// sled replays at each opening what was written since the last, so it is opened again after this much.
const CHECKPOINT_BYTES: usize = 64 << 20;
/// Opening writes a snapshot, and nothing can be read until that has succeeded.
const CHECKPOINT_ROOM: u64 = 512 << 20;

/// `None` removes the key.
pub type Writes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

struct Open {
    tree: sled::Db,
    file: File,
    written: AtomicUsize,
}

pub struct Database {
    path: PathBuf,
    open: RwLock<Result<Open>>,
    /// What the keys of an unfinished or failed commit held before it. sled shows a write at once, so readers get
    /// these instead, and nobody acts on what the disk lacks.
    before: RwLock<Writes>,
}

impl Database {
    /// Also gives the format that it is in.
    pub fn open(path: &Path) -> Result<(Self, u32)> {
        let existed = path.join("db").metadata().is_ok_and(|file| file.len() > 0);
        // sled makes an unreadable log into an empty database; the marker tells that from a new one.
        let marker = path.join("format");
        let declared = std::fs::read_to_string(&marker).ok().and_then(|text| text.trim().parse::<u32>().ok());
        let too_new = |found| fail!("store_too_new", path = path, found = found, known = FORMAT);
        if let Some(found) = declared.filter(|found| *found > FORMAT) {
            return Err(too_new(found));
        }
        if declared.is_some() && !existed {
            return Err(fail!("store_damaged-empty", path = path));
        }
        let database = Self { path: path.to_owned(), open: RwLock::new(Ok(open(path)?)), before: RwLock::default() };
        match (database.get::<u32>(keys::FORMAT)?, declared) {
            (Some(found), _) if found > FORMAT => Err(too_new(found)),
            (None, Some(_)) => Err(fail!("store_damaged-empty", path = path)),
            (Some(FORMAT), Some(FORMAT)) => Ok((database, FORMAT)),
            (Some(FORMAT) | None, _) => database.declare_current().map(|()| (database, FORMAT)),
            (Some(earlier), _) => Ok((database, earlier)),
        }
    }

    pub fn declare_current(&self) -> Result<()> {
        self.commit(&Writes::from([(keys::FORMAT.to_vec(), Some(FORMAT.to_string().into_bytes()))]))?;
        let marker = self.path.join("format");
        std::fs::write(&marker, format!("{FORMAT}\n")).map_err(|cause| Error::of_own_file(&marker, &cause))
    }

    fn with<T>(&self, work: impl FnOnce(&Open) -> sled::Result<T>) -> Result<T> {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        work(open.as_ref().map_err(Error::clone)?).map_err(|cause| translate(&self.path, cause))
    }

    pub fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes)
            .map_err(|cause| fail!("store_damaged", path = &self.path, cause = cause.to_string()))
    }

    fn before(&self) -> RwLockReadGuard<'_, Writes> {
        self.before.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_before(&self, before: Writes) {
        *self.before.write().unwrap_or_else(PoisonError::into_inner) = before;
    }

    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        match self.before().get(key) {
            Some(earlier) => earlier.as_ref().map(|bytes| self.decode(bytes)).transpose(),
            None => self.with(|open| packing::get(&open.tree, key))?.map(|bytes| self.decode(&bytes)).transpose(),
        }
    }

    pub fn keys(&self, range: Range<Vec<u8>>, backward: bool, limit: usize) -> Result<Vec<Vec<u8>>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let before = self.before();
        let mut found: Vec<_> = self.with(|open| {
            let keys = packing::keys(&open.tree, &range, backward);
            keys.filter(|key| !key.as_ref().is_ok_and(|key| before.contains_key(key))).take(limit).collect()
        })?;
        found.extend(before.range(range).filter(|(_, value)| value.is_some()).map(|(key, _)| key.clone()));
        found.sort_by(|left, right| if backward { right.cmp(left) } else { left.cmp(right) });
        found.truncate(limit);
        Ok(found)
    }

    fn lacks(&self, bytes: u64) -> bool {
        rustix::fs::statvfs(&self.path)
            .is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < bytes)
    }

    pub fn check_room(&self) -> Result<()> {
        if self.lacks(RESERVE_BYTES) { Err(fail!("disk_full-data", path = &self.path)) } else { Ok(()) }
    }

    /// For the one thread that writes, between commits. It bounds the time of the next start.
    pub fn checkpoint_if_due(&self) -> Result<()> {
        let is_due = self.with(|open| Ok(open.written.load(Relaxed) > CHECKPOINT_BYTES))?;
        if is_due && !self.lacks(CHECKPOINT_ROOM) { self.reopen() } else { Ok(()) }
    }

    /// For the one thread that writes.
    pub fn commit(&self, writes: &Writes) -> Result<()> {
        self.repair()?;
        if writes.is_empty() {
            return Ok(());
        }
        let held = |open: &Open, key: &Vec<u8>| Ok((key.clone(), packing::get(&open.tree, key)?));
        self.set_before(self.with(|open| writes.keys().map(|key| held(open, key)).collect())?);
        self.write(writes).inspect_err(|error| tracing::error!(%error, "commit failed"))?;
        self.set_before(Writes::new());
        Ok(())
    }

    /// A failed commit may have reached the disk all the same; it was refused, so it is undone.
    fn repair(&self) -> Result<()> {
        let undo = self.before().clone();
        if !undo.is_empty() || self.with(|_| Ok(())).is_err() {
            self.reopen()?;
            self.write(&undo)?;
            self.set_before(Writes::new());
        }
        Ok(())
    }

    fn write(&self, writes: &Writes) -> Result<()> {
        self.with(|open| {
            open.tree.apply_batch(packing::batch(&open.tree, writes)?)?;
            open.tree.flush()?;
            let bytes = writes.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, Vec::len));
            open.written.fetch_add(bytes.sum(), Relaxed);
            // On Linux sled's flush stops short of the disk.
            Ok(open.file.sync_data()?)
        })
    }

    /// After a failed write sled refuses everything until it is opened again, which needs room.
    fn reopen(&self) -> Result<()> {
        self.check_room()?;
        let mut slot = self.open.write().unwrap_or_else(PoisonError::into_inner);
        if let Ok(Open { tree, file, .. }) =
            std::mem::replace(&mut *slot, Err(fail!("disk_full-data", path = &self.path)))
        {
            drop(tree);
            // sled's own threads may hold its lock a moment longer.
            drop(file.lock().and_then(|()| file.unlock()));
        }
        *slot = open(&self.path);
        slot.as_ref().map(drop).map_err(Error::clone)
    }
}

fn open(path: &Path) -> Result<Open> {
    let config = sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
    let tree = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| config.open()))
        .map_err(|_| fail!("store_damaged-empty", path = path))?
        .map_err(|cause| translate(path, cause))?;
    let file = File::open(path.join("db")).map_err(|cause| Error::of_own_file(path, &cause))?;
    Ok(Open { tree, file, written: 0.into() })
}

fn translate(path: &Path, cause: sled::Error) -> Error {
    match cause {
        sled::Error::Io(cause) if !matches!(cause.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidData) => {
            Error::of_own_file(path, &cause)
        }
        other => fail!("store_damaged", path = path, cause = other.to_string()),
    }
}
