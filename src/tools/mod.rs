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

pub use schedules::runs::run_schedules;
pub use tunnels::supervisor::{follow_tunnels, reconcile_tunnels};

use crate::error::Result;
use crate::pipeline::{self, Call, ToolResult};
use crate::store::Arguments;

/// Every way in calls a tool through here.
pub async fn call(call: Arc<Call>, name: &str, arguments: Arguments) -> Result<ToolResult> {
    let tool = registry::usable(&call, name);
    let counted_as = registry::find(name).map_or("other", |tool| tool.name);
    let outcome = pipeline::dispatch(&call, name, tool, arguments).await;
    call.app.counters.count_call(counted_as, outcome.is_ok());
    outcome
}
