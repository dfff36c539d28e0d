//! Checks of size that several tools share.

use super::Call;
use super::arguments::plain;
pub use crate::config::check_size;
use crate::error::{Result, fail};

/// For each step that a workflow may have.
const DEPENDENCIES_PER_STEP: usize = 20;

pub fn check_total(call: &Call, jobs: usize) -> Result<()> {
    let limit = call.setup.config.limits.targets;
    if jobs > limit { Err(fail!("too_large-targets", count = jobs, limit = limit)) } else { Ok(()) }
}

/// Each dependency is stored, and is visited when what it waits for ends.
pub fn check_dependencies(call: &Call, count: usize) -> Result<()> {
    let limit = call.setup.config.limits.steps.saturating_mul(DEPENDENCIES_PER_STEP);
    if count > limit { Err(fail!("too_large-dependencies", count = count, limit = limit)) } else { Ok(()) }
}

const LONGEST_PATH: usize = 4096;

pub fn check_path(name: &str, path: &str) -> Result<()> {
    plain(name, path)?;
    if path.len() > LONGEST_PATH { Err(fail!("too_large-path", name = name, limit = LONGEST_PATH)) } else { Ok(()) }
}

/// A terminal silently drops what a line holds past 4095 bytes.
const LONGEST_LINE: usize = 4000;

pub fn check_typed(call: &Call, name: &str, text: &str) -> Result<()> {
    check_size(name, text.len(), call.setup.config.limits.message, "message")?;
    match text.lines().any(|line| line.len() > LONGEST_LINE) {
        true => Err(fail!("too_large-line", name = name, limit = LONGEST_LINE)),
        false => Ok(()),
    }
}
