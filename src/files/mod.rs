//! Reading, replacing and comparing single files and trees, on any filesystem.

pub mod diff;

mod read;
pub mod tree;
pub mod write;

use futures::{StreamExt, stream};
pub use read::{Lines, RegularFile, sha256};

const SMALL_FILE: u64 = 64 << 10;
const SMALL_AT_ONCE: usize = 64;
const LARGE_AT_ONCE: usize = 4;

/// Works on many files, each given with its size, in bounded memory and in no particular order.
pub async fn several<T, F: Future>(items: Vec<(u64, T)>, work: impl Fn(T) -> F) -> Vec<F::Output> {
    let (small, large): (Vec<_>, Vec<_>) = items.into_iter().partition(|(size, _)| *size <= SMALL_FILE);
    let mut done = Vec::new();
    for (items, at_once) in [(small, SMALL_AT_ONCE), (large, LARGE_AT_ONCE)] {
        let mut waiting = items.into_iter();
        let mut running = stream::FuturesUnordered::new();
        loop {
            while let Some((_, item)) = (running.len() < at_once).then(|| waiting.next()).flatten() {
                running.push(work(item));
            }
            let Some(result) = running.next().await else { break };
            done.push(result);
        }
    }
    done
}
