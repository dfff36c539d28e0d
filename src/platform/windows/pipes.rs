//! Named pipes: the daemon's, and an ssh-agent's.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use tokio::io::{ReadHalf, WriteHalf};
use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions};
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;

use super::{access, system};

static OPENSSH_AGENT: LazyLock<PathBuf> = LazyLock::new(|| r"\\.\pipe\openssh-ssh-agent".into());
/// A server has one free instance of its pipe at a time, and makes the next when that is taken.
const BUSY_PAUSE: Duration = Duration::from_millis(5);
const MOST_BUSY_TRIES: usize = 2000;

pub type LocalStream = NamedPipeClient;
pub type AcceptedStream = NamedPipeServer;

pub struct LocalListener {
    name: PathBuf,
    free: NamedPipeServer,
}

fn instance(name: &Path, is_first: bool) -> io::Result<NamedPipeServer> {
    let mut options = ServerOptions::new();
    options.first_pipe_instance(is_first).reject_remote_clients(true);
    system::create_pipe(&options, name, &access::for_this_account_alone()?)
}

impl LocalListener {
    /// Fails if another program has taken the name.
    pub fn bind(name: &Path) -> io::Result<Self> {
        Ok(Self { name: name.into(), free: instance(name, true)? })
    }

    pub async fn accept(&mut self) -> io::Result<(AcceptedStream, Option<i32>)> {
        let connected = self.free.connect().await;
        let taken = std::mem::replace(&mut self.free, instance(&self.name, false)?);
        connected?;
        let process = system::client_process(&taken).ok().map(u32::cast_signed);
        Ok((taken, process))
    }
}

/// A pipe goes with its process.
pub fn remove_socket(_name: &Path) {}

pub fn split(stream: AcceptedStream) -> (ReadHalf<AcceptedStream>, WriteHalf<AcceptedStream>) {
    tokio::io::split(stream)
}

fn is_pipe(name: &Path) -> bool {
    name.to_string_lossy().replace('/', r"\").to_lowercase().starts_with(r"\\.\pipe\")
}

fn is_busy(cause: &io::Error) -> bool {
    cause.raw_os_error() == Some(ERROR_PIPE_BUSY.cast_signed())
}

/// The same call would open a file, and the requests would then be written into it.
fn open(name: &Path) -> io::Result<LocalStream> {
    if is_pipe(name) { ClientOptions::new().open(name) } else { Err(ErrorKind::InvalidFilename.into()) }
}

async fn connect(name: &Path) -> io::Result<LocalStream> {
    for _ in 1..MOST_BUSY_TRIES {
        match open(name) {
            Err(cause) if is_busy(&cause) => tokio::time::sleep(BUSY_PAUSE).await,
            opened => return opened,
        }
    }
    open(name)
}

/// Any account can create a pipe of any name, so its owner is checked before anything is sent.
pub async fn connect_to_daemon(name: &Path) -> io::Result<LocalStream> {
    let pipe = connect(name).await?;
    if access::is_own_pipe(&pipe)? { Ok(pipe) } else { Err(ErrorKind::PermissionDenied.into()) }
}

pub async fn connect_to_agent(name: &Path) -> io::Result<LocalStream> {
    connect(name).await
}

pub fn is_listening(name: &Path) -> bool {
    open(name).err().is_none_or(|cause| is_busy(&cause))
}

/// Git Bash sets the variable to a socket that only its own programs can use.
pub fn own_agent() -> Option<PathBuf> {
    std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from).filter(|name| is_pipe(name))
}

pub fn system_agent() -> Option<&'static PathBuf> {
    Some(&OPENSSH_AGENT)
}
