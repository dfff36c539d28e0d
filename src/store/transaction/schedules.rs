//! Schedules, and the index of their next runs.

use async_trait::async_trait;
use jiff::Timestamp;

use super::Transaction;
use super::{Backend, Scan, keys};
use crate::error::Result;
use crate::model::schedule::Schedule;
use crate::store::{Arguments, ScheduleStore, Submission, Topic, Unstarted};

impl Transaction<'_> {
    fn schedule(&self, name: &str) -> Result<Option<Schedule>> {
        self.get(&keys::schedule(name))
    }

    fn unindex(&mut self, schedule: Option<&Schedule>) {
        if let Some(Schedule { name, next_at: Some(at), .. }) = schedule {
            self.remove(keys::firing(*at, name));
        }
        self.touch(Topic::Schedules);
    }

    /// Its run's local files are those of the node on which it was set, whichever starts the run.
    fn put_schedule(
        &mut self,
        before: Option<&Schedule>,
        mut schedule: Schedule,
        run: Option<Submission>,
    ) -> Result<()> {
        schedule.owner.node = schedule.owner.node.or_else(|| self.own_node().cloned());
        if let Some(mut run) = run {
            for job in run.parts.iter_mut().flat_map(|(_, jobs)| jobs) {
                job.home.clone_from(&schedule.owner.node);
            }
            self.submit(run)?;
        }
        self.unindex(before);
        if let Some(at) = schedule.next_at {
            self.mark(keys::firing(at, &schedule.name));
        }
        self.put(keys::schedule(&schedule.name), &schedule)
    }
}

#[async_trait]
impl<B: Backend> ScheduleStore for B {
    async fn schedule(&self, name: &str) -> Result<Option<Schedule>> {
        self.value(keys::schedule(name)).await
    }

    async fn schedule_arguments(&self, name: &str) -> Result<Arguments> {
        Ok(self.value(keys::schedule_arguments(name)).await?.unwrap_or_default())
    }

    async fn schedule_names(&self, after: Option<&str>, limit: usize) -> Result<Vec<String>> {
        self.names(Scan { after: after.map(keys::schedule), ..Scan::keys(keys::SCHEDULES, limit) }).await
    }

    async fn next_runs(&self, limit: usize) -> Result<Vec<(Timestamp, String)>> {
        let entries = self.entries(Scan::keys(keys::FIRINGS, limit)).await?;
        let runs = entries.iter().filter_map(|(key, _)| keys::time_and_rest(key));
        Ok(runs.map(|(at, name)| (at, String::from_utf8_lossy(name).into_owned())).collect())
    }

    async fn replace_schedule(
        &self,
        seen: Option<Schedule>,
        schedule: Schedule,
        arguments: Option<Arguments>,
        run: Option<Submission>,
    ) -> Result<bool> {
        let replace = move |transaction: &mut Transaction| {
            if transaction.schedule(&schedule.name)? != seen {
                return Ok(false);
            }
            arguments.map(|given| transaction.put(keys::schedule_arguments(&schedule.name), &given)).transpose()?;
            transaction.put_schedule(seen.as_ref(), schedule, run).map(|()| true)
        };
        self.add(replace).await
    }

    async fn advance_schedule(
        &self,
        seen: Schedule,
        schedule: Schedule,
        run: Option<Submission>,
        unstarted: Unstarted,
    ) -> Result<bool> {
        let advance = move |transaction: &mut Transaction| {
            if transaction.schedule(&schedule.name)?.as_ref() != Some(&seen) {
                return Ok(false);
            }
            transaction.notify_of_unstarted(&schedule.name, unstarted)?;
            transaction.put_schedule(Some(&seen), schedule, run).map(|()| true)
        };
        self.add(advance).await
    }

    async fn remove_schedule(&self, name: String) -> Result<()> {
        let remove = move |transaction: &mut Transaction| {
            let schedule = transaction.schedule(&name)?;
            transaction.unindex(schedule.as_ref());
            transaction.remove(keys::schedule(&name));
            transaction.remove(keys::failing_schedule(&name));
            transaction.remove(keys::schedule_arguments(&name));
            Ok(())
        };
        self.write(remove).await
    }
}
