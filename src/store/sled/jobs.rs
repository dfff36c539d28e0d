//! Jobs and batches, from the reader and the writer.

use std::ops::Range;

use async_trait::async_trait;
use jiff::Timestamp;
use uuid::Uuid;

use super::changes::weight;
use super::reader::Reader;
use super::writer::Transaction;
use super::{SledStore, keys};
use crate::error::{Result, fail};
use crate::model::audit::Record;
use crate::model::batch::Batch;
use crate::model::job::{Job, Status, UNFINISHED};
use crate::model::spec::Spec;
use crate::model::stage::Stage;
use crate::model::state::{Event, Position};
use crate::store::{
    Archived, Candidates, EndingCount, Found, JobFilter, JobStore, Page, RenderedStep, Scope, Submission, Totals,
};

const STAGES_IN_A_COMMIT: usize = 1000;

#[async_trait]
impl JobStore for SledStore {
    async fn submit(&self, submission: Submission) -> Result<Uuid> {
        self.add(|transaction| transaction.submit(submission)).await
    }

    async fn transition(&self, from: Position, events: Vec<Event>) -> Result<Option<Job>> {
        let change = move |transaction: &mut Transaction| {
            let job = transaction.known_job(from.job)?;
            if job.position() == from { transaction.change(job, events) } else { Ok(None) }
        };
        self.writer.write(change).await
    }

    async fn apply(&self, id: Uuid, event: Event) -> Result<Option<Job>> {
        self.writer.write(move |transaction| transaction.apply(id, event)).await
    }

    async fn decide(&self, events: Vec<(Uuid, Event)>, record: Record) -> Result<()> {
        let decide = move |transaction: &mut Transaction| {
            let id = record.id;
            let mut has_applied = false;
            transaction.record(record);
            for (job, event) in events {
                has_applied |= transaction.apply(job, event)?.is_some();
            }
            if has_applied { Ok(()) } else { Err(fail!("not_awaiting_approval", id = id)) }
        };
        self.writer.write(decide).await
    }

    async fn fill_in(&self, from: Position, step: RenderedStep) -> Result<()> {
        self.writer.write(move |transaction| transaction.fill_in(from, step)).await
    }

    async fn cancel_batch(&self, id: Uuid, undo: bool) -> Result<()> {
        let jobs = self.all(&Scope::Batch(id), &UNFINISHED).await?;
        let cancel = move |transaction: &mut Transaction| {
            let Some(batch) = transaction.batch(Some(id))?.filter(|batch| !batch.status().has_ended()) else {
                return Ok(());
            };
            transaction.put_batch(&Batch { cancel_asked: true, ..batch })?;
            for job in jobs {
                if undo {
                    transaction.apply(job.id, Event::AskUndo)?;
                }
                if !(undo && job.run.is_some_and(|run| run.undoes.is_some())) {
                    transaction.apply(job.id, Event::Cancel)?;
                }
            }
            Ok(())
        };
        self.writer.write(cancel).await
    }

    async fn get(&self, id: Uuid) -> Result<Found> {
        self.read(|reader| reader.get(id)).await
    }

    async fn job(&self, id: Uuid) -> Result<Job> {
        self.read(|reader| reader.job(id)).await
    }

    async fn spec(&self, job: &Job) -> Result<Spec> {
        let id = job.id;
        let key = keys::spec(job.spec);
        let is_large = self.read(|reader| reader.database().is_in_a_file(&key)).await?;
        let read = move |reader: &Reader| reader.database().get(&key)?.ok_or_else(|| fail!("unknown_id", id = id));
        if is_large { self.scan(read).await } else { self.read(read).await }
    }

    async fn stage(&self, id: Uuid) -> Result<Option<Stage>> {
        self.read(|reader| reader.database().get(&keys::stage(id))).await
    }

    async fn ids_starting(&self, typed: &str, limit: usize) -> Result<Vec<Uuid>> {
        let typed = typed.to_owned();
        self.read_or_scan(limit, move |reader| reader.ids_starting(&typed, limit)).await
    }

    async fn list(&self, scope: &Scope, statuses: &[Status], page: Page, limit: usize) -> Result<Vec<Job>> {
        let scope = scope.clone();
        let statuses = statuses.to_vec();
        self.read_or_scan(limit, move |reader| reader.list(&scope, &statuses, page, limit)).await
    }

    async fn search(&self, filter: &JobFilter, numbers: Range<u64>, limit: usize) -> Result<Candidates> {
        let filter = filter.clone();
        self.scan(move |reader| reader.search(&filter, numbers, limit)).await
    }

    async fn first_number_since(&self, since: Timestamp) -> Result<u64> {
        self.scan(move |reader| reader.first_number_since(since)).await
    }

    async fn first_ended(&self, limit: usize) -> Result<Vec<Job>> {
        self.read_or_scan(limit, move |reader| reader.first_ended(limit)).await
    }

    async fn next_alarms(&self, limit: usize) -> Result<Vec<Job>> {
        self.read_or_scan(limit, move |reader| reader.next_alarms(limit)).await
    }

    async fn endings_since(&self, batch: &Batch, cursor: u64, limit: usize) -> Result<Vec<(u64, Job)>> {
        let id = batch.id;
        let ranks = cursor + 1..=batch.ended();
        self.read_or_scan(limit, move |reader| reader.endings(id, ranks, limit)).await
    }

    async fn endings_until(&self, batch: &Batch, time: Timestamp) -> Result<u64> {
        self.read(|reader| reader.endings_until(batch, time)).await
    }

    async fn count_endings(&self, since: i64) -> Result<Vec<EndingCount>> {
        self.scan(move |reader| reader.count_endings(since)).await
    }

    async fn count(&self, status: Status) -> Result<u64> {
        self.scan(move |reader| reader.count(status)).await
    }

    async fn totals(&self) -> Result<Totals> {
        let stored = self.read(Reader::totals).await?;
        Ok(Totals { unfinished: stored.unfinished, bytes: stored.bytes })
    }

    fn size_of(&self, job: &Job) -> u64 {
        weight(job)
    }

    async fn forget(&self, jobs: Vec<Job>) -> Result<()> {
        let forget = move |transaction: &mut Transaction| {
            let mut totals = transaction.totals()?;
            for job in &jobs {
                transaction.forget(job, &mut totals)?;
            }
            transaction.put(keys::TOTALS, &totals)
        };
        self.writer.write(forget).await
    }

    async fn archive(&self, job: Job) -> Result<Archived> {
        let spec = self.spec(&job).await?;
        self.read(|reader| {
            let database = reader.database();
            let batch = job.batch.map_or(Ok(None), |id| database.get(&keys::batch(id.as_bytes())))?;
            let claim = job.idempotency_key.as_ref().map_or(Ok(None), |key| database.get(&keys::idempotency(key)))?;
            Ok(Archived { job, spec, batch, claim })
        })
        .await
    }

    async fn restore(&self, archived: Vec<Archived>) -> Result<u64> {
        let restore = move |transaction: &mut Transaction| {
            let mut totals = transaction.totals()?;
            let mut added = 0;
            for one in archived {
                added += u64::from(transaction.restore(one, &mut totals)?);
            }
            transaction.put(keys::TOTALS, &totals).map(|()| added)
        };
        self.add(restore).await
    }

    async fn finish_restore(&self) -> Result<()> {
        let unlinked = self.scan(|reader| reader.database().keys(keys::all(keys::UNLINKED), false, usize::MAX)).await?;
        for keys in unlinked.chunks(STAGES_IN_A_COMMIT) {
            let keys = keys.to_vec();
            self.writer.write(|transaction| keys.into_iter().try_for_each(|key| transaction.relink(key))).await?;
        }
        Ok(())
    }
}
