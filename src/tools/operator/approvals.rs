//! Approving and denying.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, fail};

use crate::pipeline::views::{self, View};
use crate::pipeline::{Call, Effect, Role, Tool, Toolset, approval};

pub fn tools() -> Vec<Tool> {
    vec![
        // The decision writes its own record, in its own commit.
        Tool::immediate("operator/decide", Toolset::Operator, Effect::Talks, decide).for_roles_from(Role::Approver),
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
    if approve {
        request.check_approver(&call)?
    } else {
        request.check_decider(&call)?
    }
    approval::decide(&call, &request, call.caller.who(), approve, reason).await?;
    Ok(Decided { request: request.text, view: views::whole(&call, call.app.store.get(found.id()).await?).await? })
}
