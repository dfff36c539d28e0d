//! This machine's files.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use rustix::fs::{CWD, OFlags, RenameFlags};
use sha2::{Digest as _, Sha256};

use super::{Access, Attributes, Closed, Digest, FileKind, Filesystem, Meta, OpenFile};
use crate::error::{Error, Result, fail};
use crate::i18n::{Message, msg};
use crate::sync::blocking;

const CHUNK: usize = 1 << 20;

pub struct Local;

struct LocalFile {
    file: Arc<File>,
    path: PathBuf,
}

fn explain(path: &Path, cause: &io::Error) -> Error {
    let side = Local.side();
    match cause.kind() {
        ErrorKind::NotFound => fail!("not_found", side = side, path = path),
        ErrorKind::PermissionDenied => fail!("permission_denied", side = side, path = path),
        ErrorKind::ReadOnlyFilesystem => fail!("permission_denied-read_only", side = side, path = path),
        ErrorKind::AlreadyExists => fail!("exists", side = side, path = path),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => fail!("disk_full", side = side, path = path),
        _ => fail!("file_error", side = side, path = path, cause = cause),
    }
}

async fn at<T: Send + 'static>(path: &Path, work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static) -> Result<T> {
    let path = path.to_owned();
    blocking(move || work(&path).map_err(|cause| explain(&path, &cause))).await
}

fn meta(found: &Metadata) -> Meta {
    Meta {
        kind: FileKind::of_mode(found.mode()),
        size: found.len(),
        mode: found.mode() & 0o7777,
        modified: found.mtime().clamp(0, u32::MAX.into()) as u32,
        nanoseconds: found.mtime_nsec() as u32,
        owner: Some((found.uid(), found.gid())),
    }
}

/// A file that was swapped for a link or a FIFO is neither followed nor waited for.
fn open(path: &Path, access: Access) -> io::Result<File> {
    let mut options = File::options();
    match access {
        Access::Read => options.read(true),
        Access::Create { mode } => options.write(true).create_new(true).mode(mode),
        Access::Continue => options.write(true),
    };
    options.custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32).open(path)
}

fn set_mode_and_time(file: &File, attributes: Attributes) -> io::Result<()> {
    attributes
        .modified
        .map_or(Ok(()), |seconds| file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds.into())))?;
    attributes.mode.map_or(Ok(()), |mode| file.set_permissions(Permissions::from_mode(mode)))
}

fn set_owner(file: &File, attributes: Attributes) -> io::Result<()> {
    attributes.owner.map_or(Ok(()), |(user, group)| std::os::unix::fs::fchown(file, Some(user), Some(group)))
}

fn close(file: &File, attributes: Attributes) -> io::Result<Closed> {
    // The caller sees the owner that the file ended with.
    drop(set_owner(file, attributes));
    Ok(Closed { kept_attributes: set_mode_and_time(file, attributes).is_ok(), meta: meta(&file.metadata()?) })
}

#[async_trait]
impl Filesystem for Local {
    fn side(&self) -> Message {
        msg!("side-local")
    }

    fn home(&self) -> PathBuf {
        crate::config::files::home()
    }

    fn chunk(&self) -> usize {
        CHUNK
    }

    /// A small file is open only while a thread works on it.
    fn most_open_files(&self) -> usize {
        usize::MAX
    }

    async fn stat(&self, path: &Path, follow_link: bool) -> Result<Option<Meta>> {
        at(path, move |path| match if follow_link { path.metadata() } else { path.symlink_metadata() } {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            found => Ok(Some(meta(&found?))),
        })
        .await
    }

    async fn real_path(&self, path: &Path) -> Result<PathBuf> {
        at(path, Path::canonicalize).await
    }

    async fn list(&self, path: &Path) -> Result<Vec<(OsString, Meta)>> {
        at(path, |path| {
            let mut entries = Vec::new();
            for entry in path.read_dir()? {
                let entry = entry?;
                match entry.metadata() {
                    Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                    found => entries.push((entry.file_name(), meta(&found?))),
                }
            }
            entries.sort_unstable_by(|left, right| left.0.cmp(&right.0));
            Ok(entries)
        })
        .await
    }

    async fn read_link(&self, path: &Path) -> Result<PathBuf> {
        at(path, Path::read_link).await
    }

    async fn make_link(&self, path: &Path, target: &Path) -> Result<()> {
        let target = target.to_owned();
        at(path, move |path| std::os::unix::fs::symlink(target, path)).await
    }

    async fn make_folder(&self, path: &Path, mode: u32) -> Result<()> {
        at(path, move |path| fs::DirBuilder::new().mode(mode).create(path)).await
    }

    async fn remove(&self, path: &Path, kind: FileKind) -> Result<()> {
        at(path, move |path| if kind == FileKind::Folder { fs::remove_dir(path) } else { fs::remove_file(path) }).await
    }

    async fn rename(&self, from: &Path, to: &Path, replace: bool) -> Result<bool> {
        let from = from.to_owned();
        at(to, move |to| {
            if !replace {
                match rustix::fs::renameat_with(CWD, &from, CWD, to, RenameFlags::NOREPLACE) {
                    Ok(()) => return Ok(true),
                    Err(_) if to.symlink_metadata().is_ok() => return Err(ErrorKind::AlreadyExists.into()),
                    // Network filesystems lack the flag.
                    Err(_) => {}
                }
            }
            fs::rename(from, to).map(|()| true)
        })
        .await
    }

    async fn set(&self, path: &Path, attributes: Attributes) -> Result<()> {
        at(path, move |path| {
            let file = open(path, Access::Read)?;
            set_owner(&file, attributes).and_then(|()| set_mode_and_time(&file, attributes))
        })
        .await
    }

    async fn open(&self, path: &Path, access: Access, _size: u64) -> Result<Box<dyn OpenFile>> {
        let file = at(path, move |path| open(path, access)).await?;
        Ok(Box::new(LocalFile { file: Arc::new(file), path: path.to_owned() }))
    }

    async fn get(&self, path: &Path, length: usize) -> Result<(Bytes, Meta)> {
        at(path, move |path| {
            let (file, mut bytes) = (open(path, Access::Read)?, Vec::with_capacity(length));
            (&file).take(length as u64).read_to_end(&mut bytes)?;
            Ok((bytes.into(), meta(&file.metadata()?)))
        })
        .await
    }

    async fn put(&self, path: &Path, bytes: Bytes, attributes: Attributes) -> Result<Closed> {
        at(path, move |path| {
            let file = open(path, Access::Create { mode: attributes.mode.unwrap_or(0o666) & 0o777 })?;
            file.write_all_at(&bytes, 0)?;
            close(&file, attributes)
        })
        .await
    }

    async fn digest(&self, path: &Path) -> Result<Option<Digest>> {
        at(path, |path| {
            let (mut file, mut hash, mut block) = (open(path, Access::Read)?, Sha256::new(), vec![0; 64 << 10]);
            loop {
                match file.read(&mut block)? {
                    0 => return Ok(Some(hash.finalize().into())),
                    length => hash.update(&block[..length]),
                }
            }
        })
        .await
    }
}

#[async_trait]
impl OpenFile for LocalFile {
    async fn read_at(&self, offset: u64, length: usize) -> Result<Bytes> {
        let (file, mut bytes) = (self.file.clone(), Vec::with_capacity(length));
        at(&self.path, move |_| {
            while bytes.len() < length {
                let position = offset + bytes.len() as u64;
                if rustix::io::pread(&file, rustix::buffer::spare_capacity(&mut bytes), position)? == 0 {
                    break;
                }
            }
            bytes.truncate(length);
            Ok(bytes.into())
        })
        .await
    }

    async fn write_at(&self, offset: u64, bytes: Bytes) -> Result<()> {
        let file = self.file.clone();
        at(&self.path, move |_| file.write_all_at(&bytes, offset)).await
    }

    async fn close(self: Box<Self>, attributes: Attributes) -> Result<Closed> {
        let file = self.file.clone();
        at(&self.path, move |_| close(&file, attributes)).await
    }
}
