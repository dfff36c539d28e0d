//! Every integration test, in one binary. `scripts/test` runs it.

mod chaos;
mod cli;
mod commands;
mod daemon;
mod inventories;
mod languages;
mod logins;
mod output;
mod protocol;
mod queue;
mod recovery;
mod resuming;
mod rollouts;
mod rooms;
mod schedules;
mod storage;
pub mod support;
mod tasks;
mod transfers;
mod trust;
mod waits;
mod workflows;
