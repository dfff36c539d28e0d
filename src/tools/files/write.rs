//! `file_write` and `file_edit`: at once on one machine, or as jobs.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backup::{Backup, back_up};
use super::{DiffBudget, Form, SourceArguments};
use crate::edit::{self, LockedFile, Validator, retry_if_changed};
use crate::error::{Result, fail};
use crate::files::diff::Difference;
use crate::files::sha256;
use crate::files::write::Replacement;
use crate::model::job::Kind;
use crate::model::spec::{Change, Edit, Work};
use crate::pipeline::arguments::{Names, SudoChoice};
use crate::pipeline::file_access::{FileAccess, FileOrigin, FileSource, Located};
use crate::pipeline::job_request::{JobRequest, Options, RequestedStep};
use crate::pipeline::limits::{check_path, check_size};
use crate::pipeline::submit::JobToolResult;
use crate::pipeline::{Call, Tool, Toolset};
use crate::policy::{Action, Permit, Usage};
use crate::ssh::{ConnectionKind, Target};
use crate::store::Arguments;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::acting("file_write", Toolset::Default, plan::<WriteArguments>, act)
            .or_as_job::<EitherResult>(Tool::job("file_write", Toolset::Default, request::<WriteArguments>), needs_jobs)
            .unlisting(&Options::NAMES),
        Tool::acting("file_edit", Toolset::Default, plan::<EditArguments>, act)
            .or_as_job::<EitherResult>(Tool::job("file_edit", Toolset::Default, request::<EditArguments>), needs_jobs)
            .keeping_blanks(&["old_string", "new_string", "new_content"])
            .unlisting(&Options::NAMES),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct WriteOptions {
    alias: Option<Names>,
    path: Option<String>,
    source: Option<FileSource>,
    encoding: Option<Form>,
    #[serde(default)]
    backup: bool,
    #[serde(default)]
    in_place: bool,
    expected_hash: Option<String>,
    validate: Option<String>,
    sudo: Option<SudoChoice>,
    #[serde(flatten)]
    options: Options,
}

#[derive(Deserialize, JsonSchema)]
struct WriteArguments {
    #[serde(flatten)]
    write_options: WriteOptions,
    content: String,
    mode: Option<String>,
    create_dirs: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct EditArguments {
    #[serde(flatten)]
    write_options: WriteOptions,
    old_string: Option<String>,
    new_string: Option<String>,
    #[serde(default)]
    replace_all: bool,
    new_content: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Written {
    origin: FileOrigin,
    hash: String,
    size: usize,
    applied: bool,
    existed: bool,
    atomic: Option<bool>,
    dry_run: Option<bool>,
    would_write: Option<bool>,
    #[serde(flatten)]
    difference: Difference,
    backup: Option<Backup>,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum EitherResult {
    AtOnce(Box<Written>),
    AsJobs(JobToolResult),
}

/// The arguments of either tool.
trait AsksForChange {
    /// With the mode, if one is asked for.
    fn into_change(self) -> Result<(WriteOptions, Change, Option<u32>)>;
}

impl AsksForChange for WriteArguments {
    fn into_change(self) -> Result<(WriteOptions, Change, Option<u32>)> {
        let octal = |text: String| {
            let mode = u32::from_str_radix(text.trim().trim_start_matches("0o"), 8).ok().filter(|mode| *mode <= 0o7777);
            mode.ok_or_else(|| fail!("bad_argument-mode", given = text))
        };
        let change = Change::Write { content: self.content, create_dirs: self.create_dirs != Some(false) };
        Ok((self.write_options, change, self.mode.map(octal).transpose()?))
    }
}

impl AsksForChange for EditArguments {
    /// Text that would be ignored is refused, since its author meant it to reach the file.
    fn into_change(self) -> Result<(WriteOptions, Change, Option<u32>)> {
        let is_blank = |text: &Option<String>| text.as_ref().is_none_or(String::is_empty);
        let old_string = self.old_string.filter(|old| !old.is_empty() || is_blank(&self.new_content));
        let change = match (old_string, self.new_string, self.new_content) {
            (Some(old), ..) if old.is_empty() => Err(fail!("bad_argument-empty", name = "old_string")),
            (Some(_), _, content) if !is_blank(&content) => Err(fail!("bad_argument-edit", name = "old_string")),
            (Some(old), Some(new), _) => Ok(Change::Substitute { old, new, everywhere: self.replace_all }),
            (Some(_), None, _) => Err(fail!("missing_argument-new_string")),
            (None, new, Some(_)) if !is_blank(&new) => Err(fail!("bad_argument-edit", name = "new_string")),
            (None, _, Some(_)) if self.replace_all => Err(fail!("bad_argument-edit", name = "replace_all")),
            (None, _, Some(content)) => Ok(Change::Replace { content }),
            (None, _, None) => Err(fail!("missing_argument-either", first = "old_string", second = "new_content")),
        };
        Ok((self.write_options, change?, None))
    }
}

/// Several servers, or an option that only a job has.
fn needs_jobs(call: &Call, arguments: &Arguments) -> bool {
    let names = arguments.get("alias").and_then(|alias| Names::deserialize(alias).ok());
    names.is_some_and(|names| call.targets(&names).is_ok_and(|targets| !targets.single))
        || Options::NAMES.iter().any(|name| arguments.contains_key(*name))
}

struct CheckedEdit {
    edit: Edit,
    source: FileSource,
    servers: Option<Names>,
    options: Options,
}

fn check(call: &Call, asked: impl AsksForChange) -> Result<CheckedEdit> {
    let (given, change, mode) = asked.into_change()?;
    let alias = given.alias.as_ref().map(|names| names.as_slice().join(","));
    let source = SourceArguments { alias, path: given.path, source: given.source }.source()?;
    if let Some(command) = &given.validate {
        check_size("validate", command.len(), call.setup.config.limits.message, "message")?;
        // It would be a way to run commands on this machine.
        source.alias.as_ref().ok_or_else(|| fail!("bad_argument-needs_server", name = "validate"))?;
    }
    let edit = Edit {
        path: source.path.clone(),
        change,
        is_base64: given.encoding == Some(Form::Base64),
        expected_hash: given.expected_hash,
        mode,
        validate: given.validate.as_deref().map(edit::check_command).transpose()?,
        variables: Default::default(),
        backup: given.backup,
        in_place: given.in_place,
        sudo: SudoChoice::user(given.sudo)?,
    };
    let servers = given.alias.or(source.alias.clone().map(Names::One));
    Ok(CheckedEdit { edit, source, servers, options: given.options })
}

async fn request<A: AsksForChange>(call: Arc<Call>, asked: A) -> Result<JobRequest> {
    let CheckedEdit { edit, servers, options, .. } = check(&call, asked)?;
    let servers = servers.ok_or_else(|| fail!("bad_argument-needs_server", name = "source"))?;
    check_path("path", &edit.path)?;
    let length = match &edit.change {
        Change::Write { content, .. } | Change::Replace { content } => content.len(),
        Change::Substitute { old, new, .. } => old.len().max(new.len()),
    };
    check_size("content", if edit.is_base64 { length / 2 } else { length }, call.setup.config.limits.stdin, "stdin")?;
    let summary = edit.path.clone();
    Ok(RequestedStep::new(Work::Edit(edit), Kind::Edit, summary, call.targets(&servers)?, options).into())
}

/// Has the rules judge a change to this file.
pub async fn locate_for_writing(call: &Call, source: &FileSource, sudo: Option<String>) -> Result<Located> {
    let located = call.locate(source, sudo, Usage::Written).await?;
    located.end.check_leaf("".as_ref())?;
    Ok(located)
}

#[derive(Default)]
pub struct Manner<'a> {
    pub mode: Option<u32>,
    pub backup: bool,
    pub in_place: bool,
    pub validator: Option<Validator<'a>>,
}

/// Returns whether it was replaced in one step, and its backup.
pub async fn write(
    call: &Call,
    access: &FileAccess,
    locked: &LockedFile,
    content: &[u8],
    manner: Manner<'_>,
    _: &Permit,
) -> Result<(bool, Option<Backup>)> {
    let take_backup = || async {
        let Some(meta) = locked.meta else { return Ok(None) };
        let _in_use = call.app.snapshot_store.in_use.read().await;
        back_up(call, access, vec![(locked.file.end.path.clone(), meta)]).await.map(Some)
    };
    let mut backup = if manner.backup { take_backup().await? } else { None };
    let (is_atomic, warning) =
        match locked.replace(content, manner.mode, manner.in_place, manner.validator.as_ref()).await? {
            Replacement::Done { is_atomic, warning } => (is_atomic, warning),
            Replacement::Unfit { reason } => {
                if backup.is_none() {
                    backup = take_backup().await?;
                }
                locked.overwrite(content, manner.mode, backup.as_ref().map(|backup| &backup.snapshot_id)).await?;
                (false, reason)
            }
        };
    if let Some(warning) = warning {
        call.warn(warning);
    }
    Ok((is_atomic, backup))
}

struct PlannedEdit {
    edit: Edit,
    located: Located,
    /// Where `validate` runs.
    target: Option<Target>,
    is_dry_run: bool,
}

async fn plan<A: AsksForChange>(call: Arc<Call>, asked: A) -> Result<PlannedEdit> {
    let CheckedEdit { edit, source, options, .. } = check(&call, asked)?;
    let located = locate_for_writing(&call, &source, edit.sudo.clone()).await?;
    let mut target = None;
    if let Some((validation, alias)) =
        edit.validation(&located.end.path.to_string_lossy()).zip(located.access.alias.as_ref())
    {
        call.warn_if_ignored("validate", options.dry_run);
        let running = |action: Action| action.running(&validation, 0..1);
        target = Some(call.target(alias, ConnectionKind::Command, running).await?);
    }
    Ok(PlannedEdit { edit, located, target, is_dry_run: options.dry_run })
}

async fn act(call: Arc<Call>, planned: PlannedEdit, permit: Permit) -> Result<Written> {
    retry_if_changed(|| change_once(&call, &planned, &permit)).await
}

async fn change_once(call: &Call, planned: &PlannedEdit, permit: &Permit) -> Result<Written> {
    let PlannedEdit { edit, located, target, is_dry_run } = planned;
    let locked = located.edited(call).lock().await?;
    let new = locked.edited(edit).await?;
    let changes = locked.differs_from(&new, edit.mode);
    let mut backup = None;
    let mut atomic = None;
    if changes && !is_dry_run {
        let validator = target.as_ref().map(|target| Validator { pool: &call.app.pool, target, edit });
        let manner = Manner { mode: edit.mode, backup: edit.backup, in_place: edit.in_place, validator };
        let (is_atomic, taken) = write(call, &located.access, &locked, &new, manner, permit).await?;
        (atomic, backup) = (Some(is_atomic), taken);
    }
    let hash = sha256(&new);
    let size = new.len();
    let mut difference = Difference::default();
    if *is_dry_run || !matches!(edit.change, Change::Write { .. }) {
        let [before, after] = locked.versions(&located.origin.label, new);
        difference = DiffBudget::new(call, true).difference(before, after, &[&located.access.own_masks]).await?;
    }
    Ok(Written {
        origin: located.origin.clone(),
        hash,
        size,
        applied: !is_dry_run,
        existed: locked.meta.is_some(),
        atomic,
        dry_run: is_dry_run.then_some(true),
        would_write: is_dry_run.then_some(changes),
        difference,
        backup,
    })
}
