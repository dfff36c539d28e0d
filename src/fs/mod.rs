//! One interface to files, here and on servers.
//!
//! Its paths are `UnixPath`s, as SFTP has them. `std::path::Path` is for this machine alone, and `Local` converts.

pub mod blocks;
mod helper_shell;
mod local;
mod sandbox;
mod sftp;
mod shared_reads;
mod shell_files;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use typed_path::{UnixPath, UnixPathBuf};
use unicode_normalization::UnicodeNormalization;

pub use blocks::SharedRange;
use blocks::{BlockSums, FoundBlock};
pub use local::Local;
pub use sandbox::Sandbox;
#[cfg(any(test, feature = "fuzzing"))]
pub use sftp::fuzz;

use crate::error::{Case, Code, Error, Result, fail};
use crate::exec::Sudo;
use crate::i18n::Message;
use crate::model::server::ShellChoice;
use crate::platform;
use crate::ssh::{Pool, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Folder,
    Link,
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Meta {
    pub kind: FileKind,
    pub size: u64,
    pub mode: u32,
    /// In the unsigned seconds that SFTP carries.
    pub modified: u32,
    /// Always 0 on a server.
    pub nanoseconds: u32,
    pub owner: Option<(u32, u32)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    pub mode: Option<u32>,
    pub modified: Option<u32>,
    pub owner: Option<(u32, u32)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Access {
    Read,
    /// Fails if anything has that name, even a link.
    Create {
        mode: u32,
    },
    Continue,
    /// Empties the file, or makes it with this mode.
    Overwrite {
        mode: u32,
    },
}

#[derive(Debug)]
pub struct Closed {
    pub meta: Meta,
    pub kept_attributes: bool,
}

pub type Digest = [u8; 32];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AttributeCopy {
    /// Also when there was none to copy.
    Done,
    Failed,
    /// Whether there are any cannot be told.
    Unknown,
}

/// A server's files: over SFTP, or through its shell where it has no SFTP.
///
/// `max_wait` is for each reply. A job needs none, since it has a timeout and can be cancelled.
pub async fn connect(
    pool: &Arc<Pool>,
    target: &Target,
    sudo: Option<Sudo>,
    max_wait: Option<Duration>,
) -> Result<Arc<dyn Filesystem>> {
    let no_sftp = match sftp::Remote::connect(pool, target, sudo.clone(), max_wait).await {
        Ok(files) => return Ok(Arc::new(files)),
        Err(error) if error.is(Case::SftpRefused) || error.is(Case::SftpMissing) => error,
        Err(error) => return Err(error),
    };
    if target.server.shell == ShellChoice::None {
        return Err(no_sftp);
    }
    match Box::pin(shell_files::ShellFiles::connect(pool, target, sudo, max_wait)).await {
        Ok(files) => Ok(Arc::new(files)),
        Err(error) if error.is_transient() || error.code() == Code::AuthFailed => Err(error),
        Err(error) => Err(fail!("sftp_unavailable-nor_shell", sftp = no_sftp, shell = error)),
    }
}

/// Every error names the side and the path.
#[async_trait]
pub trait Filesystem: Send + Sync {
    fn side(&self) -> Message;
    /// Where `~` and relative paths start.
    fn home(&self) -> UnixPathBuf;
    /// The most bytes in one read or write.
    fn chunk(&self) -> usize;
    fn most_open_files(&self) -> usize;
    fn is_local(&self) -> bool {
        false
    }

    /// Whether round trips are slow enough to call for deep pipelining.
    fn is_distant(&self) -> bool {
        false
    }
    /// Whether renaming a link moves the link. Some servers, such as ProFTPD, move the file that it leads to.
    fn renames_links(&self) -> bool {
        true
    }

    /// Whether opening a file is known to leave it as it is. A mailbox hands a file out once.
    fn is_safe_to_open(&self) -> bool {
        true
    }

    /// Whether a file's parts may be written in any order. Some servers stream them to a store that cannot seek.
    fn takes_any_order(&self) -> bool {
        true
    }

    /// Whether the operator wants every file written straight to its name.
    fn writes_in_place(&self) -> bool {
        false
    }

    /// Without them, the modes that it gives are only the usual ones for a new file.
    fn has_modes(&self) -> bool {
        true
    }

    /// Whether two names that are the same `without_case` stand for one file.
    fn ignores_case(&self) -> bool {
        false
    }

    /// Fails for a path that no file can have.
    fn check_names(&self, _path: &UnixPath) -> Result<()> {
        Ok(())
    }

    /// Names the machine, under whichever alias it is reached.
    fn machine(&self) -> String;

    async fn stat(&self, path: &UnixPath, follow_link: bool) -> Result<Option<Meta>>;
    async fn real_path(&self, path: &UnixPath) -> Result<UnixPathBuf>;
    /// Sorted, and each name is one plain component that comes once.
    async fn list(&self, path: &UnixPath) -> Result<Vec<(UnixPathBuf, Meta)>>;
    async fn read_link(&self, path: &UnixPath) -> Result<UnixPathBuf>;
    async fn make_link(&self, path: &UnixPath, target: &UnixPath) -> Result<()>;
    async fn own_link(&self, path: &UnixPath, owner: (u32, u32)) -> Result<()>;
    /// How many names a file has, if that can be told.
    async fn hard_links(&self, path: &UnixPath) -> Option<u64>;
    /// Gives `to` those of `from`, with its access control list and SELinux label. With a list, it takes the mode too.
    async fn copy_extended_attributes(&self, from: &UnixPath, to: &UnixPath) -> Result<AttributeCopy>;

    async fn make_folder(&self, path: &UnixPath, mode: u32) -> Result<()>;
    async fn remove(&self, path: &UnixPath, kind: FileKind) -> Result<()>;
    /// False when `to` was missing for a moment.
    async fn rename(&self, from: &UnixPath, to: &UnixPath, replace: bool) -> Result<bool>;
    async fn set(&self, path: &UnixPath, attributes: Attributes) -> Result<()>;
    /// `size` is how much will move, which decides how many channels are worth opening.
    async fn open(&self, path: &UnixPath, access: Access, size: u64) -> Result<Box<dyn OpenFile>>;
    /// One read of at most `length` bytes, and the file as it stood afterwards, unless it has gone.
    async fn get(&self, path: &UnixPath, length: usize) -> Result<(Bytes, Option<Meta>)>;
    /// Creates a file of at most one chunk.
    async fn put(&self, path: &UnixPath, bytes: Bytes, attributes: Attributes) -> Result<Closed>;
    /// SHA-256, computed where the file is, if that can be done.
    async fn digest(&self, path: &UnixPath) -> Result<Option<Digest>>;

    /// For a delta copy, on a server that can take part in one.
    async fn block_sums(&self, _path: &UnixPath, _size: u64) -> Option<BlockSums> {
        None
    }

    /// For a delta copy, on this machine.
    async fn find_blocks(&self, _path: &UnixPath, _sums: BlockSums) -> Result<Vec<FoundBlock>> {
        Ok(Vec::new())
    }

    /// For a delta copy. Whether the bytes arrived is left to its hash.
    async fn copy_range(&self, _old: &UnixPath, _new: &UnixPath, _range: SharedRange) -> Result<()> {
        Ok(())
    }

    /// For a file of Convoi's own, after a failure that may have been the connection's.
    async fn remove_leftover(&self, path: &UnixPath) -> Result<()> {
        self.remove(path, FileKind::File).await
    }

    /// Has the machine remove this file by itself if Convoi goes away, where it can.
    async fn remove_if_abandoned(&self, _path: &UnixPath) {}

    /// In order and in one round trip, where that can be done. Each has its mode. Tells which were made.
    async fn make_folders_at_once(&self, folders: &[(UnixPathBuf, u32)]) -> Vec<bool> {
        vec![false; folders.len()]
    }

    /// Says that many small requests are coming.
    async fn expect_many(&self) {}

    /// Says that a file of this size is about to be written.
    async fn expect_file(&self, _size: u64) {}
}

#[async_trait]
pub trait OpenFile: Send + Sync {
    /// Short only at the end of the file.
    async fn read_at(&self, offset: u64, length: usize) -> Result<Bytes>;
    async fn write_at(&self, offset: u64, bytes: Bytes) -> Result<()>;
    /// Brings what was written to the disk, where the server offers that.
    async fn sync(&self) -> Result<()>;
    async fn close(self: Box<Self>, attributes: Attributes) -> Result<Closed>;
    /// Touches nothing once the file is closed. Gives the file as it stood, if that is known, and whether it took the attributes.
    async fn hand_over(self: Box<Self>, attributes: Attributes) -> Result<(Option<Meta>, bool)> {
        self.close(attributes).await.map(|closed| (Some(closed.meta), closed.kept_attributes))
    }
}

impl FileKind {
    fn of_mode(mode: u32) -> Self {
        match mode & 0o170_000 {
            0o100_000 => Self::File,
            0o040_000 => Self::Folder,
            0o120_000 => Self::Link,
            _ => Self::Special,
        }
    }
}

/// macOS also takes the composed and the decomposed form of an accent as one.
pub fn without_case(name: &str) -> String {
    name.nfd().collect::<String>().to_uppercase().to_lowercase()
}

/// For a failure to write `path` as `temporary` and rename it. What `in_place` may mend says so.
pub fn suggesting_in_place(error: Error, path: &UnixPath, temporary: &UnixPath) -> Error {
    let name = String::from_utf8_lossy(temporary.file_name().unwrap_or_default());
    match error.code() {
        Code::NotFound => fail!("not_found-temporary", path = path, name = name),
        Code::FileError => fail!("file_error-temporary", cause = error),
        Code::PermissionDenied => fail!("permission_denied-temporary", cause = error),
        _ => error,
    }
}

/// Sorts a server's listing, and gives the first name that could lead out of its folder or stand for two things.
fn unsafe_name(entries: &mut Vec<(UnixPathBuf, Meta)>) -> Option<&UnixPathBuf> {
    const LONGEST_NAME: usize = 4096;
    entries.retain(|(name, _)| !matches!(name.as_bytes(), b"." | b".."));
    entries.sort_unstable_by(|left, right| left.0.as_bytes().cmp(right.0.as_bytes()));
    let is_plain = |name: &UnixPathBuf| {
        (1..=LONGEST_NAME).contains(&name.as_bytes().len())
            && !name.as_bytes().iter().any(|byte| matches!(byte, b'/' | 0))
    };
    let repeated = entries.windows(2).find(|pair| pair[0].0 == pair[1].0).map(|pair| &pair[0].0);
    entries.iter().map(|(name, _)| name).find(|name| !is_plain(name)).or(repeated)
}

impl Meta {
    /// What changes when the content does.
    pub fn version(&self) -> (u64, u32, u32) {
        (self.size, self.modified, self.nanoseconds)
    }
}

impl dyn Filesystem {
    pub fn absolute(&self, typed: &str) -> UnixPathBuf {
        let local = self.is_local().then(|| platform::unix_path(typed.as_ref()).to_string_lossy().into_owned());
        let typed = local.as_deref().unwrap_or(typed);
        let rest = typed.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'));
        self.home().join(rest.map_or(typed, |rest| rest.trim_start_matches('/'))).components().collect()
    }

    pub async fn existing(&self, path: &UnixPath, follow_link: bool) -> Result<Meta> {
        self.stat(path, follow_link).await?.ok_or_else(|| fail!("not_found", side = self.side(), path = path))
    }

    /// With the links resolved in the part that exists.
    pub async fn real_place(&self, path: &UnixPath) -> Result<UnixPathBuf> {
        for (ancestor, rest) in path.ancestors().filter_map(|it| Some((it, path.strip_prefix(it).ok()?))) {
            if self.stat(ancestor, true).await?.is_none() {
                continue;
            } else if rest.iter().any(|part| part == b"..") {
                break;
            }
            return Ok(self.real_path(ancestor).await?.join(rest).components().collect());
        }
        Err(fail!("not_found", side = self.side(), path = path))
    }

    /// For a filesystem that cannot rename a link. Returns false when something stood there, and so was missing for a moment.
    pub async fn make_link_in_place(&self, path: &UnixPath, target: &UnixPath, replace: bool) -> Result<bool> {
        let standing = self.stat(path, false).await?;
        match standing.map(|meta| meta.kind) {
            None => {}
            Some(_) if !replace => return Err(fail!("exists", side = self.side(), path = path)),
            Some(FileKind::Folder) => return Err(fail!("exists-other_kind", side = self.side(), path = path)),
            Some(kind) => self.remove(path, kind).await?,
        }
        self.make_link(path, target).await.map(|()| standing.is_none())
    }

    /// Makes a folder with its missing parents.
    pub async fn ensure_folder(&self, path: &UnixPath) -> Result<()> {
        for folder in self.missing_folders(path).await?.into_iter().rev() {
            match self.make_folder(folder, 0o777).await {
                // Another job may be making the same parents.
                Err(error) if error.code() == Code::Exists => {}
                made => made?,
            }
        }
        Ok(())
    }

    /// From `path` upwards. Fails if a file stands in the place of one.
    pub async fn missing_folders<'p>(&self, path: &'p UnixPath) -> Result<Vec<&'p UnixPath>> {
        let mut missing = Vec::new();
        for ancestor in path.ancestors() {
            match self.stat(ancestor, true).await? {
                Some(meta) if meta.kind == FileKind::Folder => break,
                Some(_) => return Err(fail!("not_a_folder", side = self.side(), path = ancestor)),
                None => missing.push(ancestor),
            }
        }
        Ok(missing)
    }
}
