//! Finding configured secrets in text. The set is the process's, since whatever shows text must know it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

use aho_corasick::AhoCorasick;
use serde_json::Value;

use super::secret;
use crate::model::server::Server;
use crate::sync::Lock;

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

fn revise(change: impl FnOnce(&mut Known)) {
    let mut known = KNOWN.locked();
    change(&mut known);
    known.masks =
        Arc::new(Masks::new(known.declared.iter().chain(known.fetched.iter().map(|(_, text)| text)).cloned()));
}

pub fn declare(secrets: Vec<String>) {
    revise(|known| known.declared = secrets);
}

pub fn note_fetched(command: &str, text: &str) {
    if !KNOWN.locked().fetched.iter().any(|(other, known)| other == command && known == text) {
        revise(|known| {
            known.fetched.retain(|(other, _)| other != command);
            known.fetched.push((command.to_owned(), text.to_owned()));
        });
    }
}

pub fn current() -> Arc<Masks> {
    KNOWN.locked().masks.clone()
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

    /// That of a record is not among the operator's secrets.
    pub fn of_login(server: &Server) -> Self {
        Self::new(server.login.password.iter().filter_map(|password| secret::at_hand(password)?.ok()))
    }

    pub fn joined<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        Self::new(all.flat_map(|masks| masks.sorted.clone()))
    }

    /// Returns whether it found one.
    pub fn hide_bytes(&self, bytes: &mut [u8]) -> bool {
        let places = self.places(bytes);
        places.iter().for_each(|place| bytes[place.clone()].fill(b'*'));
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
            lengths.for_each(|length| *counts.entry(length).or_default() += 1);
            counts
        };
        let mut read = old.to_vec();
        self.hide_bytes(&mut read);
        let (before, as_read) = (runs(old), runs(&read));
        runs(new).iter().any(|(length, count)| {
            let is_mask = as_read.get(length) > before.get(length) || self.sorted.iter().any(|it| it.len() == *length);
            is_mask && Some(count) > before.get(length)
        })
    }

    /// In every string that stands under a key for which `is_text` holds.
    pub fn hide_in(&self, value: &mut Value, is_text: &impl Fn(&str) -> bool, is_under: bool) -> bool {
        match value {
            _ if self.longest == 0 => false,
            Value::String(text) => is_under && self.hide(text),
            Value::Array(items) => {
                items.iter_mut().fold(false, |found, it| self.hide_in(it, is_text, is_under) | found)
            }
            Value::Object(fields) => fields
                .iter_mut()
                .fold(false, |found, (key, field)| self.hide_in(field, is_text, is_under || is_text(key)) | found),
            _ => false,
        }
    }
}
