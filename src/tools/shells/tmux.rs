//! The `tmux_*` tools. Sessions are addressed by tmux's own ids, since it reads names as patterns.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, fail, nearest};
use crate::facts::{Fact, Probe};
use crate::i18n::{Message, msg};
use crate::pipeline::arguments::plain;
use crate::pipeline::limits::check_typed;
use crate::pipeline::prober::{Prober, change};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::policy::{Action, Permit};
use crate::ssh::{ConnectionKind, Target};

const SCROLLBACK: usize = 200;
const LISTING: &str = "#{session_id} #{session_windows} #{session_attached} #{session_created} #{session_name}";

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::acting("tmux_create", Toolset::Shells, plan_create, create),
        Tool::acting("tmux_exec", Toolset::Shells, plan_exec, exec),
        Tool::immediate("tmux_read", Toolset::Shells, Effect::ReadsServers, read),
        Tool::immediate("tmux_list", Toolset::Shells, Effect::ReadsServers, list),
        Tool::acting("tmux_kill", Toolset::Shells, plan_kill, kill),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct OnServer {
    alias: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Create {
    alias: String,
    name: Option<String>,
    start_cmd: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    alias: String,
    session: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Exec {
    #[serde(flatten)]
    named: Named,
    cmd: String,
}

#[derive(Serialize, JsonSchema)]
pub struct TmuxResult {
    session: String,
    message: Option<String>,
    output: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct TmuxSessionList {
    sessions: Vec<Session>,
}

#[derive(Serialize, JsonSchema)]
struct Session {
    #[serde(skip)]
    id: String,
    name: String,
    windows: u64,
    attached: bool,
    created_at: String,
}

/// A session, and the text to type into it if there is any.
struct SessionPlan {
    target: Target,
    name: String,
    id: String,
    text: String,
}

fn tmux<'a>(words: impl IntoIterator<Item = &'a str>) -> Probe {
    Probe::of(["tmux", "-u"].into_iter().chain(words))
}

fn session(line: &str) -> Option<Session> {
    let [id, windows, clients, created, name] = line.splitn(5, ' ').collect::<Vec<_>>()[..] else { return None };
    Some(Session {
        id: id.to_owned(),
        // tmux stores a name with its backslashes and some dollars escaped.
        name: name.split(r"\\").map(|part| part.replace(r"\$", "$")).collect::<Vec<_>>().join(r"\"),
        windows: windows.parse().ok()?,
        attached: clients != "0",
        created_at: jiff::Timestamp::from_second(created.parse().ok()?).ok()?.to_string(),
    })
}

async fn sessions(prober: &Prober<'_>) -> Result<Vec<Session>> {
    let fact = Fact { probe: tmux(["list-sessions", "-F", LISTING]), parse: |it| it.lines().map(session).collect() };
    let answer = prober.look(&fact.probe).await?;
    let signs = ["no server running", "No such file or directory", "server exited"];
    if signs.iter().any(|sign| answer.stderr.contains(sign)) { Ok(Vec::new()) } else { fact.read(answer) }
}

async fn id_of(prober: &Prober<'_>, name: &str) -> Result<String> {
    let all = sessions(prober).await?;
    let nearest = || nearest(name, all.iter().map(|session| session.name.as_str()), 3);
    let found = all.iter().find(|session| session.name == name).map(|session| session.id.clone());
    found.ok_or_else(|| fail!("unknown_session-tmux", name = name, alias = &prober.alias, nearest = nearest()))
}

/// A terminal would act on a control character, and so run something other than what the rules have read.
fn check_keys(call: &Call, name: &str, text: &str) -> Result<()> {
    check_typed(call, name, text)?;
    if text.contains(|c: char| c.is_control() && c != '\n') {
        Err(fail!("bad_argument-control", name = name))
    } else {
        Ok(())
    }
}

/// Through a buffer, since tmux reads some words and a closing `;` as its own.
async fn enter(call: &Call, SessionPlan { target, id, text, .. }: &SessionPlan, permit: &Permit) -> Result<()> {
    let buffer = call.id.to_string();
    let pane = format!("{id}:");
    // Pasting into a pane whose program has ended brings tmux 3.3 down, with all its sessions.
    let refuse = format!("delete-buffer -b {buffer} ; display -p dead");
    let paste = format!("paste-buffer -d -b {buffer} -t '{pane}'");
    let words =
        ["load-buffer", "-b", &buffer, "-", ";", "if-shell", "-F", "-t", &pane, "#{pane_dead}", &refuse, &paste];
    let probe = Probe { input: format!("{}\n", text.strip_suffix('\n').unwrap_or(text)), ..tmux(words) };
    let said = change(call, target, &probe, permit).await?;
    if said.trim().is_empty() { Ok(()) } else { Err(fail!("no_terminal-tmux")) }
}

fn typing(action: Action, verb: &str, text: &str) -> Action {
    Action { is_unbounded: true, ..action.running_somewhere(text).typing([&format!("tmux {verb}")]) }
}

fn done(call: &Call, session: String, message: &Message) -> TmuxResult {
    TmuxResult { session, message: Some(call.say(message)), output: None }
}

async fn plan_create(call: Arc<Call>, Create { alias, name, start_cmd }: Create) -> Result<SessionPlan> {
    let name = name.unwrap_or_else(|| format!("tmux-{}", call.began_at.as_millisecond()));
    plain("name", &name).and(crate::model::room::check_name("name", &name))?;
    if name.contains([':', '.']) {
        return Err(fail!("bad_argument-tmux_name", name = name));
    }
    let alias = call.one_server("alias", &alias)?;
    let text = start_cmd.unwrap_or_default();
    check_keys(&call, "start_cmd", &text)?;
    let judged = |action| typing(typing(action, "new-session", ""), "send-keys", &text);
    let target = call.target(&alias, ConnectionKind::Command, judged).await?;
    Ok(SessionPlan { target, name, id: String::new(), text })
}

async fn create(call: Arc<Call>, mut plan: SessionPlan, permit: Permit) -> Result<TmuxResult> {
    let name = plan.name.clone();
    // tmux expands formats in a name, and `#(…)` runs a command.
    let escaped = name.replace('#', "##");
    let escaped = escaped.strip_suffix(';').map_or(escaped.clone(), |rest| format!(r"{rest}\;"));
    let probe = tmux(["new-session", "-d", "-x", "200", "-y", "50", "-P", "-F", "#{session_id}", "-s", &escaped]);
    plan.id = change(&call, &plan.target, &probe, &permit).await?.trim().to_owned();
    if !plan.text.is_empty() {
        enter(&call, &plan, &permit).await?;
    }
    Ok(done(&call, name.clone(), &msg!("tmux-created", name = name)))
}

async fn plan_exec(call: Arc<Call>, Exec { named: Named { alias, session }, cmd }: Exec) -> Result<SessionPlan> {
    check_keys(&call, "cmd", &cmd)?;
    let prober = call.prober(&alias, None)?;
    let id = id_of(&prober, &session).await?;
    let target =
        call.target(&prober.alias, ConnectionKind::Command, |action| typing(action, "send-keys", &cmd)).await?;
    Ok(SessionPlan { target, name: session, id, text: cmd })
}

async fn exec(call: Arc<Call>, plan: SessionPlan, permit: Permit) -> Result<TmuxResult> {
    enter(&call, &plan, &permit).await?;
    Ok(done(&call, plan.name, &msg!("tmux-typed")))
}

pub async fn read(call: Arc<Call>, Named { alias, session }: Named) -> Result<TmuxResult> {
    let prober = call.prober(&alias, None)?;
    let pane_id = id_of(&prober, &session).await? + ":";
    let probe = tmux(["capture-pane", "-p", "-J", "-S", &format!("-{SCROLLBACK}"), "-t", &pane_id]);
    let pane = probe.output(prober.look(&probe).await?)?;
    let probe = tmux(["display-message", "-p", "-t", &pane_id, "#{history_size}"]);
    let history = probe.output(prober.look(&probe).await?)?.trim().parse().unwrap_or(0);
    if history > SCROLLBACK {
        call.warn(msg!("warning-scrollback_cut", count = history - SCROLLBACK));
    }
    Ok(TmuxResult { session, message: None, output: Some(pane.trim_end().to_owned()) })
}

pub async fn list(call: Arc<Call>, OnServer { alias }: OnServer) -> Result<TmuxSessionList> {
    Ok(TmuxSessionList { sessions: sessions(&call.prober(&alias, None)?).await? })
}

async fn plan_kill(call: Arc<Call>, Named { alias, session }: Named) -> Result<(Target, Probe, String)> {
    let prober = call.prober(&alias, None)?;
    let probe = tmux(["kill-session", "-t", &id_of(&prober, &session).await?]);
    let target = call
        .target(&prober.alias, ConnectionKind::Command, |action| action.running_somewhere(&probe.command()))
        .await?;
    Ok((target, probe, session))
}

async fn kill(
    call: Arc<Call>,
    (target, probe, session): (Target, Probe, String),
    permit: Permit,
) -> Result<TmuxResult> {
    change(&call, &target, &probe, &permit).await?;
    Ok(done(&call, session.clone(), &msg!("tmux-killed", name = session)))
}
