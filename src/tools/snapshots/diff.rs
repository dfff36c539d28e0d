//! `snapshot_diff`.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use typed_path::UnixPathBuf;

use super::{Summary, entries, find};
use crate::error::{Error, Result};
use crate::files::diff::{Difference, Version};
use crate::masks::Masks;
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::snapshots::{Content, Entry, Snapshot};
use crate::sync::blocking;
use crate::tools::files::folders::Modified;
use crate::tools::files::{DiffBudget, LISTED, shown};

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("snapshot_diff", Toolset::Snapshots, Effect::Reads, compare)]
}

#[derive(Deserialize, JsonSchema)]
pub struct DiffArguments {
    snapshot1: String,
    snapshot2: String,
    #[serde(default)]
    include_diff: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Compared {
    snapshot1: Summary,
    snapshot2: Summary,
    added: Vec<String>,
    removed: Vec<String>,
    /// Equal hashes mean that the mode or the owner has changed.
    modified: Vec<Modified>,
    truncated: Option<bool>,
    stats: Counts,
}

#[derive(Serialize, JsonSchema)]
struct Counts {
    added: usize,
    removed: usize,
    modified: usize,
    identical: usize,
}

async fn load(call: &Arc<Call>, name: &str) -> Result<(Snapshot, BTreeMap<UnixPathBuf, Entry>)> {
    let snapshot = find(call, name).await?;
    let entries = entries(call, &snapshot, Vec::new()).await?;
    Ok((snapshot, entries.into_iter().map(|entry| (entry.path.0.clone(), entry)).collect()))
}

async fn version(call: &Call, snapshot: &Snapshot, entry: &Entry) -> Result<Version> {
    let hash = entry.file().filter(|(_, size)| *size <= call.setup.config.limits.stdin).map(|(hash, _)| hash.clone());
    let objects = call.app.snapshot_store.objects.clone();
    let read = move |hash: String| {
        let mut bytes = Vec::new();
        objects.open(&hash)?.read_to_end(&mut bytes).map(|_| bytes).map_err(Error::internal)
    };
    Ok(Version {
        label: format!("{}:{}", snapshot.id, shown(&entry.path.0)),
        bytes: blocking(move || hash.map(read).transpose()).await?,
        encoding: call.setup.inventory.encoding_of(snapshot.alias.as_deref().unwrap_or_default()),
    })
}

async fn own_masks(call: &Call, snapshot: &Snapshot) -> Arc<Masks> {
    let Some(alias) = &snapshot.alias else { return Arc::default() };
    Arc::new(call.setup.inventory.resolve(alias).await.map(|server| Masks::of_login(&server)).unwrap_or_default())
}

fn differ(old: &Entry, new: &Entry) -> bool {
    let has_other_attributes = old.mode.zip(new.mode).is_some_and(|(old, new)| old != new)
        || old.owner.zip(new.owner).is_some_and(|(old, new)| old != new);
    old.content != new.content || has_other_attributes
}

pub async fn compare(
    call: Arc<Call>,
    DiffArguments { snapshot1, snapshot2, include_diff }: DiffArguments,
) -> Result<Compared> {
    let _in_use = call.app.snapshot_store.in_use.read().await;
    let (first, before) = load(&call, &snapshot1).await?;
    let (second, after) = load(&call, &snapshot2).await?;
    let [mut added, mut removed] = [(&after, &before), (&before, &after)].map(|(has, lacks)| {
        has.keys().filter(|path| !lacks.contains_key(*path)).map(|it| shown(it)).collect::<Vec<_>>()
    });
    let in_both = before.values().filter_map(|old| Some((old, after.get(&old.path.0)?)));
    let (changed, same): (Vec<_>, Vec<_>) = in_both.partition(|(old, new)| differ(old, new));
    let mut modified = Vec::new();
    let mut budget = DiffBudget::new(&call, include_diff);
    let masks = [own_masks(&call, &first).await, own_masks(&call, &second).await];
    for (old, new) in changed.iter().take(LISTED) {
        let [hash1, hash2] = [old, new].map(|entry| entry.file().map(|(hash, _)| hash.clone()));
        let mut difference = Difference::default();
        if hash1.is_some() && hash2.is_some() {
            let old = version(&call, &first, old).await?;
            let new = version(&call, &second, new).await?;
            difference = budget.difference(old, new, &[&masks[0], &masks[1]]).await?;
        }
        modified.push(Modified { path: shown(&old.path.0), hash1, hash2, difference });
    }
    let identical = same.iter().filter(|(old, _)| old.content != Content::Folder).count();
    let stats = Counts { added: added.len(), removed: removed.len(), modified: changed.len(), identical };
    let truncated = (stats.added.max(stats.removed).max(stats.modified) > LISTED).then_some(true);
    added.truncate(LISTED);
    removed.truncate(LISTED);
    Ok(Compared {
        snapshot1: Summary::new(&call, first),
        snapshot2: Summary::new(&call, second),
        added,
        removed,
        modified,
        truncated,
        stats,
    })
}
