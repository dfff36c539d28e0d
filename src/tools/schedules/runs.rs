//! Starting the runs of schedules, each as a call with its owner's rights.

use std::sync::Arc;

use jiff::Timestamp;
use uuid::Uuid;

use crate::app::App;
use crate::error::{Code, Result, fail};
use crate::model::audit::Record;
use crate::model::job::Status;
use crate::model::now;
use crate::model::schedule::{Overlap, RunOutcome, Schedule};
use crate::pipeline::job_request::JobRequest;
use crate::pipeline::submit::{ScheduledRun, prepare};
use crate::pipeline::{Call, admission};
use crate::scheduler::run_timer_loop;
use crate::store::{Found, Submission, Topic};
use crate::tools::registry;

pub async fn run_schedules(app: Arc<App>) {
    let store = &*app.store;
    run_timer_loop(store, Topic::Schedules, |limit| store.next_runs(limit), |name| fire(&app, name)).await;
}

fn as_owner(app: &Arc<App>, schedule: &Schedule) -> Result<Call> {
    Call::as_owner(app, &schedule.owner, None)
}

/// What a run would be asked to do now.
pub async fn preview(app: &Arc<App>, schedule: &Schedule) -> Result<JobRequest> {
    let call = Arc::new(as_owner(app, schedule)?);
    let arguments = app.store.schedule_arguments(&schedule.name).await?;
    registry::job_tool(&call, &schedule.tool, &[])?.request(&call, arguments).await
}

/// `id` becomes that of its job or batch.
async fn run(app: &Arc<App>, schedule: &Schedule, id: Uuid, origin: &ScheduledRun) -> Result<Submission> {
    let arguments = app.store.schedule_arguments(&schedule.name).await?;
    let mut call = as_owner(app, schedule)?.of_tool(&schedule.tool, &arguments);
    call.id = id;
    let call = Arc::new(call);
    let admitted = async {
        let request = registry::job_tool(&call, &schedule.tool, &[])?.request(&call, arguments).await?;
        admission::admit(&call, prepare(&call, request, origin).await?).await
    };
    let admitted = admitted.await;
    if let Err(error) = &admitted {
        app.store.record(Record { schedule: origin.schedule.clone(), ..call.record_of_failure(error) }).await?;
    }
    admitted
}

async fn unfinished(app: &App, run: Option<Uuid>) -> Option<Found> {
    app.store.get(run?).await.ok().filter(|found| !found.status().has_ended())
}

async fn decide(app: &Arc<App>, schedule: &Schedule, id: Uuid) -> (RunOutcome, Option<Submission>) {
    let [last, before] = schedule.latest;
    let unfinished = [unfinished(app, last).await, unfinished(app, before).await];
    let follows = match (schedule.overlap, unfinished) {
        (Overlap::Allow, _) | (_, [None, None]) => None,
        // One run waits at most, so that a slow job builds no backlog.
        (Overlap::Queue, [Some(only), None] | [None, Some(only)]) if only.status() == Status::Running => {
            Some(only.id())
        }
        (_, [Some(other), _] | [_, Some(other)]) => return (RunOutcome::Overlapped(other.id()), None),
    };
    match run(app, schedule, id, &ScheduledRun { schedule: Some(schedule.name.clone()), follows }).await {
        Ok(submission) => (RunOutcome::Started(submission.id), Some(submission)),
        Err(error) => (RunOutcome::Refused(error), None),
    }
}

/// One more run, which leaves the schedule's times alone and keeps to its `overlap`.
pub async fn start_now(call: &Call, name: &str) -> Result<Uuid> {
    loop {
        let seen = super::find(call, name).await?;
        // The call may have been sent before.
        if seen.latest.contains(&Some(call.id)) {
            return Ok(call.id);
        }
        let (outcome, submission) = match decide(&call.app, &seen, call.id).await {
            (RunOutcome::Refused(error), _) => return Err(error),
            (RunOutcome::Overlapped(id), _) => return Err(fail!("not_retryable-overlap", name = name, id = id)),
            started => started,
        };
        let mut schedule = seen.clone();
        schedule.record(now(), outcome);
        if call.app.store.replace_schedule(Some(seen), schedule, None, submission).await? {
            return Ok(call.id);
        }
    }
}

async fn fire(app: &Arc<App>, name: String) -> Result<()> {
    let Some(seen) = app.store.schedule(&name).await? else { return Ok(()) };
    let mut schedule = seen.clone();
    let commit = |mut schedule: Schedule, run: Option<(Timestamp, RunOutcome)>, submission| {
        if let Some((due_at, outcome)) = run {
            if let RunOutcome::Refused(error) = &outcome {
                tracing::warn!(code = error.code().name(), "a scheduled run was refused");
            }
            schedule.record(due_at, outcome);
        }
        app.store.replace_schedule(Some(seen.clone()), schedule, None, submission)
    };
    match schedule.advance(now()) {
        Ok(None) => commit(schedule, None, None).await,
        Ok(Some(due_at)) => {
            let (outcome, submission) = decide(app, &schedule, Uuid::new_v4()).await;
            match commit(schedule.clone(), Some((due_at, outcome)), submission).await {
                Err(full) if full.code() == Code::TooLarge => {
                    commit(schedule, Some((due_at, RunOutcome::Refused(full))), None).await
                }
                committed => committed,
            }
        }
        // Its time zone has left this machine.
        Err(error) => {
            commit(Schedule { next_at: None, ..schedule }, Some((now(), RunOutcome::Refused(error))), None).await
        }
    }
    .map(drop)
}
