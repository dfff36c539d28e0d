//! What a worker does for the sake of other nodes: waiting for their slots, and passing its job on.

use std::sync::Arc;

use uuid::Uuid;

use super::Scheduler;
use crate::error::{Code, Error, Result, fail};
use crate::i18n::msg;
use crate::model::attempt::Launch;
use crate::model::job::{Job, Kind, Status};
use crate::model::spec::Spec;
use crate::model::state::Event;
use crate::ssh::Target;
use crate::store::{Topic, despite_outage};

/// What can fail on one node and work on another, which has its own keys, secrets and files.
fn depends_on_node(error: &Error) -> bool {
    use Code::*;
    let is_login = matches!(
        error.code(),
        AuthFailed | CertificateExpired | KeyFormat | KeyUnreadable | KnownHosts | PassphraseNeeded | PassphraseWrong
    );
    is_login || matches!(error.code(), OnAnotherNode | SecretUnavailable | SshConfig | UnknownAlias | UnknownSecret)
}

/// Whether another node can go on from where it stands.
fn can_move(job: &Job) -> bool {
    let is_durable = job.open_step().is_some_and(|step| matches!(step.launch, Launch::Durable(_)));
    job.status == Status::Running && !job.is_pinned && (is_durable || job.kind == Kind::Transfer)
}

/// The job's home, when that is not the node that has it.
pub fn home_if_elsewhere(job: &Job) -> Option<&String> {
    job.home.as_ref().filter(|_| job.home != job.node && job.node.is_some())
}

/// Without its submitter's agent, the command would start and then fail on the server.
pub fn check_forwarded_agent(job: &Job, spec: &Spec, target: &Target) -> Result<()> {
    let needs_it = job.status == Status::Pending && spec.agent.is_some() && target.server.forward_agent;
    match home_if_elsewhere(job).filter(|_| needs_it && job.schedule.is_none()) {
        Some(home) => Err(fail!("on_another_node-agent", node = home)),
        None => Ok(()),
    }
}

/// Says which node failed, where the job's home might not have.
pub fn naming_nodes(job: &Job, error: Error) -> Error {
    // A refusal is not sent home, where the rules may be laxer.
    let may_differ = depends_on_node(&error) || error.code() == Code::Denied;
    match job.node.as_ref().zip(home_if_elsewhere(job)) {
        Some((node, home)) if may_differ && error.code() != Code::OnAnotherNode => {
            error.within(msg!("place-node", node = node, home = home))
        }
        _ => error,
    }
}

impl Scheduler {
    /// It listens from the moment that it is called.
    pub(super) fn admit_missed_jobs(self: Arc<Self>) -> impl Future<Output = ()> {
        let mut returns = self.services.store.signals().listen(Topic::MissedJobs);
        async move {
            loop {
                returns.raised().await;
                if let Err(error) = despite_outage(|| self.admit_stored_jobs()).await {
                    tracing::error!(%error, "the jobs of this node were not read again");
                }
            }
        }
    }

    async fn hand_over(&self, job: &Job, node: String) -> Result<()> {
        self.services.store.transition(job.position(), vec![Event::HandOver(node)]).await.map(drop)
    }

    /// Returns whether the job has been sent to its home, which may have what this node lacks.
    pub(super) async fn send_home(&self, job: &Job, error: &Error) -> Result<bool> {
        let is_there = |home: &&String| self.services.store.cluster().is_some_and(|cluster| cluster.takes_jobs(home));
        match home_if_elsewhere(job).filter(is_there).filter(|_| depends_on_node(error)) {
            Some(home) => self.hand_over(job, home.clone()).await.map(|()| true),
            None => Ok(false),
        }
    }

    /// Returns once this node drains, and the job can move.
    pub(super) async fn until_drained(&self, id: Uuid) {
        let store = &self.services.store;
        let Some(cluster) = store.cluster() else { return std::future::pending().await };
        let mut nodes = store.signals().listen(Topic::Nodes);
        let mut changes = store.signals().listen(Topic::State(id));
        let has_next_node = |job: &Job| can_move(job) && cluster.node_for(&job.alias).is_some();
        while !(cluster.is_draining() && store.job(id).await.as_ref().is_ok_and(has_next_node)) {
            tokio::select! {
                () = nodes.raised() => {}
                () = changes.raised() => {}
            }
        }
    }

    /// For a job whose work has just been dropped.
    pub(super) async fn pass_on(&self, id: Uuid) -> Result<()> {
        let store = &self.services.store;
        let job = store.job(id).await?;
        match store.cluster().and_then(|cluster| cluster.node_for(&job.alias)).filter(|_| store.owns(&job)) {
            Some(next_node) => self.hand_over(&job, next_node).await,
            None => Ok(()),
        }
    }

    /// For a job that did not start. While its server is full it joins the queue of a node that runs jobs there, since
    /// that node hears of a free slot first and would always take it.
    pub(super) async fn await_slot(&self, job: &Job) -> Result<()> {
        let store = &self.services.store;
        let Some(cluster) = store.cluster() else { return Ok(()) };
        let mut changes = store.signals().listen(Topic::Server(job.alias.as_str().into()));
        let running = cluster.running_on(&job.alias).await?;
        if running.len() < self.services.live_setup.last()?.config.queue.max_per_server {
            return Ok(());
        }
        let spec = store.spec(job).await?;
        let can_go = job.handovers == 0 && !job.is_pinned && !spec.has_terminal();
        let busy = running.into_iter().filter_map(|other| other.node).filter(|node| cluster.takes_jobs(node));
        match busy.min().filter(|node| can_go && *node != cluster.name) {
            Some(node) => self.hand_over(job, node).await,
            None => {
                // The job itself may have been cancelled, or moved, before the listening began.
                drop(tokio::time::timeout(std::time::Duration::from_secs(1), changes.raised()).await);
                Ok(())
            }
        }
    }
}
