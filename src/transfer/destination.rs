//! Where each source goes.

use std::sync::Arc;

use typed_path::{UnixPath, UnixPathBuf};

use super::exclude::Excludes;
use super::glob;
use crate::error::{Result, fail};
use crate::fs::{FileKind, Filesystem, Meta, Sandbox};
use crate::model::spec::Side;
use crate::platform::{native_path, unix_path};
use crate::policy::Usage;

/// The operator's rules on a server's paths. It takes the spellings of one path.
pub type PathGuard = Arc<dyn Fn(&Side, &[&str], &Usage) -> Result<()> + Send + Sync>;

#[derive(Clone)]
pub struct Endpoint {
    pub files: Arc<dyn Filesystem>,
    pub sandbox: Option<Arc<Sandbox>>,
    pub rules: Option<(PathGuard, Side, Usage)>,
    pub path: UnixPathBuf,
}

/// A file or a folder, and the exact path that it takes.
pub struct Root {
    pub from: Endpoint,
    pub to: Endpoint,
    pub meta: Meta,
    pub existing: Option<Meta>,
    /// The folder that is to hold it is known to be there.
    pub has_parent: bool,
    /// The name of a glob's match, with which its paths start as exclusions see them.
    pub prefix: UnixPathBuf,
}

pub struct Route {
    pub from: Endpoint,
    pub to: Endpoint,
    /// The destination was written as a folder.
    pub into_folder: bool,
    /// Set for a pickup, with whether its source was written as a folder.
    pub pickup_of_folder: Option<bool>,
    pub move_to: Option<Endpoint>,
}

impl Endpoint {
    pub fn at(&self, path: UnixPathBuf) -> Self {
        Self { path, ..self.clone() }
    }

    pub fn join(&self, relative: &UnixPath) -> UnixPathBuf {
        self.path.join(relative)
    }

    fn check_rules(&self, path: &UnixPath, usage: Option<Usage>) -> Result<()> {
        let Some((guard, side, usual)) = &self.rules else { return Ok(()) };
        let from_home =
            path.strip_prefix(self.files.home()).map_or(path.to_owned(), |rest| UnixPath::new("~").join(rest));
        guard(side, &[&path.to_string_lossy(), &from_home.to_string_lossy()], &usage.unwrap_or(*usual))
    }

    /// For a folder that is only crossed, which an allow list need not name.
    pub fn check_listing(&self) -> Result<()> {
        self.check_rules(&self.path, Some(Usage::Named))
    }

    pub fn check_inner(&self, relative: &UnixPath) -> Result<()> {
        self.files.check_names(&self.join(relative))?;
        self.check_rules(&self.join(relative), None)?;
        self.sandbox.as_ref().map_or(Ok(()), |sandbox| sandbox.check_inner(&native_path(&self.join(relative))))
    }

    /// For what is, or is to become, a file or a link.
    pub fn check_leaf(&self, relative: &UnixPath) -> Result<()> {
        self.sandbox.as_ref().map_or(Ok(()), |sandbox| sandbox.check_leaf(&native_path(&self.join(relative))))
    }

    /// A link that the caller named is followed, unlike those inside a tree.
    pub async fn resolved(&self) -> Result<(Self, Option<Meta>)> {
        let mut path = match &self.sandbox {
            Some(sandbox) => unix_path(&sandbox.admit(&native_path(&self.path))?),
            None => self.path.clone(),
        };
        if self.rules.is_some() {
            path = self.files.real_place(&path).await?;
            self.at(path.clone()).check_inner(UnixPath::new(""))?;
        }
        let mut meta = self.files.stat(&path, false).await?;
        if meta.is_some_and(|meta| meta.kind == FileKind::Link)
            && let Some(behind) = self.files.stat(&path, true).await?
        {
            (path, meta) = (self.files.real_path(&path).await?, Some(behind));
        }
        Ok((self.at(path), meta))
    }

    /// Asked only where it saves a slow round trip later.
    async fn parent_if_present(&self) -> Option<&UnixPath> {
        let parent = self.path.parent().filter(|_| self.files.is_distant())?;
        (self.files.stat(parent, true).await.ok()??.kind == FileKind::Folder).then_some(parent)
    }

    /// The name may be the server's choice, so a link that has it is replaced, not followed.
    async fn resolved_inside(&self) -> Result<(Self, Option<Meta>)> {
        self.check_inner(UnixPath::new(""))?;
        Ok((self.clone(), self.files.stat(&self.path, false).await?))
    }
}

impl Route {
    /// Opens the channels that a folder or a large file may need, where that takes as long as planning does.
    pub async fn open_channels(&self) {
        let distant: Vec<_> =
            [&self.from.files, &self.to.files].into_iter().filter(|files| files.is_distant()).collect();
        if distant.is_empty() || self.pickup_of_folder.is_some() {
            return;
        }
        let Ok(Some(source)) = self.from.files.stat(&self.from.path, true).await else { return };
        if source.kind == FileKind::Folder {
            futures::future::join_all(distant.into_iter().map(|files| files.expect_many())).await;
        } else {
            self.to.files.expect_file(source.size).await;
        }
    }

    /// A pickup may find nothing, but a folder that is missing is a mistake or a lost mount.
    async fn check_polled_folder(&self, is_folder: bool) -> Result<()> {
        let mut folders = self.from.path.ancestors().skip(usize::from(!is_folder));
        let folder = folders.find(|path| !glob::has_wildcard(&path.to_string_lossy())).unwrap_or(&self.from.path);
        self.from.files.existing(folder, true).await.map(drop)
    }

    /// Following it would take, and then remove, a file from anywhere on the server.
    async fn is_link_in_pickup(&self, path: &UnixPath) -> Result<bool> {
        let is_link = |found: Option<Meta>| found.is_some_and(|found| found.kind == FileKind::Link);
        Ok(self.pickup_of_folder.is_some() && is_link(self.from.files.stat(path, false).await?))
    }

    /// An inner error concerns one match of a glob.
    pub async fn roots(&self, excludes: &Excludes, depth: usize) -> Result<Vec<Result<Root>>> {
        let parent = async { Ok(self.to.parent_if_present().await) };
        let ((from, meta), (to, existing), parent) =
            tokio::try_join!(self.from.resolved(), self.to.resolved(), parent)?;
        let is_folder = existing.is_some_and(|meta| meta.kind == FileKind::Folder);
        let missing = || fail!("not_found", side = from.files.side(), path = &self.from.path);
        let is_glob = meta.is_none() && glob::has_wildcard(&self.from.path.to_string_lossy());
        if let Some(is_folder) = self.pickup_of_folder
            && meta.is_none()
        {
            self.check_polled_folder(is_folder).await?;
            if !is_glob {
                return Ok(Vec::new());
            }
        }
        let kind = if is_glob {
            FileKind::Folder
        } else {
            meta.map(|meta| meta.kind).filter(|kind| *kind != FileKind::Link).ok_or_else(missing)?
        };
        if (kind == FileKind::Folder || self.into_folder) && existing.is_some() && !is_folder {
            return Err(fail!("not_a_folder", side = to.files.side(), path = &to.path));
        }
        let Some(meta) = meta else { return self.matches(&to, excludes, depth).await };
        if kind == FileKind::File && self.is_link_in_pickup(&self.from.path).await? {
            return Err(fail!("not_a_file", side = from.files.side(), path = &self.from.path));
        }
        let (to, existing) = match self.from.path.file_name() {
            _ if kind == FileKind::Special => {
                return Err(fail!("not_a_file", side = from.files.side(), path = &from.path));
            }
            Some(name) if kind == FileKind::File && (is_folder || self.into_folder) => {
                to.at(to.path.join(name)).resolved_inside().await?
            }
            _ => (to, existing),
        };
        let has_parent =
            is_folder || existing.is_some() || parent.is_some_and(|parent| to.path.parent() == Some(parent));
        Ok(vec![Ok(Root { from, to, meta, existing, has_parent, prefix: UnixPathBuf::new() })])
    }

    async fn matches(&self, folder: &Endpoint, excludes: &Excludes, depth: usize) -> Result<Vec<Result<Root>>> {
        let glob::Expansion { matches: paths, refusals } = glob::expand(&self.from, depth).await?;
        if paths.is_empty() && refusals.is_empty() && self.pickup_of_folder.is_none() {
            return Err(fail!("not_found-glob", side = self.from.files.side(), path = &self.from.path));
        }
        let root = async |path: UnixPathBuf| {
            let name = UnixPathBuf::from(
                path.file_name().ok_or_else(|| fail!("not_a_file", side = self.from.files.side(), path = &path))?,
            );
            let source = self.from.at(path);
            let destination = folder.at(folder.path.join(&name));
            if self.is_link_in_pickup(&source.path).await? {
                let meta = source.files.existing(&source.path, false).await?;
                return Ok(Some(Root {
                    from: source,
                    to: destination,
                    meta,
                    existing: None,
                    has_parent: false,
                    prefix: name,
                }));
            }
            let ((from, meta), (to, existing)) = tokio::try_join!(source.resolved(), destination.resolved_inside())?;
            let meta = meta.ok_or_else(|| fail!("not_found", side = from.files.side(), path = &from.path))?;
            let has_parent = existing.is_some();
            Ok((!excludes.covers(&name, meta.kind)).then_some(Root {
                from,
                to,
                meta,
                existing,
                has_parent,
                prefix: name,
            }))
        };
        let mut roots: Vec<_> = refusals.into_iter().map(Err).collect();
        for some in paths.chunks(256) {
            roots.extend(
                futures::future::join_all(some.iter().cloned().map(&root))
                    .await
                    .into_iter()
                    .filter_map(Result::transpose),
            );
        }
        Ok(roots)
    }
}
