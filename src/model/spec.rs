//! What a job is to do. The jobs of a batch share one specification.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::is_default;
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Commands(Commands),
    Transfer(Transfer),
    Permit { call: String },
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
        Self { work, agent: None, plan: None, tool: None, token: None }
    }
}

impl Side {
    /// For a side that is a server, given the job's own.
    pub fn alias<'a>(&'a self, own: &'a str) -> &'a str {
        if let Self::Server(alias) = self { alias } else { own }
    }
}
