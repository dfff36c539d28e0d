//! What a job is to do. The jobs of a batch share one specification.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::is_default;
use super::pickup::Pickup;
use super::runbook::RunbookCall;
use super::stage::Plan;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub work: Work,
    /// The submitter's ssh-agent socket.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: Option<Plan>,
    /// The tool that asked for it, and the token if one did. Rules about them are checked again at launch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub token: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub author: Author,
}

/// Who wrote the work, which decides the named secrets that it may use and the allow lists that hold for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    #[default]
    Agent,
    Operator,
    /// The operator, in a runbook's file, whoever runs it.
    RunbookFile,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Commands(Commands),
    Transfer(Transfer),
    Edit(Edit),
    /// One server's part in a run. Its steps are jobs of their own.
    Runbook(Box<RunbookCall>),
    /// A step of a run, until its worker has rendered it.
    Unrendered,
    /// A step that waits for a person.
    Question(String),
    Permit {
        call: String,
        /// Those that the call is about.
        #[serde(default)]
        servers: Vec<String>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Commands {
    pub steps: Vec<StepSpec>,
    #[serde(skip_serializing_if = "is_default")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub stdin: Option<String>,
    /// The user to become.
    #[serde(skip_serializing_if = "is_default")]
    pub sudo: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub pty: bool,
    /// Set for an interactive command: parts of prompts, and their answers.
    #[serde(skip_serializing_if = "is_default")]
    pub responses: Option<Vec<(String, String)>>,
    pub ok_codes: Vec<u32>,
    /// What a runbook exports beside `env`.
    #[serde(skip_serializing_if = "is_default")]
    pub variables: BTreeMap<String, String>,
    /// For each of these variables, the name of the secret that is its value.
    #[serde(skip_serializing_if = "is_default")]
    pub secret_env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub secret_stdin: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub fresh_login: bool,
    /// `None` leaves it to the server's settings.
    #[serde(skip_serializing_if = "is_default")]
    pub login_shell: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub until: Option<Until>,
    #[serde(skip_serializing_if = "is_default")]
    pub revert: Option<Revert>,
    /// Set when the one step reboots the server.
    #[serde(skip_serializing_if = "is_default")]
    pub reboot: Option<Reboot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Until {
    pub every: Duration,
    pub timeout: Duration,
    pub successes: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revert {
    pub command: String,
    pub within: Duration,
    pub confirm: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reboot {
    pub ready: Option<String>,
    pub timeout: Duration,
}

impl Commands {
    /// What it may run beside its steps.
    pub fn other_commands(&self) -> impl Iterator<Item = &String> {
        let of_revert = self.revert.iter().flat_map(|revert| std::iter::once(&revert.command).chain(&revert.confirm));
        of_revert.chain(self.reboot.iter().flat_map(|reboot| &reboot.ready))
    }

    pub fn secret_names(&self) -> impl Iterator<Item = &String> {
        self.secret_env.values().chain(&self.secret_stdin)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepSpec {
    pub command: String,
    pub timeout: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub continue_on_error: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transfer {
    pub pairs: Vec<Pair>,
    pub force: bool,
    pub sync: bool,
    pub delete: bool,
    pub exclude: Vec<String>,
    pub verify: bool,
    pub limit_rate: Option<u64>,
    pub sudo: Option<String>,
    pub timeout: Option<Duration>,
    /// Set for an agent: the local folders that it may touch.
    pub roots: Option<Vec<PathBuf>>,
    /// Downloads from several servers land in a folder for each, so that none overwrites another.
    pub folder_per_server: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub pickup: Option<Pickup>,
    #[serde(skip_serializing_if = "is_default")]
    pub in_place: bool,
}

/// Of one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub path: String,
    pub change: Change,
    /// The texts of `change` stand for bytes.
    pub is_base64: bool,
    pub expected_hash: Option<String>,
    pub mode: Option<u32>,
    /// A command that must accept the draft, whose path it has as `%s`.
    pub validate: Option<String>,
    /// What a runbook exports to that command.
    pub variables: BTreeMap<String, String>,
    pub backup: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_place: bool,
    pub sudo: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Write {
        content: String,
        create_dirs: bool,
    },
    /// The whole content of a file that exists.
    Replace {
        content: String,
    },
    Substitute {
        old: String,
        new: String,
        everywhere: bool,
    },
}

impl Edit {
    /// The command of `validate`, for a draft at this path.
    pub fn validation(&self, draft: &str) -> Option<Commands> {
        let command = self.validate.as_ref()?.replace("%s", &crate::shell::word(draft));
        let steps = vec![StepSpec { command, ..StepSpec::default() }];
        Some(Commands { steps, sudo: self.sudo.clone(), variables: self.variables.clone(), ..Commands::default() })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub source: Location,
    pub destination: Location,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub side: Side,
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Local,
    /// The job's own server.
    Target,
    Server(String),
}

impl Spec {
    pub fn of(work: Work) -> Self {
        Self { work, agent: None, plan: None, tool: None, token: None, author: Author::Agent }
    }

    pub fn uses_local_files(&self) -> bool {
        let is_local = |pair: &Pair| pair.source.side == Side::Local || pair.destination.side == Side::Local;
        matches!(&self.work, Work::Transfer(transfer) if transfer.pairs.iter().any(is_local))
    }

    pub fn has_terminal(&self) -> bool {
        matches!(&self.work, Work::Commands(commands) if commands.pty || commands.responses.is_some())
    }

    /// Those that it reaches beside its job's own.
    pub fn other_servers(&self) -> impl Iterator<Item = &String> {
        let (pairs, named) = match &self.work {
            Work::Transfer(transfer) => (&transfer.pairs[..], &[][..]),
            Work::Permit { servers, .. } => (&[][..], &servers[..]),
            _ => Default::default(),
        };
        let sources = pairs
            .iter()
            .filter_map(|pair| if let Side::Server(alias) = &pair.source.side { Some(alias) } else { None });
        sources.chain(named)
    }
}

impl Side {
    /// For a side that is a server, given the job's own.
    pub fn alias<'a>(&'a self, own: &'a str) -> &'a str {
        if let Self::Server(alias) = self { alias } else { own }
    }
}
