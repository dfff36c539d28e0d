//! `file_write` and `file_edit`.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use memchr::memmem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backup::{Backup, back_up};
use super::{DiffBudget, Form, comparable};
use crate::error::{Case, Result, fail};
use crate::files::diff::Difference;
use crate::files::{locks, sha256, write};
use crate::fs::Attributes;
use crate::i18n::msg;
use crate::masks::{self, Masks};
use crate::output::text::decode;
use crate::pipeline::arguments::SudoChoice;
use crate::pipeline::file_access::{FileAccess, FileOrigin, FileSource, Located};
use crate::pipeline::limits::check_size;
use crate::pipeline::{Call, Tool, Toolset};
use crate::policy::{Permit, Usage};

const MOST_COMPARED: usize = 1 << 28;
/// How often a change is made anew because the file changed under it, as through another alias.
const MOST_TRIES: usize = 50;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::acting("file_write", Toolset::Default, plan_write, write),
        Tool::acting("file_edit", Toolset::Default, plan_edit, edit),
    ]
}

#[derive(Clone, Deserialize, JsonSchema)]
struct WriteOptions {
    source: FileSource,
    encoding: Option<Form>,
    #[serde(default)]
    dry_run: bool,
    #[serde(default)]
    backup: bool,
    expected_hash: Option<String>,
    sudo: Option<SudoChoice>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Write {
    #[serde(flatten)]
    options: WriteOptions,
    content: String,
    create_dirs: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Edit {
    #[serde(flatten)]
    options: WriteOptions,
    old_string: Option<String>,
    new_string: Option<String>,
    #[serde(default)]
    replace_all: bool,
    new_content: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Written {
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
    warnings: Option<Vec<String>>,
}

/// A file that no other call is changing through the same alias.
pub struct LockedFile {
    pub located: Located,
    /// `None` for a file that is missing, or too large to be held.
    old: Option<Vec<u8>>,
    _turn: tokio::sync::OwnedMutexGuard<()>,
}

/// Has the rules judge a change to this file.
pub async fn locate_for_writing(call: &Call, source: &FileSource, sudo: Option<String>) -> Result<Located> {
    let located = call.locate(source, sudo, Usage::Written).await?;
    located.end.check_leaf("".as_ref())?;
    Ok(located)
}

impl LockedFile {
    pub async fn take(call: &Call, mut located: Located) -> Result<Self> {
        let turn = locks::lock(&format!("alias {:?}", located.access.alias), located.end.path.as_bytes()).await;
        located.meta = located.end.files.stat(&located.end.path, false).await?;
        let old = if located.meta.is_some() { comparable(call, &located.file()?).await? } else { None };
        Ok(Self { located, old, _turn: turn })
    }

    /// Fails with the reason why there is none.
    pub async fn content(&self, call: &Call) -> Result<&Vec<u8>> {
        let Some(old) = &self.old else {
            self.located.file()?.whole(call.setup.config.limits.stdin).await?;
            return Err(fail!(
                "hash_mismatch-meanwhile",
                side = self.located.end.files.side(),
                path = &self.located.end.path
            ));
        };
        Ok(old)
    }

    /// `mode` is for a file that is new. Returns whether it was replaced in one step.
    pub async fn replace(&self, call: &Call, content: &[u8], mode: Option<u32>, _: &Permit) -> Result<bool> {
        let Located { end, meta, .. } = &self.located;
        let mode = meta.map(|meta| meta.mode).or(mode);
        let owner = meta.and_then(|meta| meta.owner);
        let seen = write::Seen { meta: *meta, content: self.old.as_deref() };
        let write::Replaced { is_atomic, warning } =
            write::file(&end.files, &end.path, seen, content, Attributes { mode, owner, modified: None }).await?;
        if let Some(warning) = warning {
            call.warn(warning);
        }
        Ok(is_atomic)
    }

    fn bytes(&self, call: &Call, name: &str, text: &str, form: Option<Form>) -> Result<Vec<u8>> {
        let encoding = self.located.access.encoding;
        let bytes = match (form, encoding.encode(text)) {
            (Some(Form::Base64), _) => BASE64_STANDARD
                .decode(text.split_ascii_whitespace().collect::<String>())
                .map_err(|cause| fail!("bad_argument-base64", name = name, cause = cause.to_string()))?,
            (_, (bytes, _, false)) => bytes.into_owned(),
            _ => return Err(fail!("bad_argument-unencodable", name = name, encoding = encoding.name())),
        };
        check_size(name, bytes.len(), call.setup.config.limits.stdin, "stdin").map(|()| bytes)
    }

    async fn check_hash(&self, expected: Option<&String>) -> Result<()> {
        let Some(expected) = expected else { return Ok(()) };
        let found = if let Some(old) = &self.old { sha256(old) } else { self.located.file()?.hash().await? };
        let is_same = found.eq_ignore_ascii_case(expected.trim());
        is_same.then_some(()).ok_or_else(|| fail!("hash_mismatch", path = &self.located.end.path, found = found))
    }

    async fn finish(
        self,
        call: &Call,
        options: &WriteOptions,
        new: Vec<u8>,
        shows_diff: bool,
        permit: &Permit,
    ) -> Result<Written> {
        let Located { access, end, meta, .. } = &self.located;
        let old = self.old.as_deref().unwrap_or_default();
        if Masks::joined([&*masks::current(), &access.own_masks].into_iter()).is_written_back(old, &new) {
            return Err(fail!("masked_content", path = &end.path));
        }
        let changes = self.old.as_ref() != Some(&new);
        let mut backup = None;
        let mut atomic = None;
        let names = if changes && meta.is_some() { end.files.hard_links(&end.path).await } else { None };
        let warning = names.filter(|names| *names > 1).map(|names| msg!("warning-hard_links", count = names - 1));
        if changes && !options.dry_run {
            if let Some(meta) = meta.filter(|_| options.backup) {
                let _in_use = call.app.snapshot_store.in_use.read().await;
                backup = Some(back_up(call, access, vec![(end.path.clone(), meta)]).await?);
            }
            atomic = Some(self.replace(call, &new, None, permit).await?);
        }
        let hash = sha256(&new);
        let size = new.len();
        let mut difference = Difference::default();
        if shows_diff || options.dry_run {
            let old = self.located.version(meta.map_or(Some(Vec::new()), |_| self.old.clone()));
            difference = DiffBudget::new(call, true)
                .difference(old, self.located.version(Some(new)), &[&access.own_masks])
                .await?;
        }
        Ok(Written {
            hash,
            size,
            applied: !options.dry_run,
            existed: meta.is_some(),
            atomic,
            dry_run: options.dry_run.then_some(true),
            would_write: options.dry_run.then_some(changes),
            difference,
            backup,
            warnings: warning.map(|warning| vec![call.say(&warning)]),
            origin: self.located.origin,
        })
    }
}

async fn hold(call: &Call, located: &Located, options: &WriteOptions) -> Result<LockedFile> {
    let held = LockedFile::take(call, located.clone()).await?;
    held.check_hash(options.expected_hash.as_ref()).await.map(|()| held)
}

/// `change` reads the file anew each time.
pub async fn retry_if_changed<T, F: Future<Output = Result<T>>>(change: impl Fn() -> F) -> Result<T> {
    for _ in 1..MOST_TRIES {
        match change().await {
            Err(error) if error.is(Case::ChangedMeanwhile) => {}
            outcome => return outcome,
        }
    }
    change().await
}

async fn write_once(call: &Call, located: &Located, asked: &Write, permit: &Permit) -> Result<Written> {
    let Write { options, content, create_dirs } = asked;
    let held = hold(call, located, options).await?;
    let new = held.bytes(call, "content", content, options.encoding)?;
    let end = &held.located.end;
    if options.source.path.ends_with('/') {
        return Err(fail!("not_a_file-regular", side = end.files.side(), path = &options.source.path));
    }
    match end.path.parent().filter(|_| held.located.meta.is_none()) {
        Some(parent) if *create_dirs == Some(false) => drop(end.files.existing(parent, true).await?),
        Some(parent) if !options.dry_run => end.files.ensure_folder(parent).await?,
        _ => {}
    }
    held.finish(call, options, new, false, permit).await
}

async fn plan_write(call: Arc<Call>, asked: Write) -> Result<(Located, Write)> {
    let sudo = SudoChoice::user(asked.options.sudo.clone())?;
    Ok((locate_for_writing(&call, &asked.options.source, sudo).await?, asked))
}

async fn write(call: Arc<Call>, (located, asked): (Located, Write), permit: Permit) -> Result<Written> {
    retry_if_changed(|| write_once(&call, &located, &asked, &permit)).await
}

/// Where `old` stands, overlapping or not, without cutting a character or a secret in two.
fn occurrences<'a>(
    access: &FileAccess,
    content: &'a [u8],
    old: &'a [u8],
    is_text: bool,
) -> impl Iterator<Item = usize> + use<'a> {
    let mut inside = vec![false; content.len() + 1];
    let secrets = [masks::current().places(content), access.own_masks.places(content)].concat();
    for secret in secrets {
        inside[secret.start + 1..secret.end].fill(true);
    }
    // Only in these can the end of one character be another.
    if is_text && access.encoding != encoding_rs::UTF_8 && !access.encoding.is_single_byte() {
        let mut at = 0;
        while at < content.len() {
            let is_whole =
                |length: &usize| content.get(at..at + length).is_some_and(|it| !decode(it, access.encoding).lossy);
            let length = (1..=4).find(is_whole).unwrap_or(1);
            inside[at + 1..at + length].fill(true);
            at += length;
        }
    }
    let finder = memmem::Finder::new(old);
    let mut from = 0;
    let all =
        std::iter::from_fn(move || finder.find(content.get(from..)?).map(|at| from + at).inspect(|at| from = at + 1));
    all.filter(move |at| !inside[*at] && !inside[at + old.len()])
}

fn substitute(
    call: &Call,
    held: &LockedFile,
    content: &[u8],
    [old, new]: [&[u8]; 2],
    everywhere: bool,
    is_text: bool,
) -> Result<Vec<u8>> {
    let path = &held.located.end.path;
    let mut places = Vec::new();
    let mut count = 0;
    // Checking each of a long text's overlaps with itself would take quadratic time.
    for at in occurrences(&held.located.access, content, old, is_text) {
        places.extend(places.last().is_none_or(|last| at >= last + old.len()).then_some(at));
        count += 1;
        if (count - places.len()).saturating_mul(old.len()) > MOST_COMPARED {
            return Err(fail!("multiple_matches", path = path, count = count));
        }
    }
    if places.is_empty() {
        let differs_by_line_ends = old.contains(&b'\n') && !old.contains(&b'\r') && content.contains(&b'\r');
        return Err(match differs_by_line_ends {
            true => fail!("oldstring_not_found-crlf", path = path),
            false => fail!("oldstring_not_found", path = path),
        });
    } else if !everywhere && count > 1 {
        return Err(fail!("multiple_matches", path = path, count = count));
    }
    let size = content.len() - places.len() * old.len() + places.len().saturating_mul(new.len());
    check_size("content", size, call.setup.config.limits.stdin, "stdin")?;
    let mut edited = Vec::with_capacity(size);
    let mut from = 0;
    for at in places {
        edited.extend_from_slice(&content[std::mem::replace(&mut from, at + old.len())..at]);
        edited.extend_from_slice(new);
    }
    edited.extend_from_slice(&content[from..]);
    Ok(edited)
}

enum Change<'a> {
    Substitute { old: &'a str, new: &'a str },
    Whole(&'a str),
}

impl Edit {
    /// Text that would be ignored is refused, since its author meant it to reach the file.
    fn change(&self) -> Result<Change<'_>> {
        let is_blank = |text: &Option<String>| text.as_ref().is_none_or(String::is_empty);
        match (&self.old_string, &self.new_string, &self.new_content) {
            (Some(old), ..) if old.is_empty() => Err(fail!("bad_argument-empty", name = "old_string")),
            (Some(_), ..) if !is_blank(&self.new_content) => Err(fail!("bad_argument-edit", name = "old_string")),
            (Some(old), Some(new), _) => Ok(Change::Substitute { old, new }),
            (Some(_), None, _) => Err(fail!("missing_argument-new_string")),
            (None, _, Some(_)) if !is_blank(&self.new_string) => Err(fail!("bad_argument-edit", name = "new_string")),
            (None, _, Some(_)) if self.replace_all => Err(fail!("bad_argument-edit", name = "replace_all")),
            (None, _, Some(content)) => Ok(Change::Whole(content)),
            (None, _, None) => Err(fail!("missing_argument-either", first = "old_string", second = "new_content")),
        }
    }
}

async fn edit_once(call: &Call, located: &Located, asked: &Edit, permit: &Permit) -> Result<Written> {
    let change = asked.change()?;
    let options = &asked.options;
    let held = hold(call, located, options).await?;
    let bytes = |name, text: &str| held.bytes(call, name, text, options.encoding);
    let content = held.content(call).await?;
    let new = match change {
        Change::Substitute { old, new } => {
            let old = bytes("old_string", old)?;
            let new = bytes("new_string", new)?;
            if old.is_empty() {
                return Err(fail!("bad_argument-empty", name = "old_string"));
            }
            substitute(call, &held, content, [&old, &new], asked.replace_all, options.encoding != Some(Form::Base64))?
        }
        Change::Whole(content) => bytes("new_content", content)?,
    };
    held.finish(call, options, new, true, permit).await
}

async fn plan_edit(call: Arc<Call>, asked: Edit) -> Result<(Located, Edit)> {
    asked.change()?;
    let sudo = SudoChoice::user(asked.options.sudo.clone())?;
    Ok((locate_for_writing(&call, &asked.options.source, sudo).await?, asked))
}

async fn edit(call: Arc<Call>, (located, asked): (Located, Edit), permit: Permit) -> Result<Written> {
    retry_if_changed(|| edit_once(&call, &located, &asked, &permit)).await
}
