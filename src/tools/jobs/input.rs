//! `task_input`.

use std::future::ready;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Result, fail};
use crate::model::job::{Job, Kind};
use crate::pipeline::job_request::DEFAULT_WAIT;
use crate::pipeline::limits::check_typed;
use crate::pipeline::views::{self, View};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::ssh::Lane;

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("task_input", Toolset::Default, Effect::Acts, input)]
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

pub async fn input(call: Arc<Call>, Input { id, text, eof, wait }: Input) -> Result<View> {
    let (job, terminals) = (call.one_job(&id)?, &call.app.commander.terminals);
    if text.is_none() && !eof {
        return Err(fail!("missing_argument", name = "text"));
    } else if job.kind != Kind::Interactive {
        return Err(fail!("no_terminal", id = job.id));
    }
    text.iter().try_for_each(|text| check_typed(&call, "text", text))?;
    call.target(&job.alias, Lane::Command, |deed| deed.typing(&text)).await?;
    let is_settled = |job: &Job| job.status.has_ended() || terminals.is_open(job.id);
    call.watch(job.id.into(), call.deadline(DEFAULT_WAIT), || ready(call.app.store.job(job.id)), is_settled).await?;
    if !terminals.enter(job.id, text.as_deref(), eof) {
        return Err(fail!("no_terminal", id = job.id));
    }
    views::whole(&call, call.await_end(job.id, wait.unwrap_or(DEFAULT_WAIT)).await?).await
}
