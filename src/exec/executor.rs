//! Taking a job through its commands, one step at a time, from whatever the store says of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::control::{Control, ShellAccess, Shells};
use super::ending::CommandResult;
use super::{Sudo, revert, script};
use crate::config::secret;
use crate::error::{Error, Result, fail};
use crate::i18n::{Message, msg};
use crate::inventory::setup::Setup;
use crate::masks::Masks;
use crate::model::attempt::{Launch, Purpose, RunnerFolder};
use crate::model::job::{Job, Status};
use crate::model::spec::{Author, Commands, StepSpec};
use crate::model::state::{Event, Outcome};
use crate::output::{Outputs, Sink};
use crate::ssh::Target;
use crate::store::{Listener, Store, Topic, despite_outage};

pub struct CommandExecutor {
    pub shells: Shells,
    pub store: Arc<dyn Store>,
    pub outputs: Arc<Outputs>,
    pub terminals: super::prompts::Terminals,
}

/// One step, while the daemon is in touch with it.
pub(super) struct Run<'a> {
    pub command_executor: &'a CommandExecutor,
    pub setup: &'a Setup,
    pub target: &'a Target,
    pub commands: &'a Commands,
    pub job: Job,
    author: Author,
    /// How many of the job's own commands have ended in this try.
    pub step: usize,
    pub purpose: Purpose,
    /// With the values of named secrets, once they have been fetched.
    env: BTreeMap<String, String>,
    secret_input: Option<String>,
    pub sink: Sink,
    /// Where its output starts in the attempt's streams.
    pub starts: [u64; 2],
    /// How much output may still be kept.
    pub output_quota: u64,
    pub changes: Listener,
    pub retry_after: Duration,
}

impl CommandExecutor {
    /// Starts the next step or takes up the open one, and records its end. After an error, call again.
    pub async fn advance(
        &self,
        job: Job,
        commands: &Commands,
        author: Author,
        target: &Target,
        setup: &Setup,
        retry_after: Duration,
    ) -> Result<()> {
        let changes = self.store.signals().listen(Topic::State(job.id));
        let config = &setup.config;
        let attempt = job.open_attempt();
        let open_step = job.open_step().cloned();
        let sink = match attempt {
            Some(_) => self.outputs.sink(job.id, job.batch, job.attempt_number()).await?,
            None => self.outputs.new_sink(job.id, job.batch, job.attempt_number()),
        };
        let mut run = Run {
            command_executor: self,
            setup,
            target,
            commands,
            author,
            step: attempt.map_or(0, |_| job.command_steps().iter().filter(|step| step.end.is_some()).count()),
            purpose: open_step.as_ref().map_or(Purpose::Command, |step| step.purpose),
            env: commands
                .variables
                .iter()
                .chain(&commands.env)
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            secret_input: None,
            sink,
            starts: attempt.map_or([0; 2], |attempt| attempt.output_ends()),
            output_quota: config.limits.job_output.min(config.queue.keep_size).saturating_sub(job.output_weight()),
            changes,
            retry_after,
            job,
        };
        match open_step.map(|step| (step.launch, step.confirmed)) {
            Some((Launch::Attached(_), _)) => {
                let cause = match &run.job.previous_node {
                    Some(node) => fail!("outcome_unknown-attached_to_node", node = node),
                    None => fail!("outcome_unknown-attached"),
                };
                run.finish(CommandResult::unknown(cause)).await.map(drop)
            }
            Some((Launch::Durable(place), confirmed)) => match run.access().await? {
                ShellAccess::Shell(control) => {
                    // A secret that comes from a command can be masked only once this daemon has fetched it.
                    drop(run.fetch_secrets().await);
                    run.resume(control, &place, confirmed).await
                }
                ShellAccess::Plain(reason) => Err(fail!("no_shell-gone", cause = reason)),
            },
            None => run.start_next_step().await,
        }
    }
}

impl Run<'_> {
    pub async fn access(&mut self) -> Result<ShellAccess> {
        self.sink.own_masks = Arc::new(Masks::of_login(&self.target.server));
        self.command_executor.shells.take(self.target).await
    }

    pub fn undurable(&self, argument: &str, reason: Message) -> Error {
        fail!("no_shell-undurable", argument = argument, alias = &self.target.server.alias, reason = reason)
    }

    /// For an `argument` that needs the server to keep commands by itself.
    pub async fn durable_shell(&mut self, argument: &str) -> Result<(Box<Control>, RunnerFolder)> {
        let found = match self.access().await? {
            ShellAccess::Shell(control) => control.place.clone().map(|place| (control, place)),
            ShellAccess::Plain(reason) => Err(reason),
        };
        found.map_err(|reason| self.undurable(argument, reason))
    }

    /// The argument of this job, if any, with which no command may live on its channel alone.
    pub fn needs_durability(&self) -> Option<&'static str> {
        self.commands.revert.as_ref().map(|_| "revert").or(self.commands.reboot.as_ref().map(|_| "task_reboot"))
    }

    async fn start_next_step(&mut self) -> Result<()> {
        let commands = self.commands;
        if !self.await_next_try().await {
            return Ok(());
        }
        match (&commands.revert, &commands.reboot) {
            (Some(revert), _) => return Box::pin(self.advance_change(revert)).await,
            (_, Some(reboot)) if self.step > 0 => return Box::pin(self.look_for_new_boot(reboot)).await,
            _ if commands.fresh_login && self.step == 0 => {
                self.command_executor.shells.log_in_afresh(self.target).await?
            }
            _ => {}
        }
        self.begin().await
    }

    pub async fn begin(&mut self) -> Result<()> {
        let sudo = self.fetch_secrets().await?;
        if let Some(argument) = self.needs_durability() {
            let (control, place) = self.durable_shell(argument).await?;
            return self.launch(control, place, sudo).await;
        }
        match self.access().await? {
            ShellAccess::Plain(reason) => self.run_plain(reason).await,
            ShellAccess::Shell(control) if self.commands.pty => {
                self.run_attached(control, sudo, msg!("attached-pty")).await
            }
            ShellAccess::Shell(control) => match control.place.clone() {
                Ok(place) => self.launch(control, place, sudo).await,
                Err(reason) => self.run_attached(control, sudo, reason).await,
            },
        }
    }

    async fn named_secret(&self, name: &str) -> Result<String> {
        let source = self.setup.named_secret(name, self.author, std::slice::from_ref(&self.job.alias))?;
        let value = secret::reveal(source).await.map_err(|error| error.within(msg!("place-secret", name = name)))?;
        if value.contains('\0') { Err(fail!("bad_argument-nul", name = format!("secrets.{name}"))) } else { Ok(value) }
    }

    /// Keeps the named secrets for the launch, and returns what sudo needs.
    pub async fn fetch_secrets(&mut self) -> Result<Option<Sudo>> {
        for (variable, name) in &self.commands.secret_env {
            let value = self.named_secret(name).await?;
            self.env.insert(variable.clone(), value);
        }
        if let Some(name) = &self.commands.secret_stdin {
            self.secret_input = Some(self.named_secret(name).await?);
        }
        Sudo::of(self.commands.sudo.as_ref(), &self.target.server).await
    }

    /// Only the job's own commands get its input.
    pub fn input(&self) -> &str {
        let input = self.secret_input.as_deref().or(self.commands.stdin.as_deref());
        input.filter(|_| self.purpose == Purpose::Command).unwrap_or_default()
    }

    pub fn attempt_name(&self) -> String {
        format!("{}.{}", self.job.id, self.job.attempt_number())
    }

    /// Of the step's claim on the server.
    pub fn name(&self) -> String {
        self.name_for(self.purpose)
    }

    pub fn name_for(&self, purpose: Purpose) -> String {
        let step = match purpose {
            Purpose::Command => (self.step + 1).to_string(),
            Purpose::Confirm => "confirm".into(),
            Purpose::Watchdog => "watchdog".into(),
            Purpose::Ready => "ready".into(),
        };
        let earlier_tries = self.job.polling().map(|polling| format!("-{}", polling.tries)).unwrap_or_default();
        format!("{}.{step}{earlier_tries}", self.attempt_name())
    }

    fn step_spec(&self) -> StepSpec {
        let check = |command: &Option<String>, timeout| StepSpec {
            command: command.clone().unwrap_or_default(),
            timeout,
            continue_on_error: false,
        };
        match (self.purpose, &self.commands.revert, &self.commands.reboot) {
            (Purpose::Confirm, Some(revert), _) => check(&revert.confirm, Some(revert.within)),
            (Purpose::Watchdog, Some(revert), _) => revert::watchdog_step(self.commands, revert),
            (Purpose::Ready, _, Some(reboot)) => check(&reboot.ready, None),
            _ => self.commands.steps.get(self.step).cloned().unwrap_or_default(),
        }
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.step_spec().timeout.into_iter().chain(self.time_left_for_try()).min()
    }

    fn command(&self) -> script::Command<'_> {
        script::Command {
            text: self.step_spec().command,
            cwd: self.commands.cwd.as_deref(),
            env: &self.env,
            is_login: self.commands.login_shell.unwrap_or(self.target.server.login_shell),
        }
    }

    pub fn script(&self, control: &Control, launcher: &str) -> String {
        script::line(&self.command(), &self.target.server, &self.name(), launcher, &control.shell)
    }

    pub fn command_fields(&self, control: &Control) -> Option<Vec<String>> {
        script::fields(self.command(), &self.target.server, &self.name(), &control.shell)
    }

    /// The shell variables that stopping the command needs.
    pub fn identity(&self, sudo: Option<&Sudo>) -> String {
        let quote = |text: Option<&String>| crate::shell::quote(text.map_or("", String::as_str));
        let user = quote(sudo.map(|sudo| &sudo.user));
        let password = quote(sudo.and_then(|sudo| sudo.password.as_ref()));
        let grace = self.setup.config.queue.kill_after.as_millis().div_ceil(100);
        let program = quote(sudo.map(|sudo| sudo.program()).as_ref());
        format!("cv_name={} cv_grace={grace} cv_user={user} cv_password={password} cv_become={program}", self.name())
    }

    /// False when the job has moved on meanwhile, as after a cancel.
    pub async fn record(&mut self, events: Vec<Event>) -> Result<bool> {
        // Only this worker knows how an attached command has ended.
        let commit = || self.command_executor.store.transition(self.job.position(), events.clone());
        let changed = despite_outage(commit).await?;
        Ok(changed.map(|job| self.job = job).is_some())
    }

    pub async fn record_launch(&mut self, launch: Launch) -> Result<bool> {
        if self.purpose != Purpose::Command {
            return self.record(vec![Event::LaunchFor(self.purpose, launch)]).await;
        } else if self.job.status != Status::Pending {
            return self.record(vec![Event::Launch(launch)]).await;
        }
        let warnings = self.target.server.warnings.clone();
        let claimed = self.command_executor.store.claim(&self.job, warnings, Some(launch)).await?;
        Ok(claimed.map(|job| self.job = job).is_some())
    }

    /// Opens an attempt first, if none is open.
    pub async fn record_with_start(&mut self, mut events: Vec<Event>) -> Result<bool> {
        if self.job.status == Status::Pending {
            events.insert(0, Event::Start(self.target.server.warnings.clone()));
        }
        self.record(events).await
    }

    pub fn ending(&self, outcome: Outcome) -> Event {
        Event::End { outcome, retry_after: self.retry_after }
    }

    pub async fn is_cancelled(&self) -> bool {
        self.command_executor.store.job(self.job.id).await.is_ok_and(|job| job.cancel_asked)
    }

    /// False when the job has moved on without it.
    pub async fn finish(&mut self, mut result: CommandResult) -> Result<bool> {
        self.sink.sync().await?;
        if self.commands.reboot.is_some() && self.purpose == Purpose::Command {
            result.excuse_shutdown();
        }
        let (mut end, outcome) = self.judge(&result).await;
        let next = if self.commands.revert.is_some() {
            self.after_change_step(&result, &mut end, outcome)
        } else if self.commands.polling().is_some() {
            self.after_polled_step(outcome)
        } else {
            outcome.map(|outcome| self.ending(outcome))
        };
        self.record([Event::EndStep(end)].into_iter().chain(next).collect()).await
    }
}
