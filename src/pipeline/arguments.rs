//! Bringing arguments, as clients really send them, to the form that their schema states.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{blanks, spellings};
use crate::config::parse_duration;
use crate::error::{Code, Error, Result, fail};
use crate::i18n::{Message, msg, shorten};

const PRIVATE: [&str; 5] = ["password", "env", "api_key", "htpasswd_pass", "responses"];

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Names {
    One(String),
    Many(Vec<String>),
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum SudoChoice {
    Root(bool),
    User(String),
}

#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

impl Names {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}

impl SudoChoice {
    pub fn user(choice: Option<Self>) -> Result<Option<String>> {
        match choice {
            None | Some(Self::Root(false)) => Ok(None),
            Some(Self::Root(true)) => Ok(Some("root".into())),
            Some(Self::User(user)) => plain("sudo", &user).map(|()| Some(user)),
        }
    }
}

/// For text that reaches a command line or a path.
pub fn plain(name: &str, text: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(fail!("bad_argument-empty", name = name));
    }
    if text.contains('\0') { Err(fail!("bad_argument-nul", name = name)) } else { Ok(()) }
}

/// How freely arguments are read.
#[derive(Clone, Copy)]
pub enum Manner {
    /// Other spellings are understood, and a blank counts as absent, but for the arguments that are named here.
    Call { meaningful_blanks: &'static [&'static str] },
    /// A runbook goes by an argument's name to tell a command from a template, and a blank there is a value.
    Runbook,
}

struct Reader {
    manner: Manner,
    faults: Vec<Error>,
}

pub fn normalise(
    schema: &Map<String, Value>,
    arguments: Map<String, Value>,
    manner: Manner,
) -> Result<Map<String, Value>> {
    let mut reader = Reader { manner, faults: Vec::new() };
    let place = "";
    let normal = object(schema, arguments, place, &mut reader);
    reader.faults.sort_by_key(|fault| fault.code() != Code::UnknownArgument);
    reader.faults.into_iter().next().map_or(Ok(normal), Err)
}

impl Reader {
    /// Keeps the first fault of each code, since a huge list can be wrong in every item.
    fn report(&mut self, code: Code, fault: impl FnOnce() -> Error) {
        if self.faults.iter().all(|known| known.code() != code) {
            self.faults.push(fault());
        }
    }

    fn name(&self, typed: &str, known: &Map<String, Value>) -> String {
        let name = spellings::snake_case(typed);
        match self.manner {
            Manner::Call { .. } => spellings::meaning(&name, known).map_or(name, str::to_owned),
            Manner::Runbook => name,
        }
    }

    fn drops_blank(&self, place: &str) -> bool {
        matches!(self.manner, Manner::Call { meaningful_blanks } if !meaningful_blanks.contains(&place))
    }
}

fn object(
    schema: &Map<String, Value>,
    fields: Map<String, Value>,
    place: &str,
    reader: &mut Reader,
) -> Map<String, Value> {
    // The arguments of another tool, which has its own schema.
    if !schema.contains_key("properties") && !schema.contains_key("additionalProperties") {
        return fields;
    }
    let within = |name: &str| if place.is_empty() { name.to_owned() } else { format!("{place}.{name}") };
    let properties = schema.get("properties").and_then(Value::as_object);
    let mut normal = Map::new();
    for (typed, value) in fields {
        let name = properties.map_or_else(|| typed.clone(), |known| reader.name(&typed, known));
        let Some(inner) = properties.map_or(schema.get("additionalProperties"), |known| known.get(&name)) else {
            let unknown = || spellings::unknown(within(&typed), &name, properties.unwrap_or(&Map::new()));
            reader.report(Code::UnknownArgument, unknown);
            continue;
        };
        let is_optional = properties.is_some() && !blanks::is_required(schema, &name);
        if is_optional && blanks::is_blank(inner, &value) && reader.drops_blank(&within(&name)) {
            continue;
        }
        // A variable's value or a cursor may well be written as a number.
        let value = if (properties.is_none() || name == "cursor") && (value.is_number() || value.is_boolean()) {
            value.to_string().into()
        } else {
            value
        };
        let value = convert(inner, value, &within(&name), reader);
        match normal.get(&name) {
            _ if value.is_null() => {}
            Some(earlier) if *earlier != value => {
                reader.report(Code::BadArgument, || fail!("bad_argument-twice", name = within(&name)))
            }
            _ => _ = normal.insert(name, value),
        }
    }
    let mut required = schema.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    if let Some(name) = required.find(|name| !normal.contains_key(*name)) {
        reader.report(Code::MissingArgument, || fail!("missing_argument", name = within(name)));
    }
    normal
}

fn has_type(schema: &Value, value: &Value) -> bool {
    match schema["type"].as_str().unwrap_or_default() {
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => {
            value.is_i64() || value.as_f64().is_some_and(|number| number.fract() == 0.0 && number.abs() < 9e18)
        }
        "array" => value.is_array(),
        _ => value.is_object(),
    }
}

fn expectation(schema: &Value) -> Message {
    let number = |key: &str| schema[key].as_f64().map(|bound| bound as i64);
    match (schema["enum"].as_array(), number("minimum"), number("maximum")) {
        (Some(choices), ..) => {
            msg!("type-choice", choices = choices.iter().filter_map(Value::as_str).collect::<Vec<_>>())
        }
        (_, Some(least), Some(most)) => msg!("type-between", least = least, most = most),
        (_, Some(least), None) if schema["type"] == "integer" => msg!("type-integer_from", least = least),
        (_, Some(least), None) => msg!("type-number_from", least = least),
        _ => match schema["type"].as_str().unwrap_or_default() {
            "string" => msg!("type-string"),
            "boolean" => msg!("type-boolean"),
            "number" | "integer" => msg!("type-integer"),
            "array" => msg!("type-array"),
            _ => match schema["properties"].as_object() {
                Some(fields) => msg!("type-object_of", keys = fields.keys().map(String::as_str).collect::<Vec<_>>()),
                None => msg!("type-object"),
            },
        },
    }
}

fn convert(schema: &Value, value: Value, place: &str, reader: &mut Reader) -> Value {
    let shapes = schema["anyOf"].as_array().map_or(std::slice::from_ref(schema), Vec::as_slice);
    let takes_text = shapes.iter().any(|shape| shape["type"] == "string");
    let held = value
        .as_str()
        .filter(|_| shapes.len() > 1 || !takes_text)
        .filter(|text| crate::json::check_values(text.as_bytes()).is_ok())
        .and_then(|text| serde_json::from_str::<Value>(text).ok());
    // In place of a list of names, "123456" is a name and no number.
    let is_lone_name = |held: &Value| schema["items"]["type"] == "string" && !held.is_array();
    let fits = |held: &Value| {
        !held.is_string() && !is_lone_name(held) && (!takes_text || shapes.iter().any(|shape| has_type(shape, held)))
    };
    // Every argument that is a number, and no integer, is a time.
    let time = value.as_str().filter(|_| schema["type"] == "number").and_then(|text| parse_duration(text.trim()));
    // As Ansible's users write it. Otherwise `sudo: yes` would name an account.
    let takes_boolean = shapes.iter().any(|shape| shape["type"] == "boolean");
    let word = value.as_str().filter(|_| takes_boolean).map(str::to_lowercase);
    let boolean = word.and_then(|word| match word.as_str() {
        "yes" | "true" => Some(true.into()),
        "no" | "false" => Some(false.into()),
        _ => None,
    });
    let mut value = held.filter(fits).or(time.map(|time| time.as_secs_f64().into())).or(boolean).unwrap_or(value);
    if value.is_null() {
        return value;
    }
    if schema["type"] == "array" && !value.is_array() && has_type(&schema["items"], &value) {
        value = vec![value].into();
    }
    let is_allowed = |shape: &&Value| {
        let within = |key: &str, holds: fn(&f64, &f64) -> bool| {
            value.as_f64().zip(shape[key].as_f64()).is_none_or(|(number, bound)| holds(&number, &bound))
        };
        has_type(shape, &value)
            && shape["enum"].as_array().is_none_or(|choices| choices.contains(&value))
            && within("minimum", f64::ge)
            && within("maximum", f64::le)
    };
    match (shapes.iter().find(is_allowed), value) {
        (Some(Value::Object(shape)), Value::Object(fields)) => object(shape, fields, place, reader).into(),
        (Some(shape), Value::Array(items)) => {
            let items = items
                .into_iter()
                .enumerate()
                .map(|(at, item)| convert(&shape["items"], item, &format!("{place}[{at}]"), reader));
            items.filter(|item| !item.is_null()).collect()
        }
        (Some(shape), value) if shape["type"] == "integer" && value.is_f64() => {
            value.as_f64().map(|number| number as i64).into()
        }
        (Some(_), value) => value,
        (None, value) => {
            // A secret in the wrong form must not come back in the error, which the audit keeps.
            let is_private =
                place.split('.').any(|name| PRIVATE.contains(&name)) || value.is_object() || value.is_array();
            let given = if is_private { "…".to_owned() } else { shorten(&value.to_string(), 60) };
            reader.report(Code::BadArgument, || {
                fail!(
                    "bad_argument",
                    name = place,
                    expected = shapes.iter().map(expectation).collect::<Vec<_>>(),
                    given = given
                )
            });
            Value::Null
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_name_stands_for_a_list_even_when_it_reads_as_json() {
        let schema = json!({"type": "array", "items": {"type": "string"}});
        let reader = || Reader { manner: Manner::Runbook, faults: Vec::new() };
        let converted = |text: &str| convert(&schema, text.into(), "after", &mut reader());
        for name in ["549750", "567e71", "true", "ab12cd"] {
            assert_eq!(converted(name), json!([name]));
        }
        assert_eq!(converted(r#"["a", "b"]"#), json!(["a", "b"]));
    }
}
