//! The tools that start, follow and stop jobs.

pub mod control;
pub mod exec;
pub mod history;
pub mod input;
pub mod listing;
pub mod output;
pub mod reboot;
pub mod retry;
mod search;
pub mod status;
pub mod transfers;
pub mod wait;
pub mod workflow;
