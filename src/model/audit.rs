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
    #[serde(skip_serializing_if = "is_default")]
    pub who: Option<String>,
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
    pub who: Option<String>,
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
            servers: vec![job.alias.clone()],
            verdict: (code.as_deref() == Some("denied")).then_some("deny").or((event == Event::Asked).then_some("ask")),
            outcome: job.status.has_ended().then_some(job.status),
            exit_code: last.and_then(|end| end.exit_code),
            code,
            ..Self::default()
        }
    }
}
