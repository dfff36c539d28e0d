//! The one path of every call: toolset, arguments, policy, audit, the tool itself, and masking.

use std::sync::Arc;

use serde_json::Value;

use super::recording::{Asked, is_refusal};
use super::{Call, Effect, Tool, approval, views};
use crate::config::masks;
use crate::error::{Error, Result, fail};
use crate::model::audit::{Event, Record};
use crate::model::job::Status;
use crate::policy::Verdict;
use crate::store::{Arguments, Found};

/// Fields that hold free text. Names, ids and statuses stay whole even if a password is equal to one.
#[rustfmt::skip]
const TEXT_FIELDS: [&str; 16] = [
    "message", "hint", "warnings", "reminder", "reason", "request", "cmd", "command", "work", "paths", "arguments",
    "stdout", "stderr", "output", "problems", "diff",
];

pub struct Answer {
    pub value: Value,
    /// The call started a job and saw it fail.
    pub is_error: bool,
}

async fn run_recorded(call: &Arc<Call>, tool: &Tool, arguments: Arguments) -> Result<Value> {
    let store = &call.scheduler.store;
    // A tool that starts jobs is recorded in the commit that stores them.
    if !tool.effect.is_audited() || tool.gives_orders() {
        return tool.run(call.clone(), arguments).await;
    }
    store.record(Record { verdict: Some("allow"), ..call.record(Event::Call) }).await?;
    let value = tool.run(call.clone(), arguments).await?;
    let done = Record { outcome: Some(Status::Completed), arguments: Value::Null, ..call.record(Event::Outcome) };
    drop(store.record(done).await);
    Ok(value)
}

async fn attempt(call: &Arc<Call>, tool: &'static Tool, arguments: Arguments) -> Result<Value> {
    let arguments = tool.normalise(arguments);
    arguments.as_ref().err().filter(|error| error.code() == "unknown_argument").cloned().map_or(Ok(()), Err)?;
    if tool.effect == Effect::EditsRecords && call.scope().is_some() {
        return Err(fail!("denied-shared_records", tool = tool.name));
    }
    let verdict = if tool.is_for_operator() { Verdict::Allow } else { call.setup.bench("").tool(tool.name) };
    let (verdict, arguments) = (verdict.unless_denied()?, arguments?);
    let question = match verdict {
        _ if tool.gives_orders() => return run_recorded(call, tool, arguments).await,
        Verdict::Ask(question) => question,
        // Only the tool can tell which servers and paths it touches, and it does so before it acts.
        _ => match (run_recorded(call, tool, arguments.clone()).await, call.question.get()) {
            (_, Some(question)) => question.clone(),
            (outcome, None) => return outcome,
        },
    };
    Box::pin(approval::obtain_permit(call, tool.name, &arguments, question)).await?;
    let _ = call.permit.set(());
    run_recorded(call, tool, arguments).await
}

pub async fn dispatch(call: Arc<Call>, name: &str, arguments: Arguments) -> Result<Answer> {
    call.asked.get_or_init(|| Asked::new(name, &arguments));
    let tool = super::usable(&call, name);
    let outcome = match tool {
        Ok(tool) => attempt(&call, tool, arguments).await.map(|value| answer(&call, value, tool.gives_orders())),
        Err(ref error) => Err(error.clone()),
    };
    let known = super::find(name).ok().map(|tool| tool.name);
    call.scheduler.counters.count_call(known.unwrap_or("other"), outcome.is_ok());
    let is_audited = tool.is_ok_and(|tool| tool.effect.is_audited());
    if let Some(error) = outcome.as_ref().err().filter(|error| is_audited || is_refusal(error))
        && error.code() != "awaiting_approval"
    {
        drop(call.scheduler.store.record(call.record_of_failure(error)).await);
    }
    outcome
}

/// What the call that started this job or batch gives, had it waited until now.
pub async fn outcome(call: &Arc<Call>, found: Found) -> Result<Answer> {
    Ok(answer(call, serde_json::to_value(views::whole(call, found).await?).map_err(Error::internal)?, true))
}

fn answer(call: &Call, mut value: Value, has_started_it: bool) -> Answer {
    drop_nulls(&mut value);
    // These name the operator's files, which a token has no business knowing.
    let troubles = call.scheduler.live_setup.troubles().into_iter().filter(|_| call.caller.token.is_none());
    for trouble in troubles {
        if let Some(Value::Array(warnings)) =
            value.as_object_mut().map(|it| it.entry("warnings").or_insert(Vec::<Value>::new().into()))
        {
            warnings.push(call.say(&trouble).into());
        }
    }
    if masks::current().hide_in(&mut value, &|key| TEXT_FIELDS.contains(&key), false) {
        value["masked"] = true.into();
    }
    let has_failed = matches!(value["status"].as_str(), Some("failed" | "crashed" | "cancelled" | "skipped"))
        || value.get("dry_run").is_some() && value.get("error").is_some();
    Answer { is_error: has_started_it && has_failed, value }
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
