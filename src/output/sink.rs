//! Writing an attempt's output.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use uuid::Uuid;

use super::{FOLDER, MASKED, Outputs, fence_name, name};
use crate::disk;
use crate::error::{Code, Result};
use crate::masks::{self, Masks};
use crate::model::stream::Stream;
use crate::store::{DataFile, DataFiles, Signals, Topic, despite_outage};
use crate::sync::blocking;

const LAST_WORDS_BYTES: u64 = 512;
/// Past this length a stream leaves twice the usual space on the disk, so that short commands still work.
const SHORT_STREAM_BYTES: u64 = 64 << 10;
/// Packets come in every size, and the allocator would keep the freed ones of each size for seconds.
const BYTES_BETWEEN_COLLECTIONS: u64 = 1 << 20;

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
    store: Arc<dyn DataFiles>,
    job: Uuid,
    name: String,
    masked_flag: String,
    /// Opened at the first byte: most commands leave a stream empty.
    file: OnceLock<Box<dyn DataFile>>,
}

impl StreamFile {
    fn opened(&self) -> Result<&dyn DataFile> {
        if let Some(file) = self.file.get() {
            return Ok(&**file);
        }
        let file = self.store.open_for_writing(&self.name, Some(self.job))?;
        Ok(&**self.file.get_or_init(|| file))
    }

    fn flag_masked(&self) -> Result<()> {
        self.store.open_for_writing(&self.masked_flag, Some(self.job))?.write_all_at(&[], 0)
    }

    /// `is_appended` when the bytes follow the last ones with no gap.
    fn write_masked(&self, offset: u64, bytes: &[u8], is_appended: bool, own_masks: &Masks) -> Result<()> {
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
            self.flag_masked()?;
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
            Arc::new(StreamFile {
                store: self.files.clone(),
                job: id,
                name: name(id, attempt, stream.name()),
                masked_flag: name(id, attempt, MASKED),
                file: OnceLock::new(),
            })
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
        let length = |file: &StreamFile| file.store.open(&file.name).map(|it| it.map_or(0, |found| found.length));
        let lengths = blocking(move || Ok([length(&files[0])?, length(&files[1])?]));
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
        let write = || {
            let (file, own_masks, bytes) = (self.files[stream].clone(), self.own_masks.clone(), bytes.clone());
            blocking(move || {
                file.store.check_space(FOLDER, needed_space)?;
                file.write_masked(offset, &bytes, is_appended, &own_masks)
            })
        };
        // Nothing on the server keeps the output of an attached command for later.
        match despite_outage(write).await {
            Err(error) if self.may_drop && error.code() == Code::DiskFull => self.has_dropped[stream] = true,
            Err(error) => return Err(error),
            Ok(()) => self.lengths[stream] = end,
        }
        self.signals.raise(&self.topics);
        if offset / BYTES_BETWEEN_COLLECTIONS != end / BYTES_BETWEEN_COLLECTIONS {
            mimalloc::collect(true);
        }
        Ok(())
    }

    pub async fn flag_masked(&self) -> Result<()> {
        let file = self.files[0].clone();
        blocking(move || file.flag_masked()).await
    }

    /// Keeps readers short of the hole at `at` until the step's end records it as a gap.
    pub async fn fence(&self, stream: Stream, at: u64) -> Result<()> {
        if self.has_dropped[stream] {
            return Ok(());
        }
        let write = || {
            let file = self.files[stream].clone();
            // A stream's fence only moves forward, so the new number covers the old.
            let open = move || file.store.open_for_writing(&fence_name(&file.name), Some(file.job));
            blocking(move || open()?.write_all_at(at.to_string().as_bytes(), 0))
        };
        despite_outage(write).await
    }

    /// The end of a stream, from `start` at the earliest.
    pub async fn last_words(&self, stream: Stream, start: u64) -> String {
        let start = start.max(self.lengths[stream].saturating_sub(LAST_WORDS_BYTES));
        let mut bytes = vec![0; self.lengths[stream].saturating_sub(start) as usize];
        let file = self.files[stream].clone();
        let read = blocking(move || {
            if !bytes.is_empty() {
                file.opened()?.read_exact_at(&mut bytes, start)?;
            }
            Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
        });
        read.await.unwrap_or_default()
    }

    /// Comes before the commit that lets the server forget its copy.
    pub async fn sync(&self) -> Result<()> {
        let written: Vec<_> = Stream::BOTH
            .into_iter()
            .filter(|stream| self.lengths[*stream] > 0)
            .map(|stream| self.files[stream].name.clone())
            .collect();
        if written.is_empty() {
            return Ok(());
        }
        let store = self.files[0].store.clone();
        blocking(move || store.sync(&written)).await
    }
}
