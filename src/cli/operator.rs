//! Calling tools as the operator.

use serde_json::{Value, json};

use super::{Cli, Failure, show};
use crate::client::Link;
use crate::error::Error;
use crate::i18n::Language;

const LARGEST_PAGE: usize = 1000;

pub struct Operator {
    link: Link,
    calls: u64,
    /// Whether the last call started a job and saw it fail.
    pub saw_failure: bool,
    has_warned: bool,
}

impl Operator {
    pub async fn connect(cli: &Cli) -> Result<Self, Failure> {
        Ok(Self { link: Link::open(cli.dialer.clone()).await?, calls: 0, saw_failure: false, has_warned: cli.json })
    }

    pub fn language(&self) -> Language {
        self.link.language
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Result<Value, Failure> {
        self.call_watching(tool, arguments, |_| {}).await
    }

    /// Joins the pages of a listing, whose entries are under `list`.
    pub async fn call_for_all(&mut self, tool: &str, mut arguments: Value, list: &str) -> Result<Value, Failure> {
        let mut entries = Vec::new();
        arguments["limit"] = LARGEST_PAGE.into();
        loop {
            let mut page = self.call(tool, arguments.clone()).await?;
            entries.extend_from_slice(show::items(&page[list]));
            let Some(cursor) = page.get("next_cursor") else {
                page[list] = entries.into();
                return Ok(page);
            };
            arguments["cursor"] = cursor.clone();
        }
    }

    /// `watch` sees each progress notification.
    pub async fn call_watching(
        &mut self,
        tool: &str,
        arguments: Value,
        mut watch: impl FnMut(&Value),
    ) -> Result<Value, Failure> {
        self.calls += 1;
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "convoi", "version": crate::handshake::VERSION},
            "io.modelcontextprotocol/clientCapabilities": {},
            "progressToken": self.calls,
        });
        self.link.queue(json!({"jsonrpc": "2.0", "id": self.calls, "method": "tools/call", "params": {"name": tool, "arguments": arguments, "_meta": meta}}));
        self.link.flush().await;
        let mut reply = loop {
            let message = if self.link.is_broken() {
                self.link.mend().await.pop()
            } else {
                self.link.receive().await.and_then(|line| serde_json::from_slice(&line).ok())
            };
            match message {
                Some(message) if message["id"] == self.calls => break message,
                Some(message) if message["method"] == "notifications/progress" => watch(&message["params"]),
                _ => {}
            }
        };
        self.saw_failure = reply["result"]["isError"] == true;
        if let Some(value) = reply.pointer_mut("/result/structuredContent") {
            return Ok(value.take());
        }
        let refusal = serde_json::from_str::<Value>(show::text(&reply["result"]["content"][0]["text"]))
            .and_then(|mut text| serde_json::from_value(text["error"].take()));
        Err(refusal.map_or_else(|_| Error::internal(&reply["error"]["message"]).into(), Failure::FromDaemon))
    }

    /// Prints the first warnings that come, since later results repeat them.
    pub fn warn(&mut self, result: &Value) {
        if result["warnings"].is_array() && !std::mem::replace(&mut self.has_warned, true) {
            show::warnings(result);
        }
    }
}
