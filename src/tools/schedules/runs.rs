//! Starting the runs of schedules, each as a call with its owner's rights.

use std::sync::Arc;

use jiff::Timestamp;

use crate::app::App;
use crate::error::{Code, Result};
use crate::model::audit::Record;
use crate::model::job::Status;
use crate::model::now;
use crate::model::schedule::{Overlap, RunOutcome, Schedule};
use crate::pipeline::job_request::JobRequest;
use crate::pipeline::submit::{ScheduledRun, prepare};
use crate::pipeline::{Call, admission};
use crate::scheduler::run_timer_loop;
use crate::store::{Found, Submission, Topic};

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
    crate::tools::registry::find(&schedule.tool)?.request(&call, arguments).await
}

async fn run(app: &Arc<App>, schedule: &Schedule, origin: &ScheduledRun) -> Result<Submission> {
    let arguments = app.store.schedule_arguments(&schedule.name).await?;
    let call = Arc::new(as_owner(app, schedule)?.of_tool(&schedule.tool, &arguments));
    let admitted = async {
        let request = crate::tools::registry::usable(&call, &schedule.tool)?.request(&call, arguments).await?;
        admission::admit(&call, prepare(&call, request, origin).await?).await
    };
    let admitted = admitted.await;
    if let Err(error) = &admitted {
        app.store.record(Record { schedule: origin.schedule.clone(), ..call.record_of_failure(error) }).await?;
    }
    admitted
}

async fn unfinished(app: &App, run: Option<uuid::Uuid>) -> Option<Found> {
    app.store.get(run?).await.ok().filter(|found| !found.status().has_ended())
}

async fn decide(app: &Arc<App>, schedule: &Schedule) -> (RunOutcome, Option<Submission>) {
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
    match run(app, schedule, &ScheduledRun { schedule: Some(schedule.name.clone()), follows }).await {
        Ok(submission) => (RunOutcome::Started(submission.id), Some(submission)),
        Err(error) => (RunOutcome::Refused(error), None),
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
            let (outcome, submission) = decide(app, &schedule).await;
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
