//! `task_input`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Result, fail};
use crate::model::job::{Job, Kind};
use crate::pipeline::job_request::DEFAULT_WAIT;
use crate::pipeline::limits::check_typed;
use crate::pipeline::views::{self, View};
use crate::pipeline::{Call, Tool, Toolset};
use crate::policy::Permit;
use crate::ssh::ConnectionKind;

pub fn tools() -> Vec<Tool> {
    vec![Tool::acting("task_input", Toolset::Default, plan_input, input).keeping_blanks(&["text"])]
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    id: String,
    text: Option<String>,
    #[serde(default)]
    eof: bool,
    #[schemars(range(min = 0))]
    wait: Option<f64>,
}

async fn plan_input(call: Arc<Call>, asked: Input) -> Result<(Job, Input)> {
    let job = call.one_job(&asked.id).await?;
    if asked.text.is_none() && !asked.eof {
        return Err(fail!("missing_argument", name = "text"));
    } else if job.kind != Kind::Interactive {
        return Err(fail!("no_terminal", id = job.id));
    } else if let Some(node) = call.app.other_node(job.node.as_ref()).filter(|_| !job.status.has_ended()) {
        return Err(fail!("on_another_node-terminal", id = job.id, node = node));
    }
    if let Some(text) = &asked.text {
        check_typed(&call, "text", text)?;
    }
    call.target(&job.alias, ConnectionKind::Command, |action| action.typing(&asked.text)).await?;
    Ok((job, asked))
}

async fn input(call: Arc<Call>, (job, asked): (Job, Input), permit: Permit) -> Result<View> {
    let Input { text, eof, wait, .. } = asked;
    let terminals = &call.app.command_executor.terminals;
    let is_settled = |job: &Job| job.status.has_ended() || terminals.is_open(job.id);
    call.watch(job.id.into(), call.deadline(DEFAULT_WAIT), || call.app.store.job(job.id), is_settled).await?;
    if !terminals.enter(job.id, text.as_deref(), eof, &permit) {
        return Err(fail!("no_terminal", id = job.id));
    }
    views::whole(&call, call.await_end(job.id, wait.unwrap_or(DEFAULT_WAIT)).await?).await
}
