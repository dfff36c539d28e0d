//! Running commands on servers.

mod attached;
mod control;
mod dialog;
mod durable;
mod ending;
mod executor;
mod marks;
mod polling;
mod prompts;
mod report;
mod revert;
mod script;
pub mod sessions;
mod sudo;

pub use control::Shells;
pub use dialog::{Dialog, ScriptOutput};
pub use executor::CommandExecutor;
#[cfg(any(test, feature = "fuzzing"))]
pub use marks::fuzz;
pub use polling::after_trouble_while_polling;
pub use revert::after_trouble_with_a_change;
pub use script::exports;
pub use sessions::Sessions;
pub use sudo::Sudo;
