//! `task_retry`. It never repeats what has completed, in the job itself or in an earlier retry of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use uuid::Uuid;

use crate::error::{Result, fail};
use crate::inventory::Selection;
use crate::model::batch::Batch;
use crate::model::job::{Job, Kind, Status, by_spec};
use crate::model::spec::{Commands, Spec, Work};
use crate::model::stage::{Need, Plan, When};
use crate::pipeline::call::{LONGEST_TIME, time_limit};
use crate::pipeline::job_request::{JobRequest, Options, RequestedStep};
use crate::pipeline::{Call, Tool, Toolset};
use crate::store::Found;
use crate::tools::runbooks;

pub fn tools() -> Vec<Tool> {
    vec![Tool::job("task_retry", Toolset::Default, request).unlisting(&Options::SELDOM_USED)]
}

#[derive(Deserialize, JsonSchema)]
pub struct Retry {
    id: String,
    #[schemars(range(min = 0))]
    timeout: Option<f64>,
    #[serde(flatten)]
    options: Options,
}

fn has_failed(job: &Job) -> bool {
    job.status != Status::Completed && !job.is_unneeded()
}

struct Retrier<'a> {
    call: &'a Call,
    asked: &'a Retry,
}

impl Retrier<'_> {
    /// A call that is sent again, or that repeats its key, must come to the same order, which the store then knows.
    fn has_made(&self, job: &Job) -> bool {
        let key = job.idempotency_key.as_deref().and_then(|key| key.rsplit('\0').next());
        job.batch.unwrap_or(job.id) == self.call.id
            || (key.is_some() && key == self.asked.options.idempotency_key.as_deref())
    }

    /// The job's last retry, or the job itself.
    async fn latest(&self, mut job: Job) -> Result<Job> {
        while job.retried {
            let next = match job.retried_as {
                Some(id) => self.call.app.store.job(id).await.ok(),
                None => None,
            };
            let next = next.filter(|next| next.number > job.number);
            match next.ok_or_else(|| fail!("not_retryable-retry_forgotten", id = job.id))? {
                next if self.has_made(&next) => break,
                next => job = next,
            }
        }
        Ok(job)
    }

    async fn jobs_of(&self, batch: &Batch) -> Result<Vec<Job>> {
        self.call.members(&Found::Batch(Box::new(batch.clone())), &Status::ALL).await
    }

    async fn latest_batch(&self, mut batch: Batch) -> Result<Batch> {
        let mut seen = HashSet::new();
        while let Some(id) = batch.retried_as.filter(|id| seen.insert(*id)) {
            let next = self.call.app.store.get(id).await.and_then(Found::into_batch);
            let next = next.map_err(|_| fail!("not_retryable-retry_forgotten", id = batch.id))?;
            if self.jobs_of(&next).await?.first().is_some_and(|job| self.has_made(job)) {
                break;
            }
            batch = next;
        }
        Ok(batch)
    }

    /// The last try of each job of the batch that no try has completed.
    async fn outstanding(&self, batch: &Batch) -> Result<Vec<Job>> {
        let mut jobs = self.jobs_of(batch).await?;
        jobs.retain(|job| job.status != Status::Completed);
        let forgotten = batch.total().saturating_sub(batch.count(Status::Completed) + jobs.len() as u64);
        if forgotten > 0 {
            return Err(fail!("not_retryable-failures_forgotten", id = batch.id, count = forgotten));
        }
        let mut latest = Vec::new();
        for job in jobs {
            latest.push(self.latest(job).await?);
        }
        latest.retain(|job| job.status != Status::Completed);
        Ok(latest)
    }

    /// What stands for a job or a batch that had to complete first: nothing if it has, else its retries under way.
    async fn still_awaited(&self, id: Uuid) -> Result<Vec<Uuid>> {
        let unmet = || fail!("not_retryable-dependency", id = id);
        let tries = match self.call.app.store.get(id).await.map_err(|_| unmet())? {
            Found::Job(job) => vec![Found::Job(Box::new(self.latest(*job).await?))],
            Found::Batch(batch) if batch.is_workflow => vec![Found::Batch(Box::new(self.latest_batch(*batch).await?))],
            Found::Batch(batch) => {
                self.outstanding(&batch).await?.into_iter().map(|job| Found::Job(Box::new(job))).collect()
            }
        };
        let mut awaited = Vec::new();
        for found in tries {
            match found.status() {
                Status::Completed => {}
                status if status.has_ended() => return Err(unmet()),
                _ => awaited.push(found.id()),
            }
        }
        Ok(awaited)
    }

    /// Jobs that never started still wait for what they waited for, unless the call names something else.
    async fn after(&self, jobs: &[&Job], plan: Option<&Plan>) -> Result<Vec<String>> {
        let is_replaced = self.asked.options.after.as_ref().is_some_and(|after| !after.is_empty());
        let stage = match plan {
            Some(plan) => self.call.app.store.stage(plan.stage).await?,
            None => None,
        };
        if is_replaced || stage.is_some_and(|stage| stage.has_opened) || jobs.iter().any(|job| !job.attempts.is_empty())
        {
            return Ok(Vec::new());
        }
        let mut awaited = Vec::new();
        for (id, need) in plan.map_or(&[][..], |plan| &plan.after) {
            if *need == Need::Completion {
                awaited.extend(self.still_awaited(*id).await?.iter().map(Uuid::to_string));
            }
        }
        Ok(awaited)
    }

    /// `spec` is that of the first job. What the call leaves open stays as it was.
    async fn again(&self, jobs: &[&Job], Spec { mut work, plan, tool, .. }: Spec) -> Result<RequestedStep> {
        if let Some(job) = jobs.iter().find(|job| !job.status.has_ended()) {
            return Err(fail!("not_retryable-unfinished", id = job.id));
        } else if let Some(job) = jobs.iter().find(|job| job.is_outline()) {
            return Err(fail!("not_retryable-outline", id = job.id));
        }
        let first = jobs[0];
        let aliases = jobs.iter().map(|job| job.alias.clone()).collect::<Vec<_>>();
        match (&mut work, self.asked.timeout.map(time_limit)) {
            (Work::Commands(Commands { reboot: Some(reboot), .. }), Some(limit)) => {
                reboot.timeout = limit.unwrap_or(LONGEST_TIME)
            }
            (Work::Commands(commands), Some(limit)) => commands.steps.iter_mut().for_each(|step| step.timeout = limit),
            (Work::Transfer(transfer), Some(limit)) => transfer.timeout = limit,
            (Work::Permit { .. }, _) => return Err(fail!("not_retryable-permit", id = first.id)),
            (_, Some(_)) => self.call.warn_if_ignored("timeout", true),
            (_, None) => {}
        }
        self.call.select(&aliases)?;
        let before = Options {
            priority: Some(first.priority),
            retries: Some(first.retries),
            notify_room: first.room.clone(),
            after: Some(self.after(jobs, plan.as_ref()).await?),
            ..plan.map(|plan| plan.rollout).unwrap_or_default().into()
        };
        let concurrency = self.asked.options.concurrency.or(before.concurrency);
        let options = Options { concurrency, ..self.asked.options.clone().within(&before) };
        let step =
            RequestedStep::new(work, first.kind, first.summary.clone(), Selection { aliases, single: false }, options);
        // Before the tool was stored with each job, its kind told.
        let by_kind = match first.kind {
            Kind::Sequence => "task_exec_sequence",
            Kind::Transfer => "task_transfer",
            _ => "task_exec",
        };
        Ok(RequestedStep {
            tool: tool.or(Some(by_kind.into())),
            repeats: jobs.iter().map(|job| Some(job.id)).collect(),
            ..step
        })
    }

    /// The latest retry of a batch, which must have ended and kept all of its jobs.
    async fn latest_whole(&self, batch: Batch) -> Result<(Batch, Vec<Job>)> {
        let batch = self.latest_batch(batch).await?;
        let jobs = self.jobs_of(&batch).await?;
        if !batch.status().has_ended() {
            return Err(fail!("not_retryable-unfinished", id = batch.id));
        } else if jobs.len() as u64 != batch.total() {
            return Err(fail!("not_retryable-forgotten", id = batch.id));
        }
        Ok((batch, jobs))
    }

    /// What failed runs again, and whatever comes after it is armed again whole: a rollback guards the second try too.
    async fn workflow(&self, batch: Batch) -> Result<JobRequest> {
        let (batch, jobs) = self.latest_whole(batch).await?;
        let mut steps = Vec::new();
        let mut positions = HashMap::new();
        let mut verdicts = HashMap::new();
        let mut left_alone = HashSet::new();
        let mut follows_rollback = batch.follows_rollback;
        for jobs in by_spec(&jobs) {
            let spec = self.call.app.store.spec(&jobs[0]).await?;
            let plan = spec.plan.clone().ok_or_else(|| fail!("not_retryable-outline", id = jobs[0].id))?;
            let earlier = || plan.after.iter().filter(|(_, need)| *need == Need::Step).map(|(id, _)| id);
            let after: Vec<usize> = earlier().filter_map(|id| positions.get(id).copied()).collect();
            // A cancel may have ended it before it could be found not to be needed.
            let is_unneeded = match plan.when {
                When::Failure => after.is_empty(),
                When::Success => earlier().any(|id| verdicts.get(id) == Some(&true)),
                When::Always => false,
            };
            verdicts.insert(plan.stage, is_unneeded);
            let chosen: Vec<_> = jobs.iter().filter(|job| !after.is_empty() || has_failed(job)).collect();
            if chosen.len() < jobs.len() {
                left_alone.insert(plan.stage);
            }
            let has_run = jobs.iter().any(|job| !job.attempts.is_empty());
            follows_rollback |= plan.when == When::Failure && has_run && earlier().any(|id| left_alone.contains(id));
            if !is_unneeded && !chosen.is_empty() {
                positions.insert(plan.stage, steps.len());
                let mut step = self.again(&chosen, spec).await?;
                step.options.concurrency = plan.rollout.concurrency.map(u64::from);
                steps.push(RequestedStep { name: jobs[0].name.clone(), after, when: plan.when, ..step });
            }
        }
        if steps.is_empty() {
            return Err(fail!("not_retryable-completed", id = batch.id));
        }
        let options = &self.asked.options;
        let concurrency = options.concurrency.or(batch.throttle.as_ref().map(|throttle| throttle.most.into()));
        let notify_room = options.notify_room.clone().or_else(|| batch.room.clone());
        let workflow = Some(Options { concurrency, notify_room, ..options.clone() });
        Ok(JobRequest { steps, workflow, follows_rollback, retry_of: Some(batch.id), run: None })
    }

    async fn run(&self, call: &Arc<Call>, batch: Batch) -> Result<JobRequest> {
        let (batch, jobs) = self.latest_whole(batch).await?;
        call.warn_if_ignored("timeout", self.asked.timeout.is_some());
        let spec = call.app.store.spec(&jobs[0]).await?;
        let mut options = self.asked.options.clone();
        options.after = Some(
            self.after(&jobs.iter().collect::<Vec<_>>(), spec.plan.as_ref())
                .await?
                .into_iter()
                .chain(options.after.into_iter().flatten())
                .collect(),
        );
        runbooks::retry(call, &batch, &jobs, options).await
    }

    async fn batch(&self, batch: Batch) -> Result<JobRequest> {
        let jobs = self.outstanding(&batch).await?;
        if jobs.is_empty() && batch.status() == Status::Completed {
            return Err(fail!("not_retryable-completed", id = batch.id));
        }
        let first = jobs.first().ok_or_else(|| fail!("not_retryable-retries_completed", id = batch.id))?;
        // A job that was retried by itself has left the rollout's pacing behind.
        let paced = jobs.iter().find(|job| job.batch.is_some()).unwrap_or(first);
        let step = self.again(&jobs.iter().collect::<Vec<_>>(), self.call.app.store.spec(paced).await?).await?;
        Ok(JobRequest { retry_of: Some(self.latest_batch(batch).await?.id), ..step.into() })
    }

    async fn job(&self, job: Job) -> Result<JobRequest> {
        if let Some(run) = job.run_id() {
            return Err(fail!("not_retryable-in_run", id = job.id, run = run));
        } else if let Some((step, workflow)) = job.name.as_ref().zip(job.batch) {
            return Err(fail!("not_retryable-step", id = job.id, step = step, workflow = workflow));
        }
        let asked = job.id;
        let job = self.latest(job).await?;
        match (job.status, job.batch) {
            (Status::Completed, _) if job.id == asked => return Err(fail!("not_retryable-completed", id = asked)),
            (Status::Completed, _) => return Err(fail!("not_retryable-retry_completed", id = asked, retry = job.id)),
            (Status::Skipped, Some(batch)) => return Err(fail!("not_retryable-skipped", id = job.id, batch = batch)),
            _ => {}
        }
        let mut step = self.again(&[&job], self.call.app.store.spec(&job).await?).await?;
        step.targets.single = true;
        Ok(step.into())
    }
}

async fn request(call: Arc<Call>, asked: Retry) -> Result<JobRequest> {
    let found = call.find(&asked.id).await?;
    let retrier = Retrier { call: &call, asked: &asked };
    if !found.status().has_ended() {
        return Err(fail!("not_retryable-unfinished", id = found.id()));
    }
    match found {
        Found::Job(job) => retrier.job(*job).await,
        Found::Batch(batch) if batch.run.is_some() => retrier.run(&call, *batch).await,
        Found::Batch(batch) if batch.is_workflow => retrier.workflow(*batch).await,
        Found::Batch(batch) => retrier.batch(*batch).await,
    }
}
