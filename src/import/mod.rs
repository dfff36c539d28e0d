//! Bringing in the data folder of mcp-sftp-orchestrator. That folder is never written, and nothing of ours is replaced.

mod jobs;
mod servers;
mod snapshots;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::app::App;
use crate::error::{Error, Result, fail};
use crate::i18n::{Message, msg};
use crate::inventory::Inventory;
use crate::inventory::records::parse_json;
use crate::model::documents::{
    Api, Document, ImportMark, Journal, Note, PastCall, Project, Tunnel, TunnelPort, TunnelRoute,
};
use crate::model::schedule::Owner;
use crate::sync::wait;

#[derive(Default)]
pub struct Imported {
    pub servers: Vec<String>,
    pub groups: Vec<String>,
    /// Of each kind, how many are now here, whether from this run or an earlier one.
    pub counts: BTreeMap<&'static str, usize>,
    pub skipped: Vec<Error>,
    pub warnings: Vec<Message>,
}

/// It blocks.
pub struct Import<'a> {
    folder: &'a Path,
    app: &'a App,
    imported: Imported,
    has_found_a_file: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkSessions {
    active: BTreeMap<String, Value>,
    history: Vec<Value>,
}

#[derive(Deserialize)]
struct OldTunnel {
    #[serde(flatten)]
    route: TunnelRoute,
    created_at: String,
}

fn typed<T: DeserializeOwned>(value: Value) -> Result<T> {
    // The parser's sentence quotes a string of the wrong type, which may be a secret.
    let cause = |cause: serde_json::Error| cause.to_string().split('"').step_by(2).collect::<Vec<_>>().join("…");
    serde_json::from_value(value).map_err(|error| fail!("bad_record", cause = cause(error)))
}

impl Import<'_> {
    /// A file that is missing holds nothing, and one that cannot be read is reported.
    fn read<T: DeserializeOwned + Default>(&mut self, file: &str) -> T {
        let path = self.folder.join(file);
        self.has_found_a_file |= path.exists();
        let read = if path.exists() { parse_json(&path) } else { Ok(T::default()) };
        read.map_err(|error| self.imported.skipped.push(error)).unwrap_or_default()
    }

    fn tally(&mut self, kind: &'static str, name: &str, outcome: Result<()>) {
        match outcome {
            Ok(()) => *self.imported.counts.entry(kind).or_default() += 1,
            Err(error) => self.imported.skipped.push(error.within(msg!("place-record", kind = kind, name = name))),
        }
    }

    fn add<T: Document + Clone + PartialEq>(&mut self, kind: &'static str, name: &str, document: Result<T>) {
        let store = &self.app.store;
        let mark = format!("{kind} {name}");
        let opens_a_port = kind.starts_with("tunnel");
        // What the operator has closed since the last import stays closed.
        if wait(store.document::<ImportMark>(&mark)).is_ok_and(|it| it.is_some())
            && matches!(wait(store.document::<T>(name)), Ok(None))
        {
            return self.imported.warnings.push(msg!("warning-import_closed", name = name));
        }
        let add = |document: T| {
            wait(self.app.store.edit_document(name, |known| match known {
                Some(known) if known != document => Err(fail!("exists-record")),
                _ => Ok(document.clone()),
            }))
        };
        let outcome = crate::model::room::check_name("name", name).and(document).and_then(add);
        let marked =
            outcome.and_then(|_| if opens_a_port { wait(store.put_document(&mark, ImportMark {})) } else { Ok(()) });
        self.tally(kind, name, marked);
    }

    fn named<T: Document + Clone + PartialEq>(
        &mut self,
        kind: &'static str,
        file: &str,
        read: impl Fn(Value) -> Result<T>,
    ) {
        for (name, fields) in self.read::<BTreeMap<String, Value>>(file) {
            self.add(kind, &name, read(fields));
        }
    }

    fn documents(&mut self, check_api: fn(&Api) -> Result<()>) {
        self.named("notes", "server_notes.json", typed::<Note>);
        self.named("apis", "apis.json", |fields| typed(fields).and_then(|api| check_api(&api).map(|()| api)));
        self.named("projects", "projects.json", typed::<Project>);
        let WorkSessions { active, history } = self.read("work_sessions.json");
        for fields in active.into_values().chain(history) {
            let id = fields["id"].as_str().unwrap_or_default().to_owned();
            self.add("journals", &id, typed::<Journal>(fields));
        }
        for port in self.read::<Vec<Value>>("tunnel_allowlist.json") {
            self.add("tunnel_ports", &port.to_string(), typed::<u16>(port).map(|_| TunnelPort {}));
        }
        let node = self.app.node_name().map(str::to_owned);
        self.named("tunnels", "tunnels.json", |fields| {
            let OldTunnel { route, created_at } = typed(fields)?;
            let owner = Owner { is_operator: true, node: node.clone(), ..Owner::default() };
            Ok(Tunnel { route, created_at, owner, agent: None })
        });
    }

    /// The lines whose jobs are gone.
    fn history(&mut self, jobs: &[String]) {
        for fields in self.read::<Vec<Value>>("history.json") {
            let [id, at] = ["jobId", "timestamp"].map(|name| fields[name].as_str().unwrap_or_default().to_owned());
            if !jobs.contains(&id) {
                self.add("history", &format!("{at} {id}"), typed::<PastCall>(fields));
            }
        }
    }
}

pub fn import(
    folder: PathBuf,
    app: &App,
    inventory: &Inventory,
    check_api: fn(&Api) -> Result<()>,
) -> Result<Imported> {
    let mut import = Import { folder: &folder, app, imported: Imported::default(), has_found_a_file: false };
    import.records(inventory)?;
    import.documents(check_api);
    let jobs = import.jobs();
    import.history(&jobs);
    import.snapshots();
    if import.has_found_a_file { Ok(import.imported) } else { Err(fail!("not_found-import", path = folder)) }
}
