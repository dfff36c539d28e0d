//! Contents by their SHA-256. One gets its name only once it is on disk.
//!
//! In a cluster the database has them, and the folder is a cache.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::Content;
use crate::error::{Error, Result, fail};
use crate::files::{RegularFile, sha256};
use crate::store::DataFiles;
use crate::sync::{blocking, without_blocking_others};

const HELD_BYTES: u64 = 1 << 20;
pub(super) const FOLDER: &str = "snapshots/objects";

#[derive(Clone)]
pub struct Objects {
    pub(super) folder: PathBuf,
    pub(super) shared: Option<Arc<dyn DataFiles>>,
}

fn shared_name(hash: &str) -> String {
    let (folder, name) = hash.split_at_checked(2).unwrap_or_default();
    format!("{FOLDER}/{folder}/{name}")
}

/// A folder that is missing has none.
fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    match folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed.map_err(|cause| Error::of_own_file(folder, &cause)),
    }
}

/// Removed unless it is given its name.
struct Draft {
    file: File,
    path: PathBuf,
}

impl Drop for Draft {
    fn drop(&mut self) {
        drop(std::fs::remove_file(&self.path));
    }
}

fn hash_of(file: &mut File) -> io::Result<String> {
    let mut hash = Sha256::new();
    let mut block = vec![0; 32 << 10];
    loop {
        match file.read(&mut block)? {
            0 => return file.rewind().map(|()| hex::encode(hash.finalize())),
            length => hash.update(&block[..length]),
        }
    }
}

impl Objects {
    fn path(&self, hash: &str) -> PathBuf {
        let (folder, name) = hash.split_at_checked(2).unwrap_or_default();
        self.folder.join(folder).join(name)
    }

    fn failed(&self) -> impl Fn(io::Error) -> Error {
        |cause| Error::of_own_file(&self.folder, &cause)
    }

    fn draft(&self) -> Result<Draft> {
        let path = self.folder.join("drafts").join(uuid::Uuid::new_v4().to_string());
        let file = std::fs::create_dir_all(self.folder.join("drafts")).and_then(|()| File::create(&path));
        Ok(Draft { file: file.map_err(self.failed())?, path })
    }

    /// Returns whether it was new.
    fn keep(&self, hash: &str, draft: impl FnOnce() -> Result<Draft>) -> Result<bool> {
        let path = self.path(hash);
        // One that is damaged is written again.
        if self.open_here(hash).is_ok() {
            return Ok(false);
        }
        let draft = draft()?;
        let placed = draft.file.sync_data().and_then(|()| path.parent().map_or(Ok(()), std::fs::create_dir_all));
        placed.and_then(|()| std::fs::rename(&draft.path, &path)).map(|()| true).map_err(self.failed())
    }

    /// From a reader whose content has this hash. It blocks.
    pub fn add(&self, hash: &str, mut content: impl Read) -> Result<bool> {
        self.keep(hash, || {
            let mut draft = self.draft()?;
            io::copy(&mut content, &mut draft.file).map(|_| draft).map_err(self.failed())
        })
    }

    /// Also says whether the content was new.
    pub async fn take(&self, file: &RegularFile) -> Result<(Content, bool)> {
        let objects = self.clone();
        if let Some(hash) = file.hash_in_place().await?
            && let Ok(Ok(kept)) = self.checked(hash.clone()).await.map(|kept| kept.metadata())
        {
            return Ok((Content::File { hash, size: kept.len() }, false));
        }
        if file.meta.size < HELD_BYTES
            && let bytes = file.part(0..HELD_BYTES).await?
            && (bytes.len() as u64) < HELD_BYTES
        {
            let hash = sha256(&bytes);
            let size = bytes.len() as u64;
            return blocking(move || objects.add(&hash, &bytes[..]).map(|new| (Content::File { hash, size }, new)))
                .await;
        }
        let mut draft = without_blocking_others(true, || self.draft())?;
        let mut hash = Sha256::new();
        let mut size = 0;
        let take = |bytes: &[u8]| {
            hash.update(bytes);
            size += bytes.len() as u64;
            without_blocking_others(true, || draft.file.write_all(bytes)).map(|()| true).map_err(self.failed())
        };
        file.scan(0..u64::MAX, take).await?;
        let hash = hex::encode(hash.finalize());
        blocking(move || objects.keep(&hash, || Ok(draft)).map(|new| (Content::File { hash, size }, new))).await
    }

    pub(super) fn sync_names<'a>(&self, hashes: impl Iterator<Item = &'a String>) -> Result<()> {
        let folders: HashSet<_> = hashes.filter_map(|hash| Some(self.path(hash).parent()?.to_owned())).collect();
        let mut all = folders.iter().chain((!folders.is_empty()).then_some(&self.folder));
        all.try_for_each(|folder| crate::disk::sync_folder(folder)).map_err(self.failed())
    }

    /// Gives the cluster a content that is here, unless it has all of it. It blocks.
    pub(super) fn share(&self, hash: &str, size: u64) -> Result<()> {
        let (Some(shared), name) = (&self.shared, shared_name(hash)) else { return Ok(()) };
        if shared.open(&name)?.is_some_and(|found| found.length == size) {
            return Ok(());
        }
        let (mut file, copy) = (self.open_here(hash)?, shared.open_for_writing(&name, None)?);
        // In order, so that its length tells whether it is whole.
        for offset in (0..size.max(1)).step_by(HELD_BYTES as usize) {
            let mut piece = vec![0; (size - offset).min(HELD_BYTES) as usize];
            file.read_exact(&mut piece).map_err(self.failed())?;
            copy.write_all_at(&piece, offset)?;
        }
        Ok(())
    }

    fn fetch(&self, hash: &str) -> Result<()> {
        let Some(shared) = self.shared.as_ref().filter(|_| !self.path(hash).exists()) else { return Ok(()) };
        let Some(found) = shared.open(&shared_name(hash))? else { return Ok(()) };
        let mut draft = self.draft()?;
        for offset in (0..found.length).step_by(HELD_BYTES as usize) {
            let mut piece = vec![0; (found.length - offset).min(HELD_BYTES) as usize];
            found.file.read_exact_at(&mut piece, offset)?;
            draft.file.write_all(&piece).map_err(self.failed())?;
        }
        self.keep(hash, || Ok(draft)).map(drop)
    }

    /// `None` if it is missing. It blocks.
    pub fn open_unchecked(&self, hash: &str) -> Result<Option<File>> {
        self.fetch(hash).map(|()| File::open(self.path(hash)).ok())
    }

    /// Once its hash has been checked. It blocks.
    pub fn open(&self, hash: &str) -> Result<File> {
        self.fetch(hash)?;
        self.open_here(hash)
    }

    fn open_here(&self, hash: &str) -> Result<File> {
        let path = self.path(hash);
        match File::open(&path).and_then(|mut file| Ok((hash_of(&mut file)?, file))) {
            Ok((found, file)) if found == hash => Ok(file),
            Ok((found, _)) => Err(fail!("snapshot_damaged", path = path, cause = format!("SHA-256 {found}"))),
            Err(cause) => Err(fail!("snapshot_damaged", path = path, cause = &cause)),
        }
    }

    pub async fn checked(&self, hash: String) -> Result<File> {
        let objects = self.clone();
        blocking(move || objects.open(&hash)).await
    }

    /// The contents of another program, which lays them out the same way.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, shared: None }
    }

    /// Returns how many contents and bytes were freed.
    pub(super) fn keep_only(&self, used: &HashSet<String>) -> Result<(u64, u64)> {
        let freed_here = self.keep_only_here(used)?;
        let Some(shared) = &self.shared else { return Ok(freed_here) };
        let used: HashSet<_> = used.iter().map(|hash| shared_name(hash)).collect();
        let mut freed = (0, 0);
        for start in 0..=u8::MAX {
            for name in shared.names_in(&format!("{FOLDER}/{start:02x}"))?.into_iter().filter(|it| !used.contains(it)) {
                freed = (freed.0 + 1, freed.1 + shared.open(&name)?.map_or(0, |found| found.length));
                shared.remove(&[name])?;
            }
        }
        Ok(freed)
    }

    pub(super) fn keep_only_here(&self, used: &HashSet<String>) -> Result<(u64, u64)> {
        let used = used.iter().map(|hash| self.path(hash)).collect::<HashSet<_>>();
        let mut freed = (0, 0);
        for folder in children(&self.folder)? {
            for path in children(&folder)?.into_iter().filter(|path| !used.contains(path)) {
                let size = path.metadata().and_then(|file| std::fs::remove_file(&path).map(|()| file.len()));
                freed = (freed.0 + 1, freed.1 + size.map_err(self.failed())?);
            }
        }
        Ok(freed)
    }
}
