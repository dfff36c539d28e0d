//! Searching jobs as they are stored, so that few of them need to be decoded.

use std::ops::Range;

use jiff::Timestamp;

use super::keys;
use super::reader::Reader;
use crate::error::Result;
use crate::model::job::{Job, UNFINISHED};
use crate::store::search::patterns;
use crate::store::{Candidates, JobFilter, Page, Scope};

const JOBS_IN_A_STRETCH: usize = 20_000;

impl Reader {
    pub fn search(&self, filter: &JobFilter, numbers: Range<u64>, limit: usize) -> Result<Candidates> {
        let database = self.database();
        let patterns = patterns(filter)?;
        let mut found = Candidates::default();
        let mut last = None;
        let range = keys::job(numbers.start)..keys::job(numbers.end);
        database.each_backward(range, JOBS_IN_A_STRETCH, |stored| {
            found.examined += 1;
            if patterns.iter().all(|pattern| pattern.is_match(&stored)) {
                found.jobs.extend(Some(database.decode::<Job>(&stored)?).filter(|job| filter.admits(job)));
            }
            last = Some(stored);
            Ok(found.jobs.len() < limit)
        })?;
        let last = last.map(|stored| database.decode::<Job>(&stored)).transpose()?;
        found.reached = last.map(|job| (job.number, job.created_at));
        // What was read may belong to a commit that is not on the disk yet.
        let mut committed = Vec::new();
        for job in &found.jobs {
            committed.extend(database.get::<Job>(&keys::job(job.number))?.filter(|job| filter.admits(job)));
        }
        Ok(Candidates { jobs: committed, ..found })
    }

    pub fn first_number_since(&self, since: Timestamp) -> Result<u64> {
        // The unfinished first: one that ends meanwhile is then among the endings.
        let next = self.totals()?.last_number + 1;
        let mut first = self.list(&Scope::All, &UNFINISHED, Page::After(0), 1)?.pop().map_or(next, |job| job.number);
        let endings = keys::ending(since.as_second(), 0)..keys::ending(i64::MAX, 0);
        self.each_key(endings, |key| first = first.min(keys::number_ending(key)))?;
        Ok(first)
    }
}
