//! Moving a file's bytes, with many requests in flight.

use std::ops::Range;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::watch;
use typed_path::UnixPath;

use super::Copy;
use crate::error::{Error, Result};
use crate::fs::{Access, OpenFile, SharedRange};

pub const IN_FLIGHT: usize = 128;
/// So few on a quick link that they stay in the processor's cache.
const IN_FLIGHT_NEARBY: usize = 16;
/// A download's requests also wait for this machine's disk, and neither of its two channels must run out meanwhile.
const IN_FLIGHT_NEARBY_DOWN: usize = 32;
/// As many as `sftp` has, for a server that is not known to take more.
const IN_FLIGHT_IN_ORDER: usize = 64;
/// How much a resumed copy may send again. Noting each chunk in the journal would slow a quick link.
const BYTES_BETWEEN_NOTES: u64 = 4 << 20;
const TIME_BETWEEN_NOTES: Duration = Duration::from_millis(100);

pub struct OpenFiles {
    pub reader: Box<dyn OpenFile>,
    pub writer: Box<dyn OpenFile>,
}

#[derive(Debug, PartialEq)]
enum Piece {
    Send(Range<u64>),
    Reuse(SharedRange),
}

/// `shared` is in order, and within `range`.
fn pieces(range: Range<u64>, chunk: usize, shared: &[SharedRange]) -> impl Iterator<Item = Piece> + Send {
    let mut shared = shared.iter().copied().peekable();
    let mut offset = range.start;
    std::iter::from_fn(move || {
        let start = offset;
        if let Some(reused) = shared.next_if(|next| next.new_offset == start) {
            offset += reused.length;
            return Some(Piece::Reuse(reused));
        }
        offset = shared.peek().map_or(range.end, |next| next.new_offset).min(start + chunk as u64);
        (start < offset).then_some(Piece::Send(start..offset))
    })
}

impl Copy<'_> {
    pub(super) async fn open_both(&self, path: &UnixPath, access: Access, size: u64) -> Result<OpenFiles> {
        let reading = self.from.open(&self.source, Access::Read, size);
        let writing = self.to.open(path, access, size);
        if !self.from.is_safe_to_open() {
            // The source is opened only once there is somewhere to put it.
            let writer = writing.await?;
            Ok(OpenFiles { reader: reading.await?, writer })
        } else if matches!(access, Access::Overwrite { .. }) {
            // Nothing is emptied for a source that cannot be read.
            Ok(OpenFiles { reader: reading.await?, writer: writing.await? })
        } else {
            let (reader, writer) = tokio::join!(reading, writing);
            Ok(OpenFiles { reader: reader?, writer: writer? })
        }
    }

    fn in_flight(&self) -> usize {
        match self.from.is_distant() || self.to.is_distant() {
            true if self.from.takes_any_order() && self.to.takes_any_order() => IN_FLIGHT,
            true => IN_FLIGHT_IN_ORDER,
            false if self.to.is_local() => IN_FLIGHT_NEARBY_DOWN,
            false => IN_FLIGHT_NEARBY,
        }
    }

    /// Gives how many bytes were taken from the old file instead, or `None` if the source ends too soon.
    pub(super) async fn send(
        &self,
        files: &OpenFiles,
        range: Range<u64>,
        shared: &[SharedRange],
    ) -> Result<Option<u64>> {
        let next_to_write = &watch::Sender::new(range.start);
        let send_chunk = |chunk: Range<u64>| async move {
            let length = (chunk.end - chunk.start) as usize;
            let _memory = self.pass.flow.admit(length).await?;
            let bytes = files.reader.read_at(chunk.start, length).await?;
            if bytes.len() < length {
                return Ok(false);
            }
            if !self.to.takes_any_order() {
                drop(next_to_write.subscribe().wait_for(|next| *next == chunk.start).await);
                next_to_write.send_replace(chunk.end);
            }
            files.writer.write_at(chunk.start, bytes).await?;
            self.count(length);
            Ok::<_, Error>(true)
        };
        // Each gives the offset that it has reached, and how much it has reused.
        let carry_out = |piece| async move {
            match piece {
                Piece::Send(chunk) => Ok(send_chunk(chunk.clone()).await?.then_some((chunk.end, 0))),
                Piece::Reuse(shared) => {
                    // A failure shows as a wrong hash, after which the file is sent whole.
                    self.to.copy_range(&self.destination, &self.temporary, shared).await?;
                    self.skip(shared.length);
                    Ok::<_, Error>(Some((shared.new_offset + shared.length, shared.length)))
                }
            }
        };
        let all = async {
            let pieces = pieces(range.clone(), self.chunk(), shared);
            let mut acknowledged = stream::iter(pieces).map(carry_out).buffered(self.in_flight());
            let mut noted = (range.start, Instant::now());
            let mut total_reused = 0;
            while let Some(done) = acknowledged.try_next().await? {
                let Some((offset, reused)) = done else { return Ok(None) };
                total_reused += reused;
                let is_due = offset - noted.0 >= BYTES_BETWEEN_NOTES || noted.1.elapsed() >= TIME_BETWEEN_NOTES;
                if is_due || offset == range.end {
                    self.pass.journal.reached(self.key, offset).await?;
                    noted = (offset, Instant::now());
                }
            }
            Ok(Some(total_reused))
        };
        self.pass.unless_stopped(all).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_the_range_once() {
        let shared = SharedRange { old_offset: 0, new_offset: 15, length: 20 };
        let expected = [Piece::Send(2..12), Piece::Send(12..15), Piece::Reuse(shared), Piece::Send(35..40)];
        assert_eq!(pieces(2..40, 10, &[shared]).collect::<Vec<_>>(), expected);
        assert_eq!(pieces(5..5, 10, &[]).count(), 0);
    }
}
