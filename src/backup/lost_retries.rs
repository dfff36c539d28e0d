//! For a recovery: marking the jobs whose retry only the audit remembers, so that it is not made again.

use std::collections::HashMap;

use uuid::Uuid;

use crate::model::audit::PastRecord;
use crate::model::job::Status;
use crate::pipeline::audit::NAMED_SERVERS;
use crate::store::Archived;

pub struct LostRetries<'a> {
    /// Each call of `task_retry`, by the id or the start of an id that it was given.
    by_typed_id: HashMap<String, Vec<&'a PastRecord>>,
    /// A retry goes on from the latest try, so the calls about a job or a batch also concern its retries.
    passed_on: HashMap<Uuid, Vec<&'a PastRecord>>,
    /// By call and server.
    new_jobs: HashMap<(Uuid, &'a str), Uuid>,
}

impl<'a> LostRetries<'a> {
    pub fn new(calls: impl Iterator<Item = &'a PastRecord>, endings: impl Iterator<Item = &'a PastRecord>) -> Self {
        let mut by_typed_id: HashMap<_, Vec<_>> = HashMap::new();
        for call in calls.filter(|call| call.tool.as_deref() == Some("task_retry")) {
            let typed = call.arguments["id"].as_str().unwrap_or_default().to_lowercase();
            by_typed_id.entry(typed.chars().filter(char::is_ascii_hexdigit).collect()).or_default().push(call);
        }
        let mut new_jobs = HashMap::new();
        for ending in endings {
            if let Some(alias) = ending.servers.first() {
                new_jobs.insert((ending.batch_id.unwrap_or(ending.id), alias.as_str()), ending.id);
            }
        }
        Self { by_typed_id, passed_on: HashMap::new(), new_jobs }
    }

    /// Oldest first.
    fn calls_about(&self, id: Uuid, retry_of: Option<Uuid>) -> Vec<&'a PastRecord> {
        let digits = id.simple().to_string();
        let named = (1..=digits.len()).filter_map(|length| self.by_typed_id.get(&digits[..length]));
        let inherited = retry_of.and_then(|earlier| self.passed_on.get(&earlier));
        let mut calls: Vec<_> = named.chain(inherited).flatten().copied().collect();
        calls.sort_by_key(|call| call.seq);
        calls
    }

    /// Takes the store's jobs, oldest first, once their endings are known.
    pub fn mark(&mut self, Archived { job, batch, .. }: &mut Archived) {
        if self.by_typed_id.is_empty() {
            return;
        }
        let own_call = job.batch.unwrap_or(job.id);
        let is_later = |call: &&PastRecord| call.id != own_call && call.at >= job.created_at;
        let mut calls = self.calls_about(job.id, job.retry_of);
        if let Some(batch) = batch {
            let mut about_batch = self.calls_about(batch.id, batch.retry_of);
            about_batch.retain(is_later);
            batch.retried_as = batch.retried_as.or(about_batch.first().map(|call| call.id));
            calls.extend(&about_batch);
            self.passed_on.insert(batch.id, about_batch);
        }
        calls.retain(is_later);
        calls.retain(|call| call.servers.contains(&job.alias) || call.servers.len() >= NAMED_SERVERS);
        if job.retried {
            self.passed_on.insert(job.id, calls);
        } else if let Some(call) = calls.iter().min_by_key(|call| call.seq)
            && job.status != Status::Completed
        {
            job.retried = true;
            job.retried_as = self.new_jobs.get(&(call.id, job.alias.as_str())).copied();
        }
    }
}
