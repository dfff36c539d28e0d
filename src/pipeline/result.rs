//! What every result goes through on its way out: warnings, and the masking of secrets.

use serde_json::Value;

use super::Call;
use crate::error::{Code, Error};
use crate::i18n::msg;
use crate::masks;
use crate::sync::Lock;

/// Every other field is masked. These are names and Convoi's own words, which must stay whole even if a password is
/// equal to one; and output and contents, which were masked as bytes and may be in base64.
#[rustfmt::skip]
const UNMASKED_FIELDS: [&str; 35] = [
    "id", "ids", "alias", "aliases", "servers", "server", "groups", "user", "host", "jump", "via", "name", "status", "code",
    "type", "tool", "toolset", "event", "verdict", "origin", "encoding", "cursor", "next_cursor", "seal", "retry_of",
    "retried_as", "warning_codes", "data", "content", "verified", "overlap", "missed", "step", "undo", "undone",
];

const UNMASKED_SUFFIXES: [&str; 6] = ["_id", "_at", "hash", "hash1", "hash2", "timestamp"];

fn is_unmasked(field: &str) -> bool {
    UNMASKED_FIELDS.contains(&field) || UNMASKED_SUFFIXES.iter().any(|suffix| field.ends_with(suffix))
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn add_warnings(call: &Call, value: &mut Value) {
    let mut warnings = std::mem::take(&mut *call.warnings.locked());
    // These name the operator's files, which a token has no business knowing.
    if call.caller.token.is_none() {
        warnings.extend(call.app.live_setup.troubles());
    }
    if let Some(cluster) = call.app.store.cluster() {
        let others = cluster.nodes_with_other_rules();
        warnings
            .extend((!others.is_empty()).then(|| msg!("warning-nodes_differ", node = &cluster.name, others = others)));
    }
    if let Some(fields) = value.as_object_mut().filter(|_| !warnings.is_empty())
        && let Value::Array(shown) = fields.entry("warnings").or_insert(Value::Array(Vec::new()))
    {
        shown.extend(warnings.iter().map(|warning| call.say(warning).into()));
    }
}

/// An error has no warnings, and a name may be unknown only because the edit that adds it is not in force.
pub fn with_broken_edit(call: &Call, error: Error) -> Error {
    let is_unknown_name =
        matches!(error.code(), Code::UnknownAlias | Code::UnknownGroup | Code::UnknownRunbook | Code::UnknownSecret);
    match call.app.live_setup.broken_edit() {
        Some(cause) if is_unknown_name && call.caller.token.is_none() => {
            error.within(msg!("place-last_good_config", cause = cause))
        }
        _ => error,
    }
}

fn mask(mut value: Value) -> Value {
    if masks::current().hide_in(&mut value, &is_unmasked) {
        value["masked"] = true.into();
    }
    value
}

/// For what leaves the daemon otherwise than as a call's result.
pub fn without_secrets(mut value: Value) -> Value {
    drop_nulls(&mut value);
    mask(value)
}

pub fn finish(call: &Call, mut value: Value) -> Value {
    drop_nulls(&mut value);
    add_warnings(call, &mut value);
    mask(value)
}
