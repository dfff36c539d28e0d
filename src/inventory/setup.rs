//! The configuration and inventory in force, read again when a file changes.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::Inventory;
use crate::config::files::Watched;
use crate::config::{self, Config, Declared};
use crate::error::{Error, Result};
use crate::sync::Lock;

pub struct Setup {
    pub config: Config,
    pub inventory: Inventory,
}

impl Setup {
    /// No file is needed: without one, the defaults hold.
    pub fn load(config_file: &Path, records: &Path, watched: &mut Watched) -> Result<Self> {
        watched.add(config_file);
        let (config, declared) = match config_file.try_exists() {
            Ok(false) => (Config::default(), Declared::default()),
            _ => config::parse(&watched.read(config_file)?)?,
        };
        let inventory = Inventory::load(&config, declared, config_file, records, watched);
        Ok(Self { config, inventory })
    }
}

pub struct LiveSetup {
    pub config_file: PathBuf,
    pub records: PathBuf,
    state: Mutex<State>,
}

struct State {
    watched: Watched,
    last_good: Result<Arc<Setup>>,
    broken_edit: Option<Error>,
}

impl LiveSetup {
    pub fn new(config_file: PathBuf, records: PathBuf) -> Self {
        let mut watched = Watched::default();
        let last_good = Setup::load(&config_file, &records, &mut watched).map(Arc::new);
        Self { config_file, records, state: Mutex::new(State { watched, last_good, broken_edit: None }) }
    }

    /// Fails only while there has never been a good configuration.
    pub fn current(&self) -> Result<Arc<Setup>> {
        let mut state = self.state.locked();
        if state.watched.changed() {
            state.watched = Watched::default();
            match Setup::load(&self.config_file, &self.records, &mut state.watched) {
                Err(error) if state.last_good.is_ok() => state.broken_edit = Some(error),
                loaded => (state.last_good, state.broken_edit) = (loaded.map(Arc::new), None),
            }
        }
        state.last_good.clone()
    }

    /// As `current` last gave it, without looking at the files.
    pub fn last(&self) -> Result<Arc<Setup>> {
        self.state.locked().last_good.clone()
    }

    pub fn broken_edit(&self) -> Option<Error> {
        self.state.locked().broken_edit.clone()
    }
}
