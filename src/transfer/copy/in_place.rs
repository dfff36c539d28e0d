//! One file, straight to its own name: for gateways, drop boxes and mounted files.

use super::Copy;
use super::comparison::KnownDigests;
use crate::error::{Result, fail};
use crate::fs::{Access, FileKind};
use crate::i18n::msg;
use crate::model::attempt::Verified;
use crate::transfer::journal::CopiedFile;

impl Copy<'_> {
    pub(super) async fn file_in_place(&self) -> Result<()> {
        let meta = self.item.meta;
        let begun = self.pass.past.begun.get(&self.key);
        if let Some(begun) = begun {
            if begun.offset == meta.size && self.item.existing.is_none() {
                return Err(fail!("outcome_unknown-taken", side = self.to.side(), path = &self.destination));
            }
            self.pass.tally.warn(msg!("warning-written_again", side = self.to.side(), path = &self.destination));
        } else if let Some(verified) = self.is_there_already().await? {
            self.pass.tally.skipped(Some(verified));
            self.skip(meta.size);
            return Ok(());
        }
        // Nothing is ever written through a link.
        if self.item.existing.is_some_and(|old| old.kind == FileKind::Link) {
            self.to.remove(&self.destination, FileKind::Link).await?;
        }
        let mode = meta.mode & 0o777;
        // Gateways may not know how to refuse a name that is taken, and the plan has looked.
        let must_be_new = !self.may_replace() && self.to.is_safe_to_open();
        let access = if must_be_new { Access::Create { mode } } else { Access::Overwrite { mode } };
        self.begin(&meta, false).await?;
        let files = self.open_both(&self.destination, access, meta.size).await?;
        let written = async {
            let changed = || fail!("source_changed", side = self.from.side(), path = &self.source);
            self.send(&files, 0..meta.size, &[]).await?.ok_or_else(changed)?;
            let found = self.from.stat(&self.source, false).await?;
            let goes_on = meta.size == 0 && !files.reader.read_at(0, 1).await?.is_empty();
            if goes_on || found.is_some_and(|found| found.version() != meta.version()) {
                return Err(changed());
            }
            let verified = self.verify_before_closing().await?;
            let (closed, kept_attributes) = files.writer.hand_over(self.attributes(&meta)).await?;
            if closed.is_some_and(|closed| closed.size != meta.size) {
                return Err(fail!("verify_failed-in_place", side = self.to.side(), path = &self.destination));
            } else if !kept_attributes {
                self.pass.tally.warn(msg!("warning-attributes", side = self.to.side()));
            }
            let modified = closed.map_or(meta.modified, |closed| closed.modified);
            Ok(CopiedFile { version: meta.version(), modified, verified: Some(verified), resumed: 0, reused: 0 })
        };
        let left_in_part = |_: &_| self.pass.tally.warn(msg!("warning-partly_written", path = &self.destination));
        self.note_copied(written.await.inspect_err(left_in_part)?, true).await
    }

    /// Source and destination may even be one file, which emptying would destroy.
    async fn is_there_already(&self) -> Result<Option<Verified>> {
        let (size, modified, _) = self.item.meta.version();
        let looks_same = self
            .item
            .existing
            .is_some_and(|old| (old.kind, old.size, old.modified) == (FileKind::File, size, modified));
        let is_one_path = self.source == self.destination && self.from.machine() == self.to.machine();
        if looks_same && (is_one_path || (self.from.is_safe_to_open() && self.to.is_safe_to_open())) {
            return self.compare(&self.destination, KnownDigests::default()).await;
        }
        Ok(None)
    }

    /// Reading it back would open and close it, on which a drop box acts.
    async fn verify_before_closing(&self) -> Result<Verified> {
        if !self.pass.transfer.verify {
            return Ok(Verified::Size);
        }
        let Some(digest) = self.pass.unless_stopped(self.to.digest(&self.destination)).await? else {
            self.pass.tally.warn(msg!("warning-unverified_in_place", side = self.to.side()));
            return Ok(Verified::Size);
        };
        match self.pass.unless_stopped(self.digest(self.from, &self.source)).await? {
            (source, verified) if source == digest => Ok(verified),
            _ => Err(fail!("verify_failed-in_place", side = self.to.side(), path = &self.destination)),
        }
    }
}
