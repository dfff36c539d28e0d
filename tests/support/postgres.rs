//! A PostgreSQL server that lives as long as this value.

use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{PROJECT, free_port, project, until};

pub struct Postgres {
    /// Its files are in `data`.
    pub top: TempDir,
    pub port: u16,
    server: Option<Child>,
}

fn psql(url: &str, sql: &str) -> String {
    project(&format!("psql --no-psqlrc --tuples-only --no-align '{url}' <<'END'\n\\set ON_ERROR_STOP\n{sql}\nEND"))
}

/// Gives its address.
pub fn new_database(server: &str) -> String {
    let name = format!("test_{}", uuid::Uuid::new_v4().simple());
    psql(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}"));
    format!("{server}/{name}")
}

impl Default for Postgres {
    fn default() -> Self {
        let top = tempfile::Builder::new().prefix("postgres").tempdir().unwrap();
        super::shell(top.path(), "chmod 755 .");
        let mut postgres = Self { top, port: free_port(), server: None };
        postgres.start();
        postgres
    }
}

impl Postgres {
    /// Of its first database, through this port.
    pub fn url_on(port: u16) -> String {
        format!("postgres://convoi@127.0.0.1:{port}/postgres")
    }

    pub fn url(&self) -> String {
        Self::url_on(self.port)
    }

    pub fn start(&mut self) {
        let mut server = Command::new(format!("{PROJECT}/scripts/postgres"));
        server.arg(self.top.path().join("data")).arg(self.port.to_string()).stderr(Stdio::null());
        self.server = Some(server.spawn().unwrap());
        let is_ready = || Command::new("pg_isready").args(["--quiet", "--dbname", &self.url()]).status();
        until("PostgreSQL is up", || is_ready().unwrap().success());
    }

    /// With no checkpoint, so that its next start recovers from its log.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), Signal::QUIT).unwrap();
            server.wait().unwrap();
        }
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        psql(&self.url(), sql)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
