//! The files of a server that has no SFTP, through its shell: one request at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::Mutex;
use typed_path::{UnixPath, UnixPathBuf};

use super::helper_shell::HelperShell;
use super::{Access, AttributeCopy, Attributes, Closed, Digest, FileKind, Filesystem, Meta, OpenFile, unsafe_name};
use crate::error::{Code, Error, Result, fail};
use crate::exec::{Dialog, RequestShell, ScriptOutput, Sudo};
use crate::i18n::{Message, Value, msg};
use crate::shell::quote_bytes_on_one_line;
use crate::ssh::{ConnectionKind, Pool, Target};

const FUNCTIONS: &str = include_str!("shell_files.sh");
const CHUNK: usize = 1 << 20;
const LARGEST_ANSWER: usize = 256 << 20;

#[derive(Clone)]
pub struct ShellFiles {
    helper: Arc<HelperShell>,
    /// Empty after a request that was abandoned, whose answer would be taken for the next one's.
    shell: Arc<Mutex<Option<RequestShell>>>,
    home: UnixPathBuf,
    machine: String,
}

struct ShellFile {
    files: ShellFiles,
    path: UnixPathBuf,
    /// Writes are appended, so one that starts elsewhere cuts the file there first.
    end: AtomicU64,
}

async fn open_shell(helper: &HelperShell) -> Result<RequestShell> {
    let dialog = Dialog::open(&helper.pool, &helper.target, ConnectionKind::Bulk, helper.sudo.as_ref(), false).await?;
    Ok(RequestShell::start(dialog, FUNCTIONS))
}

/// One entry in `cv_format`, without the slash and the line end that close it.
fn entry(text: &[u8]) -> Option<(UnixPathBuf, Meta)> {
    let mut fields = text.splitn(6, |byte| *byte == b' ');
    let mut number = |radix| i64::from_str_radix(str::from_utf8(fields.next()?).ok()?, radix).ok();
    let [mode, size, modified, user, group] = [number(16)?, number(10)?, number(10)?, number(10)?, number(10)?];
    let meta = Meta {
        kind: FileKind::of_mode(mode as u32),
        size: size.try_into().ok()?,
        mode: mode as u32 & 0o7777,
        modified: modified.clamp(0, u32::MAX.into()) as u32,
        nanoseconds: 0,
        owner: Some((user as u32, group as u32)),
    };
    Some((fields.next()?.to_vec().into(), meta))
}

fn path_printed(mut line: Vec<u8>) -> UnixPathBuf {
    line.pop();
    line.into()
}

/// The account's own is not known here, and the usual one is the safest guess.
fn umask(mode: u32) -> String {
    format!("{:03o}", !mode & 0o777 | 0o022)
}

impl ShellFiles {
    pub async fn connect(
        pool: &Arc<Pool>,
        target: &Target,
        sudo: Option<Sudo>,
        max_wait: Option<Duration>,
    ) -> Result<Self> {
        let helper = Arc::new(HelperShell::new(pool, target, sudo, max_wait));
        let host_key = pool.reach(target, ConnectionKind::Bulk).await?;
        let machine = host_key.map_or_else(|| target.server.address(), |key| format!("{key:?}"));
        let mut files = Self { helper, shell: Arc::default(), home: UnixPathBuf::new(), machine };
        files.home = path_printed(files.run("cv_home", &[UnixPath::new("~")]).await?);
        Ok(files)
    }

    /// Errors are about the last of `paths`.
    async fn run(&self, command: &str, paths: &[&UnixPath]) -> Result<Vec<u8>> {
        self.run_with(command, paths, Bytes::new()).await
    }

    async fn run_with(&self, command: &str, paths: &[&UnixPath], input: Bytes) -> Result<Vec<u8>> {
        let mut words = vec![command.as_bytes().to_vec()];
        words.extend(paths.iter().map(|path| quote_bytes_on_one_line(path.as_bytes())));
        let mut idle = self.shell.lock().await;
        let mut shell = match idle.take() {
            Some(shell) => shell,
            None => open_shell(&self.helper).await?,
        };
        let answer = self.helper.in_time(shell.ask(words.join(&b' '), input, LARGEST_ANSWER)).await?;
        let lost = || self.helper.pool.lost(&self.helper.target);
        let ScriptOutput { code, streams: [output, complaint], is_cut } = answer.ok_or_else(lost)?;
        *idle = Some(shell);
        let path = paths.last().copied().unwrap_or(&self.home);
        match code {
            0 if is_cut => Err(fail!(
                "too_large-content",
                side = self.side(),
                path = path,
                limit = Value::Bytes(LARGEST_ANSWER as u64)
            )),
            0 => Ok(output),
            _ => Err(self.explain(path, String::from_utf8_lossy(&complaint).trim())),
        }
    }

    fn explain(&self, path: &UnixPath, complaint: &str) -> Error {
        let side = self.side();
        match complaint.rsplit(": ").next().unwrap_or_default().to_lowercase().as_str() {
            "no such file or directory"
            | "no such file"
            | "directory nonexistent"
            | "nonexistent directory"
            | "not a directory" => fail!("not_found", side = side, path = path),
            "permission denied" | "operation not permitted" => fail!("permission_denied", side = side, path = path),
            "read-only file system" => fail!("permission_denied-read_only", side = side, path = path),
            "file exists" => fail!("exists", side = side, path = path),
            "no space left on device" | "disk quota exceeded" => fail!("disk_full", side = side, path = path),
            _ => fail!("file_error", side = side, path = path, cause = complaint),
        }
    }

    fn garbled(&self, path: &UnixPath, answer: &[u8]) -> Error {
        self.explain(path, &String::from_utf8_lossy(&answer[..answer.len().min(200)]))
    }

    async fn read(&self, path: &UnixPath, offset: u64, length: usize) -> Result<Bytes> {
        let bytes = self.run(&format!("cv_read {} {length}", offset + 1), &[path]).await?;
        if bytes.len() > length { Err(self.garbled(path, &bytes)) } else { Ok(bytes.into()) }
    }
}

#[async_trait]
impl Filesystem for ShellFiles {
    fn side(&self) -> Message {
        msg!("side-server", alias = &self.helper.target.server.alias)
    }

    fn home(&self) -> UnixPathBuf {
        self.home.clone()
    }

    fn chunk(&self) -> usize {
        CHUNK
    }

    fn most_open_files(&self) -> usize {
        1
    }

    fn takes_any_order(&self) -> bool {
        false
    }

    fn writes_in_place(&self) -> bool {
        self.helper.target.server.in_place
    }

    fn machine(&self) -> String {
        self.machine.clone()
    }

    async fn stat(&self, path: &UnixPath, follow_link: bool) -> Result<Option<Meta>> {
        match self.run(if follow_link { "cv_stat_behind" } else { "cv_stat" }, &[path]).await {
            Err(error) if error.code() == Code::NotFound => Ok(None),
            Err(error) => Err(error),
            Ok(answer) => Ok(Some(entry(&answer).ok_or_else(|| self.garbled(path, &answer))?.1)),
        }
    }

    async fn real_path(&self, path: &UnixPath) -> Result<UnixPathBuf> {
        self.run("cv_real", &[path]).await.map(path_printed)
    }

    async fn list(&self, path: &UnixPath) -> Result<Vec<(UnixPathBuf, Meta)>> {
        let answer = self.run("cv_list", &[path]).await?;
        let texts = answer.split(|byte| *byte == b'/').map(<[u8]>::trim_ascii_start).filter(|text| !text.is_empty());
        let mut entries = texts.map(entry).collect::<Option<Vec<_>>>().ok_or_else(|| self.garbled(path, &answer))?;
        match unsafe_name(&mut entries) {
            Some(name) => Err(fail!("unsafe_name", side = self.side(), path = path, name = name.to_string_lossy())),
            None => Ok(entries),
        }
    }

    async fn read_link(&self, path: &UnixPath) -> Result<UnixPathBuf> {
        self.run("readlink", &[path]).await.map(path_printed)
    }

    async fn make_link(&self, path: &UnixPath, target: &UnixPath) -> Result<()> {
        self.run("cv_link", &[target, path]).await.map(drop)
    }

    async fn own_link(&self, path: &UnixPath, (user, group): (u32, u32)) -> Result<()> {
        self.run(&format!("chown -h {user}:{group}"), &[path]).await.map(drop)
    }

    async fn hard_links(&self, path: &UnixPath) -> Option<u64> {
        self.helper.hard_links(path).await
    }

    async fn copy_extended_attributes(&self, from: &UnixPath, to: &UnixPath) -> Result<AttributeCopy> {
        self.helper.copy_extended_attributes(from, to).await
    }

    async fn make_folder(&self, path: &UnixPath, mode: u32) -> Result<()> {
        self.run(&format!("cv_folder {}", umask(mode)), &[path]).await.map(drop)
    }

    async fn remove(&self, path: &UnixPath, kind: FileKind) -> Result<()> {
        self.run(if kind == FileKind::Folder { "rmdir" } else { "rm </dev/null" }, &[path]).await.map(drop)
    }

    async fn rename(&self, from: &UnixPath, to: &UnixPath, replace: bool) -> Result<bool> {
        self.run(if replace { "cv_replace" } else { "cv_rename" }, &[from, to]).await.map(|_| true)
    }

    async fn set(&self, path: &UnixPath, Attributes { mode, modified, owner }: Attributes) -> Result<()> {
        let time = modified.and_then(|seconds| jiff::Timestamp::from_second(seconds.into()).ok());
        let commands = [
            owner.map(|(user, group)| format!("chown {user}:{group}")),
            mode.map(|mode| format!("chmod {mode:05o}")),
            time.map(|time| format!("cv_touch {}", time.strftime("%Y%m%d%H%M.%S"))),
        ];
        for command in commands.into_iter().flatten() {
            self.run(&command, &[path]).await?;
        }
        Ok(())
    }

    async fn open(&self, path: &UnixPath, access: Access, _size: u64) -> Result<Box<dyn OpenFile>> {
        let (command, end) = match access {
            Access::Read => ("cv_read 1 1".to_owned(), 0),
            Access::Continue => ("cv_stat".to_owned(), u64::MAX),
            Access::Create { mode } => (format!("cv_create {}", umask(mode | 0o200)), 0),
            Access::Overwrite { mode } => (format!("cv_empty {}", umask(mode | 0o200)), 0),
        };
        self.run(&command, &[path]).await?;
        Ok(Box::new(ShellFile { files: self.clone(), path: path.to_owned(), end: end.into() }))
    }

    async fn get(&self, path: &UnixPath, length: usize) -> Result<(Bytes, Option<Meta>)> {
        Ok((self.read(path, 0, length).await?, self.stat(path, true).await?))
    }

    async fn put(&self, path: &UnixPath, bytes: Bytes, attributes: Attributes) -> Result<Closed> {
        let file = self.open(path, Access::Create { mode: attributes.mode.unwrap_or(0o666) }, 0).await?;
        file.write_at(0, bytes).await?;
        file.close(attributes).await
    }

    async fn digest(&self, path: &UnixPath) -> Result<Option<Digest>> {
        Ok(self.helper.digest(path).await)
    }

    async fn remove_if_abandoned(&self, path: &UnixPath) {
        self.helper.remove_on_exit(path).await;
    }
}

#[async_trait]
impl OpenFile for ShellFile {
    async fn read_at(&self, offset: u64, length: usize) -> Result<Bytes> {
        self.files.read(&self.path, offset, length).await
    }

    async fn write_at(&self, offset: u64, bytes: Bytes) -> Result<()> {
        let append = format!("cv_append {}", bytes.len());
        let is_next = self.end.swap(offset + bytes.len() as u64, Relaxed) == offset;
        let command = if is_next { append } else { format!("cv_append_at {offset} {}", bytes.len()) };
        self.files.run_with(&command, &[&self.path], bytes).await.map(drop)
    }

    /// A shell can only sync every disk, which may take minutes.
    async fn sync(&self) -> Result<()> {
        Ok(())
    }

    async fn close(self: Box<Self>, attributes: Attributes) -> Result<Closed> {
        let Self { files, path, .. } = *self;
        // The caller sees the owner that the file ended with.
        drop(files.set(&path, Attributes { owner: attributes.owner, ..Attributes::default() }).await);
        let kept_attributes = files.set(&path, Attributes { owner: None, ..attributes }).await.is_ok();
        Ok(Closed { meta: <dyn Filesystem>::existing(&files, &path, true).await?, kept_attributes })
    }
}
