//! Jinja compares a text with a number without complaint, and `"9" > 80` holds. Here that is a mistake.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::error::{Result, fail};
use crate::model::job::Status;

/// Tags, and in them two plain values around a comparison. The last group is what may still change the second.
static PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
    let value = r#"'[^']*'|"[^"]*"|[\w.]+"#;
    let comparison = format!(r"({value})\s*(?:[=!<>]=|[<>])\s*({value})\s*([|~(\[]?)");
    Some([Regex::new(r"(?s)\{[{%].*?[}%]\}").ok()?, Regex::new(&comparison).ok()?])
});

fn literal(typed: &str) -> Option<Value> {
    match typed.strip_prefix(['\'', '"']) {
        Some(rest) => Some(rest.trim_end_matches(['\'', '"']).into()),
        None => serde_json::from_str(typed).ok(),
    }
}

/// `value_of` gives a value of the type that a name such as `params.version` has, where that is known.
pub fn check(source: &str, value_of: impl Fn(&str) -> Option<Value>) -> Result<()> {
    let Some([tags, comparison]) = PATTERNS.as_ref() else { return Ok(()) };
    for found in tags.find_iter(source).flat_map(|tag| comparison.captures_iter(tag.as_str())) {
        let (_, [left, right, rest]) = found.extract();
        for (one, other) in [(left, right), (right, left)].into_iter().filter(|_| rest.is_empty()) {
            let values = [one, other].map(|typed| literal(typed).or_else(|| value_of(typed)));
            if let [Some(Value::String(_)), Some(Value::Number(_) | Value::Bool(_))] = values {
                return Err(fail!("bad_runbook-comparison", text = one, other = other));
            }
            let statuses = Status::ALL.map(Status::name);
            if let Some(Value::String(word)) = literal(other)
                && one.starts_with("steps.")
                && one.ends_with(".status")
                && !statuses.contains(&word.as_str())
            {
                return Err(fail!("bad_runbook-status", word = word, statuses = statuses.to_vec()));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_compared_only_with_a_text() {
        let value_of = |name: &str| match name {
            "steps.a.stdout" | "steps.a.status" => Some("".into()),
            "params.n" => Some(0.into()),
            _ => None,
        };
        let is_sound = |condition: &str| check(&format!("{{{{ {condition} }}}}"), value_of).is_ok();
        for sound in [
            "steps.a.stdout | int > 80",
            "80 < steps.a.stdout|int",
            "steps.a.stdout == '9' and params.n >= 2",
            "steps.a.status != 'skipped'",
            "server.vars.port > 1",
        ] {
            assert!(is_sound(sound), "{sound}");
        }
        for wrong in [
            "steps.a.stdout > 80",
            "true and 9==steps.a.stdout",
            "steps.a.stdout <= params.n",
            "params.n == \"2\"",
            "steps.a.stdout == true",
            "steps.a.status == 'complete'",
        ] {
            assert!(!is_sound(wrong), "{wrong}");
        }
        assert!(check("steps.a.stdout > 80 {{ params.n }}", value_of).is_ok());
    }
}
