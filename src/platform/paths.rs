//! Between this machine's paths and those of servers, which are bytes with `/` between names on every system.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use typed_path::{UnixPath, UnixPathBuf};

pub fn native_path(path: &UnixPath) -> &Path {
    Path::new(OsStr::from_bytes(path.as_bytes()))
}

pub fn unix_path(path: &Path) -> UnixPathBuf {
    UnixPathBuf::from(path.as_os_str().as_bytes())
}
