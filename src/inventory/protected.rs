//! The files that the configuration reads or runs. No agent may reach them, or it could give itself more.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Inventory;
use crate::config::files::{self, Watched};
use crate::config::notify::Receiver;
use crate::config::servers::Settings;
use crate::config::{Config, secret};
use crate::masks;
use crate::model::server::Secret;

/// Shorter lines of a secret, such as `[client]`, are ordinary text.
const SHORTEST_MASKED_LINE: usize = 16;

#[derive(Default)]
pub struct ProtectedPaths {
    pub paths: BTreeSet<PathBuf>,
    /// A file that came to match one would be read.
    pub patterns: Vec<glob::Pattern>,
}

impl ProtectedPaths {
    /// With the files that ssh looks for beside a key.
    pub fn add_key(&mut self, key: &Path) {
        let beside =
            |ending: &str| PathBuf::from([key.as_os_str(), ending.as_ref()].join("".as_ref() as &std::ffi::OsStr));
        self.paths.extend(["", "-cert.pub"].map(beside));
    }

    /// A path in ssh_config, where `%h` and the like may stand for anything.
    pub fn add_template(&mut self, template: &str, folder: &Path) {
        let path = files::resolve(&template.replace("%d", "~"), folder);
        if !template.contains(['%', '*', '?', '$']) {
            return self.add_key(&path);
        }
        let tokens = regex::Regex::new(r"%.|\$\{\w+\}").ok();
        let pattern = tokens.map(|tokens| tokens.replace_all(&path.to_string_lossy(), "*").replace("**", "*"));
        self.patterns.extend(pattern.and_then(|pattern| glob::Pattern::new(&pattern).ok()));
    }

    /// Each word that could be a file: the program, its script, or what it reads.
    pub fn add_command(&mut self, command: &str, folder: &Path) {
        for word in shlex::split(&crate::platform::with_slashes(command)).unwrap_or_default() {
            let word = word.rsplit('=').next().unwrap_or_default().trim_start_matches('<').replace("$HOME", "~");
            let path = files::resolve(&word, folder);
            if word.contains(' ') {
                self.add_command(&word, folder);
            } else if !path.is_dir() && (word.contains('/') || path.exists()) {
                self.paths.insert(path);
            }
        }
    }

    fn add_settings(&mut self, settings: &Settings) {
        for key in settings.key.iter().flatten() {
            self.add_key(key);
        }
        self.paths.extend([&settings.certificate, &settings.known_hosts].into_iter().flatten().flatten().cloned());
        let commands = settings.proxy_command.iter().chain(&settings.ssh_arguments);
        for command in commands {
            self.add_command(command, Path::new("/"));
        }
    }
}

fn secrets_of(settings: &Settings) -> impl Iterator<Item = &Secret> {
    let answers = settings.answers.iter().flatten().map(|(_, secret)| secret);
    [&settings.password, &settings.passphrase, &settings.sudo_password].into_iter().flatten().chain(answers)
}

impl Inventory {
    /// Completes `closed`, and declares the operator's secrets to be masked. Those of records are masked on their own
    /// server alone, or an agent could blank any word out of everybody's output.
    pub fn close(&mut self, config: &Config, watched: &mut Watched) {
        let closed = &mut self.closed;
        let tokens = config.http.tokens.values().map(|token| &token.secret);
        let mut secrets: std::collections::HashSet<_> =
            tokens.chain(config.secrets.values().map(|named| &named.value)).collect();
        secrets.extend(config.inventory.vault_password.iter().chain(&config.store.url));
        for destination in config.notify.values() {
            secrets.extend(destination.secrets());
            if let Receiver::Command { command, folder } = &destination.receiver {
                closed.add_command(command, folder);
            }
        }
        let mut seen = std::collections::HashSet::new();
        for entry in self.entries.values() {
            let Ok(settings) = &entry.settings else { continue };
            if seen.insert((
                &settings.key,
                &settings.certificate,
                &settings.known_hosts,
                &settings.proxy_command,
                &settings.ssh_arguments,
            )) {
                closed.add_settings(settings);
            }
            secrets.extend(secrets_of(settings).filter(|_| entry.origin != super::Origin::Record));
        }
        for secret in &secrets {
            match secret {
                Secret::File(path) | Secret::WholeFile(path) => watched.add(path),
                Secret::Command { command, folder } => closed.add_command(command, folder),
                _ => {}
            }
        }
        let mut values: Vec<_> = secrets.into_iter().filter_map(|secret| secret::at_hand(secret)?.ok()).collect();
        // A command may print a part of a long secret, or change its line ends.
        let lines = values.iter().filter(|value| value.contains('\n')).flat_map(|value| value.lines());
        values.extend(lines.filter(|line| line.len() >= SHORTEST_MASKED_LINE).map(str::to_owned).collect::<Vec<_>>());
        masks::declare(values);
        let tls = config.http.tls.iter().flat_map(|(certificate, key)| [certificate, key]);
        for path in tls {
            watched.add(path);
        }
        closed.paths.extend(watched.sources().chain(config.ssh.known_hosts.iter().flatten()).cloned());
        closed.paths.extend(std::env::current_exe());
    }
}
