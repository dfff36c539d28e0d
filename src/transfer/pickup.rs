//! One poll of a pickup: choosing the files that have settled, delivering each once, and then clearing its source.
//!
//! A copy is synced under a hidden name, which the store learns before the copy gets its own. So after any crash, that
//! name tells whether the file was delivered, even if another program has taken it away since.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use typed_path::{UnixPath, UnixPathBuf};
use uuid::Uuid;

use super::destination::{Endpoint, Route};
use super::journal;
use super::plan::{Item, Plan};
use super::report::ReportBuilder;
use crate::error::{Code, Result, fail};
use crate::fs::{Access, FileKind, Meta};
use crate::i18n::msg;
use crate::model::attempt::Verified;
use crate::model::pickup::{self, PickedUp, Pickup, SeenFile, Taken, TakenStage};
use crate::model::raw_path::RawPath;
use crate::model::{elapsed, now};
use crate::store::Store;
use crate::sync::Lock;

/// For one job, whose record lists them all.
const MOST_FILES: usize = 10_000;
const REQUESTS_AT_ONCE: usize = 64;
/// Between the two looks at a file that is new, which catch a writer whatever time the file shows.
const SECOND_LOOK: Duration = Duration::from_secs(1);
/// A folder that is empty for a while, as with a lost mount, must not have its files taken again.
const REMEMBER_MISSING: Duration = Duration::from_secs(30 * 86_400);

pub struct Poll<'a> {
    store: &'a dyn Store,
    job: Uuid,
    pub key: String,
    settings: &'a Pickup,
    route: &'a Route,
    may_replace: bool,
    tally: &'a ReportBuilder,
    began_at: Timestamp,
    polled_at: Option<Timestamp>,
    files: Mutex<BTreeMap<RawPath, SeenFile>>,
    /// What this poll's listing holds.
    listed: HashSet<UnixPathBuf>,
    synced_folders: Mutex<HashSet<UnixPathBuf>>,
}

/// Stands for one source and destination.
pub fn key(alias: &str, route: &Route) -> String {
    let parts = [alias.as_bytes(), route.from.path.as_bytes(), route.to.path.as_bytes()];
    hex::encode(&Sha256::digest(parts.join(&0))[..16])
}

fn is_same(seen: &SeenFile, meta: &Meta) -> bool {
    (seen.size, seen.modified) == (meta.size, meta.modified) && meta.kind == FileKind::File
}

/// Puts into the report all that `job` has delivered, in this pass or an earlier one.
pub async fn count_delivered(store: &dyn Store, key: &str, job: Uuid, tally: &ReportBuilder) -> Result<()> {
    let files = store.pickup_state(key).await?.files;
    let is_delivered = |taken: &&Taken| taken.job == job && !matches!(taken.stage, TakenStage::Received(_));
    let own: Vec<_> =
        files.values().filter_map(|it| Some((it.size, it.taken.as_ref().filter(is_delivered)?))).collect();
    let folder = own.first().and_then(|(_, it)| it.destination.0.ancestors().nth(it.name.0.iter().count()));
    let folder = folder.unwrap_or(UnixPath::new("/"));
    let name = |path: &UnixPath| path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned();
    tally.count(|report| {
        report.files_copied = own.len() as u64;
        report.bytes_copied = own.iter().map(|(size, _)| size).sum();
        report.verified = own.iter().filter_map(|(_, taken)| taken.verified).min();
        report.picked_up = Some(PickedUp {
            folder: folder.to_string_lossy().into_owned(),
            names: own.iter().map(|(_, taken)| name(&taken.destination.0)).collect(),
            waiting: report.picked_up.as_ref().map_or(0, |picked_up| picked_up.waiting),
        });
    });
    Ok(())
}

impl<'a> Poll<'a> {
    /// Comes before the listing.
    pub async fn begin(
        store: &'a dyn Store,
        job: Uuid,
        key: String,
        (settings, may_replace): (&'a Pickup, bool),
        route: &'a Route,
        tally: &'a ReportBuilder,
    ) -> Result<Self> {
        let state = store.pickup_state(&key).await?;
        Ok(Self {
            store,
            job,
            key,
            settings,
            route,
            may_replace,
            tally,
            began_at: now(),
            polled_at: state.polled_at,
            files: state.files.into(),
            listed: HashSet::new(),
            synced_folders: Mutex::default(),
        })
    }

    pub fn leave_for_later(&self) {
        self.tally.count(|report| report.picked_up.get_or_insert_default().waiting += 1);
    }

    fn seen(&self, source: &UnixPath) -> Option<SeenFile> {
        self.files.locked().get(&RawPath(source.to_owned())).cloned()
    }

    async fn record(&self, source: &UnixPath, file: SeenFile) -> Result<()> {
        let source = RawPath(source.to_owned());
        self.store.record_pickup(&self.key, None, vec![(source.clone(), Some(file.clone()))]).await?;
        self.files.locked().insert(source, file);
        Ok(())
    }

    async fn record_stage(&self, source: &UnixPath, mut file: SeenFile, stage: TakenStage) -> Result<()> {
        if let Some(taken) = &mut file.taken {
            taken.stage = stage;
        }
        self.record(source, file).await
    }

    /// Delivers the copies that an interrupted or failed job has left under their hidden names.
    pub async fn deliver_leftovers(&self) -> Result<()> {
        let is_left = |file: &SeenFile| matches!(file.stage(), Some(TakenStage::Received(_)));
        let left: Vec<_> = self.files.locked().clone().into_iter().filter(|(_, file)| is_left(file)).collect();
        for (source, file) in left {
            self.tally.note(&source.0, self.deliver(&source.0, file).await)?;
        }
        Ok(())
    }

    /// A file's arrival gives its folder the server's time, even when the file keeps an older one.
    async fn is_clock_behind(
        &self,
        source: &UnixPath,
        meta: &Meta,
        folders: &mut HashMap<UnixPathBuf, u32>,
    ) -> Result<bool> {
        let Some(folder) = source.parent().filter(|_| pickup::predates_poll(meta.modified, self.polled_at)) else {
            return Ok(false);
        };
        if !folders.contains_key(folder) {
            let found = self.route.from.files.stat(folder, true).await?;
            folders.insert(folder.to_owned(), found.map_or(0, |found| found.modified));
        }
        Ok(pickup::predates_poll(folders[folder], self.polled_at))
    }

    /// Leaves in the plan only the files to take now. Returns what has been learnt, for `remember`.
    pub async fn select(&mut self, plan: &mut Plan) -> Result<Vec<(RawPath, Option<SeenFile>)>> {
        let mut changes = Vec::new();
        let mut settled = Vec::new();
        let mut folders = HashMap::new();
        for item in std::mem::take(&mut plan.files) {
            let source = plan.source(&item);
            self.listed.insert(source.clone());
            let known = self.seen(&source);
            let mut file = match known.clone() {
                // `deliver_leftovers` has said why it is not delivered.
                Some(file) if matches!(file.stage(), Some(TakenStage::Received(_))) => continue,
                Some(file) if is_same(&file, &item.meta) && file.stage() != Some(&TakenStage::Cleared) => file,
                _ => {
                    let Meta { size, modified, .. } = item.meta;
                    let is_clock_behind = self.is_clock_behind(&source, &item.meta, &mut folders).await?;
                    let unchanged_since = pickup::unchanged_since(modified, is_clock_behind, now());
                    SeenFile { size, modified, unchanged_since, missing_since: None, taken: None }
                }
            };
            file.missing_since = None;
            let is_new = known.as_ref() != Some(&file);
            if file.taken.is_some() {
                self.tally.skipped(None);
            } else if elapsed(file.unchanged_since, now()) < self.settings.settle {
                self.leave_for_later();
            } else if item.existing.is_some() && !self.may_replace {
                let to = &self.route.to.files;
                self.tally
                    .note::<()>(&source, Err(fail!("exists", side = to.side(), path = plan.destination(&item))))?;
            } else {
                settled.push((item, is_new));
            }
            changes.extend(is_new.then_some((RawPath(source), Some(file))));
        }
        settled.sort_by_key(|(item, _)| item.meta.modified);
        if settled.len() > MOST_FILES {
            self.tally.warn(msg!("warning-pickup_cut", limit = MOST_FILES));
            settled.drain(MOST_FILES..).for_each(|_| self.leave_for_later());
        }
        plan.files = self.look_again(plan, settled).await?;
        let needed: HashSet<_> =
            plan.files.iter().flat_map(|it| it.relative.ancestors().map(|up| (it.root, up))).collect();
        plan.folders.retain(|folder| needed.contains(&(folder.root, &folder.relative)));
        Ok(changes)
    }

    /// Each file comes with whether this poll is the first to see it as it is.
    async fn look_again(&self, plan: &Plan, settled: Vec<(Item, bool)>) -> Result<Vec<Item>> {
        if self.settings.settle.is_zero() || settled.iter().all(|(_, is_new)| !is_new) {
            return Ok(settled.into_iter().map(|(item, _)| item).collect());
        }
        tokio::time::sleep(SECOND_LOOK.min(self.settings.settle)).await;
        let look = async |(item, _): (Item, bool)| {
            let found = self.route.from.files.stat(&plan.source(&item), false).await?;
            let is_still = found.is_some_and(|found| found.version() == item.meta.version());
            if !is_still {
                self.leave_for_later();
            }
            Ok(is_still.then_some(item))
        };
        let looks: Vec<_> = settled.into_iter().map(&look).collect();
        let still: Vec<_> = stream::iter(looks).buffered(REQUESTS_AT_ONCE).try_collect::<Vec<_>>().await?;
        Ok(still.into_iter().flatten().collect())
    }

    /// Whether a file that the listing lacks can be forgotten.
    async fn is_obsolete(&self, file: &SeenFile) -> Result<bool> {
        let Some(taken) = &file.taken else { return Ok(true) };
        let is_past = self.settings.clears_source()
            || taken.stage == TakenStage::Cleared
            || file.missing_since.is_some_and(|since| elapsed(since, now()) > REMEMBER_MISSING);
        if !is_past || matches!(taken.stage, TakenStage::Received(_)) {
            return Ok(false);
        }
        // Its job's result is made from it.
        Ok(self.store.if_kept(taken.job).await?.is_none_or(|job| job.status().has_ended()))
    }

    /// `is_whole` when nothing kept the listing from a part of the source.
    pub async fn remember(&self, mut changes: Vec<(RawPath, Option<SeenFile>)>, is_whole: bool) -> Result<()> {
        let is_missing = |path: &RawPath| is_whole && !self.listed.contains(&path.0);
        let missing: Vec<_> = self
            .files
            .locked()
            .iter()
            .filter(|(path, _)| is_missing(path))
            .map(|(it, file)| (it.clone(), file.clone()))
            .collect();
        for (path, file) in missing {
            if self.is_obsolete(&file).await? {
                changes.push((path, None));
            } else if file.missing_since.is_none() {
                changes.push((path, Some(SeenFile { missing_since: Some(self.began_at), ..file })));
            }
        }
        self.store.record_pickup(&self.key, Some(self.began_at), changes.clone()).await?;
        let mut files = self.files.locked();
        for (path, file) in changes {
            match file {
                Some(file) => files.insert(path, file),
                None => files.remove(&path),
            };
        }
        Ok(())
    }

    async fn sync(&self, path: &UnixPath) -> Result<()> {
        self.route.to.files.open(path, Access::Read, 0).await?.sync().await
    }

    /// Those above it may be new too. They need not be ours to open.
    async fn sync_folder_of(&self, path: &UnixPath) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        self.sync(folder).await?;
        for above in folder.ancestors().skip(1) {
            if self.synced_folders.locked().contains(above) {
                break;
            }
            drop(self.sync(above).await);
            self.synced_folders.locked().insert(above.to_owned());
        }
        Ok(())
    }

    /// Takes over a copy that is whole, under the name `temporary`.
    pub async fn receive(
        &self,
        plan: &Plan,
        item: &Item,
        temporary: &UnixPath,
        verified: Option<Verified>,
    ) -> Result<()> {
        let source = plan.source(item);
        let destination = plan.destination(item);
        // A name that the sweeping of temporary files does not know.
        let hidden = journal::temporary(temporary.parent().unwrap_or(temporary), !journal::key(self.job, &destination));
        self.sync(temporary).await?;
        self.route.to.files.rename(temporary, &hidden, true).await?;
        self.sync_folder_of(&hidden).await?;
        let below: UnixPathBuf = plan.roots[item.root].prefix.join(&item.relative).components().collect();
        let name = if below.as_bytes().is_empty() { source.file_name().unwrap_or_default().into() } else { below };
        let stage = TakenStage::Received(RawPath(hidden));
        let taken = Taken { job: self.job, name: RawPath(name), destination: RawPath(destination), verified, stage };
        let Meta { size, modified, .. } = item.meta;
        let file = SeenFile { size, modified, unchanged_since: self.began_at, missing_since: None, taken: Some(taken) };
        self.record(&source, file.clone()).await?;
        self.deliver(&source, file).await
    }

    async fn deliver(&self, source: &UnixPath, mut file: SeenFile) -> Result<()> {
        let Some(Taken { job, destination, stage: TakenStage::Received(hidden), .. }) = &mut file.taken else {
            return Ok(());
        };
        let local = &self.route.to.files;
        if local.stat(&hidden.0, false).await?.is_some() {
            local.rename(&hidden.0, &destination.0, self.may_replace).await?;
        }
        match self.sync_folder_of(&destination.0).await {
            // Whoever took the file has taken its folder too.
            Err(error) if error.code() == Code::NotFound => {}
            synced => synced?,
        }
        *job = self.job;
        self.record_stage(source, file, TakenStage::Delivered).await
    }

    /// An earlier file of that name is never replaced.
    async fn move_source(&self, source: &UnixPath, name: &UnixPath, folder: &Endpoint) -> Result<()> {
        folder.check_inner(name)?;
        let path = folder.join(name);
        folder.files.ensure_folder(path.parent().unwrap_or(&path)).await?;
        let is_taken = folder.files.stat(&path, false).await?.is_some();
        let suffix = if is_taken { now().strftime(".%Y%m%dT%H%M%S%.3fZ").to_string() } else { String::new() };
        let free = UnixPathBuf::from([path.as_bytes(), suffix.as_bytes()].concat());
        folder.files.rename(source, &free, false).await.map(drop)
    }

    async fn clear_source(&self, source: &UnixPath, file: SeenFile) -> Result<()> {
        let server = &self.route.from.files;
        let Some(taken) = &file.taken else { return Ok(()) };
        let cleared = match (server.stat(source, false).await?, &self.route.move_to) {
            (None, _) => Ok(()),
            (Some(found), _) if !is_same(&file, &found) => {
                self.tally.warn(msg!("warning-changed_since_pickup", side = server.side(), path = source));
                return Ok(());
            }
            (_, Some(folder)) => self.move_source(source, &taken.name.0, folder).await,
            (_, None) => server.remove(source, FileKind::File).await,
        };
        cleared.map_err(|error| match super::interrupts(&error) {
            true => error,
            false => error.within(msg!("place-clearing", path = source)),
        })?;
        self.record_stage(source, file, TakenStage::Cleared).await
    }

    /// Removes or moves the sources of all that has been delivered, by this job or an earlier one.
    pub async fn clear_sources(&self) -> Result<()> {
        let is_due = |(source, file): &(RawPath, SeenFile)| {
            self.settings.clears_source()
                && file.stage() == Some(&TakenStage::Delivered)
                && self.listed.contains(&source.0)
        };
        let due: Vec<_> = self.files.locked().clone().into_iter().filter(is_due).collect();
        let clear = async |(source, file): (RawPath, SeenFile)| {
            self.tally.note(&source.0, self.clear_source(&source.0, file).await).map(drop)
        };
        let clearings: Vec<_> = due.into_iter().map(&clear).collect();
        stream::iter(clearings).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
    }
}
