//! The `[http]` table.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use super::reader::Node;
use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::model::role::Role;
use crate::model::server::Secret;

const KEYS: [&str; 10] =
    ["listen", "certificate", "key", "allow_plain", "hosts", "origins", "body", "rate", "waits", "tokens"];

#[derive(Clone, Debug, PartialEq)]
pub struct Http {
    pub listen: Option<SocketAddr>,
    /// The certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
    pub body: u64,
    /// Requests a second, for each token.
    pub rate: usize,
    /// Open at once, for each token.
    pub waits: usize,
    pub tokens: BTreeMap<String, Token>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub secret: Secret,
    pub role: Role,
    /// Selectors; `None` is every server.
    pub servers: Option<Vec<String>>,
    pub toolsets: Option<Vec<String>>,
    pub elicitation: bool,
}

impl Default for Http {
    fn default() -> Self {
        let (hosts, origins, tokens) = Default::default();
        Self { listen: None, tls: None, hosts, origins, body: 16 << 20, rate: 1000, waits: 1000, tokens }
    }
}

fn token(node: &Node) -> Result<Token> {
    let mut secret = None;
    let mut role = Role::Agent;
    let mut servers = None;
    let mut toolsets = None;
    let mut elicitation = false;
    for entry in node.entries()? {
        match entry.name {
            "secret" => secret = Some(entry.secret()?),
            "role" => role = entry.choice(&Role::ALL.map(|role| (role.name(), role)))?,
            "servers" => servers = Some(entry.texts()?),
            "toolsets" => toolsets = Some(super::toolsets(entry.texts()?).map_err(|error| entry.blame(error))?),
            "elicitation" => elicitation = entry.boolean()?,
            _ => return Err(entry.unknown(&["secret", "role", "servers", "toolsets", "elicitation"])),
        }
    }
    Ok(Token {
        secret: secret.ok_or_else(|| node.expected(msg!("expected-token")))?,
        role,
        servers,
        toolsets,
        elicitation,
    })
}

impl Http {
    /// A page on another site can make a browser send its own name here, but never a bare address.
    pub fn answers_to(&self, host: &str, with_port: &str) -> bool {
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || host.eq_ignore_ascii_case("localhost")
            || self.hosts.iter().any(|known| known.eq_ignore_ascii_case(host) || known.eq_ignore_ascii_case(with_port))
    }

    pub(super) fn read(node: &Node) -> Result<Self> {
        let mut http = Self::default();
        let mut certificate = None;
        let mut key = None;
        let mut allow_plain = false;
        for entry in node.entries()? {
            match entry.name {
                "listen" => {
                    let address = entry.text()?.trim().replace("localhost:", "127.0.0.1:").parse();
                    http.listen = Some(address.map_err(|_| entry.expected(msg!("expected-address")))?);
                }
                "certificate" => certificate = Some(entry.path()?),
                "key" => key = Some(entry.path()?),
                "allow_plain" => allow_plain = entry.boolean()?,
                "hosts" => http.hosts = entry.texts()?,
                "origins" => http.origins = entry.texts()?,
                "body" => http.body = entry.size()?,
                "rate" => http.rate = entry.count()?,
                "waits" => http.waits = entry.count()?,
                "tokens" => {
                    for named in entry.entries()? {
                        http.tokens.insert(named.name.to_owned(), token(&named)?);
                    }
                }
                _ => return Err(entry.unknown(&KEYS)),
            }
        }
        if certificate.is_some() != key.is_some() {
            return Err(node.blame(fail!("bad_config-tls_pair")));
        }
        http.tls = certificate.zip(key);
        match http.listen.filter(|address| !address.ip().is_loopback() && http.tls.is_none() && !allow_plain) {
            Some(address) => Err(node.blame(fail!("bad_config-plain_http", address = address.to_string()))),
            None => Ok(http),
        }
    }
}
