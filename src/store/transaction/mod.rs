//! What each change to the store does, whatever the back end. Changes read and write records by key, one after the other.

mod audit;
mod backend;
pub mod changes;
mod documents;
mod history;
mod jobs;
pub mod keys;
mod notices;
mod pickups;
mod placement;
mod rooms;
mod runs;
mod schedules;
mod stages;
pub mod weight;
mod writer;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock};

use indexmap::IndexSet;
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

pub use backend::{Backend, Entry, Scan};
pub use placement::{Placement, node_for};
pub use writer::{Change, Group, Writer};

use crate::error::{Error, Result};
use crate::model::audit::Record;
use crate::model::job::Job;
use crate::model::notice::Subscription;
use crate::store::{Observer, Signals, Topic};

/// `None` removes the key.
pub type Writes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// What a store and its writer both hold.
pub struct Context {
    pub signals: Arc<Signals>,
    pub observer: OnceLock<Observer>,
    pub room_capacity: AtomicU64,
    pub subscriptions: Mutex<Arc<[Subscription]>>,
    /// For a node of a cluster.
    pub placement: Option<Placement>,
}

/// The committed records, as the writer sees them. Its methods block.
pub trait Source {
    fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// The first that start with `prefix`.
    fn first_keys(&self, prefix: &[u8], limit: usize) -> Result<Vec<Vec<u8>>>;

    fn damaged(&self, cause: serde_json::Error) -> Error;

    /// Fails for a key that the back end cannot hold.
    fn check_key(&self, _key: &[u8]) -> Result<()> {
        Ok(())
    }
}

/// One change. It sees the earlier ones of its group, and leaves nothing behind if it fails.
pub struct Transaction<'a> {
    context: &'a Context,
    pub source: &'a dyn Source,
    group: &'a Writes,
    effects: Effects,
    /// Stages to look at again before the change is over.
    unsettled: IndexSet<Uuid>,
}

#[derive(Default)]
pub struct Effects {
    pub writes: Writes,
    pub topics: Vec<Topic>,
    pub notified: Vec<Job>,
    pub records: Vec<Record>,
}

impl Context {
    pub fn new(placement: Option<Placement>) -> Self {
        Self {
            signals: Arc::default(),
            observer: OnceLock::new(),
            room_capacity: u64::MAX.into(),
            subscriptions: Mutex::default(),
            placement,
        }
    }
}

impl Transaction<'_> {
    fn context(&self) -> &Context {
        self.context
    }

    pub fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.effects.writes.get(key).or_else(|| self.group.get(key)) {
            Some(written) => Ok(written.clone()),
            None => self.source.bytes(key),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        let decode = |bytes: Vec<u8>| serde_json::from_slice(&bytes).map_err(|cause| self.source.damaged(cause));
        self.bytes(key)?.map(decode).transpose()
    }

    pub fn put_bytes(&mut self, key: Vec<u8>, bytes: Vec<u8>) -> Result<()> {
        self.source.check_key(&key)?;
        self.effects.writes.insert(key, Some(bytes));
        Ok(())
    }

    pub fn put(&mut self, key: impl Into<Vec<u8>>, value: &impl Serialize) -> Result<()> {
        self.put_bytes(key.into(), serde_json::to_vec(value).map_err(Error::internal)?)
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
