//! The one path of every call: toolset, arguments, policy, audit, the tool itself, and masking.

use std::sync::Arc;

use serde_json::Value;

use super::audit::{Asked, is_refusal};
use super::{Call, Effect, Tool, approval, views};
use crate::error::{Code, Error, Result};
use crate::masks;
use crate::model::audit::{Event, Record};
use crate::model::job::Status;
use crate::policy::Verdict;
use crate::store::{Arguments, Found};
use crate::sync::Lock;

/// Every other field is masked. These are names and Convoi's own words, which must stay whole even if a password is
/// equal to one; and output and contents, which were masked as bytes and may be in base64.
#[rustfmt::skip]
const UNMASKED_FIELDS: [&str; 29] = [
    "id", "ids", "alias", "aliases", "servers", "server", "groups", "user", "host", "jump", "via", "name", "status", "code",
    "type", "tool", "toolset", "event", "verdict", "origin", "encoding", "cursor", "next_cursor", "seal", "retry_of",
    "retried_as", "warning_codes", "data", "content",
];
const UNMASKED_SUFFIXES: [&str; 6] = ["_id", "_at", "hash", "hash1", "hash2", "timestamp"];
/// Accepted from callers of other servers, with the value that asks for something that Convoi does not do.
const WITHOUT_EFFECT: [(&str, bool); 3] = [("skip_policy", true), ("auto_respond", true), ("interactive", false)];

pub struct Answer {
    pub value: Value,
    /// The call did something, and saw it fail.
    pub is_error: bool,
}

async fn run_and_record(call: Arc<Call>, tool: &'static Tool, arguments: Arguments) -> Result<Value> {
    let (store, record) = (&call.app.store, Record { verdict: Some("allow"), ..call.record(Event::Call) });
    let acts = tool.effect == Effect::Acts;
    if acts {
        store.record_once(call.began_at, record).await?
    } else {
        store.record(record).await?
    }
    let outcome = tool.run(call.clone(), arguments).await;
    if acts && call.question.get().is_some() && call.permit.get().is_none() {
        store.forget_call(call.began_at, call.id).await?;
    }
    let value = outcome?;
    let code = failure(tool, &value).map(str::to_owned);
    let outcome = Some(if code.is_some() { Status::Failed } else { Status::Completed });
    drop(store.record(Record { outcome, code, arguments: Value::Null, ..call.record(Event::Outcome) }).await);
    Ok(value)
}

/// The code of a failure that a tool which acts at once reports beside what it did.
fn failure<'a>(tool: &Tool, value: &'a Value) -> Option<&'a str> {
    value["error"]["code"].as_str().filter(|_| tool.effect == Effect::Acts)
}

async fn run_recorded(call: &Arc<Call>, tool: &'static Tool, arguments: Arguments) -> Result<Value> {
    match tool.effect {
        // A tool that starts jobs is recorded in the commit that stores them.
        effect if !effect.is_audited() || tool.gives_orders() => tool.run(call.clone(), arguments).await,
        // A client that leaves must not stop it half way.
        Effect::Acts => tokio::spawn(run_and_record(call.clone(), tool, arguments)).await.map_err(Error::internal)?,
        _ => Box::pin(run_and_record(call.clone(), tool, arguments)).await,
    }
}

async fn attempt(call: &Arc<Call>, tool: &'static Tool, arguments: Arguments) -> Result<Value> {
    let arguments = tool.normalise(arguments);
    arguments.as_ref().err().filter(|error| error.code() == Code::UnknownArgument).cloned().map_or(Ok(()), Err)?;
    if tool.effect == Effect::EditsRecords {
        call.check_unlimited()?;
    }
    let is_exempt = tool.is_for_operator() || call.is_operator_looking(tool);
    let verdict = if is_exempt { Verdict::Allow } else { call.setup.bench("").tool(tool.name) };
    let (mut verdict, arguments) = (verdict.unless_denied()?, arguments?);
    for (name, value) in WITHOUT_EFFECT {
        call.warn_if_ignored(name, arguments.get(name) == Some(&value.into()));
    }
    if !is_exempt && !matches!(tool.effect, Effect::RunsJobs | Effect::Acts | Effect::ReadsServers) {
        let of_subject = call.judge_subject(tool.name, &arguments)?;
        verdict = verdict.and(|| of_subject).unless_denied()?;
    }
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

/// `tool` is what `name` stands for, or why this caller cannot have it.
pub async fn dispatch(
    call: Arc<Call>,
    name: &str,
    tool: Result<&'static Tool>,
    arguments: Arguments,
) -> Result<Answer> {
    let is_ruled = !tool.as_ref().is_ok_and(|tool| call.is_operator_looking(tool));
    call.asked.get_or_init(|| Asked { is_ruled, ..Asked::new(name, &arguments) });
    let outcome = match tool {
        Ok(tool) => attempt(&call, tool, arguments).await.map(|value| {
            let has_failed = failure(tool, &value).is_some();
            let Answer { value, is_error } = answer(&call, value, tool.gives_orders());
            Answer { value, is_error: is_error || has_failed }
        }),
        Err(ref error) => Err(error.clone()),
    };

    let is_audited = tool.is_ok_and(|tool| tool.effect.is_audited());
    if let Some(error) = outcome.as_ref().err().filter(|error| is_audited || is_refusal(error))
        && error.code() != Code::AwaitingApproval
    {
        drop(call.app.store.record(call.record_of_failure(error)).await);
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
    let troubles = call.app.live_setup.troubles().into_iter().filter(|_| call.caller.token.is_none());
    let own = std::mem::take(&mut *call.warnings.locked());
    for trouble in own.into_iter().chain(troubles) {
        if let Some(Value::Array(warnings)) =
            value.as_object_mut().map(|it| it.entry("warnings").or_insert(Vec::<Value>::new().into()))
        {
            warnings.push(call.say(&trouble).into());
        }
    }
    if masks::current().hide_in(&mut value, &is_unmasked) {
        value["masked"] = true.into();
    }
    let has_failed = matches!(value["status"].as_str(), Some("failed" | "crashed" | "cancelled" | "skipped"))
        || value.get("dry_run").is_some() && value.get("error").is_some();
    Answer { is_error: has_started_it && has_failed, value }
}

fn is_unmasked(field: &str) -> bool {
    UNMASKED_FIELDS.contains(&field) || UNMASKED_SUFFIXES.iter().any(|suffix| field.ends_with(suffix))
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
