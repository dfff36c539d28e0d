//! One connection, from the first byte to the login.

use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use russh::client::{self, Handle};
use russh::keys::PublicKeyOrCertificate;
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::agent_forwarding::ForwardedAgent;
use super::forwarding::Arrival;
use super::remarks::Remarks;
use super::transport::{self, AbortableStream, ByteStream};
use super::{ConnectionKind, HostKey, Target, algorithms, identities, login, shared_keys, trust};
use crate::error::{Case, Error, Result, fail};
use crate::model::server::{Server, Via};
use crate::store::Cluster;
use crate::sync::blocking;

/// Leaves time to touch a hardware key or to unlock a password manager.
const LOGIN_TIME: Duration = Duration::from_secs(90);
const LONGEST_LAST_WORDS: usize = 500;
const BACKLOG: usize = 512;

pub struct Link {
    pub handle: Handle<ConnectionHandler>,
    pub severed: CancellationToken,
    pub host_key: Option<HostKey>,
    /// It closes with the connection.
    pub(super) arrivals: Mutex<mpsc::Receiver<Arrival>>,
    pub(super) remarks: Remarks,
    pub(super) last_words: Arc<OnceLock<String>>,
    pub(super) is_openssh: bool,
    /// Set after the login, if the server may use the ssh-agent.
    pub(super) forwarded_agent: Arc<OnceLock<ForwardedAgent>>,
    _sever_when_dropped: DropGuard,
    _jump: Option<Box<dyn Any + Send + Sync>>,
}

/// A stream through a jump host, and what keeps that host's connection open.
pub type Tunnel = (Box<dyn ByteStream>, Box<dyn Any + Send + Sync>);

/// Takes what the server sends unasked. It also checks the host key, which russh asks for before it sends any credential.
pub struct ConnectionHandler {
    server: Arc<Server>,
    check: KeyCheck,
    cluster: Option<Arc<Cluster>>,
    shown: Arc<OnceLock<HostKey>>,
    is_openssh: Arc<OnceLock<bool>>,
    arrivals: mpsc::Sender<Arrival>,
    remarks: mpsc::Sender<String>,
    last_words: Arc<OnceLock<String>>,
    forwarded_agent: Arc<OnceLock<ForwardedAgent>>,
}

#[derive(Clone)]
pub enum KeyCheck {
    Usual,
    /// The operator has checked this fingerprint.
    Vouched(String),
    /// Only to learn the key: no login follows.
    None,
}

#[derive(Debug)]
pub enum Refusal {
    Protocol(russh::Error),
    Trust(Error),
}

impl From<russh::Error> for Refusal {
    fn from(cause: russh::Error) -> Self {
        Self::Protocol(cause)
    }
}

impl client::Handler for ConnectionHandler {
    type Error = Refusal;

    async fn server_channel_open_forwarded_tcpip(
        &mut self,
        channel: russh::Channel<client::Msg>,
        _: &str,
        _: u32,
        _: &str,
        _: u32,
        consent: client::ChannelOpenHandle,
        _: &mut client::Session,
    ) -> Result<(), Refusal> {
        drop(self.arrivals.try_send(Box::new((channel, consent))));
        Ok(())
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: russh::Channel<client::Msg>,
        consent: client::ChannelOpenHandle,
        _: &mut client::Session,
    ) -> Result<(), Refusal> {
        if let Some(agent) = self.forwarded_agent.get() {
            tokio::spawn(agent.clone().serve(channel, consent));
        }
        Ok(())
    }

    async fn kex_done(
        &mut self,
        _: Option<&[u8]>,
        _: &russh::Names,
        session: &mut client::Session,
    ) -> Result<(), Refusal> {
        self.is_openssh.get_or_init(|| session.remote_sshid().starts_with(b"SSH-2.0-OpenSSH_"));
        Ok(())
    }

    async fn auth_banner(&mut self, banner: &str, _: &mut client::Session) -> Result<(), Refusal> {
        drop(self.remarks.try_send(banner.to_owned()));
        Ok(())
    }

    async fn disconnected(&mut self, reason: client::DisconnectReason<Refusal>) -> Result<(), Refusal> {
        match reason {
            client::DisconnectReason::ReceivedDisconnect(said) => {
                if !said.message.trim().is_empty() {
                    drop(self.last_words.set(crate::i18n::shorten(said.message.trim(), LONGEST_LAST_WORDS)));
                }
                drop(self.remarks.try_send(said.message));
            }
            client::DisconnectReason::Error(cause) => return Err(cause),
        }
        Ok(())
    }

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Refusal> {
        let shown = match shown {
            PublicKeyOrCertificate::PublicKey { key, hash_alg } => {
                PublicKeyOrCertificate::PublicKey { key: key.clone(), hash_alg: *hash_alg }
            }
            PublicKeyOrCertificate::Certificate(certificate) => {
                PublicKeyOrCertificate::Certificate(certificate.clone())
            }
        };
        drop(self.shown.set(HostKey(trust::parts(&shown).0.clone())));
        let (server, vouched) = match std::mem::replace(&mut self.check, KeyCheck::Usual) {
            KeyCheck::Usual => (self.server.clone(), None),
            KeyCheck::Vouched(fingerprint) => (self.server.clone(), Some(fingerprint)),
            KeyCheck::None => return Ok(true),
        };
        let cluster = self.cluster.clone();
        let check = move || trust::check(&server, &shown, vouched.as_deref(), cluster.as_deref());
        blocking(check).await.map(|()| true).map_err(Refusal::Trust)
    }
}

fn config(server: &Server, connection_kind: ConnectionKind) -> Result<Arc<client::Config>> {
    let mut config = client::Config::default();
    config.preferred = algorithms::preferred(server, &trust::expected_entries(server)?)?;
    config.keepalive_interval = Some(server.keepalive);
    config.keepalive_max = 2;
    // The window is also what an unread channel can hold in memory. SFTP bounds that by its own requests.
    config.window_size = if connection_kind == ConnectionKind::Bulk { 64 << 20 } else { 2 << 20 };
    Ok(Arc::new(config))
}

/// Goes as far as the host key, and sends no credential.
pub async fn greet(
    server: &Arc<Server>,
    connection_kind: ConnectionKind,
    tunnel: Option<Tunnel>,
    check: KeyCheck,
    cluster: Option<&Arc<Cluster>>,
) -> Result<Link> {
    let config = blocking({
        let server = server.clone();
        let cluster = cluster.filter(|_| matches!(check, KeyCheck::Usual)).cloned();
        move || {
            cluster.map_or(Ok(()), |cluster| shared_keys::synchronise(&cluster, &server))?;
            config(&server, connection_kind)
        }
    })
    .await?;
    let severed = CancellationToken::new();
    let deadline = Instant::now() + server.connect_timeout;
    let guard = severed.clone().drop_guard();
    let (stream, jump, complaint): (Box<dyn ByteStream>, _, _) = match (tunnel, &server.via) {
        (Some((stream, jump)), _) => (stream, Some(jump), None),
        (None, Via::Command(command)) => {
            let (stream, complaint) = transport::proxy(command, severed.clone())?;
            (stream, None, Some(complaint))
        }
        (None, _) => {
            let late = |_| fail!("unreachable-timeout", address = server.address(), limit = server.connect_timeout);
            (Box::new(timeout_at(deadline, transport::socket(server)).await.map_err(late)??), None, None)
        }
    };
    let shown = Arc::<OnceLock<_>>::default();
    let (sender, arrivals) = mpsc::channel(BACKLOG);
    let (speaker, mut remarks) = Remarks::channel();
    let forwarded_agent = Arc::<OnceLock<_>>::default();
    let last_words = Arc::<OnceLock<_>>::default();
    let is_openssh = Arc::<OnceLock<_>>::default();
    let gate = ConnectionHandler {
        is_openssh: is_openssh.clone(),
        last_words: last_words.clone(),
        server: server.clone(),
        check,
        cluster: cluster.cloned(),
        shown: shown.clone(),
        arrivals: sender,
        remarks: speaker,
        forwarded_agent: forwarded_agent.clone(),
    };
    // A command is guarded by its claim on the server. A file has no such guard.
    let lease = cluster.filter(|_| connection_kind == ConnectionKind::Bulk).map(|cluster| cluster.lease.clone());
    let stream = AbortableStream::new(stream, severed.clone(), lease);
    let greeted = timeout_at(deadline, client::connect_stream(config, stream, gate)).await;
    match greeted
        .map_err(|_| fail!("unreachable-silent", address = server.address(), limit = server.connect_timeout))?
    {
        Ok(handle) => Ok(Link {
            handle,
            severed,
            host_key: shown.get().cloned(),
            is_openssh: is_openssh.get() == Some(&true),
            arrivals: arrivals.into(),
            remarks,
            last_words,
            forwarded_agent,
            _sever_when_dropped: guard,
            _jump: jump,
        }),
        Err(Refusal::Trust(error)) => Err(error),
        Err(Refusal::Protocol(_)) if let Some(said) = remarks.take_last().await => {
            Err(fail!("unreachable-said", address = server.address(), said = said))
        }
        Err(Refusal::Protocol(cause)) => match (explain(server, &cause), complaint) {
            (error, Some(complaint)) if was_reset(&error) => match timeout(Duration::from_secs(1), complaint).await {
                Ok(Ok(said)) => Err(fail!("unreachable-proxy", cause = said)),
                _ => Err(error),
            },
            (error, _) => Err(error),
        },
    }
}

pub async fn connect(
    target: &Target,
    connection_kind: ConnectionKind,
    tunnel: Option<Tunnel>,
    cluster: Option<&Arc<Cluster>>,
) -> Result<Link> {
    tracing::debug!(alias = target.server.alias, address = target.server.address(), "connecting");
    let mut link = greet(&target.server, connection_kind, tunnel, KeyCheck::Usual, cluster).await?;
    let late = |_| fail!("unreachable-login", address = target.server.address(), limit = LOGIN_TIME);
    timeout(LOGIN_TIME, login::log_in(&mut link, target)).await.map_err(late)??;
    tracing::debug!(alias = target.server.alias, user = target.server.user, "logged in");
    if let Ok((socket, _)) = identities::agent_socket(target)
        && target.server.forward_agent
    {
        let binding = link.handle.agent_session_binding().cloned();
        drop(link.forwarded_agent.set(ForwardedAgent { socket: socket.clone(), binding }));
    }
    Ok(link)
}

/// What sshd does past MaxStartups, and while it restarts.
pub fn was_reset(error: &Error) -> bool {
    error.is(Case::ConnectionReset)
}

pub fn explain(server: &Server, cause: &russh::Error) -> Error {
    use russh::Error::{Disconnect, HUP, IO, NoCommonAlgo, RecvError, SendError, Version};
    match cause {
        NoCommonAlgo { theirs, .. } => {
            fail!("handshake-algorithms", address = server.address(), theirs = theirs.clone())
        }
        Version => fail!("handshake-not_ssh", address = server.address()),
        IO(_) | Disconnect | HUP | SendError | RecvError => fail!("unreachable-reset", address = server.address()),
        other => fail!("handshake", address = server.address(), cause = other.to_string()),
    }
}
