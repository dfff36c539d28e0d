//! The daemon's services, built once and shared by every call.

mod cluster;
mod counters;
mod records;
pub mod tokens;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use crate::edit::EditExecutor;
use crate::error::Result;
use crate::exec::{CommandExecutor, Sessions, Shells};
use crate::guard::Guard;
use crate::inventory::setup::{LiveSetup, Setup};
use crate::model::job::Job;
use crate::output::Outputs;
use crate::paths::Paths;
use crate::scheduler::{Retention, Scheduler, Services};
use crate::snapshots::SnapshotStore;
use crate::ssh::Pool;
use crate::store::{DataFiles, DiskFiles, RenderedStep, Store};
use crate::transfer::{Journals, TransferExecutor};
use crate::tunnels::Tunnels;
use counters::Counters;
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

/// The tools' part in running a runbook's step.
pub type RenderStep = fn(Arc<App>, Job) -> BoxFuture<'static, Result<Option<RenderedStep>>>;

pub struct App {
    pub store: Arc<dyn Store>,
    pub outputs: Arc<Outputs>,
    pub snapshot_store: SnapshotStore,
    pub live_setup: Arc<LiveSetup>,
    pub pool: Arc<Pool>,
    pub guard: Arc<Guard>,
    pub command_executor: Arc<CommandExecutor>,
    pub transfer_executor: Arc<TransferExecutor>,
    pub edit_executor: Arc<EditExecutor>,
    pub sessions: Sessions,
    pub tunnels: Tunnels,
    pub scheduler: Arc<Scheduler>,
    pub retention: Arc<Retention>,
    pub counters: Counters,
    pub tokens: tokens::Tokens,
    pub paths: Paths,
    /// Cancelled to have the daemon stop.
    pub stop: CancellationToken,
    /// How many calls each token has waiting.
    pub waits: Mutex<HashMap<String, Arc<()>>>,
    records_copy: records::RecordsCopy,
}

impl App {
    /// Takes up every unfinished job. There is no other way to start, so recovery is the ordinary path.
    pub async fn start(
        paths: &Paths,
        store: Arc<dyn Store>,
        live_setup: Arc<LiveSetup>,
        render_step: RenderStep,
    ) -> Result<Arc<Self>> {
        let cluster = store.cluster();
        let files: Arc<dyn DataFiles> = match cluster {
            Some(cluster) => {
                crate::locks::share_with(cluster.clone());
                cluster.files()
            }
            None => Arc::new(DiskFiles(paths.data.clone())),
        };
        let pool = Arc::new(Pool::new(cluster.cloned()));
        let outputs = Arc::new(Outputs { files: files.clone(), signals: store.signals().clone() });
        let command_executor = Arc::new(CommandExecutor {
            shells: Shells::new(pool.clone(), store.clone()),
            store: store.clone(),
            outputs: outputs.clone(),
            terminals: Default::default(),
        });
        let transfer_executor = Arc::new(TransferExecutor {
            pool: pool.clone(),
            store: store.clone(),
            journals: Journals::new(files),
            protected: paths.protected(),
            flows: Mutex::default(),
        });
        let snapshot_store = SnapshotStore::new(&paths.data, cluster);
        let edit_executor =
            Arc::new(EditExecutor { pool: pool.clone(), store: store.clone(), snapshot_store: snapshot_store.clone() });
        let guard = Arc::new(Guard::new(pool.clone(), command_executor.clone()));
        let retention = Arc::new(Retention::new(store.clone(), outputs.clone(), live_setup.clone()));
        let scheduler = |app: Weak<Self>| {
            Scheduler::new(Services {
                render_step: Box::new(move |job| match app.upgrade() {
                    Some(app) => render_step(app, job),
                    None => Box::pin(std::future::pending()),
                }),
                store: store.clone(),
                live_setup: live_setup.clone(),
                guard: guard.clone(),
                command_executor: command_executor.clone(),
                transfer_executor: transfer_executor.clone(),
                edit_executor: edit_executor.clone(),
                retention: retention.clone(),
            })
        };
        let app = Arc::new_cyclic(|app| Self {
            scheduler: Arc::new(scheduler(app.clone())),
            store: store.clone(),
            outputs,
            snapshot_store,
            live_setup: live_setup.clone(),
            pool,
            guard: guard.clone(),
            command_executor: command_executor.clone(),
            transfer_executor: transfer_executor.clone(),
            edit_executor: edit_executor.clone(),
            sessions: Sessions::default(),
            tunnels: Tunnels::default(),
            retention: retention.clone(),
            counters: Counters::default(),
            tokens: Default::default(),
            paths: paths.clone(),
            stop: CancellationToken::new(),
            waits: Mutex::default(),
            records_copy: Default::default(),
        });
        app.copy_records().await?;
        app.follow_commits();
        app.scheduler.start().await?;
        Ok(app)
    }

    fn follow_commits(self: &Arc<Self>) {
        let app = self.clone();
        let runtime = tokio::runtime::Handle::current();
        self.store.observe(Box::new(move |jobs, endings| {
            // The store calls this on a thread of its own.
            let _within = runtime.enter();
            for status in endings {
                app.counters.count_ending(status);
            }
            if !jobs.is_empty() {
                app.scheduler.admit(&jobs);
            }
        }));
    }

    /// The configuration in force, with any edit applied.
    pub fn setup(&self) -> Result<Arc<Setup>> {
        self.scheduler.setup()
    }

    /// Stops the workers, then waits for what they have asked the store to write. Remote commands go on.
    pub async fn shut_down(&self) {
        self.scheduler.stop().await;
        self.store.flush().await;
        if let Some(cluster) = self.store.cluster()
            && let Err(error) = cluster.leave().await
        {
            tracing::warn!(%error, "the other nodes were not told that this one has stopped");
        }
    }
}
