//! The `work_*` tools: the journal of one intervention.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, fail};
use crate::model::documents::{Journal, JournalEvent, Project, id_of_call};
use crate::model::now;
use crate::pipeline::file_access::Machine;
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::tools::inventory::notes;
use crate::tools::snapshots;

const LISTED_ENDED: usize = 100;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("work_start", Toolset::Projects, Effect::Adjusts, start),
        Tool::immediate("work_log", Toolset::Projects, Effect::Adjusts, log),
        Tool::immediate("work_list", Toolset::Projects, Effect::Reads, list),
        Tool::immediate("work_end", Toolset::Projects, Effect::Adjusts, end),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Start {
    alias: Option<String>,
    project: Option<String>,
    tag: Option<String>,
    message: Option<String>,
    #[serde(default)]
    snapshot: bool,
    #[serde(default)]
    paths: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Log {
    id: String,
    r#type: String,
    detail: Option<String>,
    path: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct List {
    #[serde(default)]
    include_history: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct End {
    id: String,
    summary: Option<String>,
    note: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct JournalView {
    #[serde(flatten)]
    journal: Journal,
    status: &'static str,
}

#[derive(Serialize, JsonSchema)]
pub struct Logged {
    id: String,
    events: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct JournalList {
    active: Vec<JournalView>,
    history: Option<Vec<JournalView>>,
    history_count: usize,
}

fn view(mut journal: Journal) -> JournalView {
    for event in &mut journal.events {
        event.call_id = None;
    }
    JournalView { status: if journal.ended_at.is_some() { "closed" } else { "active" }, journal }
}

fn is_seen(call: &Call, journal: &Journal) -> bool {
    journal.alias.as_ref().is_none_or(|alias| call.sees_server(alias))
}

pub async fn start(
    call: Arc<Call>,
    Start { alias, project, tag, message, snapshot, paths }: Start,
) -> Result<JournalView> {
    let alias = alias.map(|alias| call.one_server("alias", &alias)).transpose()?;
    for name in project.iter() {
        call.document::<Project>(name).await?;
    }
    let id = id_of_call("ws", call.began_at, call.id);
    let started_at = now();
    let tag = tag.unwrap_or_else(|| format!("work-{}", started_at.strftime("%F")));
    let mut snapshot_id = None;
    call.warn_if_ignored("paths", !snapshot && !paths.is_empty());
    // Whoever asks for a snapshot counts on it, so there is no journal without it.
    if snapshot {
        let source = Machine::of(Some(alias.clone().ok_or_else(|| fail!("missing_argument", name = "alias"))?));
        let tag = Some(tag.clone());
        let message = message.clone();
        let (recursive, ignore_patterns, sudo) = Default::default();
        let asked = snapshots::Create {
            source: Some(source),
            alias: None,
            paths,
            tag,
            message,
            recursive,
            ignore_patterns,
            sudo,
        };
        snapshot_id = Some(snapshots::create(call.clone(), asked).await?.snapshot_id);
    }
    let started_at = started_at.to_string();
    let journal =
        Journal { id: id.clone(), alias, project, tag, message, started_at, snapshot_id, ..Journal::default() };
    call.app.store.put_document(&id, journal.clone()).await.map(|()| view(journal))
}

async fn append(call: &Call, Log { id, r#type, detail, path }: Log, ends: bool) -> Result<Journal> {
    let event = JournalEvent { at: now().to_string(), r#type, detail, path, call_id: Some(call.id.to_string()) };
    let unknown = fail!("unknown_journal", id = &id);
    call.app.store.document(&id).await?.filter(|journal| is_seen(call, journal)).ok_or(unknown.clone())?;
    let append = |known: Option<Journal>| match known {
        Some(journal) if journal.events.iter().any(|known| known.call_id == event.call_id) => Ok(journal),
        Some(mut journal) if journal.ended_at.is_none() => {
            if ends {
                journal.ended_at = Some(event.at.clone());
                journal.summary = event.detail.clone().or(journal.message.clone());
            }
            journal.events.push(event.clone());
            Ok(journal)
        }
        _ => Err(unknown.clone()),
    };
    call.app.store.edit_document(&id, append).await
}

pub async fn log(call: Arc<Call>, asked: Log) -> Result<Logged> {
    crate::model::room::check_name("type", &asked.r#type)?;
    append(&call, asked, false).await.map(|journal| Logged { events: journal.events.len(), id: journal.id })
}

pub async fn end(call: Arc<Call>, End { id, summary, note }: End) -> Result<JournalView> {
    let journal = append(&call, Log { id, r#type: "end".into(), detail: summary, path: None }, true).await?;
    if let Some(alias) = journal.alias.clone().filter(|_| note != Some(false)) {
        let summary = format!("[{}] {}", journal.tag, journal.summary.as_ref().unwrap_or(&journal.id));
        notes::record_intervention(&call, alias, summary).await?;
    }
    Ok(view(journal))
}

pub async fn list(call: Arc<Call>, List { include_history }: List) -> Result<JournalList> {
    let all = call.app.store.documents::<Journal>().await?.into_iter().map(|(_, journal)| journal);
    let (ended, active): (Vec<_>, Vec<_>) = all.filter(|it| is_seen(&call, it)).partition(|it| it.ended_at.is_some());
    Ok(JournalList {
        active: active.into_iter().map(view).collect(),
        history_count: ended.len(),
        history: include_history.then(|| call.first_of("history", LISTED_ENDED, ended.into_iter().rev().map(view))),
    })
}
