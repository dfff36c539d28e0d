//! Reading the servers and groups of mcp-sftp-orchestrator. Its folder is never written.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::records::{Record, Records, parse_json};
use super::{Inventory, Origin};
use crate::config::files;
use crate::error::{Error, Result, fail};
use crate::i18n::msg;

#[derive(Default)]
pub struct Imported {
    pub servers: Vec<String>,
    pub groups: Vec<String>,
    pub skipped: Vec<Error>,
}

pub fn import(folder: &Path, inventory: &Inventory, records: &Path) -> Result<Imported> {
    let servers: BTreeMap<String, Value> = parse_json(&folder.join("servers.json"))?;
    let groups_file = folder.join("server_groups.json");
    let groups: BTreeMap<String, Vec<String>> =
        if groups_file.exists() { parse_json(&groups_file)? } else { BTreeMap::new() };
    Records::edit(records, |records| {
        let mut imported = Imported::default();
        for (alias, fields) in servers {
            let taken = |record: &Record| match inventory.entries.get(&alias) {
                Some(entry) if entry.origin != Origin::Record || records.servers.get(&alias) != Some(record) => {
                    Err(fail!("exists-alias", alias = &alias, path = &*entry.file))
                }
                _ => record.check(&alias),
            };
            match record(&fields, folder).and_then(|record| taken(&record).map(|()| record)) {
                Ok(record) => {
                    records.servers.insert(alias.clone(), record);
                    imported.servers.push(alias);
                }
                Err(error) => imported.skipped.push(error.within(msg!("place-server", alias = alias))),
            }
        }
        for (name, members) in groups {
            if inventory.groups.contains_key(&name) && records.groups.get(&name) != Some(&members) {
                imported.skipped.push(fail!("exists-group", name = name));
            } else {
                records.groups.insert(name.clone(), members);
                imported.groups.push(name);
            }
        }
        Ok(imported)
    })
}

fn record(fields: &Value, folder: &Path) -> Result<Record> {
    let text = |name: &str| match &fields[name] {
        Value::Null => None,
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    };
    let required =
        |name| text(name).ok_or_else(|| fail!("bad_config-value", key = name, expected = msg!("expected-string")));
    let port = |port: String| {
        port.trim().parse().map_err(|_| fail!("bad_config-value", key = "port", expected = msg!("expected-port")))
    };
    Ok(Record {
        host: required("host")?.trim().to_owned(),
        user: required("user")?,
        port: text("port").map(port).transpose()?,
        key_path: text("keyPath").map(|path| files::resolve(&path, folder)),
        password: text("password"),
        readonly: text("readonly").is_some_and(|value| value != "false"),
    })
}
