//! Making the tables, and bringing those of an earlier release up to date.

use super::database::{Database, Statement, column, only_row};
use crate::error::{Result, fail};

/// The format is how many of these have run.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];
pub const FORMAT: i64 = MIGRATIONS.len() as i64;
/// "convoi" in ASCII.
const MIGRATION_LOCK: i64 = 0x636f_6e76_6f69;

pub fn check_format(database: &Database, found: i64) -> Result<()> {
    if found > FORMAT {
        return Err(fail!("store_too_new", path = &*database.address, found = found as u64, known = FORMAT as u64));
    }
    Ok(())
}

/// In one transaction, so that nodes may start together.
pub async fn migrate(database: Database) -> Result<()> {
    let session = database.session().await?;
    let begin = format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s';
         SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"
    );
    let look = "SELECT current_setting('server_encoding'),
        EXISTS (SELECT FROM pg_tables WHERE schemaname = 'convoi' AND tablename = 'head')";
    let found = session.run(vec![Statement::script(begin), Statement::new(look)]).await?;
    let found = only_row(found.into_iter().flatten().collect())?;
    let encoding: String = column(&found, 0)?;
    if encoding != "UTF8" {
        return Err(fail!("bad_config-database_encoding", address = &*database.address, encoding = encoding));
    }
    let mut format = 0;
    if column(&found, 1)? {
        let rows = session.run(vec![Statement::new("SELECT format FROM convoi.head")]).await?;
        format = column(&only_row(rows.into_iter().flatten().collect())?, 0)?;
        check_format(&database, format)?;
    }
    let mut due: Vec<_> = MIGRATIONS.iter().skip(format as usize).map(|sql| Statement::script(*sql)).collect();
    if !due.is_empty() {
        due.push(Statement::new("UPDATE convoi.head SET format = $1").bind(FORMAT));
    }
    due.push(Statement::script("COMMIT"));
    session.run(due).await?;
    session.release();
    Ok(())
}
