//! What a step's templates and commands refer to, checked when its file is read.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::render::{Role, each_text};
use super::{comparisons, template};
use crate::error::{Error, Result, fail, nearest};
use crate::model::runbook::{ParamKind, Runbook, RunbookStep, Section};

const SERVER_FIELDS: [&str; 4] = ["alias", "host", "groups", "vars"];
const STEP_FIELDS: [&str; 6] = ["stdout", "exit_code", "status", "files_copied", "files", "names"];
const RUN_FIELDS: [&str; 3] = ["id", "date", "time"];

/// A template where there can be none, or a parameter's variable.
static IN_COMMAND: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"\{[{%][^{}]*?(?:^|[^\w.$])?\b((?:params|server|steps|run)\.[\w.]+)[^{}]*[}%]\}|\$\{?(PARAM_\w+)").ok()
});

struct Scope<'a> {
    runbook: &'a Runbook,
    step: &'a RunbookStep,
    earlier: Vec<&'a str>,
    has_server: bool,
}

impl Scope<'_> {
    fn check_name(&self, name: &str) -> Result<()> {
        let one_of = |part: Option<&&str>, known: &[&str]| match part {
            Some(part) if !known.contains(part) => {
                Err(fail!("bad_runbook-undefined", name = name, nearest = nearest(part, known.iter().copied(), 3)))
            }
            _ => Ok(()),
        };
        let parts: Vec<_> = name.split('.').collect();
        match parts[0] {
            "params" => {
                one_of(parts.get(1), &self.runbook.params.iter().map(|it| it.name.as_str()).collect::<Vec<_>>())
            }
            "server" if self.has_server => one_of(parts.get(1), &SERVER_FIELDS),
            "steps" => one_of(parts.get(1), &self.earlier).and(one_of(parts.get(2), &STEP_FIELDS)),
            "run" => one_of(parts.get(1), &RUN_FIELDS),
            _ => one_of(parts.first(), &["params", "steps", "run"]),
        }
    }

    /// Any value of the type that this name will have.
    fn sample(&self, name: &str) -> Option<Value> {
        match name.split('.').collect::<Vec<_>>()[..] {
            ["steps", _, "exit_code" | "files_copied"] => Some(0.into()),
            ["steps", _, "files" | "names"] => None,
            ["steps", _, _] | ["run", _] | ["server", "alias" | "host"] => Some("".into()),
            ["params", param] => Some(match self.runbook.params.iter().find(|it| it.name == param)?.kind {
                ParamKind::String => "".into(),
                ParamKind::Integer => 0.into(),
                ParamKind::Boolean => false.into(),
            }),
            _ => None,
        }
    }

    fn check_template(&self, source: &str) -> Result<()> {
        let is_subtraction = |name: &&&str| name.contains('-') && source.contains(&format!("steps.{name}."));
        if let Some(name) = self.earlier.iter().find(is_subtraction).filter(|_| template::is_template(source)) {
            return Err(fail!("bad_runbook-hyphen", name = *name));
        }
        if self.runbook.path.is_none() {
            template::check_for_text(source)?;
        }
        let mut names = Vec::from_iter(template::names(source)?);
        names.sort();
        names.iter().try_for_each(|name| self.check_name(name))?;
        comparisons::check(source, |name| self.sample(name))
    }

    fn check_command(&self, command: &str) -> Result<()> {
        let variables = || self.runbook.params.iter().map(|param| param.variable());
        let is_set = |name: &str| {
            let is_in = |arguments: &serde_json::Map<String, Value>| {
                arguments.get("env").is_some_and(|env| env.get(name).is_some())
            };
            variables().any(|known| known == name)
                || is_in(&self.step.arguments)
                || is_in(&self.step.undo_arguments)
                || command.contains(&format!("{name}="))
        };
        for found in IN_COMMAND.iter().flat_map(|pattern| pattern.captures_iter(command)) {
            match (found.get(1).map(|it| it.as_str()), found.get(2).map(|it| it.as_str())) {
                (Some("server.alias"), _) => return Err(in_command("server.alias", "CONVOI_SERVER")),
                (Some(name), _) => {
                    return Err(match name.strip_prefix("params.") {
                        Some(param) => in_command(name, &format!("PARAM_{}", param.to_uppercase())),
                        None => fail!("bad_runbook-needs_env", name = name),
                    });
                }
                (_, Some(name)) if !is_set(name) => {
                    let known: Vec<_> = variables().collect();
                    return Err(fail!(
                        "bad_runbook-undefined",
                        name = name,
                        nearest = nearest(name, known.iter().map(String::as_str), 3)
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn in_command(name: &str, variable: &str) -> Error {
    fail!("bad_runbook-in_command", name = name, variable = variable)
}

/// The mistakes of one step, each with its line.
pub fn check(runbook: &Runbook, section: Section, index: usize) -> Vec<(usize, Error)> {
    let steps = runbook.section(section);
    let step = &steps[index];
    let before = if section == Section::Before { &[][..] } else { &runbook.before };
    let earlier = before.iter().chain(&steps[..index]).map(|step| step.name.as_str()).collect();
    let scope = Scope { runbook, step, earlier, has_server: section == Section::Steps || step.alias.is_some() };
    let mut mistakes = Vec::new();
    let mut note = |key: &str, outcome: Result<()>| {
        mistakes.extend(outcome.err().map(|error| (step.lines.get(key).copied().unwrap_or(step.line), error)));
    };
    if let Some(alias) = &step.alias {
        // A run keeps the servers that it began with.
        note(
            "alias",
            Scope { earlier: Vec::new(), has_server: section == Section::Steps, ..scope }.check_template(alias),
        );
    }
    note("if", step.condition.iter().try_for_each(|it| scope.check_template(&template::as_template(it))));
    note("approve", step.question.iter().try_for_each(|question| scope.check_template(question)));
    for (is_undo, arguments) in [(false, &step.arguments), (true, &step.undo_arguments)] {
        for (key, value) in arguments {
            let outcome = each_text(key, &mut value.clone(), &mut |role, text| match role {
                Role::Command => scope.check_command(text),
                _ => scope.check_template(text),
            });
            note(if is_undo && key == "cmd" { "undo" } else { key }, outcome);
        }
    }
    mistakes
}
