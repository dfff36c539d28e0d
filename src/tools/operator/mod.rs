//! What the command line and the dashboard ask. These are no tools, and are never listed.

pub mod approvals;
pub mod audit;
pub mod audit_search;
pub mod config;
pub mod dashboard;
pub mod graph;
pub mod nodes;
pub mod notices;
pub mod output;
pub mod overview;
pub mod rooms;
pub mod runbooks;
pub mod servers;
pub mod terminal;
