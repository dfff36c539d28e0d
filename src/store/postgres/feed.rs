//! Following the commits of other nodes. It polls, since LISTEN does not work through PgBouncer.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Shared;
use super::database::{Database, Statement, bigint, column};
use super::jobs::decode_jobs;
use super::witness::{HEAD_COLUMNS, HeadRow};
use crate::error::{Error, Result};
use crate::store::Topic;
use crate::store::transaction::Effects;

const PAUSE: Duration = Duration::from_millis(20);
const AFTER_A_FAILURE: Duration = Duration::from_millis(250);
const COMMITS_AT_ONCE: usize = 500;

/// What a commit tells the other nodes.
#[derive(Serialize, Deserialize)]
pub struct News {
    topics: HashSet<Topic>,
    /// The numbers of the jobs that need a worker, or no longer do, each with its node.
    jobs: Vec<(u64, String)>,
}

impl News {
    pub fn of(effects: &Effects) -> Self {
        let jobs = effects.notified.iter().filter_map(|job| Some((job.number, job.node.clone()?)));
        Self { topics: effects.topics.iter().cloned().collect(), jobs: jobs.collect() }
    }
}

/// Passes on the news that follows the commit `after`, and gives the last commit that it has covered.
async fn catch_up(shared: &Shared, database: &Database, after: i64) -> Result<(i64, bool)> {
    let seen = shared.witness.seen();
    let sql = format!(
        "SELECT {HEAD_COLUMNS}, c.number, c.author, CASE WHEN c.author <> $3 THEN c.news::text END
         FROM convoi.head LEFT JOIN (
             SELECT number, writer AS author, news FROM convoi.commits WHERE number > $2 ORDER BY number LIMIT {COMMITS_AT_ONCE}
         ) c ON true ORDER BY c.number"
    );
    let rows =
        database.query(Statement::new(sql).bind(seen.commits).bind(after).bind(shared.writer).frequent()).await?;
    let head = HeadRow::read(rows.first().ok_or_else(|| Error::internal("head"))?)?;
    shared.witness.check(database, &head, &seen)?;
    let mut last = None;
    let mut topics = HashSet::new();
    let mut own_jobs = Vec::new();
    for (expected, row) in (after + 1..).zip(&rows) {
        let Some(number) = column::<Option<i64>>(row, HeadRow::COLUMNS)? else { break };
        last = Some((number, column::<Uuid>(row, HeadRow::COLUMNS + 1)?));
        let news = column::<Option<String>>(row, HeadRow::COLUMNS + 2)?.map(|json| serde_json::from_str::<News>(&json));
        // Old commits are no longer listed, and a later release may have topics of its own.
        if number != expected || matches!(news, Some(Err(_))) {
            shared.may_have_missed_news.store(true, SeqCst);
        }
        if let Some(Ok(news)) = news {
            topics.extend(news.topics.into_iter().chain([Topic::Commit]));
            own_jobs.extend(news.jobs.iter().filter(|(_, node)| node == shared.node_name()).map(|(it, _)| bigint(*it)));
        }
    }
    if let Some(observer) = shared.context.observer.get().filter(|_| !own_jobs.is_empty()) {
        let sql = "SELECT data::text FROM convoi.jobs WHERE number = ANY($1) ORDER BY number";
        observer(
            decode_jobs(database, &database.query(Statement::new(sql).bind(own_jobs).frequent()).await?)?,
            Vec::new(),
        );
    }
    shared.context.signals.raise(&Vec::from_iter(topics));
    let Some((number, writer)) = last else { return Ok((after, false)) };
    shared.witness.note(number, writer);
    Ok((number, number < head.commits))
}

pub async fn follow(shared: Arc<Shared>, database: Database, mut after: i64) {
    loop {
        match catch_up(&shared, &database, after).await {
            Ok((reached, has_more)) => {
                after = reached;
                if shared.may_have_missed_news.swap(false, SeqCst) {
                    shared.context.signals.raise_all();
                }
                if !has_more {
                    tokio::time::sleep(PAUSE).await;
                }
            }
            Err(_) if shared.witness.fault().is_err() => return shared.witness.raise_alarm(&database).await,
            Err(_) => {
                // Whoever was woken meanwhile could not read what it waited for.
                shared.may_have_missed_news.store(true, SeqCst);
                tokio::time::sleep(AFTER_A_FAILURE).await;
            }
        }
    }
}
