//! A batch, small however many servers it has: equal outcomes are folded, and failures come first.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{causes, job, sentences, unless_empty};
use crate::error::{Error, Result, ShownError};
use crate::i18n::{msg, shorten};
use crate::model::batch::Batch;
use crate::model::job::{Job, Status, UNFINISHED};
use crate::pipeline::Call;
use crate::store::{Found, Scope};
use crate::sync::blocking;

const LISTED_GROUPS: usize = 20;
const LISTED_ALIASES: usize = 200;
const LISTED_TASKS: usize = 50;
/// Of a batch too large to list whole, no more jobs that are in no trouble are named.
const LISTED_UNTROUBLED: usize = 20;
/// Longer outputs are not compared, so they are never said to be equal.
const LARGEST_FOLDED: u64 = 256 << 10;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct BatchView {
    pub batch_id: String,
    pub status: Status,
    pub message: String,
    pub total: u64,
    pub counts: BTreeMap<Status, u64>,
    pub cursor: String,
    pub groups: Vec<Group>,
    pub tasks: Vec<Task>,
    #[serde(flatten)]
    pub run: super::run::RunView,
    pub approval: Option<super::approval::ApprovalView>,
    pub reminder: Option<String>,
    pub warnings: Option<Vec<String>>,
    pub schedule: Option<String>,
    pub who: Option<String>,
    pub retry_of: Option<String>,
    pub retried_as: Option<String>,
    pub cancel_requested: Option<bool>,
    pub created_at: String,
    pub completed_at: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Group {
    /// For the command line, which reads the output itself: a job of the group, and what there is to read.
    #[schemars(skip)]
    #[serde(flatten)]
    pub source: Option<OutputSource>,
    pub name: Option<String>,
    pub message: Option<String>,
    pub aliases: Vec<String>,
    pub count: usize,
    pub status: Status,
    pub exit_code: Option<u32>,
    pub signal: Option<String>,
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    pub diff: Option<String>,
    pub truncated: Option<bool>,
    pub masked: Option<bool>,
    pub error: Option<ShownError>,
    pub warnings: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct OutputSource {
    pub id: String,
    pub stdout_bytes: Option<u64>,
    pub stderr_bytes: Option<u64>,
    pub output_incomplete: Option<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Detail {
    /// What fits in a reply.
    Excerpts,
    /// Every group and every job, without output.
    Everything,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub id: String,
    pub alias: String,
    pub name: Option<String>,
    pub status: Status,
    pub backup: Option<job::Backup>,
}

fn outcome(call: &Call, job: &Job) -> Result<Vec<u8>> {
    let exit_code = job::deciding_step(job).map(|end| end.exit_code);
    let mut hash = Sha256::new_with_prefix(
        serde_json::to_vec(&(job.status, &job.name, &job.error, exit_code, job::warnings(job), job::edit(job).diff))
            .map_err(Error::internal)?,
    );
    for log in job::logs(call, job)?.iter().filter(|_| job.status.has_ended()) {
        hash.update(log.total.to_be_bytes());
        hash.update(
            (log.total <= LARGEST_FOLDED)
                .then(|| log.read(0..log.total).ok())
                .flatten()
                .unwrap_or_else(|| job.id.into()),
        );
    }
    Ok(hash.finalize().to_vec())
}

fn group(call: &Call, job: &Job, mut aliases: Vec<String>, shares: usize, detail: Detail) -> Result<Group> {
    let logs = job::logs(call, job)?;
    let deciding = job::deciding_step(job);
    let count = aliases.len();
    let masked = call.app.outputs.is_masked(job, job.attempts.len()).then(|| msg!("warning-masked"));
    let mut warnings = job::warnings(job);
    let dropped = job::dropped(&logs);
    let is_incomplete = dropped.is_some() || warnings.contains(&msg!("warning-output_incomplete"));
    warnings.extend(dropped.into_iter().chain(masked.clone()));
    let mut texts = None;
    let mut source = None;
    if detail == Detail::Everything {
        let [stdout_bytes, stderr_bytes] = logs.each_ref().map(|log| (job.kind.runs_commands()).then_some(log.total));
        let output_incomplete = is_incomplete.then_some(true);
        source = Some(OutputSource { id: job.id.to_string(), stdout_bytes, stderr_bytes, output_incomplete });
    } else {
        let budget = call.setup.config.limits.result_output / shares as u64;
        texts = (job.status.has_ended() && job.kind.runs_commands())
            .then(|| job::excerpts(call, job, &logs, job::shown_ranges(job, &logs), budget));
        aliases.truncate(LISTED_ALIASES / shares);
    }
    Ok(Group {
        source,
        name: job.name.clone(),
        message: job.error.as_ref().filter(|_| job.is_unneeded()).map(|reason| call.say(&reason.0)),
        aliases,
        count,
        status: job.status,
        exit_code: deciding.and_then(|end| end.exit_code),
        signal: deciding.and_then(|end| end.signal.clone()),
        truncated: (is_incomplete || texts.iter().flatten().any(|text| text.cut)).then_some(true),
        diff: job::edit(job)
            .diff
            .map(|diff| shorten(&diff, detail.most(call.setup.config.limits.result_output as usize / shares))),
        masked: masked.as_ref().map(|_| true),
        stdout: texts.as_ref().map(|texts| texts[0].text.clone()),
        stderr: texts.map(|[_, stderr]| stderr.text),
        error: job::failure(call, job),
        warnings: unless_empty(warnings.iter().map(|warning| call.say(warning)).collect()),
    })
}

/// Failures, then what ran because of one, such as a rollback. What never ran comes last, so that it hides nothing.
pub async fn trouble_first(call: &Call, batch: &Batch) -> Result<Vec<Job>> {
    let mut jobs = call.app.store.all(&Scope::Batch(batch.id), &Status::ALL).await?;
    let failures = jobs.iter().filter(|job| matches!(job.status, Status::Failed | Status::Crashed));
    let first_failure = failures.filter_map(|job| job.completed_at).min().filter(|_| batch.is_workflow);
    jobs.sort_by_key(|job| {
        let follows_failure = first_failure.is_some_and(|at| job.started_at().is_some_and(|start| start >= at));
        let is_routine = job.status == Status::Completed && !follows_failure;
        let rank = Status::ALL.iter().position(|status| *status == job.status);
        (job.is_unneeded(), job.status == Status::Skipped, rank, is_routine)
    });
    causes::name_failures_in_skips(&mut jobs);
    Ok(jobs)
}

async fn first_reminder(call: &Call, jobs: &[Job]) -> Option<String> {
    for job in jobs {
        if let Some(reminder) = sentences::reminder(call, job).await {
            return Some(call.say(&msg!("reminder-batch", alias = &job.alias, reminder = reminder)));
        }
    }
    None
}

pub async fn reminder(call: &Call, batch: &Batch) -> Result<Option<String>> {
    let mut jobs = match batch.has_reminders {
        true => call.app.store.all(&Scope::Batch(batch.id), &UNFINISHED).await?,
        false => Vec::new(),
    };
    jobs.sort_by_key(|job| job.status != Status::Running);
    Ok(first_reminder(call, &jobs).await)
}

pub async fn whole(call: &Call, batch: &Batch) -> Result<BatchView> {
    view(call, batch, trouble_first(call, batch).await?, Detail::Excerpts).await
}

pub async fn complete(call: &Call, batch: &Batch) -> Result<BatchView> {
    view(call, batch, trouble_first(call, batch).await?, Detail::Everything).await
}

/// With its jobs as `change` gives them.
pub async fn changed(call: &Call, batch: &Batch, change: impl Fn(Job) -> Job) -> Result<BatchView> {
    view(call, batch, trouble_first(call, batch).await?.into_iter().map(change).collect(), Detail::Excerpts).await
}

impl Detail {
    /// The length of a list that a reply keeps to `count`.
    fn most(self, count: usize) -> usize {
        if self == Self::Everything { usize::MAX } else { count }
    }
}

/// Also says whether a group, or a group's server, is left out. It blocks.
fn groups(call: &Call, jobs: &[Job], detail: Detail) -> Result<(Vec<Group>, bool)> {
    let mut folded = IndexMap::<_, (&Job, Vec<String>)>::new();
    for job in jobs {
        folded.entry(outcome(call, job)?).or_insert((job, Vec::new())).1.push(job.alias.clone());
    }
    let shares = folded.len().clamp(1, LISTED_GROUPS);
    // The dashboard shows every job in its grid, so only a missing group is lost to it.
    let lacks_aliases = folded.values().any(|(_, aliases)| aliases.len() > detail.most(LISTED_ALIASES / shares));
    let is_cut = folded.len() > detail.most(LISTED_GROUPS) || (lacks_aliases && !call.caller.is_dashboard);
    let listed = folded.into_values().take(detail.most(LISTED_GROUPS));
    let groups = listed.map(|(job, aliases)| group(call, job, aliases, shares, detail));
    Ok((groups.collect::<Result<_>>()?, is_cut))
}

async fn view(call: &Call, batch: &Batch, jobs: Vec<Job>, detail: Detail) -> Result<BatchView> {
    // The jobs were read after the batch, so they are the fresher account.
    let mut batch = batch.clone();
    if jobs.len() as u64 == batch.total() {
        batch = batch.emptied();
        for job in jobs.iter() {
            batch.tally(None, job);
        }
    }
    let troubled = jobs.iter().take_while(|job| job.status.has_ended() && job.status != Status::Completed).count();
    let listed = if jobs.len() > LISTED_TASKS { troubled.clamp(LISTED_UNTROUBLED, LISTED_TASKS) } else { LISTED_TASKS };
    let reader = call.clone();
    // A run has its servers in the place of groups and tasks.
    let run = match &batch.run {
        Some(run) => {
            let jobs = super::run::with_later_undos(call, run, &jobs).await?;
            Some(super::run::view(call, &run.runbook, &jobs, detail == Detail::Everything))
        }
        None => None,
    };
    let ((groups, is_cut), jobs) = match run {
        Some(_) => (Default::default(), jobs),
        None => blocking(move || Ok((groups(&reader, &jobs, detail)?, jobs))).await?,
    };
    let listed = if run.is_some() { 0 } else { detail.most(listed) };
    let is_cut = is_cut || (run.is_none() && jobs.len() > detail.most(LISTED_TASKS) && !call.caller.is_dashboard);
    let (run, counts) = run.unwrap_or_else(|| (Default::default(), batch.counts.clone()));
    let servers: indexmap::IndexSet<_> = jobs.iter().map(|job| &job.alias).collect();
    let mut noted = Vec::new();
    for alias in servers {
        noted.extend(super::notes::warnings(call, alias).await);
    }
    let noted = call.first_of("warnings", detail.most(LISTED_GROUPS), noted);
    let approval = super::approval::view(call, &Found::Batch(Box::new(batch.clone()))).await?;
    let reminder = first_reminder(call, &jobs).await;
    let forgotten = batch.total().saturating_sub(jobs.len() as u64);
    let noted = noted.into_iter().chain((forgotten > 0).then(|| msg!("warning-batch_forgotten", count = forgotten)));
    let noted = batch.follows_rollback.then(|| msg!("warning-after_rollback")).into_iter().chain(noted);
    let state = match &run.runbook {
        Some(name) if run.error.is_some() && !call.caller.role.is_person() && sentences::is_plain_failure(&batch) => {
            msg!("run-failed_see_error", name = name)
        }
        _ => sentences::batch_state(&batch),
    };
    Ok(BatchView {
        batch_id: batch.id.to_string(),
        status: batch.status(),
        message: call.say(&state),
        total: counts.values().sum(),
        counts,
        run,
        cursor: "0".into(),
        groups,
        tasks: jobs
            .iter()
            .take(listed)
            .map(|job| Task {
                id: job.id.to_string(),
                alias: job.alias.clone(),
                name: job.name.clone(),
                status: job.status,
                backup: job::edit(job).backup,
            })
            .collect(),
        approval,
        reminder,
        schedule: batch.schedule.clone(),
        who: batch.who.clone(),
        retry_of: batch.retry_of.map(|id| id.to_string()),
        retried_as: batch.retried_as.map(|id| id.to_string()),
        cancel_requested: (batch.cancel_asked && !batch.status().has_ended()).then_some(true),
        warnings: unless_empty(
            noted.chain(is_cut.then(|| msg!("warning-batch_cut"))).map(|it| call.say(&it)).collect(),
        ),
        created_at: batch.created_at.to_string(),
        completed_at: batch.completed_at.filter(|_| batch.status().has_ended()).map(|at| at.to_string()),
    })
}
