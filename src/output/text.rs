//! Output as text: pages that split no character, and excerpts that fit a reply.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};

use super::Log;
use crate::error::Result;
use crate::i18n::{Language, Value, msg};

#[derive(Default)]
pub struct Text {
    pub text: String,
    /// Some bytes are not text in the server's encoding, and show as U+FFFD.
    pub lossy: bool,
    pub cut: bool,
}

pub fn decode(bytes: &[u8], encoding: &'static Encoding) -> Text {
    let (text, lossy) = encoding.decode_without_bom_handling(bytes);
    Text { text: text.into_owned(), lossy, cut: false }
}

/// How many of `bytes` make whole characters. None of the encodings needs more than four for one.
pub fn whole_length(bytes: &[u8], encoding: &'static Encoding) -> usize {
    let ends_well = |length: &usize| !decode(&bytes[..*length], encoding).text.ends_with('\u{fffd}');
    (bytes.len().saturating_sub(3)..=bytes.len()).rev().find(ends_well).unwrap_or(bytes.len())
}

/// How many bytes to skip so as not to start inside a character.
pub fn broken_start(bytes: &[u8], encoding: &'static Encoding) -> usize {
    if encoding == UTF_8 {
        return bytes.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
    }
    // Legacy encodings can be entered only after a line's end.
    memchr::memchr(b'\n', bytes).filter(|at| at + 1 < bytes.len()).map_or(0, |at| at + 1)
}

/// What a byte may cost in a reply, where control characters are escaped twice over.
fn cost(byte: &u8) -> u64 {
    match byte {
        b'\n' | b'\t' | b'\r' | b'"' | b'\\' => 2,
        0..0x20 => 6,
        _ => 1,
    }
}

fn affordable<'a>(bytes: impl Iterator<Item = &'a u8>, budget: u64) -> usize {
    let mut spent = 0;
    // Ordinary text, with its line ends, gets its whole budget.
    bytes
        .take_while(|byte| {
            spent += cost(byte);
            spent <= budget + budget / 2
        })
        .count()
}

/// All of `range` if it fits in `budget` bytes, else its head and its tail around a note.
pub fn excerpt(
    log: &Log,
    range: Range<u64>,
    budget: u64,
    encoding: &'static Encoding,
    language: Language,
) -> Result<Text> {
    let length = range.end.saturating_sub(range.start);
    let run = log.run_from(range.start);
    let mut head = if run.start == range.start {
        log.read(range.start..range.end.min(run.end).min(range.start + budget))?
    } else {
        Vec::new()
    };
    if head.len() as u64 == length && affordable(head.iter(), budget) == head.len() {
        return Ok(decode(&head, encoding));
    }
    head.truncate(affordable(head.iter().take(budget as usize / 2), budget / 2));
    head.truncate(whole_length(&head, encoding));
    let tail_start =
        range.end.saturating_sub(budget / 2).max(log.run_start(range.end)).max(range.start + head.len() as u64);
    let tail = log.read(tail_start..range.end)?;
    let tail = &tail[tail.len() - affordable(tail.iter().rev(), budget / 2)..];
    let tail = &tail[broken_start(tail, encoding)..];
    let note = language.say(&msg!("output-omitted", size = Value::Bytes(length - (head.len() + tail.len()) as u64)));
    let head = decode(&head, encoding);
    let tail = decode(tail, encoding);
    Ok(Text { text: format!("{}\n{note}\n{}", head.text, tail.text), lossy: head.lossy || tail.lossy, cut: true })
}
