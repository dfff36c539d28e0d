//! Ansible's connection variables, as a server's settings.

use std::path::Path;
use std::sync::Arc;

use super::Variables;
use crate::config::servers::{Settings, is_host_name};
use crate::config::{files, parse_duration};
use crate::error::{Error, Result, fail};
use crate::i18n::msg;
use crate::model::server::Secret;

pub fn settings<'a>(
    layers: impl Iterator<Item = Result<&'a Arc<Variables>, &'a Error>>,
    inventory: &Path,
) -> Result<Box<Settings>> {
    let layers = layers.collect::<Result<Vec<_>, _>>().map_err(Error::clone)?;
    // Of several spellings, the one that Ansible prefers comes first.
    let get = |names: &[&str]| {
        let strongest = |name: &&str| layers.iter().flat_map(|layer| layer.iter()).rfind(|(key, _)| key == name);
        match names.iter().find_map(strongest).map(|(name, value)| (name, value.as_str().unwrap_or_default())) {
            Some((name, value)) if value.contains("{{") || value.contains("{%") => {
                Err(fail!("bad_config-templated", name = name))
            }
            Some((name, value)) if value.trim_start().starts_with("$ANSIBLE_VAULT") => {
                Err(fail!("bad_config-vaulted", name = name))
            }
            found => Ok(found.map(|(_, value)| value)),
        }
    };
    let wrong = |key: &str, expected| fail!("bad_config-value", key = key, expected = expected);
    let connection = get(&["ansible_connection"])?.unwrap_or("ssh");
    if !["ssh", "smart", "paramiko", "paramiko_ssh"].contains(&connection.trim_start_matches("ansible.builtin.")) {
        return Err(fail!("bad_config-connection", connection = connection));
    }
    let host = get(&["ansible_ssh_host", "ansible_host"])?;
    if host.is_some_and(|host| !is_host_name(host)) {
        return Err(wrong("ansible_host", msg!("expected-host")));
    }
    let port = |port: &str| {
        port.trim().parse().ok().filter(|port| *port > 0).ok_or_else(|| wrong("ansible_port", msg!("expected-port")))
    };
    let timeout = |text| parse_duration(text).ok_or_else(|| wrong("ansible_ssh_timeout", msg!("expected-duration")));
    let secret = |text: &str| Secret::Text(text.to_owned());
    let mut ssh_arguments = Vec::new();
    for name in ["ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"] {
        ssh_arguments.extend(shlex::split(get(&[name])?.unwrap_or_default()).ok_or_else(|| fail!("bad_config-quote"))?);
    }
    // A sudo password is needed by sudo alone, so an unreadable one is an error only there.
    let sudo_password = match get(&["ansible_become_pass", "ansible_become_password", "ansible_sudo_pass"]) {
        Ok(password) => password.map(secret),
        Err(error) => Some(Secret::Unusable(error)),
    };
    let folder = inventory.parent().unwrap_or(inventory);
    Ok(Box::new(Settings {
        host: host.map(str::to_owned),
        port: get(&["ansible_ssh_port", "ansible_port"])?.map(port).transpose()?,
        user: get(&["ansible_ssh_user", "ansible_user"])?.filter(|user| !user.is_empty()).map(str::to_owned),
        key: get(&["ansible_ssh_private_key_file", "ansible_private_key_file"])?
            .map(|key| vec![files::resolve(key, folder)]),
        password: get(&["ansible_ssh_password", "ansible_ssh_pass", "ansible_password"])?.map(secret),
        connect_timeout: get(&["ansible_ssh_timeout", "ansible_timeout"])?.map(timeout).transpose()?,
        sudo_password,
        ssh_arguments,
        vars: layers.iter().rev().filter(|layer| !layer.is_empty()).map(|layer| Arc::clone(layer)).collect(),
        ..Settings::default()
    }))
}
