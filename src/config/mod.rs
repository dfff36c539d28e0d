//! The configuration file.

pub mod files;
pub mod http;
pub mod notify;

mod policy;
mod reader;
pub mod secret;
pub mod servers;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use files::TextFile;
use reader::Node;
pub use reader::{parse_duration, parse_end_time, parse_time};
use servers::Table;

use crate::error::{Result, fail, nearest};
use crate::i18n::{Language, Value};
use crate::model::server::Secret;
use crate::model::toolset::Toolset;

macro_rules! section {
    ($name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty = $default:expr, $read:expr;)+ }) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            $($(#[$doc])* pub $field: $kind,)+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        impl $name {
            fn read(node: &Node) -> Result<Self> {
                let mut section = Self::default();
                for entry in node.entries()? {
                    match entry.name {
                        $(stringify!($field) => section.$field = Into::into($read(&entry)?),)+
                        _ => return Err(entry.unknown(&[$(stringify!($field)),+])),
                    }
                }
                Ok(section)
            }
        }
    };
}

section!(Ssh {
    config: Option<PathBuf> = None, Node::path;
    known_hosts: Option<Vec<PathBuf>> = None, Node::paths;
    /// Whether an unknown key is accepted.
    host_key_check: bool = true, servers::accepts_new_keys;
    connect_timeout: Duration = Duration::from_secs(10), Node::positive_duration;
    keepalive: Duration = Duration::from_secs(10), Node::positive_duration;
    agent: Option<PathBuf> = None, Node::path;
});

section!(Queue {
    max_running: usize = 256, Node::count;
    max_per_server: usize = 8, Node::count;
    keep: Duration = Duration::from_secs(30 * 86_400), Node::positive_duration;
    keep_size: u64 = 10 << 30, Node::size;
    kill_after: Duration = Duration::from_secs(5), Node::duration;
    retry_delay: Duration = Duration::from_secs(1), Node::duration;
});

section!(Limits {
    result_output: u64 = 8 << 10, Node::size;
    output_page: u64 = 32 << 10, Node::size;
    job_output: u64 = 1 << 30, Node::size;
    command: u64 = 1 << 20, Node::size;
    stdin: u64 = 8 << 20, Node::size;
    targets: usize = 10_000, Node::count;
    steps: usize = 1000, Node::count;
    unfinished_jobs: usize = 1_000_000, Node::count;
    tree_depth: usize = 64, Node::count;
    message: u64 = 64 << 10, Node::size;
    schedules: usize = 10_000, Node::count;
});

section!(Rooms {
    keep: Duration = Duration::from_secs(7 * 86_400), Node::positive_duration;
    keep_messages: usize = 100_000, Node::count;
    keep_members: Duration = Duration::from_secs(30 * 86_400), Node::positive_duration;
});

section!(Daemon {
    idle_exit: Duration = Duration::from_secs(3600), Node::duration;
});

section!(Store {
    url: Option<Secret> = None, Node::secret;
});

section!(Dashboard {
    port: Option<u16> = None, Node::port;
});

section!(Local {
    roots: Option<Vec<PathBuf>> = None, Node::paths;
});

section!(Tunnels {
    ports: Vec<u16> = Vec::new(), Node::ports;
    bind: IpAddr = Ipv4Addr::LOCALHOST.into(), Node::ip_address;
});

section!(RunbookSources {
    paths: Option<Vec<PathBuf>> = None, Node::paths;
});

section!(Sources {
    ansible: Vec<PathBuf> = Vec::new(), Node::paths;
    command: Option<String> = None, Node::text;
    refresh: Duration = Duration::from_secs(300), Node::positive_duration;
    vault_password: Option<Secret> = None, Node::secret;
});

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub language: Option<Language>,
    pub toolsets: Option<Vec<String>>,
    pub ssh: Ssh,
    pub queue: Queue,
    pub limits: Limits,
    pub rooms: Rooms,
    pub daemon: Daemon,
    pub store: Store,
    pub dashboard: Dashboard,
    pub local: Local,
    pub tunnels: Tunnels,
    pub inventory: Sources,
    pub runbooks: RunbookSources,
    pub policy: policy::Policy,
    pub http: http::Http,
    pub notify: BTreeMap<String, notify::Destination>,
    pub secrets: BTreeMap<String, secret::NamedSecret>,
}

/// The servers that the file describes.
#[derive(Default)]
pub struct Declared {
    pub defaults: Table,
    /// With the line of each.
    pub groups: BTreeMap<String, (usize, Table)>,
    /// A server that cannot be read keeps its name and its error, and hides no other.
    pub servers: Vec<(String, usize, Result<Table>)>,
}

pub fn parse(file: &TextFile) -> Result<(Config, Declared)> {
    const KEYS: &[&str] = &[
        "language",
        "toolsets",
        "ssh",
        "queue",
        "limits",
        "rooms",
        "daemon",
        "store",
        "dashboard",
        "local",
        "tunnels",
        "inventory",
        "runbooks",
        "policy",
        "http",
        "notify",
        "secrets",
        "defaults",
        "groups",
        "servers",
    ];
    let document = reader::parse(file)?;
    let mut config = Config::default();
    let mut declared = Declared::default();
    for node in Node::root(file, &document).entries()? {
        match node.name {
            "language" => config.language = Some(language(&node.text()?).map_err(|error| node.blame(error))?),
            "toolsets" => config.toolsets = Some(toolsets(node.texts()?).map_err(|error| node.blame(error))?),
            "ssh" => config.ssh = Ssh::read(&node)?,
            "queue" => config.queue = Queue::read(&node)?,
            "limits" => config.limits = Limits::read(&node)?,
            "rooms" => config.rooms = Rooms::read(&node)?,
            "daemon" => config.daemon = Daemon::read(&node)?,
            "store" => config.store = Store::read(&node)?,
            "dashboard" => config.dashboard = Dashboard::read(&node)?,
            "local" => config.local = Local::read(&node)?,
            "tunnels" => config.tunnels = Tunnels::read(&node)?,
            "inventory" => config.inventory = Sources::read(&node)?,
            "runbooks" => config.runbooks = RunbookSources::read(&node)?,
            "policy" => config.policy = policy::Policy::read(&node)?,
            "http" => config.http = http::Http::read(&node)?,
            "notify" => {
                for entry in node.entries()? {
                    config.notify.insert(entry.name.to_owned(), notify::Destination::read(&entry)?);
                }
            }
            "secrets" => {
                for entry in node.entries()? {
                    config.secrets.insert(entry.name.to_owned(), secret::NamedSecret::read(&entry)?);
                }
            }
            "defaults" => declared.defaults = Table::read(&node, &[])?,
            "groups" => {
                for group in node.entries()? {
                    let table = Table::read(&group, &["servers", "children"])?;
                    declared.groups.insert(group.name.to_owned(), (group.line(), table));
                }
            }
            "servers" => {
                for server in node.entries()? {
                    let named = servers::check_alias(server.name).map_err(|error| server.blame(error));
                    let table = named.and_then(|()| Table::read(&server, &["groups"]));
                    declared.servers.push((server.name.to_owned(), server.line(), table));
                }
            }
            _ => return Err(node.unknown(KEYS)),
        }
    }
    Ok((config, declared))
}

/// `setting` is the key of `[limits]` that `limit` comes from.
pub fn check_size(name: &str, length: usize, limit: u64, setting: &str) -> Result<()> {
    if length as u64 > limit {
        let size = Value::Bytes(length as u64);
        return Err(fail!("too_large", name = name, size = size, limit = Value::Bytes(limit), setting = setting));
    }
    Ok(())
}

pub fn language(tag: &str) -> Result<Language> {
    Language::parse(tag).ok_or_else(|| fail!("unknown_language", name = tag))
}

pub fn toolsets(names: Vec<String>) -> Result<Vec<String>> {
    match names.iter().find(|name| *name != "all" && !Toolset::names().any(|known| known == *name)) {
        Some(name) => Err(fail!("unknown_toolset", name = name, nearest = nearest(name, Toolset::names(), 1))),
        None => Ok(names),
    }
}
