//! Listing tools, and answering a call to one.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CreateTaskResult, ProgressNotificationParam, Tool, ToolAnnotations,
};
use serde::Deserialize;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::{Context, Handler, elicitation, is_modern, tasks};
use crate::error::Result;
use crate::handshake::{CALL_KEY, CallTag};
use crate::i18n::Language;
use crate::masks::hidden;
use crate::model::now;
use crate::model::runbook::{Runbook, tool_name};
use crate::pipeline::{Call, Caller, Effect, ProgressUpdate, ToolResult};
use crate::store::Arguments;
use crate::tools::registry::TOOLS;
use crate::tools::runbooks;

const LONGEST_NAME: usize = 64;
const BETWEEN_LOOKS: std::time::Duration = std::time::Duration::from_secs(1);

pub fn listed(tool: &crate::pipeline::Tool, language: Language) -> Tool {
    use Effect::{Acts, Adjusts, EditsRecords, Reads, ReadsServers, RunsJobs, Schedules, Stops, Talks};
    let mut listed = Tool::new(tool.name, tool.description(language), tool.listed_schema(language));
    let annotations = ToolAnnotations::new()
        .read_only(matches!(tool.effect, Reads | ReadsServers))
        .destructive(matches!(tool.effect, Acts | RunsJobs | Schedules | Stops | EditsRecords))
        .idempotent(!matches!(tool.effect, Acts | RunsJobs | Adjusts | Talks))
        .open_world(matches!(tool.effect, Acts | RunsJobs | Schedules | Stops | ReadsServers));
    (listed.title, listed.annotations, listed.output_schema) =
        (Some(tool.title(language)), Some(annotations), Some(Arc::new((tool.output_schema)())));
    listed
}

impl Handler {
    /// One for each sound runbook file, if the caller has that toolset.
    pub(super) fn runbook_tools(&self) -> Vec<Tool> {
        let Ok(setup) = self.app.setup() else { return Vec::new() };
        if !self.caller.may_use(&runbooks::OWN_TOOL, Some(&setup.config)) {
            return Vec::new();
        }
        let language = self.language();
        let tool = |runbook: &Arc<Runbook>| {
            let mut tool = listed(&runbooks::OWN_TOOL, language);
            tool.name = tool_name(&runbook.name).into();
            tool.title = Some(runbook.name.clone());
            tool.description =
                Some(format!("{} {}", runbook.description, language.text("mcp-runbook_tool")).trim().to_owned().into());
            tool.input_schema = Arc::new(runbooks::schema::of_tool(runbook, language));
            tool
        };
        setup.runbooks.sound().map(tool).collect()
    }

    pub(super) fn all_tools(&self) -> Vec<Tool> {
        let setup = self.app.setup().ok();
        let usable = TOOLS.iter().filter(|tool| self.caller.may_use(tool, setup.as_ref().map(|setup| &setup.config)));
        usable.map(|tool| listed(tool, self.language())).chain(self.runbook_tools()).collect()
    }

    /// Calls `tell` at each change of the runbooks' tools, until that fails. Files are looked at, since nothing says
    /// when they are edited.
    pub(super) async fn follow_tools<F: Future<Output = bool>>(
        &self,
        is_open: impl Fn() -> bool,
        tell: impl Fn() -> F,
    ) {
        let version = || self.app.setup().ok();
        let mut setup = version();
        let mut tools = self.runbook_tools();
        while is_open() {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            let latest = version();
            if latest.as_ref().map(Arc::as_ptr) == setup.as_ref().map(Arc::as_ptr) {
                continue;
            }
            setup = latest;
            let before = std::mem::replace(&mut tools, self.runbook_tools());
            if before != tools && !tell().await {
                return;
            }
        }
    }

    /// With progress notifications, for as long as the client wants an answer.
    async fn attend(
        &self,
        mut call: Call,
        request: &CallToolRequestParams,
        arguments: Arguments,
        context: &Context,
    ) -> (Arc<Call>, Result<ToolResult>) {
        let token = context.meta.get_progress_token();
        let (sender, mut notes) = token.as_ref().map(|_| mpsc::channel::<ProgressUpdate>(1)).unzip();
        call.progress = sender;
        let call = Arc::new(call);
        let mut answer = Box::pin(crate::tools::call(call.clone(), &request.name, arguments));
        let mut progress = 0.0_f64;
        loop {
            tokio::select! {
                biased;
                answer = &mut answer => return (call, answer),
                Some((note, token)) = async { notes.as_mut()?.recv().await.zip(token.clone()) } => {
                    // It must rise at each notification, even while nothing moves.
                    progress = (progress + 1.0).max(note.bytes.map_or(0.0, |(done, _)| done as f64));
                    let mut notification = ProgressNotificationParam::new(token, progress).with_message(hidden(note.message));
                    notification.total = note.bytes.map(|(_, total)| (total as f64).max(progress));
                    drop(context.peer.notify_progress(notification).await);
                }
            }
        }
    }

    fn begin(&self, context: &Context) -> Result<Call> {
        let caller = self.named_caller(context);
        match context.meta.get(CALL_KEY).and_then(|tag| CallTag::deserialize(tag).ok()) {
            Some(tag) => Call::sent_as(tag.id_for(caller.token.as_deref()), tag.at, self.app.clone(), caller),
            None => Call::new(self.app.clone(), caller),
        }
    }

    /// An agent on this machine goes by the name that its client gives.
    fn named_caller(&self, context: &Context) -> Arc<Caller> {
        if self.caller.role.is_person() || self.caller.token.is_some() {
            return self.caller.clone();
        }
        let plain = |name: &str| {
            name.chars().filter(|c| c.is_alphanumeric() || " -_./@".contains(*c)).take(LONGEST_NAME).collect()
        };
        let name = context.client_info().map(|client| plain(&client.name)).filter(|name: &String| !name.is_empty());
        Arc::new(Caller { name, ..Caller::clone(&self.caller) })
    }

    /// After an elicitation the call is made again under its id, and so finds its job.
    fn again(&self, id: Uuid, context: &Context) -> Result<Call> {
        Call::sent_as(id, now(), self.app.clone(), self.named_caller(context))
    }

    pub(super) async fn answer(
        &self,
        mut request: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResponse> {
        let mut call = self.begin(context)?;
        let is_offered = elicitation::is_offered(&call, context);
        match request.request_state.as_deref().filter(|_| is_offered) {
            Some(state) => call = self.again(elicitation::take_answer(&call, state, &request).await?, context)?,
            None => call.may_ask_person = is_offered,
        }
        let arguments = if call.may_ask_person { request.arguments.clone() } else { request.arguments.take() };
        let (mut call, mut answer) = self.attend(call, &request, arguments.unwrap_or_default(), context).await;
        let unapproved = crate::pipeline::approval::awaited_by(&answer).filter(|_| call.may_ask_person);
        let asked = match unapproved {
            Some(id) => elicitation::request(&call, id).await?,
            None => None,
        };
        if let Some(asked) = asked {
            if is_modern(context) {
                return elicitation::input_required(&call, &asked, &request).map(CallToolResponse::InputRequired);
            }
            Box::pin(elicitation::ask(&call, &asked, context)).await?;
            let arguments = request.arguments.take().unwrap_or_default();
            (call, answer) = Box::pin(self.attend(self.again(asked.id, context)?, &request, arguments, context)).await;
        }
        let answer = answer?;
        let task = if tasks::are_wanted(context) { tasks::started(&call, &answer).await } else { None };
        Ok(match task {
            Some(task) => CallToolResponse::Task(CreateTaskResult::new(task)),
            None => super::result(answer).into(),
        })
    }
}
