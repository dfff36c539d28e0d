//! A runbook's parameters: their values, and their schema.

use regex::Regex;
use serde_json::{Map, Value, json};

use crate::error::{Result, fail, near};
use crate::i18n::{Message, msg, shorten};
use crate::model::runbook::{Param, ParamKind, Runbook};

/// The other arguments of a runbook's own tool.
pub const RESERVED: [&str; 4] = ["alias", "dry_run", "wait", "idempotency_key"];
const LONGEST_VALUE: usize = 64 << 10;
const LONGEST_PATTERN: usize = 4096;

pub(super) fn check_name(name: &str) -> Result<()> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    if is_plain && !RESERVED.contains(&name) {
        Ok(())
    } else {
        Err(fail!("bad_runbook-param_name", name = name, reserved = RESERVED.to_vec()))
    }
}

pub(super) fn pattern(text: &str) -> Result<Regex> {
    if text.len() > LONGEST_PATTERN {
        return Err(fail!("too_large-path", name = "pattern", limit = LONGEST_PATTERN));
    }
    // As in JSON Schema, which is how agents and editors read the pattern, these classes are ASCII.
    let in_ascii = |part: &str| part.replace(r"\d", "[0-9]").replace(r"\w", "[0-9A-Za-z_]");
    Regex::new(&text.split(r"\\").map(in_ascii).collect::<Vec<_>>().join(r"\\"))
        .map_err(|cause| fail!("bad_argument-pattern", pattern = text, cause = cause.to_string()))
}

/// As a command sees it.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// `given` as the parameter's type, if it is allowed. A command line gives every value as text.
pub(super) fn value(param: &Param, given: &Value) -> Result<Value> {
    let wrong = |expected: Message| {
        fail!("bad_argument", name = &param.name, expected = expected, given = shorten(&given.to_string(), 60))
    };
    let text = as_text(given);
    // The number 1.10 has already become 1.1.
    let is_scalar = given.is_string() || given.is_i64() || given.is_boolean();
    let (value, size): (Value, _) = match param.kind {
        ParamKind::String if !is_scalar => return Err(wrong(msg!("type-string"))),
        ParamKind::String => (text.as_str().into(), text.chars().count() as i64),
        ParamKind::Integer => {
            text.trim().parse::<i64>().map(|it| (it.into(), it)).map_err(|_| wrong(msg!("type-integer")))?
        }
        ParamKind::Boolean => {
            (text.trim().to_lowercase().parse::<bool>().map_err(|_| wrong(msg!("type-boolean")))?.into(), 0)
        }
    };
    if text.contains('\0') {
        return Err(fail!("bad_argument-nul", name = &param.name));
    } else if text.len() > LONGEST_VALUE {
        return Err(fail!("too_large-path", name = &param.name, limit = LONGEST_VALUE));
    } else if !param.choices.is_empty() && !param.choices.contains(&value) {
        return Err(wrong(msg!("type-choice", choices = param.choices.iter().map(as_text).collect::<Vec<_>>())));
    }
    if let Some(source) = &param.pattern
        && !pattern(source)?.is_match(&as_text(&value))
    {
        return Err(wrong(msg!("type-matching", pattern = source)));
    }
    match (param.kind, param.min.filter(|min| size < *min), param.max.filter(|max| size > *max)) {
        (ParamKind::Integer, Some(least), _) => Err(wrong(msg!("type-integer_from", least = least))),
        (ParamKind::Integer, _, Some(most)) => Err(wrong(msg!("type-integer_to", most = most))),
        (ParamKind::String, Some(least), _) => Err(wrong(msg!("type-length_from", least = least))),
        (ParamKind::String, _, Some(most)) => Err(wrong(msg!("type-length_to", most = most))),
        _ => Ok(value),
    }
}

/// Every parameter, with the defaults of those that were not given.
pub fn values(runbook: &Runbook, given: &Map<String, Value>) -> Result<Map<String, Value>> {
    let names = || runbook.params.iter().map(|param| param.name.as_str());
    if let Some(name) = given.keys().find(|name| !names().any(|known| known == *name)) {
        return Err(match near(name, names()) {
            Some(nearest) => fail!("unknown_argument", name = name, nearest = nearest),
            None => fail!("unknown_argument-listed", name = name, known = names().collect::<Vec<_>>()),
        });
    }
    let mut values = Map::new();
    for param in &runbook.params {
        let chosen = match given.get(&param.name).filter(|value| !value.is_null()) {
            Some(given) => value(param, given)?,
            None => param
                .default
                .clone()
                .ok_or_else(|| fail!("missing_argument-param", name = &param.name, runbook = &runbook.name))?,
        };
        values.insert(param.name.clone(), chosen);
    }
    Ok(values)
}

pub fn schema(param: &Param) -> Value {
    let [least, most] =
        if param.kind == ParamKind::String { ["minLength", "maxLength"] } else { ["minimum", "maximum"] };
    let choices = Some(&param.choices).filter(|choices| !choices.is_empty());
    let mut schema = json!({
        "type": <&str>::from(param.kind), "description": param.description, "default": param.default, "enum": choices,
        "pattern": param.pattern, least: param.min, most: param.max,
    });
    if let Some(fields) = schema.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    schema
}
