//! Replacing a file in one step: a reader sees the old content or the new, and a failure leaves the old.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::{Mutex, MutexGuard};

use crate::error::{Error, Result, fail};
use crate::fs::{Access, Attributes, FileKind, Filesystem, Meta};

const WRITES_AHEAD: usize = 8;

static TURNS: [Mutex<()>; 64] = [const { Mutex::const_new(()) }; 64];

/// Held from reading a file to replacing it, so that two edits lose nothing of each other. It goes by the name
/// alone, which another alias or a linked folder does not change.
pub async fn turn(path: &Path) -> MutexGuard<'static, ()> {
    let mut hasher = DefaultHasher::new();
    path.file_name().hash(&mut hasher);
    TURNS[hasher.finish() as usize % TURNS.len()].lock().await
}

fn beside(path: &Path) -> PathBuf {
    path.with_file_name(format!(".convoi-{}.new", uuid::Uuid::new_v4().simple()))
}

async fn fill(
    files: &dyn Filesystem,
    (draft, path): (&Path, &Path),
    content: &mut (impl Read + Send),
    wanted: Attributes,
) -> Result<()> {
    let mode = if wanted.mode.is_some() { 0o600 } else { 0o666 };
    let file = files.open(draft, Access::Create { mode }, 0).await?;
    {
        let (mut writes, mut offset) = (FuturesUnordered::new(), 0);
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
    let Meta { mode, owner, .. } = file.close(wanted).await?.meta;
    let is_kept = wanted.mode.is_none_or(|wanted| wanted == mode) && (wanted.owner.is_none() || wanted.owner == owner);
    if is_kept { Ok(()) } else { Err(fail!("permission_denied-owner", side = files.side(), path = path)) }
}

async fn put_in_place(files: &dyn Filesystem, draft: &Path, path: &Path, seen: Option<Meta>) -> Result<()> {
    if files.stat(path, false).await?.map(|now| now.version()) != seen.map(|seen| seen.version()) {
        return Err(fail!("hash_mismatch-meanwhile", side = files.side(), path = path));
    }
    files.rename(draft, path, seen.is_some()).await.map(drop)
}

async fn settle(files: &dyn Filesystem, draft: &Path, path: &Path, outcome: Result<()>) -> Result<()> {
    let Err(mut error) = outcome else { return Ok(()) };
    drop(files.remove(draft, FileKind::File).await);
    // The caller knows nothing of the draft.
    let (draft, named) = (draft.into(), error.0.args.iter_mut());
    named.filter(|(_, value)| *value == draft).for_each(|(_, value)| *value = path.into());
    Err(error)
}

/// `seen` is what stood at `path` when the caller decided to replace it.
pub async fn file(
    files: &dyn Filesystem,
    path: &Path,
    seen: Option<Meta>,
    mut content: impl Read + Send,
    wanted: Attributes,
) -> Result<()> {
    let draft = beside(path);
    let filled = fill(files, (&draft, path), &mut content, wanted).await;
    let placed = if filled.is_ok() { put_in_place(files, &draft, path, seen).await } else { filled };
    settle(files, &draft, path, placed).await
}

pub async fn link(
    files: &dyn Filesystem,
    path: &Path,
    seen: Option<Meta>,
    target: &Path,
    owner: Option<(u32, u32)>,
) -> Result<()> {
    let draft = beside(path);
    let place = async {
        files.make_link(&draft, target).await?;
        let made = files.stat(&draft, false).await?.and_then(|made| made.owner);
        if let Some(owner) = owner.filter(|owner| made != Some(*owner)) {
            files.own_link(&draft, owner).await?;
        }
        put_in_place(files, &draft, path, seen).await
    };
    settle(files, &draft, path, place.await).await
}
