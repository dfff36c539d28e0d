//! Starting the runs of schedules, each as a call with its owner's rights.

use std::sync::Arc;

use jiff::Timestamp;

use crate::app::App;
use crate::error::{Code, Result};
use crate::model::audit::Record;
use crate::model::job::Status;
use crate::model::now;
use crate::model::schedule::{Firing, Overlap, Schedule};
use crate::pipeline::job_request::Order;
use crate::pipeline::submit::{Origin, prepare};
use crate::pipeline::{Call, admission};
use crate::scheduler::keep_appointments;
use crate::store::{Submission, Topic};

pub async fn keep_schedules(app: Arc<App>) {
    let store = &app.store;
    keep_appointments(store, Topic::Schedules, |limit| store.next_firings(limit), |name| fire(&app, name)).await;
}

fn as_owner(app: &Arc<App>, schedule: &Schedule) -> Result<Call> {
    Call::as_owner(app, &schedule.owner, None)
}

/// What a run would be asked to do now.
pub fn rehearse(app: &Arc<App>, schedule: &Schedule) -> Result<Order> {
    crate::tools::registry::find(&schedule.tool)?
        .order(&as_owner(app, schedule)?, app.store.schedule_arguments(&schedule.name)?)
}

async fn run(app: &Arc<App>, schedule: &Schedule, origin: &Origin) -> Result<Submission> {
    let arguments = app.store.schedule_arguments(&schedule.name)?;
    let call = as_owner(app, schedule)?.of_tool(&schedule.tool, &arguments);
    let admitted = async {
        let order = crate::tools::registry::usable(&call, &schedule.tool)?.order(&call, arguments)?;
        admission::admit(&call, prepare(&call, order, origin)?).await
    };
    let admitted = admitted.await;
    if let Err(error) = &admitted {
        app.store.record(Record { schedule: origin.schedule.clone(), ..call.record_of_failure(error) }).await?;
    }
    admitted
}

async fn decide(app: &Arc<App>, schedule: &Schedule) -> (Firing, Option<Submission>) {
    let unfinished = |id: Option<_>| app.store.get(id?).ok().filter(|found| !found.status().has_ended());
    let follows = match (schedule.overlap, schedule.latest.map(unfinished)) {
        (Overlap::Allow, _) | (_, [None, None]) => None,
        // One run waits at most, so that a slow job builds no backlog.
        (Overlap::Queue, [Some(only), None] | [None, Some(only)]) if only.status() == Status::Running => {
            Some(only.id())
        }
        (_, [Some(other), _] | [_, Some(other)]) => return (Firing::Overlapped(other.id()), None),
    };
    match run(app, schedule, &Origin { schedule: Some(schedule.name.clone()), follows }).await {
        Ok(submission) => (Firing::Started(submission.id), Some(submission)),
        Err(error) => (Firing::Refused(error), None),
    }
}

async fn fire(app: &Arc<App>, name: String) -> Result<()> {
    let Some(seen) = app.store.schedule(&name)? else { return Ok(()) };
    let mut schedule = seen.clone();
    let commit = |mut schedule: Schedule, run: Option<(Timestamp, Firing)>, submission| {
        if let Some((due_at, outcome)) = run {
            if let Firing::Refused(error) = &outcome {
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
                    commit(schedule, Some((due_at, Firing::Refused(full))), None).await
                }
                committed => committed,
            }
        }
        // Its time zone has left this machine.
        Err(error) => commit(Schedule { next_at: None, ..schedule }, Some((now(), Firing::Refused(error))), None).await,
    }
    .map(drop)
}
