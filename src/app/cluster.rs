//! What a node does in the background for its cluster.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{App, records};
use crate::error::Result;
use crate::ssh::synchronise_host_keys;
use crate::store::{Cluster, Topic, despite_outage};
use crate::sync::blocking;

const PAUSE: Duration = Duration::from_millis(500);
const BETWEEN_KEY_CHECKS: Duration = Duration::from_secs(60);
const KEEP_CACHED_CONTENTS: Duration = Duration::from_secs(3600);

/// The heartbeat has logged an outage already.
fn log(outcome: Result<()>, what: &str) {
    if let Some(error) = outcome.err().filter(|error| !error.is_transient()) {
        tracing::warn!(%error, "{what} is held up");
    }
}

impl App {
    /// `None` for a daemon that is in no cluster.
    pub fn node_name(&self) -> Option<&str> {
        self.store.cluster().map(|cluster| cluster.name.as_str())
    }

    /// `node`, unless it is this daemon.
    pub fn other_node<'a>(&self, node: Option<&'a String>) -> Option<&'a String> {
        node.filter(|node| self.node_name().is_some_and(|own| own != *node))
    }

    /// For ever, on a node.
    pub async fn serve_cluster(self: Arc<Self>) {
        let Some(cluster) = self.store.cluster() else { return };
        tokio::join!(
            self.adopt_jobs(cluster),
            self.follow_config(),
            self.follow_records(),
            self.follow_host_keys(cluster),
            self.clear_caches()
        );
    }

    async fn adopt_jobs(&self, cluster: &Cluster) {
        let mut changes = self.store.signals().listen(Topic::Nodes);
        loop {
            if cluster.lease.is_valid() {
                log(cluster.adopt_jobs().await, "adoption");
            }
            drop(timeout(PAUSE, changes.raised()).await);
        }
    }

    /// The others must hear of edited rules even if nobody calls this node.
    async fn follow_config(self: &Arc<Self>) {
        loop {
            let app = self.clone();
            // In a task of its own, since an inventory's command may hold its thread.
            drop(tokio::spawn(async move { app.setup() }).await);
            sleep(PAUSE).await;
        }
    }

    async fn follow_records(self: &Arc<Self>) {
        let mut changes = self.store.signals().listen(Topic::File(records::FILE.into()));
        loop {
            log(despite_outage(|| self.copy_records()).await, "copying the records");
            changes.raised().await;
        }
    }

    /// Each connection does this for its own server. The rules also need the keys of servers that this node never
    /// reaches, to tell that two aliases are one machine.
    async fn follow_host_keys(&self, cluster: &Arc<Cluster>) {
        let mut is_first = true;
        loop {
            if let Ok(setup) = self.live_setup.last() {
                for alias in setup.inventory.entries.keys().filter(|it| is_first || setup.ruled.has_own_rules(it)) {
                    let Ok(server) = setup.inventory.resolve(alias).await else { continue };
                    let cluster = cluster.clone();
                    log(blocking(move || synchronise_host_keys(&cluster, &server)).await, "sharing host keys");
                }
            }
            is_first = false;
            sleep(BETWEEN_KEY_CHECKS).await;
        }
    }

    async fn clear_caches(&self) {
        loop {
            sleep(KEEP_CACHED_CONTENTS).await;
            log(self.snapshot_store.clear_cache().await, "clearing the cache of snapshots");
        }
    }
}
