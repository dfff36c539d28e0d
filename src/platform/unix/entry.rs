//! A name in a folder that is held open, so that no link put on the way afterwards can redirect its use.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Dir, Gid, Mode, OFlags, RenameFlags, Stat, Uid, openat, statat};
use rustix::io::Errno;

use crate::platform::Status;

/// A folder that may be crossed but not read must still be opened.
#[cfg(target_os = "linux")]
const TO_CROSS: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const TO_CROSS: OFlags = OFlags::RDONLY;

pub struct FolderEntry {
    folder: OwnedFd,
    name: OsString,
}

fn open_folder(from: impl AsFd, path: &OsStr, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(openat(from, path, TO_CROSS | OFlags::DIRECTORY | OFlags::CLOEXEC | flags, Mode::empty())?)
}

fn folder_and_name(path: &Path) -> (&Path, &OsStr) {
    path.parent().zip(path.file_name()).unwrap_or((path, ".".as_ref()))
}

#[allow(clippy::unnecessary_cast, reason = "these types differ between systems")]
fn status(found: &Stat) -> Status {
    Status {
        mode: found.st_mode as u32,
        size: found.st_size as u64,
        modified: found.st_mtime as i64,
        nanoseconds: found.st_mtime_nsec as u32,
        owner: Some((found.st_uid, found.st_gid)),
    }
}

impl FolderEntry {
    pub fn find(path: &Path) -> io::Result<Self> {
        let (way, name) = folder_and_name(path);
        Ok(Self { folder: open_folder(CWD, way.as_os_str(), OFlags::empty())?, name: name.into() })
    }

    /// Fails if a folder on the way to this absolute path is a link.
    pub fn find_through_no_link(path: &Path) -> io::Result<Self> {
        let (way, name) = folder_and_name(path);
        let top = open_folder(CWD, "/".as_ref(), OFlags::empty())?;
        let folder = way.iter().skip(1).try_fold(top, |folder, name| open_folder(folder, name, OFlags::NOFOLLOW))?;
        Ok(Self { folder, name: name.into() })
    }

    /// A file that was swapped for a link or a FIFO is neither followed nor waited for.
    fn open(&self, flags: OFlags, mode: u32) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(openat(&self.folder, &self.name, flags, Mode::from_raw_mode(mode as _))?.into())
    }

    pub fn open_to_read(&self) -> io::Result<File> {
        self.open(OFlags::RDONLY, 0)
    }

    pub fn open_to_write(&self) -> io::Result<File> {
        self.open(OFlags::WRONLY, 0)
    }

    /// A folder too. It can also be read.
    pub fn open_to_set_attributes(&self) -> io::Result<File> {
        self.open_to_read()
    }

    pub fn create_new(&self, mode: u32) -> io::Result<File> {
        self.open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, mode)
    }

    pub fn create_or_empty(&self, mode: u32) -> io::Result<File> {
        self.open(OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC, mode)
    }

    pub fn rename_over(&self, to: &Self) -> io::Result<()> {
        Ok(rustix::fs::renameat(&self.folder, &self.name, &to.folder, &to.name)?)
    }

    pub fn rename_to_free_name(&self, to: &Self) -> io::Result<()> {
        match rustix::fs::renameat_with(&self.folder, &self.name, &to.folder, &to.name, RenameFlags::NOREPLACE) {
            Ok(()) => Ok(()),
            Err(_) if statat(&to.folder, &to.name, AtFlags::SYMLINK_NOFOLLOW).is_ok() => {
                Err(ErrorKind::AlreadyExists.into())
            }
            // Network filesystems lack the flag.
            Err(_) => self.rename_over(to),
        }
    }

    pub fn children(&self) -> io::Result<Vec<(OsString, Status)>> {
        let folder = self.open(OFlags::RDONLY | OFlags::DIRECTORY, 0)?;
        let mut entries = Vec::new();
        for entry in Dir::read_from(&folder)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            match statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
                _ if name == "." || name == ".." => {}
                Err(Errno::NOENT) => {}
                found => entries.push((name.into(), status(&found?))),
            }
        }
        Ok(entries)
    }

    pub fn read_link(&self) -> io::Result<PathBuf> {
        let target = rustix::fs::readlinkat(&self.folder, &self.name, Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    pub fn make_link(&self, target: &Path) -> io::Result<()> {
        Ok(rustix::fs::symlinkat(target, &self.folder, &self.name)?)
    }

    pub fn set_link_owner(&self, (user, group): (u32, u32)) -> io::Result<()> {
        let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
        Ok(rustix::fs::chownat(&self.folder, &self.name, user, group, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    pub fn make_folder(&self, mode: u32) -> io::Result<()> {
        Ok(rustix::fs::mkdirat(&self.folder, &self.name, Mode::from_raw_mode(mode as _))?)
    }

    pub fn remove_folder(&self) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.folder, &self.name, AtFlags::REMOVEDIR)?)
    }

    /// Or a link.
    pub fn remove_file(&self) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.folder, &self.name, AtFlags::empty())?)
    }
}
