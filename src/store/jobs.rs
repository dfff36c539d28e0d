//! Jobs and batches. The commit that changes a job also does all that follows from the change.

use std::ops::Range;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Candidates, JobFilter};
use crate::error::{Code, Result, fail};
use crate::i18n::Message;
use crate::model::attempt::Launch;
use crate::model::audit::Record;
use crate::model::batch::Batch;
use crate::model::job::{Job, Kind, Status};
use crate::model::spec::Spec;
use crate::model::stage::Stage;
use crate::model::state::{Event, Position};

pub struct Submission {
    /// Of the one job, or of the batch.
    pub id: Uuid,
    pub batch: Option<Batch>,
    /// Each specification with its jobs. A stage comes after those that it waits for.
    pub parts: Vec<(Spec, Vec<Job>)>,
    /// The idempotency key, with a fingerprint of the arguments that tells a repeated call from another.
    pub key: Option<(String, String)>,
    pub most_unfinished: usize,
    pub record: Record,
}

/// The job or batch that an idempotency key stands for.
#[derive(Serialize, Deserialize)]
pub struct IdempotencyRecord {
    pub id: Uuid,
    pub fingerprint: String,
}

/// A job with all that is stored beside it, as `export` writes it.
#[derive(Serialize, Deserialize)]
pub struct Archived {
    pub job: Job,
    pub spec: Spec,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<Batch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<IdempotencyRecord>,
}

pub struct RenderedStep {
    pub spec: Spec,
    pub kind: Kind,
    pub summary: String,
    pub retries: u32,
    pub remind_at: Option<Timestamp>,
}

pub enum Found {
    Job(Box<Job>),
    Batch(Box<Batch>),
}

/// Which jobs a listing covers.
#[derive(Clone, Debug)]
pub enum Scope {
    All,
    Alias(String),
    Batch(Uuid),
}

/// A part of a listing, by job number.
#[derive(Clone, Copy)]
pub enum Page {
    Before(u64),
    After(u64),
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub unfinished: u64,
    /// The sum of `size_of` over the jobs that have ended.
    pub bytes: u64,
}

/// How many jobs ended so, in the minute that starts at this Unix second.
pub struct EndingCount {
    pub minute: i64,
    pub status: Status,
    pub count: u64,
}

impl Submission {
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.parts.iter().flat_map(|(_, jobs)| jobs)
    }
}

impl Found {
    pub fn id(&self) -> Uuid {
        match self {
            Self::Job(job) => job.id,
            Self::Batch(batch) => batch.id,
        }
    }

    /// A run of a runbook, one server's part in it, or a step.
    pub fn is_of_a_run(&self) -> bool {
        match self {
            Self::Job(job) => job.run_id().is_some(),
            Self::Batch(batch) => batch.run.is_some(),
        }
    }

    pub fn into_batch(self) -> Result<Batch> {
        match self {
            Self::Job(job) => Err(fail!("bad_argument-not_batch", id = job.id)),
            Self::Batch(batch) => Ok(*batch),
        }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Job(job) => job.status,
            Self::Batch(batch) => batch.status(),
        }
    }
}

#[async_trait]
pub trait JobStore: JobQueries {
    /// Returns the id of the job or batch, which is an earlier one when the call repeats it.
    async fn submit(&self, submission: Submission) -> Result<Uuid>;

    /// For a worker. Applies all of the events, or none if one does not apply or the job has left `from`.
    async fn transition(&self, from: Position, events: Vec<Event>) -> Result<Option<Job>>;

    /// Opens the next attempt of a pending job, with its first launch. Of several that try, one gets the job.
    async fn claim(&self, job: &Job, warnings: Vec<Message>, launch: Option<Launch>) -> Result<Option<Job>> {
        let events = [Some(Event::Start(warnings)), launch.map(Event::Launch)];
        self.transition(job.position(), events.into_iter().flatten().collect()).await
    }

    /// For an event from outside the job's work, such as a cancel, which holds wherever the job stands.
    async fn apply(&self, id: Uuid, event: Event) -> Result<Option<Job>>;

    /// A person's decision on several jobs, with its record.
    async fn decide(&self, events: Vec<(Uuid, Event)>, record: Record) -> Result<()>;

    /// No job of the batch starts in a slot that another has just freed.
    /// With `undo`, a run goes on to undo what it has done.
    async fn cancel_batch(&self, id: Uuid, undo: bool) -> Result<()>;

    /// Gives a run's step the work that it has been rendered to, unless the job has left `from`.
    async fn fill_in(&self, from: Position, step: RenderedStep) -> Result<()>;

    async fn stage(&self, id: Uuid) -> Result<Option<Stage>>;

    async fn totals(&self) -> Result<Totals>;

    /// The most that an ended job takes on disk, with its output.
    fn size_of(&self, job: &Job) -> u64;

    /// Takes jobs that have ended, which never change again.
    async fn forget(&self, jobs: Vec<Job>) -> Result<()>;

    async fn archive(&self, job: Job) -> Result<Archived>;

    /// Returns how many of the jobs were not there yet. Held jobs stay held until `finish_restore`.
    async fn restore(&self, archived: Vec<Archived>) -> Result<u64>;

    async fn finish_restore(&self) -> Result<()>;
}

/// The readings that each back end does with its own indexes.
#[async_trait]
pub trait JobQueries: Send + Sync {
    async fn get(&self, id: Uuid) -> Result<Found>;

    /// `None` for what has been forgotten. Any other failure stays one.
    async fn if_kept(&self, id: Uuid) -> Result<Option<Found>> {
        match self.get(id).await {
            Err(error) if error.code() == Code::UnknownId => Ok(None),
            found => found.map(Some),
        }
    }

    async fn job(&self, id: Uuid) -> Result<Job>;

    async fn spec(&self, job: &Job) -> Result<Spec>;

    /// Of jobs and of batches, so many of each.
    async fn ids_starting(&self, typed: &str, limit: usize) -> Result<Vec<Uuid>>;

    /// Costs its page alone, whatever the size of the store.
    async fn list(&self, scope: &Scope, statuses: &[Status], page: Page, limit: usize) -> Result<Vec<Job>>;

    /// Oldest first. For a scope of bounded size, such as a batch.
    async fn all(&self, scope: &Scope, statuses: &[Status]) -> Result<Vec<Job>> {
        self.list(scope, statuses, Page::After(0), usize::MAX).await
    }

    /// Goes down from the end of `numbers`. It stops after a short while, or once it has `limit` jobs.
    async fn search(&self, filter: &JobFilter, numbers: Range<u64>, limit: usize) -> Result<Candidates>;

    /// Every job with a lower number had ended before this time.
    async fn first_number_since(&self, since: Timestamp) -> Result<u64>;

    /// The jobs that ended longest ago, to within a minute.
    async fn first_ended(&self, limit: usize) -> Result<Vec<Job>>;

    /// The jobs whose alarms come first.
    async fn next_alarms(&self, limit: usize) -> Result<Vec<Job>>;

    /// The batch's jobs in the order of their ending, each with its rank from 1, after the rank `cursor`.
    async fn endings_since(&self, batch: &Batch, cursor: u64, limit: usize) -> Result<Vec<(u64, Job)>>;

    /// How many of the batch's jobs had ended at this time.
    async fn endings_until(&self, batch: &Batch, time: Timestamp) -> Result<u64>;

    /// From this Unix second on.
    async fn count_endings(&self, since: i64) -> Result<Vec<EndingCount>>;

    async fn count(&self, status: Status) -> Result<u64>;
}
