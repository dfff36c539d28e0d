//! Reading jobs and batches.

use std::ops::Range;

use async_trait::async_trait;
use jiff::Timestamp;
use uuid::Uuid;

use super::reader::Reader;
use super::{SledStore, keys};
use crate::error::{Result, fail};
use crate::model::batch::Batch;
use crate::model::job::{Job, Status};
use crate::model::spec::Spec;
use crate::store::{Candidates, EndingCount, Found, JobFilter, JobQueries, Page, Scope};

#[async_trait]
impl JobQueries for SledStore {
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
}
