//! Some clients fill in every optional argument, with `""`, `[]`, `{}` or 0 where they have nothing to say.

use serde_json::{Map, Value};

pub fn is_required(schema: &Map<String, Value>, name: &str) -> bool {
    schema.get("required").and_then(Value::as_array).is_some_and(|required| required.iter().any(|it| it == name))
}

/// Whether an optional argument says nothing. A 0 that the schema allows is a value like any other.
pub fn is_blank(schema: &Value, value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Number(_) => value.as_f64() == Some(0.0) && schema["minimum"].as_f64().is_some_and(|least| least > 0.0),
        Value::Object(fields) => {
            let mut shapes = schema["anyOf"].as_array().into_iter().flatten().chain([schema]);
            match shapes.find_map(|shape| shape.as_object().filter(|shape| shape.contains_key("properties"))) {
                Some(shape) => is_blank_object(shape, fields),
                None => fields.is_empty(),
            }
        }
        Value::Null | Value::Bool(_) => false,
    }
}

/// One that was filled in field by field. Where no field is required, `{}` asks for the defaults, as with `until`.
fn is_blank_object(shape: &Map<String, Value>, fields: &Map<String, Value>) -> bool {
    let has_required = shape.contains_key("required");
    let schema = |name: &String| &shape["properties"][name];
    let is_filler = |(name, value): (&String, &Value)| {
        let is_zero = value.is_null() || *value == false || value.as_f64() == Some(0.0);
        !schema(name).is_null() && (is_zero || is_blank(schema(name), value) || schema(name)["enum"].is_array())
    };
    let is_missed =
        |(name, value): (&String, &Value)| (!has_required || is_required(shape, name)) && is_blank(schema(name), value);
    if fields.is_empty() { has_required } else { fields.iter().all(is_filler) && fields.iter().any(is_missed) }
}
