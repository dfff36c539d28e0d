//! The patterns of rules: over one simple command, and over a path.

use glob::{MatchOptions, Pattern};

use super::script::program_name;
use super::words::Word;
use crate::error::{Result, fail};

/// Ordered, so that the best of several is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// It depends on a word that is known only when the command runs.
    Perhaps,
    Yes,
}

#[derive(Clone, Debug)]
pub struct CommandPattern {
    program: Pattern,
    arguments: Vec<Pattern>,
}

#[derive(Clone, Debug)]
pub struct PathPattern {
    itself: Pattern,
    below: Pattern,
}

fn glob(text: &str) -> Result<Pattern> {
    Pattern::new(text).map_err(|cause| fail!("bad_argument-pattern", pattern = text, cause = cause.msg))
}

pub fn name_pattern(text: &str) -> Result<Pattern> {
    glob(text.trim())
}

/// Without `.`, `..` and doubled slashes, as far as the text alone tells.
pub fn tidy(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match (part, parts.last()) {
            ("..", None) if path.starts_with('/') => {}
            ("..", Some(&last)) if !matches!(last, ".." | "~") => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, parts.join("/"))
}

/// Whether it could lead out of the folder that it starts with.
pub fn may_climb(word: &Word) -> bool {
    word.text.split('/').any(|part| part == ".." || (word.is_glob && part.starts_with('.') && part != "."))
}

pub fn is_option(text: &str) -> bool {
    text.len() > 1 && text.starts_with('-')
}

fn has_option(wanted: &Pattern, arguments: &[Word]) -> bool {
    let letters =
        |text: &str| text.strip_prefix('-').filter(|rest| rest.chars().all(char::is_alphanumeric)).map(str::to_owned);
    let given: String = arguments.iter().filter_map(|word| letters(&word.text)).collect();
    arguments.iter().any(|word| wanted.matches(&word.text) || wanted.matches(word.text.split('=').next().unwrap_or("")))
        || letters(wanted.as_str()).is_some_and(|wanted| wanted.chars().all(|letter| given.contains(letter)))
}

/// In order. Between them may stand options and their values, and anything at all before a path or after a `*`.
fn has_operands<'a>(wanted: impl Iterator<Item = &'a Pattern>, arguments: &[Word]) -> bool {
    let mut at = 0;
    let mut is_free = false;
    for pattern in wanted {
        if pattern.as_str() == "*" {
            is_free = true;
            continue;
        }
        is_free |= pattern.as_str().starts_with(['/', '~']) || pattern.as_str().contains('=');
        loop {
            let Some(word) = arguments.get(at) else { return false };
            at += 1;
            if pattern.matches(&word.text) || (word.text.contains('/') && pattern.matches(&tidy(&word.text))) {
                break;
            } else if !is_free && !is_option(&word.text) && (at < 2 || !is_option(&arguments[at - 2].text)) {
                return false;
            }
        }
        is_free = false;
    }
    true
}

impl CommandPattern {
    pub fn new(text: &str) -> Result<Self> {
        let words = shlex::split(text).ok_or_else(|| fail!("bad_config-quote"))?;
        if text
            .split_whitespace()
            .any(|word| matches!(word, "|" | "||" | "&&" | "&" | ">" | ">>") || word.ends_with(';'))
        {
            return Err(fail!("bad_argument-rule", pattern = text));
        }
        let mut patterns = words.iter().map(|word| glob(word));
        let program = patterns.next().ok_or_else(|| fail!("bad_argument-empty", name = "pattern"))??;
        Ok(Self { program, arguments: patterns.collect::<Result<_>>()? })
    }

    /// Broadly, for `deny` and `ask`: options in any order, further arguments, the program in any folder.
    pub fn catches(&self, words: &[Word]) -> Match {
        let program = &words[0].text;
        let arguments = &words[1..];
        let name = program_name(program).0;
        let wanted = self.program.as_str();
        let is_same_name = wanted.contains('/') && program_name(wanted).0 == name;
        if !self.program.matches(name) && !self.program.matches(program) && !is_same_name {
            return Match::No;
        }
        let (options, operands): (Vec<_>, Vec<_>) = self.arguments.iter().partition(|it| is_option(it.as_str()));
        let known = &arguments[..arguments.iter().position(|word| !word.is_known).unwrap_or(arguments.len())];
        let is_open = |pattern: &&&Pattern| pattern.as_str() != "*";
        if options.iter().all(|option| has_option(option, arguments))
            && has_operands(operands.iter().copied(), arguments)
        {
            return Match::Yes;
        }
        // A subcommand that is known and is another rules the pattern out, whatever follows.
        let subcommand = operands.first().filter(is_open).filter(|it| !it.as_str().contains(['/', '~', '=']));
        let is_other =
            subcommand.zip(known.first()).is_some_and(|(it, word)| !is_option(&word.text) && !it.matches(&word.text));
        if known.len() < arguments.len() && !is_other { Match::Perhaps } else { Match::No }
    }

    /// For a pattern such as `RAILS_ENV=*`.
    pub fn permits_assignment(&self, assignment: &str) -> bool {
        self.arguments.is_empty() && self.program.as_str().contains('=') && self.program.matches(assignment)
    }

    /// Narrowly, for `allow`: word for word, but for a last `*`. A program alone takes any arguments.
    pub fn permits(&self, words: &[Word]) -> bool {
        let program = &words[0];
        let arguments = &words[1..];
        let (name, is_standard) = program_name(&program.text);
        let within_folder = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let is_named = self.program.as_str() == "*"
            || (is_standard && self.program.matches(name))
            || (!may_climb(program) && self.program.matches_with(&program.text, within_folder));
        let (exact, takes_more) = match self.arguments.split_last() {
            Some((last, exact)) if last.as_str() == "*" => (exact, true),
            _ => (&self.arguments[..], self.arguments.is_empty()),
        };
        let fits = |(pattern, word): (&Pattern, &Word)| {
            word.is_known && pattern.matches(&word.text) && (!may_climb(word) || pattern.as_str() == word.text)
        };
        is_named
            && (arguments.len() == exact.len() || (takes_more && arguments.len() > exact.len()))
            && exact.iter().zip(arguments).all(fits)
    }
}

impl PathPattern {
    /// One that starts at neither `/` nor `~` holds in every folder.
    pub fn new(text: &str) -> Result<Self> {
        let path = tidy(text.trim());
        if path.is_empty() {
            return Err(fail!("bad_argument-empty", name = "pattern"));
        }
        let path = path.strip_suffix("/**").map_or(&path[..], |folder| if folder.is_empty() { "/" } else { folder });
        let anchored = if path.starts_with(['/', '~']) { path.to_owned() } else { format!("**/{path}") };
        Ok(Self { itself: glob(&anchored)?, below: glob(&format!("{}/**", anchored.trim_end_matches('/')))? })
    }

    /// The path, or a folder that holds it.
    pub fn covers(&self, path: &str) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        self.itself.matches_with(path, options) || self.below.matches_with(path, options)
    }
}
