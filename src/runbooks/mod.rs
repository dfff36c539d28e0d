//! The operator's runbook files: finding them, reading them, and their templates and parameters.

mod comparisons;
pub mod params;
mod reader;
mod references;
pub mod render;
mod template;
mod yaml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use reader::{KEYS, STEP_KEYS, place, read};

use crate::config::files::Watched;
use crate::error::{Error, Result, fail, nearest};
use crate::i18n::msg;
use crate::model::runbook::{Runbook, tool_name};

/// So that its tool's name stays within the 64 characters that MCP clients take.
const LONGEST_NAME: usize = 60;

pub struct RunbookFile {
    pub path: PathBuf,
    /// Or all of its mistakes.
    pub runbook: Result<Arc<Runbook>, Vec<Error>>,
}

#[derive(Default)]
pub struct Runbooks {
    pub files: BTreeMap<String, RunbookFile>,
    /// What is wrong apart from the files' contents.
    pub problems: Vec<Error>,
}

fn is_runbook_file(path: &Path) -> bool {
    let is_yaml = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml"));
    is_yaml && path.file_name().is_some_and(|name| !name.to_string_lossy().starts_with('.'))
}

impl Runbooks {
    /// Each of `paths` is a folder or a file. Without them, it is `runbooks` beside the config file, if that exists.
    pub fn load(paths: Option<&[PathBuf]>, config_file: &Path, watched: &mut Watched) -> Self {
        let mut runbooks = Self::default();
        let usual = [config_file.with_file_name("runbooks")];
        for source in paths.unwrap_or(&usual) {
            watched.add(source);
            match source.read_dir() {
                Ok(entries) => {
                    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
                    files.sort();
                    for path in files.into_iter().filter(|path| is_runbook_file(path)) {
                        runbooks.add(path, watched);
                    }
                }
                Err(_) if source.is_file() && paths.is_some() => runbooks.add(source.clone(), watched),
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound && paths.is_none() => {}
                Err(cause) => runbooks.problems.push(fail!("bad_config-unreadable", path = source, cause = &cause)),
            }
        }
        runbooks
    }

    fn add(&mut self, path: PathBuf, watched: &mut Watched) {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let file = watched.read(&path);
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        if !is_plain || name.len() > LONGEST_NAME {
            let error = fail!("bad_runbook-file_name", limit = LONGEST_NAME);
            return self.problems.push(error.within(msg!("place-file", path = &path)));
        }
        if let Some((_, first)) = self.files.iter_mut().find(|(known, _)| tool_name(known) == tool_name(&name)) {
            // Running either could be running the wrong one.
            first.runbook = Err(vec![fail!("bad_runbook-same_name", first = &first.path, second = path)]);
            return;
        }
        let runbook = file.map_err(|error| vec![error]).and_then(|file| read(&name, &file, true)).map(Arc::new);
        self.files.insert(name, RunbookFile { path, runbook });
    }

    pub fn get(&self, name: &str) -> Result<&Arc<Runbook>> {
        let file = self.files.get(name).ok_or_else(|| {
            fail!("unknown_runbook", name = name, nearest = nearest(name, self.files.keys().map(String::as_str), 5))
        })?;
        file.runbook.as_ref().map_err(|mistakes| first_mistake(mistakes))
    }

    /// The name of the runbook that this tool runs.
    pub fn of_tool(&self, tool: &str) -> Option<&String> {
        self.files.keys().find(|name| tool_name(name) == tool)
    }

    pub fn sound(&self) -> impl Iterator<Item = &Arc<Runbook>> {
        self.files.values().filter_map(|file| file.runbook.as_ref().ok())
    }
}

pub fn first_mistake(mistakes: &[Error]) -> Error {
    mistakes.first().cloned().unwrap_or_else(|| Error::internal("runbook"))
}
