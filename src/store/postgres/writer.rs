//! Committing groups of changes. Each commit holds the lock of the head's row, so it sees all that came before it.

use std::cell::RefCell;
use std::collections::{HashSet, VecDeque};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use tokio_postgres::Row;
use uuid::Uuid;

use super::Shared;
use super::database::{Database, Session, Statement, column, only_row};
use super::feed::News;
use super::reads::{self, Values};
use super::tables::{LONGEST_NAME, Table, table_of};
use super::witness::{HEAD_COLUMNS, HeadRow};
use super::writes::{self, as_text};
use crate::error::{Error, Result, fail};
use crate::i18n::msg;
use crate::store::transaction::{Change, Group, Scan, Source, keys};
use crate::store::{Head, audit_chain};

const CHANGES_AT_ONCE: usize = 1000;
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(25);
/// For learning whether a commit whose answer was lost was made.
const LONGEST_DOUBT: Duration = Duration::from_secs(5);
const PAUSE_IN_DOUBT: Duration = Duration::from_millis(200);

/// A node that is frozen or cut off in the middle of a commit would hold up all the others.
const END_STALLED_COMMIT: &str = "SELECT pg_terminate_backend(a.pid) FROM pg_stat_activity a
    LEFT JOIN convoi.nodes n ON a.application_name = left('convoi commit of ' || n.name, 63)
    WHERE a.datname = current_database() AND a.usename = current_user AND a.application_name LIKE 'convoi commit of %'
        AND a.backend_xid IS NOT NULL AND a.wait_event IN ('ClientRead', 'ClientWrite')
        AND a.state_change < clock_timestamp()
            - CASE WHEN n.seen_at > clock_timestamp() - interval '2 s' THEN interval '15 s' ELSE interval '2 s' END";

/// A transaction that holds the lock, and what it has read.
struct OpenCommit {
    session: Session,
    commits: i64,
    values: RefCell<Values>,
}

struct Committed<'a> {
    database: &'a Database,
    commit: &'a Result<OpenCommit>,
}

pub fn unfit_key(table: &Table) -> Error {
    fail!("too_large-database_name", table = table.name, limit = LONGEST_NAME)
}

/// Begins a transaction, and runs `statements`, of which the first must lock the head's row.
pub async fn lock_head(
    database: &Database,
    node: &str,
    statements: Vec<Statement>,
) -> Result<(Session, Vec<Vec<Row>>)> {
    // A node's name has no character that needs quoting.
    let begin = Statement::script(format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL application_name = 'convoi commit of {node}';
         SET LOCAL lock_timeout = '1s'; SET LOCAL idle_in_transaction_session_timeout = '30s';
         SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
    ));
    let statements: Vec<_> = std::iter::once(begin).chain(statements).collect();
    let session = database.session().await?;
    let began = Instant::now();
    while began.elapsed() < LONGEST_LOCK_WAIT {
        if let Some(mut rows) = session.run_unless_locked(&statements).await? {
            return Ok((session, rows.split_off(1)));
        }
        session.run(vec![Statement::script("ROLLBACK")]).await?;
        session.run(vec![Statement::new(END_STALLED_COMMIT)]).await?;
    }
    Err(database.unavailable(msg!("database-locked")))
}

impl Committed<'_> {
    fn open(&self) -> Result<&OpenCommit> {
        self.commit.as_ref().map_err(Error::clone)
    }
}

impl Source for Committed<'_> {
    fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let OpenCommit { session, values, .. } = self.open()?;
        if !values.borrow().contains_key(key) {
            let wanted = vec![key.to_vec()];
            let rows = reads::lookup(&wanted).map_or(Ok(Vec::new()), |lookup| session.run_blocking(lookup))?;
            reads::note(self.database, wanted, &rows, &mut values.borrow_mut())?;
        }
        Ok(values.borrow().get(key).cloned().flatten())
    }

    fn first_keys(&self, prefix: &[u8], limit: usize) -> Result<Vec<Vec<u8>>> {
        let Some((table, listing)) = reads::listing(&Scan::keys(prefix, limit)) else { return Ok(Vec::new()) };
        self.open()?.session.run_blocking(listing)?.iter().map(|row| table.key(row)).collect()
    }

    fn damaged(&self, cause: serde_json::Error) -> Error {
        self.database.damaged(cause)
    }

    fn check_key(&self, key: &[u8]) -> Result<()> {
        table_of(key).filter(|table| table.fields(key).is_none()).map_or(Ok(()), |table| Err(unfit_key(table)))
    }
}

async fn begin(shared: &Shared, database: &Database, wanted: Vec<Vec<u8>>) -> Result<OpenCommit> {
    shared.check_reachable()?;
    let seen = shared.witness.seen();
    let lock = format!("SELECT {HEAD_COLUMNS}, totals::text, audit::text FROM convoi.head FOR UPDATE");
    let statements =
        [Statement::new(lock).bind(seen.commits).frequent()].into_iter().chain(reads::lookup(&wanted)).collect();
    let (session, rows) = lock_head(database, shared.node_name(), statements).await?;
    let mut rows = rows.into_iter();
    let row = only_row(rows.next().unwrap_or_default())?;
    let head = HeadRow::read(&row)?;
    if let Err(error) = shared.witness.check(database, &head, &seen) {
        drop(session);
        shared.witness.raise_alarm(database).await;
        return Err(error);
    }
    let mut values = Values::new();
    for (at, key) in (HeadRow::COLUMNS..).zip([keys::TOTALS, keys::AUDIT]) {
        values.insert(key.to_vec(), column::<Option<String>>(&row, at)?.map(String::into_bytes));
    }
    reads::note(database, wanted, &rows.next().unwrap_or_default(), &mut values)?;
    Ok(OpenCommit { session, commits: head.commits, values: values.into() })
}

fn statements(database: &Database, open: &OpenCommit, writer: Uuid, group: &mut Group) -> Result<Vec<Statement>> {
    let effects = &mut group.effects;
    let totals = effects.writes.remove(keys::TOTALS).flatten().map(as_text).transpose()?;
    let mut statements = writes::statements(std::mem::take(&mut effects.writes))?;
    let mut audit = None;
    if !effects.records.is_empty() {
        let stored = open.values.borrow().get(keys::AUDIT).cloned().flatten();
        let head = stored.map_or(Ok(Head::default()), |json| serde_json::from_slice(&json));
        let (head, lines) =
            audit_chain::extend(head.map_err(|cause| database.damaged(cause))?, effects.records.iter())?;
        audit = Some(serde_json::to_string(&head).map_err(Error::internal)?);
        statements.push(writes::put_audit(lines));
    }
    let news = serde_json::to_string(&News::of(effects)).map_err(Error::internal)?;
    let sql = "WITH listed AS (INSERT INTO convoi.commits VALUES ($1, $2, $3::json))
        UPDATE convoi.head SET commits = $1, totals = coalesce($4::json, totals), audit = coalesce($5::json, audit)";
    statements.push(Statement::new(sql).bind(open.commits + 1).bind(writer).bind(news).bind(totals).bind(audit));
    Ok(statements.into_iter().map(Statement::frequent).chain([Statement::script("COMMIT")]).collect())
}

/// The lock is taken first, since the commit may still be on its way.
async fn was_committed(shared: &Shared, database: &Database, number: i64, writer: Uuid) -> Result<bool> {
    let lock = Statement::new("SELECT FROM convoi.head FOR UPDATE");
    let look = Statement::new("SELECT FROM convoi.commits WHERE number = $1 AND writer = $2").bind(number).bind(writer);
    let (_, mut rows) = lock_head(database, shared.node_name(), vec![lock, look]).await?;
    Ok(rows.pop().is_some_and(|rows| !rows.is_empty()))
}

async fn settle_doubt(shared: &Shared, database: &Database, number: i64, writer: Uuid, cause: Error) -> Result<()> {
    let began = Instant::now();
    while began.elapsed() < LONGEST_DOUBT {
        match was_committed(shared, database, number, writer).await {
            Ok(true) => return Ok(()),
            Ok(false) => return Err(cause),
            Err(_) => tokio::time::sleep(PAUSE_IN_DOUBT).await,
        }
    }
    // If it was made, nobody here has been told of it.
    shared.may_have_missed_news.store(true, std::sync::atomic::Ordering::SeqCst);
    Err(fail!("database_unavailable-unconfirmed", cause = cause))
}

fn commit(shared: &Shared, database: &Database, open: OpenCommit, group: &mut Group) -> Result<()> {
    if !group.has_effects {
        open.session.run_blocking(Statement::script("ROLLBACK"))?;
        open.session.release();
        return Ok(());
    }
    let statements = statements(database, &open, shared.writer, group)?;
    let OpenCommit { session, commits, .. } = open;
    database.runtime.block_on(async {
        match session.run(statements).await {
            Ok(_) => session.release(),
            Err(cause) => {
                drop(session);
                settle_doubt(shared, database, commits + 1, shared.writer, cause).await?;
            }
        }
        shared.witness.note(commits + 1, shared.writer);
        Ok(())
    })
}

pub fn serve(shared: &Shared, database: &Database, changes: &Receiver<Change>) {
    let mut waiting = VecDeque::new();
    while let Some(first) = waiting.pop_front().or_else(|| changes.recv().ok()) {
        waiting.push_front(first);
        waiting.extend(changes.try_iter().take(CHANGES_AT_ONCE.saturating_sub(waiting.len())));
        let wanted: HashSet<_> = waiting.iter().flat_map(|change| &change.reads).cloned().collect();
        let open = database.runtime.block_on(begin(shared, database, wanted.into_iter().collect()));
        let mut group = Group::default();
        while let Some(change) = waiting.pop_front_if(|_| !group.is_full()) {
            group.add(&shared.context, &Committed { database, commit: &open }, change);
        }
        let committed = open.and_then(|open| commit(shared, database, open, &mut group));
        group.answer(&shared.context, committed);
    }
}
