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

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

pub use batch::{BatchView, reminder};
pub use job::JobView;

use super::{Call, Note};
use crate::error::Result;
use crate::i18n::msg;
use crate::store::Found;
use crate::sync::blocking;

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum View {
    Job(Box<JobView>),
    Batch(Box<batch::BatchView>),
}

pub async fn whole(call: &Arc<Call>, found: Found) -> Result<View> {
    let call = call.clone();
    Ok(match found {
        Found::Job(job) => View::Job(Box::new(job::whole(&call, &job)?)),
        Found::Batch(batch) => View::Batch(Box::new(blocking(move || batch::whole(&call, &batch)).await?)),
    })
}

pub fn note(call: &Call, found: &Found) -> Note {
    match found {
        Found::Job(job) => {
            let bytes =
                call.app.transfer_executor.progress(job.id).map(|progress| (progress.bytes, progress.total_bytes));
            Note {
                message: call.say(&sentences::reminder(call, job).unwrap_or_else(|| sentences::state(call, job))),
                bytes,
            }
        }
        Found::Batch(batch) => {
            let state = sentences::batch_state(batch);
            let reminded =
                reminder(call, batch).ok().flatten().map(|it| msg!("pair", first = state.clone(), second = it));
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
