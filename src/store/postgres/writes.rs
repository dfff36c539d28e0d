//! The statements that store a group's records: for each table, one that deletes and one that inserts or updates.

use std::collections::BTreeMap;

use super::database::{Statement, bigint, text};
use super::tables::{Field, Table, table_of};
use crate::error::{Code, Error, Result};
use crate::model::job::{Job, Status};
use crate::store::transaction::{Writes, keys};

#[derive(Default)]
struct Rows {
    removed: Vec<Vec<Field>>,
    keys: Vec<Vec<Field>>,
    values: Vec<Vec<u8>>,
}

pub fn as_text(json: Vec<u8>) -> Result<String> {
    String::from_utf8(json).map_err(Error::internal)
}

fn is_adoptable(job: &Job) -> bool {
    let awaits_its_node = job.out_of_reach.as_ref().is_some_and(|lost| lost.cause.code() == Code::OnAnotherNode);
    if job.is_pinned { job.status == Status::Running && !awaits_its_node } else { !job.status.has_ended() }
}

fn put_jobs(stored: Vec<Vec<u8>>) -> Result<Statement> {
    let jobs = stored.iter().map(|json| serde_json::from_slice(json).map_err(Error::internal));
    let jobs: Vec<Job> = jobs.collect::<Result<_>>()?;
    fn each<T>(jobs: &[Job], field: impl Fn(&Job) -> T) -> Vec<T> {
        jobs.iter().map(field).collect()
    }
    let sql = "INSERT INTO convoi.jobs SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11::json[])
        ON CONFLICT (number) DO UPDATE SET status = excluded.status, node = excluded.node,
            holds_a_slot = excluded.holds_a_slot, is_adoptable = excluded.is_adoptable,
            ended_at = excluded.ended_at, alarm_at = excluded.alarm_at, data = excluded.data";
    Ok(Statement::new(sql)
        .bind(each(&jobs, |job| bigint(job.number)))
        .bind(each(&jobs, |job| job.id))
        .bind(each(&jobs, |job| job.status.name().to_owned()))
        .bind(each(&jobs, |job| text(&job.alias)))
        .bind(each(&jobs, |job| job.batch))
        .bind(each(&jobs, |job| job.node.as_deref().map(text)))
        .bind(each(&jobs, Job::holds_a_slot))
        .bind(each(&jobs, is_adoptable))
        .bind(each(&jobs, |job| job.completed_at))
        .bind(each(&jobs, Job::alarm))
        .bind(stored.into_iter().map(as_text).collect::<Result<Vec<_>>>()?))
}

fn put(table: &Table, keys: Vec<Vec<Field>>, values: Vec<Vec<u8>>) -> Result<Statement> {
    if table.prefix == keys::JOBS {
        return put_jobs(values);
    }
    let mut statement = Statement::default();
    let keys = table.add_keys(&mut statement, keys);
    let (values, value, also) = if table.holds_json() {
        (statement.add(values.into_iter().map(as_text).collect::<Result<Vec<_>>>()?), "nullif(data, '')::json", "")
    } else {
        (statement.add(values), "data", ", written_at = now()")
    };
    let columns = table.column_list();
    statement.sql = format!(
        "INSERT INTO convoi.{} ({columns}, data) SELECT {columns}, {value} FROM unnest({keys}, {values}) k({columns}, data)
         ON CONFLICT ({}) DO UPDATE SET data = excluded.data{also}",
        table.name,
        table.index_list()
    );
    Ok(statement)
}

fn remove(table: &Table, keys: Vec<Vec<Field>>) -> Statement {
    let mut statement = Statement::default();
    let keys = table.add_keys(&mut statement, keys);
    statement.sql = format!(
        "DELETE FROM convoi.{} t USING unnest({keys}) k({}) WHERE {}",
        table.name,
        table.column_list(),
        table.same_key()
    );
    statement
}

pub fn statements(writes: Writes) -> Result<Vec<Statement>> {
    let mut by_table = BTreeMap::<&str, (&Table, Rows)>::new();
    for (key, value) in writes {
        let Some(table) = table_of(&key) else { continue };
        let (_, rows) = by_table.entry(table.name).or_insert_with(|| (table, Rows::default()));
        match (table.fields(&key), value) {
            (Some(fields), Some(value)) => {
                rows.keys.push(fields);
                rows.values.push(value);
            }
            (Some(fields), None) => rows.removed.push(fields),
            (None, Some(_)) => return Err(super::writer::unfit_key(table)),
            (None, None) => {}
        }
    }
    let mut statements = Vec::new();
    for (table, Rows { removed, keys, values }) in by_table.into_values() {
        if !removed.is_empty() {
            statements.push(remove(table, removed));
        }
        if !keys.is_empty() {
            statements.push(put(table, keys, values)?);
        }
    }
    Ok(statements)
}

/// Lines of the audit, each with its number.
pub fn put_audit(lines: impl IntoIterator<Item = (u64, String)>) -> Statement {
    let (numbers, lines): (Vec<_>, Vec<_>) =
        lines.into_iter().map(|(seq, line)| (bigint(seq), line.trim_end_matches('\n').to_owned())).unzip();
    Statement::new("INSERT INTO convoi.audit SELECT * FROM unnest($1, $2)").bind(numbers).bind(lines)
}
