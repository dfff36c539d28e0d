//! Replacing a file in one step: a reader sees the old content or the new, and a failure leaves the old.
//!
//! Where a new file would not be the same file to everything else, the old one is overwritten instead.

use std::io::Read;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use typed_path::{UnixPath, UnixPathBuf};

use super::tree::is_fatal;
use super::{RegularFile, sha256};
use crate::error::{Code, Error, Result, fail};
use crate::fs::{self, Access, AttributeCopy, Attributes, FileKind, Filesystem, Meta, OpenFile};
use crate::i18n::{Message, msg};
use crate::locks;

const WRITES_AHEAD: usize = 8;

/// What the caller saw at the path when it decided to replace it.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub meta: Option<Meta>,
    /// A server gives times in seconds, so only this shows a change that keeps the size.
    pub content: Option<&'a [u8]>,
}

pub enum Replacement {
    Done {
        is_atomic: bool,
        warning: Option<Message>,
    },
    /// Nothing has changed, and the file is to be overwritten. There is no reason when that was asked for.
    Unfit {
        reason: Option<Message>,
    },
}

impl Replacement {
    fn unfit(reason: Message) -> Self {
        Self::Unfit { reason: Some(msg!("warning-written_in_place", reason = reason)) }
    }
}

async fn draft_beside(files: &dyn Filesystem, path: &UnixPath) -> UnixPathBuf {
    let draft = path.with_file_name(format!(".convoi-{}.new", uuid::Uuid::new_v4().simple()));
    files.remove_if_abandoned(&draft).await;
    draft
}

/// Whether an access control list could give anybody more than the mode gives to all.
fn group_has_more_rights(mode: u32) -> bool {
    (mode >> 3) & !mode & 0o7 != 0
}

async fn write_all(file: &dyn OpenFile, chunk: usize, content: &mut (impl Read + Send)) -> Result<()> {
    let mut writes = FuturesUnordered::new();
    let mut offset = 0;
    loop {
        let mut bytes = Vec::new();
        let length = content.take(chunk as u64).read_to_end(&mut bytes).map_err(Error::internal)?;
        if length > 0 {
            writes.push(file.write_at(offset, bytes.into()));
            offset += length as u64;
        }
        if length == 0 || writes.len() >= WRITES_AHEAD {
            let Some(written) = writes.next().await else { break };
            written?;
        }
    }
    file.sync().await
}

/// Writes the draft, and gives it all that the file has beside its content.
async fn fill_draft(
    files: &dyn Filesystem,
    (draft, path): (&UnixPath, &UnixPath),
    replaced: Option<Meta>,
    content: &mut (impl Read + Send),
    wanted: Attributes,
) -> Result<Replacement> {
    // Extended attributes can be given only to a file that its owner may write.
    let mode = wanted.mode.map_or(0o666, |mode| mode & 0o600 | if replaced.is_some() { 0o200 } else { 0 });
    let file = match files.open(draft, Access::Create { mode }, 0).await {
        Err(error) if replaced.is_some() && is_refusal(&error) => return Ok(Replacement::unfit(msg!("unfit-folder"))),
        opened => opened?,
    };
    write_all(&*file, files.chunk(), content).await?;
    let mut warning = None;
    if let Some(old) = replaced {
        // The owner comes first, so that an access control list never holds for the wrong group.
        if wanted.owner.is_some() {
            drop(files.set(draft, Attributes { owner: wanted.owner, ..Attributes::default() }).await);
        }
        match files.copy_extended_attributes(path, draft).await? {
            AttributeCopy::Done => {}
            AttributeCopy::Failed => return Ok(Replacement::unfit(msg!("unfit-attributes"))),
            // With a list, the group's bits are only a mask: the mode alone would widen access.
            AttributeCopy::Unknown if group_has_more_rights(old.mode) => {
                return Ok(Replacement::unfit(msg!("unfit-acl_unknown")));
            }
            AttributeCopy::Unknown => warning = Some(msg!("warning-acl_unknown", side = files.side())),
        }
    }
    let Meta { mode, owner, .. } = file.close(wanted).await?.meta;
    let is_kept = wanted.mode.is_none_or(|wanted| wanted == mode) && (wanted.owner.is_none() || wanted.owner == owner);
    match replaced {
        _ if is_kept => Ok(Replacement::Done { is_atomic: true, warning }),
        Some(old) if wanted.owner.is_none() || wanted.owner == old.owner => Ok(Replacement::unfit(msg!("unfit-owner"))),
        _ => Err(fail!("permission_denied-owner", side = files.side(), path = path)),
    }
}

/// What a server answers when it will not make or rename a file there.
fn is_refusal(error: &Error) -> bool {
    matches!(error.code(), Code::PermissionDenied | Code::FileError)
}

async fn check_unchanged(files: &Arc<dyn Filesystem>, path: &UnixPath, seen: Seen<'_>) -> Result<()> {
    let now = files.stat(path, false).await?;
    let mut is_same = now.map(|now| now.version()) == seen.meta.map(|seen| seen.version());
    if is_same && let Some(content) = seen.content {
        is_same = RegularFile::new(files, path.to_owned(), now)?.hash().await? == sha256(content);
    }
    if is_same { Ok(()) } else { Err(fail!("hash_mismatch-meanwhile", side = files.side(), path = path)) }
}

/// By the name alone, which another alias or a linked folder does not change.
async fn lock_unchanged(files: &Arc<dyn Filesystem>, path: &UnixPath, seen: Seen<'_>) -> Result<impl Sized + use<>> {
    let lock = locks::lock(&files.machine(), path.file_name().unwrap_or_default()).await?;
    check_unchanged(files, path, seen).await.map(|()| lock)
}

async fn rename_over(files: &Arc<dyn Filesystem>, draft: &UnixPath, path: &UnixPath, seen: Seen<'_>) -> Result<bool> {
    let _lock = lock_unchanged(files, path, seen).await?;
    files.rename(draft, path, seen.meta.is_some()).await
}

/// Writes straight to the file, and touches nothing after closing it. `half_written` is said if a failure leaves it so.
pub async fn overwrite(
    files: &Arc<dyn Filesystem>,
    path: &UnixPath,
    seen: Seen<'_>,
    mut content: impl Read + Send,
    wanted: Attributes,
    half_written: Message,
) -> Result<()> {
    const OWNER_WRITES: u32 = 0o200;
    const SET_IDS: u32 = 0o6000;
    let _lock = lock_unchanged(files, path, seen).await?;
    let old_mode = seen.meta.map(|old| old.mode);
    let set_mode = |mode| files.set(path, Attributes { mode: Some(mode), ..Attributes::default() });
    let mut mode = old_mode;
    if let Some((wanted, old)) = wanted.mode.zip(old_mode) {
        // The new content must never be open to more people than asked.
        if wanted & old != old {
            set_mode(wanted & old | OWNER_WRITES).await?;
            mode = Some(wanted & old | OWNER_WRITES);
        } else if old & 0o222 == 0 && set_mode(old | OWNER_WRITES).await.is_ok() {
            mode = Some(old | OWNER_WRITES);
        }
    }
    let access = Access::Overwrite { mode: wanted.mode.unwrap_or(0o666) & 0o777 };
    let opened = files.open(path, access, 0).await;
    if let Some(old) = old_mode.filter(|_| opened.is_err() && mode != old_mode) {
        // Nothing was written, so the mode must not stay changed either.
        drop(set_mode(old).await);
    }
    let file = opened?;
    if let Err(error) = write_all(&*file, files.chunk(), &mut content).await {
        let put_back = async |mut old: &[u8]| {
            let file = files.open(path, access, 0).await?;
            write_all(&*file, files.chunk(), &mut old).await?;
            file.hand_over(Attributes { mode: old_mode, ..Attributes::default() }).await
        };
        drop(file);
        return Err(match seen.content {
            Some(old) if put_back(old).await.is_ok() => error,
            _ => error.within(half_written),
        });
    }
    // Writing clears the setuid bit.
    let changed = Attributes {
        mode: wanted.mode.filter(|wanted| Some(*wanted) != mode || wanted & SET_IDS != 0),
        owner: wanted.owner.filter(|owner| Some(*owner) != seen.meta.and_then(|old| old.owner)),
        ..wanted
    };
    let (closed, is_accepted) = file.hand_over(changed).await.map_err(|error| error.within(half_written))?;
    let has_attributes = closed.map_or(is_accepted || changed.mode.is_none(), |closed| {
        changed.mode.is_none_or(|mode| mode == closed.mode)
            && (changed.owner.is_none() || changed.owner == closed.owner)
    });
    if has_attributes { Ok(()) } else { Err(fail!("permission_denied-attributes", side = files.side(), path = path)) }
}

/// Shows `accept` a private copy of the content: beside the file, or else in the account's home.
pub async fn try_draft<F: Future<Output = Result<()>>>(
    files: &dyn Filesystem,
    path: &UnixPath,
    mut content: &[u8],
    accept: impl FnOnce(UnixPathBuf) -> F,
) -> Result<()> {
    let private = Access::Create { mode: 0o600 };
    let mut draft = draft_beside(files, path).await;
    let mut opened = files.open(&draft, private, 0).await;
    if opened.as_ref().is_err_and(is_refusal) {
        draft = draft_beside(files, &files.home().join("draft")).await;
        opened = files.open(&draft, private, 0).await;
    }
    let tried = async {
        let file = opened?;
        write_all(&*file, files.chunk(), &mut content).await?;
        file.close(Attributes::default()).await?;
        accept(draft.clone()).await?;
        files.remove(&draft, FileKind::File).await
    };
    remove_draft_after_failure(files, &draft, path, tried.await).await
}

/// If it cannot, the error names the draft.
async fn remove_draft_after_failure<T>(
    files: &dyn Filesystem,
    draft: &UnixPath,
    path: &UnixPath,
    outcome: Result<T>,
) -> Result<T> {
    let Err(mut error) = outcome else { return outcome };
    // The caller knows nothing of the draft.
    error.rename_path(draft, path);
    match files.remove_leftover(draft).await {
        Err(cause) if is_fatal(&cause) || files.stat(draft, false).await.is_ok_and(|found| found.is_some()) => {
            Err(error.within(msg!("place-draft_left", path = draft)))
        }
        _ => Err(error),
    }
}

/// `accept` gets the path of the whole draft, before that takes the file's place.
pub async fn replace<F: Future<Output = Result<()>>>(
    files: &Arc<dyn Filesystem>,
    path: &UnixPath,
    seen: Seen<'_>,
    mut content: impl Read + Send,
    wanted: Attributes,
    accept: impl FnOnce(UnixPathBuf) -> F,
) -> Result<Replacement> {
    let replaced = seen.meta.filter(|old| old.kind == FileKind::File);
    if files.writes_in_place() && replaced == seen.meta {
        return Ok(Replacement::Unfit { reason: None });
    } else if replaced.is_some() && files.hard_links(path).await.is_some_and(|names| names > 1) {
        return Ok(Replacement::unfit(msg!("unfit-hard_links")));
    }
    let draft = draft_beside(&**files, path).await;
    let put_in_place = async {
        let filled = fill_draft(&**files, (&draft, path), replaced, &mut content, wanted).await?;
        let Replacement::Done { warning, .. } = filled else { return Ok(filled) };
        accept(draft.clone()).await?;
        match rename_over(files, &draft, path, seen).await {
            Err(error) if is_refusal(&error) && replaced.is_some() => Ok(Replacement::unfit(msg!("unfit-rename"))),
            renamed => renamed.map(|is_atomic| Replacement::Done { is_atomic, warning }),
        }
    };
    let mut outcome = put_in_place.await.map_err(|error: Error| match error.code() {
        Code::FileError | Code::NotFound => fs::suggesting_in_place(error, path, &draft),
        _ => error,
    });
    if let Ok(Replacement::Unfit { reason: Some(reason) }) = &mut outcome
        && let Err(cause) = files.remove(&draft, FileKind::File).await
        && !matches!(files.stat(&draft, false).await, Ok(None))
    {
        *reason = msg!("pair", first = reason.clone(), second = msg!("warning-litter", path = &draft, cause = cause));
    }
    remove_draft_after_failure(&**files, &draft, path, outcome).await
}

pub async fn link(
    files: &Arc<dyn Filesystem>,
    path: &UnixPath,
    seen: Option<Meta>,
    target: &UnixPath,
    owner: Option<(u32, u32)>,
) -> Result<()> {
    let seen = Seen { meta: seen, content: None };
    let give_owner = async |link: &UnixPath| {
        let made = files.stat(link, false).await?.and_then(|made| made.owner);
        match owner.filter(|owner| made != Some(*owner)) {
            Some(owner) => files.own_link(link, owner).await,
            None => Ok(()),
        }
    };
    if !files.renames_links() {
        check_unchanged(files, path, seen).await?;
        files.make_link_in_place(path, target, true).await?;
        return give_owner(path).await;
    }
    let draft = draft_beside(&**files, path).await;
    let place = async {
        files.make_link(&draft, target).await?;
        give_owner(&draft).await?;
        rename_over(files, &draft, path, seen).await.map(drop)
    };
    remove_draft_after_failure(&**files, &draft, path, place.await).await
}
