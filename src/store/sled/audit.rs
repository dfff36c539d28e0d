//! The audit, and the calls that act at once: a client sends a call again when the daemon dies before it answers.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use uuid::Uuid;

use super::writer::Transaction;
use super::{SledStore, audit_log, keys};
use crate::error::{Result, fail};
use crate::model::audit::Record;
use crate::model::{elapsed, now};
use crate::store::{AuditPage, AuditStore, Head};
use crate::sync::blocking;

const REMEMBERED: Duration = Duration::from_secs(86_400);
/// More than one, so that forgetting keeps ahead.
const FORGOTTEN_AT_ONCE: usize = 8;

#[async_trait]
impl AuditStore for SledStore {
    async fn record(&self, record: Record) -> Result<()> {
        let write = |transaction: &mut Transaction| {
            transaction.record(record);
            Ok(())
        };
        self.writer.write(write).await
    }

    async fn record_once(&self, began_at: Timestamp, record: Record) -> Result<()> {
        let key = keys::acted(began_at, record.id);
        let write = move |transaction: &mut Transaction| {
            if transaction.get::<bool>(&key)?.is_some() || elapsed(began_at, now()) >= REMEMBERED {
                return Err(fail!("outcome_unknown-call"));
            }
            let old = keys::ACTED.to_vec()..keys::acted(now() - REMEMBERED, Uuid::nil());
            let old = transaction.shared.reader.database().keys(old, false, FORGOTTEN_AT_ONCE)?;
            for key in old {
                transaction.remove(key);
            }
            transaction.record(record);
            transaction.put(key, &true)
        };
        self.writer.write(write).await
    }

    async fn forget_call(&self, began_at: Timestamp, id: Uuid) -> Result<()> {
        let forget = move |transaction: &mut Transaction| {
            transaction.remove(keys::acted(began_at, id));
            Ok(())
        };
        self.writer.write(forget).await
    }

    /// Through the writer, which has then written every line that the head counts.
    async fn audit_head(&self) -> Result<Head> {
        self.writer.write(|transaction| Ok(transaction.get(keys::AUDIT)?.unwrap_or_default())).await
    }

    async fn audit_page(&self, cursor: Option<u64>, limit: usize) -> Result<AuditPage> {
        let path = self.audit_path.clone();
        blocking(move || audit_log::page(&path, cursor, limit)).await
    }

    async fn audit_lines(&self, cursor: u64) -> Result<(Vec<String>, Option<u64>)> {
        let path = self.audit_path.clone();
        blocking(move || audit_log::lines_from(&path, cursor)).await
    }

    async fn verify_audit(&self, earlier: Vec<PathBuf>) -> Result<Head> {
        let head = self.audit_head().await?;
        let path = self.audit_path.clone();
        blocking(move || audit_log::verify(&earlier, &path, &head)).await
    }
}
