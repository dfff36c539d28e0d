//! Giving each accepted job a worker, within the limits.

mod picker;
mod retention;
mod worker;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::exec::{Commander, Shells};
use crate::inventory::setup::{LiveSetup, Setup};
use crate::model::job::{Job, Status};
use crate::model::state::Event;
use crate::model::{elapsed, now};
use crate::output::Outputs;
use crate::paths::Paths;
use crate::ssh::Pool;
use crate::store::{Scope, Store, Submission};
use crate::sync::Lock;
use crate::transfer::Mover;
use picker::Picker;

/// Timers stand still while a laptop sleeps, and the clock does not.
const LONGEST_TIMER: Duration = Duration::from_secs(60);
pub const UNFINISHED: [Status; 3] = [Status::Pending, Status::AwaitingApproval, Status::Running];

pub struct Scheduler {
    pub store: Arc<Store>,
    pub outputs: Arc<Outputs>,
    pub pool: Arc<Pool>,
    pub commander: Commander,
    pub mover: Mover,
    pub live_setup: LiveSetup,
    /// The ssh-agent of the last client that had one.
    pub latest_agent: Mutex<Option<std::path::PathBuf>>,
    picker: Mutex<Picker>,
    /// The queue's settings as the picker and retention last saw them.
    settings: Mutex<Option<crate::config::Queue>>,
    timers_changed: Notify,
    may_expire: Notify,
}

impl Scheduler {
    /// Takes up every unfinished job. There is no other way to start, so recovery is the ordinary path.
    pub fn start(paths: &Paths, store: Store) -> Result<Arc<Self>> {
        let (store, pool) = (Arc::new(store), Arc::<Pool>::default());
        let outputs = Arc::new(Outputs { folder: paths.output(), signals: store.signals.clone() });
        let scheduler = Arc::new(Self {
            commander: Commander {
                shells: Shells::new(pool.clone(), store.clone()),
                store: store.clone(),
                outputs: outputs.clone(),
            },
            mover: Mover {
                pool: pool.clone(),
                store: store.clone(),
                journals: paths.output(),
                protected: paths.protected(),
                flows: Mutex::default(),
            },
            live_setup: LiveSetup::new(paths.config(), paths.records()),
            store,
            outputs,
            pool,
            latest_agent: Mutex::default(),
            picker: Mutex::default(),
            settings: Mutex::default(),
            timers_changed: Notify::new(),
            may_expire: Notify::new(),
        });
        let mut running = Vec::new();
        scheduler.store.each(&Scope::All, &UNFINISHED, |job| {
            match job.status {
                Status::Running => running.push(job),
                Status::Pending => scheduler.picker.locked().add(&job, now()),
                _ => {}
            }
            Ok(())
        })?;
        scheduler.admit(&running);
        if let Err(error) = scheduler.setup() {
            tracing::error!(%error, "no job can start");
        }
        tokio::spawn(scheduler.clone().keep_time());
        tokio::spawn(scheduler.clone().expire());
        Ok(scheduler)
    }

    /// The configuration in force, with any edit applied.
    pub fn setup(self: &Arc<Self>) -> Result<Arc<Setup>> {
        let setup = self.live_setup.current()?;
        let queue = &setup.config.queue;
        if self.settings.locked().replace(queue.clone()).as_ref() != Some(queue) {
            self.picker.locked().set_limits(queue.max_running, queue.max_per_server);
            self.may_expire.notify_one();
            self.dispatch();
        }
        Ok(setup)
    }

    /// Takes jobs that have just entered the store.
    pub fn admit(self: &Arc<Self>, jobs: &[Job]) {
        let mut picker = self.picker.locked();
        let running: Vec<_> = jobs.iter().filter(|job| job.status == Status::Running).collect();
        running.iter().for_each(|job| picker.occupy(job.alias.as_str().into()));
        jobs.iter().filter(|job| job.status == Status::Pending).for_each(|job| picker.add(job, now()));
        drop(picker);
        for job in running {
            tokio::spawn(self.clone().work(job.id, job.alias.as_str().into()));
        }
        if jobs.iter().any(|job| job.run_at.is_some()) {
            self.timers_changed.notify_one();
        }
        if jobs.iter().any(|job| job.status.has_ended()) {
            self.may_expire.notify_one();
        }
        self.dispatch();
    }

    fn dispatch(self: &Arc<Self>) {
        let (mut picker, now) = (self.picker.locked(), now());
        while let Some((id, alias)) = picker.take(now) {
            tokio::spawn(self.clone().work(id, alias));
        }
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            let next = self.picker.locked().next_time();
            match next {
                Some(at) => drop(
                    tokio::time::timeout(elapsed(now(), at).min(LONGEST_TIMER), self.timers_changed.notified()).await,
                ),
                None => self.timers_changed.notified().await,
            }
            self.dispatch();
        }
    }

    /// Returns the id of the job or batch, once it is on disk.
    pub async fn submit(self: &Arc<Self>, submission: Submission) -> Result<Uuid> {
        let scheduler = self.clone();
        // In a task of its own, so that a caller who leaves cannot strand a stored job.
        let accept = tokio::spawn(async move {
            let accepted = scheduler.store.submit(submission).await?;
            scheduler.admit(&accepted.jobs);
            Ok(accepted.id)
        });
        accept.await.map_err(Error::internal)?
    }

    pub async fn cancel(&self, job: Uuid) -> Result<()> {
        self.store.transition(job, vec![Event::Cancel]).await?.iter().for_each(|job| self.drop_if_ended(job));
        Ok(())
    }

    pub async fn cancel_batch(&self, batch: Uuid) -> Result<()> {
        let ids: Vec<_> = self.store.all(&Scope::Batch(batch), &UNFINISHED)?.iter().map(|job| job.id).collect();
        self.store.cancel_batch(batch, ids.clone()).await?;
        ids.into_iter().filter_map(|id| self.store.job(id).ok()).for_each(|job| self.drop_if_ended(&job));
        Ok(())
    }

    fn drop_if_ended(&self, job: &Job) {
        if job.status.has_ended() {
            self.picker.locked().withdraw(job);
            self.mover.forget(job.id);
            self.may_expire.notify_one();
        }
    }

    pub fn waits_for_slot(&self, job: &Job) -> bool {
        self.picker.locked().is_waiting(job)
    }
}
