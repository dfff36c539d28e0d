//! What needs a person now, what is under way, and what has failed. A batch is one row, however many jobs it has.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use uuid::Uuid;

use crate::error::Result;
use crate::model::batch::Batch;
use crate::model::job::{Job, Status};
use crate::pipeline::arguments::Nothing;
use crate::pipeline::views::{self, JobView};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::store::{Page, Scope};
use crate::tools::jobs::listing::Listing;

const ROWS: usize = 8;
const JOBS_IN_A_PAGE: usize = 50;
const MOST_PAGES: usize = 20;

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("operator/overview", Toolset::Operator, Effect::Reads, overview)]
}

#[derive(Serialize, JsonSchema)]
struct Overview {
    awaiting_approval: List,
    running: List,
    pending: List,
    /// With those whose outcome is unknown, by their ending.
    failed: List,
}

#[derive(Serialize, JsonSchema)]
struct List {
    rows: Vec<Row>,
    has_more: bool,
}

#[derive(Serialize, JsonSchema)]
struct Row {
    /// In a batch, one of those that have the list's status.
    job: JobView,
    batch: Option<BatchRow>,
}

#[derive(Serialize, JsonSchema)]
struct BatchRow {
    batch_id: String,
    status: Status,
    total: u64,
    counts: BTreeMap<Status, u64>,
    runbook: Option<String>,
    is_workflow: bool,
    cancel_requested: bool,
    retried_as: Option<String>,
    completed_at: Option<String>,
}

struct Entry {
    job: Job,
    batch: Option<Batch>,
}

/// The entries of one list, by the id of their batch or of their job.
struct Gatherer<'a> {
    call: &'a Call,
    entries: HashMap<Uuid, Entry>,
    /// `None` for one that the caller does not see whole.
    batches: HashMap<Uuid, Option<Batch>>,
    is_cut: bool,
}

impl Entry {
    fn time(&self) -> Timestamp {
        let of_batch = self.batch.as_ref().and_then(|batch| batch.completed_at);
        of_batch.or(self.job.completed_at).unwrap_or(self.job.created_at)
    }
}

impl<'a> Gatherer<'a> {
    fn new(call: &'a Call) -> Self {
        Self { call, entries: HashMap::new(), batches: HashMap::new(), is_cut: false }
    }

    async fn batch_of(&mut self, job: &Job) -> Option<Batch> {
        let id = job.run_id().or(job.batch)?;
        if !self.batches.contains_key(&id) {
            self.batches.insert(id, self.call.visible(id).await.and_then(|found| found.into_batch().ok()));
        }
        self.batches[&id].clone()
    }

    async fn add(&mut self, jobs: Vec<Job>) {
        for job in jobs {
            if self.call.sees_job(&job).await {
                let batch = self.batch_of(&job).await;
                self.entries.entry(batch.as_ref().map_or(job.id, |batch| batch.id)).or_insert(Entry { job, batch });
            }
        }
    }

    /// The number below which the listing goes on. A batch's jobs follow one another, so the rest of them is passed over.
    async fn number_before(&mut self, job: &Job) -> Result<u64> {
        let Some(batch) = self.batch_of(job).await.filter(|_| job.batch.is_some()) else { return Ok(job.number) };
        let first = self.call.app.store.list(&Scope::Batch(batch.id), &Status::ALL, Page::After(0), 1).await?;
        Ok(first.first().map_or(job.number, |first| first.number.min(job.number)))
    }

    /// The time of the last row, once there are more entries than rows.
    fn last_time(&self) -> Option<Timestamp> {
        let mut times: Vec<_> = self.entries.values().map(|entry| Reverse(entry.time())).collect();
        times.sort_unstable();
        (times.len() > ROWS).then(|| times[ROWS - 1].0)
    }

    /// Jobs are listed by their creation, so the search for the latest endings goes on to the oldest that can have one.
    async fn gather(&mut self, status: Status) -> Result<()> {
        let store = &self.call.app.store;
        let listing = Listing { status: Some(status), aliases: self.call.visible_aliases().map(Arc::new), batch: None };
        let mut before = u64::MAX;
        let mut oldest = None;
        for _ in 0..MOST_PAGES {
            let page = listing.page(self.call, before, JOBS_IN_A_PAGE).await?;
            let Some(last) = page.get(JOBS_IN_A_PAGE - 1) else {
                self.add(page).await;
                return Ok(());
            };
            before = self.number_before(last).await?;
            self.add(page).await;
            if let Some(since) = self.last_time().filter(|_| oldest.is_none()) {
                oldest = Some(if status.has_ended() { store.first_number_since(since).await? } else { before });
            }
            if oldest.is_some_and(|oldest| before <= oldest) {
                return Ok(());
            }
        }
        self.is_cut = true;
        if let Some(oldest) = oldest {
            self.add(store.list(&Scope::All, &[status], Page::After(oldest.saturating_sub(1)), JOBS_IN_A_PAGE).await?)
                .await;
        }
        Ok(())
    }

    async fn into_list(self) -> List {
        let mut entries: Vec<_> = self.entries.into_values().collect();
        entries.sort_by_key(|entry| Reverse((entry.time(), entry.job.number)));
        let has_more = self.is_cut || entries.len() > ROWS;
        let mut rows = Vec::new();
        for Entry { job, batch } in entries.into_iter().take(ROWS) {
            rows.push(Row { job: views::job::brief(self.call, &job).await, batch: batch.map(batch_row) });
        }
        List { rows, has_more }
    }
}

fn batch_row(batch: Batch) -> BatchRow {
    BatchRow {
        batch_id: batch.id.to_string(),
        status: batch.status(),
        total: batch.total(),
        is_workflow: batch.is_workflow,
        cancel_requested: batch.cancel_asked,
        retried_as: batch.retried_as.map(|id| id.to_string()),
        completed_at: batch.completed_at.map(|at| at.to_string()),
        runbook: batch.run.map(|run| run.runbook),
        counts: batch.counts,
    }
}

async fn gathered<'a>(call: &'a Call, statuses: &[Status]) -> Result<Gatherer<'a>> {
    let mut gatherer = Gatherer::new(call);
    for status in statuses {
        gatherer.gather(*status).await?;
    }
    Ok(gatherer)
}

async fn overview(call: Arc<Call>, _: Nothing) -> Result<Overview> {
    let awaiting_approval = gathered(&call, &[Status::AwaitingApproval]).await?;
    let running = gathered(&call, &[Status::Running]).await?;
    let mut pending = gathered(&call, &[Status::Pending]).await?;
    pending.entries.retain(|id, _| !running.entries.contains_key(id) && !awaiting_approval.entries.contains_key(id));
    Ok(Overview {
        awaiting_approval: awaiting_approval.into_list().await,
        running: running.into_list().await,
        pending: pending.into_list().await,
        failed: gathered(&call, &[Status::Failed, Status::Crashed]).await?.into_list().await,
    })
}
