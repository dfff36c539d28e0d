//! Committing groups of changes to sled and to the audit's file, with the database's upkeep in between.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::audit_log::AuditLog;
use super::{Reader, keys};
use crate::error::{Error, Result};
use crate::model::audit::Record;
use crate::store::Topic;
use crate::store::transaction::{Change, Context, Group, Writes};

const AUDIT_RETRY: Duration = Duration::from_secs(1);

/// A request is recorded before its commit, so that nothing runs unrecorded. What became of a job is recorded after,
/// from lines that the commit holds, so that a crash in between makes it neither false nor doubled.
fn commit(reader: &Reader, audit_log: &mut AuditLog, mut writes: Writes, records: &[Record]) -> Result<()> {
    let database = reader.database();
    if writes.is_empty() && records.is_empty() {
        return Ok(());
    }
    database.prepare(&writes)?;
    if records.is_empty() {
        return database.commit(writes);
    }
    let (results, requests): (Vec<_>, Vec<_>) = records.iter().partition(|record| record.event.is_about_a_job());
    audit_log.append(&requests)?;
    let (head, lines) = audit_log.seal(&results)?;
    writes.insert(keys::AUDIT.to_vec(), Some(serde_json::to_vec(&head).map_err(Error::internal)?));
    if !lines.is_empty() {
        writes.insert(keys::AUDIT_LINES.to_vec(), Some(serde_json::to_vec(&lines).map_err(Error::internal)?));
    }
    database.commit(writes)?;
    audit_log.add_committed(head, lines);
    Ok(())
}

/// Does the upkeep that is due, for as long as no change waits. `None` once the store has been dropped.
fn next_change(
    reader: &Reader,
    context: &Context,
    audit_log: &mut AuditLog,
    changes: &Receiver<Change>,
) -> Option<Change> {
    let database = reader.database();
    loop {
        let was_compacting = database.is_compacting();
        if let Err(error) = database.maintain() {
            tracing::error!(%error, "upkeep of the store failed");
        }
        let max_wait = match (database.is_compacting(), audit_log.catch_up()) {
            (true, _) => Duration::ZERO,
            (false, Err(_)) => AUDIT_RETRY,
            (false, Ok(())) => Duration::MAX,
        };
        if was_compacting && !database.is_compacting() {
            context.signals.raise(&[Topic::Compacted]);
        }
        match changes.recv_timeout(max_wait) {
            Err(RecvTimeoutError::Timeout) => {}
            received => return received.ok(),
        }
    }
}

pub fn serve(reader: &Reader, context: &Context, mut audit_log: AuditLog, changes: &Receiver<Change>) {
    while let Some(first) = next_change(reader, context, &mut audit_log, changes) {
        let mut group = Group::default();
        for change in std::iter::once(first).chain(changes.try_iter()) {
            group.add(context, reader, change);
            if group.is_full() {
                break;
            }
        }
        let was_compacting = reader.database().is_compacting();
        let writes = std::mem::take(&mut group.effects.writes);
        let committed = commit(reader, &mut audit_log, writes, &group.effects.records);
        if was_compacting && !reader.database().is_compacting() {
            group.effects.topics.push(Topic::Compacted);
        }
        group.answer(context, committed);
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Files, SledStore};
    use super::*;
    use crate::error::{Code, fail};
    use crate::store::transaction::{Backend, Transaction};
    use crate::store::{AuditStore, Store};

    fn store(folder: &tempfile::TempDir) -> SledStore {
        let [queue, witness, audit] = ["queue", "witness", "audit"].map(|name| folder.path().join(name));
        SledStore::open(&Files { queue, witness, audit }).unwrap()
    }

    #[tokio::test]
    async fn a_change_that_panics_fails_alone_and_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(&folder);
        let faulty = |transaction: &mut Transaction| -> Result<()> {
            transaction.put(b"Dkey".to_vec(), &1)?;
            panic!("on purpose")
        };
        assert_eq!(store.write(faulty).await.unwrap_err().code(), Code::Internal);
        assert_eq!(store.write(|transaction| transaction.get::<u8>(b"Dkey")).await, Ok(None));
        assert_eq!(store.check_health().await, Ok(()));
    }

    #[tokio::test]
    async fn a_writer_that_dies_is_noticed_and_unhealthy() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(&folder);
        store.observe(Box::new(|_, _| panic!("on purpose")));
        assert_eq!(store.record(Record::default()).await, Err(fail!("store_damaged-stopped")));
        store.failed().await;
        assert_eq!(store.check_health().await, Err(fail!("store_damaged-stopped")));
    }
}
