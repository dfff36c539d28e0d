//! The `[policy]` table.

use std::time::Duration;

use super::reader::Node;
use crate::error::Result;
use crate::i18n::Message;
use crate::policy::{CommandPattern, Lists, PathPattern, Rule, Rules, name_pattern};

const LISTS: [&str; 9] =
    ["deny", "ask", "allow", "deny_paths", "ask_paths", "allow_paths", "deny_tools", "ask_tools", "allow_tools"];

#[derive(Clone, Debug)]
pub struct Policy {
    pub general: Rules,
    pub scoped: Vec<Scoped>,
    pub defaults: bool,
    pub approval_expires: Duration,
    pub elicitation: bool,
}

/// The rules of one server or one group.
#[derive(Clone, Debug)]
pub struct Scoped {
    pub name: String,
    pub is_group: bool,
    pub place: Message,
    pub rules: Rules,
    /// Its servers do not take the rules of other aliases of their machine.
    pub separate: bool,
}

impl Default for Policy {
    fn default() -> Self {
        let approval_expires = Duration::from_secs(86_400);
        Self { general: Rules::default(), scoped: Vec::new(), defaults: true, approval_expires, elicitation: true }
    }
}

fn extend<P>(lists: &mut Lists<P>, verb: &str, node: &Node, read: fn(&str) -> Result<P>) -> Result<()> {
    let list = match verb {
        "deny" => &mut lists.deny,
        "ask" => &mut lists.ask,
        _ => &mut lists.allow,
    };
    let items = node.items();
    // It would read as "nothing is allowed", and mean the opposite.
    if items.is_empty() && verb == "allow" {
        return Err(node.expected(crate::i18n::msg!("expected-patterns")));
    }
    for item in items {
        let text = item.text()?;
        list.push(Rule { pattern: read(&text).map_err(|error| item.blame(error))?, text, place: item.place() });
    }
    Ok(())
}

fn read_list(rules: &mut Rules, node: &Node, other_keys: &[&str]) -> Result<()> {
    match node.name.split_once('_').unwrap_or((node.name, "")) {
        _ if !LISTS.contains(&node.name) => Err(node.unknown(&[&LISTS, other_keys].concat())),
        (verb, "paths") => extend(&mut rules.paths, verb, node, PathPattern::new),
        (verb, "tools") => extend(&mut rules.tools, verb, node, name_pattern),
        (verb, _) => extend(&mut rules.commands, verb, node, CommandPattern::new),
    }
}

fn scoped(node: &Node, is_group: bool) -> Result<Scoped> {
    let mut rules = Rules::default();
    let mut separate = false;
    for entry in node.entries()? {
        match entry.name {
            "separate" => separate = entry.boolean()?,
            _ => read_list(&mut rules, &entry, &["separate"])?,
        }
    }
    Ok(Scoped { name: node.name.to_owned(), is_group, place: node.place(), rules, separate })
}

impl Policy {
    pub(super) fn read(node: &Node) -> Result<Self> {
        let mut policy = Self::default();
        for entry in node.entries()? {
            match entry.name {
                "defaults" => policy.defaults = entry.boolean()?,
                "approval_expires" => policy.approval_expires = entry.positive_duration()?,
                "elicitation" => policy.elicitation = entry.boolean()?,
                "servers" | "groups" => {
                    let tables = entry.entries()?;
                    let read = tables.iter().map(|table| scoped(table, entry.name == "groups"));
                    policy.scoped.extend(read.collect::<Result<Vec<_>>>()?);
                }
                _ => {
                    let others = ["defaults", "approval_expires", "elicitation", "servers", "groups"];
                    read_list(&mut policy.general, &entry, &others)?
                }
            }
        }
        Ok(policy)
    }
}
