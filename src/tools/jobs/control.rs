//! `task_cancel` and `task_remind`.

use std::sync::Arc;

use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::Result;
use crate::model::job::{Status, UNFINISHED};
use crate::model::state::Event;
use crate::pipeline::job_request::DEFAULT_WAIT;
use crate::pipeline::submit::reminder_time;
use crate::pipeline::views::{self, View};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::store::Found;
use crate::tools::runbooks;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("task_cancel", Toolset::Default, Effect::Stops, cancel),
        Tool::immediate("task_remind", Toolset::Default, Effect::Adjusts, remind),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Cancel {
    id: String,
    #[schemars(range(min = 0))]
    wait: Option<f64>,
    #[serde(default)]
    abandon: bool,
    #[serde(default)]
    undo: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Remind {
    id: String,
    #[schemars(range(min = 0))]
    remind_after: f64,
}

pub async fn cancel(call: Arc<Call>, Cancel { id, wait, abandon, undo }: Cancel) -> Result<View> {
    let store = &call.app.store;
    let found = call.find(&id).await?;
    call.warn_if_ignored("undo", undo && !found.is_of_a_run());
    let undo = undo && found.is_of_a_run();
    if undo && found.status().has_ended() {
        return views::whole(&call, runbooks::undo(&call, found, wait).await?).await;
    }
    call.app.scheduler.cancel(&found, undo).await?;
    if abandon {
        let mut running = call.members(&found, &[Status::Running]).await?;
        for job in &mut running {
            if let Some(step) = call.current_step(job).await {
                *job = step;
            }
        }
        try_join_all(running.iter().map(|job| call.app.scheduler.abandon(job)).collect::<Vec<_>>()).await?;
    }
    // Unless asked to, it does not wait for a server that is known to be out of reach.
    let is_settled = |found: &Found| {
        found.status().has_ended() || (wait.is_none() && matches!(found, Found::Job(job) if job.out_of_reach.is_some()))
    };
    let look = || store.get(found.id());
    let deadline = call.deadline(wait.unwrap_or(DEFAULT_WAIT));
    views::whole(&call, call.watch(found.id().into(), deadline, look, is_settled).await?).await
}

pub async fn remind(call: Arc<Call>, Remind { id, remind_after }: Remind) -> Result<View> {
    let found = call.find(&id).await?;
    let jobs = call.members(&found, &UNFINISHED).await?;
    let at = reminder_time(Some(remind_after));
    try_join_all(jobs.iter().map(|job| call.app.store.apply(job.id, Event::Remind(at))).collect::<Vec<_>>()).await?;
    views::whole(&call, call.app.store.get(found.id()).await?).await
}
