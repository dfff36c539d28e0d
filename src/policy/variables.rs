//! Putting the known values of variables into a script, so that rules judge what will really run.

use std::collections::BTreeMap;

use super::script::parse;
use crate::shell::quote;

/// Past this the variables stay unknown, which rules treat as a doubt.
const MOST_ADDED_BYTES: usize = 1 << 20;

/// Any other use of the name, as in `NAME=…` or `read NAME`, may change its value.
fn is_only_read(text: &str, name: &str) -> bool {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.match_indices(name).all(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + name.len()..]);
        before.ends_with(is_name)
            || after.starts_with(is_name)
            || before.ends_with('$')
            || (before.ends_with("${") && after.starts_with('}'))
    })
}

/// As the shell would split it. `None` when files decide what it comes to.
fn unquoted(value: &str) -> Option<String> {
    let words = value.split([' ', '\t', '\n']).map(|word| if word.is_empty() { String::new() } else { quote(word) });
    (!value.contains(['*', '?', '['])).then(|| words.collect::<Vec<_>>().join(" "))
}

/// `None` when there is nothing to put in.
pub fn expand(text: &str, values: &BTreeMap<String, String>) -> Option<String> {
    if values.is_empty() || !text.contains('$') {
        return None;
    }
    let tree = parse(text)?;
    let mut is_constant = BTreeMap::new();
    let mut cursor = tree.walk();
    let mut pending = vec![(tree.root_node(), "")];
    let mut expanded = String::new();
    let mut copied = 0;
    while let Some((node, parent)) = pending.pop() {
        if !matches!(node.kind(), "simple_expansion" | "expansion") {
            let first = pending.len();
            pending.extend(node.named_children(&mut cursor).map(|child| (child, node.kind())));
            pending[first..].reverse();
            continue;
        }
        // Within double quotes, the grammar counts the blanks before it as its own.
        let source = text[node.byte_range()].trim_start();
        let name = source.trim_matches(['$', '{', '}']);
        let known = values.get(name).filter(|_| *is_constant.entry(name).or_insert_with(|| is_only_read(text, name)));
        let replacement = known.and_then(|value| match parent {
            "string" => Some(format!("\"{}\"", quote(value))),
            "command" | "command_name" | "concatenation" | "file_redirect" => unquoted(value),
            _ => None,
        });
        if let Some(replacement) = replacement.filter(|_| expanded.len() < text.len() + MOST_ADDED_BYTES) {
            expanded += text.get(copied..node.end_byte() - source.len())?;
            expanded += &replacement;
            copied = node.end_byte();
        }
    }
    Some(expanded + &text[copied..])
}

#[cfg(test)]
mod tests {
    use super::super::script::Script;
    use super::super::words::spell;

    fn commands(text: &str) -> String {
        let values =
            [("A", "x y"), ("B", "/srv/*"), ("C", "wipe it's")].map(|(name, value)| (name.into(), value.into()));
        let mut script = Script::default();
        script.values = values.into();
        script.add(text, None);
        script.commands.iter().map(|command| spell(&command.words)).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn values_become_the_words_that_the_shell_would_make() {
        assert_eq!(commands(r#"rm "$A" ${A}/z "- $A $A""#), "rm 'x y' x y/z '- x y x y'");
        assert_eq!(commands(r#"rm "$B" $B '$A'"#), "rm '/srv/*' $B '$A'");
        assert_eq!(commands("$C"), r"wipe 'it'\''s'");
        assert!(commands(r#"sh -c 'rm "$A"'"#).ends_with("; rm 'x y'"));
    }

    #[test]
    fn a_variable_that_the_script_may_set_stays_unknown() {
        assert_eq!(commands(r#"A=/; rm "$A""#), r#"rm "$A""#);
        assert_eq!(commands(r#"read A; rm "$A""#), r#"read A; rm "$A""#);
    }
}
