//! The servers, groups and deny patterns that tools added. A node reads them from its copy of the cluster's file.

use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use super::App;
use crate::error::Result;
use crate::inventory::records::Records;
use crate::locks;
use crate::store::{Cluster, DataFiles, DiskFiles};
use crate::sync::{Lock, blocking, wait};

pub const FILE: &str = "servers.json";

#[derive(Default)]
pub struct RecordsCopy {
    /// When the cluster's file was written, if it has one. `None` until the first copy.
    version: Mutex<Option<Option<SystemTime>>>,
    /// When the last comparison began. The calls that came before it share it.
    compared_at: tokio::sync::Mutex<Option<Instant>>,
}

impl App {
    /// It blocks.
    fn copy_records_of(&self, cluster: &Cluster) -> Result<()> {
        let (shared, own) = (cluster.files(), DiskFiles(self.paths.data.clone()));
        let mut copied = self.records_copy.version.locked();
        let version = Some(shared.open(FILE)?.and_then(|found| found.modified));
        if version == *copied {
            return Ok(());
        }
        match shared.read(FILE)? {
            Some(content) => own.replace(FILE, &content)?,
            None => own.remove(&[FILE.to_owned()])?,
        }
        *copied = version;
        Ok(())
    }

    /// Afterwards, this node has every edit that any had made before.
    pub async fn copy_records(self: &Arc<Self>) -> Result<()> {
        let Some(cluster) = self.store.cluster().cloned() else { return Ok(()) };
        let asked_at = Some(Instant::now());
        let mut compared_at = self.records_copy.compared_at.lock().await;
        if *compared_at <= asked_at {
            cluster.check_reachable()?;
            let (app, began_at) = (self.clone(), Instant::now());
            blocking(move || app.copy_records_of(&cluster)).await?;
            *compared_at = Some(began_at);
        }
        Ok(())
    }

    /// It blocks.
    pub fn edit_records<T>(&self, change: impl FnOnce(&mut Records) -> Result<T>) -> Result<T> {
        let path = &self.live_setup.records;
        let Some(cluster) = self.store.cluster() else { return Records::edit(path, change) };
        let _alone = wait(locks::lock(FILE, b""))?;
        self.copy_records_of(cluster)?;
        let (answer, content) = Records::edited(path, change)?;
        cluster.files().replace(FILE, &content)?;
        self.copy_records_of(cluster).map(|()| answer)
    }
}
