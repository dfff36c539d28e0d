//! What `ansible.cfg` says about inventories and connections.

use std::path::{Path, PathBuf};

use super::Variables;
use crate::config::files::{self, TextFile, Watched};
use crate::error::{Result, fail};
use crate::model::server::Secret;
use crate::platform;

/// A section and a key, with the variable that overrides it.
const DEFAULTS: [(&str, &str, &str); 10] = [
    ("defaults", "remote_user", "ansible_user"),
    ("defaults", "remote_port", "ansible_port"),
    ("defaults", "private_key_file", "ansible_private_key_file"),
    ("defaults", "timeout", "ansible_timeout"),
    ("ssh_connection", "timeout", "ansible_timeout"),
    ("ssh_connection", "ssh_args", "ansible_ssh_args"),
    ("ssh_connection", "ssh_common_args", "ansible_ssh_common_args"),
    ("ssh_connection", "ssh_extra_args", "ansible_ssh_extra_args"),
    ("defaults", "transport", "ansible_connection"),
    ("privilege_escalation", "become_method", "ansible_become_method"),
];
/// As for `inventories/prod/hosts`.
const FOLDERS_ABOVE: usize = 3;

#[derive(Default)]
pub struct AnsibleCfg {
    /// Where Ansible would be run, so that relative paths start there.
    pub folder: Option<PathBuf>,
    pub inventories: Vec<PathBuf>,
    pub defaults: Variables,
    pub vault_password: Option<Secret>,
}

pub fn is_cfg(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "cfg")
}

/// The one that is listed, else the one that Ansible would use in the project of the first source.
fn find(sources: &[PathBuf], watched: &mut Watched) -> Option<(PathBuf, bool)> {
    let first = sources.first()?;
    if let Some(listed) = sources.iter().find(|source| is_cfg(source)) {
        return Some((listed.clone(), true));
    }
    // As Ansible does, it trusts none that anybody could have put there.
    let is_private =
        |folder: &&Path| folder.metadata().is_ok_and(|it| it.is_dir() && !platform::is_writable_by_all(&it));
    let in_project =
        first.ancestors().take(FOLDERS_ABOVE + 1).filter(is_private).map(|it| (it.join("ansible.cfg"), true));
    let named = std::env::var_os("ANSIBLE_CONFIG").map(|path| (path.into(), false));
    let usual = [files::home().join(".ansible.cfg"), "/etc/ansible/ansible.cfg".into()].map(|path| (path, false));
    named.into_iter().chain(in_project).chain(usual).find(|(path, _): &(PathBuf, bool)| {
        watched.add(path);
        path.is_file()
    })
}

impl AnsibleCfg {
    pub fn read(sources: &[PathBuf], watched: &mut Watched) -> Result<Self> {
        let Some((path, is_in_project)) = find(sources, watched) else { return Ok(Self::default()) };
        let file = watched.read(&path)?;
        let folder = path.parent().unwrap_or(&path);
        let mut cfg = Self { folder: is_in_project.then(|| folder.to_owned()), ..Self::default() };
        for (section, key, value) in entries(&file)? {
            let as_path = || files::resolve(&value, folder);
            match (section, key.as_str()) {
                ("defaults", "inventory") => {
                    cfg.inventories = value.split(',').map(|part| files::resolve(part.trim(), folder)).collect();
                }
                ("defaults", "vault_password_file") => {
                    watched.add(&as_path());
                    cfg.vault_password = Some(password_in(as_path(), folder));
                }
                place => {
                    let Some((.., name)) = DEFAULTS.iter().find(|(section, key, _)| (*section, *key) == place) else {
                        continue;
                    };
                    let value =
                        if key == "private_key_file" { as_path().to_string_lossy().into_owned() } else { value };
                    cfg.defaults.push(((*name).to_owned(), value.into()));
                }
            }
        }
        if is_cfg(&path) && sources.contains(&path) && cfg.inventories.is_empty() && sources.len() == 1 {
            return Err(fail!("bad_config-missing_key", key = "inventory").within(file.place(1)));
        }
        Ok(cfg)
    }
}

/// Ansible runs the file if it is a program.
fn password_in(path: PathBuf, folder: &Path) -> Secret {
    if platform::is_executable(&path) {
        Secret::Command { command: crate::shell::quote(&path.to_string_lossy()), folder: folder.to_owned() }
    } else {
        Secret::File(path)
    }
}

/// Each with its section and key. As for Python's configparser, an indented line continues the one before.
fn entries(file: &TextFile) -> Result<Vec<(&str, String, String)>> {
    let mut entries: Vec<(&str, String, String)> = Vec::new();
    let mut section = "";
    let mut key_indent = None;
    for (number, raw) in (1..).zip(file.text.lines().flat_map(|line| line.split('\r'))) {
        let line = raw.split(" ;").next().unwrap_or_default().trim();
        let indent = raw.len() - raw.trim_start().len();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        } else if let Some((.., value)) = entries.last_mut().filter(|_| key_indent.is_some_and(|key| indent > key)) {
            *value = format!("{value} {line}");
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (section, key_indent) = (name, None);
        } else {
            let (key, value) =
                line.split_once(['=', ':']).ok_or_else(|| fail!("bad_config-assignment").within(file.place(number)))?;
            let value = value.trim();
            let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
            entries.push((section, key.trim().to_lowercase(), unquoted.unwrap_or(value).to_owned()));
            key_indent = Some(indent);
        }
    }
    Ok(entries)
}
