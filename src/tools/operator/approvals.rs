//! Approving and denying, and the head of the audit.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, fail};
use crate::pipeline::arguments::Nothing;
use crate::pipeline::views::{self, View};
use crate::pipeline::{Call, Effect, Tool, Toolset, approval};
use crate::platform;
use crate::store::Head;

pub fn tools() -> Vec<Tool> {
    vec![
        // The decision writes its own record, in its own commit.
        Tool::immediate("operator/decide", Toolset::Operator, Effect::Talks, decide),
        Tool::immediate("operator/audit_head", Toolset::Operator, Effect::Reads, audit_head),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Decide {
    id: String,
    approve: bool,
    reason: Option<String>,
    /// As it was when the request was shown.
    seal: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Decided {
    pub request: String,
    #[serde(flatten)]
    pub view: View,
}

pub async fn decide(call: Arc<Call>, Decide { id, approve, reason, seal }: Decide) -> Result<Decided> {
    let found = call.find(&id).await?;
    let request =
        approval::request(&call, &found).await?.filter(|request| seal.is_none_or(|seal| seal == request.seal));
    let request = request.ok_or_else(|| fail!("not_awaiting_approval", id = found.id()))?;
    approval::decide(&call, &request, format!("operator:{}", platform::user_name()), approve, reason).await?;
    Ok(Decided { request: request.text, view: views::whole(&call, call.app.store.get(found.id()).await?).await? })
}

pub async fn audit_head(call: Arc<Call>, _: Nothing) -> Result<Head> {
    call.app.store.audit_head().await
}
