//! Which node of a cluster has each job. Only that node gives the job a worker.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Transaction, keys};
use crate::error::{Result, fail};
use crate::model::job::{Job, Status};
use crate::model::spec::{Spec, Work};
use crate::model::state::{Event, Position};
use crate::sync::Lock;

pub struct Placement {
    /// This one.
    pub node: String,
    /// The nodes that are alive, and not draining.
    pub available: Mutex<Vec<String>>,
    pub max_per_server: AtomicU64,
}

/// By rendezvous hashing, so that a server keeps its node, and its connection, when others come and go.
pub fn node_for<'a>(alias: &str, nodes: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let score = |node: &&String| <[u8; 32]>::from(Sha256::new().chain_update(node).chain_update(alias).finalize());
    nodes.into_iter().max_by_key(score).cloned()
}

impl Transaction<'_> {
    pub fn own_node(&self) -> Option<&String> {
        self.context.placement.as_ref().map(|placement| &placement.node)
    }

    /// For a job that is coming in. A single job stays where it was asked for, which spares it a trip.
    pub fn place(&self, job: &mut Job, spec: &Spec) -> Result<()> {
        let Some(placement) = &self.context.placement else { return Ok(()) };
        let earlier = job.retry_of.or_else(|| job.run.as_ref()?.undoes);
        job.is_pinned = spec.uses_local_files();
        if let Some(earlier) = earlier.filter(|_| job.is_pinned || job.run.is_some()) {
            job.home = self.job(earlier)?.and_then(|earlier| earlier.home).or(job.home.take());
        }
        let home = job.home.get_or_insert_with(|| placement.node.clone());
        let available = placement.available.locked();
        let can_run_anywhere = spec.agent.is_none() && !spec.has_terminal() && !matches!(spec.work, Work::Runbook(_));
        let node = if job.is_pinned || (available.contains(home) && !(job.batch.is_some() && can_run_anywhere)) {
            home.clone()
        } else {
            node_for(&job.alias, available.iter()).unwrap_or_else(|| placement.node.clone())
        };
        job.node = Some(node);
        Ok(())
    }

    /// Whether the cluster already runs as many jobs on this job's server as it may.
    pub fn is_server_full(&self, job: &Job) -> Result<bool> {
        let Some(placement) = self.context.placement.as_ref().filter(|_| job.kind.takes_a_slot()) else {
            return Ok(false);
        };
        Ok(self.get::<u64>(&keys::running(&job.alias))?.unwrap_or(0) >= placement.max_per_server.load(Relaxed))
    }

    /// The back end counts what is committed. This adds what the group has done since.
    pub fn count_running(&mut self, before: &Job, job: &Job) -> Result<()> {
        if self.context.placement.is_none() || before.holds_a_slot() == job.holds_a_slot() {
            return Ok(());
        }
        let key = keys::running(&job.alias);
        let count = self.get::<u64>(&key)?.unwrap_or(0);
        self.put(key, &if job.holds_a_slot() { count + 1 } else { count.saturating_sub(1) })
    }

    /// `None` once a node has stopped, or has been given up.
    pub fn session_of(&self, node: &str) -> Result<Option<Uuid>> {
        self.get(&keys::session(node))
    }

    /// Moves a job off a node that is gone or draining. One that cannot move says what it waits for.
    pub fn adopt(&mut self, from: Position, node: String) -> Result<()> {
        let Some(job) = self.job(from.job)?.filter(|job| job.position() == from) else { return Ok(()) };
        let owner = job.node.clone().unwrap_or_default();
        // Its node may have come back meanwhile, and have a worker on it.
        if (job.holds_a_slot() || job.is_pinned) && self.session_of(&owner)?.is_some() {
            return Ok(());
        }
        let event = match job.status {
            Status::Running if job.is_pinned => Event::OutOfReach(Some(fail!("on_another_node-down", node = owner))),
            _ if job.is_pinned => return Ok(()),
            _ => Event::HandOver(node),
        };
        self.change(job, vec![event]).map(drop)
    }

    /// Fails if another node has the job. One that is not stored yet is nobody's.
    pub fn own_job(&self, id: Uuid) -> Result<Option<Job>> {
        let job = self.job(id)?;
        match job.as_ref().and_then(|job| job.node.as_ref()).zip(self.own_node()) {
            Some((owner, own)) if owner != own => Err(fail!("on_another_node-job", id = id, node = owner)),
            _ => Ok(job),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_servers_of_a_node_that_leaves_change_node() {
        let nodes = ["a", "b", "c"].map(String::from);
        let mut counts = [0; 3];
        for alias in (0..300).map(|number| format!("web{number}")) {
            let before = node_for(&alias, &nodes).unwrap();
            counts[nodes.iter().position(|node| *node == before).unwrap()] += 1;
            assert!(before == "c" || node_for(&alias, &nodes[..2]) == Some(before));
        }
        assert!(counts.iter().all(|count| *count > 70), "{counts:?}");
    }
}
