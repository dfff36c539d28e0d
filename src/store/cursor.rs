//! Going through a listing of any length, with one page in memory.

use super::{Page, Scope, Store};
use crate::error::Result;
use crate::model::job::{Job, Status};

const PAGE: usize = 500;

pub struct JobCursor<'a> {
    store: &'a dyn Store,
    scope: Scope,
    statuses: &'a [Status],
    next_page: Page,
    jobs: std::vec::IntoIter<Job>,
}

impl<'a> JobCursor<'a> {
    pub fn oldest_first(store: &'a dyn Store, scope: Scope, statuses: &'a [Status]) -> Self {
        Self { store, scope, statuses, next_page: Page::After(0), jobs: Default::default() }
    }

    pub fn newest_first(store: &'a dyn Store, scope: Scope, statuses: &'a [Status]) -> Self {
        Self { store, scope, statuses, next_page: Page::Before(u64::MAX), jobs: Default::default() }
    }

    pub async fn next(&mut self) -> Result<Option<Job>> {
        if self.jobs.len() == 0 {
            let jobs = self.store.list(&self.scope, self.statuses, self.next_page, PAGE).await?;
            if let Some(last) = jobs.last() {
                self.next_page = match self.next_page {
                    Page::After(_) => Page::After(last.number),
                    Page::Before(_) => Page::Before(last.number),
                };
            }
            self.jobs = jobs.into_iter();
        }
        Ok(self.jobs.next())
    }
}
