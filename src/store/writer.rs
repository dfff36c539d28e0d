//! The one thread that writes. It commits whatever has queued up as one group, and answers once that is on disk.

use std::sync::atomic::AtomicU64;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::database::{Database, Writes};
use super::keys;
use super::signals::{Signals, Topic};
use super::trail::Trail;
use crate::error::{Error, Result, fail};
use crate::model::audit::Record;
use crate::model::job::Job;

const LARGEST_GROUP: usize = 20_000;

pub type Observer = Box<dyn Fn(Vec<Job>) + Send + Sync>;

/// What the store and its writer both hold.
pub struct Shared {
    pub database: Database,
    pub signals: Arc<Signals>,
    pub observer: OnceLock<Observer>,
    pub room_capacity: AtomicU64,
}

/// One change. It sees the earlier ones of its group, and leaves nothing behind if it fails.
pub struct Transaction<'a> {
    pub shared: &'a Shared,
    group: &'a Writes,
    effects: Effects,
    /// Stages to look at again before the change is over.
    pub unsettled: IndexSet<Uuid>,
}

#[derive(Default)]
struct Effects {
    writes: Writes,
    topics: Vec<Topic>,
    stirred: Vec<Job>,
    records: Vec<Record>,
}

impl Transaction<'_> {
    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        match self.effects.writes.get(key).or_else(|| self.group.get(key)) {
            Some(written) => written.as_ref().map(|bytes| self.shared.database.decode(bytes)).transpose(),
            None => self.shared.database.get(key),
        }
    }

    pub fn put(&mut self, key: impl Into<Vec<u8>>, value: &impl Serialize) -> Result<()> {
        self.effects.writes.insert(key.into(), Some(serde_json::to_vec(value).map_err(Error::internal)?));
        Ok(())
    }

    pub fn mark(&mut self, key: Vec<u8>) {
        self.effects.writes.insert(key, Some(Vec::new()));
    }

    pub fn remove(&mut self, key: Vec<u8>) {
        self.effects.writes.insert(key, None);
    }

    /// Wakes whoever waits on this, after the commit.
    pub fn touch(&mut self, topic: Topic) {
        self.effects.topics.push(topic);
    }

    /// The change is made only if this reaches the audit.
    pub fn record(&mut self, record: Record) {
        self.effects.records.push(record);
    }

    /// Shows the observer a job that has come to need a worker, or has ended without one, after the commit.
    pub fn stir(&mut self, job: Job) {
        self.effects.stirred.push(job);
    }
}

type Answer = Box<dyn FnOnce(Result<()>) + Send>;
type Change = Box<dyn FnOnce(&mut Transaction) -> Answer + Send>;

pub struct Writer(Sender<Change>);

impl Writer {
    pub fn start(shared: Arc<Shared>, trail: Trail) -> Result<Self> {
        let (sender, changes) = mpsc::channel();
        let thread = std::thread::Builder::new().name("store".into());
        thread.spawn(move || serve(&shared, trail, &changes)).map_err(Error::internal)?;
        Ok(Self(sender))
    }

    /// The change is made even if the caller leaves before the answer.
    pub async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let change: Change = Box::new(move |transaction| {
            let outcome = change(transaction).and_then(|value| transaction.settle().map(|()| value));
            if outcome.is_err() {
                transaction.effects = Effects::default();
            }
            Box::new(move |committed| drop(reply.send(committed.and(outcome))))
        });
        drop(self.0.send(change));
        answer.await.map_err(|_| fail!("store_damaged-stopped"))?
    }
}

fn commit(shared: &Shared, trail: &mut Trail, group: &mut Effects) -> Result<()> {
    if !group.records.is_empty() {
        trail.append(&group.records)?;
        group.writes.insert(keys::AUDIT.to_vec(), Some(serde_json::to_vec(&trail.head).map_err(Error::internal)?));
    }
    shared.database.commit(&group.writes)
}

fn serve(shared: &Shared, mut trail: Trail, changes: &Receiver<Change>) {
    while let Ok(first) = changes.recv() {
        let (mut group, mut answers) = (Effects::default(), Vec::new());
        for change in std::iter::once(first).chain(changes.try_iter()) {
            let mut transaction =
                Transaction { shared, group: &group.writes, effects: Effects::default(), unsettled: IndexSet::new() };
            answers.push(change(&mut transaction));
            let Effects { writes, topics, stirred, records } = transaction.effects;
            group.writes.extend(writes);
            group.topics.extend(topics);
            group.stirred.extend(stirred);
            group.records.extend(records);
            if group.writes.len() >= LARGEST_GROUP {
                break;
            }
        }
        let committed = commit(shared, &mut trail, &mut group);
        if let (Ok(()), Some(observer), false) = (&committed, shared.observer.get(), group.stirred.is_empty()) {
            observer(group.stirred);
        }
        group.topics.extend((!group.writes.is_empty()).then_some(Topic::Commit));
        shared.signals.raise(&group.topics);
        for answer in answers {
            answer(committed.clone());
        }
        if committed.is_ok()
            && let Err(error) = shared.database.checkpoint_if_due()
        {
            tracing::error!(%error, "checkpoint failed");
        }
    }
}
