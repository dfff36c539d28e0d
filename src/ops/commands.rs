//! `task_exec` and `task_exec_sequence`.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Call;
use super::arguments::{Names, SudoChoice, plain};
use super::call::time_limit;
use super::order::{self, Options, Order};
use super::submit::check_size;
use crate::error::{Result, fail};
use crate::i18n::{Value, shorten};
use crate::model::job::Kind;
use crate::model::spec::{Commands, StepSpec, Work};
use crate::shell::is_variable_name;

const DEFAULT_TIMEOUT: f64 = 600.0;
/// Below what Linux lets one variable hold.
const LARGEST_VARIABLE: usize = 100_000;

#[derive(Deserialize, JsonSchema)]
pub struct Surroundings {
    cwd: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    stdin: Option<String>,
    sudo: Option<SudoChoice>,
    #[serde(default)]
    pty: bool,
    ok_codes: Option<Vec<u8>>,
    #[schemars(range(min = 0))]
    timeout: Option<f64>,
    #[serde(flatten)]
    options: Options,
    // Accepted from callers of other servers. They loosen nothing.
    #[serde(rename = "skip_policy")]
    _skip_policy: Option<bool>,
    #[serde(rename = "force")]
    _force: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Exec {
    alias: Names,
    cmd: String,
    #[serde(flatten)]
    surroundings: Surroundings,
}

#[derive(Deserialize, JsonSchema)]
pub struct Sequence {
    alias: Names,
    commands: Vec<Step>,
    #[serde(default)]
    continue_on_error: bool,
    #[serde(flatten)]
    surroundings: Surroundings,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Step {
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

pub fn exec(call: &Call, Exec { alias, cmd, surroundings }: Exec) -> Result<Order> {
    let step = StepSpec { command: cmd, timeout: limit(surroundings.timeout), continue_on_error: false };
    start(call, alias, Kind::Exec, vec![step], surroundings)
}

pub fn sequence(
    call: &Call,
    Sequence { alias, commands, continue_on_error: by_default, surroundings }: Sequence,
) -> Result<Order> {
    let step = |step| match step {
        Step::Plain(command) => {
            StepSpec { command, timeout: limit(surroundings.timeout), continue_on_error: by_default }
        }
        Step::Detailed { command, timeout, continue_on_error } => StepSpec {
            command,
            timeout: limit(timeout.or(surroundings.timeout)),
            continue_on_error: continue_on_error.unwrap_or(by_default),
        },
    };
    start(call, alias, Kind::Sequence, commands.into_iter().map(step).collect(), surroundings)
}

fn start(call: &Call, alias: Names, kind: Kind, steps: Vec<StepSpec>, surroundings: Surroundings) -> Result<Order> {
    let Surroundings { cwd, env, stdin, sudo, pty, ok_codes, options, .. } = surroundings;
    let (limits, name) = (&call.setup.config.limits, if kind == Kind::Exec { "cmd" } else { "commands" });
    match steps.len() {
        0 => return Err(fail!("bad_argument-empty", name = name)),
        count if count > limits.steps => return Err(fail!("too_large-steps", count = count, limit = limits.steps)),
        _ => {}
    }
    for step in &steps {
        check_size(name, step.command.len(), limits.command, "command")?;
        plain(name, &step.command)?;
    }
    check_size("stdin", stdin.as_ref().map_or(0, String::len), limits.stdin, "stdin")?;
    check_size("env", env.iter().map(|(name, value)| name.len() + value.len()).sum(), limits.command, "command")?;
    let cwd = cwd.filter(|cwd| !cwd.is_empty());
    cwd.iter()
        .try_for_each(|cwd| plain("cwd", cwd).and_then(|()| check_size("cwd", cwd.len(), limits.command, "command")))?;
    for (name, value) in &env {
        if !is_variable_name(name) {
            return Err(fail!("bad_argument-variable", name = name));
        } else if value.contains('\0') {
            return Err(fail!("bad_argument-nul", name = format!("env.{name}")));
        } else if name.len() + value.len() > LARGEST_VARIABLE {
            return Err(fail!("too_large-variable", name = name, limit = Value::Bytes(LARGEST_VARIABLE as u64)));
        }
    }
    let ok_codes =
        ok_codes.filter(|codes| !codes.is_empty()).map_or(vec![0], |codes| codes.into_iter().map(u32::from).collect());
    let summary = steps.iter().take(20).map(|step| shorten(&step.command, 501)).collect::<Vec<_>>().join(" ; ");
    let work = Work::Commands(Commands { steps, cwd, env, stdin, sudo: SudoChoice::user(sudo)?, pty, ok_codes });
    Ok(order::Step::new(work, kind, summary, call.targets(&alias)?, options).into())
}
