//! The layout of format 1: one tree, where a key's first byte says what it holds.

use uuid::Uuid;

use crate::model::job::{Job, Status};

pub const FORMAT: &[u8] = b"#format";
pub const TOTALS: &[u8] = b"#totals";
pub const BATCHES: &[u8] = b"b";
pub const JOBS: &[u8] = b"j";
/// Jobs that end within one such span are listed by number, which lets them share a key.
const ENDING_SECONDS: i64 = 60;

/// Which jobs an index covers.
#[derive(Clone, Debug)]
pub enum Scope {
    All,
    Alias(String),
    Batch(Uuid),
}

fn join(prefix: &[u8], rest: &[u8]) -> Vec<u8> {
    [prefix, rest].concat()
}

pub fn job(number: u64) -> Vec<u8> {
    join(JOBS, &number.to_be_bytes())
}

/// Leads to a job's number.
pub fn id(bytes: &[u8]) -> Vec<u8> {
    join(b"i", bytes)
}

pub fn batch(bytes: &[u8]) -> Vec<u8> {
    join(BATCHES, bytes)
}

pub fn spec(number: u64) -> Vec<u8> {
    join(b"s", &number.to_be_bytes())
}

pub fn idempotency(key: &str) -> Vec<u8> {
    join(b"k", key.as_bytes())
}

pub fn index_prefix(scope: &Scope, status: Status) -> Vec<u8> {
    let mut key = match scope {
        Scope::All => b"x".to_vec(),
        Scope::Alias(alias) => [b"y", alias.as_bytes(), b"\0"].concat(),
        Scope::Batch(id) => join(b"z", id.as_bytes()),
    };
    key.push(status as u8);
    key
}

pub fn index(scope: &Scope, status: Status, number: u64) -> Vec<u8> {
    join(&index_prefix(scope, status), &number.to_be_bytes())
}

pub fn ending(second: i64, number: u64) -> Vec<u8> {
    [&b"e"[..], &(second.max(0) / ENDING_SECONDS).to_be_bytes(), &number.to_be_bytes()].concat()
}

/// Every key that lists the job as it stands. Each ends with the job's number.
pub fn listings(job: &Job) -> Vec<Vec<u8>> {
    let scopes = [Some(Scope::All), Some(Scope::Alias(job.alias.clone())), job.batch.map(Scope::Batch)];
    let ending = job.completed_at.map(|at| ending(at.as_second(), job.number));
    scopes.iter().flatten().map(|scope| index(scope, job.status, job.number)).chain(ending).collect()
}

/// For the kinds of key that are packed, how much of it names the pack.
pub fn shared_length(key: &[u8]) -> Option<usize> {
    match key.first()? {
        b'i' => Some(3),
        b'e' | b'x' | b'y' | b'z' => Some(key.len() - 1),
        _ => None,
    }
}

pub fn number_ending(key: &[u8]) -> u64 {
    key.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}
