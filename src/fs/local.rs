//! This machine's files.

use std::ffi::OsStr;
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use rustix::fs::{AtFlags, CWD, Dir, Gid, Mode, OFlags, RenameFlags, Stat, Uid};
use rustix::io::Errno;
use sha2::{Digest as _, Sha256};
use typed_path::{UnixPath, UnixPathBuf};

use super::blocks::{BlockSums, FoundBlock, SharedRange};
use super::sandbox::{Sandbox, open_folder};
use super::shared_reads::SharedReader;
use super::{Access, AttributeCopy, Attributes, Closed, Digest, FileKind, Filesystem, Meta, OpenFile};
use crate::error::{Error, Result, fail};
use crate::i18n::{Message, msg};
use crate::platform::{native_path, unix_path};
use crate::sync::blocking;

const CHUNK: usize = 1 << 20;

/// With a fence, for an agent.
pub struct Local(pub Option<Arc<Sandbox>>);

/// A name in a folder that is held open, so that no link put on the way afterwards can redirect its use.
struct Entry<'a> {
    folder: OwnedFd,
    name: &'a OsStr,
    path: &'a Path,
    sandbox: Option<&'a Sandbox>,
}

enum Fault {
    System(io::Error),
    Refused(Error),
}

struct LocalFile {
    file: Arc<File>,
    path: PathBuf,
    shared: Option<SharedReader>,
}

fn explain(path: &Path, cause: &io::Error) -> Error {
    let side = msg!("side-local");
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

#[allow(clippy::unnecessary_cast, reason = "these types differ between systems")]
fn meta_of_entry(found: &Stat) -> Meta {
    Meta {
        kind: FileKind::of_mode(found.st_mode as u32),
        size: found.st_size as u64,
        mode: found.st_mode as u32 & 0o7777,
        modified: (found.st_mtime as i64).clamp(0, u32::MAX.into()) as u32,
        nanoseconds: found.st_mtime_nsec as u32,
        owner: Some((found.st_uid, found.st_gid)),
    }
}

impl<E: Into<io::Error>> From<E> for Fault {
    fn from(cause: E) -> Self {
        Self::System(cause.into())
    }
}

impl<'a> Entry<'a> {
    fn find(sandbox: Option<&'a Sandbox>, path: &'a Path) -> Result<Self, Fault> {
        let (way, name) = path.parent().zip(path.file_name()).unwrap_or((path, ".".as_ref()));
        let folder = match sandbox {
            Some(sandbox) => sandbox.parent(path).map_err(Fault::Refused)??,
            None => open_folder(CWD, way.as_os_str(), OFlags::empty())?,
        };
        Ok(Self { folder, name, path, sandbox })
    }

    /// A file that was swapped for a link or a FIFO is neither followed nor waited for.
    fn open_as(&self, flags: OFlags, mode: u32) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.folder, self.name, flags, Mode::from_raw_mode(mode as _))?.into())
    }

    fn open(&self, access: Access) -> Result<File, Fault> {
        let file = match access {
            Access::Read => self.open_as(OFlags::RDONLY, 0)?,
            Access::Create { mode } => return Ok(self.open_as(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, mode)?),
            Access::Continue => self.open_as(OFlags::WRONLY, 0)?,
            Access::Overwrite { mode } => {
                self.check_expendable()?;
                return Ok(self.open_as(OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC, mode)?);
            }
        };
        self.sandbox.map_or(Ok(()), |sandbox| sandbox.check_content(self.path, &file)).map_err(Fault::Refused)?;
        Ok(file)
    }

    fn check_expendable(&self) -> Result<(), Fault> {
        match self.sandbox.map(|_| self.open(Access::Read)) {
            Some(Err(refused @ Fault::Refused(_))) => Err(refused),
            _ => Ok(()),
        }
    }

    fn rename_to(&self, to: &Entry, replace: bool) -> Result<(), Fault> {
        if !replace {
            match rustix::fs::renameat_with(&self.folder, self.name, &to.folder, to.name, RenameFlags::NOREPLACE) {
                Ok(()) => return Ok(()),
                Err(_) if rustix::fs::statat(&to.folder, to.name, AtFlags::SYMLINK_NOFOLLOW).is_ok() => {
                    return Err(ErrorKind::AlreadyExists.into());
                }
                // Network filesystems lack the flag.
                Err(_) => {}
            }
        }
        to.check_expendable()?;
        Ok(rustix::fs::renameat(&self.folder, self.name, &to.folder, to.name)?)
    }

    fn children(&self) -> Result<Vec<(UnixPathBuf, Meta)>, Fault> {
        let folder = self.open_as(OFlags::RDONLY | OFlags::DIRECTORY, 0)?;
        let mut entries = Vec::new();
        for entry in Dir::read_from(&folder)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            match rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
                _ if name == "." || name == ".." => {}
                Err(Errno::NOENT) => {}
                found => entries.push((unix_path(name.as_ref()), meta_of_entry(&found?))),
            }
        }
        entries.sort_unstable_by(|left, right| left.0.as_bytes().cmp(right.0.as_bytes()));
        Ok(entries)
    }
}

impl Local {
    async fn with<T: Send + 'static>(
        &self,
        path: &UnixPath,
        work: impl FnOnce(Entry) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        let sandbox = self.0.clone();
        let path = native_path(path).to_owned();
        blocking(move || {
            Entry::find(sandbox.as_deref(), &path).and_then(work).map_err(|fault| match fault {
                Fault::System(cause) => explain(&path, &cause),
                Fault::Refused(error) => error,
            })
        })
        .await
    }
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

#[cfg(target_os = "linux")]
fn copy_extended_attributes(from: &File, to: &File) -> AttributeCopy {
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};
    const LARGEST_ATTRIBUTE: usize = 64 << 10;
    // `to` may have one from its folder.
    _ = fremovexattr(to, "system.posix_acl_access");
    let mut names = vec![0; LARGEST_ATTRIBUTE];
    let mut value = vec![0; LARGEST_ATTRIBUTE];
    let copy = |name: &[u8]| {
        let length = fgetxattr(from, name, &mut value[..])?;
        fsetxattr(to, name, &value[..length], XattrFlags::empty())
    };
    let copied = match flistxattr(from, &mut names[..]) {
        Ok(length) => names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()).try_for_each(copy),
        Err(Errno::OPNOTSUPP) => Ok(()),
        Err(cause) => Err(cause),
    };
    if copied.is_ok() { AttributeCopy::Done } else { AttributeCopy::Failed }
}

#[cfg(not(target_os = "linux"))]
fn copy_extended_attributes(_from: &File, _to: &File) -> AttributeCopy {
    AttributeCopy::Unknown
}

fn digest(mut file: &File) -> io::Result<Digest> {
    let mut hash = Sha256::new();
    let mut block = vec![0; 64 << 10];
    loop {
        match file.read(&mut block)? {
            0 => return Ok(hash.finalize().into()),
            length => hash.update(&block[..length]),
        }
    }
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

    fn is_local(&self) -> bool {
        true
    }

    fn machine(&self) -> String {
        String::new()
    }

    fn home(&self) -> UnixPathBuf {
        unix_path(&crate::config::files::home())
    }

    fn chunk(&self) -> usize {
        CHUNK
    }

    /// A small file is open only while a thread works on it.
    fn most_open_files(&self) -> usize {
        usize::MAX
    }

    async fn stat(&self, path: &UnixPath, follow_link: bool) -> Result<Option<Meta>> {
        at(native_path(path), move |path| match if follow_link { path.metadata() } else { path.symlink_metadata() } {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            found => Ok(Some(meta(&found?))),
        })
        .await
    }

    async fn real_path(&self, path: &UnixPath) -> Result<UnixPathBuf> {
        at(native_path(path), |path| Ok(unix_path(&path.canonicalize()?))).await
    }

    async fn list(&self, path: &UnixPath) -> Result<Vec<(UnixPathBuf, Meta)>> {
        // A glob may lead through links.
        let real = match self.0.clone().map(|sandbox| (sandbox, native_path(path).to_owned())) {
            Some((sandbox, path)) => unix_path(&blocking(move || sandbox.admit(&path)).await?),
            None => self.real_path(path).await?,
        };
        self.with(&real, |entry| entry.children()).await
    }

    async fn read_link(&self, path: &UnixPath) -> Result<UnixPathBuf> {
        let read = self.with(path, |entry| Ok(rustix::fs::readlinkat(&entry.folder, entry.name, Vec::new())?));
        Ok(read.await?.into_bytes().into())
    }

    async fn make_link(&self, path: &UnixPath, target: &UnixPath) -> Result<()> {
        let target = native_path(target).to_owned();
        self.with(path, move |entry| Ok(rustix::fs::symlinkat(target, &entry.folder, entry.name)?)).await
    }

    async fn own_link(&self, path: &UnixPath, (user, group): (u32, u32)) -> Result<()> {
        let user = Some(Uid::from_raw(user));
        let group = Some(Gid::from_raw(group));
        self.with(path, move |it| Ok(rustix::fs::chownat(&it.folder, it.name, user, group, AtFlags::SYMLINK_NOFOLLOW)?))
            .await
    }

    async fn hard_links(&self, path: &UnixPath) -> Option<u64> {
        at(native_path(path), |path| Ok(path.metadata()?.nlink())).await.ok()
    }

    async fn copy_extended_attributes(&self, from: &UnixPath, to: &UnixPath) -> Result<AttributeCopy> {
        let from = native_path(from).to_owned();
        self.with(to, move |to| {
            Ok(copy_extended_attributes(&Entry::find(to.sandbox, &from)?.open(Access::Read)?, &to.open(Access::Read)?))
        })
        .await
    }

    async fn make_folder(&self, path: &UnixPath, mode: u32) -> Result<()> {
        let mode = Mode::from_raw_mode(mode as _);
        self.with(path, move |entry| Ok(rustix::fs::mkdirat(&entry.folder, entry.name, mode)?)).await
    }

    async fn remove(&self, path: &UnixPath, kind: FileKind) -> Result<()> {
        let flags = if kind == FileKind::Folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        self.with(path, move |entry| {
            entry.check_expendable()?;
            Ok(rustix::fs::unlinkat(&entry.folder, entry.name, flags)?)
        })
        .await
    }

    async fn rename(&self, from: &UnixPath, to: &UnixPath, replace: bool) -> Result<bool> {
        let from = native_path(from).to_owned();
        self.with(to, move |to| Entry::find(to.sandbox, &from)?.rename_to(&to, replace)).await.map(|()| true)
    }

    async fn set(&self, path: &UnixPath, attributes: Attributes) -> Result<()> {
        self.with(path, move |entry| {
            let file = entry.open(Access::Read)?;
            Ok(set_owner(&file, attributes).and_then(|()| set_mode_and_time(&file, attributes))?)
        })
        .await
    }

    async fn open(&self, path: &UnixPath, access: Access, _size: u64) -> Result<Box<dyn OpenFile>> {
        let open = move |entry: Entry| {
            let file = entry.open(access)?;
            let shared = if matches!(access, Access::Read) { SharedReader::of(&file.metadata()?) } else { None };
            Ok(LocalFile { file: Arc::new(file), path: entry.path.to_owned(), shared })
        };
        Ok(Box::new(self.with(path, open).await?))
    }

    async fn get(&self, path: &UnixPath, length: usize) -> Result<(Bytes, Option<Meta>)> {
        self.with(path, move |entry| {
            let file = entry.open(Access::Read)?;
            let mut bytes = Vec::with_capacity(length);
            (&file).take(length as u64).read_to_end(&mut bytes)?;
            Ok((bytes.into(), Some(meta(&file.metadata()?))))
        })
        .await
    }

    async fn put(&self, path: &UnixPath, bytes: Bytes, attributes: Attributes) -> Result<Closed> {
        self.with(path, move |entry| {
            let file = entry.open(Access::Create { mode: attributes.mode.unwrap_or(0o666) & 0o777 })?;
            file.write_all_at(&bytes, 0)?;
            Ok(close(&file, attributes)?)
        })
        .await
    }

    async fn digest(&self, path: &UnixPath) -> Result<Option<Digest>> {
        self.with(path, |entry| {
            let file = entry.open(Access::Read)?;
            Ok(Some(match SharedReader::of(&file.metadata()?) {
                Some(shared) => shared.digest(|| digest(&file))?,
                None => digest(&file)?,
            }))
        })
        .await
    }

    async fn find_blocks(&self, path: &UnixPath, sums: BlockSums) -> Result<Vec<FoundBlock>> {
        self.with(path, move |entry| Ok(sums.find_in(entry.open(Access::Read)?)?)).await
    }

    async fn copy_range(&self, old: &UnixPath, new: &UnixPath, range: SharedRange) -> Result<()> {
        let old = native_path(old).to_owned();
        self.with(new, move |new| {
            let mut old = Entry::find(new.sandbox, &old)?.open(Access::Read)?;
            let mut new = new.open(Access::Continue)?;
            old.seek(SeekFrom::Start(range.old_offset))?;
            new.seek(SeekFrom::Start(range.new_offset))?;
            Ok(io::copy(&mut old.take(range.length), &mut new).map(drop)?)
        })
        .await
    }
}

#[async_trait]
impl OpenFile for LocalFile {
    async fn read_at(&self, offset: u64, length: usize) -> Result<Bytes> {
        if let Some(bytes) = self.shared.as_ref().and_then(|shared| shared.kept(offset, length)) {
            return Ok(bytes);
        }
        let file = self.file.clone();
        let mut bytes = Vec::with_capacity(length);
        let read = at(&self.path, move |_| {
            while bytes.len() < length {
                let position = offset + bytes.len() as u64;
                if rustix::io::pread(&file, rustix::buffer::spare_capacity(&mut bytes), position)? == 0 {
                    break;
                }
            }
            bytes.truncate(length);
            Ok(Bytes::from(bytes))
        });
        let bytes = read.await?;
        if let Some(shared) = &self.shared {
            shared.keep(offset, &bytes);
        }
        Ok(bytes)
    }

    async fn write_at(&self, offset: u64, bytes: Bytes) -> Result<()> {
        let file = self.file.clone();
        at(&self.path, move |_| file.write_all_at(&bytes, offset)).await
    }

    async fn sync(&self) -> Result<()> {
        let file = self.file.clone();
        at(&self.path, move |_| file.sync_data()).await
    }

    async fn close(self: Box<Self>, attributes: Attributes) -> Result<Closed> {
        let file = self.file.clone();
        at(&self.path, move |_| close(&file, attributes)).await
    }
}
