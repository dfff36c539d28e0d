//! The number of the last commit, in a file apart from sled, which silently drops all that follows a damaged record.
//!
//! It is written after its commit is on disk, so it is never ahead of a healthy store.

use crate::error::{Error, Result};
use crate::platform::{self, AtOffset};
use std::fs::File;
use std::path::{Path, PathBuf};

pub struct Witness {
    path: PathBuf,
    file: File,
}

/// Always of the same length, so that writing it again takes no space.
fn line(commits: u64) -> String {
    format!("{commits:020} {:08x}\n", crc32fast::hash(&commits.to_be_bytes()))
}

impl Witness {
    /// `None` when the file is missing or damaged.
    pub fn read(path: &Path) -> Option<u64> {
        let text = std::fs::read_to_string(path).ok()?;
        let commits = text.split(' ').next()?.parse().ok()?;
        (text == line(commits)).then_some(commits)
    }

    pub fn start(path: &Path, commits: u64) -> Result<Self> {
        let failed = |cause| Error::of_own_file(path, &cause);
        let file = platform::private_file().write(true).create(true).truncate(false).open(path).map_err(failed)?;
        let witness = Self { path: path.to_owned(), file };
        witness.write(commits)?;
        witness.file.set_len(line(commits).len() as u64).and_then(|()| witness.file.sync_data()).map_err(failed)?;
        Ok(witness)
    }

    /// Not synced: that would slow every commit, and a witness that is behind does no harm.
    pub fn write(&self, commits: u64) -> Result<()> {
        self.file.write_all_at(line(commits).as_bytes(), 0).map_err(|cause| Error::of_own_file(&self.path, &cause))
    }
}
