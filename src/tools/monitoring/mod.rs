//! The tools that report on servers and on Convoi itself.

pub mod apis;
pub mod diagnostics;
pub mod fleet;
pub mod overview;
pub mod server;
