//! The store in PostgreSQL, which the nodes of a cluster share.

mod address;
mod audit;
mod backup;
mod cluster;
mod database;
mod feed;
mod files;
mod heartbeat;
mod host_keys;
mod import;
mod jobs;
mod locks;
mod reads;
mod schema;
mod tables;
mod witness;
mod writer;
mod writes;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

pub use cluster::Cluster;
pub use host_keys::HostKeys;
pub use witness::has_witness;

use crate::error::{Error, Result, fail};
use crate::store::transaction::{Backend, Context, Entry, Placement, Scan, Writer};
use crate::store::{JobStore, Lease, Observer, Signals, Store, StoreBackup};
use crate::sync::Lock;
use address::Address;
use database::{Database, Statement, only_row};
use reads::Reader;
use witness::{HEAD_COLUMNS, HeadRow, Seen, Witness};

const READERS: usize = 5;
const LONGEST_READ: Duration = Duration::from_secs(15);
const LONGEST_WRITE: Duration = Duration::from_secs(20);
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(3);
const LONGEST_NODE_NAME: usize = 100;

pub struct NodeSettings {
    pub name: String,
    pub data: PathBuf,
    /// The digest of its rules.
    pub rules: String,
}

/// What the store and its background tasks all hold.
struct Shared {
    context: Context,
    witness: Witness,
    /// Marks the commits of this process.
    writer: Uuid,
    lease: Arc<Lease>,
    /// Why the last heartbeat failed.
    outage: Mutex<Option<Error>>,
    may_have_missed_news: AtomicBool,
    closed: CancellationToken,
}

pub struct PostgresStore {
    shared: Arc<Shared>,
    database: Database,
    reader: Reader,
    writer: Writer,
    cluster: Option<Arc<Cluster>>,
    _closes: DropGuard,
}

impl Shared {
    fn node_name(&self) -> &str {
        self.context.placement.as_ref().map_or("", |placement| &placement.node)
    }

    /// Once the lease has lapsed, callers get the cause at once, and do not each wait for a silent database.
    fn check_reachable(&self) -> Result<()> {
        self.witness.fault()?;
        self.outage.locked().clone().filter(|_| !self.lease.is_valid()).map_or(Ok(()), Err)
    }
}

fn check_node_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_plain && (1..=LONGEST_NODE_NAME).contains(&name.len()) {
        return Ok(());
    }
    Err(fail!("bad_config-node_name", name = name, limit = LONGEST_NODE_NAME))
}

async fn read_head(database: &Database, seen: &Seen) -> Result<HeadRow> {
    let look = Statement::new(format!("SELECT {HEAD_COLUMNS} FROM convoi.head")).bind(seen.commits);
    HeadRow::read(&only_row(database.query(look).await?)?)
}

impl PostgresStore {
    fn start(address: &Address, database: Database, placement: Option<Placement>, witness: Witness) -> Result<Self> {
        let shared = Arc::new(Shared {
            context: Context::new(placement),
            witness,
            writer: Uuid::new_v4(),
            lease: Arc::default(),
            outage: Mutex::default(),
            may_have_missed_news: false.into(),
            closed: CancellationToken::new(),
        });
        let writer = Writer::start({
            let (shared, database) = (shared.clone(), Database::new(address, 1, LONGEST_WRITE)?);
            move |changes| writer::serve(&shared, &database, &changes)
        })?;
        let reader = Reader::start(database.clone());
        Ok(Self { _closes: shared.closed.clone().drop_guard(), shared, database, reader, writer, cluster: None })
    }

    async fn connect(url: &str) -> Result<(Address, Database)> {
        let given = Address::parse(url)?;
        let direct = given.as_direct();
        let probe = Database::new(&direct, 1, LONGEST_READ)?.query(Statement::new(address::IS_DIRECT));
        let address = if probe.await.is_ok_and(|rows| !rows.is_empty()) { direct } else { given };
        let database = Database::new(&address, READERS, LONGEST_READ)?;
        database.spawn(schema::migrate(database.clone())).await?;
        Ok((address, database))
    }

    /// For a program that runs no jobs, as `restore` and `recover` are.
    pub async fn open(url: &str) -> Result<Self> {
        let (address, database) = Self::connect(url).await?;
        Self::start(&address, database, None, Witness::default())
    }

    /// Refuses a database that has lost any commit which this node saw, since its finished jobs would run again.
    pub async fn join(url: &str, NodeSettings { name, data, rules }: NodeSettings) -> Result<Self> {
        check_node_name(&name)?;
        let (address, database) = Self::connect(url).await?;
        let witness = Witness::open(&data)?;
        let head = read_head(&database, &witness.seen()).await?;
        witness.accept_if_new(&head);
        if let Err(error) = witness.check(&database, &head, &witness.seen()) {
            witness.raise_alarm(&database).await;
            return Err(error);
        }
        let placement = Placement { node: name.clone(), available: Mutex::default(), max_per_server: u64::MAX.into() };
        let store = Self::start(&address, database.clone(), Some(placement), witness)?;
        let shared = &store.shared;
        let cluster = Arc::new(Cluster {
            name,
            lease: shared.lease.clone(),
            shared: shared.clone(),
            database: database.clone(),
            heartbeats: Database::new(&address, 1, LONGEST_HEARTBEAT)?,
            writer: store.writer.clone(),
            session: Mutex::default(),
            rules: rules.into(),
            nodes: Mutex::default(),
            has_refused_work: false.into(),
        });
        database.spawn(heartbeat::join(cluster.clone())).await?;
        let feed = feed::follow(shared.clone(), Database::new(&address, 1, LONGEST_HEARTBEAT)?, head.commits);
        database.runtime.spawn(shared.closed.clone().run_until_cancelled_owned(feed));
        database.runtime.spawn(shared.closed.clone().run_until_cancelled_owned(heartbeat::run(cluster.clone())));
        Ok(Self { cluster: Some(cluster), ..store })
    }

    /// Has the data folder count as a node's.
    pub fn adopt_folder(data: &Path) -> Result<()> {
        Witness::open(data).map(drop)
    }

    /// By what any node has noticed, or by what the one in this data folder saw.
    pub async fn has_gone_back(&self, data: &Path) -> Result<bool> {
        let seen = Witness::read(data);
        let has_gone_back = read_head(&self.database, &seen).await?.has_gone_back(&seen);
        if has_gone_back {
            self.database.query(Statement::new("UPDATE convoi.head SET went_back = true")).await?;
        }
        Ok(has_gone_back)
    }

    /// Every commit checks this, so no node starts anything afterwards. Each stops once it sees it.
    pub async fn retire(&self) -> Result<()> {
        self.database.query(Statement::new("UPDATE convoi.head SET retired = true")).await.map(drop)
    }

    /// Lets the nodes start again, on the database as it now stands.
    pub async fn accept_loss(&self) -> Result<()> {
        let sql = "WITH ended AS (UPDATE convoi.nodes SET session = NULL)
            UPDATE convoi.head SET went_back = false, recovered_at = clock_timestamp()";
        self.database.query(Statement::new(sql)).await.map(drop)
    }
}

#[async_trait]
impl Backend for PostgresStore {
    fn context(&self) -> &Context {
        &self.shared.context
    }

    fn writer(&self) -> &Writer {
        &self.writer
    }

    fn check_accepting(&self) -> Result<()> {
        self.shared.check_reachable()
    }

    fn damaged(&self, cause: serde_json::Error) -> Error {
        self.database.damaged(cause)
    }

    async fn bytes(&self, key: Vec<u8>) -> Result<Option<Vec<u8>>> {
        self.shared.check_reachable()?;
        self.reader.read([key]).await.map(|[value]| value)
    }

    async fn entries(&self, scan: Scan) -> Result<Vec<Entry>> {
        let Some((table, listing)) = reads::listing(&scan) else { return Ok(Vec::new()) };
        reads::entries(table, &self.database.query(listing).await?)
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn cluster(&self) -> Option<&Arc<Cluster>> {
        self.cluster.as_ref()
    }

    fn signals(&self) -> &Arc<Signals> {
        &self.shared.context.signals
    }

    fn observe(&self, observer: Observer) {
        drop(self.shared.context.observer.set(observer));
    }

    async fn check_space(&self) -> Result<()> {
        self.shared.check_reachable()
    }

    async fn check_health(&self) -> Result<()> {
        self.shared.outage.locked().clone().map_or(Ok(()), Err)?;
        self.totals().await.map(drop)
    }

    /// PostgreSQL's autovacuum does.
    async fn reclaim_space(&self) -> Result<()> {
        Ok(())
    }

    async fn start_backup(&self) -> Result<StoreBackup> {
        self.database.spawn(backup::start(self.database.clone())).await
    }

    async fn flush(&self) {
        drop(self.write(|_| Ok(())).await);
    }

    async fn failed(&self) {
        tokio::select! {
            () = self.writer.stopped.cancelled() => {}
            () = self.shared.witness.stopped.cancelled() => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A database of its own, on the server that `scripts/test` has started.
    async fn open() -> (Arc<dyn Store>, tempfile::TempDir) {
        let server = std::env::var("CONVOI_TEST_POSTGRES").expect("scripts/test starts PostgreSQL and names it");
        let name = format!("test_{}", Uuid::new_v4().simple());
        let first = Database::new(&Address::parse(&format!("{server}/postgres")).unwrap(), 1, LONGEST_WRITE).unwrap();
        first.query(Statement::script(format!("CREATE DATABASE {name}"))).await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        let node = NodeSettings { name: "a".into(), data: folder.path().to_owned(), rules: String::new() };
        (Arc::new(PostgresStore::join(&format!("{server}/{name}"), node).await.unwrap()), folder)
    }

    crate::store::conformance::conformance_tests!(open);
}
