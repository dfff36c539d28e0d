//! Jobs and batches as callers see them, in their language.

mod approval;
pub mod batch;
pub mod job;
mod notes;
pub mod outcomes;
pub mod room_message;
pub mod schedule;
pub mod sentences;
mod steps;

use schemars::JsonSchema;
use serde::Serialize;

pub use batch::{BatchView, reminder};
pub use job::JobView;

use super::{Call, Note};
use crate::error::Result;
use crate::i18n::msg;
use crate::store::Found;

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum View {
    Job(Box<JobView>),
    Batch(Box<batch::BatchView>),
}

pub async fn whole(call: &Call, found: Found) -> Result<View> {
    Ok(match found {
        Found::Job(job) => View::Job(Box::new(job::whole(call, &job).await?)),
        Found::Batch(batch) => View::Batch(Box::new(batch::whole(call, &batch).await?)),
    })
}

pub async fn note(call: &Call, found: &Found) -> Note {
    match found {
        Found::Job(job) => {
            let bytes =
                call.app.transfer_executor.progress(job.id).map(|progress| (progress.bytes, progress.total_bytes));
            let sentence = match sentences::reminder(call, job).await {
                Some(reminder) => reminder,
                None => sentences::state(call, job).await,
            };
            Note { message: call.say(&sentence), bytes }
        }
        Found::Batch(batch) => {
            let state = sentences::batch_state(batch);
            let reminded =
                reminder(call, batch).await.ok().flatten().map(|it| msg!("pair", first = state.clone(), second = it));
            Note { message: call.say(&reminded.unwrap_or(state)), bytes: None }
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Done {
    pub message: String,
}

pub fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    Some(items).filter(|items| !items.is_empty())
}
