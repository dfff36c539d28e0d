//! What a call would do on one server, in the terms that rules use.

use std::ops::Range;

use super::pattern::{is_option, may_climb, tidy};
use super::script::{Script, SimpleCommand, program_name};
use super::words::Word;
use crate::i18n::msg;
use crate::model::spec::{Commands, Edit, Side, StepSpec, Transfer};
use indexmap::IndexSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usage {
    /// It stands among a command's arguments.
    Named,
    Read,
    Written,
}

#[derive(Debug)]
pub struct PathAccess {
    /// From `/` or `~`, and tidied.
    pub path: String,
    pub usage: Usage,
    /// The text says where it is.
    pub is_certain: bool,
}

#[derive(Debug, Default)]
pub struct Action {
    pub tool: Option<String>,
    pub script: Option<Script>,
    pub touches: Vec<PathAccess>,
    /// Its commands that take whole folders, with their operands from `/` or `~`.
    pub placed: Vec<Vec<Word>>,
    /// What it types into a program, which may be a shell.
    pub typed: Option<Script>,
    /// It opens a way that no list of commands can bound, as a terminal or a tunnel does.
    pub is_unbounded: bool,
    /// Its script is Convoi's own and only reads, so no allow list need name it.
    pub is_fact: bool,
    /// It comes from a runbook's file, which the operator wrote.
    pub is_trusted: bool,
    /// Judging it may take a while.
    pub is_long: bool,
    /// The account that its commands run as, if not the login.
    pub sudo: Option<String>,
}

/// No folder's path is longer.
const LONGEST_FOLDER: usize = 4096;
/// Of the paths that one script's words come to, each of which repeats its folder.
const MOST_PATH_BYTES: usize = 32 << 20;
const BYTES_FOR_A_PATH: usize = 48;
const LONG_SCRIPT_BYTES: usize = 4096;
const MOST_ACCOUNTS: usize = 16;

/// Spells paths out from `/` or `~`, within a budget.
struct Locator {
    bytes_left: usize,
}

impl Locator {
    /// `None` once the budget is spent.
    fn locate(&mut self, path: &str, folder: Option<&str>) -> Option<String> {
        self.bytes_left = self.bytes_left.saturating_sub(BYTES_FOR_A_PATH + path.len() + folder.map_or(0, str::len));
        (self.bytes_left > 0).then(|| located(path, folder))
    }

    /// `None` where the text does not tell.
    fn place(&mut self, word: &Word, folder: Option<&str>) -> Option<String> {
        let is_told = word.is_known && word.text != "-" && (folder.is_some() || word.text.starts_with(['/', '~']));
        if is_told { self.locate(&word.text, folder) } else { None }
    }
}

fn is_account(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// The `name` of a path that starts at `~name`.
fn account_of(path: &str) -> Option<&str> {
    path.strip_prefix('~')?.split('/').next().filter(|name| is_account(name))
}

fn replace_start(path: &str, start: &str, other: &str) -> Option<String> {
    let rest = path.strip_prefix(start).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    Some(tidy(&format!("{other}{rest}")))
}

fn located(path: &str, folder: Option<&str>) -> String {
    match folder {
        _ if path.starts_with('/') || path == "~" || path.starts_with("~/") => tidy(path),
        Some(folder) => tidy(&format!("{}/{path}", located(folder, None))),
        None => tidy(&format!("~/{path}")),
    }
}

/// The value of an argument such as `of=/dev/sda`, or else the argument.
fn value_of(word: &Word) -> Word {
    Word::known(word.text.split_once("=/").map_or(&word.text, |(name, _)| &word.text[name.len() + 1..]))
}

/// A word that probably lies in a home folder, as a rule that starts at `~` would write it.
fn from_home(word: &Word) -> Option<String> {
    let text = word.text.replace('"', "");
    let rest = ["$HOME/", "${HOME}/", "/root/"].iter().find_map(|home| text.strip_prefix(home));
    Some(tidy(&format!("~/{}", rest.or_else(|| Some(text.strip_prefix("/home/")?.split_once('/')?.1))?)))
}

impl PathAccess {
    /// A path that a word may stand for. Only `deny` and `ask` look at it.
    fn perhaps(path: String) -> Self {
        Self { path, usage: Usage::Named, is_certain: false }
    }
}

impl Action {
    pub fn of_tool(tool: Option<&str>) -> Self {
        Self { tool: tool.map(str::to_owned), ..Self::default() }
    }

    /// Where a link leads is judged later, file by file.
    pub fn touching(mut self, path: &str, usage: Usage) -> Self {
        self.touches.push(PathAccess { path: located(path, None), usage, is_certain: true });
        self
    }

    /// A path that a snapshot holds, also as from the home that it was taken with.
    pub fn stored(self, path: &str, home: &str) -> Self {
        let from_home = path.strip_prefix(home).filter(|rest| !home.is_empty() && rest.starts_with('/'));
        from_home
            .iter()
            .fold(self, |action, rest| action.touching(&format!("~{rest}"), Usage::Named))
            .touching(path, Usage::Read)
    }

    /// For work on files under sudo.
    pub fn elevated(mut self, sudo: Option<&String>) -> Self {
        if let Some(user) = sudo {
            self.script.get_or_insert_default().add("", Some(user));
        }
        self
    }

    pub fn typing<'a>(mut self, texts: impl IntoIterator<Item = &'a String>) -> Self {
        for text in texts {
            self.typed.get_or_insert_default().add(text, None);
        }
        Self { is_unbounded: self.is_unbounded || self.typed.is_some(), ..self }
    }

    /// In a folder that cannot be known, as in a shell that has run other commands.
    pub fn running_somewhere(self, command: &str) -> Self {
        let step = StepSpec { command: command.to_owned(), ..StepSpec::default() };
        self.running_from(&Commands { steps: vec![step], cwd: Some("~".into()), ..Commands::default() }, 0..1, None)
    }

    /// With a command of Convoi's own that only reads. Under sudo it is judged as any other.
    pub fn looking(self, command: &str, sudo: Option<&str>) -> Self {
        let mut script = Script::default();
        script.add(command, sudo);
        Self { script: Some(script), is_fact: sudo.is_none(), ..self }
    }

    pub fn running(self, commands: &Commands, steps: Range<usize>) -> Self {
        self.running_from(commands, steps, Some(located(".", commands.cwd.as_deref())))
    }

    /// Follows each `cd`, as if all succeeded. Returns the folders that they lead to.
    fn follow_folders(
        &mut self,
        commands: &[SimpleCommand],
        start: Option<&str>,
        locator: &mut Locator,
    ) -> IndexSet<String> {
        let mut folder = start.map(str::to_owned);
        let mut entered = IndexSet::new();
        for SimpleCommand { words, .. } in commands {
            let operands = || words[1..].iter().filter(|word| !is_option(&word.text));
            if folder.is_some() && folder.as_deref() != start {
                let paths = operands().filter_map(|word| locator.place(word, folder.as_deref()));
                self.touches.extend(paths.map(PathAccess::perhaps));
            }
            match program_name(&words[0].text).0 {
                "cd" | "pushd" => {
                    let next =
                        operands().next().map_or(Some("~".into()), |word| locator.place(word, folder.as_deref()));
                    folder = next.filter(|next| next.len() <= LONGEST_FOLDER);
                    entered.extend(folder.clone());
                }
                "popd" => folder = None,
                "rm" | "chmod" | "chown" => {
                    let arguments = words[1..].iter().map(|word| match locator.place(word, folder.as_deref()) {
                        Some(text) if !is_option(&word.text) => Word { text, ..word.clone() },
                        _ => word.clone(),
                    });
                    self.placed.push([words[0].clone()].into_iter().chain(arguments).collect());
                }
                _ => {}
            }
        }
        entered
    }

    /// `start` is the folder that each step starts in, if that is known.
    fn running_from(mut self, commands: &Commands, steps: Range<usize>, start: Option<String>) -> Self {
        let steps = commands.steps.get(steps.start..steps.end.min(commands.steps.len())).unwrap_or_default();
        self.is_long |= steps.iter().map(|step| step.command.len()).sum::<usize>() > LONG_SCRIPT_BYTES;
        self.is_long |= commands.other_commands().map(String::len).sum::<usize>() > LONG_SCRIPT_BYTES;
        self.is_long |= commands.pty && commands.stdin.as_ref().is_some_and(|typed| typed.len() > LONG_SCRIPT_BYTES);
        crate::sync::without_blocking_others(self.is_long, || self.reading(commands, steps, start.as_deref()))
    }

    fn reading(mut self, commands: &Commands, steps: &[StepSpec], start: Option<&str>) -> Self {
        let mut script = Script::default();
        let mut locator = Locator { bytes_left: MOST_PATH_BYTES };
        for (name, value) in &commands.env {
            script.assign(format!("{name}={value}"));
        }
        for name in commands.secret_env.keys() {
            script.assign(format!("{name}=$secret"));
        }
        if !commands.variables.is_empty() {
            script.values = commands
                .variables
                .iter()
                .chain(&commands.env)
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
        }
        for text in steps.iter().map(|step| &step.command).chain(commands.other_commands()) {
            let first_command = script.commands.len();
            let first_redirection = script.redirections.len();
            script.add(text, commands.sudo.as_deref());
            for folder in self.follow_folders(&script.commands[first_command..], start, &mut locator) {
                let targets = script.redirections[first_redirection..].iter();
                self.touches.extend(
                    targets.map_while(|(word, _)| locator.locate(&word.text, Some(&folder))).map(PathAccess::perhaps),
                );
            }
        }
        let moves = script.commands.iter().any(|command| matches!(&command.words[0].text[..], "cd" | "pushd"));
        let mut touch = |word: &Word, usage| {
            let is_certain = word.literal().is_some()
                && !may_climb(word)
                && (word.text.starts_with('/') || !(moves || word.text.starts_with('~') || commands.cwd.is_some()));
            Some(PathAccess { path: locator.locate(&word.text, commands.cwd.as_deref())?, usage, is_certain })
        };
        let arguments = || script.commands.iter().flat_map(|command| &command.words[1..]);
        self.touches
            .extend(arguments().filter(|word| word.is_known).filter_map(|word| touch(&value_of(word), Usage::Named)));
        let words = || arguments().chain(script.redirections.iter().map(|(word, _)| word));
        self.touches.extend(words().filter_map(from_home).map(PathAccess::perhaps));
        let in_other_homes = words().map(|word| &word.text).filter(|text| account_of(text).is_some());
        self.touches.extend(in_other_homes.map(|path| PathAccess::perhaps(path.clone())));
        let usage = |is_written| if is_written { Usage::Written } else { Usage::Read };
        self.touches
            .extend(script.redirections.iter().filter_map(|(word, is_written)| touch(word, usage(*is_written))));
        if locator.bytes_left == 0 {
            script.hide(msg!("opaque-size"));
        }
        self.sudo.clone_from(&commands.sudo);
        let answers = commands.responses.iter().flatten().map(|(_, answer)| answer);
        Self { script: Some(script), ..self }.typing(answers.chain(commands.stdin.iter().filter(|_| commands.pty)))
    }

    /// The homes that its commands' paths may lie in: how each is spelt, and its account, or nothing for the login.
    pub fn homes_named(&self) -> Vec<(String, String)> {
        let runs_commands =
            self.script.iter().flat_map(|script| &script.commands).any(|command| !command.is_transparent);
        if !runs_commands || self.is_fact || self.touches.is_empty() {
            return Vec::new();
        }
        let own = [""].into_iter().chain(self.sudo.as_deref().filter(|name| is_account(name)));
        let others: IndexSet<_> = self.touches.iter().filter_map(|touch| account_of(&touch.path)).collect();
        let others = others.into_iter().take(MOST_ACCOUNTS).map(|account| (format!("~{account}"), account.to_owned()));
        own.map(|account| ("~".to_owned(), account.to_owned())).chain(others).collect()
    }

    /// Adds the other spellings of its paths, given each home's spelling and folder.
    pub fn spell_out_homes(&mut self, homes: &[(String, String)]) {
        let mut others = IndexSet::new();
        for PathAccess { path, .. } in &self.touches {
            let absolute = homes.iter().filter_map(|(spelling, folder)| replace_start(path, spelling, folder));
            for path in absolute.chain([path.clone()]) {
                let own_homes = homes.iter().filter(|(spelling, folder)| spelling == "~" && folder != "/");
                others.extend(own_homes.filter_map(|(_, folder)| replace_start(&path, folder, "~")));
                others.insert(path);
            }
        }
        self.touches.extend(others.into_iter().map(PathAccess::perhaps));
    }

    pub fn editing(self, edit: &Edit) -> Self {
        let action = match edit.validation(&edit.path) {
            Some(validation) => self.running(&validation, 0..1),
            None => self,
        };
        action.touching(&edit.path, Usage::Written).elevated(edit.sudo.as_ref())
    }

    pub fn copying(self, transfer: &Transfer, side: &Side) -> Self {
        let ends =
            transfer.pairs.iter().flat_map(|pair| [(&pair.source, Usage::Read), (&pair.destination, Usage::Written)]);
        // A pickup that removes or moves its files writes where they are.
        let pickup = transfer.pickup.as_ref().filter(|pickup| pickup.clears_source() && *side == Side::Target);
        let cleared =
            pickup.into_iter().flat_map(|it| transfer.pairs.iter().map(|pair| &pair.source.path).chain(&it.move_to));
        let action = cleared.fold(self, |action, path| action.touching(path, Usage::Written));
        let action = ends
            .filter(|(end, _)| end.side == *side)
            .fold(action, |action, (end, usage)| action.touching(&end.path, usage));
        action.elevated(transfer.sudo.as_ref().filter(|_| *side == Side::Target))
    }
}
