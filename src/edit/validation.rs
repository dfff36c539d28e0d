//! Having a command on the server accept a draft before it goes live.

use std::time::Duration;

use typed_path::{UnixPath, UnixPathBuf};

use crate::error::{Result, fail};
use crate::facts::{Probe, ProbeOutput};
use crate::model::spec::Edit;
use crate::shell;
use crate::ssh::{Pool, Target};

const LONGEST_VALIDATION: Duration = Duration::from_secs(120);
/// Of the end of what it said.
const QUOTED_BYTES: usize = 900;

pub struct Validator<'a> {
    pub pool: &'a Pool,
    pub target: &'a Target,
    pub edit: &'a Edit,
}

/// Gives the command with no quotes around `%s`, since the path comes with its own.
pub fn check_command(command: &str) -> Result<String> {
    if !command.contains("%s") {
        return Err(fail!("bad_argument-validate"));
    }
    Ok(command.replace("\"%s\"", "%s").replace("'%s'", "%s"))
}

impl Validator<'_> {
    pub(super) async fn accept(&self, draft: UnixPathBuf, path: &UnixPath) -> Result<()> {
        let draft = draft.to_string_lossy();
        let Some(validation) = self.edit.validation(&draft) else { return Ok(()) };
        // Within other quotes, the path's own would not keep it from being read as code.
        let has_quotes = self.edit.validate.iter().any(|command| command.contains(['\'', '"', '`', '\\']));
        if has_quotes && shell::word(&draft) != draft {
            return Err(fail!("bad_argument-validate_path", path = path));
        }
        let exports =
            validation.variables.iter().map(|(name, value)| format!("export {name}={}; ", shell::quote(value)));
        let script = exports.collect::<String>() + &validation.steps[0].command;
        let probe = Probe::of(["sh", "-c", &script]);
        let ProbeOutput { code, stdout, stderr } =
            probe.run(self.pool, self.target, validation.sudo.as_ref(), LONGEST_VALIDATION).await?;
        if code == 0 {
            return Ok(());
        }
        let said = crate::masks::hidden(if stderr.trim().is_empty() { stdout.trim() } else { stderr.trim() });
        let end = &said[said.floor_char_boundary(said.len().saturating_sub(QUOTED_BYTES))..];
        Err(fail!("validation_failed", path = path, code = code, said = end))
    }
}
