//! The operator's text files: reading them, and noticing when they change.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::error::{Result, fail};
use crate::i18n::{Message, Value, msg};
use crate::platform;

const LARGEST_FILE: u64 = 64 << 20;

pub struct TextFile {
    pub path: PathBuf,
    pub text: String,
    line_ends: Vec<usize>,
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
            .map_err(|cause| fail!("bad_config-unreadable", path = path, cause = &cause))?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(fail!("too_large-file", path = path, limit = Value::Bytes(LARGEST_FILE)));
        }
        Ok(Self::of(path, &bytes))
    }

    pub fn of(path: &Path, bytes: &[u8]) -> Self {
        let text = encoding_rs::UTF_8.decode(bytes).0.into_owned();
        let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        Self { path: path.to_owned(), text, line_ends }
    }

    pub fn line_at(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end < offset) + 1
    }

    pub fn place(&self, line: usize) -> Message {
        msg!("place-line", path = &self.path, line = line)
    }

    /// Each line with its number.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(self.text.lines())
    }
}

pub fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(|| "/".into())
}

/// Expands a leading `~`, and makes a relative path start at `base`.
pub fn resolve(path: &str, base: &Path) -> PathBuf {
    match platform::with_slashes(path).strip_prefix('~') {
        Some("") => home(),
        Some(rest) if rest.starts_with('/') => {
            home().join(rest.trim_start_matches('/').replace('/', std::path::MAIN_SEPARATOR_STR))
        }
        _ => base.join(path),
    }
}

/// ssh.exe takes both names.
pub fn is_null_device(path: &Path) -> bool {
    path.ends_with(platform::NULL_DEVICE) || path.ends_with("dev/null")
}

type Stamp = Option<platform::FileVersion>;

/// The files and folders that a reading depended on, present or not.
#[derive(Default)]
pub struct Watched {
    sources: Vec<(PathBuf, Stamp)>,
    /// Folders of which only some files are read.
    listings: Vec<(PathBuf, Stamp)>,
    /// When a command's answer that it used gets too old.
    pub expires_at: Option<Instant>,
}

impl Watched {
    /// Called before reading, so that an edit made meanwhile counts as a change.
    pub fn add(&mut self, path: &Path) {
        self.sources.push((path.to_owned(), stamp(path)));
    }

    pub fn add_listing(&mut self, folder: &Path) {
        self.listings.push((folder.to_owned(), stamp(folder)));
    }

    pub fn sources(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.iter().map(|(path, _)| path)
    }

    pub fn read(&mut self, path: &Path) -> Result<TextFile> {
        self.add(path);
        TextFile::read(path)
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|at| at <= Instant::now())
    }

    pub fn changed(&self) -> bool {
        self.sources.iter().chain(&self.listings).any(|(path, seen)| stamp(path) != *seen)
    }
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| platform::FileVersion::of(&file))
}
