//! What callers can ask for, and the one path by which every call gets there.

mod admission;
pub mod approval;
mod archive;
mod arguments;
mod blocklist;
mod call;
mod commands;
mod control;
mod dispatch;
mod dry_run;
mod firing;
mod fleet;
mod help;
mod operator;
mod order;
mod output;
mod queue;
mod recording;
mod records;
mod retry;
mod rooms;
mod schedules;
mod schema;
mod scope;
mod servers;
mod submit;
mod tool;
mod transfers;
mod views;
mod wait;
mod watch;
mod workflow;

use std::sync::LazyLock;

pub use archive::{export, restore};
pub use call::{Call, Caller, Note, Role};
pub use dispatch::{Answer, dispatch, outcome};
pub use firing::keep_schedules;
pub use tool::{Effect, Tool};
pub use views::note;

use crate::error::{Result, fail, nearest};
use tool::{job_tool, tool};

pub static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    use Effect::{Adjusts, EditsRecords, Reads, ReadsServers, Schedules, Stops, Talks};
    vec![
        job_tool("task_exec", "default", commands::exec),
        job_tool("task_exec_sequence", "default", commands::sequence),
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
        tool("schedule_set", "default", Schedules, schedules::set),
        tool("schedule_list", "default", Reads, schedules::list),
        tool("schedule_remove", "default", Stops, schedules::remove),
        tool("join_room", "default", Talks, rooms::join),
        tool("send_message", "default", Talks, rooms::send),
        tool("wait_for_message", "default", Reads, rooms::wait),
        tool("leave_chat", "default", Talks, rooms::leave),
        tool("help", "default", Reads, help::help),
        job_tool("task_transfer_multi", "queue", transfers::several),
        tool("server_add", "inventory", EditsRecords, records::add),
        tool("server_remove", "inventory", EditsRecords, records::remove),
        tool("server_group_list", "inventory", Reads, servers::groups),
        tool("server_group_set", "inventory", EditsRecords, records::set_group),
        tool("server_group_remove", "inventory", EditsRecords, records::remove_group),
        tool("policy_blocklist_list", "policy", Reads, blocklist::list),
        tool("policy_blocklist_add", "policy", EditsRecords, blocklist::add),
        tool("policy_blocklist_remove", "policy", EditsRecords, blocklist::remove),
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
