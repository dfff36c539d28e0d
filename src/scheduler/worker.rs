//! One job's worker. It keeps nothing that the store does not, so it can die at any point.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use uuid::Uuid;

use super::Scheduler;
use super::cluster::{check_forwarded_agent, home_if_elsewhere, naming_nodes};
use crate::error::{Case, Code, Error, Result, fail};
use crate::exec;
use crate::guard::Clearance;
use crate::inventory::setup::Setup;
use crate::model::job::{Job, Kind, Status, back_off};
use crate::model::now;
use crate::model::spec::{Author, Work};
use crate::model::state::{Event, Outcome};
use crate::platform;
use crate::ssh::Target;
use crate::store::Topic;
use crate::sync::Lock;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// For a job with a deadline on its server's return.
const LONGEST_PAUSE_IN_A_HURRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(300);

/// Whether a job that has begun its work waits this trouble out.
fn waits_out(job: &Job, error: &Error) -> bool {
    let has_begun =
        job.status == Status::Running && (matches!(job.kind, Kind::Transfer | Kind::Edit) || !job.steps().is_empty());
    job.must_finish()
        || job.watchdog_of_change().is_some()
        || (job.kind == Kind::Runbook && job.status == Status::Running)
        || (has_begun && (error.is_transient() || error.code() == Code::Storage))
        || error.is(Case::DataDiskFull)
        || error.is(Case::AuditNotWritten)
}

#[derive(PartialEq)]
enum Next {
    LookAgain,
    /// It gets another worker if it comes to need one, as when it is approved.
    Leave,
}

impl Scheduler {
    pub(super) async fn work(self: Arc<Self>, id: Uuid, alias: Arc<str>) {
        let left = loop {
            let left = match self.services.store.cluster() {
                // Cut off for too long, it has lost its jobs. Any that it gets back are admitted anew.
                Some(cluster) => cluster.lease.hold(self.run_to_end(id)).await.flatten(),
                None => self.run_to_end(id).await,
            };
            if self.remove_worker(id) {
                break left;
            }
        };
        match left.as_ref().filter(|job| job.status.has_ended()) {
            Some(job) => {
                tracing::info!(%id, status = ?job.status, code = job.error.as_ref().map(|error| error.code().name()), "job ended")
            }
            None => self.services.transfer_executor.forget_progress(id),
        }
        self.picker.locked().release(alias);
        self.admit(left.as_slice());
    }

    /// Gives the job if it has ended, or waits for its time.
    async fn run_to_end(self: &Arc<Self>, id: Uuid) -> Option<Job> {
        let mut failures = 0;
        let mut tried_from = None;
        loop {
            let mut longest_pause = LONGEST_PAUSE;
            let outcome = match self.services.store.job(id).await {
                Err(error) if error.code() == Code::UnknownId => return None,
                Ok(job)
                    if job.status.has_ended()
                        || (job.status == Status::Pending && job.run_at.is_some_and(|at| at > now())) =>
                {
                    return Some(job);
                }
                Ok(job) if !self.services.store.owns(&job) => return None,
                // It has been admitted again since it came to wait for a person, a lock or its stage.
                Ok(job) if job.status != Status::Running && !job.is_ready() => return None,
                Ok(job) if job.status == Status::Pending && tried_from.take() == Some(job.position()) => {
                    self.await_slot(&job).await.map(|()| Next::LookAgain)
                }
                Ok(job) => {
                    if job.kind == Kind::Reboot || job.watchdog_of_change().is_some() {
                        longest_pause = LONGEST_PAUSE_IN_A_HURRY;
                    }
                    tried_from = self.services.store.cluster().map(|_| job.position());
                    tokio::select! {
                        next = Box::pin(self.take_step(job, &mut failures)) => next,
                        () = self.until_drained(id) => self.pass_on(id).await.map(|()| Next::LookAgain),
                    }
                }
                Err(error) => Err(error),
            };
            if outcome == Ok(Next::Leave) {
                return None;
            } else if let Err(error) = outcome {
                tracing::warn!(%id, code = error.code().name(), failures, "job held up");
                let mut changes = self.services.store.signals().listen(Topic::State(id));
                drop(tokio::time::timeout(back_off(failures, FIRST_PAUSE, longest_pause), changes.raised()).await);
                failures += 1;
            }
        }
    }

    /// An error means: pause, then look again.
    async fn take_step(self: &Arc<Self>, job: Job, failures: &mut usize) -> Result<Next> {
        let setup = self.setup()?;
        let (id, handovers) = (job.id, job.handovers);
        let delay = setup.config.queue.retry_delay;
        let retry_after = back_off(job.attempt_number().saturating_sub(1), delay, LONGEST_RETRY_DELAY.max(delay));
        let advanced = AssertUnwindSafe(self.advance(job, &setup, retry_after)).catch_unwind().await;
        let error = match advanced.unwrap_or_else(|_| Err(Error::internal("panic"))) {
            Ok(next) => return Ok(next),
            Err(error) if error.code() == Code::DatabaseUnavailable => return Err(error),
            Err(error) => error,
        };
        let job = self.services.store.job(id).await?;
        if job.handovers != handovers || self.send_home(&job, &error).await? {
            return Ok(Next::LookAgain);
        }
        let error = naming_nodes(&job, error);
        if let Work::Commands(commands) = &self.services.store.spec(&job).await?.work
            && let Some(events) = exec::after_trouble_with_a_change(&job, commands, &error)
                .or_else(|| exec::after_trouble_while_polling(&job, commands, &error, retry_after))
        {
            return self.services.store.transition(job.position(), events).await.map(|_| Next::LookAgain);
        }
        if !waits_out(&job, &error) {
            let report = self.last_report(&job, &error).await;
            let end = Event::End { outcome: Outcome::Failed(error), retry_after };
            return self
                .services
                .store
                .transition(job.position(), report.into_iter().chain([end]).collect())
                .await
                .map(|_| Next::LookAgain);
        } else if job.status != Status::Running {
            return Err(error);
        }
        if job.out_of_reach.as_ref().is_none_or(|known| known.cause != error) {
            self.services.store.transition(job.position(), vec![Event::OutOfReach(Some(error.clone()))]).await?;
        }
        if job.out_of_reach.is_none() {
            *failures = 0;
        }
        Err(error)
    }

    async fn last_report(&self, job: &Job, cause: &Error) -> Option<Event> {
        if job.kind != Kind::Transfer || job.status != Status::Running {
            return None;
        }
        self.services.transfer_executor.last_report(job, cause).await.ok().map(Event::Report)
    }

    /// Gives up a job whose server is out of reach.
    pub async fn abandon(&self, job: &Job) -> Result<()> {
        let Some(lost) = &job.out_of_reach else { return Ok(()) };
        let end =
            Event::End { outcome: Outcome::Crashed(fail!("outcome_unknown-abandoned")), retry_after: Duration::ZERO };
        let report = self.last_report(job, &lost.cause).await;
        let ended = self.services.store.transition(job.position(), report.into_iter().chain([end]).collect()).await?;
        // Its node may be gone, and with it the worker that would clear up.
        if ended.is_some() && job.kind == Kind::Transfer && !self.services.store.owns(job) {
            self.services.transfer_executor.forget(job.id);
        }
        Ok(())
    }

    /// A job that has begun must be collected even if its submitter's agent went with a logout or a reboot.
    fn agent_for(&self, job: &Job, submitted: Option<PathBuf>, setup: &Setup) -> Option<PathBuf> {
        if home_if_elsewhere(job).is_some() {
            // The submitter's socket is a path on another machine. A schedule has the agent of whichever daemon.
            let of_daemon = platform::own_agent().filter(|_| job.schedule.is_some());
            return setup.config.ssh.agent.clone().or(of_daemon);
        } else if job.out_of_reach.is_none() || submitted.is_none() {
            return submitted;
        }
        let candidates = [submitted.clone(), setup.config.ssh.agent.clone(), self.latest_agent.locked().clone()];
        candidates.into_iter().flatten().find(|socket| platform::is_listening(socket)).or(submitted)
    }

    async fn advance(&self, job: Job, setup: &Arc<Setup>, retry_after: Duration) -> Result<Next> {
        if job.kind == Kind::Runbook {
            return self.start_server(&job).await.map(|()| Next::Leave);
        }
        let spec = self.services.store.spec(&job).await?;
        let must_finish = job.must_finish();
        if job.cancel_asked && job.kind != Kind::Transfer && !must_finish {
            return self
                .services
                .store
                .transition(job.position(), vec![Event::End { outcome: Outcome::Cancelled, retry_after }])
                .await
                .map(|_| Next::LookAgain);
        }
        // What is left of the disk is for the jobs that run, and for cancelling and purging.
        if job.status == Status::Pending {
            self.services.store.check_space().await?;
            let has_other_rules = self.services.store.cluster().is_some_and(|it| it.check_same_rules().is_err());
            if has_other_rules && spec.author != Author::Operator {
                return Ok(Next::Leave);
            }
        }
        match &spec.work {
            Work::Unrendered => return self.render(&job).await.map(|()| Next::LookAgain),
            Work::Question(question) => {
                return Ok(if self.ask(&job, question, setup).await? { Next::Leave } else { Next::LookAgain });
            }
            _ => {}
        }
        let target = Target {
            server: setup.inventory.resolve(&job.alias).await?,
            agent: self.agent_for(&job, spec.agent.clone(), setup),
            is_scheduled: job.schedule.is_some(),
        };
        check_forwarded_agent(&job, &spec, &target)?;
        // A command that is running is followed to its end, and a change is reverted, whatever the rules have become.
        let cleared = if must_finish {
            Clearance::Go(None)
        } else {
            self.services.guard.clear(setup, &job, &spec, &target).await?
        };
        match (cleared, &spec.work) {
            (Clearance::Ask(approval), _) => {
                let asked = self.services.store.transition(job.position(), vec![Event::Ask(approval)]).await?;
                return Ok(asked.map_or(Next::LookAgain, |_| Next::Leave));
            }
            (_, Work::Commands(commands)) => {
                self.services.command_executor.advance(job, commands, spec.author, &target, setup, retry_after).await
            }
            (Clearance::Go(guard), Work::Transfer(transfer)) => {
                Box::pin(self.services.transfer_executor.advance(job, transfer, &target, setup, guard, retry_after))
                    .await
            }
            (Clearance::Go(guard), Work::Edit(edit)) => {
                Box::pin(self.services.edit_executor.advance(job, edit, &target, setup, guard, retry_after)).await
            }
            (_, Work::Permit { .. } | Work::Runbook(_) | Work::Unrendered | Work::Question(_)) => {
                Err(Error::internal("work"))
            }
        }
        .map(|()| Next::LookAgain)
    }
}
