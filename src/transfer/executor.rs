//! A transfer job, from whatever the store and its journal say of it to its end.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use tokio_util::sync::CancellationToken;
use typed_path::UnixPathBuf;
use uuid::Uuid;

use super::destination::{Endpoint, PathGuard, Route};
use super::flow::{Flow, Progress};
use super::journal::EarlierPasses;
use super::pass::{Pass, unless_stopped};
use super::pickup::{self, Poll};
use super::plan::{Planner, Preview};
use super::report::ReportBuilder;
use super::{Journals, interrupts};
use crate::error::{Code, Error, Result, fail};
use crate::exec::Sudo;
use crate::fs::{self, FileKind, Filesystem, Local, Sandbox};
use crate::i18n::{Message, msg};
use crate::inventory::setup::Setup;
use crate::locks;
use crate::model::attempt::TransferReport;
use crate::model::job::{Job, Status};
use crate::model::pickup::Pickup;
use crate::model::spec::{Location, Side, Transfer, Work};
use crate::model::state::{Event, Outcome};
use crate::model::{elapsed, now};
use crate::policy::Usage;
use crate::ssh::{Pool, Target};
use crate::store::{Store, Topic};
use crate::sync::Lock;

/// How often a server's SFTP process may die before that counts as the job's failure.
const PASSES: usize = 3;
/// How long a stopped transfer waits for a server that is connected and does not answer.
const GRACE: Duration = Duration::from_secs(45);

pub struct TransferExecutor {
    pub pool: Arc<Pool>,
    pub store: Arc<dyn Store>,
    pub journals: Journals,
    /// Local paths that no agent may touch.
    pub protected: Vec<PathBuf>,
    pub flows: Mutex<HashMap<Uuid, Arc<Flow>>>,
}

/// The sides of one transfer, each connected when it is first needed.
struct Sides<'a> {
    transfer_executor: &'a TransferExecutor,
    transfer: &'a Transfer,
    target: &'a Target,
    setup: &'a Setup,
    sandbox: Option<Arc<Sandbox>>,
    guard: Option<PathGuard>,
    connected: HashMap<Side, Arc<dyn Filesystem>>,
}

/// `background` advances meanwhile, and is not waited for.
async fn alongside<T>(work: impl Future<Output = T>, background: impl Future) -> T {
    tokio::select! {
        done = work => done,
        never = background.then(|_| std::future::pending()) => never,
    }
}

impl Sides<'_> {
    async fn files(&mut self, side: &Side) -> Result<Arc<dyn Filesystem>> {
        let side = if *side == Side::Server(self.target.server.alias.clone()) { &Side::Target } else { side };
        if let Some(files) = self.connected.get(side) {
            return Ok(files.clone());
        }
        let files: Arc<dyn Filesystem> = match side {
            Side::Local => Arc::new(Local(self.sandbox.clone())),
            Side::Target => {
                let sudo = Sudo::of(self.transfer.sudo.as_ref(), &self.target.server).await?;
                fs::connect(&self.transfer_executor.pool, self.target, sudo, None).await?
            }
            Side::Server(alias) => {
                let source = Target { server: self.setup.inventory.resolve(alias).await?, ..self.target.clone() };
                let connected = fs::connect(&self.transfer_executor.pool, &source, None, None).await;
                connected.map_err(|error| error.within(msg!("place-server", alias = alias)))?
            }
        };
        Ok(self.connected.entry(side.clone()).or_insert(files).clone())
    }

    async fn end(&mut self, location: &Location, usage: Usage) -> Result<Endpoint> {
        let files = self.files(&location.side).await?;
        Ok(Endpoint {
            path: files.absolute(&location.path),
            files,
            sandbox: self.sandbox.clone().filter(|_| location.side == Side::Local),
            rules: self
                .guard
                .clone()
                .filter(|_| location.side != Side::Local)
                .map(|guard| (guard, location.side.clone(), usage)),
        })
    }

    async fn routes(&mut self) -> Result<Vec<Route>> {
        let mut routes = Vec::new();
        for pair in &self.transfer.pairs {
            let pickup = self.transfer.pickup.as_ref();
            let usage = if pickup.is_some_and(Pickup::clears_source) { Usage::Written } else { Usage::Read };
            let from = self.end(&pair.source, usage).await?;
            let move_to = match pickup.and_then(|pickup| pickup.move_to.as_ref()) {
                Some(folder) => Some(from.at(from.files.absolute(folder)).resolved().await?.0),
                None => None,
            };
            let mut to = self.end(&pair.destination, Usage::Written).await?;
            if self.transfer.folder_per_server {
                to.path.push(&self.target.server.alias);
            }
            routes.push(Route {
                from,
                to,
                into_folder: self.transfer.folder_per_server || pair.destination.path.ends_with('/'),
                pickup_of_folder: pickup.map(|_| pair.source.path.ends_with('/')),
                move_to,
            });
        }
        Ok(routes)
    }
}

impl TransferExecutor {
    pub fn progress(&self, job: Uuid) -> Option<Progress> {
        self.flows.locked().get(&job).map(|flow| flow.progress())
    }

    /// For a job that has gone to another node.
    pub fn forget_progress(&self, job: Uuid) {
        self.flows.locked().remove(&job);
    }

    /// For a job that has ended. It blocks, and the store's own thread calls it.
    pub fn forget(&self, job: Uuid) {
        self.forget_progress(job);
        self.journals.remove(job);
    }

    pub fn sandbox(&self, roots: &[PathBuf], setup: &Setup) -> Sandbox {
        let closed = &setup.inventory.closed;
        Sandbox::new(roots, self.protected.iter().chain(&closed.paths), &closed.patterns)
    }

    fn sides<'a>(
        &'a self,
        transfer: &'a Transfer,
        target: &'a Target,
        setup: &'a Setup,
        guard: Option<PathGuard>,
    ) -> Sides<'a> {
        let sandbox = transfer.roots.as_ref().map(|roots| Arc::new(self.sandbox(roots, setup)));
        Sides { transfer_executor: self, transfer, target, setup, sandbox, guard, connected: HashMap::new() }
    }

    /// `None` unless it is a pickup, which has one route.
    async fn begin_poll<'a>(
        &'a self,
        job: Uuid,
        transfer: &'a Transfer,
        target: &Target,
        routes: &'a [Route],
        tally: &'a ReportBuilder,
    ) -> Result<Option<Poll<'a>>> {
        let Some((settings, route)) = transfer.pickup.as_ref().zip(routes.first()) else { return Ok(None) };
        let key = pickup::key(&target.server.alias, route);
        Poll::begin(&*self.store, job, key, (settings, transfer.force), route, tally).await.map(Some)
    }

    async fn count_picked_up(&self, job: Uuid, tally: &ReportBuilder) -> Result<()> {
        let Some(key) = self.journals.read(job).await?.pickup else { return Ok(()) };
        pickup::count_delivered(&*self.store, &key, job, tally).await
    }

    /// What a transfer would do, with its warnings and the failure that is already certain.
    pub async fn preview(
        &self,
        transfer: &Transfer,
        target: &Target,
        setup: &Setup,
        guard: Option<PathGuard>,
    ) -> Result<(Preview, Vec<Message>, Option<Error>)> {
        let routes = self.sides(transfer, target, setup, guard).routes().await?;
        let tally = ReportBuilder::default();
        let planner = Planner {
            job: Uuid::nil(),
            transfer,
            past: &EarlierPasses::default(),
            tally: &tally,
            depth: setup.config.limits.tree_depth,
        };
        let mut poll = self.begin_poll(Uuid::nil(), transfer, target, &routes, &tally).await?;
        let mut plan = planner.plan(&routes).await?;
        if let Some(poll) = &mut poll {
            poll.select(&mut plan).await?;
        }
        for (files, parent) in plan.unseen_parents() {
            tally.note(parent, files.missing_folders(parent).await)?;
        }
        if tally.has_failures() {
            plan.extras.clear();
        }
        let mut report = tally.report();
        let failure = (!report.failures.is_empty()).then(|| report.failures.swap_remove(0).1);
        let preview = plan.preview(report.files_skipped);
        if preview.files_to_copy > preview.copy.len() as u64
            || plan.obstacles.len() + plan.extras.len() > preview.delete.len()
        {
            report.warnings.push(msg!("warning-plan_cut", limit = preview.copy.len().max(preview.delete.len())));
        }
        Ok((preview, report.warnings, failure))
    }

    /// Records the attempt's end, or fails with what keeps it from going on. After an error, call again.
    pub async fn advance(
        &self,
        mut job: Job,
        transfer: &Transfer,
        target: &Target,
        setup: &Setup,
        guard: Option<PathGuard>,
        retry_after: Duration,
    ) -> Result<()> {
        let mut sides = self.sides(transfer, target, setup, guard);
        if job.status == Status::Pending {
            sides.routes().await?;
            let Some(started) = self.store.claim(&job, target.server.warnings.clone(), None).await? else {
                return Ok(());
            };
            job = started;
        }
        let mut passes = 0;
        let is_first_pass = !self.journals.exists(job.id).await?;
        let (tally, error) = loop {
            let tally = ReportBuilder::default();
            passes += 1;
            match self.until_stopped(&job, &mut sides, &tally).await {
                Err(error) if error.is_transient() => return Err(error),
                Err(error) if error.code() == Code::SftpEnded => {
                    sides.connected.clear();
                    if passes == PASSES {
                        break (tally, Some(error));
                    }
                }
                outcome => break (tally, outcome.err()),
            }
        };
        if transfer.pickup.is_some() {
            self.count_picked_up(job.id, &tally).await?;
        }
        let error = error.or_else(|| tally.error());
        if error.is_some() || passes > 1 || !is_first_pass {
            self.sweep(job.id, &mut sides, &tally).await?;
        }
        let outcome = match error {
            Some(error) if error.code() == Code::Cancelled => Outcome::Cancelled,
            error => error.map_or(Outcome::Completed, Outcome::Failed),
        };
        self.store
            .transition(job.position(), vec![Event::Report(tally.report()), Event::End { outcome, retry_after }])
            .await
            .map(drop)
    }

    async fn until_stopped(&self, job: &Job, sides: &mut Sides<'_>, tally: &ReportBuilder) -> Result<()> {
        let limit = sides.transfer.timeout;
        let stop = CancellationToken::new();
        let spent = job.attempts.last().map_or(Duration::ZERO, |attempt| elapsed(attempt.started_at, now()));
        let cancelled = async {
            let mut changes = self.store.signals().listen(Topic::State(job.id));
            while !self.store.job(job.id).await.is_ok_and(|job| job.cancel_asked) {
                changes.raised().await;
            }
        };
        let mut pass = std::pin::pin!(self.pass(job, sides, tally, &stop));
        let reason = tokio::select! {
            biased;
            () = cancelled => fail!("cancelled"),
            () = tokio::time::sleep(limit.unwrap_or_default().saturating_sub(spent)), if limit.is_some() => fail!("timeout", limit = limit.unwrap_or_default()),
            outcome = &mut pass => return outcome,
        };
        stop.cancel();
        tokio::time::timeout(GRACE, pass).await.ok().and_then(Result::ok).ok_or(reason)
    }

    async fn pass(
        &self,
        job: &Job,
        sides: &mut Sides<'_>,
        tally: &ReportBuilder,
        stop: &CancellationToken,
    ) -> Result<()> {
        let transfer = sides.transfer;
        let depth = sides.setup.config.limits.tree_depth;
        let past = self.journals.read(job.id).await?;
        tally.count(|report| report.files_deleted = past.deleted);
        let recall = |_: &Error| tally.recall(&past);
        let connected = unless_stopped(stop, async {
            let routes = sides.routes().await?;
            if job.out_of_reach.is_some() {
                self.store.transition(job.position(), vec![Event::OutOfReach(None)]).await?;
            }
            // Two polls of one source take turns, or both would take its files.
            let key = transfer.pickup.as_ref().and(routes.first()).map(|route| pickup::key(&job.alias, route));
            let turn = OptionFuture::from(key.as_ref().map(|key| locks::lock("pickup", key.as_bytes()))).await;
            Ok((routes, turn.transpose()?))
        });
        let (routes, _turn) = connected.await.inspect_err(recall)?;
        let journal = self.journals.open(job).await?;
        let mut poll = self.begin_poll(job.id, transfer, sides.target, &routes, tally).await?;
        if let Some(poll) = &poll {
            journal.pickup(&poll.key).await?;
            poll.deliver_leftovers().await?;
        }
        let planned = unless_stopped(stop, async {
            let failed_before = tally.report().files_failed;
            let mut plan = Planner { job: job.id, transfer, past: &past, tally, depth }.plan(&routes).await?;
            if let Some(poll) = &mut poll {
                let is_whole = tally.report().files_failed == failed_before;
                let changes = poll.select(&mut plan).await?;
                poll.remember(changes, is_whole).await?;
            }
            Ok(plan)
        });
        let mut widening = std::pin::pin!(OptionFuture::from(routes.first().map(Route::open_channels)).fuse());
        let plan = alongside(planned, &mut widening).await.inspect_err(recall)?;
        let flow = Arc::new(Flow::new(transfer.limit_rate));
        self.flows.locked().insert(job.id, flow.clone());
        let trusts_source_modes = transfer.pairs.iter().all(|pair| pair.source.side == Side::Local);
        let pass = Pass {
            poll: poll.as_ref(),
            transfer,
            plan: &plan,
            past: &past,
            journal: &journal,
            tally,
            flow: &flow,
            stop,
            trusts_source_modes,
            blocked: Mutex::default(),
        };
        alongside(pass.run(), &mut widening).await
    }

    /// Removes the temporary files that are left. The job waits for a server that is out of reach.
    async fn sweep(&self, job: Uuid, sides: &mut Sides<'_>, tally: &ReportBuilder) -> Result<()> {
        let litter = self.journals.read(job).await?.begun;
        let Some(pair) = sides.transfer.pairs.first().filter(|_| !litter.is_empty()) else { return Ok(()) };
        let files = sides.files(&pair.destination.side).await;
        let remove = async |path: &UnixPathBuf| match async { files.clone()?.remove(path, FileKind::File).await }.await
        {
            Err(error) if error.is_transient() => Err(error),
            Err(error) if error.code() != Code::NotFound => {
                let is_gone = !interrupts(&error)
                    && async { files.clone()?.stat(path, false).await }.await.is_ok_and(|found| found.is_none());
                if !is_gone {
                    tally.warn(msg!("warning-litter", path = path, cause = error));
                }
                Ok(())
            }
            _ => Ok(()),
        };
        let paths: Vec<_> = litter.into_values().flat_map(|begun| begun.temporaries).collect();
        let swept = tokio::time::timeout(GRACE, futures::future::try_join_all(paths.iter().map(&remove))).await;
        swept.map_or_else(
            |_| {
                let cause = fail!("sftp_unavailable-silent", alias = &sides.target.server.alias, limit = GRACE);
                for path in paths.iter() {
                    tally.warn(msg!("warning-litter", path = path, cause = cause.clone()));
                }
                Ok(())
            },
            |swept| swept.map(drop),
        )
    }

    /// For a transfer that ends without its server: what it had done, and what it leaves behind.
    pub async fn last_report(&self, job: &Job, cause: &Error) -> Result<TransferReport> {
        let past = self.journals.read(job.id).await?;
        let tally = ReportBuilder::default();
        tally.recall(&past);
        self.count_picked_up(job.id, &tally).await?;
        let Work::Transfer(transfer) = self.store.spec(job).await?.work else { return Ok(tally.report()) };
        let is_local = transfer.pairs.iter().all(|pair| pair.destination.side == Side::Local);
        for temporary in past.begun.values().flat_map(|begun| &begun.temporaries) {
            let here = crate::platform::native_path(temporary);
            if !is_local || (tokio::fs::remove_file(&here).await.is_err() && here.exists()) {
                tally.warn(msg!("warning-litter", path = temporary, cause = cause.clone()));
            }
        }
        Ok(tally.report())
    }
}
