//! One local file that goes to many servers at once is read once and hashed once.

use std::collections::{HashMap, VecDeque};
use std::fs::Metadata;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;

use super::Digest;
use crate::platform::{FileVersion, HAS_EXACT_VERSIONS};
use crate::sync::Lock;

const SMALLEST_FILE: u64 = 1 << 20;
/// Of one file. A job that falls further behind the others reads for itself.
const MOST_KEPT_BYTES: usize = 64 << 20;
const MOST_FILES: usize = 2;
/// A file's times move in steps, so one that has just changed could change again unseen.
const SETTLED: Duration = Duration::from_millis(50);

static FILES: Mutex<VecDeque<Arc<SharedFile>>> = Mutex::new(VecDeque::new());

struct SharedFile {
    version: FileVersion,
    digest: Mutex<Option<Digest>>,
    chunks: Mutex<Chunks>,
}

#[derive(Default)]
struct Chunks {
    readers: usize,
    by_offset: HashMap<u64, Bytes>,
    oldest_first: VecDeque<u64>,
    kept_bytes: usize,
}

/// One job's share in a file.
pub struct SharedReader(Arc<SharedFile>);

impl SharedReader {
    pub fn of(file: &Metadata) -> Option<Self> {
        if !HAS_EXACT_VERSIONS || file.len() < SMALLEST_FILE || file.modified().ok()?.elapsed().ok()? < SETTLED {
            return None;
        }
        let version = FileVersion::of(file);
        let mut files = FILES.locked();
        let known = files.iter().position(|known| known.version == version).and_then(|at| files.remove(at));
        let file =
            known.unwrap_or_else(|| Arc::new(SharedFile { version, digest: None.into(), chunks: Mutex::default() }));
        files.push_front(file.clone());
        files.truncate(MOST_FILES);
        file.chunks.locked().readers += 1;
        Some(Self(file))
    }

    pub fn kept(&self, offset: u64, length: usize) -> Option<Bytes> {
        self.0.chunks.locked().by_offset.get(&offset).filter(|bytes| bytes.len() == length).cloned()
    }

    /// Only while another job is reading too.
    pub fn keep(&self, offset: u64, bytes: &Bytes) {
        let chunks = &mut *self.0.chunks.locked();
        if chunks.readers < 2 || chunks.by_offset.contains_key(&offset) {
            return;
        }
        chunks.by_offset.insert(offset, bytes.clone());
        chunks.oldest_first.push_back(offset);
        chunks.kept_bytes += bytes.len();
        while let Some(oldest) = chunks.oldest_first.pop_front_if(|_| chunks.kept_bytes > MOST_KEPT_BYTES) {
            chunks.kept_bytes -= chunks.by_offset.remove(&oldest).map_or(0, |bytes| bytes.len());
        }
    }

    /// Blocks while another job computes it.
    pub fn digest(&self, compute: impl FnOnce() -> io::Result<Digest>) -> io::Result<Digest> {
        let mut known = self.0.digest.locked();
        let digest = known.map_or_else(compute, Ok)?;
        Ok(*known.insert(digest))
    }
}

impl Drop for SharedReader {
    fn drop(&mut self) {
        let mut chunks = self.0.chunks.locked();
        chunks.readers -= 1;
        if chunks.readers == 0 {
            *chunks = Chunks::default();
        }
    }
}
