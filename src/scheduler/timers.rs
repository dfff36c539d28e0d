//! What is due by the clock. The times are an index in the store, so nothing is rebuilt after a restart.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::{LONGEST_TIMER, Scheduler};
use crate::error::Result;
use crate::model::state::Event;
use crate::model::{elapsed, now};
use crate::store::{Store, Topic};

const AT_ONCE: usize = 256;
const AFTER_A_FAILURE: Duration = Duration::from_secs(2);

/// For ever: `upcoming` gives the earliest so many, and `fire` must take one off the list.
pub async fn run_timer_loop<T, U, F>(
    store: &dyn Store,
    topic: Topic,
    upcoming: impl Fn(usize) -> U,
    fire: impl Fn(T) -> F,
) where
    U: Future<Output = Result<Vec<(Timestamp, T)>>>,
    F: Future<Output = Result<()>>,
{
    let mut changes = store.signals().listen(topic);
    loop {
        match fire_due(&upcoming, &fire).await {
            Ok(None) => changes.raised().await,
            Ok(Some(Duration::ZERO)) => {}
            Ok(Some(left)) => drop(timeout(left.min(LONGEST_TIMER), changes.raised()).await),
            Err(error) => {
                tracing::warn!(%error, "what is due is held up");
                sleep(AFTER_A_FAILURE).await;
            }
        }
    }
}

/// Returns how long to wait before the next look, unless nothing is to come.
async fn fire_due<T, U, F>(upcoming: &impl Fn(usize) -> U, fire: &impl Fn(T) -> F) -> Result<Option<Duration>>
where
    U: Future<Output = Result<Vec<(Timestamp, T)>>>,
    F: Future<Output = Result<()>>,
{
    let Some((first, _)) = upcoming(1).await?.pop() else { return Ok(None) };
    let left = elapsed(now(), first);
    if left.is_zero() {
        let mut firings = Vec::new();
        for (at, due) in upcoming(AT_ONCE).await? {
            if at <= now() {
                firings.push(fire(due));
            }
        }
        try_join_all(firings).await?;
    }
    Ok(Some(left))
}

impl Scheduler {
    pub(super) async fn run_alarms(self: Arc<Self>) {
        let store = &*self.services.store;
        let upcoming = |limit| async move {
            let jobs = store.next_alarms(limit).await?;
            Ok(jobs.iter().filter_map(|job| Some((job.alarm()?, job.id))).collect())
        };
        let ring = |id| async move { store.apply(id, Event::Ring).await.map(drop) };
        run_timer_loop(store, Topic::Alarms, upcoming, ring).await;
    }
}
