//! The queue as JSON lines, written and read while jobs run. Both directions need `sync::on_own_thread`.

use std::io::{BufRead, Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use uuid::Uuid;

use crate::app::App;
use crate::error::{Code, Error, Result, fail};
use crate::model::documents::{Document, Tunnel};
use crate::model::job::{Job, Status};
use crate::model::now;
use crate::model::schedule::Schedule;
use crate::model::state::{self, Event};
use crate::model::stream::Stream;
use crate::output::{Outputs, Sink};
use crate::store::{AnyDocument, Archived, Arguments, JobCursor, Scope, Store};
use crate::sync::wait;

const FORMAT: u32 = 3;
const PIECE_BYTES: u64 = 256 << 10;
const LONGEST_LINE: u64 = 128 << 20;
const JOBS_IN_A_COMMIT: usize = 2000;
const BYTES_IN_A_COMMIT: usize = 4 << 20;

/// Follows whatever a client sends, since a named pipe cannot be half closed. Only an export that is cut short is
/// read as far as this, whose count then shows that.
pub const END_OF_INPUT: &[u8] = b"\n{\"end\":{\"jobs\":18446744073709551615}}\n";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    ConvoiExport {
        format: u32,
    },
    /// Comes before its job, so that a restored job never lacks its output.
    Output {
        id: Uuid,
        attempt: usize,
        stream: usize,
        offset: u64,
        masked: bool,
        data: String,
    },
    Task(Box<Archived>),
    Schedule {
        schedule: Box<Schedule>,
        arguments: Arguments,
    },
    Document(AnyDocument),
    End {
        jobs: u64,
    },
}

pub fn export(app: &App, out: &mut impl Write) -> Result<u64> {
    let mut write = |line: Line| {
        serde_json::to_writer(&mut *out, &line)
            .map_err(std::io::Error::from)
            .and_then(|()| out.write_all(b"\n"))
            .map_err(Error::internal)
    };
    write(Line::ConvoiExport { format: FORMAT })?;
    let mut jobs = 0;
    let store = &*app.store;
    let mut cursor = JobCursor::oldest_first(store, Scope::All, &Status::ALL);
    while let Some(job) = wait(cursor.next())? {
        let id = job.id;
        match write_job(app, job, &mut write) {
            Ok(()) => jobs += 1,
            // Retention has taken it meanwhile.
            Err(_) if wait(store.job(id)).is_err_and(|error| error.code() == Code::UnknownId) => {}
            Err(error) => return Err(error),
        }
    }
    for name in wait(store.schedule_names(None, usize::MAX))? {
        if let Some(schedule) = wait(store.schedule(&name))? {
            write(Line::Schedule { schedule: Box::new(schedule), arguments: wait(store.schedule_arguments(&name))? })?;
        }
    }
    for (kind, name) in wait(store.document_keys())? {
        if let Some(value) = wait(store.document_value(&kind, &name))? {
            write(Line::Document(AnyDocument { kind, name, value }))?;
        }
    }
    write(Line::End { jobs }).map(|()| jobs)
}

fn write_job(app: &App, job: Job, write: &mut impl FnMut(Line) -> Result<()>) -> Result<()> {
    for (attempt, stream) in (1..=job.attempts.len()).flat_map(|attempt| Stream::BOTH.map(|stream| (attempt, stream))) {
        let log = app.outputs.log(&job, attempt, stream)?;
        let mut run = log.run_from(0);
        while !run.is_empty() {
            let end = run.end.min(run.start + PIECE_BYTES);
            let masked = app.outputs.is_masked(&job, attempt);
            write(Line::Output {
                id: job.id,
                attempt,
                stream: stream as usize,
                offset: run.start,
                masked,
                data: BASE64_STANDARD.encode(log.read(run.start..end)?),
            })?;
            run = log.run_from(end);
        }
    }
    write(Line::Task(Box::new(wait(app.store.archive(job))?)))
}

fn parse(text: &[u8]) -> Result<Line, String> {
    serde_json::from_str(&encoding_rs::UTF_8.decode(text).0).map_err(|cause| cause.to_string())
}

/// The queue that was exported may have gone on with such a job, so running it here could run it twice.
fn set_aside(job: Job) -> Job {
    state::apply(job.clone(), Event::SetAside, now()).unwrap_or(job)
}

/// Returns how many jobs were new, and how many the archive holds. Running it again adds only what is missing.
pub fn restore(store: &dyn Store, outputs: &Outputs, input: &mut impl BufRead, resume: bool) -> Result<(u64, u64)> {
    let mut text = Vec::new();
    let mut waiting = Vec::new();
    let mut waiting_bytes = 0;
    let mut added = 0;
    let mut seen = 0;
    let mut schedules = Vec::new();
    let mut sink: Option<((Uuid, usize), Sink)> = None;
    for number in 1u64.. {
        text.clear();
        waiting_bytes += input.take(LONGEST_LINE).read_until(b'\n', &mut text).map_err(Error::internal)?;
        let bad = |cause: String| fail!("bad_archive", line = number, cause = cause, added = added);
        if text.is_empty() {
            break;
        } else if text.trim_ascii().is_empty() {
            continue;
        }
        let line = parse(&text).map_err(bad)?;
        if let Some((_, done)) =
            sink.take_if(|(open, _)| !matches!(&line, Line::Output { id, attempt, .. } if *open == (*id, *attempt)))
        {
            wait(done.sync())?;
        }
        let is_last = matches!(line, Line::End { .. });
        match line {
            Line::ConvoiExport { format } if format > FORMAT => {
                return Err(fail!("bad_archive-too_new", found = format, known = FORMAT));
            }
            Line::Output { id, attempt, stream, offset, masked, data } if wait(store.if_kept(id))?.is_none() => {
                let (_, open) = match &mut sink {
                    Some(open) => open,
                    None => sink.insert(((id, attempt), wait(outputs.sink(id, None, attempt))?)),
                };
                let bytes = BASE64_STANDARD.decode(data).map_err(|cause| bad(cause.to_string()))?;
                wait(open.write(Stream::BOTH[stream.min(1)], offset.min(1 << 60), bytes.into()))?;
                if masked {
                    wait(open.flag_masked())?;
                }
            }
            Line::Task(archived) => {
                seen += 1;
                waiting.push(if resume { *archived } else { Archived { job: set_aside(archived.job), ..*archived } });
            }
            Line::Schedule { schedule, arguments } => schedules.push((*schedule, arguments)),
            // The exported queue may still hold the tunnel's port.
            Line::Document(AnyDocument { kind, name, value }) if resume || kind != Tunnel::KIND => {
                wait(store.replace_document(&kind, &name, None, Some(value)))?;
            }
            Line::End { jobs } if jobs != seen => break,
            _ => {}
        }
        if is_last || waiting.len() >= JOBS_IN_A_COMMIT || waiting_bytes >= BYTES_IN_A_COMMIT {
            added += wait(store.restore(std::mem::take(&mut waiting)))?;
            waiting_bytes = 0;
        }
        if is_last {
            wait(store.finish_restore())?;
            for (schedule, arguments) in schedules {
                // The exported queue may still be firing it.
                let schedule = if resume { schedule } else { Schedule { paused: true, next_at: None, ..schedule } };
                wait(store.replace_schedule(None, schedule, Some(arguments), None))?;
            }
            return Ok((added, seen));
        }
    }
    Err(fail!("bad_archive-incomplete", added = added))
}

/// Restores into a real store, and reads all of it back.
#[cfg(any(test, feature = "fuzzing"))]
pub fn fuzz(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let [queue, witness, audit] = ["queue", "witness", "audit"].map(|name| folder.path().join(name));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    // Only an export that parses is worth a store.
    let mut lines = input.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    if !lines.all(|line| parse(line).is_ok()) {
        return;
    }
    let sled = crate::store::SledStore::open(&crate::store::Files { queue, witness, audit }).unwrap();
    let store: &dyn Store = &sled;
    std::fs::create_dir(folder.path().join("output")).unwrap();
    let files = std::sync::Arc::new(crate::store::DiskFiles(folder.path().to_owned()));
    let outputs = Outputs { files, signals: store.signals().clone() };
    let _within = runtime.enter();
    let restored = restore(store, &outputs, &mut &input[..], input.len().is_multiple_of(2));
    assert!(restored.err().is_none_or(|error| error.code() != Code::Internal));
    let jobs = wait(store.all(&Scope::All, &Status::ALL)).unwrap();
    assert_eq!(
        wait(store.totals()).unwrap().unfinished,
        jobs.iter().filter(|job| !job.status.has_ended()).count() as u64
    );
    for job in &jobs {
        wait(store.spec(job)).unwrap();
        job.batch.map(|id| wait(store.get(id)).unwrap().status());
        for log in Stream::BOTH.into_iter().filter_map(|stream| outputs.log(job, job.attempts.len(), stream).ok()) {
            let language = crate::i18n::Language::En;
            drop(crate::output::text::excerpt(&log, 0..log.total, 100, encoding_rs::UTF_8, language));
        }
        job.error.as_ref().map(|error| error.show(crate::i18n::Language::En));
    }
    wait(store.forget(jobs.into_iter().filter(|job| job.status.has_ended()).collect())).unwrap();
    wait(sled.close());
}
