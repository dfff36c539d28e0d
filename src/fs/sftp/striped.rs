//! A file that is open on several channels, since sshd gives each a window of only 2 MiB, and one process.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::try_join_all;
use russh_sftp::extensions::FSYNC;
use russh_sftp::protocol::StatusCode;
use typed_path::UnixPathBuf;

use super::channel::{Handle, has_status};
use super::packet::Request;
use crate::error::Result;
use crate::fs::{Attributes, Closed, Meta, OpenFile};

pub struct Striped {
    pub path: UnixPathBuf,
    pub first: Handle,
    pub others: Vec<Handle>,
    pub turn: AtomicUsize,
    pub can_sync: bool,
}

impl Striped {
    fn next_handle(&self) -> &Handle {
        self.others.get(self.turn.fetch_add(1, Relaxed) % (self.others.len() + 1)).unwrap_or(&self.first)
    }
}

#[async_trait]
impl OpenFile for Striped {
    async fn read_at(&self, offset: u64, length: usize) -> Result<Bytes> {
        self.next_handle().read_fully(&self.path, offset, length).await
    }

    async fn write_at(&self, offset: u64, bytes: Bytes) -> Result<()> {
        let handle = self.next_handle();
        let written = handle.channel.order(&self.path, Request::write(&handle.id, offset, bytes)).await;
        handle.channel.explained(&self.path, false, written).await
    }

    async fn sync(&self) -> Result<()> {
        if !self.can_sync {
            return Ok(());
        }
        let channel = &self.first.channel;
        match channel.wire.ask(Request::extended(FSYNC).bytes(&self.first.id)).await? {
            reply if has_status(&reply, StatusCode::Failure) => channel.done(&self.path, reply),
            _ => Ok(()),
        }
    }

    async fn close(self: Box<Self>, attributes: Attributes) -> Result<Closed> {
        let Self { path, first, others, .. } = *self;
        let others = try_join_all(others.into_iter().map(|handle| handle.close_alone(&path)));
        Ok(tokio::try_join!(first.close(&path, attributes), others)?.0)
    }

    async fn hand_over(self: Box<Self>, attributes: Attributes) -> Result<(Option<Meta>, bool)> {
        let Self { path, first, others, .. } = *self;
        if !first.channel.is_openssh {
            return Ok((None, first.set_then_close(&path, attributes).await?));
        }
        try_join_all(others.into_iter().map(|handle| handle.close_alone(&path))).await?;
        first.close_with(&path, attributes).await
    }
}
