//! Commands' output, in sparse files where every byte stands at its true offset.

mod log;
mod search;
mod sink;
pub mod text;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use uuid::Uuid;

pub use log::{Log, pattern};
pub use search::{LineFinder, Stopped};
pub use sink::Sink;

use crate::error::Result;
use crate::model::attempt::Extent;
use crate::model::job::Job;
use crate::model::stream::Stream;
use crate::store::Signals;

/// Past its limit, a stream keeps this much of its end.
pub const TAIL_BYTES: u64 = 1 << 20;
const MASKED: &str = "masked";
const MOST_ATTEMPTS: usize = 101;

pub struct Outputs {
    pub folder: PathBuf,
    pub signals: Arc<Signals>,
}

fn fence_path(stream: &Path) -> PathBuf {
    stream.with_added_extension("fence")
}

fn read_fence(stream: &Path) -> Option<u64> {
    std::fs::read_to_string(fence_path(stream)).ok()?.parse().ok()
}

impl Outputs {
    fn path(&self, id: Uuid, attempt: usize, part: &str) -> PathBuf {
        self.folder.join(format!("{id}.{attempt}.{part}"))
    }

    /// `attempt` counts from 1.
    pub fn log(&self, job: &Job, attempt: usize, stream: Stream) -> Result<Log> {
        let record = attempt.checked_sub(1).and_then(|index| job.attempts.get(index));
        let is_settled = record.is_none_or(|record| record.steps.iter().all(|step| step.end.is_some()));
        let total = is_settled.then(|| record.map_or(0, |record| record.output_ends()[stream]));
        let path = self.path(job.id, attempt, stream.name());
        let mut log = Log::open(path.clone(), total, record.map(|record| record.gaps(stream)).unwrap_or_default())?;
        if !is_settled {
            let fence = read_fence(&path);
            log.total =
                fence.filter(|at| log.gaps.iter().all(|gap| gap.start < *at)).map_or(log.total, |at| at.min(log.total));
            // What may be the start of a secret is held back until more comes, or the step ends.
            let masks = crate::masks::current();
            let start = log.total.saturating_sub(masks.longest as u64).max(log.run_start(log.total));
            if start < log.total {
                log.total -= masks.undecided(&log.read(start..log.total)?) as u64;
            }
        }
        Ok(log)
    }

    /// For a job whose record was lost: its last attempt that wrote anything, and how far each stream is unbroken.
    pub fn found_on_disk(&self, id: Uuid) -> (usize, [Extent; 2]) {
        let has_files =
            |attempt: &usize| Stream::BOTH.iter().any(|stream| self.path(id, *attempt, stream.name()).exists());
        let attempt = (1..=MOST_ATTEMPTS).rfind(has_files).unwrap_or(1);
        let extent = |stream| {
            let path = self.path(id, attempt, stream);
            let length = path.metadata().map_or(0, |file| file.len());
            let fence = read_fence(&path);
            Extent { end: fence.unwrap_or(length).min(length), gap: None, incomplete: fence.is_some() }
        };
        (attempt, Stream::BOTH.map(Stream::name).map(extent))
    }

    pub fn is_masked(&self, job: &Job, attempt: usize) -> bool {
        self.path(job.id, attempt, MASKED).exists()
    }

    pub fn remove(&self, job: &Job) {
        for attempt in 1..=job.attempts.len() {
            for part in [Stream::Stdout.name(), Stream::Stderr.name(), MASKED] {
                let path = self.path(job.id, attempt, part);
                if std::fs::remove_file(&path).is_ok() {
                    drop(std::fs::remove_file(fence_path(&path)));
                }
            }
        }
    }
}
