//! The changes to jobs and batches that callers ask for.

use async_trait::async_trait;
use uuid::Uuid;

use super::weight::weight;
use super::{Backend, Scan, Transaction, changes, keys};
use crate::error::{Case, Result, fail};
use crate::model::audit::Record;
use crate::model::batch::Batch;
use crate::model::job::{Job, UNFINISHED};
use crate::model::room::JOBS_ROOM;
use crate::model::stage::Stage;
use crate::model::state::{Event, Position};
use crate::store::{Archived, JobQueries, JobStore, RenderedStep, Scope, Submission, Totals};

const STAGES_IN_A_COMMIT: usize = 1000;

#[async_trait]
impl<B: Backend + JobQueries> JobStore for B {
    async fn submit(&self, submission: Submission) -> Result<Uuid> {
        self.check_accepting()?;
        let id = submission.id;
        let mut reads = vec![keys::id(id.as_bytes())];
        reads.extend(submission.key.as_ref().map(|(key, _)| keys::idempotency(key)));
        match self.writer().write(reads, |transaction| transaction.submit(submission)).await {
            Err(cause) if cause.is(Case::CommitUnconfirmed) => {
                Err(fail!("outcome_unknown-submission", id = id, cause = cause))
            }
            stored => stored,
        }
    }

    async fn transition(&self, from: Position, events: Vec<Event>) -> Result<Option<Job>> {
        let mut reads = vec![keys::id(from.job.as_bytes())];
        if matches!(events.last(), Some(Event::End { .. })) {
            reads.extend([keys::dependent(from.job, 0), keys::room(JOBS_ROOM)]);
        }
        let change = move |transaction: &mut Transaction| {
            let job = transaction.known_job(from.job)?;
            if job.position() == from { transaction.change(job, events) } else { Ok(None) }
        };
        self.writer().write(reads, change).await
    }

    async fn apply(&self, id: Uuid, event: Event) -> Result<Option<Job>> {
        self.write(move |transaction| transaction.apply(id, event)).await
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
        self.write(decide).await
    }

    async fn fill_in(&self, from: Position, step: RenderedStep) -> Result<()> {
        self.write(move |transaction| transaction.fill_in(from, step)).await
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
        self.write(cancel).await
    }

    async fn stage(&self, id: Uuid) -> Result<Option<Stage>> {
        self.value(keys::stage(id)).await
    }

    async fn totals(&self) -> Result<Totals> {
        let stored: changes::Totals = self.value(keys::TOTALS.to_vec()).await?.unwrap_or_default();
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
        self.write(forget).await
    }

    async fn archive(&self, job: Job) -> Result<Archived> {
        let spec = self.spec(&job).await?;
        let batch = match job.batch {
            Some(id) => self.value(keys::batch(id.as_bytes())).await?,
            None => None,
        };
        let claim = match &job.idempotency_key {
            Some(key) => self.value(keys::idempotency(key)).await?,
            None => None,
        };
        Ok(Archived { job, spec, batch, claim })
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
        let unlinked = self.entries(Scan::keys(keys::UNLINKED, usize::MAX)).await?;
        for keys in unlinked.chunks(STAGES_IN_A_COMMIT) {
            let keys = keys.to_vec();
            self.write(|transaction| keys.into_iter().try_for_each(|(key, _)| transaction.relink(key))).await?;
        }
        Ok(())
    }
}
