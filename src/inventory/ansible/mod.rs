//! Ansible inventories: hosts, groups and the variables that say how to connect.

mod cfg;
pub mod command;
mod connection;
mod ini;
mod ranges;
mod templates;
mod vault;
mod yaml;

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::groups::Groups;
use super::{Entry, Origin};
use crate::config::Sources;
use crate::config::files::{TextFile, Watched};
use crate::config::servers::{Variables, check_alias};
use crate::error::{Error, Result, fail};
use crate::i18n::msg;
use cfg::AnsibleCfg;
use vault::{Vault, is_vaulted};

struct Host {
    file: Arc<Path>,
    line: Option<usize>,
    variables: Variables,
    problem: Option<Error>,
}

#[derive(Default)]
struct Reading {
    hosts: IndexMap<String, Host>,
    groups: Groups,
    group_variables: HashMap<String, Variables>,
    problems: Vec<Error>,
    /// What the hosts' lines have come to so far, with their ranges spelt out.
    expanded_bytes: usize,
}

const DEEPEST_FOLDER: usize = 8;
const OTHER_FOLDERS: [&str; 3] = ["host_vars", "group_vars", "vars_plugins"];
const OTHER_EXTENSIONS: [&str; 11] = ["pyc", "pyo", "swp", "bak", "rpm", "md", "txt", "rst", "orig", "cfg", "retry"];
const MOST_EXPANDED_BYTES: usize = 256 << 20;
/// About what a name or a variable takes beside its text.
const ITEM_BYTES: usize = 64;

impl Reading {
    /// `pattern` may hold ranges and a port.
    fn add_hosts(
        &mut self,
        pattern: &str,
        group: &str,
        variables: Result<Variables>,
        file: &Arc<Path>,
        line: Option<usize>,
    ) -> Result<()> {
        let too_large = || {
            fail!(
                "too_large-expansion",
                pattern = pattern,
                limit = crate::i18n::Value::Bytes(MOST_EXPANDED_BYTES as u64)
            )
        };
        let of_variables: usize = variables
            .iter()
            .flatten()
            .map(|(name, value)| {
                ITEM_BYTES + name.len() + value.as_str().map_or_else(|| value.to_string().len(), str::len)
            })
            .sum();
        let of_each = ITEM_BYTES + pattern.len() + group.len() + of_variables;
        let expansion = ranges::parse(pattern, self.hosts.len())?;
        if expansion.count.saturating_mul(of_each) > MOST_EXPANDED_BYTES - self.expanded_bytes {
            return Err(too_large());
        }
        self.expanded_bytes += expansion.count * of_each;
        let port = expansion.port;
        let names = expansion.names();
        for name in names {
            check_alias(&name)?;
            self.groups.add_member(group, &name);
            let new = || Host { file: file.clone(), line, variables: Vec::new(), problem: None };
            let host = self.hosts.entry(name).or_insert_with(new);
            host.variables.extend(port.map(|port| ("ansible_port".to_owned(), port.into())));
            match &variables {
                Ok(variables) => host.variables.extend_from_slice(variables),
                Err(error) => host.problem = Some(error.clone()),
            }
        }
        Ok(())
    }
}

/// The files of `host_vars` or `group_vars`, by host or group.
#[derive(Default)]
struct VariableFiles {
    variables: HashMap<String, Vec<Result<Arc<Variables>>>>,
    /// Without a password. They mostly hold an application's secrets, so their hosts stay usable, with a warning.
    vaulted: HashMap<String, Vec<PathBuf>>,
}

impl VariableFiles {
    fn read(&mut self, folder: &Path, vault: &Vault, watched: &mut Watched) {
        for path in sorted_children(folder, watched) {
            let stripped =
                if has_yaml_extension(&path) && path.is_file() { path.file_stem() } else { path.file_name() };
            let name = stripped.unwrap_or_default().to_string_lossy().into_owned();
            let found = self.variables.entry(name.clone()).or_default();
            let mut pending = vec![(path, 0)];
            while let Some((path, depth)) = pending.pop() {
                if path.is_dir() && depth < DEEPEST_FOLDER {
                    pending.extend(sorted_children(&path, watched).into_iter().rev().map(|child| (child, depth + 1)));
                } else if depth == 0 || path.extension().is_none() || has_yaml_extension(&path) {
                    match watched.read(&path) {
                        Ok(file) if is_vaulted(&file.text) && vault.has_password => {
                            let mut variables = vault.open_file(&file).and_then(|file| yaml::variables_file(&file));
                            vault.conceal(variables.as_deref_mut().unwrap_or_default());
                            found.push(variables.map(Arc::new));
                        }
                        Ok(file) if is_vaulted(&file.text) => self.vaulted.entry(name.clone()).or_default().push(path),
                        read => found.push(read.and_then(|file| yaml::variables_file(&file)).map(Arc::new)),
                    }
                }
            }
        }
    }

    fn of(&self, name: &str) -> &[Result<Arc<Variables>>] {
        self.variables.get(name).map_or(&[], Vec::as_slice)
    }
}

fn has_yaml_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| ["yml", "yaml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

fn sorted_children(folder: &Path, watched: &mut Watched) -> Vec<PathBuf> {
    watched.add(folder);
    let visible = |entry: &std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        !name.starts_with('.') && !name.ends_with('~')
    };
    let mut paths: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().filter(visible).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// A folder stands for the files in it and below it, but for those that Ansible passes over.
fn inventory_files(source: &Path, depth: usize, watched: &mut Watched) -> Vec<PathBuf> {
    if !source.is_dir() || depth == DEEPEST_FOLDER {
        return vec![source.to_owned()];
    }
    let is_among = |part: Option<&OsStr>, names: &[&str]| part.is_some_and(|part| names.iter().any(|it| part == *it));
    let is_inventory =
        |path: &PathBuf| !is_among(path.file_name(), &OTHER_FOLDERS) && !is_among(path.extension(), &OTHER_EXTENSIONS);
    let children = sorted_children(source, watched);
    children.into_iter().filter(is_inventory).flat_map(|child| inventory_files(&child, depth + 1, watched)).collect()
}

fn read_file(file: &TextFile, reading: &mut Reading) -> Result<()> {
    let path = &file.path;
    match file.text.trim_start() {
        _ if has_yaml_extension(path) || (path.extension().is_none() && yaml::is_inventory(file)) => {
            yaml::read(file, reading)
        }
        text if text.starts_with("#!/") || path.extension().is_some_and(|end| end == "toml") => {
            Err(fail!("bad_config-inventory_kind", path = path))
        }
        _ => ini::read(file, reading),
    }
}

fn read_vaulted_file(file: &TextFile, vault: &Vault, reading: &mut Reading) -> Result<()> {
    let of_hosts: Vec<_> = reading.hosts.values().map(|host| host.variables.len()).collect();
    let of_groups: HashMap<_, _> =
        reading.group_variables.iter().map(|(name, all)| (name.clone(), all.len())).collect();
    let outcome = read_file(&vault.open_file(file)?, reading);
    for (number, host) in reading.hosts.values_mut().enumerate() {
        vault.conceal(&mut host.variables[of_hosts.get(number).copied().unwrap_or(0)..]);
    }
    for (name, variables) in &mut reading.group_variables {
        vault.conceal(&mut variables[of_groups.get(name).copied().unwrap_or(0)..]);
    }
    outcome
}

pub fn read(
    sources: &Sources,
    listing: Option<command::Listing>,
    merged: &mut Groups,
    problems: &mut Vec<Error>,
    watched: &mut Watched,
) -> Vec<(String, Entry)> {
    let mut reading = Reading::default();
    let mut host_files = VariableFiles::default();
    let mut group_files = VariableFiles::default();
    let mut folders = HashSet::new();
    // What it would have said is unknown, so no host may be reached without it.
    let (cfg, broken_cfg) = match AnsibleCfg::read(&sources.ansible, watched) {
        Ok(cfg) => (cfg, None),
        Err(error) => (AnsibleCfg::default(), Some(error)),
    };
    problems.extend(broken_cfg.clone());
    let vault = Vault::new(sources.vault_password.clone().or(cfg.vault_password.clone()));
    let mut paths = Vec::new();
    for source in &sources.ansible {
        paths.extend(if cfg::is_cfg(source) { &cfg.inventories[..] } else { std::slice::from_ref(source) });
    }
    for source in paths {
        for path in inventory_files(source, 0, watched) {
            let outcome = watched.read(&path).and_then(|file| match is_vaulted(&file.text) {
                true => read_vaulted_file(&file, &vault, &mut reading),
                false => read_file(&file, &mut reading),
            });
            reading.problems.extend(outcome.err());
        }
        let folder = if source.is_dir() { Some(source.as_path()) } else { source.parent() };
        if let Some(folder) = folder.filter(|folder| folders.insert(folder.to_path_buf())) {
            host_files.read(&folder.join("host_vars"), &vault, watched);
            group_files.read(&folder.join("group_vars"), &vault, watched);
        }
    }
    if let Some(listing) = listing {
        listing.read(&mut reading);
    }
    problems.append(&mut reading.problems);
    let in_files = host_files
        .variables
        .values()
        .chain(group_files.variables.values())
        .flatten()
        .flatten()
        .map(|variables| &**variables);
    let inline = reading.hosts.values().map(|host| &host.variables).chain(reading.group_variables.values());
    problems.extend(connection::near_misses(inline.chain(in_files).flatten().map(|(name, _)| name.as_str())));

    let depths = reading.groups.depths(problems);
    let members = reading.groups.flatten();
    let priority = |group: &String| {
        let variables = reading.group_variables.get(group).into_iter().flatten();
        variables
            .rev()
            .find(|(name, _)| name == "ansible_group_priority")
            .and_then(|(_, value)| value.as_str()?.parse().ok())
            .unwrap_or(1_i64)
    };
    let mut ordered: Vec<_> = members.keys().filter(|group| *group != "all").collect();
    ordered.sort_by_key(|group| (depths.get(*group), priority(group), *group));
    let mut groups_of = HashMap::<&str, Vec<&str>>::with_capacity(reading.hosts.len());
    for group in ordered {
        if group != "ungrouped" {
            merged.declare(group);
        }
        for host in members.get(group).into_iter().flatten() {
            groups_of.entry(host).or_insert_with(|| vec!["all"]).push(group);
            if group != "ungrouped" {
                merged.add_member(group, host);
            }
        }
    }
    let group_variables: HashMap<_, _> = reading
        .group_variables
        .iter()
        .map(|(group, variables)| (group.as_str(), Arc::new(variables.clone())))
        .collect();
    let entry = |(name, host): (String, Host)| {
        let own_variables = Arc::new(host.variables);
        let groups = groups_of.get(name.as_str()).map_or(&["all"][..], Vec::as_slice);
        // Ansible's order, from the weakest to the strongest.
        let layers = (groups.iter().filter_map(|group| group_variables.get(*group)).map(Ok))
            .chain(groups.iter().flat_map(|group| group_files.of(group)).map(Result::as_ref))
            .chain([host.problem.as_ref().or(broken_cfg.as_ref()).map_or(Ok(&own_variables), Err)])
            .chain(host_files.of(&name).iter().map(Result::as_ref));
        let settings = connection::settings(&name, layers, &host.file, &cfg, &vault)
            .map_err(|error| error.within(msg!("place-server", alias = &name)));
        let vaulted =
            groups.iter().filter_map(|group| group_files.vaulted.get(*group)).chain(host_files.vaulted.get(&name));
        let settings = settings.map(|mut settings| {
            settings.warnings.extend(vaulted.flatten().map(|path| msg!("warning-vault_unread", path = path)));
            settings
        });
        (name, Entry { origin: Origin::Ansible, file: host.file, line: host.line, settings })
    };
    reading.hosts.into_iter().map(entry).collect()
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn fuzz(input: &[u8]) {
    // Most of the space is taken, so that the limit is often met and no run is slow.
    let mut reading = Reading { expanded_bytes: MOST_EXPANDED_BYTES - (256 << 10), ..Reading::default() };
    drop(ini::read(&crate::config::files::TextFile::of(Path::new("hosts"), input), &mut reading));
    assert!(reading.hosts.keys().all(|alias| check_alias(alias).is_ok()));
    reading.groups.depths(&mut reading.problems);
    for members in reading.groups.flatten().values() {
        assert!(members.iter().all(|alias| reading.hosts.contains_key(alias)));
    }
}
