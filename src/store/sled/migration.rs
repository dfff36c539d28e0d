//! Bringing a store of an earlier format up to date. Each step can be run again after a crash.

use std::time::Duration;

use serde::Serialize;

use super::database::Database;
use super::{Reader, keys};
use crate::error::{Error, Result};
use crate::model::batch::Batch;
use crate::model::job::{ENDED, Job, Status, UNFINISHED};
use crate::model::schedule::Schedule;
use crate::model::timing::Timing;
use crate::store::Scope;
use crate::store::transaction::Writes;
use crate::store::transaction::changes::{JobEnding, Totals};
use crate::store::transaction::weight::LARGEST_INLINE;

const WRITES_IN_A_COMMIT: usize = 10_000;

struct Pending<'a>(&'a Database, Writes);

impl Pending<'_> {
    fn write(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.1.insert(key, value);
    }

    fn put(&mut self, key: Vec<u8>, value: &impl Serialize) -> Result<()> {
        self.write(key, Some(serde_json::to_vec(value).map_err(Error::internal)?));
        if self.1.len() < WRITES_IN_A_COMMIT { Ok(()) } else { self.commit() }
    }

    fn commit(&mut self) -> Result<()> {
        self.0.commit(std::mem::take(&mut self.1))
    }
}

pub fn run(reader: &Reader, format: u32) -> Result<()> {
    if format < 2 {
        index_alarms_and_endings(reader)?;
    }
    move_large_specs(reader.database())?;
    link_retries(reader)?;
    correct_next_runs(reader)?;
    count_totals(reader)
}

fn index_alarms_and_endings(reader: &Reader) -> Result<()> {
    let mut pending = Pending(reader.database(), Writes::new());
    reader.each(&Scope::All, &UNFINISHED, |job| {
        if let Some(key) = keys::alarm(&job) {
            pending.write(key, Some(Vec::new()));
        }
        Ok(())
    })?;
    reader.each_record(keys::BATCHES, |batch: Batch| {
        let mut jobs = reader.all(&Scope::Batch(batch.id), &ENDED)?;
        jobs.sort_by_key(|job| job.completed_at);
        for (job, rank) in jobs.iter().rev().zip((1..=batch.ended()).rev()) {
            let ending: JobEnding = (job.number, job.completed_at.unwrap_or_default().as_millisecond());
            pending.put(keys::batch_ending(batch.id, rank), &ending)?;
        }
        Ok(())
    })?;
    pending.commit()
}

fn move_large_specs(database: &Database) -> Result<()> {
    for key in database.keys(keys::all(keys::SPECS), false, usize::MAX)? {
        if let Some(value) = database.bytes(&key)?.filter(|value| value.len() > LARGEST_INLINE) {
            database.commit(Writes::from([(key, Some(value))]))?;
        }
    }
    Ok(())
}

/// Gives `retried_as` to each job and batch that a kept job retries.
pub fn link_retries(reader: &Reader) -> Result<()> {
    let database = reader.database();
    reader.each(&Scope::All, &Status::ALL, |retry| {
        let Some(earlier) = retry.retry_of.and_then(|id| reader.job(id).ok()) else { return Ok(()) };
        // A job could once be retried several times. One retry that completed settles it.
        let known = earlier.retried_as.and_then(|id| reader.job(id).ok());
        if known.is_some_and(|known| known.id == retry.id || known.status == Status::Completed) {
            return Ok(());
        }
        let mut pending = Pending(database, Writes::new());
        if let Some((id, _)) = earlier.batch.zip(retry.batch)
            && let Some(batch) = database.get::<Batch>(&keys::batch(id.as_bytes()))?
        {
            pending.put(keys::batch(id.as_bytes()), &Batch { retried_as: retry.batch, ..batch })?;
        }
        pending.put(keys::job(earlier.number), &Job { retried: true, retried_as: Some(retry.id), ..earlier })?;
        pending.commit()
    })
}

/// Earlier releases read some cron patterns more widely, and stored a next run that the pattern does not have.
fn correct_next_runs(reader: &Reader) -> Result<()> {
    let mut pending = Pending(reader.database(), Writes::new());
    reader.each_record(keys::SCHEDULES, |schedule: Schedule| {
        let clock = schedule.timing.clock(&schedule.timezone);
        let (Timing::Cron(_), Some(stored), Ok(clock)) = (&schedule.timing, schedule.next_at, clock) else {
            return Ok(());
        };
        let next_at = stored.checked_sub(Duration::from_secs(1)).ok().and_then(|before| clock.next_after(before));
        pending.write(keys::firing(stored, &schedule.name), None);
        if let Some(at) = next_at {
            pending.write(keys::firing(at, &schedule.name), Some(Vec::new()));
        }
        pending.put(keys::schedule(&schedule.name), &Schedule { next_at, ..schedule })
    })?;
    pending.commit()
}

fn count_totals(reader: &Reader) -> Result<()> {
    let mut totals = Totals { last_number: reader.totals()?.last_number, ..Totals::default() };
    reader.each(&Scope::All, &Status::ALL, |job| {
        totals.add(&job);
        Ok(())
    })?;
    let mut pending = Pending(reader.database(), Writes::new());
    pending.put(keys::TOTALS.to_vec(), &totals)?;
    pending.commit()
}
