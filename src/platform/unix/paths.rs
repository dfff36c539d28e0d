//! Between this machine's paths and those of servers, which are bytes with `/` between names on every system.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use typed_path::{UnixPath, UnixPathBuf};

/// As the usual filesystem does.
pub const IGNORES_CASE: bool = cfg!(target_os = "macos");
pub const NULL_DEVICE: &str = "/dev/null";

pub fn native_path(path: &UnixPath) -> Cow<'_, Path> {
    Path::new(OsStr::from_bytes(path.as_bytes())).into()
}

pub fn unix_path(path: &Path) -> UnixPathBuf {
    UnixPathBuf::from(path.as_os_str().as_bytes())
}

/// A path as a user typed it, with `/` between its names.
pub fn with_slashes(typed: &str) -> Cow<'_, str> {
    typed.into()
}

/// The first name in the path that no file here can have.
pub fn impossible_name(_path: &UnixPath) -> Option<&[u8]> {
    None
}

/// With its links resolved.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize()
}

/// The network share that a path names, which a mere look at the path would log in to.
pub fn share_of(_path: &Path) -> Option<&OsStr> {
    None
}

/// Where OpenSSH has its files for all accounts.
pub fn system_ssh_folder() -> PathBuf {
    "/etc/ssh".into()
}
