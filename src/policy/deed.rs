//! What a call would do on one server, in the terms that rules use.

use std::ops::Range;

use super::pattern::{is_option, may_climb, tidy};
use super::script::{Script, Simple, program_name};
use super::words::Word;
use crate::model::spec::{Commands, Side, StepSpec, Transfer};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usage {
    /// It stands among a command's arguments.
    Named,
    Read,
    Written,
}

#[derive(Debug)]
pub struct Touch {
    /// From `/` or `~`, and tidied.
    pub path: String,
    pub usage: Usage,
    /// The text says where it is.
    pub is_certain: bool,
}

#[derive(Debug, Default)]
pub struct Deed {
    pub tool: Option<String>,
    pub script: Option<Script>,
    pub touches: Vec<Touch>,
    /// Its commands that take whole folders, with their operands from `/` or `~`.
    pub placed: Vec<Vec<Word>>,
    /// What it types into a program, which may be a shell.
    pub typed: Option<Script>,
    /// It opens a way that no list of commands can bound, as a terminal or a tunnel does.
    pub is_unbounded: bool,
    /// Its script is Convoi's own and only reads, so no allow list need name it.
    pub is_fact: bool,
}

fn located(path: &str, folder: Option<&str>) -> String {
    match folder {
        _ if path.starts_with('/') || path == "~" || path.starts_with("~/") => tidy(path),
        Some(folder) => tidy(&format!("{}/{path}", located(folder, None))),
        None => tidy(&format!("~/{path}")),
    }
}

/// Follows each `cd`, as if all succeeded. `folder` is `None` where the text does not tell it.
fn placed(commands: &[Simple], mut folder: Option<String>) -> Vec<Vec<Word>> {
    let mut placed = Vec::new();
    for Simple { words, .. } in commands {
        let is_operand = |word: &Word| !is_option(&word.text);
        let place = |word: &Word| {
            let is_told = word.is_known && word.text != "-" && (folder.is_some() || word.text.starts_with(['/', '~']));
            is_told.then(|| located(&word.text, folder.as_deref()))
        };
        match program_name(&words[0].text).0 {
            "cd" | "pushd" => folder = words[1..].iter().find(|word| is_operand(word)).map_or(Some("~".into()), place),
            "popd" => folder = None,
            "rm" | "chmod" | "chown" => {
                let arguments = words[1..].iter().map(|word| match place(word).filter(|_| is_operand(word)) {
                    Some(text) => Word { text, ..word.clone() },
                    None => word.clone(),
                });
                placed.push([words[0].clone()].into_iter().chain(arguments).collect());
            }
            _ => {}
        }
    }
    placed
}

/// A word that probably lies in a home folder, as a rule that starts at `~` would write it.
fn from_home(word: &Word) -> Option<String> {
    let text = word.text.replace('"', "");
    let rest = ["$HOME/", "${HOME}/", "/root/"].iter().find_map(|home| text.strip_prefix(home));
    Some(tidy(&format!("~/{}", rest.or_else(|| Some(text.strip_prefix("/home/")?.split_once('/')?.1))?)))
}

impl Deed {
    pub fn of_tool(tool: Option<&str>) -> Self {
        Self { tool: tool.map(str::to_owned), ..Self::default() }
    }

    /// Where a link leads is judged later, file by file.
    pub fn touching(mut self, path: &str, usage: Usage) -> Self {
        self.touches.push(Touch { path: located(path, None), usage, is_certain: true });
        self
    }

    /// A path that a snapshot holds, also as from the home that it was taken with.
    pub fn stored(self, path: &str, home: &str) -> Self {
        let from_home = path.strip_prefix(home).filter(|rest| !home.is_empty() && rest.starts_with('/'));
        from_home
            .iter()
            .fold(self, |deed, rest| deed.touching(&format!("~{rest}"), Usage::Named))
            .touching(path, Usage::Read)
    }

    /// For work on files under sudo.
    pub fn elevated(mut self, sudo: Option<&String>) -> Self {
        sudo.into_iter().for_each(|user| self.script.get_or_insert_default().add("", Some(user)));
        self
    }

    pub fn typing<'a>(mut self, texts: impl IntoIterator<Item = &'a String>) -> Self {
        texts.into_iter().for_each(|text| self.typed.get_or_insert_default().add(text, None));
        Self { is_unbounded: self.is_unbounded || self.typed.is_some(), ..self }
    }

    /// In a folder that cannot be known, as in a shell that has run other commands.
    pub fn running_somewhere(self, command: &str) -> Self {
        let step = StepSpec { command: command.to_owned(), ..StepSpec::default() };
        let deed = self.running(&Commands { steps: vec![step], cwd: Some("~".into()), ..Commands::default() }, 0..1);
        Self { placed: deed.script.iter().flat_map(|script| placed(&script.commands, None)).collect(), ..deed }
    }

    /// With a command of Convoi's own that only reads. Under sudo it is judged as any other.
    pub fn looking(self, command: &str, sudo: Option<&str>) -> Self {
        let mut script = Script::default();
        script.add(command, sudo);
        Self { script: Some(script), is_fact: sudo.is_none(), ..self }
    }

    pub fn running(mut self, commands: &Commands, steps: Range<usize>) -> Self {
        let mut script = Script::default();
        commands.env.iter().for_each(|(name, value)| script.assign(format!("{name}={value}")));
        for step in commands.steps.iter().take(steps.end).skip(steps.start) {
            let first = script.commands.len();
            script.add(&step.command, commands.sudo.as_deref());
            self.placed.extend(placed(&script.commands[first..], Some(located(".", commands.cwd.as_deref()))));
        }
        let moves = script.commands.iter().any(|command| matches!(&command.words[0].text[..], "cd" | "pushd"));
        let touch = |word: &Word, usage| Touch {
            path: located(&word.text, commands.cwd.as_deref()),
            usage,
            is_certain: word.literal().is_some()
                && !may_climb(word)
                && (word.text.starts_with('/') || !(moves || word.text.starts_with('~') || commands.cwd.is_some())),
        };
        let arguments = script.commands.iter().flat_map(|command| &command.words[1..]).filter(|word| word.is_known);
        let value = |word: &Word| {
            Word::known(word.text.split_once("=/").map_or(&word.text, |(name, _)| &word.text[name.len() + 1..]))
        };
        self.touches.extend(arguments.map(|word| touch(&value(word), Usage::Named)));
        let words = script.commands.iter().flat_map(|command| &command.words[1..]);
        let at_home = words.chain(script.redirections.iter().map(|(word, _)| word)).filter_map(from_home);
        self.touches.extend(at_home.map(|path| Touch { path, usage: Usage::Named, is_certain: false }));
        let usage = |is_written| if is_written { Usage::Written } else { Usage::Read };
        self.touches.extend(script.redirections.iter().map(|(word, is_written)| touch(word, usage(*is_written))));
        let answers = commands.responses.iter().flatten().map(|(_, answer)| answer);
        Self { script: Some(script), ..self }.typing(answers.chain(commands.stdin.iter().filter(|_| commands.pty)))
    }

    pub fn copying(self, transfer: &Transfer, side: &Side) -> Self {
        let ends =
            transfer.pairs.iter().flat_map(|pair| [(&pair.source, Usage::Read), (&pair.destination, Usage::Written)]);
        let deed =
            ends.filter(|(end, _)| end.side == *side).fold(self, |deed, (end, usage)| deed.touching(&end.path, usage));
        deed.elevated(transfer.sudo.as_ref().filter(|_| *side == Side::Target))
    }
}
