//! Where accounts have their homes on a server, so that a rule about a path holds however a command spells it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Guard;
use crate::error::Result;
use crate::exec::Dialog;
use crate::inventory::setup::Setup;
use crate::model::server::Server;
use crate::model::stream::Stream;
use crate::policy::Action;
use crate::ssh::{ConnectionKind, Target};
use crate::sync::Lock;

const MAX_WAIT: Duration = Duration::from_secs(30);
const ANSWER_BYTES: usize = 16 << 10;

/// On a server. An empty name stands for the login's own.
type Account = (Arc<Server>, String);

/// Each home comes as written and with its links resolved.
#[derive(Default)]
pub struct Homes(Mutex<HashMap<Account, Vec<String>>>);

impl Guard {
    /// `account` is a plain name, or empty.
    async fn ask_for_home(&self, target: &Target, account: &str) -> Result<Vec<String>> {
        if !self.command_executor.shells.has_shell(target).await? {
            return Ok(Vec::new());
        }
        let dialog = Dialog::open(&self.pool, target, ConnectionKind::Command, None, false).await?;
        let script = format!("printf '%s\\n' ~{account}; cd ~{account} && pwd -P");
        let reply = tokio::time::timeout(MAX_WAIT, dialog.ask(&script, "", ANSWER_BYTES)).await.ok().flatten();
        let reply = reply.ok_or_else(|| self.pool.lost(target))?;
        let lines = String::from_utf8_lossy(&reply.streams[Stream::Stdout]);
        Ok(lines.lines().filter(|line| line.starts_with('/')).map(str::to_owned).collect())
    }

    /// Asks the server only if it, or another alias of its machine, has rules about paths.
    pub async fn resolve_homes(
        &self,
        setup: &Arc<Setup>,
        target: &Target,
        same_host: &[String],
        action: &mut Action,
    ) -> Result<()> {
        if !same_host.iter().chain([&target.server.alias]).any(|alias| setup.rules_for(alias).has_path_rules()) {
            return Ok(());
        }
        let known = self.same_host_index(setup);
        let mut homes = Vec::new();
        for (spelling, account) in action.homes_named() {
            let key = (target.server.clone(), account);
            let cached = known.homes.0.locked().get(&key).cloned();
            let folders = match cached {
                Some(folders) => folders,
                None => Box::pin(self.ask_for_home(target, &key.1)).await?,
            };
            homes.extend(folders.iter().map(|folder| (spelling.clone(), folder.clone())));
            if !folders.is_empty() {
                known.homes.0.locked().insert(key, folders);
            }
        }
        action.spell_out_homes(&homes);
        Ok(())
    }
}
