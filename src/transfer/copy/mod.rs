//! One file, from its source to a temporary name, checked, and then to its own.

mod chunks;
mod comparison;
mod delta;
mod in_place;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sha2::{Digest as _, Sha256};
use typed_path::UnixPathBuf;

use super::interrupts;
use super::journal::{CopiedFile, Key};
use super::pass::Pass;
use super::plan::Item;
use crate::error::{Code, Error, Result, fail};
use crate::fs::{self, Access, Attributes, Closed, FileKind, Filesystem, Meta};
use crate::i18n::{Value, msg};
use crate::model::attempt::Verified;
use chunks::OpenFiles;
use comparison::KnownDigests;
use delta::Remainder;

const TRIES: usize = 3;
/// For files that misstate their size, as those of /proc do.
const LARGEST_UNSIZED: usize = 16 << 20;

pub struct Copy<'a> {
    pass: &'a Pass<'a>,
    item: &'a Item,
    from: &'a (dyn Filesystem + 'static),
    to: &'a (dyn Filesystem + 'static),
    source: UnixPathBuf,
    destination: UnixPathBuf,
    temporary: UnixPathBuf,
    key: Key,
    /// What this try has added to the progress.
    counted: AtomicU64,
    /// The source went away once it had been read, so the temporary file is all that is left of it.
    is_only_copy: AtomicBool,
}

/// The temporary file as it was closed, if all went through, and the source as it stood then.
struct Written {
    closed: Option<Closed>,
    length: u64,
    source: Meta,
    digests: KnownDigests,
    /// How many bytes came from the file that it replaces.
    reused: u64,
}

impl<'a> Copy<'a> {
    pub fn new(pass: &'a Pass<'a>, item: &'a Item) -> Self {
        let root = &pass.plan.roots[item.root];
        let destination = pass.plan.destination(item);
        let key = pass.journal.key(&destination);
        let temporary = pass.journal.temporary(destination.parent().unwrap_or(&destination), key);
        let from = &*root.from.files;
        let to = &*root.to.files;
        Self {
            pass,
            item,
            from,
            to,
            source: pass.plan.source(item),
            destination,
            temporary,
            key,
            counted: 0.into(),
            is_only_copy: false.into(),
        }
    }

    /// What another node began gets this node's name for it, so that a late rename of that node's finds nothing.
    async fn take_over(&self) -> Result<()> {
        let earlier = self.pass.past.begun.get(&self.key).into_iter().flat_map(|begun| &begun.temporaries);
        for path in earlier.filter(|path| **path != self.temporary) {
            match self.to.rename(path, &self.temporary, true).await {
                Err(error) if interrupts(&error) => return Err(error),
                Err(_) => drop(self.to.remove(path, FileKind::File).await),
                Ok(_) => {}
            }
        }
        Ok(())
    }

    pub async fn run(self) -> Result<()> {
        self.take_over().await?;
        let outcome = if self.item.meta.kind == FileKind::Link {
            self.link().await
        } else if self.is_in_place() {
            Box::pin(self.file_in_place()).await
        } else {
            self.file().await
        };
        if outcome.as_ref().is_err_and(|error| !interrupts(error)) {
            if self.is_only_copy.load(Relaxed) {
                self.pass.tally.warn(msg!("warning-only_copy", path = &self.source, copy = &self.temporary));
                self.pass.journal.discarded(self.key).await?;
            } else if self.is_in_place() {
                self.pass.journal.discarded(self.key).await?;
            } else {
                self.discard().await?;
            }
            self.pass
                .flow
                .adjust(|progress| progress.bytes += self.item.meta.size.saturating_sub(self.counted.load(Relaxed)));
        }
        let outcome = match (outcome, self.pass.poll) {
            (Err(error), Some(poll)) if error.code() == Code::SourceChanged => {
                poll.leave_for_later();
                Ok(())
            }
            (outcome, _) => outcome,
        };
        self.pass.tally.note(&self.source, outcome.map_err(|error| self.under_own_name(error)))?;
        self.pass.flow.adjust(|progress| progress.files += 1);
        Ok(())
    }

    fn is_in_place(&self) -> bool {
        self.pass.transfer.in_place || self.to.writes_in_place()
    }

    fn under_own_name(&self, mut error: Error) -> Error {
        let is_about_temporary = error.rename_path(&self.temporary, &self.destination);
        let is_refusal = matches!(error.code(), Code::NotFound | Code::FileError)
            || (error.code() == Code::PermissionDenied && self.item.existing.is_some());
        if is_about_temporary && is_refusal { self.suggesting_in_place(error) } else { error }
    }

    fn suggesting_in_place(&self, error: Error) -> Error {
        fs::suggesting_in_place(error, &self.destination, &self.temporary)
    }

    async fn discard(&self) -> Result<()> {
        match self.to.remove(&self.temporary, FileKind::File).await {
            Err(error) if interrupts(&error) => Err(error),
            // The last sweep tries again, and warns.
            Err(error) if error.code() != Code::NotFound => Ok(()),
            _ => self.pass.journal.discarded(self.key).await,
        }
    }

    async fn begin(&self, meta: &Meta, is_dirty: bool) -> Result<()> {
        if is_dirty {
            self.discard().await?;
        }
        self.pass.journal.begun(self.key, meta.version(), self.temporary.parent().unwrap_or(&self.temporary)).await
    }

    async fn put_in_place(&self, copied: CopiedFile) -> Result<()> {
        if let Some(poll) = self.pass.poll {
            poll.receive(self.pass.plan, self.item, &self.temporary, copied.verified).await?;
            return self.pass.journal.discarded(self.key).await;
        }
        let renamed = self.to.rename(&self.temporary, &self.destination, self.may_replace()).await;
        let is_atomic = renamed.map_err(|error| self.suggesting_in_place(error))?;
        self.note_copied(copied, is_atomic).await
    }

    fn may_replace(&self) -> bool {
        self.item.existing.is_some() || self.pass.transfer.force || self.pass.transfer.sync
    }

    async fn note_copied(&self, copied: CopiedFile, is_atomic: bool) -> Result<()> {
        if !is_atomic {
            self.pass.tally.warn(msg!("warning-not_atomic", side = self.to.side()));
        }
        self.pass.tally.copied(copied);
        self.pass.journal.copied(self.key, copied).await
    }

    async fn link(&self) -> Result<()> {
        let target = self.from.read_link(&self.source).await?;
        let copied =
            CopiedFile { version: self.item.meta.version(), modified: 0, verified: None, resumed: 0, reused: 0 };
        let was_begun = self.pass.past.begun.contains_key(&self.key);
        self.begin(&self.item.meta, was_begun).await?;
        if self.to.renames_links() && !self.is_in_place() {
            self.to.make_link(&self.temporary, &target).await?;
            return self.put_in_place(copied).await;
        }
        let is_atomic = self.to.make_link_in_place(&self.destination, &target, self.may_replace()).await?;
        let made = self.to.read_link(&self.destination).await?;
        if made != target {
            self.pass.tally.warn(msg!(
                "warning-link_rewritten",
                side = self.to.side(),
                path = &self.destination,
                target = made
            ));
        }
        self.note_copied(copied, is_atomic).await
    }

    async fn file(&self) -> Result<()> {
        let transfer = self.pass.transfer;
        let mut meta = self.item.meta;
        let begun = self.pass.past.begun.get(&self.key);
        if transfer.sync
            && transfer.verify
            && begun.is_none()
            && self.item.looks_unchanged()
            && let Some(verified) = self.compare(&self.destination, KnownDigests::default()).await?
        {
            self.pass.tally.skipped(Some(verified));
            self.pass.flow.adjust(|progress| progress.bytes += meta.size);
            return Ok(());
        }
        let mut offset = begun.filter(|begun| begun.version == meta.version()).map_or(0, |begun| begun.offset);
        if offset > 0
            && self
                .to
                .stat(&self.temporary, false)
                .await?
                .is_none_or(|found| found.kind != FileKind::File || found.size < offset)
        {
            offset = 0;
        }
        let mut must_hash = transfer.verify || offset > 0;
        let mut growths = 0;
        for turn in 0..TRIES {
            if offset == 0 {
                self.begin(&meta, turn > 0 || begun.is_some()).await?;
            }
            let mut written = if offset == 0 && meta.size < self.chunk() as u64 && self.from.is_safe_to_open() {
                self.whole(meta).await?
            } else {
                match Box::pin(self.in_chunks(meta, offset, turn == 0)).await {
                    // Not every server can go on in the middle of a file.
                    Err(error) if offset > 0 && !self.to.takes_any_order() && !interrupts(&error) => {
                        self.uncount(meta.size, meta.size);
                        self.pass.tally.warn(msg!("warning-not_resumed", side = self.to.side(), path = &self.source));
                        offset = 0;
                        continue;
                    }
                    written => written?,
                }
            };
            must_hash |= written.reused > 0;
            growths += usize::from(written.source.size > meta.size);
            // A log that is being written never holds still, and its start is what was asked for.
            let keeps_growing = growths == 2 && turn == 1 && !must_hash;
            if let Some(closed) =
                written.closed.take().filter(|_| written.source.version() == meta.version() || keeps_growing)
            {
                let verified =
                    if must_hash { Box::pin(self.verify(written.digests)).await? } else { Some(Verified::Size) };
                if verified.is_some() && closed.meta.size == written.length {
                    if keeps_growing {
                        self.pass.tally.warn(msg!(
                            "warning-growing",
                            path = &self.source,
                            size = Value::Bytes(written.length)
                        ));
                    } else if meta.version() != self.item.meta.version() {
                        self.pass.tally.warn(msg!("warning-changed", path = &self.source));
                    }
                    self.review(&closed).await;
                    return self
                        .put_in_place(CopiedFile {
                            version: (written.length, meta.modified, meta.nanoseconds),
                            modified: closed.meta.modified,
                            verified,
                            resumed: offset,
                            reused: written.reused,
                        })
                        .await;
                }
                written.source = self.from.existing(&self.source, false).await?;
                if offset > 0 {
                    self.pass.tally.warn(msg!("warning-resent", path = &self.source));
                } else if written.reused == 0 && written.source.version() == meta.version() {
                    return Err(fail!("verify_failed", side = self.to.side(), path = &self.destination));
                }
            }
            // It has not settled after all.
            if self.pass.poll.is_some() && written.source.version() != meta.version() {
                break;
            }
            self.uncount(meta.size, written.source.size);
            must_hash = transfer.verify || offset > 0;
            let mode = if self.from.has_modes() { written.source.mode } else { meta.mode };
            (meta, offset) = (Meta { mode, ..written.source }, 0);
        }
        Err(fail!("source_changed", side = self.from.side(), path = &self.source))
    }

    /// `None` if the temporary file differs from the source.
    async fn verify(&self, known: KnownDigests) -> Result<Option<Verified>> {
        if known.source.is_none() && self.from.stat(&self.source, false).await?.is_none() {
            self.is_only_copy.store(true, Relaxed);
            self.pass.tally.warn(msg!("warning-unverified", path = &self.source));
            return Ok(Some(Verified::Size));
        }
        self.compare(&self.temporary, known).await
    }

    /// `found` is the source as it stands after its reading.
    fn source_after(&self, before: Meta, found: Option<Meta>, is_whole: bool) -> Result<Meta> {
        match found {
            Some(found) => Ok(found),
            None if is_whole => {
                self.is_only_copy.store(true, Relaxed);
                Ok(before)
            }
            None => Err(fail!("not_found", side = self.from.side(), path = &self.source)),
        }
    }

    fn chunk(&self) -> usize {
        self.pass.flow.chunk(self.from.chunk().min(self.to.chunk()))
    }

    fn attributes(&self, meta: &Meta) -> Attributes {
        let owner =
            self.item.existing.filter(|existing| existing.kind == FileKind::File).and_then(|existing| existing.owner);
        // The copy has another owner, so a server's setuid file would hand it that owner's rights.
        let mask = if self.pass.trusts_source_modes { 0o7777 } else { 0o1777 };
        Attributes { mode: Some(meta.mode & mask), modified: Some(meta.modified), owner }
    }

    async fn review(&self, closed: &Closed) {
        if !closed.kept_attributes {
            self.pass.tally.warn(msg!("warning-attributes", side = self.to.side()));
        }
        if let (Some(wanted), Some(got)) = (self.attributes(&self.item.meta).owner, closed.meta.owner)
            && wanted != got
        {
            drop(
                self.to
                    .set(&self.temporary, Attributes { owner: Some((got.0, wanted.1)), ..Attributes::default() })
                    .await,
            );
            self.pass.tally.warn(msg!("warning-owner", side = self.to.side(), path = &self.destination));
        }
    }

    fn count(&self, bytes: usize) {
        self.counted.fetch_add(bytes as u64, Relaxed);
        self.pass.flow.moved(bytes as u64);
    }

    /// For bytes that need not be sent.
    fn skip(&self, bytes: u64) {
        self.counted.fetch_add(bytes, Relaxed);
        self.pass.flow.adjust(|progress| progress.bytes += bytes);
    }

    /// Takes a try out of the progress, before the next one.
    fn uncount(&self, old_size: u64, new_size: u64) {
        let counted = self.counted.swap(0, Relaxed);
        self.pass.flow.adjust(|progress| {
            progress.bytes -= counted;
            progress.total_bytes = progress.total_bytes.saturating_sub(old_size).saturating_add(new_size);
        });
    }

    async fn whole(&self, meta: Meta) -> Result<Written> {
        let _memory = self.pass.unless_stopped(self.pass.flow.admit(meta.size as usize)).await?;
        let (bytes, found) = self.from.get(&self.source, meta.size as usize + 1).await?;
        let source = self.source_after(meta, found, bytes.len() as u64 == meta.size)?;
        if bytes.len() as u64 != source.size && source.size == meta.size {
            return Box::pin(self.unsized_file(meta)).await;
        }
        let length = bytes.len();
        let closed = self.to.put(&self.temporary, bytes, self.attributes(&meta)).await?;
        self.count(length);
        Ok(Written { closed: Some(closed), length: length as u64, source, digests: KnownDigests::default(), reused: 0 })
    }

    async fn unsized_file(&self, meta: Meta) -> Result<Written> {
        let reader = self.from.open(&self.source, Access::Read, 0).await?;
        let writer = self.to.open(&self.temporary, Access::Create { mode: meta.mode & 0o777 }, 0).await?;
        let mut length = 0;
        let mut hash = Sha256::new();
        while length <= LARGEST_UNSIZED {
            let bytes = reader.read_at(length as u64, self.chunk()).await?;
            if bytes.is_empty() {
                let closed = Some(writer.close(self.attributes(&meta)).await?);
                return Ok(Written {
                    closed,
                    length: length as u64,
                    source: meta,
                    digests: KnownDigests { source: Some((hash.finalize().into(), Verified::Sha256)), copy: None },
                    reused: 0,
                });
            }
            hash.update(&bytes);
            writer.write_at(length as u64, bytes.clone()).await?;
            length += bytes.len();
        }
        Err(fail!("source_changed", side = self.from.side(), path = &self.source))
    }

    async fn in_chunks(&self, meta: Meta, start: u64, may_reuse: bool) -> Result<Written> {
        let writable = meta.mode & 0o777 | 0o600;
        if start > 0 {
            // It may have been given its final, read-only mode just before the interruption.
            drop(self.to.set(&self.temporary, Attributes { mode: Some(writable), ..Attributes::default() }).await);
        }
        let access = if start == 0 { Access::Create { mode: writable } } else { Access::Continue };
        let opening = self.open_both(&self.temporary, access, meta.size - start);
        self.skip(start);
        let (files, rest) = if may_reuse && self.may_send_delta(&meta) {
            Box::pin(self.plan_delta(opening, &meta, start)).await?
        } else {
            (opening.await?, Remainder { start, shared: Vec::new() })
        };
        let source_digest = self.early_digest(!rest.shared.is_empty(), self.from, &self.source);
        let (written, source_digest) = tokio::join!(self.send_and_close(files, meta, &rest), source_digest);
        let mut written = written?;
        written.digests.source = written.digests.source.or(source_digest?);
        Ok(written)
    }

    async fn send_and_close(&self, files: OpenFiles, meta: Meta, rest: &Remainder) -> Result<Written> {
        let reused = self.send(&files, rest.start..meta.size, &rest.shared).await?;
        let (is_whole, reused) = (reused.is_some(), reused.unwrap_or(0));
        // A file that misstates its size goes on past it.
        let is_unsized = rest.start == 0
            && meta.size < self.chunk() as u64
            && (!is_whole || !files.reader.read_at(meta.size, 1).await?.is_empty());
        if is_unsized && self.from.stat(&self.source, false).await?.is_some_and(|now| now.version() == meta.version()) {
            drop(files);
            self.discard().await?;
            self.begin(&meta, false).await?;
            return self.unsized_file(meta).await;
        }
        // The source by its name, since it may have been replaced while the old one stayed open.
        let closing =
            async { tokio::try_join!(files.writer.close(self.attributes(&meta)), self.from.stat(&self.source, false)) };
        let (closing, copy_digest) = tokio::join!(closing, self.early_digest(reused > 0, self.to, &self.temporary));
        let (closed, found) = closing?;
        Ok(Written {
            closed: Some(closed).filter(|_| is_whole),
            length: meta.size,
            source: self.source_after(meta, found, is_whole)?,
            digests: KnownDigests { source: None, copy: copy_digest? },
            reused,
        })
    }
}
