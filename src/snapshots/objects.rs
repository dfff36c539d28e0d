//! Contents by their SHA-256. One gets its name only once it is on disk.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Content;
use crate::error::{Error, Result, fail};
use crate::files::{RegularFile, sha256};
use crate::sync::{blocking, without_blocking_others};

const HELD_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Objects(pub(super) PathBuf);

/// A folder that is missing has none.
pub(super) fn children(folder: &Path) -> Result<Vec<PathBuf>> {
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
    pub fn path(&self, hash: &str) -> PathBuf {
        let (folder, name) = hash.split_at_checked(2).unwrap_or_default();
        self.0.join(folder).join(name)
    }

    fn failed(&self) -> impl Fn(io::Error) -> Error {
        |cause| Error::of_own_file(&self.0, &cause)
    }

    fn draft(&self) -> Result<Draft> {
        let path = self.0.join("drafts").join(uuid::Uuid::new_v4().to_string());
        let file = std::fs::create_dir_all(self.0.join("drafts")).and_then(|()| File::create(&path));
        Ok(Draft { file: file.map_err(self.failed())?, path })
    }

    /// Returns whether it was new.
    fn keep(&self, hash: &str, draft: impl FnOnce() -> Result<Draft>) -> Result<bool> {
        let path = self.path(hash);
        // One that is damaged is written again.
        if self.open(hash).is_ok() {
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
        let mut all = folders.iter().chain((!folders.is_empty()).then_some(&self.0));
        all.try_for_each(|folder| File::open(folder)?.sync_all()).map_err(self.failed())
    }

    /// Once its hash has been checked. It blocks.
    pub fn open(&self, hash: &str) -> Result<File> {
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
        Self(folder)
    }

    pub(super) fn keep_only(&self, used: &HashSet<String>) -> Result<(u64, u64)> {
        let used = used.iter().map(|hash| self.path(hash)).collect::<HashSet<_>>();
        let mut freed = (0, 0);
        for folder in children(&self.0)? {
            for path in children(&folder)?.into_iter().filter(|path| !used.contains(path)) {
                let size = path.metadata().and_then(|file| std::fs::remove_file(&path).map(|()| file.len()));
                freed = (freed.0 + 1, freed.1 + size.map_err(self.failed())?);
            }
        }
        Ok(freed)
    }
}
