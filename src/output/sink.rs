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
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use uuid::Uuid;

const LAST_WORDS_BYTES: u64 = 512;
/// Past this length a stream leaves twice the usual space on the disk, so that short commands still work.
const SHORT_STREAM_BYTES: u64 = 64 << 10;

pub struct Sink {
    /// Raised at each write.
    topics: Vec<Topic>,
    signals: Arc<Signals>,
    files: [Arc<StreamFile>; 2],
    pub lengths: [u64; 2],
    /// Beyond the operator's secrets, which are always masked.
    pub own_masks: Arc<Masks>,
    /// On a full disk the rest of a stream is dropped, where otherwise the write fails and is made again later.
    pub may_drop: bool,
    pub has_dropped: [bool; 2],
}

/// Its methods block.
struct StreamFile {
    path: PathBuf,
    masked_flag: PathBuf,
    /// Opened at the first byte: most commands leave a stream empty.
    file: OnceLock<File>,
}

impl StreamFile {
    fn error(&self, cause: std::io::Error) -> Error {
        Error::of_own_file(&self.path, &cause)
    }

    fn opened(&self) -> std::io::Result<&File> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = platform::private_file().read(true).write(true).create(true).truncate(false).open(&self.path)?;
        Ok(self.file.get_or_init(|| file))
    }

    /// `is_appended` when the bytes follow the last ones with no gap.
    fn write_masked(&self, offset: u64, bytes: &[u8], is_appended: bool, own_masks: &Masks) -> std::io::Result<()> {
        let file = self.opened()?;
        let masks = [&*masks::current(), own_masks];
        let longest @ 1.. = masks[0].longest.max(masks[1].longest) else { return file.write_all_at(bytes, offset) };
        // A secret may have begun in what was written before.
        let start = if is_appended { offset.saturating_sub(longest as u64 - 1) } else { offset };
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
}

impl Outputs {
    /// For an attempt that has written nothing yet.
    pub fn new_sink(&self, id: Uuid, batch: Option<Uuid>, attempt: usize) -> Sink {
        let files = Stream::BOTH.map(|stream| {
            let path = self.path(id, attempt, stream.name());
            Arc::new(StreamFile { path, masked_flag: self.path(id, attempt, MASKED), file: OnceLock::new() })
        });
        Sink {
            topics: [id].into_iter().chain(batch).map(Topic::Output).collect(),
            may_drop: false,
            has_dropped: [false; 2],
            signals: self.signals.clone(),
            files,
            lengths: [0; 2],
            own_masks: Arc::default(),
        }
    }

    /// Goes on from what the attempt has written.
    pub async fn sink(&self, id: Uuid, batch: Option<Uuid>, attempt: usize) -> Result<Sink> {
        let sink = self.new_sink(id, batch, attempt);
        let files = sink.files.clone();
        let lengths = blocking(move || Ok(files.map(|file| file.path.metadata().map_or(0, |found| found.len()))));
        Ok(Sink { lengths: lengths.await?, ..sink })
    }
}

impl Sink {
    /// Bytes that are already there are left alone, so a server may send any part twice.
    pub async fn write(&mut self, stream: Stream, offset: u64, bytes: Bytes) -> Result<()> {
        let known = self.lengths[stream].saturating_sub(offset).min(bytes.len() as u64);
        let offset = offset + known;
        let bytes = bytes.slice(known as usize..);
        if bytes.is_empty() || self.has_dropped[stream] {
            return Ok(());
        }
        let end = offset + bytes.len() as u64;
        let needed_space = if end > SHORT_STREAM_BYTES { 2 * disk::LOW_BYTES } else { disk::LOW_BYTES };
        let is_appended = offset == self.lengths[stream];
        let file = self.files[stream].clone();
        let own_masks = self.own_masks.clone();
        // Freed on the blocking thread, the packet would stay with the allocator long after.
        let _packet = bytes.clone();
        let written = blocking(move || {
            disk::check_space(file.path.parent().unwrap_or(&file.path), needed_space)?;
            file.write_masked(offset, &bytes, is_appended, &own_masks).map_err(|cause| file.error(cause))
        });
        match written.await {
            Err(error) if self.may_drop && error.code() == Code::DiskFull => self.has_dropped[stream] = true,
            Err(error) => return Err(error),
            Ok(()) => self.lengths[stream] = end,
        }
        self.signals.raise(&self.topics);
        Ok(())
    }

    pub async fn flag_masked(&self) -> Result<()> {
        let flag = &self.files[0].masked_flag;
        tokio::fs::write(flag, "").await.map_err(|cause| Error::of_own_file(flag, &cause))
    }

    /// Keeps readers short of the hole at `at` until the step's end records it as a gap.
    pub async fn fence(&self, stream: Stream, at: u64) -> Result<()> {
        if self.has_dropped[stream] {
            return Ok(());
        }
        let path = fence_path(&self.files[stream].path);
        tokio::fs::write(&path, at.to_string()).await.map_err(|cause| Error::of_own_file(&path, &cause))
    }

    /// The end of a stream, from `start` at the earliest.
    pub async fn last_words(&self, stream: Stream, start: u64) -> String {
        let start = start.max(self.lengths[stream].saturating_sub(LAST_WORDS_BYTES));
        let mut bytes = vec![0; self.lengths[stream].saturating_sub(start) as usize];
        let file = self.files[stream].clone();
        let read = blocking(move || {
            let read = File::open(&file.path).and_then(|opened| opened.read_exact_at(&mut bytes, start));
            read.map_err(|cause| file.error(cause))?;
            Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
        });
        read.await.unwrap_or_default()
    }

    /// Comes before the commit that lets the server forget its copy.
    pub async fn sync(&self) -> Result<()> {
        let written: Vec<_> = Stream::BOTH
            .into_iter()
            .filter(|stream| self.lengths[*stream] > 0)
            .map(|stream| self.files[stream].path.clone())
            .collect();
        let Some(folder) = written.first().and_then(|path| path.parent()).map(PathBuf::from) else { return Ok(()) };
        let sync = |path: &PathBuf| {
            File::open(path).and_then(|file| file.sync_data()).map_err(|cause| Error::of_own_file(path, &cause))
        };
        blocking(move || written.iter().chain([&folder]).try_for_each(sync)).await
    }
}
