//! Notes, projects, tunnels and the other small records that are kept by name.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::writer::Transaction;
use super::{Store, keys};
use crate::error::{Error, Result, fail};
use crate::i18n;
use crate::model::documents::Document;

const LARGEST: usize = 1 << 20;
const MOST_OF_A_KIND: usize = 10_000;

/// Of any kind, as `export` writes it.
#[derive(Serialize, Deserialize)]
pub struct AnyDocument {
    kind: String,
    name: String,
    value: Value,
}

impl AnyDocument {
    pub fn is<T: Document>(&self) -> bool {
        self.kind == T::KIND
    }
}

impl Store {
    pub fn document<T: Document>(&self, name: &str) -> Result<Option<T>> {
        self.database().get(&keys::document(T::KIND, name))
    }

    pub fn document_names<T: Document>(&self) -> Result<Vec<String>> {
        let range = keys::documents(T::KIND);
        let keys = self.database().keys(range.clone(), false, usize::MAX)?;
        Ok(keys.iter().map(|key| String::from_utf8_lossy(&key[range.start.len()..]).into_owned()).collect())
    }

    /// By name.
    pub fn documents<T: Document>(&self) -> Result<Vec<(String, T)>> {
        let named = |name: String| self.document(&name).map(|found| Some(name).zip(found)).transpose();
        self.document_names::<T>()?.into_iter().filter_map(named).collect()
    }

    /// `edit` finds `None` where there is no such document, and leaves `None` to remove it.
    pub async fn edit_document<T: Document, R: Send + 'static>(
        &self,
        name: &str,
        edit: impl FnOnce(&mut Option<T>) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        self.database().check_room()?;
        let key = keys::document(T::KIND, name);
        let name = name.to_owned();
        let change = move |transaction: &mut Transaction| {
            let mut document = transaction.get(&key)?;
            let is_new = document.is_none();
            let answer = edit(&mut document)?;
            let Some(document) = document else {
                transaction.remove(key);
                return Ok(answer);
            };
            let stored = serde_json::value::to_raw_value(&document).map_err(Error::internal)?;
            let others = || transaction.shared.reader.database().keys(keys::documents(T::KIND), false, MOST_OF_A_KIND);
            if stored.get().len() > LARGEST {
                return Err(fail!("too_large-record", name = name, limit = i18n::Value::Bytes(LARGEST as u64)));
            } else if is_new && others()?.len() == MOST_OF_A_KIND {
                return Err(fail!("too_large-records", limit = MOST_OF_A_KIND));
            }
            transaction.put(key, &stored).map(|()| answer)
        };
        self.writer.write(change).await
    }

    pub async fn put_document<T: Document>(&self, name: &str, document: T) -> Result<()> {
        self.edit_document(name, |slot| Ok(slot.replace(document))).await.map(drop)
    }

    pub async fn remove_document<T: Document>(&self, name: &str) -> Result<Option<T>> {
        self.edit_document(name, |slot| Ok(slot.take())).await
    }

    pub fn each_document(&self, mut visit: impl FnMut(AnyDocument) -> Result<()>) -> Result<()> {
        for key in self.database().keys(keys::all(keys::DOCUMENTS), false, usize::MAX)? {
            let text = String::from_utf8_lossy(&key[keys::DOCUMENTS.len()..]);
            if let Some(((kind, name), value)) = text.split_once('\0').zip(self.database().get(&key)?) {
                visit(AnyDocument { kind: kind.to_owned(), name: name.to_owned(), value })?;
            }
        }
        Ok(())
    }

    /// One that is already there stays as it is.
    pub async fn restore_document(&self, AnyDocument { kind, name, value }: AnyDocument) -> Result<()> {
        let key = keys::document(&kind, &name);
        let restore = move |transaction: &mut Transaction| match transaction.get::<Value>(&key)? {
            Some(_) => Ok(()),
            None => transaction.put(key, &value),
        };
        self.writer.write(restore).await
    }
}
