//! Running commands on servers.

mod attached;
mod control;
mod dialog;
mod durable;
mod ending;
mod marks;
mod script;
mod steps;

pub use control::Shells;
pub use dialog::{Dialog, Sudo};
pub use steps::Commander;
