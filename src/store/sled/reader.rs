//! Reading jobs, batches and their indexes.

use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::database::Database;
use super::keys;
use crate::error::{Error, Result, fail};
use crate::model::batch::Batch;
use crate::model::job::{Job, Status};
use crate::store::search::id_range;
use crate::store::transaction::changes::{JobEnding, Totals};
use crate::store::transaction::{Entry, Scan, Source};

use crate::store::{Found, Page, Scope};

#[derive(Clone)]
pub struct Reader(Arc<Database>);

impl Source for Reader {
    fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.database().bytes(key)
    }

    fn first_keys(&self, prefix: &[u8], limit: usize) -> Result<Vec<Vec<u8>>> {
        self.database().keys(keys::all(prefix), false, limit)
    }

    fn damaged(&self, cause: serde_json::Error) -> Error {
        self.database().damaged(cause)
    }
}

impl Reader {
    pub(super) fn new(database: Database) -> Self {
        Self(Arc::new(database))
    }

    pub(super) fn database(&self) -> &Database {
        &self.0
    }

    pub fn entries(&self, scan: Scan) -> Result<Vec<Entry>> {
        let mut range = keys::all(&scan.prefix);
        range.start = scan.after.map_or(range.start, |key| keys::join(&key, &[0]));
        let mut entries = Vec::new();
        for key in self.database().keys(range, false, scan.limit)? {
            let value = if scan.has_values { self.database().bytes(&key)? } else { Some(Vec::new()) };
            entries.extend(value.map(|value| (key, value)));
        }
        Ok(entries)
    }

    pub fn totals(&self) -> Result<Totals> {
        Ok(self.database().get(keys::TOTALS)?.unwrap_or_default())
    }

    pub fn job(&self, id: Uuid) -> Result<Job> {
        let number = self.database().get(&keys::id(id.as_bytes()))?;
        number
            .map_or(Ok(None), |number| self.database().get(&keys::job(number)))?
            .ok_or_else(|| fail!("unknown_id", id = id))
    }

    pub fn get(&self, id: Uuid) -> Result<Found> {
        match self.database().get(&keys::batch(id.as_bytes()))? {
            Some(batch) => Ok(Found::Batch(batch)),
            None => Ok(Found::Job(Box::new(self.job(id)?))),
        }
    }

    /// Of jobs and of batches, so many of each.
    pub fn ids_starting(&self, typed: &str, limit: usize) -> Result<Vec<Uuid>> {
        let mut ids = Vec::new();
        let Some((first, last)) = id_range(typed) else { return Ok(ids) };
        for key in [keys::id, keys::batch] {
            let found =
                self.database().keys(key(first.as_bytes())..key(&keys::join(last.as_bytes(), &[0])), false, limit)?;
            ids.extend(found.iter().filter_map(|key| Uuid::from_slice(&key[1..]).ok()));
        }
        Ok(ids)
    }

    fn jobs_at(&self, keys: &[Vec<u8>]) -> Result<Vec<Job>> {
        keys.iter().filter_map(|key| self.database().get(&keys::job(keys::number_ending(key))).transpose()).collect()
    }

    /// Costs its page alone, whatever the size of the store.
    pub fn list(&self, scope: &Scope, statuses: &[Status], page: Page, limit: usize) -> Result<Vec<Job>> {
        let (numbers, backward) = match page {
            Page::Before(number) => (0..number, true),
            Page::After(number) => (number.saturating_add(1)..u64::MAX, false),
        };
        if matches!(scope, Scope::All) && statuses == Status::ALL {
            return self.jobs_at(&self.database().keys(
                keys::job(numbers.start)..keys::job(numbers.end),
                backward,
                limit,
            )?);
        }
        let mut found = Vec::new();
        for status in statuses {
            let range = keys::index(scope, *status, numbers.start)..keys::index(scope, *status, numbers.end);
            found.extend(self.database().keys(range, backward, limit)?);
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
        self.jobs_at(&self.database().keys(keys::ending(0, 0)..keys::ending(i64::MAX, 0), false, limit)?)
    }

    /// Every record of one kind, a page in memory at a time.
    pub(super) fn each_record<T: DeserializeOwned>(
        &self,
        kind: &[u8],
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut range = keys::all(kind);
        loop {
            let keys = self.database().keys(range.clone(), false, 500)?;
            let Some(last) = keys.last() else { return Ok(()) };
            range.start = keys::join(last, &[0]);
            keys.iter().try_for_each(|key| self.database().get(key)?.map_or(Ok(()), &mut visit))?;
        }
    }

    /// The jobs whose alarms come first.
    pub fn next_alarms(&self, limit: usize) -> Result<Vec<Job>> {
        self.jobs_at(&self.database().keys(keys::all(keys::ALARMS), false, limit)?)
    }

    fn ending(&self, batch: Uuid, rank: u64) -> Result<Option<JobEnding>> {
        self.database().get(&keys::batch_ending(batch, rank))
    }

    /// The first jobs that are still kept among these endings of a batch.
    pub fn endings(&self, batch: Uuid, ranks: RangeInclusive<u64>, limit: usize) -> Result<Vec<(u64, Job)>> {
        let mut found = Vec::new();
        for rank in ranks {
            if found.len() == limit {
                break;
            }
            if let Some((number, _)) = self.ending(batch, rank)?
                && let Some(job) = self.database().get(&keys::job(number))?
            {
                found.push((rank, job));
            }
        }
        Ok(found)
    }

    /// How many of the batch's jobs had ended at this time.
    pub fn endings_until(&self, batch: &Batch, time: Timestamp) -> Result<u64> {
        let mut rank = batch.ended();
        while self.ending(batch.id, rank)?.is_some_and(|(_, at)| at > time.as_millisecond()) {
            rank -= 1;
        }
        Ok(rank)
    }
}
