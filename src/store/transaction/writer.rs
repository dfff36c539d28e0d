//! The one thread that writes. It commits whatever has queued up as one group, and answers once that is durable.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, Sender};

use futures::channel::oneshot;
use indexmap::IndexSet;
use tokio_util::sync::CancellationToken;

use super::{Context, Effects, Source, Transaction};
use crate::error::{Error, Result, fail};
use crate::model::audit::Event;
use crate::store::Topic;

const MOST_WRITES: usize = 20_000;
const MOST_BYTES: usize = 64 << 20;

type Answer = Box<dyn FnOnce(Result<()>) + Send>;

pub struct Change {
    /// Keys that it will probably read, which a back end may fetch for a whole group at once.
    pub reads: Vec<Vec<u8>>,
    apply: Box<dyn FnOnce(&mut Transaction) -> Answer + Send>,
}

/// Changes that share a commit.
#[derive(Default)]
pub struct Group {
    pub effects: Effects,
    pub has_effects: bool,
    bytes: usize,
    answers: Vec<Answer>,
}

#[derive(Clone)]
pub struct Writer {
    changes: Sender<Change>,
    /// Cancelled when the thread ends, however it does.
    pub stopped: CancellationToken,
}

impl Group {
    pub fn add(&mut self, context: &Context, source: &dyn Source, change: Change) {
        let group = &self.effects.writes;
        let mut transaction =
            Transaction { context, source, group, effects: Effects::default(), unsettled: IndexSet::new() };
        self.answers.push((change.apply)(&mut transaction));
        let Effects { writes, topics, notified, records } = transaction.effects;
        self.has_effects |= !writes.is_empty() || !records.is_empty();
        self.bytes += writes.values().flatten().map(Vec::len).sum::<usize>();
        self.effects.writes.extend(writes);
        self.effects.topics.extend(topics);
        self.effects.notified.extend(notified);
        self.effects.records.extend(records);
    }

    pub fn is_full(&self) -> bool {
        self.effects.writes.len() >= MOST_WRITES || self.bytes >= MOST_BYTES
    }

    /// Tells the observer, then those who wait, then those who asked.
    pub fn answer(self, context: &Context, committed: Result<()>) {
        let Effects { mut topics, notified, records, .. } = self.effects;
        if self.has_effects && committed.is_ok() {
            if let Some(observer) = context.observer.get() {
                let endings = records.iter().filter(|record| record.event == Event::Ended);
                observer(notified, endings.filter_map(|record| record.outcome).collect());
            }
            topics.push(Topic::Commit);
        }
        context.signals.raise(&topics);
        for answer in self.answers {
            answer(committed.clone());
        }
    }
}

impl Writer {
    pub fn start(serve: impl FnOnce(Receiver<Change>) + Send + 'static) -> Result<Self> {
        let (sender, changes) = mpsc::channel();
        let stopped = CancellationToken::new();
        let on_exit = stopped.clone().drop_guard();
        let run = move || {
            let _on_exit = on_exit;
            serve(changes);
        };
        std::thread::Builder::new().name("store".into()).spawn(run).map_err(Error::internal)?;
        Ok(Self { changes: sender, stopped })
    }

    pub async fn stop(self) {
        drop(self.changes);
        self.stopped.cancelled().await;
    }

    /// The change is queued at once, and is made even if the caller leaves before the answer.
    pub fn write<T, F>(&self, reads: Vec<Vec<u8>>, change: F) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        let apply = move |transaction: &mut Transaction| -> Answer {
            let apply = || change(transaction).and_then(|value| transaction.settle().map(|()| value));
            // A fault in one change must not stop the others.
            let outcome = catch_unwind(AssertUnwindSafe(apply)).unwrap_or_else(|_| Err(Error::internal("panic")));
            if outcome.is_err() {
                transaction.effects = Effects::default();
            }
            Box::new(move |committed| drop(reply.send(committed.and(outcome))))
        };
        drop(self.changes.send(Change { reads, apply: Box::new(apply) }));
        async { answer.await.map_err(|_| fail!("store_damaged-stopped"))? }
    }
}
