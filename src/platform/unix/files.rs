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

use crate::platform::{FileId, Status};

/// Whether files have permission bits.
pub const HAS_MODES: bool = true;

/// Whether a `FileVersion` tells any two files apart, and any two states of one.
pub const HAS_EXACT_VERSIONS: bool = true;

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

pub fn is_open_to_others(path: &Path) -> io::Result<bool> {
    Ok(path.metadata()?.mode() & 0o077 != 0)
}

pub fn is_writable_by_all(file: &Metadata) -> bool {
    file.mode() & 0o002 != 0
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.mode() & 0o111 != 0)
}

pub fn is_owned_by_this_account(path: &Path) -> io::Result<bool> {
    Ok(path.metadata()?.uid() == rustix::process::geteuid().as_raw())
}

pub fn status(_path: &Path, file: &Metadata) -> Status {
    Status {
        mode: file.mode(),
        size: file.len(),
        modified: file.mtime(),
        nanoseconds: file.mtime_nsec() as u32,
        owner: Some((file.uid(), file.gid())),
    }
}

pub fn id_at(path: &Path) -> io::Result<FileId> {
    path.metadata().map(|file| (file.dev(), file.ino()))
}

pub fn id_of(file: &File) -> io::Result<FileId> {
    file.metadata().map(|file| (file.dev(), file.ino()))
}

pub fn hard_links(path: &Path) -> io::Result<u64> {
    Ok(path.metadata()?.nlink())
}

pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode))
}

pub fn set_owner(file: &File, (user, group): (u32, u32)) -> io::Result<()> {
    std::os::unix::fs::fchown(file, Some(user), Some(group))
}

/// `None` where this system's attributes cannot be read.
#[cfg(target_os = "linux")]
pub fn copy_extended_attributes(from: &File, to: &File) -> Option<io::Result<()>> {
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};
    const LARGEST_ATTRIBUTE: usize = 64 << 10;
    // `to` may have one from its folder.
    _ = fremovexattr(to, "system.posix_acl_access");
    let mut names = vec![0; LARGEST_ATTRIBUTE];
    let mut value = vec![0; LARGEST_ATTRIBUTE];
    let copy = |name: &[u8]| {
        let length = fgetxattr(from, name, &mut value[..])?;
        fsetxattr(to, name, &value[..length], XattrFlags::empty())
    };
    let copied = match flistxattr(from, &mut names[..]) {
        Ok(length) => names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()).try_for_each(copy),
        Err(Errno::OPNOTSUPP) => Ok(()),
        Err(cause) => Err(cause),
    };
    Some(copied.map_err(io::Error::from))
}

#[cfg(not(target_os = "linux"))]
pub fn copy_extended_attributes(_from: &File, _to: &File) -> Option<io::Result<()>> {
    None
}

/// Short only at the end of the file.
pub fn read_up_to(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    while bytes.len() < length {
        let position = offset + bytes.len() as u64;
        if rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), position)? == 0 {
            break;
        }
    }
    bytes.truncate(length);
    Ok(bytes)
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

/// Every file may be sparse.
pub fn allow_holes(_file: &File) {}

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

/// On macOS, `sync_data` asks for `F_FULLFSYNC`, which network filesystems refuse.
pub fn sync_open_file(file: &File, _path: &Path) -> io::Result<()> {
    match file.sync_data() {
        Err(cause) if Errno::from_io_error(&cause) == Some(Errno::NOTSUP) => Ok(rustix::fs::fsync(file)?),
        synced => synced,
    }
}

pub fn sync_file_at(path: &Path) -> io::Result<()> {
    sync_open_file(&File::open(path)?, path)
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// For very many new files, which would each take a sync of their own.
pub fn sync_tree(folder: &Path) -> io::Result<()> {
    rustix::fs::sync();
    // On macOS, only this empties the drive's cache.
    sync_folder(folder)
}
