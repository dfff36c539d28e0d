//! The sled database: opening it, opening it again, and closing it.

mod commit;
mod maintenance;
mod reading;
mod summary;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard, Weak};

use super::backup::Overtaken;
use super::compaction::Compaction;
use super::reserve::Reserve;
use super::spec_files::SpecFiles;
use super::tree::Tree;
use super::witness::Witness;
use super::{keys, replacement};
use crate::disk;
use crate::error::{Error, Result, fail};
use crate::store::transaction::Writes;

pub use summary::Summary;

pub const FORMAT: u32 = 3;

/// What only the writing thread changes.
#[derive(Default)]
struct Writing {
    summary: Summary,
    witness: Option<Witness>,
    bytes_since_opening: u64,
    bytes_since_size_check: u64,
    compaction: Option<Compaction>,
    /// How many times the size of its entries the last compaction left it. The next must promise to do better.
    least_overhead: u64,
}

pub struct Database {
    path: PathBuf,
    tree: RwLock<Result<Tree>>,
    /// Held while the tree is opened again, so that Tokio's tasks can wait for that without blocking a thread.
    reopening: tokio::sync::RwLock<()>,
    /// What the keys of an unfinished or failed commit held before it. sled shows a write at once, so readers get
    /// these instead, and nobody acts on what the disk lacks.
    before: RwLock<Writes>,
    spec_files: SpecFiles,
    reserve: Reserve,
    writing: Mutex<Writing>,
    backups: Mutex<Vec<Weak<Mutex<Overtaken>>>>,
}

/// sled makes an unreadable log into an empty database; this file tells that from a new one.
fn declared_format(path: &Path) -> Option<u32> {
    std::fs::read_to_string(path.join("format")).ok()?.trim().parse().ok()
}

impl Database {
    pub fn exists(path: &Path) -> bool {
        path.join("db").exists() || declared_format(path).is_some()
    }

    /// As it is found, whatever it holds.
    pub fn open(path: &Path) -> Result<Self> {
        if let Some(found) = declared_format(path).filter(|found| *found > FORMAT) {
            return Err(fail!("store_too_new", path = path, found = found, known = FORMAT));
        }
        replacement::clear_draft(path)?;
        let reserve = Reserve::new(path);
        let tree = open_tree(path, &reserve)?;
        Ok(Self {
            path: path.to_owned(),
            tree: RwLock::new(Ok(tree)),
            reopening: tokio::sync::RwLock::default(),
            before: RwLock::default(),
            spec_files: SpecFiles::new(path),
            reserve,
            writing: Mutex::default(),
            backups: Mutex::default(),
        })
    }

    /// `None` for a database that is new.
    pub fn format(&self) -> Result<Option<u32>> {
        match (self.get::<u32>(keys::FORMAT)?, declared_format(&self.path)) {
            (Some(found), _) if found > FORMAT => {
                Err(fail!("store_too_new", path = &self.path, found = found, known = FORMAT))
            }
            (None, Some(_)) => Err(fail!("store_damaged-empty", path = &self.path)),
            (found, _) => Ok(found),
        }
    }

    /// From then on, earlier releases refuse the folder.
    pub fn declare_format(&self) -> Result<()> {
        if declared_format(&self.path) == Some(FORMAT) {
            return Ok(());
        }
        let marker = self.path.join("format");
        disk::replace_file(&marker, format!("{FORMAT}\n").as_bytes())
            .map_err(|cause| Error::of_own_file(&marker, &cause))
    }

    pub fn store_format(&self) -> Result<()> {
        self.commit(Writes::from([(keys::FORMAT.to_vec(), Some(FORMAT.to_string().into_bytes()))]))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn with_tree<T>(&self, work: impl FnOnce(&Tree) -> Result<T>) -> Result<T> {
        work(self.tree.read().unwrap_or_else(PoisonError::into_inner).as_ref().map_err(Error::clone)?)
    }

    pub(super) fn with<T>(&self, work: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T> {
        self.with_tree(|tree| tree.with(work))
    }

    fn before(&self) -> RwLockReadGuard<'_, Writes> {
        self.before.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// For as long as the value is kept, no reading waits for a reopening.
    pub async fn stay_open(&self) -> impl Sized + '_ {
        self.reopening.read().await
    }

    /// After a failed write sled refuses everything until it is opened again.
    fn reopen(&self, writing: &mut Writing, while_closed: impl FnOnce() -> Result<()>) -> Result<()> {
        let _reopening = self.reopening.blocking_write();
        let mut slot = self.tree.write().unwrap_or_else(PoisonError::into_inner);
        if let Ok(tree) = std::mem::replace(&mut *slot, Err(fail!("disk_full-data", path = &self.path))) {
            tree.close();
        }
        let due = writing.summary.commits;
        *slot = while_closed().and_then(|()| open_tree(&self.path, &self.reserve)).and_then(|tree| {
            let stored = tree.with(|sled| sled.get(keys::SUMMARY))?;
            let found = stored.map_or(Ok(Summary::default()), |bytes| self.decode(&bytes))?.commits;
            if found < due {
                tree.close();
                return Err(fail!("store_damaged-behind", path = &self.path, found = found, due = due));
            }
            Ok(tree)
        });
        writing.bytes_since_opening = 0;
        slot.as_ref().map(drop).map_err(Error::clone)
    }

    /// Returns once its files can be moved or opened again. Nothing can be read afterwards.
    pub fn close(&self) {
        let mut slot = self.tree.write().unwrap_or_else(PoisonError::into_inner);
        if let Ok(tree) = std::mem::replace(&mut *slot, Err(fail!("store_damaged-stopped"))) {
            tree.close();
        }
    }
}

fn open_tree(path: &Path, reserve: &Reserve) -> Result<Tree> {
    reserve.make_space(disk::LOW_BYTES);
    replacement::finish(path)?;
    Tree::open(path)
}
