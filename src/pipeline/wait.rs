//! How a call waits: on the store's signals, so that nothing polls.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::call::{LONGEST_TIME, seconds};
use super::{Call, ProgressUpdate, views};
use crate::error::{Code, Result, fail};
use crate::i18n::msg;
use crate::store::{Found, Listener, Topic};
use crate::sync::Lock;

/// Several clients give up on a silent call after a minute.
const LONGEST_SILENT_WAIT: Duration = Duration::from_secs(45);
const FIRST_NOTE: Duration = Duration::from_millis(250);
const PAUSE_IN_AN_OUTAGE: Duration = Duration::from_millis(500);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub enum Subject {
    /// A job or a batch.
    State(Uuid),
    /// A job, and what it writes.
    Output(Uuid),
    Room(String),
}

impl From<Uuid> for Subject {
    fn from(id: Uuid) -> Self {
        Self::State(id)
    }
}

impl Call {
    pub fn deadline(&self, wait: f64) -> Instant {
        let may_stay = self.progress.is_some() || self.caller.role.is_person();
        self.began + seconds(wait).min(if may_stay { LONGEST_TIME } else { LONGEST_SILENT_WAIT })
    }

    /// For a call that sends no progress notification.
    pub fn deadline_in_silence(&self, wait: Duration) -> Instant {
        self.began + if self.caller.role.is_person() { wait } else { wait.min(LONGEST_SILENT_WAIT) }
    }

    /// It has ended, or has come to a prompt since the call began.
    pub fn needs_attention(&self, found: &Found) -> bool {
        let prompt = self.app.command_executor.terminals.prompt(found.id());
        found.status().has_ended() || prompt.is_some_and(|(_, since)| since >= self.began)
    }

    /// Looks again at each change of the subject, until what it sees is enough or the deadline passes.
    pub async fn watch<T, F: Future<Output = Result<T>>>(
        &self,
        subject: Subject,
        deadline: Instant,
        mut look: impl FnMut() -> F,
        is_enough: impl Fn(&T) -> bool,
    ) -> Result<T> {
        if Instant::now() >= deadline {
            return look().await;
        }
        let listen = |topic| self.app.store.signals().listen(topic);
        let (mut changes, mut output) = match &subject {
            Subject::State(id) => (listen(Topic::State(*id)), None),
            Subject::Output(id) => (listen(Topic::State(*id)), Some(listen(Topic::Output(*id)))),
            Subject::Room(name) => (listen(Topic::Room(name.as_str().into())), None),
        };
        let mut next_note = Instant::now() + FIRST_NOTE;
        loop {
            let seen = match look().await {
                Err(error) if error.code() == Code::DatabaseUnavailable && Instant::now() < deadline => {
                    sleep_until(deadline.min(Instant::now() + PAUSE_IN_AN_OUTAGE)).await;
                    continue;
                }
                seen => seen?,
            };
            if is_enough(&seen) || Instant::now() >= deadline {
                return Ok(seen);
            }
            let _place = self.place_among_waits()?;
            loop {
                tokio::select! {
                    () = changes.raised() => break,
                    Some(()) = OptionFuture::from(output.as_mut().map(Listener::raised)) => break,
                    () = sleep_until(deadline) => break,
                    () = sleep_until(next_note), if self.progress.is_some() => next_note = Box::pin(self.report(&subject)).await?,
                }
            }
        }
    }

    /// A token has only so many. The place is taken for as long as the value is kept.
    fn place_among_waits(&self) -> Result<Option<Arc<()>>> {
        let Some(token) = &self.caller.token else { return Ok(None) };
        let mut waits = self.app.waits.locked();
        let limit = self.setup.config.http.waits;
        let places = waits.entry(token.clone()).or_default();
        if Arc::strong_count(places) > limit {
            Err(fail!("too_many_waits", limit = limit))
        } else {
            Ok(Some(places.clone()))
        }
    }

    /// Returns the time of the next note. They thin out while there is no progress to show, to keep idle waits cheap.
    async fn report(&self, subject: &Subject) -> Result<Instant> {
        let note = match subject {
            Subject::State(id) | Subject::Output(id) => match self.app.store.get(*id).await {
                Err(error) if error.code() == Code::DatabaseUnavailable => {
                    ProgressUpdate { message: self.say(&error.0), bytes: None }
                }
                found => views::note(self, &found?).await,
            },
            Subject::Room(name) => {
                ProgressUpdate { message: self.say(&msg!("room-waiting", room = name)), bytes: None }
            }
        };
        let is_watched = note.bytes.is_some() || self.caller.role.is_person();
        let pause = if is_watched { SHORTEST_PAUSE } else { self.began.elapsed().clamp(SHORTEST_PAUSE, LONGEST_PAUSE) };
        drop(self.progress.as_ref().map(|notes| notes.try_send(note)));
        Ok(Instant::now() + pause)
    }

    /// The job or batch once it needs attention, or as it stands after `wait` seconds.
    pub async fn await_end(&self, id: Uuid, wait: f64) -> Result<Found> {
        let look = || self.app.store.get(id);
        self.watch(id.into(), self.deadline(wait), look, |found| self.needs_attention(found)).await
    }
}
