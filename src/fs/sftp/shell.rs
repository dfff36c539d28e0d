//! A shell beside the SFTP channel, for what SFTP cannot do or tell. Each question has one line of answer.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use typed_path::UnixPath;

use crate::exec::Dialog;
use crate::fs::{AclCopy, Digest};
use crate::model::stream::Stream;
use crate::shell::quote_bytes;
use crate::ssh::{ChannelEvent, Outbox};
use crate::sync::Lock;

const FUNCTIONS: &str = include_str!("shell.sh");
const LONGEST_LINE: usize = 256;

/// `None` once the shell has gone.
type Waiting = Arc<Mutex<Option<VecDeque<oneshot::Sender<String>>>>>;

pub struct Shell {
    outbox: Outbox,
    waiting: Waiting,
    _reader: AbortOnDropHandle<()>,
}

impl Shell {
    pub fn start(dialog: Dialog) -> Self {
        dialog.start("exec sh");
        let outbox = dialog.session().outbox.clone();
        let waiting = Arc::new(Mutex::new(Some(VecDeque::new())));
        outbox.send(FUNCTIONS);
        Self { outbox, _reader: AbortOnDropHandle::new(tokio::spawn(read(dialog, waiting.clone()))), waiting }
    }

    async fn ask(&self, function: &str, paths: &[&UnixPath]) -> Option<String> {
        let (sender, answer) = oneshot::channel();
        {
            let mut waiting = self.waiting.locked();
            waiting.as_mut()?.push_back(sender);
            let mut words = vec![function.as_bytes().to_vec()];
            words.extend(paths.iter().map(|path| quote_bytes(path.as_bytes())));
            self.outbox.send([words.join(&b' '), b"\n".to_vec()].concat());
        }
        answer.await.ok()
    }

    pub async fn digest(&self, path: &UnixPath) -> Option<Digest> {
        Digest::try_from(hex::decode(self.ask("cv_digest", &[path]).await?.get(..64)?).ok()?).ok()
    }

    pub async fn hard_links(&self, path: &UnixPath) -> Option<u64> {
        self.ask("cv_links", &[path]).await?.parse().ok()
    }

    pub async fn remove_on_exit(&self, path: &UnixPath) {
        self.ask("cv_remove_on_exit", &[path]).await;
    }

    /// `None` when the shell has gone.
    pub async fn copy_acl(&self, from: &UnixPath, to: &UnixPath) -> Option<AclCopy> {
        Some(match self.ask("cv_copy_acl", &[from, to]).await?.as_str() {
            "done" => AclCopy::Done,
            "failed" => AclCopy::Failed,
            _ => AclCopy::Unknown,
        })
    }
}

async fn read(mut dialog: Dialog, waiting: Waiting) {
    let mut line = Vec::new();
    while let Some(heard) = dialog.hear().await {
        let ChannelEvent::Data(Stream::Stdout, bytes) = heard else { continue };
        for byte in bytes {
            if byte != b'\n' {
                line.extend((line.len() < LONGEST_LINE).then_some(byte));
                continue;
            }
            if let Some(sender) = waiting.locked().as_mut().and_then(VecDeque::pop_front) {
                drop(sender.send(String::from_utf8_lossy(&line).into_owned()));
            }
            line.clear();
        }
    }
    *waiting.locked() = None;
}
