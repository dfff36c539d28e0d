//! Fetching a secret at the moment of its use.

use std::process::Stdio;
use std::time::Duration;

use super::files::TextFile;
use crate::error::{Result, fail};
use crate::masks::{self, Masks};
use crate::model::server::{Secret, Server};

/// Long enough for a person to unlock a password manager.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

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
        Secret::Command { .. } => return None,
    })
}

pub async fn reveal(secret: &Secret) -> Result<String> {
    let Secret::Command { command, folder } = secret else { return at_hand(secret).unwrap_or(Ok(String::new())) };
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
    let text = first_line(&String::from_utf8_lossy(&output.stdout));
    masks::note_fetched(command, &text);
    Ok(text)
}

impl Masks {
    /// The password of a record is not among the operator's secrets.
    pub fn of_login(server: &Server) -> Self {
        Self::new(server.login.password.iter().filter_map(|password| at_hand(password)?.ok()))
    }
}
