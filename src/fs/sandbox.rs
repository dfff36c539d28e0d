//! Where on this machine an agent may read and write.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, openat};

use crate::error::{Error, Result, fail};
use crate::sync::without_blocking_others;

/// A folder that may be crossed but not read must still be opened.
#[cfg(target_os = "linux")]
const TO_CROSS: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const TO_CROSS: OFlags = OFlags::RDONLY;
const SNIFFED_BYTES: usize = 512;

pub struct Sandbox {
    roots: Vec<PathBuf>,
    /// Closed even inside a root: through them an agent could give itself more.
    protected: Vec<PathBuf>,
    patterns: Vec<glob::Pattern>,
    /// Of the protected files, which a hard link shares.
    inodes: HashSet<(u64, u64)>,
}

/// With the links resolved in the part that exists. `None` when the rest holds `..`, or leads through a dangling link.
fn real(path: &Path) -> Option<PathBuf> {
    let (found, base) = path.ancestors().find_map(|ancestor| Some((ancestor.canonicalize().ok()?, ancestor)))?;
    let rest = path.strip_prefix(base).ok()?;
    if rest.iter().count() > 1 && found.join(rest.iter().next()?).is_symlink() {
        return None;
    }
    rest.components().all(|part| part != Component::ParentDir).then(|| found.join(rest).components().collect())
}

/// macOS ignores letter case.
fn is_within(path: &Path, folder: &Path) -> bool {
    let mut parts = path.iter();
    folder.iter().all(|part| parts.next().is_some_and(|other| other.eq_ignore_ascii_case(part)))
}

pub fn open_folder(from: impl rustix::fd::AsFd, path: &OsStr, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(openat(from, path, TO_CROSS | OFlags::DIRECTORY | OFlags::CLOEXEC | flags, Mode::empty())?)
}

impl Sandbox {
    pub fn new<'a>(
        roots: &[PathBuf],
        protected: impl Iterator<Item = &'a PathBuf>,
        patterns: &[glob::Pattern],
    ) -> Self {
        without_blocking_others(true, || Self::resolve(roots, protected, patterns))
    }

    fn resolve<'a>(
        roots: &[PathBuf],
        protected: impl Iterator<Item = &'a PathBuf>,
        patterns: &[glob::Pattern],
    ) -> Self {
        let roots: Vec<_> = roots.iter().filter_map(|root| real(root)).collect();
        let mut spellings = indexmap::IndexSet::new();
        let mut inodes = HashSet::new();
        for path in protected {
            // Each link on the way to a protected path is as good as the path.
            let spelling = |ancestor| Some(real(ancestor)?.join(path.strip_prefix(ancestor).ok()?));
            spellings.extend(path.ancestors().filter_map(spelling));
            inodes.extend(path.metadata().map(|file| (file.dev(), file.ino())));
        }
        spellings.retain(|path: &PathBuf| roots.iter().any(|root| is_within(path, root) || is_within(root, path)));
        Self { roots, protected: spellings.into_iter().collect(), patterns: patterns.to_vec(), inodes }
    }

    fn outside(&self, path: &Path) -> Error {
        fail!("denied-outside_roots", path = path, roots = self.roots.clone())
    }

    /// Returns the path that the checks hold for.
    pub fn admit(&self, path: &Path) -> Result<PathBuf> {
        let inside = without_blocking_others(true, || real(path))
            .filter(|real| self.roots.iter().any(|root| real.starts_with(root)));
        let real = inside.ok_or_else(|| self.outside(path))?;
        self.check_inner(&real).map(|()| real)
    }

    /// For a path that holds no link, and need not exist.
    pub fn check_place(&self, path: &Path) -> Result<()> {
        if self.roots.iter().any(|root| path.starts_with(root)) {
            self.check_inner(path)
        } else {
            Err(self.outside(path))
        }
    }

    /// For a path below an admitted one, reached through no link.
    pub fn check_inner(&self, path: &Path) -> Result<()> {
        let is_closed = self.protected.iter().any(|closed| is_within(path, closed))
            || self.patterns.iter().any(|pattern| pattern.matches_path(path));
        if is_closed { Err(fail!("denied-protected", path = path)) } else { Ok(()) }
    }

    /// Only a folder may stand on the way to a protected path.
    pub fn check_leaf(&self, path: &Path) -> Result<()> {
        let is_on_the_way = self.protected.iter().any(|closed| is_within(closed, path));
        if is_on_the_way { Err(fail!("denied-protected", path = path)) } else { Ok(()) }
    }

    /// Opens the folder that holds `path` through no link, so that what was checked is what is used.
    pub fn parent(&self, path: &Path) -> Result<io::Result<OwnedFd>> {
        let is_inside = self.roots.iter().any(|root| path.starts_with(root) || root.starts_with(path));
        if !is_inside || path.components().any(|part| part == Component::ParentDir) {
            return Err(self.outside(path));
        }
        self.check_inner(path)?;
        let mut way = path.parent().unwrap_or(path).iter().skip(1);
        let top = open_folder(CWD, "/".as_ref(), OFlags::empty());
        match top.and_then(|top| way.try_fold(top, |folder, name| open_folder(folder, name, OFlags::NOFOLLOW))) {
            Err(_) if path.ancestors().skip(1).any(Path::is_symlink) => Err(self.outside(path)),
            opened => Ok(opened),
        }
    }

    /// For a file that is about to be read, replaced or removed.
    pub fn check_content(&self, path: &Path, file: &File) -> Result<()> {
        let mut start = [0; SNIFFED_BYTES];
        let length = file.read_at(&mut start, 0).unwrap_or(0);
        let is_header = |line: &[u8]| {
            line.starts_with(b"PuTTY-User-Key-File")
                || (line.starts_with(b"-----BEGIN ") && line.trim_ascii_end().ends_with(b"PRIVATE KEY-----"))
        };
        if start[..length].split(|byte| *byte == b'\n').any(is_header) {
            return Err(fail!("denied-private_key", path = path));
        }
        let is_protected = file.metadata().is_ok_and(|file| self.inodes.contains(&(file.dev(), file.ino())));
        if is_protected { Err(fail!("denied-protected", path = path)) } else { Ok(()) }
    }
}
