//! Schedules, and their next runs.

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Map, Value};

use super::Submission;
use crate::error::Result;
use crate::model::schedule::{Run, Schedule};

pub type Arguments = Map<String, Value>;

/// Runs that were missed or refused, and what they would have been about.
#[derive(Clone, Default)]
pub struct Unstarted {
    pub runs: Vec<Run>,
    pub servers: Vec<String>,
    pub runbook: Option<String>,
}

#[async_trait]
pub trait ScheduleStore: Send + Sync {
    async fn schedule(&self, name: &str) -> Result<Option<Schedule>>;

    async fn schedule_arguments(&self, name: &str) -> Result<Arguments>;

    /// In order, from the one after `after`.
    async fn schedule_names(&self, after: Option<&str>, limit: usize) -> Result<Vec<String>>;

    /// The earliest runs to come, each with its schedule's name.
    async fn next_runs(&self, limit: usize) -> Result<Vec<(Timestamp, String)>>;

    /// Does nothing, and says so, unless the schedule is still as `seen`. A run and the step past it are one commit.
    async fn replace_schedule(
        &self,
        seen: Option<Schedule>,
        schedule: Schedule,
        arguments: Option<Arguments>,
        run: Option<Submission>,
    ) -> Result<bool>;

    /// As `replace_schedule`, for a time that has come. The runs that did not start get their notices in that commit.
    async fn advance_schedule(
        &self,
        seen: Schedule,
        schedule: Schedule,
        run: Option<Submission>,
        unstarted: Unstarted,
    ) -> Result<bool>;

    async fn remove_schedule(&self, name: String) -> Result<()>;
}
