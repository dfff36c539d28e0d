//! An approval, asked or given.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::pipeline::{Call, approval};
use crate::store::Found;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ApprovalView {
    pub reason: String,
    /// For an agent, which has written it, only when it is short.
    pub request: Option<String>,
    pub expires_at: Option<String>,
    pub approved_by: Option<String>,
    /// For a caller who may approve it.
    pub seal: Option<String>,
}

pub async fn view(call: &Call, found: &Found) -> Result<Option<ApprovalView>> {
    if let Found::Job(job) = found
        && !job.has_step_awaiting_approval()
        && let Some(given) = job.approval.as_ref().filter(|approval| approval.by.is_some())
    {
        let reason = call.say(&given.reason);
        let approved_by = given.by.clone();
        return Ok(Some(ApprovalView { reason, request: None, expires_at: None, approved_by, seal: None }));
    }
    let role = call.caller.role;
    let budget = call.setup.config.limits.result_output / 4;
    Ok(approval::request(call, found).await?.map(|request| ApprovalView {
        reason: call.say(&request.reason),
        expires_at: Some(request.expires_at.to_string()),
        approved_by: None,
        seal: (role.may_decide() && request.check_approver(call).is_ok()).then(|| request.seal.clone()),
        request: Some(request.text).filter(|text| role.is_person() || text.len() as u64 <= budget),
    }))
}
