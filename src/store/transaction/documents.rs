//! Documents, each under its kind and its name.

use async_trait::async_trait;
use serde_json::Value;

use super::Transaction;
use super::{Backend, Scan, keys};
use crate::error::{Result, fail};
use crate::store::DocumentStore;
use crate::store::documents::MOST_OF_A_KIND;

#[async_trait]
impl<B: Backend> DocumentStore for B {
    async fn document_value(&self, kind: &str, name: &str) -> Result<Option<Value>> {
        self.value(keys::document(kind, name)).await
    }

    async fn names_of_kind(&self, kind: &str) -> Result<Vec<String>> {
        self.names(Scan::keys(keys::documents(kind), usize::MAX)).await
    }

    async fn document_keys(&self) -> Result<Vec<(String, String)>> {
        let keys = self.names(Scan::keys(keys::DOCUMENTS, usize::MAX)).await?;
        let split = |key: &String| key.split_once('\0').map(|(kind, name)| (kind.to_owned(), name.to_owned()));
        Ok(keys.iter().filter_map(split).collect())
    }

    async fn replace_document(&self, kind: &str, name: &str, seen: Option<Value>, new: Option<Value>) -> Result<bool> {
        let key = keys::document(kind, name);
        let of_its_kind = keys::documents(kind);
        let is_removal = new.is_none();
        let replace = move |transaction: &mut Transaction| {
            if transaction.get::<Value>(&key)? != seen {
                return Ok(false);
            }
            let Some(value) = new else {
                transaction.remove(key);
                return Ok(true);
            };
            if seen.is_none() && transaction.source.first_keys(&of_its_kind, MOST_OF_A_KIND)?.len() == MOST_OF_A_KIND {
                return Err(fail!("too_large-records", limit = MOST_OF_A_KIND));
            }
            transaction.put(key, &value).map(|()| true)
        };
        if is_removal { self.write(replace).await } else { self.add(replace).await }
    }
}
