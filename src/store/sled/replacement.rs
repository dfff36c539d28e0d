//! Putting a rebuilt database in the place of the old one. A crash at any point leaves one of the two, whole.
//!
//! The new one is built in `draft`. Renaming that folder to `replacement` decides; its files then move up.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::disk::sync_folder;
use crate::error::{Error, Result};

const DRAFT: &str = "draft";
const DECIDED: &str = "replacement";

fn remove_folder(folder: &Path) -> io::Result<()> {
    match std::fs::remove_dir_all(folder) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        removed => removed,
    }
}

/// sled's snapshots, which describe one `db` file and no other.
pub fn snapshots(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("snap.")).map(|entry| entry.path()).collect()
}

/// Removes any earlier draft, and gives the folder in which to build.
pub fn clear_draft(queue: &Path) -> Result<PathBuf> {
    let draft = queue.join(DRAFT);
    remove_folder(&draft).map_err(|cause| Error::of_own_file(&draft, &cause))?;
    Ok(draft)
}

/// Neither database may be open.
pub fn install_draft(queue: &Path) -> Result<()> {
    let decide = || {
        sync_folder(&queue.join(DRAFT))?;
        std::fs::rename(queue.join(DRAFT), queue.join(DECIDED))?;
        sync_folder(queue)
    };
    decide().map_err(|cause| Error::of_own_file(queue, &cause))?;
    finish(queue)
}

/// Completes a replacement that was decided, if there is one.
pub fn finish(queue: &Path) -> Result<()> {
    let decided = queue.join(DECIDED);
    if decided.exists() { move_up(&decided, queue).map_err(|cause| Error::of_own_file(queue, &cause)) } else { Ok(()) }
}

fn move_up(decided: &Path, queue: &Path) -> io::Result<()> {
    // `db` moves first, so while it has not, the snapshots above are still the old ones.
    if decided.join("db").exists() {
        snapshots(queue).iter().try_for_each(std::fs::remove_file)?;
        sync_folder(queue)?;
        std::fs::rename(decided.join("db"), queue.join("db"))?;
        sync_folder(queue)?;
    }
    for entry in decided.read_dir()?.collect::<io::Result<Vec<_>>>()? {
        let destination = queue.join(entry.file_name());
        remove_folder(&destination)?;
        std::fs::rename(entry.path(), destination)?;
    }
    std::fs::remove_dir(decided)?;
    sync_folder(queue)
}
