//! Replacing a file in one step: a reader sees the old content or the new, and a failure leaves the old.

use std::sync::Arc;

use std::io::Read;
use std::path::{Path, PathBuf};

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::tree::is_fatal;
use super::{RegularFile, locks, sha256};
use crate::error::{Error, Result, fail};
use crate::fs::{Access, AclCopy, Attributes, FileKind, Filesystem, Meta};
use crate::i18n::{Message, msg};

const WRITES_AHEAD: usize = 8;

/// What the caller saw at the path when it decided to replace it.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub meta: Option<Meta>,
    /// A server gives times in seconds, so only this shows a change that keeps the size.
    pub content: Option<&'a [u8]>,
}

fn beside(path: &Path) -> PathBuf {
    path.with_file_name(format!(".convoi-{}.new", uuid::Uuid::new_v4().simple()))
}

/// With an access control list, the group's bits of the mode are only a mask: the mode alone would widen access.
async fn keep_acl(files: &dyn Filesystem, path: &Path, draft: &Path, owner: Option<(u32, u32)>) -> Result<AclCopy> {
    // The owner comes first, so that the list never holds for the wrong group. The caller checks it afterwards.
    if owner.is_some() {
        drop(files.set(draft, Attributes { owner, ..Attributes::default() }).await);
    }
    match files.copy_acl(path, draft).await? {
        AclCopy::Failed => Err(fail!("permission_denied-acl", side = files.side(), path = path)),
        copied => Ok(copied),
    }
}

async fn fill(
    files: &dyn Filesystem,
    (draft, path): (&Path, &Path),
    replaced: Option<Meta>,
    content: &mut (impl Read + Send),
    wanted: Attributes,
) -> Result<Option<Message>> {
    let mode = if wanted.mode.is_some() { 0o600 } else { 0o666 };
    let file = files.open(draft, Access::Create { mode }, 0).await?;
    {
        let mut writes = FuturesUnordered::new();
        let mut offset = 0;
        loop {
            let mut bytes = Vec::new();
            let length = content.take(files.chunk() as u64).read_to_end(&mut bytes).map_err(Error::internal)?;
            if length > 0 {
                writes.push(file.write_at(offset, bytes.into()));
                offset += length as u64;
            }
            if length == 0 || writes.len() >= WRITES_AHEAD {
                let Some(written) = writes.next().await else { break };
                written?;
            }
        }
    }
    file.sync().await?;
    // Without the group's bits, no entry of a list has any effect.
    let acl =
        match replaced.filter(|old| old.kind == FileKind::File && (old.mode | wanted.mode.unwrap_or(0)) & 0o070 != 0) {
            Some(_) => keep_acl(files, path, draft, wanted.owner).await?,
            None => AclCopy::Done,
        };
    let Meta { mode, owner, .. } = file.close(wanted).await?.meta;
    let is_kept = wanted.mode.is_none_or(|wanted| wanted == mode) && (wanted.owner.is_none() || wanted.owner == owner);
    if !is_kept {
        return Err(fail!("permission_denied-owner", side = files.side(), path = path));
    }
    Ok((acl == AclCopy::Unknown).then(|| msg!("warning-acl_unknown", side = files.side())))
}

async fn check_unchanged(files: &Arc<dyn Filesystem>, path: &Path, seen: Seen<'_>) -> Result<()> {
    let now = files.stat(path, false).await?;
    let mut is_same = now.map(|now| now.version()) == seen.meta.map(|seen| seen.version());
    if is_same && let Some(content) = seen.content {
        is_same = RegularFile::new(files, path.to_owned(), now)?.hash().await? == sha256(content);
    }
    if is_same { Ok(()) } else { Err(fail!("hash_mismatch-meanwhile", side = files.side(), path = path)) }
}

async fn put_in_place(files: &Arc<dyn Filesystem>, draft: &Path, path: &Path, seen: Seen<'_>) -> Result<()> {
    // By the name alone, which another alias or a linked folder does not change.
    let _alone = locks::lock(&files.machine(), path.file_name().unwrap_or_default()).await;
    check_unchanged(files, path, seen).await?;
    files.rename(draft, path, seen.meta.is_some()).await.map(drop)
}

/// After a failure it removes the draft, or says that it could not.
async fn settle<T>(files: &dyn Filesystem, draft: &Path, path: &Path, outcome: Result<T>) -> Result<T> {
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

/// Returns a warning about the file's access, if there is one.
pub async fn file(
    files: &Arc<dyn Filesystem>,
    path: &Path,
    seen: Seen<'_>,
    mut content: impl Read + Send,
    wanted: Attributes,
) -> Result<Option<Message>> {
    let draft = beside(path);
    let place = async {
        let warning = fill(&**files, (&draft, path), seen.meta, &mut content, wanted).await?;
        put_in_place(files, &draft, path, seen).await.map(|()| warning)
    };
    settle(&**files, &draft, path, place.await).await
}

pub async fn link(
    files: &Arc<dyn Filesystem>,
    path: &Path,
    seen: Option<Meta>,
    target: &Path,
    owner: Option<(u32, u32)>,
) -> Result<()> {
    let seen = Seen { meta: seen, content: None };
    let give_owner = async |link: &Path| {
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
    let draft = beside(path);
    let place = async {
        files.make_link(&draft, target).await?;
        give_owner(&draft).await?;
        put_in_place(files, &draft, path, seen).await
    };
    settle(&**files, &draft, path, place.await).await
}
