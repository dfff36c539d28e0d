//! Locks that one node at a time holds. One ends with its holder's session.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::cluster::Cluster;
use crate::error::Result;
use crate::i18n::msg;
use crate::store::transaction::{Transaction, keys};
use crate::store::{Topic, despite_outage};
use crate::sync::Lock;

/// Nobody announces the end of a holder's session.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
struct Holder {
    node: String,
    session: Uuid,
}

impl Cluster {
    /// Within one node, the caller lets only one task at a time ask for each name.
    pub async fn lock(&self, name: &[u8]) -> Result<()> {
        let mut releases = self.shared.context.signals.listen(Topic::Unlocked);
        loop {
            let key = keys::node_lock(name);
            let own = Holder { node: self.name.clone(), session: *self.session.locked() };
            let given_up = self.database.unavailable(msg!("database-given_up"));
            let reads = vec![key.clone(), keys::session(&own.node)];
            let take = move |transaction: &mut Transaction| {
                if transaction.session_of(&own.node)? != Some(own.session) {
                    return Err(given_up);
                }
                match transaction.get::<Holder>(&key)?.filter(|holder| holder.node != own.node) {
                    Some(holder) if transaction.session_of(&holder.node)? == Some(holder.session) => Ok(false),
                    _ => transaction.put(key, &own).map(|()| true),
                }
            };
            if self.writer.write(reads, take).await? {
                return Ok(());
            }
            drop(tokio::time::timeout(PAUSE, releases.raised()).await);
        }
    }

    /// It waits for a database that is away, and does nothing to a lock that another node holds.
    pub async fn unlock(&self, name: &[u8]) {
        let release = || {
            let (key, own) = (keys::node_lock(name), self.name.clone());
            self.writer.write(vec![key.clone()], move |transaction| {
                if transaction.get::<Holder>(&key)?.is_some_and(|holder| holder.node == own) {
                    transaction.remove(key);
                    transaction.touch(Topic::Unlocked);
                }
                Ok(())
            })
        };
        drop(despite_outage(release).await);
    }
}
