//! The operator's rules: from an action to allow, ask or deny. Pure, and knowing nothing of who asks.

mod action;
mod pattern;
mod permit;
mod rule_set;
mod script;
mod variables;
mod words;
mod wrappers;

use std::sync::LazyLock;

pub use action::{Action, Usage};
pub use pattern::{CommandPattern, PathPattern, name_pattern};
pub use permit::Permit;
pub use rule_set::RuleSet;

use crate::error::Error;
use crate::i18n::{Message, msg};

const DISKS: [&str; 7] = ["sd*", "vd*", "xvd*", "nvme*", "mmcblk*", "md*", "mapper/*"];
#[rustfmt::skip]
const VITAL_FOLDERS: [&str; 13] =
    ["/", "~", "$HOME", "'\"$HOME\"'", "/etc", "/usr", "/var", "/home", "/boot", "/root", "/bin", "/sbin", "/lib"];

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Allow,
    Ask(Message),
    Deny(Error),
}

#[derive(Clone, Debug)]
pub struct Rule<P> {
    pub pattern: P,
    pub text: String,
    /// Where it is written.
    pub place: Message,
}

#[derive(Clone, Debug)]
pub struct Lists<P> {
    pub deny: Vec<Rule<P>>,
    pub ask: Vec<Rule<P>>,
    pub allow: Vec<Rule<P>>,
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub commands: Lists<CommandPattern>,
    pub paths: Lists<PathPattern>,
    pub tools: Lists<glob::Pattern>,
}

impl<P> Default for Lists<P> {
    fn default() -> Self {
        Self { deny: Vec::new(), ask: Vec::new(), allow: Vec::new() }
    }
}

impl<P> Lists<P> {
    pub fn is_empty(&self) -> bool {
        self.deny.is_empty() && self.ask.is_empty() && self.allow.is_empty()
    }
}

impl Rules {
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty() && self.paths.is_empty() && self.tools.is_empty()
    }
}

/// Ask before what plainly destroys a machine.
pub static DEFAULTS: LazyLock<Rules> = LazyLock::new(|| {
    fn rules<P>(texts: impl Iterator<Item = String>, read: fn(&str) -> crate::error::Result<P>) -> Lists<P> {
        let rule = |text: String| Some(Rule { pattern: read(&text).ok()?, text, place: msg!("place-defaults") });
        Lists { ask: texts.filter_map(rule).collect(), ..Lists::default() }
    }
    let whole = ["mkfs*", "mke2fs", "wipefs -a", "blkdiscard", "chmod -R /", "chown -R /"].map(str::to_owned);
    let commands = (whole.into_iter())
        .chain(VITAL_FOLDERS.map(|folder| format!("rm {folder}")))
        .chain(VITAL_FOLDERS.map(|folder| format!("rm {}/[*]", folder.trim_end_matches('/'))))
        .chain(DISKS.map(|disk| format!("dd of=/dev/{disk}")));
    let paths = DISKS.iter().map(|disk| format!("/dev/{disk}"));
    Rules { commands: rules(commands, CommandPattern::new), paths: rules(paths, PathPattern::new), ..Rules::default() }
});

impl Verdict {
    /// The stricter of the two, and of equals the first.
    pub fn and(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::Deny(_) => self,
            Self::Allow => other(),
            Self::Ask(_) => Some(other()).filter(|other| matches!(other, Self::Deny(_))).unwrap_or(self),
        }
    }

    pub fn strictest(mut verdicts: impl Iterator<Item = Self>) -> Self {
        let denied = |verdict: Self| if let Self::Deny(_) = verdict { Err(verdict) } else { Ok(verdict) };
        verdicts.try_fold(Self::Allow, |so_far, next| denied(so_far.and(|| next))).unwrap_or_else(|denial| denial)
    }

    pub fn within(self, place: Message) -> Self {
        match self {
            Self::Allow => self,
            Self::Ask(reason) => Self::Ask(msg!("within", place = place, cause = reason)),
            Self::Deny(error) => Self::Deny(error.within(place)),
        }
    }

    pub fn unless_denied(self) -> Result<Self, Error> {
        if let Self::Deny(error) = self { Err(error) } else { Ok(self) }
    }
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn fuzz(input: &[u8]) {
    static RULES: LazyLock<[Rules; 2]> = LazyLock::new(|| {
        fn rules<P>(texts: &[&str], read: fn(&str) -> Result<P, Error>) -> Vec<Rule<P>> {
            let rule = |text: &&str| Rule {
                pattern: read(text).unwrap(),
                text: (*text).into(),
                place: msg!("place-defaults"),
            };
            texts.iter().map(rule).collect()
        }
        let mut denying = Rules::default();
        let mut allowing = Rules::default();
        denying.commands.deny = rules(&["wipe-demo", "systemctl stop * --now", "rm -rf /srv/*"], CommandPattern::new);
        denying.paths.deny = rules(&["/srv/app/private", "~/.ssh", "*.key"], PathPattern::new);
        allowing.commands.allow = rules(&["ls", "cat /var/log/*", "sudo id", "A=*"], CommandPattern::new);
        [denying, allowing]
    });
    let mut action = Action::default().running_somewhere(&String::from_utf8_lossy(input));
    let homes: Vec<_> = action.homes_named().into_iter().map(|(spelling, _)| (spelling, "/srv/app".into())).collect();
    action.spell_out_homes(&homes);
    let script = action.script.as_ref().unwrap();
    assert!(script.commands.iter().all(|command| command.words[0].is_known));
    let names_it = script.commands.iter().any(|command| command.words[0].text == "wipe-demo");
    for rules in &*RULES {
        let verdict =
            RuleSet { alias: "web", rules: vec![rules], readonly: false, has_defaults: true, is_trusted: false }
                .judge(&action);
        assert!(!names_it || matches!(verdict, Verdict::Deny(_)));
        assert!(script.opaque.is_none() || verdict != Verdict::Allow);
    }
}
