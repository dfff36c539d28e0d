//! The `server_note_*` tools.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::i18n::msg;
use crate::model::documents::{Intervention, Note};
use crate::model::now;
use crate::pipeline::arguments::Nothing;
use crate::pipeline::{Call, Effect, Tool, Toolset};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("server_note_set", Toolset::Inventory, Effect::Adjusts, set).keeping_blanks(&[
            "description",
            "services",
            "warnings",
            "conventions",
            "note",
            "intervention",
        ]),
        Tool::immediate("server_note_get", Toolset::Inventory, Effect::Reads, get),
        Tool::immediate("server_note_list", Toolset::Inventory, Effect::Reads, list),
        Tool::immediate("server_note_remove", Toolset::Inventory, Effect::Stops, remove),
    ]
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct Set {
    alias: String,
    description: Option<String>,
    services: Option<Vec<String>>,
    warnings: Option<Vec<String>>,
    conventions: Option<Vec<String>>,
    note: Option<String>,
    intervention: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    alias: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Saved {
    alias: String,
    note: Note,
}

#[derive(Serialize, JsonSchema)]
pub struct Shown {
    alias: String,
    #[serde(flatten)]
    note: Option<Note>,
    hint: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct NoteList {
    notes: BTreeMap<String, Note>,
    count: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Removed {
    removed: bool,
    alias: String,
}

async fn revise(call: &Call, asked: Set) -> Result<Note> {
    let revise = |known: Option<Note>| {
        let Set { description, services, warnings, conventions, note, intervention, .. } = asked.clone();
        let known = known.unwrap_or_default();
        let at = now().to_string();
        let last = intervention.map(|summary| Intervention { at: at.clone(), summary });
        Ok(Note {
            description: description.or(known.description),
            services: services.or(known.services),
            warnings: warnings.or(known.warnings),
            conventions: conventions.or(known.conventions),
            note: note.or(known.note),
            last_intervention: last.or(known.last_intervention),
            updated_at: Some(at),
        })
    };
    call.app.store.edit_document(&asked.alias, revise).await
}

pub async fn record_intervention(call: &Call, alias: String, summary: String) -> Result<()> {
    revise(call, Set { alias, intervention: Some(summary), ..Set::default() }).await.map(drop)
}

/// A server that has left the inventory still has its note.
async fn subject(call: &Call, alias: String) -> Result<String> {
    match call.app.store.document::<Note>(&alias).await? {
        Some(_) if call.sees_server(&alias) => Ok(alias),
        _ => call.one_server("alias", &alias),
    }
}

pub async fn set(call: Arc<Call>, asked: Set) -> Result<Saved> {
    let alias = subject(&call, asked.alias.clone()).await?;
    Ok(Saved { note: revise(&call, Set { alias: alias.clone(), ..asked }).await?, alias })
}

pub async fn get(call: Arc<Call>, Named { alias }: Named) -> Result<Shown> {
    let alias = subject(&call, alias).await?;
    let note = call.app.store.document(&alias).await?;
    Ok(Shown { hint: note.is_none().then(|| call.say(&msg!("note-none"))), alias, note })
}

pub async fn list(call: Arc<Call>, _: Nothing) -> Result<NoteList> {
    let notes = call.app.store.documents().await?.into_iter().filter(|(alias, _)| call.sees_server(alias));
    let notes: BTreeMap<_, _> = notes.collect();
    Ok(NoteList { count: notes.len(), notes })
}

pub async fn remove(call: Arc<Call>, Named { alias }: Named) -> Result<Removed> {
    let alias = subject(&call, alias).await?;
    Ok(Removed { removed: call.app.store.remove_document::<Note>(&alias).await?, alias })
}
