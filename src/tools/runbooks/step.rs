//! From a step of a runbook to the work of a job: once to show and judge it, and again when its turn comes.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::app::App;
use crate::error::{Error, Result, fail};
use crate::i18n::{self, shorten};
use crate::inventory::setup::Setup;
use crate::model::attempt::Attempt;
use crate::model::job::{Job, Kind, NO_SERVER, SUMMARY_CHARS};
use crate::model::pickup::PickedUp;
use crate::model::run::{ServerRun, StepEnding, StepRun};
use crate::model::runbook::{RunbookCall, RunbookStep, Section};
use crate::model::spec::{Author, Spec, Work};
use crate::model::stream::Stream;
use crate::output::text::decode;
use crate::pipeline::file_access::confine;
use crate::pipeline::job_request::RequestedStep;
use crate::pipeline::submit::reminder_time;
use crate::pipeline::{Call, views};
use crate::runbooks::render::{Outputs, Renderer, mentions};
use crate::runbooks::{params, place};
use crate::store::Found;
use crate::store::{Arguments, RenderedStep};
use crate::sync::blocking;
use crate::tools::registry;

/// These start more than one job.
pub const UNFIT_TOOLS: [&str; 3] = ["task_workflow", "task_retry", "runbook_run"];
const LONGEST_OUTPUT: u64 = 64 << 10;

/// One server of the operator's files. A parameter must not be able to name any other.
pub fn declared_server(setup: &Setup, alias: &str) -> Result<String> {
    let (found, _) = setup.inventory.select_declared(&[alias.to_owned()])?;
    let [alias] = found.try_into().map_err(|_| fail!("bad_argument-one_server", name = "alias"))?;
    if setup.inventory.entries.contains_key(&alias) { Ok(alias) } else { Err(setup.inventory.unknown(&alias)) }
}

/// A run's call, and whose rights its steps have.
pub struct StepMaker<'a> {
    call: Arc<Call>,
    run: &'a RunbookCall,
    author: Author,
}

impl<'a> StepMaker<'a> {
    pub fn new(call: &Arc<Call>, run: &'a RunbookCall, author: Author) -> Self {
        let folder = run.runbook.path.as_ref().and_then(|path| Some(path.parent()?.to_owned()));
        let call = if author == Author::RunbookFile { Arc::new(call.as_operator_in(folder)) } else { call.clone() };
        Self { call, run, author }
    }

    /// `server` is the one on whose behalf it runs on `alias`.
    pub async fn work(&self, tool: &str, mut arguments: Arguments, alias: &str, server: &str) -> Result<RequestedStep> {
        let call = &self.call;
        let tool = registry::job_tool(call, tool, &UNFIT_TOOLS)?;
        arguments.insert("alias".into(), alias.into());
        let mut step = tool.request(call, tool.normalise_runbook_step(arguments)?).await?.steps.remove(0);
        let params =
            self.run.runbook.params.iter().map(|it| (it.variable(), params::as_text(&self.run.params[&it.name])));
        let mut variables = BTreeMap::from([("CONVOI_SERVER".to_owned(), server.to_owned())]);
        match &mut step.work {
            // An agent's parameters are variables of its own, which an allow list must name.
            Work::Commands(commands) if self.author == Author::Agent => {
                commands.env = params.chain(std::mem::take(&mut commands.env)).collect();
                commands.variables = variables;
            }
            Work::Commands(commands) => commands.variables = variables.into_iter().chain(params).collect(),
            Work::Edit(edit) => {
                variables.extend(params.filter(|_| self.author != Author::Agent));
                edit.variables = variables;
            }
            Work::Transfer(transfer) if self.author != Author::RunbookFile && !call.caller.is_local_operator() => {
                confine(call, transfer)?
            }
            _ => {}
        }
        step.check_secrets(&call.setup, self.author).map(|()| step)
    }

    pub fn blame(&self, step: &RunbookStep, error: Error) -> Error {
        error.within(place(&self.run.runbook, step.line))
    }
}

/// What templates see as `server`, and commands as `CONVOI_SERVER`.
pub fn own_server<'a>(section: Section, job_alias: &'a str, step_alias: &'a str) -> &'a str {
    if section == Section::Steps { job_alias } else { step_alias }
}

async fn stdout_of(call: &Call, name: &str, job: Job) -> Result<String> {
    let app = call.app.clone();
    let name = name.to_owned();
    let encoding = call.setup.inventory.encoding_of(&job.alias);
    blocking(move || {
        let attempt = job.attempts.len();
        let log = app.outputs.log(&job, attempt, Stream::Stdout)?;
        let start = job.attempts.last().map(Attempt::try_starts).unwrap_or_default()[Stream::Stdout].min(log.total);
        if log.total - start > LONGEST_OUTPUT {
            return Err(fail!("too_large-step_output", step = name, limit = i18n::Value::Bytes(LONGEST_OUTPUT)));
        }
        let text = decode(&log.read(start..log.total)?, encoding);
        let is_cut = job
            .attempts
            .last()
            .is_some_and(|it| it.extents(Stream::Stdout).any(|it| it.incomplete || it.gap.is_some()));
        let is_masked = app.outputs.is_masked(&job, attempt) && text.text.contains("****");
        // Going on with another text than the command printed could do anything.
        if text.lossy || is_cut || is_masked {
            return Err(fail!("unreadable_output-step", step = name));
        }
        Ok(text.text.trim().to_owned())
    })
    .await
}

async fn job_if_kept(call: &Call, id: Option<Uuid>) -> Result<Option<Job>> {
    let Some(id) = id else { return Ok(None) };
    Ok(match call.app.store.if_kept(id).await? {
        Some(Found::Job(job)) => Some(*job),
        _ => None,
    })
}

/// What this step picked up in the runs that `server_job` retries. No poll gives those files again.
async fn picked_up_before(call: &Call, server_job: &Job, step: &str) -> Result<Vec<PickedUp>> {
    let mut picked_up = Vec::new();
    let mut retried = server_job.retry_of;
    while let Some(earlier) = job_if_kept(call, retried).await? {
        let same_step = earlier.run.iter().flat_map(|run| &run.steps).find(|it| it.name == step);
        let poll = job_if_kept(call, same_step.and_then(|it| it.ended.as_ref()?.job)).await?;
        picked_up.splice(..0, poll.and_then(|poll| poll.picked_up().cloned()));
        retried = earlier.retry_of;
    }
    Ok(picked_up)
}

/// Each earlier step comes with its server's job.
async fn outputs(call: &Call, earlier: Vec<(&Job, &StepRun)>, step: &RunbookStep) -> Result<Map<String, Value>> {
    let is_mentioned = mentions([step]);
    let mut outputs = Map::new();
    for (server_job, StepRun { name, ended, .. }) in
        earlier.into_iter().filter(|(_, it)| is_mentioned("steps") && is_mentioned(&it.name))
    {
        let Some(StepEnding { job, status, .. }) = ended else { continue };
        let mut output =
            json!({"stdout": "", "exit_code": null, "status": status, "files_copied": 0, "files": [], "names": []});
        if let Some(id) = job {
            let job = call.app.store.job(*id).await?;
            output["exit_code"] = views::job::deciding_step(&job).and_then(|end| end.exit_code).into();
            if let Some(report) = job.attempts.last().and_then(|attempt| attempt.transfer.as_ref()) {
                output["files_copied"] = report.files_copied.into();
            }
            if let Some(picked_up) = job.picked_up() {
                let mut polls = picked_up_before(call, server_job, name).await?;
                polls.push(picked_up.clone());
                let files: IndexMap<_, _> = polls.iter().flat_map(|poll| poll.paths().zip(&poll.names)).collect();
                output["files_copied"] = files.len().into();
                output["files"] = files.keys().cloned().collect();
                output["names"] = files.into_values().cloned().collect();
            }
            if job.kind.runs_commands() && [format!("{name}.stdout"), "steps[".into()].iter().any(|it| is_mentioned(it))
            {
                output["stdout"] = stdout_of(call, name, job).await?.into();
            }
        }
        outputs.insert(name.clone(), output);
    }
    Ok(outputs)
}

async fn render(app: Arc<App>, job: Job) -> Result<Option<RenderedStep>> {
    let missing = || Error::internal("run");
    let step_of = job.step_of.ok_or_else(missing)?;
    let parent = app.store.job(step_of.parent).await?;
    let Spec { work: Work::Runbook(run), agent, token, author, .. } = app.store.spec(&parent).await? else {
        return Err(missing());
    };
    let progress: &ServerRun = parent.run.as_deref().ok_or_else(missing)?;
    let step = run.runbook.section(progress.section).get(step_of.position.index).ok_or_else(missing)?;
    let call = Arc::new(Call::as_owner(&app, &run.owner, agent.clone())?);
    let uses_before =
        progress.section != Section::Before && run.runbook.before.iter().any(|it| mentions([step])(&it.name));
    let before = match run.before.filter(|_| uses_before) {
        Some(id) => Some(app.store.job(id).await?),
        None => None,
    };
    let of_before =
        before.iter().flat_map(|job| job.run.iter().flat_map(|run| &run.steps).map(move |step| (job, step)));
    let earlier: Vec<_> =
        of_before.chain(progress.steps.iter().take(step_of.position.index).map(|step| (&parent, step))).collect();
    let server = own_server(progress.section, &parent.alias, &job.alias);
    let outputs = Outputs::Known(outputs(&call, earlier, step).await?);
    let renderer = Renderer::new(&run, progress.servers.get(server), outputs);
    let (tool, arguments) = match (&step.tool, step_of.position.is_undo) {
        (_, true) => ("task_exec", &step.undo_arguments),
        _ if renderer.is_needed(step)? == Some(false) => return Ok(None),
        (Some(tool), _) => (tool.as_str(), &step.arguments),
        (None, _) => {
            let question = renderer.text(step.question.as_deref().unwrap_or_default())?;
            let summary = shorten(&question, SUMMARY_CHARS);
            let spec = Spec { token, author, ..Spec::of(Work::Question(question)) };
            return Ok(Some(RenderedStep { spec, kind: Kind::Question, summary, retries: 0, remind_at: None }));
        }
    };
    let server = if server == NO_SERVER { &job.alias } else { server };
    let made =
        StepMaker::new(&call, &run, author).work(tool, renderer.arguments(arguments)?, &job.alias, server).await?;
    Ok(Some(RenderedStep {
        kind: made.kind,
        summary: shorten(&made.summary, SUMMARY_CHARS),
        retries: made.options.retries.or(run.retries).unwrap_or(0),
        remind_at: reminder_time(made.options.remind_after),
        spec: Spec { work: made.work, agent, plan: None, tool: made.tool, token, author },
    }))
}

/// For the scheduler, when the step's turn has come.
pub fn render_step(app: Arc<App>, job: Job) -> BoxFuture<'static, Result<Option<RenderedStep>>> {
    render(app, job).boxed()
}
