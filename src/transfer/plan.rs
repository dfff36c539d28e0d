//! Comparing both sides before anything is written.

use std::collections::{HashMap, HashSet, VecDeque};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use typed_path::{UnixPath, UnixPathBuf};
use uuid::Uuid;

use super::destination::{Endpoint, Root, Route};
use super::exclude::Excludes;
use super::glob::has_wildcard;
use super::journal::{self, EarlierPasses};
use super::report::ReportBuilder;
use crate::error::{Result, fail};
use crate::fs::{FileKind, Filesystem, Meta, without_case};
use crate::i18n::msg;
use crate::model::spec::Transfer;

const LISTINGS_AT_ONCE: usize = 64;
const PREVIEWED_PATHS: usize = 100;

pub struct Item {
    pub root: usize,
    pub relative: Box<UnixPath>,
    pub meta: Meta,
    pub existing: Option<Meta>,
}

/// In each list, a folder comes before what it holds.
#[derive(Default)]
pub struct Plan {
    pub roots: Vec<Root>,
    pub folders: Vec<Item>,
    pub files: Vec<Item>,
    pub links: Vec<Item>,
    /// On the destination, in the place of something of another kind.
    pub obstacles: Vec<Item>,
    /// On the destination alone.
    pub extras: Vec<Item>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    pub files_to_copy: u64,
    pub bytes_to_copy: u64,
    pub files_to_skip: u64,
    pub files_to_delete: u64,
    pub copy: Vec<String>,
    pub delete: Vec<String>,
}

pub struct Planner<'a> {
    pub job: Uuid,
    pub transfer: &'a Transfer,
    pub past: &'a EarlierPasses,
    pub tally: &'a ReportBuilder,
    pub depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    /// The destination lacks the folder.
    New,
    Both,
    Extra,
    Obstacle,
}

#[derive(Default)]
struct Walk {
    plan: Plan,
    queue: VecDeque<(usize, UnixPathBuf, Visit)>,
    /// Folders that hold something that must stay.
    spared: HashSet<(usize, UnixPathBuf)>,
    conflicts: Vec<UnixPathBuf>,
    /// The spellings of the folder that a pickup moves its files to, which may lie within its source.
    moved_to: Vec<UnixPathBuf>,
    /// On a destination that ignores letter case: by each path without its case, the spelling that came first.
    spellings: HashMap<String, UnixPathBuf>,
}

impl Walk {
    /// Fails if the destination would take the path for another, which is there or is to come.
    fn reserve_spelling(&mut self, root: usize, relative: &UnixPath) -> Result<()> {
        let to = &self.plan.roots[root].to;
        if !to.files.ignores_case() {
            return Ok(());
        }
        let path: UnixPathBuf = to.join(relative).components().collect();
        let first = self.spellings.entry(without_case(&path.to_string_lossy())).or_insert_with(|| path.clone());
        if *first == path { Ok(()) } else { Err(fail!("exists-case", path = path, other = &*first)) }
    }
}

type Listing = Vec<(UnixPathBuf, Meta)>;

impl Plan {
    pub fn source(&self, item: &Item) -> UnixPathBuf {
        self.roots[item.root].from.join(&item.relative)
    }

    pub fn destination(&self, item: &Item) -> UnixPathBuf {
        self.roots[item.root].to.join(&item.relative)
    }

    /// The folders that are to hold the roots, and that may have to be made.
    pub fn unseen_parents(&self) -> Vec<(&(dyn Filesystem + 'static), &UnixPath)> {
        let mut listed = HashSet::new();
        let roots = self.roots.iter().filter(|root| !root.has_parent);
        let parents = roots.filter_map(|root| Some((&*root.to.files, root.to.path.parent()?)));
        parents.filter(|(_, parent)| listed.insert(*parent)).collect()
    }

    pub fn preview(&self, files_to_skip: u64) -> Preview {
        let show = |item| self.destination(item).to_string_lossy().into_owned();
        let copied = self.files.iter().chain(&self.links);
        let deleted = self.obstacles.iter().chain(&self.extras);
        Preview {
            files_to_copy: copied.clone().count() as u64,
            bytes_to_copy: self.files.iter().fold(0, |sum, item| item.meta.size.saturating_add(sum)),
            files_to_skip,
            files_to_delete: deleted.clone().filter(|item| item.meta.kind != FileKind::Folder).count() as u64,
            copy: copied.take(PREVIEWED_PATHS).map(show).collect(),
            delete: deleted.take(PREVIEWED_PATHS).map(show).collect(),
        }
    }
}

async fn list(end: &Endpoint, relative: &UnixPath, is_needed: bool) -> Result<Listing> {
    let mut entries = if is_needed { end.files.list(&end.join(relative)).await? } else { Vec::new() };
    entries.retain(|(name, _)| !journal::is_temporary(name));
    Ok(entries)
}

impl Planner<'_> {
    pub async fn plan(&self, routes: &[Route]) -> Result<Plan> {
        let ignores_case = routes.iter().any(|route| route.from.files.ignores_case() || route.to.files.ignores_case());
        let excludes = Excludes::new(&self.transfer.exclude, ignores_case)?;
        let mut walk = Walk::default();
        for route in routes {
            if let Some(folder) = &route.move_to {
                walk.moved_to = vec![folder.path.clone(), folder.files.real_place(&folder.path).await?];
                let source = route.from.files.real_place(&route.from.path).await?;
                let polled = source.ancestors().find(|path| !has_wildcard(&path.to_string_lossy())).unwrap_or(&source);
                if polled.starts_with(&walk.moved_to[1]) {
                    return Err(fail!("bad_argument-move_to", path = &folder.path));
                }
            }
            for root in
                self.tally.note(&route.from.path, route.roots(&excludes, self.depth).await)?.into_iter().flatten()
            {
                walk.plan.roots.extend(self.tally.note(&route.from.path, root)?);
            }
        }
        if let [Route { from, pickup_of_folder: Some(_), .. }] = routes
            && walk.plan.roots.is_empty()
            && !self.tally.has_failures()
            && !has_wildcard(&from.path.to_string_lossy())
        {
            self.tally.warn(msg!("warning-nothing_there", side = from.files.side(), path = &from.path));
        }
        for root in 0..walk.plan.roots.len() {
            let Root { meta, existing, .. } = walk.plan.roots[root];
            self.place(&mut walk, Item { root, relative: UnixPath::new("").into(), meta, existing })?;
        }
        self.descend(&mut walk, &excludes).await?;
        let Walk { mut plan, spared, conflicts, .. } = walk;
        if let (Some(first), Some(root)) = (conflicts.first(), plan.roots.first()) {
            return Err(match conflicts.len() {
                1 => fail!("exists", side = root.to.files.side(), path = first),
                count => fail!("exists-several", side = root.to.files.side(), path = first, count = count),
            });
        }
        for to_delete in [&mut plan.extras, &mut plan.obstacles] {
            to_delete.retain(|item| spared.is_empty() || !spared.contains(&(item.root, item.relative.to_path_buf())));
        }
        self.check_overlaps(&mut plan)?;
        self.drop_equal_links(&mut plan).await?;
        Ok(plan)
    }

    async fn descend(&self, walk: &mut Walk, excludes: &Excludes) -> Result<()> {
        let mut listings = FuturesUnordered::new();
        loop {
            while let Some((root, relative, visit)) = walk.queue.pop_front_if(|_| listings.len() < LISTINGS_AT_ONCE) {
                let from = walk.plan.roots[root].from.clone();
                let to = walk.plan.roots[root].to.clone();
                listings.push(async move {
                    let sides = tokio::try_join!(
                        list(&from, &relative, matches!(visit, Visit::New | Visit::Both)),
                        list(&to, &relative, visit != Visit::New)
                    );
                    (root, relative, visit, sides)
                });
            }
            let Some((root, relative, visit, sides)) = listings.next().await else { return Ok(()) };
            let Some((sources, mut found)) = self.tally.note(&walk.plan.roots[root].from.join(&relative), sides)?
            else {
                continue;
            };
            for (name, meta) in &found {
                let Root { to, prefix, .. } = &walk.plan.roots[root];
                let stays = || {
                    !self.transfer.delete
                        || sources.binary_search_by(|(other, _)| other.cmp(name)).is_ok()
                        || excludes.covers(&prefix.join(&relative).join(name), meta.kind)
                };
                if to.files.ignores_case() && stays() {
                    // A volume that does tell them apart may hold both.
                    drop(walk.reserve_spelling(root, &relative.join(name)));
                }
            }
            found.reverse();
            // Where letter case is ignored, an extra of this name is the very file that is about to be written.
            let folded = |name: &UnixPathBuf| without_case(&name.to_string_lossy());
            let is_new = |name: &&UnixPathBuf| {
                self.transfer.delete
                    && !found.is_empty()
                    && found.binary_search_by(|(other, _)| (*name).cmp(other)).is_err()
            };
            let arriving: HashSet<_> = sources.iter().map(|(name, _)| name).filter(is_new).map(folded).collect();
            let fate = |name: &UnixPathBuf| if arriving.contains(&folded(name)) { Visit::Obstacle } else { visit };
            for (name, meta) in sources {
                while let Some((extra, meta)) = found.pop_if(|(other, _)| *other < name) {
                    self.plan_deletion(walk, excludes, root, relative.join(&extra), meta, fate(&extra))?;
                }
                let existing = found.pop_if(|(other, _)| *other == name).map(|(_, meta)| meta);
                let relative = relative.join(name);
                let is_excluded =
                    |meta: Meta| excludes.covers(&walk.plan.roots[root].prefix.join(&relative), meta.kind);
                if !is_excluded(meta) && !existing.is_some_and(is_excluded) {
                    self.place(walk, Item { root, relative: relative.into(), meta, existing })?;
                }
            }
            for (extra, meta) in found {
                self.plan_deletion(walk, excludes, root, relative.join(&extra), meta, fate(&extra))?;
            }
        }
    }

    fn check_reach(&self, end: &Endpoint, relative: &UnixPath, kind: FileKind) -> Result<()> {
        if kind == FileKind::Folder && relative.iter().count() > self.depth {
            return Err(fail!(
                "too_large-depth",
                side = end.files.side(),
                path = end.join(relative),
                limit = self.depth
            ));
        }
        if kind != FileKind::Folder {
            end.check_leaf(relative)?;
        }
        end.check_inner(relative)
    }

    fn plan_deletion(
        &self,
        walk: &mut Walk,
        excludes: &Excludes,
        root: usize,
        relative: UnixPathBuf,
        meta: Meta,
        visit: Visit,
    ) -> Result<()> {
        if !self.transfer.delete {
            return Ok(());
        }
        let to = &walk.plan.roots[root].to;
        if excludes.covers(&walk.plan.roots[root].prefix.join(&relative), meta.kind)
            || self.tally.note(&to.join(&relative), self.check_reach(to, &relative, meta.kind))?.is_none()
        {
            walk.spared.extend(relative.ancestors().skip(1).map(|folder| (root, folder.to_owned())));
            return Ok(());
        }
        let visit = if visit == Visit::Obstacle { visit } else { Visit::Extra };
        if meta.kind == FileKind::Folder {
            walk.queue.push_back((root, relative.clone(), visit));
        }
        let to_delete = if visit == Visit::Obstacle { &mut walk.plan.obstacles } else { &mut walk.plan.extras };
        to_delete.push(Item { root, relative: relative.into(), meta, existing: None });
        Ok(())
    }

    fn place(&self, walk: &mut Walk, mut item: Item) -> Result<()> {
        let spelling = walk.reserve_spelling(item.root, &item.relative);
        let Root { from, to, .. } = &walk.plan.roots[item.root];
        if walk.moved_to.iter().any(|folder| from.join(&item.relative).starts_with(folder)) {
            return Ok(());
        }
        let kind = item.meta.kind;
        let may_replace = self.transfer.force || self.transfer.sync;
        let other_kind = item.existing.map(|found| found.kind).filter(|_| kind == FileKind::Folder).unwrap_or(kind);
        let reach = self
            .check_reach(from, &item.relative, kind)
            .and_then(|()| self.check_reach(to, &item.relative, other_kind));
        if let Err(error) = reach.and(spelling) {
            return self.tally.note::<()>(&from.join(&item.relative), Err(error)).map(drop);
        }
        // A side with no modes has none to impose: a secret that is replaced stays closed, and a program still runs.
        if let Some(existing) = item.existing.filter(|existing| existing.kind == kind)
            && !(from.files.has_modes() && to.files.has_modes())
        {
            item.meta.mode = existing.mode;
        }
        if kind == FileKind::Special {
            self.tally.warn(msg!("warning-special_file", side = from.files.side(), path = from.join(&item.relative)));
            self.tally.skipped(None);
            return Ok(());
        }
        match kind {
            FileKind::Link if self.transfer.pickup.is_some() => {
                self.tally.warn(msg!(
                    "warning-link_not_picked_up",
                    side = from.files.side(),
                    path = from.join(&item.relative)
                ));
                return Ok(());
            }
            // What is here already decides nothing for a pickup, which knows what it has taken.
            FileKind::File if self.transfer.pickup.is_some() => {
                walk.plan.files.push(item);
                return Ok(());
            }
            _ => {}
        }
        let is_in_place = self.transfer.in_place || to.files.writes_in_place();
        // A drop box takes each file away, and must not get it twice.
        if is_in_place
            && item.existing.is_none()
            && let Some(copied) = self.past.copied.get(&journal::key(self.job, &to.join(&item.relative)))
        {
            self.tally.copied(*copied);
            return Ok(());
        }
        if let Some(existing) =
            item.existing.filter(|existing| kind != FileKind::Folder || existing.kind != FileKind::Folder)
        {
            let destination = to.join(&item.relative);
            let key = (!self.past.copied.is_empty() || !self.past.begun.is_empty())
                .then(|| journal::key(self.job, &destination));
            let copied = key.and_then(|key| self.past.copied.get(&key));
            let begun = key.and_then(|key| self.past.begun.get(&key));
            // Somebody else may have written there since, and that is no more ours to replace than any file.
            let holds = |size, modified| {
                existing.kind == kind
                    && (kind == FileKind::Link || (existing.size, existing.modified) == (size, modified))
            };
            let copied = copied.filter(|copied| is_in_place || holds(copied.version.0, copied.modified));
            if let Some(copied) = copied.filter(|copied| copied.version == item.meta.version()) {
                self.tally.copied(*copied);
                return Ok(());
            }
            // The interruption may have come between the rename and its record.
            let is_ours =
                copied.is_some() || begun.is_some_and(|begun| is_in_place || holds(begun.version.0, begun.version.1));
            if !may_replace && !is_ours {
                walk.conflicts.push(destination);
                return Ok(());
            }
            if existing.kind == FileKind::Special || (existing.kind == FileKind::Folder && !self.transfer.delete) {
                let error = fail!("exists-other_kind", side = to.files.side(), path = &destination);
                return self.tally.note::<()>(&from.join(&item.relative), Err(error)).map(drop);
            }
            if kind == FileKind::Folder || existing.kind == FileKind::Folder {
                walk.queue.extend(
                    (existing.kind == FileKind::Folder)
                        .then(|| (item.root, item.relative.to_path_buf(), Visit::Obstacle)),
                );
                walk.plan.obstacles.push(Item {
                    root: item.root,
                    relative: item.relative.clone(),
                    meta: existing,
                    existing: None,
                });
                item.existing = None;
            } else if self.transfer.sync && !self.transfer.verify && !is_ours && item.looks_unchanged() {
                self.tally.skipped(None);
                return Ok(());
            }
        }
        match kind {
            FileKind::Folder => {
                let visit = if item.existing.is_some() { Visit::Both } else { Visit::New };
                walk.queue.push_back((item.root, item.relative.to_path_buf(), visit));
                walk.plan.folders.push(item);
            }
            FileKind::Link => walk.plan.links.push(item),
            _ => walk.plan.files.push(item),
        }
        Ok(())
    }

    fn check_overlaps(&self, plan: &mut Plan) -> Result<()> {
        let holds_source = |root: &&Root| {
            std::sync::Arc::ptr_eq(&root.from.files, &root.to.files)
                && root.from.path != root.to.path
                && root.from.path.starts_with(&root.to.path)
        };
        if let Some(root) = plan.roots.iter().find(holds_source).filter(|_| self.transfer.delete) {
            return Err(fail!("bad_argument-delete_source", path = &root.from.path));
        }
        if plan.roots.len() < 2 {
            return Ok(());
        }
        let mut taken = HashSet::new();
        if let Some(item) = plan
            .files
            .iter()
            .chain(&plan.links)
            .find(|item| !taken.insert(journal::key(self.job, &plan.destination(item))))
        {
            return Err(fail!("bad_argument-same_destination", path = plan.destination(item)));
        }
        // What one source lacks, another may bring.
        let tops: HashSet<_> = plan.roots.iter().map(|root| root.to.path.as_path()).collect();
        let is_nested = tops.len() < plan.roots.len()
            || tops.iter().any(|top| top.ancestors().skip(1).any(|outer| tops.contains(outer)));
        if self.transfer.delete && is_nested { Err(fail!("bad_argument-delete_shared")) } else { Ok(()) }
    }

    async fn drop_equal_links(&self, plan: &mut Plan) -> Result<()> {
        let links = std::mem::take(&mut plan.links);
        let mut differing = Vec::new();
        let is_equal = async |item: &Item| {
            let Root { from, to, .. } = &plan.roots[item.root];
            if !self.transfer.sync || item.existing.is_none_or(|found| found.kind != FileKind::Link) {
                return false;
            }
            let source = plan.source(item);
            let destination = plan.destination(item);
            tokio::try_join!(from.files.read_link(&source), to.files.read_link(&destination))
                .is_ok_and(|(left, right)| left.as_bytes() == right.as_bytes())
        };
        for some in links.chunks(1024) {
            differing.extend(
                futures::future::join_all(some.iter().map(&is_equal)).await.into_iter().map(|is_equal| !is_equal),
            );
        }
        for (item, differs) in links.into_iter().zip(differing) {
            if differs { plan.links.push(item) } else { self.tally.skipped(None) }
        }
        Ok(())
    }
}

impl Item {
    pub fn looks_unchanged(&self) -> bool {
        let looks = |meta: Meta| (meta.kind, meta.size, meta.modified, meta.mode & 0o777);
        self.meta.kind == FileKind::File && self.existing.map(looks) == Some(looks(self.meta))
    }
}
