//! Reading what is left of a damaged store, and putting a rebuilt one in its place.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;

use super::database::{Database, FORMAT};
use super::{Files, Reader, SledStore, integrity, keys, migration, replacement};
use crate::error::{Code, Error, Result};
use crate::model::job::Job;
use crate::model::schedule::Schedule;
use crate::model::spec::{Spec, Work};
use crate::store::transaction::Backend;
use crate::store::{Archived, Arguments, Head};

/// These have no index, and are copied as they are.
const PLAIN_KINDS: [&[u8]; 11] = [
    keys::NOTICES,
    keys::OUTBOXES,
    keys::FAILING,
    keys::POLLS,
    keys::SEEN_FILES,
    keys::DOCUMENTS,
    keys::ROOMS,
    keys::MEMBERS,
    keys::POSTS,
    keys::SENT,
    keys::ACTED,
];

pub struct Damaged {
    files: Files,
    /// `None` when sled cannot open it at all.
    reader: Option<Reader>,
    /// Where its files are kept afterwards.
    pub kept_in: PathBuf,
    /// Its unfinished jobs and its schedules may have gone further than it says.
    pub went_back: bool,
    /// Up to this record of the audit, it lacks nothing.
    pub whole_until: u64,
}

fn is_damage(error: &Error) -> bool {
    error.code() == Code::StoreDamaged
}

fn check_everything(reader: &Reader, files: &Files) -> Result<()> {
    let database = reader.database();
    integrity::check_latest(reader, files)?;
    integrity::check_entries(database)?;
    database.keys(keys::all(keys::SPECS), false, usize::MAX)?.iter().try_for_each(|key| database.bytes(key).map(drop))
}

/// A second name for each of sled's own files, which takes no space.
fn keep_files(queue: &Path, kept_in: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(kept_in)?;
    for file in replacement::snapshots(queue).into_iter().chain(["db", "conf"].map(|name| queue.join(name))) {
        if let Some(name) = file.file_name().filter(|_| file.exists()) {
            std::fs::hard_link(&file, kept_in.join(name))?;
        }
    }
    Ok(())
}

/// sled can do without its snapshot and its settings, which may be all that is damaged.
fn open_bare(queue: &Path) -> Result<Option<Reader>> {
    for file in replacement::snapshots(queue).into_iter().chain([queue.join("conf")]) {
        drop(std::fs::remove_file(file));
    }
    match Database::open(queue) {
        Err(error) if is_damage(&error) => Ok(None),
        opened => Ok(Some(Reader::new(opened?))),
    }
}

impl Damaged {
    /// `None` for a store that is sound. No daemon may have it open.
    pub fn examine(files: &Files) -> Result<Option<Self>> {
        if !Database::exists(&files.queue) {
            return Ok(None);
        }
        let opened = match Database::open(&files.queue).map(Reader::new) {
            Ok(reader) => match check_everything(&reader, files) {
                Err(error) if is_damage(&error) => Some(reader),
                checked => return checked.map(|()| None),
            },
            Err(error) if is_damage(&error) => None,
            Err(error) => return Err(error),
        };
        let kept_in = files.queue.join(format!("damaged-{}", crate::model::now().as_millisecond()));
        keep_files(&files.queue, &kept_in).map_err(|cause| Error::of_own_file(&kept_in, &cause))?;
        let reader = if opened.is_some() { opened } else { open_bare(&files.queue)? };

        let is_current = |reader: &Reader| {
            reader.database().format() == Ok(Some(FORMAT))
                && integrity::check_latest(reader, files).is_ok()
                && integrity::check_unfinished_jobs(reader).is_ok()
        };
        let whole = reader.as_ref().filter(|reader| integrity::check_entries(reader.database()).is_ok());
        let head = whole.and_then(|reader| reader.database().get::<Head>(keys::AUDIT).ok()?);
        Ok(Some(Self {
            files: files.clone(),
            went_back: !reader.as_ref().is_some_and(is_current),
            whole_until: head.map_or(0, |head| head.seq),
            reader,
            kept_in,
        }))
    }

    /// From each end, as far as the damage.
    fn readable_keys(&self, kind: &[u8]) -> BTreeSet<Vec<u8>> {
        let mut range = keys::all(kind);
        let mut found = BTreeSet::new();
        for backward in [false, true] {
            let next = |range| self.reader.as_ref()?.database().keys(range, backward, 1).ok()?.pop();
            while let Some(key) = next(range.clone()) {
                if backward {
                    range.end.clone_from(&key);
                } else {
                    range.start = keys::join(&key, &[0]);
                }
                found.insert(key);
            }
        }
        found
    }

    fn get<T: serde::de::DeserializeOwned>(&self, key: &[u8]) -> Option<T> {
        self.reader.as_ref()?.database().get(key).ok()?
    }

    /// Oldest first. With each, whether its specification could be read; if not, it has one that runs nothing.
    pub fn jobs(&self) -> impl Iterator<Item = (Archived, bool)> {
        self.readable_keys(keys::JOBS).into_iter().filter_map(|key| {
            let job: Job = self.get(&key)?;
            let spec = self.get(&keys::spec(job.spec));
            let has_spec = spec.is_some();
            let archived = Archived {
                spec: spec.unwrap_or_else(|| Spec::of(Work::Commands(Default::default()))),
                batch: job.batch.and_then(|id| self.get(&keys::batch(id.as_bytes()))),
                claim: job.idempotency_key.as_ref().and_then(|key| self.get(&keys::idempotency(key))),
                job,
            };
            Some((archived, has_spec))
        })
    }

    pub fn schedules(&self) -> impl Iterator<Item = (Schedule, Arguments)> {
        self.readable_keys(keys::SCHEDULES).into_iter().filter_map(|key| {
            let schedule: Schedule = self.get(&key)?;
            let arguments = self.get(&keys::schedule_arguments(&schedule.name))?;
            Some((schedule, arguments))
        })
    }

    /// A store to rebuild into, which already has the rooms and the documents. Nothing else sees it until `replace`.
    pub async fn start_replacement(&self) -> Result<SledStore> {
        let database = Database::open(&replacement::clear_draft(&self.files.queue)?)?;
        database.begin_writing(Default::default(), None)?;
        database.store_format()?;
        database.declare_format()?;
        let store = SledStore::start(Reader::new(database), &self.files.audit)?;
        let keys: Vec<_> = PLAIN_KINDS.iter().flat_map(|kind| self.readable_keys(kind)).collect();
        for some in keys.chunks(500) {
            let entries: Vec<_> =
                some.iter().filter_map(|key| Some((key.clone(), self.get::<Box<RawValue>>(key)?))).collect();
            store.write(|transaction| entries.into_iter().try_for_each(|(key, it)| transaction.put(key, &it))).await?;
        }
        Ok(store)
    }

    pub async fn replace(self, rebuilt: SledStore) -> Result<()> {
        let reader = rebuilt.reader.clone();
        rebuilt.write(move |_| migration::link_retries(&reader)).await?;
        rebuilt.close().await;
        if let Some(reader) = &self.reader {
            reader.database().close();
        }
        replacement::install_draft(&self.files.queue)?;
        // The rebuilt store counts its commits anew.
        super::witness::Witness::start(&self.files.witness, 0).map(drop)
    }
}
