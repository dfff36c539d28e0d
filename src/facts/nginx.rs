//! The names that nginx serves, and where it sends their requests.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Serialize;
use typed_path::{UnixPath, UnixPathBuf};

use super::{Fact, Probe};

const DEEPEST_INCLUDE: usize = 32;
const MOST_TOKENS: usize = 5_000_000;
/// A comment, a quoted word, a plain word with its `${variables}`, or a sign.
const TOKEN: &str = r#"#[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:\$\{|[^\s;{}])(?:\$\{|[^\s;{])*|[;{}]"#;

#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct VirtualHost {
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

/// The files of `nginx -T`, the main one first, each as its tokens.
fn files(dump: &str) -> Option<Vec<(UnixPathBuf, Vec<&str>)>> {
    let mut files = Vec::<(UnixPathBuf, Vec<&str>)>::new();
    for token in regex::Regex::new(TOKEN).ok()?.find_iter(dump).map(|token| token.as_str()) {
        match token.strip_prefix("# configuration file ").and_then(|rest| rest.strip_suffix(':')) {
            Some(path) => files.push((path.into(), Vec::new())),
            None if token.starts_with('#') => {}
            None => files.last_mut().into_iter().for_each(|(_, tokens)| tokens.push(token)),
        }
    }
    Some(files)
}

/// Appends the tokens of `rest`, with each `include` replaced by its files. nginx prints a file once, after the one
/// that names it, however many blocks include it.
fn inline<'a>(
    files: &[(UnixPathBuf, Vec<&'a str>)],
    mut rest: &[&'a str],
    depth: usize,
    all: &mut Vec<&'a str>,
) -> Option<()> {
    let folder = files.first()?.0.parent().unwrap_or(UnixPath::new("/"));
    loop {
        (depth <= DEEPEST_INCLUDE && all.len() <= MOST_TOKENS).then_some(())?;
        let starts_directive = all.last().is_none_or(|last| [";", "{", "}"].contains(last));
        rest = match rest {
            [] => return Some(()),
            ["include", name, ";", rest @ ..] if starts_directive => {
                let pattern =
                    glob::Pattern::new(&folder.join(name.trim_matches(['"', '\''])).to_string_lossy()).ok()?;
                let options = glob::MatchOptions { require_literal_separator: true, ..Default::default() };
                // It counts as a token, so that includes of nothing have an end too.
                all.push(";");
                for (_, tokens) in
                    files.iter().filter(|(path, _)| pattern.matches_with(&path.to_string_lossy(), options))
                {
                    inline(files, tokens, depth + 1, all)?;
                }
                rest
            }
            [token, rest @ ..] => {
                all.push(token);
                rest
            }
        };
    }
}

fn parse(dump: &str) -> Option<Vec<VirtualHost>> {
    let files = files(dump)?;
    let mut tokens = Vec::new();
    inline(&files, &files.first()?.1, 0, &mut tokens)?;
    let mut sites = Vec::<(VirtualHost, Vec<_>)>::new();
    let mut upstreams = HashMap::<&str, Vec<&str>>::new();
    let mut blocks = Vec::<Vec<&str>>::new();
    let mut words = Vec::new();
    for token in tokens {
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
    let traced = |(site, passes): (VirtualHost, Vec<_>)| VirtualHost {
        backends: passes.into_iter().flat_map(backends).collect(),
        ..site
    };
    Some(sites.into_iter().map(traced).collect())
}

pub fn fact() -> Fact<Vec<VirtualHost>> {
    Fact { probe: Probe::of(["nginx", "-T"]), parse }
}
