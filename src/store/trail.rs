//! The audit file. Each line holds the hash of the one before, and the store holds the last, so that a cut shows too.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Result, fail};
use crate::model::audit::Record;
use crate::model::now;

const SEAL_START: &str = r#","hash":""#;
const SEAL_BYTES: usize = SEAL_START.len() + 64 + "\"}\n".len();
/// More than the longest line.
const TAIL_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Head {
    pub seq: u64,
    pub hash: String,
}

#[derive(Serialize)]
struct Line<'a> {
    seq: u64,
    at: Timestamp,
    #[serde(flatten)]
    record: &'a Record,
    prev: &'a str,
}

#[derive(Deserialize)]
struct Link {
    seq: u64,
    prev: String,
    hash: String,
}

pub struct Trail {
    path: PathBuf,
    pub head: Head,
    /// The file's end is known to be whole, and `head` to be its last record or later.
    is_sound: bool,
}

fn seal(unsealed: &[u8]) -> String {
    hex::encode(Sha256::digest(unsealed))
}

impl Trail {
    pub fn new(path: PathBuf, head: Head) -> Self {
        Self { path, head, is_sound: false }
    }

    /// A crash or a full disk may have left half a line, or lines that the store has not heard of.
    fn mend(&mut self, file: &mut File) -> io::Result<()> {
        let (start, mut tail) = (file.metadata()?.len().saturating_sub(TAIL_BYTES), Vec::new());
        file.seek(io::SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut tail))?;
        let whole = memchr::memrchr(b'\n', &tail).map_or(0, |end| end + 1);
        if whole < tail.len() {
            file.set_len(start + whole as u64)?;
        }
        let last = tail[..whole].trim_ascii_end().rsplit(|byte| *byte == b'\n').next();
        if let Some(link) =
            last.and_then(|line| serde_json::from_slice::<Link>(line).ok()).filter(|it| it.seq > self.head.seq)
        {
            self.head = Head { seq: link.seq, hash: link.hash };
        }
        Ok(())
    }

    fn write(&mut self, records: &[Record]) -> io::Result<()> {
        // Opened each time, so that the operator can move it away.
        let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(&self.path)?;
        if !std::mem::take(&mut self.is_sound) {
            self.mend(&mut file)?;
        }
        let (mut head, mut lines, at) = (self.head.clone(), Vec::new(), now());
        for record in records {
            let start = lines.len();
            serde_json::to_writer(&mut lines, &Line { seq: head.seq + 1, at, record, prev: &head.hash })?;
            lines.pop();
            head = Head { seq: head.seq + 1, hash: seal(&lines[start..]) };
            writeln!(lines, "{SEAL_START}{}\"}}", head.hash)?;
        }
        let is_new = file.metadata()?.len() == 0;
        file.write_all(&lines).and_then(|()| file.sync_data())?;
        if let Some(folder) = self.path.parent().filter(|_| is_new) {
            File::open(folder)?.sync_all()?;
        }
        (self.head, self.is_sound) = (head, true);
        Ok(())
    }

    pub fn append(&mut self, records: &[Record]) -> Result<()> {
        self.write(records).map_err(|cause| match crate::error::Error::of_own_file(&self.path, &cause) {
            full if full.code() == "disk_full" => full,
            _ => fail!("storage-audit", path = &self.path, cause = &cause),
        })
    }
}

/// Follows the chain through one file from `reached`, as far as `head`.
pub fn verify(path: &Path, reached: &mut Head, head: &Head) -> Result<()> {
    let unreadable = |cause: io::Error| fail!("bad_config-unreadable", path = path, cause = &cause);
    let (mut file, mut line) = (io::BufReader::new(File::open(path).map_err(unreadable)?), Vec::new());
    for number in 1_u64.. {
        line.clear();
        if (&mut file).take(TAIL_BYTES).read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
            break;
        } else if reached.seq >= head.seq && !line.ends_with(b"\n") {
            // It is being written.
            break;
        }
        let is_sealed = |link: &Link| link.hash == seal(&line[..line.len().saturating_sub(SEAL_BYTES)]);
        let link = serde_json::from_slice::<Link>(&line).ok().filter(is_sealed);
        let link = link.ok_or_else(|| fail!("audit_broken-altered", path = path, line = number))?;
        if link.seq != reached.seq + 1 {
            return Err(fail!("audit_broken-gap", path = path, line = number, found = link.seq, due = reached.seq + 1));
        } else if link.prev != reached.hash || (link.seq == head.seq && link.hash != head.hash) {
            return Err(fail!("audit_broken-rewritten", path = path, line = number));
        }
        *reached = Head { seq: link.seq, hash: link.hash };
    }
    Ok(())
}
