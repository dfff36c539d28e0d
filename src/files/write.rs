//! Replacing a file in one step: a reader sees the old content or the new, and a failure leaves the old.
//!
//! Where a new file would change who has access, the old one is overwritten instead.

use std::io::Read;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use typed_path::{UnixPath, UnixPathBuf};

use super::tree::is_fatal;
use super::{RegularFile, sha256};
use crate::error::{Error, Result, fail};
use crate::fs::{Access, AclCopy, Attributes, FileKind, Filesystem, Meta, OpenFile};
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

pub struct Replaced {
    /// False when the file was overwritten, so that a reader may have seen a part of it.
    pub is_atomic: bool,
    pub warning: Option<Message>,
}

async fn draft_beside(files: &dyn Filesystem, path: &UnixPath) -> UnixPathBuf {
    let draft = path.with_file_name(format!(".convoi-{}.new", uuid::Uuid::new_v4().simple()));
    files.remove_if_abandoned(&draft).await;
    draft
}

/// With an access control list, the group's bits of the mode are only a mask: the mode alone would widen access.
async fn keep_acl(
    files: &dyn Filesystem,
    path: &UnixPath,
    draft: &UnixPath,
    owner: Option<(u32, u32)>,
) -> Result<AclCopy> {
    // The owner comes first, so that the list never holds for the wrong group. The caller checks it afterwards.
    if owner.is_some() {
        drop(files.set(draft, Attributes { owner, ..Attributes::default() }).await);
    }
    match files.copy_acl(path, draft).await? {
        AclCopy::Failed => Err(fail!("permission_denied-acl", side = files.side(), path = path)),
        copied => Ok(copied),
    }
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

async fn fill_draft(
    files: &dyn Filesystem,
    (draft, path): (&UnixPath, &UnixPath),
    replaced: Option<Meta>,
    content: &mut (impl Read + Send),
    wanted: Attributes,
) -> Result<AclCopy> {
    let mode = wanted.mode.map_or(0o666, |mode| mode & 0o600);
    let file = files.open(draft, Access::Create { mode }, 0).await?;
    write_all(&*file, files.chunk(), content).await?;
    // Without the group's bits, no entry of a list has any effect.
    let may_have_acl = |old: &Meta| old.kind == FileKind::File && (old.mode | wanted.mode.unwrap_or(0)) & 0o070 != 0;
    let acl = match replaced.filter(may_have_acl) {
        Some(_) => keep_acl(files, path, draft, wanted.owner).await?,
        None => AclCopy::Done,
    };
    let stays_private = acl == AclCopy::Unknown && replaced.is_some_and(|old| group_has_more_rights(old.mode));
    if stays_private {
        return file.close(Attributes::default()).await.map(|_| acl);
    }
    let Meta { mode, owner, .. } = file.close(wanted).await?.meta;
    let is_kept = wanted.mode.is_none_or(|wanted| wanted == mode) && (wanted.owner.is_none() || wanted.owner == owner);
    if is_kept { Ok(acl) } else { Err(fail!("permission_denied-owner", side = files.side(), path = path)) }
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
    let lock = locks::lock(&files.machine(), path.file_name().unwrap_or_default()).await;
    check_unchanged(files, path, seen).await.map(|()| lock)
}

async fn rename_over(files: &Arc<dyn Filesystem>, draft: &UnixPath, path: &UnixPath, seen: Seen<'_>) -> Result<bool> {
    let _lock = lock_unchanged(files, path, seen).await?;
    files.rename(draft, path, seen.meta.is_some()).await
}

/// The draft has shown that there is space, and is kept for as long as it holds the only whole content.
async fn overwrite_from(
    files: &Arc<dyn Filesystem>,
    (draft, path): (&UnixPath, &UnixPath),
    seen: Seen<'_>,
    wanted: Attributes,
) -> Result<()> {
    let open = async {
        let lock = lock_unchanged(files, path, seen).await?;
        let source = files.open(draft, Access::Read, 0).await?;
        // The new content must never be open to more people than asked.
        if let Some(mode) = wanted
            .mode
            .zip(seen.meta)
            .map(|(mode, old)| mode & old.mode)
            .filter(|mode| seen.meta.is_some_and(|old| old.mode != *mode))
        {
            files.set(path, Attributes { mode: Some(mode), ..Attributes::default() }).await?;
        }
        Ok((lock, source, files.open(path, Access::Overwrite, 0).await?))
    };
    let (_lock, source, file) = remove_draft_after_failure(&**files, draft, path, open.await).await?;
    let copy = async {
        let mut offset = 0;
        loop {
            let bytes = source.read_at(offset, files.chunk()).await?;
            if bytes.is_empty() {
                break;
            }
            let length = bytes.len() as u64;
            file.write_at(offset, bytes).await?;
            offset += length;
        }
        file.sync().await?;
        let changed_mode = wanted.mode.filter(|mode| Some(*mode) != seen.meta.map(|old| old.mode));
        let changed_owner = wanted.owner.filter(|owner| Some(*owner) != seen.meta.and_then(|old| old.owner));
        let Meta { mode, owner, .. } =
            file.close(Attributes { mode: changed_mode, owner: changed_owner, ..wanted }).await?.meta;
        Ok(changed_mode.is_none_or(|wanted| wanted == mode) && (changed_owner.is_none() || changed_owner == owner))
    };
    let has_attributes =
        copy.await.map_err(|error: Error| error.within(msg!("place-half_written", path = path, draft = draft)))?;
    drop(source);
    let outcome = match has_attributes {
        true => files.remove(draft, FileKind::File).await,
        false => Err(fail!("permission_denied-attributes", side = files.side(), path = path)),
    };
    remove_draft_after_failure(&**files, draft, path, outcome).await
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
    let named = draft.into();
    for (_, value) in error.0.args.iter_mut().filter(|(_, value)| *value == named) {
        *value = path.into();
    }
    match files.remove_leftover(draft).await {
        Err(cause) if is_fatal(&cause) || files.stat(draft, false).await.is_ok_and(|found| found.is_some()) => {
            Err(error.within(msg!("place-draft_left", path = draft)))
        }
        _ => Err(error),
    }
}

/// `accept` gets the path of the whole draft, before that takes the file's place.
pub async fn file<F: Future<Output = Result<()>>>(
    files: &Arc<dyn Filesystem>,
    path: &UnixPath,
    seen: Seen<'_>,
    mut content: impl Read + Send,
    wanted: Attributes,
    accept: impl FnOnce(UnixPathBuf) -> F,
) -> Result<Replaced> {
    let draft = draft_beside(&**files, path).await;
    let filled = fill_draft(&**files, (&draft, path), seen.meta, &mut content, wanted).await;
    let is_acl_unknown = remove_draft_after_failure(&**files, &draft, path, filled).await? == AclCopy::Unknown;
    remove_draft_after_failure(&**files, &draft, path, accept(draft.clone()).await).await?;
    if is_acl_unknown && seen.meta.is_some_and(|old| group_has_more_rights(old.mode)) {
        overwrite_from(files, (&draft, path), seen, wanted).await?;
        return Ok(Replaced { is_atomic: false, warning: Some(msg!("warning-overwritten", side = files.side())) });
    }
    let renamed = rename_over(files, &draft, path, seen).await;
    let is_atomic = remove_draft_after_failure(&**files, &draft, path, renamed).await?;
    Ok(Replaced { is_atomic, warning: is_acl_unknown.then(|| msg!("warning-acl_unknown", side = files.side())) })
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
