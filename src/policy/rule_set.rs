//! Judging an action under the rules of one server. `deny` comes first, then an allow list, then `ask`.

use super::action::{Action, PathAccess, Usage};
use super::pattern::Match;
use super::script::{Script, SimpleCommand};
use super::words::{Word, spell};
use super::{DEFAULTS, Lists, Rule, Rules, Verdict};
use crate::error::fail;
use crate::i18n::{Message, msg};

/// Any other variable could change what an allowed program does, as PATH and LD_PRELOAD do.
const HARMLESS_VARIABLES: [&str; 8] = ["LANG", "LANGUAGE", "LC_ALL", "TZ", "TERM", "COLUMNS", "LINES", "NO_COLOR"];

/// All the rules that hold for one server.
pub struct RuleSet<'a> {
    pub alias: &'a str,
    pub rules: Vec<&'a Rules>,
    pub readonly: bool,
    pub has_defaults: bool,
    /// For the operator's own text, for which allow lists hold only on a read-only server.
    pub is_trusted: bool,
}

fn citation<P>(rule: &Rule<P>) -> Message {
    msg!("rule", pattern = &rule.text, place = rule.place.clone())
}

impl<'a> RuleSet<'a> {
    fn all<P: 'a>(&self, list: impl Fn(&'a Rules) -> &'a Vec<Rule<P>>) -> impl Iterator<Item = &'a Rule<P>> {
        self.rules.iter().flat_map(move |rules| list(rules))
    }

    pub fn trusting(self, is_trusted: bool) -> Self {
        Self { is_trusted, ..self }
    }

    fn allowed<P: 'a>(&self, kind: fn(&Rules) -> &Lists<P>) -> impl Iterator<Item = &'a Rule<P>> {
        let holds = !self.is_trusted || self.readonly;
        self.all(move |rules| &kind(rules).allow).filter(move |_| holds)
    }

    /// Whether any of its lists of this kind holds.
    fn has<P: 'a>(&self, kind: fn(&Rules) -> &Lists<P>) -> bool {
        let catches = |rules: &&Rules| !kind(rules).deny.is_empty() || !kind(rules).ask.is_empty();
        self.rules.iter().any(catches) || self.allowed(kind).next().is_some()
    }

    /// By the `deny` and `ask` lists of one kind.
    fn caught<P: 'a>(
        &self,
        kind: fn(&Rules) -> &Lists<P>,
        what: impl Fn() -> String,
        catches: impl Fn(&P) -> Match,
    ) -> Verdict {
        let mut perhaps = None;
        let mut find = |rules: &mut dyn Iterator<Item = &'a Rule<P>>| {
            rules.map(|rule| (rule, catches(&rule.pattern))).find_map(|(rule, found)| {
                perhaps = perhaps.or((found == Match::Perhaps).then_some(rule));
                (found == Match::Yes).then_some(rule)
            })
        };
        if let Some(rule) = find(&mut self.all(|rules| &kind(rules).deny)) {
            return Verdict::Deny(fail!("denied-rule", what = what(), rule = citation(rule)));
        }
        match (find(&mut self.all(|rules| &kind(rules).ask)), perhaps) {
            (Some(rule), _) => Verdict::Ask(msg!("ask-rule", what = what(), rule = citation(rule))),
            (None, Some(rule)) => Verdict::Ask(msg!("ask-perhaps", what = what(), rule = citation(rule))),
            (None, None) => Verdict::Allow,
        }
    }

    fn unlisted<P>(&self, what: String, list: &str, first: Option<&Rule<P>>) -> Verdict {
        Verdict::Deny(match first {
            Some(rule) => fail!("denied-unlisted", what = what, list = list, place = rule.place.clone()),
            None => fail!("denied-readonly", alias = self.alias),
        })
    }

    /// By `deny_tools` and `ask_tools` alone.
    pub fn named_tool(&self, name: &str) -> Verdict {
        let matches = |pattern: &glob::Pattern| if pattern.matches(name) { Match::Yes } else { Match::No };
        self.caught(|rules| &rules.tools, || name.to_owned(), matches)
    }

    pub fn tool(&self, name: &str) -> Verdict {
        self.named_tool(name).and(|| {
            let first = self.allowed(|rules| &rules.tools).next();
            match first.is_none() || self.allowed(|rules| &rules.tools).any(|rule| rule.pattern.matches(name)) {
                true => Verdict::Allow,
                false => self.unlisted(name.to_owned(), "allow_tools", first),
            }
        })
    }

    /// `spellings` are the same path, as from `/` and from `~`.
    pub fn path(&self, spellings: &[&str], usage: &Usage, is_certain: bool) -> Verdict {
        let covers = |pattern: &super::PathPattern| spellings.iter().any(|path| pattern.covers(path));
        let what = || spellings[0].to_owned();
        let caught = self.caught(|rules| &rules.paths, what, |it| if covers(it) { Match::Yes } else { Match::No });
        caught.and(|| {
            let first = self.allowed(|rules| &rules.paths).next();
            let is_listed = is_certain && self.allowed(|rules| &rules.paths).any(|rule| covers(&rule.pattern));
            let is_written = *usage == Usage::Written;
            let vital = DEFAULTS.paths.ask.iter().find(|rule| is_written && self.has_defaults && covers(&rule.pattern));
            match (first, self.allowed(|rules| &rules.commands).next()) {
                _ if is_written && self.readonly => Verdict::Deny(fail!("denied-readonly", alias = self.alias)),
                (Some(_), _) if !is_listed && *usage != Usage::Named => self.unlisted(what(), "allow_paths", first),
                // A file such as .bashrc would run anything.
                (None, Some(rule)) if is_written => {
                    Verdict::Deny(fail!("denied-write", what = what(), place = rule.place.clone()))
                }
                _ => vital.map_or(Verdict::Allow, |rule| {
                    Verdict::Ask(msg!("ask-rule", what = what(), rule = citation(rule)))
                }),
            }
        })
    }

    /// With the `sudo` that runs it in front, as a rule may write it.
    fn elevated(command: &SimpleCommand) -> Option<Vec<Word>> {
        command.elevated_by.map(|_| [&[Word::known("sudo")], &command.words[..]].concat())
    }

    fn command(&self, command: &SimpleCommand) -> Verdict {
        let elevated = Self::elevated(command);
        let what = || spell(&command.words);
        let catches = |pattern: &super::CommandPattern| {
            pattern.catches(&command.words).max(elevated.as_ref().map_or(Match::No, |words| pattern.catches(words)))
        };
        self.caught(|rules| &rules.commands, what, catches).and(|| self.by_default(&command.words))
    }

    fn by_default(&self, words: &[Word]) -> Verdict {
        let mut defaults = DEFAULTS.commands.ask.iter().filter(|_| self.has_defaults);
        let rule = defaults.find(|rule| rule.pattern.catches(words) == Match::Yes);
        rule.map_or(Verdict::Allow, |rule| Verdict::Ask(msg!("ask-rule", what = spell(words), rule = citation(rule))))
    }

    /// `None` when no allow list holds.
    fn under_allow_list(&self, script: &Script) -> Option<Verdict> {
        let first = self.allowed(|rules| &rules.commands).next();
        first.map(drop).or(self.readonly.then_some(()))?;
        let permits = |words: &[Word]| self.allowed(|rules| &rules.commands).any(|rule| rule.pattern.permits(words));
        let is_allowed = |command: &&SimpleCommand| {
            command.is_transparent
                || permits(&command.words)
                || Self::elevated(command).is_some_and(|words| permits(&words))
                || command.elevated_by.is_some_and(|sudo| permits(&script.commands[sudo].words))
        };
        let is_harmless = |assignment: &&String| {
            let (name, value) = assignment.split_once('=').unwrap_or_default();
            self.is_trusted
                || (HARMLESS_VARIABLES.contains(&name) && !value.contains(['$', '`', '[']))
                || self.allowed(|rules| &rules.commands).any(|rule| rule.pattern.permits_assignment(assignment))
        };
        // The refusal reaches the audit, which holds no value of a variable.
        let without_value = |assignment: &String| format!("{}=…", assignment.split('=').next().unwrap_or_default());
        let unlisted = (script.commands.iter().find(|command| !is_allowed(command)).map(|it| spell(&it.words)))
            .or_else(|| script.assignments.iter().find(|assignment| !is_harmless(assignment)).map(without_value));
        let doubt = script.opaque.clone().or_else(|| Some(msg!("opaque-hidden", text = script.intricate.as_ref()?)));
        Some(match (unlisted, doubt, first) {
            (Some(what), ..) => self.unlisted(what, "allow", first),
            (None, Some(why), Some(rule)) => {
                Verdict::Deny(fail!("denied-opaque", why = why, place = rule.place.clone()))
            }
            (None, Some(_), None) => self.unlisted(String::new(), "allow", first),
            (None, None, _) => Verdict::Allow,
        })
    }

    fn commands(&self, script: &Script) -> Verdict {
        Verdict::strictest(script.commands.iter().map(|command| self.command(command)))
    }

    /// Where only some commands may run, such a tool needs the operator to have named it.
    fn unbounded(&self, tool: &str) -> Verdict {
        let is_bounded = self.readonly || self.allowed(|rules| &rules.commands).next().is_some();
        match is_bounded && !self.allowed(|rules| &rules.tools).any(|rule| rule.text.trim() == tool) {
            true => Verdict::Deny(fail!("denied-unbounded", tool = tool, alias = self.alias)),
            false => Verdict::Allow,
        }
    }

    fn script(&self, script: &Script) -> Verdict {
        self.commands(script).and(|| {
            let has_rules = self.has(|rules| &rules.commands) || self.has(|rules| &rules.paths);
            let doubt =
                script.opaque.clone().filter(|_| has_rules).map(|why| Verdict::Ask(msg!("ask-opaque", why = why)));
            self.under_allow_list(script).or(doubt).unwrap_or(Verdict::Allow)
        })
    }

    pub fn has_path_rules(&self) -> bool {
        self.has(|rules| &rules.paths)
    }

    pub fn judge(&self, action: &Action) -> Verdict {
        let has_path_rules = self.has_path_rules();
        let touches = action.touches.iter().filter(|touch| has_path_rules || touch.usage != Usage::Named);
        let path = |PathAccess { path, usage, is_certain }: &PathAccess| self.path(&[path], usage, *is_certain);
        let script = |script| if action.is_fact { self.commands(script) } else { self.script(script) };
        let tool = action.tool.as_deref();
        (tool.map_or(Verdict::Allow, |tool| self.tool(tool)))
            .and(|| action.script.as_ref().map_or(Verdict::Allow, script))
            .and(|| Verdict::strictest(action.placed.iter().map(|words| self.by_default(words))))
            .and(|| action.typed.as_ref().map_or(Verdict::Allow, |typed| self.commands(typed)))
            .and(|| if action.is_unbounded { self.unbounded(tool.unwrap_or_default()) } else { Verdict::Allow })
            .and(|| Verdict::strictest(touches.map(path)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::CommandPattern;
    use super::*;

    fn rules(deny: &[&str], ask: &[&str], allow: &[&str]) -> Rules {
        let rule = |text: &&str| Rule {
            pattern: CommandPattern::new(text).unwrap(),
            text: (*text).into(),
            place: msg!("place-defaults"),
        };
        let list = |texts: &[&str]| texts.iter().map(rule).collect();
        Rules { commands: Lists { deny: list(deny), ask: list(ask), allow: list(allow) }, ..Rules::default() }
    }

    #[track_caller]
    fn assert_verdicts(rules: Vec<&Rules>, cases: &[(&str, &str)]) {
        let rule_set = RuleSet { alias: "web", rules, readonly: false, has_defaults: true, is_trusted: false };
        for (command, expected) in cases {
            let found = match rule_set.judge(&Action::default().running_somewhere(command)) {
                Verdict::Allow => "allow",
                Verdict::Ask(_) => "ask",
                Verdict::Deny(_) => "deny",
            };
            assert_eq!(found, *expected, "{command}");
        }
    }

    #[test]
    fn deny_comes_first_then_the_allow_list_then_ask() {
        let general = rules(&["demo stop"], &["demo restart", "other"], &[]);
        let own = rules(&[], &[], &["demo *"]);
        let cases = [
            ("demo stop", "deny"),
            ("other", "deny"),
            ("demo restart", "ask"),
            ("demo status", "allow"),
            ("demo restart; demo stop", "deny"),
        ];
        assert_verdicts(vec![&general, &own], &cases);
    }

    #[test]
    fn a_wrapped_command_is_caught_and_a_mention_is_not() {
        let cases = [
            ("sudo env A=1 /opt/demo stop", "deny"),
            ("sh -c 'true && demo --now stop'", "deny"),
            ("echo $(demo stop)", "deny"),
            ("echo demo stop", "allow"),
        ];
        assert_verdicts(vec![&rules(&["demo stop"], &[], &[])], &cases);
    }

    #[test]
    fn what_cannot_be_known_asks_and_an_allow_list_refuses_it() {
        assert_verdicts(vec![&rules(&["demo stop"], &[], &[])], &[("demo $VERB", "ask"), ("$PROGRAM", "ask")]);
        assert_verdicts(vec![&rules(&[], &[], &["demo status"])], &[("demo $VERB", "deny"), ("$PROGRAM", "deny")]);
    }
}
