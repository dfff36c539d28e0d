//! The one thread that writes. It commits whatever has queued up as one group, and answers once that is on disk.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use indexmap::IndexSet;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::audit_log::AuditLog;
use super::database::Writes;
use crate::model::notice::Subscription;

use super::{Reader, keys};
use crate::error::{Error, Result, fail};
use crate::model::audit::{Event, Record};
use crate::model::job::Job;
use crate::store::{Observer, Signals, Topic};

const LARGEST_GROUP: usize = 20_000;

const AUDIT_RETRY: Duration = Duration::from_secs(1);

/// What the store and its writer both hold.
pub struct Shared {
    pub reader: Reader,
    pub signals: Arc<Signals>,
    pub observer: OnceLock<Observer>,
    pub room_capacity: AtomicU64,
    pub subscriptions: Mutex<Arc<[Subscription]>>,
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
    notified: Vec<Job>,
    records: Vec<Record>,
}

impl Transaction<'_> {
    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        match self.effects.writes.get(key).or_else(|| self.group.get(key)) {
            Some(written) => written.as_ref().map(|bytes| self.shared.reader.database().decode(bytes)).transpose(),
            None => self.shared.reader.database().get(key),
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
    pub fn notify(&mut self, job: Job) {
        self.effects.notified.push(job);
    }
}

type Answer = Box<dyn FnOnce(Result<()>) + Send>;
type Change = Box<dyn FnOnce(&mut Transaction) -> Answer + Send>;

pub struct Writer {
    changes: Sender<Change>,
    /// Cancelled when the thread ends, however it does.
    pub stopped: CancellationToken,
}

impl Writer {
    pub fn start(shared: Arc<Shared>, audit_log: AuditLog) -> Result<Self> {
        let (sender, changes) = mpsc::channel();
        let stopped = CancellationToken::new();
        let on_exit = stopped.clone().drop_guard();
        let run = move || {
            let _on_exit = on_exit;
            serve(&shared, audit_log, &changes);
        };
        std::thread::Builder::new().name("store".into()).spawn(run).map_err(Error::internal)?;
        Ok(Self { changes: sender, stopped })
    }

    pub async fn stop(self) {
        drop(self.changes);
        self.stopped.cancelled().await;
    }

    /// The change is made even if the caller leaves before the answer.
    pub async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let change: Change = Box::new(move |transaction| {
            let apply = || change(transaction).and_then(|value| transaction.settle().map(|()| value));
            // A fault in one change must not stop the others.
            let outcome = catch_unwind(AssertUnwindSafe(apply)).unwrap_or_else(|_| Err(Error::internal("panic")));
            if outcome.is_err() {
                transaction.effects = Effects::default();
            }
            Box::new(move |committed| drop(reply.send(committed.and(outcome))))
        });
        drop(self.changes.send(change));
        answer.await.map_err(|_| fail!("store_damaged-stopped"))?
    }
}

/// A request is recorded before its commit, so that nothing runs unrecorded. What became of a job is recorded after,
/// from lines that the commit holds, so that a crash in between makes it neither false nor doubled.
fn commit(shared: &Shared, audit_log: &mut AuditLog, mut writes: Writes, records: &[Record]) -> Result<()> {
    let database = shared.reader.database();
    if writes.is_empty() && records.is_empty() {
        return Ok(());
    }
    database.prepare(&writes)?;
    if records.is_empty() {
        return database.commit(writes);
    }
    let (results, requests): (Vec<_>, Vec<_>) = records.iter().partition(|record| record.event.is_about_a_job());
    audit_log.append(&requests)?;
    let (head, lines) = audit_log.seal(&results)?;
    writes.insert(keys::AUDIT.to_vec(), Some(serde_json::to_vec(&head).map_err(Error::internal)?));
    if !lines.is_empty() {
        writes.insert(keys::AUDIT_LINES.to_vec(), Some(serde_json::to_vec(&lines).map_err(Error::internal)?));
    }
    database.commit(writes)?;
    audit_log.add_committed(head, lines);
    Ok(())
}

/// Does the upkeep that is due, for as long as no change waits. `None` once the store has been dropped.
fn next_change(shared: &Shared, audit_log: &mut AuditLog, changes: &Receiver<Change>) -> Option<Change> {
    let database = shared.reader.database();
    loop {
        let was_compacting = database.is_compacting();
        if let Err(error) = database.maintain() {
            tracing::error!(%error, "upkeep of the store failed");
        }
        let max_wait = match (database.is_compacting(), audit_log.catch_up()) {
            (true, _) => Duration::ZERO,
            (false, Err(_)) => AUDIT_RETRY,
            (false, Ok(())) => Duration::MAX,
        };
        if was_compacting && !database.is_compacting() {
            shared.signals.raise(&[Topic::Compacted]);
        }
        match changes.recv_timeout(max_wait) {
            Err(RecvTimeoutError::Timeout) => {}
            received => return received.ok(),
        }
    }
}

fn serve(shared: &Shared, mut audit_log: AuditLog, changes: &Receiver<Change>) {
    while let Some(first) = next_change(shared, &mut audit_log, changes) {
        let mut group = Effects::default();
        let mut answers = Vec::new();
        for change in std::iter::once(first).chain(changes.try_iter()) {
            let mut transaction =
                Transaction { shared, group: &group.writes, effects: Effects::default(), unsettled: IndexSet::new() };
            answers.push(change(&mut transaction));
            let Effects { writes, topics, notified, records } = transaction.effects;
            group.writes.extend(writes);
            group.topics.extend(topics);
            group.notified.extend(notified);
            group.records.extend(records);
            if group.writes.len() >= LARGEST_GROUP {
                break;
            }
        }
        let has_writes = !group.writes.is_empty() || !group.records.is_empty();
        let was_compacting = shared.reader.database().is_compacting();
        let committed = commit(shared, &mut audit_log, group.writes, &group.records);
        if let (Ok(()), Some(observer), true) = (&committed, shared.observer.get(), has_writes) {
            let endings = group.records.iter().filter(|record| record.event == Event::Ended);
            observer(group.notified, endings.filter_map(|record| record.outcome).collect());
        }
        group.topics.extend((has_writes && committed.is_ok()).then_some(Topic::Commit));
        if was_compacting && !shared.reader.database().is_compacting() {
            group.topics.push(Topic::Compacted);
        }
        shared.signals.raise(&group.topics);
        for answer in answers {
            answer(committed.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Files, SledStore};
    use super::*;
    use crate::error::Code;
    use crate::store::{AuditStore, Store};

    fn store(folder: &tempfile::TempDir) -> SledStore {
        let [queue, witness, audit] = ["queue", "witness", "audit"].map(|name| folder.path().join(name));
        SledStore::open(&Files { queue, witness, audit }).unwrap()
    }

    #[tokio::test]
    async fn a_change_that_panics_fails_alone_and_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(&folder);
        let faulty = |transaction: &mut Transaction| -> Result<()> {
            transaction.put(b"Dkey".to_vec(), &1)?;
            panic!("on purpose")
        };
        assert_eq!(store.writer.write(faulty).await.unwrap_err().code(), Code::Internal);
        assert_eq!(store.writer.write(|transaction| transaction.get::<u8>(b"Dkey")).await, Ok(None));
        assert_eq!(store.check_health().await, Ok(()));
    }

    #[tokio::test]
    async fn a_writer_that_dies_is_noticed_and_unhealthy() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(&folder);
        store.observe(Box::new(|_, _| panic!("on purpose")));
        assert_eq!(store.record(Record::default()).await, Err(fail!("store_damaged-stopped")));
        store.failed().await;
        assert_eq!(store.check_health().await, Err(fail!("store_damaged-stopped")));
    }
}
