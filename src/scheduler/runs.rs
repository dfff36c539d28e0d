//! What workers do for a run of a runbook, beside running its steps. `store/transaction/runs.rs` goes from step to step.

use std::time::Duration;

use futures::future::BoxFuture;

use super::Scheduler;
use crate::error::{Result, fail};
use crate::guard;
use crate::i18n::msg;
use crate::inventory::setup::Setup;
use crate::model::job::{Job, Status};
use crate::model::run::ServerRun;
use crate::model::runbook::Section;
use crate::model::state::{Event, Outcome};
use crate::store::RenderedStep;

/// Turns a step into work, which takes the tools. It gives `None` when the step's `if` does not hold.
pub type StepRenderer = Box<dyn Fn(Job) -> BoxFuture<'static, Result<Option<RenderedStep>>> + Send + Sync>;

impl Scheduler {
    /// A server's job needs a worker only to start.
    pub(super) async fn start_server(&self, job: &Job) -> Result<()> {
        let store = &self.services.store;
        let events = match job.run.as_deref() {
            _ if job.status == Status::Running => vec![Event::Resume],
            Some(run) if run.undoes.is_some() && run.steps.is_empty() => match self.to_roll_back(job, run).await? {
                Some(run) => vec![Event::Run(Box::new(run)), Event::Start(Vec::new())],
                None => vec![Event::Skip(fail!("not_needed-rollback"))],
            },
            _ => vec![Event::Start(Vec::new())],
        };
        store.transition(job.position(), events).await.map(drop)
    }

    /// For `rollback: all`. A server that did not complete has dealt with its own steps.
    async fn to_roll_back(&self, job: &Job, run: &ServerRun) -> Result<Option<ServerRun>> {
        let store = &self.services.store;
        let (Some(done), Some(batch)) = (run.undoes, job.batch) else { return Ok(None) };
        let done = store.job(done).await?;
        let batch = store.get(batch).await?.into_batch()?;
        // What `before` did may be what a server that could not be put back still needs.
        let is_still_needed =
            run.section == Section::Before && batch.run.as_ref().is_some_and(|it| it.failed_undos > 0);
        let is_unknown = batch.count(Status::Crashed) > 0 && !run.undo_asked;
        let left = done.run.map(|it| ServerRun { undo_asked: run.undo_asked, ..it.left_to_undo(done.id) });
        Ok(left.filter(|left| {
            done.status == Status::Completed && left.has_steps_to_undo() && !is_still_needed && !is_unknown
        }))
    }

    pub(super) async fn render(&self, job: &Job) -> Result<()> {
        let store = &self.services.store;
        match (self.services.render_step)(job.clone()).await? {
            Some(step) => store.fill_in(job.position(), step).await,
            None => store.transition(job.position(), vec![Event::Skip(fail!("not_needed-condition"))]).await.map(drop),
        }
    }

    /// Returns whether the job now awaits the answer.
    pub(super) async fn ask(&self, job: &Job, question: &str, setup: &Setup) -> Result<bool> {
        let is_approved = job.approval.as_ref().is_some_and(|approval| approval.by.is_some());
        let events = if is_approved {
            vec![Event::Start(Vec::new()), Event::End { outcome: Outcome::Completed, retry_after: Duration::ZERO }]
        } else {
            vec![Event::Ask(guard::request(setup, msg!("ask-question", question = question), String::new()))]
        };
        Ok(self.services.store.transition(job.position(), events).await?.is_some() && !is_approved)
    }
}
