//! The `[notify.NAME]` tables.

use std::path::PathBuf;

use super::reader::Node;
use crate::error::{Result, fail};
use crate::http_client::parse_url;
use crate::i18n::msg;
use crate::model::notice::NoticeEvent;
use crate::model::room::check_name;
use crate::model::server::Secret;

const KEYS: [&str; 9] = ["url", "command", "events", "servers", "schedules", "runbooks", "format", "secret", "backlog"];
const DEFAULT_BACKLOG: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    pub receiver: Receiver,
    pub events: Vec<NoticeEvent>,
    /// Selectors.
    pub servers: Option<Vec<String>>,
    pub schedules: Option<Vec<String>>,
    pub runbooks: Option<Vec<String>>,
    pub format: Format,
    pub backlog: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Receiver {
    Webhook { url: Secret, secret: Option<Secret> },
    Command { command: String, folder: PathBuf },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    Slack,
    Text,
}

fn url(node: &Node) -> Result<Secret> {
    match node.secret()? {
        Secret::Text(text) if parse_url(&text).is_none() => Err(node.expected(msg!("expected-url"))),
        secret => Ok(secret),
    }
}

fn events(node: &Node) -> Result<Vec<NoticeEvent>> {
    node.items().iter().map(|item| item.choice(&NoticeEvent::CHOICES.map(|event| (event.name(), event)))).collect()
}

/// An empty one would silence the destination.
fn filter(node: &Node) -> Result<Vec<String>> {
    Some(node.texts()?).filter(|names| !names.is_empty()).ok_or_else(|| node.expected(msg!("expected-filter")))
}

impl Destination {
    pub(super) fn read(node: &Node) -> Result<Self> {
        check_name("notify", node.name).map_err(|error| node.blame(error))?;
        let mut address = None;
        let mut command = None;
        let mut secret = None;
        let mut wanted = NoticeEvent::DEFAULT.to_vec();
        let mut servers = None;
        let mut schedules = None;
        let mut runbooks = None;
        let mut format = Format::Json;
        let mut backlog = DEFAULT_BACKLOG;
        for entry in node.entries()? {
            match entry.name {
                "url" => address = Some(url(&entry)?),
                "command" => command = Some(entry.text()?).filter(|command| !command.trim().is_empty()),
                "events" => wanted = events(&entry)?,
                "servers" => servers = Some(filter(&entry)?),
                "schedules" => schedules = Some(filter(&entry)?),
                "runbooks" => runbooks = Some(filter(&entry)?),
                "format" => {
                    format =
                        entry.choice(&[("json", Format::Json), ("slack", Format::Slack), ("text", Format::Text)])?
                }
                "secret" => secret = Some(entry.secret()?),
                "backlog" => backlog = entry.count()?,
                _ => return Err(entry.unknown(&KEYS)),
            }
        }
        let receiver = match (address, command, secret) {
            (Some(url), None, secret) => Receiver::Webhook { url, secret },
            (None, Some(command), None) => Receiver::Command { command, folder: node.folder().to_owned() },
            (None, Some(_), Some(_)) => return Err(node.blame(fail!("bad_config-signed_command"))),
            _ => return Err(node.blame(fail!("bad_config-receiver", name = node.name))),
        };
        Ok(Self { receiver, events: wanted, servers, schedules, runbooks, format, backlog })
    }

    pub fn secrets(&self) -> Vec<&Secret> {
        match &self.receiver {
            Receiver::Webhook { url, secret } => [url].into_iter().chain(secret).collect(),
            Receiver::Command { .. } => Vec::new(),
        }
    }
}
