//! Notices: what is sent to a webhook or a command, and the queue in which it waits.

use std::collections::HashSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::batch::Batch;
use super::job::Job;
use super::schedule::Run;
use crate::error::Error;

/// Of a transfer's failed or picked-up files, so that a notice stays small.
const KEPT_FILES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoticeEvent {
    Failed,
    Recovered,
    Approval,
    Missed,
    Completed,
    Reminder,
    Test,
}

/// As it stood at the event, since it may have changed or gone by the delivery.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Job(Box<Job>),
    Batch(Box<Batch>),
    /// A run that did not start.
    Schedule {
        name: String,
        runbook: Option<String>,
        run: Run,
    },
    Test,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    pub id: Uuid,
    pub event: NoticeEvent,
    pub at: Timestamp,
    pub subject: Subject,
    pub status: NoticeStatus,
    pub attempts: u32,
    pub last_attempt_at: Option<Timestamp>,
    pub last_error: Option<Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoticeStatus {
    Pending,
    Delivered,
    /// The endpoint kept refusing its content.
    Rejected,
    /// It was the oldest of a full backlog.
    Dropped,
}

/// One destination's notices, numbered from 0 and delivered in that order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outbox {
    /// The first that is still pending.
    pub next: u64,
    pub end: u64,
    /// How many were dropped or rejected, and of how many the destination has been told.
    pub lost: u64,
    pub lost_and_told: u64,
    /// Failed attempts in a row.
    pub failures: u32,
    pub retry_at: Option<Timestamp>,
}

/// What became of one attempt.
#[derive(Clone, Debug)]
pub enum DeliveryResult {
    /// It told of the losses up to this count.
    Delivered {
        lost_and_told: u64,
    },
    Failed {
        error: Error,
        retry_at: Timestamp,
    },
    Rejected(Error),
}

/// What one destination wants to hear of.
#[derive(Clone, Debug, Default)]
pub struct Subscription {
    pub destination: String,
    pub events: Vec<NoticeEvent>,
    pub servers: Option<HashSet<String>>,
    pub schedules: Option<Vec<String>>,
    pub runbooks: Option<Vec<String>>,
    pub backlog: u64,
}

impl NoticeEvent {
    pub const DEFAULT: [Self; 4] = [Self::Failed, Self::Recovered, Self::Approval, Self::Missed];
    pub const CHOICES: [Self; 6] =
        [Self::Failed, Self::Recovered, Self::Approval, Self::Missed, Self::Completed, Self::Reminder];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Subject {
    pub fn of_job(job: &Job) -> Self {
        let mut job = job.clone();
        for report in job.attempts.iter_mut().filter_map(|attempt| attempt.transfer.as_mut()) {
            report.failures.truncate(KEPT_FILES);
            if let Some(picked_up) = &mut report.picked_up {
                picked_up.names.truncate(KEPT_FILES);
            }
        }
        Self::Job(Box::new(job))
    }

    pub fn schedule(&self) -> Option<&String> {
        match self {
            Self::Job(job) => job.schedule.as_ref(),
            Self::Batch(batch) => batch.schedule.as_ref(),
            Self::Schedule { name, .. } => Some(name),
            Self::Test => None,
        }
    }

    pub fn runbook(&self) -> Option<&String> {
        match self {
            Self::Batch(batch) => batch.run.as_ref().map(|run| &run.runbook),
            Self::Schedule { runbook, .. } => runbook.as_ref(),
            Self::Job(_) | Self::Test => None,
        }
    }
}

impl Notice {
    pub fn new(event: NoticeEvent, subject: Subject) -> Self {
        Self {
            id: Uuid::new_v4(),
            event,
            at: super::now(),
            subject,
            status: NoticeStatus::Pending,
            attempts: 0,
            last_attempt_at: None,
            last_error: None,
        }
    }
}

impl Outbox {
    pub fn backlog(&self) -> u64 {
        self.end - self.next
    }
}

impl Subscription {
    /// The first of `events` that it wants, if its filters let the subject through.
    pub fn choose(&self, events: &[NoticeEvent], subject: &Subject) -> Option<NoticeEvent> {
        let lists = |names: &Option<Vec<String>>, name: Option<&String>| {
            names.as_ref().zip(name).is_some_and(|(names, name)| names.contains(name))
        };
        let is_named = (self.schedules.is_none() && self.runbooks.is_none())
            || lists(&self.schedules, subject.schedule())
            || lists(&self.runbooks, subject.runbook());
        events.iter().copied().find(|event| is_named && self.events.contains(event))
    }

    /// A notice whose servers cannot be told is sent all the same.
    pub fn covers(&self, servers: &[String]) -> bool {
        self.servers.as_ref().is_none_or(|wanted| servers.is_empty() || servers.iter().any(|it| wanted.contains(it)))
    }
}

#[cfg(test)]
mod tests {
    use super::NoticeEvent::{Completed, Recovered};
    use super::*;

    #[test]
    fn a_recovery_is_one_notice_under_the_name_that_the_destination_asks_for() {
        let chosen = |events: &[NoticeEvent]| {
            let subscription = Subscription { events: events.to_vec(), ..Subscription::default() };
            subscription.choose(&[Recovered, Completed], &Subject::Test)
        };
        assert_eq!(chosen(&[Completed, Recovered]), Some(Recovered));
        assert_eq!(chosen(&[Completed]), Some(Completed));
        assert_eq!(chosen(&[NoticeEvent::Failed]), None);
    }

    #[test]
    fn a_subject_passes_if_its_schedule_or_its_runbook_is_listed() {
        let subscription = Subscription {
            events: vec![Completed],
            schedules: Some(vec!["nightly".into()]),
            runbooks: Some(vec!["deploy".into()]),
            ..Subscription::default()
        };
        let passes = |schedule: Option<&str>| {
            let job = Job { schedule: schedule.map(str::to_owned), ..Job::default() };
            subscription.choose(&[Completed], &Subject::of_job(&job)).is_some()
        };
        assert_eq!([Some("nightly"), Some("deploy"), None].map(passes), [true, false, false]);
    }
}
