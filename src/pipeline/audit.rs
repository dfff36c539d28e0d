//! What the audit is told of a call.

use indexmap::IndexSet;
use regex::Regex;
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::sync::LazyLock;

use super::{Call, spellings};
use crate::error::{Code, Error};
use crate::i18n::{Message, shorten};
use crate::masks;
use crate::model::audit::{Event, Record};
use crate::model::job::Status;
use crate::store::Arguments;
use crate::sync::Lock;

const KEPT_BYTES: usize = 32 << 10;
const LONGEST_TEXT: usize = 4096;
pub const NAMED_SERVERS: usize = 1000;
const CONFIDENTIAL: [&str; 7] = ["pass", "secret", "token", "api_key", "apikey", "responses", "client_id"];
const BULK: [&str; 4] = ["stdin", "content", "text", "string"];

/// The tool that a call has reached, and its arguments as the audit may hold them.
#[derive(Clone, Default)]
pub struct AuditedCall {
    pub tool: Option<String>,
    pub arguments: Value,
    /// Whether the rules about tools hold for it.
    pub is_ruled: bool,
}

fn digest(text: &str) -> String {
    format!("[{} B, sha256:{}]", text.len(), hex::encode(Sha256::digest(text)))
}

static URL_PASSWORD: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(://[^\s/:@]*:)[^\s/]+@").ok());

/// Some clients send an object or a list as JSON text, which the tools then read.
fn nested_json(key: &str, text: &str) -> Option<Value> {
    let may_be_nested = !matches!(key, "cmd" | "command") && text.trim_start().starts_with(['{', '[']);
    (may_be_nested && crate::json::check_values(text.as_bytes()).is_ok()).then(|| serde_json::from_str(text).ok())?
}

/// Without passwords or the values of variables, with bulk by its digest, and within `budget`.
fn redact(key: &str, value: &Value, budget: &mut usize) -> Value {
    let key = key.to_ascii_lowercase();
    *budget = budget.saturating_sub(key.len() + 8);
    match value {
        _ if CONFIDENTIAL.iter().any(|part| key.contains(part)) => "***".into(),
        Value::String(text) if BULK.iter().any(|part| key.ends_with(part)) => digest(text).into(),
        Value::String(text) if let Some(nested) = nested_json(&key, text) => redact(&key, &nested, budget),
        Value::Object(variables) if key == "env" => {
            redact_fields(&variables.keys().map(|name| (name.clone(), "***".into())).collect(), budget)
        }
        _ if key == "env" => "***".into(),
        Value::String(text) => {
            let mut kept = if key == "url" || key.ends_with("endpoint") { public_url(text) } else { text.clone() };
            if let Some(password) = URL_PASSWORD.as_ref().filter(|_| kept.contains("://")) {
                kept = password.replace_all(&kept, "${1}***@").into_owned();
            }
            masks::current().hide(&mut kept);
            if text.len() > LONGEST_TEXT.min(*budget) {
                kept = shorten(&kept, LONGEST_TEXT.min(*budget)) + &digest(text);
            }
            *budget = budget.saturating_sub(kept.len());
            kept.into()
        }
        Value::Array(items) => {
            let mut kept: Vec<_> =
                items.iter().map_while(|item| (*budget > 0).then(|| redact("", item, budget))).collect();
            kept.extend((kept.len() < items.len()).then(|| "…".into()));
            kept.into()
        }
        Value::Object(fields) => redact_fields(fields, budget),
        other => other.clone(),
    }
}

fn redact_fields(fields: &Arguments, budget: &mut usize) -> Value {
    // Even with no budget left a few are kept, so that a long argument cannot push the command out.
    let is_kept = |at: usize, budget: &usize| *budget > 0 || at < 32;
    let field = |(at, (key, value)): (usize, (&String, &Value))| {
        is_kept(at, budget).then(|| (masks::hidden(shorten(key, 200)), redact(key, value, budget)))
    };
    fields.iter().filter(|(_, value)| !value.is_null()).enumerate().map_while(field).collect()
}

fn gather_servers(value: &Value, is_named: bool, found: &mut Vec<String>) {
    match value {
        Value::String(name) if is_named => found.push(name.clone()),
        Value::Array(items) => items.iter().for_each(|item| gather_servers(item, is_named, found)),
        Value::Object(fields) => fields.iter().for_each(|(key, field)| {
            let is_alias = key.to_lowercase().ends_with("alias") || spellings::names_a_server(key, fields);
            gather_servers(field, is_alias || key == "via" || key == "source", found)
        }),
        _ => {}
    }
}

/// Without its account and its query, where credentials are put.
pub fn public_url(url: &str) -> String {
    let (address, query) = url.split_once('?').map_or((url, ""), |(address, _)| (address, "?***"));
    match address.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1))) {
        Some((scheme, rest)) => format!("{scheme}://***@{rest}{query}"),
        None => format!("{address}{query}"),
    }
}

impl AuditedCall {
    pub fn new(tool: &str, arguments: &Arguments) -> Self {
        let arguments = redact_fields(arguments, &mut KEPT_BYTES.clone());
        Self { tool: Some(masks::hidden(shorten(tool, 100))), arguments, is_ruled: true }
    }
}

pub fn reason(message: &Message) -> Value {
    let mut reason = serde_json::to_value(message).unwrap_or_default();
    masks::current().hide_in(&mut reason, &|field| field == "key");
    reason
}

impl Call {
    /// As its arguments write them, whether or not they exist.
    pub fn named_servers(&self) -> Vec<String> {
        let mut named = Vec::new();
        gather_servers(&self.audited.arguments, false, &mut named);
        named
    }

    /// Those that it names, with groups spelt out, and those that it has come to otherwise.
    pub fn servers(&self) -> IndexSet<String> {
        let members = |name: String| self.select(std::slice::from_ref(&name)).map_or(vec![name], |found| found.aliases);
        let reached = self.reached.locked().clone();
        self.named_servers().into_iter().flat_map(members).chain(reached).collect()
    }

    pub fn record(&self, event: Event) -> Record {
        Record {
            event,
            id: self.id,
            who: Some(self.caller.kind()),
            name: self.caller.name.clone(),
            pid: self.caller.pid,
            tool: self.audited.tool.clone(),
            servers: self.servers().into_iter().take(NAMED_SERVERS).collect(),
            arguments: self.audited.arguments.clone(),
            ..Record::default()
        }
    }

    pub fn record_of_failure(&self, error: &Error) -> Record {
        Record {
            verdict: is_refusal(error).then_some("deny"),
            outcome: Some(Status::Failed),
            code: Some(error.code().name().to_owned()),
            reason: reason(&error.0),
            ..self.record(Event::Outcome)
        }
    }
}

pub fn is_refusal(error: &Error) -> bool {
    matches!(error.code(), Code::Denied | Code::ToolsetOff)
}
