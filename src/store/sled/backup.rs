//! Copying the database as one commit left it, while later ones are made.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::keys;
use super::reader::Reader;
use crate::error::Result;
use crate::store::backup::encode_entries;
use crate::sync::Lock;

const PART_BYTES: usize = 1 << 20;

/// What a backup that is under way needs from the commits that overtake it.
#[derive(Default)]
pub struct Overtaken {
    /// The first key that it has not copied.
    next: Vec<u8>,
    /// What the keys from there on held when it began, for those that have changed since.
    earlier: BTreeMap<Vec<u8>, Option<sled::IVec>>,
}

pub struct Parts {
    reader: Reader,
    overtaken: Arc<Mutex<Overtaken>>,
    is_done: bool,
}

impl Overtaken {
    /// Comes before `key` is written.
    pub fn keep(&mut self, sled: &sled::Db, key: &[u8]) -> sled::Result<()> {
        let key = &key[..keys::shared_length(key).unwrap_or(key.len())];
        if key >= &self.next[..] && !self.earlier.contains_key(key) {
            self.earlier.insert(key.to_vec(), sled.get(key)?);
        }
        Ok(())
    }
}

impl Parts {
    /// For the one thread that writes, between two commits.
    pub fn start(reader: &Reader) -> Result<Self> {
        Ok(Self { reader: reader.clone(), overtaken: reader.database().start_backup()?, is_done: false })
    }

    fn read(&mut self) -> Result<Vec<u8>> {
        let start = self.overtaken.locked().next.clone();
        let mut entries = BTreeMap::new();
        let mut bytes = 0;
        self.reader.database().with(|sled| {
            for entry in sled.range(&start[..]..) {
                let (key, value) = entry?;
                bytes += key.len() + value.len();
                entries.insert(key.to_vec(), Some(value));
                if bytes >= PART_BYTES {
                    break;
                }
            }
            Ok(())
        })?;
        self.is_done = bytes < PART_BYTES;
        // Only now, so that it has whatever was changed during the reading.
        let mut overtaken = self.overtaken.locked();
        let mut later = BTreeMap::new();
        if let Some((last, _)) = entries.last_key_value().filter(|_| !self.is_done) {
            overtaken.next = keys::join(last, &[0]);
            later = overtaken.earlier.split_off(&keys::join(last, &[0]));
        }
        entries.extend(std::mem::replace(&mut overtaken.earlier, later));
        Ok(encode_entries(entries.iter().filter_map(|(key, value)| Some((&key[..], &value.as_ref()?[..])))))
    }
}

impl Iterator for Parts {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.is_done).then(|| self.read())
    }
}
