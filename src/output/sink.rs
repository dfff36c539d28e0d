//! Writing an attempt's output.

use super::{MASKED, Outputs, fence_path};
use crate::disk;
use crate::error::{Code, Error, Result};
use crate::masks::{self, Masks};
use crate::model::stream::Stream;
use crate::platform::{self, AtOffset};
use crate::store::{Signals, Topic};
use crate::sync::blocking;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use uuid::Uuid;

const LAST_WORDS_BYTES: u64 = 512;
/// Past this length a stream leaves twice the usual room on the disk, so that short commands still work.
const SHORT_STREAM_BYTES: u64 = 64 << 10;

pub struct Sink {
    /// Raised at each write.
    topics: Vec<Topic>,
    signals: Arc<Signals>,
    paths: [PathBuf; 2],
    masked_flag: PathBuf,
    /// Opened at the first byte: most commands leave a stream empty.
    files: [Option<Arc<File>>; 2],
    pub lengths: [u64; 2],
    /// Beyond the operator's secrets, which are always masked.
    pub own_masks: Masks,
    /// On a full disk the rest of a stream is dropped, where otherwise the write fails and is made again later.
    pub may_drop: bool,
    pub has_dropped: [bool; 2],
}

impl Outputs {
    pub fn sink(&self, id: Uuid, batch: Option<Uuid>, attempt: usize) -> Sink {
        let paths = Stream::BOTH.map(|stream| self.path(id, attempt, stream.name()));
        let lengths = Stream::BOTH.map(|stream| paths[stream].metadata().map_or(0, |file| file.len()));
        let masked_flag = self.path(id, attempt, MASKED);
        Sink {
            topics: [id].into_iter().chain(batch).map(Topic::Output).collect(),
            may_drop: false,
            has_dropped: [false; 2],
            signals: self.signals.clone(),
            paths,
            masked_flag,
            files: [None, None],
            lengths,
            own_masks: Masks::default(),
        }
    }
}

impl Sink {
    /// Bytes that are already there are left alone, so a server may send any part twice.
    pub fn write(&mut self, stream: Stream, offset: u64, bytes: &[u8]) -> Result<()> {
        let known = self.lengths[stream].saturating_sub(offset).min(bytes.len() as u64);
        let offset = offset + known;
        let bytes = &bytes[known as usize..];
        if bytes.is_empty() || self.has_dropped[stream] {
            return Ok(());
        }
        let end = offset + bytes.len() as u64;
        let room = if end > SHORT_STREAM_BYTES { 2 * disk::LOW_BYTES } else { disk::LOW_BYTES };
        let written =
            disk::check_room(self.paths[stream].parent().unwrap_or(&self.paths[stream]), room).and_then(|()| {
                self.write_masked(stream, offset, bytes)
                    .map_err(|cause| Error::of_own_file(&self.paths[stream], &cause))
            });
        match written {
            Err(error) if self.may_drop && error.code() == Code::DiskFull => self.has_dropped[stream] = true,
            Err(error) => return Err(error),
            Ok(()) => self.lengths[stream] = end,
        }
        self.signals.raise(&self.topics);
        Ok(())
    }

    fn write_masked(&mut self, stream: Stream, offset: u64, bytes: &[u8]) -> std::io::Result<()> {
        let open =
            || platform::private_file().read(true).write(true).create(true).truncate(false).open(&self.paths[stream]);
        let file = match &self.files[stream] {
            Some(file) => file.clone(),
            None => self.files[stream].insert(Arc::new(open()?)).clone(),
        };
        let masks = [&*masks::current(), &self.own_masks];
        let longest @ 1.. = masks[0].longest.max(masks[1].longest) else { return file.write_all_at(bytes, offset) };
        // A secret may have begun in what was written before.
        let start = if offset == self.lengths[stream] { offset.saturating_sub(longest as u64 - 1) } else { offset };
        let mut window = vec![0; (offset - start) as usize];
        file.read_exact_at(&mut window, start)?;
        window.extend_from_slice(bytes);
        let places = masks.map(|masks| masks.places(&window)).concat();
        if !places.is_empty() {
            File::create(&self.masked_flag)?;
        }
        for place in places {
            window[place].fill(b'*');
        }
        file.write_all_at(&window, start)
    }

    pub fn flag_masked(&self) -> Result<()> {
        File::create(&self.masked_flag).map(drop).map_err(|cause| Error::of_own_file(&self.masked_flag, &cause))
    }

    /// Keeps readers short of the hole at `at` until the step's end records it as a gap.
    pub fn fence(&self, stream: Stream, at: u64) -> Result<()> {
        if self.has_dropped[stream] {
            return Ok(());
        }
        let path = fence_path(&self.paths[stream]);
        std::fs::write(&path, at.to_string()).map_err(|cause| Error::of_own_file(&path, &cause))
    }

    /// The end of a stream, from `start` at the earliest.
    pub fn last_words(&self, stream: Stream, start: u64) -> String {
        let start = start.max(self.lengths[stream].saturating_sub(LAST_WORDS_BYTES));
        let mut bytes = vec![0; self.lengths[stream].saturating_sub(start) as usize];
        let read = File::open(&self.paths[stream]).and_then(|file| file.read_exact_at(&mut bytes, start));
        read.map(|()| String::from_utf8_lossy(&bytes).trim().to_owned()).unwrap_or_default()
    }

    /// Comes before the commit that lets the server forget its copy.
    pub async fn sync(&self) -> Result<()> {
        let written: Vec<_> = Stream::BOTH
            .into_iter()
            .filter(|stream| self.lengths[*stream] > 0)
            .map(|stream| self.paths[stream].clone())
            .collect();
        let Some(folder) = written.first().and_then(|path| path.parent()).map(PathBuf::from) else { return Ok(()) };
        let sync = |path: &PathBuf| {
            File::open(path).and_then(|file| file.sync_data()).map_err(|cause| Error::of_own_file(path, &cause))
        };
        blocking(move || written.iter().chain([&folder]).try_for_each(sync)).await
    }
}
