//! How fast bytes move, how many may be in memory, and how far a transfer has come.

use std::sync::Mutex;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

use crate::error::{Error, Result};
use crate::sync::Lock;

/// In flight over all transfers, beyond what each has to itself.
static SHARED_BYTES: Semaphore = Semaphore::const_new(32 << 20);
/// So that a stalled server, holding the shared bytes, stops no other.
const OWN_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub bytes: u64,
    pub total_bytes: u64,
    pub files: u64,
    pub total_files: u64,
    pub bytes_per_second: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eta_seconds: Option<u64>,
}

struct Counts {
    progress: Progress,
    /// Since `started`: the rate leaves out what an earlier pass moved.
    moved: u64,
    started: Instant,
    paid_until: Instant,
}

pub struct Flow {
    counts: Mutex<Counts>,
    own_bytes: Semaphore,
    limit_rate: Option<u64>,
}

impl Flow {
    pub fn new(limit_rate: Option<u64>) -> Self {
        let counts =
            Counts { progress: Progress::default(), moved: 0, started: Instant::now(), paid_until: Instant::now() };
        Self { counts: Mutex::new(counts), own_bytes: Semaphore::new(OWN_BYTES), limit_rate }
    }

    pub fn begin(&self, progress: Progress) {
        *self.counts.locked() = Counts { progress, moved: 0, started: Instant::now(), paid_until: Instant::now() };
    }

    /// Under a limit, a piece lasts an eighth of a second.
    pub fn chunk(&self, largest: usize) -> usize {
        self.limit_rate.map_or(largest, |rate| (rate / 8).max(512).min(largest as u64) as usize)
    }

    pub async fn admit(&self, bytes: usize) -> Result<SemaphorePermit<'_>> {
        if let Some(rate) = self.limit_rate {
            let due = {
                let mut counts = self.counts.locked();
                counts.paid_until =
                    counts.paid_until.max(Instant::now()) + Duration::from_secs_f64(bytes as f64 / rate as f64);
                counts.paid_until
            };
            sleep_until(due).await;
        }
        let bytes = bytes.min(OWN_BYTES) as u32;
        if let Ok(permit) = self.own_bytes.try_acquire_many(bytes).or_else(|_| SHARED_BYTES.try_acquire_many(bytes)) {
            return Ok(permit);
        }
        let permit = tokio::select! {
            permit = self.own_bytes.acquire_many(bytes) => permit,
            permit = SHARED_BYTES.acquire_many(bytes) => permit,
        };
        permit.map_err(Error::internal)
    }

    pub fn moved(&self, bytes: u64) {
        let mut counts = self.counts.locked();
        counts.moved += bytes;
        counts.progress.bytes += bytes;
    }

    pub fn adjust(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.counts.locked().progress);
    }

    pub fn progress(&self) -> Progress {
        let counts = self.counts.locked();
        let rate = (counts.moved as f64 / counts.started.elapsed().as_secs_f64().max(0.001)) as u64;
        let total_bytes = counts.progress.total_bytes.max(counts.progress.bytes);
        let eta_seconds = (rate > 0).then(|| (total_bytes - counts.progress.bytes).div_ceil(rate));
        Progress { total_bytes, bytes_per_second: rate, eta_seconds, ..counts.progress }
    }
}
