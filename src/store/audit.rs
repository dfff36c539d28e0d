//! The audit: a chain of records, each of which holds the hash of the one before.

use std::path::PathBuf;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::error::Result;
use crate::model::audit::Record;

/// The last record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Head {
    pub seq: u64,
    pub hash: String,
}

pub struct AuditPage {
    /// Newest first, as they were written.
    pub records: Vec<Value>,
    pub next_cursor: Option<u64>,
}

#[async_trait]
pub trait AuditStore: Send + Sync {
    async fn record(&self, record: Record) -> Result<()>;

    /// For a call that acts at once. Fails if it has come before, since it may have acted then.
    async fn record_once(&self, began_at: Timestamp, record: Record) -> Result<()>;

    /// For a call that stopped to ask for an approval, and so did nothing.
    async fn forget_call(&self, began_at: Timestamp, id: Uuid) -> Result<()>;
}

#[async_trait]
pub trait AuditQueries: Send + Sync {
    /// Every record that it counts can be read.
    async fn audit_head(&self) -> Result<Head>;

    /// Without a cursor, the newest.
    async fn audit_page(&self, cursor: Option<u64>, limit: usize) -> Result<AuditPage>;

    /// Some lines as they were written, oldest first, and the cursor of those that follow.
    async fn audit_lines(&self, cursor: u64) -> Result<(Vec<String>, Option<u64>)>;

    /// Follows the chain through the `earlier` files and then the current one. Gives its last record.
    async fn verify_audit(&self, earlier: Vec<PathBuf>) -> Result<Head>;
}
