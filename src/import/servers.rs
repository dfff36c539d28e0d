//! Servers, groups and deny patterns.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::Import;
use crate::config::files;
use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::inventory::records::{Blocked, Record, Records};
use crate::inventory::{Inventory, Origin};
use crate::policy::CommandPattern;

/// Those of its defaults that span several commands. Nobody chose them, so their loss is a warning and no failure.
const UNCHOSEN: [&str; 7] = [
    ":(){:|:&};:",
    "> /dev/sda",
    "wget -O- http://* | sh",
    "curl http://* | sh",
    "eval $(curl",
    "eval $(wget",
    "git clone http://* | sh",
];

#[derive(Default, Deserialize)]
struct Policies {
    command_blocklist: Vec<String>,
}

impl Import<'_> {
    pub(super) fn records(&mut self, inventory: &Inventory) -> Result<()> {
        let (servers, groups): (BTreeMap<_, Value>, BTreeMap<_, _>) =
            (self.read("servers.json"), self.read("server_groups.json"));
        let Policies { command_blocklist } = self.read("policies.json");
        self.app.edit_records(|records| {
            for (alias, fields) in servers {
                self.server(inventory, records, alias, &fields);
            }
            for (name, members) in groups {
                self.group(inventory, records, name, members);
            }
            self.patterns(&mut records.blocklist, command_blocklist);
            Ok(())
        })
    }

    fn server(&mut self, inventory: &Inventory, records: &mut Records, alias: String, fields: &Value) {
        let taken = |record: &Record| match inventory.entries.get(&alias) {
            Some(entry) if entry.origin != Origin::Record || records.servers.get(&alias) != Some(record) => {
                Err(fail!("exists-alias", alias = &alias, path = &*entry.file))
            }
            _ => record.check(&alias),
        };
        match record(fields, self.folder).and_then(|record| taken(&record).map(|()| record)) {
            Ok(record) => {
                records.servers.insert(alias.clone(), record);
                self.imported.servers.push(alias);
            }
            Err(error) => self.imported.skipped.push(error.within(msg!("place-server", alias = alias))),
        }
    }

    fn group(&mut self, inventory: &Inventory, records: &mut Records, name: String, members: Value) {
        let members: Vec<String> = match super::typed(members) {
            Ok(members) => members,
            Err(error) => return self.tally("groups", &name, Err(error)),
        };
        if inventory.groups.contains_key(&name) && records.groups.get(&name) != Some(&members) {
            self.imported.skipped.push(fail!("exists-group", name = name));
        } else {
            records.groups.insert(name.clone(), members);
            self.imported.groups.push(name);
        }
    }

    fn patterns(&mut self, blocklist: &mut Vec<Blocked>, patterns: Vec<String>) {
        let (unchosen, patterns): (Vec<_>, Vec<_>) =
            patterns.into_iter().partition(|it| UNCHOSEN.contains(&it.as_str()));
        self.imported
            .warnings
            .extend((!unchosen.is_empty()).then(|| msg!("warning-import_defaults", patterns = unchosen)));
        self.imported.warnings.extend((!patterns.is_empty()).then(|| msg!("warning-import_patterns")));
        for pattern in patterns {
            let outcome = match pattern.contains(['|', ';', '&', '<', '>', '(', '`']) {
                true => Err(fail!("bad_argument-rule", pattern = &pattern)),
                false => CommandPattern::new(&pattern).map(drop),
            };
            if outcome.is_ok() {
                blocklist.retain(|known| known.pattern != pattern);
                blocklist.push(Blocked { pattern: pattern.clone(), by_agent: false });
            }
            self.tally("deny_patterns", &pattern, outcome);
        }
    }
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
