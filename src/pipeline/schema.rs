//! JSON schemas in the plain form that every MCP client accepts.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::i18n::Language;

type Schema = Map<String, Value>;

const KEPT: [&str; 9] =
    ["type", "properties", "required", "items", "enum", "anyOf", "additionalProperties", "minimum", "maximum"];

fn generate<T: JsonSchema>() -> Value {
    let mut schema = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value();
    clean(&mut schema);
    schema
}

/// Leaves no type array, null, boolean schema, format or English description.
fn clean(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.retain(|key, value| KEPT.contains(&key.as_str()) && !value.is_boolean());
    for key in ["type", "enum", "anyOf"] {
        if let Some(Value::Array(choices)) = fields.get_mut(key) {
            choices
                .retain(|choice| !choice.is_null() && (key != "type" || choice != "null") && choice["type"] != "null");
        }
    }
    if let Some(only) = fields.get("type").and_then(|kinds| kinds.get(0)).cloned() {
        fields.insert("type".into(), only);
    }
    for (key, value) in fields.iter_mut() {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(clean),
            ("anyOf", Value::Array(choices)) => choices.iter_mut().for_each(clean),
            ("items" | "additionalProperties", inner) => clean(inner),
            _ => {}
        }
    }
    if let Some([only]) = schema["anyOf"].as_array().map(Vec::as_slice) {
        *schema = only.clone();
    }
}

pub fn input<T: JsonSchema>() -> Schema {
    let Value::Object(mut schema) = generate::<T>() else { return Schema::new() };
    schema.entry("properties").or_insert_with(|| json!({}));
    schema
}

/// Results of several shapes, such as a job or a batch, become one object in which any field may be absent.
pub fn output<T: JsonSchema>() -> Schema {
    fn gather(schema: &Value, properties: &mut Schema) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            // Two shapes may use one name differently, as a run and its dry run do.
            let earlier = properties.get(name).filter(|earlier| *earlier != field);
            properties.insert(
                name.clone(),
                earlier.map_or_else(|| field.clone(), |earlier| json!({"anyOf": [earlier, field]})),
            );
        }
        for shape in schema["anyOf"].as_array().into_iter().flatten() {
            gather(shape, properties);
        }
    }
    let mut properties = Schema::new();
    gather(&generate::<T>(), &mut properties);
    properties.insert("warnings".into(), json!({"type": "array", "items": {"type": "string"}}));
    Schema::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())])
}

pub fn described(schema: &Schema, tool: &str, language: Language) -> Schema {
    let mut schema = schema.clone();
    for (name, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        let own = format!("arg-{tool}-{name}");
        let usual = if name == "alias" && property["type"] == "string" { "one_server" } else { name };
        property["description"] =
            language.text(&if language.knows(&own) { own } else { format!("arg-{usual}") }).into();
    }
    schema
}
