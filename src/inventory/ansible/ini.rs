//! Ansible's INI format.

use std::path::Path;
use std::sync::Arc;

use super::{Reading, Variables};
use crate::config::files::TextFile;
use crate::error::{Result, fail};

enum Section<'a> {
    Hosts(&'a str),
    Variables(&'a str),
    Children(&'a str),
    /// Under a header that could not be read.
    Unknown,
}

pub fn read(file: &TextFile, reading: &mut Reading) -> Result<()> {
    if file.text.contains('\0') {
        return Err(fail!("bad_config-not_text", path = &file.path));
    }
    let path: Arc<Path> = file.path.as_path().into();
    let mut section = Section::Hosts("ungrouped");
    // Ansible ends a line at a lone CR too.
    for (number, line) in (1..).zip(file.text.lines().flat_map(|line| line.split('\r')).map(str::trim)) {
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let bare = without_comment(line);
        let outcome = match (&section, bare.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'))) {
            (_, Some(header)) => {
                section = read_header(header.trim(), reading);
                if matches!(section, Section::Unknown) {
                    Err(fail!("bad_config-section", header = header))
                } else {
                    Ok(())
                }
            }
            (Section::Hosts(group), _) => {
                let (pattern, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
                let variables = host_variables(rest).map_err(|error| error.within(file.place(number)));
                reading.add_hosts(pattern.trim_matches(['"', '\'']), group, variables, &path, Some(number))
            }
            (Section::Variables(group), _) => {
                line.split_once('=').ok_or_else(|| fail!("bad_config-assignment")).map(|(name, value)| {
                    let variable = variable(name.trim(), literal(value.trim()));
                    reading.group_variables.entry((*group).to_owned()).or_default().push(variable);
                })
            }
            (Section::Children(group), _) => {
                reading.groups.add_child(group, bare);
                Ok(())
            }
            (Section::Unknown, _) => Ok(()),
        };
        reading.problems.extend(outcome.err().map(|error| error.within(file.place(number))));
    }
    Ok(())
}

fn read_header<'a>(header: &'a str, reading: &mut Reading) -> Section<'a> {
    let (group, kind) = header.split_once(':').unwrap_or((header, "hosts"));
    if group.is_empty() || group.contains(char::is_whitespace) {
        return Section::Unknown;
    }
    let section = match kind {
        "hosts" => Section::Hosts(group),
        "vars" => Section::Variables(group),
        "children" => Section::Children(group),
        _ => return Section::Unknown,
    };
    reading.groups.declare(group);
    section
}

fn without_comment(line: &str) -> &str {
    line.split(['#', ';']).next().unwrap_or(line).trim_end()
}

fn host_variables(text: &str) -> Result<Variables> {
    let words = shlex::split(text).ok_or_else(|| fail!("bad_config-quote"))?;
    let mut variables = Vec::new();
    for word in words.iter().take_while(|word| !word.starts_with(';')) {
        let (name, value) = word.split_once('=').ok_or_else(|| fail!("bad_config-assignment"))?;
        variables.push(variable(name, value));
    }
    Ok(variables)
}

/// A value under `:vars`: quoted, or bare up to a comment.
fn literal(value: &str) -> &str {
    let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.rsplit_once(quote));
    match quoted {
        Some((inside, after)) if without_comment(after).is_empty() => inside,
        _ => {
            [" #", "\t#"].iter().filter_map(|mark| value.find(mark)).min().map_or(value, |end| value[..end].trim_end())
        }
    }
}

/// Those that say how to connect stay text.
fn variable(name: &str, text: &str) -> (String, serde_json::Value) {
    let value = match (text, text.parse::<i64>()) {
        _ if name.starts_with("ansible_") => text.into(),
        ("True" | "False", _) => (text == "True").into(),
        (_, Ok(number)) if number.to_string() == text => number.into(),
        _ => text.into(),
    };
    (name.to_owned(), value)
}
