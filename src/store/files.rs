//! What is kept as files: output, journals and snapshots. A cluster has them in its database.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::SystemTime;

use uuid::Uuid;

use crate::disk;
use crate::error::{Error, Result};
use crate::platform::{self, AtOffset};

/// Names are paths within the data folder. The methods block.
pub trait DataFiles: Send + Sync {
    /// For messages.
    fn path(&self, name: &str) -> PathBuf;

    fn exists(&self, name: &str) -> Result<bool>;

    fn open(&self, name: &str) -> Result<Option<OpenedFile>>;

    /// It exists from its first write at the latest. In a cluster, only the node that has `job` can write to it.
    fn open_for_writing(&self, name: &str, job: Option<Uuid>) -> Result<Box<dyn DataFile>>;

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// In one step, and durably.
    fn replace(&self, name: &str, content: &[u8]) -> Result<()>;

    /// Makes what has been written to these files of one folder durable.
    fn sync(&self, names: &[String]) -> Result<()>;

    /// One that is absent is no failure.
    fn remove(&self, names: &[String]) -> Result<()>;

    /// For the store's own thread, which cannot wait for the store.
    fn remove_later(&self, name: String);

    /// Of the files directly in a folder.
    fn names_in(&self, folder: &str) -> Result<Vec<String>>;

    fn check_space(&self, folder: &str, bytes: u64) -> Result<()>;
}

/// Its methods block.
pub trait DataFile: Send + Sync {
    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> Result<()>;

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> Result<()>;
}

pub struct OpenedFile {
    pub file: Box<dyn DataFile>,
    pub length: u64,
    pub modified: Option<SystemTime>,
}

/// In this data folder.
pub struct DiskFiles(pub PathBuf);

struct DiskFile {
    file: File,
    path: PathBuf,
}

impl DiskFiles {
    fn attempt<T>(&self, name: &str, work: impl FnOnce(PathBuf) -> io::Result<T>) -> Result<T> {
        work(self.path(name)).map_err(|cause| Error::of_own_file(&self.path(name), &cause))
    }

    fn if_present<T>(&self, name: &str, work: impl FnOnce(PathBuf) -> io::Result<T>) -> Result<Option<T>> {
        self.attempt(name, |path| match work(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some),
        })
    }
}

impl DataFiles for DiskFiles {
    fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    fn exists(&self, name: &str) -> Result<bool> {
        Ok(self.path(name).exists())
    }

    fn open(&self, name: &str) -> Result<Option<OpenedFile>> {
        self.if_present(name, |path| {
            let file = File::open(&path)?;
            let found = file.metadata()?;
            Ok(OpenedFile {
                file: Box::new(DiskFile { file, path }),
                length: found.len(),
                modified: found.modified().ok(),
            })
        })
    }

    fn open_for_writing(&self, name: &str, _: Option<Uuid>) -> Result<Box<dyn DataFile>> {
        self.attempt(name, |path| {
            let file = platform::private_file().read(true).write(true).create(true).truncate(false).open(&path)?;
            platform::allow_holes(&file);
            Ok(Box::new(DiskFile { file, path }) as _)
        })
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.if_present(name, std::fs::read)
    }

    fn replace(&self, name: &str, content: &[u8]) -> Result<()> {
        self.attempt(name, |path| {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            disk::replace_file(&path, content)
        })
    }

    fn sync(&self, names: &[String]) -> Result<()> {
        for name in names {
            self.if_present(name, |path| platform::sync_file_at(&path))?;
        }
        let folder = names.first().and_then(|name| name.rsplit_once('/'));
        folder.map_or(Ok(()), |(folder, _)| self.attempt(folder, |path| disk::sync_folder(&path)))
    }

    fn remove(&self, names: &[String]) -> Result<()> {
        let outcomes = names.iter().map(|name| self.if_present(name, std::fs::remove_file).map(drop));
        // One failure does not spare the others.
        outcomes.fold(Ok(()), Result::and)
    }

    fn remove_later(&self, name: String) {
        drop(self.remove(&[name]));
    }

    fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        let entries = self.if_present(folder, |path| path.read_dir()?.collect::<io::Result<Vec<_>>>())?;
        let files = entries.into_iter().flatten().filter(|entry| entry.path().is_file());
        Ok(files.map(|entry| format!("{folder}/{}", entry.file_name().to_string_lossy())).collect())
    }

    fn check_space(&self, folder: &str, bytes: u64) -> Result<()> {
        disk::check_space(&self.path(folder), bytes)
    }
}

impl DataFile for DiskFile {
    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        self.file.read_exact_at(bytes, offset).map_err(|cause| Error::of_own_file(&self.path, &cause))
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_all_at(bytes, offset).map_err(|cause| Error::of_own_file(&self.path, &cause))
    }
}
