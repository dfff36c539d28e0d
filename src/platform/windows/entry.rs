//! A name in a folder that is held open, so that no link put on the way afterwards can redirect its use.
//!
//! Windows works by path. What keeps a path's meaning is that nothing can rename or remove a folder that is held.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileTypeExt, OpenOptionsExt, symlink_dir, symlink_file};
use std::path::{Path, PathBuf};

use windows_sys::Win32::Foundation::GENERIC_READ;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, FILE_READ_DATA, FILE_SHARE_READ,
    FILE_SHARE_WRITE, FILE_TRAVERSE, FILE_WRITE_ATTRIBUTES,
};

use super::{share_of, status, system, verbatim};
use crate::platform::Status;

pub struct FolderEntry {
    /// With `\\?\`, under which a path may be long.
    path: PathBuf,
    _folders: Vec<File>,
}

/// Refuses a link or a junction. Windows holds nothing for a handle with no `access` to the content.
fn hold(path: &Path, access: u32) -> io::Result<File> {
    let held = File::options()
        .access_mode(access | FILE_READ_ATTRIBUTES)
        .share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT)
        .open(path)?;
    if held.metadata()?.is_symlink() { Err(ErrorKind::PermissionDenied.into()) } else { Ok(held) }
}

/// `SSH~1` may be a second name of `.ssh`, which no check of the path would see.
fn check_not_short_name(path: &Path) -> io::Result<()> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_short = name(path).contains('~')
        && !path.is_symlink()
        && path.canonicalize().is_ok_and(|real| name(&real) != name(path));
    if is_short { Err(ErrorKind::InvalidFilename.into()) } else { Ok(()) }
}

impl FolderEntry {
    pub fn find(path: &Path) -> io::Result<Self> {
        let path = verbatim(path)?;
        check_not_short_name(&path)?;
        Ok(Self { path, _folders: Vec::new() })
    }

    pub fn find_through_no_link(path: &Path) -> io::Result<Self> {
        let mut way: Vec<_> = path.ancestors().skip(1).collect();
        way.reverse();
        let held = |folder| hold(folder, FILE_TRAVERSE).and_then(|held| check_not_short_name(folder).map(|()| held));
        let folders = way.into_iter().map(held).collect::<io::Result<_>>()?;
        Ok(Self { _folders: folders, ..Self::find(path)? })
    }

    /// In two steps, since a handle that does not follow links would not fetch a cloud drive's file either.
    fn open(&self, options: &mut fs::OpenOptions) -> io::Result<File> {
        let _no_link = hold(&self.path, FILE_READ_DATA)?;
        options.custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(&self.path)
    }

    pub fn open_to_read(&self) -> io::Result<File> {
        self.open(File::options().read(true))
    }

    pub fn open_to_write(&self) -> io::Result<File> {
        self.open(File::options().write(true))
    }

    pub fn open_to_set_attributes(&self) -> io::Result<File> {
        self.open(File::options().access_mode(GENERIC_READ | FILE_WRITE_ATTRIBUTES))
    }

    pub fn create_new(&self, _mode: u32) -> io::Result<File> {
        File::create_new(&self.path)
    }

    pub fn create_or_empty(&self, mode: u32) -> io::Result<File> {
        match self.open(File::options().write(true).truncate(true)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => self.create_new(mode),
            opened => opened,
        }
    }

    pub fn rename_over(&self, to: &Self) -> io::Result<()> {
        fs::rename(&self.path, &to.path)
    }

    pub fn rename_to_free_name(&self, to: &Self) -> io::Result<()> {
        system::rename_to_free_name(&self.path, &to.path)
    }

    pub fn children(&self) -> io::Result<Vec<(OsString, Status)>> {
        let _no_link = hold(&self.path, FILE_TRAVERSE)?;
        let mut entries = Vec::new();
        for entry in self.path.read_dir()? {
            let entry = entry?;
            // A folder's own record of a file's size and time may be out of date.
            match entry.path().symlink_metadata() {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                found => entries.push((entry.file_name(), status(&entry.path(), &found?))),
            }
        }
        Ok(entries)
    }

    pub fn read_link(&self) -> io::Result<PathBuf> {
        self.path.read_link()
    }

    /// A link to a share would have whoever follows it log in to a host of the server's choice.
    pub fn make_link(&self, target: &Path) -> io::Result<()> {
        if share_of(target).is_some() {
            return Err(ErrorKind::PermissionDenied.into());
        } else if self.path.with_file_name(target).is_dir() {
            symlink_dir(target, &self.path)?;
        } else {
            symlink_file(target, &self.path)?;
        }
        // Wine says that it has made one.
        if self.path.is_symlink() { Ok(()) } else { Err(ErrorKind::Unsupported.into()) }
    }

    pub fn set_link_owner(&self, _owner: (u32, u32)) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn make_folder(&self, _mode: u32) -> io::Result<()> {
        fs::create_dir(&self.path)
    }

    pub fn remove_folder(&self) -> io::Result<()> {
        fs::remove_dir(&self.path)
    }

    pub fn remove_file(&self) -> io::Result<()> {
        let is_link_to_folder = self.path.symlink_metadata()?.file_type().is_symlink_dir();
        if is_link_to_folder { self.remove_folder() } else { fs::remove_file(&self.path) }
    }
}
