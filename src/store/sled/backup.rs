//! Copying the database as one commit left it, while later ones are made; and building one from such a copy.
//!
//! A part is a run of sled's own entries. Each is a key and then a value, both after a length of four bytes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::{Buf, BufMut};

use super::database::Database;
use super::reader::Reader;
use super::tree::Tree;
use super::{integrity, keys};
use crate::error::{Result, fail};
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

/// A database that is being built from the parts of a backup.
pub struct SledImport(Tree);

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
        let mut part = Vec::new();
        for (key, value) in entries.iter().filter_map(|(key, value)| Some((key, value.as_ref()?))) {
            for field in [&key[..], &value[..]] {
                part.put_u32(field.len() as u32);
                part.put_slice(field);
            }
        }
        Ok(part)
    }
}

impl Iterator for Parts {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.is_done).then(|| self.read())
    }
}

fn take_field<'a>(part: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = part.try_get_u32().ok()?;
    part.split_off(..length as usize)
}

/// Its methods block.
impl SledImport {
    pub fn start(queue: &Path) -> Result<Self> {
        Tree::open(queue).map(Self)
    }

    pub fn add(&self, mut part: &[u8]) -> Result<()> {
        while !part.is_empty() {
            let entry = take_field(&mut part).zip(take_field(&mut part));
            let (key, value) =
                entry.filter(|(key, _)| !key.is_empty()).ok_or_else(|| fail!("bad_archive-not_backup"))?;
            self.0.with(|sled| sled.insert(key, value))?;
        }
        Ok(())
    }

    /// Fails unless the entries are exactly those that the last commit counted.
    pub fn finish(self, queue: &Path) -> Result<()> {
        self.0.sync()?;
        self.0.close();
        let database = Database::open(queue)?;
        let checked = database.format().and_then(|format| format.ok_or_else(|| fail!("bad_archive-not_backup")));
        let checked = checked.and_then(|_| integrity::check_entries(&database));
        database.close();
        checked.map(drop)
    }
}
