//! A run of a runbook: servers against steps.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::causes;
use crate::error::{Result, ShownError, fail};
use crate::i18n::msg;
use crate::model::job::{Job, Status};
use crate::model::rollback::{left_to_undo, with_rollbacks};
use crate::model::run::{RunSummary, ServerRun, StepPosition};
use crate::model::runbook::Section;
use crate::pipeline::Call;
use crate::store::Scope;

/// Of `servers` in a tool's result.
const LISTED_BYTES: usize = 11 << 10;
const LISTED_ERRORS: usize = 5;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct RunView {
    pub runbook: Option<String>,
    /// The first failure.
    pub error: Option<ShownError>,
    pub before: Option<ServerView>,
    pub servers: Option<Vec<ServerView>>,
    pub after: Option<ServerView>,
    /// It has ended, and has left steps that a cancel with `undo` would undo.
    pub can_undo: Option<bool>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServerView {
    pub alias: String,
    pub status: Status,
    /// The one that it is at, that failed, or that it did last.
    pub step: Option<String>,
    /// The steps whose undo has completed, in that order.
    pub undone: Vec<String>,
    pub error: Option<ShownError>,
    pub steps: Option<Vec<RunStepView>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunStepView {
    pub name: String,
    pub status: Status,
    pub undo: Option<Status>,
    /// Of its job, and of its undo's.
    pub id: Option<String>,
    pub undo_id: Option<String>,
}

fn standing(job: &Job) -> Status {
    if job.has_step_awaiting_approval() { Status::AwaitingApproval } else { job.status }
}

/// Without ids for a batch, whose result must stay small.
pub fn steps(job: &Job, run: &ServerRun, with_ids: bool) -> Vec<RunStepView> {
    let under_way = |position| (run.current == Some(position)).then(|| (standing(job), Some(position.job_id(job.id))));
    let mut views = Vec::new();
    for (index, step) in run.steps.iter().enumerate() {
        let [own, undo] = [(false, &step.ended), (true, &step.undo_ended)].map(|(is_undo, ended)| {
            ended.as_ref().map(|ended| (ended.status, ended.job)).or(under_way(StepPosition { index, is_undo }))
        });
        let will_not_run = job.status.has_ended() || run.undoes.is_some() || run.failed_step().is_some();
        let id = |known: Option<(Status, Option<uuid::Uuid>)>| Some(known.filter(|_| with_ids)?.1?.to_string());
        views.push(RunStepView {
            name: step.name.clone(),
            status: own.map_or(if will_not_run { Status::Skipped } else { Status::Pending }, |(status, _)| status),
            undo: undo.map(|(status, _)| status),
            id: id(own),
            undo_id: id(undo),
        });
    }
    views
}

/// `rollback` is the latest job that has begun to undo what `job` did.
fn server(call: &Call, job: &Job, rollback: Option<&Job>, with_ids: bool) -> Option<ServerView> {
    let latest = rollback.unwrap_or(job);
    let run = latest.run.as_deref()?;
    let current = run.current.and_then(|position| run.steps.get(position.index));
    let last = || run.steps.iter().rfind(|step| step.ended.as_ref().is_some_and(|ended| ended.job.is_some()));
    let failed = run.failed_step().or(run.failed_undo()).map(|(step, _)| step);
    let (status, error) = match rollback.filter(|rollback| rollback.status == Status::Completed) {
        // Its work is gone, which must not read as a success.
        Some(_) if job.status == Status::Completed => (Status::Cancelled, Some(fail!("cancelled-rolled_back"))),
        Some(_) => (job.status, run.failed_step().map(|(step, ended)| step.cause(ended))),
        None => (standing(latest), latest.error.clone().filter(|_| latest.status != Status::Skipped)),
    };
    Some(ServerView {
        alias: job.alias.clone(),
        status,
        step: failed.or(current).or_else(last).map(|step| step.name.clone()),
        undone: run.steps.iter().rev().filter(|step| step.is_undone()).map(|step| step.name.clone()).collect(),
        error: error.map(|error| call.show(&error)),
        steps: Some(steps(latest, run, with_ids)),
    })
}

/// `jobs`, and then those of the runs that have undone them since.
pub async fn with_later_undos<'a>(call: &Call, run: &RunSummary, jobs: &'a [Job]) -> Result<Cow<'a, [Job]>> {
    let mut jobs = Cow::Borrowed(jobs);
    for id in &run.undone_by {
        jobs.to_mut().extend(call.app.store.all(&Scope::Batch(*id), &Status::ALL).await?);
    }
    Ok(jobs)
}

/// For a warning.
pub fn names_of(left: &[(&Job, ServerRun)]) -> String {
    let names = left.iter().map(|(job, rest)| match rest.section {
        Section::Steps => job.alias.as_str(),
        section => section.into(),
    });
    crate::i18n::shorten(&names.collect::<Vec<_>>().join(", "), 200)
}

/// Of servers that failed alike, the first gives the cause.
fn fold_errors(call: &Call, servers: &mut [ServerView]) {
    let mut first = HashMap::<ShownError, &str>::new();
    for ServerView { alias, error, .. } in servers {
        let Some(error) = error else { continue };
        match first.get(error) {
            Some(earlier) => *error = causes::same_as(call, error, earlier),
            None => _ = first.insert(error.clone(), alias),
        }
    }
}

/// Details go first, then the servers that say least. Those that stay keep their order.
fn shrink(call: &Call, servers: &mut Vec<ServerView>) {
    let size = |server: &ServerView| serde_json::to_string(server).map_or(0, |text| text.len());
    let fits = |servers: &[ServerView]| servers.iter().map(size).sum::<usize>() <= LISTED_BYTES;
    if fits(servers) {
        return;
    }
    let mut by_interest: Vec<_> = std::mem::take(servers).into_iter().enumerate().collect();
    let is_quiet = |status| [Status::Completed, Status::Pending, Status::Skipped].iter().position(|it| *it == status);
    by_interest
        .sort_by_key(|(_, it)| (is_quiet(it.status), Status::ALL.iter().position(|status| *status == it.status)));
    let total = by_interest.len();
    let mut bytes = 0;
    let mut rank = 0;
    by_interest.retain_mut(|(_, server)| {
        rank += 1;
        if rank > LISTED_ERRORS || bytes > LISTED_BYTES / 2 {
            server.error = None;
        }
        server.steps = None;
        bytes += size(server);
        bytes <= LISTED_BYTES
    });
    by_interest.sort_by_key(|(position, _)| *position);
    servers.extend(by_interest.into_iter().map(|(_, server)| server));
    call.warn(msg!("warning-run_cut", shown = servers.len(), total = total));
}

/// Also counts the servers by status.
pub fn view(call: &Call, runbook: &str, jobs: &[Job], is_whole: bool) -> (RunView, BTreeMap<Status, u64>) {
    let mut view = RunView { runbook: Some(runbook.to_owned()), ..RunView::default() };
    let mut servers = Vec::new();
    let mut counts = BTreeMap::new();
    let mut failures = Vec::new();
    for (job, rollback) in with_rollbacks(jobs) {
        let Some((mut row, run)) = server(call, job, rollback, is_whole).zip(job.run.as_ref()) else { continue };
        if matches!(row.status, Status::Failed | Status::Crashed) {
            let latest = rollback.unwrap_or(job);
            // A failed undo needs a person more than the failure that led to it.
            let is_tidy = latest.run.as_ref().is_none_or(|run| run.failed_undo().is_none());
            failures.push(((is_tidy, job.completed_at), row.error.clone()));
        }
        if run.section == Section::Steps {
            *counts.entry(row.status).or_default() += 1;
            servers.push(row);
            continue;
        }
        row.alias = <&str>::from(run.section).to_owned();
        row.steps.take_if(|steps| !is_whole && steps.len() > 2 * LISTED_ERRORS);
        *if run.section == Section::Before { &mut view.before } else { &mut view.after } = Some(row);
    }
    view.error = failures.into_iter().min_by_key(|(rank, _)| *rank).and_then(|(_, error)| error);
    if jobs.iter().all(|job| job.status.has_ended() && job.retried_as.is_none()) {
        let left = left_to_undo(jobs);
        if !left.is_empty() {
            view.can_undo = Some(true);
            call.warn(msg!("warning-left_to_undo", names = names_of(&left)));
        }
    }
    if !is_whole {
        fold_errors(call, &mut servers);
        shrink(call, &mut servers);
    }
    (RunView { servers: Some(servers), ..view }, counts)
}
