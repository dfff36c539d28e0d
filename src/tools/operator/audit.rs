//! Reading and verifying the audit, within a token's servers.

use std::collections::VecDeque;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::model::audit::{AuditFilter, PastRecord};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::store::Head;
use crate::sync::blocking;

const MOST_LATEST: usize = 10_000;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("operator/audit_lines", Toolset::Operator, Effect::Reads, lines),
        Tool::immediate("operator/audit_verify", Toolset::Operator, Effect::Reads, verify),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct LinesArguments {
    filter: AuditFilter,
    cursor: Option<u64>,
    /// Reads to the end, and keeps only so many.
    latest: Option<usize>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct AuditLines {
    /// Oldest first, exactly as they were written.
    pub data: VecDeque<String>,
    pub total: usize,
    pub next_cursor: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct VerifyArguments {
    #[serde(default)]
    earlier: Vec<String>,
}

/// A limited token sees its own calls, and the records that are about its servers alone.
pub fn is_visible(call: &Call, record: &PastRecord) -> bool {
    let is_own = record.who == Some(call.caller.kind());
    let is_within = !record.servers.is_empty() && record.servers.iter().all(|alias| call.sees_server(alias));
    call.scope().is_none() || is_own || is_within
}

/// It blocks.
fn matching(call: &Call, filter: &AuditFilter, mut lines: Vec<String>) -> Vec<String> {
    lines.retain(|line| match serde_json::from_str(line) {
        Ok(record) => filter.admits(&record) && is_visible(call, &record),
        Err(_) => {
            call.warn(msg!("warning-audit_unreadable"));
            false
        }
    });
    lines
}

async fn lines(call: Arc<Call>, LinesArguments { filter, cursor, latest }: LinesArguments) -> Result<AuditLines> {
    let mut found = AuditLines { next_cursor: Some(cursor.unwrap_or(0)), ..AuditLines::default() };
    while let Some(cursor) = found.next_cursor {
        let (lines, next_cursor) = call.app.store.audit_lines(cursor).await?;
        let reader = call.clone();
        let filter = filter.clone();
        let lines = blocking(move || Ok(matching(&reader, &filter, lines))).await?;
        found.total += lines.len();
        found.data.extend(lines);
        found.next_cursor = next_cursor;
        let Some(latest) = latest else { break };
        found.data.drain(..found.data.len().saturating_sub(latest.min(MOST_LATEST)));
    }
    Ok(found)
}

async fn verify(call: Arc<Call>, VerifyArguments { earlier }: VerifyArguments) -> Result<Head> {
    call.check_unlimited()?;
    if let Some(path) = earlier.first().filter(|_| !call.caller.is_local_operator()) {
        return Err(fail!("denied-remote_files", path = path));
    }
    call.app.store.verify_audit(earlier.into_iter().map(Into::into).collect()).await
}
