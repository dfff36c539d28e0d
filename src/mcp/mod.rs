//! MCP, for one client's connection.

mod elicitation;
mod resources;
mod tasks;
mod tools;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::future::try_join_all;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams, CompleteRequestParams, CompleteResult,
    CompletionInfo, ContentBlock, GetTaskParams, GetTaskResult, Implementation, ListResourceTemplatesResult,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, ProtocolVersion, ReadResourceRequestParams,
    ReadResourceResponse, ReadResourceResult, ResourceUpdatedNotificationParam, ServerCapabilities, ServerConfig,
    SubscribeRequestParams, SubscriptionFilter, UnsubscribeRequestParams, UpdateTaskParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::app::App;
use crate::error::{Code, Error, Result, ShownError, fail};
use crate::handshake::{AGAIN_KEY, VERSION};
use crate::i18n::Language;
use crate::pipeline::{Call, Caller, ToolResult, Toolset};
use crate::sync::{Lock, wait, without_blocking_others};
use crate::tools::help;
use resources::{MOST_COMPLETIONS, Subscription};

const MOST_SUBSCRIPTIONS: usize = 10_000;

type Context = RequestContext<RoleServer>;
type McpResult<T> = Result<T, ErrorData>;

pub struct Handler {
    app: Arc<App>,
    caller: Arc<Caller>,
    /// Cancelled as soon as the client has gone, so that no wait takes a message that it could not deliver.
    pub gone: CancellationToken,
    subscriptions: Mutex<HashMap<String, DropGuard>>,
}

/// Cancelled when an HTTP client drops its request. Within a session that cancels no call.
#[derive(Clone, Default)]
pub struct HangUp(pub CancellationToken);

fn result(ToolResult { value, is_error, .. }: ToolResult) -> CallToolResult {
    if is_error { CallToolResult::structured_error(value) } else { CallToolResult::structured(value) }
}

fn is_modern(context: &Context) -> bool {
    context.protocol_version().is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

impl Handler {
    pub fn new(app: Arc<App>, caller: Arc<Caller>) -> Self {
        Self { app, caller, gone: CancellationToken::new(), subscriptions: Mutex::default() }
    }

    fn language(&self) -> Language {
        self.caller.language(self.app.live_setup.last().ok().as_ref().map(|setup| &setup.config))
    }

    fn has_runbook_tools(&self) -> bool {
        let setup = self.app.live_setup.last().ok();
        self.caller.has_toolset(Toolset::Runbooks, setup.as_ref().map(|setup| &setup.config))
    }

    fn show(&self, error: &Error) -> ShownError {
        error.show_to(self.caller.role.is_person(), self.language())
    }

    fn call(&self) -> Result<Arc<Call>> {
        Call::new(self.app.clone(), self.caller.clone()).map(Arc::new)
    }

    /// For the methods whose failure is an error of the protocol.
    async fn reply<T>(&self, outcome: impl Future<Output = Result<T>>) -> McpResult<T> {
        outcome.await.map_err(|error| {
            let shown = self.show(&error);
            let message = shown.message.clone();
            let data = Some(json!({"error": shown}));
            match error.code() {
                Code::Internal | Code::Storage | Code::StoreDamaged | Code::DiskFull => {
                    ErrorData::internal_error(message, data)
                }
                _ => ErrorData::invalid_params(message, data),
            }
        })
    }

    async fn reply_about<T>(&self, uri: &str, outcome: impl Future<Output = Result<T>>) -> McpResult<T> {
        self.reply(outcome).await.map_err(|error| match error.code {
            rmcp::model::ErrorCode::INVALID_PARAMS => {
                ErrorData::resource_not_found(error.message, Some(json!({"uri": uri})))
            }
            _ => error,
        })
    }
}

fn check_subscriptions(count: usize) -> Result<()> {
    if count > MOST_SUBSCRIPTIONS { Err(fail!("too_large-subscriptions", limit = MOST_SUBSCRIPTIONS)) } else { Ok(()) }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed()
            .enable_resources()
            .enable_resources_subscribe();
        let setup = self.app.setup().ok();
        let instructions = help::instructions(&self.caller, setup.as_ref().map(|setup| &setup.config));
        // There is no prompt, and clients that ask all the same get an empty list and no error.
        ServerConfig::new(capabilities.enable_prompts().enable_completions().enable_tasks().build())
            .with_server_info(Implementation::new("convoi", VERSION))
            .with_instructions(self.language().text(instructions))
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, _: Context) -> McpResult<ListToolsResult> {
        Ok(ListToolsResult::with_all_items(self.all_tools()))
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        if !self.has_runbook_tools() {
            return;
        }
        let handler = Self::new(self.app.clone(), self.caller.clone());
        tokio::spawn(self.gone.clone().run_until_cancelled_owned(async move {
            let peer = &context.peer;
            handler
                .follow_tools(
                    || !peer.is_transport_closed(),
                    || async { peer.notify_tool_list_changed().await.is_ok() },
                )
                .await;
        }));
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> McpResult<CallToolResponse> {
        // As text alone: some clients check structured errors against the output schema, and hide those that differ.
        let refusal = |error: Error| {
            let mut refusal = json!({"error": self.show(&error)});
            if let Some(id) = error.text("id").filter(|_| error.code() == Code::AwaitingApproval) {
                refusal["error"]["id"] = id.into();
            }
            CallToolResult::error(vec![ContentBlock::text(refusal.to_string())]).into()
        };
        let line = context.extensions.get::<axum::http::request::Parts>().and_then(|it| it.extensions.get::<HangUp>());
        // A message that is taken for a client that has left would be lost to it.
        let hung_up = line.filter(|_| request.name == "wait_for_message").map(|line| line.0.cancelled());
        tokio::select! {
            biased;
            Some(()) = futures::future::OptionFuture::from(hung_up) => Ok(refusal(fail!("cancelled"))),
            // Only the wait ends: a job goes on.
            () = self.gone.cancelled() => Ok(refusal(fail!("cancelled"))),
            () = context.ct.cancelled() => Ok(refusal(fail!("cancelled"))),
            // Boxed, since rmcp copies this future several times as it spawns it.
            answer = Box::pin(self.answer(request, &context)) => Ok(answer.unwrap_or_else(refusal)),
        }
    }

    async fn get_task(&self, request: GetTaskParams, _: Context) -> McpResult<GetTaskResult> {
        self.reply(async { tasks::get(&self.call()?, &request.task_id).await.map(GetTaskResult::new) }).await
    }

    async fn update_task(&self, request: UpdateTaskParams, _: Context) -> McpResult<()> {
        self.reply(async { tasks::find(&*self.call()?, &request.task_id).await.map(drop) }).await
    }

    async fn cancel_task(&self, request: CancelTaskParams, _: Context) -> McpResult<()> {
        self.reply(async { tasks::cancel(self.call()?, &request.task_id).await }).await
    }

    async fn list_resources(&self, page: Option<PaginatedRequestParams>, _: Context) -> McpResult<ListResourcesResult> {
        let listed = self.reply(async { resources::list(&self.call()?, page.and_then(|page| page.cursor)).await });
        let (resources, next_cursor) = listed.await?;
        let mut result = ListResourcesResult::with_all_items(resources);
        result.next_cursor = next_cursor;
        Ok(result)
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> McpResult<ListResourceTemplatesResult> {
        Ok(ListResourceTemplatesResult::with_all_items(resources::templates(self.language())))
    }

    async fn read_resource(&self, request: ReadResourceRequestParams, _: Context) -> McpResult<ReadResourceResponse> {
        let contents = self.reply_about(&request.uri, async { resources::read(&self.call()?, &request.uri).await });
        Ok(ReadResourceResult::new(contents.await?).into())
    }

    async fn complete(&self, request: CompleteRequestParams, _: Context) -> McpResult<CompleteResult> {
        let name = &request.argument.name;
        let typed = &request.argument.value;
        let mut completion = CompletionInfo::default();
        completion.values = self.reply(async { resources::complete(&*self.call()?, name, typed).await }).await?;
        completion.has_more = Some(completion.values.len() > MOST_COMPLETIONS);
        completion.values.truncate(MOST_COMPLETIONS);
        Ok(CompleteResult::new(completion))
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: Context) -> McpResult<()> {
        let uri = request.uri;
        let count = self.subscriptions.locked().len();
        self.reply(async { check_subscriptions(count + 1) }).await?;
        let mut subscription = self.reply_about(&uri, async { Subscription::open(&*self.call()?, &uri).await }).await?;
        let ended = self.gone.child_token();
        let notice = ResourceUpdatedNotificationParam::new(&uri);
        self.subscriptions.locked().insert(uri, ended.clone().drop_guard());
        let mut is_stale = context.meta.contains_key(AGAIN_KEY);
        tokio::spawn(ended.run_until_cancelled_owned(async move {
            while !is_stale || context.peer.notify_resource_updated(notice.clone()).await.is_ok() {
                subscription.changed().await;
                is_stale = true;
            }
        }));
        Ok(())
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, _: Context) -> McpResult<()> {
        self.subscriptions.locked().remove(&request.uri);
        Ok(())
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        let mut accepted = SubscriptionFilter::default();
        accepted.tools_list_changed = requested.tools_list_changed;
        let call = self.call().ok();
        // rmcp has no asynchronous form of this method.
        let is_known = |uri: &&String| call.as_ref().is_some_and(|call| wait(Subscription::open(call, uri)).is_ok());
        let known = |uris: &Vec<String>| uris.iter().take(MOST_SUBSCRIPTIONS).filter(is_known).cloned().collect();
        accepted.resource_subscriptions =
            without_blocking_others(true, || requested.resource_subscriptions.as_ref().map(known));
        Some(accepted)
    }

    async fn listen(&self, context: SubscriptionContext) -> McpResult<()> {
        let call = &self.reply(async { self.call() }).await?;
        let context = &context;
        // The acknowledgement has gone already, so a first notice covers whatever changed before the listening began.
        let follow = |uri: &String| {
            let uri = uri.clone();
            async move {
                let mut subscription = Subscription::open(call, &uri).await?;
                while context.sink().notify_resource_updated(&uri).await.is_ok() {
                    subscription.changed().await;
                }
                Ok(())
            }
        };
        let following = try_join_all(context.accepted().resource_subscriptions.iter().flatten().map(follow));
        let tell = || async { context.sink().notify_tool_list_changed().await.is_ok() };
        let follows_tools = context.accepted().tools_list_changed == Some(true) && self.has_runbook_tools();
        tokio::select! {
            () = self.follow_tools(|| true, tell), if follows_tools => Ok(()),
            Err(error) = self.reply(following) => Err(error),
            () = context.cancelled() => Ok(()),
            () = self.gone.cancelled() => Ok(()),
        }
    }
}
