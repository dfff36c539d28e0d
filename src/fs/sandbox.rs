//! Where on this machine an agent may read and write.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::without_case;
use crate::error::{Error, Result, fail};
use crate::platform::{self, FileId, FolderEntry};
use crate::sync::without_blocking_others;

const SNIFFED_BYTES: usize = 512;

pub struct Sandbox {
    roots: Vec<PathBuf>,
    /// Closed even inside a root: through them an agent could give itself more.
    protected: Vec<PathBuf>,
    patterns: Vec<glob::Pattern>,
    /// Of the protected files, which a hard link shares.
    inodes: HashSet<FileId>,
}

/// With the links resolved in the part that exists. `None` when the rest holds `..`, or leads through a dangling link.
fn real(path: &Path) -> Option<PathBuf> {
    let (found, base) = path.ancestors().find_map(|ancestor| Some((platform::real_path(ancestor).ok()?, ancestor)))?;
    let rest = path.strip_prefix(base).ok()?;
    if rest.iter().count() > 1 && found.join(rest.iter().next()?).is_symlink() {
        return None;
    }
    rest.components().all(|part| part != Component::ParentDir).then(|| found.join(rest).components().collect())
}

/// On every system, since any may mount a filesystem that ignores letter case.
fn is_same_name(left: &OsStr, right: &OsStr) -> bool {
    left.eq_ignore_ascii_case(right)
        || (!(left.is_ascii() && right.is_ascii())
            && without_case(&left.to_string_lossy()) == without_case(&right.to_string_lossy()))
}

fn is_within(path: &Path, folder: &Path) -> bool {
    let mut parts = path.iter();
    folder.iter().all(|part| parts.next().is_some_and(|other| is_same_name(part, other)))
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
            inodes.extend(platform::id_at(path));
        }
        spellings.retain(|path: &PathBuf| roots.iter().any(|root| is_within(path, root) || is_within(root, path)));
        Self { roots, protected: spellings.into_iter().collect(), patterns: patterns.to_vec(), inodes }
    }

    fn outside(&self, path: &Path) -> Error {
        fail!("denied-outside_roots", path = path, roots = self.roots.clone())
    }

    /// Returns the path that the checks hold for.
    pub fn admit(&self, path: &Path) -> Result<PathBuf> {
        if let Some(share) = platform::share_of(path)
            && !self.roots.iter().filter_map(|root| platform::share_of(root)).any(|known| is_same_name(known, share))
        {
            return Err(self.outside(path));
        }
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
        let in_any_case = glob::MatchOptions { case_sensitive: false, ..glob::MatchOptions::new() };
        let is_closed = self.protected.iter().any(|closed| is_within(path, closed))
            || self.patterns.iter().any(|pattern| pattern.matches_path_with(path, in_any_case));
        if is_closed { Err(fail!("denied-protected", path = path)) } else { Ok(()) }
    }

    /// Only a folder may stand on the way to a protected path.
    pub fn check_leaf(&self, path: &Path) -> Result<()> {
        let is_on_the_way = self.protected.iter().any(|closed| is_within(closed, path));
        if is_on_the_way { Err(fail!("denied-protected", path = path)) } else { Ok(()) }
    }

    /// Opens the folder that holds `path` through no link, so that what was checked is what is used.
    pub fn find(&self, path: &Path) -> Result<io::Result<FolderEntry>> {
        let is_inside = self.roots.iter().any(|root| path.starts_with(root) || root.starts_with(path));
        if !is_inside || path.components().any(|part| part == Component::ParentDir) {
            return Err(self.outside(path));
        }
        self.check_inner(path)?;
        match FolderEntry::find_through_no_link(path) {
            Err(_) if path.ancestors().skip(1).any(Path::is_symlink) => Err(self.outside(path)),
            opened => Ok(opened),
        }
    }

    /// For a file that is about to be read, replaced or removed.
    pub fn check_content(&self, path: &Path, file: &File) -> Result<()> {
        let start = platform::read_up_to(file, 0, SNIFFED_BYTES).unwrap_or_default();
        let is_header = |line: &[u8]| {
            line.starts_with(b"PuTTY-User-Key-File")
                || (line.starts_with(b"-----BEGIN ") && line.trim_ascii_end().ends_with(b"PRIVATE KEY-----"))
        };
        if start.split(|byte| *byte == b'\n').any(is_header) {
            return Err(fail!("denied-private_key", path = path));
        }
        let is_protected = platform::id_of(file).is_ok_and(|id| self.inodes.contains(&id));
        if is_protected { Err(fail!("denied-protected", path = path)) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_protected_name_is_closed_under_each_spelling_that_a_filesystem_may_take_for_it() {
        for (protected, other) in [(".ssh", ".SSH"), (".ssh", ".ſsh"), (".ssh", ".ßh"), ("clé", "CLE\u{301}")] {
            assert!(is_within(&Path::new("/home").join(other).join("key"), &Path::new("/home").join(protected)));
        }
        assert!(!is_within(Path::new("/home/cle"), Path::new("/home/clé")));
    }
}
