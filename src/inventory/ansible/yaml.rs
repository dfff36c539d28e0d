//! Ansible's YAML format, and the files of `host_vars` and `group_vars`.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::{Reading, Variables};
use crate::config::files::TextFile;
use crate::error::{Result, fail, nearest};
use crate::i18n::msg;

const MOST_NODES: usize = 20_000_000;
const MOST_REPEATED_NODES: usize = 3_000_000;
const GROUP_KEYS: [&str; 3] = ["hosts", "vars", "children"];

fn parse(file: &TextFile) -> Result<Value> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MOST_NODES,
            max_events: 2 * MOST_NODES,
            // Any number of hosts may share one anchor. What the aliases come to is bounded below.
            enforce_alias_anchor_ratio: false,
            max_aliases: MOST_NODES,
            max_anchors: MOST_NODES,
            max_merge_keys: MOST_NODES,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_REPEATED_NODES },
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        strict_booleans: true,
        // A snippet could show a password.
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(&file.text, options).map_err(|cause| {
        let line = cause.location().map_or(1, |location| location.line() as usize);
        fail!("bad_config-syntax", cause = cause.to_string()).within(file.place(line))
    })
}

pub fn is_inventory(file: &TextFile) -> bool {
    parse(file).is_ok_and(|document| document.is_object())
}

pub fn variables_file(file: &TextFile) -> Result<Variables> {
    variables(&parse(file)?, "vars").map_err(|error| error.within(msg!("place-file", path = &file.path)))
}

fn mapping<'a>(value: &'a Value, key: &str) -> Result<Vec<(&'a str, &'a Value)>> {
    match value {
        Value::Null => Ok(Vec::new()),
        Value::Object(entries) => Ok(entries.iter().map(|(key, value)| (key.as_str(), value)).collect()),
        Value::String(only) if key == "hosts" || key == "children" => Ok(vec![(only, &Value::Null)]),
        _ => Err(fail!("bad_config-value", key = key, expected = msg!("expected-table"))),
    }
}

pub fn variables(value: &Value, key: &str) -> Result<Variables> {
    let variable = |(name, value): (&str, &Value)| {
        let is_made_text = name.starts_with("ansible_") && !value.is_string();
        (name.to_owned(), if is_made_text { value.to_string().into() } else { value.clone() })
    };
    Ok(mapping(value, key)?.into_iter().filter(|(_, value)| !value.is_null()).map(variable).collect())
}

pub fn read(file: &TextFile, reading: &mut Reading) -> Result<()> {
    let document = parse(file)?;
    let path: Arc<Path> = file.path.as_path().into();
    let blame = |error: crate::error::Error| error.within(msg!("place-file", path = &*path));
    if document["plugin"].is_string() {
        return Err(blame(fail!("bad_config-plugin")));
    }
    for (name, group) in mapping(&document, "all").map_err(blame)? {
        read_group(name, group, &path, reading);
    }
    Ok(())
}

fn read_group(name: &str, group: &Value, path: &Arc<Path>, reading: &mut Reading) {
    let blame = |error: crate::error::Error| error.within(msg!("place-file", path = &**path));
    reading.groups.declare(name);
    for (key, value) in mapping(group, name).map_err(|error| reading.problems.push(blame(error))).unwrap_or_default() {
        let outcome = match key {
            "vars" => variables(value, key)
                .map(|found| reading.group_variables.entry(name.to_owned()).or_default().extend(found)),
            "hosts" => mapping(value, key).map(|hosts| {
                for (pattern, host) in hosts {
                    let added = reading.add_hosts(pattern, name, variables(host, pattern).map_err(blame), path, None);
                    reading.problems.extend(added.err().map(blame));
                }
            }),
            "children" => mapping(value, key).map(|children| {
                for (child, group) in children {
                    if name != "all" {
                        reading.groups.add_child(name, child);
                    }
                    read_group(child, group, path, reading);
                }
            }),
            _ => Err(fail!("bad_config-key", key = format!("{name}.{key}"), nearest = nearest(key, GROUP_KEYS, 1))),
        };
        reading.problems.extend(outcome.err().map(blame));
    }
}
