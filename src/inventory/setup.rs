//! The configuration and inventory in force, read again when a file changes.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use tokio::sync::Notify;

use super::Inventory;
use super::rule_profiles::RuleProfiles;
use crate::config::files::Watched;
use crate::config::{self, Config, Declared};
use crate::error::{Error, Result};
use crate::i18n::{Message, msg};
use crate::model::notice::Subscription;
use crate::runbooks::Runbooks;
use crate::sync::{Lock, without_blocking_others};

pub struct Setup {
    pub config: Config,
    pub inventory: Inventory,
    pub ruled: RuleProfiles,
    pub runbooks: Runbooks,
    pub subscriptions: Arc<[Subscription]>,
    pub(super) rules_digest: OnceLock<String>,
}

impl Setup {
    /// No file is needed: without one, the defaults hold.
    pub fn load(config_file: &Path, records: &Path, watched: &mut Watched) -> Result<Self> {
        watched.add(config_file);
        let (config, declared) = match config_file.try_exists() {
            Ok(false) => (Config::default(), Declared::default()),
            _ => config::parse(&watched.read(config_file)?)?,
        };
        // First, so that the inventory closes their files to agents.
        let runbooks = Runbooks::load(config.runbooks.paths.as_deref(), config_file, watched);
        let mut inventory = Inventory::load(&config, declared, config_file, records, watched);
        let subscriptions = super::subscriptions::resolve(&config, &mut inventory);
        let ruled = RuleProfiles::new(&config, &mut inventory);
        Ok(Self { ruled, config, inventory, runbooks, subscriptions, rules_digest: OnceLock::new() })
    }
}

pub struct LiveSetup {
    pub config_file: PathBuf,
    pub records: PathBuf,
    pub reloaded: Notify,
    /// As it was at the start, since the store is opened once.
    store: config::Store,
    state: Mutex<State>,
    /// Held while the files are read, which `state` never is.
    reloading: Mutex<()>,
}

struct State {
    watched: Arc<Watched>,
    last_good: Result<Arc<Setup>>,
    broken_edit: Option<Error>,
    http_trouble: Option<Error>,
}

impl LiveSetup {
    pub fn new(config_file: PathBuf, records: PathBuf) -> Self {
        let mut watched = Watched::default();
        let last_good = Setup::load(&config_file, &records, &mut watched).map(Arc::new);
        let store = last_good.as_ref().map(|setup| setup.config.store.clone()).unwrap_or_default();
        let state = Mutex::new(State { watched: Arc::new(watched), last_good, broken_edit: None, http_trouble: None });
        Self { config_file, records, reloaded: Notify::new(), store, state, reloading: Mutex::default() }
    }

    /// Fails only while there has never been a good configuration.
    pub fn current(&self) -> Result<Arc<Setup>> {
        if self.has_changed() {
            without_blocking_others(true, || self.reload(self.reloading.locked()));
        } else if self.has_expired()
            && let Ok(turn) = self.reloading.try_lock()
        {
            // Other callers go on with the last answer meanwhile, so a slow command holds up only this one.
            without_blocking_others(true, || self.reload(turn));
        }
        self.last()
    }

    fn has_changed(&self) -> bool {
        let watched = self.state.locked().watched.clone();
        watched.changed()
    }

    fn has_expired(&self) -> bool {
        self.state.locked().watched.has_expired()
    }

    fn reload(&self, _turn: MutexGuard<()>) {
        // Another caller may have just done it.
        if !self.has_changed() && !self.has_expired() {
            return;
        }
        let mut watched = Watched::default();
        let loaded = Setup::load(&self.config_file, &self.records, &mut watched);
        let mut state = self.state.locked();
        state.watched = Arc::new(watched);
        match loaded {
            Err(error) if state.last_good.is_ok() => state.broken_edit = Some(error),
            loaded => {
                state.last_good = loaded.map(Arc::new);
                state.broken_edit = None;
            }
        }
        self.reloaded.notify_one();
    }

    /// As `current` last gave it, without looking at the files.
    pub fn last(&self) -> Result<Arc<Setup>> {
        self.state.locked().last_good.clone()
    }

    pub fn set_http_trouble(&self, trouble: Option<Error>) {
        self.state.locked().http_trouble = trouble;
    }

    pub fn broken_edit(&self) -> Option<Error> {
        self.state.locked().broken_edit.clone()
    }

    /// Warnings that what is in force is not what the file says.
    pub fn troubles(&self) -> Vec<Message> {
        let state = self.state.locked();
        let edit = state.broken_edit.clone().map(|error| msg!("warning-broken_edit", cause = error));
        let misnamed = state.last_good.as_ref().ok().and_then(|setup| setup.ruled.misnamed.clone());
        let rules = misnamed.map(|error| msg!("warning-idle_rules", cause = error));
        let http = state.http_trouble.clone().map(|error| msg!("warning-http", cause = error));
        let inventory = state.last_good.as_ref().ok().and_then(|setup| setup.inventory.staleness.clone());
        let has_other_store = state.last_good.as_ref().is_ok_and(|setup| setup.config.store != self.store);
        let store = has_other_store.then(|| msg!("warning-store_edited"));
        [edit, rules, http, inventory, store].into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PIECES: &str = concat!(
        r#"([ \t\r\n\[\]{}:=,.'"\\#;*!%&|~@é\x00a-c0-2-]|\n  |\[a\]\n|\[a:vars\]\n|:children\]|\[1:3\]|\[c:a:0\]|"#,
        r"all:\n  hosts:\n    |  children:\n|vars: |ansible_(host|port|user|ssh_common_args)[=:] ?|\{\{|!vault |",
        r"\nHost |\nInclude |\nMatch exec |\nIdentityFile |\nProxyCommand |\n\[servers.a\]\n|\nhost = |\n\[policy\]\ndeny = ){0,40}",
    );

    proptest! {
        #![proptest_config(crate::seeded(400))]

        #[test]
        fn no_inventory_makes_a_reader_panic_or_yields_an_unfit_alias(text in PIECES, reader in 0..5usize) {
            let folder = tempfile::tempdir().unwrap();
            let path = |name| folder.path().join(name);
            std::fs::write(path("config.toml"), "[ssh]\nconfig = 'ssh'\n[inventory]\nansible = ['a.ini', 'a.yml']").unwrap();
            std::fs::write(path(["a.ini", "a.yml", "ssh", "records", "config.toml"][reader]), text).unwrap();
            let loaded = Setup::load(&path("config.toml"), &path("records"), &mut Watched::default());
            for (alias, entry) in loaded.iter().flat_map(|setup| &setup.inventory.entries) {
                prop_assert!(entry.settings.is_err() || config::servers::check_alias(alias).is_ok(), "{alias:?}");
            }
        }
    }
}
