//! `task_reboot`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::exec::check_command;
use crate::error::Result;
use crate::model::job::Kind;
use crate::model::spec::{Commands, Reboot, StepSpec, Work};
use crate::pipeline::arguments::{Names, SudoChoice};
use crate::pipeline::call::{LONGEST_TIME, time_limit};
use crate::pipeline::job_request::{DEFAULT_TIMEOUT, JobRequest, Options, RequestedStep};
use crate::pipeline::{Call, Tool, Toolset};

pub fn tools() -> Vec<Tool> {
    vec![Tool::job("task_reboot", Toolset::Default, request).unlisting(&Options::SELDOM_USED)]
}

#[derive(Deserialize, JsonSchema)]
struct RebootArguments {
    alias: Names,
    cmd: Option<String>,
    sudo: Option<SudoChoice>,
    ready: Option<String>,
    #[schemars(range(min = 0))]
    timeout: Option<f64>,
    #[serde(flatten)]
    options: Options,
}

async fn request(call: Arc<Call>, asked: RebootArguments) -> Result<JobRequest> {
    let command = asked.cmd.unwrap_or_else(|| "reboot".into());
    check_command(&call, "cmd", &command)?;
    if let Some(ready) = &asked.ready {
        check_command(&call, "ready", ready)?;
    }
    let timeout = time_limit(asked.timeout.unwrap_or(DEFAULT_TIMEOUT)).unwrap_or(LONGEST_TIME);
    let commands = Commands {
        steps: vec![StepSpec { command: command.clone(), ..StepSpec::default() }],
        sudo: SudoChoice::user(asked.sudo)?,
        ok_codes: vec![0],
        // A server that Convoi could not log in to again is not rebooted.
        fresh_login: true,
        reboot: Some(Reboot { ready: asked.ready, timeout }),
        ..Commands::default()
    };
    let targets = call.targets(&asked.alias)?;
    Ok(RequestedStep::new(Work::Commands(commands), Kind::Reboot, command, targets, asked.options).into())
}
