//! A server's files, over SFTP.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use russh_sftp::protocol::StatusCode;
use typed_path::{UnixPath, UnixPathBuf};

use super::channel::{Channel, has_status};
use super::packet::{Request, Response, Verb};
use super::striped::Striped;
use super::{POSIX_RENAME, Remote, only_name};
use crate::error::{Code, Result, fail};
use crate::fs::blocks::{BlockSums, SharedRange};
use crate::fs::helper_shell::HelperShell;
use crate::fs::{Access, AttributeCopy, Attributes, Closed, Digest, FileKind, Filesystem, Meta, OpenFile, unsafe_name};
use crate::i18n::Message;
use crate::sync::Lock;

const CLEAN_UP_TIME: Duration = Duration::from_secs(5);
const SET_ON_LINK: &str = "lsetstat@openssh.com";
const WINDOW_BYTES: u64 = 2 << 20;
const MOST_STRIPES: u64 = 8;
/// From this size on, a nearby server's file moves on two channels, so that sshd does not wait for one SFTP process.
const STRIPED_NEARBY: u64 = 64 << 20;
const CHANNELS_FOR_MANY: usize = 5;
/// Each brings up to 100 names.
const FIRST_READS_AHEAD: usize = 4;
const MOST_READS_AHEAD: usize = 64;
const MOST_ENTRIES: usize = 10_000_000;
/// Of the names in one listing.
const MOST_NAME_BYTES: usize = 512 << 20;

impl Remote {
    async fn turn_to_open(&self) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        Some(self.only_handle.as_ref()?.lock().await)
    }

    fn stripes(&self, is_read: bool, size: u64) -> usize {
        match self.is_distant {
            // Convoi's own window is large.
            true if is_read => 1,
            true => (size / (2 * WINDOW_BYTES)).clamp(1, MOST_STRIPES) as usize,
            false if size >= STRIPED_NEARBY => 2,
            false => 1,
        }
    }

    async fn create(&self, path: &UnixPath, request: Request) -> Result<()> {
        let channel = self.channel();
        channel.explained(path, true, channel.order(path, request).await).await
    }

    /// Makes a link between two spare names in `folder`, which is harmless in either order, and sees which is the link.
    async fn probe_link_order(&self, folder: &UnixPath) -> Result<bool> {
        let [first, second] = [(); 2].map(|()| folder.join(format!(".convoi-{}.link", uuid::Uuid::new_v4().simple())));
        self.create(folder, Request::new(Verb::MakeLink).path(&first).path(&second)).await?;
        let is_target_first = self.read_link(&second).await.is_ok_and(|target| target != second);
        self.remove(if is_target_first { &second } else { &first }, FileKind::Link).await?;
        Ok(is_target_first)
    }

    /// The old file is put aside, not removed, so that a failure can bring it back.
    async fn replace_in_steps(&self, from: &UnixPath, to: &UnixPath) -> Result<()> {
        if self.stat(to, false).await?.is_some_and(|found| found.kind == FileKind::Folder) {
            return Err(fail!("exists-other_kind", side = self.side(), path = to));
        }
        let aside = from.with_extension("old");
        let wire = &self.main.wire;
        let rename = |from: &UnixPath, onto: &UnixPath| wire.ask(Request::new(Verb::Rename).path(from).path(onto));
        // Sent together, so that no cut falls between them.
        drop((wire.ask(Request::new(Verb::Remove).path(&aside)), rename(to, &aside)));
        match self.main.done(to, rename(from, to).await?) {
            Ok(()) => self.remove(&aside, FileKind::File).await,
            Err(error) => rename(&aside, to).await.and(Err(error)),
        }
    }
}

#[async_trait]
impl Filesystem for Remote {
    fn side(&self) -> Message {
        (*self.main.side).clone()
    }

    fn home(&self) -> UnixPathBuf {
        self.home.clone()
    }

    fn chunk(&self) -> usize {
        self.chunk
    }

    fn renames_links(&self) -> bool {
        self.is_openssh
    }

    fn is_safe_to_open(&self) -> bool {
        self.is_openssh
    }

    fn takes_any_order(&self) -> bool {
        self.is_openssh
    }

    fn writes_in_place(&self) -> bool {
        self.shell.target.server.in_place
    }

    fn machine(&self) -> String {
        self.machine.clone()
    }

    fn is_distant(&self) -> bool {
        self.is_distant
    }

    fn most_open_files(&self) -> usize {
        if self.only_handle.is_some() {
            return 1;
        }
        self.channels.locked().len()
            * if self.is_distant { self.handles_per_channel } else { self.handles_per_channel.min(64) }
    }

    async fn stat(&self, path: &UnixPath, follow_link: bool) -> Result<Option<Meta>> {
        let channel = self.channel();
        let verb = if follow_link { Verb::Stat } else { Verb::LinkStat };
        let (found, is_link) = tokio::join!(channel.ask(path, Request::new(verb).path(path), Response::meta), async {
            // ProFTPD describes what a link leads to, even when asked about the link.
            !follow_link && !self.is_openssh && self.read_link(path).await.is_ok_and(|target| target != path)
        });
        match found {
            Err(error) if error.code() == Code::NotFound => Ok(None),
            Ok(meta) if is_link => Ok(Some(Meta { kind: FileKind::Link, ..meta })),
            found => found.map(Some),
        }
    }

    async fn real_path(&self, path: &UnixPath) -> Result<UnixPathBuf> {
        self.main.ask(path, Request::new(Verb::RealPath).path(path), only_name).await
    }

    async fn list(&self, path: &UnixPath) -> Result<Vec<(UnixPathBuf, Meta)>> {
        let channel = self.channel();
        let _turn = self.turn_to_open().await;
        let handle = channel.handle(path, Request::new(Verb::OpenFolder).path(path)).await?;
        let read = || channel.wire.ask(handle.about(Verb::ReadFolder));
        let mut entries = Vec::new();
        let first_reads = if self.is_openssh && self.is_distant { FIRST_READS_AHEAD } else { 2 };
        let mut asked: VecDeque<_> = (0..first_reads).map(|_| read()).collect();
        let mut name_bytes = 0;
        while let Some(reply) = asked.pop_front() {
            let reply = reply.await?;
            if has_status(&reply, StatusCode::Eof) {
                break;
            }
            let names = channel.value(path, reply, |reply| reply.names().filter(|names| !names.is_empty()))?;
            let further =
                if names.len() >= 100 && asked.len() < MOST_READS_AHEAD { 4 } else { usize::from(asked.is_empty()) };
            asked.extend((0..further).map(|_| read()));
            name_bytes += names.iter().map(|(name, _)| name.as_bytes().len()).sum::<usize>();
            entries.extend(names);
            if entries.len() > MOST_ENTRIES || name_bytes > MOST_NAME_BYTES {
                return Err(fail!("too_large-folder", side = self.side(), path = path, limit = MOST_ENTRIES));
            }
        }
        if !self.is_openssh {
            join_all(asked).await;
            drop(handle.close_alone(path).await);
        }
        // OpenSSH leaves out what it cannot stat, so a folder that cannot be searched would pass for empty.
        if entries.is_empty() {
            self.stat(&path.join("."), false).await?;
        }
        match unsafe_name(&mut entries) {
            Some(name) => Err(fail!("unsafe_name", side = self.side(), path = path, name = name.to_string_lossy())),
            None => Ok(entries),
        }
    }

    async fn read_link(&self, path: &UnixPath) -> Result<UnixPathBuf> {
        self.channel().ask(path, Request::new(Verb::ReadLink).path(path), only_name).await
    }

    async fn make_link(&self, path: &UnixPath, target: &UnixPath) -> Result<()> {
        let probe = || self.probe_link_order(path.parent().unwrap_or(path));
        let is_target_first = self.is_openssh || *self.takes_target_first.get_or_try_init(probe).await?;
        let (first, second) = if is_target_first { (target, path) } else { (path, target) };
        self.create(path, Request::new(Verb::MakeLink).path(first).path(second)).await
    }

    async fn own_link(&self, path: &UnixPath, owner: (u32, u32)) -> Result<()> {
        let attributes = Attributes { owner: Some(owner), ..Attributes::default() };
        self.channel().order(path, Request::extended(SET_ON_LINK).path(path).attributes(attributes)).await
    }

    /// SFTP's attributes lack it.
    async fn hard_links(&self, path: &UnixPath) -> Option<u64> {
        self.shell.hard_links(path).await
    }

    async fn copy_extended_attributes(&self, from: &UnixPath, to: &UnixPath) -> Result<AttributeCopy> {
        self.shell.copy_extended_attributes(from, to).await
    }

    async fn remove_leftover(&self, path: &UnixPath) -> Result<()> {
        match self.remove(path, FileKind::File).await {
            Err(error) if error.is_transient() || error.code() == Code::SftpEnded => {
                let connect = || async {
                    let HelperShell { pool, target, sudo, .. } = &self.shell;
                    let again = Self::connect(pool, target, sudo.clone(), Some(CLEAN_UP_TIME));
                    tokio::time::timeout(CLEAN_UP_TIME, again).await.unwrap_or(Err(error)).map(Box::new)
                };
                let spare = self.spare.get_or_init(connect).await.as_ref().map_err(Clone::clone)?;
                spare.remove(path, FileKind::File).await
            }
            removed => removed,
        }
    }

    async fn remove_if_abandoned(&self, path: &UnixPath) {
        self.shell.remove_on_exit(path).await;
    }

    async fn make_folder(&self, path: &UnixPath, mode: u32) -> Result<()> {
        self.create(path, Request::make_folder(path, mode)).await
    }

    async fn make_folders_at_once(&self, folders: &[(UnixPathBuf, u32)]) -> Vec<bool> {
        if !self.is_openssh {
            return vec![false; folders.len()];
        }
        let ask = |(path, mode): &(UnixPathBuf, u32)| self.main.wire.ask(Request::make_folder(path, *mode));
        let replies = join_all(folders.iter().map(ask).collect::<Vec<_>>()).await;
        replies.iter().map(|reply| reply.as_ref().is_ok_and(|reply| has_status(reply, StatusCode::Ok))).collect()
    }

    async fn remove(&self, path: &UnixPath, kind: FileKind) -> Result<()> {
        self.channel()
            .order(
                path,
                Request::new(if kind == FileKind::Folder { Verb::RemoveFolder } else { Verb::Remove }).path(path),
            )
            .await
    }

    async fn rename(&self, from: &UnixPath, to: &UnixPath, replace: bool) -> Result<bool> {
        // The server might replace what the link leads to.
        if !self.renames_links() && self.stat(to, false).await?.is_some_and(|found| found.kind == FileKind::Link) {
            if !replace {
                return Err(fail!("exists", side = self.side(), path = to));
            }
            self.remove(to, FileKind::Link).await?;
            return self.create(to, Request::new(Verb::Rename).path(from).path(to)).await.map(|()| false);
        }
        if replace && self.replaces_atomically {
            return self.channel().order(to, Request::extended(POSIX_RENAME).path(from).path(to)).await.map(|()| true);
        }
        match self.create(to, Request::new(Verb::Rename).path(from).path(to)).await {
            Err(error) if replace && error.code() == Code::Exists => {
                self.replace_in_steps(from, to).await.map(|()| false)
            }
            renamed => renamed.map(|()| true),
        }
    }

    async fn set(&self, path: &UnixPath, attributes: Attributes) -> Result<()> {
        self.channel().order(path, Request::new(Verb::Set).path(path).attributes(attributes)).await
    }

    async fn open(&self, path: &UnixPath, access: Access, size: u64) -> Result<Box<dyn OpenFile>> {
        let is_read = matches!(access, Access::Read);
        let stripes = self.stripes(is_read, size);
        let channel = self.channel();
        let (first, ()) = tokio::join!(channel.open(path, access), self.widen(stripes));
        let first = first?;
        let is_other = |other: &&Channel| !Arc::ptr_eq(&other.wire, &channel.wire);
        let channels: Vec<_> = self.channels.locked().iter().filter(is_other).take(stripes - 1).cloned().collect();
        let again = if is_read { Access::Read } else { Access::Continue };
        let mut others =
            try_join_all(channels.iter().map(|channel| channel.open(path, again))).await.unwrap_or_default();
        // The name may have passed to another file between the two openings.
        if is_read && !first.is_like_all(&others).await {
            others.clear();
        }
        Ok(Box::new(Striped { path: path.to_owned(), first, others, turn: 0.into(), can_sync: self.can_sync }))
    }

    async fn get(&self, path: &UnixPath, length: usize) -> Result<(Bytes, Option<Meta>)> {
        let _turn = self.turn_to_open().await;
        let handle = self.channel().open(path, Access::Read).await?;
        // Another server may answer a read in part, and may not let the file be opened again for the rest.
        let (bytes, (meta, _)) = if self.is_openssh {
            let bytes = handle.read(path, 0, length);
            let closed = handle.close_with(path, Attributes::default()).await?;
            (bytes.await?, closed)
        } else {
            (handle.read_fully(path, 0, length).await?, handle.close_with(path, Attributes::default()).await?)
        };
        Ok((bytes, if meta.is_some() { meta } else { self.stat(path, true).await? }))
    }

    async fn put(&self, path: &UnixPath, bytes: Bytes, attributes: Attributes) -> Result<Closed> {
        let channel = self.channel();
        let _turn = self.turn_to_open().await;
        let handle = channel.open(path, Access::Create { mode: attributes.mode.unwrap_or(0o666) & 0o777 }).await?;
        let written = (!bytes.is_empty()).then(|| channel.wire.ask(Request::write(&handle.id, 0, bytes)));
        let written = async {
            let Some(reply) = written else { return Ok(()) };
            channel.explained(path, false, channel.done(path, reply.await?)).await
        };
        if self.is_openssh {
            let closed = handle.close(path, attributes).await;
            written.await.and(closed)
        } else {
            written.await?;
            handle.close(path, attributes).await
        }
    }

    async fn digest(&self, path: &UnixPath) -> Result<Option<Digest>> {
        Ok(self.shell.digest(path).await)
    }

    async fn block_sums(&self, path: &UnixPath, size: u64) -> Option<BlockSums> {
        self.shell.block_sums(path, size).await
    }

    async fn copy_range(&self, old: &UnixPath, new: &UnixPath, range: SharedRange) -> Result<()> {
        self.shell.copy_range(old, new, range).await
    }

    async fn expect_many(&self) {
        self.widen(if self.is_distant { CHANNELS_FOR_MANY } else { 2 }).await;
    }

    async fn expect_file(&self, size: u64) {
        self.widen(self.stripes(false, size)).await;
    }
}
