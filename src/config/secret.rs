//! Fetching a secret at the moment of its use.

use std::process::Stdio;
use std::time::Duration;

use super::files::TextFile;
use crate::error::{Result, fail};
use crate::model::server::Secret;

/// Long enough for a person to unlock a password manager.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// A file or a command gives its first line, as `pass show` expects.
pub async fn reveal(secret: &Secret) -> Result<String> {
    let text = match secret {
        Secret::Text(text) => return Ok(text.clone()),
        Secret::Unusable(error) => return Err(error.clone()),
        Secret::Variable(name) => {
            return std::env::var(name).map_err(|_| fail!("secret_unavailable-variable", name = name, pid = std::process::id()));
        }
        Secret::File(path) => TextFile::read(path).map_err(|cause| fail!("secret_unavailable-file", cause = cause))?.text,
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
