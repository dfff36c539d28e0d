//! Finding configured secrets in text. The set is the process's, since whatever shows text must know it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use aho_corasick::AhoCorasick;
use serde_json::Value;

/// A shorter secret would be found all over ordinary output.
const SHORTEST: usize = 4;

#[derive(Default)]
pub struct Masks {
    sorted: Vec<String>,
    finder: Option<AhoCorasick>,
    pub longest: usize,
}

#[derive(Default)]
struct Known {
    declared: Vec<String>,
    /// What each secret's command last gave, since running it only to mask its answer could prompt a person.
    fetched: Vec<(String, String)>,
    masks: Arc<Masks>,
}

static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

fn known() -> MutexGuard<'static, Known> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A secret as it is, and as it reads once quoted for JSON or for a shell.
fn spellings(secret: &str) -> [String; 3] {
    let json = Value::from(secret).to_string();
    [secret.to_owned(), json[1..json.len() - 1].to_owned(), secret.replace('\'', r"'\''")]
}

fn revise(change: impl FnOnce(&mut Known)) {
    let mut known = known();
    change(&mut known);
    let secrets = known.declared.iter().chain(known.fetched.iter().map(|(_, text)| text));
    known.masks =
        Arc::new(Masks::new(secrets.filter(|secret| secret.len() >= SHORTEST).flat_map(|secret| spellings(secret))));
}

pub fn declare(secrets: Vec<String>) {
    revise(|known| known.declared = secrets);
}

pub fn note_fetched(command: &str, text: &str) {
    if !known().fetched.iter().any(|(other, known)| other == command && known == text) {
        revise(|known| {
            known.fetched.retain(|(other, _)| other != command);
            known.fetched.push((command.to_owned(), text.to_owned()));
        });
    }
}

pub fn current() -> Arc<Masks> {
    known().masks.clone()
}

/// With the operator's secrets hidden.
pub fn hidden(text: impl Into<String>) -> String {
    let mut text = text.into();
    current().hide(&mut text);
    text
}

impl Masks {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        let mut sorted: Vec<_> = secrets.into_iter().filter(|secret| secret.len() >= SHORTEST).collect();
        sorted.sort_unstable();
        sorted.dedup();
        let finder = (!sorted.is_empty()).then(|| AhoCorasick::new(&sorted).ok()).flatten();
        Self { longest: sorted.iter().map(String::len).max().unwrap_or(0), sorted, finder }
    }

    pub fn places(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        self.finder.iter().flat_map(|finder| finder.find_overlapping_iter(bytes)).map(|found| found.range()).collect()
    }

    /// How many of the last bytes may turn out to be the start of a secret.
    pub fn undecided(&self, bytes: &[u8]) -> usize {
        let starts_one = |end: &[u8]| {
            let next = self.sorted.partition_point(|secret| secret.as_bytes() <= end);
            self.sorted.get(next).is_some_and(|secret| secret.as_bytes().starts_with(end))
        };
        (1..=bytes.len().min(self.longest)).rev().find(|length| starts_one(&bytes[bytes.len() - length..])).unwrap_or(0)
    }

    pub fn joined<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        Self::new(all.flat_map(|masks| masks.sorted.clone()))
    }

    /// Returns whether it found one.
    pub fn hide_bytes(&self, bytes: &mut [u8]) -> bool {
        let places = self.places(bytes);
        for place in places.iter() {
            bytes[place.clone()].fill(b'*');
        }
        !places.is_empty()
    }

    /// Returns whether it found one.
    pub fn hide(&self, text: &mut String) -> bool {
        let is_found = self.finder.as_ref().is_some_and(|finder| finder.is_match(&*text));
        if is_found {
            let mut bytes = std::mem::take(text).into_bytes();
            self.hide_bytes(&mut bytes);
            *text = String::from_utf8_lossy(&bytes).into_owned();
        }
        is_found
    }

    /// Whether `new` holds a mask that `old` does not: a run of stars as long as a secret, or as one that reading
    /// `old` would show. Stars that were there already, as in a banner, are no mask.
    pub fn is_written_back(&self, old: &[u8], new: &[u8]) -> bool {
        let runs = |bytes: &[u8]| {
            let mut counts = HashMap::<usize, usize>::new();
            let lengths = bytes.split(|byte| *byte != b'*').map(<[u8]>::len).filter(|length| *length >= SHORTEST);
            for length in lengths {
                *counts.entry(length).or_default() += 1;
            }
            counts
        };
        let mut read = old.to_vec();
        self.hide_bytes(&mut read);
        let before = runs(old);
        let as_read = runs(&read);
        runs(new).iter().any(|(length, count)| {
            let is_mask = as_read.get(length) > before.get(length) || self.sorted.iter().any(|it| it.len() == *length);
            is_mask && Some(count) > before.get(length)
        })
    }

    /// In every string, but for the fields that `is_spared` names. Returns whether it found one.
    pub fn hide_in(&self, value: &mut Value, is_spared: &dyn Fn(&str) -> bool) -> bool {
        let mut is_found = false;
        match value {
            _ if self.longest == 0 => {}
            Value::String(text) => is_found = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| is_found |= self.hide_in(item, is_spared)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    is_found |= match field {
                        // What a caller wrote is free text, whatever its fields are called.
                        _ if key == "arguments" => self.hide_in(field, &|_| false),
                        Value::String(_) if is_spared(key) => false,
                        Value::Array(items) if is_spared(key) && items.iter().all(Value::is_string) => false,
                        _ => self.hide_in(field, is_spared),
                    };
                }
            }
            _ => {}
        }
        is_found
    }
}
