//! Files and folders. They have no mode and no numbered owner, and take their access rules from their folder.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::ops::Range;
use std::os::windows::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_BACKUP_SEMANTICS;

use super::{close_folder_to_others, system};
use crate::platform::{FileId, Status};

pub const HAS_MODES: bool = false;
pub const HAS_EXACT_VERSIONS: bool = false;

const PROGRAM_EXTENSIONS: [&str; 4] = ["exe", "com", "bat", "cmd"];

/// Unlike Unix's, these move the file's position.
pub trait AtOffset {
    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
}

/// Gives how many bytes the file had for it.
fn fill(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
    let mut filled = 0;
    while filled < bytes.len() {
        match file.seek_read(&mut bytes[filled..], offset + filled as u64)? {
            0 => break,
            length => filled += length,
        }
    }
    Ok(filled)
}

impl AtOffset for File {
    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        if fill(self, bytes, offset)? < bytes.len() { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut written = 0;
        while written < bytes.len() {
            match self.seek_write(&bytes[written..], offset + written as u64)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                length => written += length,
            }
        }
        Ok(())
    }
}

pub fn read_up_to(mut file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let position = file.stream_position()?;
    let mut bytes = vec![0; length];
    let filled = fill(file, &mut bytes, offset)?;
    bytes.truncate(filled);
    file.seek(SeekFrom::Start(position)).map(|_| bytes)
}

pub fn private_file() -> OpenOptions {
    File::options()
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    std::fs::create_dir_all(path)?;
    close_folder_to_others(path)
}

pub fn is_writable_by_all(_file: &Metadata) -> bool {
    false
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && PROGRAM_EXTENSIONS.iter().any(|extension| has_extension(path, extension))
}

/// With the mode that the file should have on a server.
pub fn status(path: &Path, file: &Metadata) -> Status {
    let mode = match file.file_type() {
        kind if kind.is_symlink() => 0o120_777,
        kind if kind.is_dir() => 0o040_755,
        _ if has_extension(path, "sh") => 0o100_755,
        _ => 0o100_644,
    };
    let age = file.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    Status {
        mode,
        size: file.len(),
        modified: age.as_secs().cast_signed(),
        nanoseconds: age.subsec_nanos(),
        owner: None,
    }
}

fn open_to_describe(path: &Path) -> io::Result<File> {
    File::options().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

pub fn id_at(path: &Path) -> io::Result<FileId> {
    id_of(&open_to_describe(path)?)
}

pub fn id_of(file: &File) -> io::Result<FileId> {
    winapi_util::file::information(file).map(|found| (found.volume_serial_number(), found.file_index()))
}

pub fn hard_links(path: &Path) -> io::Result<u64> {
    Ok(winapi_util::file::information(open_to_describe(path)?)?.number_of_links())
}

/// Marking a file read-only would keep the next sync from replacing it.
pub fn set_mode(_file: &File, _mode: u32) -> io::Result<()> {
    Ok(())
}

pub fn set_owner(_file: &File, _owner: (u32, u32)) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub fn copy_extended_attributes(_from: &File, _to: &File) -> Option<io::Result<()>> {
    None
}

#[derive(Clone, Copy, PartialEq)]
pub struct FileVersion {
    length: u64,
    created: u64,
    written: u64,
}

impl FileVersion {
    pub fn of(file: &Metadata) -> Self {
        Self { length: file.len(), created: file.creation_time(), written: file.last_write_time() }
    }
}

/// FAT has none, and then stores the zeros.
pub fn allow_holes(file: &File) {
    drop(system::make_sparse(file));
}

/// Holes count as data here, so a backup holds their zeros.
pub fn allocated_bytes(file: &Metadata) -> u64 {
    file.len()
}

pub fn data_extents(_file: &File, length: u64) -> io::Result<Vec<Range<u64>>> {
    Ok(Vec::from_iter((length > 0).then_some(0..length)))
}

/// A file that is not sparse takes space for all its length.
pub fn allocate(file: &File, offset: u64, length: u64) -> io::Result<bool> {
    file.set_len(offset + length).map(|()| true)
}

pub fn free_bytes(path: &Path) -> Option<u64> {
    fs2::available_space(path).ok()
}

pub fn sync_open_file(_file: &File, path: &Path) -> io::Result<()> {
    sync_file_at(path)
}

/// Windows syncs only through a handle that may write.
pub fn sync_file_at(path: &Path) -> io::Result<()> {
    File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?.sync_all()
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    sync_file_at(path)
}

pub fn sync_tree(folder: &Path) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_dir() { sync_tree(&path)? } else { sync_file_at(&path)? }
    }
    sync_folder(folder)
}
