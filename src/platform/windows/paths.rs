//! Between this machine's paths and those of servers. `windows_names` has the rules.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf, Prefix};

use typed_path::{UnixPath, UnixPathBuf};

use crate::platform::windows_names;

pub const IGNORES_CASE: bool = true;
pub const NULL_DEVICE: &str = "NUL";

pub fn native_path(path: &UnixPath) -> Cow<'_, Path> {
    PathBuf::from(windows_names::to_native(&path.to_string_lossy())).into()
}

pub fn unix_path(path: &Path) -> UnixPathBuf {
    windows_names::to_unix(&path.to_string_lossy()).into()
}

pub fn with_slashes(typed: &str) -> Cow<'_, str> {
    windows_names::with_slashes(typed).into()
}

/// Names are Unicode here, and mere bytes on a server.
pub fn impossible_name(path: &UnixPath) -> Option<&[u8]> {
    match path.to_str() {
        Some(text) => windows_names::impossible_name(text).map(str::as_bytes),
        None => path.iter().find(|name| str::from_utf8(name).is_err()),
    }
}

/// Without the `\\?\` that `canonicalize` gives, so that it compares with other paths.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    Ok(native_path(&unix_path(&path.canonicalize()?)).into_owned())
}

/// With `\\?\`, under which a path may be long, and Windows reads no name as another.
pub(super) fn verbatim(path: &Path) -> io::Result<PathBuf> {
    let path = windows_names::with_slashes(&std::path::absolute(path)?.to_string_lossy()).replace('/', r"\");
    Ok(path.strip_prefix(r"\\").map_or_else(|| format!(r"\\?\{path}"), |share| format!(r"\\?\UNC\{share}")).into())
}

pub fn share_of(path: &Path) -> Option<&OsStr> {
    match path.components().next()? {
        Component::Prefix(top) if !matches!(top.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_)) => {
            Some(top.as_os_str())
        }
        _ => None,
    }
}

pub fn system_ssh_folder() -> PathBuf {
    Path::new(&std::env::var_os("ProgramData").unwrap_or(r"C:\ProgramData".into())).join("ssh")
}
