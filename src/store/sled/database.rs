//! The sled database: opening it, reading it, and making a group of writes durable.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, Weak};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::backup::Overtaken;
use super::compaction::{Compaction, SLACK_BYTES};
use super::reserve::Reserve;
use super::spec_files::{self, SpecFiles};
use super::tree::Tree;
use super::witness::Witness;
use super::{keys, packing, replacement};
use crate::disk;
use crate::error::{Error, Result, fail};
use crate::store::transaction::Writes;
use crate::store::transaction::weight::MOST_OVERHEAD;
use crate::sync::Lock;

pub const FORMAT: u32 = 3;
/// sled replays at each opening what was written since the last, so it is opened again after this much.
const CHECKPOINT_BYTES: u64 = 64 << 20;
/// Opening writes a snapshot, and nothing can be read until that has succeeded.
const CHECKPOINT_SPACE: u64 = 512 << 20;
/// What a small commit may write, its audit included.
const COMMIT_SPACE: u64 = 1 << 20;
/// sled may write a whole node again for one key.
const SPACE_FOR_A_KEY: u64 = 1024;
const BYTES_BETWEEN_SIZE_CHECKS: u64 = 256 << 10;

/// Stored by each commit, about all the other entries.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub commits: u64,
    checksum: u64,
    pub bytes: u64,
}

/// What only the writing thread changes.
#[derive(Default)]
struct Writing {
    summary: Summary,
    witness: Option<Witness>,
    bytes_since_opening: u64,
    bytes_since_size_check: u64,
    compaction: Option<Compaction>,
    /// How many times the size of its entries the last compaction left it. The next must promise to do better.
    least_overhead: u64,
}

pub struct Database {
    path: PathBuf,
    tree: RwLock<Result<Tree>>,
    /// Held while the tree is opened again, so that Tokio's tasks can wait for that without blocking a thread.
    reopening: tokio::sync::RwLock<()>,
    /// What the keys of an unfinished or failed commit held before it. sled shows a write at once, so readers get
    /// these instead, and nobody acts on what the disk lacks.
    before: RwLock<Writes>,
    spec_files: SpecFiles,
    reserve: Reserve,
    writing: Mutex<Writing>,
    backups: Mutex<Vec<Weak<Mutex<Overtaken>>>>,
}

fn entry_checksum(key: &[u8], value: &[u8]) -> u64 {
    let mut hasher = crc32fast::Hasher::new_with_initial(key.len() as u32);
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().into()
}

impl Summary {
    fn add(&mut self, key: &[u8], value: &[u8]) {
        self.checksum = self.checksum.wrapping_add(entry_checksum(key, value));
        self.bytes += (key.len() + value.len()) as u64;
    }

    fn subtract(&mut self, key: &[u8], value: &[u8]) {
        self.checksum = self.checksum.wrapping_sub(entry_checksum(key, value));
        self.bytes = self.bytes.saturating_sub((key.len() + value.len()) as u64);
    }
}

fn size_of(writes: &Writes) -> u64 {
    writes.iter().map(|(key, value)| (key.len() + value.as_ref().map_or(0, Vec::len)) as u64).sum()
}

/// sled makes an unreadable log into an empty database; this file tells that from a new one.
fn declared_format(path: &Path) -> Option<u32> {
    std::fs::read_to_string(path.join("format")).ok()?.trim().parse().ok()
}

impl Database {
    pub fn exists(path: &Path) -> bool {
        path.join("db").exists() || declared_format(path).is_some()
    }

    /// As it is found, whatever it holds.
    pub fn open(path: &Path) -> Result<Self> {
        if let Some(found) = declared_format(path).filter(|found| *found > FORMAT) {
            return Err(fail!("store_too_new", path = path, found = found, known = FORMAT));
        }
        replacement::clear_draft(path)?;
        let reserve = Reserve::new(path);
        let tree = open_tree(path, &reserve)?;
        Ok(Self {
            path: path.to_owned(),
            tree: RwLock::new(Ok(tree)),
            reopening: tokio::sync::RwLock::default(),
            before: RwLock::default(),
            spec_files: SpecFiles::new(path),
            reserve,
            writing: Mutex::default(),
            backups: Mutex::default(),
        })
    }

    /// `None` for a database that is new.
    pub fn format(&self) -> Result<Option<u32>> {
        match (self.get::<u32>(keys::FORMAT)?, declared_format(&self.path)) {
            (Some(found), _) if found > FORMAT => {
                Err(fail!("store_too_new", path = &self.path, found = found, known = FORMAT))
            }
            (None, Some(_)) => Err(fail!("store_damaged-empty", path = &self.path)),
            (found, _) => Ok(found),
        }
    }

    /// From then on, earlier releases refuse the folder.
    pub fn declare_format(&self) -> Result<()> {
        if declared_format(&self.path) == Some(FORMAT) {
            return Ok(());
        }
        let marker = self.path.join("format");
        disk::replace_file(&marker, format!("{FORMAT}\n").as_bytes())
            .map_err(|cause| Error::of_own_file(&marker, &cause))
    }

    pub fn store_format(&self) -> Result<()> {
        self.commit(Writes::from([(keys::FORMAT.to_vec(), Some(FORMAT.to_string().into_bytes()))]))
    }

    pub fn stored_summary(&self) -> Result<Summary> {
        Ok(self.get(keys::SUMMARY)?.unwrap_or_default())
    }

    /// From reading every entry.
    pub fn measured_summary(&self) -> Result<Summary> {
        let mut summary = Summary { commits: self.stored_summary()?.commits, ..Summary::default() };
        let mut add = |key: &[u8], value: &[u8]| {
            if key != keys::SUMMARY {
                summary.add(key, value);
            }
        };
        self.with(|sled| packing::each_entry(sled, &mut add))?;
        Ok(summary)
    }

    /// Comes once the database has been found sound, and before the first commit.
    pub fn begin_writing(&self, summary: Summary, witness: Option<&Path>) -> Result<()> {
        let witness = witness.map(|path| Witness::start(path, summary.commits)).transpose()?;
        *self.writing.locked() = Writing { summary, witness, ..Writing::default() };
        self.spec_files.keep_only(|key| self.stored(key) != Ok(None));
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn with_tree<T>(&self, work: impl FnOnce(&Tree) -> Result<T>) -> Result<T> {
        work(self.tree.read().unwrap_or_else(PoisonError::into_inner).as_ref().map_err(Error::clone)?)
    }

    pub(super) fn with<T>(&self, work: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T> {
        self.with_tree(|tree| tree.with(work))
    }

    pub fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes).map_err(|cause| self.damaged(cause))
    }

    pub fn damaged(&self, cause: serde_json::Error) -> Error {
        fail!("store_damaged", path = &self.path, cause = cause.to_string())
    }

    fn before(&self) -> RwLockReadGuard<'_, Writes> {
        self.before.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_before(&self, before: Writes) {
        *self.before.write().unwrap_or_else(PoisonError::into_inner) = before;
    }

    fn stored(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.before().get(key) {
            Some(earlier) => Ok(earlier.clone()),
            None => self.with(|sled| packing::get(sled, key)),
        }
    }

    /// For as long as the value is kept, no reading waits for a reopening.
    pub async fn stay_open(&self) -> impl Sized + '_ {
        self.reopening.read().await
    }

    pub fn is_in_a_file(&self, key: &[u8]) -> Result<bool> {
        Ok(self.stored(key)?.is_some_and(|value| spec_files::is_pointer(&value)))
    }

    pub fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.stored(key)? {
            Some(pointer) if spec_files::is_pointer(&pointer) => match self.spec_files.read(key, &pointer) {
                // It was removed between the two readings.
                Err(_) if self.stored(key)?.is_none() => Ok(None),
                value => value.map(Some),
            },
            stored => Ok(stored),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.bytes(key)?.map(|bytes| self.decode(&bytes)).transpose()
    }

    pub fn keys(&self, range: Range<Vec<u8>>, backward: bool, limit: usize) -> Result<Vec<Vec<u8>>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let before = self.before();
        let mut found: Vec<_> = self.with(|sled| {
            let keys = packing::keys(sled, &range, backward);
            keys.filter(|key| !key.as_ref().is_ok_and(|key| before.contains_key(key))).take(limit).collect()
        })?;
        found.extend(before.range(range).filter(|(_, value)| value.is_some()).map(|(key, _)| key.clone()));
        found.sort_by(|left, right| if backward { right.cmp(left) } else { left.cmp(right) });
        found.truncate(limit);
        Ok(found)
    }

    /// For keys that are not packed, until `visit` gives false. It also sees a commit that is under way.
    pub fn each_backward(
        &self,
        range: Range<Vec<u8>>,
        limit: usize,
        mut visit: impl FnMut(sled::IVec) -> Result<bool>,
    ) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        self.with(|sled| {
            for value in sled.range(range).values().rev().take(limit) {
                match visit(value?) {
                    Ok(true) => {}
                    outcome => return Ok(outcome.map(drop)),
                }
            }
            Ok(Ok(()))
        })?
    }

    /// For the one thread that writes. Commits keep what they overwrite for as long as the value lives.
    pub(super) fn start_backup(&self) -> Result<Arc<Mutex<Overtaken>>> {
        self.repair()?;
        let overtaken = Arc::default();
        let mut backups = self.backups.locked();
        backups.retain(|backup| backup.strong_count() > 0);
        backups.push(Arc::downgrade(&overtaken));
        Ok(overtaken)
    }

    pub fn check_space(&self) -> Result<()> {
        disk::check_space(&self.path, disk::LOW_BYTES)
    }

    /// Before a commit and its audit: mends what a failed one left, and finds space even on a full disk.
    pub fn prepare(&self, writes: &Writes) -> Result<()> {
        self.repair()?;
        let needed = COMMIT_SPACE + 4 * size_of(writes) + SPACE_FOR_A_KEY * writes.len() as u64;
        self.reserve.make_space(needed);
        Ok(())
    }

    /// For the one thread that writes.
    pub fn commit(&self, mut writes: Writes) -> Result<()> {
        if writes.is_empty() {
            return Ok(());
        }
        let mut writing = self.writing.locked();
        let mut summary = Summary { commits: writing.summary.commits + 1, ..writing.summary };
        let mut before = Writes::new();
        let mut unused_files = Vec::new();
        for (key, value) in &mut writes {
            let earlier = self.with(|sled| packing::get(sled, key))?;
            if let Some(value) = value {
                self.move_to_file_if_large(key, value, earlier.as_ref())?;
                summary.add(key, value);
            }
            if let Some(earlier) = &earlier {
                summary.subtract(key, earlier);
                if spec_files::is_pointer(earlier) && value.is_none() {
                    unused_files.push(key.clone());
                }
            }
            before.insert(key.clone(), earlier);
        }
        before.insert(keys::SUMMARY.to_vec(), self.stored(keys::SUMMARY)?);
        writes.insert(keys::SUMMARY.to_vec(), Some(serde_json::to_vec(&summary).map_err(Error::internal)?));

        self.set_before(before);
        self.write(&writes, &mut writing).inspect_err(|error| tracing::error!(%error, "commit failed"))?;
        writing.summary = summary;
        if let Some(Err(error)) = writing.witness.as_ref().map(|witness| witness.write(summary.commits)) {
            tracing::error!(%error, "the witness is behind");
        }
        self.set_before(Writes::new());
        for key in unused_files.iter() {
            self.spec_files.remove(key);
        }
        Ok(())
    }

    fn move_to_file_if_large(&self, key: &[u8], value: &mut Vec<u8>, earlier: Option<&Vec<u8>>) -> Result<()> {
        let Some(pointer) = spec_files::pointer_for(key, value) else { return Ok(()) };
        if earlier != Some(&pointer) {
            self.spec_files.write(key, value)?;
        }
        *value = pointer;
        Ok(())
    }

    /// A failed commit may have reached the disk all the same; it was refused, so it is undone.
    fn repair(&self) -> Result<()> {
        let undo = self.before().clone();
        if !undo.is_empty() || self.with_tree(|_| Ok(())).is_err() {
            let mut writing = self.writing.locked();
            self.reserve.make_space(disk::LOW_BYTES);
            disk::check_space(&self.path, COMMIT_SPACE)?;
            self.reopen(&mut writing, || Ok(()))?;
            self.write(&undo, &mut writing)?;
            self.set_before(Writes::new());
        }
        Ok(())
    }

    fn write(&self, writes: &Writes, writing: &mut Writing) -> Result<()> {
        let batch = self.with(|sled| packing::batch(sled, writes))?;
        if writing.compaction.as_ref().is_some_and(|compaction| compaction.follow(batch.clone()).is_err()) {
            self.abandon_compaction(writing);
        }
        for backup in self.backups.locked().iter().filter_map(Weak::upgrade) {
            let mut backup = backup.locked();
            self.with(|sled| writes.keys().try_for_each(|key| backup.keep(sled, key)))?;
        }
        self.with(|sled| sled.apply_batch(batch))?;
        self.with_tree(Tree::sync)?;
        writing.bytes_since_opening += size_of(writes);
        writing.bytes_since_size_check += size_of(writes);
        Ok(())
    }

    /// After a failed write sled refuses everything until it is opened again.
    fn reopen(&self, writing: &mut Writing, while_closed: impl FnOnce() -> Result<()>) -> Result<()> {
        let _reopening = self.reopening.blocking_write();
        let mut slot = self.tree.write().unwrap_or_else(PoisonError::into_inner);
        if let Ok(tree) = std::mem::replace(&mut *slot, Err(fail!("disk_full-data", path = &self.path))) {
            tree.close();
        }
        let due = writing.summary.commits;
        *slot = while_closed().and_then(|()| open_tree(&self.path, &self.reserve)).and_then(|tree| {
            let stored = tree.with(|sled| sled.get(keys::SUMMARY))?;
            let found = stored.map_or(Ok(Summary::default()), |bytes| self.decode(&bytes))?.commits;
            if found < due {
                tree.close();
                return Err(fail!("store_damaged-behind", path = &self.path, found = found, due = due));
            }
            Ok(tree)
        });
        writing.bytes_since_opening = 0;
        slot.as_ref().map(drop).map_err(Error::clone)
    }

    pub fn is_compacting(&self) -> bool {
        self.writing.locked().compaction.is_some()
    }

    /// For the one thread that writes. `maintain` then does the work.
    pub fn start_compaction_if_due(&self) -> Result<()> {
        let mut writing = self.writing.locked();
        writing.bytes_since_size_check = 0;
        let live = writing.summary.bytes;
        let taken = self.with_tree(|tree| Ok(tree.bytes_on_disk()))?;
        let is_due = taken > SLACK_BYTES + live * MOST_OVERHEAD.max(2 * writing.least_overhead);
        if is_due && writing.compaction.is_none() {
            let needed = SLACK_BYTES + live * MOST_OVERHEAD;
            self.reserve.make_space(needed);
            if disk::free_bytes(&self.path) >= needed {
                writing.compaction = Some(Compaction::start(&self.path)?);
            }
        }
        Ok(())
    }

    fn abandon_compaction(&self, writing: &mut Writing) {
        writing.compaction = None;
        drop(replacement::clear_draft(&self.path));
    }

    fn continue_compaction(&self, mut compaction: Compaction, writing: &mut Writing) -> Result<()> {
        if !self.with_tree(|tree| compaction.step(tree))? {
            writing.compaction = Some(compaction);
            return Ok(());
        }
        compaction.finish()?;
        self.reopen(writing, || replacement::install_draft(&self.path))?;
        let taken = self.with_tree(|tree| Ok(tree.bytes_on_disk()))?;
        writing.least_overhead = taken.saturating_sub(SLACK_BYTES) / writing.summary.bytes.max(1);
        Ok(())
    }

    /// For the one thread that writes, between commits: a step of the compaction, or a checkpoint.
    pub fn maintain(&self) -> Result<()> {
        if self.writing.locked().bytes_since_size_check > BYTES_BETWEEN_SIZE_CHECKS {
            self.start_compaction_if_due()?;
        }
        let mut writing = self.writing.locked();
        if !self.before().is_empty() {
            self.abandon_compaction(&mut writing);
        } else if let Some(compaction) = writing.compaction.take() {
            self.continue_compaction(compaction, &mut writing)
                .inspect_err(|_| self.abandon_compaction(&mut writing))?;
        } else if writing.bytes_since_opening > CHECKPOINT_BYTES && disk::free_bytes(&self.path) >= CHECKPOINT_SPACE {
            self.reopen(&mut writing, || Ok(()))?;
        } else {
            self.reserve.refill();
        }
        Ok(())
    }

    /// Returns once its files can be moved or opened again. Nothing can be read afterwards.
    pub fn close(&self) {
        let mut slot = self.tree.write().unwrap_or_else(PoisonError::into_inner);
        if let Ok(tree) = std::mem::replace(&mut *slot, Err(fail!("store_damaged-stopped"))) {
            tree.close();
        }
    }
}

fn open_tree(path: &Path, reserve: &Reserve) -> Result<Tree> {
    reserve.make_space(disk::LOW_BYTES);
    replacement::finish(path)?;
    Tree::open(path)
}
