//! Changing one file's content, at once for a tool or as a job.

mod executor;
mod substitute;
mod validation;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use encoding_rs::Encoding;
pub use executor::EditExecutor;
pub use validation::{Validator, check_command};

use crate::config::check_size;
use crate::error::{Case, Code, Result, fail};
use crate::files::diff::Version;
use crate::files::write::{self, Replacement};
use crate::files::{RegularFile, sha256};
use crate::fs::{Attributes, Meta};
use crate::i18n::msg;
use crate::locks;
use crate::masks::{self, Masks};
use crate::model::spec::{Change, Edit};
use crate::transfer::Endpoint;

/// How often a change is made anew because the file changed under it, as through another alias.
const MOST_TRIES: usize = 50;

/// With its links followed, and judged by the rules.
#[derive(Clone)]
pub struct EditedFile {
    pub end: Endpoint,
    /// `None` for this machine.
    pub alias: Option<String>,
    pub encoding: &'static Encoding,
    pub own_masks: Arc<Masks>,
    pub most_bytes: u64,
}

/// A file that nothing else is changing through the same alias.
pub struct LockedFile {
    pub file: EditedFile,
    pub meta: Option<Meta>,
    /// `None` for a file that is missing, or too large to be held.
    old: Option<Vec<u8>>,
    _turn: locks::LockGuard,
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

impl EditedFile {
    pub async fn lock(&self) -> Result<LockedFile> {
        let turn = locks::lock(&format!("alias {:?}", self.alias), self.end.path.as_bytes()).await?;
        let meta = self.end.files.stat(&self.end.path, false).await?;
        let mut locked = LockedFile { file: self.clone(), meta, old: None, _turn: turn };
        if meta.is_some() {
            locked.old = match locked.regular()?.whole(self.most_bytes).await {
                Err(error) if error.code() == Code::TooLarge => None,
                bytes => Some(bytes?),
            };
        }
        Ok(locked)
    }

    fn is_written_in_place(&self, edit: &Edit) -> bool {
        edit.in_place || self.end.files.writes_in_place()
    }

    fn bytes(&self, name: &str, text: &str, is_base64: bool) -> Result<Vec<u8>> {
        let bytes = match self.encoding.encode(text) {
            _ if is_base64 => BASE64_STANDARD
                .decode(text.split_ascii_whitespace().collect::<String>())
                .map_err(|cause| fail!("bad_argument-base64", name = name, cause = cause.to_string()))?,
            (bytes, _, false) => bytes.into_owned(),
            _ => return Err(fail!("bad_argument-unencodable", name = name, encoding = self.encoding.name())),
        };
        check_size(name, bytes.len(), self.most_bytes, "stdin").map(|()| bytes)
    }
}

impl LockedFile {
    fn regular(&self) -> Result<RegularFile> {
        RegularFile::new(&self.file.end.files, self.file.end.path.clone(), self.meta)
    }

    /// Fails with the reason why there is none.
    pub async fn content(&self) -> Result<&Vec<u8>> {
        let Some(old) = &self.old else {
            self.regular()?.whole(self.file.most_bytes).await?;
            return Err(fail!(
                "hash_mismatch-meanwhile",
                side = self.file.end.files.side(),
                path = &self.file.end.path
            ));
        };
        Ok(old)
    }

    pub async fn hash(&self) -> Result<String> {
        match &self.old {
            Some(old) => Ok(sha256(old)),
            None => self.regular()?.hash().await,
        }
    }

    /// What the edit makes of the file. It changes nothing.
    pub async fn edited(&self, edit: &Edit) -> Result<Vec<u8>> {
        let Endpoint { files, path, .. } = &self.file.end;
        if let Some(expected) = &edit.expected_hash {
            let found = self.hash().await?;
            if !found.eq_ignore_ascii_case(expected.trim()) {
                return Err(fail!("hash_mismatch", path = path, found = found));
            }
        }
        let bytes = |name, text: &str| self.file.bytes(name, text, edit.is_base64);
        let new = match &edit.change {
            Change::Write { content, create_dirs } => {
                let new = bytes("content", content)?;
                if edit.path.ends_with('/') {
                    return Err(fail!("not_a_file-regular", side = files.side(), path = &edit.path));
                } else if let Some(parent) = path.parent().filter(|_| self.meta.is_none() && !create_dirs) {
                    files.existing(parent, true).await?;
                }
                new
            }
            Change::Replace { content } => self.content().await.and_then(|_| bytes("new_content", content))?,
            Change::Substitute { old, new, everywhere } => {
                let content = self.content().await?;
                let texts = [&bytes("old_string", old)?[..], &bytes("new_string", new)?];
                substitute::substitute(&self.file, content, texts, *everywhere, !edit.is_base64)?
            }
        };
        let masks = Masks::joined([&*masks::current(), &self.file.own_masks].into_iter());
        if masks.is_written_back(self.old.as_deref().unwrap_or_default(), &new) {
            return Err(fail!("masked_content", path = path));
        }
        Ok(new)
    }

    pub fn differs_from(&self, content: &[u8], mode: Option<u32>) -> bool {
        self.old.as_deref() != Some(content) || mode.is_some_and(|mode| self.meta.map(|meta| meta.mode) != Some(mode))
    }

    /// Before and after, for a diff.
    pub fn versions(&self, label: &str, new: Vec<u8>) -> [Version; 2] {
        let old = self.meta.map_or(Some(Vec::new()), |_| self.old.clone());
        [old, Some(new)].map(|bytes| Version { label: label.to_owned(), bytes, encoding: self.file.encoding })
    }

    fn seen(&self) -> write::Seen<'_> {
        write::Seen { meta: self.meta, content: self.old.as_deref() }
    }

    /// Without a `mode`, a file keeps its own.
    fn attributes(&self, mode: Option<u32>) -> Attributes {
        let mode = mode.or(self.meta.map(|meta| meta.mode));
        Attributes { mode, owner: self.meta.and_then(|meta| meta.owner), modified: None }
    }

    /// Where replacing is unfit, the content has been accepted and nothing has changed: back up, then `overwrite`.
    pub async fn replace(
        &self,
        content: &[u8],
        mode: Option<u32>,
        in_place: bool,
        validator: Option<&Validator<'_>>,
    ) -> Result<Replacement> {
        let Endpoint { files, path, .. } = &self.file.end;
        if let Some(parent) = path.parent().filter(|_| self.meta.is_none()) {
            files.ensure_folder(parent).await?;
        }
        let validator = validator.filter(|validator| validator.edit.validate.is_some());
        let is_accepted = &AtomicBool::new(validator.is_none());
        let accept = |draft| async move {
            match validator.filter(|_| !is_accepted.swap(true, Relaxed)) {
                Some(validator) => validator.accept(draft, path).await,
                None => Ok(()),
            }
        };
        let replacement = match in_place {
            true => Replacement::Unfit { reason: None },
            false => write::replace(files, path, self.seen(), content, self.attributes(mode), accept).await?,
        };
        if !is_accepted.load(Relaxed) {
            write::try_draft(&**files, path, content, accept).await?;
        }
        Ok(replacement)
    }

    /// After a failure, the old content is put back if it can be. If not, the error names the `backup`.
    pub async fn overwrite(&self, content: &[u8], mode: Option<u32>, backup: Option<&String>) -> Result<()> {
        let Endpoint { files, path, .. } = &self.file.end;
        let half_written = match backup {
            Some(backup) => msg!("place-half_written_backup", path = path, backup = backup),
            None => msg!("place-partly_written", path = path),
        };
        write::overwrite(files, path, self.seen(), content, self.attributes(mode), half_written).await
    }
}
