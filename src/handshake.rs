//! The first line in each direction on the daemon's socket. Every release must be able to read it.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use uuid::Uuid;

use crate::error::Error;

use crate::app::App;
use crate::i18n::Language;
use crate::pipeline::{Caller, Role};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const LANGUAGE_HEADER: &str = "convoi-language";
pub const CALL_KEY: &str = "convoi/call";
/// Marks a subscription that is made again after a reconnection, and so may have missed a change.
pub const AGAIN_KEY: &str = "convoi/again";
/// Room for the largest `stdin`, however much of it JSON must escape.
pub const LONGEST_MESSAGE: usize = 64 << 20;
const LONGEST_HELLO: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Intent {
    Mcp,
    Status,
    Stop,
    Dashboard,
    Export,
    Backup,
    Restore { resume: bool },
}

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub intent: Intent,
    pub caller: Caller,
    pub config: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Welcome {
    pub version: String,
    pub pid: u32,
    pub language: Language,
    pub config: PathBuf,
    pub unfinished_jobs: u64,
    /// Why they could not be counted.
    #[serde(default)]
    pub store_error: Option<Error>,
    #[serde(default)]
    pub node: Option<String>,
    /// For a client elsewhere, the name and the role of its token.
    #[serde(default)]
    pub token: Option<(String, Role)>,
}

impl Welcome {
    pub async fn for_caller(app: &App, caller: &Caller) -> Self {
        let totals = app.store.totals().await;
        Self {
            version: VERSION.into(),
            pid: std::process::id(),
            language: caller.language(app.setup().ok().as_ref().map(|setup| &setup.config)),
            config: if caller.token.is_none() { app.live_setup.config_file.clone() } else { PathBuf::new() },
            unfinished_jobs: totals.as_ref().map_or(0, |totals| totals.unfinished),
            store_error: totals.err(),
            node: app.node_name().map(str::to_owned),
            token: caller.token.clone().map(|name| (name, caller.role)),
        }
    }
}

/// Put on each tool call by the client's side, and kept when the call is sent again after a reconnection.
#[derive(Serialize, Deserialize)]
pub struct CallTag {
    pub id: Uuid,
    pub at: Timestamp,
}

impl CallTag {
    /// A token can send a call again under the same id, and cannot choose that id.
    pub fn id_for(&self, token: Option<&str>) -> Uuid {
        let Some(token) = token else { return self.id };
        let hash = Sha256::new().chain_update(self.id).chain_update(format!("token:{token}")).finalize();
        uuid::Builder::from_random_bytes(hash.first_chunk().copied().unwrap_or_default()).into_uuid()
    }
}

pub async fn send(writer: &mut (impl AsyncWrite + Unpin), value: &impl Serialize) -> std::io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    writer.write_all(&line).await
}

pub async fn receive<T: DeserializeOwned>(reader: &mut (impl AsyncBufRead + Unpin)) -> std::io::Result<T> {
    let mut line = Vec::new();
    reader.take(LONGEST_HELLO).read_until(b'\n', &mut line).await?;
    Ok(serde_json::from_slice(&line)?)
}
