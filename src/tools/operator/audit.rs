//! Reading and verifying the audit, within a token's servers.

use std::collections::VecDeque;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Result, fail};
use crate::i18n::{Message, msg};
use crate::model::audit::{AuditFilter, PastRecord};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::store::Head;
use crate::sync::blocking;

const RECORDS_ON_A_PAGE: usize = 50;
/// Of the pages that are read to fill one for a token that sees few records.
const MOST_PAGES: usize = 200;
const MOST_LATEST: usize = 10_000;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("operator/audit", Toolset::Operator, Effect::Reads, page),
        Tool::immediate("operator/audit_lines", Toolset::Operator, Effect::Reads, lines),
        Tool::immediate("operator/audit_verify", Toolset::Operator, Effect::Reads, verify),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct PageArguments {
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Records {
    records: Vec<Value>,
    next_cursor: Option<String>,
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
fn is_visible(call: &Call, record: &PastRecord) -> bool {
    let is_own = record.who == Some(call.caller.kind());
    let is_within = !record.servers.is_empty() && record.servers.iter().all(|alias| call.sees_server(alias));
    call.scope().is_none() || is_own || is_within
}

/// Newest first.
async fn page(call: Arc<Call>, PageArguments { cursor }: PageArguments) -> Result<Records> {
    let mut cursor = cursor.and_then(|cursor| cursor.parse().ok());
    let mut records = Vec::new();
    for _ in 0..MOST_PAGES {
        let page = call.app.store.audit_page(cursor, RECORDS_ON_A_PAGE).await?;
        for mut record in page.records {
            let known = PastRecord::deserialize(&record).unwrap_or_default();
            if is_visible(&call, &known) {
                record["who"] = known.caller().into();
                record["reason"] = Message::deserialize(&known.reason).ok().map(|reason| call.say(&reason)).into();
                records.push(record);
            }
        }
        cursor = page.next_cursor;
        if cursor.is_none() || records.len() >= RECORDS_ON_A_PAGE / 2 {
            break;
        }
    }
    Ok(Records { records, next_cursor: cursor.map(|cursor| cursor.to_string()) })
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
