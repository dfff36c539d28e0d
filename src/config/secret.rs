//! Fetching a secret at the moment of its use.

use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use super::files::TextFile;
use crate::error::{Result, fail};
use crate::model::server::{Secret, Server};
use crate::sync::Lock;

/// Long enough for a person to unlock a password manager.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// A shorter secret would be found all over ordinary output.
const SHORTEST_MASKED: usize = 4;

/// What each command last gave, since running it again only to mask its answer could prompt a person.
static FROM_COMMANDS: Mutex<Vec<(Secret, String)>> = Mutex::new(Vec::new());

pub async fn reveal(secret: &Secret) -> Result<String> {
    let text = fetch(secret).await?;
    if matches!(secret, Secret::Command { .. }) {
        let mut known = FROM_COMMANDS.locked();
        known.retain(|(other, _)| other != secret);
        known.push((secret.clone(), text.clone()));
    }
    Ok(text)
}

/// The server's secrets, to be hidden in its output.
pub async fn to_mask(server: &Server) -> Vec<String> {
    let login = &server.login;
    let secrets = [&login.password, &login.passphrase, &server.sudo_password].into_iter().flatten();
    let mut texts = Vec::new();
    for secret in secrets.chain(login.answers.iter().map(|(_, secret)| secret)).collect::<Vec<_>>() {
        texts.extend(match secret {
            Secret::Command { .. } => {
                FROM_COMMANDS.locked().iter().find(|(other, _)| other == secret).map(|(_, text)| text.clone())
            }
            _ => fetch(secret).await.ok(),
        });
    }
    texts.retain(|text| text.len() >= SHORTEST_MASKED);
    texts
}

/// A file or a command gives its first line, as `pass show` expects.
async fn fetch(secret: &Secret) -> Result<String> {
    let text = match secret {
        Secret::Text(text) => return Ok(text.clone()),
        Secret::Unusable(error) => return Err(error.clone()),
        Secret::Variable(name) => {
            return std::env::var(name)
                .map_err(|_| fail!("secret_unavailable-variable", name = name, pid = std::process::id()));
        }
        Secret::File(path) => {
            TextFile::read(path).map_err(|cause| fail!("secret_unavailable-file", cause = cause))?.text
        }
        Secret::Command { command, folder } => {
            let mut shell = tokio::process::Command::new("/bin/sh");
            shell.args(["-c", command]).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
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
            String::from_utf8_lossy(&output.stdout).into_owned()
        }
    };
    Ok(text.lines().next().unwrap_or_default().to_owned())
}
