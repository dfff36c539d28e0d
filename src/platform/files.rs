//! Files and folders: who may use them, and what they take on disk.

use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::ops::Range;
/// Reading and writing at an offset, without moving the file's position.
pub use std::os::unix::fs::FileExt as AtOffset;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{FallocateFlags, SeekFrom};
use rustix::io::Errno;

/// A file that these options create is for this account alone.
pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

/// With its missing parents.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn close_folder_to_others(path: &Path) -> io::Result<()> {
    std::fs::set_permissions(path, Permissions::from_mode(0o700))
}

pub fn is_open_to_others(file: &Metadata) -> bool {
    file.mode() & 0o077 != 0
}

pub fn is_writable_by_all(file: &Metadata) -> bool {
    file.mode() & 0o002 != 0
}

pub fn is_executable(file: &Metadata) -> bool {
    file.mode() & 0o111 != 0
}

pub fn is_owned_by_this_account(file: &Metadata) -> bool {
    file.uid() == super::user_id()
}

/// Differs after any change to the file, even one that sets its time back.
#[derive(Clone, Copy, PartialEq)]
pub struct FileVersion {
    inode: u64,
    length: u64,
    changed: (i64, i64),
}

impl FileVersion {
    pub fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), length: file.len(), changed: (file.ctime(), file.ctime_nsec()) }
    }
}

/// Less than its length, for a sparse file.
pub fn allocated_bytes(file: &Metadata) -> u64 {
    file.blocks() * 512
}

/// Has the disk set space aside for this part of the file. False where the filesystem cannot.
pub fn allocate(file: &File, offset: u64, length: u64) -> io::Result<bool> {
    match rustix::fs::fallocate(file, FallocateFlags::empty(), offset, length) {
        Ok(()) => Ok(true),
        Err(Errno::OPNOTSUPP) => Ok(false),
        Err(cause) => Err(cause.into()),
    }
}

/// `None` for a filesystem that does not tell.
pub fn free_bytes(path: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The parts of a file's first `length` bytes that are no hole.
pub fn data_extents(file: &File, length: u64) -> io::Result<Vec<Range<u64>>> {
    let mut extents = Vec::new();
    let mut end = 0;
    while end < length {
        let start = match rustix::fs::seek(file, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => break,
            start => start?.min(length),
        };
        end = rustix::fs::seek(file, SeekFrom::Hole(start))?.min(length);
        extents.push(start..end);
    }
    Ok(extents)
}

/// For very many new files, which would each take a sync of their own.
pub fn sync_all_files() {
    rustix::fs::sync();
}
