//! Schedules, and the index of their next runs.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::writer::Transaction;
use super::{Store, Submission, Topic, keys};
use crate::error::Result;
use crate::model::schedule::Schedule;

pub type Arguments = Map<String, Value>;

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

impl Store {
    pub fn schedule(&self, name: &str) -> Result<Option<Schedule>> {
        self.database().get(&keys::schedule(name))
    }

    pub fn schedule_arguments(&self, name: &str) -> Result<Arguments> {
        Ok(self.database().get(&keys::schedule_arguments(name))?.unwrap_or_default())
    }

    /// In order, from the one after `after`.
    pub fn schedule_names(&self, after: Option<&str>, limit: usize) -> Result<Vec<String>> {
        let all = keys::all(keys::SCHEDULES);
        let start = after.map_or(all.start, |name| keys::schedule(&format!("{name}\0")));
        let keys = self.database().keys(start..all.end, false, limit)?;
        Ok(keys.iter().map(|key| String::from_utf8_lossy(&key[1..]).into_owned()).collect())
    }

    /// The earliest runs to come, each with its schedule's name.
    pub fn next_runs(&self, limit: usize) -> Result<Vec<(Timestamp, String)>> {
        let keys = self.database().keys(keys::all(keys::FIRINGS), false, limit)?;
        let firings = keys.iter().filter_map(|key| keys::time_and_rest(key));
        Ok(firings.map(|(at, name)| (at, String::from_utf8_lossy(name).into_owned())).collect())
    }

    /// Does nothing, and says so, unless the schedule is still as `seen`. A run and the step past it are one commit.
    pub async fn replace_schedule(
        &self,
        seen: Option<Schedule>,
        schedule: Schedule,
        arguments: Option<Arguments>,
        run: Option<Submission>,
    ) -> Result<bool> {
        self.database().check_room()?;
        let replace = move |transaction: &mut Transaction| {
            if transaction.schedule(&schedule.name)? != seen {
                return Ok(false);
            }
            arguments.map(|given| transaction.put(keys::schedule_arguments(&schedule.name), &given)).transpose()?;
            run.map(|run| transaction.submit(run)).transpose()?;
            transaction.put_schedule(seen.as_ref(), &schedule).map(|()| true)
        };
        self.writer.write(replace).await
    }

    pub async fn remove_schedule(&self, name: String) -> Result<()> {
        let remove = move |transaction: &mut Transaction| {
            let schedule = transaction.schedule(&name)?;
            transaction.unindex(schedule.as_ref());
            transaction.remove(keys::schedule(&name));
            transaction.remove(keys::schedule_arguments(&name));
            Ok(())
        };
        self.writer.write(remove).await
    }
}
