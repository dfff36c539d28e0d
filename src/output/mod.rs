//! Commands' output, in sparse files where every byte stands at its true offset.

mod log;
mod sink;
pub mod text;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use uuid::Uuid;

pub use log::{Log, pattern};
pub use sink::Sink;

use crate::error::Result;
use crate::model::job::Job;
use crate::store::Signals;

/// Past its limit, a stream keeps this much of its end.
pub const TAIL_BYTES: u64 = 1 << 20;
const STREAMS: [&str; 2] = ["stdout", "stderr"];
const MASKED: &str = "masked";

pub struct Outputs {
    pub folder: PathBuf,
    pub signals: Arc<Signals>,
}

fn fence_path(stream: &Path) -> PathBuf {
    stream.with_added_extension("fence")
}

impl Outputs {
    fn path(&self, id: Uuid, attempt: usize, part: &str) -> PathBuf {
        self.folder.join(format!("{id}.{attempt}.{part}"))
    }

    /// `attempt` counts from 1.
    pub fn log(&self, job: &Job, attempt: usize, stream: usize) -> Result<Log> {
        let record = attempt.checked_sub(1).and_then(|index| job.attempts.get(index));
        let is_settled = record.is_none_or(|record| record.steps.iter().all(|step| step.end.is_some()));
        let total = is_settled.then(|| record.map_or(0, |record| record.output_ends()[stream]));
        let path = self.path(job.id, attempt, STREAMS[stream]);
        let mut log = Log::open(path.clone(), total, record.map(|record| record.gaps(stream)).unwrap_or_default())?;
        if !is_settled {
            let fence = std::fs::read_to_string(fence_path(&path)).ok().and_then(|text| text.parse::<u64>().ok());
            log.total =
                fence.filter(|at| log.gaps.iter().all(|gap| gap.start < *at)).map_or(log.total, |at| at.min(log.total));
            // What may be the start of a secret is held back until more comes, or the step ends.
            let masks = crate::config::masks::current();
            let start = log.total.saturating_sub(masks.longest as u64).max(log.run_start(log.total));
            if start < log.total {
                log.total -= masks.undecided(&log.read(start..log.total)?) as u64;
            }
        }
        Ok(log)
    }

    pub fn is_masked(&self, job: &Job, attempt: usize) -> bool {
        self.path(job.id, attempt, MASKED).exists()
    }

    pub fn remove(&self, job: &Job) {
        for attempt in 1..=job.attempts.len() {
            for part in [STREAMS[0], STREAMS[1], MASKED] {
                let path = self.path(job.id, attempt, part);
                if std::fs::remove_file(&path).is_ok() {
                    drop(std::fs::remove_file(fence_path(&path)));
                }
            }
        }
    }
}
