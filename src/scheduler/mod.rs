//! Giving each accepted job a worker, within the limits.

mod cluster;
mod picker;
mod retention;
mod runs;
mod timers;
mod worker;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use uuid::Uuid;

use crate::config::{Queue, Rooms};
use crate::edit::EditExecutor;
use crate::error::Result;
use crate::exec::CommandExecutor;
use crate::guard::Guard;
use crate::inventory::setup::{LiveSetup, Setup};
use crate::model::job::{Job, Kind, Status, UNFINISHED};
use crate::model::state::Event;
use crate::model::{elapsed, now};
use crate::store::{Found, JobCursor, Scope, Store};
use crate::sync::{Lock, TaskGroup};
use crate::transfer::TransferExecutor;
use picker::Picker;
pub use retention::Retention;
pub use runs::StepRenderer;
pub use timers::run_timer_loop;

/// Timers stand still while a laptop sleeps, and the clock does not.
const LONGEST_TIMER: Duration = Duration::from_secs(60);

/// What the workers use.
pub struct Services {
    pub store: Arc<dyn Store>,
    pub live_setup: Arc<LiveSetup>,
    pub guard: Arc<Guard>,
    pub command_executor: Arc<CommandExecutor>,
    pub transfer_executor: Arc<TransferExecutor>,
    pub edit_executor: Arc<EditExecutor>,
    pub retention: Arc<Retention>,
    pub render_step: StepRenderer,
}

pub struct Scheduler {
    services: Services,
    /// The ssh-agent of the last client that had one.
    pub latest_agent: Mutex<Option<std::path::PathBuf>>,
    picker: Mutex<Picker>,
    /// The jobs that have a worker, each with whether it has been admitted again since that last looked.
    working: Mutex<HashMap<Uuid, bool>>,
    /// As the picker and retention last saw them.
    settings: Mutex<Option<(Queue, Rooms)>>,
    timers_changed: Notify,
    tasks: TaskGroup,
}

impl Scheduler {
    pub fn new(services: Services) -> Self {
        Self {
            services,
            latest_agent: Mutex::default(),
            picker: Mutex::default(),
            working: Mutex::default(),
            settings: Mutex::default(),
            timers_changed: Notify::new(),
            tasks: TaskGroup::default(),
        }
    }

    async fn admit_stored_jobs(self: &Arc<Self>) -> Result<()> {
        let store = &*self.services.store;
        let mut running = Vec::new();
        let mut unfinished = JobCursor::oldest_first(store, Scope::All, &UNFINISHED);
        while let Some(job) = unfinished.next().await? {
            if job.status == Status::Running {
                running.push(job);
            } else if job.is_ready() && store.owns(&job) {
                self.picker.locked().add(&job, now());
            }
        }
        self.admit(&running);
        self.timers_changed.notify_one();
        Ok(())
    }

    pub async fn start(self: &Arc<Self>) -> Result<()> {
        if self.services.store.cluster().is_some() {
            self.tasks.spawn(self.clone().admit_missed_jobs());
        }
        self.admit_stored_jobs().await?;
        if let Err(error) = self.setup() {
            tracing::error!(%error, "no job can start");
        }
        self.tasks.spawn(self.clone().run_alarms());
        self.tasks.spawn(self.clone().run_start_timer());
        self.tasks.spawn(self.services.retention.clone().expire());
        self.tasks.spawn(self.services.retention.clone().expire_rooms());
        Ok(())
    }

    /// A worker keeps nothing that the store does not, so it is stopped wherever it stands.
    pub async fn stop(&self) {
        self.tasks.stop().await;
    }

    /// The configuration in force, with any edit applied.
    pub fn setup(self: &Arc<Self>) -> Result<Arc<Setup>> {
        let setup = self.services.live_setup.current()?;
        self.services.store.set_subscriptions(&setup.subscriptions);
        if let Some(cluster) = self.services.store.cluster() {
            cluster.set_rules(setup.rules_digest());
            cluster.set_max_per_server(setup.config.queue.max_per_server);
        }
        let settings @ (queue, rooms) = &(setup.config.queue.clone(), setup.config.rooms.clone());
        if self.settings.locked().replace(settings.clone()).as_ref() != Some(settings) {
            self.picker.locked().set_limits(queue.max_running, queue.max_per_server);
            self.services.store.set_room_capacity(rooms.keep_messages);
            self.services.retention.rooms_may_expire.notify_one();
            self.services.retention.may_expire.notify_one();
            self.dispatch();
        }
        Ok(setup)
    }

    /// Takes jobs that have no worker: new to the store, let go by their stage, between two attempts, or ended.
    pub fn admit(self: &Arc<Self>, jobs: &[Job]) {
        let now = now();
        let jobs = jobs.iter().filter(|job| job.status.has_ended() || self.services.store.owns(job));
        let running = jobs.clone().filter(|job| job.status == Status::Running && self.add_worker(job.id));
        let running: Vec<_> = running.collect();
        // All before the first worker starts, or it would hand out the slots of those that follow.
        for job in &running {
            self.picker.locked().occupy(job.alias.as_str().into());
        }
        for job in running {
            self.tasks.spawn(self.clone().work(job.id, job.alias.as_str().into()));
        }
        for job in jobs {
            if job.is_ready() {
                self.picker.locked().add(job, now);
                if job.run_at.is_some() {
                    self.timers_changed.notify_one();
                }
            } else if job.status.has_ended() {
                self.picker.locked().withdraw(job);
                if job.kind == Kind::Transfer {
                    self.services.transfer_executor.forget(job.id);
                }
                self.services.retention.may_expire.notify_one();
            }
        }
        self.dispatch();
    }

    /// False if the job has a worker already. That one then looks again before it leaves.
    fn add_worker(&self, id: Uuid) -> bool {
        !*self.working.locked().entry(id).and_modify(|again| *again = true).or_insert(false)
    }

    /// False if the worker must look at its job again.
    fn remove_worker(&self, id: Uuid) -> bool {
        let mut working = self.working.locked();
        let is_wanted = working.get_mut(&id).is_some_and(std::mem::take);
        if !is_wanted {
            working.remove(&id);
        }
        !is_wanted
    }

    fn dispatch(self: &Arc<Self>) {
        let mut picker = self.picker.locked();
        let now = now();
        while let Some((id, alias)) = picker.take(now) {
            if self.add_worker(id) {
                self.tasks.spawn(self.clone().work(id, alias));
            } else {
                picker.release(alias);
            }
        }
    }

    async fn run_start_timer(self: Arc<Self>) {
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

    /// `undo` is for a run, or a part of one.
    pub async fn cancel(&self, found: &Found, undo: bool) -> Result<()> {
        match found {
            Found::Job(job) if undo => {
                let server = job.step_of.map_or(job.id, |step| step.parent);
                self.services.store.apply(server, Event::AskUndo).await?;
                self.services.store.apply(server, Event::Cancel).await.map(drop)
            }
            Found::Job(job) => self.services.store.apply(job.id, Event::Cancel).await.map(drop),
            Found::Batch(batch) => self.services.store.cancel_batch(batch.id, undo).await,
        }
    }

    pub fn slots_taken(&self) -> usize {
        self.picker.locked().running
    }

    pub fn waits_for_slot(&self, job: &Job) -> bool {
        self.picker.locked().is_waiting(job)
    }
}
