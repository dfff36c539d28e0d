//! Running commands on servers.

mod attached;
mod control;
mod device;
mod dialog;
mod durable;
mod ending;
mod executor;
mod marks;
mod polling;
mod prompts;
mod report;
mod request_shell;
mod revert;
mod screen;
mod script;
pub mod sessions;
mod sudo;

pub use control::Shells;
pub use dialog::{Dialog, ScriptOutput};
pub use executor::CommandExecutor;
#[cfg(any(test, feature = "fuzzing"))]
pub use marks::fuzz;
pub use polling::after_trouble_while_polling;
pub use request_shell::RequestShell;
pub use revert::after_trouble_with_a_change;
pub use script::exports;
pub use sessions::Sessions;
pub use sudo::Sudo;
