//! Remembering the calls that act at once, since a client sends a call again when the daemon dies before it answers.

use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::writer::Transaction;
use super::{Store, keys};
use crate::error::{Result, fail};
use crate::model::audit::Record;
use crate::model::{elapsed, now};

const REMEMBERED: Duration = Duration::from_secs(86_400);
/// More than one, so that forgetting keeps ahead.
const FORGOTTEN_AT_ONCE: usize = 8;

impl Store {
    /// Fails if the call has come before, since it may have acted then.
    pub async fn record_once(&self, began_at: Timestamp, record: Record) -> Result<()> {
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

    /// For a call that stopped to ask for an approval, and so did nothing.
    pub async fn forget_call(&self, began_at: Timestamp, id: Uuid) -> Result<()> {
        let forget = move |transaction: &mut Transaction| {
            transaction.remove(keys::acted(began_at, id));
            Ok(())
        };
        self.writer.write(forget).await
    }
}
