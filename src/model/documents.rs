//! Small records that are kept by name. Their aliases are the spellings of mcp-sftp-orchestrator's files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::schedule::Owner;

pub trait Document: Serialize + DeserializeOwned + Send + 'static {
    /// Part of its key in the store.
    const KIND: &'static str;
}

macro_rules! kinds {
    ($($document:ty => $kind:literal),+) => {
        $(impl Document for $document {
            const KIND: &'static str = $kind;
        })+
    };
}

kinds!(Note => "note", Api => "api", Project => "project", Journal => "journal", Tunnel => "tunnel",
    TunnelPort => "tunnel_port", PastCall => "past_call", ImportMark => "import_mark");

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    pub description: Option<String>,
    pub services: Option<Vec<String>>,
    pub warnings: Option<Vec<String>>,
    pub conventions: Option<Vec<String>>,
    pub note: Option<String>,
    pub last_intervention: Option<Intervention>,
    #[serde(alias = "updatedAt")]
    pub updated_at: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Intervention {
    pub at: String,
    pub summary: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Api {
    pub url: String,
    pub health_check_endpoint: Option<String>,
    pub health_check_method: Option<HttpMethod>,
    pub auth_method: Option<Authentication>,
    pub api_key: Option<String>,
    pub auth_header_name: Option<String>,
    pub auth_scheme: Option<String>,
    pub htpasswd_user: Option<String>,
    pub htpasswd_pass: Option<String>,
    pub notes: Option<String>,
}

impl Api {
    pub fn uses(&self, method: Authentication) -> bool {
        self.auth_method == Some(method) || self.auth_method == Some(Authentication::Both)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum HttpMethod {
    Get,
    Post,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Authentication {
    ApiKey,
    Htpasswd,
    Both,
    None,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Project {
    pub description: Option<String>,
    pub local: Option<Checkout>,
    pub servers: Option<BTreeMap<String, Deployment>>,
    pub ignore: Option<Vec<String>>,
    pub tags: Option<Vec<String>>,
    pub network: Option<Map<String, Value>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Checkout {
    pub path: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Deployment {
    pub alias: String,
    pub path: String,
    pub runtime: Option<Map<String, Value>>,
    pub url: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Journal {
    pub id: String,
    pub alias: Option<String>,
    pub project: Option<String>,
    pub tag: String,
    pub message: Option<String>,
    #[serde(alias = "startedAt")]
    pub started_at: String,
    #[serde(alias = "endedAt")]
    pub ended_at: Option<String>,
    pub summary: Option<String>,
    #[serde(alias = "snapshotId")]
    pub snapshot_id: Option<String>,
    pub events: Vec<JournalEvent>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JournalEvent {
    pub at: String,
    pub r#type: String,
    pub detail: Option<String>,
    pub path: Option<String>,
    /// So that a call that is sent again adds nothing.
    pub call_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TunnelKind {
    Local,
    Remote,
    Socks,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TunnelRoute {
    pub r#type: TunnelKind,
    #[schemars(range(min = 1))]
    pub listen_port: u16,
    pub via: String,
    pub target: Option<String>,
    /// The server that stands in for this machine.
    pub source: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Tunnel {
    pub route: TunnelRoute,
    pub created_at: String,
    pub owner: Owner,
    pub agent: Option<PathBuf>,
}

/// The operator has allowed the port that is its name.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TunnelPort {}

/// What it names has been imported once.
#[derive(Clone, Serialize, Deserialize)]
pub struct ImportMark {}

/// A line of an imported history, which has no outcome.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastCall {
    #[serde(alias = "jobId")]
    pub job_id: String,
    pub timestamp: String,
    pub r#type: String,
    pub alias: String,
    pub command: Option<String>,
}

/// Such as `snap_1767225600000_3fa91c`. A call that is sent again gets the same.
pub fn id_of_call(prefix: &str, began_at: jiff::Timestamp, call: Uuid) -> String {
    format!("{prefix}_{}_{}", began_at.as_millisecond(), hex::encode(&call.as_bytes()[..3]))
}
