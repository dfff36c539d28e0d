//! Between commits: keeping the database small, and quick to open.

use super::{Database, Writing};
use crate::disk;
use crate::error::Result;
use crate::store::sled::compaction::{Compaction, SLACK_BYTES};
use crate::store::sled::replacement;
use crate::store::transaction::weight::MOST_OVERHEAD;
use crate::sync::Lock;

/// sled replays at each opening what was written since the last, so it is opened again after this much.
const CHECKPOINT_BYTES: u64 = 64 << 20;
/// Opening writes a snapshot, and nothing can be read until that has succeeded.
const CHECKPOINT_SPACE: u64 = 512 << 20;
const BYTES_BETWEEN_SIZE_CHECKS: u64 = 256 << 10;

impl Database {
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

    pub(super) fn abandon_compaction(&self, writing: &mut Writing) {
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
}
