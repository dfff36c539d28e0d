//! Which of the operator's rules hold for which servers.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::Inventory;
use super::setup::Setup;
use crate::config::Config;
use crate::error::{Error, Result, fail, nearest};
use crate::policy::RuleSet;

/// What holds for a server beyond the general rules.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Profile {
    /// Positions in the policy's `scoped`.
    pub(super) scopes: BTreeSet<usize>,
    pub(super) readonly: bool,
    pub is_separate: bool,
}

#[derive(Default)]
pub struct RuleProfiles {
    profiles: HashMap<String, Profile>,
    pub by_profile: BTreeMap<Profile, Vec<String>>,
    /// The servers of each token that does not have them all.
    scopes: HashMap<String, HashSet<String>>,
    /// The first policy table whose name stands for nothing.
    pub misnamed: Option<Error>,
}

static PLAIN: Profile = Profile { scopes: BTreeSet::new(), readonly: false, is_separate: false };

impl Profile {
    pub fn adds_to(&self, other: &Self) -> bool {
        (self.readonly && !other.readonly) || !self.scopes.is_subset(&other.scopes)
    }
}

impl RuleProfiles {
    /// A name that stands for nothing is a problem of the inventory: the server that it meant has no rules.
    pub fn new(config: &Config, inventory: &mut Inventory) -> Self {
        let mut ruled = Self::default();
        for alias in inventory.entries.keys().filter(|alias| inventory.is_readonly(alias)) {
            ruled.profiles.entry(alias.clone()).or_default().readonly = true;
        }
        for (at, scoped) in config.policy.scoped.iter().enumerate() {
            let name = &scoped.name;
            let groups = &inventory.groups;
            let members = match scoped.is_group {
                true => groups.get(name).map(|members| members.iter().collect::<Vec<_>>()).ok_or_else(|| {
                    fail!("unknown_group", name = name, nearest = nearest(name, groups.keys().map(String::as_str), 3))
                }),
                false => inventory.entries.get(name).map(|_| vec![name]).ok_or_else(|| inventory.unknown(name)),
            };
            for alias in members.iter().flatten() {
                let profile = ruled.profiles.entry((*alias).clone()).or_default();
                profile.scopes.extend((!scoped.rules.is_empty()).then_some(at));
                profile.is_separate |= scoped.separate;
            }
            let problem = members.err().map(|error| error.within(scoped.place.clone()));
            ruled.misnamed = ruled.misnamed.or(problem.clone());
            inventory.problems.extend(problem);
        }
        for (alias, profile) in &ruled.profiles {
            ruled.by_profile.entry(profile.clone()).or_default().push(alias.clone());
        }
        for (name, token) in &config.http.tokens {
            let Some(selectors) = &token.servers else { continue };
            let place = |error: Error| error.within(crate::i18n::msg!("place-token", name = name));
            let selected = inventory.select(selectors, false).map_err(|error| inventory.problems.push(place(error)));
            ruled.scopes.insert(name.clone(), selected.into_iter().flat_map(|selection| selection.aliases).collect());
        }
        ruled
    }

    pub fn profile(&self, alias: &str) -> &Profile {
        self.profiles.get(alias).unwrap_or(&PLAIN)
    }

    pub fn has_own_rules(&self, alias: &str) -> bool {
        *self.profile(alias) != PLAIN
    }
}

impl Setup {
    pub fn rules_for<'a>(&'a self, alias: &'a str) -> RuleSet<'a> {
        let policy = &self.config.policy;
        let profile = self.ruled.profile(alias);
        let scoped = profile.scopes.iter().map(|at| &policy.scoped[*at].rules);
        let rules = scoped.chain([&policy.general, &self.inventory.blocklist]).collect();
        RuleSet { alias, rules, readonly: profile.readonly, has_defaults: policy.defaults, is_trusted: false }
    }

    /// The servers that a token is limited to, if it is. A token that has left the config has no rights.
    pub fn scope(&self, token: Option<&str>) -> Result<Option<&HashSet<String>>> {
        match token {
            Some(name) if !self.config.http.tokens.contains_key(name) => Err(fail!("denied-token", name = name)),
            token => Ok(token.and_then(|name| self.ruled.scopes.get(name))),
        }
    }

    pub fn check_scope(&self, token: Option<&str>, alias: &str) -> Result<()> {
        match self.scope(token)? {
            Some(scope) if !scope.contains(alias) => Err(fail!("denied-scope", alias = alias)),
            _ => Ok(()),
        }
    }

    /// Whether a rule, a token or a destination of notices goes by this group's members.
    pub fn relies_on_group(&self, name: &str) -> bool {
        let of_tokens = self.config.http.tokens.values().map(|token| &token.servers);
        let selectors = of_tokens.chain(self.config.notify.values().map(|it| &it.servers)).flatten();
        let mut terms =
            selectors.flat_map(|list| self.inventory.terms(list)).map(|term| term.trim_start_matches(['!', '&']));
        self.config.policy.scoped.iter().any(|scoped| scoped.is_group && scoped.name == name)
            || terms.any(|term| term.trim().trim_start_matches("group:") == name)
    }
}
