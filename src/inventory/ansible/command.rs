//! A dynamic inventory: a program that prints what `ansible-inventory --list` does.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Reading, yaml};
use crate::config::files::Watched;
use crate::config::{Sources, secret};
use crate::error::{Error, Result, fail};
use crate::i18n::msg;
use crate::inventory::Inventory;
use crate::model::{elapsed, now};
use crate::platform;
use crate::sync::wait_apart;

const KEPT_FILE: &str = "inventory.json";
/// Otherwise `ansible-inventory` only warns of a source that it cannot read, and succeeds without its hosts.
const STRICT_ANSIBLE: [(&str, &str); 2] =
    [("ANSIBLE_INVENTORY_UNPARSED_FAILED", "true"), ("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true")];
const LONGEST_BEFORE_RETRY: Duration = Duration::from_secs(60);

/// The last good answer, which is kept in the data folder.
#[derive(Serialize, Deserialize)]
struct KeptAnswer {
    command: String,
    at: jiff::Timestamp,
    groups: Map<String, Value>,
}

pub struct Listing {
    groups: Map<String, Value>,
    config_file: Arc<Path>,
}

fn ask(command: &str, folder: &Path) -> Result<KeptAnswer> {
    let failed = |cause: String| fail!("bad_config-inventory_command", cause = cause);
    let output = wait_apart(secret::output_of(command, folder, &STRICT_ANSIBLE))
        .map_err(|error| error.text("cause").map_or(error.clone(), |cause| failed(cause.to_owned())))?;
    let groups = serde_json::from_str(&encoding_rs::UTF_8.decode(&output).0)
        .map_err(|cause| failed(format!("JSON: {cause}")))?;
    Ok(KeptAnswer { command: command.to_owned(), at: now(), groups })
}

fn keep(answer: &KeptAnswer, path: &Path) -> std::io::Result<()> {
    let draft = path.with_extension(format!("{}.new", uuid::Uuid::new_v4().simple()));
    platform::private_file().write(true).create_new(true).open(&draft)?.write_all(&serde_json::to_vec(answer)?)?;
    std::fs::rename(draft, path)
}

/// Runs the command, unless its last answer is recent. `records` is a file of the data folder.
pub fn answer(
    sources: &Sources,
    config_file: &Path,
    records: &Path,
    inventory: &mut Inventory,
    watched: &mut Watched,
) -> Option<Listing> {
    let command = sources.command.as_ref()?;
    let folder = config_file.parent().unwrap_or(config_file);
    inventory.closed.add_command(command, folder);
    let path = records.with_file_name(KEPT_FILE);
    let kept = std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<KeptAnswer>(&bytes).ok());
    let mut answer = kept.filter(|kept| kept.command == *command);
    let time_left = |answer: &KeptAnswer| sources.refresh.saturating_sub(elapsed(answer.at, now()));
    let mut good_for = answer.as_ref().map(time_left).unwrap_or_default();
    if good_for.is_zero() {
        match ask(command, folder) {
            Ok(fresh) => {
                // There is no data folder before the first daemon.
                let unkept = keep(&fresh, &path).err().filter(|cause| cause.kind() != std::io::ErrorKind::NotFound);
                inventory.problems.extend(unkept.map(|cause| Error::of_own_file(&path, &cause)));
                (answer, good_for) = (Some(fresh), sources.refresh);
            }
            Err(error) => {
                inventory.staleness = Some(match &answer {
                    Some(old) => msg!("warning-inventory_stale", cause = error.clone(), at = format!("{:.0}", old.at)),
                    None => msg!("warning-inventory_missing", cause = error.clone()),
                });
                inventory.problems.push(error);
                good_for = sources.refresh.min(LONGEST_BEFORE_RETRY);
            }
        }
    }
    watched.expires_at = Instant::now().checked_add(good_for);
    answer.map(|answer| Listing { groups: answer.groups, config_file: config_file.into() })
}

/// Ansible wraps some texts in an object that says what they are.
fn unwrapped(variables: &Value) -> Value {
    let plain = |value: &Value| value.get("__ansible_vault").or(value.get("__ansible_unsafe")).unwrap_or(value).clone();
    match variables.as_object() {
        Some(variables) => variables.iter().map(|(name, value)| (name.clone(), plain(value))).collect(),
        None => variables.clone(),
    }
}

fn names<'a>(list: &'a Value, key: &str) -> Result<Vec<&'a str>> {
    let names = list.as_array().and_then(|list| list.iter().map(Value::as_str).collect());
    let wrong = || fail!("bad_config-value", key = key, expected = msg!("expected-names"));
    if list.is_null() { Ok(Vec::new()) } else { names.ok_or_else(wrong) }
}

impl Listing {
    fn read_group(&self, name: &str, group: &Value, reading: &mut Reading) -> Result<()> {
        reading.groups.declare(name);
        for host in names(if group.is_object() { &group["hosts"] } else { group }, name)? {
            let added = reading.add_hosts(host, name, Ok(Vec::new()), &self.config_file, None);
            reading.problems.extend(added.err());
        }
        for child in names(&group["children"], "children")?.into_iter().filter(|_| name != "all") {
            reading.groups.add_child(name, child);
        }
        let variables = yaml::variables(&unwrapped(&group["vars"]), "vars")?;
        reading.group_variables.entry(name.to_owned()).or_default().extend(variables);
        Ok(())
    }

    pub(super) fn read(&self, reading: &mut Reading) {
        let blame = |error: Error| error.within(msg!("place-inventory_command"));
        for (name, group) in self.groups.iter().filter(|(name, _)| *name != "_meta") {
            let outcome = self.read_group(name, group, reading);
            reading.problems.extend(outcome.err().map(blame));
        }
        let Some(hosts) = self.groups.get("_meta").and_then(|meta| meta["hostvars"].as_object()) else {
            return reading.problems.push(fail!("bad_config-no_hostvars"));
        };
        for (name, variables) in hosts {
            let Some(host) = reading.hosts.get_mut(name) else { continue };
            match yaml::variables(&unwrapped(variables), name) {
                Ok(variables) => host.variables.extend(variables),
                Err(error) => host.problem = Some(blame(error)),
            }
        }
    }
}
