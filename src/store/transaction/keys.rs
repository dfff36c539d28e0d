//! The key of each record. Its first byte says what it holds. sled keeps them as they are, and PostgreSQL has a table for each kind.

use std::ops::Range;

use jiff::Timestamp;
use uuid::Uuid;

use crate::model::job::{Job, Status};
use crate::store::Scope;

pub const FORMAT: &[u8] = b"#format";
pub const TOTALS: &[u8] = b"#totals";
pub const AUDIT: &[u8] = b"#audit";
/// The lines that the latest commit with any had the audit take after it.
pub const AUDIT_LINES: &[u8] = b"#audit_lines";
pub const SUMMARY: &[u8] = b"#summary";
pub const ACTED: &[u8] = b"o";
pub const DOCUMENTS: &[u8] = b"D";
pub const FILE_BLOCKS: &[u8] = b"B";
pub const BATCH_ENDINGS: &[u8] = b"c";
pub const DEPENDENTS: &[u8] = b"d";
pub const IDEMPOTENCY: &[u8] = b"k";
pub const LOCKS: &[u8] = b"L";
pub const LOCK_WAITERS: &[u8] = b"w";
pub const NODE_LOCKS: &[u8] = b"K";
pub const SLOTS: &[u8] = b"m";
pub const STAGES: &[u8] = b"g";
pub const IDS: &[u8] = b"i";
pub const RUNNING: &[u8] = b"r";
pub const SCHEDULE_ARGUMENTS: &[u8] = b"A";
pub const SESSIONS: &[u8] = b"n";
pub const ALARMS: &[u8] = b"t";
pub const BATCHES: &[u8] = b"b";
pub const FIRINGS: &[u8] = b"T";
pub const JOBS: &[u8] = b"j";
pub const MEMBERS: &[u8] = b"U";
pub const NOTICES: &[u8] = b"N";
pub const OUTBOXES: &[u8] = b"O";
/// Schedules and runbooks whose last run failed.
pub const FAILING: &[u8] = b"F";
pub const FAILING_SCHEDULES: &[u8] = b"Fs";
pub const FAILING_RUNBOOKS: &[u8] = b"Fr";
pub const POLLS: &[u8] = b"V";
pub const SEEN_FILES: &[u8] = b"W";
pub const POSTS: &[u8] = b"P";
pub const ROOMS: &[u8] = b"R";
pub const SENT: &[u8] = b"Q";
pub const SPECS: &[u8] = b"s";
pub const SCHEDULES: &[u8] = b"S";
/// Stages that a restore has brought in, and whose dependencies are still to be looked up.
pub const UNLINKED: &[u8] = b"u";
/// Jobs that end within one such span are listed by number, which lets them share a key.
const ENDING_SECONDS: i64 = 60;

pub fn join(prefix: &[u8], rest: &[u8]) -> Vec<u8> {
    [prefix, rest].concat()
}

/// Every key that starts so.
pub fn all(prefix: &[u8]) -> Range<Vec<u8>> {
    let mut end = prefix.to_vec();
    if let Some(last) = end.last_mut() {
        *last += 1;
    }
    prefix.to_vec()..end
}

pub fn job(number: u64) -> Vec<u8> {
    join(JOBS, &number.to_be_bytes())
}

/// Leads to a job's number.
pub fn id(bytes: &[u8]) -> Vec<u8> {
    join(IDS, bytes)
}

pub fn batch(bytes: &[u8]) -> Vec<u8> {
    join(BATCHES, bytes)
}

pub fn spec(number: u64) -> Vec<u8> {
    join(SPECS, &number.to_be_bytes())
}

pub fn idempotency(key: &str) -> Vec<u8> {
    join(IDEMPOTENCY, key.as_bytes())
}

fn numbered(kind: &[u8], id: Uuid, number: u64) -> Vec<u8> {
    [kind, id.as_bytes(), &number.to_be_bytes()].concat()
}

/// A batch's endings, in their order from 1.
pub fn batch_ending(batch: Uuid, rank: u64) -> Vec<u8> {
    numbered(BATCH_ENDINGS, batch, rank)
}

pub fn stage(id: Uuid) -> Vec<u8> {
    join(STAGES, id.as_bytes())
}

/// Leads to the number of a stage's job.
pub fn slot(stage: Uuid, position: u32) -> Vec<u8> {
    numbered(SLOTS, stage, position.into())
}

/// The stages that wait for a job, a batch or a stage, from 1. Rank 0 holds how many there are.
pub fn dependent(id: Uuid, rank: u64) -> Vec<u8> {
    numbered(DEPENDENTS, id, rank)
}

pub fn lock(name: &str) -> Vec<u8> {
    join(LOCKS, name.as_bytes())
}

/// The jobs of a run that wait for its lock, from 1. Rank 0 holds how many there are.
pub fn lock_waiter(run: Uuid, rank: u64) -> Vec<u8> {
    numbered(LOCK_WAITERS, run, rank)
}

fn timed(kind: &[u8], at: Timestamp, rest: &[u8]) -> Vec<u8> {
    [kind, &at.as_millisecond().max(0).to_be_bytes(), rest].concat()
}

/// For a key of `ALARMS` or `FIRINGS`.
pub fn time_and_rest(key: &[u8]) -> Option<(Timestamp, &[u8])> {
    let (millis, rest) = key.get(1..)?.split_first_chunk()?;
    Some((Timestamp::from_millisecond(i64::from_be_bytes(*millis)).ok()?, rest))
}

pub fn alarm(job: &Job) -> Option<Vec<u8>> {
    Some(timed(ALARMS, job.alarm()?, &job.number.to_be_bytes()))
}

pub fn firing(at: Timestamp, schedule: &str) -> Vec<u8> {
    timed(FIRINGS, at, schedule.as_bytes())
}

pub fn acted(began_at: Timestamp, call: Uuid) -> Vec<u8> {
    timed(ACTED, began_at, call.as_bytes())
}

pub fn document(kind: &str, name: &str) -> Vec<u8> {
    [DOCUMENTS, kind.as_bytes(), b"\0", name.as_bytes()].concat()
}

/// The prefix of their keys.
pub fn documents(kind: &str) -> Vec<u8> {
    document(kind, "")
}

pub fn schedule(name: &str) -> Vec<u8> {
    join(SCHEDULES, name.as_bytes())
}

pub fn schedule_arguments(name: &str) -> Vec<u8> {
    join(SCHEDULE_ARGUMENTS, name.as_bytes())
}

pub fn room(name: &str) -> Vec<u8> {
    join(ROOMS, name.as_bytes())
}

pub fn member(id: Uuid) -> Vec<u8> {
    join(MEMBERS, id.as_bytes())
}

/// The prefix of their keys.
pub fn posts(room: &str) -> Vec<u8> {
    [POSTS, room.as_bytes(), b"\0"].concat()
}

pub fn post(room: &str, number: u64) -> Vec<u8> {
    join(&posts(room), &number.to_be_bytes())
}

/// Leads from the call that sent a message to its number.
pub fn sent(id: Uuid) -> Vec<u8> {
    join(SENT, id.as_bytes())
}

pub fn outbox(destination: &str) -> Vec<u8> {
    join(OUTBOXES, destination.as_bytes())
}

pub fn notice(destination: &str, number: u64) -> Vec<u8> {
    [NOTICES, destination.as_bytes(), b"\0", &number.to_be_bytes()].concat()
}

pub fn failing_schedule(name: &str) -> Vec<u8> {
    join(FAILING_SCHEDULES, name.as_bytes())
}

pub fn failing_runbook(name: &str) -> Vec<u8> {
    join(FAILING_RUNBOOKS, name.as_bytes())
}

/// Leads to the time of a pickup's last poll.
pub fn poll(pickup: &str) -> Vec<u8> {
    join(POLLS, pickup.as_bytes())
}

pub fn seen_file(pickup: &str, path: &[u8]) -> Vec<u8> {
    [SEEN_FILES, pickup.as_bytes(), b"\0", path].concat()
}

/// The prefix of their keys.
pub fn seen_files(pickup: &str) -> Vec<u8> {
    seen_file(pickup, b"")
}

/// The prefix of their keys. Only a cluster has these, and the next three kinds.
pub fn file_blocks(file: &str) -> Vec<u8> {
    [FILE_BLOCKS, file.as_bytes(), b"\0"].concat()
}

pub fn file_block(file: &str, block: u64) -> Vec<u8> {
    join(&file_blocks(file), &block.to_be_bytes())
}

/// A lock that one node at a time holds.
pub fn node_lock(name: &[u8]) -> Vec<u8> {
    join(NODE_LOCKS, name)
}

/// Leads to how many jobs hold a slot on a server.
pub fn running(alias: &str) -> Vec<u8> {
    join(RUNNING, alias.as_bytes())
}

/// Leads to the id that a node took when it last joined.
pub fn session(node: &str) -> Vec<u8> {
    join(SESSIONS, node.as_bytes())
}

pub fn index(scope: &Scope, status: Status, number: u64) -> Vec<u8> {
    let rest = [&[status as u8][..], &number.to_be_bytes()];
    match scope {
        Scope::All => [b"x", rest[0], rest[1]].concat(),
        Scope::Alias(alias) => [b"y", alias.as_bytes(), b"\0", rest[0], rest[1]].concat(),
        Scope::Batch(id) => [b"z", &id.as_bytes()[..], rest[0], rest[1]].concat(),
    }
}

pub fn ending(second: i64, number: u64) -> Vec<u8> {
    [&b"e"[..], &(second.max(0) / ENDING_SECONDS).to_be_bytes(), &number.to_be_bytes()].concat()
}

/// The start of the span that a key of `ending` lies in.
pub fn ending_second(key: &[u8]) -> i64 {
    key[1..].first_chunk().map_or(0, |span| i64::from_be_bytes(*span) * ENDING_SECONDS)
}

/// Every key that lists the job as it stands. Each ends with the job's number.
pub fn listings(job: &Job) -> Vec<Vec<u8>> {
    let scopes = [Some(Scope::All), Some(Scope::Alias(job.alias.clone())), job.batch.map(Scope::Batch)];
    let ending = job.completed_at.map(|at| ending(at.as_second(), job.number));
    scopes.iter().flatten().map(|scope| index(scope, job.status, job.number)).chain(ending).chain(alarm(job)).collect()
}

/// For the kinds of key that are packed, how much of it names the pack.
pub fn shared_length(key: &[u8]) -> Option<usize> {
    match key.first()? {
        b'i' => Some(3),
        b'c' | b'e' | b'm' | b'x' | b'y' | b'z' => Some(key.len() - 1),
        _ => None,
    }
}

pub fn number_ending(key: &[u8]) -> u64 {
    key.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}
