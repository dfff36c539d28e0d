//! Expanding a pattern on either side, as a shell would, without one.

use globset::Candidate;
use typed_path::{UnixPath, UnixPathBuf};

use super::Endpoint;
use super::exclude::matcher;
use crate::error::{Error, Result, fail};
use crate::fs::FileKind;

const MOST_MATCHES: usize = 1_000_000;

pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

#[derive(Default)]
pub struct Expansion {
    pub matches: Vec<UnixPathBuf>,
    /// Why a folder on the way was not looked into.
    pub refusals: Vec<Error>,
}

impl Expansion {
    /// Even the names in a folder that a rule closes must stay unseen.
    async fn may_enter(&mut self, source: &Endpoint, folder: &UnixPath) -> Result<bool> {
        if source.rules.is_none() {
            return Ok(true);
        }
        let real = source.files.real_place(folder).await?;
        match source.at(real).check_listing() {
            Ok(()) => Ok(true),
            Err(refusal) => {
                self.refusals.push(refusal);
                Ok(false)
            }
        }
    }

    async fn folders_below(&mut self, source: &Endpoint, top: UnixPathBuf, depth: usize) -> Result<Vec<UnixPathBuf>> {
        let deepest = top.iter().count() + depth;
        let mut folders = vec![top];
        let mut visited = 0;
        while let Some(folder) = folders.get(visited).cloned() {
            if folder.iter().count() > deepest {
                return Err(fail!("too_large-depth", side = source.files.side(), path = folder, limit = depth));
            }
            for (name, meta) in source.files.list(&folder).await? {
                let is_shown = meta.kind == FileKind::Folder && !name.as_bytes().starts_with(b".");
                if is_shown && self.may_enter(source, &folder.join(&name)).await? {
                    folders.push(folder.join(name));
                }
            }
            check_count(source, folders.len())?;
            visited += 1;
        }
        Ok(folders)
    }
}

fn check_count(source: &Endpoint, count: usize) -> Result<()> {
    if count > MOST_MATCHES {
        return Err(fail!("too_large-matches", side = source.files.side(), path = &source.path, limit = MOST_MATCHES));
    }
    Ok(())
}

/// A part of the path that exists as written is no pattern.
pub async fn expand(source: &Endpoint, depth: usize) -> Result<Expansion> {
    let files = &source.files;
    let mut expansion = Expansion::default();
    let mut found = vec![UnixPathBuf::new()];
    let mut parts = source.path.iter().peekable();
    while let Some(part) = parts.next() {
        let text = String::from_utf8_lossy(part);
        let is_last = parts.peek().is_none();
        let mut next = Vec::new();
        for folder in found {
            let literal = folder.join(part);
            if !has_wildcard(&text) && !is_last {
                next.push(literal);
                continue;
            }
            let is_folder = files.stat(&folder, true).await?.is_some_and(|meta| meta.kind == FileKind::Folder);
            if !is_folder || !expansion.may_enter(source, &folder).await? {
                continue;
            }
            if files.stat(&literal, false).await?.is_some() {
                next.push(literal);
            } else if text == "**" && !is_last {
                next.extend(expansion.folders_below(source, folder, depth).await?);
            } else if has_wildcard(&text) {
                let matcher = matcher(&text, files.ignores_case())?;
                let names = files.list(&folder).await?.into_iter().map(|(name, _)| name);
                let shown = names.filter(|name| text.starts_with('.') || !name.as_bytes().starts_with(b"."));
                next.extend(
                    shown
                        .filter(|name| matcher.is_match_candidate(&Candidate::from_bytes(name.as_bytes())))
                        .map(|name| folder.join(name)),
                );
            }
            check_count(source, next.len())?;
        }
        found = next;
    }
    Ok(Expansion { matches: found, ..expansion })
}
