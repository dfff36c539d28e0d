//! Locks by name, which keep two edits of one file, or two pickups from one folder, from meeting.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use tokio::sync::OwnedMutexGuard;

use crate::sync::Lock;

type Key = (String, Vec<u8>);

static LOCKS: LazyLock<Mutex<HashMap<Key, Weak<tokio::sync::Mutex<()>>>>> = LazyLock::new(Mutex::default);

pub async fn lock(place: &str, name: &[u8]) -> OwnedMutexGuard<()> {
    let lock = {
        let mut locks = LOCKS.locked();
        let key = (place.to_owned(), name.to_owned());
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(key, Arc::downgrade(&lock));
        lock
    };
    lock.lock_owned().await
}
