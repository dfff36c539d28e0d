//! JSON Schemas: of a runbook's own tool, and of runbook files for editors.

use serde_json::{Map, Value, json};

use crate::i18n::Language;
use crate::model::runbook::Runbook;
use crate::runbooks::{KEYS, STEP_KEYS, params};
use crate::tools::registry;

fn arguments_of(tool: &str, language: Language) -> Map<String, Value> {
    let schema = registry::find(tool).map(|tool| tool.input_schema(language)).unwrap_or_default();
    schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default()
}

pub fn of_tool(runbook: &Runbook, language: Language) -> Map<String, Value> {
    let mut properties: Map<_, _> =
        runbook.params.iter().map(|param| (param.name.clone(), params::schema(param))).collect();
    let is_offered = |name: &str| params::RESERVED.contains(&name) && (name != "alias" || !runbook.steps.is_empty());
    properties.extend(arguments_of("runbook_run", language).into_iter().filter(|(name, _)| is_offered(name)));
    let required = runbook.params.iter().filter(|param| param.default.is_none()).map(|param| param.name.as_str());
    let needs_alias = runbook.alias.is_none() && !runbook.steps.is_empty();
    let required: Vec<_> = required.chain(needs_alias.then_some("alias")).collect();
    Map::from_iter([
        ("type".into(), "object".into()),
        ("properties".into(), properties.into()),
        ("required".into(), required.into()),
    ])
}

/// In a file any value may be a template or a time such as `15m`, and a text may be written as a number.
fn loosen(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    if matches!(fields.get("type").and_then(Value::as_str), Some("string" | "number" | "integer" | "boolean")) {
        fields.insert("type".into(), json!(["string", "number", "boolean"]));
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(loosen),
            ("anyOf", Value::Array(choices)) => choices.iter_mut().for_each(loosen),
            ("items" | "additionalProperties", inner) => loosen(inner),
            _ => {}
        }
    }
}

pub fn of_files(language: Language) -> Value {
    let scalar = json!({"type": ["string", "number", "boolean"]});
    let steps = json!({"type": "array", "items": {"$ref": "#/definitions/step"}});
    let param = json!({
        "type": ["object", "null"],
        "additionalProperties": false,
        "properties": {
            "type": {"enum": ["string", "integer", "boolean"]}, "description": {"type": "string"}, "default": scalar,
            "choices": {"type": "array", "items": scalar}, "pattern": {"type": "string"}, "min": {"type": "integer"},
            "max": {"type": "integer"},
        },
    });
    let described = |prefix: &str, key: &str| {
        let mut schema = match (prefix, key) {
            ("key", "params") => json!({"type": "object", "additionalProperties": param}),
            ("key", "alias") => json!({"type": ["string", "array"], "items": {"type": "string"}}),
            (_, "concurrency" | "canary") => json!({"type": "integer", "minimum": 0}),
            (_, "rollback") => json!({"enum": ["failed", "all", "none"]}),
            (_, "before" | "steps" | "after") => steps.clone(),
            (_, "arguments") => json!({"type": "object"}),
            _ => scalar.clone(),
        };
        schema["description"] = language.text(&format!("runbook-{prefix}-{key}")).into();
        (key.to_owned(), schema)
    };
    let mut step = arguments_of("task_exec", language);
    step.retain(|name, _| {
        !super::check::OF_A_RUN.contains(&name.as_str()) && !["cmd", "force", "skip_policy"].contains(&name.as_str())
    });
    step.values_mut().for_each(loosen);
    step.extend(STEP_KEYS.map(|key| described("step", key)));
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "additionalProperties": false,
        "properties": Map::from_iter(KEYS.map(|key| described("key", key))),
        "definitions": {"step": {
            "type": "object", "additionalProperties": false, "required": ["name"], "properties": step,
            "oneOf": [{"required": ["run"]}, {"required": ["tool"]}, {"required": ["approve"]}],
        }},
    })
}
