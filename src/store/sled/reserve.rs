//! A file that only takes space, and gives it up to a commit on a full disk. A cancel or a purge then still works.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::disk::free_bytes;
use crate::platform;

const BYTES: u64 = 4 << 20;

pub struct Reserve {
    folder: PathBuf,
    is_whole: AtomicBool,
}

impl Reserve {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), is_whole: false.into() }
    }

    /// With its length. Nothing here can fail a commit: without a reserve, the write itself reports the full disk.
    fn open(&self) -> Option<(File, u64)> {
        let file = File::options().write(true).create(true).truncate(false).open(self.folder.join("reserve")).ok()?;
        let length = file.metadata().ok()?.len();
        Some((file, length))
    }

    /// Gives up no more than is needed, since whatever filled the disk may take the rest.
    pub fn make_space(&self, bytes: u64) {
        let lacking = bytes.saturating_sub(free_bytes(&self.folder));
        if lacking > 0
            && let Some((file, length)) = self.open()
        {
            self.is_whole.store(false, Relaxed);
            // Some filesystems hand the blocks back only once the change is on disk.
            drop(file.set_len(length.saturating_sub(lacking)).and_then(|()| file.sync_all()));
        }
    }

    pub fn refill(&self) {
        if self.is_whole.load(Relaxed) {
            return;
        }
        let Some((file, length)) = self.open() else { return };
        let more = BYTES.saturating_sub(length).min(free_bytes(&self.folder));
        let is_unsupported = matches!(platform::allocate(&file, length, more), Ok(false));
        self.is_whole.store(length >= BYTES || is_unsupported, Relaxed);
    }
}
