//! MCP, for one client's connection.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::Instant;
use uuid::Uuid;

use crate::daemon::hello::{CALL_KEY, CallTag, VERSION};
use crate::error::{Result, fail};
use crate::i18n::Language;
use crate::model::{elapsed, now};
use crate::ops::{self, Answer, Call, Caller, Effect, Note, TOOLS};
use crate::scheduler::Scheduler;

pub struct Handler {
    pub scheduler: Arc<Scheduler>,
    pub caller: Arc<Caller>,
}

fn listed(tool: &ops::Tool, language: Language) -> Tool {
    let mut listed = Tool::new(tool.name, tool.description(language), tool.input_schema(language));
    let annotations = ToolAnnotations::new()
        .read_only(matches!(tool.effect, Effect::Reads | Effect::ReadsServers))
        .destructive(matches!(tool.effect, Effect::RunsJobs | Effect::Stops | Effect::EditsRecords))
        .idempotent(!matches!(tool.effect, Effect::RunsJobs | Effect::Adjusts))
        .open_world(matches!(tool.effect, Effect::RunsJobs | Effect::Stops | Effect::ReadsServers));
    (listed.title, listed.annotations, listed.output_schema) =
        (Some(tool.title(language)), Some(annotations), Some(Arc::new((tool.output_schema)())));
    listed
}

impl Handler {
    fn language(&self) -> Language {
        self.caller.language(self.scheduler.live_setup.last().ok().as_ref().map(|setup| &setup.config))
    }

    async fn answer(&self, request: CallToolRequestParams, context: RequestContext<RoleServer>) -> Result<Answer> {
        let tag = context
            .meta
            .get(CALL_KEY)
            .and_then(|tag| serde_json::from_value(tag.clone()).ok())
            .unwrap_or(CallTag { id: Uuid::new_v4(), at: now() });
        let (token, (sender, mut notes)) = (context.meta.get_progress_token(), mpsc::channel::<Note>(1));
        let call = Call {
            setup: self.scheduler.setup()?,
            scheduler: self.scheduler.clone(),
            caller: self.caller.clone(),
            id: tag.id,
            began: Instant::now().checked_sub(elapsed(tag.at, now())).unwrap_or_else(Instant::now),
            notes: token.is_some().then_some(sender),
        };
        let mut answer =
            std::pin::pin!(ops::dispatch(Arc::new(call), &request.name, request.arguments.unwrap_or_default()));
        let mut progress = 0.0_f64;
        loop {
            tokio::select! {
                biased;
                answer = &mut answer => return answer,
                // Only the wait ends: the job goes on.
                () = context.ct.cancelled() => return Err(fail!("cancelled")),
                Some((note, token)) = async { notes.recv().await.zip(token.clone()) } => {
                    // It must rise at each notification, even while nothing moves.
                    progress = (progress + 1.0).max(note.bytes.map_or(0.0, |(done, _)| done as f64));
                    let mut notification = ProgressNotificationParam::new(token, progress).with_message(note.message);
                    notification.total = note.bytes.map(|(_, total)| (total as f64).max(progress));
                    drop(context.peer.notify_progress(notification).await);
                }
            }
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("convoi", VERSION))
            .with_instructions(self.language().text("mcp-instructions"))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let setup = self.scheduler.setup().ok();
        let usable = TOOLS.iter().filter(|tool| self.caller.may_use(tool, setup.as_ref().map(|setup| &setup.config)));
        Ok(ListToolsResult::with_all_items(usable.map(|tool| listed(tool, self.language())).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = match self.answer(request, context).await {
            Ok(Answer { value, is_error: false }) => CallToolResult::structured(value),
            Ok(Answer { value, is_error: true }) => CallToolResult::structured_error(value),
            // As text alone: some clients check structured errors against the output schema, and hide those that differ.
            Err(error) => CallToolResult::error(vec![ContentBlock::text(
                json!({"error": error.show(self.language())}).to_string(),
            )]),
        };
        Ok(result.into())
    }
}
