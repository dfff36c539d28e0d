//! Restoring a backup into an empty data folder, or an empty database. It needs `sync::on_own_thread`.
//!
//! All is built and checked in a folder apart, from which the queue moves up last.

use std::io::{self, Read, Seek};
use std::path::{Component, Path, PathBuf};

use flate2::read::GzDecoder;
use futures::future::try_join_all;
use jiff::Timestamp;
use serde::Serialize;

use super::pack::{Contents, END, EXTENTS, FILES, FORMAT, MANIFEST, Manifest, RECORDS, STORE};
use crate::error::{Error, Result, fail};
use crate::model::documents::{Document, Tunnel};
use crate::model::job::UNFINISHED;
use crate::model::schedule::Schedule;
use crate::model::state::Event;
use crate::paths::Paths;
use crate::platform;
use crate::store::{Page, PostgresStore, Scope, SledImport, SledStore, Store};
use crate::sync::wait;

const GZIP_START: [u8; 2] = [0x1f, 0x8b];
const STAGING: &str = "restoring";
/// What a folder may hold and still count as empty.
const LEFT_BY_A_CLIENT: [&str; 5] = ["bin", "daemon.lock", "start.lock", "config-path", "lost+found"];
const JOBS_AT_ONCE: usize = 1000;
const LARGEST_PART: u64 = 256 << 20;

#[derive(Default, Serialize)]
pub struct Restored {
    pub taken_at: Timestamp,
    /// The queue that it came from has not run since.
    pub is_final: bool,
    pub audit_records: u64,
    /// Jobs that were unfinished, and have been ended.
    pub set_aside: u64,
    pub paused_schedules: Vec<String>,
}

/// Tells it from an export, by its first bytes.
pub fn is_backup(start: &[u8]) -> bool {
    start.starts_with(&GZIP_START)
}

fn damaged(cause: impl ToString) -> Error {
    fail!("bad_archive-backup", cause = cause.to_string())
}

fn read_all(entry: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    entry.take(LARGEST_PART).read_to_end(&mut bytes).map(|_| bytes).map_err(damaged)
}

fn write_file(path: &Path, offset: u64, mut content: impl Read) -> Result<()> {
    let failed = |cause| Error::of_own_file(path, &cause);
    platform::create_private_folder(path.parent().unwrap_or(path)).map_err(failed)?;
    let mut file = platform::private_file().write(true).create(true).truncate(false).open(path).map_err(failed)?;
    platform::allow_holes(&file);
    file.seek(io::SeekFrom::Start(offset)).map_err(failed)?;
    let mut block = vec![0; 64 << 10];
    loop {
        match content.read(&mut block).map_err(damaged)? {
            0 => return Ok(()),
            length => io::Write::write_all(&mut file, &block[..length]).map_err(failed)?,
        }
    }
}

/// Where an entry's bytes belong: a path that cannot lead out of the folder, and an offset.
fn place_of(name: &Path) -> Option<(PathBuf, u64)> {
    let mut parts = name.components();
    let offset = match parts.next()?.as_os_str().to_str()? {
        FILES => 0,
        EXTENTS => parts.next()?.as_os_str().to_str()?.parse().ok()?,
        _ => return None,
    };
    let path = parts.as_path().to_owned();
    (path.file_name().is_some() && parts.all(|part| matches!(part, Component::Normal(_)))).then_some((path, offset))
}

fn read_manifest(entry: Option<io::Result<tar::Entry<impl Read>>>) -> Result<Manifest> {
    let first = entry.and_then(Result::ok).filter(|entry| entry.path().is_ok_and(|name| name == Path::new(MANIFEST)));
    let bytes = read_all(first.ok_or_else(|| fail!("bad_archive-not_backup"))?)?;
    match serde_json::from_slice::<Manifest>(&bytes).map_err(damaged)? {
        Manifest { format, .. } if format > FORMAT => Err(fail!("bad_archive-too_new", found = format, known = FORMAT)),
        manifest => Ok(manifest),
    }
}

/// By its start alone.
pub fn has_manifest(input: impl Read) -> bool {
    tar::Archive::new(GzDecoder::new(input)).entries().is_ok_and(|mut entries| read_manifest(entries.next()).is_ok())
}

fn unpack(input: impl Read, staging: &Paths) -> Result<Manifest> {
    let mut archive = tar::Archive::new(GzDecoder::new(input));
    let mut entries = archive.entries().map_err(damaged)?;
    let manifest = read_manifest(entries.next())?;
    let mut store = SledImport::new(&staging.store().queue);
    let mut count = 0;
    let mut stated = None;
    for entry in entries {
        let entry = entry.map_err(damaged)?;
        let name = entry.path().map_err(damaged)?.into_owned();
        if name == Path::new(END) {
            stated = Some(serde_json::from_slice::<Contents>(&read_all(entry)?).map_err(damaged)?.entries);
            continue;
        } else if name.starts_with(STORE) {
            store.add_as_stored(&read_all(entry)?)?;
        } else if name.starts_with(RECORDS) {
            store.add_records(&read_all(entry)?)?;
        } else {
            let (path, offset) = place_of(&name).ok_or_else(|| fail!("bad_archive-entry", name = &name))?;
            write_file(&staging.data.join(path), offset, entry)?;
        }
        count += 1;
    }
    // The checksum of the whole file comes at its very end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
    if stated != Some(count) {
        return Err(damaged(io::Error::from(io::ErrorKind::UnexpectedEof)));
    }
    store.finish().map(|()| manifest)
}

/// The queue that was backed up may have gone on with all this.
pub(super) async fn set_aside(store: &dyn Store, restored: &mut Restored) -> Result<()> {
    restored.set_aside = store.totals().await?.unfinished;
    loop {
        let jobs = store.list(&Scope::All, &UNFINISHED, Page::After(0), JOBS_AT_ONCE).await?;
        if jobs.is_empty() {
            break;
        }
        try_join_all(jobs.iter().map(|job| store.apply(job.id, Event::SetAside))).await?;
    }
    for name in store.schedule_names(None, usize::MAX).await? {
        if let Some(active) = store.schedule(&name).await?.filter(|schedule| !schedule.paused) {
            let paused = Schedule { paused: true, next_at: None, ..active.clone() };
            store.replace_schedule(Some(active), paused, None, None).await?;
            restored.paused_schedules.push(name);
        }
    }
    for name in store.names_of_kind(Tunnel::KIND).await? {
        store.replace_document(Tunnel::KIND, &name, store.document_value(Tunnel::KIND, &name).await?, None).await?;
    }
    Ok(())
}

fn build(input: impl Read, staging: &Paths, resume: bool) -> Result<Restored> {
    let Manifest { taken_at, is_final, .. } = unpack(input, staging)?;
    let mut restored = Restored { taken_at, is_final, ..Restored::default() };
    let sled = SledStore::open(&staging.store())?;
    let store: &dyn Store = &sled;
    let finished = wait(async {
        restored.audit_records = store.audit_head().await?.seq;
        store.record(super::operator_record("restore")).await?;
        if resume { Ok(()) } else { set_aside(store, &mut restored).await }
    });
    wait(sled.close());
    finished.map(|()| restored)
}

fn names_in(folder: &Path) -> io::Result<Vec<std::ffi::OsString>> {
    folder.read_dir()?.map(|entry| Ok(entry?.file_name())).collect()
}

/// What a restore that was interrupted has moved up is no obstacle, since the queue had not followed.
fn check_empty(paths: &Paths) -> Result<()> {
    let mut names = names_in(&paths.data).map_err(|cause| Error::of_own_file(&paths.data, &cause))?;
    let has_output = names_in(&paths.output()).is_ok_and(|names| !names.is_empty());
    names.retain(|name| !LEFT_BY_A_CLIENT.iter().any(|known| name == known) && (name != "output" || has_output));
    let was_interrupted = paths.data.join(STAGING).exists() && !paths.store().queue.exists();
    if names.is_empty() || was_interrupted { Ok(()) } else { Err(fail!("exists-data", path = &paths.data)) }
}

fn move_up(staging: &Path, data: &Path) -> io::Result<()> {
    let mut names = names_in(staging)?;
    names.sort_by_key(|name| name == "queue");
    platform::sync_tree(staging)?;
    for name in names {
        if data.join(&name).is_dir() {
            std::fs::remove_dir_all(data.join(&name))?;
        }
        std::fs::rename(staging.join(&name), data.join(&name))?;
    }
    std::fs::remove_dir(staging)?;
    crate::disk::sync_folder(data)
}

pub fn restore_backup(paths: &Paths, input: impl Read, resume: bool) -> Result<Restored> {
    let _turn = paths.lock_for_start()?;
    let database = wait(paths.database_url())?.map(|url| wait(PostgresStore::open(&url))).transpose()?;
    match &database {
        Some(database) => wait(database.check_empty())?,
        None => check_empty(paths)?,
    }
    let _lock = paths.lock_for_daemon()?;
    let staging = Paths::new(Some(paths.data.join(STAGING)), None);
    drop(std::fs::remove_dir_all(&staging.data));
    staging.prepare()?;
    let restored = build(input, &staging, resume).inspect_err(|_| drop(std::fs::remove_dir_all(&staging.data)))?;
    if let Some(database) = &database {
        let filled = super::database::fill(database, &staging, paths);
        drop(std::fs::remove_dir_all(&staging.data));
        return filled.map(|()| restored);
    }
    move_up(&staging.data, &paths.data).map_err(|cause| Error::of_own_file(&paths.data, &cause))?;
    Ok(restored)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_entry_leads_out_of_the_folder() {
        assert_eq!(place_of("files/output/a".as_ref()), Some(("output/a".into(), 0)));
        assert_eq!(place_of("extents/4096/output/a".as_ref()), Some(("output/a".into(), 4096)));
        for name in ["files/../a", "files/a/../../b", "/etc/a", "files", "extents/x/a", "other/a"] {
            assert_eq!(place_of(name.as_ref()), None, "{name}");
        }
    }
}
