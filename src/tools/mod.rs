//! The tools, in a folder for each family. A tool's arguments, result, handler and registration share a file.

mod blocklist;
mod files;
pub mod help;
pub mod inventory;
pub mod jobs;
pub mod monitoring;
pub mod operator;
mod projects;
pub mod registry;
mod rooms;
pub mod runbooks;
pub mod schedules;
mod shells;
mod snapshots;
mod tunnels;

use std::sync::Arc;
use std::time::Instant;

pub use schedules::runs::run_schedules;
pub use tunnels::supervisor::{follow_tunnels, reconcile_tunnels};

use crate::error::Result;
use crate::pipeline::{self, Call, ToolResult};
use crate::store::Arguments;

/// Every way in calls a tool through here.
pub async fn call(call: Arc<Call>, name: &str, arguments: Arguments) -> Result<ToolResult> {
    let tool = registry::usable(&call, name);
    let counted_as = registry::find(name).map_or("other", |tool| tool.name);
    // Neither arguments nor unknown names are logged, since they may hold secrets.
    let (logged_as, start) = (tool.as_ref().map_or(counted_as, |tool| tool.name), Instant::now());
    tracing::debug!(id = %call.id, tool = logged_as, who = call.caller.kind(), "call began");
    let outcome = pipeline::dispatch(&call, name, tool, arguments).await;
    let code = outcome.as_ref().err().map(|error| error.code().name());
    tracing::debug!(id = %call.id, tool = logged_as, code, took = ?start.elapsed(), "call ended");
    call.app.counters.count_call(counted_as, outcome.is_ok());
    outcome
}
