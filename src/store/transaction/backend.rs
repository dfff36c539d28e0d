//! What a back end provides. Most of the store's traits follow from it.

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use super::{Context, Transaction, Writer};
use crate::error::{Error, Result};

const RECORDS_AT_ONCE: usize = 500;

/// A key and its value, which is empty unless it was asked for.
pub type Entry = (Vec<u8>, Vec<u8>);

/// The first entries whose keys start with `prefix`, in their order.
pub struct Scan {
    /// It ends with a whole part of a key.
    pub prefix: Vec<u8>,
    pub after: Option<Vec<u8>>,
    pub limit: usize,
    pub has_values: bool,
}

impl Scan {
    pub fn keys(prefix: impl Into<Vec<u8>>, limit: usize) -> Self {
        Self { prefix: prefix.into(), after: None, limit, has_values: false }
    }

    pub fn values(prefix: impl Into<Vec<u8>>, limit: usize) -> Self {
        Self { has_values: true, ..Self::keys(prefix, limit) }
    }
}

#[async_trait]
pub trait Backend: Send + Sync {
    fn context(&self) -> &Context;

    fn writer(&self) -> &Writer;

    /// Fails while the store is to take nothing new.
    fn check_accepting(&self) -> Result<()>;

    fn damaged(&self, cause: serde_json::Error) -> Error;

    async fn bytes(&self, key: Vec<u8>) -> Result<Option<Vec<u8>>>;

    async fn entries(&self, scan: Scan) -> Result<Vec<Entry>>;

    fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes).map_err(|cause| self.damaged(cause))
    }

    async fn value<T: DeserializeOwned>(&self, key: Vec<u8>) -> Result<Option<T>> {
        self.bytes(key).await?.map(|bytes| self.decode(&bytes)).transpose()
    }

    /// What follows the prefix in each key.
    async fn names(&self, scan: Scan) -> Result<Vec<String>> {
        let skipped = scan.prefix.len();
        let entries = self.entries(scan).await?;
        Ok(entries.iter().map(|(key, _)| String::from_utf8_lossy(&key[skipped..]).into_owned()).collect())
    }

    /// What `keep` makes of each record of one kind, with a page of them in memory at a time.
    async fn gather<T: DeserializeOwned, K: Send>(
        &self,
        kind: &[u8],
        keep: impl for<'a> Fn(&'a [u8], T) -> Option<K> + Send,
    ) -> Result<Vec<K>> {
        let mut kept = Vec::new();
        let mut after = None;
        loop {
            let mut page = self.entries(Scan { after, ..Scan::values(kind, RECORDS_AT_ONCE) }).await?;
            for (key, value) in &page {
                kept.extend(keep(key, self.decode(value)?));
            }
            let Some((last, _)) = page.pop() else { return Ok(kept) };
            after = Some(last);
        }
    }

    async fn write<T: Send + 'static>(
        &self,
        change: impl for<'a, 'b> FnOnce(&'a mut Transaction<'b>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writer().write(Vec::new(), change).await
    }

    /// For a change that adds to the store, and so must leave the last of the disk to running jobs.
    async fn add<T: Send + 'static>(
        &self,
        change: impl for<'a, 'b> FnOnce(&'a mut Transaction<'b>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.check_accepting()?;
        self.writer().write(Vec::new(), change).await
    }
}
