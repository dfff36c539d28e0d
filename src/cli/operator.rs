//! Calling tools as the operator.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::model::ProgressNotificationParam;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Cli, CliResult, Failure, show};
use crate::client::{Link, PROTOCOL_VERSION, RemoteDaemon};
use crate::error::{Code, Error};
use crate::handshake::{Intent, Welcome};
use crate::i18n::{Language, msg};
use crate::pipeline::views::Acknowledgement;

const LARGEST_PAGE: usize = 1000;
const PAUSE_IN_AN_OUTAGE: Duration = Duration::from_secs(1);

/// A tool's result.
pub struct Reply<T> {
    pub result: T,
    /// As the daemon sent it, for `--json`.
    pub json: Value,
    pub warnings: Vec<String>,
}

impl<T: DeserializeOwned> Reply<T> {
    pub fn parse(json: Value) -> Result<Self, Failure> {
        let result = T::deserialize(&json).map_err(Error::internal)?;
        // Any result can have them.
        let warnings = Vec::deserialize(&json["warnings"]).unwrap_or_default();
        Ok(Self { result, json, warnings })
    }
}

impl Reply<Acknowledgement> {
    pub fn print(self, cli: &Cli, operator: &mut Operator) -> CliResult {
        operator.warn(&self.warnings);
        if cli.json {
            show::json(&self.json)
        } else {
            show::line(&self.result.message)
        }
        Ok(0)
    }
}

enum Connection {
    Local(Box<Link>),
    Remote(RemoteDaemon, Box<Welcome>),
}

pub struct Operator {
    connection: Connection,
    calls: u64,
    /// Whether the last call started a job and saw it fail.
    pub saw_failure: bool,
    has_warned: bool,
    is_following: Arc<AtomicBool>,
}

impl Operator {
    pub async fn connect(cli: &Cli) -> Result<Self, Failure> {
        let connection = match &cli.remote {
            Some(remote) => Connection::Remote(remote.clone(), Box::new(cli.open(Intent::Status).await?.1)),
            None => Connection::Local(Box::new(Link::open(cli.dialer.clone()).await?)),
        };
        Ok(Self {
            connection,
            calls: 0,
            saw_failure: false,
            has_warned: cli.json,
            is_following: cli.is_following.clone(),
        })
    }

    pub fn language(&self) -> Language {
        match &self.connection {
            Connection::Local(link) => link.language,
            Connection::Remote(_, welcome) => welcome.language,
        }
    }

    pub async fn call<T: DeserializeOwned>(&mut self, tool: &str, arguments: Value) -> Result<Reply<T>, Failure> {
        Reply::parse(self.call_untyped(tool, arguments, |_| {}).await?)
    }

    /// Joins the pages of a listing, whose entries are under `list`.
    pub async fn call_for_all<T: DeserializeOwned>(
        &mut self,
        tool: &str,
        mut arguments: Value,
        list: &str,
    ) -> Result<Reply<T>, Failure> {
        let mut entries = Vec::new();
        arguments["limit"] = LARGEST_PAGE.into();
        loop {
            let mut page = self.call_untyped(tool, arguments.clone(), |_| {}).await?;
            if let Value::Array(more) = page[list].take() {
                entries.extend(more);
            }
            let Some(cursor) = page.get("next_cursor") else {
                page[list] = entries.into();
                return Reply::parse(page);
            };
            arguments["cursor"] = cursor.clone();
        }
    }

    /// `watch` sees each progress notification.
    pub async fn call_untyped(
        &mut self,
        tool: &str,
        arguments: Value,
        mut watch: impl FnMut(ProgressNotificationParam),
    ) -> Result<Value, Failure> {
        let mut has_told = false;
        loop {
            match self.call_once(tool, &arguments, &mut watch).await {
                Err(Failure::FromDaemon(error))
                    if error.code() == Code::DatabaseUnavailable && self.is_following.load(Ordering::Relaxed) =>
                {
                    if !std::mem::replace(&mut has_told, true) {
                        show::remark(&self.language().say(&msg!("cli-awaiting_database", cause = error.message)));
                    }
                    tokio::time::sleep(PAUSE_IN_AN_OUTAGE).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn call_once(
        &mut self,
        tool: &str,
        arguments: &Value,
        mut watch: impl FnMut(ProgressNotificationParam),
    ) -> Result<Value, Failure> {
        self.calls += 1;
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": PROTOCOL_VERSION,
            "io.modelcontextprotocol/clientInfo": {"name": "convoi", "version": crate::handshake::VERSION},
            "io.modelcontextprotocol/clientCapabilities": {},
            "progressToken": self.calls,
        });
        let parameters = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let call = json!({"jsonrpc": "2.0", "id": self.calls, "method": "tools/call", "params": parameters});
        let notified = |message: Value| {
            if message["method"] == "notifications/progress"
                && let Ok(progress) = ProgressNotificationParam::deserialize(&message["params"])
            {
                watch(progress);
            }
        };
        let mut reply = match &mut self.connection {
            Connection::Local(link) => link.call(call, notified).await,
            Connection::Remote(remote, welcome) => remote.call(call, welcome, notified).await?,
        };
        self.saw_failure = reply["result"]["isError"] == true;
        if let Some(value) = reply.pointer_mut("/result/structuredContent") {
            return Ok(value.take());
        }
        let refusal = serde_json::from_str::<Value>(reply["result"]["content"][0]["text"].as_str().unwrap_or_default())
            .and_then(|mut text| serde_json::from_value(text["error"].take()));
        Err(refusal.map_or_else(|_| Error::internal(&reply["error"]["message"]).into(), Failure::FromDaemon))
    }

    /// Prints the first warnings that come, since later results repeat them.
    pub fn warn(&mut self, warnings: &[String]) {
        if !warnings.is_empty() && !std::mem::replace(&mut self.has_warned, true) {
            show::warnings(warnings);
        }
    }
}
