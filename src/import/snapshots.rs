//! Snapshots, with each content checked against its hash.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{Import, typed, wait};
use crate::error::{Result, fail};
use crate::model::raw_path::RawPath;
use crate::snapshots::{Content, Entry, Objects, Snapshot};

#[derive(Default, Deserialize)]
struct Index {
    snapshots: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Old {
    id: String,
    source_alias: Option<String>,
    timestamp: i64,
    tag: Option<String>,
    message: Option<String>,
    paths: Vec<String>,
    files: Vec<OldFile>,
}

#[derive(Deserialize)]
struct OldFile {
    path: String,
    hash: String,
    mtime: Option<f64>,
}

impl Import<'_> {
    fn entry(&self, OldFile { path, hash, mtime }: OldFile) -> Result<Entry> {
        let is_plain = path.starts_with('/') && path.split('/').all(|part| part != "..");
        if !is_plain || hex::decode(&hash).map_or(true, |bytes| bytes.len() != 32) {
            return Err(fail!("bad_record", cause = format!("{path} {hash}")));
        }
        let content = Objects::at(self.folder.join("infra_snapshots/objects")).open(&hash)?;
        let size = content.metadata().map_err(crate::error::Error::internal)?.len();
        self.app.snapshot_store.objects.add(&hash, content)?;
        let modified = (mtime.unwrap_or(0.0) / 1000.0) as u32;
        Ok(Entry {
            path: RawPath(path.into()),
            content: Content::File { hash, size },
            mode: None,
            owner: None,
            modified,
        })
    }

    fn snapshot(&self, Old { id, source_alias: alias, timestamp, tag, message, paths, files }: Old) -> Result<()> {
        let snapshot_store = &self.app.snapshot_store;
        if crate::model::room::check_name("id", &id).and_then(|()| snapshot_store.has(&id))? {
            return Ok(());
        }
        let _in_use = wait(snapshot_store.in_use.read());
        let entries = files.into_iter().map(|file| self.entry(file)).collect::<Result<_>>()?;
        let created_at = Timestamp::from_millisecond(timestamp).unwrap_or_default();
        snapshot_store
            .seal(Snapshot { id, alias, created_at, tag, message, paths, ..Snapshot::default() }, entries)
            .map(drop)
    }

    pub(super) fn snapshots(&mut self) {
        for fields in self.read::<Index>("infra_snapshots/index.json").snapshots {
            let id = fields["id"].as_str().unwrap_or_default().to_owned();
            let outcome = typed(fields).and_then(|old| self.snapshot(old));
            self.tally("snapshots", &id, outcome);
        }
    }
}
