//! Jobs that leave the store through retention, or come back from an archive.

use uuid::Uuid;

use super::Transaction;
use super::changes::Totals;
use super::keys;
use crate::error::Result;
use crate::model::batch::Batch;
use crate::model::job::Job;
use crate::model::spec::Spec;
use crate::model::stage::{Stage, StageSlot};
use crate::store::{Archived, IdempotencyRecord};

impl Transaction<'_> {
    fn leave_slot(&mut self, slot: StageSlot) -> Result<()> {
        self.remove(keys::slot(slot.stage, slot.position));
        let Some(mut stage) = self.stage(slot.stage)? else { return Ok(()) };
        stage.kept = stage.kept.saturating_sub(1);
        if stage.kept > 0 {
            return self.put_stage(&stage);
        }
        // Its jobs were cancelled while it waited, and its dependents must not wait for ever.
        stage.waiting = Some(0);
        stage.verdict().map(|verdict| self.tell_dependents(stage.id, &verdict)).transpose()?;
        self.remove(keys::stage(stage.id));
        self.remove(keys::spec(stage.spec));
        Ok(())
    }

    pub fn forget(&mut self, job: &Job, totals: &mut Totals) -> Result<()> {
        // A purge and retention may both have chosen it.
        if self.get::<u64>(&keys::id(job.id.as_bytes()))? != Some(job.number) {
            return Ok(());
        }

        self.unlist(job, totals);
        self.remove(keys::job(job.number));
        self.remove(keys::id(job.id.as_bytes()));
        job.slot.map(|slot| self.leave_slot(slot)).transpose()?;
        if let Some(mut batch) = self.batch(job.batch)? {
            batch.kept = batch.kept.saturating_sub(1);
            if batch.kept > 0 {
                return self.put_batch(&batch);
            }
            self.remove(keys::batch(batch.id.as_bytes()));
            for rank in 1..=batch.ended() {
                self.remove(keys::batch_ending(batch.id, rank));
            }
        }
        self.remove(keys::spec(job.spec));
        if let Some(key) = job.idempotency_key.as_deref().map(keys::idempotency) {
            // A later request for the same call may have taken the key over.
            if self.get::<IdempotencyRecord>(&key)?.is_some_and(|claim| claim.id == job.batch.unwrap_or(job.id)) {
                self.remove(key);
            }
        }
        Ok(())
    }

    /// Counts are made anew, since an export that was taken while jobs ran shows each at another moment.
    pub fn restore(&mut self, Archived { mut job, spec, batch, claim }: Archived, totals: &mut Totals) -> Result<bool> {
        if self.job(job.id)?.is_some() {
            return Ok(false);
        }
        let number = totals.last_number + 1;
        job.batch = batch.as_ref().map(|batch| batch.id);
        let mut batch = self.batch(job.batch)?.or_else(|| Some(Batch { spec: number, ..batch?.emptied() }));
        job.slot = job.slot.filter(|slot| spec.plan.as_ref().is_some_and(|plan| plan.stage == slot.stage));
        let mut stage = match (job.slot, &spec.plan) {
            (Some(slot), Some(plan)) => self.stage(slot.stage)?.or_else(|| {
                self.mark(keys::join(keys::UNLINKED, slot.stage.as_bytes()));
                Some(Stage::new(plan, number, job.batch))
            }),
            _ => None,
        };
        job.spec = stage.as_ref().map(|stage| stage.spec).or(batch.as_ref().map(|batch| batch.spec)).unwrap_or(number);
        if let (Some(key), Some(claim)) = (job.idempotency_key.clone(), claim) {
            match self.get::<IdempotencyRecord>(&keys::idempotency(&key))? {
                Some(held) if held.id != claim.id => job.idempotency_key = None,
                _ => self.put(keys::idempotency(&key), &claim)?,
            }
        }
        let stored = serde_json::value::to_raw_value(&spec).map_err(crate::error::Error::internal)?;
        job.spec_bytes = if job.spec == number { stored.get().len() as u64 } else { 0 };
        self.put(keys::spec(job.spec), &stored)?;
        if let Some(run) = &mut job.run {
            run.awaits_lock = false;
        }
        if !job.status.has_ended() {
            self.place(&mut job, &spec)?;
        }
        let has_started = !job.attempts.is_empty();
        let ended_at = job.completed_at;
        self.insert(job, (batch.as_mut(), stage.as_mut()), totals)?;
        if let Some(mut batch) = batch {
            batch.completed_at = batch.completed_at.max(ended_at).filter(|_| batch.status().has_ended());
            self.put_batch(&batch)?;
            if has_started && batch.completed_at.is_none() {
                self.take_lock(&batch)?;
            } else if batch.completed_at.is_some() {
                self.release_lock(&batch)?;
            }
        }
        stage.map(|stage| self.put_stage(&stage)).transpose().map(|_| true)
    }

    pub fn relink(&mut self, key: Vec<u8>) -> Result<()> {
        let stage = Uuid::from_slice(&key[1..]).map_or(Ok(None), |id| self.stage(id))?;
        self.remove(key);
        let Some(stage) = stage.filter(|stage| stage.waiting.is_none()) else { return Ok(()) };
        let plan = self.get::<Spec>(&keys::spec(stage.spec))?.and_then(|spec| spec.plan);
        plan.map_or(Ok(()), |plan| self.link(stage, &plan))
    }
}
