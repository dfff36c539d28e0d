//! Starting the runs of schedules, each as a call with its owner's rights.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use crate::app::App;
use crate::error::{Code, Result, fail};
use crate::model::audit::Record;
use crate::model::job::{Job, Status};
use crate::model::schedule::{Overlap, Run, RunOutcome, Schedule};
use crate::model::{elapsed, now};
use crate::pipeline::job_request::JobRequest;
use crate::pipeline::submit::{ScheduledRun, prepare};
use crate::pipeline::{Call, admission};
use crate::scheduler::run_timer_loop;
use crate::store::{Found, Scope, Submission, Topic, Unstarted};
use crate::tools::registry;

/// How long a run is left to the node that its schedule was set on, which has its files and its ssh-agent.
const LEFT_TO_ITS_NODE: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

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
    let mut admitted = admitted.await;
    // Its jobs are at home on another node, where this one's socket means nothing.
    if let (Ok(submission), Some(_)) = (&mut admitted, app.other_node(schedule.owner.node.as_ref())) {
        submission.parts.iter_mut().for_each(|(spec, _)| spec.agent = None);
    }
    if let Err(error) = &admitted {
        app.store.record(Record { schedule: origin.schedule.clone(), ..call.record_of_failure(error) }).await?;
    }
    admitted
}

async fn unfinished(app: &App, run: Option<Uuid>) -> Result<Option<Found>> {
    let Some(id) = run else { return Ok(None) };
    Ok(app.store.if_kept(id).await?.filter(|found| !found.status().has_ended()))
}

/// `starter` is the call that asks for a run out of its time.
async fn decide(
    app: &Arc<App>,
    schedule: &Schedule,
    starter: Option<&Call>,
) -> Result<(RunOutcome, Option<Submission>)> {
    let [last, before] = schedule.latest;
    let unfinished = [unfinished(app, last).await?, unfinished(app, before).await?];
    let follows = match (schedule.overlap, unfinished) {
        (Overlap::Allow, _) | (_, [None, None]) => None,
        // One run waits at most, so that a slow job builds no backlog.
        (Overlap::Queue, [Some(only), None] | [None, Some(only)]) if only.status() == Status::Running => {
            Some(only.id())
        }
        (_, [Some(other), _] | [_, Some(other)]) => return Ok((RunOutcome::Overlapped(other.id()), None)),
    };
    let started_by = starter.map(|call| call.caller.clone());
    let origin = ScheduledRun { schedule: Some(schedule.name.clone()), follows, started_by };
    Ok(match run(app, schedule, starter.map_or_else(Uuid::new_v4, |call| call.id), &origin).await {
        Ok(submission) => (RunOutcome::Started(submission.id), Some(submission)),
        Err(error) if error.code() == Code::DatabaseUnavailable => return Err(error),
        Err(error) => (RunOutcome::Refused(error), None),
    })
}

/// If the last run was a pickup that found nothing, counts it as such, and gives its jobs to forget.
async fn fold_empty_poll(app: &App, schedule: &mut Schedule) -> Result<Vec<Job>> {
    let Some(id) = schedule.latest[0] else { return Ok(Vec::new()) };
    let mut jobs = match app.store.if_kept(id).await? {
        Some(Found::Job(job)) if job.is_empty_poll() => vec![*job],
        Some(Found::Batch(batch)) if batch.is_empty_poll() => app.store.all(&Scope::Batch(id), &Status::ALL).await?,
        _ => return Ok(Vec::new()),
    };
    let steps = jobs.iter().flat_map(|job| &job.run).flat_map(|run| &run.steps);
    for step in steps.filter_map(|step| step.ended.as_ref()?.job).collect::<Vec<_>>() {
        if let Some(Found::Job(step)) = app.store.if_kept(step).await? {
            jobs.push(*step);
        }
    }
    schedule.fold_empty_poll(id);
    Ok(jobs)
}

/// The newest `count` runs that are worth a notice. Of several overlaps in a row, only the first is.
async fn unstarted(app: &Arc<App>, schedule: &Schedule, count: usize) -> Unstarted {
    let is_news = |(at, run): &(usize, &Run)| match run.outcome {
        RunOutcome::Started(_) | RunOutcome::Empty(_) => false,
        RunOutcome::Overlapped(_) => schedule.runs.get(at + 1).is_none_or(|before| before.outcome != run.outcome),
        RunOutcome::Missed(_) | RunOutcome::Refused(_) => true,
    };
    let runs = schedule.runs.iter().enumerate().take(count).rev().filter(is_news);
    let mut unstarted = Unstarted { runs: runs.map(|(_, run)| run.clone()).collect(), ..Unstarted::default() };
    if unstarted.runs.is_empty() {
        return unstarted;
    }
    if let Ok(request) = preview(app, schedule).await {
        unstarted.servers = request.steps.iter().flat_map(|step| step.servers()).cloned().collect();
    }
    if schedule.tool == "runbook_run" {
        let arguments = app.store.schedule_arguments(&schedule.name).await.unwrap_or_default();
        unstarted.runbook = arguments.get("name").and_then(|name| Some(name.as_str()?.to_owned()));
    }
    unstarted
}

/// One more run, which leaves the schedule's times alone and keeps to its `overlap`.
pub async fn start_now(call: &Call, name: &str) -> Result<Uuid> {
    loop {
        let seen = super::find(call, name).await?;
        // The call may have been sent before.
        if seen.latest.contains(&Some(call.id)) {
            return Ok(call.id);
        }
        let (outcome, submission) = match decide(&call.app, &seen, Some(call)).await? {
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

/// Stores the schedule with what became of the run that is due, if one is.
async fn commit(
    app: &Arc<App>,
    seen: &Schedule,
    mut schedule: Schedule,
    due: Option<(Timestamp, RunOutcome)>,
    submission: Option<Submission>,
) -> Result<()> {
    let has_missed = schedule.runs.front() != seen.runs.front();
    let count = usize::from(has_missed) + usize::from(due.is_some());
    let empty_poll = if submission.is_some() { fold_empty_poll(app, &mut schedule).await? } else { Vec::new() };
    if let Some((due_at, outcome)) = due {
        if let RunOutcome::Refused(error) = &outcome {
            tracing::warn!(code = error.code().name(), "a scheduled run was refused");
        }
        schedule.record(due_at, outcome);
    }
    let unstarted = unstarted(app, &schedule, count).await;
    if app.store.advance_schedule(seen.clone(), schedule, submission, unstarted).await? && !empty_poll.is_empty() {
        // In the background, since a backup holds it up.
        let retention = app.retention.clone();
        tokio::spawn(async move { retention.forget(empty_poll).await });
    }
    Ok(())
}

async fn fire(app: &Arc<App>, name: String) -> Result<()> {
    let Some(seen) = app.store.schedule(&name).await? else { return Ok(()) };
    let home = app.other_node(seen.owner.node.as_ref()).zip(app.store.cluster());
    let is_recent = seen.next_at.is_some_and(|at| elapsed(at, now()) < LEFT_TO_ITS_NODE);
    if is_recent && home.is_some_and(|(home, cluster)| cluster.takes_jobs(home)) {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        return Ok(());
    }
    let mut schedule = seen.clone();
    match schedule.advance(now()) {
        Ok(None) => commit(app, &seen, schedule, None, None).await,
        Ok(Some(due_at)) => {
            let (outcome, submission) = decide(app, &schedule, None).await?;
            match commit(app, &seen, schedule.clone(), Some((due_at, outcome)), submission).await {
                Err(full) if full.code() == Code::TooLarge => {
                    commit(app, &seen, schedule, Some((due_at, RunOutcome::Refused(full))), None).await
                }
                committed => committed,
            }
        }
        // Its time zone has left this machine.
        Err(error) => {
            let refused = Some((now(), RunOutcome::Refused(error)));
            commit(app, &seen, Schedule { next_at: None, ..schedule }, refused, None).await
        }
    }
}
