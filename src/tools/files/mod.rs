//! The tools that read, write, list and compare files without starting a job.

pub mod backup;
pub mod compare;
pub mod folders;
pub mod list;
pub mod read;
pub mod write;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use typed_path::UnixPath;

use crate::error::{Code, Error, Result, ShownError, fail};
use crate::files::RegularFile;
use crate::files::diff::{self, Difference, Version};
use crate::masks::Masks;
use crate::pipeline::Call;
use crate::pipeline::file_access::FileSource;
use crate::sync::blocking;

/// Of the entries of each list in one result. Its counts are always whole.
pub const LISTED: usize = 500;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    #[default]
    Utf8,
    Base64,
}

#[derive(Serialize, JsonSchema)]
pub struct PathError {
    path: String,
    error: ShownError,
}

/// A `source`, or `alias` and `path` in its place.
#[derive(Deserialize, JsonSchema)]
pub struct SourceArguments {
    alias: Option<String>,
    path: Option<String>,
    source: Option<FileSource>,
}

impl SourceArguments {
    pub fn source(self) -> Result<FileSource> {
        match (self.source, self.alias, self.path) {
            (Some(source), None, None) => Ok(source),
            (Some(_), alias, _) => Err(fail!(
                "bad_argument-together",
                first = "source",
                second = if alias.is_some() { "alias" } else { "path" }
            )),
            (None, Some(alias), Some(path)) => Ok(FileSource::new(Some(alias), path)),
            (None, Some(_), None) => Err(fail!("missing_argument", name = "path")),
            (None, None, _) => Err(fail!("missing_argument-either", first = "alias", second = "source")),
        }
    }
}

pub fn shown(path: &UnixPath) -> String {
    path.to_string_lossy().into_owned()
}

impl PathError {
    pub fn new(call: &Call, path: &UnixPath, error: &Error) -> Self {
        Self { path: shown(path), error: call.show(error) }
    }
}

/// `None` for a file that is too large to be compared line by line.
async fn comparable(call: &Call, file: &RegularFile) -> Result<Option<Vec<u8>>> {
    match file.whole(call.setup.config.limits.stdin).await {
        Err(error) if error.code() == Code::TooLarge => Ok(None),
        bytes => bytes.map(Some),
    }
}

/// How much diff one result may still hold.
pub struct DiffBudget(Option<usize>);

impl DiffBudget {
    pub fn new(call: &Call, is_wanted: bool) -> Self {
        Self(is_wanted.then_some(call.setup.config.limits.output_page as usize))
    }

    pub async fn difference(&mut self, old: Version, new: Version, masks: &[&Arc<Masks>]) -> Result<Difference> {
        let budget = self.0;
        let masks = Masks::joined(masks.iter().map(|masks| &***masks));
        let difference = blocking(move || Ok(diff::between(&old, &new, budget, &masks))).await?;
        self.0 = budget.map(|budget| budget - difference.diff.as_ref().map_or(0, String::len));
        Ok(difference)
    }
}
