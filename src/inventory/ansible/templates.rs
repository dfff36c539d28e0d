//! Templates in connection variables that only name other variables, as in `{{ key_name }}.pem`.

use std::borrow::Cow;

/// Ends a circle, or a value that doubles at each level.
const MOST_SUBSTITUTIONS: usize = 64;
const LONGEST_RESULT: usize = 64 << 10;

/// `None` for any other template, which only Ansible can fill in.
pub fn fill<'a>(text: &'a str, mut lookup: impl FnMut(&str) -> Option<String>) -> Option<Cow<'a, str>> {
    let mut text = Cow::Borrowed(text);
    for _ in 0..MOST_SUBSTITUTIONS {
        let Some((before, rest)) = text.split_once("{{") else { return (!text.contains("{%")).then_some(text) };
        let (name, after) = rest.split_once("}}")?;
        let value = lookup(name.trim())?;
        text = Some(format!("{before}{value}{after}")).filter(|text| text.len() <= LONGEST_RESULT)?.into();
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_replaced_and_nothing_else_is_guessed() {
        let known = [("key", "{{team}}-key"), ("team", "ops"), ("circle", "{{ circle }}")];
        let fill = |text| fill(text, |name| Some(known.iter().find(|(key, _)| *key == name)?.1.to_owned()));
        assert_eq!(fill("~/{{ key }}.pem").as_deref(), Some("~/ops-key.pem"));
        for text in ["{{ circle }}", "{{ absent }}", "{{ team | upper }}", "{% if team %}", "{{ team"] {
            assert_eq!(fill(text), None, "{text}");
        }
    }
}
