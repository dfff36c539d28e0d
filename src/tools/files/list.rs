//! `file_list`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use typed_path::{UnixPath, UnixPathBuf};

use super::shown;
use crate::error::{Result, ShownError};
use crate::files::tree::check_folder;
use crate::fs::{FileKind, Meta};
use crate::masks;
use crate::model::raw_path::RawPath;
use crate::pipeline::arguments::SudoChoice;
use crate::pipeline::file_access::FileOrigin;
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::policy::Usage;
use crate::transfer::Endpoint;

const DEFAULT_PAGE: usize = 200;
const LARGEST_PAGE: usize = 1000;

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("file_list", Toolset::Default, Effect::ReadsServers, list)]
}

#[derive(Deserialize, JsonSchema)]
pub struct ListArguments {
    #[serde(flatten)]
    source: super::SourceArguments,
    #[serde(default)]
    recursive: bool,
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    cursor: Option<String>,
    sudo: Option<SudoChoice>,
}

#[derive(Serialize, JsonSchema)]
pub struct FolderListing {
    origin: FileOrigin,
    entries: Vec<Entry>,
    next_cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Entry {
    path: String,
    r#type: &'static str,
    size: u64,
    mode: String,
    mtime: u64,
    uid: Option<u32>,
    gid: Option<u32>,
    target: Option<String>,
    /// Why what it holds is not listed.
    error: Option<ShownError>,
}

async fn entry(top: &Endpoint, path: &UnixPath, meta: Meta) -> Entry {
    let target = if meta.kind == FileKind::Link { top.files.read_link(&top.join(path)).await.ok() } else { None };
    let (uid, gid) = meta.owner.unzip();
    Entry {
        path: shown(path),
        r#type: match meta.kind {
            FileKind::File => "file",
            FileKind::Folder => "folder",
            FileKind::Link => "link",
            FileKind::Special => "special",
        },
        size: meta.size,
        mode: format!("{:04o}", meta.mode),
        mtime: u64::from(meta.modified) * 1000,
        uid,
        gid,
        target: target.as_deref().map(shown),
        error: None,
    }
}

/// A cursor names a path, so both it and the order of the listing go by paths with their secrets hidden.
fn masked(path: &UnixPath) -> UnixPathBuf {
    let mut bytes = path.as_bytes().to_vec();
    masks::current().hide_bytes(&mut bytes);
    UnixPathBuf::from(bytes)
}

fn last_first(mut children: Vec<(UnixPathBuf, Meta)>) -> Vec<(UnixPathBuf, Meta)> {
    children.sort_by_cached_key(|(path, _)| std::cmp::Reverse(masked(path)));
    children
}

/// Depth first and by name, so that a page lists only its own folders and those on the way to its cursor.
pub async fn list(
    call: Arc<Call>,
    ListArguments { source, recursive, limit, cursor, sudo }: ListArguments,
) -> Result<FolderListing> {
    let located = call.locate(&source.source()?, SudoChoice::user(sudo)?, Usage::Read).await?;
    let top = &located.end;
    let walk = call.walk(recursive, &[])?;
    let limit = limit.unwrap_or(DEFAULT_PAGE).min(LARGEST_PAGE);
    check_folder(top, located.meta)?;
    let cursor = cursor.map_or_else(UnixPathBuf::new, |cursor| RawPath::from(cursor).0);
    let mut waiting = last_first(walk.children(top, UnixPath::new("")).await?);
    let mut entries = Vec::new();
    let mut last = UnixPathBuf::new();
    while let Some((path, meta)) = waiting.pop() {
        let place = masked(&path);
        if entries.len() >= limit && place != last {
            return Ok(FolderListing { origin: located.origin, entries, next_cursor: Some(RawPath(last).into()) });
        }
        let mut trouble = top.check_inner(&path).err();
        if recursive
            && meta.kind == FileKind::Folder
            && trouble.is_none()
            && (place > cursor || cursor.starts_with(&place))
        {
            trouble = walk.children(top, &path).await.map(|children| waiting.extend(last_first(children))).err();
        }
        if place > cursor {
            entries.push(Entry { error: trouble.map(|error| call.show(&error)), ..entry(top, &path, meta).await });
            last = place;
        }
    }
    Ok(FolderListing { origin: located.origin, entries, next_cursor: None })
}
