//! Writing the whole data folder as one compressed tar file, while jobs run. It needs `sync::on_own_thread`.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::Path;
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::app::App;
use crate::error::{Error, Result, fail};
use crate::model::now;
use crate::platform;
use crate::store::{BackupPart, Found, Store, StoreBackup};
use crate::sync::wait;

pub const FORMAT: u32 = 1;
/// The first entry, and the last.
pub const MANIFEST: &str = "convoi-backup.json";
pub const END: &str = "end.json";
/// The folders that hold the store's parts; whole files; and the parts of files with holes, under their offset.
pub const STORE: &str = "store";
/// In place of `STORE`, from a database.
pub const RECORDS: &str = "records";
pub const FILES: &str = "files";
pub const EXTENTS: &str = "extents";
/// These are in a backup in another form, or mean nothing outside the running daemon.
const LEFT_OUT: [&str; 11] = [
    "bin",
    "node-name",
    "audit.jsonl",
    "queue.retired",
    "queue.witness",
    "config-path",
    "daemon.sock",
    "daemon.lock",
    "start.lock",
    "lost+found",
    "snapshots/objects/drafts",
];

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub version: String,
    pub taken_at: Timestamp,
    #[serde(default)]
    pub is_final: bool,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// Of the tar file, between the manifest and the end.
    pub entries: u64,
    pub files: u64,
}

struct Packer<'a, W: Write> {
    store: &'a dyn Store,
    data: &'a Path,
    tar: tar::Builder<GzEncoder<W>>,
    began: SystemTime,
    last_number: u64,
    contents: Contents,
}

impl<W: Write> Packer<'_, W> {
    /// `content` must have exactly `length` bytes, however its file grows meanwhile.
    fn append(&mut self, name: &Path, length: u64, content: impl Read) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(length);
        header.set_mode(0o600);
        header.set_mtime(now().as_second() as u64);
        let mut content = content.take(length);
        self.tar.append_data(&mut header, name, &mut content).map_err(|cause| Error::of_own_file(name, &cause))?;
        self.contents.entries += 1;
        if content.limit() > 0 { Err(fail!("source_changed-backup", path = name)) } else { Ok(()) }
    }

    fn append_json(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        let bytes = serde_json::to_vec(value).map_err(Error::internal)?;
        self.append(name.as_ref(), bytes.len() as u64, &bytes[..])
    }

    /// Whether it belongs to a job or a snapshot that came after the backup began.
    fn is_later(&self, relative: &Path, modified: SystemTime) -> Result<bool> {
        let folder = relative.parent().unwrap_or(relative);
        if modified < self.began || folder != "output" {
            return Ok(modified > self.began && folder == "snapshots");
        }
        let id = relative.file_prefix().and_then(|name| Uuid::parse_str(name.to_str()?).ok());
        let found = id.map_or(Ok(None), |id| wait(self.store.if_kept(id)))?;
        Ok(matches!(found, Some(Found::Job(job)) if job.number > self.last_number))
    }

    fn append_file(&mut self, relative: &Path) -> Result<()> {
        let path = self.data.join(relative);
        let failed = |cause| Error::of_own_file(&path, &cause);
        let mut file = match File::open(&path) {
            // Such as the journal of a transfer that has just ended.
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
            opened => opened.map_err(failed)?,
        };
        let found = file.metadata().map_err(failed)?;
        if self.is_later(relative, found.modified().map_err(failed)?)? {
            return Ok(());
        }
        self.contents.files += 1;
        // Output that went past its limit has a hole, which can be far larger than the disk.
        let has_holes = relative.starts_with("output") && platform::allocated_bytes(&found) < found.len();
        if !has_holes {
            return self.append(&Path::new(FILES).join(relative), found.len(), file);
        }
        for extent in platform::data_extents(&file, found.len()).map_err(failed)? {
            file.seek(io::SeekFrom::Start(extent.start)).map_err(failed)?;
            let name = Path::new(EXTENTS).join(extent.start.to_string()).join(relative);
            self.append(&name, extent.end - extent.start, &file)?;
        }
        Ok(())
    }

    fn append_folder(&mut self, relative: &Path) -> Result<()> {
        let folder = self.data.join(relative);
        let failed = |cause| Error::of_own_file(&folder, &cause);
        for entry in folder.read_dir().map_err(failed)? {
            let inner = relative.join(entry.map_err(failed)?.file_name());
            // The operator may have put a folder on another disk, behind a link.
            let path = self.data.join(&inner);
            if LEFT_OUT.iter().any(|name| inner == Path::new(name))
                || (relative == Path::new("queue") && inner != Path::new("queue/specs"))
            {
                continue;
            } else if path.is_dir() {
                self.append_folder(&inner)?;
            } else if path.is_file() {
                self.append_file(&inner)?;
            }
        }
        Ok(())
    }
}

pub fn write_while_running(app: &App, out: impl Write) -> Result<Contents> {
    // So that no file which the store's copy points at is removed before it has been copied.
    let _jobs_kept = wait(app.retention.in_use.read());
    let _snapshots_kept = wait(app.snapshot_store.in_use.read());
    write(&*app.store, app.store.cluster().is_none().then_some(&app.paths.data), false, out)
}

/// `data` is the folder that has the store's files, unless a database has them.
pub fn write(store: &dyn Store, data: Option<&Path>, is_final: bool, out: impl Write) -> Result<Contents> {
    let StoreBackup { parts, audit, last_number } = wait(store.start_backup())?;
    let tar = tar::Builder::new(GzEncoder::new(out, Compression::fast()));
    let mut packer = Packer {
        store,
        data: data.unwrap_or("".as_ref()),
        tar,
        began: SystemTime::now(),
        last_number,
        contents: Contents::default(),
    };
    let manifest = Manifest { format: FORMAT, version: env!("CARGO_PKG_VERSION").into(), taken_at: now(), is_final };
    packer.append_json(MANIFEST, &manifest)?;
    packer.contents = Contents::default();
    for (number, part) in parts.enumerate() {
        let (name, bytes) = match part? {
            BackupPart::Sled(bytes) => (format!("{STORE}/{number}"), bytes),
            BackupPart::Records(bytes) => (format!("{RECORDS}/{number}"), bytes),
            BackupPart::File { name, offset, bytes } => {
                packer.contents.files += u64::from(offset == 0);
                (format!("{EXTENTS}/{offset}/{name}"), bytes)
            }
        };
        packer.append(name.as_ref(), bytes.len() as u64, &bytes[..])?;
    }
    if let Some(audit) = audit {
        packer.append(&Path::new(FILES).join("audit.jsonl"), audit.limit(), audit)?;
        packer.contents.files += 1;
    }
    if data.is_some() {
        packer.append_folder("".as_ref())?;
    }
    let contents = std::mem::take(&mut packer.contents);
    packer.append_json(END, &contents)?;
    packer.tar.into_inner().and_then(GzEncoder::finish).map_err(Error::internal)?;
    Ok(contents)
}
