//! Every tool, by name.

use std::sync::LazyLock;

use super::{
    blocklist, files, help, inventory, jobs, monitoring, operator, projects, rooms, runbooks, schedules, shells,
    snapshots, tunnels,
};
use crate::error::{Result, fail, near};
use crate::pipeline::{Call, Role, Tool, Toolset};

/// In the order in which they are listed: by toolset, then as they stand here.
pub static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let files = [
        jobs::exec::tools(),
        jobs::reboot::tools(),
        jobs::input::tools(),
        jobs::transfers::tools(),
        jobs::workflow::tools(),
        runbooks::tools(),
        jobs::status::tools(),
        jobs::listing::tools(),
        jobs::output::tools(),
        jobs::wait::tools(),
        jobs::control::tools(),
        jobs::retry::tools(),
        inventory::servers::tools(),
        monitoring::fleet::tools(),
        files::read::tools(),
        files::write::tools(),
        files::list::tools(),
        files::compare::tools(),
        schedules::tools(),
        rooms::tools(),
        help::tools(),
        jobs::history::tools(),
        monitoring::diagnostics::tools(),
        inventory::records::tools(),
        inventory::notes::tools(),
        inventory::authorize_key::tools(),
        blocklist::tools(),
        files::folders::tools(),
        snapshots::tools(),
        snapshots::diff::tools(),
        snapshots::restore::tools(),
        shells::sessions::tools(),
        shells::tmux::tools(),
        tunnels::tools(),
        tunnels::ports::tools(),
        monitoring::server::tools(),
        monitoring::overview::tools(),
        monitoring::apis::tools(),
        projects::tools(),
        projects::journals::tools(),
    ];
    let mut tools: Vec<Tool> = files.into_iter().flatten().collect();
    tools.sort_by_key(|tool| tool.toolset);
    tools
});

static OPERATOR_METHODS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let files = [
        operator::servers::tools(),
        operator::approvals::tools(),
        operator::audit::tools(),
        operator::audit_search::tools(),
        operator::config::tools(),
        operator::nodes::tools(),
        operator::notices::tools(),
        operator::output::tools(),
        operator::dashboard::tools(),
        operator::graph::tools(),
        operator::overview::tools(),
        operator::terminal::tools(),
        operator::rooms::tools(),
        operator::runbooks::tools(),
    ];
    files.into_iter().flatten().collect()
});

pub fn find(name: &str) -> Result<&'static Tool> {
    let unknown = || match near(name, TOOLS.iter().map(|tool| tool.name)) {
        Some(nearest) => fail!("unknown_tool", name = name, nearest = nearest),
        None => fail!("unknown_tool-far", name = name),
    };
    TOOLS.iter().find(|tool| tool.name == name).ok_or_else(unknown)
}

pub fn usable(call: &Call, name: &str) -> Result<&'static Tool> {
    let role = call.caller.role;
    // An agent on this machine has no command line, and is not told that they exist.
    let may_know_methods = name.contains('/') && (role.is_person() || call.caller.token.is_some());
    let method = may_know_methods.then(|| OPERATOR_METHODS.iter().find(|method| method.name == name)).flatten();
    let of_runbook = || call.setup.runbooks.of_tool(name).map(|_| &*runbooks::OWN_TOOL);
    let tool = method.or_else(of_runbook).map_or_else(|| find(name), Ok)?;
    call.setup.scope(call.caller.token.as_deref())?;
    if role == Role::Agent && method.is_some() {
        let may_follow_jobs = tool.is_open_to(role) && call.may_use(find("task_output")?);
        if may_follow_jobs { Ok(tool) } else { Err(fail!("unknown_tool-for_people", name = name)) }
    } else if !tool.is_open_to(role) {
        Err(fail!("denied-role", role = role.name(), name = name))
    } else if call.may_use(tool) {
        Ok(tool)
    } else {
        Err(fail!("toolset_off", name = name, toolset = tool.toolset.name(), toolsets = tool.toolset.beside_default()))
    }
}

/// The tool of a workflow's step or of a schedule.
pub fn job_tool(call: &Call, name: &str, unfit: &[&str]) -> Result<&'static Tool> {
    let fit = |tool: &'static Tool| {
        tool.job_form().filter(|_| !unfit.contains(&tool.name) && tool.toolset != Toolset::Runbooks)
    };
    fit(usable(call, name)?).ok_or_else(|| {
        let names = TOOLS.iter().filter_map(fit).filter(|tool| call.may_use(tool)).map(|tool| tool.name);
        fail!("bad_argument-tool", name = name, fit = names.collect::<Vec<_>>())
    })
}
