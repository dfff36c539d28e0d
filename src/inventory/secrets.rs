//! Who may use a named secret, and where.

use super::setup::Setup;
use crate::error::{Result, fail, nearest};
use crate::i18n::msg;
use crate::model::server::Secret;
use crate::model::spec::Author;

impl Setup {
    /// Asked when a job is submitted, and again at each launch.
    pub fn named_secret(&self, name: &str, author: Author, aliases: &[String]) -> Result<&Secret> {
        let usable = self.config.secrets.iter().filter(|(_, secret)| secret.agents || author != Author::Agent);
        let secret = self.config.secrets.get(name).ok_or_else(|| {
            fail!("unknown_secret", name = name, nearest = nearest(name, usable.map(|(name, _)| name.as_str()), 3))
        })?;
        if author == Author::Agent && !secret.agents {
            return Err(fail!("denied-secret", name = name));
        }
        if let Some(selectors) = &secret.servers {
            let selected = self.inventory.select_declared(selectors);
            let (allowed, _) = selected.map_err(|error| error.within(msg!("place-secret", name = name)))?;
            let allowed: std::collections::HashSet<_> = allowed.iter().collect();
            if let Some(alias) = aliases.iter().find(|alias| !allowed.contains(alias)) {
                return Err(fail!("denied-secret_server", name = name, alias = alias));
            }
        }
        Ok(&secret.value)
    }
}
