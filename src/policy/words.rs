//! A shell word, as far as it can be known without running anything.

use tree_sitter::Node;

#[derive(Clone, Debug, PartialEq)]
pub struct Word {
    /// Its value, or its source text when the value is unknown.
    pub text: String,
    pub is_known: bool,
    /// The shell will replace it by the names that it matches.
    pub is_glob: bool,
}

impl Word {
    pub fn known(text: &str) -> Self {
        Self { text: text.to_owned(), is_known: true, is_glob: false }
    }

    pub fn unknown(text: &str) -> Self {
        Self { is_known: false, ..Self::known(text) }
    }

    pub fn literal(&self) -> Option<&str> {
        (self.is_known && !self.is_glob).then_some(&self.text)
    }

    pub fn read(node: Node, source: &str) -> Self {
        let mut word = Self::known("");
        let text = &source[node.byte_range()];
        let mut unquoted = String::new();
        let is_plain = word.append(node, source, &mut unquoted);
        // Braces make several words of one.
        let has_braces = unquoted.split_once('{').is_some_and(|(_, rest)| rest.contains(',') || rest.contains(".."));
        word.is_glob =
            unquoted.contains(['*', '?']) || unquoted.split_once('[').is_some_and(|(_, rest)| rest.contains(']'));
        // The grammar takes brackets with a blank between them, such as `{ {`, for one word.
        let is_several = has_braces || unquoted.contains([' ', '\t', '\n']);
        if is_plain && !is_several { word } else { Self::unknown(text) }
    }

    fn append(&mut self, node: Node, source: &str, unquoted: &mut String) -> bool {
        let text = &source[node.byte_range()];
        let mut cursor = node.walk();
        match node.kind() {
            "command_name" | "concatenation" => {
                node.children(&mut cursor).all(|part| self.append(part, source, unquoted))
            }
            "raw_string" => text.get(1..text.len().saturating_sub(1)).map(|inner| self.text += inner).is_some(),
            "string" if node.named_children(&mut cursor).all(|part| part.kind() == "string_content") => {
                let inner = text.get(1..text.len().saturating_sub(1)).unwrap_or_default();
                self.unescape(inner, |c| "$`\"\\\n".contains(c), &mut String::new())
            }
            "word" | "number" | "==" | "variable_name" if node.child_count() == 0 => {
                self.unescape(text, |_| true, unquoted)
            }
            _ => false,
        }
    }

    /// False at an expansion that the grammar has passed over.
    fn unescape(&mut self, text: &str, is_escapable: impl Fn(char) -> bool, unquoted: &mut String) -> bool {
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            match (c, chars.peek().copied()) {
                ('\\', Some(next)) if is_escapable(next) => self.text.extend(chars.next().filter(|c| *c != '\n')),
                ('`', _) => return false,
                ('$', Some(next)) if next.is_alphanumeric() || "_{([@*#?!$-".contains(next) => return false,
                _ => {
                    self.text.push(c);
                    unquoted.push(c);
                }
            }
        }
        true
    }
}

pub fn spell(words: &[Word]) -> String {
    let spell = |word: &Word| word.literal().map_or_else(|| word.text.clone(), crate::shell::word);
    words.iter().take(50).map(spell).collect::<Vec<_>>().join(" ")
}
