//! Ansible's connection variables, as a server's settings.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::cfg::AnsibleCfg;
use super::vault::{Vault, is_vaulted};
use super::{Variables, templates};
use crate::config::servers::{Settings, is_host_name};
use crate::config::{files, parse_duration};
use crate::error::{Error, Result, fail};
use crate::i18n::msg;
use crate::model::server::Secret;

// Of several spellings, the one that Ansible prefers comes first.
const HOST: &[&str] = &["ansible_ssh_host", "ansible_host"];
const PORT: &[&str] = &["ansible_ssh_port", "ansible_port"];
const USER: &[&str] = &["ansible_ssh_user", "ansible_user"];
const KEY: &[&str] = &["ansible_ssh_private_key_file", "ansible_private_key_file"];
const PASSWORD: &[&str] = &["ansible_ssh_password", "ansible_ssh_pass", "ansible_password"];
const SUDO_PASSWORD: &[&str] =
    &["ansible_become_pass", "ansible_become_password", "ansible_sudo_pass", "ansible_su_pass", "ansible_doas_pass"];
const BECOME: &[&str] = &["ansible_become_method"];
const TIMEOUT: &[&str] = &["ansible_ssh_timeout", "ansible_timeout"];
const CONNECTION: &[&str] = &["ansible_connection"];
/// These add up.
const SSH_ARGUMENTS: &[&str] = &["ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"];

/// Ansible ignores these as Convoi does, so a login would quietly use another account or address.
pub fn near_misses<'a>(names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = Error> {
    let known = [HOST, PORT, USER, KEY, PASSWORD, SUDO_PASSWORD, BECOME, TIMEOUT, CONNECTION, SSH_ARGUMENTS].concat();
    let meant = |name: &'a str| {
        let meant = known.iter().find(|known| name.trim().eq_ignore_ascii_case(known))?;
        (*meant != name).then_some((name, *meant))
    };
    let misses: BTreeMap<_, _> = names.filter_map(meant).collect();
    misses
        .into_iter()
        .map(|(name, meant)| fail!("bad_config-near_miss", name = name.escape_default().to_string(), meant = meant))
}

/// The daemon does not run in the folder that the path was written for.
fn resolve_config_path(arguments: &mut [String], folder: &Path) {
    if let Some(at) = arguments.iter().rposition(|word| word == "-F")
        && let Some(path) = arguments.get_mut(at + 1).filter(|path| *path != "none")
    {
        *path = files::resolve(path, folder).to_string_lossy().into_owned();
    }
}

pub fn settings<'a>(
    alias: &str,
    layers: impl Iterator<Item = Result<&'a Arc<Variables>, &'a Error>>,
    inventory: &Path,
    cfg: &AnsibleCfg,
    vault: &Vault,
) -> Result<Box<Settings>> {
    let layers = layers.collect::<Result<Vec<_>, _>>().map_err(Error::clone)?;
    let folder = inventory.parent().unwrap_or(inventory);
    let strongest = |name: &str| {
        cfg.defaults.iter().chain(layers.iter().flat_map(|layer| layer.iter())).rfind(|(key, _)| key == name)
    };
    let text_of = |(name, value): &(String, Value)| match value {
        Value::String(text) if is_vaulted(text) => {
            vault.open(text).map_err(|error| error.within(msg!("place-variable", name = name)))
        }
        Value::String(text) => Ok(text.clone()),
        other => Ok(other.to_string()),
    };
    let get = |names: &[&str]| {
        let Some(variable) = names.iter().find_map(|name| strongest(name)) else { return Ok(None) };
        let mut failure = fail!("bad_config-templated", name = &variable.0);
        let lookup = |name: &str| match name {
            "inventory_hostname" => Some(alias.to_owned()),
            "inventory_hostname_short" => alias.split('.').next().map(str::to_owned),
            "inventory_dir" => folder.to_str().map(str::to_owned),
            _ => text_of(strongest(name)?).map_err(|error| failure = error).ok(),
        };
        let filled = templates::fill(&text_of(variable)?, lookup).map(String::from);
        filled.map(Some).ok_or(failure)
    };
    // Ansible takes relative paths from where it is run, which is where its ansible.cfg is.
    let working_folder = cfg.folder.as_deref().unwrap_or(folder);
    let wrong = |key: &str, expected| fail!("bad_config-value", key = key, expected = expected);
    let connection = get(CONNECTION)?.unwrap_or("ssh".into());
    if !["ssh", "smart", "paramiko", "paramiko_ssh"].contains(&connection.trim_start_matches("ansible.builtin.")) {
        return Err(fail!("bad_config-connection", connection = &*connection));
    }
    let host = get(HOST)?;
    if host.as_ref().is_some_and(|host| !is_host_name(host)) {
        return Err(wrong("ansible_host", msg!("expected-host")));
    }
    let port = |port: String| {
        port.trim().parse().ok().filter(|port| *port > 0).ok_or_else(|| wrong("ansible_port", msg!("expected-port")))
    };
    let timeout =
        |text: String| parse_duration(&text).ok_or_else(|| wrong("ansible_ssh_timeout", msg!("expected-duration")));
    let mut ssh_arguments = Vec::new();
    for name in SSH_ARGUMENTS {
        ssh_arguments
            .extend(shlex::split(&get(&[name])?.unwrap_or_default()).ok_or_else(|| fail!("bad_config-quote"))?);
    }
    resolve_config_path(&mut ssh_arguments, working_folder);
    // A sudo password is needed by sudo alone, so an unreadable one is an error only there.
    let mut sudo_password = match get(SUDO_PASSWORD) {
        Ok(password) => password.map(Secret::Text),
        Err(error) => Some(Secret::Unusable(error)),
    };
    let method = get(BECOME)?;
    let escalation = method.as_ref().and_then(|name| name.rsplit('.').next()?.parse().ok());
    if let Some(method) = method.filter(|_| escalation.is_none()) {
        sudo_password = Some(Secret::Unusable(fail!("bad_config-become", method = method)));
    }
    Ok(Box::new(Settings {
        r#become: escalation,
        host,
        port: get(PORT)?.map(port).transpose()?,
        user: get(USER)?.filter(|user| !user.is_empty()),
        key: get(KEY)?.map(|key| vec![files::resolve(&key, working_folder)]),
        password: get(PASSWORD)?.map(Secret::Text),
        connect_timeout: get(TIMEOUT)?.map(timeout).transpose()?,
        sudo_password,
        ssh_arguments,
        vars: layers.iter().rev().filter(|layer| !layer.is_empty()).map(|layer| Arc::clone(layer)).collect(),
        ..Settings::default()
    }))
}
