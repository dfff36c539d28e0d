//! Pure data. Whatever derives `Serialize` here is part of the stored format.

pub mod attempt;
pub mod audit;
pub mod batch;
pub mod documents;
pub mod job;
pub mod notice;
pub mod pickup;
pub mod polling;
pub mod raw_path;
pub mod role;
pub mod rollback;
pub mod room;
pub mod run;
pub mod runbook;
pub mod schedule;
pub mod server;
pub mod spec;
pub mod stage;
pub mod state;
pub mod stream;
pub mod timing;
pub mod toolset;

use std::time::Duration;

use jiff::Timestamp;

/// The present, to the millisecond.
pub fn now() -> Timestamp {
    let exact = Timestamp::now();
    Timestamp::from_millisecond(exact.as_millisecond()).unwrap_or(exact)
}

/// Zero when `to` comes first, as it can after a change of clock.
pub fn elapsed(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap_or_default()
}

pub fn later(from: Timestamp, by: Duration) -> Timestamp {
    from.checked_add(by).unwrap_or(Timestamp::MAX)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
