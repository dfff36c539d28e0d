//! A queue's final backup. The queue is stopped for good first, so the one that is restored can go on with all its work.

use std::io::Write;

use super::pack::{self, Contents};
use crate::disk;
use crate::error::{Error, Result};
use crate::paths::Paths;
use crate::store::{AuditStore, PostgresStore, SledStore};
use crate::sync::wait;

/// No daemon may run on this data folder. It can be repeated, should it fail. It needs `sync::on_own_thread`.
pub fn write_final_backup(paths: &Paths, out: impl Write) -> Result<Contents> {
    let _lock = paths.lock_for_daemon()?;
    let record = super::operator_record("final_backup");
    if let Some(url) = wait(paths.own_database_url())? {
        let database = wait(PostgresStore::open(&url))?;
        wait(database.retire())?;
        wait(database.record(record))?;
        return pack::write(&database, None, true, out);
    }
    let sled = SledStore::open(&paths.store())?;
    let mark = paths.retirement();
    let written = disk::replace_file(&mark, b"").map_err(|cause| Error::of_own_file(&mark, &cause)).and_then(|()| {
        // A move may be the way out of a full disk.
        drop(wait(sled.record(record)));
        pack::write(&sled, Some(&paths.data), true, out)
    });
    wait(sled.close());
    written
}
