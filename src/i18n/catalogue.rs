//! One language's sentences. Each is parsed when it is first needed, since all of them would take megabytes.

use std::collections::HashMap;
use std::sync::OnceLock;

use fluent::FluentResource;
use fluent::concurrent::FluentBundle;

type Bundle = FluentBundle<FluentResource>;

pub struct Catalogue {
    code: &'static str,
    entries: HashMap<&'static str, Entry>,
}

struct Entry {
    source: &'static str,
    parsed: OnceLock<Box<Bundle>>,
}

fn parse(code: &str, source: String) -> Bundle {
    let mut bundle = FluentBundle::new_concurrent(code.parse().into_iter().collect());
    // Isolation marks would end up in paths and commands that people copy.
    bundle.set_use_isolating(false);
    bundle.add_resource_overriding(FluentResource::try_new(source).unwrap_or_else(|(parsed, _)| parsed));
    bundle
}

impl Catalogue {
    pub fn new(code: &'static str, source: &'static str) -> Self {
        let mut entries = HashMap::new();
        let mut start = source.len();
        let mut end = source.len();
        for line in source.split_inclusive('\n').rev() {
            start -= line.len();
            // Only an entry's first line starts with a letter.
            if line.starts_with(|first: char| first.is_ascii_alphabetic())
                && let Some((key, _)) = line.split_once(" =")
            {
                entries.insert(key, Entry { source: &source[start..end], parsed: OnceLock::new() });
                end = start;
            }
        }
        Self { code, entries }
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    /// It holds this sentence, and those that it quotes, as in `{ key.hint }`.
    pub fn bundle(&self, key: &str) -> Option<&Bundle> {
        let entry = self.entries.get(key)?;
        Some(entry.parsed.get_or_init(|| {
            let names = entry.source.split("{ ").skip(1).filter_map(|rest| rest.split([' ', '.']).next());
            let quoted = names.filter_map(|name| self.entries.get(name));
            Box::new(parse(self.code, quoted.chain([entry]).map(|entry| entry.source).collect()))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::i18n::Language;

    fn texts(bundle: &Bundle, key: &str) -> Vec<String> {
        let message = bundle.get_message(key).unwrap();
        let patterns = message.value().into_iter().chain(message.attributes().map(|attribute| attribute.value()));
        patterns.map(|pattern| bundle.format_pattern(pattern, None, &mut Vec::new()).into_owned()).collect()
    }

    #[test]
    fn each_sentence_reads_alone_as_it_does_in_its_whole_catalogue() {
        for (code, language) in [("en", Language::En), ("fr", Language::Fr)] {
            let source = language.source();
            let catalogue = Catalogue::new(code, source);
            let whole = parse(code, source.to_owned());
            for entry in fluent_syntax::parser::parse(source).unwrap().body {
                if let fluent_syntax::ast::Entry::Message(message) = entry {
                    let key = message.id.name;
                    assert_eq!(texts(catalogue.bundle(key).expect(key), key), texts(&whole, key), "{key}");
                }
            }
        }
    }
}
