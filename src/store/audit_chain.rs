//! The lines of the audit. Each holds the hash of the one before.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Head;
use crate::error::{Error, Result, fail};
use crate::model::audit::Record;
use crate::model::now;

const SEAL_START: &str = r#","hash":""#;
const SEAL_BYTES: usize = SEAL_START.len() + 64 + "\"}\n".len();
/// More than the longest line.
pub const TAIL_BYTES: u64 = 4 << 20;

#[derive(Serialize)]
struct Line<'a> {
    seq: u64,
    at: Timestamp,
    #[serde(flatten)]
    record: &'a Record,
    prev: &'a str,
}

#[derive(Deserialize)]
pub struct Link {
    pub seq: u64,
    prev: String,
    pub hash: String,
}

/// Sealed lines, each with its number.
pub type Lines = Vec<(u64, String)>;

fn seal(unsealed: &[u8]) -> String {
    hex::encode(Sha256::digest(unsealed))
}

/// The lines that would follow `head`, and the head after them.
pub fn extend<'a>(mut head: Head, records: impl Iterator<Item = &'a Record>) -> Result<(Head, Lines)> {
    let mut lines = Lines::new();
    let at = now();
    for record in records {
        let line = Line { seq: head.seq + 1, at, record, prev: &head.hash };
        let mut text = serde_json::to_string(&line).map_err(Error::internal)?;
        text.pop();
        head = Head { seq: line.seq, hash: seal(text.as_bytes()) };
        lines.push((head.seq, format!("{text}{SEAL_START}{}\"}}\n", head.hash)));
    }
    Ok((head, lines))
}

/// Moves `reached` on to this line, which ends with its line break. `path` and `number` say where it stands.
pub fn verify_line(line: &[u8], (path, number): (&Path, u64), reached: &mut Head, head: &Head) -> Result<()> {
    let is_sealed = |link: &Link| link.hash == seal(&line[..line.len().saturating_sub(SEAL_BYTES)]);
    let link = serde_json::from_slice::<Link>(line).ok().filter(is_sealed);
    let link = link.ok_or_else(|| fail!("audit_broken-altered", path = path, line = number))?;
    if link.seq != reached.seq + 1 {
        return Err(fail!("audit_broken-gap", path = path, line = number, found = link.seq, due = reached.seq + 1));
    } else if link.prev != reached.hash || (link.seq == head.seq && link.hash != head.hash) {
        return Err(fail!("audit_broken-rewritten", path = path, line = number));
    }
    *reached = Head { seq: link.seq, hash: link.hash };
    Ok(())
}

/// Follows the chain through one file from `reached`, as far as `head`. It blocks.
pub fn verify_file(path: &Path, reached: &mut Head, head: &Head) -> Result<()> {
    let unreadable = |cause: io::Error| fail!("bad_config-unreadable", path = path, cause = &cause);
    let mut file = io::BufReader::new(File::open(path).map_err(unreadable)?);
    let mut line = Vec::new();
    for number in 1_u64.. {
        line.clear();
        if (&mut file).take(TAIL_BYTES).read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
            break;
        } else if reached.seq >= head.seq && !line.ends_with(b"\n") {
            // It is being written.
            break;
        }
        verify_line(&line, (path, number), reached, head)?;
    }
    Ok(())
}
