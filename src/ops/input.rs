//! `task_input`.

use std::future::ready;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Call;
use super::submit::DEFAULT_WAIT;
use super::views::{self, View};
use crate::error::{Result, fail};
use crate::model::job::{Job, Kind};
use crate::ssh::Lane;

/// A terminal silently drops what a line holds past 4095 bytes.
const LONGEST_LINE: usize = 4000;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    id: String,
    text: Option<String>,
    #[serde(default)]
    eof: bool,
    #[schemars(range(min = 0))]
    wait: Option<f64>,
}

pub fn check_typed(call: &Call, name: &str, text: &str) -> Result<()> {
    super::submit::check_size(name, text.len(), call.setup.config.limits.message, "message")?;
    match text.lines().any(|line| line.len() > LONGEST_LINE) {
        true => Err(fail!("too_large-line", name = name, limit = LONGEST_LINE)),
        false => Ok(()),
    }
}

pub async fn input(call: Arc<Call>, Input { id, text, eof, wait }: Input) -> Result<View> {
    let (job, terminals) = (call.one_job(&id)?, &call.scheduler.commander.terminals);
    if text.is_none() && !eof {
        return Err(fail!("missing_argument", name = "text"));
    } else if job.kind != Kind::Interactive {
        return Err(fail!("no_terminal", id = job.id));
    }
    text.iter().try_for_each(|text| check_typed(&call, "text", text))?;
    call.target(&job.alias, Lane::Command, |deed| deed.typing(&text)).await?;
    let is_settled = |job: &Job| job.status.has_ended() || terminals.is_open(job.id);
    call.watch(job.id.into(), call.deadline(DEFAULT_WAIT), || ready(call.scheduler.store.job(job.id)), is_settled)
        .await?;
    if !terminals.enter(job.id, text.as_deref(), eof) {
        return Err(fail!("no_terminal", id = job.id));
    }
    views::whole(&call, call.await_end(job.id, wait.unwrap_or(DEFAULT_WAIT)).await?).await
}
