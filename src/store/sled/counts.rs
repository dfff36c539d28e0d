//! Counting jobs by their index keys alone, which is many times quicker than reading them.

use std::collections::HashMap;
use std::ops::Range;

use super::keys;
use super::reader::Reader;
use crate::error::Result;
use crate::model::job::{ENDED, Status};
use crate::store::{EndingCount, Scope};

const KEYS_AT_ONCE: usize = 10_000;

impl Reader {
    /// For keys that end with a job's number.
    pub(super) fn each_key(&self, mut range: Range<Vec<u8>>, mut visit: impl FnMut(&[u8])) -> Result<()> {
        loop {
            let mut keys = self.database().keys(range.clone(), false, KEYS_AT_ONCE + 1)?;
            let next = (keys.len() > KEYS_AT_ONCE).then(|| keys.pop()).flatten();
            for key in keys.iter() {
                visit(key);
            }
            let Some(next) = next else { return Ok(()) };
            range.start = next;
        }
    }

    fn each_number(&self, status: Status, from: u64, mut visit: impl FnMut(u64)) -> Result<()> {
        let range = keys::index(&Scope::All, status, from)..keys::index(&Scope::All, status, u64::MAX);
        self.each_key(range, |key| visit(keys::number_ending(key)))
    }

    pub fn count(&self, status: Status) -> Result<u64> {
        let mut count = 0;
        self.each_number(status, 0, |_| count += 1).map(|()| count)
    }

    pub fn count_endings(&self, since: i64) -> Result<Vec<EndingCount>> {
        let mut endings = Vec::new();
        let mut unusual = HashMap::new();
        let range = keys::ending(since, 0)..keys::ending(i64::MAX, 0);
        self.each_key(range, |key| endings.push((keys::ending_second(key), keys::number_ending(key))))?;
        let Some(first) = endings.iter().map(|(_, number)| *number).min() else { return Ok(Vec::new()) };
        for status in ENDED.into_iter().filter(|status| *status != Status::Completed) {
            self.each_number(status, first, |number| _ = unusual.insert(number, status))?;
        }
        let status = |number| unusual.get(&number).copied().unwrap_or(Status::Completed);
        let mut counts = HashMap::new();
        for (minute, number) in endings {
            *counts.entry((minute, status(number))).or_default() += 1;
        }
        Ok(counts.into_iter().map(|((minute, status), count)| EndingCount { minute, status, count }).collect())
    }
}
