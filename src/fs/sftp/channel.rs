//! Requests about a path, and what their refusal means.

use std::sync::Arc;

use bytes::Bytes;
use russh_sftp::extensions::{STATVFS, Statvfs};
use russh_sftp::protocol::StatusCode;
use typed_path::UnixPath;

use super::packet::{Request, Response, Verb};
use super::wire::Wire;
use crate::error::{Code, Error, Result, fail};
use crate::fs::{Access, Attributes, Closed, Meta};
use crate::i18n::Message;

const READ_ONLY_MOUNT: u64 = 1;
/// Less than this is free on a disk that has just refused a write for lack of space.
const NEARLY_FULL_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Channel {
    pub wire: Arc<Wire>,
    pub side: Arc<Message>,
    /// That server finishes each request before it begins the next, so one may depend on another that is in flight.
    pub is_openssh: bool,
}

/// Closes when dropped.
pub struct Handle {
    pub channel: Channel,
    pub id: Bytes,
    is_open: bool,
}

pub fn has_status(reply: &Response, code: StatusCode) -> bool {
    reply.status().is_some_and(|(found, _)| found == code as u32)
}

impl Channel {
    fn side(&self) -> Message {
        (*self.side).clone()
    }

    pub fn garbled(&self, path: &UnixPath) -> Error {
        fail!("sftp_protocol", side = self.side(), path = path)
    }

    /// The reply's value, or the error that it stands for.
    pub fn value<T>(&self, path: &UnixPath, reply: Response, read: impl FnOnce(Response) -> Option<T>) -> Result<T> {
        let side = || self.side();
        match reply.status() {
            Some((code, _)) if code == StatusCode::NoSuchFile as u32 => {
                Err(fail!("not_found", side = side(), path = path))
            }
            Some((code, _)) if code == StatusCode::PermissionDenied as u32 => {
                Err(fail!("permission_denied", side = side(), path = path))
            }
            Some((code, text)) if code != StatusCode::Ok as u32 => {
                Err(fail!("file_error", side = side(), path = path, cause = text))
            }
            _ => read(reply).ok_or_else(|| self.garbled(path)),
        }
    }

    pub fn done(&self, path: &UnixPath, reply: Response) -> Result<()> {
        self.value(path, reply, |reply| reply.status().map(drop))
    }

    pub async fn ask<T>(
        &self,
        path: &UnixPath,
        request: Request,
        read: impl FnOnce(Response) -> Option<T>,
    ) -> Result<T> {
        self.value(path, self.wire.ask(request).await?, read)
    }

    pub async fn order(&self, path: &UnixPath, request: Request) -> Result<()> {
        self.done(path, self.wire.ask(request).await?)
    }

    /// SFTP has one word for a name that is taken, a full disk and a read-only one, so this asks which it was.
    pub async fn explained<T>(&self, path: &UnixPath, creates: bool, outcome: Result<T>) -> Result<T> {
        let error = match outcome {
            Err(error) if error.code() == Code::FileError => error,
            other => return other,
        };
        let disk = self.wire.ask(Request::extended(STATVFS).path(path.parent().unwrap_or(path)));
        if creates && self.wire.ask(Request::new(Verb::LinkStat).path(path)).await?.meta().is_some() {
            return Err(fail!("exists", side = self.side(), path = path));
        }
        let is_full = |disk: &Statvfs| {
            (disk.blocks > 0 && disk.blocks_avail.saturating_mul(disk.fragment_size) < NEARLY_FULL_BYTES)
                || (disk.inodes > 0 && disk.inodes_avail == 0)
        };
        Err(match self.value(path, disk.await?, Response::extension::<Statvfs>) {
            Ok(disk) if disk.flags & READ_ONLY_MOUNT != 0 => {
                fail!("permission_denied-read_only", side = self.side(), path = path)
            }
            Ok(disk) if is_full(&disk) => fail!("disk_full", side = self.side(), path = path),
            _ => error,
        })
    }

    pub async fn handle(&self, path: &UnixPath, request: Request) -> Result<Handle> {
        Ok(Handle {
            id: self.ask(path, request, Response::handle_or_data).await?,
            channel: self.clone(),
            is_open: true,
        })
    }

    pub async fn open(&self, path: &UnixPath, access: Access) -> Result<Handle> {
        let opened = self.handle(path, Request::open(path, access)).await;
        if matches!(access, Access::Create { .. }) { self.explained(path, true, opened).await } else { opened }
    }
}

impl Handle {
    pub fn about(&self, verb: Verb) -> Request {
        Request::new(verb).bytes(&self.id)
    }

    /// Whether they show the same size, time, mode and owner, which is all that SFTP tells of a file's identity.
    pub async fn is_like_all(&self, others: &[Handle]) -> bool {
        let meta = async |handle: &Handle| handle.channel.wire.ask(handle.about(Verb::HandleStat)).await.ok()?.meta();
        for other in others {
            let (ours, theirs) = tokio::join!(meta(self), meta(other));
            if ours.is_none() || ours != theirs {
                return false;
            }
        }
        true
    }

    pub fn read(&self, path: &UnixPath, offset: u64, length: usize) -> impl Future<Output = Result<Bytes>> + use<> {
        let reply = self.channel.wire.ask(Request::read(&self.id, offset, length));
        let channel = self.channel.clone();
        let path = path.to_owned();
        async move {
            match reply.await? {
                reply if has_status(&reply, StatusCode::Eof) => Ok(Bytes::new()),
                reply => {
                    channel.value(&path, reply, |reply| reply.handle_or_data().filter(|data| data.len() <= length))
                }
            }
        }
    }

    /// Short only at the end of the file.
    pub async fn read_fully(&self, path: &UnixPath, offset: u64, length: usize) -> Result<Bytes> {
        let mut bytes = self.read(path, offset, length).await?;
        while !bytes.is_empty() && bytes.len() < length {
            let more = self.read(path, offset + bytes.len() as u64, length - bytes.len()).await?;
            if more.is_empty() {
                break;
            }
            bytes = [bytes, more].concat().into();
        }
        Ok(bytes)
    }

    /// All in one round trip, with whatever was sent before.
    pub async fn close(self, path: &UnixPath, attributes: Attributes) -> Result<Closed> {
        let channel = self.channel.clone();
        if !channel.is_openssh {
            return self.close_in_steps(path, attributes).await;
        }
        let (meta, kept_attributes) = self.close_with(path, attributes).await?;
        let meta = match meta {
            Some(meta) => meta,
            None => channel.ask(path, Request::new(Verb::Stat).path(path), Response::meta).await?,
        };
        Ok(Closed { meta, kept_attributes })
    }

    pub async fn close_alone(mut self, path: &UnixPath) -> Result<()> {
        self.is_open = false;
        let closed = self.channel.order(path, self.about(Verb::Close)).await;
        self.channel.explained(path, false, closed).await
    }

    /// Like `close_with`, for a server that may answer in any order and knows no size before the end.
    pub async fn set_then_close(self, path: &UnixPath, attributes: Attributes) -> Result<bool> {
        let has_any = attributes.mode.is_some() || attributes.modified.is_some();
        let request = self.about(Verb::HandleSet).attributes(Attributes { owner: None, ..attributes });
        let is_accepted = !has_any || self.channel.order(path, request).await.is_ok();
        self.close_alone(path).await.map(|()| is_accepted)
    }

    /// A server that buffers a file, or stores it elsewhere, has its true size and time only once it is closed.
    async fn close_in_steps(self, path: &UnixPath, attributes: Attributes) -> Result<Closed> {
        let channel = self.channel.clone();
        self.close_alone(path).await?;
        let set = |attributes| channel.order(path, Request::new(Verb::Set).path(path).attributes(attributes));
        if attributes.owner.is_some() {
            drop(set(Attributes { owner: attributes.owner, ..Attributes::default() }).await);
        }
        let has_more = attributes.mode.is_some() || attributes.modified.is_some();
        let is_accepted = !has_more || set(Attributes { owner: None, ..attributes }).await.is_ok();
        let meta = channel.ask(path, Request::new(Verb::Stat).path(path), Response::meta).await?;
        // Some accept attributes, and keep none.
        let is_kept = attributes.mode.is_none_or(|mode| mode & 0o777 == meta.mode & 0o777)
            && attributes.modified.is_none_or(|modified| modified == meta.modified);
        Ok(Closed { meta, kept_attributes: is_accepted && is_kept })
    }

    /// The file as it stood, if the server tells that of a handle, and whether it took the attributes.
    pub async fn close_with(mut self, path: &UnixPath, attributes: Attributes) -> Result<(Option<Meta>, bool)> {
        let channel = self.channel.clone();
        let set = |attributes| channel.wire.ask(self.about(Verb::HandleSet).attributes(attributes));
        // Apart, since a refused owner must not cost the mode; and first, since it clears setuid.
        drop(attributes.owner.map(|owner| set(Attributes { owner: Some(owner), ..Attributes::default() })));
        let kept = (attributes.mode.is_some() || attributes.modified.is_some())
            .then(|| set(Attributes { owner: None, ..attributes }));
        let [meta, closed] = [Verb::HandleStat, Verb::Close].map(|verb| channel.wire.ask(self.about(verb)));
        self.is_open = false;
        channel.explained(path, false, channel.done(path, closed.await?)).await?;
        let kept_attributes = match kept {
            Some(reply) => channel.done(path, reply.await?).is_ok(),
            None => true,
        };
        Ok((meta.await?.meta(), kept_attributes))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.is_open {
            drop(self.channel.wire.ask(self.about(Verb::Close)));
        }
    }
}
