//! How long a node may act on its jobs before it must hear from the database again.

use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;

use crate::error::{Code, Result};

const PAUSE_IN_AN_OUTAGE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Default)]
struct State {
    /// Counts the times that the node has been given up.
    term: u64,
    /// By both clocks: the first stands still while a machine sleeps, and the second can be set back.
    until: Option<(Instant, SystemTime)>,
}

#[derive(Default)]
pub struct Lease(watch::Sender<State>);

impl Lease {
    pub fn term(&self) -> u64 {
        self.0.borrow().term
    }

    pub fn is_valid(&self) -> bool {
        self.is_valid_in(self.term())
    }

    pub fn is_valid_in(&self, term: u64) -> bool {
        let state = *self.0.borrow();
        state.term == term
            && state.until.is_some_and(|(steady, wall)| Instant::now() < steady && SystemTime::now() < wall)
    }

    /// `asked_at` is when the request left, since the database may have answered long ago.
    pub(super) fn renew(&self, asked_at: (Instant, SystemTime), length: Duration) {
        self.0.send_modify(|state| state.until = Some((asked_at.0 + length, asked_at.1 + length)));
    }

    pub(super) fn end_term(&self) {
        self.0.send_modify(|state| *state = State { term: state.term + 1, until: None });
    }

    /// `work` stands still while the lease has lapsed. It is dropped if other nodes have taken this one's jobs.
    pub async fn hold<F: Future>(&self, work: F) -> Option<F::Output> {
        let mut work = pin!(work);
        let mut changes = self.0.subscribe();
        let term = self.term();
        while changes.borrow_and_update().term == term {
            let advance =
                std::future::poll_fn(
                    |context| {
                        if self.is_valid_in(term) { work.as_mut().poll(context) } else { Poll::Pending }
                    },
                );
            tokio::select! {
                output = advance => return Some(output),
                _ = changes.changed() => {}
            }
        }
        None
    }
}

/// Tries again until the database is back. It is for work that can be repeated, under `Lease::hold`.
pub async fn despite_outage<T, F: Future<Output = Result<T>>>(work: impl Fn() -> F) -> Result<T> {
    loop {
        match work().await {
            Err(error) if error.code() == Code::DatabaseUnavailable => tokio::time::sleep(PAUSE_IN_AN_OUTAGE).await,
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn work_waits_for_a_renewal_and_does_not_outlive_its_term() {
        let lease = Lease::default();
        let renew = |seconds| lease.renew((Instant::now(), SystemTime::now()), Duration::from_secs(seconds));
        let mut paused = pin!(lease.hold(async { 1 }));
        renew(0);
        assert_eq!(paused.as_mut().now_or_never(), None);
        renew(60);
        assert_eq!(paused.await, Some(1));

        renew(0);
        let mut lost = pin!(lease.hold(async { 2 }));
        assert_eq!(lost.as_mut().now_or_never(), None);
        lease.end_term();
        renew(60);
        assert_eq!(lost.await, None);
    }
}
