//! Local sockets: the daemon's, and an ssh-agent's.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};

pub type LocalStream = UnixStream;
pub type AcceptedStream = UnixStream;

pub struct LocalListener(UnixListener);

impl LocalListener {
    /// For this account alone, in place of any socket that a dead process left.
    pub fn bind(socket: &Path) -> io::Result<Self> {
        remove_socket(socket);
        let listener = UnixListener::bind(socket)?;
        std::fs::set_permissions(socket, Permissions::from_mode(0o600))?;
        Ok(Self(listener))
    }

    /// The next client of this account, with its process id.
    pub async fn accept(&mut self) -> io::Result<(AcceptedStream, Option<i32>)> {
        loop {
            let (stream, _) = self.0.accept().await?;
            if let Ok(peer) = stream.peer_cred()
                && peer.uid() == rustix::process::geteuid().as_raw()
            {
                return Ok((stream, peer.pid()));
            }
        }
    }
}

pub fn remove_socket(socket: &Path) {
    drop(std::fs::remove_file(socket));
}

pub fn split(stream: AcceptedStream) -> (OwnedReadHalf, OwnedWriteHalf) {
    stream.into_split()
}

/// Its socket is in a private folder, so whoever listens there is of this account.
pub async fn connect_to_daemon(socket: &Path) -> io::Result<LocalStream> {
    UnixStream::connect(socket).await
}

pub async fn connect_to_agent(socket: &Path) -> io::Result<LocalStream> {
    UnixStream::connect(socket).await
}

pub fn is_listening(socket: &Path) -> bool {
    std::os::unix::net::UnixStream::connect(socket).is_ok()
}

/// The ssh-agent of this process's session.
pub fn own_agent() -> Option<PathBuf> {
    std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from)
}

/// The one that macOS starts at login. A desktop client does not pass its variable on.
pub fn system_agent() -> Option<&'static PathBuf> {
    static OF_LAUNCHD: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let answer = Command::new("/bin/launchctl").args(["getenv", "SSH_AUTH_SOCK"]).output().ok()?;
        Some(PathBuf::from(String::from_utf8_lossy(&answer.stdout).trim())).filter(|socket| socket.exists())
    });
    if cfg!(target_os = "macos") { OF_LAUNCHD.as_ref() } else { None }
}
