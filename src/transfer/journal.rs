//! What a transfer has done so far, one JSON line at a time, so that it can go on after any interruption.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use typed_path::{UnixPath, UnixPathBuf};
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::model::attempt::Verified;
use crate::model::job::Job;
use crate::store::{DataFile, DataFiles};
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
    /// A destination folder that was not there before, and so neither were those inside it.
    Made(Key),
    Discarded(Key),
    Deleted,
    /// The key under which the store has what this job has picked up.
    Pickup(String),
    /// The job has changed node so many times, and its temporary files have other names.
    Handovers(u32),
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
    /// One for each node that has had the job since.
    pub temporaries: Vec<UnixPathBuf>,
}

/// What earlier passes left.
#[derive(Default)]
pub struct EarlierPasses {
    pub begun: HashMap<Key, Begun>,
    pub copied: HashMap<Key, CopiedFile>,
    pub made: HashSet<Key>,
    pub deleted: u64,
    pub pickup: Option<String>,
    handovers: u32,
}

/// The journals of all jobs.
pub struct Journals {
    files: Arc<dyn DataFiles>,
}

pub struct Journal {
    job: Uuid,
    handovers: u32,
    /// With its length.
    file: Arc<Mutex<(Box<dyn DataFile>, u64)>>,
    unwritten: Arc<Mutex<Unwritten>>,
    /// Held for a write, so that the lines that come meanwhile share the next one.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Unwritten {
    bytes: Vec<u8>,
    /// How many bytes have left for the file before them.
    start: usize,
}

pub fn key(job: Uuid, destination: &UnixPath) -> Key {
    let digest = Sha256::new().chain_update(job).chain_update(destination.as_bytes()).finalize();
    digest.first_chunk().map_or(0, |bytes| Key::from_be_bytes(*bytes))
}

/// Short whatever the destination's name, which may already be as long as a name can be.
pub fn temporary(folder: &UnixPath, key: Key) -> UnixPathBuf {
    folder.join(format!("{}{key:016x}{}", TEMPORARY.0, TEMPORARY.1))
}

fn temporary_after(handovers: u32, folder: &UnixPath, key: Key) -> UnixPathBuf {
    temporary(folder, key.wrapping_add(handovers.into()))
}

fn name(job: Uuid) -> String {
    format!("output/{job}.journal")
}

pub fn is_temporary(name: &UnixPath) -> bool {
    let digits =
        name.as_bytes().strip_prefix(TEMPORARY.0.as_bytes()).and_then(|rest| rest.strip_suffix(TEMPORARY.1.as_bytes()));
    digits.is_some_and(|digits| digits.len() == 16 && digits.iter().all(u8::is_ascii_hexdigit))
}

impl Journals {
    pub fn new(files: Arc<dyn DataFiles>) -> Self {
        Self { files }
    }

    pub(super) async fn exists(&self, job: Uuid) -> Result<bool> {
        let files = self.files.clone();
        blocking(move || files.exists(&name(job))).await
    }

    pub(super) async fn read(&self, job: Uuid) -> Result<EarlierPasses> {
        let files = self.files.clone();
        blocking(move || Ok(EarlierPasses::read(&files.read(&name(job))?.unwrap_or_default()))).await
    }

    pub(super) async fn open(&self, job: &Job) -> Result<Journal> {
        let (files, id) = (self.files.clone(), job.id);
        let open = move || {
            let length = files.open(&name(id))?.map_or(0, |found| found.length);
            Ok((files.open_for_writing(&name(id), Some(id))?, length))
        };
        let journal = Journal {
            job: id,
            handovers: job.handovers,
            file: Arc::new(blocking(open).await?.into()),
            unwritten: Arc::default(),
            turn: Default::default(),
        };
        if job.handovers > 0 {
            journal.write(&Line::Handovers(job.handovers)).await?;
        }
        Ok(journal)
    }

    pub(super) fn remove(&self, job: Uuid) {
        self.files.remove_later(name(job));
    }
}

impl EarlierPasses {
    fn read(journal: &[u8]) -> Self {
        let mut past = Self::default();
        // A line that a crash cut short costs only the work that it stood for.
        for line in journal.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            past.apply(line);
        }
        past
    }

    fn apply(&mut self, line: Line) -> Option<()> {
        match line {
            Line::Begun(key, version, folder) => {
                let folder = UnixPathBuf::from(BASE64_STANDARD.decode(folder).ok()?);
                let temporaries = vec![temporary_after(self.handovers, &folder, key)];
                self.begun.insert(key, Begun { version, offset: 0, temporaries });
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
            Line::Handovers(count) if count == self.handovers => {}
            Line::Handovers(count) => {
                self.handovers = count;
                for (key, begun) in &mut self.begun {
                    begun.temporaries.push(temporary_after(count, begun.temporaries.first()?.parent()?, *key));
                }
            }
        }
        Some(())
    }
}

impl Journal {
    pub fn temporary(&self, folder: &UnixPath, key: Key) -> UnixPathBuf {
        temporary_after(self.handovers, folder, key)
    }

    pub fn key(&self, destination: &UnixPath) -> Key {
        key(self.job, destination)
    }

    /// Returns once the line is in the file.
    async fn write(&self, line: &Line) -> Result<()> {
        let mut bytes = vec![b'\n'];
        serde_json::to_writer(&mut bytes, line).map_err(Error::internal)?;
        let end = {
            let mut unwritten = self.unwritten.locked();
            unwritten.bytes.extend(bytes);
            unwritten.start + unwritten.bytes.len()
        };
        let _turn = self.turn.lock().await;
        if self.unwritten.locked().start >= end {
            return Ok(());
        }
        let file = self.file.clone();
        let unwritten = self.unwritten.clone();
        blocking(move || {
            let (file, length) = &mut *file.locked();
            let lines = unwritten.locked().bytes.clone();
            // After a failure they stay, so that none of their writers takes its own for written.
            file.write_all_at(&lines, *length)?;
            *length += lines.len() as u64;
            let mut unwritten = unwritten.locked();
            unwritten.bytes.drain(..lines.len());
            unwritten.start += lines.len();
            Ok(())
        })
        .await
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
