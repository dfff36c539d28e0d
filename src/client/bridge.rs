//! `convoi mcp`: an MCP client's stdio, carried to the daemon.

use std::io::{BufRead, Read, Write};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::link::tool_error;
use super::{Dialer, Link};
use crate::error::{Error, Result};
use crate::handshake::LONGEST_MESSAGE;
use crate::i18n::{Message, msg};

/// How long answers are still awaited once the client has closed its side.
const FAREWELL: Duration = Duration::from_secs(5);
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

/// Each with the id of the request.
enum Refusal {
    OfMessage(Value, i32, Message),
    OfCall(Value, Error),
}

/// All that is read of a message that holds too many values.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Head {
    id: Value,
    method: String,
}

/// The id of a message that is too long to parse. Clients write it first or last.
fn id_near(text: &[u8]) -> Option<Value> {
    let pattern =
        regex::bytes::Regex::new(r#"^\{[^{]*"id"\s*:\s*(-?\d+|"[^"]*")|\}[^}]*"id"\s*:\s*(-?\d+|"[^"]*")[^}]*\}\s*$"#)
            .ok()?;
    let found = pattern.captures(text)?;
    serde_json::from_slice(found.get(1).or(found.get(2))?.as_bytes()).ok()
}

fn read_message(input: &mut impl BufRead) -> Option<Result<Value, Refusal>> {
    let mut read = |line: &mut Vec<u8>| {
        input.by_ref().take(LONGEST_MESSAGE as u64).read_until(b'\n', line).ok().filter(|length| *length > 0)
    };
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        read(&mut line)?;
    }
    let is_whole = line.len() < LONGEST_MESSAGE || line.ends_with(b"\n");
    if is_whole && let Err(error) = crate::json::check_values(&line) {
        let Head { id, method } = serde_json::from_slice(&line).unwrap_or_default();
        let refusal = if method == "tools/call" {
            Refusal::OfCall(id, error)
        } else {
            Refusal::OfMessage(id, INVALID_REQUEST, error.0)
        };
        return Some(Err(refusal));
    } else if is_whole {
        return Some(serde_json::from_slice(&line).map_err(|cause| {
            Refusal::OfMessage(Value::Null, PARSE_ERROR, msg!("mcp-not_json", cause = cause.to_string()))
        }));
    }
    let first = id_near(&line[..256]);
    while !line.ends_with(b"\n") {
        line.drain(..line.len().saturating_sub(256));
        read(&mut line)?;
    }
    let id = first.or_else(|| id_near(&line[line.len().saturating_sub(256)..])).unwrap_or_default();
    Some(Err(Refusal::OfMessage(
        id,
        INVALID_REQUEST,
        msg!("mcp-too_long", limit = crate::i18n::Value::Bytes(LONGEST_MESSAGE as u64)),
    )))
}

fn line(message: &Value) -> Vec<u8> {
    format!("{message}\n").into_bytes()
}

pub async fn run(dialer: Dialer) -> Result<()> {
    let mut link = Link::open(dialer).await?;
    let (sender, mut input) = mpsc::channel(16);
    std::thread::spawn(move || {
        let mut stdin = std::io::stdin().lock();
        while read_message(&mut stdin).is_some_and(|message| sender.blocking_send(message).is_ok()) {}
    });
    let mut leaves_at = None;
    let mut read = Vec::new();
    let mut outgoing = Vec::new();
    while leaves_at.is_none() || link.is_waiting() {
        if link.is_broken() {
            outgoing.extend(link.mend().await.iter().flat_map(line));
        } else {
            tokio::select! {
                biased;
                message = link.receive() => outgoing.append(&mut message.unwrap_or_default()),
                count = input.recv_many(&mut read, usize::MAX), if leaves_at.is_none() => {
                    leaves_at = (count == 0).then(|| Instant::now() + FAREWELL);
                }
                () = sleep_until(leaves_at.unwrap_or_else(Instant::now)), if leaves_at.is_some() => break,
            }
        }
        for message in read.drain(..) {
            match message {
                Ok(message) => link.queue(message),
                Err(Refusal::OfCall(id, error)) => outgoing.extend(line(&tool_error(&id, &error.show(link.language)))),
                Err(Refusal::OfMessage(id, code, message)) => {
                    let error = json!({"code": code, "message": link.language.say(&message)});
                    outgoing.extend(line(&json!({"jsonrpc": "2.0", "id": id, "error": error})));
                }
            }
        }
        link.flush().await;
        // Messages that came together leave together.
        if !link.has_more() && std::io::stdout().write_all(&std::mem::take(&mut outgoing)).is_err() {
            break;
        }
    }
    drop(std::io::stdout().write_all(&outgoing));
    Ok(())
}
