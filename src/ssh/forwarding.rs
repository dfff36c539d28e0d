//! A connection that carries TCP streams, in either direction.

use std::net::IpAddr;
use std::sync::Arc;

use russh::client::{ChannelOpenHandle, Msg};
use tokio::time::timeout;

use super::dial::{self, Link};
use super::transport::ByteStream;
use crate::error::{Result, fail};
use crate::model::server::Server;

/// A stream that the server offers, and that is refused unless it is taken.
pub(super) type Arrival = Box<(russh::Channel<Msg>, ChannelOpenHandle)>;

/// It shares nothing with jobs, so a stream that nobody reads holds none of them up.
pub struct Forwarder {
    pub(super) link: Link,
    pub(super) server: Arc<Server>,
}

impl Forwarder {
    /// From the server.
    pub async fn connect(&self, host: &str, port: u16) -> Result<Box<dyn ByteStream>> {
        let server = &self.server;
        let address = format!("{host}:{port}");
        let open = self.link.handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0);
        match timeout(server.connect_timeout, open).await {
            Ok(Ok(channel)) => Ok(Box::new(channel.into_stream())),
            Ok(Err(russh::Error::ChannelOpenFailure(reason))) => {
                Err(fail!("unreachable-jump", address = address, jump = &server.alias, cause = format!("{reason:?}")))
            }
            Ok(Err(cause)) => Err(dial::explain(server, &cause)),
            Err(_) => Err(fail!("unreachable-timeout", address = address, limit = server.connect_timeout)),
        }
    }

    /// On the server.
    pub async fn listen(&self, address: IpAddr, port: u16) -> Result<()> {
        match self.link.handle.tcpip_forward(address.to_string(), port.into()).await {
            Ok(_) => Ok(()),
            Err(russh::Error::RequestDenied) => Err(fail!("listen_refused", port = port, alias = &self.server.alias)),
            Err(cause) => Err(dial::explain(&self.server, &cause)),
        }
    }

    /// Fails once the connection has ended.
    pub async fn accept(&self) -> Result<Box<dyn ByteStream>> {
        let arrival = self.link.arrivals.lock().await.recv().await;
        let (channel, consent) = *arrival.ok_or_else(|| fail!("unreachable-lost", address = self.server.address()))?;
        consent.accept().await;
        Ok(Box::new(channel.into_stream()))
    }
}
