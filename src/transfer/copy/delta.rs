//! Sending only what the file that is being replaced lacks.
//!
//! The server gives a checksum for each block of its file, and this machine searches its own for them.

use std::time::Instant;

use super::Copy;
use super::chunks::OpenFiles;
use crate::error::Result;
use crate::fs::{FileKind, Meta, SharedRange, blocks};

/// Below this, the further round trips cost more than the bytes.
const SMALLEST_FILE: u64 = 4 << 20;
/// A nearby server is sent this much first, to learn how quick the link is.
const TRIAL_BYTES: u64 = 4 << 20;
/// Past this many bytes a second, sending is quicker than hashing on both sides.
const QUICK_LINK: f64 = 60e6;

/// What is left to send of a file.
pub struct Remainder {
    pub start: u64,
    /// What the old file has too.
    pub shared: Vec<SharedRange>,
}

impl Copy<'_> {
    pub(super) fn may_send_delta(&self, meta: &Meta) -> bool {
        self.item.existing.is_some_and(|old| old.kind == FileKind::File && old.size.min(meta.size) >= SMALLEST_FILE)
            && self.from.is_local() != self.to.is_local()
            && self.from.is_safe_to_open()
            && self.to.is_safe_to_open()
            && self.to.takes_any_order()
            && self.pass.poll.is_none()
    }

    /// From `start` on. Empty where the server cannot take part.
    async fn shared_ranges(&self, meta: &Meta, start: u64) -> Result<Vec<SharedRange>> {
        let is_upload = self.from.is_local();
        let (server, on_server, size, local, here) = match is_upload {
            true => (self.to, &self.destination, self.item.existing.map_or(0, |old| old.size), self.from, &self.source),
            false => (self.from, &self.source, meta.size, self.to, &self.destination),
        };
        let Some(sums) = server.block_sums(on_server, size).await else { return Ok(Vec::new()) };
        // An old file that cannot be read can still be replaced.
        let found = local.find_blocks(here, sums.clone()).await.unwrap_or_default();
        let shared = if is_upload { sums.old_blocks_in_new(&found) } else { sums.new_blocks_in_old(&found) };
        Ok(blocks::joined(shared, start..meta.size))
    }

    /// It may send a first part, to learn whether a delta pays.
    pub(super) async fn plan_delta(
        &self,
        opening: impl Future<Output = Result<OpenFiles>>,
        meta: &Meta,
        start: u64,
    ) -> Result<(OpenFiles, Remainder)> {
        let is_limited = self.pass.transfer.limit_rate.is_some_and(|rate| (rate as f64) < QUICK_LINK);
        if is_limited || self.from.is_distant() || self.to.is_distant() {
            let (files, shared) = tokio::join!(opening, self.pass.unless_stopped(self.shared_ranges(meta, start)));
            return Ok((files?, Remainder { start, shared: shared? }));
        }
        let files = opening.await?;
        let trial = start..meta.size.min(start + TRIAL_BYTES);
        let began_at = Instant::now();
        if self.send(&files, trial.clone(), &[]).await?.is_none() {
            // The source ends too soon, which sending the rest shows again.
            return Ok((files, Remainder { start, shared: Vec::new() }));
        }
        let is_quick = (trial.end - trial.start) as f64 / began_at.elapsed().as_secs_f64() > QUICK_LINK;
        let shared = if is_quick || meta.size - trial.end < SMALLEST_FILE {
            Vec::new()
        } else {
            self.pass.unless_stopped(self.shared_ranges(meta, trial.end)).await?
        };
        Ok((files, Remainder { start: trial.end, shared }))
    }
}
