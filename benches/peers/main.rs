//! Convoi beside its peers, in the same run. `scripts/bench` runs it, and docs/performance.md gives the method.

mod cluster;
mod commands;
mod dashboard;
mod deltas;
mod files;
mod fleet;
mod guards;
mod inventory;
mod measure;
mod notices;
mod queue;
mod runbooks;
mod search;
mod start;
#[path = "../../tests/support/mod.rs"]
pub mod support;
mod transfers;
mod waits;

fn main() {
    let groups: [(&str, fn()); 20] = [
        ("commands", commands::run),
        ("queue", queue::run),
        ("cluster", cluster::run),
        ("cluster-history", cluster::history),
        ("notices", notices::run),
        ("search", search::run),
        ("fleet", fleet::run),
        ("large-fleet", fleet::large),
        ("runbooks", runbooks::run),
        ("waits", waits::run),
        ("guards", guards::run),
        ("files", files::run),
        ("start", start::run),
        ("dashboard", dashboard::run),
        ("inventory", inventory::run),
        ("transfers", || transfers::large(measure::LINKS[0])),
        ("distant", transfers::distant),
        ("trees", transfers::trees),
        ("deltas", deltas::run),
        ("scale", transfers::scale),
    ];
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    assert!(chosen.iter().all(|name| groups.iter().any(|(known, _)| known == name)), "unknown group in {chosen:?}");
    for (name, run) in
        groups.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name))
    {
        println!("\n{name}");
        run();
    }
}
