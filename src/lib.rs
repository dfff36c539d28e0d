//! Convoi runs commands and moves files on SSH servers, through a persistent queue.

mod app;
mod backup;
mod cli;
mod client;
mod config;
mod daemon;
mod dashboard;
mod disk;
mod edit;
mod error;
mod exec;
mod facts;
mod files;
mod fs;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod guard;
mod handshake;
mod http;
mod http_client;
mod i18n;
mod import;
mod inventory;
mod json;
mod locks;
mod log_buffer;
mod masks;
mod mcp;
mod model;
mod notices;
mod output;
mod paths;
mod pipeline;
mod platform;
mod policy;
mod runbooks;
mod scheduler;
mod shell;
mod snapshots;
mod ssh;
mod store;
mod sync;
mod tools;
mod transfer;
mod tunnels;

/// Runs the command line of this process, and gives its exit code.
pub fn run() -> u8 {
    cli::main()
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
