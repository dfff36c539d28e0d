//! Bringing a store of an earlier format up to date. Each step can be run again after a crash.

use serde::Serialize;

use super::changes::Ending;
use super::database::Writes;
use super::{Scope, Store, keys};
use crate::error::{Error, Result};
use crate::model::batch::Batch;
use crate::model::job::{ENDED, UNFINISHED};

const WRITES_IN_A_COMMIT: usize = 10_000;

struct Pending<'a>(&'a Store, Writes);

impl Pending<'_> {
    fn put(&mut self, key: Vec<u8>, value: Option<impl Serialize>) -> Result<()> {
        let bytes = value.map(|value| serde_json::to_vec(&value)).transpose().map_err(Error::internal)?;
        self.1.insert(key, Some(bytes.unwrap_or_default()));
        if self.1.len() < WRITES_IN_A_COMMIT { Ok(()) } else { self.commit() }
    }

    fn commit(&mut self) -> Result<()> {
        self.0.database().commit(&std::mem::take(&mut self.1))
    }
}

/// Format 2 adds the order of each batch's endings, and an index of reminders.
pub fn from_format_1(store: &Store) -> Result<()> {
    let mut pending = Pending(store, Writes::new());
    store.each(&Scope::All, &UNFINISHED, |job| keys::alarm(&job).map_or(Ok(()), |key| pending.put(key, None::<()>)))?;
    store.each_record(keys::BATCHES, |batch: Batch| {
        let mut jobs = store.all(&Scope::Batch(batch.id), &ENDED)?;
        jobs.sort_by_key(|job| job.completed_at);
        for (job, rank) in jobs.iter().rev().zip((1..=batch.ended()).rev()) {
            let ending: Ending = (job.number, job.completed_at.unwrap_or_default().as_millisecond());
            pending.put(keys::batch_ending(batch.id, rank), Some(ending))?;
        }
        Ok(())
    })?;
    pending.commit()
}
