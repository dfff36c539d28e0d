//! Locks, background tasks and blocking work, without a panic on the way.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::runtime::{Builder, Handle, RuntimeFlavor};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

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

/// For long blocking work that waits on the store, which needs the threads of `blocking` itself.
pub async fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let runtime = Handle::current();
    let (sender, outcome) = tokio::sync::oneshot::channel();
    let run = move || {
        let _within = runtime.enter();
        drop(sender.send(work()));
    };
    std::thread::Builder::new().spawn(run).map_err(Error::internal)?;
    outcome.await.map_err(Error::internal)?
}

/// For work that `on_own_thread` runs.
pub fn wait<T>(work: impl Future<Output = T>) -> T {
    Handle::current().block_on(work)
}

/// For work that borrows, and that may keep the processor busy: other tasks move to another thread meanwhile.
pub fn without_blocking_others<T>(is_long: bool, work: impl FnOnce() -> T) -> T {
    let has_others =
        || Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread);
    if is_long && has_others() { tokio::task::block_in_place(work) } else { work() }
}

/// For blocking code that may or may not be on one of the runtime's threads, or have a runtime at all.
pub fn wait_apart<T: Send>(work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let run = || Builder::new_current_thread().enable_all().build().map_err(Error::internal)?.block_on(work);
    std::thread::scope(|scope| scope.spawn(run).join()).map_err(|_| Error::internal("thread"))?
}

/// How many of something there are now.
#[derive(Clone, Default)]
pub struct Gauge(Arc<AtomicUsize>);

/// Counts in its gauge until it is dropped.
pub struct Counted(Gauge);

impl Gauge {
    pub fn add_one(&self) -> Counted {
        self.0.fetch_add(1, Relaxed);
        Counted(self.clone())
    }
}

impl Counted {
    /// This one included.
    pub fn total(&self) -> usize {
        self.0.0.load(Relaxed)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}

/// Background tasks that are stopped together.
#[derive(Default)]
pub struct TaskGroup {
    tracker: TaskTracker,
    stopped: CancellationToken,
}

impl TaskGroup {
    pub fn spawn(&self, task: impl Future<Output: Send + 'static> + Send + 'static) {
        self.tracker.spawn(self.stopped.clone().run_until_cancelled_owned(task));
    }

    /// Returns once every task has been dropped. One that is spawned later never runs.
    pub async fn stop(&self) {
        self.stopped.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}
