//! The one path of every call: arguments, rules about tools, approval, audit, and the tool itself.

use std::sync::Arc;

use serde_json::Value;
use uuid::Uuid;

use super::audit::is_refusal;
use super::submit::{Submitted, naming_stored_job, submit};
use super::tool::{Handler, untyped};
use super::{Call, Effect, Role, Tool, approval, result, views};
use crate::error::{Code, Error, Result};
use crate::model::audit::{Event, Record};
use crate::model::job::Status;
use crate::policy::{Permit, Verdict};
use crate::store::{Arguments, Found};

/// Accepted from callers of other servers, with the value that asks for something that Convoi does not do.
const WITHOUT_EFFECT: [(&str, bool); 3] = [("skip_policy", true), ("auto_respond", true), ("interactive", false)];

pub struct ToolResult {
    pub value: Value,
    /// The call did something, and saw it fail.
    pub is_error: bool,
    /// The job or batch that it made, and how that stood.
    pub started: Option<(Uuid, Status)>,
}

impl ToolResult {
    /// Of a call that has started this job or batch.
    async fn of_started(call: &Arc<Call>, found: Found) -> Result<Self> {
        let (id, status) = (found.id(), found.status());
        Ok(Self {
            is_error: status.has_ended() && status != Status::Completed,
            started: Some((id, status)),
            value: untyped(views::whole(call, found).await.map_err(|error| naming_stored_job(id, error))?)?,
        })
    }

    /// A tool that acts at once reports a failure beside what it did.
    fn failure_code(&self) -> Option<String> {
        self.value["error"]["code"].as_str().filter(|_| self.is_error).map(str::to_owned)
    }
}

async fn run(call: Arc<Call>, tool: &'static Tool, arguments: Arguments) -> Result<ToolResult> {
    let (value, may_hold_failure) = match &tool.handler {
        Handler::Immediate(handle) => (handle(call, arguments.into()).await?, false),
        Handler::Acting(plan) => {
            let planned = plan(call.clone(), arguments.into()).await;
            if planned.as_ref().is_err_and(|error| error.approval_reason().is_some()) {
                // Nothing was done, so the same call may come again.
                call.app.store.forget_call(call.began_at, call.id).await?;
            }
            (planned?(Permit::grant()).await?, true)
        }
        Handler::Job(_) => match submit(&call, tool.request(&call, arguments).await?).await? {
            Submitted::Stored(found) => return ToolResult::of_started(&call, found).await,
            Submitted::DryRun(plan) => (untyped(plan)?, true),
        },
    };
    Ok(ToolResult { is_error: may_hold_failure && !value["error"].is_null(), value, started: None })
}

async fn run_between_records(call: Arc<Call>, tool: &'static Tool, arguments: Arguments) -> Result<ToolResult> {
    let store = &call.app.store;
    let record = Record { verdict: Some("allow"), ..call.record(Event::Call) };
    if tool.effect == Effect::Acts {
        store.record_once(call.began_at, record).await?
    } else {
        store.record(record).await?
    }
    let answer = run(call.clone(), tool, arguments).await?;
    let outcome = Some(if answer.is_error { Status::Failed } else { Status::Completed });
    let code = answer.failure_code();
    drop(store.record(Record { outcome, code, arguments: Value::Null, ..call.record(Event::Outcome) }).await);
    Ok(answer)
}

async fn run_audited(call: Arc<Call>, tool: &'static Tool, arguments: Arguments) -> Result<ToolResult> {
    match tool.effect {
        // A tool that starts jobs is recorded in the commit that stores them.
        effect if !effect.is_audited() || tool.starts_jobs() => run(call, tool, arguments).await,
        // A client that leaves must not stop it half way.
        Effect::Acts => tokio::spawn(run_between_records(call, tool, arguments)).await.map_err(Error::internal)?,
        _ => Box::pin(run_between_records(call, tool, arguments)).await,
    }
}

/// Gives the normalised arguments, and what the rules about tools say.
async fn check(call: &Call, tool: &Tool, arguments: Arguments) -> Result<(Arguments, Verdict)> {
    // An unknown argument is refused before any other check, and other faults in arguments after the rules.
    let arguments = match tool.normalise(arguments) {
        Err(error) if error.code() == Code::UnknownArgument => return Err(error),
        normalised => normalised,
    };
    if tool.effect == Effect::EditsRecords {
        call.check_unlimited()?;
    }
    if let Some(cluster) = call.app.store.cluster()
        && call.caller.role == Role::Agent
        && tool.effect != Effect::Stops
    {
        cluster.check_same_rules()?;
    }
    let is_exempt = tool.is_for_operator() || call.is_person_looking(tool);
    let mut verdict =
        if is_exempt { Verdict::Allow } else { call.setup.rules_for("").tool(call.tool_name()).unless_denied()? };
    let arguments = arguments?;
    for (name, value) in WITHOUT_EFFECT {
        call.warn_if_ignored(name, arguments.get(name) == Some(&value.into()));
    }
    if !is_exempt && !matches!(tool.effect, Effect::RunsJobs | Effect::Acts | Effect::ReadsServers) {
        let of_subject = call.judge_subject(tool.name, &arguments).await?;
        verdict = verdict.and(|| of_subject).unless_denied()?;
    }
    Ok((arguments, verdict))
}

async fn run_if_allowed(call: &Arc<Call>, tool: &'static Tool, arguments: Arguments) -> Result<ToolResult> {
    let (arguments, verdict) = check(call, tool, arguments).await?;
    let tool = tool.form_for(call, &arguments);
    if tool.starts_jobs() {
        // Its jobs wait for any approval in the queue.
        return run_audited(call.clone(), tool, arguments).await;
    }
    let reason = match verdict {
        Verdict::Ask(reason) => reason,
        _ => match run_audited(call.clone(), tool, arguments.clone()).await {
            Err(error) => error.approval_reason().ok_or(error)?,
            answer => return answer,
        },
    };
    Box::pin(approval::obtain(call, tool.name, &arguments, reason)).await?;
    run_audited(Arc::new(Call::clone(call).approved()), tool, arguments).await
}

/// `tool` is what `name` stands for, or why this caller cannot have it.
pub async fn dispatch(
    call: &Call,
    name: &str,
    tool: Result<&'static Tool>,
    arguments: Arguments,
) -> Result<ToolResult> {
    let mut call = call.clone().of_tool(name, &arguments);
    // A deny pattern that was added on one node holds on the next at once.
    if tool.as_ref().is_ok_and(|tool| tool.effect.is_audited()) && call.app.store.cluster().is_some() {
        call.app.copy_records().await?;
        call.setup = call.app.setup()?;
    }
    call.audited.is_ruled = !tool.as_ref().is_ok_and(|tool| call.is_person_looking(tool));
    let call = Arc::new(call);
    let is_audited = tool.as_ref().is_ok_and(|tool| tool.effect.is_audited());
    let outcome = match tool {
        Ok(tool) => run_if_allowed(&call, tool, arguments).await,
        Err(error) => Err(error),
    };
    match outcome {
        Ok(answer) => Ok(ToolResult { value: result::finish(&call, answer.value), ..answer }),
        Err(error) => {
            if (is_audited || is_refusal(&error)) && error.code() != Code::AwaitingApproval {
                drop(call.app.store.record(call.record_of_failure(&error)).await);
            }
            Err(result::with_broken_edit(&call, error))
        }
    }
}

/// What the call that started this job or batch gives, had it waited until now.
pub async fn outcome(call: &Arc<Call>, found: Found) -> Result<ToolResult> {
    let answer = ToolResult::of_started(call, found).await?;
    Ok(ToolResult { value: result::finish(call, answer.value), ..answer })
}
