//! What a transfer has done so far, one JSON line at a time, so that it can go on after any interruption.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use typed_path::{UnixPath, UnixPathBuf};
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::model::attempt::Verified;
use crate::platform;
use crate::sync::{Lock, blocking};

/// Stands for one destination of one job.
pub type Key = u64;
pub type Version = (u64, u32, u32);

const TEMPORARY: (&str, &str) = (".convoi-", ".part");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    /// With the destination's folder in base64. Written before the temporary file is made.
    Begun(Key, Version, String),
    /// Every byte before this offset was acknowledged.
    Reached(Key, u64),
    #[serde(rename = "landed")]
    Copied(Key, CopiedFile),
    /// A destination folder that was not there before.
    Made(Key),
    Discarded(Key),
    Deleted,
    /// The key under which the store has what this job has picked up.
    Pickup(String),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CopiedFile {
    pub version: Version,
    /// As the destination has it, which may have refused the source's.
    pub modified: u32,
    pub verified: Option<Verified>,
    pub resumed: u64,
    #[serde(default)]
    pub reused: u64,
}

pub struct Begun {
    pub version: Version,
    pub offset: u64,
    pub temporary: UnixPathBuf,
}

/// What earlier passes left.
#[derive(Default)]
pub struct EarlierPasses {
    pub begun: HashMap<Key, Begun>,
    pub copied: HashMap<Key, CopiedFile>,
    pub made: HashSet<Key>,
    pub deleted: u64,
    pub pickup: Option<String>,
}

/// The journals of all jobs.
pub struct Journals {
    folder: PathBuf,
}

pub struct Journal {
    job: Uuid,
    path: PathBuf,
    file: Arc<Mutex<File>>,
    unwritten: Arc<Mutex<Vec<u8>>>,
    /// Held for a write, so that the lines that come meanwhile share the next one.
    turn: tokio::sync::Mutex<()>,
}

pub fn key(job: Uuid, destination: &UnixPath) -> Key {
    let digest = Sha256::new().chain_update(job).chain_update(destination.as_bytes()).finalize();
    digest.first_chunk().map_or(0, |bytes| Key::from_be_bytes(*bytes))
}

/// Short whatever the destination's name, which may already be as long as a name can be.
pub fn temporary(folder: &UnixPath, key: Key) -> UnixPathBuf {
    folder.join(format!("{}{key:016x}{}", TEMPORARY.0, TEMPORARY.1))
}

pub fn is_temporary(name: &UnixPath) -> bool {
    let digits =
        name.as_bytes().strip_prefix(TEMPORARY.0.as_bytes()).and_then(|rest| rest.strip_suffix(TEMPORARY.1.as_bytes()));
    digits.is_some_and(|digits| digits.len() == 16 && digits.iter().all(u8::is_ascii_hexdigit))
}

impl Journals {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    fn path(&self, job: Uuid) -> PathBuf {
        self.folder.join(format!("{job}.journal"))
    }

    pub(super) async fn exists(&self, job: Uuid) -> bool {
        tokio::fs::try_exists(self.path(job)).await.unwrap_or(false)
    }

    pub(super) async fn read(&self, job: Uuid) -> Result<EarlierPasses> {
        let path = self.path(job);
        blocking(move || EarlierPasses::read(&path)).await
    }

    pub(super) async fn open(&self, job: Uuid) -> Result<Journal> {
        let path = self.path(job);
        blocking(move || Journal::open(&path, job)).await
    }

    pub(super) fn remove(&self, job: Uuid) {
        drop(std::fs::remove_file(self.path(job)));
    }
}

impl EarlierPasses {
    fn read(path: &Path) -> Result<Self> {
        let mut past = Self::default();
        let file = match File::open(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(past),
            opened => opened.map_err(|cause| Error::of_own_file(path, &cause))?,
        };
        for line in BufReader::new(file).split(b'\n') {
            // A line that a crash cut short costs only the work that it stood for.
            if let Ok(line) = serde_json::from_slice(&line.map_err(|cause| Error::of_own_file(path, &cause))?) {
                past.apply(line);
            }
        }
        Ok(past)
    }

    fn apply(&mut self, line: Line) -> Option<()> {
        match line {
            Line::Begun(key, version, folder) => {
                let folder = UnixPathBuf::from(BASE64_STANDARD.decode(folder).ok()?);
                self.begun.insert(key, Begun { version, offset: 0, temporary: temporary(&folder, key) });
            }
            Line::Reached(key, offset) => self.begun.get_mut(&key)?.offset = offset,
            Line::Copied(key, copied) => {
                self.begun.remove(&key);
                self.copied.insert(key, copied);
            }
            Line::Made(key) => _ = self.made.insert(key),
            Line::Discarded(key) => drop(self.begun.remove(&key)),
            Line::Deleted => self.deleted += 1,
            Line::Pickup(key) => self.pickup = Some(key),
        }
        Some(())
    }
}

impl Journal {
    fn open(path: &Path, job: Uuid) -> Result<Self> {
        let file = platform::private_file()
            .append(true)
            .create(true)
            .open(path)
            .map_err(|cause| Error::of_own_file(path, &cause))?;
        Ok(Self {
            job,
            path: path.to_owned(),
            file: Arc::new(file.into()),
            unwritten: Arc::default(),
            turn: Default::default(),
        })
    }

    pub fn key(&self, destination: &UnixPath) -> Key {
        key(self.job, destination)
    }

    /// Returns once the line is in the file.
    async fn write(&self, line: &Line) -> Result<()> {
        let mut bytes = vec![b'\n'];
        serde_json::to_writer(&mut bytes, line).map_err(Error::internal)?;
        self.unwritten.locked().extend(bytes);
        let _turn = self.turn.lock().await;
        if self.unwritten.locked().is_empty() {
            return Ok(());
        }
        let file = self.file.clone();
        let unwritten = self.unwritten.clone();
        let append = move || {
            let mut file = file.locked();
            let lines = unwritten.locked().clone();
            // After a failure they stay, so that none of their writers takes its own for written.
            file.write_all(&lines).map(|()| drop(unwritten.locked().drain(..lines.len())))
        };
        blocking(move || Ok(append())).await?.map_err(|cause| Error::of_own_file(&self.path, &cause))
    }

    pub async fn begun(&self, key: Key, version: Version, folder: &UnixPath) -> Result<()> {
        self.write(&Line::Begun(key, version, BASE64_STANDARD.encode(folder.as_bytes()))).await
    }

    pub async fn reached(&self, key: Key, offset: u64) -> Result<()> {
        self.write(&Line::Reached(key, offset)).await
    }

    pub async fn copied(&self, key: Key, copied: CopiedFile) -> Result<()> {
        self.write(&Line::Copied(key, copied)).await
    }

    pub async fn made(&self, key: Key) -> Result<()> {
        self.write(&Line::Made(key)).await
    }

    pub async fn discarded(&self, key: Key) -> Result<()> {
        self.write(&Line::Discarded(key)).await
    }

    pub async fn pickup(&self, key: &str) -> Result<()> {
        self.write(&Line::Pickup(key.to_owned())).await
    }

    pub async fn deleted(&self) -> Result<()> {
        self.write(&Line::Deleted).await
    }
}
