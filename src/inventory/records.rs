//! Servers, groups and deny patterns that tools added. They live in the data folder, apart from the operator's files.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::config::files::TextFile;
use crate::config::servers::{Settings, check_alias, is_host_name};
use crate::error::{Error, Result, fail};
use crate::model::server::Secret;

use crate::sync::Lock;

const FORMAT: u32 = 2;
static EDITING: Mutex<()> = Mutex::new(());

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Records {
    format: u32,
    pub servers: BTreeMap<String, Record>,
    pub groups: BTreeMap<String, Vec<String>>,
    pub blocklist: Vec<Blocked>,
}

#[derive(Serialize, Deserialize)]
pub struct Blocked {
    pub pattern: String,
    pub by_agent: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub host: String,
    pub user: String,
    pub port: Option<u16>,
    pub key_path: Option<PathBuf>,
    pub password: Option<String>,
    pub readonly: bool,
}

impl Record {
    pub fn check(&self, alias: &str) -> Result<()> {
        check_alias(alias)?;
        if !is_host_name(&self.host) || self.host.matches(':').count() == 1 {
            return Err(fail!("bad_argument-host", host = &self.host));
        }
        Ok(())
    }

    pub fn settings(self) -> Settings {
        Settings {
            host: Some(self.host),
            user: Some(self.user),
            port: self.port,
            key: self.key_path.map(|path| vec![path]),
            password: self.password.map(Secret::Text),
            readonly: Some(self.readonly),
            ..Settings::default()
        }
    }
}

impl Records {
    pub fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        let records: Self = parse_json(path)?;
        if records.format > FORMAT {
            return Err(fail!("store_too_new", path = path, found = records.format, known = FORMAT));
        }
        Ok(records)
    }

    pub fn edit<T>(path: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let _alone = EDITING.locked();
        let (answer, content) = Self::edited(path, change)?;
        crate::disk::replace_file(path, &content).map_err(|cause| Error::of_own_file(path, &cause))?;
        Ok(answer)
    }

    /// With what the file is to hold.
    pub fn edited<T>(path: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Vec<u8>)> {
        let mut records = Self { format: FORMAT, ..Self::read(path)? };
        let answer = change(&mut records)?;
        Ok((answer, serde_json::to_vec_pretty(&records).map_err(Error::internal)?))
    }
}

pub fn parse_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    let file = TextFile::read(path)?;
    // The parser's own sentence can quote a password.
    serde_json::from_str(&file.text)
        .map_err(|cause| fail!("bad_config-json", column = cause.column()).within(file.place(cause.line())))
}
