//! Filling a cluster's database from a backup, and going on with one that has lost commits.

use super::unpack::{Restored, set_aside};
use crate::error::Result;
use crate::paths::Paths;
use crate::store::{AuditStore, PostgresStore, SledStore};
use crate::sync::wait;

/// What nodes share of a data folder, beside the queue and the audit.
const SHARED_FILES: [&str; 3] = ["output", "snapshots", "servers.json"];

/// From a data folder that has been restored in `staging`. The folder of `paths` becomes the first node's.
pub fn fill(database: &PostgresStore, staging: &Paths, paths: &Paths) -> Result<()> {
    let sled = SledStore::open(&staging.store())?;
    let imported = database.import(&sled, &staging.data, &SHARED_FILES, &paths.node_name());
    wait(sled.close());
    imported?;
    PostgresStore::adopt_folder(&paths.data)?;
    paths.remember_node_name()
}

/// `None` when the database has lost nothing that a node is known to have seen.
pub async fn accept_loss(paths: &Paths, url: &str) -> Result<Option<Restored>> {
    let database = PostgresStore::open(url).await?;
    if !database.has_gone_back(&paths.data).await? {
        return Ok(None);
    }
    let mut rest = Restored::default();
    set_aside(&database, &mut rest).await?;
    database.record(super::operator_record("recover")).await?;
    database.accept_loss().await.map(|()| Some(rest))
}
