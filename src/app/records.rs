//! The servers, groups and deny patterns that tools added. A node reads them from its copy of the cluster's file.

use std::sync::Arc;

use super::App;
use crate::error::Result;
use crate::inventory::records::Records;
use crate::locks;
use crate::store::{Cluster, DataFiles, DiskFiles};
use crate::sync::{Lock, blocking, wait};

pub const FILE: &str = "servers.json";

impl App {
    /// Returns whether they had changed. It blocks.
    fn copy_records_of(&self, cluster: &Cluster) -> Result<bool> {
        let (shared, own) = (cluster.files(), DiskFiles(self.paths.data.clone()));
        let written_at = || shared.open(FILE).map(|found| Some(found.and_then(|found| found.modified)));
        if written_at()? == *self.records_copied.locked() {
            return Ok(false);
        }
        let mut copied = self.records_copied.locked();
        let version = written_at()?;
        match shared.read(FILE)? {
            Some(content) => own.replace(FILE, &content)?,
            None => own.remove(&[FILE.to_owned()])?,
        }
        *copied = version;
        Ok(true)
    }

    /// Returns whether another node had changed them.
    pub async fn copy_records(self: &Arc<Self>) -> Result<bool> {
        let Some(cluster) = self.store.cluster().cloned() else { return Ok(false) };
        let app = self.clone();
        blocking(move || app.copy_records_of(&cluster)).await
    }

    /// It blocks.
    pub fn edit_records<T>(&self, change: impl FnOnce(&mut Records) -> Result<T>) -> Result<T> {
        let path = &self.live_setup.records;
        let Some(cluster) = self.store.cluster() else { return Records::edit(path, change) };
        let _alone = wait(locks::lock(FILE, b""))?;
        self.copy_records_of(cluster)?;
        let (answer, content) = Records::edited(path, change)?;
        cluster.files().replace(FILE, &content)?;
        self.copy_records_of(cluster).map(|_| answer)
    }
}
