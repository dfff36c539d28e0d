//! Snapshots: a manifest for each, and every content once, under its SHA-256.

mod objects;
pub mod restore;

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::RwLock;
use typed_path::UnixPathBuf;

pub use objects::Objects;

use crate::error::{Error, Result, fail};
use crate::files::{RegularFile, several};
use crate::fs::{FileKind, Filesystem, Meta};
use crate::locks::{self, LockGuard};
use crate::model::raw_path::RawPath;
use crate::store::{Cluster, DataFiles, DiskFiles};
use crate::sync::{blocking, wait};

/// Starts the tag of a snapshot of what an edit or a restore has replaced.
pub const BACKUP_TAG: &str = "auto-backup-";
const FOLDER: &str = "snapshots";
const FORMAT: u32 = 1;
const ESCAPED_IN_IDS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_');

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub format: u32,
    pub id: String,
    /// `None` for this machine.
    pub alias: Option<String>,
    /// Which machine that is, in a cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub sudo: Option<String>,
    /// Of the account, for rules that start at `~`.
    pub home: String,
    pub created_at: Timestamp,
    pub tag: Option<String>,
    pub message: Option<String>,
    pub paths: Vec<String>,
    pub files: u64,
    pub bytes: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Folder,
    Link(RawPath),
    File { hash: String, size: u64 },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub path: RawPath,
    pub content: Content,
    /// Unknown in a snapshot that was imported.
    pub mode: Option<u32>,
    pub owner: Option<(u32, u32)>,
    pub modified: u32,
}

#[derive(Clone)]
pub struct SnapshotStore {
    files: Arc<dyn DataFiles>,
    node: Option<String>,
    pub objects: Objects,
    /// Shared by whatever uses contents, and held alone to remove some.
    pub in_use: Arc<RwLock<()>>,
}

impl Entry {
    pub fn file(&self) -> Option<(&String, u64)> {
        if let Content::File { hash, size } = &self.content { Some((hash, *size)) } else { None }
    }
}

fn name(id: &str, part: &str) -> String {
    format!("{FOLDER}/{}.{part}", percent_encode(id.as_bytes(), ESCAPED_IN_IDS))
}

impl SnapshotStore {
    pub fn new(data: &Path, cluster: Option<&Arc<Cluster>>) -> Self {
        let shared = cluster.map(|cluster| cluster.files());
        Self {
            files: shared.clone().unwrap_or_else(|| Arc::new(DiskFiles(data.to_owned()))),
            node: cluster.map(|cluster| cluster.name.clone()),
            objects: Objects { folder: data.join(objects::FOLDER), shared },
            in_use: Arc::default(),
        }
    }

    /// `None` if it is absent.
    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let damaged = |cause: serde_json::Error| {
            fail!("snapshot_damaged", path = self.files.path(name), cause = cause.to_string())
        };
        self.files.read(name)?.map(|bytes| serde_json::from_slice(&bytes).map_err(damaged)).transpose()
    }

    /// Keeps another node from removing contents between their check and the manifest that needs them. It blocks.
    fn lock_against_other_nodes(&self) -> Result<Option<LockGuard>> {
        self.node.as_ref().map(|_| wait(locks::lock(FOLDER, b""))).transpose()
    }

    /// Newest first. It blocks.
    pub fn list(&self) -> Result<Vec<Snapshot>> {
        let mut all = Vec::new();
        for name in self.files.names_in(FOLDER)?.iter().filter(|name| name.ends_with(".json")) {
            match self.read(name)? {
                Some(Snapshot { format, .. }) if format > FORMAT => {
                    return Err(fail!("store_too_new", path = self.files.path(name), found = format, known = FORMAT));
                }
                snapshot => all.extend(snapshot),
            }
        }
        all.sort_by(|left, right| (right.created_at, &right.id).cmp(&(left.created_at, &left.id)));
        Ok(all)
    }

    pub fn has(&self, id: &str) -> Result<bool> {
        self.files.exists(&name(id, "json"))
    }

    /// Sorted by path. It blocks.
    pub fn entries(&self, id: &str) -> Result<Vec<Entry>> {
        let name = name(id, "entries");
        self.read(&name)?
            .ok_or_else(|| Error::of_own_file(&self.files.path(&name), &std::io::ErrorKind::NotFound.into()))
    }

    fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.files.replace(name, &serde_json::to_vec(value).map_err(Error::internal)?)
    }

    /// The snapshot exists once its header does, and that comes after all that it points at is on disk. It blocks.
    pub fn seal(&self, snapshot: Snapshot, mut entries: Vec<Entry>) -> Result<Snapshot> {
        entries.sort_by(|left, right| left.path.cmp(&right.path));
        let files = || entries.iter().filter_map(Entry::file);
        self.objects.sync_names(files().map(|(hash, _)| hash))?;
        let share = || files().try_for_each(|(hash, size)| self.objects.share(hash, size));
        // The long part is done before the lock is taken.
        share()?;
        let _alone = self.lock_against_other_nodes()?;
        share()?;
        let node = self.node.clone().filter(|_| snapshot.alias.is_none());
        let count = files().count() as u64;
        let bytes = files().map(|(_, size)| size).sum();
        let snapshot = Snapshot { format: FORMAT, node, files: count, bytes, ..snapshot };
        self.write(&name(&snapshot.id, "entries"), &entries)?;
        self.write(&name(&snapshot.id, "json"), &snapshot).map(|()| snapshot)
    }

    async fn capture(&self, files: &Arc<dyn Filesystem>, path: UnixPathBuf, meta: Meta) -> Result<(Entry, bool)> {
        let (content, is_new) = match meta.kind {
            FileKind::Folder => (Content::Folder, false),
            FileKind::Link => (Content::Link(RawPath(files.read_link(&path).await?)), false),
            _ => self.objects.take(&RegularFile::new(files, path.clone(), Some(meta))?).await?,
        };
        let Meta { mode, owner, modified, .. } = meta;
        Ok((Entry { path: RawPath(path), content, mode: Some(mode), owner, modified }, is_new))
    }

    /// All of `found` or nothing, and how many contents were new. The caller holds `in_use`.
    pub async fn take(
        &self,
        snapshot: Snapshot,
        files: &Arc<dyn Filesystem>,
        found: Vec<(UnixPathBuf, Meta)>,
    ) -> Result<(Snapshot, usize)> {
        let sized = found.into_iter().map(|(path, meta)| (meta.size, (path, meta))).collect();
        let failure = &OnceLock::new();
        let capture = |(path, meta)| async move {
            failure.get().is_none().then_some(())?;
            self.capture(files, path, meta).await.map_err(|error| drop(failure.set(error))).ok()
        };
        let taken: Vec<_> = several(sized, capture).await.into_iter().flatten().collect();
        failure.get().cloned().map_or(Ok(()), Err)?;
        let new = taken.iter().filter(|(_, is_new)| *is_new).filter_map(|(entry, _)| entry.file());
        let new = new.collect::<HashSet<_>>().len();
        let snapshot_store = self.clone();
        blocking(move || Ok((snapshot_store.seal(snapshot, taken.into_iter().map(|(entry, _)| entry).collect())?, new)))
            .await
    }

    /// Removes the snapshot, if one is named, and all that no other needs, such as what a failure left behind.
    /// Returns how many contents and bytes were freed.
    pub async fn sweep(&self, id: Option<String>) -> Result<(u64, u64)> {
        let alone = self.in_use.clone().write_owned().await;
        let snapshot_store = self.clone();
        blocking(move || {
            let _alone = (alone, snapshot_store.lock_against_other_nodes()?);
            let mut used = HashSet::new();
            for other in snapshot_store.list()?.iter().filter(|other| Some(&other.id) != id.as_ref()) {
                used.extend(
                    snapshot_store.entries(&other.id)?.iter().filter_map(Entry::file).map(|(hash, _)| hash.clone()),
                );
            }
            let files = &snapshot_store.files;
            if let Some(header) = id.map(|id| [name(&id, "json")]) {
                files.remove(&header).and_then(|()| files.sync(&header))?;
            }
            let names: HashSet<_> = files.names_in(FOLDER)?.into_iter().collect();
            let has_header =
                |name: &&String| name.rsplit_once('.').is_some_and(|(stem, _)| names.contains(&format!("{stem}.json")));
            drop(files.remove(&Vec::from_iter(names.iter().filter(|name| !has_header(name)).cloned())));
            snapshot_store.objects.keep_only(&used)
        })
        .await
    }

    /// For a node, whose folder holds only copies.
    pub async fn clear_cache(&self) -> Result<()> {
        let Ok(alone) = self.in_use.clone().try_write_owned() else { return Ok(()) };
        let objects = self.objects.clone();
        blocking(move || objects.keep_only_here(&HashSet::new()).map(|_| drop(alone))).await
    }
}
