//! Reading a file whole or in part, at the cost of that part.

use std::ops::Range;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesOrdered;
use sha2::{Digest, Sha256};
use typed_path::UnixPathBuf;

use crate::error::{Code, Result, fail};
use crate::fs::{Access, Attributes, FileKind, Filesystem, Meta};
use crate::i18n::Value;

const BYTES_AHEAD: u64 = 4 << 20;
const FIRST_LOOK_BACK: u64 = 32 << 10;

#[derive(Clone)]
pub struct RegularFile {
    pub files: Arc<dyn Filesystem>,
    pub path: UnixPathBuf,
    pub meta: Meta,
}

pub struct Lines {
    pub bytes: Vec<u8>,
    /// The file's hash and number of lines, if it was read to its end.
    pub whole: Option<(String, u64)>,
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl RegularFile {
    pub fn new(files: &Arc<dyn Filesystem>, path: UnixPathBuf, meta: Option<Meta>) -> Result<Self> {
        match meta {
            Some(meta) if meta.kind == FileKind::File => Ok(Self { files: files.clone(), path, meta }),
            Some(meta) if meta.kind != FileKind::Link => {
                Err(fail!("not_a_file-regular", side = files.side(), path = path))
            }
            _ => Err(fail!("not_found", side = files.side(), path = path)),
        }
    }

    /// Until `visit` answers false. The size is only a guide: a log grows, and files in /proc have none.
    pub async fn scan(&self, range: Range<u64>, mut visit: impl FnMut(&[u8]) -> Result<bool> + Send) -> Result<()> {
        let chunk = self.files.chunk() as u64;
        let size = self.meta.size;
        if range.start == 0 && size < range.end && (1..chunk).contains(&size) {
            let (bytes, after) = self.files.get(&self.path, size as usize + 1).await?;
            if bytes.len() as u64 == after.map_or(size, |after| after.size) {
                return visit(&bytes).map(drop);
            }
        }
        let file = self.files.open(&self.path, Access::Read, size.min(range.end).saturating_sub(range.start)).await?;
        {
            let mut asked = FuturesOrdered::new();
            let mut next = range.start;
            loop {
                let has_capacity = |count: usize| (count as u64) * chunk < BYTES_AHEAD;
                while next < range.end && (asked.is_empty() || (next <= size && has_capacity(asked.len()))) {
                    let read = &file;
                    let length = chunk.min(range.end - next);
                    asked.push_back(async move { (read.read_at(next, length as usize).await, length) });
                    next += length;
                }
                let Some((bytes, length)) = asked.next().await else { break };
                let bytes = bytes?;
                if !visit(&bytes)? || (bytes.len() as u64) < length {
                    break;
                }
            }
        }
        // A mailbox may have removed it as it was opened.
        match file.close(Attributes::default()).await {
            Err(error) if error.code() == Code::NotFound => Ok(()),
            closed => closed.map(drop),
        }
    }

    pub async fn part(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        let gather = |bytes: &[u8]| {
            all.extend_from_slice(bytes);
            Ok(true)
        };
        self.scan(range, gather).await.map(|()| all)
    }

    fn too_large(&self, limit: u64) -> crate::error::Error {
        fail!("too_large-content", side = self.files.side(), path = &self.path, limit = Value::Bytes(limit))
    }

    pub async fn whole(&self, limit: u64) -> Result<Vec<u8>> {
        if self.meta.size > limit {
            return Err(self.too_large(limit));
        }
        let bytes = self.part(0..limit.saturating_add(1)).await?;
        if bytes.len() as u64 > limit { Err(self.too_large(limit)) } else { Ok(bytes) }
    }

    /// Where that is cheaper than reading it, and the server can.
    pub async fn hash_in_place(&self) -> Result<Option<String>> {
        if self.meta.size < self.files.chunk() as u64 {
            return Ok(None);
        }
        Ok(self.files.digest(&self.path).await?.map(hex::encode))
    }

    pub async fn hash(&self) -> Result<String> {
        if let Some(hash) = self.hash_in_place().await? {
            return Ok(hash);
        }
        let mut hash = Sha256::new();
        let take = |bytes: &[u8]| {
            hash.update(bytes);
            Ok(true)
        };
        self.scan(0..u64::MAX, take).await.map(|()| hex::encode(hash.finalize()))
    }

    /// Counted from 0. A file larger than `limit` is read no further than its last wanted line.
    pub async fn lines(&self, wanted: Range<u64>, limit: u64) -> Result<Lines> {
        let mut kept = Vec::new();
        let mut hash = Sha256::new();
        let mut ended = 0;
        let mut is_open = false;
        let is_small = self.meta.size <= limit;
        let take = |bytes: &[u8]| {
            is_small.then(|| hash.update(bytes));
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', bytes).map(|at| at + 1).chain([bytes.len()]) {
                let line = &bytes[std::mem::replace(&mut start, end)..end];
                wanted.contains(&ended).then(|| kept.extend_from_slice(line));
                is_open = line.last().map_or(is_open, |last| *last != b'\n');
                ended += u64::from(line.ends_with(b"\n"));
            }
            if kept.len() as u64 > limit { Err(self.too_large(limit)) } else { Ok(is_small || ended < wanted.end) }
        };
        self.scan(0..u64::MAX, take).await?;
        Ok(Lines { bytes: kept, whole: is_small.then(|| (hex::encode(hash.finalize()), ended + u64::from(is_open))) })
    }

    /// The last lines, and the byte at which they start.
    pub async fn tail(&self, lines: usize, limit: u64) -> Result<(u64, Vec<u8>)> {
        let mut span = FIRST_LOOK_BACK.min(limit);
        loop {
            let start = self.meta.size.saturating_sub(span);
            let mut bytes =
                if start == 0 { self.whole(limit).await? } else { self.part(start..self.meta.size).await? };
            let mut breaks = memchr::memrchr_iter(b'\n', bytes.strip_suffix(b"\n").unwrap_or(&bytes));
            match breaks.nth(lines.saturating_sub(1)).map(|at| at + 1).or((start == 0).then_some(0)) {
                Some(at) => return Ok((start + at as u64, bytes.split_off(at))),
                None if span >= limit => return Err(self.too_large(limit)),
                None => span = span.saturating_mul(4).min(limit),
            }
        }
    }
}
