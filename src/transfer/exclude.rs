//! Exclusion patterns, read as rsync reads them.

use globset::{Candidate, Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use typed_path::UnixPath;

use crate::error::{Result, fail};
use crate::fs::FileKind;

pub struct Excludes {
    any: GlobSet,
    folders: GlobSet,
}

const LONGEST_PATTERN: usize = 4096;

/// Through a set, since a single glob panics where its expression is too large.
pub fn matcher(text: &str, ignores_case: bool) -> Result<GlobSet> {
    GlobSet::new([pattern(text, ignores_case)?])
        .map_err(|cause| fail!("bad_argument-pattern", pattern = text, cause = cause.to_string()))
}

fn pattern(text: &str, ignores_case: bool) -> Result<Glob> {
    if text.len() > LONGEST_PATTERN {
        return Err(fail!("too_large-path", name = "exclude", limit = LONGEST_PATTERN));
    }
    let built = GlobBuilder::new(text).literal_separator(true).case_insensitive(ignores_case).build();
    built.map_err(|cause| fail!("bad_argument-pattern", pattern = text, cause = cause.kind().to_string()))
}

impl Excludes {
    pub fn new(patterns: &[String], ignores_case: bool) -> Result<Self> {
        let mut any = GlobSetBuilder::new();
        let mut folders = GlobSetBuilder::new();
        for text in patterns {
            pattern(text, ignores_case)?;
            let bare = text.trim_end_matches('/');
            let anchored = bare.strip_prefix('/').or(bare.strip_prefix("./"));
            let glob = pattern(&anchored.map_or_else(|| format!("**/{bare}"), str::to_owned), ignores_case)?;
            if text.ends_with('/') {
                folders.add(glob)
            } else {
                any.add(glob)
            };
        }
        let build = |set: GlobSetBuilder| {
            set.build()
                .map_err(|cause| fail!("bad_argument-pattern", pattern = patterns.to_vec(), cause = cause.to_string()))
        };
        Ok(Self { any: build(any)?, folders: build(folders)? })
    }

    pub fn covers(&self, relative: &UnixPath, kind: FileKind) -> bool {
        let relative = Candidate::from_bytes(relative.as_bytes());
        self.any.is_match_candidate(&relative)
            || (kind == FileKind::Folder && self.folders.is_match_candidate(&relative))
    }
}
