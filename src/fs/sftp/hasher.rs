//! A shell that computes SHA-256 on the server, one line of answer for each file.

use std::collections::VecDeque;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::exec::Dialog;
use crate::fs::Digest;
use crate::shell::quote_bytes;
use crate::ssh::{Heard, Outbox};
use crate::sync::Lock;

const CHOOSE_PROGRAM: &str = "exec 2>/dev/null; for cv_hash in sha256sum 'shasum -a 256' sha256 'openssl dgst -sha256 -r' false; \
    do $cv_hash </dev/null >/dev/null && break; done\n";
const LONGEST_LINE: usize = 256;

/// `None` once the shell has gone.
type Waiting = Arc<Mutex<Option<VecDeque<oneshot::Sender<Digest>>>>>;

pub struct Hasher {
    outbox: Outbox,
    waiting: Waiting,
    _reader: AbortOnDropHandle<()>,
}

impl Hasher {
    pub fn start(dialog: Dialog) -> Self {
        dialog.start("exec sh");
        let (outbox, waiting) = (dialog.session().outbox.clone(), Arc::new(Mutex::new(Some(VecDeque::new()))));
        outbox.send(CHOOSE_PROGRAM);
        Self { outbox, _reader: AbortOnDropHandle::new(tokio::spawn(read(dialog, waiting.clone()))), waiting }
    }

    pub async fn digest(&self, path: &Path) -> Option<Digest> {
        let (sender, answer) = oneshot::channel();
        {
            let mut waiting = self.waiting.locked();
            waiting.as_mut()?.push_back(sender);
            self.outbox.send([b"$cv_hash <", &quote_bytes(path.as_os_str().as_bytes())[..], b" || echo\n"].concat());
        }
        answer.await.ok()
    }
}

async fn read(mut dialog: Dialog, waiting: Waiting) {
    let mut line = Vec::new();
    while let Some(heard) = dialog.hear().await {
        let Heard::Data(0, bytes) = heard else { continue };
        for byte in bytes {
            if byte != b'\n' {
                line.extend((line.len() < LONGEST_LINE).then_some(byte));
                continue;
            }
            let digest = line.get(..64).and_then(|digits| Digest::try_from(hex::decode(digits).ok()?).ok());
            if let (Some(sender), Some(digest)) = (waiting.locked().as_mut().and_then(VecDeque::pop_front), digest) {
                let _ = sender.send(digest);
            }
            line.clear();
        }
    }
    *waiting.locked() = None;
}
