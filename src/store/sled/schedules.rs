//! Schedules, and the index of their next runs.

use async_trait::async_trait;
use jiff::Timestamp;

use super::writer::Transaction;
use super::{SledStore, keys};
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

    fn put_schedule(&mut self, before: Option<&Schedule>, schedule: &Schedule) -> Result<()> {
        self.unindex(before);
        if let Some(at) = schedule.next_at {
            self.mark(keys::firing(at, &schedule.name));
        }
        self.put(keys::schedule(&schedule.name), schedule)
    }
}

#[async_trait]
impl ScheduleStore for SledStore {
    async fn schedule(&self, name: &str) -> Result<Option<Schedule>> {
        self.read(|reader| reader.database().get(&keys::schedule(name))).await
    }

    async fn schedule_arguments(&self, name: &str) -> Result<Arguments> {
        let key = keys::schedule_arguments(name);
        Ok(self.scan(move |reader| reader.database().get(&key)).await?.unwrap_or_default())
    }

    async fn schedule_names(&self, after: Option<&str>, limit: usize) -> Result<Vec<String>> {
        let all = keys::all(keys::SCHEDULES);
        let start = after.map_or(all.start, |name| keys::schedule(&format!("{name}\0")));
        let keys = self.read_or_scan(limit, move |reader| reader.database().keys(start..all.end, false, limit)).await?;
        Ok(keys.iter().map(|key| String::from_utf8_lossy(&key[1..]).into_owned()).collect())
    }

    async fn next_runs(&self, limit: usize) -> Result<Vec<(Timestamp, String)>> {
        let all = keys::all(keys::FIRINGS);
        let keys = self.read_or_scan(limit, move |reader| reader.database().keys(all, false, limit)).await?;
        let runs = keys.iter().filter_map(|key| keys::time_and_rest(key));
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
            run.map(|run| transaction.submit(run)).transpose()?;
            transaction.put_schedule(seen.as_ref(), &schedule).map(|()| true)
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
            run.map(|run| transaction.submit(run)).transpose()?;
            transaction.put_schedule(Some(&seen), &schedule).map(|()| true)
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
        self.writer.write(remove).await
    }
}
