//! Adding to the audit, and the calls that act at once: a client sends a call again when the daemon dies before it answers.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use uuid::Uuid;

use super::Transaction;
use super::{Backend, keys};
use crate::error::{Result, fail};
use crate::model::audit::Record;
use crate::model::{elapsed, now};
use crate::store::AuditStore;

const REMEMBERED: Duration = Duration::from_secs(86_400);
/// More than one, so that forgetting keeps ahead.
const FORGOTTEN_AT_ONCE: usize = 8;

#[async_trait]
impl<B: Backend> AuditStore for B {
    async fn record(&self, record: Record) -> Result<()> {
        let write = |transaction: &mut Transaction| {
            transaction.record(record);
            Ok(())
        };
        self.write(write).await
    }

    async fn record_once(&self, began_at: Timestamp, record: Record) -> Result<()> {
        let key = keys::acted(began_at, record.id);
        let write = move |transaction: &mut Transaction| {
            if transaction.get::<bool>(&key)?.is_some() || elapsed(began_at, now()) >= REMEMBERED {
                return Err(fail!("outcome_unknown-call"));
            }
            let first_kept = keys::acted(now() - REMEMBERED, Uuid::nil());
            let oldest = transaction.source.first_keys(keys::ACTED, FORGOTTEN_AT_ONCE)?;
            for key in oldest.into_iter().filter(|key| *key < first_kept) {
                transaction.remove(key);
            }
            transaction.record(record);
            transaction.put(key, &true)
        };
        self.write(write).await
    }

    async fn forget_call(&self, began_at: Timestamp, id: Uuid) -> Result<()> {
        let forget = move |transaction: &mut Transaction| {
            transaction.remove(keys::acted(began_at, id));
            Ok(())
        };
        self.write(forget).await
    }
}
