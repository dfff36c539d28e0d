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

/// For ever: `upcoming` gives the earliest so many, and `keep` must take one off the list.
pub async fn run_timer_loop<T, F: Future<Output = Result<()>>>(
    store: &Store,
    topic: Topic,
    upcoming: impl Fn(usize) -> Result<Vec<(Timestamp, T)>>,
    keep: impl Fn(T) -> F,
) {
    let mut changes = store.signals.listen(topic);
    loop {
        let kept = match upcoming(1).map(|first| first.first().map(|(at, _)| elapsed(now(), *at))) {
            Ok(None) => {
                changes.raised().await;
                continue;
            }
            Ok(Some(left)) if !left.is_zero() => {
                drop(timeout(left.min(LONGEST_TIMER), changes.raised()).await);
                continue;
            }
            _ => upcoming(AT_ONCE).map(|listed| {
                try_join_all(listed.into_iter().filter(|(at, _)| *at <= now()).map(|(_, due)| keep(due)))
            }),
        };
        if let Err(error) = async { kept?.await }.await {
            tracing::warn!(%error, "what is due is held up");
            sleep(AFTER_A_FAILURE).await;
        }
    }
}

impl Scheduler {
    pub(super) async fn run_alarms(self: Arc<Self>) {
        let store = &self.store;
        let upcoming =
            |limit| Ok(store.next_alarms(limit)?.iter().filter_map(|job| Some((job.alarm()?, job.id))).collect());
        let ring = |id| async move { store.transition(id, vec![Event::Ring]).await.map(drop) };
        run_timer_loop(store, Topic::Alarms, upcoming, ring).await;
    }
}
