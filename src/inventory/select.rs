//! From what a caller wrote in `alias` to servers.

use indexmap::IndexSet;

use super::{Inventory, Origin};
use crate::error::{Result, fail, nearest};

const MOST_PATTERNS: usize = 1000;
const LONGEST_TERM: usize = 1024;

pub struct Selection {
    pub aliases: Vec<String>,
    /// One server was named by itself, so the answer is a job and not a batch.
    pub single: bool,
}

impl Inventory {
    /// Only the operator may name a server that no inventory lists, as `user@host`.
    pub fn select(&self, selectors: &[String], operator: bool) -> Result<Selection> {
        let terms: Vec<_> = self.terms(selectors).collect();
        let distinct: IndexSet<_> = terms.iter().copied().collect();
        // A pattern is tried on every server.
        if distinct.iter().filter(|term| is_glob(term)).count() > MOST_PATTERNS {
            return Err(fail!("too_large-list", name = "alias", limit = MOST_PATTERNS));
        } else if distinct.iter().any(|term| term.len() > LONGEST_TERM) {
            return Err(fail!("too_large-alias", limit = LONGEST_TERM));
        }
        let (limits, included): (Vec<&str>, Vec<&str>) = distinct.iter().partition(|term| term.starts_with(['!', '&']));
        let mut aliases = IndexSet::new();
        for term in &included {
            aliases.extend(self.matches(term, operator)?);
        }
        // A misspelt exclusion is an error too: the server that it was meant to spare would be hit.
        let mut spared = IndexSet::new();
        for term in limits {
            let named: IndexSet<_> = self.matches(term[1..].trim(), operator)?.into_iter().collect();
            if term.starts_with('&') { aliases.retain(|alias| named.contains(alias)) } else { spared.extend(named) }
        }
        let aliases: Vec<String> = aliases.difference(&spared).map(|alias| (*alias).to_owned()).collect();
        if aliases.is_empty() {
            return Err(fail!("no_match-nothing_left", selector = selectors.join(",")));
        }
        Ok(Selection { single: terms.len() == 1 && aliases == terms, aliases })
    }

    /// For selectors in the operator's files, which an agent must not be able to widen through its records.
    /// Also gives the servers that are left out for that reason.
    pub fn select_declared(&self, selectors: &[String]) -> Result<(Vec<String>, Vec<String>)> {
        for term in self.terms(selectors) {
            let name = term.trim_start_matches(['!', '&']).trim();
            let is_record_group = |name| self.record_groups.contains(name);
            let is_record = match name.strip_prefix("group:") {
                Some(group) => is_record_group(group),
                None => self.is_record(name) || (!self.entries.contains_key(name) && is_record_group(name)),
            };
            if is_record {
                return Err(fail!("denied-record_in_file", name = name));
            }
        }
        Ok(self.select(selectors, true)?.aliases.into_iter().partition(|alias| !self.is_record(alias)))
    }

    /// Commas part them, and so do colons as in Ansible, but for those within a name or an address.
    pub fn terms<'a>(&self, selectors: &'a [String]) -> impl Iterator<Item = &'a str> {
        let split = |part: &'a str| {
            let name = part.trim_start_matches(['!', '&']).trim();
            let group = name.strip_prefix("group:").unwrap_or(name);
            let is_whole =
                self.entries.contains_key(name) || self.groups.contains_key(group) || name.contains(['@', '[']);
            if is_whole { vec![part] } else { split_at_colons(part) }
        };
        let parts = selectors.iter().flat_map(|text| text.split(',')).map(str::trim);
        parts.flat_map(split).map(str::trim).filter(|term| !term.is_empty())
    }

    fn matches<'a>(&'a self, term: &'a str, operator: bool) -> Result<Vec<&'a str>> {
        let known = |alias: &&str| self.entries.contains_key(*alias);
        let group = term.strip_prefix("group:");
        let found: Vec<&str> = if known(&term) || (operator && super::resolve::is_address(term)) {
            vec![term]
        } else if term == "all" {
            let listed = self.entries.iter().filter(|(_, entry)| entry.origin != Origin::SshConfig);
            listed.map(|(alias, _)| alias.as_str()).collect()
        } else if let Some(members) = self.groups.get(group.unwrap_or(term)) {
            members.iter().map(String::as_str).filter(known).collect()
        } else if let Some(name) = group {
            let nearest = nearest(name, self.groups.keys().map(String::as_str), 3);
            return Err(fail!("unknown_group", name = name, nearest = nearest));
        } else if is_glob(term) {
            let glob = glob::Pattern::new(term)
                .map_err(|cause| fail!("bad_argument-pattern", pattern = term, cause = cause.msg))?;
            self.entries.keys().map(String::as_str).filter(|alias| glob.matches(alias)).collect()
        } else {
            return Err(self.unknown(term));
        };
        if found.is_empty() && term == "all" && !self.entries.is_empty() {
            return Err(fail!("no_match-only_ssh_config", some = self.entries.keys().take(3).collect::<Vec<_>>()));
        } else if found.is_empty() {
            let nearest = nearest(term, self.entries.keys().map(String::as_str), 3);
            return Err(fail!("no_match", selector = term, nearest = nearest));
        }
        Ok(found)
    }
}

fn split_at_colons(text: &str) -> Vec<&str> {
    let mut terms = Vec::new();
    let mut start = 0;
    for (at, _) in text.match_indices(':') {
        if text[start..at].trim_start_matches(['!', '&', ' ']) != "group" {
            terms.push(&text[start..at]);
            start = at + 1;
        }
    }
    terms.push(&text[start..]);
    terms
}

fn is_glob(term: &str) -> bool {
    term.contains(['*', '?', '['])
}
