//! Reading only what has been committed.

use std::ops::Range;

use serde::de::DeserializeOwned;

use super::Database;
use crate::error::{Error, Result, fail};
use crate::store::sled::{packing, spec_files};

impl Database {
    pub fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes).map_err(|cause| self.damaged(cause))
    }

    pub fn damaged(&self, cause: serde_json::Error) -> Error {
        fail!("store_damaged", path = &self.path, cause = cause.to_string())
    }

    pub(super) fn stored(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.before().get(key) {
            Some(earlier) => Ok(earlier.clone()),
            None => self.with(|sled| packing::get(sled, key)),
        }
    }

    pub fn is_in_a_file(&self, key: &[u8]) -> Result<bool> {
        Ok(self.stored(key)?.is_some_and(|value| spec_files::is_pointer(&value)))
    }

    pub fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.stored(key)? {
            Some(pointer) if spec_files::is_pointer(&pointer) => match self.spec_files.read(key, &pointer) {
                // It was removed between the two readings.
                Err(_) if self.stored(key)?.is_none() => Ok(None),
                value => value.map(Some),
            },
            stored => Ok(stored),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.bytes(key)?.map(|bytes| self.decode(&bytes)).transpose()
    }

    pub fn keys(&self, range: Range<Vec<u8>>, backward: bool, limit: usize) -> Result<Vec<Vec<u8>>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let before = self.before();
        let mut found: Vec<_> = self.with(|sled| {
            let keys = packing::keys(sled, &range, backward);
            keys.filter(|key| !key.as_ref().is_ok_and(|key| before.contains_key(key))).take(limit).collect()
        })?;
        found.extend(before.range(range).filter(|(_, value)| value.is_some()).map(|(key, _)| key.clone()));
        found.sort_by(|left, right| if backward { right.cmp(left) } else { left.cmp(right) });
        found.truncate(limit);
        Ok(found)
    }

    /// For keys that are not packed, until `visit` gives false. It also sees a commit that is under way.
    pub fn each_backward(
        &self,
        range: Range<Vec<u8>>,
        limit: usize,
        mut visit: impl FnMut(sled::IVec) -> Result<bool>,
    ) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        self.with(|sled| {
            for value in sled.range(range).values().rev().take(limit) {
                match visit(value?) {
                    Ok(true) => {}
                    outcome => return Ok(outcome.map(drop)),
                }
            }
            Ok(Ok(()))
        })?
    }
}
