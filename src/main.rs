//! Convoi runs commands and moves files on SSH servers, through a persistent queue.

mod cli;
mod client;
mod config;
mod daemon;
mod dashboard;
mod error;
mod exec;
mod facts;
mod files;
mod fs;
mod hello;
mod http;
mod i18n;
mod import;
mod inventory;
mod logbook;
mod mcp;
mod model;
mod ops;
mod output;
mod paths;
mod policy;
mod scheduler;
mod shell;
mod snapshots;
mod ssh;
mod store;
mod sync;
mod transfer;
mod tunnels;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main().into()
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
