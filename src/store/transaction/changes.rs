//! Taking jobs in and changing them, with their indexes and totals.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Transaction;
use super::keys;
use super::weight::weight;
use crate::error::{Error, Result, fail};
use crate::model::audit::{self, Record};
use crate::model::batch::Batch;
use crate::model::job::{Job, Kind, Status};
use crate::model::now;
use crate::model::room::JobEvent;
use crate::store::{IdempotencyRecord, Submission, Topic};

use crate::model::stage::Stage;
use crate::model::state::{self, Event};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub last_number: u64,
    pub unfinished: u64,
    /// Of the jobs that have ended.
    pub bytes: u64,
    /// Of how far each unfinished job has come.
    #[serde(default)]
    pub checksum: u64,
}

impl Totals {
    pub fn add(&mut self, job: &Job) {
        self.unfinished += u64::from(!job.status.has_ended());
        self.bytes += weight(job);
        self.checksum = self.checksum.wrapping_add(progress_checksum(job));
    }

    fn subtract(&mut self, job: &Job) {
        self.unfinished = self.unfinished.saturating_sub((!job.status.has_ended()).into());
        self.bytes = self.bytes.saturating_sub(weight(job));
        self.checksum = self.checksum.wrapping_sub(progress_checksum(job));
    }
}

/// One of a batch's endings: the job's number, and the millisecond at which it was recorded.
pub type JobEnding = (u64, i64);

/// Changes whenever an unfinished job moves on.
pub fn progress_checksum(job: &Job) -> u64 {
    if job.status.has_ended() {
        return 0;
    }
    let progress = [job.number, job.status as u64, job.attempts.len() as u64, job.steps().len() as u64];
    crc32fast::hash(progress.map(u64::to_be_bytes).as_flattened()).into()
}

impl Transaction<'_> {
    pub fn totals(&self) -> Result<Totals> {
        Ok(self.get(keys::TOTALS)?.unwrap_or_default())
    }

    pub fn job(&self, id: Uuid) -> Result<Option<Job>> {
        self.get(&keys::id(id.as_bytes()))?.map_or(Ok(None), |number| self.get(&keys::job(number)))
    }

    pub fn batch(&self, id: Option<Uuid>) -> Result<Option<Batch>> {
        id.map_or(Ok(None), |id| self.get(&keys::batch(id.as_bytes())))
    }

    pub fn put_batch(&mut self, batch: &Batch) -> Result<()> {
        self.touch(Topic::State(batch.id));
        self.put(keys::batch(batch.id.as_bytes()), batch)
    }

    fn list(&mut self, job: &Job, totals: &mut Totals) {
        for key in keys::listings(job) {
            self.mark(key);
        }
        totals.add(job);
        self.touch(Topic::Server(job.alias.as_str().into()));
        self.touch(Topic::Queue);
        if job.alarm().is_some() {
            self.touch(Topic::Alarms);
        }
    }

    pub fn unlist(&mut self, job: &Job, totals: &mut Totals) {
        for key in keys::listings(job) {
            self.remove(key);
        }
        totals.subtract(job);
    }

    fn tally(&mut self, batch: &mut Batch, before: Option<&Job>, job: &Job) -> Result<()> {
        batch.tally(before, job);
        let ending: JobEnding = (job.number, now().as_millisecond());
        if job.status.has_ended() { self.put(keys::batch_ending(batch.id, batch.ended()), &ending) } else { Ok(()) }
    }

    pub fn insert(
        &mut self,
        mut job: Job,
        (batch, stage): (Option<&mut Batch>, Option<&mut Stage>),
        totals: &mut Totals,
    ) -> Result<()> {
        totals.last_number += 1;
        job.number = totals.last_number;
        self.list(&job, totals);
        batch.map(|batch| self.tally(batch, None, &job)).transpose()?;
        if let Some((stage, slot)) = stage.zip(job.slot) {
            stage.add_job(&job, slot.position);
            self.put(keys::slot(slot.stage, slot.position), &job.number)?;
        }
        self.put(keys::id(job.id.as_bytes()), &job.number)?;
        self.put(keys::job(job.number), &job)?;
        self.notify(job);
        Ok(())
    }

    /// A job is retried once, so that two retries that race cannot both repeat it.
    fn mark_as_retried(&mut self, retry: &Job) -> Result<()> {
        let Some(earlier) = retry.retry_of.map_or(Ok(None), |id| self.job(id))? else { return Ok(()) };
        if let Some(other) = earlier.retried_as {
            return Err(fail!("not_retryable-retried", id = earlier.id, retry = other));
        }
        self.put(keys::job(earlier.number), &Job { retried: true, retried_as: Some(retry.id), ..earlier })
    }

    /// Returns the id of the job or batch, which is an earlier one when the call repeats it.
    pub fn submit(&mut self, submission: Submission) -> Result<Uuid> {
        let unapproved = submission.jobs().next().filter(|job| job.status == Status::AwaitingApproval).cloned();
        let asked_about = submission.jobs().filter(|_| unapproved.is_some()).flat_map(Job::servers).cloned().collect();
        let Submission { id, mut batch, parts, key, most_unfinished, record } = submission;
        if self.job(id)?.is_some() || self.batch(batch.as_ref().map(|_| id))?.is_some() {
            return Ok(id);
        }
        if let Some((key, fingerprint)) = key {
            // A permit that has been used or refused gives way to a new request.
            let is_spent = |claim: &IdempotencyRecord| {
                self.job(claim.id)
                    .is_ok_and(|job| job.is_some_and(|job| job.kind == Kind::Approval && job.status.has_ended()))
            };
            match self.get::<IdempotencyRecord>(&keys::idempotency(&key))?.filter(|claim| !is_spent(claim)) {
                Some(claim) if claim.fingerprint == fingerprint => return Ok(claim.id),
                Some(claim) if claim.fingerprint.is_empty() => {
                    return Err(fail!("idempotency_conflict-recovered", id = claim.id));
                }
                Some(claim) => {
                    return Err(fail!(
                        "idempotency_conflict",
                        key = key.rsplit('\0').next().unwrap_or_default(),
                        id = claim.id
                    ));
                }
                None => self.put(keys::idempotency(&key), &IdempotencyRecord { id, fingerprint })?,
            }
        }
        let mut totals = self.totals()?;
        if totals.unfinished as usize + parts.iter().map(|(_, jobs)| jobs.len()).sum::<usize>() > most_unfinished {
            return Err(fail!("too_large-queue", limit = most_unfinished));
        }
        for batch in batch.iter_mut() {
            batch.spec = totals.last_number + 1;
        }
        for (spec, jobs) in parts {
            let number = totals.last_number + 1;
            let stored = serde_json::value::to_raw_value(&spec).map_err(Error::internal)?;
            self.put(keys::spec(number), &stored)?;
            let mut stage = spec.plan.as_ref().map(|plan| Stage::new(plan, number, batch.as_ref().map(|_| id)));
            let mut spec_bytes = stored.get().len() as u64;
            for job in jobs {
                self.mark_as_retried(&job)?;
                let mut job = Job { spec: number, spec_bytes: std::mem::take(&mut spec_bytes), ..job };
                self.place(&mut job, &spec)?;
                self.insert(job, (batch.as_mut(), stage.as_mut()), &mut totals)?;
            }
            stage.zip(spec.plan).map(|(stage, plan)| self.link(stage, &plan)).transpose()?;
        }
        if let Some(first) = &unapproved {
            self.notify_of_request(first, batch.as_ref(), asked_about)?;
        }
        if let Some(batch) = batch {
            if let Some(earlier) = self.batch(batch.retry_of)? {
                self.put_batch(&Batch { retried_as: Some(id), ..earlier })?;
            }
            if let Some(mut undone) = self.batch(batch.run.as_ref().and_then(|run| run.undoes))? {
                undone.run.get_or_insert_default().undone_by.push(id);
                self.put_batch(&undone)?;
            }
            self.put_batch(&batch)?;
        }
        unapproved.map(|job| self.announce(&Job { id, ..job }, JobEvent::Approval)).transpose()?;
        self.record(record);
        self.put(keys::TOTALS, &totals)?;
        Ok(id)
    }

    /// Applies all of the events or, if one does not apply, none.
    pub fn change(&mut self, before: Job, events: Vec<Event>) -> Result<Option<Job>> {
        let starts = events.iter().any(|event| matches!(event, Event::Start(_)));
        if starts && self.is_server_full(&before)? {
            return Ok(None);
        }
        // A job that was between two statuses when its batch was cancelled may have been missed.
        if starts && let Some(batch) = self.batch(before.batch)? {
            if batch.cancel_asked && !before.run.as_ref().is_some_and(|run| run.undo_asked) {
                return self.change(before, vec![Event::Cancel]).map(|_| None);
            } else if before.status == Status::Pending && !self.take_lock(&batch)? {
                return self.await_lock(before, batch.id).map(|()| None);
            }
        }
        let may_move_run = events.iter().any(|event| matches!(event, Event::Start(_) | Event::Cancel | Event::Resume));
        let now = now();
        let Some(job) = events.into_iter().try_fold(before.clone(), |job, event| state::apply(job, event, now)) else {
            return Ok(None);
        };
        self.count_running(&before, &job)?;
        self.put(keys::job(job.number), &job)?;
        self.touch(Topic::State(job.id));
        if job.handovers != before.handovers {
            self.notify(job.clone());
        }
        if (job.status, job.alarm()) != (before.status, before.alarm()) {
            let mut totals = self.totals()?;
            self.unlist(&before, &mut totals);
            self.list(&job, &mut totals);
            self.put(keys::TOTALS, &totals)?;
        } else if progress_checksum(&job) != progress_checksum(&before) {
            let mut totals = self.totals()?;
            totals.subtract(&before);
            totals.add(&job);
            self.put(keys::TOTALS, &totals)?;
        }
        if job.reminded && !before.reminded {
            self.announce(&job, JobEvent::Reminder)?;
            self.notify_of_reminder(&job)?;
        }
        let standing =
            |job: &Job| (job.status, job.held, job.remind_at, job.is_ready(), job.has_step_awaiting_approval());
        if standing(&job) != standing(&before) {
            self.propagate(&before, &job)?;
        }
        match job.step_of {
            Some(step) if job.status != before.status => self.advance_run(step.parent)?,
            None if may_move_run && job.run.is_some() => self.advance_run(job.id)?,
            _ => {}
        }
        Ok(Some(job))
    }

    /// What follows from a job's change, for its batch, its stage, its rooms and whatever waits for it.
    fn propagate(&mut self, before: &Job, job: &Job) -> Result<()> {
        if before.status != Status::Running && (job.status.has_ended() || (job.is_ready() && !before.is_ready())) {
            self.notify(job.clone());
        }
        if (before.status, job.status) == (Status::Pending, Status::AwaitingApproval) {
            self.record(Record::about(job, audit::Event::Asked));
            self.announce(job, JobEvent::Approval)?;
        }
        if let Some(verdict) = job.verdict() {
            self.record(Record::about(job, audit::Event::Ended));
            self.announce(job, JobEvent::Ended)?;
            self.vacate_slot(job)?;
            self.tell_dependents(job.id, &verdict)?;
        }
        if job.status != before.status {
            self.notify_of_job(job)?;
        }
        let Some(mut batch) = self.batch(job.batch)? else { return Ok(()) };
        let awaited_a_person = batch.awaits_a_person();
        self.tally(&mut batch, Some(before), job)?;
        if job.status.has_ended() {
            self.wake_stalled(&mut batch)?;
        }
        if let Some(verdict) = batch.verdict() {
            batch.completed_at = Some(now());
            batch.room.as_ref().map(|room| self.post_event(room, batch.id, JobEvent::Ended)).transpose()?;
            self.tell_dependents(batch.id, &verdict)?;
            self.release_lock(&batch)?;
        }
        self.notify_of_batch(&batch, job, awaited_a_person)?;
        self.put_batch(&batch)
    }

    pub fn known_job(&self, id: Uuid) -> Result<Job> {
        self.job(id)?.ok_or_else(|| fail!("unknown_id", id = id))
    }

    pub fn apply(&mut self, id: Uuid, event: Event) -> Result<Option<Job>> {
        self.change(self.known_job(id)?, vec![event])
    }
}
