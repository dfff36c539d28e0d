//! Sending only what the file that is being replaced lacks.
//!
//! The server gives a checksum for each block of its file, and this machine searches its own for them.

use std::time::Instant;

use super::Copy;
use super::chunks::OpenFiles;
use crate::error::Result;
use crate::fs::{Digest, FileKind, Meta, SharedRange, blocks};
use crate::model::attempt::Verified;

/// Below this, the further round trips cost more than the bytes.
const SMALLEST_FILE: u64 = 4 << 20;
/// A nearby server is sent this much first, to learn how quick the link is.
const TRIAL_BYTES: u64 = 4 << 20;
/// Past this many bytes a second, sending is quicker than hashing on both sides.
const QUICK_LINK: f64 = 60e6;

pub struct Sent {
    pub is_whole: bool,
    pub reused: u64,
    pub digest: Option<(Digest, Verified)>,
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

    pub(super) async fn send_delta(
        &self,
        opening: impl Future<Output = Result<OpenFiles>>,
        meta: &Meta,
        mut start: u64,
    ) -> Result<(OpenFiles, Sent)> {
        self.skip(start);
        let is_limited = self.pass.transfer.limit_rate.is_some_and(|rate| (rate as f64) < QUICK_LINK);
        let (files, shared) = if is_limited || self.from.is_distant() || self.to.is_distant() {
            let (files, shared) = tokio::join!(opening, self.pass.unless_stopped(self.shared_ranges(meta, start)));
            (files?, shared?)
        } else {
            let files = opening.await?;
            let trial = start..meta.size.min(start + TRIAL_BYTES);
            let began_at = Instant::now();
            if self.send(&files, trial.clone(), &[]).await?.is_none() {
                return Ok((files, Sent { is_whole: false, reused: 0, digest: None }));
            }
            start = trial.end;
            let is_quick = (trial.end - trial.start) as f64 / began_at.elapsed().as_secs_f64() > QUICK_LINK;
            if is_quick || meta.size - start < SMALLEST_FILE {
                (files, Vec::new())
            } else {
                (files, self.pass.unless_stopped(self.shared_ranges(meta, start)).await?)
            }
        };
        let source_digest = async {
            if shared.is_empty() { Ok(None) } else { self.pass.unless_stopped(self.from.digest(&self.source)).await }
        };
        let (reused, digest) = tokio::join!(self.send(&files, start..meta.size, &shared), source_digest);
        let (reused, digest) = (reused?, digest?.map(|digest| (digest, Verified::Sha256)));
        Ok((files, Sent { is_whole: reused.is_some(), reused: reused.unwrap_or(0), digest }))
    }
}
