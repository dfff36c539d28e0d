//! Counting what a transfer did, and judging it.

use std::sync::Mutex;

use typed_path::UnixPath;

use super::interrupts;
use super::journal::{CopiedFile, EarlierPasses};
use crate::error::{Error, Result, fail};
use crate::i18n::{Message, msg};
use crate::model::attempt::{TransferReport, Verified};
use crate::sync::Lock;

/// Past these, failures are only counted, and warnings of one kind are left out.
const LISTED_FAILURES: usize = 1000;
const WARNINGS_OF_A_KIND: usize = 5;

#[derive(Default)]
pub struct ReportBuilder(Mutex<TransferReport>);

impl ReportBuilder {
    pub fn count(&self, change: impl FnOnce(&mut TransferReport)) {
        change(&mut self.0.locked());
    }

    pub fn copied(&self, copied: CopiedFile) {
        let mut report = self.0.locked();
        report.files_copied += 1;
        report.bytes_copied += if copied.verified.is_some() { copied.version.0 } else { 0 };
        report.bytes_resumed += copied.resumed;
        report.bytes_reused += copied.reused;
        report.verified = [report.verified, copied.verified].into_iter().flatten().min();
    }

    /// Counts what earlier passes copied, when no plan could be made to do so.
    pub fn recall(&self, past: &EarlierPasses) {
        self.count(|report| *report = TransferReport { files_deleted: past.deleted, ..TransferReport::default() });
        for copied in past.copied.values() {
            self.copied(*copied);
        }
    }

    /// The weakest check is the one that holds for the whole transfer.
    pub fn skipped(&self, verified: Option<Verified>) {
        let mut report = self.0.locked();
        report.files_skipped += 1;
        report.verified = [report.verified, verified].into_iter().flatten().min();
    }

    pub fn warn(&self, warning: Message) {
        let warnings = &mut self.0.locked().warnings;
        let is_listed = warnings.iter().filter(|other| other.key == warning.key).count() < WARNINGS_OF_A_KIND;
        let more = msg!("warning-more_of_a_kind", limit = WARNINGS_OF_A_KIND);
        if !warnings.contains(&warning) && (is_listed || !warnings.contains(&more)) {
            warnings.push(if is_listed { warning } else { more });
        }
    }

    /// Notes the failure of one path and gives `None`, unless nothing can go on.
    pub fn note<T>(&self, path: &UnixPath, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if !interrupts(&error) => {
                let mut report = self.0.locked();
                report.files_failed += 1;
                if report.failures.len() < LISTED_FAILURES {
                    report.failures.push((path.to_string_lossy().into_owned(), error));
                }
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub fn has_failures(&self) -> bool {
        self.0.locked().files_failed > 0
    }

    pub fn report(&self) -> TransferReport {
        self.0.locked().clone()
    }

    pub fn error(&self) -> Option<Error> {
        let report = self.0.locked();
        let (_, first) = report.failures.first()?;
        let has_one_cause = report.failures.iter().all(|(_, error)| error.code() == first.code());
        Some(if report.files_copied + report.files_skipped == 0 && has_one_cause {
            first.clone()
        } else {
            fail!("partial", failed = report.files_failed, copied = report.files_copied, cause = first.clone())
        })
    }
}
