//! Connections that are kept and shared, within what each server allows.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::dial::{self, KeyCheck, Link, Tunnel};
use super::session::grants_terminal;
use super::{Forwarder, HostKey, Request, Session, Target};
use crate::error::{Error, Result, fail};
use crate::i18n::msg;
use crate::model::job::back_off;
use crate::model::server::{Server, Via};
use crate::platform;
use crate::store::Cluster;
use crate::sync::{Counted, Gauge, Lock};

/// sshd's default MaxSessions. A lower one is learnt from a refusal.
const MOST_SESSIONS: usize = 10;
/// Below sshd's default MaxStartups.
const MOST_HANDSHAKES: usize = 8;
const REDIALS: usize = 6;
const KEEP_LAST: Duration = Duration::from_secs(300);
const KEEP_EXTRA: Duration = Duration::from_secs(2);
const MOST_KEPT: u64 = 1280;
const DESCRIPTORS_FOR_EACH_KEPT: u64 = 8;
/// Lets what was last sent leave.
pub const KEEP_IN_A_CROWD: Duration = Duration::from_millis(100);
const MAX_WAIT: Duration = Duration::from_secs(3);

/// Transfers have their own connections, so that a command never queues behind their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConnectionKind {
    Command,
    Bulk,
}

#[derive(Default)]
pub struct Pool {
    sites: Mutex<HashMap<(Target, ConnectionKind), Arc<ServerConnections>>>,
    handshakes: Arc<Mutex<HashMap<String, Arc<Semaphore>>>>,
    open_connections: Gauge,
    cluster: Option<Arc<Cluster>>,
}

#[derive(Default)]
struct ServerConnections {
    connections: Mutex<Vec<Arc<Connection>>>,
    /// Held while dialling. Those who waited for a dial that failed share its error.
    dialling: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

pub struct Connection {
    link: Link,
    connections_to: Weak<ServerConnections>,
    among_open: Counted,
    sessions: AtomicUsize,
    most_sessions: AtomicUsize,
    users: AtomicUsize,
    leases_given: AtomicUsize,
    /// A later login has taken its place, so it gets no new work.
    is_retired: AtomicBool,
    round_trip: Mutex<Option<Duration>>,
}

/// Keeps a connection open, and perhaps one of its session slots taken.
pub struct Lease {
    pub connection: Arc<Connection>,
    slots: usize,
}

impl Connection {
    pub fn is_closed(&self) -> bool {
        self.link.severed.is_cancelled() || self.link.handle.is_closed()
    }

    /// So many are open that an idle one would take descriptors or memory that running jobs need.
    pub fn is_one_too_many(&self) -> bool {
        let descriptors = platform::descriptor_limit();
        self.among_open.total() as u64 >= (descriptors / DESCRIPTORS_FOR_EACH_KEPT).min(MOST_KEPT)
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(SeqCst)
    }

    /// By its own account. Its SFTP server may be another program.
    pub fn is_openssh(&self) -> bool {
        self.link.is_openssh
    }

    pub fn host_key(&self) -> Option<&HostKey> {
        self.link.host_key.as_ref()
    }

    /// The error for its end, with whatever the server said as it closed.
    pub fn lost(&self, server: &Server) -> Error {
        match self.link.last_words.get() {
            Some(said) => fail!("unreachable-said", address = server.address(), said = said),
            None => fail!("unreachable-lost", address = server.address()),
        }
    }

    pub fn abort(&self) {
        self.link.severed.cancel();
    }

    /// The shortest that was seen.
    pub fn round_trip(&self) -> Duration {
        self.round_trip.locked().unwrap_or_default()
    }

    pub(super) fn note_round_trip(&self, taken: Duration) {
        let mut shortest = self.round_trip.locked();
        *shortest = Some(shortest.map_or(taken, |shortest| shortest.min(taken)));
    }

    /// How long a prompt answer may take before the connection counts as stalled.
    pub fn max_wait(&self) -> Duration {
        MAX_WAIT + self.round_trip() * 4
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.connection.sessions.fetch_sub(self.slots, SeqCst);
        if self.connection.users.fetch_sub(1, SeqCst) == 1
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(close_when_idle(Arc::downgrade(&self.connection), self.connection.leases_given.load(SeqCst)));
        }
    }
}

async fn close_when_idle(connection: Weak<Connection>, leases_given: usize) -> Option<()> {
    let is_crowded = connection.upgrade()?.is_one_too_many();
    for (wait, may_be_last) in
        [if is_crowded { (KEEP_IN_A_CROWD, true) } else { (KEEP_EXTRA, false) }, (KEEP_LAST, true)]
    {
        sleep(wait).await;
        let connection = connection.upgrade()?;
        let connections_to = connection.connections_to.upgrade()?;
        let mut connections = connections_to.connections.locked();
        connections.retain(|other| !other.is_closed());
        if connection.leases_given.load(SeqCst) != leases_given {
            return None;
        }
        if may_be_last || connections.len() > 1 {
            connections.retain(|other| !Arc::ptr_eq(other, &connection));
        }
    }
    None
}

impl ServerConnections {
    fn lease(&self, slots: usize) -> Option<Lease> {
        let mut connections = self.connections.locked();
        connections.retain(|connection| !connection.is_closed());
        let has_capacity = |connection: &&Arc<Connection>| {
            connection.sessions.load(SeqCst) + slots <= connection.most_sessions.load(SeqCst)
        };
        let connection = connections.iter().find(has_capacity)?.clone();
        connection.sessions.fetch_add(slots, SeqCst);
        connection.users.fetch_add(1, SeqCst);
        connection.leases_given.fetch_add(1, SeqCst);
        Some(Lease { connection, slots })
    }
}

impl Pool {
    pub fn new(cluster: Option<Arc<Cluster>>) -> Self {
        Self { cluster, ..Self::default() }
    }

    /// A pool that logs in afresh, within the same limits. Its connections close with it.
    pub fn without_connections(&self) -> Self {
        Self {
            handshakes: self.handshakes.clone(),
            open_connections: self.open_connections.clone(),
            ..Self::new(self.cluster.clone())
        }
    }

    fn connections_to(&self, target: &Target, connection_kind: ConnectionKind) -> Arc<ServerConnections> {
        self.sites.locked().entry((target.clone(), connection_kind)).or_default().clone()
    }

    fn lease<'a>(
        &'a self,
        target: &'a Target,
        connection_kind: ConnectionKind,
        slots: usize,
    ) -> BoxFuture<'a, Result<Lease>> {
        async move {
            let connections_to = self.connections_to(target, connection_kind);
            let asked_at = Instant::now();
            if let Some(lease) = connections_to.lease(slots) {
                return Ok(lease);
            }
            let mut last_failure = connections_to.dialling.lock().await;
            if let Some(lease) = connections_to.lease(slots) {
                return Ok(lease);
            }
            if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| *at >= asked_at) {
                return Err(error.clone());
            }
            let link = self
                .dial(target, connection_kind)
                .await
                .inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())))?;
            Ok(self.keep(&connections_to, link, slots))
        }
        .boxed()
    }

    fn keep(&self, connections_to: &Arc<ServerConnections>, link: Link, slots: usize) -> Lease {
        let mut connections = connections_to.connections.locked();
        let most = connections.iter().map(|other| other.most_sessions.load(SeqCst)).max().unwrap_or(MOST_SESSIONS);
        let connection = Arc::new(Connection {
            link,
            connections_to: Arc::downgrade(connections_to),
            among_open: self.open_connections.add_one(),
            sessions: slots.into(),
            most_sessions: most.into(),
            users: 1.into(),
            leases_given: 0.into(),
            is_retired: false.into(),
            round_trip: Mutex::default(),
        });
        connections.push(connection.clone());
        Lease { connection, slots }
    }

    /// If a new login works, it replaces the server's earlier ones, which only finish what they carry.
    pub async fn log_in_afresh(&self, target: &Target) -> Result<()> {
        let connections_to = self.connections_to(target, ConnectionKind::Command);
        let _dialling = connections_to.dialling.lock().await;
        let link = Box::pin(self.dial(target, ConnectionKind::Command)).await?;
        for ((known, _), earlier) in self.sites.locked().iter() {
            if known.server.alias == target.server.alias {
                for connection in earlier.connections.locked().drain(..) {
                    connection.is_retired.store(true, SeqCst);
                }
            }
        }
        drop(self.keep(&connections_to, link, 0));
        Ok(())
    }

    async fn dial(&self, target: &Target, connection_kind: ConnectionKind) -> Result<Link> {
        let new_gate = || Arc::new(Semaphore::new(MOST_HANDSHAKES));
        let gate = self.handshakes.locked().entry(target.server.address()).or_insert_with(new_gate).clone();
        let mut resets = 0;
        loop {
            let tunnel = self.tunnel(target, connection_kind).await?;
            let turn = gate.acquire().await;
            match dial::connect(target, connection_kind, tunnel, self.cluster.as_ref()).await {
                Err(error) if dial::was_reset(&error) && resets < REDIALS => drop(turn),
                connected => return connected,
            }
            sleep(back_off(resets, Duration::from_millis(50), Duration::from_secs(1))).await;
            resets += 1;
        }
    }

    async fn tunnel(&self, target: &Target, connection_kind: ConnectionKind) -> Result<Option<Tunnel>> {
        let (server, Via::Jump(jump)) = (&target.server, &target.server.via) else { return Ok(None) };
        let place = || msg!("place-jump", alias = &jump.alias);
        let through = Target { server: jump.clone(), ..target.clone() };
        let mut failure = fail!("unreachable-timeout", address = server.address(), limit = server.connect_timeout);
        // The kept connection may have died unnoticed.
        for _ in 0..2 {
            let lease = self
                .lease(&through, connection_kind, 0)
                .await
                .map_err(|error| if error.is_wrapped() { error } else { error.within(place()) })?;
            let open = lease.connection.link.handle.channel_open_direct_tcpip(
                &server.host,
                server.port.into(),
                "127.0.0.1",
                0,
            );
            match timeout(server.connect_timeout, open).await {
                Ok(Ok(channel)) => return Ok(Some((Box::new(channel.into_stream()), Box::new(lease)))),
                Ok(Err(russh::Error::ChannelOpenFailure(reason))) => {
                    return Err(fail!(
                        "unreachable-jump",
                        address = server.address(),
                        jump = &jump.alias,
                        cause = format!("{reason:?}")
                    ));
                }
                Ok(Err(cause)) => failure = dial::explain(jump, &cause),
                Err(_) => break,
            }
            lease.connection.abort();
        }
        Err(failure.within(place()))
    }

    pub async fn forwarder(&self, target: &Target) -> Result<Forwarder> {
        Ok(Forwarder {
            link: Box::pin(self.dial(target, ConnectionKind::Command)).await?,
            server: target.server.clone(),
        })
    }

    /// For a session whose connection has just gone, with whatever the server said as it closed.
    pub fn lost(&self, target: &Target) -> Error {
        let kept = [ConnectionKind::Command, ConnectionKind::Bulk].map(|kind| self.connections_to(target, kind));
        let mut connections = kept.iter().flat_map(|kept| kept.connections.locked().clone());
        match connections.find(|connection| connection.link.last_words.get().is_some()) {
            Some(connection) => connection.lost(&target.server),
            None => fail!("unreachable-lost", address = target.server.address()),
        }
    }

    /// For each open connection, its server and how many sessions it carries.
    pub fn open_sessions(&self) -> Vec<(String, usize)> {
        let mut all = Vec::new();
        for ((target, _), connections_to) in self.sites.locked().iter() {
            let connections = connections_to.connections.locked();
            let open = connections.iter().filter(|connection| !connection.is_closed());
            all.extend(open.map(|connection| (target.server.alias.clone(), connection.sessions.load(SeqCst))));
        }
        all
    }

    /// Logs in, unless a connection is open.
    pub async fn reach(&self, target: &Target, connection_kind: ConnectionKind) -> Result<Option<HostKey>> {
        Ok(self.lease(target, connection_kind, 0).await?.connection.link.host_key.clone())
    }

    /// The key that the server shows, which is neither checked nor recorded.
    pub async fn scan(&self, target: &Target) -> Result<HostKey> {
        let tunnel = self.tunnel(target, ConnectionKind::Command).await?;
        let mut server = Server::clone(&target.server);
        // So that it chooses the type of key that it shows to a stranger.
        (server.trust.user_files, server.trust.global_files, server.algorithms.host_keys) = Default::default();
        let link = dial::greet(&Arc::new(server), ConnectionKind::Command, tunnel, KeyCheck::None, None).await?;
        link.host_key.clone().ok_or_else(|| Error::internal("host key"))
    }

    pub async fn session(&self, target: &Target, connection_kind: ConnectionKind, request: Request) -> Result<Session> {
        let mut failures = 0;
        let server = &target.server;
        loop {
            let lease = self.lease(target, connection_kind, 1).await?;
            match open(lease, server, request.clone()).await {
                Ok(Some(session)) => return Ok(session),
                Ok(None) => {}
                Err(error) if failures == 2 => return Err(error),
                Err(_) => failures += 1,
            }
        }
    }

    /// A further session, where a connection that is already open can take it.
    pub async fn spare_session(
        &self,
        target: &Target,
        connection_kind: ConnectionKind,
        request: Request,
    ) -> Option<Session> {
        open(self.connections_to(target, connection_kind).lease(1)?, &target.server, request).await.ok()?
    }

    /// Replaces the known keys of the server by the one that it shows, if that has this fingerprint.
    pub async fn trust(&self, target: &Target, fingerprint: &str) -> Result<()> {
        let tunnel = self.tunnel(target, ConnectionKind::Command).await?;
        let check = KeyCheck::Vouched(fingerprint.to_owned());
        dial::greet(&target.server, ConnectionKind::Command, tunnel, check, self.cluster.as_ref()).await.map(drop)
    }
}

/// `None` when the connection turns out to be full.
async fn open(lease: Lease, server: &Server, request: Request) -> Result<Option<Session>> {
    let connection = lease.connection.clone();
    // sshd frees a slot a moment after the client sees its session close.
    for pause in [0, 5, 50] {
        if pause > 0 {
            sleep(Duration::from_millis(pause)).await;
        }
        let asked_at = Instant::now();
        // A first session can be slow: sshd is still setting the login up.
        let limit = if connection.round_trip.locked().is_some() { connection.max_wait() } else { MAX_WAIT * 10 }
            .max(server.connect_timeout);
        match timeout(limit, connection.link.handle.channel_open_session()).await {
            Ok(Ok(mut channel)) => {
                connection.note_round_trip(asked_at.elapsed());
                if connection.link.forwarded_agent.get().is_some() && matches!(request, Request::Command { .. }) {
                    drop(channel.agent_forward(false).await);
                }
                if matches!(request, Request::Command { terminal: true, .. } | Request::Shell) {
                    let granted = timeout(limit, grants_terminal(&mut channel)).await.ok().flatten();
                    if granted != Some(true) {
                        drop(channel.close().await);
                        let lost = connection.lost(server);
                        return Err(granted.map_or(lost, |_| fail!("no_shell-refused", alias = &server.alias)));
                    }
                }
                return Ok(Some(Session::start(channel, lease, request)));
            }
            Ok(Err(russh::Error::ChannelOpenFailure(_))) => {}
            _ => {
                connection.abort();
                return Err(connection.lost(server));
            }
        }
    }
    drop(lease);
    match connection.sessions.load(SeqCst) {
        0 => {
            // Slots that commands left behind still hold are freed with the connection.
            if connection.users.load(SeqCst) == 0 {
                connection.abort();
            }
            Err(fail!("session_refused", address = server.address()))
        }
        open => {
            connection.most_sessions.fetch_min(open, SeqCst);
            Ok(None)
        }
    }
}
