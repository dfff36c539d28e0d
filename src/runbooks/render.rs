//! Giving a step's templates their values.

use serde_json::{Map, Value, json};

use super::template;
use crate::error::{Result, fail};
use crate::model::runbook::{Runbook, RunbookCall, RunbookStep};

pub use super::template::is_template;

/// What a text is for, by the name of the argument that holds it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// Never a template, so that no value can become code.
    Command,
    RemotePath,
    LocalPath,
    Other,
}

/// Whether a step's values can be known yet.
pub enum Outputs {
    /// Before anything has run. A template that uses `steps` stays as it is written.
    Unknown,
    Known(Map<String, Value>),
}

pub struct Renderer<'a> {
    runbook: &'a Runbook,
    context: Value,
}

pub(super) fn each_text(
    key: &str,
    value: &mut Value,
    visit: &mut impl FnMut(Role, &mut String) -> Result<()>,
) -> Result<()> {
    // The tools also take camelCase.
    let role = match key {
        "cmd" | "command" | "commands" | "confirm" | "ready" | "validate" => Role::Command,
        "remote" | "path" | "cwd" | "move_to" | "moveTo" => Role::RemotePath,
        "local" => Role::LocalPath,
        _ => Role::Other,
    };
    match value {
        Value::String(text) => visit(role, text),
        Value::Array(items) => items.iter_mut().try_for_each(|item| each_text(key, item, visit)),
        // A variable may have any name.
        Value::Object(fields) if key == "env" || key == "responses" => {
            fields.values_mut().try_for_each(|field| each_text("", field, visit))
        }
        Value::Object(fields) => fields.iter_mut().try_for_each(|(name, field)| each_text(name, field, visit)),
        _ => Ok(()),
    }
}

fn uses_outputs(source: &str) -> bool {
    template::names(source).is_ok_and(|names| names.iter().any(|name| name.split('.').next() == Some("steps")))
}

/// With nothing in it that a path gives a meaning to.
fn defuse(value: &mut Value) {
    if let Value::String(text) = value {
        *text = if text.is_empty() { "_".into() } else { text.replace(['/', '.', '~'], "_") };
    }
}

impl<'a> Renderer<'a> {
    pub fn new(call: &'a RunbookCall, server: Option<&Value>, outputs: Outputs) -> Self {
        let started = call.started_at.to_zoned_datetime(jiff::tz::TimeZone::system());
        let run = json!({"id": call.run_id, "date": started.strftime("%F").to_string(), "time": started.strftime("%H%M%S").to_string()});
        let mut context = json!({"params": call.params, "run": run});
        if let Some(server) = server {
            context["server"] = server.clone();
        }
        if let Outputs::Known(steps) = outputs {
            context["steps"] = steps.into();
        }
        Self { runbook: &call.runbook, context }
    }

    fn must_wait(&self, source: &str) -> bool {
        self.context.get("steps").is_none() && uses_outputs(source)
    }

    /// For a template that cannot be rendered yet. One that guards against a missing name is left to its time.
    fn check_server_names(&self, source: &str) -> Result<()> {
        if ["default", "defined", " if "].iter().any(|guard| source.contains(guard)) {
            return Ok(());
        }
        let names = template::names(source)?.into_iter().filter(|name| name.starts_with("server."));
        match names.filter(|name| self.context.pointer(&format!("/{}", name.replace('.', "/"))).is_none()).min() {
            Some(name) => Err(fail!("bad_runbook-undefined_value", name = name, template = source)),
            None => Ok(()),
        }
    }

    pub fn text(&self, source: &str) -> Result<String> {
        if self.must_wait(source) {
            return self.check_server_names(source).map(|()| source.to_owned());
        }
        template::render(source, &self.context)
    }

    /// `None` when it cannot be known yet.
    pub fn is_needed(&self, step: &RunbookStep) -> Result<Option<bool>> {
        match &step.condition {
            None => Ok(Some(true)),
            Some(condition) if self.must_wait(&template::as_template(condition)) => {
                self.check_server_names(&template::as_template(condition)).map(|()| None)
            }
            Some(condition) => template::holds(condition, &self.context).map(Some),
        }
    }

    /// The path must start where it would with harmless values, and climb no more often.
    fn path(&self, source: &str, role: Role) -> Result<String> {
        let path = self.text(source)?;
        if !is_template(source) || self.must_wait(source) {
            return Ok(path);
        }
        let mut harmless = self.context.clone();
        for param in self.runbook.params.iter().filter(|param| param.choices.is_empty()) {
            defuse(&mut harmless["params"][&param.name]);
        }
        // A server may choose its own paths, and none of this machine's.
        let steps = harmless.get_mut("steps").and_then(Value::as_object_mut).filter(|_| role == Role::LocalPath);
        steps.into_iter().flat_map(Map::values_mut).filter_map(|step| step.get_mut("stdout")).for_each(defuse);
        let shape = |path: &str| (path.starts_with('/'), path.starts_with('~'), path.is_empty());
        let climbs = |path: &str| path.split('/').filter(|part| *part == "..").count();
        // A template that takes a value apart at its dots cannot be rendered without them.
        let plain = template::render(source, &harmless).unwrap_or_else(|_| source.to_owned());
        if shape(&path) != shape(&plain) || climbs(&path) > climbs(&plain) {
            return Err(fail!("bad_argument-leaves_folder", path = path, template = source));
        }
        Ok(path)
    }

    pub fn arguments(&self, arguments: &Map<String, Value>) -> Result<Map<String, Value>> {
        let mut rendered = arguments.clone();
        for (key, value) in &mut rendered {
            each_text(key, value, &mut |role, text| {
                *text = match role {
                    Role::Command => return Ok(()),
                    Role::RemotePath | Role::LocalPath => self.path(text, role)?,
                    Role::Other => self.text(text)?,
                };
                Ok(())
            })?;
        }
        Ok(rendered)
    }

    /// Those of the step's variables whose values cannot be known yet.
    pub fn unknown_variables<'b>(&self, arguments: &'b Map<String, Value>) -> Vec<&'b String> {
        let env = arguments.get("env").and_then(Value::as_object).into_iter().flatten();
        env.filter(|(_, value)| value.as_str().is_some_and(|source| self.must_wait(source)))
            .map(|(name, _)| name)
            .collect()
    }
}

/// Whether any of these steps holds this word in a template, and so may need what it names.
pub fn mentions<'a>(steps: impl IntoIterator<Item = &'a RunbookStep>) -> impl Fn(&str) -> bool {
    let mut templates = String::new();
    for step in steps {
        for text in [&step.condition, &step.question, &step.alias].into_iter().flatten() {
            templates += text;
        }
        for (key, value) in step.arguments.iter().chain(&step.undo_arguments) {
            drop(each_text(key, &mut value.clone(), &mut |role, text| {
                if role != Role::Command && is_template(text) {
                    templates += text;
                }
                Ok(())
            }));
        }
    }
    move |word| templates.contains(word)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::files::TextFile;
    use crate::model::schedule::Owner;

    fn remote(template: &str, value: &str) -> Option<String> {
        let file = TextFile::of("a.yaml".as_ref(), b"params: {v: }\nsteps: [{name: a, run: 'true'}]");
        let call = RunbookCall {
            runbook: crate::runbooks::read("a", &file, true).unwrap(),
            section: Default::default(),
            params: Map::from_iter([("v".into(), value.into())]),
            owner: Owner::default(),
            run_id: Default::default(),
            started_at: Default::default(),
            retries: None,
            before: None,
            preview: None,
        };
        let server = json!({"vars": {"top": "/srv/../app"}});
        let arguments = Map::from_iter([("remote".into(), template.into())]);
        let rendered = Renderer::new(&call, Some(&server), Outputs::Unknown).arguments(&arguments).ok()?;
        rendered["remote"].as_str().map(str::to_owned)
    }

    #[test]
    fn a_parameter_stays_in_the_folder_that_its_path_starts_in() {
        assert_eq!(remote("app/{{ params.v }}", "1.2/a..b").as_deref(), Some("app/1.2/a..b"));
        assert_eq!(remote("{{ server.vars.top }}/{{ params.v }}", "1").as_deref(), Some("/srv/../app/1"));
        for (template, value) in [
            ("app/{{ params.v }}", ".."),
            ("app/{{ params.v }}", "a/../../b"),
            ("app/.{{ params.v }}", "."),
            ("app{{ params.v }}", "/../.."),
            ("{{ params.v }}", "/etc"),
            ("{{ params.v }}", "~root"),
            ("{{ params.v }}/etc", ""),
            ("{{ server.vars.top }}/{{ params.v }}", "../x"),
        ] {
            assert_eq!(remote(template, value), None, "{template} with {value}");
        }
    }
}
