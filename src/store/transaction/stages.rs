//! Letting held jobs go, or skipping them, in the same commit as the ending that decides it.

use uuid::Uuid;

use super::Transaction;
use super::keys;
use crate::error::Result;
use crate::i18n::msg;
use crate::model::batch::Batch;
use crate::model::job::Job;
use crate::model::stage::{DependencyResult, Need, Plan, Stage};
use crate::model::state::Event;

impl Transaction<'_> {
    pub fn stage(&self, id: Uuid) -> Result<Option<Stage>> {
        self.get(&keys::stage(id))
    }

    pub fn put_stage(&mut self, stage: &Stage) -> Result<()> {
        self.put(keys::stage(stage.id), stage)
    }

    fn edit_stage(&mut self, id: Uuid, edit: impl FnOnce(&mut Stage)) -> Result<()> {
        let Some(mut stage) = self.stage(id)? else { return Ok(()) };
        edit(&mut stage);
        self.unsettled.insert(id);
        self.put_stage(&stage)
    }

    /// What is no longer stored cannot be shown to have completed.
    fn verdict(&self, id: Uuid, need: Need) -> Result<Option<DependencyResult>> {
        let found = match need {
            Need::Step => self.stage(id)?.map(|stage| stage.verdict()),
            _ => self.job(id)?.map(|job| job.verdict()).or(self.batch(Some(id))?.map(|batch| batch.verdict())),
        };
        Ok(found.unwrap_or_else(|| Some(DependencyResult::Failed(msg!("blame-forgotten", id = id)))))
    }

    /// Stores a stage, with what it waits for.
    pub fn link(&mut self, mut stage: Stage, plan: &Plan) -> Result<()> {
        let mut waiting = 0;
        for (id, need) in &plan.after {
            if let Some(verdict) = self.verdict(*id, *need)? {
                stage.note_dependency(*id, *need, &verdict);
                continue;
            }
            let rank = self.get::<u64>(&keys::dependent(*id, 0))?.unwrap_or(0) + 1;
            self.put(keys::dependent(*id, 0), &rank)?;
            self.put(keys::dependent(*id, rank), &(stage.id, need))?;
            waiting += 1;
        }
        stage.waiting = Some(waiting);
        self.unsettled.insert(stage.id);
        self.put_stage(&stage)
    }

    pub fn tell_dependents(&mut self, id: Uuid, verdict: &DependencyResult) -> Result<()> {
        let Some(count) = self.get::<u64>(&keys::dependent(id, 0))? else { return Ok(()) };
        for rank in 1..=count {
            if let Some((dependent, need)) = self.get(&keys::dependent(id, rank))? {
                self.edit_stage(dependent, |stage| {
                    stage.note_dependency(id, need, verdict);
                    stage.waiting = stage.waiting.map(|waiting| waiting.saturating_sub(1));
                })?;
            }
        }
        for rank in 0..=count {
            self.remove(keys::dependent(id, rank));
        }
        Ok(())
    }

    pub fn vacate_slot(&mut self, job: &Job) -> Result<()> {
        job.slot.map_or(Ok(()), |slot| self.edit_stage(slot.stage, |stage| stage.note_end(job, slot.position)))
    }

    /// Gives the slot that a job has left to the stage that has waited longest.
    pub fn wake_stalled(&mut self, batch: &mut Batch) -> Result<()> {
        let Some(throttle) = batch.throttle.as_mut().filter(|throttle| throttle.active < throttle.most) else {
            return Ok(());
        };
        throttle.stalled.pop_front().map_or(Ok(()), |id| self.edit_stage(id, |stage| stage.is_stalled = false))
    }

    fn with_slot(&self, stage: Uuid, position: u32) -> Result<Option<Job>> {
        self.get(&keys::slot(stage, position))?.map_or(Ok(None), |number| self.get(&keys::job(number)))
    }

    /// A loop over a list, since a chain of skips can be as long as the queue.
    pub fn settle(&mut self) -> Result<()> {
        while !self.unsettled.is_empty() {
            for id in std::mem::take(&mut self.unsettled) {
                self.stage(id)?.filter(Stage::is_due).map(|stage| self.advance(stage)).transpose()?;
            }
        }
        Ok(())
    }

    fn advance(&mut self, mut stage: Stage) -> Result<()> {
        if let Some(verdict) = stage.verdict() {
            self.tell_dependents(stage.id, &verdict)?;
        } else if let Some(reason) = stage.obstacle().filter(|_| !stage.is_halted) {
            stage.is_halted = true;
            self.put_stage(&stage)?;
            for position in 0..stage.slots {
                let job = self.with_slot(stage.id, position)?;
                job.map(|job| self.change(job, vec![Event::Skip(reason.clone())])).transpose()?;
            }
        } else if stage.may_offer_turn() {
            self.offer_turns(&mut stage)?;
            self.put_stage(&stage)?;
        }
        // The stage that was woken may have had no use for the slot.
        match self.batch(stage.batch)?.filter(|batch| batch.throttle.is_some()) {
            Some(mut batch) => self.wake_stalled(&mut batch).and_then(|()| self.put_batch(&batch)),
            None => Ok(()),
        }
    }

    fn offer_turns(&mut self, stage: &mut Stage) -> Result<()> {
        while stage.may_offer_turn() && !stage.is_stalled {
            if let Some(mut batch) = self.batch(stage.batch)?
                && let Some(throttle) = batch.throttle.as_mut().filter(|throttle| throttle.active >= throttle.most)
            {
                throttle.stalled.push_back(stage.id);
                stage.is_stalled = true;
                return self.put_batch(&batch);
            }
            let job = self.with_slot(stage.id, stage.next)?;
            let released = job.map_or(Ok(None), |job| self.change(job, vec![Event::Release]))?;
            stage.active += u32::from(released.is_some());
            (stage.next, stage.has_opened) = (stage.next + 1, true);
        }
        Ok(())
    }
}
