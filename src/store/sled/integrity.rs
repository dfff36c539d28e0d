//! Whether the database still holds all that was committed to it.

use super::database::{Database, FORMAT, Summary};
use super::witness::Witness;
use super::{Files, Reader, audit_log, keys};
use crate::error::{Result, fail};
use crate::model::audit::Event;
use crate::model::job::UNFINISHED;
use crate::store::transaction::changes::{Totals, progress_checksum};
use crate::store::{Head, Scope};

/// A start reads every entry of a store up to this size. Of a larger one it reads the jobs that could still run.
const LARGEST_READ_WHOLE: u64 = 16 << 20;

/// Fails if commits are missing from its end.
pub fn check_latest(reader: &Reader, files: &Files) -> Result<()> {
    let found = reader.database().stored_summary()?.commits;
    match Witness::read(&files.witness) {
        Some(due) if found < due => Err(fail!("store_damaged-behind", path = &files.queue, found = found, due = due)),
        Some(_) => Ok(()),
        None => check_against_audit(reader, files),
    }
}

/// For a store with no witness, as one of an earlier format. A command's launch is committed before it is sent, so
/// the audit cannot know the exit code of a job that a healthy store has not started.
fn check_against_audit(reader: &Reader, files: &Files) -> Result<()> {
    let head: Head = reader.database().get(keys::AUDIT)?.unwrap_or_default();
    // A store that has recorded nothing may be new, beside the audit of one that the operator has removed.
    if head.seq == 0 && reader.database().format()?.is_none() {
        return Ok(());
    }
    audit_log::each_after(&files.audit, head.seq, |record| {
        if record.event != Event::Ended || record.exit_code.is_none() {
            return Ok(());
        }
        match reader.job(record.id) {
            Ok(job) if !job.attempts.is_empty() => Ok(()),
            _ => Err(fail!("store_damaged-audit", path = &files.queue, id = record.id)),
        }
    })
}

/// sled can also pass over a damaged part of its log, and go on with what follows.
pub fn check_entries(database: &Database) -> Result<Summary> {
    let measured = database.measured_summary()?;
    if database.format()? == Some(FORMAT) && measured != database.stored_summary()? {
        return Err(fail!("store_damaged-checksum", path = database.path()));
    }
    Ok(measured)
}

pub fn check_unfinished_jobs(reader: &Reader) -> Result<()> {
    let mut checksum = 0_u64;
    reader.each(&Scope::All, &UNFINISHED, |job| {
        checksum = checksum.wrapping_add(progress_checksum(&job));
        Ok(())
    })?;
    let Totals { checksum: due, .. } = reader.totals()?;
    if checksum == due { Ok(()) } else { Err(fail!("store_damaged-checksum", path = reader.database().path())) }
}

/// Gives the summary that the next commit goes on from.
pub fn check_at_start(reader: &Reader, files: &Files) -> Result<Summary> {
    let database = reader.database();
    let stored = reader.database().stored_summary()?;
    let is_current = database.format()? == Some(FORMAT);
    check_latest(reader, files)?;
    if is_current && stored.bytes > LARGEST_READ_WHOLE {
        check_unfinished_jobs(reader).map(|()| stored)
    } else {
        check_entries(database)
    }
}
