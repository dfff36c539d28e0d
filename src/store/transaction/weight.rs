//! What a job takes on disk. The figures are sled's, on every back end, so that totals hold when a queue is moved.

use crate::model::job::Job;

/// About the size of a job's entries, and of each step or failed file that it lists.
const JOB_BYTES: u64 = 640;
const PART_BYTES: u64 = 192;
/// A file takes whole blocks.
const BLOCK_BYTES: u64 = 4096;
/// A larger specification is a file of its own.
pub const LARGEST_INLINE: usize = 16 << 10;
/// sled is rebuilt once it takes about this many times the size of its entries.
pub const MOST_OVERHEAD: u64 = 6;

/// The most that an ended job takes on disk.
pub fn weight(job: &Job) -> u64 {
    if !job.status.has_ended() {
        return 0;
    }
    let mut in_sled = JOB_BYTES + job.summary.len() as u64;
    in_sled += job.run.as_ref().map_or(0, |run| 2 * PART_BYTES * run.steps.len() as u64);
    let mut in_files = 0;
    if job.spec_bytes > LARGEST_INLINE as u64 {
        in_files += job.spec_bytes.next_multiple_of(BLOCK_BYTES);
    } else {
        in_sled += job.spec_bytes;
    }
    for attempt in &job.attempts {
        let failures = attempt.transfer.as_ref().map_or(0, |report| report.failures.len());
        in_sled += PART_BYTES * (attempt.steps.len() + failures) as u64;
        in_sled += attempt.edit.iter().flat_map(|report| &report.diff).map(|diff| diff.len() as u64).sum::<u64>();
        let picked_up = attempt.transfer.iter().flat_map(|report| &report.picked_up).flat_map(|it| &it.names);
        in_sled += picked_up.map(|name| name.len() as u64).sum::<u64>();
        in_files += attempt.kept_bytes().next_multiple_of(BLOCK_BYTES);
    }
    in_sled * MOST_OVERHEAD + in_files
}
