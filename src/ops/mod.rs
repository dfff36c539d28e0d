//! What callers can ask for, and the one path by which every call gets there.

mod archive;
mod arguments;
mod call;
mod commands;
mod control;
mod fleet;
mod help;
mod operator;
mod output;
mod queue;
mod records;
mod schema;
mod servers;
mod submit;
mod transfers;
mod views;

use std::sync::{Arc, LazyLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use archive::{export, restore};
pub use call::{Call, Caller, Note, Role};

use crate::error::{Error, Result, fail, nearest};
use crate::i18n::{Language, msg};

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    ReadsServers,
    /// Changes only Convoi's own state, and can be undone.
    Adjusts,
    EditsRecords,
    Stops,
    RunsJobs,
}

pub struct Answer {
    pub value: Value,
    /// The call started a job and saw it fail.
    pub is_error: bool,
}

type Run = Box<dyn Fn(Arc<Call>, Value) -> BoxFuture<'static, Result<Value>> + Send + Sync>;

pub struct Tool {
    pub name: &'static str,
    pub toolset: &'static str,
    pub effect: Effect,
    input: Map<String, Value>,
    pub output_schema: fn() -> Map<String, Value>,
    run: Run,
}

fn tool<A, R, F>(name: &'static str, toolset: &'static str, effect: Effect, run: fn(Arc<Call>, A) -> F) -> Tool
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    R: Serialize + JsonSchema + 'static,
    F: Future<Output = Result<R>> + Send + 'static,
{
    let run = move |call, arguments| {
        async move {
            let arguments = serde_json::from_value(arguments).map_err(Error::internal)?;
            serde_json::to_value(run(call, arguments).await?).map_err(Error::internal)
        }
        .boxed()
    };
    Tool { name, toolset, effect, input: schema::input::<A>(), output_schema: schema::output::<R>, run: Box::new(run) }
}

pub static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    use Effect::{Adjusts, EditsRecords, Reads, ReadsServers, RunsJobs, Stops};
    vec![
        tool("task_exec", "default", RunsJobs, commands::exec),
        tool("task_exec_sequence", "default", RunsJobs, commands::sequence),
        tool("task_transfer", "default", RunsJobs, transfers::one),
        tool("task_status", "default", Reads, queue::status),
        tool("task_output", "default", Reads, output::page),
        tool("wait_for_task", "default", Reads, queue::wait),
        tool("task_cancel", "default", Stops, control::cancel),
        tool("task_retry", "default", RunsJobs, control::retry),
        tool("task_remind", "default", Adjusts, control::remind),
        tool("task_queue", "default", Reads, queue::list),
        tool("server_list", "default", Reads, servers::list),
        tool("fleet_status", "default", ReadsServers, fleet::status),
        tool("help", "default", Reads, help::help),
        tool("task_transfer_multi", "queue", RunsJobs, transfers::several),
        tool("server_add", "inventory", EditsRecords, records::add),
        tool("server_remove", "inventory", EditsRecords, records::remove),
        tool("server_group_list", "inventory", Reads, servers::groups),
        tool("server_group_set", "inventory", EditsRecords, records::set_group),
        tool("server_group_remove", "inventory", EditsRecords, records::remove_group),
    ]
});

/// These exist on an operator's connection alone.
static OPERATOR_METHODS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    vec![
        tool("operator/check", "", Effect::ReadsServers, operator::check),
        tool("operator/import", "", Effect::EditsRecords, operator::import),
        tool("operator/trust", "", Effect::EditsRecords, operator::trust),
    ]
});

impl Tool {
    pub fn title(&self, language: Language) -> String {
        language.attribute(&crate::i18n::Message::new(format!("tool-{}", self.name)), "title").unwrap_or_default()
    }

    pub fn description(&self, language: Language) -> String {
        language.text(&format!("tool-{}", self.name))
    }

    pub fn input_schema(&self, language: Language) -> Map<String, Value> {
        schema::described(&self.input, self.name, language)
    }
}

fn find(name: &str) -> Result<&'static Tool> {
    let unknown = || fail!("unknown_tool", name = name, nearest = nearest(name, TOOLS.iter().map(|tool| tool.name), 1));
    TOOLS.iter().find(|tool| tool.name == name).ok_or_else(unknown)
}

pub async fn dispatch(call: Arc<Call>, name: &str, arguments: Map<String, Value>) -> Result<Answer> {
    let reserved = (call.caller.role == Role::Operator && name.contains('/'))
        .then(|| OPERATOR_METHODS.iter().find(|method| method.name == name));
    let tool = reserved.flatten().map_or_else(|| find(name), Ok)?;
    if !call.may_use(tool) {
        return Err(fail!("toolset_off", name = name, toolset = tool.toolset));
    }
    let mut value = (tool.run)(call.clone(), arguments::normalise(&tool.input, arguments)?).await?;
    drop_nulls(&mut value);
    if let (Some(error), Some(fields)) = (call.scheduler.live_setup.broken_edit(), value.as_object_mut())
        && let Value::Array(warnings) = fields.entry("warnings").or_insert_with(|| Value::Array(Vec::new()))
    {
        warnings.push(call.say(&msg!("warning-broken_edit", cause = error)).into());
    }
    let has_failed = matches!(value["status"].as_str(), Some("failed" | "crashed" | "cancelled" | "skipped"))
        || value.get("dry_run").is_some() && value.get("error").is_some();
    Ok(Answer { is_error: tool.effect == Effect::RunsJobs && has_failed, value })
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    Some(items).filter(|items| !items.is_empty())
}
