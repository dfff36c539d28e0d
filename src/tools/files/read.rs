//! `file_read`.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Form;
use crate::error::{Result, fail};
use crate::files::diff::is_binary;
use crate::files::{Lines, sha256};
use crate::i18n::msg;
use crate::output::text::{decode, whole_length};
use crate::pipeline::arguments::SudoChoice;
use crate::pipeline::file_access::{FileOrigin, FileSource, Located};
use crate::pipeline::limits::check_size;
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::policy::Usage;

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("file_read", Toolset::Default, Effect::ReadsServers, read)]
}

#[derive(Deserialize, JsonSchema)]
pub struct Read {
    #[serde(flatten)]
    source: super::SourceArguments,
    #[serde(flatten)]
    part: Part,
    sudo: Option<SudoChoice>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Part {
    pub encoding: Option<Form>,
    #[schemars(range(min = 1))]
    pub offset: Option<u64>,
    #[schemars(range(min = 1))]
    pub limit: Option<u64>,
    pub byte_offset: Option<u64>,
    #[schemars(range(min = 1))]
    pub byte_limit: Option<u64>,
    #[schemars(range(min = 1))]
    pub tail: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Content {
    origin: FileOrigin,
    #[serde(flatten)]
    text: Text,
    size: u64,
    mtime: u64,
    #[serde(flatten)]
    extent: Extent,
}

#[derive(Serialize, JsonSchema)]
pub struct Text {
    content: String,
    encoding: Form,
    binary_detected: Option<bool>,
    lossy: Option<bool>,
    masked: Option<bool>,
    note: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
struct Extent {
    hash: Option<String>,
    is_partial: Option<bool>,
    offset: Option<u64>,
    limit: Option<u64>,
    total_lines: Option<u64>,
    returned_lines: Option<usize>,
    byte_offset: Option<u64>,
    next_byte_offset: Option<u64>,
    eof: Option<bool>,
}

impl Text {
    /// Takes bytes whose secrets are hidden.
    pub fn new(call: &Call, located: &Located, bytes: &[u8], asked: Form, is_masked: bool) -> Self {
        let is_detected = asked == Form::Utf8 && is_binary(bytes);
        let (content, encoding, is_lossy) = if asked == Form::Base64 || is_detected {
            (BASE64_STANDARD.encode(bytes), Form::Base64, false)
        } else {
            let text = decode(bytes, located.access.encoding);
            (text.text, Form::Utf8, text.lossy)
        };
        let notes = [
            is_detected.then(|| msg!("file-binary")),
            is_lossy.then(|| msg!("file-lossy", encoding = located.access.encoding.name())),
            is_masked.then(|| msg!("file-masked")),
        ];
        Self {
            content,
            encoding,
            binary_detected: is_detected.then_some(true),
            lossy: is_lossy.then_some(true),
            masked: is_masked.then_some(true),
            note: notes.iter().flatten().map(|note| call.say(note)).reduce(|all, note| all + " " + &note),
        }
    }
}

fn count_lines(bytes: &[u8]) -> Option<usize> {
    Some(bytes.split_inclusive(|byte| *byte == b'\n').count())
}

/// Also says whether a secret was hidden, even one that only reaches into the range.
async fn range(located: &Located, start: u64, length: u64, form: Form) -> Result<(Vec<u8>, bool, Extent)> {
    let before = located.access.margin().min(start);
    let after = located.access.margin() + 1;
    let wide = located.file()?.part(start - before..start + length + after).await?;
    let mut hidden = wide.clone();
    located.access.hide(&mut hidden);
    let from = wide.len().min(before as usize);
    let mut to = wide.len().min(from + length as usize);
    let is_end = to == wide.len();
    if form == Form::Utf8 && !is_end && !is_binary(&wide[from..to]) {
        to = Some(from + whole_length(&wide[from..to], located.access.encoding)).filter(|it| *it > from).unwrap_or(to);
    }
    let next = Some(start + (to - from) as u64);
    let extent = Extent { byte_offset: Some(start), next_byte_offset: next, eof: Some(is_end), ..Extent::default() };
    Ok((hidden[from..to].to_vec(), hidden[from..to] != wide[from..to], extent))
}

pub async fn read(call: Arc<Call>, Read { source, part, sudo }: Read) -> Result<Content> {
    part_of(&call, &source.source()?, part, SudoChoice::user(sudo)?).await
}

pub async fn part_of(call: &Call, source: &FileSource, part: Part, sudo: Option<String>) -> Result<Content> {
    let Part { encoding, offset, limit, byte_offset, byte_limit, tail } = part;
    // Beside lines, it is only a blank that a client has filled in.
    let byte_offset = byte_offset.filter(|start| *start > 0 || offset.or(limit).or(tail).is_none());
    let ways = [("offset", offset.or(limit)), ("byte_offset", byte_offset.or(byte_limit)), ("tail", tail)];
    let limits = &call.setup.config.limits;
    let chosen = ways.iter().filter(|(_, given)| given.is_some());
    let chosen: Vec<_> = chosen.map(|(name, _)| *name).collect();
    if let [first, second, ..] = chosen[..] {
        return Err(fail!("bad_argument-together", first = first, second = second));
    }
    check_size("byte_limit", byte_limit.unwrap_or(0) as usize, limits.stdin, "stdin")?;
    let located = call.locate(source, sudo, Usage::Read).await?;
    let form = encoding.unwrap_or_default();
    let file = located.file()?;
    let mut is_masked = false;
    let (mut bytes, extent) = match chosen.first().copied() {
        Some("offset") => {
            let first = offset.unwrap_or(1) - 1;
            let wanted = first..first.saturating_add(limit.unwrap_or(u64::MAX));
            let Lines { bytes, whole } = file.lines(wanted, limits.stdin).await?;
            let (hash, total_lines) = whole.unzip();
            let returned_lines = count_lines(&bytes);
            (bytes, Extent { hash, total_lines, returned_lines, offset: Some(first + 1), limit, ..Extent::default() })
        }
        Some("tail") => {
            let (start, bytes) = file.tail(tail.unwrap_or(1) as usize, limits.stdin).await?;
            let next_byte_offset = Some(start + bytes.len() as u64);
            let returned_lines = count_lines(&bytes);
            (bytes, Extent { byte_offset: Some(start), next_byte_offset, returned_lines, ..Extent::default() })
        }
        Some(_) => {
            let length = byte_limit.unwrap_or(limits.output_page);
            let (bytes, has_hidden, extent) = range(&located, byte_offset.unwrap_or(0), length, form).await?;
            is_masked = has_hidden;
            (bytes, extent)
        }
        None => {
            let bytes = file.whole(limits.stdin).await?;
            let hash = Some(sha256(&bytes));
            (bytes, Extent { hash, ..Extent::default() })
        }
    };
    is_masked |= located.access.hide(&mut bytes);
    Ok(Content {
        text: Text::new(call, &located, &bytes, form, is_masked),
        origin: located.origin,
        size: if chosen.is_empty() { bytes.len() as u64 } else { file.meta.size },
        mtime: u64::from(file.meta.modified) * 1000 + u64::from(file.meta.nanoseconds) / 1_000_000,
        extent: Extent { is_partial: chosen.first().map(|_| true), ..extent },
    })
}
