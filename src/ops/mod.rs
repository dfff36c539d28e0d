//! What callers can ask for, and the one path by which every call gets there.

mod admission;
mod apis;
pub mod approval;
mod archive;
mod arguments;
mod authorize;
mod blocklist;
mod call;
mod commands;
mod control;
mod diagnostics;
mod dispatch;
mod dry_run;
mod files;
mod firing;
mod fleet;
mod help;
mod input;
mod journals;
mod lost_retries;
mod monitoring;
mod notes;
mod operator;
mod order;
mod output;
mod overview;
mod places;
mod probing;
mod projects;
mod queue;
mod recording;
mod records;
mod recovery;
mod retry;
mod rooms;
mod schedules;
mod schema;
mod scope;
mod servers;
mod shells;
mod snapshots;
mod submit;
mod tmux;
mod tool;
mod transfers;
mod tunnels;
mod upkeep;
mod views;
mod wait;
mod watch;
mod workflow;

use std::sync::LazyLock;

#[cfg(any(test, feature = "fuzzing"))]
pub use archive::fuzz;
pub use archive::{export, restore};
pub use call::{Call, Caller, Note, Role};
pub use dispatch::{Answer, dispatch, outcome};
pub use firing::keep_schedules;
pub use recovery::recover;
pub use tool::{Effect, Tool};
pub use tunnels::keeper::keep_tunnels;
pub use views::note;

use crate::error::{Result, fail, nearest};
use tool::{job_tool, tool};

pub static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    use Effect::{Acts, Adjusts, EditsRecords, Reads, ReadsServers, Schedules, Stops, Talks};
    vec![
        job_tool("task_exec", "default", commands::exec),
        job_tool("task_exec_sequence", "default", commands::sequence),
        job_tool("task_exec_interactive", "default", commands::interactive),
        tool("task_input", "default", Acts, input::input),
        job_tool("task_transfer", "default", transfers::one),
        job_tool("task_workflow", "default", workflow::order),
        tool("task_status", "default", Reads, queue::status),
        tool("task_output", "default", Reads, output::page),
        tool("wait_for_task", "default", Reads, wait::wait),
        tool("task_cancel", "default", Stops, control::cancel),
        job_tool("task_retry", "default", retry::order),
        tool("task_remind", "default", Adjusts, control::remind),
        tool("task_queue", "default", Reads, queue::list),
        tool("server_list", "default", Reads, servers::list),
        tool("fleet_status", "default", ReadsServers, fleet::status),
        tool("file_read", "default", ReadsServers, files::read::read),
        tool("file_write", "default", Acts, files::write::write),
        tool("file_edit", "default", Acts, files::write::edit),
        tool("file_list", "default", ReadsServers, files::list::list),
        tool("diff_files", "default", ReadsServers, files::compare::two),
        tool("schedule_set", "default", Schedules, schedules::set),
        tool("schedule_list", "default", Reads, schedules::list),
        tool("schedule_remove", "default", Stops, schedules::remove),
        tool("join_room", "default", Talks, rooms::join),
        tool("send_message", "default", Talks, rooms::send),
        tool("wait_for_message", "default", Reads, rooms::wait),
        tool("leave_chat", "default", Talks, rooms::leave),
        tool("help", "default", Reads, help::help),
        job_tool("task_transfer_multi", "queue", transfers::several),
        tool("task_wait", "queue", Reads, wait::by_id),
        tool("task_history", "queue", Reads, upkeep::history),
        tool("task_retry_all", "queue", Acts, upkeep::retry_all),
        tool("task_purge", "queue", Stops, upkeep::purge),
        tool("task_logs", "queue", Reads, diagnostics::logs),
        tool("queue_stats", "queue", Reads, diagnostics::queue),
        tool("pool_stats", "queue", Reads, diagnostics::pool),
        tool("system_diagnostics", "queue", Reads, diagnostics::report),
        tool("guide", "queue", Reads, help::guide),
        tool("server_add", "inventory", EditsRecords, records::add),
        tool("server_remove", "inventory", EditsRecords, records::remove),
        tool("server_group_list", "inventory", Reads, servers::groups),
        tool("server_group_set", "inventory", EditsRecords, records::set_group),
        tool("server_group_remove", "inventory", EditsRecords, records::remove_group),
        tool("server_note_set", "inventory", Adjusts, notes::set),
        tool("server_note_get", "inventory", Reads, notes::get),
        tool("server_note_list", "inventory", Reads, notes::list),
        tool("server_note_remove", "inventory", Stops, notes::remove),
        tool("ssh_authorize_key", "inventory", Acts, authorize::authorize),
        tool("policy_blocklist_list", "policy", Reads, blocklist::list),
        tool("policy_blocklist_add", "policy", EditsRecords, blocklist::add),
        tool("policy_blocklist_remove", "policy", EditsRecords, blocklist::remove),
        tool("diff_folders", "files", ReadsServers, files::folders::compare),
        tool("compare_all_sources", "files", ReadsServers, files::compare::many),
        tool("snapshot_create", "snapshots", Adjusts, snapshots::create),
        tool("snapshot_list", "snapshots", Reads, snapshots::list),
        tool("snapshot_diff", "snapshots", Reads, snapshots::diff::compare),
        tool("snapshot_restore", "snapshots", Acts, snapshots::restore::restore),
        tool("snapshot_delete", "snapshots", Stops, snapshots::delete),
        tool("shell_create", "shells", Acts, shells::create),
        tool("shell_exec", "shells", Acts, shells::exec),
        tool("shell_list", "shells", Reads, shells::list),
        tool("shell_close", "shells", Stops, shells::close),
        tool("tmux_create", "shells", Acts, tmux::create),
        tool("tmux_exec", "shells", Acts, tmux::exec),
        tool("tmux_read", "shells", ReadsServers, tmux::read),
        tool("tmux_list", "shells", ReadsServers, tmux::list),
        tool("tmux_kill", "shells", Acts, tmux::kill),
        tool("tunnel_create", "tunnels", Acts, tunnels::create),
        tool("tunnel_list", "tunnels", Reads, tunnels::list),
        tool("tunnel_close", "tunnels", Stops, tunnels::close),
        tool("tunnel_allowlist_add", "tunnels", EditsRecords, tunnels::ports::add),
        tool("tunnel_allowlist_remove", "tunnels", EditsRecords, tunnels::ports::remove),
        tool("get_system_resources", "monitoring", ReadsServers, monitoring::resources),
        tool("get_services_status", "monitoring", ReadsServers, monitoring::services),
        tool("get_fail2ban_status", "monitoring", ReadsServers, monitoring::fail2ban),
        tool("get_pm2_logs", "monitoring", ReadsServers, monitoring::pm2_logs),
        tool("get_docker_logs", "monitoring", ReadsServers, monitoring::docker_logs),
        tool("tail_file", "monitoring", ReadsServers, monitoring::tail),
        tool("server_inventory", "monitoring", ReadsServers, monitoring::inventory),
        tool("infra_overview", "monitoring", ReadsServers, overview::overview),
        tool("infra_audit", "monitoring", Reads, diagnostics::audit),
        tool("api_add", "monitoring", EditsRecords, apis::add),
        tool("api_list", "monitoring", Reads, apis::list),
        tool("api_remove", "monitoring", EditsRecords, apis::remove),
        tool("api_check", "monitoring", ReadsServers, apis::check),
        tool("check_api_health", "monitoring", ReadsServers, apis::check_address),
        tool("project_set", "projects", EditsRecords, projects::set),
        tool("project_get", "projects", Reads, projects::get),
        tool("project_list", "projects", Reads, projects::list),
        tool("project_remove", "projects", EditsRecords, projects::remove),
        tool("project_resolve", "projects", Reads, projects::resolve),
        tool("project_diff", "projects", ReadsServers, projects::diff),
        tool("work_start", "projects", Adjusts, journals::start),
        tool("work_log", "projects", Adjusts, journals::log),
        tool("work_list", "projects", Reads, journals::list),
        tool("work_end", "projects", Adjusts, journals::end),
    ]
});

pub fn find(name: &str) -> Result<&'static Tool> {
    let unknown = || fail!("unknown_tool", name = name, nearest = nearest(name, TOOLS.iter().map(|tool| tool.name), 1));
    TOOLS.iter().find(|tool| tool.name == name).ok_or_else(unknown)
}

fn usable(call: &Call, name: &str) -> Result<&'static Tool> {
    let reserved = (call.caller.role == Role::Operator && name.contains('/'))
        .then(|| operator::METHODS.iter().find(|method| method.name == name));
    let tool = reserved.flatten().map_or_else(|| find(name), Ok)?;
    call.setup.scope(call.caller.token.as_deref())?;
    if call.may_use(tool) { Ok(tool) } else { Err(fail!("toolset_off", name = name, toolset = tool.toolset)) }
}

/// The tool of a workflow's step or of a schedule.
fn starter(call: &Call, name: &str, unfit: &[&str]) -> Result<&'static Tool> {
    let is_fit = |tool: &&Tool| tool.gives_orders() && !unfit.contains(&tool.name);
    Some(usable(call, name)?).filter(is_fit).ok_or_else(|| {
        let fit = TOOLS.iter().filter(is_fit).filter(|tool| call.may_use(tool)).map(|tool| tool.name);
        fail!("bad_argument-tool", name = name, fit = fit.collect::<Vec<_>>())
    })
}

fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    Some(items).filter(|items| !items.is_empty())
}
