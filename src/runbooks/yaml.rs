//! YAML with the line of each value. A scalar stays the text that was typed, so `1.10` and `0600` lose nothing.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::config::files::TextFile;
use crate::error::{Error, fail};

const MOST_REPEATED_NODES: usize = 100_000;

pub struct Node {
    /// Of its key, if it has one.
    pub line: usize,
    pub content: Content,
}

pub enum Content {
    Nothing,
    Text(String),
    List(Vec<Node>),
    Table(Vec<(String, Node)>),
}

enum Parsed {
    Nothing,
    Text(String),
    Number(String),
    List(Vec<Spanned<Parsed>>),
    Table(Vec<(Spanned<String>, Spanned<Parsed>)>),
}

struct AnyValue;

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Parsed;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("YAML")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Parsed, E> {
        Ok(Parsed::Nothing)
    }

    fn visit_none<E: de::Error>(self) -> Result<Parsed, E> {
        Ok(Parsed::Nothing)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Parsed, E> {
        Ok(Parsed::Text(value.to_string()))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Parsed, E> {
        Ok(Parsed::Number(value.to_string()))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Parsed, E> {
        Ok(Parsed::Number(value.to_string()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Parsed, E> {
        Ok(Parsed::Number(value.to_string()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Parsed, E> {
        Ok(Parsed::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Parsed::Table)
    }
}

fn node(source: &str, parsed: Spanned<Parsed>) -> Node {
    let span = parsed.defined.span();
    let typed = || source.get(span.byte_offset()? as usize..)?.get(..span.byte_len()? as usize);
    let entry = |(key, value): (Spanned<String>, _)| {
        (key.value, Node { line: key.referenced.line() as usize, ..node(source, value) })
    };
    let content = match parsed.value {
        Parsed::Nothing => Content::Nothing,
        Parsed::Text(text) => Content::Text(text),
        Parsed::Number(read) => Content::Text(typed().map_or(read, str::to_owned)),
        Parsed::List(items) => Content::List(items.into_iter().map(|item| node(source, item)).collect()),
        Parsed::Table(entries) => Content::Table(entries.into_iter().map(entry).collect()),
    };
    Node { line: (parsed.referenced.line() as usize).max(1), content }
}

/// An error comes with its line.
pub fn parse(file: &TextFile) -> Result<Node, (usize, Error)> {
    let options = serde_saphyr::options! {
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_REPEATED_NODES },
        strict_booleans: true,
        with_snippet: false,
    };
    match serde_saphyr::from_str_with_options(&file.text, options) {
        Ok(parsed) => Ok(node(&file.text, parsed)),
        Err(cause) => {
            let line = cause.location().map_or(1, |location| location.line() as usize);
            Err((
                line,
                fail!("bad_runbook-syntax", cause = cause.render_with_formatter(&serde_saphyr::UserMessageFormatter)),
            ))
        }
    }
}

impl Node {
    /// The tools read text as the number or the boolean that an argument needs.
    pub fn json(&self) -> Value {
        match &self.content {
            Content::Nothing => Value::Null,
            Content::Text(text) => text.as_str().into(),
            Content::List(items) => items.iter().map(Self::json).collect(),
            Content::Table(entries) => entries.iter().map(|(key, value)| (key, value.json())).collect(),
        }
    }
}
