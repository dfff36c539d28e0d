//! An edit as a job. It is made at most once: the hashes that are stored beforehand tell whether it was.

use std::sync::Arc;
use std::time::Duration;

use super::{EditedFile, LockedFile, Validator, retry_if_changed};
use crate::error::{Code, Result, fail};
use crate::exec::Sudo;
use crate::files::write::Replacement;
use crate::files::{diff, sha256};
use crate::fs::{self, Meta};
use crate::i18n::msg;
use crate::inventory::setup::Setup;
use crate::masks::Masks;
use crate::model::attempt::EditReport;
use crate::model::job::{Job, Status};
use crate::model::now;
use crate::model::spec::{Edit, Side};
use crate::model::state::{Event, Outcome};
use crate::policy::Usage;
use crate::snapshots::{BACKUP_TAG, Snapshot, SnapshotStore};
use crate::ssh::{Pool, Target};
use crate::store::Store;
use crate::sync::blocking;
use crate::transfer::{Endpoint, PathGuard};

const DIFF_BYTES: usize = 4096;

pub struct EditExecutor {
    pub pool: Arc<Pool>,
    pub store: Arc<dyn Store>,
    pub snapshot_store: SnapshotStore,
}

/// What the edit would do, and the new content.
async fn plan(locked: &LockedFile, edit: &Edit) -> Result<(EditReport, Vec<u8>)> {
    let new = locked.edited(edit).await?;
    let is_changed = locked.differs_from(&new, edit.mode);
    let [before, after] = locked.versions(&edit.path, new.clone());
    let masks = locked.file.own_masks.clone();
    let difference = blocking(move || Ok(diff::between(&before, &after, Some(DIFF_BYTES), &masks))).await?;
    let warnings = Vec::from_iter(difference.diff_truncated.map(|_| msg!("warning-diff_cut")));
    let old_hash = if locked.meta.is_some() { Some(locked.hash().await?) } else { None };
    let diff = difference.diff.filter(|diff| !diff.is_empty());
    let report = EditReport {
        old_hash,
        hash: sha256(&new),
        size: new.len(),
        is_changed,
        diff,
        warnings,
        ..EditReport::default()
    };
    Ok((report, new))
}

impl EditExecutor {
    async fn open(&self, edit: &Edit, target: &Target, setup: &Setup, guard: Option<PathGuard>) -> Result<EditedFile> {
        let server = &target.server;
        let sudo = Sudo::of(edit.sudo.as_ref(), server).await?;
        let longest_silence = Some(server.longest_silence().saturating_mul(2));
        let files = fs::connect(&self.pool, target, sudo, longest_silence).await?;
        let rules = guard.map(|guard| (guard, Side::Target, Usage::Written));
        let (end, _) = Endpoint { path: files.absolute(&edit.path), files, sandbox: None, rules }.resolved().await?;
        Ok(EditedFile {
            end,
            alias: Some(server.alias.clone()),
            encoding: setup.inventory.encoding_of(&server.alias),
            own_masks: Arc::new(Masks::of_login(server)),
            most_bytes: setup.config.limits.stdin,
        })
    }

    pub async fn preview(
        &self,
        edit: &Edit,
        target: &Target,
        setup: &Setup,
        guard: Option<PathGuard>,
    ) -> Result<EditReport> {
        Ok(plan(&self.open(edit, target, setup, guard).await?.lock().await?, edit).await?.0)
    }

    /// Records the attempt's end, or fails with what keeps it from going on. After an error, call again.
    pub async fn advance(
        &self,
        mut job: Job,
        edit: &Edit,
        target: &Target,
        setup: &Setup,
        guard: Option<PathGuard>,
        retry_after: Duration,
    ) -> Result<()> {
        let file = self.open(edit, target, setup, guard).await?;
        if job.status == Status::Pending {
            let Some(started) = self.store.claim(&job, target.server.warnings.clone(), None).await? else {
                return Ok(());
            };
            job = started;
        }
        let end = |outcome| Event::End { outcome, retry_after };
        let events = if let Some(begun) = job.open_attempt().and_then(|attempt| attempt.edit.as_ref()) {
            let locked = file.lock().await?;
            let found = if locked.meta.is_some() { Some(locked.hash().await?) } else { None };
            // A drop box may have taken it.
            let may_have_left = found.is_none() && file.is_written_in_place(edit);
            if found == begun.old_hash && !may_have_left {
                vec![Event::Edit(None)]
            } else if found.as_ref() == Some(&begun.hash) {
                vec![end(Outcome::Completed)]
            } else {
                vec![end(Outcome::Crashed(fail!("outcome_unknown-edit", path = &file.end.path)))]
            }
        } else {
            let validator = Validator { pool: &self.pool, target, edit };
            match retry_if_changed(|| self.apply(&job, &file, &validator)).await {
                Ok(report) => vec![Event::Edit(Some(report)), end(Outcome::Completed)],
                Err(error) if error.is_transient() || error.code() == Code::SftpEnded => return Err(error),
                Err(error) if error.code() == Code::ValidationFailed => {
                    vec![Event::Edit(None), end(Outcome::Failed(error))]
                }
                Err(error) => vec![end(Outcome::Failed(error))],
            }
        };
        self.store.transition(job.position(), events).await.map(drop)
    }

    async fn apply(&self, job: &Job, file: &EditedFile, validator: &Validator<'_>) -> Result<EditReport> {
        let edit = validator.edit;
        let locked = file.lock().await?;
        let (mut report, new) = plan(&locked, edit).await?;
        if !report.is_changed {
            return Ok(report);
        }
        if let Some(meta) = locked.meta.filter(|_| edit.backup) {
            report.backup = Some(self.back_up(job, file, edit, meta).await?);
        }
        self.record(job, &report).await?;
        match locked.replace(&new, edit.mode, edit.in_place, Some(validator)).await? {
            Replacement::Done { is_atomic, warning } => {
                report.is_atomic = Some(is_atomic);
                report.warnings.extend(warning);
            }
            Replacement::Unfit { reason } => {
                if let Some(meta) = locked.meta.filter(|_| report.backup.is_none()) {
                    report.backup = Some(self.back_up(job, file, edit, meta).await?);
                    self.record(job, &report).await?;
                }
                locked.overwrite(&new, edit.mode, report.backup.as_ref()).await?;
                report.is_atomic = Some(false);
                report.warnings.extend(reason);
            }
        }
        Ok(report)
    }

    async fn record(&self, job: &Job, report: &EditReport) -> Result<()> {
        let recorded = self.store.transition(job.position(), vec![Event::Edit(Some(report.clone()))]).await?;
        recorded.map(drop).ok_or_else(|| fail!("cancelled"))
    }

    /// Gives the snapshot's id.
    async fn back_up(&self, job: &Job, file: &EditedFile, edit: &Edit, meta: Meta) -> Result<String> {
        let Endpoint { files, path, .. } = &file.end;
        let created_at = now();
        let snapshot = Snapshot {
            id: format!("snap_{}_{}", created_at.as_millisecond(), job.id.simple()),
            tag: Some(format!("{BACKUP_TAG}{}", job.id)),
            alias: file.alias.clone(),
            sudo: edit.sudo.clone(),
            home: files.home().to_string_lossy().into_owned(),
            paths: vec![path.to_string_lossy().into_owned()],
            created_at,
            ..Snapshot::default()
        };
        let _in_use = self.snapshot_store.in_use.read().await;
        Ok(self.snapshot_store.take(snapshot, files, vec![(path.clone(), meta)]).await?.0.id)
    }
}
