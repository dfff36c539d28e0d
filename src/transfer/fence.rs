//! Where on this machine an agent may read and write.

use std::path::{Component, Path, PathBuf};

use crate::error::{Result, fail};

pub struct Fence {
    roots: Vec<PathBuf>,
    /// Closed even inside a root: through them an agent could give itself more.
    protected: Vec<PathBuf>,
}

/// With the links resolved in the part that exists. `None` when `..` follows a part that does not.
fn real(path: &Path) -> Option<PathBuf> {
    let (found, base) = path.ancestors().find_map(|ancestor| Some((ancestor.canonicalize().ok()?, ancestor)))?;
    let rest = path.strip_prefix(base).ok()?;
    rest.components().all(|part| part != Component::ParentDir).then(|| found.join(rest).components().collect())
}

impl Fence {
    pub fn new(roots: &[PathBuf], protected: &[PathBuf]) -> Self {
        let resolve = |paths: &[PathBuf]| paths.iter().filter_map(|path| real(path)).collect();
        Self { roots: resolve(roots), protected: resolve(protected) }
    }

    /// Returns the path that the checks hold for.
    pub fn admit(&self, path: &Path) -> Result<PathBuf> {
        let inside = real(path).filter(|real| self.roots.iter().any(|root| real.starts_with(root)));
        let real = inside.ok_or_else(|| fail!("denied-outside_roots", path = path, roots = self.roots.clone()))?;
        self.check_inner(&real).map(|()| real)
    }

    /// For a path below an admitted one, reached through no link.
    pub fn check_inner(&self, path: &Path) -> Result<()> {
        // macOS ignores letter case.
        let is_within = |closed: &PathBuf| {
            let mut parts = path.components();
            closed
                .components()
                .all(|part| parts.next().is_some_and(|other| other.as_os_str().eq_ignore_ascii_case(part)))
        };
        if self.protected.iter().any(is_within) { Err(fail!("denied-protected", path = path)) } else { Ok(()) }
    }
}
