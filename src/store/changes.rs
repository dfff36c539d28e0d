//! Every change that the store can make, with its indexes and totals.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::writer::Transaction;
use super::{Store, keys};
use crate::error::{Error, Result, fail};
use crate::model::batch::Batch;
use crate::model::job::Job;
use crate::model::now;
use crate::model::spec::Spec;
use crate::model::state::{self, Event};

/// About what a job's records and indexes take on disk, apart from its output.
const RECORD_WEIGHT: u64 = 2048;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    last_number: u64,
    pub unfinished: u64,
    /// Of the jobs that have ended.
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub id: Uuid,
    pub fingerprint: String,
}

pub struct Submission {
    /// Of the one job, or of the batch.
    pub id: Uuid,
    pub spec: Spec,
    pub jobs: Vec<Job>,
    /// Of the arguments, to tell a repeated call from another under the same idempotency key.
    pub fingerprint: String,
    pub most_unfinished: usize,
}

pub struct Accepted {
    pub id: Uuid,
    /// Empty when the call repeats an earlier one.
    pub jobs: Vec<Job>,
}

/// A job with all that is stored beside it, as `export` writes it.
#[derive(Serialize, Deserialize)]
pub struct Archived {
    pub job: Job,
    pub spec: Spec,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<Batch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
}

pub fn weight(job: &Job) -> u64 {
    if job.status.has_ended() { RECORD_WEIGHT + job.spec_bytes + job.output_weight() } else { 0 }
}

impl Transaction<'_> {
    fn totals(&self) -> Result<Totals> {
        Ok(self.get(keys::TOTALS)?.unwrap_or_default())
    }

    fn job(&self, id: Uuid) -> Result<Option<Job>> {
        self.get(&keys::id(id.as_bytes()))?.map_or(Ok(None), |number| self.get(&keys::job(number)))
    }

    fn batch(&self, id: Uuid) -> Result<Option<Batch>> {
        self.get(&keys::batch(id.as_bytes()))
    }

    fn put_batch(&mut self, batch: &Batch) -> Result<()> {
        self.touch(batch.id);
        self.put(keys::batch(batch.id.as_bytes()), batch)
    }

    fn list(&mut self, job: &Job, totals: &mut Totals) {
        keys::listings(job).into_iter().for_each(|key| self.mark(key));
        totals.unfinished += u64::from(!job.status.has_ended());
        totals.bytes += weight(job);
    }

    fn unlist(&mut self, job: &Job, totals: &mut Totals) {
        keys::listings(job).into_iter().for_each(|key| self.remove(key));
        totals.unfinished = totals.unfinished.saturating_sub((!job.status.has_ended()).into());
        totals.bytes = totals.bytes.saturating_sub(weight(job));
    }

    fn insert(&mut self, job: &mut Job, totals: &mut Totals) -> Result<()> {
        totals.last_number += 1;
        job.number = totals.last_number;
        self.list(job, totals);
        self.put(keys::id(job.id.as_bytes()), &job.number)?;
        self.put(keys::job(job.number), job)
    }

    fn submit(&mut self, submission: Submission) -> Result<Accepted> {
        let Submission { id, spec, mut jobs, fingerprint, most_unfinished } = submission;
        if self.job(id)?.is_some() || self.batch(id)?.is_some() {
            return Ok(Accepted { id, jobs: Vec::new() });
        }
        if let Some(key) = jobs.first().and_then(|job| job.idempotency_key.as_ref()) {
            match self.get::<Claim>(&keys::idempotency(key))? {
                Some(claim) if claim.fingerprint == fingerprint => {
                    return Ok(Accepted { id: claim.id, jobs: Vec::new() });
                }
                Some(claim) => return Err(fail!("idempotency_conflict", key = key, id = claim.id)),
                None => self.put(keys::idempotency(key), &Claim { id, fingerprint })?,
            }
        }
        let mut totals = self.totals()?;
        let count = jobs.len() as u64;
        if totals.unfinished + count > most_unfinished as u64 {
            return Err(fail!("too_large-queue", limit = most_unfinished));
        }
        let spec_number = totals.last_number + 1;
        let spec = serde_json::value::to_raw_value(&spec).map_err(Error::internal)?;
        self.put(keys::spec(spec_number), &spec)?;
        jobs.iter_mut().take(1).for_each(|job| job.spec_bytes = spec.get().len() as u64);
        for job in &mut jobs {
            job.spec = spec_number;
            self.insert(job, &mut totals)?;
        }
        if let Some(first) = jobs.first().filter(|job| job.batch.is_some()) {
            let counts = [(first.status, count)].into();
            self.put_batch(&Batch {
                id,
                spec: spec_number,
                created_at: first.created_at,
                counts,
                kept: count,
                ..Batch::default()
            })?;
        }
        self.put(keys::TOTALS, &totals)?;
        Ok(Accepted { id, jobs })
    }

    fn transition(&mut self, id: Uuid, events: Vec<Event>) -> Result<Option<Job>> {
        let before = self.job(id)?.ok_or_else(|| fail!("unknown_id", id = id))?;
        // A job that was between two statuses when its batch was cancelled may have been missed.
        if let (Some(Event::Start(_)), Some(batch)) = (events.first(), before.batch)
            && self.batch(batch)?.is_some_and(|batch| batch.cancel_asked)
        {
            return self.transition(id, vec![Event::Cancel]).map(|_| None);
        }
        let now = now();
        let Some(job) = events.into_iter().try_fold(before.clone(), |job, event| state::apply(job, event, now)) else {
            return Ok(None);
        };
        if job.status != before.status {
            let mut totals = self.totals()?;
            self.unlist(&before, &mut totals);
            self.list(&job, &mut totals);
            self.put(keys::TOTALS, &totals)?;
            if let Some(mut batch) = job.batch.map_or(Ok(None), |id| self.batch(id))? {
                batch.recount(before.status, job.status, now);
                self.put_batch(&batch)?;
            }
        }
        self.put(keys::job(job.number), &job)?;
        self.touch(id);
        Ok(Some(job))
    }

    fn forget(&mut self, job: &Job, totals: &mut Totals) -> Result<()> {
        self.unlist(job, totals);
        self.remove(keys::job(job.number));
        self.remove(keys::id(job.id.as_bytes()));
        if let Some(mut batch) = job.batch.map_or(Ok(None), |id| self.batch(id))? {
            batch.kept = batch.kept.saturating_sub(1);
            if batch.kept > 0 {
                return self.put_batch(&batch);
            }
            self.remove(keys::batch(batch.id.as_bytes()));
        }
        self.remove(keys::spec(job.spec));
        job.idempotency_key.iter().for_each(|key| self.remove(keys::idempotency(key)));
        Ok(())
    }

    fn restore(
        &mut self,
        Archived { mut job, spec, batch, claim }: Archived,
        totals: &mut Totals,
    ) -> Result<Option<Job>> {
        if self.job(job.id)?.is_some() {
            return Ok(None);
        }
        job.spec = totals.last_number + 1;
        job.batch = batch.as_ref().map(|batch| batch.id);
        if let Some(archived) = batch {
            let empty = || Batch { counts: [].into(), kept: 0, spec: job.spec, ..archived.clone() };
            let mut batch = self.batch(archived.id)?.unwrap_or_else(empty);
            *batch.counts.entry(job.status).or_default() += 1;
            batch.kept += 1;
            job.spec = batch.spec;
            self.put_batch(&batch)?;
        }
        if let (Some(key), Some(claim)) = (job.idempotency_key.clone(), claim) {
            match self.get::<Claim>(&keys::idempotency(&key))? {
                Some(held) if held.id != claim.id => job.idempotency_key = None,
                _ => self.put(keys::idempotency(&key), &claim)?,
            }
        }
        self.put(keys::spec(job.spec), &spec)?;
        self.insert(&mut job, totals)?;
        Ok(Some(job))
    }
}

impl Store {
    /// Returns once the jobs are on disk.
    pub async fn submit(&self, submission: Submission) -> Result<Accepted> {
        self.database.check_room()?;
        self.writer.write(|transaction| transaction.submit(submission)).await
    }

    /// Applies all of the events or, if one does not apply, none.
    pub async fn transition(&self, id: Uuid, events: Vec<Event>) -> Result<Option<Job>> {
        self.writer.write(move |transaction| transaction.transition(id, events)).await
    }

    /// In one commit, so that no job of the batch starts in a slot that another has just freed.
    pub async fn cancel_batch(&self, id: Uuid, jobs: Vec<Uuid>) -> Result<()> {
        let cancel = move |transaction: &mut Transaction| {
            let Some(batch) = transaction.batch(id)?.filter(|batch| !batch.status().has_ended()) else { return Ok(()) };
            transaction.put_batch(&Batch { cancel_asked: true, ..batch })?;
            jobs.into_iter().try_for_each(|job| transaction.transition(job, vec![Event::Cancel]).map(drop))
        };
        self.writer.write(cancel).await
    }

    /// Takes jobs that have ended, which never change again.
    pub async fn forget(&self, jobs: Vec<Job>) -> Result<()> {
        let forget = move |transaction: &mut Transaction| {
            let mut totals = transaction.totals()?;
            jobs.iter().try_for_each(|job| transaction.forget(job, &mut totals))?;
            transaction.put(keys::TOTALS, &totals)
        };
        self.writer.write(forget).await
    }

    /// Returns the jobs that were not there yet.
    pub async fn restore(&self, archived: Vec<Archived>) -> Result<Vec<Job>> {
        self.database.check_room()?;
        let restore = move |transaction: &mut Transaction| {
            let mut totals = transaction.totals()?;
            let jobs = archived
                .into_iter()
                .filter_map(|one| transaction.restore(one, &mut totals).transpose())
                .collect::<Result<_>>()?;
            transaction.put(keys::TOTALS, &totals)?;
            Ok(jobs)
        };
        self.writer.write(restore).await
    }
}
