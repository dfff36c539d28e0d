//! Running commands on servers.

mod attached;
mod control;
mod dialog;
mod durable;
mod ending;
mod executor;
mod marks;
mod prompts;
mod report;
mod script;
pub mod sessions;

pub use control::Shells;
pub use dialog::{Dialog, Reply, Sudo};
pub use executor::CommandExecutor;
#[cfg(any(test, feature = "fuzzing"))]
pub use marks::fuzz;
pub use script::exports;
pub use sessions::Sessions;
