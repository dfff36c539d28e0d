//! Reading jobs and batches through PostgreSQL's indexes.

use std::ops::Range;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio_postgres::Row;
use uuid::Uuid;

use super::PostgresStore;
use super::database::{Database, Statement, bigint, column, only_row, text};
use crate::error::{Error, Result, fail};
use crate::model::batch::Batch;
use crate::model::job::{Job, Status, UNFINISHED};
use crate::model::spec::Spec;
use crate::store::search::{id_range, patterns};
use crate::store::transaction::{Backend, keys};
use crate::store::{Candidates, EndingCount, Found, JobFilter, JobQueries, Page, Scope};
use crate::sync::blocking;

const JOBS_IN_A_STRETCH: usize = 2000;

/// From rows whose first column is a job.
pub fn decode_jobs(database: &Database, rows: &[Row]) -> Result<Vec<Job>> {
    let decode = |row| serde_json::from_str(&column::<String>(row, 0)?).map_err(|cause| database.damaged(cause));
    rows.iter().map(decode).collect()
}

impl PostgresStore {
    async fn jobs(&self, statement: Statement) -> Result<Vec<Job>> {
        decode_jobs(&self.database, &self.database.query(statement).await?)
    }

    async fn number(&self, statement: Statement) -> Result<u64> {
        Ok(column::<i64>(&only_row(self.database.query(statement).await?)?, 0)? as u64)
    }
}

fn listing(scope: &Scope, statuses: &[Status], page: Page, limit: usize) -> Statement {
    let (number, beyond, within, order) = match page {
        Page::Before(number) => (number, "<", ">=", "DESC"),
        Page::After(number) => (number, ">", "<=", "ASC"),
    };
    let limit = bigint(limit);
    let mut statement = Statement::default().bind(bigint(number));
    let in_scope = match scope {
        Scope::All if statuses == Status::ALL => {
            statement.sql = format!(
                "SELECT data::text FROM convoi.jobs WHERE number {beyond} $1 ORDER BY number {order} LIMIT {limit}"
            );
            return statement;
        }
        Scope::All => "true".to_owned(),
        Scope::Alias(alias) => format!("alias = {}", statement.add(text(alias))),
        Scope::Batch(id) => format!("batch = {}", statement.add(*id)),
    };
    let statuses = statement.add(statuses.iter().map(|status| status.name().to_owned()).collect::<Vec<_>>());
    // With `status = wanted`, the planner could walk all jobs by number in search of a rare status.
    statement.sql = format!(
        "SELECT j.data::text FROM unnest({statuses}) wanted, LATERAL (
             SELECT number, data FROM convoi.jobs
             WHERE {in_scope} AND (status, number) {beyond} (wanted, $1) AND status {within} wanted
             ORDER BY status {order}, number {order} LIMIT {limit}
         ) j ORDER BY j.number {order} LIMIT {limit}"
    );
    statement
}

#[async_trait]
impl JobQueries for PostgresStore {
    async fn get(&self, id: Uuid) -> Result<Found> {
        match self.reader.read([keys::batch(id.as_bytes()), keys::id(id.as_bytes())]).await? {
            [Some(batch), _] => self.decode(&batch).map(Found::Batch),
            [_, Some(job)] => self.decode(&job).map(Found::Job),
            _ => Err(fail!("unknown_id", id = id)),
        }
    }

    async fn job(&self, id: Uuid) -> Result<Job> {
        self.value(keys::id(id.as_bytes())).await?.ok_or_else(|| fail!("unknown_id", id = id))
    }

    async fn spec(&self, job: &Job) -> Result<Spec> {
        self.value(keys::spec(job.spec)).await?.ok_or_else(|| fail!("unknown_id", id = job.id))
    }

    async fn ids_starting(&self, typed: &str, limit: usize) -> Result<Vec<Uuid>> {
        let Some((first, last)) = id_range(typed) else { return Ok(Vec::new()) };
        let sql = "(SELECT id FROM convoi.jobs WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT $3)
            UNION ALL (SELECT id FROM convoi.batches WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT $3)";
        let rows = self.database.query(Statement::new(sql).bind(first).bind(last).bind(bigint(limit))).await?;
        rows.iter().map(|row| column(row, 0)).collect()
    }

    async fn list(&self, scope: &Scope, statuses: &[Status], page: Page, limit: usize) -> Result<Vec<Job>> {
        self.jobs(listing(scope, statuses, page, limit)).await
    }

    async fn search(&self, filter: &JobFilter, numbers: Range<u64>, limit: usize) -> Result<Candidates> {
        let sql = "SELECT data::text FROM convoi.jobs WHERE number >= $1 AND number < $2 ORDER BY number DESC LIMIT $3";
        let stretch =
            Statement::new(sql).bind(bigint(numbers.start)).bind(bigint(numbers.end)).bind(bigint(JOBS_IN_A_STRETCH));
        let rows = self.database.query(stretch).await?;
        let (database, filter) = (self.database.clone(), filter.clone());
        blocking(move || {
            let patterns = patterns(&filter)?;
            let mut found = Candidates::default();
            for row in rows.chunks(1) {
                found.examined += 1;
                let stored: String = column(&row[0], 0)?;
                if patterns.iter().all(|pattern| pattern.is_match(stored.as_bytes())) {
                    found.jobs.extend(decode_jobs(&database, row)?.into_iter().filter(|job| filter.admits(job)));
                }
                if found.jobs.len() >= limit || found.examined as usize == rows.len() {
                    found.reached = decode_jobs(&database, row)?.pop().map(|job| (job.number, job.created_at));
                    break;
                }
            }
            Ok(found)
        })
        .await
    }

    async fn first_number_since(&self, since: Timestamp) -> Result<u64> {
        // The unfinished first: one that ends meanwhile is then among the endings.
        let next = self.number(Statement::new("SELECT coalesce(max(number), 0) + 1 FROM convoi.jobs")).await?;
        let first = self.list(&Scope::All, &UNFINISHED, Page::After(0), 1).await?.pop().map_or(next, |job| job.number);
        // Adding 0 keeps the planner from walking all jobs by number.
        let sql = "SELECT least(min(number + 0), $2) FROM convoi.jobs WHERE ended_at >= $1";
        self.number(Statement::new(sql).bind(since.max(Timestamp::UNIX_EPOCH)).bind(bigint(first))).await
    }

    async fn first_ended(&self, limit: usize) -> Result<Vec<Job>> {
        let sql = "SELECT data::text FROM convoi.jobs WHERE ended_at IS NOT NULL ORDER BY ended_at, number LIMIT $1";
        self.jobs(Statement::new(sql).bind(bigint(limit))).await
    }

    async fn next_alarms(&self, limit: usize) -> Result<Vec<Job>> {
        let sql = "SELECT data::text FROM convoi.jobs WHERE alarm_at IS NOT NULL ORDER BY alarm_at LIMIT $1";
        self.jobs(Statement::new(sql).bind(bigint(limit))).await
    }

    async fn endings_since(&self, batch: &Batch, cursor: u64, limit: usize) -> Result<Vec<(u64, Job)>> {
        let sql = "SELECT j.data::text, e.rank FROM convoi.batch_endings e
            JOIN convoi.jobs j ON j.number = (e.data ->> 0)::bigint
            WHERE e.batch = $1 AND e.rank > $2 AND e.rank <= $3 ORDER BY e.rank LIMIT $4";
        let statement =
            Statement::new(sql).bind(batch.id).bind(bigint(cursor)).bind(bigint(batch.ended())).bind(bigint(limit));
        let rows = self.database.query(statement).await?;
        let jobs = decode_jobs(&self.database, &rows)?;
        rows.iter().zip(jobs).map(|(row, job)| Ok((column::<i64>(row, 1)? as u64, job))).collect()
    }

    async fn endings_until(&self, batch: &Batch, time: Timestamp) -> Result<u64> {
        let sql = "SELECT coalesce(max(rank), 0) FROM convoi.batch_endings
            WHERE batch = $1 AND rank <= $2 AND (data ->> 1)::bigint <= $3";
        self.number(Statement::new(sql).bind(batch.id).bind(bigint(batch.ended())).bind(time.as_millisecond())).await
    }

    async fn count_endings(&self, since: i64) -> Result<Vec<EndingCount>> {
        let sql = "SELECT floor(extract(epoch FROM ended_at) / 60)::bigint * 60, status, count(*) FROM convoi.jobs
            WHERE ended_at >= to_timestamp($1) GROUP BY 1, 2";
        let count = |row: &Row| {
            let name: String = column(row, 1)?;
            let status = Status::ALL.into_iter().find(|it| it.name() == name).ok_or_else(|| Error::internal(name))?;
            Ok(EndingCount { minute: column(row, 0)?, status, count: column::<i64>(row, 2)? as u64 })
        };
        self.database.query(Statement::new(sql).bind(since.max(0) / 60 * 60)).await?.iter().map(count).collect()
    }

    async fn count(&self, status: Status) -> Result<u64> {
        self.number(Statement::new("SELECT count(*) FROM convoi.jobs WHERE status = $1").bind(status.name().to_owned()))
            .await
    }
}
