//! What an inventory may say about a server.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::Encoding;

use super::reader::Node;
use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::model::server::{Escalation, Secret, ShellChoice};

/// Names with their values. Of two with the same name, the later one holds.
pub type Variables = Vec<(String, serde_json::Value)>;

macro_rules! settings {
    ($($field:ident: $kind:ty = $read:expr;)+) => {
        /// What is unset comes from a group, the defaults, ssh_config or `[ssh]`.
        #[derive(Clone, Debug, Default)]
        pub struct Settings {
            $(pub $field: Option<$kind>,)+
            /// Further arguments for `ssh -G`, from Ansible.
            pub ssh_arguments: Vec<String>,
            /// What may have held some of its settings, and could not be read.
            pub warnings: Vec<crate::i18n::Message>,

            /// For runbooks, from the strongest layer to the weakest. Servers share their groups' layers.
            pub vars: Vec<Arc<Variables>>,
        }

        impl Settings {
            pub fn inherit(&mut self, parent: &Self) {
                $(self.$field = self.$field.take().or_else(|| parent.$field.clone());)+
                self.vars.extend(parent.vars.iter().cloned());
            }

            fn set(&mut self, node: &Node, other_keys: &[&str]) -> Result<()> {
                // A key may be a word that Rust reserves.
                let key = |field: &'static str| field.trim_start_matches("r#");
                match node.name {
                    $(name if name == key(stringify!($field)) => self.$field = Some($read(node)?),)+
                    "vars" => self.vars = vec![Arc::new(variables(node)?)],
                    _ => return Err(node.unknown(&[&[$(key(stringify!($field))),+, "vars"], other_keys].concat())),
                }
                Ok(())
            }
        }
    };
}

settings! {
    host: String = word;
    port: u16 = Node::port;
    user: String = account;
    key: Vec<PathBuf> = Node::paths;
    certificate: Vec<PathBuf> = Node::paths;
    identities_only: bool = Node::boolean;
    agent: PathBuf = Node::path;
    forward_agent: bool = Node::boolean;

    passphrase: Secret = Node::secret;
    password: Secret = Node::secret;
    answers: Vec<(String, Secret)> = answers;
    sudo_password: Secret = Node::secret;
    jump: String = Node::text;
    proxy_command: String = Node::text;
    host_key_check: bool = accepts_new_keys;
    host_key_alias: String = word;
    known_hosts: Vec<PathBuf> = Node::paths;
    connect_timeout: Duration = Node::positive_duration;
    encoding: &'static Encoding = encoding;
    shell: ShellChoice = shell;
    login_shell: bool = Node::boolean;
    readonly: bool = Node::boolean;
    r#become: Escalation = escalation;
    compression: bool = Node::boolean;
    in_place: bool = Node::boolean;
    prompt: String = pattern;
    error_line: String = pattern;
}

/// A `[servers.NAME]`, `[groups.NAME]` or `[defaults]` table.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub settings: Settings,
    pub groups: Vec<String>,
    pub servers: Vec<String>,
    pub children: Vec<String>,
}

impl Table {
    pub fn read(node: &Node, list_keys: &[&str]) -> Result<Self> {
        let mut table = Self::default();
        for entry in node.entries()? {
            match list_keys.iter().find(|key| **key == entry.name) {
                Some(&"groups") => table.groups = entry.texts()?,
                Some(&"servers") => table.servers = entry.texts()?,
                Some(_) => table.children = entry.texts()?,
                None => table.settings.set(&entry, list_keys)?,
            }
        }
        Ok(table)
    }
}

/// Host names reach `ssh -G`, proxy commands and known_hosts, so they hold nothing that those interpret.
pub fn is_host_name(text: &str) -> bool {
    !text.is_empty() && !text.starts_with('-') && text.chars().all(|c| c.is_alphanumeric() || "-_.:%".contains(c))
}

/// An alias must not read as a selector, an option or a path.
pub fn check_alias(alias: &str) -> Result<()> {
    let plain = !alias.chars().any(|c| c.is_whitespace() || c.is_control() || "*?[],!/".contains(c));
    let reserved = matches!(alias, "" | "all" | "." | "..") || alias.starts_with("group:") || alias.starts_with('-');
    if plain && !reserved && alias.len() <= 255 { Ok(()) } else { Err(fail!("bad_alias", alias = alias)) }
}

fn account(node: &Node) -> Result<String> {
    Some(node.text()?.trim().to_owned())
        .filter(|name| !name.is_empty())
        .ok_or_else(|| node.expected(msg!("expected-account")))
}

fn word(node: &Node) -> Result<String> {
    let text = node.text()?;
    let host = text.trim().trim_start_matches('[').trim_end_matches(']');
    let has_port = host.matches(':').count() == 1;
    if is_host_name(host) && !has_port { Ok(host.to_owned()) } else { Err(node.expected(msg!("expected-host"))) }
}

pub fn accepts_new_keys(node: &Node) -> Result<bool> {
    node.choice(&[("accept-new", true), ("strict", false)])
}

fn variables(node: &Node) -> Result<Variables> {
    node.entries()?.iter().map(|entry| Ok((entry.name.to_owned(), entry.json()?))).collect()
}

fn answers(node: &Node) -> Result<Vec<(String, Secret)>> {
    node.entries()?.iter().map(|entry| Ok((entry.name.to_lowercase(), entry.secret()?))).collect()
}

fn encoding(node: &Node) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(node.text()?.as_bytes()).ok_or_else(|| node.expected(msg!("expected-encoding")))
}

fn shell(node: &Node) -> Result<ShellChoice> {
    let name = node.text()?;
    Ok(if name == "none" { ShellChoice::None } else { ShellChoice::Program(name) })
}

fn escalation(node: &Node) -> Result<Escalation> {
    node.choice(&[("sudo", Escalation::Sudo), ("su", Escalation::Su), ("doas", Escalation::Doas)])
}

fn pattern(node: &Node) -> Result<String> {
    let text = node.text()?;
    match regex::Regex::new(&text) {
        // It would match before anything has come.
        Ok(pattern) if pattern.is_match("") => Err(node.expected(msg!("expected-pattern", cause = "\"\""))),
        Ok(_) => Ok(text),
        Err(cause) => Err(node.expected(msg!("expected-pattern", cause = cause.to_string()))),
    }
}
