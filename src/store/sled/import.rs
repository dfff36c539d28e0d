//! Building a database from the parts of a backup. All of it blocks.

use std::path::{Path, PathBuf};

use super::database::Database;
use super::integrity;
use super::tree::Tree;
use crate::error::{Result, fail};
use crate::store::backup::decode_entries;

pub struct SledImport {
    queue: PathBuf,
    /// A backup's parts are all of one form, so only one of these is opened.
    tree: Option<Tree>,
    database: Option<Database>,
}

impl SledImport {
    pub fn new(queue: &Path) -> Self {
        Self { queue: queue.to_owned(), tree: None, database: None }
    }

    /// For a `BackupPart::Sled`.
    pub fn add_as_stored(&mut self, part: &[u8]) -> Result<()> {
        let tree = match &self.tree {
            _ if self.database.is_some() => return Err(fail!("bad_archive-not_backup")),
            Some(tree) => tree,
            None => self.tree.insert(Tree::open(&self.queue)?),
        };
        decode_entries(part)?
            .into_iter()
            .try_for_each(|(key, value)| tree.with(|sled| sled.insert(key, value)).map(drop))
    }

    /// For a `BackupPart::Records`.
    pub fn add_records(&mut self, part: &[u8]) -> Result<()> {
        let database = match &self.database {
            _ if self.tree.is_some() => return Err(fail!("bad_archive-not_backup")),
            Some(database) => database,
            None => {
                let database = Database::open(&self.queue)?;
                database.begin_writing(Default::default(), None)?;
                database.store_format()?;
                database.declare_format()?;
                self.database.insert(database)
            }
        };
        database
            .commit(decode_entries(part)?.into_iter().map(|(key, value)| (key.into(), Some(value.into()))).collect())
    }

    /// Fails unless the entries are exactly those that the last commit counted.
    pub fn finish(self) -> Result<()> {
        if let Some(tree) = self.tree {
            tree.sync()?;
            tree.close();
        } else if let Some(database) = self.database {
            database.close();
        }
        let database = Database::open(&self.queue)?;
        let checked = database.format().and_then(|format| format.ok_or_else(|| fail!("bad_archive-not_backup")));
        let checked = checked.and_then(|_| integrity::check_entries(&database));
        database.close();
        checked.map(drop)
    }
}
