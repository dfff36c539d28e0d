//! Which job goes next: the highest priority, then the server with the fewest running, then in turn.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use uuid::Uuid;

use crate::model::job::Job;

type Ticket = (Reverse<i64>, u64, Uuid);
type Rank = (Reverse<i64>, usize, u64);

#[derive(Default)]
struct Line {
    waiting: BTreeSet<Ticket>,
    running: usize,
    turn: u64,
    rank: Option<Rank>,
}

#[derive(Default)]
pub struct Picker {
    lines: HashMap<Arc<str>, Line>,
    /// The servers that have a job waiting and a slot for it.
    ready: BTreeMap<Rank, Arc<str>>,
    timed: BTreeMap<(Timestamp, Ticket), Arc<str>>,
    pub running: usize,
    turns: u64,
    max_running: usize,
    max_per_server: usize,
}

fn ticket(job: &Job) -> Ticket {
    (Reverse(job.priority), job.number, job.id)
}

impl Picker {
    fn change(&mut self, alias: Arc<str>, change: impl FnOnce(&mut Line)) {
        self.turns += 1;
        let line = self.lines.entry(alias.clone()).or_insert_with(|| Line { turn: self.turns, ..Line::default() });
        line.rank.and_then(|rank| self.ready.remove(&rank));
        change(line);
        line.rank = line
            .waiting
            .first()
            .filter(|_| line.running < self.max_per_server)
            .map(|first| (first.0, line.running, line.turn));
        match line.rank {
            Some(rank) => drop(self.ready.insert(rank, alias)),
            None if line.running == 0 && line.waiting.is_empty() => drop(self.lines.remove(&alias)),
            None => {}
        }
    }

    pub fn set_limits(&mut self, max_running: usize, max_per_server: usize) {
        self.max_running = max_running;
        if std::mem::replace(&mut self.max_per_server, max_per_server) != max_per_server {
            for alias in self.lines.keys().cloned().collect::<Vec<_>>() {
                self.change(alias, |_| {});
            }
        }
    }

    pub fn add(&mut self, job: &Job, now: Timestamp) {
        match job.run_at.filter(|at| *at > now) {
            Some(at) => drop(self.timed.insert((at, ticket(job)), job.alias.as_str().into())),
            None => self.change(job.alias.as_str().into(), |line| _ = line.waiting.insert(ticket(job))),
        }
    }

    pub fn withdraw(&mut self, job: &Job) {
        job.run_at.and_then(|at| self.timed.remove(&(at, ticket(job))));
        self.change(job.alias.as_str().into(), |line| _ = line.waiting.remove(&ticket(job)));
    }

    /// Takes a slot whatever the limits, as a job that is already running does.
    pub fn occupy(&mut self, alias: Arc<str>) {
        self.running += 1;
        self.change(alias, |line| line.running += 1);
    }

    pub fn release(&mut self, alias: Arc<str>) {
        self.running -= 1;
        self.change(alias, |line| line.running -= 1);
    }

    pub fn take(&mut self, now: Timestamp) -> Option<(Uuid, Arc<str>)> {
        while let Some(due) = self.timed.first_entry().filter(|first| first.key().0 <= now) {
            let ((_, ticket), alias) = due.remove_entry();
            self.change(alias, |line| _ = line.waiting.insert(ticket));
        }
        let alias = self.ready.first_key_value().filter(|_| self.running < self.max_running)?.1.clone();
        let mut taken = None;
        let turn = self.turns + 1;
        self.change(alias.clone(), |line| {
            (taken, line.turn) = (line.waiting.pop_first(), turn);
            line.running += 1;
        });
        self.running += 1;
        Some((taken?.2, alias))
    }

    pub fn next_time(&self) -> Option<Timestamp> {
        self.timed.first_key_value().map(|((at, _), _)| *at)
    }

    pub fn is_waiting(&self, job: &Job) -> bool {
        self.lines.get(job.alias.as_str()).is_some_and(|line| line.waiting.contains(&ticket(job)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn priority_comes_first_and_servers_take_turns() {
        let mut picker = Picker::default();
        let now = Timestamp::UNIX_EPOCH;
        picker.set_limits(1, 8);
        for (number, (alias, priority)) in
            (1..).zip([("a", 0), ("a", 0), ("a", 0), ("b", 0), ("b", 0), ("c", 0), ("c", 5)])
        {
            picker.add(
                &Job { id: Uuid::from_u128(number.into()), number, alias: alias.into(), priority, ..Job::default() },
                now,
            );
        }
        let mut order = Vec::new();
        while let Some((id, alias)) = picker.take(now) {
            assert!(picker.take(now).is_none(), "past the global limit");
            picker.release(alias);
            order.push(id.as_u128());
        }
        assert_eq!(order, [7, 1, 4, 6, 2, 5, 3]);
        assert!(picker.lines.is_empty());
    }

    fn job(number: u64, alias: &str) -> Job {
        Job { id: Uuid::from_u128(number.into()), number, alias: alias.into(), ..Job::default() }
    }

    fn take_all(picker: &mut Picker, now: Timestamp) -> Vec<u128> {
        std::iter::from_fn(|| picker.take(now)).map(|(id, _)| id.as_u128()).collect()
    }

    #[test]
    fn a_full_server_holds_up_no_other_and_a_raised_limit_applies_at_once() {
        let mut picker = Picker::default();
        let now = Timestamp::UNIX_EPOCH;
        picker.set_limits(10, 1);
        picker.occupy("a".into());
        for (number, alias) in [(1, "a"), (2, "a"), (3, "b")] {
            picker.add(&job(number, alias), now);
        }
        assert_eq!(take_all(&mut picker, now), [3]);
        picker.set_limits(10, 2);
        assert_eq!(take_all(&mut picker, now), [1]);
        picker.release("a".into());
        assert_eq!(take_all(&mut picker, now), [2]);
    }

    #[test]
    fn a_job_waits_for_its_time_and_a_withdrawn_one_never_goes() {
        let mut picker = Picker::default();
        let now = Timestamp::UNIX_EPOCH;
        let later = Timestamp::from_second(60).unwrap();
        picker.set_limits(10, 10);
        let timed = |number| Job { run_at: Some(later), ..job(number, "a") };
        for job in [timed(1), timed(2), job(3, "a")] {
            picker.add(&job, now);
        }
        picker.withdraw(&timed(2));
        picker.withdraw(&job(3, "a"));
        assert!(take_all(&mut picker, now).is_empty());
        assert_eq!(picker.next_time(), Some(later));
        assert_eq!(take_all(&mut picker, later), [1]);
        assert_eq!(picker.next_time(), None);
    }
}
