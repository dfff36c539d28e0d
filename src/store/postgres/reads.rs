//! Reading records by key. Keys of any kinds go in one statement, and readers that come together share one.

use std::collections::{BTreeMap, HashMap};

use futures::channel::oneshot;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio_postgres::Row;
use uuid::Uuid;

use super::database::{Database, Statement, bigint, column, text};
use super::tables::{Table, table_of};
use crate::error::{Error, Result};
use crate::store::transaction::{Entry, Scan, keys};

const READERS_AT_ONCE: usize = 500;

/// `None` for a key that is known to be absent.
pub type Values = HashMap<Vec<u8>, Option<Vec<u8>>>;

type Request = (Vec<Vec<u8>>, oneshot::Sender<Result<Vec<Option<Vec<u8>>>>>);

pub struct Reader(mpsc::UnboundedSender<Request>);

/// For keys of one kind that no table has: what `k.key` leads to.
fn derived(kind: &[u8], keys: &[&[u8]], statement: &mut Statement) -> Option<(String, &'static str)> {
    let names = || keys.iter().map(|key| text(&String::from_utf8_lossy(&key[1..]))).collect::<Vec<_>>();
    Some(match kind {
        keys::IDS => {
            let ids: Vec<_> = keys.iter().map(|key| Uuid::from_slice(&key[1..]).ok()).collect();
            (statement.add(ids), "SELECT data::text FROM convoi.jobs WHERE id = k.key")
        }
        keys::RUNNING => {
            (statement.add(names()), "SELECT count(*)::text FROM convoi.jobs WHERE alias = k.key AND holds_a_slot")
        }
        keys::SESSIONS => {
            (statement.add(names()), "SELECT to_json(session)::text FROM convoi.nodes WHERE name = k.key")
        }
        b"#" => (
            statement.add(names()),
            "SELECT (CASE k.key WHEN 'totals' THEN totals WHEN 'audit' THEN audit END)::text FROM convoi.head",
        ),
        _ => return None,
    })
}

/// Each of its rows is a position in `wanted`, and that key's value. `None` if no table can hold any of them.
pub fn lookup(wanted: &[Vec<u8>]) -> Option<Statement> {
    let mut by_kind = BTreeMap::<&[u8], Vec<(i64, &[u8])>>::new();
    for (at, key) in (0..).zip(wanted) {
        by_kind.entry(table_of(key).map_or(&key[..1], |table| table.prefix)).or_default().push((at, key));
    }
    let mut statement = Statement::default();
    let mut selects = Vec::new();
    for (kind, keys) in by_kind {
        let (positions, source, names, value): (Vec<i64>, _, _, _) = if let Some(table) = table_of(kind) {
            let (positions, fields) = keys.iter().filter_map(|(at, key)| Some((*at, table.fields(key)?))).unzip();
            let value = format!("(SELECT {} FROM convoi.{} t WHERE {})", table.value(), table.name, table.same_key());
            (positions, table.add_keys(&mut statement, fields), table.column_list(), value)
        } else {
            let (positions, keys): (_, Vec<_>) = keys.into_iter().unzip();
            let Some((source, value)) = derived(kind, &keys, &mut statement) else { continue };
            (positions, source, "key".to_owned(), format!("convert_to(({value}), 'UTF8')"))
        };
        let positions = statement.add(positions);
        selects.push(format!("SELECT k.at, {value} FROM unnest({positions}, {source}) k(at, {names})"));
    }
    statement.sql = selects.join(" UNION ALL ");
    (!selects.is_empty()).then(|| statement.frequent())
}

/// Notes what `lookup` found. An id leads to its job's number, and brings that job along.
pub fn note(database: &Database, wanted: Vec<Vec<u8>>, rows: &[Row], values: &mut Values) -> Result<()> {
    #[derive(Deserialize)]
    struct Numbered {
        number: u64,
    }
    let mut found = vec![None; wanted.len()];
    for row in rows {
        found[column::<i64>(row, 0)? as usize] = column::<Option<Vec<u8>>>(row, 1)?;
    }
    for (key, mut value) in wanted.into_iter().zip(found) {
        if let Some(job) = value.take_if(|_| key.starts_with(keys::IDS)) {
            let Numbered { number } = serde_json::from_slice(&job).map_err(|cause| database.damaged(cause))?;
            values.insert(keys::job(number), Some(job));
            value = Some(number.to_string().into_bytes());
        }
        values.insert(key, value);
    }
    Ok(())
}

/// Its rows are for `entries`. `None` if no key can match.
pub fn listing(scan: &Scan) -> Option<(&'static Table, Statement)> {
    let table = table_of(&scan.prefix)?;
    let columns = table.column_list();
    let mut statement = Statement::default();
    let mut conditions = vec!["true".to_owned()];
    for ((name, _), field) in table.columns.iter().zip(table.leading_fields(&scan.prefix)?) {
        conditions.push(format!("{name} = {}", field.add_to(&mut statement)));
    }
    if let Some(after) = &scan.after {
        let fields: Vec<_> = table.fields(after)?.into_iter().map(|field| field.add_to(&mut statement)).collect();
        conditions.push(format!("({columns}) > ({})", fields.join(", ")));
    }
    let value = if scan.has_values { table.value() } else { "''::bytea" };
    statement.sql = format!(
        "SELECT {columns}, {value} FROM convoi.{} t WHERE {} ORDER BY {columns} LIMIT {}",
        table.name,
        conditions.join(" AND "),
        bigint(scan.limit)
    );
    Some((table, statement))
}

pub fn entries(table: &Table, rows: &[Row]) -> Result<Vec<Entry>> {
    rows.iter().map(|row| Ok((table.key(row)?, column(row, table.columns.len())?))).collect()
}

async fn read_together(database: &Database, wanted: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
    let mut values = vec![None; wanted.len()];
    if let Some(statement) = lookup(wanted) {
        for row in database.query(statement).await? {
            values[column::<i64>(&row, 0)? as usize] = column(&row, 1)?;
        }
    }
    Ok(values)
}

impl Reader {
    pub fn start(database: Database) -> Self {
        let (sender, mut requests) = mpsc::unbounded_channel::<Request>();
        database.runtime.clone().spawn(async move {
            let mut waiting = Vec::new();
            while requests.recv_many(&mut waiting, READERS_AT_ONCE).await > 0 {
                let wanted: Vec<_> = waiting.iter().flat_map(|(keys, _)| keys).cloned().collect();
                let mut values = read_together(&database, &wanted).await.map(Vec::into_iter);
                for (keys, reply) in waiting.drain(..) {
                    let own = values.as_mut().map(|values| values.take(keys.len()).collect());
                    drop(reply.send(own.map_err(|error| error.clone())));
                }
            }
        });
        Self(sender)
    }

    /// The value of each key. That of an id is its job.
    pub async fn read<const N: usize>(&self, keys: [Vec<u8>; N]) -> Result<[Option<Vec<u8>>; N]> {
        let (reply, values) = oneshot::channel();
        drop(self.0.send((keys.into(), reply)));
        values.await.map_err(Error::internal)??.try_into().map_err(|_| Error::internal("values"))
    }
}
