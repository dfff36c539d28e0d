//! Snapshots in the data folder: a manifest for each, and every content once, under its SHA-256.

mod objects;
pub mod restore;

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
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
use crate::model::raw_path::RawPath;
use crate::sync::blocking;

/// Starts the tag of a snapshot of what an edit or a restore has replaced.
pub const BACKUP_TAG: &str = "auto-backup-";
const FORMAT: u32 = 1;
const ESCAPED_IN_IDS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_');

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub format: u32,
    pub id: String,
    /// `None` for this machine.
    pub alias: Option<String>,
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
    folder: PathBuf,
    pub objects: Objects,
    /// Shared by whatever uses contents, and held alone to remove some.
    pub in_use: Arc<RwLock<()>>,
}

impl Entry {
    pub fn file(&self) -> Option<(&String, u64)> {
        if let Content::File { hash, size } = &self.content { Some((hash, *size)) } else { None }
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let file = File::open(path).map_err(|cause| Error::of_own_file(path, &cause))?;
    // It stops at the end of the value, so a listing reads no manifest's entries.
    T::deserialize(&mut serde_json::Deserializer::from_reader(BufReader::new(file)))
        .map_err(|cause| fail!("snapshot_damaged", path = path, cause = cause.to_string()))
}

impl SnapshotStore {
    pub fn new(folder: PathBuf) -> Self {
        Self { objects: Objects(folder.join("objects")), folder, in_use: Arc::default() }
    }

    fn path(&self, id: &str, part: &str) -> PathBuf {
        self.folder.join(format!("{}.{part}", percent_encode(id.as_bytes(), ESCAPED_IN_IDS)))
    }

    /// Newest first. It blocks.
    pub fn list(&self) -> Result<Vec<Snapshot>> {
        let mut all = Vec::new();
        for path in objects::children(&self.folder)?.iter().filter(|path| path.extension() == Some("json".as_ref())) {
            match read::<Snapshot>(path)? {
                Snapshot { format, .. } if format > FORMAT => {
                    return Err(fail!("store_too_new", path = path, found = format, known = FORMAT));
                }
                snapshot => all.push(snapshot),
            }
        }
        all.sort_by(|left, right| (right.created_at, &right.id).cmp(&(left.created_at, &left.id)));
        Ok(all)
    }

    pub fn has(&self, id: &str) -> bool {
        self.path(id, "json").exists()
    }

    /// Sorted by path. It blocks.
    pub fn entries(&self, id: &str) -> Result<Vec<Entry>> {
        read(&self.path(id, "entries"))
    }

    fn write(&self, path: &Path, value: &impl Serialize) -> Result<()> {
        let draft = path.with_added_extension("new");
        let write = || {
            std::fs::create_dir_all(&self.folder)?;
            let mut file = BufWriter::new(File::create(&draft)?);
            serde_json::to_writer(&mut file, value)?;
            file.flush()?;
            file.get_ref().sync_all()?;
            std::fs::rename(&draft, path)?;
            File::open(&self.folder)?.sync_all()
        };
        write().map_err(|cause| Error::of_own_file(path, &cause))
    }

    /// The snapshot exists once its header does, and that comes after all that it points at is on disk. It blocks.
    pub fn seal(&self, snapshot: Snapshot, mut entries: Vec<Entry>) -> Result<Snapshot> {
        entries.sort_by(|left, right| left.path.cmp(&right.path));
        let files = || entries.iter().filter_map(Entry::file);
        self.objects.sync_names(files().map(|(hash, _)| hash))?;
        let count = files().count() as u64;
        let bytes = files().map(|(_, size)| size).sum();
        let snapshot = Snapshot { format: FORMAT, files: count, bytes, ..snapshot };
        self.write(&self.path(&snapshot.id, "entries"), &entries)?;
        self.write(&self.path(&snapshot.id, "json"), &snapshot).map(|()| snapshot)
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
            let _alone = alone;
            let mut used = HashSet::new();
            for other in snapshot_store.list()?.iter().filter(|other| Some(&other.id) != id.as_ref()) {
                used.extend(
                    snapshot_store.entries(&other.id)?.iter().filter_map(Entry::file).map(|(hash, _)| hash.clone()),
                );
            }
            if let Some(header) = id.map(|id| snapshot_store.path(&id, "json")) {
                let removed =
                    std::fs::remove_file(&header).and_then(|()| File::open(&snapshot_store.folder)?.sync_all());
                removed.map_err(|cause| Error::of_own_file(&header, &cause))?;
            }
            let is_stray = |path: &&PathBuf| path.is_file() && !path.with_extension("json").exists();
            objects::children(&snapshot_store.folder)?
                .iter()
                .filter(is_stray)
                .for_each(|path| drop(std::fs::remove_file(path)));
            snapshot_store.objects.keep_only(&used)
        })
        .await
    }
}
