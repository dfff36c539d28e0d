//! Where Convoi keeps its own files.

use std::fs::File;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};
use typed_path::UnixPath;

use crate::config::files::{TextFile, home};
use crate::config::{self, secret};
use crate::error::{Error, Result, fail};
use crate::i18n::msg;
use crate::platform;

/// macOS allows a socket's path 104 bytes.
const LONGEST_SOCKET: usize = 100;
const OWN_NAMES: [&str; 13] = [
    "bin",
    "cluster.witness",
    "node-name",
    "queue",
    "queue.witness",
    "output",
    "logs",
    "servers.json",
    "config-path",
    "daemon.sock",
    "daemon.lock",
    "start.lock",
    "lost+found",
];

#[derive(Clone)]
pub struct Paths {
    pub data: PathBuf,
    /// Set when the client named one.
    pub named_config: Option<PathBuf>,
    /// The same, for the name that the daemon has in a cluster.
    pub named_node: Option<String>,
}

fn absolute(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).unwrap_or(path)
}

fn mentions_store(config: &TextFile) -> bool {
    config.lines().any(|(_, line)| line.trim_start_matches([' ', '\t', '[']).starts_with("store"))
}

pub fn is_same_file(left: &Path, right: &Path) -> bool {
    left == right || left.canonicalize().is_ok_and(|left| right.canonicalize().is_ok_and(|right| left == right))
}

impl Paths {
    pub fn new(data: Option<PathBuf>, config: Option<PathBuf>) -> Self {
        let default = || etcetera::base_strategy::Xdg::new().map_or(home(), |xdg| xdg.data_dir()).join("convoi");
        Self { data: absolute(data.unwrap_or_else(default)), named_config: config.map(absolute), named_node: None }
    }

    pub fn config(&self) -> PathBuf {
        let default = || {
            etcetera::base_strategy::Xdg::new()
                .map_or(home(), |xdg| xdg.config_dir())
                .join("convoi")
                .join("config.toml")
        };
        self.named_config.clone().or_else(|| self.remembered_config()).unwrap_or_else(default)
    }

    pub fn remembered_config(&self) -> Option<PathBuf> {
        std::fs::read(self.data.join("config-path"))
            .ok()
            .filter(|bytes| !bytes.is_empty())
            .map(|bytes| platform::native_path(UnixPath::new(&bytes)).into_owned())
    }

    pub fn remember_config(&self) -> Result<()> {
        let file = self.data.join("config-path");
        let config = self.config();
        if self.remembered_config().as_ref() == Some(&config) {
            return Ok(());
        }
        crate::disk::replace_file(&file, platform::unix_path(&config).as_bytes())
            .map_err(|cause| Error::of_own_file(&file, &cause))
    }

    /// The data folder keeps it, so that a daemon which a client starts is the same node.
    pub fn node_name(&self) -> String {
        let remembered = || std::fs::read_to_string(self.data.join("node-name")).ok();
        let of_host = || gethostname::gethostname().to_string_lossy().into_owned();
        self.named_node.clone().or_else(remembered).unwrap_or_else(of_host)
    }

    pub fn remember_node_name(&self) -> Result<()> {
        let file = self.data.join("node-name");
        crate::disk::replace_file(&file, self.node_name().as_bytes()).map_err(|cause| Error::of_own_file(&file, &cause))
    }

    /// `None` when the queue is in the data folder.
    pub async fn database_url(&self) -> Result<Option<String>> {
        let file = TextFile::read(&self.config());
        let url = match file.as_ref().map(config::parse) {
            Ok(Ok((config, _))) => config.store.url,
            // A daemon starts on a broken config, but it must not then begin a queue in the wrong place.
            Ok(Err(error)) if file.as_ref().is_ok_and(mentions_store) => return Err(error),
            _ => None,
        };
        let Some(url) = url else { return Ok(None) };
        secret::reveal(&url).await.map(Some).map_err(|error| error.within(msg!("place-store_url")))
    }

    /// As `database_url`. A data folder serves one kind of store, since a change would hide all that the other holds.
    pub async fn own_database_url(&self) -> Result<Option<String>> {
        let is_node = crate::store::has_witness(&self.data);
        match self.database_url().await? {
            None if is_node => Err(fail!("config_mismatch-node", path = &self.data, config = self.config())),
            Some(_) if !is_node && self.audit().metadata().is_ok_and(|audit| audit.len() > 0) => {
                Err(fail!("config_mismatch-own_queue", path = &self.data))
            }
            url => Ok(url),
        }
    }

    /// It exists once the queue's final backup has been taken.
    pub fn retirement(&self) -> PathBuf {
        self.data.join("queue.retired")
    }

    pub fn store(&self) -> crate::store::Files {
        let (queue, witness) = (self.data.join("queue"), self.data.join("queue.witness"));
        crate::store::Files { queue, witness, audit: self.audit() }
    }

    pub fn output(&self) -> PathBuf {
        self.data.join("output")
    }

    pub fn logs(&self) -> PathBuf {
        self.data.join("logs")
    }

    pub fn records(&self) -> PathBuf {
        self.data.join("servers.json")
    }

    pub fn audit(&self) -> PathBuf {
        self.data.join("audit.jsonl")
    }

    pub fn protected(&self) -> Vec<PathBuf> {
        vec![self.data.clone(), self.config(), home().join(".ssh")]
    }

    /// For a program that cannot be relied on to stay where it is.
    pub fn program_copy(&self) -> PathBuf {
        self.data.join("bin").join("convoi").with_extension(std::env::consts::EXE_EXTENSION)
    }

    /// On Windows, a named pipe.
    pub fn socket(&self) -> Result<PathBuf> {
        let data = self.data.canonicalize().unwrap_or_else(|_| self.data.clone());
        let name = hex::encode(&Sha256::digest(data.as_os_str().as_encoded_bytes())[..12]);
        if cfg!(windows) {
            return Ok(format!(r"\\.\pipe\convoi-{}-{name}", platform::user_id()).into());
        }
        let inside = data.join("daemon.sock");
        if inside.as_os_str().len() <= LONGEST_SOCKET {
            return Ok(inside);
        }
        // Not TMPDIR, which can differ between two clients of one daemon.
        let folder = PathBuf::from(format!("/tmp/convoi-{}", platform::user_id()));
        make_private(&folder, folder.symlink_metadata().is_ok_and(|found| found.is_symlink()))?;
        Ok(folder.join(name).with_extension("sock"))
    }

    pub fn prepare(&self) -> Result<()> {
        make_private(&self.data, false)?;
        make_private(&self.output(), false)
    }

    /// While it is held, a client waits instead of starting a daemon. It blocks.
    pub fn lock_for_start(&self) -> Result<File> {
        self.prepare()?;
        let lock = self.lock_file("start")?;
        lock.lock().map(|()| lock).map_err(Error::internal)
    }

    /// Whoever holds this owns the data folder.
    pub fn lock_for_daemon(&self) -> Result<File> {
        let lock = self.lock_file("daemon")?;
        lock.try_lock().map_err(|_| fail!("daemon_running", path = &self.data))?;
        Ok(lock)
    }

    pub fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.data.join(name).with_extension("lock");
        platform::private_file()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .map_err(|cause| Error::of_own_file(&path, &cause))
    }
}

/// A folder that holds other people's or other programs' files is refused, not closed to them.
fn make_private(folder: &Path, is_suspect: bool) -> Result<()> {
    let failed = |cause| Error::of_own_file(folder, &cause);
    platform::create_private_folder(folder).map_err(failed)?;
    if is_suspect || !platform::is_owned_by_this_account(folder).map_err(failed)? {
        return Err(fail!("data_not_private", path = folder));
    }
    if !platform::is_open_to_others(folder).map_err(failed)? {
        return Ok(());
    }
    let names: Vec<_> = folder.read_dir().map_err(failed)?.flatten().map(|entry| entry.file_name()).collect();
    let is_ours = folder.ends_with("output")
        || names.iter().any(|name| name == "queue" || name == "cluster.witness")
        || names.iter().all(|name| OWN_NAMES.iter().any(|own| name == own));
    if !is_ours {
        return Err(fail!("data_not_private", path = folder));
    }
    platform::close_folder_to_others(folder).map_err(failed)
}
