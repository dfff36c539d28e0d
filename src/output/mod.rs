//! Commands' output, in sparse files where every byte stands at its true offset.

mod log;
mod search;
mod sink;
pub mod text;

use std::sync::Arc;

use uuid::Uuid;

pub use log::{Log, pattern};
pub use search::{LineFinder, Stopped};
pub use sink::Sink;

use crate::error::Result;
use crate::model::attempt::{Attempt, Extent};
use crate::model::job::Job;
use crate::model::stream::Stream;
use crate::store::{DataFiles, Signals};

/// Past its limit, a stream keeps this much of its end.
pub const TAIL_BYTES: u64 = 1 << 20;
const FOLDER: &str = "output";
const MASKED: &str = "masked";
const MOST_ATTEMPTS: usize = 101;

pub struct Outputs {
    pub files: Arc<dyn DataFiles>,
    pub signals: Arc<Signals>,
}

fn name(id: Uuid, attempt: usize, part: &str) -> String {
    format!("{FOLDER}/{id}.{attempt}.{part}")
}

fn record_of(job: &Job, attempt: usize) -> Option<&Attempt> {
    job.attempts.get(attempt.checked_sub(1)?)
}

fn fence_name(stream: &str) -> String {
    format!("{stream}.fence")
}

impl Outputs {
    fn read_fence(&self, stream: &str) -> Result<Option<u64>> {
        Ok(self.files.read(&fence_name(stream))?.and_then(|bytes| String::from_utf8_lossy(&bytes).parse().ok()))
    }

    /// `attempt` counts from 1.
    pub fn log(&self, job: &Job, attempt: usize, stream: Stream) -> Result<Log> {
        let record = record_of(job, attempt);
        let is_settled = record.is_none_or(Attempt::is_settled);
        let total = is_settled.then(|| record.map_or(0, |record| record.output_ends()[stream]));
        let name = name(job.id, attempt, stream.name());
        let gaps = record.map(|record| record.gaps(stream)).unwrap_or_default();
        let mut log = Log::open(&*self.files, &name, total, gaps)?;
        if !is_settled {
            let fence = self.read_fence(&name)?;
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
        let exists = |attempt, stream: &Stream| self.files.exists(&name(id, attempt, stream.name())) == Ok(true);
        let has_files = |attempt: &usize| Stream::BOTH.iter().any(|stream| exists(*attempt, stream));
        let attempt = (1..=MOST_ATTEMPTS).rfind(has_files).unwrap_or(1);
        let extent = |stream| {
            let name = name(id, attempt, stream);
            let length = self.files.open(&name).ok().flatten().map_or(0, |found| found.length);
            let fence = self.read_fence(&name).ok().flatten();
            Extent { end: fence.unwrap_or(length).min(length), gap: None, incomplete: fence.is_some() }
        };
        (attempt, Stream::BOTH.map(Stream::name).map(extent))
    }

    /// Also true when that cannot be known, since masked text must not pass for what the command wrote.
    pub fn is_masked(&self, job: &Job, attempt: usize) -> bool {
        !record_of(job, attempt).is_some_and(Attempt::has_no_output)
            && self.files.exists(&name(job.id, attempt, MASKED)).unwrap_or(true)
    }

    pub fn remove(&self, jobs: &[Job]) -> Result<()> {
        let mut names = Vec::new();
        for job in jobs {
            for attempt in 1..=job.attempts.len() {
                let streams = Stream::BOTH.map(|stream| name(job.id, attempt, stream.name()));
                names.extend(streams.iter().map(|stream| fence_name(stream)));
                names.extend(streams.into_iter().chain([name(job.id, attempt, MASKED)]));
            }
        }
        self.files.remove(&names)
    }
}
