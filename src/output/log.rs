//! Reading one stream: by offset, from its end, or by pattern.

use std::ops::Range;
use std::path::PathBuf;

use regex::bytes::Regex;

use crate::error::{Result, fail};
use crate::store::{DataFile, DataFiles};

/// Also the length past which a line is searched in pieces.
const BLOCK: u64 = 1 << 20;
const LONGEST_PATTERN: usize = 64 << 10;

pub struct Log {
    path: PathBuf,
    file: Option<Box<dyn DataFile>>,
    pub total: u64,
    /// What was dropped past the limit, in order.
    pub gaps: Vec<Range<u64>>,
    pub last_written: Option<std::time::SystemTime>,
}

impl Log {
    /// Without a `total`, the stream is still growing.
    pub(super) fn open(files: &dyn DataFiles, name: &str, total: Option<u64>, gaps: Vec<Range<u64>>) -> Result<Self> {
        let found = if total == Some(0) { None } else { files.open(name)? };
        Ok(Self {
            path: files.path(name),
            total: total.unwrap_or(found.as_ref().map_or(0, |found| found.length)),
            gaps,
            last_written: found.as_ref().and_then(|found| found.modified),
            file: found.map(|found| found.file),
        })
    }

    /// The unbroken run of kept bytes that holds `offset`, or the next one.
    pub fn run_from(&self, offset: u64) -> Range<u64> {
        let start = self
            .gaps
            .iter()
            .fold(offset.min(self.total), |start, gap| if gap.contains(&start) { gap.end } else { start });
        start..self.gaps.iter().map(|gap| gap.start).find(|next| *next > start).unwrap_or(self.total).max(start)
    }

    /// Where the unbroken run that ends at `end` starts.
    pub fn run_start(&self, end: u64) -> u64 {
        self.gaps.iter().map(|gap| gap.end).rfind(|start| *start <= end).unwrap_or(0)
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        self.read_into(&mut bytes, range.start).map(|()| bytes)
    }

    pub(super) fn read_into(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let file = self.file.as_ref().ok_or_else(|| fail!("output_missing", path = &self.path))?;
        file.read_exact_at(bytes, offset)
    }

    /// Where the last `lines` lines start, looking back `limit` bytes at most.
    pub fn start_of_tail(&self, lines: u64, limit: u64) -> Result<u64> {
        let Some(skipped) = lines.checked_sub(1) else { return Ok(self.total) };
        let start = self.total.saturating_sub(limit).max(self.run_start(self.total));
        let bytes = self.read(start..self.total)?;
        let mut breaks = memchr::memrchr_iter(b'\n', bytes.strip_suffix(b"\n").unwrap_or(&bytes));
        Ok(start + breaks.nth(skipped as usize).map_or(0, |at| at as u64 + 1))
    }

    /// The matching lines from `offset` on, up to `limit` bytes, and where the search stopped.
    pub fn search(
        &self,
        mut offset: u64,
        limit: usize,
        is_final: bool,
        matches: impl Fn(&[u8]) -> bool,
    ) -> Result<(Vec<u8>, u64)> {
        let mut found = Vec::new();
        loop {
            let run = self.run_from(offset);
            let block = self.read(run.start..run.end.min(run.start + BLOCK))?;
            let reaches_end = run.start + block.len() as u64 == run.end;
            let whole_lines = match memchr::memrchr(b'\n', &block) {
                _ if reaches_end && (is_final || run.end < self.total) => block.len(),
                Some(last) => last + 1,
                None if reaches_end => 0,
                None => block.len(),
            };
            offset = run.start;
            if whole_lines == 0 {
                return Ok((found, offset));
            }
            for line in block[..whole_lines].split_inclusive(|byte| *byte == b'\n') {
                if matches(line.strip_suffix(b"\n").unwrap_or(line)) {
                    if !found.is_empty() && found.len() + line.len() > limit {
                        return Ok((found, offset));
                    }
                    found.extend_from_slice(line);
                }
                offset += line.len() as u64;
            }
        }
    }
}

/// `name` is that of the argument.
pub fn pattern(name: &str, text: &str) -> Result<Regex> {
    if text.len() > LONGEST_PATTERN {
        return Err(fail!("too_large-path", name = name, limit = LONGEST_PATTERN));
    }
    Regex::new(text).map_err(|cause| fail!("bad_argument-pattern", pattern = text, cause = cause.to_string()))
}
