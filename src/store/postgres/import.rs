//! Filling an empty database from a data folder, in one transaction. It needs `sync::on_own_thread`.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use super::PostgresStore;
use super::backup::AUDIT_FILE;
use super::database::{Session, Statement, column, only_row};
use super::files::BLOCK_BYTES;
use super::heartbeat::is_alive;
use super::tables::TABLES;
use super::writes::{self, as_text};
use crate::error::{Error, Result, fail};
use crate::model::job::Job;
use crate::model::schedule::Schedule;
use crate::platform::{self, AtOffset};
use crate::store::audit_chain::Link;
use crate::store::transaction::{Backend, Scan, Writes, keys};
use crate::store::{JobQueries, SledStore};
use crate::sync::wait;

const RECORDS_AT_ONCE: usize = 500;
const BYTES_AT_ONCE: usize = 4 << 20;

struct Import<'a> {
    session: Session,
    sled: &'a SledStore,
    data: &'a Path,
    node: &'a str,
    unsent: Writes,
    unsent_bytes: usize,
}

impl Import<'_> {
    fn put(&mut self, key: Vec<u8>, value: Vec<u8>) -> Result<()> {
        self.unsent_bytes += key.len() + value.len();
        self.unsent.insert(key, Some(value));
        if self.unsent_bytes >= BYTES_AT_ONCE { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        self.unsent_bytes = 0;
        let statements = writes::statements(std::mem::take(&mut self.unsent))?;
        statements.into_iter().try_for_each(|statement| self.session.run_blocking(statement).map(drop))
    }

    /// The local files of a single daemon's jobs and schedules are those of the node that it becomes.
    fn with_home(&self, key: &[u8], value: Vec<u8>) -> Result<Vec<u8>> {
        let own = || Some(self.node.to_owned());
        if key.starts_with(keys::JOBS) {
            let mut job: Job = self.sled.decode(&value)?;
            job.home = job.home.or_else(own);
            if !job.status.has_ended() {
                job.is_pinned = wait(self.sled.spec(&job))?.uses_local_files();
                job.node = if job.is_pinned { job.home.clone() } else { job.node.or_else(own) };
            }
            serde_json::to_vec(&job).map_err(Error::internal)
        } else if key.starts_with(keys::SCHEDULES) {
            let mut schedule: Schedule = self.sled.decode(&value)?;
            schedule.owner.node = schedule.owner.node.or_else(own);
            serde_json::to_vec(&schedule).map_err(Error::internal)
        } else {
            Ok(value)
        }
    }

    fn copy_records(&mut self, prefix: &[u8]) -> Result<()> {
        let mut after = None;
        loop {
            let page = wait(self.sled.entries(Scan { after, ..Scan::keys(prefix, RECORDS_AT_ONCE) }))?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            after = Some(last.clone());
            for (key, _) in page {
                let value = self.with_home(&key, wait(self.sled.bytes(key.clone()))?.unwrap_or_default())?;
                self.put(key, value)?;
            }
        }
    }

    fn copy_audit(&self) -> Result<()> {
        let path = self.data.join(AUDIT_FILE);
        let unreadable = |cause| Error::of_own_file(&path, &cause);
        let mut lines = Vec::new();
        for (number, line) in (1_u64..).zip(BufReader::new(File::open(&path).map_err(unreadable)?).lines()) {
            let line = line.map_err(unreadable)?;
            let link = serde_json::from_str::<Link>(&line);
            lines.push((link.map_err(|_| fail!("audit_broken-altered", path = AUDIT_FILE, line = number))?.seq, line));
            if lines.len() == RECORDS_AT_ONCE {
                self.session.run_blocking(writes::put_audit(std::mem::take(&mut lines)))?;
            }
        }
        self.session.run_blocking(writes::put_audit(lines)).map(drop)
    }

    /// A file, or a folder with all that it holds. One that is absent has nothing.
    fn copy_files(&mut self, name: &str) -> Result<()> {
        let path = self.data.join(name);
        let failed = |cause: io::Error| Error::of_own_file(&path, &cause);
        if path.is_dir() {
            for entry in path.read_dir().map_err(failed)? {
                self.copy_files(&format!("{name}/{}", entry.map_err(failed)?.file_name().to_string_lossy()))?;
            }
        } else if path.is_file() {
            let file = File::open(&path).map_err(failed)?;
            let length = file.metadata().map_err(failed)?.len();
            let extents = platform::data_extents(&file, length).map_err(failed)?;
            let numbers = extents.into_iter().flat_map(|it| it.start / BLOCK_BYTES..it.end.div_ceil(BLOCK_BYTES));
            // The last block says how long it is, even if it is empty or a hole.
            for number in numbers.chain([length.saturating_sub(1) / BLOCK_BYTES]) {
                let mut block = vec![0; (length - number * BLOCK_BYTES).min(BLOCK_BYTES) as usize];
                file.read_exact_at(&mut block, number * BLOCK_BYTES).map_err(failed)?;
                self.put(keys::file_block(name, number), block)?;
            }
        }
        Ok(())
    }
}

impl PostgresStore {
    pub async fn check_empty(&self) -> Result<()> {
        self.refuse_unless_empty(&self.database.query(emptiness()).await.and_then(only_row)?)
    }

    fn refuse_unless_empty(&self, emptiness: &tokio_postgres::Row) -> Result<()> {
        if column(emptiness, 0)? { Ok(()) } else { Err(fail!("exists-database", address = &*self.database.address)) }
    }

    /// `files` are the names in the folder `data` that nodes share.
    pub fn import(&self, sled: &SledStore, data: &Path, files: &[&str], node: &str) -> Result<()> {
        let session = self.database.runtime.block_on(self.database.session())?;
        let begin =
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10min'; SELECT FROM convoi.head FOR UPDATE";
        session.run_blocking(Statement::script(begin))?;
        self.refuse_unless_empty(&only_row(session.run_blocking(emptiness())?)?)?;
        let mut import = Import { session, sled, data, node, unsent: Writes::new(), unsent_bytes: 0 };
        TABLES.iter().try_for_each(|table| import.copy_records(table.prefix))?;
        files.iter().try_for_each(|name| import.copy_files(name))?;
        import.send()?;
        import.copy_audit()?;
        let counter = |key: &[u8]| wait(sled.bytes(key.to_vec()))?.map(as_text).transpose();
        let counters = Statement::new("UPDATE convoi.head SET totals = $1::json, audit = $2::json");
        import.session.run_blocking(counters.bind(counter(keys::TOTALS)?).bind(counter(keys::AUDIT)?))?;
        // Listed as gone, so that their jobs are adopted.
        let finish = "INSERT INTO convoi.nodes (name) SELECT DISTINCT node FROM convoi.jobs WHERE ended_at IS NULL
            ON CONFLICT DO NOTHING; UPDATE convoi.nodes SET session = NULL; COMMIT";
        import.session.run_blocking(Statement::script(finish)).map(drop)
    }
}

fn emptiness() -> Statement {
    Statement::new(format!(
        "SELECT NOT EXISTS (SELECT FROM convoi.audit) AND NOT EXISTS (SELECT FROM convoi.jobs)
             AND NOT EXISTS (SELECT FROM convoi.nodes WHERE {})",
        is_alive()
    ))
}
