//! Finding the lines of a stream that match a pattern, a block at a time.

use std::time::Instant;

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::{Regex, RegexBuilder};

use super::Log;
use super::text::decode;
use crate::error::{Error, Result};

/// Small enough to stay in the processor's cache. A longer line is searched in pieces.
const BLOCK_BYTES: usize = 256 << 10;
/// So that a match is found where two such pieces meet.
const OVERLAP_BYTES: usize = 4096;
/// Of a long line, what is kept on either side of the start of its match.
const CONTEXT_BYTES: usize = 150;

pub struct LineFinder {
    in_line: Regex,
    /// The same for a whole block. It finds every line that `in_line` would, and perhaps others.
    in_block: Option<Regex>,
    block: Vec<u8>,
}

#[derive(PartialEq)]
pub enum Stopped {
    AtTheEnd,
    WithEnough,
    OutOfTime { offset: u64 },
}

impl LineFinder {
    pub fn new(name: &str, pattern: &str) -> Result<Self> {
        let in_line = super::log::pattern(name, pattern)?;
        // These would hold only at the ends of the block.
        let is_anchored = [r"\A", r"\z", "(?-"].iter().any(|anchor| pattern.contains(anchor));
        let in_block = RegexBuilder::new(pattern).multi_line(true).crlf(true).build().map_err(Error::internal)?;
        Ok(Self { in_line, in_block: (!is_anchored).then_some(in_block), block: Vec::new() })
    }

    /// The line around its match, if it has one.
    fn excerpt(&self, line: &[u8]) -> Option<String> {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let start = self.in_line.find(line)?.start().saturating_sub(CONTEXT_BYTES);
        let start = if line.len() <= 2 * CONTEXT_BYTES { 0 } else { start };
        let end = line.len().min(start + 2 * CONTEXT_BYTES);
        let text = String::from_utf8_lossy(&line[start..end]);
        let before = if start > 0 { "…" } else { "" };
        let after = if end < line.len() { "…" } else { "" };
        Some(format!("{before}{}{after}", text.trim_matches('\u{fffd}')))
    }

    fn find_in(&self, mut rest: &[u8], lines: &mut Vec<String>, most: usize) {
        let mut in_block = self.in_block.as_ref();
        while !rest.is_empty() && lines.len() < most {
            if let Some(pattern) = in_block {
                let Some(found) = pattern.find(rest) else { return };
                rest = &rest[memchr::memrchr(b'\n', &rest[..found.start()]).map_or(0, |at| at + 1)..];
            }
            let end = memchr::memchr(b'\n', rest).unwrap_or(rest.len());
            match self.excerpt(&rest[..end]).filter(|_| !rest.is_empty()) {
                Some(line) => lines.push(line),
                // The pattern runs across lines, and would read the rest of the block again for each.
                None => in_block = None,
            }
            rest = rest.get(end + 1..).unwrap_or_default();
        }
    }

    /// Adds to `lines`, up to `most`. It reads one block at least, and blocks.
    pub fn search(
        &mut self,
        log: &Log,
        encoding: &'static Encoding,
        mut offset: u64,
        lines: &mut Vec<String>,
        most: usize,
        deadline: Instant,
    ) -> Result<Stopped> {
        loop {
            let run = log.run_from(offset);
            if run.is_empty() {
                return Ok(Stopped::AtTheEnd);
            }
            let length = (run.end - run.start).min(BLOCK_BYTES as u64) as usize;
            if self.block.len() < length {
                self.block.resize(length, 0);
            }
            log.read_into(&mut self.block[..length], run.start)?;
            let block = &self.block[..length];
            let (searched, passed) = match memchr::memrchr(b'\n', block) {
                _ if run.start + length as u64 == run.end => (length, length),
                Some(last) => (last + 1, last + 1),
                None => (length, length - OVERLAP_BYTES),
            };
            if encoding == UTF_8 {
                self.find_in(&block[..searched], lines, most);
            } else {
                self.find_in(decode(&block[..searched], encoding).text.as_bytes(), lines, most);
            }
            offset = run.start + passed as u64;
            if lines.len() >= most {
                return Ok(Stopped::WithEnough);
            } else if offset < log.total && Instant::now() >= deadline {
                return Ok(Stopped::OutOfTime { offset });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn a_block_gives_the_lines_that_match_one_by_one(
            text in "([ab ]{0,4}\r?\n){0,8}[ab]{0,2}",
            pattern in prop::sample::select(vec!["a", "^a", "b$", "^$", r"a\sb", "a[^x]*b", r"\Aa", r"b\z", ""]),
        ) {
            let finder = LineFinder::new("output", pattern).unwrap();
            let mut found = Vec::new();
            finder.find_in(text.as_bytes(), &mut found, usize::MAX);
            let expected: Vec<_> = text.lines().filter(|line| finder.in_line.is_match(line.as_bytes())).collect();
            prop_assert_eq!(found, expected);
        }
    }
}
