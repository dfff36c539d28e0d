//! The queue on disk. No sled type leaves this module.

mod changes;
mod database;
mod keys;
mod packing;
mod signals;
mod writer;

use std::path::Path;
use std::sync::Arc;

use uuid::Uuid;

pub use changes::{Archived, Submission, Totals, weight};
pub use keys::Scope;
pub use signals::{Listener, Signals, Topic};

use crate::error::{Result, fail};
use crate::model::batch::Batch;
use crate::model::job::{Job, Status};
use crate::model::spec::Spec;
use database::Database;
use writer::Writer;

pub struct Store {
    database: Arc<Database>,
    writer: Writer,
    pub signals: Arc<Signals>,
}

pub enum Found {
    Job(Box<Job>),
    Batch(Batch),
}

impl Found {
    pub fn id(&self) -> Uuid {
        match self {
            Self::Job(job) => job.id,
            Self::Batch(batch) => batch.id,
        }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Job(job) => job.status,
            Self::Batch(batch) => batch.status(),
        }
    }
}

/// A part of a listing, by job number.
#[derive(Clone, Copy)]
pub enum Page {
    Before(u64),
    After(u64),
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let (database, signals) = (Arc::new(Database::open(path)?), Arc::<Signals>::default());
        Ok(Self { writer: Writer::start(database.clone(), signals.clone())?, database, signals })
    }

    pub fn totals(&self) -> Result<Totals> {
        Ok(self.database.get(keys::TOTALS)?.unwrap_or_default())
    }

    pub fn job(&self, id: Uuid) -> Result<Job> {
        let number = self.database.get(&keys::id(id.as_bytes()))?;
        number
            .map_or(Ok(None), |number| self.database.get(&keys::job(number)))?
            .ok_or_else(|| fail!("unknown_id", id = id))
    }

    pub fn spec(&self, job: &Job) -> Result<Spec> {
        self.database.get(&keys::spec(job.spec))?.ok_or_else(|| fail!("unknown_id", id = job.id))
    }

    pub fn get(&self, id: Uuid) -> Result<Found> {
        match self.database.get(&keys::batch(id.as_bytes()))? {
            Some(batch) => Ok(Found::Batch(batch)),
            None => Ok(Found::Job(Box::new(self.job(id)?))),
        }
    }

    /// Takes the id of a job or a batch, or a unique start of one.
    pub fn find(&self, typed: &str) -> Result<Found> {
        let unknown = || fail!("unknown_id", id = typed);
        let digits = typed.trim().replace('-', "");
        if digits.is_empty() || digits.len() > 32 {
            return Err(unknown());
        }
        let bound =
            |filler: &str| hex::decode(digits.clone() + &filler.repeat(32 - digits.len())).map_err(|_| unknown());
        let (low, high) = (bound("0")?, [bound("f")?, vec![0]].concat());
        let mut ids = Vec::new();
        for key in [keys::id, keys::batch] {
            let found = self.database.keys(key(&low)..key(&high), false, 3)?;
            ids.extend(found.iter().filter_map(|key| Uuid::from_slice(&key[1..]).ok()));
        }
        match ids[..] {
            [] => Err(unknown()),
            [id] => self.get(id),
            _ => Err(fail!("ambiguous_id", id = typed, matches = ids)),
        }
    }

    fn jobs_at(&self, keys: &[Vec<u8>]) -> Result<Vec<Job>> {
        keys.iter().filter_map(|key| self.database.get(&keys::job(keys::number_ending(key))).transpose()).collect()
    }

    /// Costs its page alone, whatever the size of the store.
    pub fn list(&self, scope: &Scope, statuses: &[Status], page: Page, limit: usize) -> Result<Vec<Job>> {
        let (numbers, backward) = match page {
            Page::Before(number) => (0..number, true),
            Page::After(number) => (number.saturating_add(1)..u64::MAX, false),
        };
        if matches!(scope, Scope::All) && statuses == Status::ALL {
            return self.jobs_at(&self.database.keys(
                keys::job(numbers.start)..keys::job(numbers.end),
                backward,
                limit,
            )?);
        }
        let mut found = Vec::new();
        for status in statuses {
            let range = keys::index(scope, *status, numbers.start)..keys::index(scope, *status, numbers.end);
            found.extend(self.database.keys(range, backward, limit)?);
        }
        found.sort_by_key(|key| if backward { !keys::number_ending(key) } else { keys::number_ending(key) });
        found.dedup_by_key(|key| keys::number_ending(key));
        found.truncate(limit);
        self.jobs_at(&found)
    }

    /// Oldest first, a page in memory at a time.
    pub fn each(&self, scope: &Scope, statuses: &[Status], mut visit: impl FnMut(Job) -> Result<()>) -> Result<()> {
        let mut after = 0;
        loop {
            let jobs = self.list(scope, statuses, Page::After(after), 500)?;
            let Some(last) = jobs.last() else { return Ok(()) };
            after = last.number;
            jobs.into_iter().try_for_each(&mut visit)?;
        }
    }

    /// For a scope of bounded size, such as a batch.
    pub fn all(&self, scope: &Scope, statuses: &[Status]) -> Result<Vec<Job>> {
        self.list(scope, statuses, Page::After(0), usize::MAX)
    }

    pub fn first_ended(&self, limit: usize) -> Result<Vec<Job>> {
        self.jobs_at(&self.database.keys(keys::ending(0, 0)..keys::ending(i64::MAX, 0), false, limit)?)
    }

    pub fn archive(&self, job: Job) -> Result<Archived> {
        let batch = job.batch.map_or(Ok(None), |id| self.database.get(&keys::batch(id.as_bytes())))?;
        let claim = job.idempotency_key.as_ref().map_or(Ok(None), |key| self.database.get(&keys::idempotency(key)))?;
        Ok(Archived { spec: self.spec(&job)?, job, batch, claim })
    }
}
