//! Putting a snapshot back: a plan, which is also the dry run, and then its execution.

use std::collections::HashMap;

use typed_path::{UnixPath, UnixPathBuf};

use super::{Content, Entry, Objects};
use crate::error::{Result, fail};
use crate::files::{RegularFile, several, write};
use crate::fs::{Attributes, FileKind, Meta};
use crate::i18n::Message;
use crate::policy::Permit;
use crate::transfer::Endpoint;

#[derive(Clone, Copy, PartialEq)]
pub enum RestoreStep {
    Keep,
    Create,
    Replace,
}

pub struct Planned {
    pub entry: Entry,
    /// With the links on the way to it resolved.
    pub path: UnixPathBuf,
    pub found: Option<Meta>,
    pub action: Result<RestoreStep>,
    pub warning: Option<Message>,
    is_top: bool,
}

async fn place(side: &Endpoint, path: &UnixPath) -> Result<UnixPathBuf> {
    let Some((parent, name)) = path.parent().zip(path.file_name()) else { return Ok(path.to_owned()) };
    let place = side.files.real_place(parent).await?.join(name);
    side.sandbox.as_ref().map(|sandbox| sandbox.admit(&crate::platform::native_path(&place))).transpose().map(|_| place)
}

async fn compare(side: &Endpoint, planned: &mut Planned) -> Result<RestoreStep> {
    let entry = &planned.entry;
    let path = &planned.path;
    let files = &side.files;
    planned.found = files.stat(path, false).await?;
    let Some(found) = planned.found else { return Ok(RestoreStep::Create) };
    let has_owner = entry.owner.is_none_or(|owner| found.owner == Some(owner));
    let has_attributes = has_owner && entry.mode.is_none_or(|mode| mode == found.mode);
    let is_same = match (&entry.content, found.kind) {
        (Content::Folder, FileKind::Folder) => has_attributes,
        (Content::Folder, _) => return Err(fail!("not_a_folder", side = files.side(), path = path)),
        (_, FileKind::Folder | FileKind::Special) => {
            return Err(fail!("exists-other_kind", side = files.side(), path = path));
        }
        (Content::Link(target), FileKind::Link) => has_owner && files.read_link(path).await? == target.0,
        (Content::File { hash, size }, FileKind::File) if has_attributes && *size == found.size => {
            RegularFile::new(files, path.clone(), Some(found))?.hash().await? == *hash
        }
        _ => false,
    };
    Ok(if is_same { RestoreStep::Keep } else { RestoreStep::Replace })
}

/// `entries` are sorted. It fails if a rule closes any of their paths.
pub async fn plan(side: &Endpoint, objects: &Objects, entries: Vec<Entry>) -> Result<Vec<Planned>> {
    let mut folders = HashMap::<UnixPathBuf, UnixPathBuf>::new();
    let mut all = Vec::new();
    for entry in entries {
        let stored = &entry.path.0;
        let inner = stored.parent().and_then(|parent| Some(folders.get(parent)?.join(stored.file_name()?)));
        let is_top = inner.is_none();
        let path = if let Some(path) = inner { path } else { place(side, stored).await? };
        let here = side.at(path.clone());
        here.check_inner(UnixPath::new(""))?;
        if entry.content == Content::Folder {
            folders.insert(stored.clone(), path.clone());
        } else {
            here.check_leaf(UnixPath::new(""))?;
        }
        let size = entry.file().map_or(0, |(_, size)| size);
        all.push((size, Planned { entry, path, found: None, action: Ok(RestoreStep::Keep), warning: None, is_top }));
    }
    let examine = |mut planned: Planned| async move {
        planned.action = compare(side, &mut planned).await;
        if let Some((hash, _)) = planned.entry.file().filter(|_| planned.changes()) {
            planned.action = objects.checked(hash.clone()).await.and(planned.action);
        }
        planned
    };
    let mut all = several(all, examine).await;
    all.sort_by(|left, right| left.entry.path.cmp(&right.entry.path));
    block_below_failures(&mut all);
    Ok(all)
}

/// What stands where a folder should be may be a link, and nothing is written through one.
fn block_below_failures(all: &mut [Planned]) {
    let mut blocked: Option<(UnixPathBuf, crate::error::Error)> = None;
    for planned in all {
        match (&blocked, &planned.action) {
            (Some((folder, error)), _) if planned.entry.path.0.starts_with(folder) => {
                planned.action = Err(error.clone())
            }
            (_, Err(error)) => blocked = Some((planned.entry.path.0.clone(), error.clone())),
            _ => {}
        }
    }
}

impl Planned {
    pub fn changes(&self) -> bool {
        self.action.as_ref().is_ok_and(|action| *action != RestoreStep::Keep)
    }

    fn attributes(&self) -> Attributes {
        let standing = self.found.filter(|found| found.kind != FileKind::Link);
        Attributes {
            mode: self.entry.mode.or(standing.map(|found| found.mode)),
            owner: self.entry.owner.or(standing.and_then(|found| found.owner)),
            modified: Some(self.entry.modified),
        }
    }

    async fn prepare(&self, side: &Endpoint) -> Result<()> {
        if let Some(parent) = self.path.parent().filter(|_| self.is_top) {
            side.files.ensure_folder(parent).await?;
        }
        // Its own mode comes last, since that may forbid writing in it.
        if self.entry.content == Content::Folder { side.files.make_folder(&self.path, 0o700).await } else { Ok(()) }
    }

    async fn write(&self, side: &Endpoint, objects: &Objects) -> Result<Option<Message>> {
        match self.entry.content.clone() {
            Content::Folder => side.files.set(&self.path, self.attributes()).await.map(|()| None),
            Content::Link(target) => {
                write::link(&side.files, &self.path, self.found, &target.0, self.entry.owner).await.map(|()| None)
            }
            Content::File { hash, .. } => {
                let (files, path) = (&side.files, &self.path);
                let seen = write::Seen { meta: self.found, content: None };
                let content = objects.checked(hash.clone()).await?;
                match write::replace(files, path, seen, content, self.attributes(), async |_| Ok(())).await? {
                    write::Replacement::Done { warning, .. } => Ok(warning),
                    write::Replacement::Unfit { reason } => {
                        let content = objects.checked(hash).await?;
                        let half_written = crate::i18n::msg!("place-partly_written", path = path);
                        write::overwrite(files, path, seen, content, self.attributes(), half_written).await?;
                        Ok(reason)
                    }
                }
            }
        }
    }

    async fn apply(&mut self, side: &Endpoint, objects: &Objects) {
        match self.write(side, objects).await {
            Ok(warning) => self.warning = warning,
            Err(error) => self.action = Err(error),
        }
    }
}

/// Each failure takes the place of its action.
pub async fn execute(side: &Endpoint, objects: &Objects, all: &mut [Planned], _: &Permit) {
    for planned in all.iter_mut().filter(|planned| planned.action == Ok(RestoreStep::Create)) {
        if let Err(error) = planned.prepare(side).await {
            planned.action = Err(error);
        }
    }
    block_below_failures(all);
    let (folders, leaves): (Vec<_>, Vec<_>) =
        all.iter_mut().filter(|planned| planned.changes()).partition(|it| it.entry.content == Content::Folder);
    let sized = leaves.into_iter().map(|it| (it.entry.file().map_or(0, |(_, size)| size), it)).collect();
    several(sized, |planned: &mut Planned| planned.apply(side, objects)).await;
    for folder in folders.into_iter().rev() {
        folder.apply(side, objects).await;
    }
}
