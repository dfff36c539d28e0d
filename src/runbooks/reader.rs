//! From a file to a runbook, or to all of its mistakes, each with its line.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::yaml::{self, Content, Node};
use super::{params, references};
use crate::config::files::TextFile;
use crate::error::{Error, fail, nearest};
use crate::i18n::{self, Message, msg};
use crate::model::room::check_name;
use crate::model::runbook::{Param, ParamKind, Rollback, Runbook, RunbookStep, Section};
use crate::model::stage::Tolerance;

pub const KEYS: [&str; 11] = [
    "description",
    "params",
    "alias",
    "concurrency",
    "canary",
    "max_failures",
    "rollback",
    "lock",
    "before",
    "steps",
    "after",
];
pub const STEP_KEYS: [&str; 8] = ["name", "run", "tool", "arguments", "approve", "if", "undo", "alias"];
const PARAM_KEYS: [&str; 7] = ["type", "description", "default", "choices", "pattern", "min", "max"];
/// What an undo takes over from its step.
const UNDO_ARGUMENTS: [&str; 4] = ["cwd", "env", "sudo", "login_shell"];
const LARGEST_FILE: usize = 1 << 20;
const MOST_STEPS: usize = 200;
const MOST_PARAMS: usize = 100;

type Mistake = (usize, Error);

/// Where a line of this runbook is, for an error.
pub fn place(runbook: &Runbook, line: usize) -> Message {
    match &runbook.path {
        Some(path) => msg!("place-line", path = path, line = line),
        None => msg!("place-text_line", line = line),
    }
}

fn expected(key: &str, node: &Node, what: Message) -> Mistake {
    (node.line, fail!("bad_runbook-value", key = key, expected = what))
}

fn unknown(key: &str, node: &Node, known: &[&str]) -> Mistake {
    (node.line, fail!("bad_runbook-key", key = key, nearest = nearest(key, known.iter().copied(), 1)))
}

fn text(key: &str, node: &Node) -> Result<String, Mistake> {
    match &node.content {
        Content::Text(text) => Ok(text.clone()),
        _ => Err(expected(key, node, msg!("expected-string"))),
    }
}

fn table<'a>(key: &str, node: &'a Node) -> Result<&'a [(String, Node)], Mistake> {
    match &node.content {
        Content::Table(entries) => Ok(entries),
        Content::Nothing => Ok(&[]),
        _ => Err(expected(key, node, msg!("expected-mapping"))),
    }
}

/// Anything else stands for a list of one.
fn items(node: &Node) -> &[Node] {
    match &node.content {
        Content::List(items) => items,
        Content::Nothing => &[],
        _ => std::slice::from_ref(node),
    }
}

fn number<T: std::str::FromStr>(key: &str, node: &Node) -> Result<T, Mistake> {
    text(key, node)?.trim().parse().map_err(|_| expected(key, node, msg!("type-integer")))
}

fn choice<T: Copy>(key: &str, node: &Node, choices: &[(&str, T)]) -> Result<T, Mistake> {
    let typed = text(key, node)?;
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(typed.trim())).map(|(_, value)| *value);
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>();
    found.ok_or_else(|| expected(key, node, msg!("expected-choice", choices = names())))
}

fn param(name: &str, node: &Node) -> Result<Param, Mistake> {
    params::check_name(name).map_err(|error| (node.line, error))?;
    let mut param = Param { name: name.to_owned(), ..Param::default() };
    let entries = table(name, node)?;
    for (key, value) in entries {
        match key.as_str() {
            "type" => {
                let kinds = [ParamKind::String, ParamKind::Integer, ParamKind::Boolean];
                param.kind = choice(key, value, &kinds.map(|kind| (kind.into(), kind)))?;
            }
            "description" => param.description = Some(text(key, value)?),
            "pattern" => {
                let pattern = text(key, value)?;
                params::pattern(&pattern).map_err(|error| (value.line, error))?;
                param.pattern = Some(pattern);
            }
            "min" => param.min = Some(number(key, value)?),
            "max" => param.max = Some(number(key, value)?),
            "default" | "choices" => {}
            _ => return Err(unknown(key, value, &PARAM_KEYS)),
        }
    }
    // These depend on the other keys, wherever they stand.
    let entry = |wanted: &str| entries.iter().find(|(key, _)| key == wanted).map(|(_, value)| value);
    let checked = |param: &Param, node: &Node| params::value(param, &node.json()).map_err(|error| (node.line, error));
    param.choices =
        entry("choices").map_or(&[][..], items).iter().map(|it| checked(&param, it)).collect::<Result<_, _>>()?;
    param.default = entry("default").map(|it| checked(&param, it)).transpose()?;
    Ok(param)
}

fn step(node: &Node) -> Result<RunbookStep, Mistake> {
    let mut step = RunbookStep { line: node.line, ..RunbookStep::default() };
    let entries = table("steps", node)?;
    let kinds: Vec<_> =
        entries.iter().map(|(key, _)| key.as_str()).filter(|key| ["run", "tool", "approve"].contains(key)).collect();
    let &[kind] = &kinds[..] else { return Err((node.line, fail!("bad_runbook-step_kind", found = kinds))) };
    let mut own_env = None;
    let is_misspelt = |key: &str| STEP_KEYS.iter().any(|known| strsim::damerau_levenshtein(key, known) == 1);
    for (key, value) in entries {
        step.lines.insert(key.clone(), value.line);
        match (key.as_str(), kind) {
            ("name", _) => step.name = text(key, value)?,
            ("if", _) => step.condition = Some(text(key, value)?),
            ("approve", _) => step.question = Some(text(key, value)?),
            ("undo", "run" | "tool") => step.undo = Some(text(key, value)?),
            ("alias", "run" | "tool") => step.alias = Some(text(key, value)?),
            ("tool", _) => step.tool = Some(text(key, value)?),
            ("run", _) => {
                step.tool = Some("task_exec".into());
                step.lines.insert("cmd".into(), value.line);
                step.arguments.insert("cmd".into(), text(key, value)?.into());
            }
            ("arguments", "tool") => {
                for (name, argument) in table(key, value)? {
                    step.lines.insert(name.clone(), argument.line);
                    step.arguments.insert(name.clone(), argument.json());
                }
            }
            ("env", "tool") if entries.iter().any(|(key, _)| key == "undo") => own_env = Some(value.json()),
            (_, "run") if key != "cmd" && !is_misspelt(key) => drop(step.arguments.insert(key.clone(), value.json())),
            _ if STEP_KEYS.contains(&key.as_str()) || kind == "tool" => {
                return Err((value.line, fail!("bad_runbook-misplaced", key = key, kind = kind)));
            }
            _ => return Err(unknown(key, value, &STEP_KEYS)),
        }
    }
    if let Some(alias) = step.arguments.shift_remove("alias") {
        let line = step.lines.get("alias").copied().unwrap_or(node.line);
        let only = alias.as_str().filter(|_| step.alias.is_none());
        step.alias = Some(only.ok_or_else(|| (line, fail!("bad_argument-one_server", name = "alias")))?.to_owned());
    }
    if step.name.is_empty() {
        return Err((node.line, fail!("bad_runbook-missing", key = "name")));
    }
    check_name("name", &step.name).map_err(|error| (node.line, error))?;
    if let Some(undo) = &step.undo {
        let is_kept = |name: &str| UNDO_ARGUMENTS.contains(&name) || (name == "timeout" && kind == "run");
        let kept =
            step.arguments.iter().filter(|(name, _)| is_kept(name)).map(|(name, value)| (name.clone(), value.clone()));
        let own =
            [("cmd".to_owned(), Value::from(undo.as_str()))].into_iter().chain(own_env.map(|env| ("env".into(), env)));
        step.undo_arguments = kept.chain(own).collect::<Map<_, _>>();
    }
    Ok(step)
}

fn set(runbook: &mut Runbook, key: &str, node: &Node, mistakes: &mut Vec<Mistake>) -> Result<(), Mistake> {
    let mut steps = || items(node).iter().filter_map(|item| step(item).map_err(|it| mistakes.push(it)).ok()).collect();
    match key {
        "description" => runbook.description = text(key, node)?.trim().to_owned(),
        "params" => {
            let read = table(key, node)?.iter().map(|(name, value)| param(name, value));
            runbook.params = read.filter_map(|param| param.map_err(|it| mistakes.push(it)).ok()).collect();
        }
        "alias" => {
            runbook.alias = Some((items(node).iter().map(|it| text(key, it)).collect::<Result<_, _>>()?, node.line))
        }
        "concurrency" => {
            let most = number(key, node).ok().filter(|most| *most > 0);
            runbook.rollout.concurrency = Some(most.ok_or_else(|| expected(key, node, msg!("expected-count")))?);
        }
        "canary" => runbook.rollout.canary = number(key, node)?,
        "max_failures" => {
            runbook.rollout.max_failures =
                Some(Tolerance::parse(&text(key, node)?).map_err(|error| (node.line, error))?)
        }
        "rollback" => {
            runbook.rollback =
                choice(key, node, &[("failed", Rollback::Failed), ("all", Rollback::All), ("none", Rollback::None)])?
        }
        "lock" => {
            let lock = text(key, node)?;
            check_name(key, &lock).map_err(|error| (node.line, error))?;
            runbook.lock = Some(lock);
        }
        "before" => runbook.before = steps(),
        "steps" => runbook.steps = steps(),
        "after" => runbook.after = steps(),
        _ => return Err(unknown(key, node, &KEYS)),
    }
    Ok(())
}

/// What concerns several steps at once.
fn check_whole(runbook: &Runbook) -> Vec<Mistake> {
    for (key, count, limit) in
        [("steps", runbook.all_steps().count(), MOST_STEPS), ("params", runbook.params.len(), MOST_PARAMS)]
    {
        if count > limit {
            return vec![(1, fail!("too_large-list", name = key, limit = limit))];
        }
    }
    let mut mistakes = Vec::new();
    let mut names = HashSet::new();
    for section in Section::ALL {
        for (index, step) in runbook.section(section).iter().enumerate() {
            if !names.insert(&step.name) {
                mistakes.push((step.line, fail!("bad_runbook-twice", name = &step.name)));
            }
            if section != Section::Steps && step.tool.is_some() && step.alias.is_none() {
                mistakes.push((step.line, fail!("bad_runbook-needs_alias", section = <&str>::from(section))));
            }
            mistakes.extend(references::check(runbook, section, index));
        }
    }
    if names.is_empty() {
        mistakes.push((1, fail!("bad_runbook-missing", key = "steps")));
    }
    mistakes
}

/// Tools' arguments and servers' names are checked later, by those who know them.
pub fn read(name: &str, file: &TextFile, is_file: bool) -> Result<Runbook, Vec<Error>> {
    let mut runbook = Runbook { name: name.to_owned(), path: is_file.then(|| file.path.clone()), ..Runbook::default() };
    runbook.rollout.max_failures = Some(Tolerance::Count(0));
    if file.text.len() > LARGEST_FILE {
        return Err(vec![fail!("too_large-file", path = &file.path, limit = i18n::Value::Bytes(LARGEST_FILE as u64))]);
    }
    let mut mistakes = Vec::new();
    let read = yaml::parse(file).and_then(|root| {
        for (key, node) in table(name, &root)? {
            if let Err(mistake) = set(&mut runbook, key, node, &mut mistakes) {
                mistakes.push(mistake);
            }
        }
        Ok(())
    });
    mistakes.extend(read.err());
    // A step or a parameter that could not be read would make each use of it a further mistake.
    if mistakes.is_empty() {
        mistakes = check_whole(&runbook);
    }
    mistakes.dedup();
    match mistakes.is_empty() {
        true => Ok(runbook),
        false => Err(mistakes.into_iter().map(|(line, error)| error.within(place(&runbook, line))).collect()),
    }
}
