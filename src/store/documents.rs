//! Notes, projects, tunnels and the other small records that are kept by name.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Store;
use crate::error::{Error, Result, fail};
use crate::i18n;
use crate::model::documents::Document;

const LARGEST: usize = 1 << 20;
pub(super) const MOST_OF_A_KIND: usize = 10_000;

/// Of any kind, as `export` writes it.
#[derive(Serialize, Deserialize)]
pub struct AnyDocument {
    pub kind: String,
    pub name: String,
    pub value: Value,
}

#[async_trait]
pub trait DocumentStore: Send + Sync {
    async fn document_value(&self, kind: &str, name: &str) -> Result<Option<Value>>;

    /// In order.
    async fn names_of_kind(&self, kind: &str) -> Result<Vec<String>>;

    /// The kind and the name of each.
    async fn document_keys(&self) -> Result<Vec<(String, String)>>;

    /// Does nothing, and says so, unless the document is still as `seen`. `None` stands for one that is absent.
    async fn replace_document(&self, kind: &str, name: &str, seen: Option<Value>, new: Option<Value>) -> Result<bool>;
}

fn decode<T: Document>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(Error::internal)
}

impl dyn Store {
    pub async fn document<T: Document>(&self, name: &str) -> Result<Option<T>> {
        self.document_value(T::KIND, name).await?.map(decode).transpose()
    }

    pub async fn document_names<T: Document>(&self) -> Result<Vec<String>> {
        self.names_of_kind(T::KIND).await
    }

    /// By name.
    pub async fn documents<T: Document>(&self) -> Result<Vec<(String, T)>> {
        let mut found = Vec::new();
        for name in self.document_names::<T>().await? {
            if let Some(document) = self.document(&name).await? {
                found.push((name, document));
            }
        }
        Ok(found)
    }

    /// Returns the document as it was stored. `edit` runs again if another change came first.
    pub async fn edit_document<T: Document>(&self, name: &str, edit: impl Fn(Option<T>) -> Result<T>) -> Result<T> {
        loop {
            let seen = self.document_value(T::KIND, name).await?;
            let document = edit(seen.clone().map(decode).transpose()?)?;
            let value = serde_json::to_value(&document).map_err(Error::internal)?;
            if value.to_string().len() > LARGEST {
                return Err(fail!("too_large-record", name = name, limit = i18n::Value::Bytes(LARGEST as u64)));
            }
            if self.replace_document(T::KIND, name, seen, Some(value)).await? {
                return Ok(document);
            }
        }
    }

    pub async fn put_document<T: Document + Clone>(&self, name: &str, document: T) -> Result<()> {
        self.edit_document(name, move |_| Ok(document.clone())).await.map(drop)
    }

    /// Returns whether there was one.
    pub async fn remove_document<T: Document>(&self, name: &str) -> Result<bool> {
        while let Some(seen) = self.document_value(T::KIND, name).await? {
            if self.replace_document(T::KIND, name, Some(seen), None).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
