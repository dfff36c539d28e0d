//! Reaching the daemon, and starting it when none runs.

pub mod bridge;
mod link;
pub mod program;
mod remote;

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use semver::Version;
use tokio::io::BufReader;
use tokio::time::{Instant, sleep, timeout};

pub use link::Link;
pub use remote::{PROTOCOL_VERSION, Reader, RemoteDaemon};

use crate::error::{Code, Error, Result, ShownError, fail};
use crate::handshake::{self, Hello, Intent, VERSION, Welcome};
use crate::paths::Paths;
use crate::pipeline::{Caller, Role};
use crate::platform::{self, LocalStream};
use crate::sync::blocking;

const MAX_WAIT: Duration = Duration::from_secs(60);
/// Between looks at a daemon that holds the folder but is still starting, or already stopping.
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Dialer {
    pub paths: Paths,
    pub caller: Caller,
    /// Taken at the start: after an upgrade the running program's own path names a deleted file.
    pub program: PathBuf,
}

pub enum Failure {
    Here(Error),
    FromDaemon(ShownError),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Here(error)
    }
}

pub type Connection = (BufReader<LocalStream>, Welcome);

fn is_older(version: &str) -> bool {
    Version::parse(version).ok() < Version::parse(VERSION).ok()
}

impl Dialer {
    /// `None` when no daemon answers.
    pub async fn greet(&self, intent: Intent) -> Result<Option<Connection>> {
        let Ok(stream) = platform::connect_to_daemon(&self.paths.socket()?).await else { return Ok(None) };
        let role = if intent == Intent::Stop { Role::Operator } else { self.caller.role };
        let mut stream = BufReader::new(stream);
        let hello =
            Hello { intent, caller: Caller { role, ..self.caller.clone() }, config: self.paths.named_config.clone() };
        let exchange = async {
            handshake::send(&mut stream, &hello).await.and(handshake::receive::<Result<Welcome>>(&mut stream).await)
        };
        match timeout(MAX_WAIT, exchange).await.map_err(|_| self.silent())? {
            Ok(welcome) => Ok(Some((stream, welcome?))),
            Err(_) => Ok(None),
        }
    }

    fn silent(&self) -> Error {
        fail!("daemon_unavailable-silent", path = self.paths.logs(), limit = MAX_WAIT)
    }

    /// Returns the daemon that was running, once it has gone.
    pub async fn stop(&self) -> Result<Option<Welcome>> {
        let Some((_, welcome)) = self.greet(Intent::Stop).await? else { return Ok(None) };
        let deadline = Instant::now() + MAX_WAIT;
        let pid = welcome.pid;
        // Another client may start the next daemon at once, and the lock is then that one's.
        while self.paths.lock_file("daemon")?.try_lock_shared().is_err()
            && self.greet(Intent::Status).await?.is_none_or(|(_, other)| other.pid == pid)
        {
            if Instant::now() > deadline {
                return Err(self.silent());
            }
            sleep(PAUSE).await;
        }
        Ok(Some(welcome))
    }

    pub async fn connect(&self, intent: Intent) -> Result<Connection> {
        let deadline = Instant::now() + MAX_WAIT;
        let mut turn = None;
        let mut has_replaced = false;
        while Instant::now() < deadline {
            match self.greet(intent).await? {
                Some((_, welcome)) if is_older(&welcome.version) && !std::mem::replace(&mut has_replaced, true) => {
                    drop(self.stop().await?)
                }
                Some(connection) => return Ok(connection),
                // Of clients that start together, one starts the daemon and the others then find it.
                None if turn.is_none() => {
                    let paths = self.paths.clone();
                    turn = Some(blocking(move || paths.lock_for_start()).await?);
                }
                None => match self.start().await {
                    Err(error) if error.code() == Code::DaemonRunning => sleep(PAUSE).await,
                    started => started?,
                },
            }
        }
        Err(self.silent())
    }

    async fn start(&self) -> Result<()> {
        let config = self.paths.config();
        if self.paths.named_config.is_some() && !config.exists() {
            return Err(fail!("bad_config-missing", path = config));
        }
        let (paths, own) = (self.paths.clone(), self.program.clone());
        let program = blocking(move || program::for_daemon(&paths, own)).await?;
        let mut command = tokio::process::Command::new(&program);
        command.args(["daemon", "run", "--on-demand", "--data-dir"]).arg(&self.paths.data).arg("--config").arg(config);
        // The daemon is this machine's, whichever the client's own commands go to.
        command.env_remove("CONVOI_URL");
        command.envs(self.paths.named_node.iter().map(|name| ("CONVOI_NODE", name)));
        command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let spawned = platform::spawn_detached(&mut command);
        let mut child = spawned.map_err(|cause| fail!("daemon_unavailable", path = &program, cause = &cause))?;
        let mut report = BufReader::new(child.stdout.take().ok_or_else(|| Error::internal("stdout"))?);
        match handshake::receive::<Result<()>>(&mut report).await {
            Ok(started) => {
                tokio::spawn(async move { child.wait().await });
                started
            }
            Err(_) => {
                let cause = child.wait().await.map_or_else(|cause| cause.to_string(), |status| status.to_string());
                Err(fail!("daemon_unavailable", path = &program, cause = cause))
            }
        }
    }
}
