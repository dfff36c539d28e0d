//! Taking the queue out of its store and putting it back: export, restore and recovery.

mod export;
mod lost_retries;
mod recovery;

#[cfg(any(test, feature = "fuzzing"))]
pub use export::fuzz;
pub use export::{export, restore};
pub use recovery::recover;
