//! A digest of all that restrains agents, by which the nodes of a cluster see that they agree.
//!
//! It is made of what the operator wrote, so that it stays the same from one release to the next.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::setup::Setup;
use crate::policy::{Lists, Rules};

fn texts<P>(lists: &Lists<P>) -> Value {
    json!([&lists.deny, &lists.ask, &lists.allow].map(|list| Vec::from_iter(list.iter().map(|rule| &rule.text))))
}

fn written(rules: &Rules) -> Value {
    json!([texts(&rules.commands), texts(&rules.paths), texts(&rules.tools)])
}

impl Setup {
    /// Records are left out, since nodes share them. So are the servers of a dynamic inventory, which each node asks
    /// for at its own times.
    fn ruled_servers(&self) -> Vec<Value> {
        let is_fixed = |alias: &&String| self.config.inventory.command.is_none() && !self.inventory.is_record(alias);
        let profiles = self.ruled.by_profile.iter().filter_map(|(profile, aliases)| {
            let mut aliases: Vec<_> = aliases.iter().filter(is_fixed).collect();
            aliases.sort();
            (!aliases.is_empty()).then(|| json!([profile.scopes, profile.readonly, aliases]))
        });
        profiles.collect()
    }

    fn token_servers(&self, token: &str) -> Vec<&String> {
        let scope = self.scope(Some(token)).ok().flatten().filter(|_| self.config.inventory.command.is_none());
        let mut aliases: Vec<_> = scope.into_iter().flatten().filter(|it| !self.inventory.is_record(it)).collect();
        aliases.sort();
        aliases
    }

    fn rules_as_written(&self) -> Value {
        let config = &self.config;
        let policy = &config.policy;
        let scoped = policy.scoped.iter().map(|it| json!([it.name, it.is_group, it.separate, written(&it.rules)]));
        let tokens = config.http.tokens.iter().map(|(name, token)| {
            json!([name, token.role.name(), token.servers, self.token_servers(name), token.toolsets, token.elicitation])
        });
        let secrets = config.secrets.iter().map(|(name, secret)| json!([name, secret.servers, secret.agents]));
        json!([
            [written(&policy.general), Value::from_iter(scoped), self.ruled_servers()],
            [policy.defaults, policy.elicitation, config.ssh.host_key_check],
            policy.approval_expires.as_secs(),
            Value::from_iter(tokens),
            Value::from_iter(secrets),
            config.toolsets,
            config.tunnels.ports,
            // A node writes notices only for the destinations that it knows.
            Vec::from_iter(config.notify.keys()),
        ])
    }

    pub fn rules_digest(&self) -> &str {
        self.rules_digest.get_or_init(|| hex::encode(Sha256::digest(self.rules_as_written().to_string())))
    }
}
