//! The names that nginx serves, and where it sends their requests.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Fact, Probe};

/// A comment, a quoted word, a plain word with its `${variables}`, or a sign.
const TOKEN: &str = r#"#[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:\$\{|[^\s;{}])(?:\$\{|[^\s;{])*|[;{}]"#;

#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Site {
    names: Vec<String>,
    listen: Vec<String>,
    root: Option<String>,
    pub backends: Vec<Backend>,
}

#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Backend {
    location: Option<String>,
    address: String,
    /// Set when the address is on the server itself.
    pub local_port: Option<u16>,
    /// Absent when the server's sockets could not be listed.
    pub listening: Option<bool>,
    pub process: Option<String>,
    pub pid: Option<u64>,
    pub container: Option<String>,
    pub pm2_app: Option<String>,
}

fn backend(location: Option<String>, address: &str, is_secure: bool) -> Backend {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, if is_secure { "443" } else { "80" }));
    let is_local = host.starts_with("127.") || matches!(host, "localhost" | "[::1]" | "0.0.0.0");
    Backend {
        location,
        address: address.into(),
        local_port: port.parse().ok().filter(|_| is_local),
        ..Backend::default()
    }
}

fn parse(dump: &str) -> Option<Vec<Site>> {
    dump.contains("# configuration file ").then_some(())?;
    let (mut sites, mut upstreams) = (Vec::<(Site, Vec<_>)>::new(), HashMap::<&str, Vec<&str>>::new());
    let (mut blocks, mut words) = (Vec::<Vec<&str>>::new(), Vec::new());
    for token in regex::Regex::new(TOKEN).ok()?.find_iter(dump).map(|token| token.as_str()) {
        match token {
            "{" => {
                sites.extend((words == ["server"]).then(Default::default));
                blocks.push(std::mem::take(&mut words));
            }
            "}" => drop(blocks.pop()),
            ";" => {
                let site = sites.last_mut().filter(|_| blocks.iter().any(|block| block == &["server"]));
                match (&std::mem::take(&mut words)[..], blocks.last().map_or(&[][..], Vec::as_slice), site) {
                    (["server", address, ..], ["upstream", name], _) => {
                        upstreams.entry(name).or_default().push(address)
                    }
                    (["server_name", names @ ..], _, Some((site, _))) => {
                        site.names.extend(names.iter().map(|it| it.to_string()))
                    }
                    (["listen", rest @ ..], _, Some((site, _))) => site.listen.push(rest.join(" ")),
                    (["root", path], ["server"], Some((site, _))) => site.root = Some((*path).to_owned()),
                    (["proxy_pass" | "fastcgi_pass" | "uwsgi_pass" | "grpc_pass", url], _, Some((_, passes))) => {
                        let location = blocks.iter().rev().find(|block| block.first() == Some(&"location"));
                        passes.push((location.map(|block| block[1..].join(" ")), *url));
                    }
                    _ => {}
                }
            }
            _ if token.starts_with('#') => {}
            _ => words.push(token.trim_matches(['"', '\''])),
        }
    }
    let backends = |(location, url): (Option<String>, &str)| {
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        let address = if rest.starts_with("unix:") { rest } else { rest.split(['/', '$']).next().unwrap_or(rest) };
        let addresses =
            upstreams.get(address).cloned().unwrap_or_else(|| vec![if address.is_empty() { rest } else { address }]);
        addresses.into_iter().map(|it| backend(location.clone(), it, url.starts_with("https"))).collect::<Vec<_>>()
    };
    let traced =
        |(site, passes): (Site, Vec<_>)| Site { backends: passes.into_iter().flat_map(backends).collect(), ..site };
    Some(sites.into_iter().map(traced).collect())
}

pub fn fact() -> Fact<Vec<Site>> {
    Fact { probe: Probe::of(["nginx", "-T"]), parse }
}
