//! The nodes that share the database, as one of them sees them: who is alive, who takes jobs, and whose jobs to adopt.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use uuid::Uuid;

use super::database::{Database, Statement, column, text};
use super::files::PostgresFiles;
use super::jobs::decode_jobs;
use super::{Shared, heartbeat};
use crate::error::{Result, fail, nearest};
use crate::model::job::Job;
use crate::store::transaction::{Writer, keys, node_for};
use crate::store::{DataFiles, Lease};
use crate::sync::Lock;

const JOBS_AT_ONCE: usize = 500;

#[derive(Clone, PartialEq)]
pub struct Node {
    pub name: String,
    pub version: String,
    pub is_alive: bool,
    pub is_draining: bool,
    /// False once it has stopped, or has been given up.
    pub(super) has_session: bool,
    /// The digest of its rules, and since when it has had those.
    pub rules: String,
    pub(super) rules_since: Timestamp,
}

pub struct Cluster {
    /// This node's.
    pub name: String,
    pub lease: Arc<Lease>,
    pub(super) shared: Arc<Shared>,
    pub(super) database: Database,
    /// A connection of its own, so that no other work can hold a heartbeat up.
    pub(super) heartbeats: Database,
    pub(super) writer: Writer,
    pub(super) session: Mutex<Uuid>,
    pub(super) rules: Mutex<String>,
    pub(super) nodes: Mutex<Arc<[Node]>>,
    /// Because rules differed.
    pub(super) has_refused_work: AtomicBool,
}

impl Node {
    pub fn takes_jobs(&self) -> bool {
        self.is_alive && !self.is_draining
    }
}

impl Cluster {
    /// As of the last heartbeat.
    pub fn nodes(&self) -> Arc<[Node]> {
        self.nodes.locked().clone()
    }

    fn holds_for(&self, name: &str, holds: impl Fn(&Node) -> bool) -> bool {
        self.nodes().iter().any(|node| node.name == name && holds(node))
    }

    pub fn is_alive(&self, name: &str) -> bool {
        self.holds_for(name, |node| node.is_alive)
    }

    pub fn takes_jobs(&self, name: &str) -> bool {
        self.holds_for(name, Node::takes_jobs)
    }

    /// From the last heartbeat, without waiting for a database that is silent.
    pub fn check_reachable(&self) -> Result<()> {
        self.shared.check_reachable()
    }

    pub fn is_draining(&self) -> bool {
        self.holds_for(&self.name, |node| node.is_draining)
    }

    /// Among those that take jobs.
    pub fn node_for(&self, alias: &str) -> Option<String> {
        node_for(alias, self.nodes().iter().filter(|node| node.takes_jobs()).map(|node| &node.name))
    }

    pub fn files(&self) -> Arc<dyn DataFiles> {
        Arc::new(PostgresFiles { database: self.database.clone(), writer: self.writer.clone() })
    }

    pub fn set_max_per_server(&self, most: usize) {
        for placement in self.shared.context.placement.iter() {
            placement.max_per_server.store(most as u64, Relaxed);
        }
    }

    /// The next heartbeat tells the others.
    pub fn set_rules(&self, digest: &str) {
        digest.clone_into(&mut self.rules.locked());
    }

    /// A node that is gone still counts if its rules are the newer ones: this one may have missed an edit.
    pub fn nodes_with_other_rules(&self) -> Vec<String> {
        let (nodes, rules) = (self.nodes(), self.rules.locked().clone());
        let own_since = nodes.iter().find(|node| node.name == self.name).map(|node| node.rules_since);
        let others = nodes.iter().filter(|node| node.name != self.name && node.rules != rules);
        others
            .filter(|node| node.is_alive || Some(node.rules_since) > own_since)
            .map(|node| node.name.clone())
            .collect()
    }

    /// Fails while an agent could choose the node whose rules suit it.
    pub fn check_same_rules(&self) -> Result<()> {
        match self.nodes_with_other_rules() {
            others if others.is_empty() => Ok(()),
            others => {
                self.has_refused_work.store(true, SeqCst);
                Err(fail!("denied-nodes_differ", node = &self.name, others = others))
            }
        }
    }

    pub async fn running_on(&self, alias: &str) -> Result<Vec<Job>> {
        let sql = "SELECT data::text FROM convoi.jobs WHERE alias = $1 AND holds_a_slot";
        decode_jobs(&self.database, &self.database.query(Statement::new(sql).bind(text(alias))).await?)
    }

    /// Each node as it stands now, with when it was last heard of and how many jobs it runs.
    pub async fn survey(&self) -> Result<Vec<(Node, Timestamp, u64)>> {
        heartbeat::read_nodes(self, &self.database).await?;
        let sql = "SELECT name, seen_at, (SELECT count(*) FROM convoi.jobs j WHERE holds_a_slot AND j.node = n.name)
            FROM convoi.nodes n ORDER BY name";
        let nodes = self.nodes();
        let mut surveyed = Vec::new();
        for row in self.database.query(Statement::new(sql)).await? {
            let name: String = column(&row, 0)?;
            if let Some(node) = nodes.iter().find(|node| node.name == name) {
                surveyed.push((node.clone(), column(&row, 1)?, column::<i64>(&row, 2)? as u64));
            }
        }
        Ok(surveyed)
    }

    async fn find(&self, name: &str) -> Result<Node> {
        heartbeat::read_nodes(self, &self.database).await?;
        let nodes = self.nodes();
        let names = nodes.iter().map(|node| node.name.as_str());
        let unknown = || fail!("unknown_name-node", name = name, nearest = nearest(name, names, 3));
        nodes.iter().find(|node| node.name == name).cloned().ok_or_else(unknown)
    }

    pub async fn set_draining(&self, name: &str, is_draining: bool) -> Result<()> {
        let node = self.find(name).await?;
        if is_draining && !self.nodes().iter().any(|other| other.name != name && other.takes_jobs()) {
            return Err(fail!("bad_argument-last_node", name = name));
        }
        let sql = "UPDATE convoi.nodes SET is_draining = $2 WHERE name = $1";
        self.database.query(Statement::new(sql).bind(node.name).bind(is_draining)).await?;
        heartbeat::read_nodes(self, &self.database).await
    }

    /// For a node that is gone for good.
    pub async fn forget(&self, name: &str) -> Result<()> {
        let node = self.find(name).await?;
        let sql = "DELETE FROM convoi.nodes WHERE name = $1 AND session IS NULL
            AND NOT EXISTS (SELECT FROM convoi.jobs WHERE status IN ('awaiting_approval', 'pending', 'running') AND node = $1)
            RETURNING 1";
        if self.database.query(Statement::new(sql).bind(node.name)).await?.is_empty() {
            return Err(fail!("bad_argument-node_in_use", name = name));
        }
        heartbeat::read_nodes(self, &self.database).await
    }

    /// Shares out the jobs of nodes that are gone, running ones first, and the waiting jobs of those that drain.
    pub async fn adopt_jobs(&self) -> Result<()> {
        for node in self.nodes().iter().filter(|node| !node.has_session || node.is_draining) {
            let sql = format!(
                "SELECT data::text FROM convoi.jobs WHERE node = $1 AND is_adoptable AND NOT (holds_a_slot AND $2)
                 ORDER BY status DESC LIMIT {JOBS_AT_ONCE}"
            );
            let look = Statement::new(sql).bind(node.name.clone()).bind(node.has_session);
            let mut moves = Vec::new();
            for job in decode_jobs(&self.database, &self.database.query(look).await?)? {
                // A node that drains is better than none.
                let last_resort = (!node.has_session).then(|| self.name.clone());
                if let Some(next_node) = self.node_for(&job.alias).or(last_resort) {
                    moves.push((job.position(), next_node));
                }
            }
            if !moves.is_empty() {
                let reads = moves.iter().map(|(from, _)| keys::id(from.job.as_bytes())).collect();
                let adopted = self.writer.write(reads, |transaction| {
                    moves.into_iter().try_for_each(|(from, next_node)| transaction.adopt(from, next_node))
                });
                adopted.await?;
            }
        }
        Ok(())
    }

    /// Once its workers have stopped. The others then adopt its jobs without waiting for its lease to end.
    pub async fn leave(&self) -> Result<()> {
        self.shared.closed.cancel();
        self.lease.end_term();
        let sql = "UPDATE convoi.nodes SET session = NULL WHERE name = $1 AND session = $2";
        let session = *self.session.locked();
        self.database.query(Statement::new(sql).bind(self.name.clone()).bind(session)).await.map(drop)
    }
}
