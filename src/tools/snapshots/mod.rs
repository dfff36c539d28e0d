//! `snapshot_create`, `snapshot_list` and `snapshot_delete`, and what the other snapshot tools share.

pub mod diff;
pub mod restore;

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use typed_path::UnixPathBuf;

use super::files::backup::{LISTED_PATHS, header};
use super::files::shown;
use crate::error::{Case, Result, fail};
use crate::fs::{FileKind, Meta};
use crate::i18n::msg;
use crate::pipeline::arguments::SudoChoice;
use crate::pipeline::file_access::{FileAccess, LocationKind, Machine, server_name};
use crate::pipeline::limits::check_size;
use crate::pipeline::views::unless_empty;
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::platform::native_path;
use crate::policy::{Action, Usage};
use crate::snapshots::{Entry, Snapshot};
use crate::sync::blocking;

const DEFAULT_PAGE: usize = 20;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("snapshot_create", Toolset::Snapshots, Effect::Adjusts, create),
        Tool::immediate("snapshot_list", Toolset::Snapshots, Effect::Reads, list),
        Tool::immediate("snapshot_delete", Toolset::Snapshots, Effect::Stops, delete),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Create {
    pub source: Option<Machine>,
    pub alias: Option<String>,
    pub paths: Vec<String>,
    pub tag: Option<String>,
    pub message: Option<String>,
    pub recursive: Option<bool>,
    #[serde(default)]
    pub ignore_patterns: Vec<String>,
    pub sudo: Option<SudoChoice>,
}

#[derive(Serialize, JsonSchema)]
pub struct Created {
    pub snapshot_id: String,
    server: String,
    files_count: u64,
    total_bytes: u64,
    new_objects: u64,
    deduped_objects: u64,
    tag: Option<String>,
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct List {
    source_type: Option<LocationKind>,
    source_alias: Option<String>,
    tag: Option<String>,
    #[schemars(range(min = 1))]
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct SnapshotList {
    snapshots: Vec<Summary>,
    count: usize,
    total: usize,
}

#[derive(Serialize, JsonSchema)]
struct Summary {
    id: String,
    server: String,
    source_type: LocationKind,
    tag: Option<String>,
    message: Option<String>,
    timestamp: i64,
    date: String,
    paths: Vec<String>,
    files_count: u64,
    total_bytes: u64,
}

#[derive(Deserialize, JsonSchema)]
pub struct Delete {
    snapshot_id: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Deleted {
    deleted: bool,
    snapshot_id: String,
    freed_objects: u64,
    freed_bytes: u64,
}

impl Summary {
    fn new(call: &Call, Snapshot { id, alias, created_at, tag, message, paths, files, bytes, .. }: Snapshot) -> Self {
        Self {
            id,
            server: server_name(alias.as_ref()),
            source_type: LocationKind::of(alias.as_ref()),
            tag,
            message,
            timestamp: created_at.as_millisecond(),
            date: created_at.to_string(),
            paths: call.first_of("paths", LISTED_PATHS, paths),
            files_count: files,
            total_bytes: bytes,
        }
    }
}

async fn visible(call: &Call) -> Result<Vec<Snapshot>> {
    let snapshot_store = call.app.snapshot_store.clone();
    let all = blocking(move || snapshot_store.list()).await?.into_iter();
    Ok(all.filter(|snapshot| snapshot.alias.as_ref().is_none_or(|alias| call.sees_server(alias))).collect())
}

/// By its id, or by a tag that no other has.
async fn find(call: &Call, name: &str) -> Result<Snapshot> {
    let (mut by_id, others): (Vec<_>, Vec<_>) = visible(call).await?.into_iter().partition(|it| it.id == name);
    let mut tagged: Vec<_> = others.into_iter().filter(|it| it.tag.as_deref() == Some(name)).collect();
    if by_id.is_empty() && tagged.len() > 1 {
        let ids: Vec<_> = tagged.into_iter().take(LISTED_PATHS).map(|snapshot| snapshot.id).collect();
        return Err(fail!("ambiguous_id-tag", tag = name, matches = ids));
    }
    by_id.pop().or(tagged.pop()).ok_or_else(|| fail!("unknown_snapshot", name = name))
}

/// A snapshot gives a caller nothing that the rules would keep it from reading at the source.
async fn entries(call: &Arc<Call>, snapshot: &Snapshot, wanted: Vec<UnixPathBuf>) -> Result<Vec<Entry>> {
    let call = call.clone();
    let snapshot = snapshot.clone();
    blocking(move || {
        let snapshot_store = &call.app.snapshot_store;
        let sandbox = call.sandbox();
        let mut entries = snapshot_store.entries(&snapshot.id)?;
        entries.retain(|entry| wanted.is_empty() || wanted.iter().any(|top| entry.path.0.starts_with(top)));
        if let Some(alias) = &snapshot.alias {
            let touching = |action: Action, entry: &Entry| action.stored(&shown(&entry.path.0), &snapshot.home);
            let action = entries.iter().fold(Action::default().elevated(snapshot.sudo.as_ref()), touching);
            call.enforce(call.setup.rules_for(alias).judge(&action))?;
        } else if let Some(sandbox) = sandbox {
            for entry in &entries {
                sandbox.check_place(&native_path(&entry.path.0))?;
                let content = entry.file().map_or(Ok(None), |(hash, _)| snapshot_store.objects.open_unchecked(hash))?;
                content.map_or(Ok(()), |content| sandbox.check_content(&native_path(&entry.path.0), &content))?;
            }
        }
        Ok(entries)
    })
    .await
}

/// A path such as `current` is kept as the link that it is, beside what it leads to.
async fn named_link(call: &Call, access: &FileAccess, typed: &str) -> Result<Option<(UnixPathBuf, Meta)>> {
    let path = access.absolute(call, typed)?;
    let files = &access.home.files;
    let meta = files.stat(&path, false).await?.filter(|meta| meta.kind == FileKind::Link);
    let Some((meta, (parent, name))) = meta.zip(path.parent().zip(path.file_name())) else { return Ok(None) };
    let place = files.real_place(parent).await?.join(name);
    access
        .home
        .sandbox
        .iter()
        .try_for_each(|sandbox| sandbox.check_place(&native_path(&place)))
        .map(|()| Some((place, meta)))
}

pub async fn create(call: Arc<Call>, asked: Create) -> Result<Created> {
    let Create { source, alias, paths, tag, message, recursive, ignore_patterns, sudo } = asked;
    let source = match (source, alias) {
        (Some(_), Some(_)) => return Err(fail!("bad_argument-together", first = "source", second = "alias")),
        (None, None) => return Err(fail!("missing_argument-either", first = "alias", second = "source")),
        (source, alias) => source.unwrap_or_else(|| Machine::of(alias)),
    };
    call.check_count(paths.len())?;
    paths.first().ok_or_else(|| fail!("bad_argument-empty", name = "paths"))?;
    for tag in tag.iter() {
        crate::model::room::check_name("tag", tag)?;
    }
    check_size("message", message.as_ref().map_or(0, String::len), call.setup.config.limits.message, "message")?;
    let walk = call.walk(recursive != Some(false), &ignore_patterns)?;
    let access = call.access(&source, SudoChoice::user(sudo)?, &paths, Usage::Read).await?;
    let mut found = BTreeMap::new();
    let mut tops = Vec::new();
    let files = &access.home.files;
    for typed in &paths {
        let (top, meta) = access.find(&call, typed).await?;
        let meta = meta.ok_or_else(|| fail!("not_found", side = files.side(), path = &top.path))?;
        if meta.kind == FileKind::Folder {
            let (tree, ()) = tokio::join!(walk.whole(&top), files.expect_many());
            let tree = tree?;
            // A snapshot that lacked a part would pass for a whole one on the day that it is needed.
            tree.errors.into_values().min_by_key(|error| error.is(Case::NeedsApproval)).map_or(Ok(()), Err)?;
            found.extend(tree.entries.into_iter().map(|(path, meta)| (top.join(&path), meta)));
        }
        found.extend(named_link(&call, &access, typed).await?);
        tops.push(shown(&top.path));
        found.insert(top.path, meta);
    }
    let (special, found): (Vec<_>, Vec<_>) = found.into_iter().partition(|(_, meta)| meta.kind == FileKind::Special);
    let warning = |(path, _): &(UnixPathBuf, Meta)| call.say(&msg!("warning-special_left_out", path = path));
    let snapshot_store = &call.app.snapshot_store;
    let snapshot = Snapshot { tag, message, ..header(&call, &access, tops) };
    call.app.store.check_health().await?;
    let in_use = snapshot_store.in_use.read().await;
    let taken = snapshot_store.take(snapshot, files, found).await;
    drop(in_use);
    if taken.is_err() {
        drop(snapshot_store.sweep(None).await);
    }
    let (snapshot, new) = taken?;
    Ok(Created {
        snapshot_id: snapshot.id,
        server: server_name(access.alias.as_ref()),
        files_count: snapshot.files,
        total_bytes: snapshot.bytes,
        new_objects: new as u64,
        deduped_objects: snapshot.files - new as u64,
        tag: snapshot.tag,
        warnings: unless_empty(call.first_of("warnings", LISTED_PATHS, special.iter().map(warning))),
    })
}

pub async fn list(call: Arc<Call>, List { source_type, source_alias, tag, limit }: List) -> Result<SnapshotList> {
    let mut all = visible(&call).await?;
    all.retain(|it| {
        source_type.is_none_or(|wanted| wanted == LocationKind::of(it.alias.as_ref()))
            && (source_alias.is_none() || source_alias == it.alias)
            && (tag.is_none() || tag == it.tag)
    });
    let total = all.len();
    let snapshots: Vec<_> = call
        .first_of("snapshots", limit.unwrap_or(DEFAULT_PAGE), all)
        .into_iter()
        .map(|it| Summary::new(&call, it))
        .collect();
    Ok(SnapshotList { count: snapshots.len(), snapshots, total })
}

pub async fn delete(call: Arc<Call>, Delete { snapshot_id }: Delete) -> Result<Deleted> {
    let Snapshot { id, .. } = find(&call, &snapshot_id).await?;
    let (freed_objects, freed_bytes) = call.app.snapshot_store.sweep(Some(id.clone())).await?;
    Ok(Deleted { deleted: true, snapshot_id: id, freed_objects, freed_bytes })
}
