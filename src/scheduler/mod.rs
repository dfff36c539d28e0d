//! Giving each accepted job a worker, within the limits.

mod alarms;
mod counters;
pub mod guard;
mod homes;
mod picker;
mod retention;
mod twins;
mod worker;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;

use crate::config::{Queue, Rooms};
use crate::error::Result;
use crate::exec::{Commander, Sessions, Shells};
use crate::inventory::setup::{LiveSetup, Setup};
use crate::model::job::{Job, Kind, Status, UNFINISHED};
use crate::model::state::Event;
use crate::model::{elapsed, now};
use crate::output::Outputs;
use crate::paths::Paths;
use crate::snapshots::Vault;
use crate::ssh::Pool;
use crate::store::{Found, Scope, Store};
use crate::sync::Lock;
use crate::transfer::Mover;
use crate::tunnels::Tunnels;
pub use alarms::keep_appointments;
use picker::Picker;

/// Timers stand still while a laptop sleeps, and the clock does not.
const LONGEST_TIMER: Duration = Duration::from_secs(60);

pub struct Scheduler {
    pub store: Arc<Store>,
    pub outputs: Arc<Outputs>,
    pub pool: Arc<Pool>,
    pub commander: Commander,
    pub mover: Mover,
    pub vault: Vault,
    pub sessions: Sessions,
    pub tunnels: Tunnels,
    pub live_setup: LiveSetup,
    /// The ssh-agent of the last client that had one.
    pub latest_agent: Mutex<Option<std::path::PathBuf>>,
    pub counters: counters::Counters,
    /// How many calls each token has waiting.
    pub waits: Mutex<std::collections::HashMap<String, Arc<()>>>,
    twins: Mutex<Option<Arc<twins::Twins>>>,
    picker: Mutex<Picker>,
    /// As the picker and retention last saw them.
    settings: Mutex<Option<(Queue, Rooms)>>,
    timers_changed: Notify,
    may_expire: Notify,
    rooms_may_expire: Notify,
    being_read: Mutex<Vec<(uuid::Uuid, retention::Reader)>>,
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
                terminals: Default::default(),
            },
            mover: Mover {
                pool: pool.clone(),
                store: store.clone(),
                journals: paths.output(),
                protected: paths.protected(),
                flows: Mutex::default(),
            },
            vault: Vault::new(paths.snapshots()),
            sessions: Sessions::default(),
            tunnels: Tunnels::default(),
            live_setup: LiveSetup::new(paths.config(), paths.records()),
            store,
            outputs,
            pool,
            latest_agent: Mutex::default(),
            counters: Default::default(),
            waits: Mutex::default(),
            twins: Mutex::default(),
            picker: Mutex::default(),
            settings: Mutex::default(),
            timers_changed: Notify::new(),
            may_expire: Notify::new(),
            rooms_may_expire: Notify::new(),
            being_read: Mutex::default(),
        });
        let (observer, runtime) = (scheduler.clone(), tokio::runtime::Handle::current());
        scheduler.store.observe(Box::new(move |jobs, endings| {
            let _within = runtime.enter();
            endings.into_iter().for_each(|status| observer.counters.count_ending(status));
            if !jobs.is_empty() {
                observer.admit(&jobs);
            }
        }));
        let mut running = Vec::new();
        scheduler.store.each(&Scope::All, &UNFINISHED, |job| {
            match job.status {
                Status::Running => running.push(job),
                _ if job.is_ready() => scheduler.picker.locked().add(&job, now()),
                _ => {}
            }
            Ok(())
        })?;
        scheduler.admit(&running);
        if let Err(error) = scheduler.setup() {
            tracing::error!(%error, "no job can start");
        }
        tokio::spawn(scheduler.clone().ring_alarms());
        tokio::spawn(scheduler.clone().expire_rooms());
        tokio::spawn(scheduler.clone().keep_time());
        tokio::spawn(scheduler.clone().expire());
        Ok(scheduler)
    }

    /// The configuration in force, with any edit applied.
    pub fn setup(self: &Arc<Self>) -> Result<Arc<Setup>> {
        let setup = self.live_setup.current()?;
        let settings @ (queue, rooms) = &(setup.config.queue.clone(), setup.config.rooms.clone());
        if self.settings.locked().replace(settings.clone()).as_ref() != Some(settings) {
            self.picker.locked().set_limits(queue.max_running, queue.max_per_server);
            self.store.set_room_capacity(rooms.keep_messages);
            self.rooms_may_expire.notify_one();
            self.may_expire.notify_one();
            self.dispatch();
        }
        Ok(setup)
    }

    /// Takes jobs that have no worker: new to the store, let go by their stage, between two attempts, or ended.
    fn admit(self: &Arc<Self>, jobs: &[Job]) {
        let now = now();
        // All before the first worker starts, or it would hand out the slots of those that follow.
        for job in jobs.iter().filter(|job| job.status == Status::Running) {
            self.picker.locked().occupy(job.alias.as_str().into());
        }
        for job in jobs {
            if job.status == Status::Running {
                tokio::spawn(self.clone().work(job.id, job.alias.as_str().into()));
            } else if job.is_ready() {
                self.picker.locked().add(job, now);
                job.run_at.iter().for_each(|_| self.timers_changed.notify_one());
            } else if job.status.has_ended() {
                self.picker.locked().withdraw(job);
                if job.kind == Kind::Transfer {
                    self.mover.forget(job.id);
                }
                self.may_expire.notify_one();
            }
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

    pub async fn cancel(&self, found: &Found) -> Result<()> {
        match found {
            Found::Job(job) => self.store.transition(job.id, vec![Event::Cancel]).await.map(drop),
            Found::Batch(batch) => {
                let jobs = self.store.all(&Scope::Batch(batch.id), &UNFINISHED)?;
                self.store.cancel_batch(batch.id, jobs.iter().map(|job| job.id).collect()).await
            }
        }
    }

    pub fn slots_taken(&self) -> usize {
        self.picker.locked().running
    }

    pub fn waits_for_slot(&self, job: &Job) -> bool {
        self.picker.locked().is_waiting(job)
    }
}
