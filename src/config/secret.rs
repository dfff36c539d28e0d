//! Fetching a secret at the moment of its use.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use super::files::TextFile;
use super::reader::Node;
use crate::error::{Result, fail};
use crate::masks::{self, Masks};
use crate::model::server::{Secret, Server};
use crate::sync::without_blocking_others;

/// Long enough for a person to unlock a password manager.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// A `[secrets.NAME]` table.
#[derive(Clone, Debug)]
pub struct NamedSecret {
    pub value: Secret,
    /// Selectors. `None` stands for every server.
    pub servers: Option<Vec<String>>,
    pub agents: bool,
}

impl NamedSecret {
    pub(super) fn read(node: &Node) -> Result<Self> {
        let mut value = None;
        let mut servers = None;
        let mut agents = false;
        for entry in node.entries()? {
            match entry.name {
                "value" => value = Some(entry.secret()?),
                "servers" => servers = Some(entry.texts()?),
                "agents" => agents = entry.boolean()?,
                _ => return Err(entry.unknown(&["value", "servers", "agents"])),
            }
        }
        let value = match value.ok_or_else(|| node.blame(fail!("bad_config-missing_key", key = "value")))? {
            // It may be a key or a certificate, of which the first line would be useless.
            Secret::File(path) => Secret::WholeFile(path),
            other => other,
        };
        Ok(Self { value, servers, agents })
    }
}

/// A file or a command gives its first line, as `pass show` expects.
fn first_line(text: &str) -> String {
    text.lines().next().unwrap_or_default().to_owned()
}

/// `None` for one that takes a command.
pub fn at_hand(secret: &Secret) -> Option<Result<String>> {
    Some(match secret {
        Secret::Text(text) => Ok(text.clone()),
        Secret::Unusable(error) => Err(error.clone()),
        Secret::Variable(name) => {
            std::env::var(name).map_err(|_| fail!("secret_unavailable-variable", name = name, pid = std::process::id()))
        }
        Secret::File(path) => TextFile::read(path)
            .map(|file| first_line(&file.text))
            .map_err(|cause| fail!("secret_unavailable-file", cause = cause)),
        Secret::WholeFile(path) => TextFile::read(path)
            .map(|file| file.text.trim_end_matches(['\r', '\n']).to_owned())
            .map_err(|cause| fail!("secret_unavailable-file", cause = cause)),
        Secret::Command { .. } => return None,
    })
}

/// Of one of the operator's commands.
pub async fn output_of(command: &str, folder: &Path, variables: &[(&str, &str)]) -> Result<Vec<u8>> {
    let mut shell = crate::platform::shell_command(command);
    shell.current_dir(folder).envs(variables.iter().copied()).stdin(Stdio::null()).kill_on_drop(true);
    // The command line may itself hold a secret, so errors name its program alone.
    let program = command.split_whitespace().next().unwrap_or_default();
    let output = tokio::time::timeout(COMMAND_TIMEOUT, shell.output())
        .await
        .map_err(|_| fail!("secret_unavailable-slow", program = program, limit = COMMAND_TIMEOUT))?
        .map_err(|cause| fail!("secret_unavailable-command", program = program, cause = &cause))?;
    if !output.status.success() {
        let cause = format!("{}; {}", output.status, String::from_utf8_lossy(&output.stderr).trim());
        return Err(fail!("secret_unavailable-command", program = program, cause = cause));
    }
    Ok(output.stdout)
}

pub async fn reveal(secret: &Secret) -> Result<String> {
    let Secret::Command { command, folder } = secret else {
        let is_in_a_file = matches!(secret, Secret::File(_) | Secret::WholeFile(_));
        return without_blocking_others(is_in_a_file, || at_hand(secret)).unwrap_or(Ok(String::new()));
    };
    let text = first_line(&String::from_utf8_lossy(&output_of(command, folder, &[]).await?));
    masks::note_fetched(command, &text);
    Ok(text)
}

impl Masks {
    /// The password of a record is not among the operator's secrets.
    pub fn of_login(server: &Server) -> Self {
        Self::new(server.login.password.iter().filter_map(|password| at_hand(password)?.ok()))
    }
}
