//! Giving disk space back, which sled never does: the live entries are copied to a new database, a few at a time.

use std::path::{Path, PathBuf};

use super::replacement;
use super::tree::Tree;
use crate::error::Result;

pub const SLACK_BYTES: u64 = 2 << 20;
const ENTRIES_IN_A_STEP: usize = 500;

pub struct Compaction {
    folder: PathBuf,
    copy: Tree,
    /// The first key that has not been copied.
    next: Vec<u8>,
}

impl Compaction {
    pub fn start(queue: &Path) -> Result<Self> {
        let folder = replacement::clear_draft(queue)?;
        Ok(Self { copy: Tree::open(&folder)?, folder, next: Vec::new() })
    }

    /// Keeps the copy up to date with a commit that was made meanwhile.
    pub fn follow(&self, batch: sled::Batch) -> Result<()> {
        self.copy.with(|copy| copy.apply_batch(batch))
    }

    /// Returns whether all has been copied.
    pub fn step(&mut self, source: &Tree) -> Result<bool> {
        let entries: Vec<_> = source.with(|source| source.range(&self.next[..]..).take(ENTRIES_IN_A_STEP).collect())?;
        let Some((last, _)) = entries.last() else { return Ok(true) };
        self.next = [last.as_ref(), &[0]].concat();
        self.copy.with(|copy| entries.into_iter().try_for_each(|(key, value)| copy.insert(key, value).map(drop)))?;
        Ok(false)
    }

    /// Leaves the copy on disk, with a snapshot, so that readers wait only a moment for it to open in its new place.
    pub fn finish(self) -> Result<()> {
        self.copy.sync()?;
        self.copy.close();
        let reopened = Tree::open(&self.folder)?;
        reopened.sync()?;
        reopened.close();
        Ok(())
    }
}
