//! Delivering notices. Each destination has a task of its own, so a dead one delays no other.

mod body;
mod sender;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub use body::title;
pub use sender::check;

use crate::app::App;
use crate::config::notify::Destination;
use crate::error::{Result, fail};
use crate::locks;
use crate::model::job::back_off;
use crate::model::notice::{DeliveryResult, Notice, NoticeEvent, Outbox, Subject};
use crate::model::{elapsed, later, now};
use crate::store::Topic;
use sender::Sender;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// After so many refusals of its content, a notice gives way to those behind it.
const MOST_REJECTIONS: u32 = 5;
const AFTER_A_STORE_FAILURE: Duration = Duration::from_secs(2);

struct Deliverer {
    app: Arc<App>,
    name: String,
    sender: Sender,
    /// The settings under which the last attempt was made. New ones are tried at once.
    tried: Option<Destination>,
    /// The notice whose content was last refused, and how often.
    rejections: (u64, u32),
}

/// For ever, and for each destination that the config comes to have.
pub async fn deliver_notices(app: Arc<App>) {
    let mut edits = app.store.signals().listen(Topic::Subscriptions);
    let mut served = HashSet::new();
    let mut tasks = JoinSet::new();
    loop {
        for name in app.live_setup.last().iter().flat_map(|setup| setup.config.notify.keys()) {
            if served.insert(name.clone()) {
                let sender = Sender::default();
                tasks.spawn(
                    Deliverer { app: app.clone(), name: name.clone(), sender, tried: None, rejections: (0, 0) }.run(),
                );
            }
        }
        edits.raised().await;
    }
}

/// Whether a destination of the config still has notices to get.
pub async fn has_backlog(app: &App) -> Result<bool> {
    for name in app.live_setup.last().iter().flat_map(|setup| setup.config.notify.keys()) {
        if app.store.outbox(name).await?.backlog() > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Sends a trial at once, ahead of any backlog.
pub async fn send_trial(app: &Arc<App>, destination: &Destination) -> Result<Notice> {
    let notice = Notice::new(NoticeEvent::Test, Subject::Test);
    let body = body::render(app, &notice, destination.format, 0).await?;
    Sender::default().send(destination, &notice, body).await.map_err(|failure| failure.error)?;
    Ok(notice)
}

impl Deliverer {
    async fn run(mut self) {
        let signals = self.app.store.signals().clone();
        let mut added = signals.listen(Topic::Notices(self.name.as_str().into()));
        let mut edits = signals.listen(Topic::Subscriptions);
        loop {
            match self.deliver_next().await {
                Ok(Some(Duration::ZERO)) => {}
                Ok(Some(pause)) => drop(timeout(pause.min(LONGEST_PAUSE), edits.raised()).await),
                Ok(None) => tokio::select! {
                    () = added.raised() => {}
                    () = edits.raised() => {}
                },
                Err(error) => {
                    tracing::warn!(%error, "notices are held up");
                    sleep(AFTER_A_STORE_FAILURE).await;
                }
            }
        }
    }

    /// Returns how long to wait before the next one, unless there is none.
    async fn deliver_next(&mut self) -> Result<Option<Duration>> {
        let outbox = self.app.store.outbox(&self.name).await?;
        if outbox.backlog() == 0 {
            return Ok(None);
        }
        let Some(destination) = self.app.setup()?.config.notify.get(&self.name).cloned() else { return Ok(None) };
        let is_edited = self.tried.replace(destination.clone()).is_some_and(|tried| tried != destination);
        let pause = outbox.retry_at.map_or(Duration::ZERO, |at| elapsed(now(), at));
        if !pause.is_zero() && !is_edited {
            return Ok(Some(pause));
        }
        let Some(cluster) = self.app.store.cluster().cloned() else {
            return self.deliver(&destination, &outbox).await.map(|()| Some(Duration::ZERO));
        };
        let alone = async {
            let _alone = locks::lock("notices", self.name.as_bytes()).await?;
            let current = self.app.store.outbox(&self.name).await?;
            // Another node may have made this attempt meanwhile.
            let is_unchanged = (current.next, current.retry_at) == (outbox.next, outbox.retry_at);
            if is_unchanged { self.deliver(&destination, &current).await } else { Ok(()) }
        };
        cluster.lease.hold(alone).await.transpose().map(|_| Some(Duration::ZERO))
    }

    async fn deliver(&mut self, destination: &Destination, outbox: &Outbox) -> Result<()> {
        let delivery = match self.app.store.notice(&self.name, outbox.next).await? {
            Some(notice) => self.attempt(destination, outbox, &notice).await?,
            // As after the recovery of a damaged store.
            None => DeliveryResult::Rejected(fail!("outcome_unknown-store")),
        };
        self.app.store.record_delivery(self.name.clone(), outbox.next, delivery).await
    }

    async fn attempt(&mut self, destination: &Destination, outbox: &Outbox, notice: &Notice) -> Result<DeliveryResult> {
        let untold = outbox.lost.saturating_sub(outbox.lost_and_told);
        let body = body::render(&self.app, notice, destination.format, untold).await?;
        let Err(failure) = self.sender.send(destination, notice, body).await else {
            return Ok(DeliveryResult::Delivered { lost_and_told: outbox.lost });
        };
        tracing::warn!(destination = self.name, error = %failure.error, "a notice was not delivered");
        let earlier = if self.rejections.0 == outbox.next { self.rejections.1 } else { 0 };
        self.rejections = (outbox.next, earlier + u32::from(failure.rejects_content));
        if self.rejections.1 >= MOST_REJECTIONS {
            return Ok(DeliveryResult::Rejected(failure.error));
        }
        let pause = back_off(outbox.failures as usize, FIRST_PAUSE, LONGEST_PAUSE).max(failure.retry_after);
        Ok(DeliveryResult::Failed { error: failure.error, retry_at: later(now(), pause) })
    }
}
