//! One record of the audit, as it stands in the file.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::is_default;
use super::job::{Job, Status};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    /// Written before the call has any effect.
    #[default]
    Call,
    /// How a call that starts no job went, or why one started none.
    Outcome,
    /// A job came to need an approval only at its launch.
    Asked,
    Approval,
    Ended,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Record {
    pub event: Event,
    /// Of the call, which is also that of its job or batch.
    pub id: Uuid,
    #[serde(skip_serializing_if = "is_default")]
    pub batch_id: Option<Uuid>,
    /// For a runbook's step, which is in no batch.
    #[serde(skip_serializing_if = "is_default")]
    pub run_id: Option<Uuid>,
    #[serde(skip_serializing_if = "is_default")]
    pub who: Option<String>,
    /// The operator's account, or the agent's client.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub pid: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub schedule: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub servers: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub arguments: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub verdict: Option<&'static str>,
    #[serde(skip_serializing_if = "is_default")]
    pub outcome: Option<Status>,
    #[serde(skip_serializing_if = "is_default")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<u32>,
    /// A sentence as data, which its reader translates.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Value,
}

/// A record as it is read back.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PastRecord {
    pub seq: u64,
    pub at: Timestamp,
    pub event: Event,
    pub id: Uuid,
    pub batch_id: Option<Uuid>,
    pub run_id: Option<Uuid>,
    pub who: Option<String>,
    pub name: Option<String>,
    pub schedule: Option<String>,
    pub tool: Option<String>,
    pub servers: Vec<String>,
    pub arguments: Value,
    pub outcome: Option<Status>,
    pub code: Option<String>,
    pub exit_code: Option<u32>,
    pub verdict: Option<String>,
    pub reason: Value,
}

/// Each of its fields is the start of what a record must hold, but for `alias` and the times.
#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AuditFilter {
    pub alias: Option<String>,
    pub who: Option<String>,
    pub tool: Option<String>,
    pub id: Option<String>,
    pub verdict: Option<String>,
    /// In Unix milliseconds.
    pub since: Option<i64>,
    pub until: Option<i64>,
}

impl PastRecord {
    pub fn call_id(&self) -> Uuid {
        self.batch_id.or(self.run_id).unwrap_or(self.id)
    }

    /// As a job's `who` has it.
    pub fn caller(&self) -> Option<String> {
        let who = self.who.clone()?;
        Some(self.name.as_ref().map_or(who.clone(), |name| format!("{who}:{name}")))
    }
}

impl AuditFilter {
    pub fn admits(&self, record: &PastRecord) -> bool {
        let starts = |given: &Option<String>, value: Option<&String>| {
            given.as_ref().is_none_or(|given| value.is_some_and(|value| value.starts_with(given)))
        };
        let is_caller = |typed: &String| {
            record.caller().is_some_and(|who| who.starts_with(typed) || super::role::names_caller(typed, &who))
        };
        let mut ids = [record.call_id(), record.id].into_iter();
        self.who.as_ref().is_none_or(is_caller)
            && starts(&self.tool, record.tool.as_ref())
            && starts(&self.verdict, record.verdict.as_ref())
            && self.alias.as_ref().is_none_or(|alias| record.servers.contains(alias))
            && self.id.as_ref().is_none_or(|given| ids.any(|id| id.to_string().starts_with(given)))
            && self.since.is_none_or(|since| record.at.as_millisecond() >= since)
            && self.until.is_none_or(|until| record.at.as_millisecond() <= until)
    }
}

impl Event {
    /// It tells what became of a job, and not what somebody asked.
    pub fn is_about_a_job(self) -> bool {
        matches!(self, Self::Asked | Self::Ended)
    }
}

impl Record {
    pub fn about(job: &Job, event: Event) -> Self {
        let last = job.steps().last().and_then(|step| step.end.as_ref()).filter(|_| event == Event::Ended);
        let code = job.error.as_ref().map(|error| error.code().name().to_owned());
        Self {
            event,
            id: job.id,
            batch_id: job.batch,
            run_id: job.step_of.map(|step| step.run),
            servers: vec![job.alias.clone()],
            verdict: (code.as_deref() == Some("denied")).then_some("deny").or((event == Event::Asked).then_some("ask")),
            outcome: job.status.has_ended().then_some(job.status),
            exit_code: last.and_then(|end| end.exit_code),
            code,
            ..Self::default()
        }
    }
}
