//! Carrying connections from a port that listens, here or on a server, to where they are dialled.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fast_socks5::server::Socks5ServerProtocol;
use fast_socks5::{ReplyError, Socks5Command};
use futures::future::OptionFuture;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;

use crate::error::{Error, Result, fail};
use crate::ssh::{ByteStream, Forwarder, Pool, Target};
use crate::sync::Lock;

const MOST_STREAMS: usize = 1000;
const MAX_WAIT: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 32 << 10;

/// `None` stands for this machine.
#[derive(PartialEq)]
pub struct Route {
    pub listens_on: Option<Target>,
    pub address: SocketAddr,
    pub dials_from: Option<Target>,
    /// `None` when each client names its own, by SOCKS5.
    pub destination: Option<(String, u16)>,
}

#[derive(Clone, Default)]
pub struct Health {
    /// `None` until its first attempt has ended.
    pub state: Option<Result<()>>,
    pub open_streams: usize,
    /// Why the latest stream did not reach its destination.
    pub last_failure: Option<Error>,
}

struct Kept {
    health: watch::Receiver<Health>,
    supervisor: JoinHandle<()>,
}

#[derive(Default)]
pub struct Tunnels {
    kept: Mutex<HashMap<String, Kept>>,
    /// Held while one is made, closed or started again.
    pub changing: tokio::sync::Mutex<()>,
}

impl Tunnels {
    pub fn health(&self, name: &str) -> Option<watch::Receiver<Health>> {
        Some(self.kept.locked().get(name)?.health.clone())
    }

    pub fn names(&self) -> Vec<String> {
        self.kept.locked().keys().cloned().collect()
    }

    pub async fn start<F>(&self, name: &str, keep: impl FnOnce(watch::Sender<Health>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.stop(name).await;
        let (sender, health) = watch::channel(Health::default());
        self.kept.locked().insert(name.to_owned(), Kept { health, supervisor: tokio::spawn(keep(sender)) });
    }

    /// Its port here is free afterwards.
    pub async fn stop(&self, name: &str) {
        let Some(Kept { supervisor, .. }) = self.kept.locked().remove(name) else { return };
        supervisor.abort();
        drop(supervisor.await);
    }
}

enum Entrance {
    Here(TcpListener),
    There(Box<Forwarder>),
}

impl Entrance {
    async fn open(pool: &Pool, route: &Route) -> Result<Self> {
        let Some(target) = &route.listens_on else {
            let taken = |cause| fail!("listen_refused-here", address = route.address.to_string(), cause = &cause);
            return TcpListener::bind(route.address).await.map(Self::Here).map_err(taken);
        };
        let forwarder = pool.forwarder(target).await?;
        forwarder.listen(route.address.ip(), route.address.port()).await.map(|()| Self::There(forwarder.into()))
    }

    async fn accept(&self) -> Result<Box<dyn ByteStream>> {
        match self {
            Self::There(forwarder) => forwarder.accept().await,
            Self::Here(listener) => listener.accept().await.and_then(|(it, _)| prompt(it)).map_err(Error::internal),
        }
    }
}

fn prompt(socket: TcpStream) -> std::io::Result<Box<dyn ByteStream>> {
    socket.set_nodelay(true).map(|()| Box::new(socket) as _)
}

async fn dial(exit: Option<&Forwarder>, (host, port): (String, u16)) -> Result<Box<dyn ByteStream>> {
    if let Some(forwarder) = exit {
        return forwarder.connect(&host, port).await;
    }
    let address = format!("{host}:{port}");
    let dialled = timeout(MAX_WAIT, TcpStream::connect((host, port))).await;
    let dialled = dialled.map_err(|_| fail!("unreachable-timeout", address = &address, limit = MAX_WAIT))?;
    dialled.and_then(prompt).map_err(|cause| fail!("unreachable", address = address, cause = &cause))
}

/// The client's stream, and the one to where it asked to go.
async fn socks(client: Box<dyn ByteStream>, exit: Option<&Forwarder>) -> Result<[Box<dyn ByteStream>; 2]> {
    let garbled = |cause: fast_socks5::server::SocksServerError| fail!("bad_socks", cause = cause.to_string());
    let greet = async { Socks5ServerProtocol::accept_no_auth(client).await?.read_command().await };
    let greeted = timeout(MAX_WAIT, greet).await.map_err(|late| fail!("bad_socks", cause = late.to_string()))?;
    let (client, command, destination) = greeted.map_err(garbled)?;
    let dialled = match command {
        Socks5Command::TCPConnect => dial(exit, destination.into_string_and_port()).await,
        other => Err(fail!("bad_socks", cause = format!("{other:?}"))),
    };
    match dialled {
        Ok(far) => Ok([client.reply_success((IpAddr::from([0; 4]), 0).into()).await.map_err(garbled)?, far]),
        Err(error) => client.reply_error(&ReplyError::HostUnreachable).await.map_err(garbled).and(Err(error)),
    }
}

async fn relay(
    client: Box<dyn ByteStream>,
    exit: Option<Arc<Forwarder>>,
    destination: Option<(String, u16)>,
    health: watch::Sender<Health>,
) {
    let joined = match destination {
        Some(destination) => dial(exit.as_deref(), destination).await.map(|far| [client, far]),
        None => socks(client, exit.as_deref()).await,
    };
    health.send_modify(|health| health.last_failure = joined.as_ref().err().cloned());
    if let Ok([mut near, mut far]) = joined {
        drop(tokio::io::copy_bidirectional_with_sizes(&mut near, &mut far, BUFFER_BYTES, BUFFER_BYTES).await);
    }
}

/// Until it breaks, or `admit` refuses a connection.
pub async fn carry<F: Future<Output = Result<()>>>(
    pool: &Pool,
    route: &Route,
    health: &watch::Sender<Health>,
    admit: impl Fn() -> F,
) -> Result<std::convert::Infallible> {
    let exit = OptionFuture::from(route.dials_from.as_ref().map(|target| pool.forwarder(target))).await;
    let exit = exit.transpose()?.map(Arc::new);
    let entrance = Entrance::open(pool, route).await?;
    let mut streams = JoinSet::new();
    loop {
        health.send_modify(|health| (health.state, health.open_streams) = (Some(Ok(())), streams.len()));
        tokio::select! {
            client = entrance.accept(), if streams.len() < MOST_STREAMS => {
                let client = admit().await.and(client)?;
                streams.spawn(relay(client, exit.clone(), route.destination.clone(), health.clone()));
            }
            Some(unasked) = OptionFuture::from(exit.as_ref().map(|exit| exit.accept())) => drop(unasked?),
            Some(_) = streams.join_next() => {}
        }
    }
}
