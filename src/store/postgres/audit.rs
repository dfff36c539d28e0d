//! Reading the audit from its table. A cursor is a record's number.

use std::path::PathBuf;

use async_trait::async_trait;
use serde_json::Value;

use super::PostgresStore;
use super::database::{Statement, bigint, column};
use crate::error::{Result, fail};
use crate::store::transaction::{Backend, keys};
use crate::store::{AuditPage, AuditQueries, Head, audit_chain};
use crate::sync::blocking;

const LINES_AT_ONCE: usize = 1000;

impl PostgresStore {
    async fn lines(&self, condition_and_order: &str, seq: u64, limit: usize) -> Result<Vec<(u64, String)>> {
        let sql = format!("SELECT seq, line FROM convoi.audit WHERE {condition_and_order} LIMIT $2");
        let rows = self.database.query(Statement::new(sql).bind(bigint(seq)).bind(bigint(limit))).await?;
        rows.iter().map(|row| Ok((column::<i64>(row, 0)? as u64, column(row, 1)?))).collect()
    }

    async fn lines_after(&self, seq: u64) -> Result<Vec<(u64, String)>> {
        self.lines("seq > $1 ORDER BY seq", seq, LINES_AT_ONCE).await
    }
}

#[async_trait]
impl AuditQueries for PostgresStore {
    async fn audit_head(&self) -> Result<Head> {
        Ok(self.value(keys::AUDIT.to_vec()).await?.unwrap_or_default())
    }

    async fn audit_page(&self, cursor: Option<u64>, limit: usize) -> Result<AuditPage> {
        let limit = limit.clamp(1, LINES_AT_ONCE);
        let mut lines = self.lines("seq < $1 ORDER BY seq DESC", cursor.unwrap_or(u64::MAX), limit + 1).await?;
        let has_more = lines.len() > limit;
        lines.truncate(limit);
        let records = lines.iter().filter_map(|(_, line)| serde_json::from_str(line).ok()).filter(Value::is_object);
        Ok(AuditPage {
            records: records.collect(),
            next_cursor: lines.last().filter(|_| has_more).map(|(seq, _)| *seq),
        })
    }

    async fn audit_lines(&self, cursor: u64) -> Result<(Vec<String>, Option<u64>)> {
        let lines = self.lines_after(cursor).await?;
        let next_cursor = lines.last().filter(|_| lines.len() == LINES_AT_ONCE).map(|(seq, _)| *seq);
        Ok((lines.into_iter().map(|(_, line)| line).collect(), next_cursor))
    }

    async fn verify_audit(&self, earlier: Vec<PathBuf>) -> Result<Head> {
        let head = self.audit_head().await?;
        let mut reached = blocking({
            let head = head.clone();
            move || {
                let mut reached = Head::default();
                earlier
                    .iter()
                    .try_for_each(|file| audit_chain::verify_file(file, &mut reached, &head))
                    .map(|()| reached)
            }
        })
        .await?;
        let table = PathBuf::from("convoi.audit");
        let mut cursor = 0;
        loop {
            let lines = self.lines_after(cursor).await?;
            let Some((last, _)) = lines.last() else { break };
            cursor = *last;
            for (seq, line) in lines {
                audit_chain::verify_line((line + "\n").as_bytes(), (&table, seq), &mut reached, &head)?;
            }
            // Others go on writing, and that must not keep it from ending.
            if reached.seq >= head.seq {
                break;
            }
        }
        if reached.seq < head.seq {
            return Err(fail!("audit_broken-cut", path = table, found = reached.seq, due = head.seq));
        }
        Ok(reached)
    }
}
