//! The one thread that writes. It commits whatever has queued up as one group, and answers once that is on disk.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::database::{Database, Writes};
use super::signals::{Signals, Topic};
use crate::error::{Error, Result, fail};

const LARGEST_GROUP: usize = 20_000;

/// One change. It sees the earlier ones of its group, and leaves nothing behind if it fails.
pub struct Transaction<'a> {
    pub database: &'a Database,
    group: &'a Writes,
    writes: Writes,
    touched: Vec<Uuid>,
}

impl Transaction<'_> {
    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        match self.writes.get(key).or_else(|| self.group.get(key)) {
            Some(written) => written.as_ref().map(|bytes| self.database.decode(bytes)).transpose(),
            None => self.database.get(key),
        }
    }

    pub fn put(&mut self, key: impl Into<Vec<u8>>, value: &impl Serialize) -> Result<()> {
        self.writes.insert(key.into(), Some(serde_json::to_vec(value).map_err(Error::internal)?));
        Ok(())
    }

    pub fn mark(&mut self, key: Vec<u8>) {
        self.writes.insert(key, Some(Vec::new()));
    }

    pub fn remove(&mut self, key: Vec<u8>) {
        self.writes.insert(key, None);
    }

    /// Wakes whoever waits on this job or batch, after the commit.
    pub fn touch(&mut self, id: Uuid) {
        self.touched.push(id);
    }
}

type Answer = Box<dyn FnOnce(Result<()>) + Send>;
type Change = Box<dyn FnOnce(&mut Transaction) -> Answer + Send>;

pub struct Writer(Sender<Change>);

impl Writer {
    pub fn start(database: Arc<Database>, signals: Arc<Signals>) -> Result<Self> {
        let (sender, changes) = mpsc::channel();
        let thread = std::thread::Builder::new().name("store".into());
        thread.spawn(move || serve(&database, &signals, &changes)).map_err(Error::internal)?;
        Ok(Self(sender))
    }

    pub async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let change: Change = Box::new(move |transaction| {
            let outcome = change(transaction);
            if outcome.is_err() {
                transaction.writes.clear();
            }
            Box::new(move |committed| drop(reply.send(committed.and(outcome))))
        });
        drop(self.0.send(change));
        answer.await.map_err(|_| fail!("store_damaged-stopped"))?
    }
}

fn serve(database: &Database, signals: &Signals, changes: &Receiver<Change>) {
    while let Ok(first) = changes.recv() {
        let (mut group, mut touched, mut answers) = (Writes::new(), Vec::new(), Vec::new());
        for change in std::iter::once(first).chain(changes.try_iter()) {
            let mut transaction = Transaction { database, group: &group, writes: Writes::new(), touched: Vec::new() };
            answers.push(change(&mut transaction));
            touched.append(&mut transaction.touched);
            let writes = transaction.writes;
            group.extend(writes);
            if group.len() >= LARGEST_GROUP {
                break;
            }
        }
        let committed = database.commit(&group);
        for id in touched {
            signals.raise(Topic::State(id));
        }
        for answer in answers {
            answer(committed.clone());
        }
        if committed.is_ok()
            && let Err(error) = database.checkpoint_if_due()
        {
            tracing::error!(%error, "checkpoint failed");
        }
    }
}
