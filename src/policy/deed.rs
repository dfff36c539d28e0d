//! What a call would do on one server, in the terms that rules use.

use std::ops::Range;

use super::pattern::{may_climb, tidy};
use super::script::Script;
use super::words::Word;
use crate::model::spec::{Commands, Side, Transfer};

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
}

fn located(path: &str, folder: Option<&str>) -> String {
    match folder {
        _ if path.starts_with('/') || path == "~" || path.starts_with("~/") => tidy(path),
        Some(folder) => tidy(&format!("{}/{path}", located(folder, None))),
        None => tidy(&format!("~/{path}")),
    }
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

    pub fn running(mut self, commands: &Commands, steps: Range<usize>) -> Self {
        let mut script = Script::default();
        commands.env.iter().for_each(|(name, value)| script.assign(format!("{name}={value}")));
        let steps = commands.steps.iter().take(steps.end).skip(steps.start);
        steps.for_each(|step| script.add(&step.command, commands.sudo.as_deref()));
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
        let usage = |is_written| if is_written { Usage::Written } else { Usage::Read };
        self.touches.extend(script.redirections.iter().map(|(word, is_written)| touch(word, usage(*is_written))));
        Self { script: Some(script), ..self }
    }

    pub fn copying(self, transfer: &Transfer, side: &Side) -> Self {
        let ends =
            transfer.pairs.iter().flat_map(|pair| [(&pair.source, Usage::Read), (&pair.destination, Usage::Written)]);
        let deed =
            ends.filter(|(end, _)| end.side == *side).fold(self, |deed, (end, usage)| deed.touching(&end.path, usage));
        let sudo = transfer.sudo.as_deref().filter(|_| *side == Side::Target);
        let script = sudo.map(|user| {
            let mut script = Script::default();
            script.add("", Some(user));
            script
        });
        Self { script, ..deed }
    }
}
