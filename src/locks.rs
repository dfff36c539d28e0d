//! Locks by name, which keep two edits of one file, or two pickups from one folder, from meeting.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};

use tokio::runtime::Handle;
use tokio::sync::OwnedMutexGuard;

use crate::error::Result;
use crate::store::Cluster;
use crate::sync::Lock;

/// A place and a name, with a NUL between them.
type Key = Vec<u8>;

static LOCKS: LazyLock<Mutex<HashMap<Key, Weak<tokio::sync::Mutex<()>>>>> = LazyLock::new(Mutex::default);
static CLUSTER: OnceLock<Arc<Cluster>> = OnceLock::new();

pub struct LockGuard {
    key: Key,
    within_node: Option<OwnedMutexGuard<()>>,
}

/// From now on, each lock holds against the other nodes too.
pub fn share_with(cluster: Arc<Cluster>) {
    drop(CLUSTER.set(cluster));
}

pub async fn lock(place: &str, name: &[u8]) -> Result<LockGuard> {
    let key = [place.as_bytes(), b"\0", name].concat();
    let lock = {
        let mut locks = LOCKS.locked();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(key.clone(), Arc::downgrade(&lock));
        lock
    };
    // Made first, so that a caller that leaves half way still gives the lock up.
    let guard = LockGuard { key, within_node: Some(lock.lock_owned().await) };
    if let Some(cluster) = CLUSTER.get() {
        cluster.lock(&guard.key).await?;
    }
    Ok(guard)
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        let (Some(cluster), Ok(runtime)) = (CLUSTER.get(), Handle::try_current()) else { return };
        let (key, within_node) = (std::mem::take(&mut self.key), self.within_node.take());
        runtime.spawn(async move {
            cluster.unlock(&key).await;
            drop(within_node);
        });
    }
}
