//! Locks and blocking work, without a panic on the way.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{Error, Result};

pub trait Lock<T> {
    /// A panic in one job must not take the daemon's shared state with it.
    fn locked(&self) -> MutexGuard<'_, T>;
}

impl<T> Lock<T> for Mutex<T> {
    fn locked(&self) -> MutexGuard<'_, T> {
        self.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}
