//! `task_status`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::Result;
use crate::pipeline::views::{self, View};
use crate::pipeline::{Call, Effect, Tool, Toolset};

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("task_status", Toolset::Default, Effect::Reads, status)]
}

#[derive(Deserialize, JsonSchema)]
pub struct StatusArguments {
    id: String,
    #[schemars(range(min = 0))]
    wait: Option<f64>,
}

pub async fn status(call: Arc<Call>, StatusArguments { id, wait }: StatusArguments) -> Result<View> {
    let found = call.find(&id).await?;
    let found = match wait {
        Some(wait) => call.await_end(found.id(), wait).await?,
        None => found,
    };
    views::whole(&call, found).await
}
