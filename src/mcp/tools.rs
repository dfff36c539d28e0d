//! Listing tools, and answering a call to one.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CreateTaskResult, ProgressNotificationParam, Tool, ToolAnnotations,
};
use serde::Deserialize;
use tokio::sync::mpsc;

use super::{Context, Handler, tasks};
use crate::daemon::hello::{CALL_KEY, CallTag};
use crate::error::{Result, fail};
use crate::i18n::Language;
use crate::ops::{self, Call, Effect, Note};

pub fn listed(tool: &ops::Tool, language: Language) -> Tool {
    use Effect::{Adjusts, EditsRecords, Reads, ReadsServers, RunsJobs, Schedules, Stops};
    let mut listed = Tool::new(tool.name, tool.description(language), tool.input_schema(language));
    let annotations = ToolAnnotations::new()
        .read_only(matches!(tool.effect, Reads | ReadsServers))
        .destructive(matches!(tool.effect, RunsJobs | Schedules | Stops | EditsRecords))
        .idempotent(!matches!(tool.effect, RunsJobs | Adjusts))
        .open_world(matches!(tool.effect, RunsJobs | Schedules | Stops | ReadsServers));
    (listed.title, listed.annotations, listed.output_schema) =
        (Some(tool.title(language)), Some(annotations), Some(Arc::new((tool.output_schema)())));
    listed
}

impl Handler {
    pub(super) async fn answer(&self, request: CallToolRequestParams, context: &Context) -> Result<CallToolResponse> {
        let (token, scheduler, caller) =
            (context.meta.get_progress_token(), self.scheduler.clone(), self.caller.clone());
        let call = match context.meta.get(CALL_KEY).and_then(|tag| CallTag::deserialize(tag).ok()) {
            Some(tag) => Call::sent_as(tag.id, tag.at, scheduler, caller)?,
            None => Call::new(scheduler, caller)?,
        };
        let (sender, mut notes) = token.as_ref().map(|_| mpsc::channel::<Note>(1)).unzip();
        let call = Arc::new(Call { notes: sender, ..call });
        let mut answer = Box::pin(ops::dispatch(call.clone(), &request.name, request.arguments.unwrap_or_default()));
        let mut progress = 0.0_f64;
        let answer = loop {
            tokio::select! {
                biased;
                // Only the wait ends: a job goes on.
                () = self.gone.cancelled() => return Err(fail!("cancelled")),
                () = context.ct.cancelled() => return Err(fail!("cancelled")),
                answer = &mut answer => break answer?,
                Some((note, token)) = async { notes.as_mut()?.recv().await.zip(token.clone()) } => {
                    // It must rise at each notification, even while nothing moves.
                    progress = (progress + 1.0).max(note.bytes.map_or(0.0, |(done, _)| done as f64));
                    let mut notification = ProgressNotificationParam::new(token, progress).with_message(note.message);
                    notification.total = note.bytes.map(|(_, total)| (total as f64).max(progress));
                    drop(context.peer.notify_progress(notification).await);
                }
            }
        };
        let may_be_task = ops::find(&request.name).is_ok_and(ops::Tool::gives_orders) && tasks::are_wanted(context);
        Ok(match may_be_task.then(|| tasks::started(&call, &answer)).flatten() {
            Some(task) => CallToolResponse::Task(CreateTaskResult::new(task)),
            None => super::result(answer).into(),
        })
    }
}
