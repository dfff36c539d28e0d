//! The mistakes of a runbook that only the tools and the inventory can show.

use serde_json::Value;

use super::step::UNFIT_TOOLS;
use crate::error::{Code, Error, Result, fail};
use crate::inventory::setup::Setup;
use crate::model::runbook::{Runbook, RunbookStep};
use crate::model::spec::Author;
use crate::runbooks::render::is_template;
use crate::runbooks::{RunbookFile, place};
use crate::store::Arguments;
use crate::tools::registry::{self, TOOLS};

/// They concern a whole run.
pub(super) const OF_A_RUN: [&str; 10] = [
    "wait",
    "dry_run",
    "idempotency_key",
    "priority",
    "run_at",
    "after",
    "notify_room",
    "concurrency",
    "canary",
    "max_failures",
];

fn blame(runbook: &Runbook, step: &RunbookStep, key: &str, error: Error) -> Error {
    error.within(place(runbook, step.lines.get(key).copied().unwrap_or(step.line)))
}

fn check_call(name: &str, arguments: &Arguments) -> Result<()> {
    let is_fit = |tool: &&crate::pipeline::Tool| tool.job_form().is_some() && !UNFIT_TOOLS.contains(&tool.name);
    let tool = registry::find(name).ok().filter(is_fit).ok_or_else(|| {
        fail!(
            "bad_argument-tool",
            name = name,
            fit = TOOLS.iter().filter(is_fit).map(|tool| tool.name).collect::<Vec<_>>()
        )
    })?;
    let mut arguments = arguments.clone();
    arguments.insert("alias".into(), "any".into());
    match tool.normalise_runbook_step(arguments) {
        // What a template comes to is checked once it is known.
        Err(error) if error.code() == Code::BadArgument && error.text("given").is_some_and(is_template) => Ok(()),
        Err(error) => Err(error),
        Ok(normal) => match OF_A_RUN.iter().find(|name| normal.contains_key(**name)) {
            Some(name) => Err(fail!("bad_runbook-of_a_run", name = *name)),
            None => Ok(()),
        },
    }
}

pub fn of_arguments(runbook: &Runbook) -> Vec<Error> {
    let mut mistakes = Vec::new();
    for step in runbook.all_steps() {
        let own = step.tool.as_deref().map(|tool| (tool, &step.arguments));
        let mut calls = own.into_iter().chain(step.undo.as_ref().map(|_| ("task_exec", &step.undo_arguments)));
        if let Err(error) = calls.try_for_each(|(tool, arguments)| check_call(tool, arguments)) {
            let name = error.text("name").unwrap_or_default();
            let key =
                if step.tool.as_deref() == Some(name) { "tool" } else { name.split(['.', '[']).next().unwrap_or(name) };
            mistakes.push(blame(runbook, step, key, error.clone()));
        }
    }
    mistakes
}

fn of_names(runbook: &Runbook, setup: &Setup) -> Vec<Error> {
    let mut mistakes = Vec::new();
    if let Some((selectors, line)) = &runbook.alias {
        mistakes
            .extend(setup.inventory.select_declared(selectors).err().map(|error| error.within(place(runbook, *line))));
    }
    for step in runbook.all_steps() {
        if let Some(alias) = step.alias.as_ref().filter(|alias| !is_template(alias)) {
            mistakes.extend(
                super::step::declared_server(setup, alias).err().map(|error| blame(runbook, step, "alias", error)),
            );
        }
        let env =
            step.arguments.get("env").and_then(Value::as_object).into_iter().flatten().map(|(_, value)| ("env", value));
        for (key, value) in env.chain(step.arguments.get("stdin").map(|value| ("stdin", value))) {
            if let Some(name) = value["secret"].as_str().filter(|name| !is_template(name)) {
                let found = setup.named_secret(name, Author::RunbookFile, &[]);
                mistakes.extend(found.err().map(|error| blame(runbook, step, key, error)));
            }
        }
    }
    mistakes
}

pub fn of_file(file: &RunbookFile, setup: &Setup) -> Vec<Error> {
    match &file.runbook {
        Ok(runbook) => [of_arguments(runbook), of_names(runbook, setup)].concat(),
        Err(mistakes) => mistakes.clone(),
    }
}

/// For `convoi check`.
pub fn of_all(setup: &Setup) -> Vec<Error> {
    let of_files = setup.runbooks.files.values().flat_map(|file| of_file(file, setup));
    setup.runbooks.problems.iter().cloned().chain(of_files).collect()
}
