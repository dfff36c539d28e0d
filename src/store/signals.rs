//! Waking whoever waits on something stored, so that nothing polls.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use uuid::Uuid;

use crate::sync::Lock;

/// Nodes pass these on to each other, by name.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Topic {
    State(Uuid),
    Output(Uuid),
    /// A job of this server has come, or changed its status.
    Server(Arc<str>),
    /// The same, for any server.
    Queue,
    Room(Arc<str>),
    /// Anything at all has been stored.
    Commit,
    Alarms,
    /// A compaction has ended, well or not.
    Compacted,
    Schedules,
    /// A notice has been written for this destination.
    Notices(Arc<str>),
    /// The config has been read again.
    Subscriptions,
    /// A node has come, gone or changed.
    Nodes,
    /// This node may have jobs that it has not heard of.
    MissedJobs,
    /// A lock that nodes share has been given up.
    Unlocked,
    /// A file that nodes share has been replaced.
    File(Arc<str>),
}

#[derive(Default)]
pub struct Signals(Mutex<HashMap<Topic, watch::Sender<()>>>);

pub struct Listener {
    signals: Arc<Signals>,
    topic: Topic,
    receiver: watch::Receiver<()>,
}

impl Signals {
    /// Listen first, then read the state: no change in between is missed.
    pub fn listen(self: &Arc<Self>, topic: Topic) -> Listener {
        let receiver = self.0.locked().entry(topic.clone()).or_default().subscribe();
        Listener { signals: self.clone(), topic, receiver }
    }

    pub fn raise(&self, topics: &[Topic]) {
        let senders = self.0.locked();
        for sender in topics.iter().filter_map(|topic| senders.get(topic)) {
            sender.send_replace(());
        }
    }

    /// After changes may have been missed.
    pub fn raise_all(&self) {
        for sender in self.0.locked().values() {
            sender.send_replace(());
        }
    }
}

impl Listener {
    pub async fn raised(&mut self) {
        if self.receiver.changed().await.is_err() {
            // Another listener's departure removed the topic.
            self.receiver = self.signals.0.locked().entry(self.topic.clone()).or_default().subscribe();
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut topics = self.signals.0.locked();
        self.receiver = watch::channel(()).1;
        if topics.get(&self.topic).is_some_and(watch::Sender::is_closed) {
            topics.remove(&self.topic);
        }
    }
}
