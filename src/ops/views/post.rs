//! A post in a room. An event is put into words when it is read, in its reader's language.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::batch::BatchView;
use super::{JobView, View, sentences};
use crate::error::Result;
use crate::i18n::{Message, msg};
use crate::model::room::{Body, Happening, Post};
use crate::ops::Call;
use crate::store::Found;

/// The sender of events. No member may take this name.
pub const CONVOI: &str = "convoi";

#[derive(Default, Serialize, JsonSchema)]
pub struct PostView {
    pub message: String,
    sender: Option<String>,
    timestamp: Option<String>,
    message_id: Option<String>,
    pub cursor: String,
    event: Option<Happening>,
    job: Option<Box<JobView>>,
    batch: Option<Box<BatchView>>,
}

fn sentence(call: &Call, found: &Found, happening: Happening) -> Message {
    let job = match found {
        Found::Batch(batch) => return msg!("event-batch", id = batch.id, state = sentences::batch_state(batch)),
        Found::Job(job) => job,
    };
    let state = match happening {
        Happening::Ended | Happening::Approval => sentences::state(call, job),
        Happening::Reminder => {
            sentences::reminder(call, job).unwrap_or_else(|| msg!("reminder-past", state = sentences::state(call, job)))
        }
    };
    match &job.name {
        Some(name) => msg!("event-step", id = job.id, name = name, alias = &job.alias, state = state),
        None => msg!("event-job", id = job.id, alias = &job.alias, state = state),
    }
}

/// `is_whole` adds the job or batch that an event is about.
pub async fn view(call: &Arc<Call>, post: Post, cursor: u64, is_whole: bool) -> Result<PostView> {
    let mut view = PostView {
        timestamp: Some(post.at.to_string()),
        message_id: Some(post.id.to_string()),
        cursor: cursor.to_string(),
        ..PostView::default()
    };
    let (id, happening) = match post.body {
        Body::Words { sender, text, .. } => return Ok(PostView { message: text, sender: Some(sender), ..view }),
        Body::Event { id, happening } => (id, happening),
    };
    (view.sender, view.event) = (Some(CONVOI.into()), Some(happening));
    let found = match call.scheduler.store.get(id) {
        Err(error) if error.code() == "unknown_id" => {
            return Ok(PostView { message: call.say(&msg!("event-forgotten", id = id)), ..view });
        }
        found => found?,
    };
    view.message = call.say(&sentence(call, &found, happening));
    if is_whole {
        match super::whole(call, found).await? {
            View::Job(job) => view.job = Some(job),
            View::Batch(batch) => view.batch = Some(batch),
        }
    }
    Ok(view)
}
