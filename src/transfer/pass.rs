//! Carrying out a plan, until it is done or something interrupts it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Mutex;

use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use tokio_util::sync::CancellationToken;
use typed_path::{UnixPath, UnixPathBuf};

use super::copy::Copy;
use super::flow::{Flow, Progress};
use super::interrupts;
use super::journal::{EarlierPasses, Journal};
use super::pickup::Poll;
use super::plan::{Item, Plan};
use super::report::ReportBuilder;
use crate::error::{Code, Result, fail};
use crate::fs::{Attributes, FileKind, Filesystem};
use crate::i18n::msg;
use crate::model::spec::Transfer;
use crate::sync::Lock;

const REQUESTS_AT_ONCE: usize = 2048;
const MANY_FILES: usize = 64;
const MEDIUM_FILES_AT_ONCE: usize = 32;
const LARGE_FILE: u64 = 8 << 20;
const LARGE_FILES_AT_ONCE: usize = 2;

pub struct Pass<'a> {
    pub transfer: &'a Transfer,
    pub plan: &'a Plan,
    pub past: &'a EarlierPasses,
    pub journal: &'a Journal,
    pub poll: Option<&'a Poll<'a>>,
    pub tally: &'a ReportBuilder,
    pub flow: &'a Flow,
    pub stop: &'a CancellationToken,
    pub trusts_source_modes: bool,
    /// Destinations that could not be prepared, each with how many files it has held back.
    /// Nothing is written below them, since they may be links.
    pub blocked: Mutex<HashMap<UnixPathBuf, u64>>,
}

fn by_depth<'a>(plan: &Plan, items: impl IntoIterator<Item = &'a Item>) -> BTreeMap<usize, Vec<&'a Item>> {
    let mut levels = BTreeMap::<_, Vec<_>>::new();
    for item in items {
        levels
            .entry(plan.roots[item.root].to.path.iter().count() + item.relative.iter().count())
            .or_default()
            .push(item);
    }
    levels
}

/// A folder gets its own mode only once it has been filled.
fn writable_mode(folder: &Item) -> u32 {
    folder.meta.mode & 0o777 | 0o700
}

pub async fn unless_stopped<T>(stop: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    stop.run_until_cancelled(work).await.ok_or_else(|| fail!("cancelled"))?
}

impl<'a> Pass<'a> {
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        unless_stopped(self.stop, work).await
    }

    /// Whatever has begun is awaited, even after an interruption, so that no request outlives the pass.
    async fn each<F: Future<Output = Result<()>>>(
        &self,
        items: Vec<&'a Item>,
        at_once: usize,
        work: impl Fn(&'a Item) -> F,
    ) -> Result<()> {
        let mut items = items.into_iter();
        let mut running = FuturesUnordered::new();
        let mut outcome = Ok(());
        loop {
            while outcome.is_ok()
                && running.len() < at_once
                && let Some(item) = items.next()
            {
                if self.stop.is_cancelled() {
                    outcome = Err(fail!("cancelled"));
                } else if !self.is_blocked(item) {
                    running.push(work(item));
                }
            }
            match running.next().await {
                Some(done) => outcome = outcome.and(done),
                None => return outcome,
            }
        }
    }

    fn is_blocked(&self, item: &Item) -> bool {
        let mut blocked = self.blocked.locked();
        if blocked.is_empty() {
            return false;
        }
        let destination = self.plan.destination(item);
        let folder = destination.ancestors().find(|path| blocked.contains_key(*path));
        let Some(held_back) = folder.and_then(|folder| blocked.get_mut(folder)) else { return false };
        if item.meta.kind != FileKind::Folder {
            // The folder's own failure has been counted, and stands for its first file.
            self.tally.count(|report| report.files_failed += u64::from(*held_back > 0));
            *held_back += 1;
        }
        true
    }

    fn prepared(&self, path: &UnixPath, outcome: Result<()>) -> Result<()> {
        if self.tally.note(path, outcome)?.is_none() {
            self.blocked.locked().insert(path.to_owned(), 0);
        }
        Ok(())
    }

    fn files(&self, item: &Item) -> &(dyn Filesystem + 'static) {
        &*self.plan.roots[item.root].to.files
    }

    pub async fn run(&'a self) -> Result<()> {
        let plan = self.plan;
        let done = self.tally.report();
        let to_do = plan.preview(0);
        self.flow.begin(Progress {
            bytes: done.bytes_copied,
            total_bytes: done.bytes_copied.saturating_add(to_do.bytes_to_copy),
            files: done.files_copied,
            total_files: done.files_copied + to_do.files_to_copy,
            ..Progress::default()
        });
        let mut sides: Vec<&dyn Filesystem> =
            plan.roots.iter().flat_map(|root| [&*root.from.files, &*root.to.files]).collect();
        sides.sort_by_key(|files| std::ptr::from_ref(*files).addr());
        sides.dedup_by_key(|files| std::ptr::from_ref(*files).addr());
        let widen = futures::future::join_all(
            sides.iter().filter(|_| plan.files.len() > MANY_FILES).map(|files| files.expect_many()).collect::<Vec<_>>(),
        );
        let has_work = to_do.files_to_copy > 0
            || !plan.extras.is_empty()
            || plan.folders.iter().any(|folder| folder.existing.is_none());
        tokio::join!(self.prepare(has_work), widen).0?;

        let small = sides.iter().map(|files| files.chunk()).min().map_or(0, |chunk| self.flow.chunk(chunk) as u64);
        let open_files = sides.iter().map(|files| files.most_open_files()).fold(REQUESTS_AT_ONCE, usize::min);
        for (sizes, at_once) in [
            (0..=small - 1.min(small), open_files),
            (small..=LARGE_FILE, MEDIUM_FILES_AT_ONCE),
            (LARGE_FILE + 1..=u64::MAX, LARGE_FILES_AT_ONCE),
        ] {
            let files = plan.files.iter().filter(|file| sizes.contains(&file.meta.size)).collect();
            self.each(files, at_once.min(open_files), |file| Copy::new(self, file).run()).await?;
        }
        if let Some(poll) = self.poll {
            return self.unless_stopped(poll.clear_sources()).await;
        }
        // Last, so that nothing is ever written through one.
        self.each(plan.links.iter().collect(), REQUESTS_AT_ONCE, |link| Copy::new(self, link).run()).await?;
        self.delete(&plan.extras).await?;
        // The inner folders come first only where a folder's mode would shut its owner out of them.
        let levels = match plan.folders.iter().all(|folder| folder.meta.mode & 0o100 != 0) {
            true => vec![plan.folders.iter().collect()],
            false => by_depth(plan, &plan.folders).into_values().rev().collect(),
        };
        for level in levels {
            self.each(level, REQUESTS_AT_ONCE, |folder| self.finish_folder(folder, has_work)).await?;
        }
        Ok(())
    }

    async fn prepare(&'a self, has_work: bool) -> Result<()> {
        for (files, parent) in self.plan.unseen_parents() {
            self.prepared(parent, files.ensure_folder(parent).await)?;
        }
        let is_read_only = |folder: &&Item| {
            has_work && folder.existing.is_some_and(|found| found.mode & 0o300 != 0o300) && self.manages(folder)
        };
        let unlock = async |folder: &Item| {
            let writable = Attributes { mode: Some(folder.meta.mode | 0o700), ..Attributes::default() };
            self.files(folder)
                .set(&self.plan.destination(folder), writable)
                .await
                .or_else(|error| if interrupts(&error) { Err(error) } else { Ok(()) })
        };
        self.each(self.plan.folders.iter().filter(is_read_only).collect(), REQUESTS_AT_ONCE, &unlock).await?;
        self.delete(&self.plan.obstacles).await?;
        let mut missing: Vec<_> = self.plan.folders.iter().filter(|folder| folder.existing.is_none()).collect();
        self.note_new_folders(&missing).await?;
        let mut made = self.make_folders_at_once(&missing).await.into_iter();
        missing.retain(|_| made.next() != Some(true));
        for level in by_depth(self.plan, missing).into_values() {
            self.each(level, REQUESTS_AT_ONCE, |folder| self.make_folder(folder)).await?;
        }
        Ok(())
    }

    /// So that a later pass knows them for this job's own. The outermost ones stand for all.
    async fn note_new_folders(&self, folders: &[&Item]) -> Result<()> {
        let all: HashSet<_> = folders.iter().map(|folder| (folder.root, &*folder.relative)).collect();
        let is_inner = |folder: &Item| folder.relative.parent().is_some_and(|it| all.contains(&(folder.root, it)));
        let outermost = folders.iter().filter(|folder| !is_inner(folder));
        let keys: Vec<_> = outermost.map(|folder| self.journal.key(&self.plan.destination(folder))).collect();
        try_join_all(keys.into_iter().map(|key| self.journal.made(key))).await.map(drop)
    }

    /// Saves a distant server a round trip for each level. Tells which of the first ones were made.
    async fn make_folders_at_once(&self, folders: &[&Item]) -> Vec<bool> {
        // An obstacle that could not be removed may be a link, and nothing must be made through it.
        let is_clear = self.plan.obstacles.is_empty() && self.blocked.locked().is_empty() && !self.stop.is_cancelled();
        let [root] = &self.plan.roots[..] else { return Vec::new() };
        if !is_clear || !root.to.files.is_distant() {
            return Vec::new();
        }
        let request = |folder: &&Item| (self.plan.destination(folder), writable_mode(folder));
        let requests: Vec<_> = folders.iter().take(REQUESTS_AT_ONCE).map(request).collect();
        root.to.files.make_folders_at_once(&requests).await
    }

    async fn make_folder(&self, folder: &Item) -> Result<()> {
        let files = self.files(folder);
        let path = self.plan.destination(folder);
        let made = match files.make_folder(&path, writable_mode(folder)).await {
            Err(error)
                if error.code() == Code::Exists
                    && files.stat(&path, false).await?.is_some_and(|found| found.kind == FileKind::Folder) =>
            {
                Ok(())
            }
            made => made,
        };
        self.prepared(&path, made)
    }

    /// Whether it gets the source's mode and time. A destination that was there before, such as /etc, never does.
    fn manages(&self, folder: &Item) -> bool {
        let is_replaced = (self.transfer.force || self.transfer.sync) && !folder.relative.as_bytes().is_empty();
        let top = &self.plan.roots[folder.root].to;
        let was_made = |relative| self.past.made.contains(&self.journal.key(&top.join(relative)));
        folder.existing.is_none() || is_replaced || folder.relative.ancestors().any(was_made)
    }

    async fn finish_folder(&self, folder: &Item, has_work: bool) -> Result<()> {
        let is_right = !has_work
            && folder
                .existing
                .is_some_and(|found| (found.mode, found.modified) == (folder.meta.mode, folder.meta.modified));
        if is_right || !self.manages(folder) {
            return Ok(());
        }
        let attributes = Attributes { mode: Some(folder.meta.mode), modified: Some(folder.meta.modified), owner: None };
        match self.files(folder).set(&self.plan.destination(folder), attributes).await {
            Err(error) if interrupts(&error) => return Err(error),
            Err(_) => self.tally.warn(msg!("warning-attributes", side = self.files(folder).side())),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Never after a failure: what seems to be missing from the source may only have been unreadable.
    async fn delete(&'a self, to_delete: &'a [Item]) -> Result<()> {
        if self.tally.has_failures() && !to_delete.is_empty() {
            self.tally.warn(msg!("warning-not_deleted"));
            return Ok(());
        }
        let remove = async |item: &Item| {
            let path = self.plan.destination(item);
            let removed = self.files(item).remove(&path, item.meta.kind);
            if self.tally.note(&path, removed.await)?.is_some() && item.meta.kind != FileKind::Folder {
                self.tally.count(|report| report.files_deleted += 1);
                if !self.transfer.delete {
                    self.tally.warn(msg!("warning-replaced_by_folder", side = self.files(item).side(), path = &path));
                }
                self.journal.deleted().await?;
            }
            Ok(())
        };
        for level in by_depth(self.plan, to_delete).into_values().rev() {
            self.each(level, REQUESTS_AT_ONCE, &remove).await?;
        }
        Ok(())
    }
}
