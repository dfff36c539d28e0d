//! This machine's files.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use sha2::{Digest as _, Sha256};
use typed_path::{UnixPath, UnixPathBuf};

use super::blocks::{BlockSums, FoundBlock, SharedRange};
use super::sandbox::Sandbox;
use super::shared_reads::SharedReader;
use super::{Access, AttributeCopy, Attributes, Closed, Digest, FileKind, Filesystem, Meta, OpenFile};
use crate::error::{Error, Result, fail};
use crate::i18n::{Message, msg};
use crate::platform::{self, AtOffset, FolderEntry, Status, native_path, unix_path};
use crate::sync::blocking;

const CHUNK: usize = 1 << 20;

/// With a fence, for an agent.
pub struct Local(pub Option<Arc<Sandbox>>);

/// A file that the fence has let through.
struct Entry<'a> {
    held: FolderEntry,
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

fn meta(found: Status) -> Meta {
    Meta {
        kind: FileKind::of_mode(found.mode),
        size: found.size,
        mode: found.mode & 0o7777,
        modified: found.modified.clamp(0, u32::MAX.into()) as u32,
        nanoseconds: found.nanoseconds,
        owner: found.owner,
    }
}

fn meta_of(path: &Path, file: &File) -> io::Result<Meta> {
    Ok(meta(platform::status(path, &file.metadata()?)))
}

impl<E: Into<io::Error>> From<E> for Fault {
    fn from(cause: E) -> Self {
        Self::System(cause.into())
    }
}

impl<'a> Entry<'a> {
    fn find(sandbox: Option<&'a Sandbox>, path: &'a Path) -> Result<Self, Fault> {
        let held = match sandbox {
            Some(sandbox) => sandbox.find(path).map_err(Fault::Refused)??,
            None => FolderEntry::find(path)?,
        };
        Ok(Self { held, path, sandbox })
    }

    fn checked(&self, file: File) -> Result<File, Fault> {
        self.sandbox.map_or(Ok(()), |sandbox| sandbox.check_content(self.path, &file)).map_err(Fault::Refused)?;
        Ok(file)
    }

    fn open(&self, access: Access) -> Result<File, Fault> {
        match access {
            Access::Read => self.checked(self.held.open_to_read()?),
            Access::Create { mode } => Ok(self.held.create_new(mode)?),
            Access::Continue => self.checked(self.held.open_to_write()?),
            Access::Overwrite { mode } => {
                self.check_expendable()?;
                Ok(self.held.create_or_empty(mode)?)
            }
        }
    }

    fn check_expendable(&self) -> Result<(), Fault> {
        match self.sandbox.map(|_| self.open(Access::Read)) {
            Some(Err(refused @ Fault::Refused(_))) => Err(refused),
            _ => Ok(()),
        }
    }

    fn rename_to(&self, to: &Entry, replace: bool) -> Result<(), Fault> {
        if !replace {
            return Ok(self.held.rename_to_free_name(&to.held)?);
        }
        to.check_expendable()?;
        Ok(self.held.rename_over(&to.held)?)
    }

    fn children(&self) -> Result<Vec<(UnixPathBuf, Meta)>, Fault> {
        let children = self.held.children()?.into_iter();
        let mut entries: Vec<_> = children.map(|(name, found)| (unix_path(name.as_ref()), meta(found))).collect();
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
        self.check_names(path)?;
        let sandbox = self.0.clone();
        let path = native_path(path).into_owned();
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
    attributes.mode.map_or(Ok(()), |mode| platform::set_mode(file, mode))
}

fn set_owner(file: &File, attributes: Attributes) -> io::Result<()> {
    attributes.owner.map_or(Ok(()), |owner| platform::set_owner(file, owner))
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

fn close(path: &Path, file: &File, attributes: Attributes) -> io::Result<Closed> {
    // The caller sees the owner that the file ended with.
    drop(set_owner(file, attributes));
    Ok(Closed { kept_attributes: set_mode_and_time(file, attributes).is_ok(), meta: meta_of(path, file)? })
}

#[async_trait]
impl Filesystem for Local {
    fn side(&self) -> Message {
        msg!("side-local")
    }

    fn is_local(&self) -> bool {
        true
    }

    fn has_modes(&self) -> bool {
        platform::HAS_MODES
    }

    fn ignores_case(&self) -> bool {
        platform::IGNORES_CASE
    }

    fn check_names(&self, path: &UnixPath) -> Result<()> {
        match platform::impossible_name(path) {
            Some(name) => Err(fail!("file_error-name", path = path, name = UnixPath::new(name))),
            None => Ok(()),
        }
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
        at(&native_path(path), move |path| match if follow_link { path.metadata() } else { path.symlink_metadata() } {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            found => Ok(Some(meta(platform::status(path, &found?)))),
        })
        .await
    }

    async fn real_path(&self, path: &UnixPath) -> Result<UnixPathBuf> {
        at(&native_path(path), |path| Ok(unix_path(&platform::real_path(path)?))).await
    }

    async fn list(&self, path: &UnixPath) -> Result<Vec<(UnixPathBuf, Meta)>> {
        // A glob may lead through links.
        let real = match self.0.clone().map(|sandbox| (sandbox, native_path(path).into_owned())) {
            Some((sandbox, path)) => unix_path(&blocking(move || sandbox.admit(&path)).await?),
            None => self.real_path(path).await?,
        };
        self.with(&real, |entry| entry.children()).await
    }

    async fn read_link(&self, path: &UnixPath) -> Result<UnixPathBuf> {
        self.with(path, |entry| Ok(unix_path(&entry.held.read_link()?))).await
    }

    async fn make_link(&self, path: &UnixPath, target: &UnixPath) -> Result<()> {
        self.check_names(target)?;
        let target = native_path(target).into_owned();
        self.with(path, move |entry| Ok(entry.held.make_link(&target)?)).await
    }

    async fn own_link(&self, path: &UnixPath, owner: (u32, u32)) -> Result<()> {
        self.with(path, move |entry| Ok(entry.held.set_link_owner(owner)?)).await
    }

    async fn hard_links(&self, path: &UnixPath) -> Option<u64> {
        at(&native_path(path), platform::hard_links).await.ok()
    }

    async fn copy_extended_attributes(&self, from: &UnixPath, to: &UnixPath) -> Result<AttributeCopy> {
        let from = native_path(from).into_owned();
        self.with(to, move |to| {
            let from = Entry::find(to.sandbox, &from)?.open(Access::Read)?;
            Ok(match platform::copy_extended_attributes(&from, &to.open(Access::Read)?) {
                Some(Ok(())) => AttributeCopy::Done,
                Some(Err(_)) => AttributeCopy::Failed,
                None => AttributeCopy::Unknown,
            })
        })
        .await
    }

    async fn make_folder(&self, path: &UnixPath, mode: u32) -> Result<()> {
        self.with(path, move |entry| Ok(entry.held.make_folder(mode)?)).await
    }

    async fn remove(&self, path: &UnixPath, kind: FileKind) -> Result<()> {
        self.with(path, move |entry| {
            entry.check_expendable()?;
            Ok(if kind == FileKind::Folder { entry.held.remove_folder() } else { entry.held.remove_file() }?)
        })
        .await
    }

    async fn rename(&self, from: &UnixPath, to: &UnixPath, replace: bool) -> Result<bool> {
        let from = native_path(from).into_owned();
        self.with(to, move |to| Entry::find(to.sandbox, &from)?.rename_to(&to, replace)).await.map(|()| true)
    }

    async fn set(&self, path: &UnixPath, attributes: Attributes) -> Result<()> {
        self.with(path, move |entry| {
            let file = entry.checked(entry.held.open_to_set_attributes()?)?;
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
            Ok((bytes.into(), Some(meta_of(entry.path, &file)?)))
        })
        .await
    }

    async fn put(&self, path: &UnixPath, bytes: Bytes, attributes: Attributes) -> Result<Closed> {
        self.with(path, move |entry| {
            let file = entry.open(Access::Create { mode: attributes.mode.unwrap_or(0o666) & 0o777 })?;
            file.write_all_at(&bytes, 0)?;
            Ok(close(entry.path, &file, attributes)?)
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
        let old = native_path(old).into_owned();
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
        let bytes = Bytes::from(at(&self.path, move |_| platform::read_up_to(&file, offset, length)).await?);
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
        at(&self.path, move |path| platform::sync_open_file(&file, path)).await
    }

    async fn close(self: Box<Self>, attributes: Attributes) -> Result<Closed> {
        let file = self.file.clone();
        at(&self.path, move |path| close(path, &file, attributes)).await
    }
}
