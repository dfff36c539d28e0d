//! A post in a room. An event is put into words when it is read, in its reader's language, and as things stood then.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::batch::BatchView;
use super::{JobView, View, sentences};
use crate::error::{Code, Result};
use crate::i18n::{Message, msg};
use crate::model::attempt::Attempt;
use crate::model::elapsed;
use crate::model::job::{Job, Status};
use crate::model::room::{Body, JobEvent, RoomMessage};
use crate::pipeline::Call;
use crate::store::Found;

/// The sender of events. No member may take this name.
pub const CONVOI: &str = "convoi";

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct RoomMessageView {
    pub message: String,
    pub sender: Option<String>,
    pub timestamp: Option<String>,
    pub message_id: Option<String>,
    pub cursor: String,
    pub event: Option<JobEvent>,
    /// Where `job` and `batch` are left out, the one that an event is about, and how it stood then.
    pub subject_id: Option<String>,
    pub status: Option<Status>,
    pub is_batch: Option<bool>,
    pub job: Option<Box<JobView>>,
    pub batch: Option<Box<BatchView>>,
}

/// The job when it asked for an approval or its reminder came due, which was at `at`.
fn as_it_was(mut job: Job, happening: JobEvent, at: Timestamp) -> Job {
    if happening == JobEvent::Ended {
        return job;
    }
    let is_running = |attempt: &Attempt| attempt.ended_at.is_none_or(|end| end > at);
    job.attempts
        .retain(|attempt| attempt.started_at <= at && (happening == JobEvent::Reminder || !is_running(attempt)));
    let awaited_approval = job.status == Status::AwaitingApproval && job.attempts.is_empty();
    job.status = match job.attempts.last_mut().filter(|attempt| is_running(attempt)) {
        Some(attempt) => {
            (attempt.ended_at, attempt.error, attempt.transfer) = (None, None, None);
            Status::Running
        }
        None if happening == JobEvent::Approval || awaited_approval => Status::AwaitingApproval,
        None => Status::Pending,
    };
    if let Some(approval) = job.approval.as_mut().filter(|_| happening == JobEvent::Approval) {
        approval.by = None;
    }
    Job { error: None, completed_at: None, retried_as: None, cancel_asked: false, ..job }
}

async fn job_sentence(call: &Call, job: &Job, happening: JobEvent, at: Timestamp) -> Message {
    let state = match (happening, sentences::reminder(call, job).await, job.started_at()) {
        (JobEvent::Ended | JobEvent::Approval, ..) => sentences::state(call, job).await,
        (_, Some(standing), _) => standing,
        (_, None, Some(start)) if job.status == Status::Running => {
            msg!("reminder-was_running", duration = elapsed(start, at))
        }
        _ => msg!("reminder-was_pending", duration = elapsed(job.created_at, at)),
    };
    match &job.name {
        Some(name) => msg!("event-step", id = job.id, name = name, alias = &job.alias, state = state),
        None => msg!("event-job", id = job.id, alias = &job.alias, state = state),
    }
}

/// `is_whole` adds the job or batch that an event is about.
pub async fn view(call: &Call, post: RoomMessage, cursor: u64, is_whole: bool) -> Result<RoomMessageView> {
    let mut view = RoomMessageView {
        timestamp: Some(post.at.to_string()),
        message_id: Some(post.id.to_string()),
        cursor: cursor.to_string(),
        ..RoomMessageView::default()
    };
    let (id, happening) = match post.body {
        Body::Words { sender, text, .. } => return Ok(RoomMessageView { message: text, sender: Some(sender), ..view }),
        Body::Event { id, happening } => (id, happening),
    };
    (view.sender, view.event) = (Some(CONVOI.into()), Some(happening));
    let found = match call.app.store.get(id).await {
        Err(error) if error.code() == Code::UnknownId => {
            return Ok(RoomMessageView { message: call.say(&msg!("event-forgotten", id = id)), ..view });
        }
        found => found?,
    };
    let found = match found {
        Found::Job(job) => {
            let job = as_it_was(*job, happening, post.at);
            view.message = call.say(&job_sentence(call, &job, happening, post.at).await);
            Found::Job(Box::new(job))
        }
        Found::Batch(batch) if happening == JobEvent::Approval => {
            let state = msg!("batch-awaiting_approval", count = batch.total(), id = batch.id);
            view.message = call.say(&msg!("event-batch", id = batch.id, state = state));
            if is_whole {
                let then = super::batch::changed(call, &batch, |job| as_it_was(job, happening, post.at));
                view.batch = Some(Box::new(then.await?));
            } else {
                view.subject_id = Some(id.to_string());
                view.status = Some(Status::AwaitingApproval);
                view.is_batch = Some(true);
            }
            return Ok(view);
        }
        Found::Batch(batch) => {
            view.message = call.say(&msg!("event-batch", id = batch.id, state = sentences::batch_state(&batch)));
            Found::Batch(batch)
        }
    };
    if is_whole {
        match super::whole(call, found).await? {
            View::Job(job) => view.job = Some(job),
            View::Batch(batch) => view.batch = Some(batch),
        }
    } else {
        view.subject_id = Some(id.to_string());
        view.status = Some(found.status());
        view.is_batch = matches!(found, Found::Batch(_)).then_some(true);
    }
    Ok(view)
}
