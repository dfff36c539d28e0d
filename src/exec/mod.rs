//! Running commands on servers.

mod attached;
mod control;
mod dialog;
mod durable;
mod ending;
mod marks;
mod prompts;
mod report;
mod script;
pub mod sessions;
mod steps;

pub use control::Shells;
pub use dialog::{Dialog, Reply, Sudo};
#[cfg(any(test, feature = "fuzzing"))]
pub use marks::fuzz;
pub use script::exports;
pub use sessions::Sessions;
pub use steps::Commander;
