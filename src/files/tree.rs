//! Walking a folder, through no link and past nothing that a rule closes.

use std::collections::BTreeMap;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use typed_path::{UnixPath, UnixPathBuf};

use crate::error::{Code, Error, Result, fail};
use crate::fs::{FileKind, Meta};
use crate::transfer::{Endpoint, Excludes};

const LISTINGS_AT_ONCE: usize = 16;
const MOST_ENTRIES: usize = 1_000_000;

pub struct Walk {
    pub excludes: Excludes,
    pub is_recursive: bool,
    pub depth: usize,
}

/// By paths below its top.
#[derive(Default)]
pub struct Tree {
    pub entries: BTreeMap<UnixPathBuf, Meta>,
    /// What could not be looked at.
    pub errors: BTreeMap<UnixPathBuf, Error>,
}

/// It concerns the whole server, and not one path.
pub fn is_fatal(error: &Error) -> bool {
    error.is_transient() || matches!(error.code(), Code::SftpEnded | Code::Timeout)
}

pub fn check_folder(top: &Endpoint, meta: Option<Meta>) -> Result<()> {
    match meta.map(|meta| meta.kind) {
        Some(FileKind::Folder) => Ok(()),
        None | Some(FileKind::Link) => Err(fail!("not_found", side = top.files.side(), path = &top.path)),
        Some(_) => Err(fail!("not_a_folder-source", side = top.files.side(), path = &top.path)),
    }
}

impl Walk {
    pub async fn children(&self, top: &Endpoint, folder: &UnixPath) -> Result<Vec<(UnixPathBuf, Meta)>> {
        if folder.iter().count() > self.depth {
            return Err(fail!("too_large-depth", side = top.files.side(), path = top.join(folder), limit = self.depth));
        }
        let listed = top.files.list(&top.join(folder)).await?.into_iter().map(|(name, meta)| (folder.join(name), meta));
        Ok(listed.filter(|(path, meta)| !self.excludes.covers(path, meta.kind)).collect())
    }

    pub async fn whole(&self, top: &Endpoint) -> Result<Tree> {
        let mut tree = Tree::default();
        let mut folders = vec![UnixPathBuf::new()];
        let mut listings = FuturesUnordered::new();
        loop {
            while let Some(folder) = (listings.len() < LISTINGS_AT_ONCE).then(|| folders.pop()).flatten() {
                listings.push(async move { (self.children(top, &folder).await, folder) });
            }
            let children = match listings.next().await {
                None => return Ok(tree),
                Some((Ok(children), _)) => children,
                Some((Err(error), folder)) if folder.as_bytes().is_empty() || is_fatal(&error) => return Err(error),
                Some((Err(error), folder)) => {
                    tree.errors.insert(folder, error);
                    continue;
                }
            };
            for (path, meta) in children {
                if let Err(error) = top.check_inner(&path) {
                    tree.errors.insert(path, error);
                    continue;
                }
                folders.extend((self.is_recursive && meta.kind == FileKind::Folder).then(|| path.clone()));
                tree.entries.insert(path, meta);
            }
            if tree.entries.len() > MOST_ENTRIES {
                return Err(fail!("too_large-folder", side = top.files.side(), path = &top.path, limit = MOST_ENTRIES));
            }
        }
    }
}
