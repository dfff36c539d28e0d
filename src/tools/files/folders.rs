//! `diff_folders`.

use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use typed_path::{UnixPath, UnixPathBuf};

use super::{DiffBudget, LISTED, PathError, comparable, shown};
use crate::error::{Error, Result};
use crate::files::diff::{Difference, Version};
use crate::files::tree::{Tree, Walk, check_folder, is_fatal};
use crate::files::{RegularFile, several};
use crate::fs::{FileKind, Meta};
use crate::i18n::msg;
use crate::pipeline::arguments::SudoChoice;
use crate::pipeline::file_access::{FileOrigin, FileSource, Located};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::policy::Usage;

const LISTED_IDENTICAL: usize = 100;

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("diff_folders", Toolset::Files, Effect::ReadsServers, compare)]
}

#[derive(Deserialize, JsonSchema)]
pub struct Folders {
    pub source1: FileSource,
    pub source2: FileSource,
    pub recursive: Option<bool>,
    pub compare_content: Option<bool>,
    #[serde(default)]
    pub include_diff: bool,
    #[serde(default)]
    pub ignore_patterns: Vec<String>,
    pub sudo: Option<SudoChoice>,
}

#[derive(Serialize, JsonSchema)]
pub struct Compared {
    message: String,
    /// Nothing differs, and everything could be read.
    equal: bool,
    source1: FileOrigin,
    source2: FileOrigin,
    only_in_source1: Vec<String>,
    only_in_source2: Vec<String>,
    modified: Vec<Modified>,
    identical: Vec<String>,
    errors: Vec<PathError>,
    truncated: Option<bool>,
    stats: Counts,
}

#[derive(Serialize, JsonSchema)]
pub struct Modified {
    pub path: String,
    pub hash1: Option<String>,
    pub hash2: Option<String>,
    #[serde(flatten)]
    pub difference: Difference,
}

#[derive(Serialize, JsonSchema)]
struct Counts {
    total1: usize,
    total2: usize,
    only_in1: usize,
    only_in2: usize,
    identical: usize,
    modified: usize,
    errors: usize,
}

struct OneSide {
    located: Located,
    tree: Tree,
}

impl OneSide {
    async fn read(call: &Call, source: &FileSource, sudo: &Option<String>, walk: &Walk) -> Result<Self> {
        let located = call.locate(source, sudo.clone(), Usage::Read).await?;
        check_folder(&located.end, located.meta)?;
        let (tree, ()) = tokio::join!(walk.whole(&located.end), located.end.files.expect_many());
        Ok(Self { tree: tree?, located })
    }

    /// Files, links, and the folders that nothing else would show.
    fn leaves(&self) -> impl Iterator<Item = (&UnixPathBuf, &Meta)> {
        let next = self.tree.entries.keys().skip(1).map(Some).chain([None]);
        let is_leaf = |((path, _), next): &((&UnixPathBuf, _), Option<&UnixPathBuf>)| {
            !next.is_some_and(|it| it.starts_with(path))
        };
        self.tree.entries.iter().zip(next).filter(is_leaf).map(|(entry, _)| entry)
    }

    /// What lies below a folder that the other side could not read may be there too.
    fn only_here(&self, other: &Self) -> Vec<String> {
        let is_unread = |path: &UnixPath| path.ancestors().any(|above| other.tree.errors.contains_key(above));
        let missing = self.leaves().filter(|(path, _)| !other.tree.entries.contains_key(*path) && !is_unread(path));
        missing.map(|(path, meta)| shown(path) + if meta.kind == FileKind::Folder { "/" } else { "" }).collect()
    }

    fn file(&self, path: &UnixPath) -> Result<RegularFile> {
        RegularFile::new(&self.located.end.files, self.located.end.join(path), self.tree.entries.get(path).copied())
    }

    /// What must be equal on both sides.
    async fn print(&self, path: &UnixPath, by_content: bool) -> Result<(FileKind, String)> {
        let Meta { kind, size, .. } = self.tree.entries[path];
        let print = match kind {
            FileKind::File if by_content => self.file(path)?.hash().await?,
            FileKind::File => size.to_string(),
            FileKind::Link => format!("{:?}", self.located.end.files.read_link(&self.located.end.join(path)).await?),
            _ => String::new(),
        };
        Ok((kind, print))
    }

    async fn version(&self, call: &Call, path: &UnixPath) -> Result<Version> {
        let label = format!("{}/{}", self.located.origin.label.trim_end_matches('/'), shown(path));
        Ok(Version { label, ..self.located.version(comparable(call, &self.file(path)?).await?) })
    }
}

pub async fn compare(call: Arc<Call>, asked: Folders) -> Result<Compared> {
    let walk = call.walk(asked.recursive != Some(false), &asked.ignore_patterns)?;
    let sudo = SudoChoice::user(asked.sudo)?;
    let by_content = asked.compare_content != Some(false);
    call.warn_if_ignored("include_diff", asked.include_diff && !by_content);
    let read = |source| OneSide::read(&call, source, &sudo, &walk);
    let (left, right) = &tokio::try_join!(read(&asked.source1), read(&asked.source2))?;
    let in_both = left.tree.entries.iter().filter_map(|(path, meta)| {
        let other = right.tree.entries.get(path)?;
        let are_folders = (meta.kind, other.kind) == (FileKind::Folder, FileKind::Folder);
        (!are_folders).then(|| (meta.size.max(other.size), path.clone()))
    });
    let fatal = &OnceLock::<Error>::new();
    let print = |path: UnixPathBuf| async move {
        let prints = match fatal.get() {
            Some(error) => Err(error.clone()),
            None => tokio::try_join!(left.print(&path, by_content), right.print(&path, by_content)),
        };
        prints.as_ref().err().filter(|error| is_fatal(error)).map(|error| fatal.set(error.clone()));
        (path, prints.map(|(old, new)| (old != new).then_some((old, new))))
    };
    let mut verdicts = several(in_both.collect(), print).await;
    verdicts.sort_by(|left, right| left.0.cmp(&right.0));
    let mut errors: Vec<_> = left.tree.errors.clone().into_iter().chain(right.tree.errors.clone()).collect();
    let mut identical = Vec::new();
    let mut modified = Vec::new();
    let mut budget = DiffBudget::new(&call, asked.include_diff);
    for (path, verdict) in verdicts {
        match verdict {
            Err(error) if is_fatal(&error) => return Err(error),
            Err(error) => errors.push((path, error)),
            Ok(None) => identical.push(shown(&path)),
            Ok(Some((old, new))) => {
                let hash = |(kind, print)| (by_content && kind == FileKind::File).then_some(print);
                let hash1 = hash(old);
                let hash2 = hash(new);
                let mut difference = Difference::default();
                if hash1.is_some() && hash2.is_some() && modified.len() < LISTED {
                    let (old, new) = tokio::try_join!(left.version(&call, &path), right.version(&call, &path))?;
                    let masks = [left, right].map(|half| &half.located.access.own_masks);
                    difference = budget.difference(old, new, &masks).await?;
                }
                modified.push(Modified { path: shown(&path), hash1, hash2, difference });
            }
        }
    }
    let mut only1 = left.only_here(right);
    let mut only2 = right.only_here(left);
    let [total1, total2] =
        [left, right].map(|it| it.leaves().filter(|(_, meta)| meta.kind != FileKind::Folder).count());
    let counts @ [only_in1, only_in2, changed, unread] = [only1.len(), only2.len(), modified.len(), errors.len()];
    let stats =
        Counts { total1, total2, only_in1, only_in2, identical: identical.len(), modified: changed, errors: unread };
    let is_cut = stats.identical > LISTED_IDENTICAL || counts.iter().any(|count| *count > LISTED);
    only1.truncate(LISTED);
    only2.truncate(LISTED);
    modified.truncate(LISTED);
    identical.truncate(LISTED_IDENTICAL);
    let summary = msg!(
        "file-folders",
        same = stats.identical,
        changed = changed,
        first = only_in1,
        second = only_in2,
        unread = unread
    );
    Ok(Compared {
        message: call.say(&summary),
        equal: counts == [0; 4],
        source1: left.located.origin.clone(),
        source2: right.located.origin.clone(),
        only_in_source1: only1,
        only_in_source2: only2,
        modified,
        identical,
        errors: errors.iter().take(LISTED).map(|(path, error)| PathError::new(&call, path, error)).collect(),
        truncated: is_cut.then_some(true),
        stats,
    })
}
