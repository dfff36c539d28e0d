//! `snapshot_restore`, and `file_undo` for the snapshot that an edit took.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedRwLockReadGuard;

use super::{entries, find};
use crate::error::{Result, ShownError, fail};
use crate::i18n::msg;
use crate::pipeline::arguments::SudoChoice;
use crate::pipeline::file_access::{FileAccess, Machine, server_name};
use crate::pipeline::{Call, Tool, Toolset};
use crate::policy::{Permit, Usage};
use crate::snapshots::BACKUP_TAG;
use crate::snapshots::restore::{self, Planned, RestoreStep};
use crate::store::Arguments;
use crate::tools::files::backup::{Backup, back_up};
use crate::tools::files::{LISTED, PathError, shown};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::acting("snapshot_restore", Toolset::Snapshots, plan_restore, restore),
        Tool::acting("file_undo", Toolset::Default, plan_undo, restore),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Restore {
    snapshot_id: String,
    target: Machine,
    #[serde(default)]
    paths: Vec<String>,
    dry_run: Option<bool>,
    #[serde(default)]
    force: bool,
    sudo: Option<SudoChoice>,
}

#[derive(Deserialize, JsonSchema)]
struct Undo {
    backup: BackupId,
    #[serde(default)]
    dry_run: bool,
}

/// The id, or the `backup` of a result as it came.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum BackupId {
    Text(String),
    Whole(Arguments),
}

#[derive(Serialize, JsonSchema)]
pub struct Restored {
    message: String,
    dry_run: bool,
    target: String,
    snapshot_id: String,
    restored: Vec<Change>,
    /// Already as the snapshot has them.
    skipped: Vec<String>,
    errors: Vec<PathError>,
    backup: Option<Backup>,
    stats: Counts,
    error: Option<ShownError>,
}

#[derive(Serialize, JsonSchema)]
struct Change {
    path: String,
    size: Option<u64>,
    action: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct Counts {
    total: usize,
    restored: usize,
    skipped: usize,
    errors: usize,
}

struct RestorePlan {
    snapshot_id: String,
    access: FileAccess,
    plan: Vec<Planned>,
    dry_run: bool,
    /// Keeps the snapshot's contents from being deleted meanwhile.
    in_use: OwnedRwLockReadGuard<()>,
}

async fn plan_restore(call: Arc<Call>, asked: Restore) -> Result<RestorePlan> {
    let Restore { snapshot_id, target, paths, dry_run, force, sudo } = asked;
    let snapshot_store = &call.app.snapshot_store;
    let dry_run = dry_run != Some(false);
    call.check_count(paths.len())?;
    let in_use = snapshot_store.in_use.clone().read_owned().await;
    let snapshot = find(&call, &snapshot_id).await?;
    if !dry_run && !force {
        return Err(fail!("confirmation_required"));
    }
    let tops = if paths.is_empty() { &snapshot.paths } else { &paths };
    let access = call.access(&target, SudoChoice::user(sudo)?, tops, Usage::Written).await?;
    let wanted = paths.iter().map(|path| access.absolute(&call, path)).collect::<Result<Vec<_>>>()?;
    let mut entries = entries(&call, &snapshot, wanted.clone()).await?;
    if let Some(path) = wanted.iter().find(|top| !entries.iter().any(|entry| entry.path.0.starts_with(top))) {
        return Err(fail!("not_found-in_snapshot", path = path, id = snapshot.id));
    }
    // On another machine the same numbers are other people.
    entries.iter_mut().filter(|_| access.alias != snapshot.alias).for_each(|entry| entry.owner = None);
    let plan = restore::plan(&access.home, &snapshot_store.objects, entries).await?;
    Ok(RestorePlan { snapshot_id: snapshot.id, access, plan, dry_run, in_use })
}

async fn plan_undo(call: Arc<Call>, Undo { backup, dry_run }: Undo) -> Result<RestorePlan> {
    let name = match &backup {
        BackupId::Text(id) => id,
        BackupId::Whole(fields) => fields.get("snapshot_id").and_then(|id| id.as_str()).unwrap_or_default(),
    };
    let snapshot = find(&call, name).await?;
    // Other snapshots belong to a toolset that may be off.
    if !snapshot.tag.is_some_and(|tag| tag.starts_with(BACKUP_TAG)) {
        return Err(fail!("bad_argument-not_backup", id = snapshot.id));
    }
    if let Some(node) = snapshot.node.filter(|node| call.app.node_name().is_some_and(|own| own != node)) {
        return Err(fail!("on_another_node-backup", id = snapshot.id, node = node));
    }
    let asked = Restore {
        snapshot_id: snapshot.id,
        target: Machine::of(snapshot.alias),
        paths: Vec::new(),
        dry_run: Some(dry_run),
        force: true,
        sudo: snapshot.sudo.map(SudoChoice::User),
    };
    plan_restore(call, asked).await
}

async fn restore(call: Arc<Call>, planned: RestorePlan, permit: Permit) -> Result<Restored> {
    let RestorePlan { snapshot_id, access, mut plan, dry_run, in_use: _in_use } = planned;
    let mut backup = None;
    if !dry_run {
        let replaced = plan.iter().filter(|planned| planned.changes());
        let replaced: Vec<_> = replaced.filter_map(|planned| Some((planned.path.clone(), planned.found?))).collect();
        if !replaced.is_empty() {
            backup = Some(back_up(&call, &access, replaced).await?);
        }
        restore::execute(&access.home, &call.app.snapshot_store.objects, &mut plan, &permit).await;
        for warning in plan.iter().filter_map(|planned| planned.warning.clone()) {
            call.warn(warning);
        }
    }
    let failures = || plan.iter().filter_map(|planned| Some((&planned.path, planned.action.as_ref().err()?)));
    let changes = plan.iter().filter(|it| it.changes());
    let kept = plan.iter().filter(|it| it.action == Ok(RestoreStep::Keep));
    let restored = changes.clone().count();
    let skipped = kept.clone().count();
    let errors = failures().count();
    let change = |planned: &Planned| Change {
        path: shown(&planned.path),
        size: planned.entry.file().map(|(_, size)| size),
        action: if planned.found.is_some() { "replace" } else { "create" },
    };
    let message = match dry_run {
        true => msg!("snapshot-plan", count = restored, same = skipped),
        false => msg!("snapshot-restored", count = restored, same = skipped),
    };
    let partial =
        |(_, cause): (_, &crate::error::Error)| fail!("partial-restore", count = errors, cause = cause.clone());
    Ok(Restored {
        message: call.say(&message),
        dry_run,
        target: server_name(access.alias.as_ref()),
        snapshot_id,
        restored: call.first_of("restored", LISTED, changes.map(change)),
        skipped: call.first_of("skipped", LISTED, kept.map(|planned| shown(&planned.path))),
        errors: call.first_of("errors", LISTED, failures().map(|(path, error)| PathError::new(&call, path, error))),
        backup,
        stats: Counts { total: plan.len(), restored, skipped, errors },
        error: failures().next().map(|failure| call.show(&partial(failure))),
    })
}
