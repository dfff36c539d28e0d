//! Listening sockets, and an HTTP request as a server sees it.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Fact, Probe, ProbeOutput};
use crate::model::documents::{Api, Authentication, HttpMethod};

const REQUEST_SECONDS: &str = "20";

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Listener {
    pub protocol: String,
    address: String,
    pub port: u16,
    /// Known only for the account's own processes, or under sudo.
    pub process: Option<String>,
    pub pid: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Response {
    pub status: &'static str,
    http_code: Option<u16>,
    response_time_ms: Option<f64>,
}

pub fn listeners() -> Fact<Vec<Listener>> {
    fn listener(line: &str) -> Option<Listener> {
        let [protocol, _, _, _, local, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let (address, port) = local.rsplit_once(':')?;
        let owner = line.split_once("users:((\"").and_then(|(_, users)| users.split_once("\",pid="));
        Some(Listener {
            protocol: protocol.to_owned(),
            address: address.to_owned(),
            port: port.parse().ok()?,
            process: owner.map(|(name, _)| name.to_owned()),
            pid: owner.and_then(|(_, rest)| rest.split(',').next()?.parse().ok()),
        })
    }
    Fact { probe: Probe::of(["ss", "-Hltunp"]), parse: |output| output.lines().map(listener).collect() }
}

/// The address and the credentials go to curl's standard input. They hold no control character.
pub fn request(api: &Api) -> Probe {
    let given = |text: &Option<String>, default: &str| text.clone().unwrap_or_else(|| default.to_owned());
    let url = match api.health_check_endpoint.as_deref().filter(|endpoint| !endpoint.is_empty()) {
        Some(endpoint) => format!("{}/{}", api.url.trim_end_matches('/'), endpoint.trim_start_matches('/')),
        None => api.url.clone(),
    };

    let key = format!("{} {}", given(&api.auth_scheme, "Bearer"), given(&api.api_key, ""));
    let settings = [
        ("url", Some(url)),
        ("data", (api.health_check_method == Some(HttpMethod::Post)).then(String::new)),
        (
            "header",
            api.uses(Authentication::ApiKey).then(|| given(&api.auth_header_name, "Authorization") + ": " + key.trim()),
        ),
        (
            "user",
            api.uses(Authentication::Htpasswd)
                .then(|| given(&api.htpasswd_user, "") + ":" + &given(&api.htpasswd_pass, "")),
        ),
    ];
    let line = |(name, value): (&str, Option<String>)| {
        Some(format!("{name} = \"{}\"\n", value?.replace('\\', r"\\").replace('"', "\\\"")))
    };
    let words = "curl --disable --silent --show-error --globoff --proto =http,https --output /dev/null --config -";
    let rest = ["--max-time", REQUEST_SECONDS, "--write-out", "%{http_code} %{time_total}"];
    Probe { input: settings.into_iter().filter_map(line).collect(), ..Probe::of(words.split(' ').chain(rest)) }
}

impl Response {
    pub fn of(answer: &ProbeOutput) -> Self {
        let (code, time) = answer.stdout.split_once(' ').unwrap_or_default();
        let http_code = code.parse().ok().filter(|code| *code > 0);
        let is_up = answer.code == 0 && http_code.is_some_and(|code| (200..300).contains(&code));
        let response_time_ms = time.trim().parse::<f64>().ok().map(|seconds| (seconds * 1e6).round() / 1000.0);
        Self { status: if is_up { "UP" } else { "DOWN" }, http_code, response_time_ms }
    }

    pub fn refusal(&self) -> Option<u16> {
        self.http_code.filter(|code| !(200..300).contains(code))
    }
}
