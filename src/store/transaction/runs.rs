//! Carrying a run from one step to the next, and passing its lock on, in the commit of the ending that decides it.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Transaction;
use super::keys;
use crate::error::{Error, Result};
use crate::model::batch::Batch;
use crate::model::job::{Job, Status};
use crate::model::now;
use crate::model::run::{NextInRun, ServerRun, StepPosition};
use crate::model::spec::{Spec, Work};
use crate::model::state::{Event, Position};
use crate::store::{RenderedStep, Topic};

/// A run takes its lock when its first job starts, so one that waits for a time or a person holds nobody up.
#[derive(Default, Serialize, Deserialize)]
struct Lock {
    holder: Uuid,
    waiting: VecDeque<Uuid>,
}

impl Transaction<'_> {
    /// Returns the size of what it stored.
    fn put_spec(&mut self, number: u64, spec: &Spec) -> Result<u64> {
        let stored = serde_json::value::to_raw_value(spec).map_err(Error::internal)?;
        self.put(keys::spec(number), &stored).map(|()| stored.get().len() as u64)
    }

    fn add_step(&mut self, parent: &Job, position: StepPosition) -> Result<()> {
        let Some(job) = parent.new_step(position, now()) else { return Ok(()) };
        let mut totals = self.totals()?;
        let spec = totals.last_number + 1;
        let spec_bytes = self.put_spec(spec, &Spec::of(Work::Unrendered))?;
        self.insert(Job { spec, spec_bytes, ..job }, (None, None), &mut totals)?;
        self.put(keys::TOTALS, &totals)
    }

    pub fn fill_in(&mut self, from: Position, step: RenderedStep) -> Result<()> {
        let job = self.known_job(from.job)?;
        let is_unrendered = self.get::<Spec>(&keys::spec(job.spec))?.is_some_and(|spec| spec.work == Work::Unrendered);
        if job.position() != from || job.status != Status::Pending || !is_unrendered {
            return Ok(());
        }
        let RenderedStep { spec, kind, summary, retries, remind_at } = step;
        let spec_bytes = self.put_spec(job.spec, &spec)?;
        let is_pinned = self.own_node().is_some() && spec.uses_local_files();
        let back_home = job.home.clone().filter(|_| is_pinned && job.node != job.home).map(Event::HandOver);
        let job = Job { kind, summary, retries, spec_bytes, is_pinned, ..job };
        self.change(job, [Event::Remind(remind_at)].into_iter().chain(back_home).collect()).map(drop)
    }

    fn save_run(&mut self, parent: &Job, run: ServerRun, end: Option<Event>) -> Result<()> {
        if end.is_none() && parent.run.as_deref() == Some(&run) {
            return Ok(());
        }
        if let Some(batch) = parent.batch {
            self.touch(Topic::State(batch));
        }
        self.change(parent.clone(), [Event::Run(Box::new(run))].into_iter().chain(end).collect()).map(drop)
    }

    /// Looks at the server's current step and, if that has ended, goes on.
    pub fn advance_run(&mut self, parent: Uuid) -> Result<()> {
        let Some(parent) = self.job(parent)?.filter(|parent| parent.status == Status::Running) else { return Ok(()) };
        let Some(mut run) = parent.run.as_deref().cloned() else { return Ok(()) };
        loop {
            if let Some(position) = run.current {
                match self.job(position.job_id(parent.id))? {
                    Some(step) if !step.status.has_ended() => {
                        run.awaits_approval = step.status == Status::AwaitingApproval;
                        // An undo that is cut short leaves more to mend than one that ends.
                        let is_spared = position.is_undo && (run.undo_asked || step.status == Status::Running);
                        self.save_run(&parent, run, None)?;
                        if parent.cancel_asked && !is_spared && !step.cancel_asked {
                            self.change(step, vec![Event::Cancel])?;
                        }
                        return Ok(());
                    }
                    ended => run.note_end(ended.as_ref()),
                }
            }
            match run.next(parent.cancel_asked) {
                NextInRun::End(outcome) => {
                    return self.save_run(&parent, run, Some(Event::End { outcome, retry_after: Duration::ZERO }));
                }
                NextInRun::Launch(position) => {
                    run.current = Some(position);
                    if self.job(position.job_id(parent.id))?.is_none() {
                        self.add_step(&parent, position)?;
                    }
                }
            }
        }
    }

    fn is_unfinished(&self, run: Uuid) -> Result<bool> {
        Ok(self.batch(Some(run))?.is_some_and(|batch| !batch.status().has_ended()))
    }

    /// False while another run holds it.
    pub fn take_lock(&mut self, batch: &Batch) -> Result<bool> {
        let Some(key) = lock_key(batch) else { return Ok(true) };
        let mut lock: Lock = self.get(&key)?.unwrap_or_default();
        if lock.holder == batch.id {
            return Ok(true);
        } else if !self.is_unfinished(lock.holder)? {
            lock.holder = batch.id;
        } else if !lock.waiting.contains(&batch.id) {
            lock.waiting.push_back(batch.id);
        }
        self.put(key, &lock).map(|()| lock.holder == batch.id)
    }

    pub fn await_lock(&mut self, job: Job, batch: Uuid) -> Result<()> {
        let Some(run) = job.run.as_deref().cloned() else { return Ok(()) };
        let rank = self.get::<u64>(&keys::lock_waiter(batch, 0))?.unwrap_or(0) + 1;
        self.put(keys::lock_waiter(batch, 0), &rank)?;
        self.put(keys::lock_waiter(batch, rank), &job.id)?;
        self.save_run(&job, ServerRun { awaits_lock: true, ..run }, None)
    }

    fn take_waiters(&mut self, run: Uuid) -> Result<Vec<Uuid>> {
        let Some(count) = self.get::<u64>(&keys::lock_waiter(run, 0))? else { return Ok(Vec::new()) };
        let mut waiters = Vec::new();
        for rank in 1..=count {
            waiters.extend(self.get::<Uuid>(&keys::lock_waiter(run, rank))?);
        }
        for rank in 0..=count {
            self.remove(keys::lock_waiter(run, rank));
        }
        Ok(waiters)
    }

    /// For a run that has ended. The one that has waited longest goes next.
    pub fn release_lock(&mut self, batch: &Batch) -> Result<()> {
        let Some(key) = lock_key(batch) else { return Ok(()) };
        self.take_waiters(batch.id)?;
        let Some(mut lock) = self.get::<Lock>(&key)? else { return Ok(()) };
        lock.waiting.retain(|run| *run != batch.id);
        if lock.holder != batch.id {
            return self.put(key, &lock);
        }
        let Some(next) = lock.waiting.pop_front() else {
            self.remove(key);
            return Ok(());
        };
        self.put(key, &Lock { holder: next, ..lock })?;
        for id in self.take_waiters(next)? {
            if let Some(job) = self.job(id)?
                && let Some(run) = job.run.as_deref().cloned()
            {
                self.save_run(&job, ServerRun { awaits_lock: false, ..run }, None)?;
            }
        }
        Ok(())
    }
}

fn lock_key(batch: &Batch) -> Option<Vec<u8>> {
    Some(keys::lock(batch.run.as_ref()?.lock.as_ref()?))
}
