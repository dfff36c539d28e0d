//! Expanding a pattern on either side, as a shell would, without one.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::exclude::pattern;
use crate::error::Result;
use crate::fs::{FileKind, Filesystem};

pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// A part of the path that exists as written is no pattern.
pub async fn expand(files: &dyn Filesystem, path: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let mut found = vec![PathBuf::new()];
    let mut parts = path.iter().peekable();
    while let Some(part) = parts.next() {
        let (text, is_last, mut next) = (part.to_string_lossy(), parts.peek().is_none(), Vec::new());
        for folder in found {
            let literal = folder.join(part);
            if (!has_wildcard(&text) && !is_last) || files.stat(&literal, false).await?.is_some() {
                next.push(literal);
            } else if !has_wildcard(&text)
                || files.stat(&folder, true).await?.is_none_or(|meta| meta.kind != FileKind::Folder)
            {
            } else if text == "**" && !is_last {
                next.extend(folders_below(files, folder, depth).await?);
            } else {
                let matcher = pattern(&text)?.compile_matcher();
                let names = files.list(&folder).await?.into_iter().map(|(name, _)| name);
                let shown = names.filter(|name| text.starts_with('.') || !name.as_bytes().starts_with(b"."));
                next.extend(shown.filter(|name| matcher.is_match(name)).map(|name| folder.join(name)));
            }
        }
        found = next;
    }
    Ok(found)
}

async fn folders_below(files: &dyn Filesystem, top: PathBuf, depth: usize) -> Result<Vec<PathBuf>> {
    let (deepest, mut folders, mut visited) = (top.iter().count() + depth, vec![top], 0);
    while let Some(folder) = folders.get(visited).cloned() {
        if folder.iter().count() > deepest {
            return Err(crate::error::fail!("too_large-depth", side = files.side(), path = folder, limit = depth));
        }
        let entries = files.list(&folder).await?.into_iter();
        let inner = entries.filter(|(name, meta)| meta.kind == FileKind::Folder && !name.as_bytes().starts_with(b"."));
        folders.extend(inner.map(|(name, _)| folder.join(name)));
        visited += 1;
    }
    Ok(folders)
}
