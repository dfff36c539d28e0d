//! `diff_files` and `compare_all_sources`.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::read::Text;
use super::{DiffBudget, Form, comparable};
use crate::error::{Case, Result, ShownError, fail};
use crate::files::diff::Difference;
use crate::files::{several, sha256};
use crate::i18n::msg;
use crate::pipeline::arguments::SudoChoice;
use crate::pipeline::file_access::{FileOrigin, FileSource, Located, LocationKind};
use crate::pipeline::limits::check_total;
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::policy::Usage;

const LISTED_VERSIONS: usize = 20;
const LISTED_SOURCES: usize = 100;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("diff_files", Toolset::Default, Effect::ReadsServers, two),
        Tool::immediate("compare_all_sources", Toolset::Files, Effect::ReadsServers, many),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct DiffArguments {
    source1: FileSource,
    source2: FileSource,
    sudo: Option<SudoChoice>,
}

#[derive(Serialize, JsonSchema)]
pub struct Compared {
    identical: bool,
    source1: FileOrigin,
    source2: FileOrigin,
    hash: Option<String>,
    hash1: String,
    hash2: String,
    #[serde(flatten)]
    difference: Difference,
    stats: Sizes,
}

#[derive(Serialize, JsonSchema)]
struct Sizes {
    size1: u64,
    size2: u64,
}

#[derive(Deserialize, JsonSchema)]
pub struct CompareArguments {
    sources: Vec<FileSource>,
    #[serde(default)]
    include_content: bool,
    include_diff: Option<bool>,
    sudo: Option<SudoChoice>,
}

#[derive(Serialize, JsonSchema)]
pub struct Drifts {
    message: String,
    /// Also true when a source could not be read, since it may differ.
    drift: bool,
    reference: Reference,
    groups: Vec<Group>,
    drifts: Vec<Drift>,
    errors: Vec<Unreadable>,
    stats: Counts,
}

#[derive(Serialize, JsonSchema)]
struct Reference {
    label: String,
    sources: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Group {
    hash: String,
    size: u64,
    count: usize,
    sources: Vec<String>,
    is_reference: bool,
    #[serde(flatten)]
    text: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
struct Drift {
    from: String,
    to: String,
    affected_sources: Vec<String>,
    #[serde(flatten)]
    difference: Difference,
}

#[derive(Serialize, JsonSchema)]
struct Unreadable {
    source: String,
    error: ShownError,
}

#[derive(Serialize, JsonSchema)]
struct Counts {
    total_sources: usize,
    successful_reads: usize,
    unique_versions: usize,
    unreadable: usize,
}

struct Fetched {
    located: Located,
    bytes: Option<Vec<u8>>,
    hash: String,
    size: u64,
}

async fn fetch(call: &Call, source: &FileSource, sudo: &Option<String>) -> Result<Fetched> {
    let located = call.locate(source, sudo.clone(), Usage::Read).await?;
    let file = located.file()?;
    let bytes = comparable(call, &file).await?;
    let (hash, size) = match &bytes {
        Some(bytes) => (sha256(bytes), bytes.len() as u64),
        None => (file.hash().await?, file.meta.size),
    };
    Ok(Fetched { located, bytes, hash, size })
}

async fn differ(budget: &mut DiffBudget, old: &Fetched, new: &Fetched) -> Result<Difference> {
    let [before, after] = [old, new].map(|it| it.located.version(it.bytes.clone()));
    budget.difference(before, after, &[&old.located.access.own_masks, &new.located.access.own_masks]).await
}

pub async fn two(call: Arc<Call>, DiffArguments { source1, source2, sudo }: DiffArguments) -> Result<Compared> {
    let sudo = SudoChoice::user(sudo)?;
    let (old, new) = tokio::try_join!(fetch(&call, &source1, &sudo), fetch(&call, &source2, &sudo))?;
    let identical = old.hash == new.hash;
    Ok(Compared {
        difference: if identical {
            Difference::default()
        } else {
            differ(&mut DiffBudget::new(&call, true), &old, &new).await?
        },
        identical,
        source1: old.located.origin,
        source2: new.located.origin,
        hash: identical.then(|| old.hash.clone()),
        hash1: old.hash,
        hash2: new.hash,
        stats: Sizes { size1: old.size, size2: new.size },
    })
}

/// An alias may stand for a group.
fn expand(call: &Call, sources: Vec<FileSource>) -> Result<Vec<FileSource>> {
    let mut all = Vec::new();
    for source in sources {
        let alias = source.alias.clone().filter(|_| source.r#type == LocationKind::Remote);
        match alias.and_then(|alias| call.select(&[alias]).ok()).filter(|selection| !selection.single) {
            Some(group) => {
                all.extend(group.aliases.into_iter().map(|it| FileSource::new(Some(it), source.path.clone())))
            }
            None => all.push(source),
        }
        check_total(call, all.len())?;
    }
    if all.len() < 2 { Err(fail!("bad_argument-two_sources")) } else { Ok(all) }
}

pub async fn many(
    call: Arc<Call>,
    CompareArguments { sources, include_content, include_diff, sudo }: CompareArguments,
) -> Result<Drifts> {
    let sources = expand(&call, sources)?;
    let sudo = SudoChoice::user(sudo)?;
    let call = &*call;
    let sudo = &sudo;
    let sources = &sources;
    let hash = |at: usize| async move {
        let hashed = async { call.locate(&sources[at], sudo.clone(), Usage::Read).await?.file()?.hash().await };
        (at, hashed.await)
    };
    let mut hashes = several((0..sources.len()).map(|at| (0, at)).collect(), hash).await;
    hashes.sort_by_key(|(at, _)| *at);
    let mut versions = IndexMap::<String, Vec<&FileSource>>::new();
    let mut errors = Vec::new();
    for (at, hash) in hashes {
        match hash {
            Ok(hash) => versions.entry(hash).or_default().push(&sources[at]),
            Err(error) if error.is(Case::NeedsApproval) => return Err(error),
            Err(error) => errors.push((sources[at].origin().label, error)),
        }
    }
    if let Some((_, error)) = errors.first().filter(|_| versions.is_empty()) {
        return Err(error.clone());
    }
    versions.sort_by(|_, left, _, right| right.len().cmp(&left.len()));
    let labels = |all: &[&FileSource]| call.first_of("sources", LISTED_SOURCES, all.iter().map(|it| it.origin().label));
    let mut budget = DiffBudget::new(call, include_diff != Some(false));
    let first = fetch(call, versions[0][0], sudo).await?;
    let mut groups = Vec::new();
    let mut drifts = Vec::new();
    let mut content_room = call.setup.config.limits.stdin;
    for (hash, members) in call.first_of("groups", LISTED_VERSIONS, &versions) {
        let other = if groups.is_empty() { None } else { Some(fetch(call, members[0], sudo).await?) };
        let version @ Fetched { located, size, .. } = other.as_ref().unwrap_or(&first);
        if version.hash != *hash {
            return Err(fail!("hash_mismatch-meanwhile", side = located.end.files.side(), path = &located.end.path));
        } else if other.is_some() {
            let from = first.located.origin.label.clone();
            let to = located.origin.label.clone();
            let difference = differ(&mut budget, &first, version).await?;
            drifts.push(Drift { from, to, affected_sources: labels(members), difference });
        }
        let text = version.bytes.clone().filter(|_| include_content && *size <= content_room).map(|mut bytes| {
            content_room -= size;
            let is_masked = located.access.hide(&mut bytes);
            Text::new(call, located, &bytes, Form::Utf8, is_masked)
        });
        if include_content && text.is_none() {
            call.warn(msg!("warning-content_left_out", label = &located.origin.label));
        }
        let count = members.len();
        let sources = labels(members);
        let is_reference = other.is_none();
        groups.push(Group { hash: hash.clone(), size: *size, count, sources, is_reference, text });
    }
    let total_sources = sources.len();
    let unique_versions = versions.len();
    let unreadable = errors.len();
    let errors = call.first_of("errors", LISTED_SOURCES, errors).into_iter();
    Ok(Drifts {
        message: call.say(&msg!("file-versions", total = total_sources, count = unique_versions, unread = unreadable)),
        drift: unique_versions > 1 || unreadable > 0,
        reference: Reference { label: first.located.origin.label.clone(), sources: labels(&versions[0]) },
        groups,
        drifts,
        errors: errors.map(|(source, error)| Unreadable { source, error: call.show(&error) }).collect(),
        stats: Counts { total_sources, successful_reads: total_sources - unreadable, unique_versions, unreadable },
    })
}
