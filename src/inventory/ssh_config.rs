//! The aliases that ssh_config names. What they mean is left to `ssh -G`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::protected::ProtectedPaths;
use super::{Entry, Origin};
use crate::config::files::{self, Watched};
use crate::config::servers::check_alias;
use crate::error::{Error, fail};

pub fn default_path() -> PathBuf {
    files::home().join(".ssh/config")
}

/// Only a file that the operator `named` has to exist.
pub fn aliases(
    path: &Path,
    named: bool,
    problems: &mut Vec<Error>,
    watched: &mut Watched,
    closed: &mut ProtectedPaths,
) -> Vec<(String, Entry)> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut pending = vec![path.to_owned()];
    watched.add(path);
    if !named && !path.exists() {
        return found;
    }
    while let Some(path) = pending.pop() {
        if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
            continue;
        }
        let Ok(file) = watched.read(&path).map_err(|error| problems.push(error)) else { continue };
        let shared: Arc<Path> = path.into();
        for (line, text) in file.lines() {
            let Some((keyword, rest)) = text.trim().split_once([' ', '\t', '=']) else { continue };
            let keyword = keyword.to_lowercase();
            let rest = rest.trim_start_matches([' ', '\t', '=']);
            if keyword.ends_with("command") || keyword == "match" {
                closed.add_command(rest, Path::new("/"));
            } else if keyword.ends_with("file") || keyword == "revokedhostkeys" {
                for path in shlex::split(rest).iter().flatten() {
                    closed.add_template(path, Path::new("/"));
                }
            }
            if keyword != "host" && keyword != "include" {
                continue;
            }
            let Some(words) = shlex::split(rest) else {
                problems.push(fail!("bad_config-quote").within(file.place(line)));
                continue;
            };
            for word in words {
                if keyword == "include" {
                    closed.add_template(&word, &files::home().join(".ssh"));
                    pending.extend(included(&word, watched));
                } else if check_alias(&word).is_ok() {
                    let entry = Entry {
                        origin: Origin::SshConfig,
                        file: shared.clone(),
                        line: Some(line),
                        settings: Ok(Box::default()),
                    };
                    found.push((word, entry));
                }
            }
        }
    }
    found
}

/// As for `ssh`, a relative pattern starts at `~/.ssh`, and one that matches nothing is no error.
fn included(pattern: &str, watched: &mut Watched) -> Vec<PathBuf> {
    let pattern = files::resolve(pattern, &files::home().join(".ssh"));
    if let Some(folder) = pattern.ancestors().skip(1).find(|folder| folder.is_dir()) {
        watched.add_listing(folder);
    }
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(&pattern.to_string_lossy(), options).into_iter().flatten().flatten();
    matches.filter(|path| path.is_file()).collect()
}
