//! Searching the audit, newest first, with each call's decision and endings beside it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::audit::is_visible;
use crate::config::{parse_end_time, parse_time};
use crate::error::{Result, fail};
use crate::i18n::Message;
use crate::masks::hidden;
use crate::model::audit::{AuditFilter, Event, PastRecord};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::sync::blocking;

const ROWS: usize = 50;
/// Records that are read at once, while few of them match.
const SEARCHED_AT_ONCE: usize = 200;
const TIME_FOR_A_PAGE: Duration = Duration::from_secs(1);
/// Of the store's pages that follow this one, in which its calls may have been decided or have ended.
const PAGES_AHEAD: usize = 4;

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("operator/audit", Toolset::Operator, Effect::Reads, page)]
}

#[derive(Deserialize, JsonSchema)]
struct PageArguments {
    cursor: Option<String>,
    search: Option<String>,
    alias: Option<String>,
    who: Option<String>,
    id: Option<String>,
    verdict: Option<String>,
    since: Option<String>,
    until: Option<String>,
    /// Lists only calls, each with the records that followed from it as its `later`.
    #[serde(default)]
    by_call: bool,
}

#[derive(Serialize, JsonSchema)]
struct Records {
    records: Vec<Value>,
    next_cursor: Option<String>,
    /// The time of the last record that was looked at, if the page's time ran out.
    back_to: Option<String>,
}

struct Search {
    call: Arc<Call>,
    filter: AuditFilter,
    /// In lower case.
    text: Option<String>,
    by_call: bool,
    /// By the id of the call, until that is met.
    later: HashMap<Uuid, Vec<(PastRecord, Value)>>,
    found: Vec<Value>,
    reached: Option<Timestamp>,
}

/// As its reader would see it, or a secret could be guessed a letter at a time.
fn holds_text(value: &Value, wanted: &str) -> bool {
    match value {
        Value::String(text) => {
            text.to_lowercase().contains(wanted) && hidden(text.clone()).to_lowercase().contains(wanted)
        }
        Value::Array(items) => items.iter().any(|item| holds_text(item, wanted)),
        Value::Object(fields) => {
            fields.iter().any(|(name, field)| name != "hash" && name != "prev" && holds_text(field, wanted))
        }
        _ => false,
    }
}

/// A refusal has no record before it, and so holds the arguments itself.
fn starts_a_call(record: &PastRecord) -> bool {
    record.event == Event::Call || (record.event == Event::Outcome && !record.arguments.is_null())
}

impl Search {
    /// `None` for a record that the caller does not see.
    fn read(&self, mut shown: Value) -> Option<(PastRecord, Value)> {
        let record = PastRecord::deserialize(&shown).unwrap_or_default();
        shown["who"] = record.caller().into();
        shown["reason"] = Message::deserialize(&record.reason).ok().map(|reason| self.call.say(&reason)).into();
        is_visible(&self.call, &record).then_some((record, shown))
    }

    fn matches(&self, (record, shown): &(PastRecord, Value)) -> bool {
        self.filter.admits(record) && self.text.as_ref().is_none_or(|text| holds_text(shown, text))
    }

    fn keep_for_its_call(&mut self, entry: (PastRecord, Value)) {
        self.later.entry(entry.0.call_id()).or_default().push(entry);
    }

    /// It blocks.
    fn look_ahead(&mut self, lines: &[String]) {
        for shown in lines.iter().filter_map(|line| serde_json::from_str(line).ok()).filter(Value::is_object) {
            if let Some(entry) = self.read(shown).filter(|(record, _)| !starts_a_call(record)) {
                self.keep_for_its_call(entry);
            }
        }
    }

    /// Takes records newest first. It blocks.
    fn look_at(&mut self, records: Vec<Value>) {
        for shown in records {
            self.reached = Timestamp::deserialize(&shown["at"]).ok().or(self.reached);
            let Some(entry) = self.read(shown) else { continue };
            if self.by_call && !starts_a_call(&entry.0) {
                self.keep_for_its_call(entry);
                continue;
            }
            let mut later = self.later.remove(&entry.0.id).unwrap_or_default();
            if self.matches(&entry) || later.iter().any(|entry| self.matches(entry)) {
                later.sort_by_key(|(record, _)| record.seq);
                later.dedup_by_key(|(record, _)| record.seq);
                let (_, mut shown) = entry;
                shown["later"] =
                    self.by_call.then(|| later.into_iter().map(|(_, shown)| shown).collect::<Value>()).into();
                self.found.push(shown);
            }
        }
    }

    async fn blocking(mut self, work: impl FnOnce(&mut Self) + Send + 'static) -> Result<Self> {
        blocking(move || {
            work(&mut self);
            Ok(self)
        })
        .await
    }
}

fn milliseconds(name: &str, typed: Option<String>, parse: fn(&str) -> Option<Timestamp>) -> Result<Option<i64>> {
    let read = |text: String| parse(&text).ok_or_else(|| fail!("bad_argument-moment", name = name, given = text));
    Ok(typed.map(read).transpose()?.map(Timestamp::as_millisecond))
}

async fn page(call: Arc<Call>, asked: PageArguments) -> Result<Records> {
    let PageArguments { cursor, search, alias, who, id, verdict, since, until, by_call } = asked;
    let store = &call.app.store;
    let deadline = Instant::now() + TIME_FOR_A_PAGE;
    let since = milliseconds("since", since, parse_time)?;
    let until = milliseconds("until", until, parse_end_time)?;
    let read_cursor = |text: String| text.parse().map_err(|_| fail!("bad_argument-cursor", cursor = text));
    let mut cursor = cursor.map(read_cursor).transpose()?;
    let mut search = Search {
        call: call.clone(),
        filter: AuditFilter { alias, who, tool: None, id, verdict, since, until },
        text: search.map(|text| text.to_lowercase()),
        by_call,
        later: HashMap::new(),
        found: Vec::new(),
        reached: None,
    };
    let mut ahead = cursor.filter(|_| by_call);
    for _ in 0..PAGES_AHEAD {
        let Some(place) = ahead else { break };
        let (lines, next) = store.audit_lines(place).await?;
        search = search.blocking(move |search| search.look_ahead(&lines)).await?;
        ahead = next;
    }
    let mut at_once = ROWS;
    let back_to = loop {
        let page = store.audit_page(cursor, at_once).await?;
        search = search.blocking(move |search| search.look_at(page.records)).await?;
        let is_too_early = since.zip(search.reached).is_some_and(|(since, reached)| reached.as_millisecond() < since);
        cursor = page.next_cursor.filter(|_| !is_too_early);
        if cursor.is_none() || search.found.len() >= ROWS / 2 {
            break None;
        } else if Instant::now() >= deadline {
            break search.reached.map(|at| at.to_string());
        }
        at_once = if search.found.is_empty() { SEARCHED_AT_ONCE } else { ROWS };
    };
    Ok(Records { records: search.found, next_cursor: cursor.map(|cursor| cursor.to_string()), back_to })
}
