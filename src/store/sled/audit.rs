//! Reading the audit, from its file.

use std::path::PathBuf;

use async_trait::async_trait;

use super::{SledStore, audit_log, keys};
use crate::error::Result;
use crate::store::transaction::Backend;
use crate::store::{AuditPage, AuditQueries, Head};
use crate::sync::blocking;

#[async_trait]
impl AuditQueries for SledStore {
    /// Through the writer, which has then written every line that the head counts.
    async fn audit_head(&self) -> Result<Head> {
        self.write(|transaction| Ok(transaction.get(keys::AUDIT)?.unwrap_or_default())).await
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
