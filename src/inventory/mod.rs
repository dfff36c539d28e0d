//! Every server that the operator's files and the agents' records name, merged.

mod ansible;
mod groups;
mod protected;
pub mod records;
mod resolve;
mod rule_profiles;
mod rules_digest;
mod secrets;
mod select;
pub mod setup;
mod ssh_config;
mod ssh_options;
mod subscriptions;
mod variables;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

pub use select::Selection;

use crate::config::files::Watched;
use crate::config::servers::Settings;
use crate::config::{Config, Declared};
use crate::error::{Error, Result, fail, nearest};
use crate::i18n::{Message, msg};
use crate::model::server::Server;
use crate::policy::{CommandPattern, Rule, Rules};
use groups::Groups;
use records::Records;

/// In order of precedence: the first source to name an alias defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Config,
    Ansible,
    SshConfig,
    Record,
}

pub struct Entry {
    pub origin: Origin,
    pub file: Arc<Path>,
    pub line: Option<usize>,
    pub settings: Result<Box<Settings>>,
}

#[derive(Default)]
pub struct Inventory {
    pub entries: BTreeMap<String, Entry>,
    /// The members of each group, those of its children included.
    pub groups: BTreeMap<String, BTreeSet<String>>,
    /// The groups that only the agents' records define.
    record_groups: BTreeSet<String>,
    /// What is wrong apart from single servers, which carry their own error.
    pub problems: Vec<Error>,
    /// The warning that `[inventory] command` has failed.
    pub staleness: Option<Message>,
    pub closed: protected::ProtectedPaths,
    /// The deny patterns among the records.
    pub blocklist: Rules,
    ssh: crate::config::Ssh,
    ssh_config: PathBuf,
    resolved: Mutex<HashMap<String, Arc<OnceCell<Arc<Server>>>>>,
}

impl Inventory {
    pub fn load(
        config: &Config,
        declared: Declared,
        config_file: &Path,
        records: &Path,
        watched: &mut Watched,
    ) -> Self {
        let ssh_config = config.ssh.config.clone().unwrap_or_else(ssh_config::default_path);
        let mut inventory = Self { ssh: config.ssh.clone(), ssh_config, ..Self::default() };
        let mut groups = Groups::default();
        let file: Arc<Path> = config_file.into();
        for (alias, line, table) in declared.servers {
            for group in table.iter().flat_map(|table| &table.groups) {
                groups.add_member(group, &alias);
            }
            let settings = table.map(|table| Box::new(table.settings));
            inventory
                .entries
                .insert(alias, Entry { origin: Origin::Config, file: file.clone(), line: Some(line), settings });
        }
        let listing = ansible::command::answer(&config.inventory, config_file, records, &mut inventory, watched);
        for (alias, entry) in ansible::read(&config.inventory, listing, &mut groups, &mut inventory.problems, watched) {
            inventory.entries.entry(alias).or_insert(entry);
        }
        let named = config.ssh.config.is_some();
        let Self { ssh_config, problems, closed, .. } = &mut inventory;
        for (alias, entry) in ssh_config::aliases(ssh_config, named, problems, watched, closed) {
            inventory.entries.entry(alias).or_insert(entry);
        }
        for (name, (line, table)) in &declared.groups {
            groups.declare(name);
            let place = || msg!("place-line", path = config_file, line = *line);
            for alias in &table.servers {
                groups.add_member(name, alias);
                if !inventory.entries.contains_key(alias) {
                    let missing = inventory.unknown(alias).within(place());
                    inventory.problems.push(missing);
                }
            }
            for child in &table.children {
                if !declared.groups.contains_key(child) && !groups.contains(child) {
                    let nearest = nearest(child, declared.groups.keys().map(String::as_str), 3);
                    inventory.problems.push(fail!("unknown_group", name = child, nearest = nearest).within(place()));
                }
                groups.add_child(name, child);
            }
        }
        let depths = groups.depths(&mut inventory.problems);
        inventory.groups = groups.flatten();

        let mut inherited: Vec<_> = declared.groups.iter().collect();
        inherited.sort_by_key(|(name, _)| std::cmp::Reverse((depths.get(*name), *name)));
        for (name, (_, table)) in inherited {
            for alias in inventory.groups.get(name).into_iter().flatten() {
                if let Some(Entry { settings: Ok(settings), .. }) = inventory.entries.get_mut(alias) {
                    settings.inherit(&table.settings);
                }
            }
        }
        let defaults = &declared.defaults.settings;
        for entry in inventory.entries.values_mut() {
            match &mut entry.settings {
                Ok(settings) if entry.origin == Origin::Config => settings.inherit(defaults),
                Ok(settings) => settings.vars.extend(defaults.vars.iter().cloned()),
                Err(_) => {}
            }
        }
        // Last, so that a record inherits none of the operator's secrets.
        watched.add(records);
        match Records::read(records) {
            Ok(read) => inventory.add_records(read, records.into()),
            Err(error) => inventory.problems.push(error),
        }
        inventory.close(config, watched);
        inventory
    }

    fn add_records(&mut self, records: Records, file: Arc<Path>) {
        for (alias, record) in records.servers {
            let entry = Entry {
                origin: Origin::Record,
                file: file.clone(),
                line: None,
                settings: Ok(Box::new(record.settings())),
            };
            self.entries.entry(alias).or_insert(entry);
        }
        let rule = |blocked: records::Blocked| {
            Some(Rule {
                pattern: CommandPattern::new(&blocked.pattern).ok()?,
                text: blocked.pattern,
                place: msg!("place-blocklist"),
            })
        };
        self.blocklist.commands.deny = records.blocklist.into_iter().filter_map(rule).collect();
        for (name, members) in records.groups {
            if !self.groups.contains_key(&name) {
                self.record_groups.insert(name.clone());
                self.groups.insert(name, members.into_iter().collect());
            }
        }
    }

    pub fn unknown(&self, alias: &str) -> Error {
        if self.entries.is_empty() {
            return fail!("unknown_alias-empty", alias = alias);
        }
        fail!("unknown_alias", alias = alias, nearest = nearest(alias, self.entries.keys().map(String::as_str), 3))
    }

    pub fn groups_of(&self, alias: &str) -> Vec<String> {
        self.groups.iter().filter(|(_, members)| members.contains(alias)).map(|(name, _)| name.clone()).collect()
    }

    /// Whether an agent could have chosen its address.
    pub fn is_record(&self, alias: &str) -> bool {
        self.entries.get(alias).is_some_and(|entry| entry.origin == Origin::Record)
    }

    pub fn is_readonly(&self, alias: &str) -> bool {
        matches!(self.entries.get(alias), Some(Entry { settings: Ok(settings), .. }) if settings.readonly == Some(true))
    }

    pub fn encoding_of(&self, alias: &str) -> &'static encoding_rs::Encoding {
        self.entries.get(alias).and_then(|entry| entry.settings.as_ref().ok()?.encoding).unwrap_or(encoding_rs::UTF_8)
    }

    pub fn all_problems(&self) -> impl Iterator<Item = &Error> {
        self.problems.iter().chain(self.entries.values().filter_map(|entry| entry.settings.as_ref().err()))
    }
}

#[cfg(any(test, feature = "fuzzing"))]
pub use ansible::fuzz;
