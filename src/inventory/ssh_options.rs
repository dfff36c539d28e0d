//! What `ssh -G` says about a host.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::config::files;
use crate::error::{Result, fail};
use crate::i18n::{Message, msg};
use crate::model::server::{AgentChoice, Algorithms, Family, Method, Server, Via};
use crate::platform;

/// A `Match exec` line can run anything.
const TIMEOUT: Duration = Duration::from_secs(20);
static PROCESSES: Semaphore = Semaphore::const_new(8);

/// Options that change who is trusted, how one logs in or where a command runs, each with its harmless values.
const NOT_HONOURED: [(&str, &[&str]); 13] = [
    ("BindAddress", &[]),
    ("BindInterface", &[]),
    ("CheckHostIP", &["no"]),
    ("GSSAPIKeyExchange", &["no"]),
    ("HostbasedAuthentication", &["no"]),
    ("KnownHostsCommand", &["none"]),
    ("LocalCommand", &["none"]),
    ("NoHostAuthenticationForLocalhost", &["no"]),
    ("PKCS11Provider", &["none"]),
    ("ProxyUseFdpass", &["no"]),
    ("RemoteCommand", &["none"]),
    ("RequiredRSASize", &["1024"]),
    ("VerifyHostKeyDNS", &["false", "no"]),
];

/// How ssh.exe writes the folder that holds its files for all accounts.
const PROGRAM_DATA: &str = "__PROGRAMDATA__";

pub struct Options(HashMap<String, Vec<String>>);

impl Options {
    pub async fn ask(config: &Path, host: &str, arguments: &[String]) -> Result<Self> {
        let _turn = PROCESSES.acquire().await;
        let mut ssh = tokio::process::Command::new("ssh");
        ssh.arg("-GT").args(config_arguments(config)).args(arguments).args(["--", host]);
        let output = tokio::time::timeout(TIMEOUT, ssh.stdin(Stdio::null()).kill_on_drop(true).output())
            .await
            .map_err(|_| fail!("ssh_config-slow", host = host, limit = TIMEOUT))?
            .map_err(|cause| fail!("ssh_config-no_ssh", host = host, cause = &cause))?;
        if !output.status.success() {
            return Err(fail!("ssh_config", host = host, cause = String::from_utf8_lossy(&output.stderr).trim()));
        }
        let mut options = HashMap::<_, Vec<_>>::new();
        for (name, value) in String::from_utf8_lossy(&output.stdout).lines().filter_map(|line| line.split_once(' ')) {
            options.entry(name.to_lowercase()).or_default().push(value.to_owned());
        }
        Ok(Self(options))
    }

    fn all(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).first().map(String::as_str).filter(|value| *value != "none")
    }

    fn is_on(&self, name: &str) -> bool {
        !matches!(self.get(name), None | Some("no" | "false"))
    }

    fn list(&self, name: &str) -> Vec<String> {
        self.get(name).map(|names| names.split(',').map(str::to_owned).collect()).unwrap_or_default()
    }

    fn seconds(&self, name: &str) -> Option<Duration> {
        self.get(name)?.parse().ok().filter(|seconds| *seconds > 0).map(Duration::from_secs)
    }

    pub fn apply(&self, server: &mut Server) {
        server.host = self.get("hostname").unwrap_or(&server.host).to_owned();
        server.user = self.get("user").unwrap_or(&server.user).to_owned();
        server.port = self.get("port").and_then(|port| port.parse().ok()).unwrap_or(server.port);
        server.family = match self.get("addressfamily") {
            Some("inet") => Family::V4,
            Some("inet6") => Family::V6,
            _ => Family::Any,
        };
        server.connect_timeout = self.seconds("connecttimeout").unwrap_or(server.connect_timeout);
        server.keepalive = self.seconds("serveraliveinterval").unwrap_or(server.keepalive);
        server.compression = self.is_on("compression");
        server.algorithms = Algorithms {
            ciphers: self.list("ciphers"),
            key_exchanges: self.list("kexalgorithms"),
            macs: self.list("macs"),
            host_keys: self.list("hostkeyalgorithms"),
            user_keys: [self.list("pubkeyacceptedalgorithms"), self.list("pubkeyacceptedkeytypes")].concat(),
        };
        let variables = self.all("setenv").iter().filter_map(|pair| pair.split_once('='));
        server.env = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        self.apply_trust(server);
        self.apply_login(server);
        if let Some(command) = self.get("proxycommand") {
            server.via = Via::Command(expand(command, server, crate::shell::local_word));
        }
        server.warnings.extend(self.not_honoured());
        server.warnings.extend(self.is_on("forwardagent").then(agent_not_forwarded));
    }

    fn apply_trust(&self, server: &mut Server) {
        server.trust.alias = self.get("hostkeyalias").map(str::to_owned);
        server.trust.hash_names = self.is_on("hashknownhosts");
        server.trust.accept_new = match self.get("stricthostkeychecking") {
            Some("true" | "yes") => false,
            Some("accept-new") => true,
            _ => server.trust.accept_new,
        };
        let paths =
            |name| file_list(self.get(name).unwrap_or_default()).iter().map(|text| path(text, server)).collect();
        let (user_files, global_files): (Vec<_>, _) = (paths("userknownhostsfile"), paths("globalknownhostsfile"));
        server.trust.revoked_file = self.get("revokedhostkeys").map(|text| path(text, server));
        server.trust.global_files = global_files;
        // OpenSSH's own default gives way to `[ssh] known_hosts`; with /dev/null no change of key could be seen.
        let is_default = user_files.len() == 2 && user_files[1].ends_with(".ssh/known_hosts2");
        if user_files.iter().all(|file| files::is_null_device(file)) {
            server.warnings.push(msg!("warning-option_ignored", option = "UserKnownHostsFile /dev/null"));
        } else if !is_default {
            server.trust.user_files = user_files;
        }
    }

    fn apply_login(&self, server: &mut Server) {
        let paths = |name| self.all(name).iter().map(|text| path(text, server)).collect();
        (server.login.keys, server.login.certificates) = (paths("identityfile"), paths("certificatefile"));
        server.login.identities_only = self.is_on("identitiesonly");
        server.login.agent = match self.all("identityagent").first().map(String::as_str) {
            None | Some("SSH_AUTH_SOCK" | "$SSH_AUTH_SOCK") => AgentChoice::Submitter,
            Some("none") => AgentChoice::None,
            Some(text) => match text.strip_prefix('$').filter(|name| !name.starts_with('{')) {
                Some(name) => {
                    std::env::var_os(name).map_or(AgentChoice::None, |socket| AgentChoice::Socket(socket.into()))
                }
                None => AgentChoice::Socket(path(text, server)),
            },
        };
        let preferred = self.list("preferredauthentications");
        if !preferred.is_empty() {
            let known = |name: &String| Method::ALL.into_iter().find(|method| method.name() == name);
            server.login.methods = preferred.iter().filter_map(known).collect();
        }
        server.login.methods.retain(|method| {
            self.is_on(match method {
                Method::PublicKey => "pubkeyauthentication",
                Method::KeyboardInteractive => "kbdinteractiveauthentication",
                Method::Password => "passwordauthentication",
            })
        });
    }

    fn not_honoured(&self) -> Vec<Message> {
        let set = |(name, harmless): &&(&str, &[&str])| {
            self.get(&name.to_lowercase()).is_some_and(|value| !harmless.contains(&value))
        };
        let mut names: Vec<_> = NOT_HONOURED.iter().filter(set).map(|(name, _)| *name).collect();
        if !self.is_on("stricthostkeychecking") {
            names.push("StrictHostKeyChecking no");
        }
        if self.get("preferredauthentications").is_some_and(|methods| methods.contains("gssapi")) {
            names.push("GSSAPIAuthentication");
        }
        names.into_iter().map(|name| msg!("warning-option_ignored", option = name)).collect()
    }
}

/// ssh_config lends the agent to a person's sessions, which says nothing of an AI agent's commands.
pub fn agent_not_forwarded() -> Message {
    msg!("warning-agent_not_forwarded")
}

/// `-F` also turns the system-wide file off, so it is passed only where `ssh` would look elsewhere.
fn config_arguments(config: &Path) -> Vec<OsString> {
    if platform::account_home().is_some_and(|home| home.join(".ssh/config") == config) {
        return Vec::new();
    }
    vec!["-F".into(), if config.exists() { config.into() } else { platform::NULL_DEVICE.into() }]
}

/// `ssh -G` joins paths with spaces and quotes none, so a path starts only at its root, `~` or `%`.
fn file_list(text: &str) -> Vec<String> {
    let starts_path = |word: &str| {
        word.starts_with(['/', '~', '%']) || word.starts_with(PROGRAM_DATA) || Path::new(word).is_absolute()
    };
    let mut paths: Vec<String> = Vec::new();
    for word in text.split(' ').filter(|word| !word.is_empty()) {
        match paths.last_mut().filter(|_| !starts_path(word)) {
            Some(path) => *path = format!("{path} {word}"),
            None => paths.push(word.to_owned()),
        }
    }
    paths
}

fn path(text: &str, server: &Server) -> PathBuf {
    let mut text = expand(text, server, str::to_owned);
    if let Some(name) = platform::with_slashes(&text).strip_prefix(&format!("{PROGRAM_DATA}/ssh/")) {
        return platform::system_ssh_folder().join(name);
    }
    for (name, value) in std::env::vars_os() {
        text = text.replace(&format!("${{{}}}", name.display()), &value.to_string_lossy());
    }
    files::resolve(&text, &files::home())
}

/// Replaces ssh_config's `%` tokens, each value passed through `render`.
pub fn expand(text: &str, server: &Server, render: fn(&str) -> String) -> String {
    let mut expanded = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if character != '%' {
            expanded.push(character);
            continue;
        }
        expanded += &match characters.next() {
            Some('h') => render(&server.host),
            Some('n') => render(&server.alias),
            Some('k') => render(server.trust.alias.as_ref().unwrap_or(&server.alias)),
            Some('r') => render(&server.user),
            Some('u') => render(&platform::user_name()),
            Some('d') => render(&files::home().to_string_lossy()),
            Some('p') => server.port.to_string(),
            Some('i') => platform::user_id(),
            Some('%') | None => "%".to_owned(),
            Some(other) => format!("%{other}"),
        };
    }
    expanded
}
