//! The snapshot that is taken of files before they are replaced.

pub use crate::pipeline::views::job::Backup;

use typed_path::UnixPathBuf;

use super::shown;
use crate::error::Result;
use crate::fs::Meta;
use crate::model::documents::id_of_call;
use crate::model::now;
use crate::pipeline::Call;
use crate::pipeline::file_access::FileAccess;
use crate::snapshots::{BACKUP_TAG, Snapshot};

pub const LISTED_PATHS: usize = 20;

pub fn header(call: &Call, access: &FileAccess, paths: Vec<String>) -> Snapshot {
    Snapshot {
        id: id_of_call("snap", call.began_at, call.id),
        alias: access.alias.clone(),
        sudo: access.sudo.clone(),
        home: shown(&access.home.files.home()),
        created_at: now(),
        paths,
        ..Snapshot::default()
    }
}

/// Of what a call is about to replace. The caller holds the snapshot store's `in_use`.
pub async fn back_up(call: &Call, access: &FileAccess, found: Vec<(UnixPathBuf, Meta)>) -> Result<Backup> {
    let paths = found.iter().take(LISTED_PATHS).map(|(path, _)| shown(path)).collect();
    let tag = Some(format!("{BACKUP_TAG}{}", call.began_at.as_millisecond()));
    let snapshot = Snapshot { tag, ..header(call, access, paths) };
    let (Snapshot { id, tag, .. }, _) = call.app.snapshot_store.take(snapshot, &access.home.files, found).await?;
    Ok(Backup { snapshot_id: id, tag })
}
