//! The store as one commit left it, whatever is committed while it is read.

use bytes::{Buf, BufMut};

use crate::error::{Result, fail};

pub struct StoreBackup {
    /// Reading them blocks.
    pub parts: Box<dyn Iterator<Item = Result<BackupPart>> + Send>,
    /// As far as that commit, where the audit is a file.
    pub audit: Option<std::io::Take<std::fs::File>>,
    /// Jobs with a higher number came later.
    pub last_number: u64,
}

pub enum BackupPart {
    /// Entries as sled holds them, with small ones packed together.
    Sled(Vec<u8>),
    /// Entries that are one record each.
    Records(Vec<u8>),
    /// Of what a single daemon has in its data folder.
    File { name: String, offset: u64, bytes: Vec<u8> },
}

/// Each is a key and then a value, both after a length of four bytes.
pub fn encode_entries<'a>(entries: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Vec<u8> {
    let mut part = Vec::new();
    for field in entries.flat_map(|(key, value)| [key, value]) {
        part.put_u32(field.len() as u32);
        part.put_slice(field);
    }
    part
}

fn take_field<'a>(part: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = part.try_get_u32().ok()?;
    part.split_off(..length as usize)
}

pub fn decode_entries(mut part: &[u8]) -> Result<Vec<(&[u8], &[u8])>> {
    let mut entries = Vec::new();
    while !part.is_empty() {
        let entry = take_field(&mut part).zip(take_field(&mut part));
        entries.push(entry.filter(|(key, _)| !key.is_empty()).ok_or_else(|| fail!("bad_archive-not_backup"))?);
    }
    Ok(entries)
}
