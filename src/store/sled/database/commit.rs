//! Making a group of writes durable.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::{Database, Summary, Writing};
use crate::disk;
use crate::error::{Error, Result};
use crate::store::sled::backup::Overtaken;
use crate::store::sled::tree::Tree;
use crate::store::sled::witness::Witness;
use crate::store::sled::{keys, packing, spec_files};
use crate::store::transaction::Writes;
use crate::sync::Lock;

/// What a small commit may write, its audit included.
const COMMIT_SPACE: u64 = 1 << 20;
/// sled may write a whole node again for one key.
const SPACE_FOR_A_KEY: u64 = 1024;

fn size_of(writes: &Writes) -> u64 {
    writes.iter().map(|(key, value)| (key.len() + value.as_ref().map_or(0, Vec::len)) as u64).sum()
}

impl Database {
    /// Comes once the database has been found sound, and before the first commit.
    pub fn begin_writing(&self, summary: Summary, witness: Option<&Path>) -> Result<()> {
        let witness = witness.map(|path| Witness::start(path, summary.commits)).transpose()?;
        *self.writing.locked() = Writing { summary, witness, ..Writing::default() };
        self.spec_files.keep_only(|key| self.stored(key) != Ok(None));
        Ok(())
    }

    fn set_before(&self, before: Writes) {
        *self.before.write().unwrap_or_else(PoisonError::into_inner) = before;
    }

    /// For the one thread that writes. Commits keep what they overwrite for as long as the value lives.
    pub fn start_backup(&self) -> Result<Arc<Mutex<Overtaken>>> {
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
}
