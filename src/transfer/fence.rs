//! Where on this machine an agent may read and write.

use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Result, fail};

pub struct Fence {
    roots: Vec<PathBuf>,
    /// Closed even inside a root: through them an agent could give itself more.
    protected: Vec<PathBuf>,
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

impl Fence {
    pub fn new(roots: &[PathBuf], protected: &[PathBuf]) -> Self {
        // Each link on the way to a protected path is as good as the path.
        let spellings = |path: &PathBuf| {
            let spelling = |ancestor| Some(real(ancestor)?.join(path.strip_prefix(ancestor).ok()?));
            path.ancestors().filter_map(spelling).collect::<Vec<_>>()
        };
        let mut protected: Vec<_> = protected.iter().flat_map(spellings).collect();
        protected.dedup();
        Self { roots: roots.iter().filter_map(|root| real(root)).collect(), protected }
    }

    fn outside(&self, path: &Path) -> Error {
        fail!("denied-outside_roots", path = path, roots = self.roots.clone())
    }

    /// Returns the path that the checks hold for.
    pub fn admit(&self, path: &Path) -> Result<PathBuf> {
        let inside = real(path).filter(|real| self.roots.iter().any(|root| real.starts_with(root)));
        let real = inside.ok_or_else(|| self.outside(path))?;
        self.check_inner(&real).map(|()| real)
    }

    /// For a path below an admitted one, reached through no link.
    pub fn check_inner(&self, path: &Path) -> Result<()> {
        self.check(path, |closed| is_within(path, closed))
    }

    /// Only a folder may stand on the way to a protected path.
    pub fn check_leaf(&self, path: &Path) -> Result<()> {
        self.check(path, |closed| is_within(closed, path))
    }

    pub fn check_way(&self, path: &Path) -> Result<()> {
        let has_link = path
            .ancestors()
            .skip(1)
            .take_while(|folder| !self.roots.iter().any(|root| root == folder))
            .any(Path::is_symlink);
        if has_link { Err(self.outside(path)) } else { Ok(()) }
    }

    fn check(&self, path: &Path, touches: impl Fn(&PathBuf) -> bool) -> Result<()> {
        if self.protected.iter().any(touches) { Err(fail!("denied-protected", path = path)) } else { Ok(()) }
    }
}
