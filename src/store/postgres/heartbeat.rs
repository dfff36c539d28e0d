//! Joining the cluster, renewing the lease, and giving up the nodes that have not renewed theirs.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

use tokio_postgres::Row;
use uuid::Uuid;

use super::cluster::{Cluster, Node};
use super::database::{Database, Statement, column};
use super::writer::lock_head;
use crate::error::{Result, fail};
use crate::store::Topic;
use crate::sync::Lock;

const PAUSE: Duration = Duration::from_millis(500);
/// By the database's clock.
const LEASE: &str = "interval '5 s'";
/// A node stops acting on its jobs well before the others may take them.
const TRUSTED: Duration = Duration::from_secs(4);
/// After the database was away, the others get this long to come back too.
const GRACE: Duration = Duration::from_secs(3);
/// A node that has missed more reads all its jobs again.
const COMMITS_LISTED: i64 = 100_000;
const BETWEEN_PRUNINGS: Duration = Duration::from_secs(10);

fn node(row: &Row) -> Result<Node> {
    Ok(Node {
        name: column(row, 0)?,
        version: column(row, 1)?,
        is_alive: column(row, 2)?,
        is_draining: column(row, 3)?,
        has_session: column(row, 4)?,
        rules: column(row, 5)?,
        rules_since: column(row, 6)?,
    })
}

pub fn is_alive() -> String {
    format!("(nodes.session IS NOT NULL AND nodes.seen_at > clock_timestamp() - {LEASE})")
}

pub async fn read_nodes(cluster: &Cluster, database: &Database) -> Result<()> {
    let sql = format!(
        "SELECT name, version, {}, is_draining, session IS NOT NULL, rules, rules_since FROM convoi.nodes ORDER BY name",
        is_alive()
    );
    let nodes: Arc<[Node]> = database.query(Statement::new(sql)).await?.iter().map(node).collect::<Result<_>>()?;
    let context = &cluster.shared.context;
    for placement in context.placement.iter() {
        *placement.available.locked() = nodes.iter().filter(|it| it.takes_jobs()).map(|it| it.name.clone()).collect();
    }
    if std::mem::replace(&mut *cluster.nodes.locked(), nodes.clone()) != nodes {
        context.signals.raise(&[Topic::Nodes, Topic::Commit]);
    }
    // Agents' jobs were left waiting meanwhile.
    if cluster.nodes_with_other_rules().is_empty() && cluster.has_refused_work.swap(false, SeqCst) {
        context.signals.raise(&[Topic::MissedJobs]);
    }
    Ok(())
}

/// Under the head's lock, so that no adoption of its jobs is half way. A drain lasts, since any client can start a daemon.
pub async fn join(cluster: Arc<Cluster>) -> Result<()> {
    let session = Uuid::new_v4();
    let sql = format!(
        "INSERT INTO convoi.nodes VALUES ($1, $2, $3, $4, clock_timestamp(), false, $5, clock_timestamp())
         ON CONFLICT (name) DO UPDATE SET folder = $2, session = $3, version = $4, seen_at = clock_timestamp(),
             rules = $5,
             rules_since = CASE WHEN nodes.rules = $5 THEN nodes.rules_since ELSE clock_timestamp() END
         WHERE nodes.folder = $2 OR NOT {} RETURNING 1",
        is_alive()
    );
    let rules = cluster.rules.locked().clone();
    let enter = Statement::new(sql)
        .bind(cluster.name.clone())
        .bind(cluster.shared.witness.seen().folder)
        .bind(session)
        .bind(env!("CARGO_PKG_VERSION").to_owned())
        .bind(rules);
    let asked_at = (Instant::now(), SystemTime::now());
    let lock = Statement::new("SELECT FROM convoi.head FOR UPDATE");
    let (transaction, mut rows) = lock_head(&cluster.heartbeats, &cluster.name, vec![lock, enter]).await?;
    if rows.pop().is_none_or(|rows| rows.is_empty()) {
        return Err(fail!("bad_config-node_taken", name = &cluster.name));
    }
    transaction.run(vec![Statement::script("COMMIT")]).await?;
    transaction.release();
    *cluster.session.locked() = session;
    read_nodes(&cluster, &cluster.heartbeats).await?;
    cluster.lease.renew(asked_at, TRUSTED);
    Ok(())
}

async fn renew(cluster: &Arc<Cluster>) -> Result<()> {
    let sql = "UPDATE convoi.nodes SET seen_at = clock_timestamp(), rules = $3,
            rules_since = CASE WHEN rules = $3 THEN rules_since ELSE clock_timestamp() END
        WHERE name = $1 AND session = $2 RETURNING 1";
    let (session, rules) = (*cluster.session.locked(), cluster.rules.locked().clone());
    let asked_at = (Instant::now(), SystemTime::now());
    let renewal = Statement::new(sql).bind(cluster.name.clone()).bind(session).bind(rules);
    if cluster.heartbeats.query(renewal).await?.is_empty() {
        tracing::warn!("the other nodes have given this one up, so it drops its work and joins again");
        cluster.lease.end_term();
        cluster.shared.may_have_missed_news.store(true, SeqCst);
        return join(cluster.clone()).await;
    }
    // First, so that no job starts under rules that have come to differ meanwhile.
    read_nodes(cluster, &cluster.heartbeats).await?;
    cluster.lease.renew(asked_at, TRUSTED);
    Ok(())
}

async fn give_up_silent_nodes(cluster: &Cluster) -> Result<()> {
    if cluster.nodes().iter().all(|node| node.is_alive || !node.has_session) {
        return Ok(());
    }
    let sql = format!(
        "UPDATE convoi.nodes SET session = NULL WHERE session IS NOT NULL AND NOT {} RETURNING name",
        is_alive()
    );
    for row in cluster.heartbeats.query(Statement::new(sql)).await? {
        tracing::warn!(node = column::<String>(&row, 0)?, "a node has gone silent, and its jobs are adopted");
    }
    read_nodes(cluster, &cluster.heartbeats).await
}

pub async fn run(cluster: Arc<Cluster>) {
    let mut steady_since = Instant::now();
    let mut pruned_at = Instant::now();
    loop {
        tokio::time::sleep(PAUSE).await;
        let had_lapsed = !cluster.lease.is_valid();
        let renewed = renew(&cluster).await;
        if had_lapsed || renewed.is_err() {
            steady_since = Instant::now();
        }
        let outage = renewed.err();
        if std::mem::replace(&mut *cluster.shared.outage.locked(), outage.clone()) != outage {
            // So that an open dashboard looks again.
            cluster.shared.context.signals.raise(&[Topic::Commit]);
            match outage {
                Some(error) => tracing::error!(%error, "the lease was not renewed"),
                None => tracing::info!("the lease is renewed again"),
            }
        }
        if steady_since.elapsed() >= GRACE
            && let Err(error) = give_up_silent_nodes(&cluster).await
        {
            tracing::warn!(%error, "silent nodes were not given up");
        }
        if pruned_at.elapsed() >= BETWEEN_PRUNINGS {
            pruned_at = Instant::now();
            let first_kept = cluster.shared.witness.seen().commits - COMMITS_LISTED;
            drop(
                cluster.database.query(Statement::new("DELETE FROM convoi.commits WHERE number < $1").bind(first_kept)),
            );
        }
    }
}
