//! Taking a job through its commands, one step at a time, from whatever the store says of it.

use std::sync::Arc;
use std::time::Duration;

use super::control::{Control, ShellAccess, Shells};
use super::ending::CommandResult;
use super::{Sudo, script};
use crate::config::Config;
use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::masks::Masks;
use crate::model::job::{Job, Launch, Status};
use crate::model::spec::Commands;
use crate::model::state::{Event, Outcome};
use crate::output::{Outputs, Sink};
use crate::ssh::Target;
use crate::store::{Listener, Store, Topic};

pub struct CommandExecutor {
    pub shells: Shells,
    pub store: Arc<dyn Store>,
    pub outputs: Arc<Outputs>,
    pub terminals: super::prompts::Terminals,
}

/// One step, while the daemon is in touch with it.
pub(super) struct Run<'a> {
    pub command_executor: &'a CommandExecutor,
    pub config: &'a Config,
    pub target: &'a Target,
    pub commands: &'a Commands,
    pub job: Job,
    pub step: usize,
    /// Of its folder on the server.
    pub name: String,
    pub sink: Sink,
    /// Where its output starts in the attempt's streams.
    pub starts: [u64; 2],
    /// How much output may still be kept.
    pub output_quota: u64,
    pub changes: Listener,
    retry_after: Duration,
}

impl CommandExecutor {
    /// Starts the next step or takes up the open one, and records its end. After an error, call again.
    pub async fn advance(
        &self,
        job: Job,
        commands: &Commands,
        target: &Target,
        config: &Config,
        retry_after: Duration,
    ) -> Result<()> {
        let changes = self.store.signals().listen(Topic::State(job.id));
        let attempt = job.attempts.last().filter(|_| job.status == Status::Running);
        let step = attempt.map_or(0, |attempt| attempt.steps.iter().filter(|step| step.end.is_some()).count());
        let open_step = attempt.and_then(|attempt| attempt.steps.get(step)).cloned();
        let mut run = Run {
            command_executor: self,
            config,
            target,
            commands,
            step,
            name: format!("{}.{}.{}", job.id, job.attempt_number(), step + 1),
            sink: self.outputs.sink(job.id, job.batch, job.attempt_number()).await?,
            starts: attempt.map_or([0; 2], |attempt| attempt.output_ends()),
            output_quota: config.limits.job_output.min(config.queue.keep_size).saturating_sub(job.output_weight()),
            changes,
            retry_after,
            job,
        };
        match open_step.map(|step| (step.launch, step.confirmed)) {
            Some((Launch::Attached(_), _)) => {
                run.finish(CommandResult::unknown(fail!("outcome_unknown-attached"))).await.map(drop)
            }
            Some((Launch::Durable(place), confirmed)) => match run.access().await? {
                ShellAccess::Shell(control) => {
                    // A secret that comes from a command can be masked only once this daemon has fetched it.
                    drop(run.sudo().await);
                    run.resume(control, &place, confirmed).await
                }
                ShellAccess::Plain(reason) => Err(fail!("no_shell-gone", cause = reason)),
            },
            None => run.begin().await,
        }
    }
}

impl Run<'_> {
    async fn access(&mut self) -> Result<ShellAccess> {
        self.sink.own_masks = Arc::new(Masks::of_login(&self.target.server));
        self.command_executor.shells.take(self.target).await
    }

    async fn begin(&mut self) -> Result<()> {
        let sudo = self.sudo().await?;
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

    pub async fn sudo(&self) -> Result<Option<Sudo>> {
        Sudo::of(self.commands.sudo.as_ref(), &self.target.server).await
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.commands.steps[self.step].timeout
    }

    pub fn script(&self, control: &Control, launcher: &str) -> String {
        script::line(self.commands, self.step, &self.target.server, &self.name, launcher, &control.shell)
    }

    /// The shell variables that stopping the command needs.
    pub fn identity(&self, sudo: Option<&Sudo>) -> String {
        let quote = |text: Option<&String>| crate::shell::quote(text.map_or("", String::as_str));
        let user = quote(sudo.map(|sudo| &sudo.user));
        let password = quote(sudo.and_then(|sudo| sudo.password.as_ref()));
        let grace = self.config.queue.kill_after.as_millis().div_ceil(100);
        format!("cv_name={} cv_grace={grace} cv_user={user} cv_password={password}", self.name)
    }

    /// False when the job has moved on meanwhile, as after a cancel.
    pub async fn record(&mut self, events: Vec<Event>) -> Result<bool> {
        Ok(self
            .command_executor
            .store
            .transition(self.job.position(), events)
            .await?
            .map(|job| self.job = job)
            .is_some())
    }

    pub async fn record_launch(&mut self, launch: Launch) -> Result<bool> {
        if self.job.status != Status::Pending {
            return self.record(vec![Event::Launch(launch)]).await;
        }
        let warnings = self.target.server.warnings.clone();
        let claimed = self.command_executor.store.claim(&self.job, warnings, Some(launch)).await?;
        Ok(claimed.map(|job| self.job = job).is_some())
    }

    pub async fn is_cancelled(&self) -> bool {
        self.command_executor.store.job(self.job.id).await.is_ok_and(|job| job.cancel_asked)
    }

    /// False when the job has moved on without it.
    pub async fn finish(&mut self, ending: CommandResult) -> Result<bool> {
        self.sink.sync().await?;
        let (end, outcome) = self.judge(ending).await;
        let end_job = outcome.map(|outcome: Outcome| Event::End { outcome, retry_after: self.retry_after });
        self.record([Event::EndStep(end)].into_iter().chain(end_job).collect()).await
    }
}
