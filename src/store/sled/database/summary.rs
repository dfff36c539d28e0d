//! A checksum of all entries, which tells a database that has lost some from a sound one.

use serde::{Deserialize, Serialize};

use super::Database;
use crate::error::Result;
use crate::store::sled::{keys, packing};

/// Stored by each commit, about all the other entries.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub commits: u64,
    pub(super) checksum: u64,
    pub bytes: u64,
}

fn entry_checksum(key: &[u8], value: &[u8]) -> u64 {
    let mut hasher = crc32fast::Hasher::new_with_initial(key.len() as u32);
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().into()
}

impl Summary {
    pub(super) fn add(&mut self, key: &[u8], value: &[u8]) {
        self.checksum = self.checksum.wrapping_add(entry_checksum(key, value));
        self.bytes += (key.len() + value.len()) as u64;
    }

    pub(super) fn subtract(&mut self, key: &[u8], value: &[u8]) {
        self.checksum = self.checksum.wrapping_sub(entry_checksum(key, value));
        self.bytes = self.bytes.saturating_sub((key.len() + value.len()) as u64);
    }
}

impl Database {
    pub fn stored_summary(&self) -> Result<Summary> {
        Ok(self.get(keys::SUMMARY)?.unwrap_or_default())
    }

    /// From reading every entry.
    pub fn measured_summary(&self) -> Result<Summary> {
        let mut summary = Summary { commits: self.stored_summary()?.commits, ..Summary::default() };
        let mut add = |key: &[u8], value: &[u8]| {
            if key != keys::SUMMARY {
                summary.add(key, value);
            }
        };
        self.with(|sled| packing::each_entry(sled, &mut add))?;
        Ok(summary)
    }
}
