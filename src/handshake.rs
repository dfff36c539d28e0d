//! The first line in each direction on the daemon's socket. Every release must be able to read it.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use uuid::Uuid;

use crate::i18n::Language;
use crate::pipeline::Caller;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const CALL_KEY: &str = "convoi/call";
/// Marks a subscription that is made again after a reconnection, and so may have missed a change.
pub const AGAIN_KEY: &str = "convoi/again";
/// Room for the largest `stdin`, however much of it JSON must escape.
pub const LONGEST_MESSAGE: usize = 64 << 20;
const LONGEST_HELLO: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    Mcp,
    Status,
    Stop,
    Dashboard,
    Export,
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
}

/// Put on each tool call by the client's side, and kept when the call is sent again after a reconnection.
#[derive(Serialize, Deserialize)]
pub struct CallTag {
    pub id: Uuid,
    pub at: Timestamp,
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
