//! From an alias to everything that it takes to connect. Lazy, since `ssh -G` costs a process.

use std::path::Path;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::ssh_options::{self, Options};
use super::{Inventory, Origin};
use crate::config::files;
use crate::config::servers::{Settings, is_host_name};
use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::model::server::{
    AgentChoice, Algorithms, Escalation, Family, Login, Method, Server, ShellChoice, Trust, Via,
};
use crate::platform;
use crate::sync::Lock;

const MOST_JUMPS: usize = 8;

pub fn is_address(text: &str) -> bool {
    text.contains('@') && parse_address(text).is_some()
}

/// `[ssh://][user@]host[:port]`, with an IPv6 address in brackets when a port follows.
fn parse_address(text: &str) -> Option<(Option<&str>, &str, Option<u16>)> {
    let text = text.strip_prefix("ssh://").unwrap_or(text);
    let (user, place) = text.rsplit_once('@').map_or((None, text), |(user, place)| (Some(user), place));
    let (host, port) = match place.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port.parse().ok()?)),
        _ => (place, None),
    };
    let host = host.trim_start_matches('[').trim_end_matches(']');
    (is_host_name(host) && user != Some("")).then_some((user, host, port))
}

impl Inventory {
    pub async fn resolve(&self, alias: &str) -> Result<Arc<Server>> {
        let cell = self.resolved.locked().entry(alias.to_owned()).or_default().clone();
        let resolve = || async {
            if !self.entries.contains_key(alias) && !is_address(alias) {
                return Err(self.unknown(alias));
            }
            self.resolve_hop(alias, None, true, &self.ssh_config, 0).await.map(Arc::new)
        };
        cell.get_or_try_init(resolve).await.cloned()
    }

    /// `earlier` is the chain that leads to this hop; a jump named in ssh_config is not `listed` elsewhere.
    fn resolve_hop<'a>(
        &'a self,
        name: &'a str,
        earlier: Option<&'a str>,
        listed: bool,
        ssh_config: &'a Path,
        depth: usize,
    ) -> BoxFuture<'a, Result<Server>> {
        async move {
            if depth > MOST_JUMPS {
                return Err(fail!("bad_config-jump_cycle", alias = name, limit = MOST_JUMPS));
            }
            let (mut settings, origin) = self.settings_for(name, listed, depth > 0)?;
            if let Some(earlier) = earlier {
                settings.jump = Some(earlier.to_owned());
            }
            let host = settings.host.clone().unwrap_or_else(|| name.to_owned());
            let mut server = self.plain_server(name, &host);
            let mut jump = settings.jump.clone();
            if origin == Origin::Ansible || origin == Origin::SshConfig || settings.host.is_none() {
                let mut arguments = settings.ssh_arguments.clone();
                arguments.extend(settings.user.iter().flat_map(|user| ["-l".to_owned(), user.clone()]));
                arguments.extend(settings.port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
                let options = Options::ask(ssh_config, &host, &arguments).await?;
                options.apply(&mut server);
                if settings.proxy_command.is_none() {
                    jump = jump.or(options.get("proxyjump").map(str::to_owned));
                }
            }
            apply(&settings, &mut server);
            if let Some(chain) = jump.as_deref().filter(|chain| *chain != "none") {
                let (earlier, last) =
                    chain.rsplit_once(',').map_or((None, chain), |(earlier, last)| (Some(earlier), last));
                // As with `ssh`, the file that names a jump host also describes it.
                let own_config =
                    settings.ssh_arguments.windows(2).rfind(|pair| pair[0] == "-F" && settings.jump.is_none());
                let ssh_config = own_config.map_or(ssh_config, |pair| Path::new(&pair[1]));
                let is_listed = listed && settings.jump.is_some();
                let hop = self.resolve_hop(last.trim(), earlier, is_listed, ssh_config, depth + 1).await;
                let blame = |error: crate::error::Error| {
                    if depth == 0 { error.within(msg!("place-jump", alias = last)) } else { error }
                };
                server.via = Via::Jump(Arc::new(hop.map_err(blame)?));
            }
            Ok(server)
        }
        .boxed()
    }

    fn settings_for(&self, name: &str, listed: bool, is_jump: bool) -> Result<(Settings, Origin)> {
        // An agent's record must not become the operator's jump host.
        let entry =
            |name| self.entries.get(name).filter(|entry| listed && !(is_jump && entry.origin == Origin::Record));
        if let Some(entry) = entry(name) {
            return Ok((*entry.settings.clone()?, entry.origin));
        }
        let (user, host, port) = parse_address(name).ok_or_else(|| fail!("bad_alias", alias = name))?;
        let mut settings = Settings { user: user.map(str::to_owned), port, ..Settings::default() };
        let Some(entry) = entry(host) else {
            return Ok((Settings { host: Some(host.to_owned()), ..settings }, Origin::SshConfig));
        };
        settings.inherit(&*entry.settings.clone()?);
        let origin = if settings.host.is_none() { Origin::SshConfig } else { entry.origin };
        settings.host.get_or_insert_with(|| host.to_owned());
        Ok((settings, origin))
    }

    fn plain_server(&self, alias: &str, host: &str) -> Server {
        let in_home = |names: &[&str]| names.iter().map(|name| files::home().join(".ssh").join(name)).collect();
        Server {
            alias: alias.to_owned(),
            host: host.to_owned(),
            port: 22,
            user: platform::user_name(),
            via: Via::Direct,
            family: Family::Any,
            login: Login {
                methods: Method::ALL.to_vec(),
                keys: in_home(&["id_rsa", "id_ecdsa", "id_ed25519"]),
                keys_required: false,
                certificates: Vec::new(),
                identities_only: false,
                agent: AgentChoice::Submitter,
                passphrase: None,
                password: None,
                answers: Vec::new(),
            },
            trust: Trust {
                user_files: self.ssh.known_hosts.clone().unwrap_or_else(|| in_home(&["known_hosts", "known_hosts2"])),
                global_files: ["ssh_known_hosts", "ssh_known_hosts2"]
                    .map(|name| platform::system_ssh_folder().join(name))
                    .into(),
                revoked_file: None,
                accept_new: self.ssh.host_key_check,
                hash_names: false,
                alias: None,
            },
            algorithms: Algorithms::default(),
            connect_timeout: self.ssh.connect_timeout,
            keepalive: self.ssh.keepalive,
            sudo_password: None,
            encoding: None,
            shell: ShellChoice::Detect,
            login_shell: false,
            forward_agent: false,
            escalation: Escalation::Sudo,
            compression: false,
            in_place: false,
            prompt: None,
            error_line: None,
            env: Vec::new(),
            readonly: false,
            warnings: Vec::new(),
        }
    }
}

fn apply(settings: &Settings, server: &mut Server) {
    fn set<T: Clone>(field: &mut T, value: &Option<T>) {
        if let Some(value) = value {
            field.clone_from(value);
        }
    }
    set(&mut server.port, &settings.port);
    set(&mut server.user, &settings.user);
    set(&mut server.login.keys, &settings.key);
    set(&mut server.login.certificates, &settings.certificate);
    set(&mut server.login.identities_only, &settings.identities_only);
    set(&mut server.login.answers, &settings.answers);
    set(&mut server.login.agent, &settings.agent.clone().map(AgentChoice::Socket));
    set(&mut server.trust.accept_new, &settings.host_key_check);
    set(&mut server.trust.user_files, &settings.known_hosts);
    set(&mut server.trust.alias, &settings.host_key_alias.clone().map(Some));
    set(&mut server.connect_timeout, &settings.connect_timeout);
    set(&mut server.shell, &settings.shell);
    set(&mut server.login_shell, &settings.login_shell);
    set(&mut server.forward_agent, &settings.forward_agent);
    if settings.forward_agent.is_some() {
        server.warnings.retain(|warning| *warning != ssh_options::agent_not_forwarded());
    }
    set(&mut server.escalation, &settings.r#become);
    set(&mut server.compression, &settings.compression);
    set(&mut server.in_place, &settings.in_place);
    server.prompt.clone_from(&settings.prompt);
    server.error_line.clone_from(&settings.error_line);
    if settings.prompt.is_some() {
        server.shell = ShellChoice::None;
    }
    set(&mut server.readonly, &settings.readonly);
    server.login.keys_required = settings.key.is_some();
    server.login.passphrase.clone_from(&settings.passphrase);
    server.login.password.clone_from(&settings.password);
    server.sudo_password.clone_from(&settings.sudo_password);
    server.encoding = settings.encoding;
    server.warnings.extend_from_slice(&settings.warnings);

    if let Some(command) = &settings.proxy_command {
        server.via = Via::Command(ssh_options::expand(command, server, crate::shell::local_word));
    }
}
