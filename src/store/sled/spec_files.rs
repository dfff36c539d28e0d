//! Large specifications, each in a file of its own. sled would write one again with every change to its neighbours.
//!
//! They are compressed, since JSON takes six bytes for each control character of a command's input.

use flate2::Compression;
use flate2::bufread::{DeflateDecoder, DeflateEncoder};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::keys;
use crate::disk::replace_file;
use crate::error::{Error, Result, fail};
use crate::store::transaction::weight::LARGEST_INLINE;

/// Starts what sled holds in the place of the value, which is then its checksum. No JSON starts so.
const POINTER: u8 = 0;

pub struct SpecFiles(PathBuf);

pub fn is_pointer(stored: &[u8]) -> bool {
    stored.first() == Some(&POINTER)
}

/// What to store for a value that belongs in a file.
pub fn pointer_for(key: &[u8], value: &[u8]) -> Option<Vec<u8>> {
    let is_large = key.starts_with(keys::SPECS) && value.len() > LARGEST_INLINE;
    is_large.then(|| [&[POINTER][..], &crc32fast::hash(value).to_be_bytes()].concat())
}

fn read_all(mut source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes).map(|_| bytes)
}

impl SpecFiles {
    pub fn new(queue: &Path) -> Self {
        Self(queue.join("specs"))
    }

    fn path(&self, key: &[u8]) -> PathBuf {
        self.0.join(keys::number_ending(key).to_string())
    }

    pub fn write(&self, key: &[u8], value: &[u8]) -> Result<()> {
        let compressed = read_all(DeflateEncoder::new(value, Compression::fast())).map_err(Error::internal)?;
        let written = std::fs::create_dir_all(&self.0).and_then(|()| replace_file(&self.path(key), &compressed));
        written.map_err(|cause| Error::of_own_file(&self.0, &cause))
    }

    pub fn read(&self, key: &[u8], pointer: &[u8]) -> Result<Vec<u8>> {
        let path = self.path(key);
        let stored = match std::fs::read(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(Error::of_own_file(&path, &cause)),
            read => read.unwrap_or_default(),
        };
        // A data folder may also hold files that are not compressed.
        let mut readings = read_all(DeflateDecoder::new(&stored[..])).into_iter().chain([stored]);
        readings
            .find(|value| pointer_for(key, value).as_deref() == Some(pointer))
            .ok_or_else(|| fail!("store_damaged-checksum", path = path))
    }

    pub fn remove(&self, key: &[u8]) {
        drop(std::fs::remove_file(self.path(key)));
    }

    /// Removes what a crash left between a file and its commit.
    pub fn keep_only(&self, is_stored: impl Fn(&[u8]) -> bool) {
        for entry in self.0.read_dir().into_iter().flatten().flatten() {
            let number = entry.file_name().to_str().and_then(|name| name.parse().ok());
            if !number.is_some_and(|number| is_stored(&keys::spec(number))) {
                drop(std::fs::remove_file(entry.path()));
            }
        }
    }
}
