//! `shell_create`, `shell_exec`, `shell_list` and `shell_close`.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, ShownError, fail};
use crate::exec::sessions::{CommandEnd, Phase, Settings, ShellSession};
use crate::i18n::msg;
use crate::model::documents::id_of_call;
use crate::model::spec::Commands;
use crate::output::text::{broken_start, decode};
use crate::pipeline::arguments::Nothing;
use crate::pipeline::call::{LONGEST_TIME, time_limit};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::policy::Permit;
use crate::ssh::{ConnectionKind, Target};
use crate::tools::jobs::exec::{check_command, check_exec_options};

const DEFAULT_TIMEOUT: f64 = 300.0;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::acting("shell_create", Toolset::Shells, plan_create, create),
        Tool::acting("shell_exec", Toolset::Shells, plan_exec, exec),
        Tool::immediate("shell_list", Toolset::Shells, Effect::Reads, list),
        Tool::immediate("shell_close", Toolset::Shells, Effect::Stops, close),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Create {
    alias: String,
    workdir: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[schemars(range(min = 0))]
    cmd_timeout: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Created {
    id: String,
    alias: String,
    ready: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Exec {
    session_id: String,
    command: String,
    #[schemars(range(min = 0))]
    timeout: Option<f64>,
    #[serde(rename = "skip_policy")]
    _skip_policy: Option<bool>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Executed {
    output: String,
    exit_code: Option<u32>,
    timed_out: bool,
    running: Option<bool>,
    closed: Option<bool>,
    truncated: Option<bool>,
    lossy: Option<bool>,
    masked: Option<bool>,
    message: Option<String>,
    error: Option<ShownError>,
}

#[derive(Serialize, JsonSchema)]
pub struct SessionList {
    sessions: Vec<SessionView>,
    count: usize,
}

#[derive(Serialize, JsonSchema)]
struct SessionView {
    id: String,
    alias: String,
    age_seconds: u64,
    idle_seconds: u64,
    command_count: u64,
    busy: bool,
    closed: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Close {
    session_id: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Closed {
    closed: bool,
    id: String,
}

fn visible(call: &Call) -> impl Iterator<Item = (String, Arc<ShellSession>)> {
    call.app.sessions.all().into_iter().filter(|(_, session)| call.sees_server(&session.alias))
}

fn find(call: &Call, id: &str) -> Result<Arc<ShellSession>> {
    let node = id.rsplit_once('@').map(|(_, node)| node.to_owned());
    if let Some(node) = call.app.other_node(node.as_ref()) {
        return Err(fail!("on_another_node-shell", id = id, node = node));
    }
    visible(call).find(|(known, _)| known == id).map(|(_, it)| it).ok_or_else(|| fail!("unknown_session", id = id))
}

async fn plan_create(
    call: Arc<Call>,
    Create { alias, workdir, env, cmd_timeout }: Create,
) -> Result<(String, Target, Settings)> {
    let alias = call.one_server("alias", &alias)?;
    let config = &call.setup.config;
    let surroundings = Commands { cwd: workdir.filter(|folder| !folder.is_empty()), env, ..Commands::default() };
    check_exec_options(&call, &surroundings)?;
    let target = call.target(&alias, ConnectionKind::Command, |action| action.running(&surroundings, 0..0)).await?;
    let settings = Settings {
        surroundings,
        default_timeout: time_limit(cmd_timeout.unwrap_or(DEFAULT_TIMEOUT)),
        kill_after: config.queue.kill_after,
        kept_bytes: config.limits.output_page as usize,
    };
    Ok((alias, target, settings))
}

async fn create(
    call: Arc<Call>,
    (alias, target, settings): (String, Target, Settings),
    permit: Permit,
) -> Result<Created> {
    let at_node = call.app.node_name().map(|node| format!("@{node}")).unwrap_or_default();
    let id = id_of_call(&format!("sh_{alias}"), call.began_at, call.id) + &at_node;
    call.app.sessions.open(id.clone(), call.app.pool.clone(), target, settings, &permit).await?;
    Ok(Created { id, alias, ready: true })
}

async fn plan_exec(call: Arc<Call>, asked: Exec) -> Result<(Arc<ShellSession>, Exec)> {
    let session = find(&call, &asked.session_id)?;
    if !asked.command.is_empty() {
        check_command(&call, "command", &asked.command)?;
        call.target(&session.alias, ConnectionKind::Command, |action| action.running_somewhere(&asked.command)).await?;
    }
    Ok((session, asked))
}

/// An empty command only collects the one before it.
async fn exec(call: Arc<Call>, (session, asked): (Arc<ShellSession>, Exec), permit: Permit) -> Result<Executed> {
    let Exec { session_id: id, command, timeout, .. } = asked;
    if !command.is_empty() {
        let limit = timeout.map_or(session.default_timeout, time_limit);
        if !session.run(command, limit, &permit) {
            let is_closed = session.state.borrow().is_closed;
            return Err(if is_closed {
                fail!("unknown_session-closed", id = id)
            } else {
                fail!("session_busy", id = id)
            });
        }
    }
    let mut states = session.state.subscribe();
    let deadline = call.deadline_in_silence(LONGEST_TIME);
    drop(tokio::time::timeout_at(deadline, states.wait_for(|state| state.phase != Phase::Running)).await);
    let mut executed = Executed::default();
    let mut phase = Phase::Idle;
    let encoding = call.setup.inventory.encoding_of(&session.alias);
    session.state.send_modify(|state| {
        phase = state.phase;
        executed.closed = state.is_closed.then_some(true);
        executed.truncated = state.is_cut.then_some(true);
        executed.masked = state.is_masked.then_some(true);
        // What may be the start of a secret waits for the rest.
        let held = if phase == Phase::Running { crate::masks::current().undecided(&state.output) } else { 0 };
        let bytes: Vec<_> = state.output.drain(..state.output.len() - held).collect();
        let text = decode(&bytes[if state.is_cut { broken_start(&bytes, encoding) } else { 0 }..], encoding);
        (executed.output, executed.lossy, state.is_cut, state.is_masked) =
            (text.text, text.lossy.then_some(true), false, false);
        state.phase = if phase == Phase::Running { phase } else { Phase::Idle };
    });
    let error = match phase {
        Phase::Idle => None,
        Phase::Running => {
            return Ok(Executed { running: Some(true), message: Some(call.say(&msg!("shell-running"))), ..executed });
        }
        Phase::Ended(CommandEnd::Exited(code)) => {
            executed.exit_code = Some(code);
            (code != 0).then(|| fail!("exit_status", code = code))
        }
        Phase::Ended(CommandEnd::TimedOut(limit)) => {
            executed.timed_out = true;
            Some(fail!("timeout", limit = limit))
        }
        Phase::Ended(CommandEnd::Lost) => Some(fail!("outcome_unknown-session")),
    };
    Ok(Executed { error: error.map(|error| call.show(&error)), ..executed })
}

pub async fn list(call: Arc<Call>, _: Nothing) -> Result<SessionList> {
    let view = |(id, session): (String, Arc<ShellSession>)| {
        let state = session.state.borrow();
        SessionView {
            id,
            alias: session.alias.clone(),
            age_seconds: session.opened.elapsed().as_secs(),
            idle_seconds: if state.phase == Phase::Running { 0 } else { state.active_at.elapsed().as_secs() },
            command_count: state.commands,
            busy: state.phase == Phase::Running,
            closed: state.is_closed,
        }
    };
    if let Some(node) = call.app.node_name() {
        call.warn(msg!("warning-own_shells", node = node));
    }
    let sessions: Vec<_> = visible(&call).map(view).collect();
    Ok(SessionList { count: sessions.len(), sessions })
}

pub async fn close(call: Arc<Call>, Close { session_id: id }: Close) -> Result<Closed> {
    find(&call, &id)?;
    call.app.sessions.close(&id).await;
    Ok(Closed { closed: true, id })
}
