//! The tasks extension of 2026-07-28. A task is a job or a batch, so it outlasts the client and the daemon.

use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::model::{DetailedTask, Task, TaskPayload, TaskStatus};
use rmcp::service::RequestContext;
use serde_json::Value;
use uuid::Uuid;

use crate::error::{Error, Result, fail};
use crate::model::job::Status;
use crate::model::{elapsed, now};
use crate::pipeline::{Call, ToolResult};
use crate::store::Found;

/// A tenth of the task's age, within these bounds.
const POLL_MILLIS: (u64, u64) = (250, 5000);

/// The extension is forbidden under earlier revisions, which rmcp does not check.
pub fn are_wanted(context: &RequestContext<RoleServer>) -> bool {
    super::is_modern(context) && context.client_capabilities().is_some_and(|capabilities| capabilities.supports_tasks())
}

/// Only a whole id will do: a task's must not be guessable.
pub async fn find(call: &Call, id: &str) -> Result<Found> {
    call.find(&Uuid::try_parse(id).map_err(|_| fail!("unknown_id", id = id))?.to_string()).await
}

/// The task for what a call has started, unless that has ended already.
pub async fn started(call: &Call, result: &ToolResult) -> Option<Task> {
    let (id, _) = result.started.filter(|(_, status)| !status.has_ended())?;
    Some(task(call, &call.visible(id).await?).await)
}

async fn task(call: &Call, found: &Found) -> Task {
    let (created_at, completed_at) = match found {
        Found::Job(job) => (job.created_at, job.completed_at),
        Found::Batch(batch) => (batch.created_at, batch.completed_at),
    };
    let updated_at = completed_at.unwrap_or_else(now);
    let age = elapsed(created_at, updated_at);
    let message = crate::pipeline::views::note(call, found).await.message;
    Task::new(found.id(), TaskStatus::Working, created_at.to_string(), updated_at.to_string())
        .with_status_message(message)
        .with_ttl_ms((age + call.setup.config.queue.keep).as_millis() as u64)
        .with_poll_interval_ms((age.as_millis() as u64 / 10).clamp(POLL_MILLIS.0, POLL_MILLIS.1))
}

/// A job that failed is a task that completed, with the plain call's result: clients show no cause for a failed task.
pub async fn get(call: &Arc<Call>, id: &str) -> Result<DetailedTask> {
    let found = find(call, id).await?;
    let task = task(call, &found).await;
    let payload = match found.status() {
        Status::Cancelled => TaskPayload::Cancelled,
        status if status.has_ended() => {
            let result = serde_json::to_value(super::result(crate::pipeline::outcome(call, found).await?));
            let Ok(Value::Object(result)) = result else { return Err(Error::internal("result")) };
            TaskPayload::Completed { result }
        }
        _ => TaskPayload::Working,
    };
    Ok(DetailedTask::new(task, payload))
}

pub async fn cancel(call: Arc<Call>, id: &str) -> Result<()> {
    let arguments = [("id".into(), find(&call, id).await?.id().to_string().into()), ("wait".into(), 0.into())];
    crate::tools::call(call, "task_cancel", arguments.into_iter().collect()).await.map(drop)
}
