//! The last commit that this node has seen. It stays in the data folder, so a database that went back is noticed.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio_postgres::Row;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::database::{Database, Statement, column};
use super::schema::check_format;
use crate::error::{Error, Result, fail};
use crate::platform::{self, AtOffset};
use crate::sync::Lock;

const FILE: &str = "cluster.witness";
/// Padded to this, so that one write replaces it whole.
const FILE_BYTES: usize = 256;

/// For `HeadRow::read`. `$1` is the number of the last commit seen.
pub const HEAD_COLUMNS: &str =
    "format, id, recovered_at, went_back, commits, (SELECT writer FROM convoi.commits WHERE number = $1), retired";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Seen {
    /// The data folder's own id.
    pub folder: Uuid,
    database: Uuid,
    recovered_at: Timestamp,
    pub commits: i64,
    writer: Option<Uuid>,
}

pub struct HeadRow {
    format: i64,
    id: Uuid,
    recovered_at: Timestamp,
    went_back: bool,
    pub commits: i64,
    /// Of the last commit seen, unless it is no longer listed.
    writer: Option<Uuid>,
    is_retired: bool,
}

#[derive(Default)]
pub struct Witness {
    /// `None` for a program that is no node, and checks only the format.
    file: Option<(File, PathBuf)>,
    seen: Mutex<Seen>,
    /// Why this node can never use the database again.
    fault: OnceLock<Error>,
    pub stopped: CancellationToken,
}

/// Whether this data folder has been a node's.
pub fn has_witness(data: &Path) -> bool {
    data.join(FILE).exists()
}

impl HeadRow {
    pub const COLUMNS: usize = 7;

    pub fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            format: column(row, 0)?,
            id: column(row, 1)?,
            recovered_at: column(row, 2)?,
            went_back: column(row, 3)?,
            commits: column(row, 4)?,
            writer: column(row, 5)?,
            is_retired: column(row, 6)?,
        })
    }

    /// Since `seen`, another database has taken the address, or `convoi recover` has accepted a loss.
    fn has_begun_anew(&self, seen: &Seen) -> bool {
        self.id != seen.database || self.recovered_at > seen.recovered_at
    }

    pub fn has_gone_back(&self, seen: &Seen) -> bool {
        let has_forked = self.writer.zip(seen.writer).is_some_and(|(found, known)| found != known);
        let lacks_commits = self.recovered_at < seen.recovered_at || self.commits < seen.commits || has_forked;
        self.went_back || (!self.has_begun_anew(seen) && lacks_commits)
    }
}

impl Witness {
    pub fn read(data: &Path) -> Seen {
        let stored = std::fs::read(data.join(FILE)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        stored.unwrap_or_else(|| Seen { folder: Uuid::new_v4(), ..Seen::default() })
    }

    pub fn open(data: &Path) -> Result<Self> {
        let path = data.join(FILE);
        let seen = Self::read(data);
        let file = platform::private_file().write(true).create(true).truncate(false).open(&path);
        let file = file.map_err(|cause| Error::of_own_file(&path, &cause))?;
        Ok(Self { file: Some((file, path)), seen: seen.into(), ..Self::default() })
    }

    /// To be taken before the database is asked, so that the answer cannot be older.
    pub fn seen(&self) -> Seen {
        *self.seen.locked()
    }

    fn update(&self, change: impl FnOnce(&mut Seen)) {
        let Some((file, path)) = &self.file else { return };
        let mut seen = self.seen.locked();
        change(&mut seen);
        let text = format!("{:FILE_BYTES$}", serde_json::to_string(&*seen).unwrap_or_default());
        if let Err(cause) = file.write_all_at(text.as_bytes(), 0) {
            tracing::error!(error = %Error::of_own_file(path, &cause), "the witness is behind");
        }
    }

    pub fn note(&self, commit: i64, writer: Uuid) {
        if commit > self.seen().commits {
            self.update(|seen| {
                if commit > seen.commits {
                    (seen.commits, seen.writer) = (commit, Some(writer));
                }
            });
        }
    }

    /// At a start, a database that has begun anew is taken as it is.
    pub fn accept_if_new(&self, head: &HeadRow) {
        let seen = self.seen();
        if head.has_begun_anew(&seen) {
            if !seen.database.is_nil() && seen.database != head.id {
                tracing::warn!("this is not the database that the node last used, so it begins anew");
            }
            let (database, recovered_at) = (head.id, head.recovered_at);
            self.update(|seen| *seen = Seen { database, recovered_at, folder: seen.folder, ..Seen::default() });
        }
    }

    pub fn fault(&self) -> Result<()> {
        self.fault.get().cloned().map_or(Ok(()), Err)
    }

    /// A loss is written in the database, so that nodes which never saw the lost commits stop too.
    /// The caller must not hold the head's lock while it awaits a failure's `raise_alarm`.
    pub fn check(&self, database: &Database, head: &HeadRow, seen: &Seen) -> Result<()> {
        let verdict = match check_format(database, head.format) {
            Ok(()) if self.file.is_none() => Ok(()),
            Ok(()) if head.is_retired => Err(fail!("store_retired", place = &*database.address)),
            Ok(()) if head.has_gone_back(seen) => Err(fail!("store_damaged-went_back", address = &*database.address)),
            Ok(()) if head.has_begun_anew(seen) => Err(fail!("store_damaged-replaced", address = &*database.address)),
            other => other,
        };
        if let Err(error) = verdict {
            drop(self.fault.set(error));
        }
        self.fault()
    }

    /// After `check` has failed.
    pub async fn raise_alarm(&self, database: &Database) {
        let Err(error) = self.fault() else { return };
        tracing::error!(%error, "the database cannot be used");
        if error.is(crate::error::Case::DatabaseWentBack) {
            drop(database.query(Statement::new("UPDATE convoi.head SET went_back = true")).await);
        }
        self.stopped.cancel();
    }
}
