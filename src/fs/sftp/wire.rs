//! One SFTP channel, with any number of requests in flight and no time limit of its own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::packet::{Request, Response, Verb};
use crate::error::{Code, Error, Result, fail};
use crate::exec::Dialog;
use crate::model::server::Server;
use crate::model::stream::Stream;
use crate::ssh::{ChannelEvent, Outbox};
use crate::sync::Lock;

const PROTOCOL_VERSION: u32 = 3;
const LARGEST_REPLY: usize = 4 << 20;
const COMPLAINT_BYTES: usize = 512;

#[derive(Default)]
struct Pending {
    next_id: u32,
    replies: HashMap<u32, oneshot::Sender<Result<Response>>>,
    ended: Option<Error>,
}

pub struct Wire {
    /// How long a reply may take, and the error after that.
    max_wait: Option<(Duration, Error)>,
    outbox: Outbox,
    pending: Arc<Mutex<Pending>>,
    _reader: AbortOnDropHandle<()>,
}

struct Reader {
    dialog: Dialog,
    server: Arc<Server>,
    unread: Bytes,
    complaint: String,
}

impl Reader {
    async fn take(&mut self, length: usize) -> Result<Bytes> {
        let mut gathered = BytesMut::with_capacity(length);
        loop {
            gathered.extend_from_slice(&self.unread.split_to(self.unread.len().min(length - gathered.len())));
            if gathered.len() == length {
                return Ok(gathered.freeze());
            }
            match self.dialog.hear().await {
                Some(ChannelEvent::Data(Stream::Stdout, bytes)) => self.unread = bytes,
                Some(ChannelEvent::Data(_, bytes)) if self.complaint.len() < COMPLAINT_BYTES => {
                    self.complaint += &String::from_utf8_lossy(&bytes)
                }
                Some(ChannelEvent::Data(..) | ChannelEvent::Eof) => {}
                Some(ChannelEvent::Refused) => return Err(fail!("sftp_unavailable", alias = &self.server.alias)),
                Some(ChannelEvent::Exit(code)) => return Err(self.ended(&format!("exit {code}"))),
                Some(ChannelEvent::Signal(name)) => return Err(self.ended(&name)),
                None => return Err(self.dialog.session().connection.lost(&self.server)),
            }
        }
    }

    fn ended(&self, status: &str) -> Error {
        fail!("sftp_ended", alias = &self.server.alias, cause = format!("{status} {}", self.complaint).trim())
    }

    async fn next(&mut self) -> Result<(u32, Response)> {
        let head = self.take(9).await?;
        let mut fields = head.clone();
        let length = fields.get_u32() as usize;
        let kind = fields.get_u8();
        let id = fields.get_u32();
        if !(5..=LARGEST_REPLY).contains(&length) {
            let text = String::from_utf8_lossy(&[head, self.unread.clone()].concat()).trim().to_owned();
            return Err(fail!("sftp_unavailable-noise", alias = &self.server.alias, answer = text));
        }
        Ok((id, Response { kind, body: self.take(length - 5).await? }))
    }

    /// The extensions that the server offers.
    async fn greeting(&mut self) -> Result<Vec<Bytes>> {
        let limit = self.server.connect_timeout + self.dialog.session().connection.max_wait();
        let answer = timeout(limit, self.next()).await;
        let answer = answer.map_err(|_| fail!("sftp_unavailable-silent", alias = &self.server.alias, limit = limit))?;
        let (_, greeting) = answer.map_err(|error| {
            if error.code() == Code::SftpEnded { fail!("sftp_unavailable-ended", cause = error) } else { error }
        })?;
        if greeting.kind != Response::VERSION {
            return Err(fail!("sftp_unavailable", alias = &self.server.alias));
        }
        Ok(greeting.offers())
    }

    async fn deliver(mut self, pending: Arc<Mutex<Pending>>) {
        let error = loop {
            match self.next().await {
                Ok((id, reply)) => drop(pending.locked().replies.remove(&id).map(|waiting| waiting.send(Ok(reply)))),
                Err(error) => break error,
            }
        };
        let mut pending = pending.locked();
        for (_, waiting) in pending.replies.drain() {
            drop(waiting.send(Err(error.clone())));
        }
        pending.ended = Some(error);
    }
}

impl Wire {
    /// Also returns the coming greeting, with the extensions that the server offers. If that fails, no reply comes.
    pub fn start(
        dialog: Dialog,
        server: &Arc<Server>,
        max_wait: Option<Duration>,
    ) -> (Self, impl Future<Output = Result<Vec<Bytes>>> + use<>) {
        let outbox = dialog.session().outbox.clone();
        // The version stands where other requests have their id.
        let [init, _] = Request::new(Verb::Init).encode(PROTOCOL_VERSION);
        outbox.send(init);
        let mut reader = Reader { dialog, server: server.clone(), unread: Bytes::new(), complaint: String::new() };
        let pending = Arc::<Mutex<Pending>>::default();
        let (sender, greeting) = oneshot::channel();
        let reader = AbortOnDropHandle::new(tokio::spawn({
            let pending = pending.clone();
            async move {
                let greeting = reader.greeting().await;
                let has_begun = greeting.is_ok();
                drop(sender.send(greeting));
                if has_begun {
                    reader.deliver(pending).await;
                }
            }
        }));
        let max_wait = max_wait.map(|limit| (limit, fail!("timeout-sftp", alias = &server.alias, limit = limit)));
        (Self { max_wait, outbox, pending, _reader: reader }, async { greeting.await.map_err(Error::internal)? })
    }

    /// Sends at once, whether or not the reply is awaited, so that requests keep their order.
    pub fn ask(&self, request: Request) -> impl Future<Output = Result<Response>> + use<> {
        let (sender, reply) = oneshot::channel();
        let mut pending = self.pending.locked();
        if let Some(error) = &pending.ended {
            drop(sender.send(Err(error.clone())));
        } else {
            let id = pending.next_id;
            pending.next_id = id.wrapping_add(1);
            pending.replies.insert(id, sender);
            for part in request.encode(id).into_iter().filter(|part| !part.is_empty()) {
                self.outbox.send(part);
            }
        }
        let max_wait = self.max_wait.clone();
        async {
            let replied = match max_wait {
                Some((limit, late)) => Box::pin(timeout(limit, reply)).await.map_err(|_| late)?,
                None => reply.await,
            };
            replied.map_err(Error::internal)?
        }
    }
}
