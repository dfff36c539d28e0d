//! The audit file. Each line holds the hash of the one before, and the store holds the last, so that a cut shows too.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, Write};
use std::path::{Path, PathBuf};

use crate::error::{Code, Error, Result, fail};
use crate::model::audit::{PastRecord, Record};
use crate::platform;
use crate::store::audit_chain::{self, Lines, Link, TAIL_BYTES};
use crate::store::{AuditPage, Head};

/// Several times the longest record.
const PAGE_BYTES: u64 = 512 << 10;

pub struct AuditLog {
    path: PathBuf,
    head: Head,
    /// Committed, and perhaps not in the file yet.
    unwritten: Lines,
    /// It has committed lines that may not be on the disk yet.
    unsynced: Option<File>,
    /// The file's end is known to be whole, and `head` to be its last record or later.
    is_sound: bool,
}

/// The file's last whole record, and where that ends.
fn last_link(file: &mut File) -> io::Result<(Option<Link>, u64)> {
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    let mut tail = Vec::new();
    file.seek(io::SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut tail))?;
    let whole = memchr::memrchr(b'\n', &tail).map_or(0, |end| end + 1);
    let last = tail[..whole].trim_ascii_end().rsplit(|byte| *byte == b'\n').next();
    Ok((last.and_then(|line| serde_json::from_slice(line).ok()), start + whole as u64))
}

impl AuditLog {
    /// `last_lines` are those of the latest commit that had any, which a crash may have kept from the file.
    pub fn new(path: PathBuf, head: Head, last_lines: Lines) -> Self {
        // A file that is empty has been rotated, and the lines are in the earlier one.
        let is_empty = path.metadata().map_or(true, |file| file.len() == 0);
        let unwritten = if is_empty { Lines::new() } else { last_lines };
        Self { path, head, unwritten, unsynced: None, is_sound: false }
    }

    /// A crash or a full disk may have left half a line, or lines that the store has not heard of.
    fn mend(&mut self, file: &mut File) -> io::Result<()> {
        let (last, end) = last_link(file)?;
        if end < file.metadata()?.len() {
            // On Windows, a handle that appends cannot shorten its file.
            File::options().write(true).open(&self.path)?.set_len(end)?;
        }
        if let Some(link) = last {
            self.unwritten.retain(|(seq, _)| *seq > link.seq);
            if link.seq > self.head.seq {
                self.head = Head { seq: link.seq, hash: link.hash };
            }
        }
        Ok(())
    }

    /// The lines that would follow the head, and the head after them.
    pub fn seal(&self, records: &[&Record]) -> Result<(Head, Lines)> {
        audit_chain::extend(self.head.clone(), records.iter().copied())
    }

    fn failure(&self, cause: &io::Error) -> Error {
        match Error::of_own_file(&self.path, cause) {
            full if full.code() == Code::DiskFull => full,
            _ => fail!("storage-audit", path = &self.path, cause = cause),
        }
    }

    /// Opened each time, so that the operator can move it away.
    fn open(&mut self) -> io::Result<File> {
        let mut file = platform::private_file().read(true).append(true).create(true).open(&self.path)?;
        if !std::mem::take(&mut self.is_sound) {
            self.mend(&mut file)?;
        }
        Ok(file)
    }

    fn write(&mut self, mut file: File, lines: &Lines) -> io::Result<()> {
        let text: String = self.unwritten.iter().chain(lines).map(|(_, line)| line.as_str()).collect();
        if text.is_empty() {
            return Ok(());
        }
        let is_new = file.metadata()?.len() == 0;
        file.write_all(text.as_bytes())?;
        self.unsynced = Some(file);
        if is_new {
            self.sync()?;
            self.path.parent().map_or(Ok(()), crate::disk::sync_folder)?;
        }
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.unsynced.take().map_or(Ok(()), |file| file.sync_data()).inspect_err(|_| self.is_sound = false)
    }

    fn append_unsynced(&mut self, records: &[&Record]) -> Result<()> {
        let file = self.open().map_err(|cause| self.failure(&cause))?;
        let (head, lines) = self.seal(records)?;
        self.write(file, &lines).map_err(|cause| self.failure(&cause))?;
        (self.head, self.unwritten, self.is_sound) = (head, Lines::new(), true);
        Ok(())
    }

    /// With no record, it still fails if the file cannot be written to.
    pub fn append(&mut self, records: &[&Record]) -> Result<()> {
        self.append_unsynced(records)?;
        self.sync().map_err(|cause| self.failure(&cause))
    }

    /// Takes what `seal` gave, once the store holds it. Nobody need wait for the file's sync, which `catch_up` makes.
    pub fn add_committed(&mut self, head: Head, lines: Lines) {
        (self.head, self.unwritten) = (head, lines);
        if !self.unwritten.is_empty()
            && let Err(error) = self.append_unsynced(&[])
        {
            tracing::error!(%error, "the audit is behind");
        }
    }

    pub fn catch_up(&mut self) -> Result<()> {
        self.sync().map_err(|cause| self.failure(&cause))?;
        if self.unwritten.is_empty() { Ok(()) } else { self.append(&[]) }
    }
}

/// The records that follow `seq`, but for lines that cannot be read. A missing file has none.
pub fn each_after(path: &Path, seq: u64, mut visit: impl FnMut(PastRecord) -> Result<()>) -> Result<()> {
    let unreadable = |cause: io::Error| Error::of_own_file(path, &cause);
    let Some(mut file) = File::open(path).ok().filter(|_| path.is_file()) else { return Ok(()) };
    if last_link(&mut file).map_err(unreadable)?.0.is_some_and(|last| last.seq <= seq) {
        return Ok(());
    }
    file.rewind().map_err(unreadable)?;
    for line in io::BufReader::new(file).split(b'\n') {
        match serde_json::from_slice::<PastRecord>(&line.map_err(unreadable)?) {
            Ok(record) if record.seq > seq => visit(record)?,
            _ => {}
        }
    }
    Ok(())
}

/// The cursor is a place in the file.
pub fn page(path: &Path, cursor: Option<u64>, limit: usize) -> Result<AuditPage> {
    let length = path.metadata().map_or(0, |file| file.len());
    let mut end = cursor.unwrap_or(length).min(length);
    let start = end.saturating_sub(PAGE_BYTES);
    let mut bytes = Vec::new();
    if end > 0 {
        let read = |mut file: File| {
            file.seek(io::SeekFrom::Start(start)).and_then(|_| file.take(end - start).read_to_end(&mut bytes))
        };
        File::open(path).and_then(read).map_err(|cause| Error::of_own_file(path, &cause))?;
    }
    let lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
    let whole = &lines[usize::from(start > 0 && lines.len() > 1)..];
    let mut records = Vec::new();
    for line in whole.iter().rev().take(limit) {
        end -= line.len() as u64;
        records.extend(serde_json::from_slice(line).ok().filter(serde_json::Value::is_object));
    }
    Ok(AuditPage { records, next_cursor: (end > 0).then_some(end) })
}

/// Gives the last record. `head` was read first, so that what is written meanwhile only adds to the file.
pub fn verify(earlier: &[PathBuf], current: &Path, head: &Head) -> Result<Head> {
    let mut reached = Head::default();
    for file in earlier.iter().map(PathBuf::as_path).chain(Some(current).filter(|it| it.exists())) {
        audit_chain::verify_file(file, &mut reached, head)?;
    }
    if reached.seq < head.seq {
        return Err(fail!("audit_broken-cut", path = current, found = reached.seq, due = head.seq));
    }
    Ok(reached)
}

/// Up to its present end. `None` when there is no file.
pub fn as_it_stands(path: &Path) -> Result<Option<io::Take<File>>> {
    let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
    match opened {
        Ok((length, file)) => Ok(Some(file.take(length))),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::of_own_file(path, &cause)),
    }
}

/// The whole lines that start within a page from this place in the file, and where the next one does.
pub fn lines_from(path: &Path, mut place: u64) -> Result<(Vec<String>, Option<u64>)> {
    let unreadable = |cause: io::Error| Error::of_own_file(path, &cause);
    let Some(file) = as_it_stands(path)? else { return Ok((Vec::new(), None)) };
    let mut file = io::BufReader::new(file.into_inner());
    file.seek(io::SeekFrom::Start(place)).map_err(unreadable)?;
    let end = place.saturating_add(PAGE_BYTES);
    let mut lines = Vec::new();
    while place < end {
        let mut line = Vec::new();
        place += file.read_until(b'\n', &mut line).map_err(unreadable)? as u64;
        let Some(whole) = line.strip_suffix(b"\n") else { return Ok((lines, None)) };
        lines.push(String::from_utf8_lossy(whole).into_owned());
    }
    Ok((lines, Some(place)))
}
