//! A shell beside a server's files, for what SFTP cannot do or tell. Each question has one line of answer.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OnceCell, oneshot};
use tokio_util::task::AbortOnDropHandle;
use typed_path::UnixPath;

use crate::error::{Result, fail};
use crate::exec::{Dialog, Sudo};
use crate::fs::blocks::{self, BlockSums, SharedRange};
use crate::fs::{AttributeCopy, Digest};
use crate::model::server::ShellChoice;
use crate::model::stream::Stream;
use crate::shell::quote_bytes;
use crate::ssh::{ChannelEvent, ConnectionKind, Outbox, Pool, Target};
use crate::sync::Lock;

const FUNCTIONS: &str = include_str!("helper_shell.sh");
const LONGEST_LINE: usize = 2 << 20;

/// `None` once the shell has gone.
type Waiting = Arc<Mutex<Option<VecDeque<oneshot::Sender<String>>>>>;

/// It starts when it is first needed.
pub struct HelperShell {
    pub pool: Arc<Pool>,
    pub target: Target,
    pub sudo: Option<Sudo>,
    pub max_wait: Option<Duration>,
    shell: OnceCell<Option<Shell>>,
}

struct Shell {
    outbox: Outbox,
    waiting: Waiting,
    _reader: AbortOnDropHandle<()>,
}

impl Shell {
    fn start(dialog: Dialog) -> Self {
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
}

impl HelperShell {
    pub fn new(pool: &Arc<Pool>, target: &Target, sudo: Option<Sudo>, max_wait: Option<Duration>) -> Self {
        Self { pool: pool.clone(), target: target.clone(), sudo, max_wait, shell: OnceCell::new() }
    }

    /// `None` where the account has SFTP alone.
    async fn shell(&self) -> Option<&Shell> {
        let start = || async {
            (self.target.server.shell != ShellChoice::None).then_some(())?;
            let opened = Dialog::open(&self.pool, &self.target, ConnectionKind::Bulk, self.sudo.as_ref(), false);
            opened.await.ok().map(Shell::start)
        };
        self.shell.get_or_init(start).await.as_ref()
    }

    /// A call that starts no job must not wait for ever on a shell that has stalled.
    pub async fn in_time<T>(&self, answer: impl Future<Output = T>) -> Result<T> {
        let Some(limit) = self.max_wait else { return Ok(answer.await) };
        let late = |_| fail!("timeout-sftp", alias = &self.target.server.alias, limit = limit);
        tokio::time::timeout(limit, answer).await.map_err(late)
    }

    pub async fn digest(&self, path: &UnixPath) -> Option<Digest> {
        let answer = self.shell().await?.ask("cv_digest", &[path]).await?;
        Digest::try_from(hex::decode(answer.get(..64)?).ok()?).ok()
    }

    pub async fn block_sums(&self, path: &UnixPath, size: u64) -> Option<BlockSums> {
        let length = blocks::block_length(size);
        let answer = self.shell().await?.ask(&format!("cv_block_sums {length} {}", size / length), &[path]).await?;
        let numbered = |word: &str| word.split_once(':').and_then(|(at, sum)| at.parse().ok().zip(sum.parse().ok()));
        let sums: BTreeMap<u64, u32> = answer.split_whitespace().map(numbered).collect::<Option<_>>()?;
        let is_whole = sums.keys().copied().eq(0..size / length);
        is_whole.then(|| BlockSums::from_cksum(length, &Vec::from_iter(sums.into_values())))
    }

    pub async fn copy_range(&self, old: &UnixPath, new: &UnixPath, range: SharedRange) -> Result<()> {
        let order = format!("cv_copy_range {} {} {}", range.old_offset, range.new_offset, range.length);
        let answer = async { self.shell().await?.ask(&order, &[old, new]).await };
        answer.await.map(drop).ok_or_else(|| self.pool.lost(&self.target))
    }

    pub async fn hard_links(&self, path: &UnixPath) -> Option<u64> {
        self.in_time(self.shell().await?.ask("cv_links", &[path])).await.ok()??.parse().ok()
    }

    pub async fn remove_on_exit(&self, path: &UnixPath) {
        if let Some(shell) = self.shell().await {
            drop(self.in_time(shell.ask("cv_remove_on_exit", &[path])).await);
        }
    }

    pub async fn copy_extended_attributes(&self, from: &UnixPath, to: &UnixPath) -> Result<AttributeCopy> {
        let Some(shell) = self.shell().await else { return Ok(AttributeCopy::Unknown) };
        match self.in_time(shell.ask("cv_copy_extended_attributes", &[from, to])).await?.as_deref() {
            Some("done") => Ok(AttributeCopy::Done),
            Some("failed") => Ok(AttributeCopy::Failed),
            Some(_) => Ok(AttributeCopy::Unknown),
            None => Err(self.pool.lost(&self.target)),
        }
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
