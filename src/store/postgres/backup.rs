//! Reading the whole database as one transaction sees it, in the form that a data folder is restored from.

use std::sync::Arc;

use tokio_postgres::Row;

use super::database::{Database, Session, Statement, column, only_row};
use super::files::BLOCK_BYTES;
use super::reads;
use super::tables::{TABLES, Table};
use crate::error::Result;
use crate::model::job::Job;
use crate::store::backup::encode_entries;
use crate::store::transaction::changes::Totals;
use crate::store::transaction::{Entry, keys};
use crate::store::{BackupPart, StoreBackup};

const SMALL_ROWS: usize = 500;
/// Of the kinds that may hold a command's whole input.
const LARGE_ROWS: usize = 4;
pub const AUDIT_FILE: &str = "audit.jsonl";

fn pages(
    session: Arc<Session>,
    name: &'static str,
    select: String,
    rows: usize,
) -> impl Iterator<Item = Result<Vec<Row>>> {
    let mut declaration = Some(format!("DECLARE all_{name} NO SCROLL CURSOR FOR {select}"));
    let mut next_page = move || {
        if let Some(sql) = declaration.take() {
            session.run_blocking(Statement::script(sql))?;
        }
        session.run_blocking(Statement::new(format!("FETCH {rows} FROM all_{name}")))
    };
    std::iter::from_fn(move || Some(next_page()).filter(|page| !page.as_ref().is_ok_and(Vec::is_empty)))
}

fn part(entries: &[Entry]) -> BackupPart {
    BackupPart::Records(encode_entries(entries.iter().map(|(key, value)| (&key[..], &value[..]))))
}

/// Jobs come with the index entries that sled needs.
fn records(database: &Database, table: &Table, rows: &[Row]) -> Result<BackupPart> {
    let mut entries = reads::entries(table, rows)?;
    if table.prefix == keys::JOBS {
        for at in 0..rows.len() {
            let job: Job = serde_json::from_slice(&entries[at].1).map_err(|cause| database.damaged(cause))?;
            entries.push((keys::id(job.id.as_bytes()), job.number.to_string().into_bytes()));
            entries.extend(keys::listings(&job).into_iter().map(|key| (key, Vec::new())));
        }
    }
    Ok(part(&entries))
}

fn blocks(page: Result<Vec<Row>>) -> Vec<Result<BackupPart>> {
    let block = |row: &Row| {
        let offset = column::<i64>(row, 1)? as u64 * BLOCK_BYTES;
        Ok(BackupPart::File { name: column(row, 0)?, offset, bytes: column(row, 2)? })
    };
    page.map_or_else(|error| vec![Err(error)], |rows| rows.iter().map(block).collect())
}

pub async fn start(database: Database) -> Result<StoreBackup> {
    let session = Arc::new(database.session().await?);
    let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = '1h'";
    let look = Statement::new("SELECT totals::text, audit::text FROM convoi.head");
    let head = only_row(session.run(vec![Statement::script(begin), look]).await?.into_iter().flatten().collect())?;
    let mut counters = Vec::new();
    let mut last_number = 0;
    if let Some(totals) = column::<Option<String>>(&head, 0)? {
        last_number = serde_json::from_str::<Totals>(&totals).map_err(|cause| database.damaged(cause))?.last_number;
        counters.push((keys::TOTALS.to_vec(), totals.into_bytes()));
    }
    counters.extend(column::<Option<String>>(&head, 1)?.map(|audit| (keys::AUDIT.to_vec(), audit.into_bytes())));

    let files = "SELECT name, block, data FROM convoi.file_blocks".to_owned();
    let files = pages(session.clone(), "files", files, SMALL_ROWS / 10).flat_map(blocks);
    let mut offset = 0;
    let audit = "SELECT line FROM convoi.audit ORDER BY seq".to_owned();
    let audit = pages(session.clone(), "audit", audit, SMALL_ROWS).map(move |page| {
        let lines: String = page?.iter().map(|row| Ok(column::<String>(row, 0)? + "\n")).collect::<Result<_>>()?;
        offset += lines.len() as u64;
        Ok(BackupPart::File { name: AUDIT_FILE.into(), offset: offset - lines.len() as u64, bytes: lines.into_bytes() })
    });
    let of_table = move |table: &'static Table| {
        let select = format!("SELECT {}, {} FROM convoi.{} t", table.column_list(), table.value(), table.name);
        let is_large = [keys::SPECS, keys::SCHEDULE_ARGUMENTS, keys::DOCUMENTS].contains(&table.prefix);
        let database = database.clone();
        pages(session.clone(), table.name, select, if is_large { LARGE_ROWS } else { SMALL_ROWS })
            .map(move |page| records(&database, table, &page?))
    };
    let tables = TABLES.iter().filter(|table| table.prefix != keys::NODE_LOCKS).flat_map(of_table);
    let parts = std::iter::once(Ok(part(&counters))).chain(tables).chain(audit).chain(files);
    Ok(StoreBackup { parts: Box::new(parts), audit: None, last_number })
}
