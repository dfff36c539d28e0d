//! A server with everything that it takes to reach it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::Encoding;

use crate::i18n::Message;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Server {
    pub alias: String,
    pub host: String,
    pub port: u16,
    pub user: String,
    pub via: Via,
    pub family: Family,
    pub login: Login,
    pub trust: Trust,
    pub algorithms: Algorithms,
    pub connect_timeout: Duration,
    pub keepalive: Duration,
    pub sudo_password: Option<Secret>,
    pub encoding: Option<&'static Encoding>,
    pub shell: ShellChoice,
    pub login_shell: bool,
    pub forward_agent: bool,
    pub escalation: Escalation,
    pub compression: bool,
    pub in_place: bool,
    /// Regular expressions, for a device: what ends a command, and a line that means it failed.
    pub prompt: Option<String>,
    pub error_line: Option<String>,
    pub env: Vec<(String, String)>,
    pub readonly: bool,
    /// Settings that matter and that Convoi cannot honour.
    pub warnings: Vec<Message>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Via {
    Direct,
    Jump(Arc<Server>),
    Command(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    Any,
    V4,
    V6,
}

/// The program through which an account becomes another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Escalation {
    Sudo,
    Su,
    Doas,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ShellChoice {
    /// bash where there is one, else `sh`.
    Detect,
    Program(String),
    /// The server has no POSIX shell: commands go to it as they are.
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Login {
    pub methods: Vec<Method>,
    pub keys: Vec<PathBuf>,
    /// The keys were named for this server, so one that is missing is an error.
    pub keys_required: bool,
    pub certificates: Vec<PathBuf>,
    pub identities_only: bool,
    pub agent: AgentChoice,
    pub passphrase: Option<Secret>,
    pub password: Option<Secret>,
    /// Part of a keyboard-interactive prompt, and its answer.
    pub answers: Vec<(String, Secret)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    PublicKey,
    KeyboardInteractive,
    Password,
}

impl Method {
    /// In OpenSSH's order.
    pub const ALL: [Self; 3] = [Self::PublicKey, Self::KeyboardInteractive, Self::Password];

    pub fn name(self) -> &'static str {
        match self {
            Self::PublicKey => "publickey",
            Self::KeyboardInteractive => "keyboard-interactive",
            Self::Password => "password",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AgentChoice {
    Submitter,
    Socket(PathBuf),
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Trust {
    /// New keys go to the first.
    pub user_files: Vec<PathBuf>,
    pub global_files: Vec<PathBuf>,
    pub revoked_file: Option<PathBuf>,
    pub accept_new: bool,
    pub hash_names: bool,
    pub alias: Option<String>,
}

/// Names from ssh_config; an empty list leaves the choice to Convoi.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Algorithms {
    pub ciphers: Vec<String>,
    pub key_exchanges: Vec<String>,
    pub macs: Vec<String>,
    pub host_keys: Vec<String>,
    pub user_keys: Vec<String>,
}

/// Where a secret comes from. It has no `Serialize`, so it cannot reach the store or a result.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Secret {
    Text(String),
    Variable(String),
    /// Its first line.
    File(PathBuf),
    WholeFile(PathBuf),
    Command {
        command: String,
        folder: PathBuf,
    },
    /// Named in an inventory, in a form that only Ansible can read.
    Unusable(crate::error::Error),
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Secret")
    }
}

impl Server {
    /// How long its keep-alives let a connection stay silent.
    pub fn longest_silence(&self) -> Duration {
        self.keepalive.saturating_mul(3)
    }

    pub fn address(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    /// The name under which known_hosts lists it.
    pub fn known_name(&self) -> String {
        match (&self.trust.alias, self.port) {
            (Some(alias), _) => alias.to_lowercase(),
            (None, 22) => self.host.to_lowercase(),
            (None, port) => format!("[{}]:{port}", self.host.to_lowercase()),
        }
    }
}
