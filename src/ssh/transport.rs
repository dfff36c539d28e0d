//! The bytes under a connection: a socket or a proxy command, which can be cut at any moment.

use std::io;
use std::pin::Pin;
use std::process::Stdio;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::error::{Result, fail};
use crate::model::server::{Family, Server};
use crate::store::Lease;

pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

pub async fn socket(server: &Server) -> Result<TcpStream> {
    let unknown = |cause: String| fail!("unreachable-name", host = &server.host, cause = cause);
    let found = tokio::net::lookup_host((server.host.as_str(), server.port))
        .await
        .map_err(|cause| unknown(cause.to_string()))?;
    let addresses: Vec<_> = found
        .filter(|address| server.family == Family::Any || address.is_ipv4() == (server.family == Family::V4))
        .collect();
    if addresses.is_empty() {
        return Err(unknown("AddressFamily".into()));
    }
    // Staggered, so that an address that never answers does not use up the whole timeout.
    let attempts = (0u32..).zip(addresses).map(|(turn, address)| {
        Box::pin(async move {
            if turn > 0 {
                tokio::time::sleep(std::time::Duration::from_millis(250) * turn).await;
            }
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true).map(|()| socket)
        })
    });
    let connected = futures::future::select_ok(attempts).await;
    Ok(connected.map_err(|cause| fail!("unreachable", address = server.address(), cause = &cause))?.0)
}

/// Also gives the start of what the command writes to stderr, once it has ended.
pub fn proxy(command: &str, severed: CancellationToken) -> Result<(Box<dyn ByteStream>, JoinHandle<String>)> {
    let mut shell = crate::platform::proxy_command(command);
    shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = shell.kill_on_drop(true).spawn().map_err(|cause| fail!("unreachable-proxy", cause = &cause))?;
    let (Some(input), Some(output), Some(mut errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(crate::error::Error::internal("proxy command without pipes"));
    };
    let complaint = tokio::spawn(async move {
        let mut said = Vec::new();
        let listen = async {
            (&mut errors).take(2000).read_to_end(&mut said).await?;
            tokio::io::copy(&mut errors, &mut tokio::io::sink()).await?;
            child.wait().await
        };
        let status = severed.run_until_cancelled(listen).await.and_then(Result::ok);
        format!(
            "{} ({})",
            String::from_utf8_lossy(&said).trim(),
            status.map(|status| status.to_string()).unwrap_or_default()
        )
    });
    Ok((Box::new(tokio::io::join(output, input)), complaint))
}

/// russh has no way to abandon a connection whose peer has gone silent; failing its stream is one.
pub struct AbortableStream {
    stream: Box<dyn ByteStream>,
    severed: Pin<Box<WaitForCancellationFutureOwned>>,
    /// With its term. Once it has lapsed, another node may have the work, so what is still unsent must not leave.
    lease: Option<(u64, Arc<Lease>)>,
}

impl AbortableStream {
    pub fn new(stream: Box<dyn ByteStream>, severed: CancellationToken, lease: Option<Arc<Lease>>) -> Self {
        Self { stream, severed: Box::pin(severed.cancelled_owned()), lease: lease.map(|lease| (lease.term(), lease)) }
    }

    fn unless_aborted<T>(&mut self, context: &mut Context, progress: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        match progress {
            Poll::Pending => self.severed.as_mut().poll(context).map(|()| Err(io::ErrorKind::ConnectionAborted.into())),
            ready => ready,
        }
    }
}

impl AsyncRead for AbortableStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let progress = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.unless_aborted(context, progress)
    }
}

impl AsyncWrite for AbortableStream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.lease.as_ref().is_some_and(|(term, lease)| !lease.is_valid_in(*term)) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        let progress = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.unless_aborted(context, progress)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let progress = Pin::new(&mut self.stream).poll_flush(context);
        self.unless_aborted(context, progress)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        // On an error here, russh would not pass on why the server has closed.
        let progress = Pin::new(&mut self.stream).poll_shutdown(context).map(|_| Ok(()));
        self.unless_aborted(context, progress)
    }
}
