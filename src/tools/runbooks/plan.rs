//! The jobs of a run. Every step is rendered and judged for every server before any of them starts.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::step::{StepMaker, declared_server, own_server};
use crate::error::{Result, fail};
use crate::guard;
use crate::i18n::msg;
use crate::inventory::Selection;
use crate::model::job::{Kind, NO_SERVER, Status};
use crate::model::run::{RunSummary, ServerRun, StepEnding, StepRun};
use crate::model::runbook::{Rollback, Runbook, RunbookCall, RunbookStep, Section, tool_name};
use crate::model::spec::{Author, Spec, Work};
use crate::model::stage::When;
use crate::pipeline::Call;
use crate::pipeline::describe::Description;
use crate::pipeline::job_request::{JobRequest, Options, PlannedRun, PlannedServer, PlannedServerStep, RequestedStep};
use crate::pipeline::limits::check_total;
use crate::policy::Verdict;
use crate::runbooks::params;
use crate::runbooks::render::{Outputs, Renderer, mentions};
use crate::store::Arguments;

/// Of servers times steps.
const MOST_JOBS: usize = 200_000;
/// Of all the steps with their values, which a dry run or an approval shows.
const MOST_PREVIEW_BYTES: usize = 256 << 20;

pub struct RunRequest {
    pub runbook: Runbook,
    pub author: Author,
    pub params: Map<String, Value>,
    pub servers: Vec<String>,
    pub options: Options,
    pub earlier: Option<EarlierRun>,
}

/// The run that this one retries, or undoes.
#[derive(Default)]
pub struct EarlierRun {
    /// One of these two is its batch.
    pub retried: Option<Uuid>,
    pub undone: Option<Uuid>,
    /// The job of `before`, where that stands.
    pub before: Option<Uuid>,
    /// The jobs that did not complete, by section and alias. Nothing else runs.
    pub unfinished: HashMap<(Section, String), Uuid>,
    /// For those jobs, what is left to undo.
    pub to_undo: HashMap<Uuid, ServerRun>,
    /// `run.id`, `run.date` and `run.time` as the steps saw them, which their undos must see too.
    pub identity: Option<(Uuid, jiff::Timestamp)>,
}

struct Planner<'a> {
    call: &'a Arc<Call>,
    run: &'a RunbookCall,
    author: Author,
    maker: StepMaker<'a>,
    is_mentioned: Box<dyn Fn(&str) -> bool + Send + Sync + 'a>,
    verdict: Verdict,
    servers: Vec<PlannedServer>,
    preview_bytes: usize,
}

impl Planner<'_> {
    /// Only what a template may use, since each server's job keeps it.
    async fn server_values(&self, alias: &str) -> Result<Value> {
        let inventory = &self.call.setup.inventory;
        let mut values = json!({"alias": alias, "vars": inventory.variables_of(alias, &self.is_mentioned)});
        if (self.is_mentioned)("groups") {
            values["groups"] = inventory.groups_of(alias).into();
        }
        if (self.is_mentioned)("host") {
            values["host"] = inventory.resolve(alias).await?.host.as_str().into();
        }
        Ok(values)
    }

    fn alias_of(&self, step: &RunbookStep, own: &str, server: Option<&Value>) -> Result<String> {
        let Some(source) = &step.alias else { return Ok(own.to_owned()) };
        let typed = Renderer::new(self.run, server, Outputs::Unknown).text(source)?;
        let alias = match self.author {
            Author::RunbookFile => declared_server(&self.call.setup, typed.trim())?,
            _ => self.call.one_server("alias", &typed)?,
        };
        self.call.setup.check_scope(self.call.caller.token.as_deref(), &alias).map(|()| alias)
    }

    /// Returns the work in words. If a rule asks about it, the run's approval is to cover the step.
    async fn judge(
        &mut self,
        renderer: &Renderer<'_>,
        (tool, arguments): (&str, &Arguments),
        step: &mut StepRun,
        server: &str,
    ) -> Result<String> {
        let setup = &self.call.setup;
        let made = self.maker.work(tool, renderer.arguments(arguments)?, &step.alias, server).await?;
        let mut text = Description::default();
        text.add_work(&made.work);
        text.add_any("retries", made.options.retries.or(self.run.retries).filter(|retries| *retries > 0));
        let mut spec = Spec { tool: made.tool, author: self.author, ..Spec::of(made.work) };
        if let Work::Commands(commands) = &mut spec.work {
            for name in renderer.unknown_variables(arguments) {
                // To the rules, a secret is a variable whose value cannot be known.
                commands.env.remove(name);
                commands.secret_env.insert(name.clone(), String::new());
            }
        }
        let actions = guard::actions(&spec, 0..usize::MAX);
        let verdict = Verdict::strictest(
            actions.iter().map(|(side, action)| guard::judge(setup, side.alias(&step.alias), &[], action)),
        );
        if matches!(verdict, Verdict::Ask(_)) && step.approved_for.is_none() {
            step.approved_for = Some(guard::endpoints(setup, &step.alias, &actions).await?);
        }
        let place = msg!("place-runbook_step", name = &step.name, alias = &step.alias);
        self.verdict = std::mem::replace(&mut self.verdict, Verdict::Allow).and(|| verdict.within(place));
        self.preview_bytes += text.0.len();
        if self.preview_bytes > MOST_PREVIEW_BYTES {
            return Err(fail!("too_large-run_bytes", limit = crate::i18n::Value::Bytes(MOST_PREVIEW_BYTES as u64)));
        }
        Ok(text.0.trim_end().to_owned())
    }

    async fn step(
        &mut self,
        definition: &RunbookStep,
        index: usize,
        own: &str,
        run: &mut ServerRun,
    ) -> Result<PlannedServerStep> {
        if run.undoes.is_none() {
            let alias = self.alias_of(definition, own, run.servers.get(own))?;
            if run.section != Section::Steps && alias != NO_SERVER && !run.servers.contains_key(&alias) {
                run.servers.insert(alias.clone(), self.server_values(&alias).await?);
            }
            let has_undo = definition.undo.is_some();
            run.steps.push(StepRun { name: definition.name.clone(), alias, has_undo, ..StepRun::default() });
        }
        let step = &mut run.steps[index];
        let server = own_server(run.section, own, &step.alias).to_owned();
        let renderer = Renderer::new(self.run, run.servers.get(&server), Outputs::Unknown);
        let mut planned = PlannedServerStep { name: step.name.clone(), ..PlannedServerStep::default() };
        planned.alias = Some(step.alias.clone()).filter(|alias| alias != own);
        let is_needed = if run.undoes.is_some() { Some(step.awaits_undo()) } else { renderer.is_needed(definition)? };
        if is_needed == Some(false) {
            step.ended.get_or_insert(StepEnding { status: Status::Skipped, ..StepEnding::default() });
            return Ok(PlannedServerStep { skipped: Some(true), ..planned });
        }
        planned.r#if = definition.condition.clone().filter(|_| is_needed.is_none());
        planned.work = match (&definition.tool, &definition.question) {
            _ if run.undoes.is_some() => None,
            (Some(tool), _) => Some(self.judge(&renderer, (tool, &definition.arguments), step, &server).await?),
            (None, question) => {
                let mut text = Description::default();
                text.add_work(&Work::Question(renderer.text(question.as_deref().unwrap_or_default())?));
                Some(text.0.trim_end().to_owned())
            }
        };
        if definition.undo.is_some() {
            planned.undo = Some(self.judge(&renderer, ("task_exec", &definition.undo_arguments), step, &server).await?);
        }
        Ok(planned)
    }

    /// `left` is what an earlier job left to undo, if that is all that this one does.
    async fn server(&mut self, section: Section, alias: &str, left: Option<ServerRun>) -> Result<ServerRun> {
        let runbook = &self.run.runbook;
        let undoes_on_failure = runbook.rollback != Rollback::None;
        let mut run = left.unwrap_or(ServerRun { section, undoes_on_failure, ..ServerRun::default() });
        if alias != NO_SERVER && run.undoes.is_none() {
            run.servers.insert(alias.to_owned(), self.server_values(alias).await?);
        }
        let label = if alias == NO_SERVER { section.into() } else { alias };
        let mut steps = Vec::new();
        for (index, definition) in runbook.section(section).iter().enumerate() {
            let planned = self.step(definition, index, alias, &mut run).await;
            let place = || msg!("place-runbook_step", name = &definition.name, alias = label);
            steps.push(planned.map_err(|error| self.maker.blame(definition, error.within(place())))?);
        }
        self.servers.push(PlannedServer { alias: label.to_owned(), steps });
        tokio::task::yield_now().await;
        Ok(run)
    }
}

/// The call's options win over the file's, but for an agent, which may only make a file's rollout more careful.
fn paced(call: &Call, request: &RunRequest) -> Result<Options> {
    let file = request.runbook.rollout;
    let asked = request.options.rollout()?;
    if request.author == Author::RunbookFile && call.author() == Author::Agent {
        let servers = request.servers.len();
        let loosened = [
            ("concurrency", asked.concurrency.zip(file.concurrency).is_some_and(|(asked, most)| asked > most)),
            ("canary", request.options.canary.is_some() && asked.canary < file.canary),
            (
                "max_failures",
                asked.max_failures.zip(file.max_failures).is_some_and(|(it, most)| it.of(servers) > most.of(servers)),
            ),
        ];
        if let Some((name, _)) = loosened.into_iter().find(|(_, is_looser)| *is_looser) {
            return Err(fail!("denied-looser", name = name, runbook = &request.runbook.name));
        }
    }
    let concurrency = request.options.concurrency.or(file.concurrency.map(u64::from));
    Ok(Options { concurrency, retries: None, ..request.options.clone().within(&file.into()) })
}

pub async fn plan(call: &Arc<Call>, request: RunRequest) -> Result<JobRequest> {
    check_total(call, request.servers.len())?;
    if request.servers.len() * request.runbook.steps.len() > MOST_JOBS {
        return Err(fail!("too_large-run", limit = MOST_JOBS));
    }
    let of_servers = paced(call, &request)?;
    let of_once = Options { concurrency: None, canary: None, max_failures: None, ..of_servers.clone() };
    let RunRequest { runbook, author, params, servers, options, earlier } = request;
    let before = earlier.as_ref().and_then(|earlier| earlier.before).unwrap_or_else(Uuid::new_v4);
    let (run_id, started_at) =
        earlier.as_ref().and_then(|earlier| earlier.identity).unwrap_or((call.id, call.began_at));
    let values = params.iter().map(|(name, value)| format!(" {name}={}", params::as_text(value)));
    let summary = runbook.name.clone() + &values.collect::<String>();
    let run = RunbookCall {
        runbook,
        section: Section::Steps,
        params,
        owner: call.caller.as_owner(),
        run_id,
        started_at,
        retries: options.retries,
        before: Some(before),
        preview: None,
    };
    let runbook = &run.runbook;
    let careless: Vec<_> =
        runbook.all_steps().filter(|step| step.ignores_failing_lines()).map(|step| step.name.as_str()).collect();
    if !careless.is_empty() {
        call.warn(msg!("warning-no_set_e", steps = careless));
    }
    let own_tool = tool_name(&runbook.name);
    let is_from_file = author == Author::RunbookFile;
    // Rules about its own tool hold however it is called.
    let rules = servers
        .iter()
        .map(String::as_str)
        .chain([""])
        .filter(|_| is_from_file)
        .map(|alias| call.setup.rules_for(alias));
    let mut planner = Planner {
        call,
        run: &run,
        author,
        maker: StepMaker::new(call, &run, author),
        is_mentioned: Box::new(mentions(runbook.all_steps())),
        verdict: Verdict::strictest(rules.map(|rules| rules.named_tool(&own_tool))),
        servers: Vec::new(),
        preview_bytes: 0,
    };
    let stage = |section: Section, name: &str, jobs: Vec<(String, Uuid, ServerRun)>, options: &Options| {
        let (aliases, runs) = jobs.into_iter().map(|(alias, id, run)| (alias, (id, run))).unzip();
        let work = Work::Runbook(Box::new(RunbookCall { section, ..run.clone() }));
        let step = RequestedStep::new(
            work,
            Kind::Runbook,
            summary.clone(),
            Selection { aliases, single: false },
            options.clone(),
        );
        RequestedStep { name: Some(name.to_owned()), runs, ..step }
    };
    let undoes = earlier.as_ref().and_then(|earlier| earlier.undone);
    let only_undoes = undoes.is_some();
    let mut sections = Section::ALL;
    if only_undoes {
        sections.reverse();
    }
    let mut stages: Vec<RequestedStep> = Vec::new();
    let mut rollbacks = Vec::new();
    for section in sections.into_iter().filter(|section| !runbook.section(*section).is_empty()) {
        let mut jobs = Vec::new();
        let mut repeats = Vec::new();
        for alias in if section == Section::Steps { servers.clone() } else { vec![NO_SERVER.to_owned()] } {
            let repeated = earlier.as_ref().map(|earlier| earlier.unfinished.get(&(section, alias.clone())).copied());
            if repeated == Some(None) {
                continue;
            }
            let left =
                earlier.as_ref().zip(repeated.flatten()).and_then(|(earlier, id)| earlier.to_undo.get(&id).cloned());
            let id = if section == Section::Before && !only_undoes { before } else { Uuid::new_v4() };
            let planned = planner.server(section, &alias, left).await?;
            jobs.push((alias, id, planned));
            repeats.push(repeated.flatten().filter(|_| !only_undoes));
        }
        if jobs.is_empty() {
            continue;
        }
        let has_undo = runbook.section(section).iter().any(|step| step.undo.is_some());
        if runbook.rollback == Rollback::All && has_undo && section != Section::After && !only_undoes {
            let rollback = |(alias, id, _): &(String, Uuid, _)| {
                (alias.clone(), Uuid::new_v4(), ServerRun { section, undoes: Some(*id), ..ServerRun::default() })
            };
            let options = Options { concurrency: of_servers.concurrency, ..of_once.clone() };
            rollbacks.push(stage(section, "rollback", jobs.iter().map(rollback).collect(), &options));
        }
        let options = match section {
            Section::Steps if only_undoes => Options { concurrency: of_servers.concurrency, ..of_once.clone() },
            Section::Steps => of_servers.clone(),
            _ => of_once.clone(),
        };
        let after = Vec::from_iter(stages.len().checked_sub(1));
        stages.push(RequestedStep { after, repeats, ..stage(section, section.into(), jobs, &options) });
    }
    // The servers first, then what was done before them.
    for rollback in rollbacks.into_iter().rev() {
        stages.push(RequestedStep { after: (0..stages.len()).collect(), when: When::Failure, ..rollback });
    }
    let summary = RunSummary {
        runbook: runbook.name.clone(),
        is_from_file,
        lock: runbook.lock.clone(),
        undoes,
        ..RunSummary::default()
    };
    Ok(JobRequest {
        steps: stages,
        workflow: Some(of_once),
        follows_rollback: false,
        retry_of: earlier.and_then(|earlier| earlier.retried),
        run: Some(PlannedRun { summary, author, verdict: planner.verdict, servers: planner.servers }),
    })
}
