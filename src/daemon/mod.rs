//! The one process that owns a data folder.

mod connection;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use crate::app::App;
use crate::dashboard::Dashboard;
use crate::error::{Error, Result, fail};
use crate::handshake;
use crate::inventory::setup::LiveSetup;
use crate::paths::{Paths, is_same_file};
use crate::platform::{self, LocalListener};
use crate::store::{NodeSettings, PostgresStore, SledStore, Store};
use crate::sync::{TaskGroup, blocking};
use tokio::task::JoinSet;
use tokio::time::sleep;

use tracing::Level;
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

const LOG_DAYS: usize = 7;
/// Past this the daemon leaves all the same, which the next one recovers from as from a crash.
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(3);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

struct Daemon {
    app: Arc<App>,
    listener: LocalListener,
    _lock: File,
}

fn start_logging(paths: &Paths, on_demand: bool) {
    let file = || {
        RollingFileAppender::builder()
            .rotation(Rotation::DAILY)
            .filename_prefix("daemon")
            .filename_suffix("log")
            .max_log_files(LOG_DAYS)
            .build(paths.logs())
    };
    let writer =
        on_demand.then(file).and_then(Result::ok).map_or(BoxMakeWriter::new(std::io::stderr), BoxMakeWriter::new);
    // Convoi's own lines alone: those of its libraries can quote arguments, and so secrets.
    let level = std::env::var("CONVOI_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_ansi(false).log_internal_errors(false);
    tracing_subscriber::registry()
        .with(lines)
        .with(crate::log_buffer::LogBuffer)
        .with(Targets::new().with_target("convoi", level))
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic)));
}

async fn open_store(paths: &Paths, live_setup: &LiveSetup) -> Result<Arc<dyn Store>> {
    let Some(url) = paths.own_database_url().await? else {
        if paths.retirement().exists() {
            return Err(fail!("store_retired", place = &paths.data));
        }
        let files = paths.store();
        return Ok(Arc::new(blocking(move || SledStore::open(&files)).await?));
    };
    let rules = live_setup.last()?.rules_digest().to_owned();
    let store = PostgresStore::join(&url, NodeSettings { name: paths.node_name(), data: paths.data.clone(), rules });
    let store = store.await?;
    paths.remember_node_name()?;
    Ok(Arc::new(store))
}

async fn open(paths: &Paths, on_demand: bool) -> Result<Daemon> {
    paths.prepare()?;
    let lock = paths.lock_for_daemon()?;
    start_logging(paths, on_demand);
    platform::raise_descriptor_limit();
    let live_setup = Arc::new(LiveSetup::new(paths.config(), paths.records()));
    let opened = open_store(paths, &live_setup).await;
    let store = opened.inspect_err(|error| tracing::error!(%error, "cannot open the store"))?;
    // Another file could give the aliases of waiting jobs to other servers.
    if let Some(bound) = paths.remembered_config().filter(|bound| !is_same_file(bound, &paths.config()))
        && store.has_work_ahead().await?
    {
        return Err(fail!("config_mismatch", named = paths.config(), bound = bound));
    }
    paths.remember_config()?;
    let socket = paths.socket()?;
    let listener = LocalListener::bind(&socket);
    Ok(Daemon {
        listener: listener.map_err(|cause| Error::of_own_file(&socket, &cause))?,
        app: App::start(paths, store, live_setup, crate::tools::runbooks::render_step).await?,
        _lock: lock,
    })
}

/// Whether it must stay although no client is connected.
async fn is_needed(app: &App) -> Result<bool> {
    let serves_http = app.setup().is_ok_and(|setup| setup.config.http.listen.is_some());
    Ok(serves_http
        || app.store.cluster().is_some()
        || app.store.has_work_ahead().await?
        || crate::notices::has_backlog(app).await?)
}

/// One that a client started reports how its start went on stdout, logs to a file, and leaves when idle.
pub async fn run(paths: &Paths, on_demand: bool) -> Result<()> {
    if on_demand {
        platform::detach();
    }
    let mut terminate = platform::terminations().map_err(Error::internal)?;
    let mut interrupt = platform::interrupts().map_err(Error::internal)?;
    let opened = open(paths, on_demand).await;
    if on_demand {
        drop(
            serde_json::to_writer(std::io::stdout(), &opened.as_ref().map(drop))
                .map(|()| std::io::Write::write_all(&mut std::io::stdout(), b"\n")),
        );
    }
    let mut daemon = opened?;

    let mut clients = JoinSet::new();
    let sources_of_work = TaskGroup::default();
    sources_of_work.spawn(crate::tools::run_schedules(daemon.app.clone()));
    sources_of_work.spawn(crate::tools::follow_tunnels(daemon.app.clone()));
    sources_of_work.spawn(daemon.app.clone().serve_cluster());
    sources_of_work.spawn(crate::notices::deliver_notices(daemon.app.clone()));
    let dashboard = Arc::new(Dashboard::new(daemon.app.clone()));
    let mut http = crate::http::Listener::new(daemon.app.clone());
    http.catch_up().await;
    sources_of_work.spawn(http.follow());
    tracing::info!(version = handshake::VERSION, pid = std::process::id(), "daemon started");
    loop {
        let idle_exit = daemon
            .app
            .live_setup
            .last()
            .map_or(crate::config::Daemon::default().idle_exit, |setup| setup.config.daemon.idle_exit);
        tokio::select! {
            accepted = daemon.listener.accept() => match accepted {
                Ok((stream, pid)) => {
                    clients.spawn(connection::serve(stream, pid, daemon.app.clone(), dashboard.clone()));
                }
                Err(cause) => {
                    tracing::warn!(%cause, "cannot accept a client");
                    sleep(ACCEPT_PAUSE).await;
                }
            },
            Some(_) = clients.join_next() => {}
            () = sleep(idle_exit), if on_demand && !idle_exit.is_zero() && clients.is_empty() => {
                if !dashboard.is_watched() && is_needed(&daemon.app).await == Ok(false) {
                    break;
                }
            }
            () = daemon.app.store.failed() => {
                tracing::error!("the store takes no more writes, so the daemon stops");
                std::process::exit(1)
            }
            () = daemon.app.stop.cancelled() => break,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    drop(paths.socket().map(|socket| platform::remove_socket(&socket)));
    let in_order = async {
        sources_of_work.stop().await;
        daemon.app.shut_down().await;
    };
    if tokio::time::timeout(LONGEST_SHUTDOWN, in_order).await.is_err() {
        tracing::warn!("some work did not stop in time");
    }
    tracing::info!("daemon stopped");
    // Clients see their connection close only now, when the lock goes with the process.
    std::process::exit(0)
}
