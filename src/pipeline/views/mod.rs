//! Jobs and batches as callers see them, in their language.

mod approval;
pub mod batch;
mod causes;
pub mod job;
mod notes;
pub mod outcomes;
pub mod room_message;
pub mod run;
pub mod schedule;
pub mod sentences;
mod steps;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use approval::ApprovalView;
pub use batch::{BatchView, reminder};
pub use job::JobView;

use super::{Call, ProgressUpdate};
use crate::error::Result;
use crate::i18n::msg;
use crate::model::job::Status;
use crate::store::Found;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum View {
    Job(Box<JobView>),
    Batch(Box<batch::BatchView>),
}

impl View {
    pub fn id(&self) -> &str {
        match self {
            Self::Job(job) => &job.id,
            Self::Batch(batch) => &batch.batch_id,
        }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Job(job) => job.status,
            Self::Batch(batch) => batch.status,
        }
    }

    pub fn message(&self) -> &str {
        match self {
            Self::Job(job) => &job.message,
            Self::Batch(batch) => &batch.message,
        }
    }

    pub fn approval(&self) -> Option<&ApprovalView> {
        match self {
            Self::Job(job) => job.approval.as_ref(),
            Self::Batch(batch) => batch.approval.as_ref(),
        }
    }
}

pub async fn whole(call: &Call, found: Found) -> Result<View> {
    Ok(match found {
        Found::Job(job) => View::Job(Box::new(job::whole(call, &job).await?)),
        Found::Batch(batch) => View::Batch(Box::new(batch::whole(call, &batch).await?)),
    })
}

pub async fn note(call: &Call, found: &Found) -> ProgressUpdate {
    match found {
        Found::Job(job) => {
            let bytes =
                call.app.transfer_executor.progress(job.id).map(|progress| (progress.bytes, progress.total_bytes));
            let sentence = match sentences::reminder(call, job).await {
                Some(reminder) => reminder,
                None => sentences::state(call, job).await,
            };
            ProgressUpdate { message: call.say(&sentence), bytes }
        }
        Found::Batch(batch) => {
            let state = sentences::batch_state(batch);
            let reminded =
                reminder(call, batch).await.ok().flatten().map(|it| msg!("pair", first = state.clone(), second = it));
            ProgressUpdate { message: call.say(&reminded.unwrap_or(state)), bytes: None }
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Acknowledgement {
    pub message: String,
}

pub fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    Some(items).filter(|items| !items.is_empty())
}
