//! Jinja, with undefined names as errors.

use std::collections::HashSet;
use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, ErrorKind, UndefinedBehavior};
use regex::Regex;
use serde_json::Value;

use super::comparisons;
use crate::error::{Error, Result, fail};

const MOST_INSTRUCTIONS: u64 = 100_000;
/// What an agent's own runbook may use. With no loop, assignment or multiplication, no text can grow out of bounds.
const FILTERS_IN_TEXT: [&str; 10] =
    ["default", "lower", "upper", "trim", "int", "length", "first", "last", "split", "lines"];
const MOST_NAMES_IN_TEXT: usize = 100;

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(MOST_INSTRUCTIONS));
    // It is what lets an error name the part that is undefined.
    environment.set_debug(true);
    if let Ok(syntax) = SyntaxConfig::builder().keep_trailing_newline(true).build() {
        environment.set_syntax(syntax);
    }
    // As a command's variables and the tools' arguments spell them.
    environment.set_formatter(|out, state, value| match value.kind() {
        ValueKind::Bool => Ok(out.write_str(if value.is_true() { "true" } else { "false" })?),
        _ => minijinja::escape_formatter(out, state, value),
    });
    environment
});

pub fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

fn explain(source: &str, cause: &minijinja::Error) -> Error {
    let part = cause.range().and_then(|range| source.get(range)).unwrap_or(source);
    match cause.kind() {
        ErrorKind::UndefinedError => fail!("bad_runbook-undefined_value", name = part, template = source),
        kind => fail!(
            "bad_runbook-template",
            template = source,
            cause = cause.detail().map_or(kind.to_string(), str::to_owned)
        ),
    }
}

/// A condition may be a bare expression.
pub fn as_template(condition: &str) -> String {
    if is_template(condition) { condition.to_owned() } else { format!("{{{{ {condition} }}}}") }
}

/// Such as `params.version`. It fails on a mistake of syntax.
pub fn names(source: &str) -> Result<HashSet<String>> {
    if !is_template(source) {
        return Ok(HashSet::new());
    }
    let template = ENVIRONMENT.template_from_str(source).map_err(|cause| explain(source, &cause))?;
    let is_function = |name: &String| ENVIRONMENT.globals().any(|(function, _)| function == name);
    Ok(template.undeclared_variables(true).into_iter().filter(|name| !is_function(name)).collect())
}

pub fn check_for_text(source: &str) -> Result<()> {
    static RISKS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        let beyond = Regex::new(r"\{%[-+]?\s*(\w+)|\|\s*(\w+)|(\w+)\s*\(|(\*)").ok()?;
        Some([Regex::new(r"(?s)\{[{%].*[}%]\}").ok()?, beyond])
    });
    let [tags, beyond] = RISKS.as_ref().ok_or_else(|| Error::internal("pattern"))?;
    // From the first tag to the last, since a quoted `}}` ends none.
    let Some(tags) = tags.find(source).map(|found| found.as_str()) else { return Ok(()) };
    let is_allowed = |word: &str| {
        FILTERS_IN_TEXT.contains(&word) || ["if", "elif", "else", "endif", "and", "or", "not", "in"].contains(&word)
    };
    let words = beyond.captures_iter(tags).filter_map(|found| found.iter().skip(1).flatten().next());
    let refused = words.map(|word| word.as_str()).find(|word| !is_allowed(word));
    let names = ["params", "steps", "server"].iter().map(|root| tags.matches(root).count()).sum::<usize>();
    match refused {
        Some(word) => Err(fail!("bad_runbook-only_in_files", word = word, filters = FILTERS_IN_TEXT.to_vec())),
        None if names > MOST_NAMES_IN_TEXT => Err(fail!("too_large-list", name = "text", limit = MOST_NAMES_IN_TEXT)),
        None => Ok(()),
    }
}

pub fn render(source: &str, context: &Value) -> Result<String> {
    if !is_template(source) {
        return Ok(source.to_owned());
    }
    comparisons::check(source, |name| context.pointer(&format!("/{}", name.replace('.', "/"))).cloned())?;
    ENVIRONMENT.render_str(source, Serde(context)).map_err(|cause| explain(source, &cause))
}

pub fn holds(condition: &str, context: &Value) -> Result<bool> {
    let value = render(&as_template(condition), context)?.trim().to_lowercase();
    Ok(!["", "false", "no", "none", "0", "[]", "{}"].contains(&value.as_str()))
}
