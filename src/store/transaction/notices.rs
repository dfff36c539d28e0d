//! Writing notices in the commit of their event, and recording their deliveries.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Transaction;
use super::changes::JobEnding;
use super::{Backend, Scan, keys};
use crate::error::Result;
use crate::model::batch::Batch;
use crate::model::job::{Job, Kind, Status};
use crate::model::notice::{DeliveryResult, Notice, NoticeEvent, NoticeStatus, Outbox, Subject, Subscription};
use crate::model::schedule::RunOutcome;
use crate::model::{elapsed, now};
use crate::store::{NoticeStore, Topic, Unstarted};
use crate::sync::Lock;

/// For each destination, how many notices stay once they are no longer pending.
const KEPT_SETTLED: u64 = 100;
/// Reminders of a batch's jobs that come due this close together are one.
const SAME_REMINDER: Duration = Duration::from_secs(1);

impl Transaction<'_> {
    fn outbox(&self, destination: &str) -> Result<Outbox> {
        Ok(self.get(&keys::outbox(destination))?.unwrap_or_default())
    }

    /// Goes on from the first pending notice.
    fn pass_notice(&mut self, destination: &str, outbox: &mut Outbox) {
        outbox.next += 1;
        if let Some(old) = outbox.next.checked_sub(KEPT_SETTLED + 1) {
            self.remove(keys::notice(destination, old));
        }
    }

    fn enqueue(&mut self, subscription: &Subscription, notice: Notice) -> Result<()> {
        let destination = &subscription.destination;
        let mut outbox = self.outbox(destination)?;
        while outbox.backlog() >= subscription.backlog {
            let key = keys::notice(destination, outbox.next);
            if let Some(oldest) = self.get::<Notice>(&key)? {
                self.put(key, &Notice { status: NoticeStatus::Dropped, ..oldest })?;
            }
            outbox.lost += 1;
            self.pass_notice(destination, &mut outbox);
        }
        self.put(keys::notice(destination, outbox.end), &notice)?;
        outbox.end += 1;
        self.touch(Topic::Notices(destination.as_str().into()));
        self.put(keys::outbox(destination), &outbox)
    }

    /// Each destination gets the first of `events` that it wants. The closures spare the work when none does.
    fn add_notices(
        &mut self,
        events: &[NoticeEvent],
        subject: impl FnOnce() -> Subject,
        servers: impl FnOnce(&Self) -> Result<Vec<String>>,
    ) -> Result<()> {
        let subscriptions = self.context().subscriptions.locked().clone();
        if !subscriptions.iter().flat_map(|it| &it.events).any(|event| events.contains(event)) {
            return Ok(());
        }
        let subject = subject();
        let servers = if subscriptions.iter().any(|it| it.servers.is_some()) { servers(self)? } else { Vec::new() };
        for subscription in subscriptions.iter().filter(|subscription| subscription.covers(&servers)) {
            if let Some(event) = subscription.choose(events, &subject) {
                self.enqueue(subscription, Notice::new(event, subject.clone()))?;
            }
        }
        Ok(())
    }

    /// `marks` are the keys that say whether its schedule and its runbook failed last time.
    fn events_of_ending(
        &mut self,
        status: Status,
        marks: Vec<Vec<u8>>,
        is_empty_poll: bool,
    ) -> Result<Vec<NoticeEvent>> {
        match status {
            Status::Cancelled => Ok(Vec::new()),
            Status::Completed => {
                let mut events = Vec::new();
                for mark in marks {
                    if self.get::<bool>(&mark)?.is_some() {
                        self.remove(mark);
                        events.push(NoticeEvent::Recovered);
                    }
                }
                events.extend((!is_empty_poll).then_some(NoticeEvent::Completed));
                Ok(events)
            }
            _ => marks.into_iter().try_for_each(|mark| self.put(mark, &true)).map(|()| vec![NoticeEvent::Failed]),
        }
    }

    fn add_job_notices(&mut self, events: &[NoticeEvent], job: &Job) -> Result<()> {
        self.add_notices(events, || Subject::of_job(job), |_| Ok(job.servers().cloned().collect()))
    }

    fn add_batch_notices(&mut self, event: NoticeEvent, batch: &Batch, servers: Vec<String>) -> Result<()> {
        self.add_notices(&[event], || Subject::Batch(Box::new(batch.clone())), |_| Ok(servers))
    }

    /// For a submission that is held from the start.
    pub fn notify_of_request(&mut self, first: &Job, batch: Option<&Batch>, servers: Vec<String>) -> Result<()> {
        match batch {
            Some(batch) => self.add_batch_notices(NoticeEvent::Approval, batch, servers),
            None => self.add_job_notices(&[NoticeEvent::Approval], first),
        }
    }

    /// For a job whose status has changed. A batch and a run speak for their own jobs.
    pub fn notify_of_job(&mut self, job: &Job) -> Result<()> {
        if job.batch.is_some() || job.step_of.is_some() {
            Ok(())
        } else if job.status == Status::AwaitingApproval {
            self.add_job_notices(&[NoticeEvent::Approval], job)
        } else if job.status.has_ended() && job.kind != Kind::Approval {
            let marks = job.schedule.iter().map(|name| keys::failing_schedule(name)).collect();
            let events = self.events_of_ending(job.status, marks, job.is_empty_poll())?;
            self.add_job_notices(&events, job)
        } else {
            Ok(())
        }
    }

    fn servers_of_ended_jobs(&self, batch: &Batch) -> Result<Vec<String>> {
        let mut servers = Vec::new();
        for rank in 1..=batch.ended() {
            if let Some((number, _)) = self.get::<JobEnding>(&keys::batch_ending(batch.id, rank))?
                && let Some(job) = self.get::<Job>(&keys::job(number))?
            {
                servers.extend(job.servers().cloned());
            }
        }
        Ok(servers)
    }

    /// For a batch that has just counted a change of `job`.
    pub fn notify_of_batch(&mut self, batch: &Batch, job: &Job, awaited_a_person: bool) -> Result<()> {
        if batch.awaits_a_person() && !awaited_a_person {
            return self.add_batch_notices(NoticeEvent::Approval, batch, job.servers().cloned().collect());
        } else if !batch.status().has_ended() {
            return Ok(());
        }
        // A run that found no file has not tried the steps that may have failed last time.
        if batch.run.is_some() && batch.is_empty_poll() {
            return Ok(());
        }
        // That an undo has completed says nothing of the runbook.
        let runbook = batch.run.as_ref().filter(|run| run.is_from_file && run.undoes.is_none());
        let of_schedule = batch.schedule.iter().map(|name| keys::failing_schedule(name));
        let marks = of_schedule.chain(runbook.map(|run| keys::failing_runbook(&run.runbook))).collect();
        let events = self.events_of_ending(batch.status(), marks, batch.is_empty_poll())?;
        self.add_notices(&events, || Subject::Batch(Box::new(batch.clone())), |own| own.servers_of_ended_jobs(batch))
    }

    pub fn notify_of_reminder(&mut self, job: &Job) -> Result<()> {
        let Some(mut batch) = self.batch(job.batch)? else {
            return self.add_job_notices(&[NoticeEvent::Reminder], job);
        };
        if batch.reminded_at.zip(job.remind_at).is_some_and(|(last, due)| elapsed(last, due) < SAME_REMINDER) {
            return Ok(());
        }
        batch.reminded_at = job.remind_at;
        self.put_batch(&batch)?;
        // Its other jobs' reminders make no notice, so this one is for all their servers.
        self.add_batch_notices(NoticeEvent::Reminder, &batch, Vec::new())
    }

    pub fn notify_of_unstarted(&mut self, schedule: &str, unstarted: Unstarted) -> Result<()> {
        let Unstarted { runs, servers, runbook } = unstarted;
        for run in runs {
            let events = match run.outcome {
                RunOutcome::Refused(_) => {
                    self.events_of_ending(Status::Failed, vec![keys::failing_schedule(schedule)], false)?
                }
                _ => vec![NoticeEvent::Missed],
            };
            let subject = || Subject::Schedule { name: schedule.to_owned(), runbook: runbook.clone(), run };
            self.add_notices(&events, subject, |_| Ok(servers.clone()))?;
        }
        Ok(())
    }

    fn record_delivery(&mut self, destination: &str, number: u64, delivery: DeliveryResult) -> Result<()> {
        let mut outbox = self.outbox(destination)?;
        let (status, error, retry_at) = match delivery {
            DeliveryResult::Delivered { lost_and_told } => {
                outbox.lost_and_told = lost_and_told;
                (NoticeStatus::Delivered, None, None)
            }
            DeliveryResult::Failed { error, retry_at } => (NoticeStatus::Pending, Some(error), Some(retry_at)),
            DeliveryResult::Rejected(error) => (NoticeStatus::Rejected, Some(error), None),
        };
        outbox.retry_at = retry_at;
        outbox.failures = retry_at.map_or(0, |_| outbox.failures.saturating_add(1));
        let key = keys::notice(destination, number);
        if let Some(mut notice) = self.get::<Notice>(&key)? {
            notice.attempts += 1;
            notice.last_attempt_at = Some(now());
            notice.last_error = error;
            // It may have been dropped while it was on its way.
            if status != NoticeStatus::Pending {
                notice.status = status;
            }
            self.put(key, &notice)?;
        }
        if status != NoticeStatus::Pending && number == outbox.next {
            outbox.lost += u64::from(status == NoticeStatus::Rejected);
            self.pass_notice(destination, &mut outbox);
        } else if status == NoticeStatus::Delivered {
            outbox.lost = outbox.lost.saturating_sub(1).max(outbox.lost_and_told);
        }
        self.put(keys::outbox(destination), &outbox)
    }
}

#[async_trait]
impl<B: Backend> NoticeStore for B {
    fn set_subscriptions(&self, subscriptions: &Arc<[Subscription]>) {
        let mut current = self.context().subscriptions.locked();
        if !Arc::ptr_eq(&current, subscriptions) {
            *current = subscriptions.clone();
            self.context().signals.raise(&[Topic::Subscriptions]);
        }
    }

    async fn outbox(&self, destination: &str) -> Result<Outbox> {
        Ok(self.value(keys::outbox(destination)).await?.unwrap_or_default())
    }

    async fn outbox_names(&self) -> Result<Vec<String>> {
        self.names(Scan::keys(keys::OUTBOXES, usize::MAX)).await
    }

    async fn notice(&self, destination: &str, number: u64) -> Result<Option<Notice>> {
        self.value(keys::notice(destination, number)).await
    }

    async fn record_delivery(&self, destination: String, number: u64, delivery: DeliveryResult) -> Result<()> {
        self.write(move |transaction| transaction.record_delivery(&destination, number, delivery)).await
    }
}
