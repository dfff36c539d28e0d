//! Connections and statements. Unless a connection is direct, nothing outlasts a transaction, so PgBouncer can stand between.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use futures::channel::oneshot;
use futures::future::join_all;
use jiff::Timestamp;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};
use uuid::Uuid;

use super::address::Address;
use crate::error::{Error, Result, fail};
use crate::i18n::{Value, msg};

/// Of its own, so that heartbeats go on however busy the daemon is, and any thread can wait for an answer.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("database").enable_all().build());

pub trait Parameter: ToSql + Send + Sync + 'static {
    const TYPE: Type;
}

macro_rules! parameters {
    ($($rust:ty => $one:ident, $many:ident;)+) => {
        $(impl Parameter for $rust { const TYPE: Type = Type::$one; }
        impl Parameter for Option<$rust> { const TYPE: Type = Type::$one; }
        impl Parameter for Vec<$rust> { const TYPE: Type = Type::$many; }
        impl Parameter for Vec<Option<$rust>> { const TYPE: Type = Type::$many; })+
    };
}

parameters! {
    bool => BOOL, BOOL_ARRAY;
    i64 => INT8, INT8_ARRAY;
    String => TEXT, TEXT_ARRAY;
    Vec<u8> => BYTEA, BYTEA_ARRAY;
    Uuid => UUID, UUID_ARRAY;
    Timestamp => TIMESTAMPTZ, TIMESTAMPTZ_ARRAY;
}

#[derive(Default)]
pub struct Statement {
    pub sql: String,
    parameters: Vec<(Box<dyn ToSql + Send + Sync>, Type)>,
    is_script: bool,
    is_frequent: bool,
}

#[derive(Clone)]
pub struct Database {
    pub address: Arc<str>,
    pub runtime: Handle,
    pool: Pool,
    max_wait: Duration,
    is_direct: bool,
}

/// One connection. Unless it is released, it is closed, which ends any transaction that it has open.
pub struct Session {
    database: Database,
    client: Option<Object>,
}

/// PostgreSQL's integers are signed.
pub fn bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// PostgreSQL's text cannot hold a NUL.
pub fn text(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

pub fn column<T: FromSqlOwned>(row: &Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(|cause| Error::internal(explain(&cause)))
}

/// Of a statement that gives exactly one.
pub fn only_row(rows: Vec<Row>) -> Result<Row> {
    rows.into_iter().next().ok_or_else(|| Error::internal("no row"))
}

pub fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(said), _) => said.message().to_owned(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}

impl Statement {
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), ..Self::default() }
    }

    /// Several statements, with no parameters and no rows.
    pub fn script(sql: impl Into<String>) -> Self {
        Self { is_script: true, ..Self::new(sql) }
    }

    /// Gives the placeholder that stands for it.
    pub fn add<P: Parameter>(&mut self, value: P) -> String {
        self.parameters.push((Box::new(value), P::TYPE));
        format!("${}", self.parameters.len())
    }

    pub fn bind(mut self, value: impl Parameter) -> Self {
        self.add(value);
        self
    }

    /// Has a direct connection keep it prepared. Its text must be one of a few.
    pub fn frequent(self) -> Self {
        Self { is_frequent: true, ..self }
    }

    async fn prepare(&self, client: &Object) -> Result<tokio_postgres::Statement, tokio_postgres::Error> {
        let types: Vec<_> = self.parameters.iter().map(|(_, kind)| kind.clone()).collect();
        client.prepare_typed_cached(&self.sql, &types).await
    }

    async fn run(
        &self,
        client: &Object,
        prepared: Option<tokio_postgres::Statement>,
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        if self.is_script {
            return client.batch_execute(&self.sql).await.map(|()| Vec::new());
        } else if let Some(prepared) = prepared {
            let values: Vec<_> = self.parameters.iter().map(|(value, _)| &**value as &(dyn ToSql + Sync)).collect();
            return client.query(&prepared, &values).await;
        }
        let parameters: Vec<_> =
            self.parameters.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone())).collect();
        client.query_typed(&self.sql, &parameters).await
    }
}

impl Database {
    /// It connects when it first needs to.
    pub fn new(address: &Address, connections: usize, max_wait: Duration) -> Result<Self> {
        let runtime = RUNTIME.as_ref().map_err(Error::internal)?.handle().clone();
        let manager = Manager::new(address.config.clone(), address.tls.clone());
        let pool = Pool::builder(manager).max_size(connections).build().map_err(Error::internal)?;
        Ok(Self { address: address.shown.clone(), runtime, pool, max_wait, is_direct: address.is_direct })
    }

    pub fn unavailable(&self, cause: impl Into<Value>) -> Error {
        fail!("database_unavailable", address = &*self.address, cause = cause.into())
    }

    fn silent(&self) -> Error {
        // The idle connections have probably gone the same way.
        self.pool.retain(|_, _| false);
        self.unavailable(msg!("database-silent", limit = self.max_wait))
    }

    pub fn damaged(&self, cause: serde_json::Error) -> Error {
        fail!("store_damaged-record", address = &*self.address, cause = cause.to_string())
    }

    /// Starts `work` at once. Its outcome can be awaited anywhere, or waited for with `wait`.
    pub fn spawn<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (sender, outcome) = oneshot::channel();
        self.runtime.spawn(async move { drop(sender.send(work.await)) });
        async { outcome.await.map_err(Error::internal)? }
    }

    /// For code on `runtime`.
    pub async fn session(&self) -> Result<Session> {
        match timeout(self.max_wait, self.pool.get()).await.map_err(|_| self.silent())? {
            Ok(client) => Ok(Session { database: self.clone(), client: Some(client) }),
            Err(PoolError::Backend(cause)) => Err(self.unavailable(explain(&cause))),
            Err(other) => Err(self.unavailable(other.to_string())),
        }
    }

    /// In a transaction of its own.
    pub fn query(&self, statement: Statement) -> impl Future<Output = Result<Vec<Row>>> + Send + use<> {
        let database = self.clone();
        self.spawn(async move {
            let session = database.session().await?;
            let rows = session.run(vec![statement]).await?.pop().unwrap_or_default();
            session.release();
            Ok(rows)
        })
    }
}

/// For what `Database::spawn` or the writer does. It needs no runtime, and any thread may call it.
pub fn wait<T>(outcome: impl Future<Output = T>) -> T {
    crate::sync::without_blocking_others(true, || futures::executor::block_on(outcome))
}

impl Session {
    /// Sends them all at once, in order. `None` if one gave up waiting for a lock.
    pub async fn run_unless_locked(&self, statements: &[Statement]) -> Result<Option<Vec<Vec<Row>>>> {
        let client = self.client.as_ref().ok_or_else(|| Error::internal("session"))?;
        let answers = async {
            // All first, or a statement that waits for its preparation would be overtaken.
            let mut runs = Vec::new();
            for statement in statements {
                let is_kept = statement.is_frequent && self.database.is_direct;
                runs.push(statement.run(client, if is_kept { Some(statement.prepare(client).await?) } else { None }));
            }
            join_all(runs).await.into_iter().collect::<Result<Vec<_>, tokio_postgres::Error>>()
        };
        match timeout(self.database.max_wait, answers).await.map_err(|_| self.database.silent())? {
            Ok(rows) => Ok(Some(rows)),
            Err(cause) if cause.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => Ok(None),
            Err(cause) => Err(self.database.unavailable(explain(&cause))),
        }
    }

    pub async fn run(&self, statements: Vec<Statement>) -> Result<Vec<Vec<Row>>> {
        self.run_unless_locked(&statements).await?.ok_or_else(|| self.database.unavailable(msg!("database-locked")))
    }

    /// For a thread that is none of a runtime's.
    pub fn run_blocking(&self, statement: Statement) -> Result<Vec<Row>> {
        Ok(self.database.runtime.block_on(self.run(vec![statement]))?.pop().unwrap_or_default())
    }

    /// It has no transaction open.
    pub fn release(mut self) {
        self.client = None;
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.client.take().map(Object::take));
    }
}
