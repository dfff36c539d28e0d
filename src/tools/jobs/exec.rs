//! `task_exec`, `task_exec_sequence` and `task_exec_interactive`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Result, fail};
use crate::i18n::Value;
use crate::model::job::Kind;
use crate::model::spec::{Commands, Revert, StepSpec, Until, Work};
use crate::pipeline::arguments::{Names, SudoChoice, plain};
use crate::pipeline::call::{LONGEST_TIME, seconds, time_limit};
use crate::pipeline::job_request::{self, DEFAULT_TIMEOUT, JobRequest, Options};
use crate::pipeline::limits::{check_size, check_typed};
use crate::pipeline::{Call, Tool, Toolset};
use crate::shell::is_variable_name;

/// `task_exec` lists these for its siblings too.
#[rustfmt::skip]
const UNLISTED_IN_SIBLINGS: [&str; 16] = [
    "force", "fresh_login", "login_shell", "until", "revert", "stdin", "pty", "remind_after", "priority", "run_at", "after",
    "retries", "notify_room", "concurrency", "canary", "max_failures",
];

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::job("task_exec", Toolset::Default, exec).unlisting(&["force"]),
        Tool::job("task_exec_sequence", Toolset::Default, sequence).unlisting(&UNLISTED_IN_SIBLINGS),
        Tool::job("task_exec_interactive", Toolset::Default, interactive).unlisting(&UNLISTED_IN_SIBLINGS),
    ]
}

/// Below what Linux lets one variable hold.
const LARGEST_VARIABLE: usize = 100_000;
const LONG_COMMANDS_IN_A_SEQUENCE: u64 = 8;
const DEFAULT_EVERY: f64 = 2.0;
const DEFAULT_UNTIL: f64 = 300.0;
const SHORTEST_EVERY: f64 = 0.1;
const DEFAULT_WITHIN: f64 = 60.0;
/// There are only 256 exit codes.
const MOST_OK_CODES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
struct ExecOptions {
    cwd: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, TextOrSecret>,
    sudo: Option<SudoChoice>,
    ok_codes: Option<Vec<u8>>,
    #[schemars(range(min = 0))]
    timeout: Option<f64>,
    #[serde(flatten)]
    options: Options,
}

#[derive(Deserialize, JsonSchema)]
struct Unattended {
    stdin: Option<TextOrSecret>,
    #[serde(default)]
    pty: bool,
    #[serde(default)]
    fresh_login: bool,
    login_shell: Option<bool>,
    until: Option<UntilArguments>,
    revert: Option<RevertArguments>,
    // Accepted from callers of other servers. They loosen nothing.
    #[serde(rename = "skip_policy")]
    _skip_policy: Option<bool>,
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum TextOrSecret {
    Text(String),
    Secret { secret: String },
}

#[derive(Deserialize, JsonSchema)]
struct UntilArguments {
    #[schemars(range(min = 0))]
    every: Option<f64>,
    #[schemars(range(min = 0))]
    timeout: Option<f64>,
    #[schemars(range(min = 1))]
    successes: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct RevertArguments {
    cmd: String,
    #[schemars(range(min = 1))]
    within: Option<f64>,
    confirm: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Interactive {
    alias: Names,
    cmd: String,
    #[serde(default)]
    responses: BTreeMap<String, String>,
    #[serde(flatten)]
    exec_options: ExecOptions,
    // There is always a terminal, and never an answer of ours.
    #[serde(rename = "interactive")]
    _interactive: Option<bool>,
    #[serde(rename = "auto_respond")]
    _auto_respond: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Exec {
    alias: Names,
    cmd: String,
    #[serde(flatten)]
    unattended: Unattended,
    #[serde(flatten)]
    exec_options: ExecOptions,
}

#[derive(Deserialize, JsonSchema)]
pub struct Sequence {
    alias: Names,
    commands: Vec<SequenceStep>,
    #[serde(default)]
    continue_on_error: bool,
    #[serde(flatten)]
    unattended: Unattended,
    #[serde(flatten)]
    exec_options: ExecOptions,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum SequenceStep {
    Plain(String),
    Detailed {
        command: String,
        #[schemars(range(min = 0))]
        timeout: Option<f64>,
        continue_on_error: Option<bool>,
    },
}

fn limit(timeout: Option<f64>) -> Option<Duration> {
    time_limit(timeout.unwrap_or(DEFAULT_TIMEOUT))
}

impl Unattended {
    fn running(self, call: &Call, steps: Vec<StepSpec>) -> Commands {
        call.warn_if_ignored("force", self.force);
        let (stdin, secret_stdin) = match self.stdin {
            Some(TextOrSecret::Text(text)) => (Some(text), None),
            Some(TextOrSecret::Secret { secret }) => (None, Some(secret)),
            None => (None, None),
        };
        let until = self.until.map(|until| Until {
            every: seconds(until.every.unwrap_or(DEFAULT_EVERY).max(SHORTEST_EVERY)),
            timeout: time_limit(until.timeout.unwrap_or(DEFAULT_UNTIL)).unwrap_or(LONGEST_TIME),
            successes: until.successes.unwrap_or(1),
        });
        let revert = self.revert.map(|revert| Revert {
            command: revert.cmd,
            within: seconds(revert.within.unwrap_or(DEFAULT_WITHIN)),
            confirm: revert.confirm,
        });
        let Self { pty, fresh_login, login_shell, .. } = self;
        Commands { steps, stdin, secret_stdin, pty, fresh_login, login_shell, until, revert, ..Commands::default() }
    }
}

fn only_step(command: String, exec_options: &ExecOptions) -> Vec<StepSpec> {
    vec![StepSpec { command, timeout: limit(exec_options.timeout), continue_on_error: false }]
}

async fn exec(call: Arc<Call>, Exec { alias, cmd, unattended, exec_options }: Exec) -> Result<JobRequest> {
    start(&call, alias, Kind::Exec, unattended.running(&call, only_step(cmd, &exec_options)), exec_options)
}

async fn interactive(
    call: Arc<Call>,
    Interactive { alias, cmd, responses, exec_options, .. }: Interactive,
) -> Result<JobRequest> {
    call.check_count(responses.len())?;
    for (prompt, answer) in &responses {
        plain("responses", prompt).and(check_typed(&call, "responses", answer))?;
    }
    let steps = only_step(cmd, &exec_options);
    let responses = Some(responses.into_iter().collect());
    start(
        &call,
        alias,
        Kind::Interactive,
        Commands { steps, pty: true, responses, ..Commands::default() },
        exec_options,
    )
}

async fn sequence(call: Arc<Call>, asked: Sequence) -> Result<JobRequest> {
    let Sequence { alias, commands, continue_on_error: by_default, unattended, exec_options } = asked;
    let step = |step| match step {
        SequenceStep::Plain(command) => {
            StepSpec { command, timeout: limit(exec_options.timeout), continue_on_error: by_default }
        }
        SequenceStep::Detailed { command, timeout, continue_on_error } => StepSpec {
            command,
            timeout: limit(timeout.or(exec_options.timeout)),
            continue_on_error: continue_on_error.unwrap_or(by_default),
        },
    };
    start(
        &call,
        alias,
        Kind::Sequence,
        unattended.running(&call, commands.into_iter().map(step).collect()),
        exec_options,
    )
}

pub fn check_command(call: &Call, name: &str, command: &str) -> Result<()> {
    check_size(name, command.len(), call.setup.config.limits.command, "command").and(plain(name, command))
}

pub fn check_exec_options(call: &Call, Commands { cwd, env, secret_env, stdin, .. }: &Commands) -> Result<()> {
    let limits = &call.setup.config.limits;
    check_size("stdin", stdin.as_ref().map_or(0, String::len), limits.stdin, "stdin")?;
    check_size("env", env.iter().map(|(name, value)| name.len() + value.len()).sum(), limits.command, "command")?;
    for cwd in cwd.iter() {
        crate::pipeline::limits::check_path("cwd", cwd)?;
    }
    for (name, value) in env.iter().chain(secret_env) {
        if !is_variable_name(name) {
            return Err(fail!("bad_argument-variable", name = name));
        } else if value.contains('\0') {
            return Err(fail!("bad_argument-nul", name = format!("env.{name}")));
        } else if name.len() + value.len() > LARGEST_VARIABLE {
            return Err(fail!("too_large-variable", name = name, limit = Value::Bytes(LARGEST_VARIABLE as u64)));
        }
    }
    Ok(())
}

fn check_revert(call: &Call, commands: &Commands, revert: &Revert) -> Result<()> {
    for (other, is_given) in [("until", commands.until.is_some()), ("pty", commands.pty)] {
        if is_given {
            return Err(fail!("bad_argument-together", first = "revert", second = other));
        }
    }
    check_command(call, "revert.cmd", &revert.command)?;
    revert.confirm.as_ref().map_or(Ok(()), |confirm| check_command(call, "revert.confirm", confirm))
}

fn start(
    call: &Call,
    alias: Names,
    kind: Kind,
    mut commands: Commands,
    exec_options: ExecOptions,
) -> Result<JobRequest> {
    let ExecOptions { cwd, env, sudo, ok_codes, options, .. } = exec_options;
    for (name, value) in env {
        match value {
            TextOrSecret::Text(text) => commands.env.insert(name, text),
            TextOrSecret::Secret { secret } => commands.secret_env.insert(name, secret),
        };
    }
    if let Some(revert) = &commands.revert {
        check_revert(call, &commands, revert)?;
    }
    let steps = &commands.steps;
    let name = if kind == Kind::Sequence { "commands" } else { "cmd" };
    steps.first().ok_or_else(|| fail!("bad_argument-empty", name = name))?;
    call.check_count(steps.len())?;
    for step in steps.iter() {
        check_command(call, name, &step.command)?;
    }
    let length = steps.iter().map(|step| step.command.len()).sum();
    let most = call.setup.config.limits.command;
    check_size(name, length, most.saturating_mul(LONG_COMMANDS_IN_A_SEQUENCE), "command")?;
    if ok_codes.as_ref().is_some_and(|codes| codes.len() > MOST_OK_CODES) {
        return Err(fail!("too_large-list", name = "ok_codes", limit = MOST_OK_CODES));
    }
    let summary = job_request::join_first(steps.iter().map(|step| step.command.as_str()), " ; ");
    let ok_codes =
        ok_codes.filter(|codes| !codes.is_empty()).map_or(vec![0], |codes| codes.into_iter().map(u32::from).collect());
    let commands =
        Commands { cwd: cwd.filter(|cwd| !cwd.is_empty()), sudo: SudoChoice::user(sudo)?, ok_codes, ..commands };
    check_exec_options(call, &commands)?;
    Ok(job_request::RequestedStep::new(Work::Commands(commands), kind, summary, call.targets(&alias)?, options).into())
}
