//! One channel that runs a command or SFTP.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use russh::client::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf, Sig};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::pool::{Connection, Lease};
use crate::model::stream::Stream;

/// Small messages that wait together leave in one packet.
const PACKET_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub enum Request {
    Command {
        line: String,
        terminal: bool,
    },
    Sftp,
    /// On a terminal, as `ssh` with no command asks.
    Shell,
}

impl Request {
    pub fn command(line: impl Into<String>) -> Self {
        Self::Command { line: line.into(), terminal: false }
    }
}

#[derive(Debug)]
pub enum ChannelEvent {
    /// On stdout (0) or stderr (1).
    Data(Stream, Bytes),
    Exit(u32),
    Signal(String),
    Eof,
    /// The server turned down the command or the subsystem.
    Refused,
}

enum Outgoing {
    Data(Bytes),
    Eof,
}

/// Sending never waits, so whoever sends goes on reading: an unread channel stalls its whole connection.
#[derive(Clone)]
pub struct Outbox(UnboundedSender<Outgoing>);

pub struct Session {
    pub outbox: Outbox,
    pub connection: Arc<Connection>,
    reader: ChannelReadHalf,
    writer: Arc<ChannelWriteHalf<Msg>>,
    started_at: Instant,
    _close_when_dropped: DropGuard,
}

impl Outbox {
    pub fn send(&self, bytes: impl Into<Bytes>) {
        drop(self.0.send(Outgoing::Data(bytes.into())));
    }

    pub fn end(&self) {
        drop(self.0.send(Outgoing::Eof));
    }
}

impl Session {
    pub(super) fn start(channel: Channel<Msg>, lease: Lease, request: Request) -> Self {
        let (reader, writer) = channel.split();
        let (sender, queue) = mpsc::unbounded_channel();
        let writer = Arc::new(writer);
        let closed = CancellationToken::new();
        let connection = lease.connection.clone();
        let session = Self {
            outbox: Outbox(sender),
            connection,
            reader,
            writer: writer.clone(),
            started_at: Instant::now(),
            _close_when_dropped: closed.clone().drop_guard(),
        };
        tokio::spawn(async move {
            closed.run_until_cancelled(write(&writer, request, queue)).await;
            closed.cancelled().await;
            drop(writer.close().await);
            drop(lease);
        });
        session
    }

    /// `None` once the channel or its connection has closed.
    pub async fn hear(&mut self) -> Option<ChannelEvent> {
        loop {
            return Some(match self.reader.wait().await? {
                ChannelMsg::Data { data } => ChannelEvent::Data(Stream::Stdout, data),
                ChannelMsg::ExtendedData { data, .. } => ChannelEvent::Data(Stream::Stderr, data),
                ChannelMsg::ExitStatus { exit_status } => ChannelEvent::Exit(exit_status),
                ChannelMsg::ExitSignal { signal_name: Sig::Custom(name), .. } => ChannelEvent::Signal(name),
                ChannelMsg::ExitSignal { signal_name, .. } => ChannelEvent::Signal(format!("{signal_name:?}")),
                ChannelMsg::Eof => ChannelEvent::Eof,
                ChannelMsg::Failure => ChannelEvent::Refused,
                ChannelMsg::Close => return None,
                ChannelMsg::Success => {
                    self.connection.note_round_trip(self.started_at.elapsed());
                    continue;
                }
                _ => continue,
            });
        }
    }

    /// Servers are free to ignore it.
    pub fn signal(&self, kill: bool) {
        let writer = self.writer.clone();
        tokio::spawn(async move { writer.signal(if kill { Sig::KILL } else { Sig::TERM }).await });
    }
}

/// Before the command is sent, since a server that refuses the terminal would still run it.
pub(super) async fn grants_terminal(channel: &mut Channel<Msg>) -> Option<bool> {
    channel.request_pty(true, "xterm", 200, 50, 0, 0, &[]).await.ok()?;
    loop {
        match channel.wait().await? {
            ChannelMsg::Success => return Some(true),
            ChannelMsg::Failure => return Some(false),
            _ => {}
        }
    }
}

async fn write(
    writer: &ChannelWriteHalf<Msg>,
    request: Request,
    mut queue: UnboundedReceiver<Outgoing>,
) -> Result<(), russh::Error> {
    match request {
        Request::Sftp => writer.request_subsystem(true, "sftp").await?,
        Request::Shell => writer.request_shell(true).await?,
        Request::Command { line, .. } => writer.exec(true, line).await?,
    }
    let mut waiting = Vec::new();
    let mut packet = Vec::new();
    while queue.recv_many(&mut waiting, 1024).await > 0 {
        for outgoing in waiting.drain(..) {
            match outgoing {
                Outgoing::Data(bytes) if bytes.len() < PACKET_BYTES => packet.extend_from_slice(&bytes),
                other => {
                    writer.data_bytes(std::mem::take(&mut packet)).await?;
                    match other {
                        Outgoing::Data(bytes) => writer.data_bytes(bytes).await?,
                        Outgoing::Eof => writer.eof().await?,
                    }
                }
            }
        }
        writer.data_bytes(std::mem::take(&mut packet)).await?;
    }
    Ok(())
}
