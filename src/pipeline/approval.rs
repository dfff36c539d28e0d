//! What a person is shown, and their decision.

use std::fmt::Write;
use std::sync::Arc;

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Call;
use super::job_request::{DEFAULT_TIMEOUT, DEFAULT_WAIT};
use crate::error::{Result, fail};
use crate::guard;
use crate::i18n::{Message, shorten};
use crate::model::audit::{self, Record};
use crate::model::job::{Job, Kind, NO_SERVER, SUMMARY_CHARS, Status, by_spec};
use crate::model::now;
use crate::model::spec::{Location, Side, Spec, Work};
use crate::model::stage::{Rollout, Tolerance};
use crate::model::state::Event;
use crate::store::{Arguments, Found, Submission};

pub struct Request {
    /// Of the job or the batch.
    pub id: Uuid,
    pub reason: Message,
    /// All that would be done, with nothing left out.
    pub text: String,
    pub expires_at: Timestamp,
    /// Changes whenever the jobs that wait do, and is never shown to an agent.
    pub seal: String,
    jobs: Vec<(Uuid, Uuid)>,
}

fn field(text: &mut String, name: &str, value: &str) {
    // Further lines are marked, so that no value can pass for another field.
    let _ = writeln!(text, "{name}: {}", value.replace('\n', "\n  | "));
}

/// In the words of the tool's own arguments.
fn describe(text: &mut String, Spec { work, plan, .. }: &Spec, jobs: &[Job]) {
    let endpoints = |job: &Job| job.approval.as_ref().map(|approval| approval.endpoints.clone()).unwrap_or_default();
    let servers: Vec<_> = jobs.iter().map(|job| format!("{} ({})", job.alias, endpoints(job))).collect();
    let first = &jobs[0];
    let mut facts = vec![
        ("name", first.name.clone()),
        ("alias", (first.alias != NO_SERVER).then(|| servers.join(", "))),
        ("after", plan.as_ref().map(|plan| plan.awaited.clone()).filter(|awaited| !awaited.is_empty())),
        ("when", plan.as_ref().filter(|_| first.name.is_some()).map(|plan| format!("{:?}", plan.when).to_lowercase())),
        ("run_at", first.run_at.map(|at| at.to_string())),
        ("retries", (first.retries > 0).then(|| first.retries.to_string())),
    ];
    let Rollout { concurrency, canary, max_failures } = plan.as_ref().map(|plan| plan.rollout).unwrap_or_default();
    facts.extend([
        ("concurrency", concurrency.map(|most| most.to_string())),
        ("canary", (canary > 0).then(|| canary.to_string())),
        (
            "max_failures",
            max_failures.map(|most| match most {
                Tolerance::Count(count) => count.to_string(),
                Tolerance::Percent(percent) => format!("{percent}%"),
            }),
        ),
    ]);
    let place = |location: &Location| match &location.side {
        Side::Local => location.path.clone(),
        side => format!("{}:{}", side.alias(""), location.path),
    };
    match work {
        Work::Commands(commands) => {
            facts.extend([("sudo", commands.sudo.clone()), ("cwd", commands.cwd.clone())]);
            facts.extend(commands.env.iter().map(|(name, value)| ("env", Some(format!("{name}={value}")))));
            for step in &commands.steps {
                let timeout = step.timeout.map_or(0.0, |limit| limit.as_secs_f64());
                facts.push(("cmd", Some(step.command.clone())));
                facts.push(("continue_on_error", step.continue_on_error.then(|| "true".into())));
                facts.push(("timeout", (timeout != DEFAULT_TIMEOUT).then(|| timeout.to_string())));
            }
            facts.push(("ok_codes", (commands.ok_codes != [0]).then(|| format!("{:?}", commands.ok_codes))));
            facts.push(("pty", commands.pty.then(|| "true".into())));
            let responses = commands.responses.iter().flatten();
            facts.extend(responses.map(|(prompt, answer)| ("responses", Some(format!("{prompt} → {answer}")))));
            facts.push(("stdin", commands.stdin.clone()));
        }
        Work::Transfer(transfer) => {
            let pairs =
                transfer.pairs.iter().map(|pair| format!("{} → {}", place(&pair.source), place(&pair.destination)));
            facts.extend(pairs.map(|pair| ("files", Some(pair))));
            let flags = [("force", transfer.force), ("sync", transfer.sync), ("delete", transfer.delete)];
            facts.extend(flags.map(|(name, is_set)| (name, is_set.then(|| "true".to_owned()))));
            facts.extend(transfer.exclude.iter().map(|pattern| ("exclude", Some(pattern.clone()))));
            facts.push(("sudo", transfer.sudo.clone()));
        }
        Work::Permit { call } => {
            facts.extend([("tool", Some(call.clone())), ("alias", Some(endpoints(first)).filter(|it| !it.is_empty()))])
        }
    }
    for (name, value) in facts {
        value.into_iter().for_each(|value| field(text, name, &value));
    }
}

/// `None` when none of its jobs awaits an approval.
pub async fn request(call: &Call, found: &Found) -> Result<Option<Request>> {
    let jobs = call.members(found, &[Status::AwaitingApproval]).await?;
    let approvals: Vec<_> = jobs.iter().filter_map(|job| Some((job.id, job.approval.as_deref()?))).collect();
    let Some((_, first)) = approvals.first() else { return Ok(None) };
    let mut text = String::new();
    let mut seal = Sha256::new();
    for jobs in by_spec(&jobs) {
        text += if text.is_empty() { "" } else { "\n" };
        describe(&mut text, &call.app.store.spec(&jobs[0]).await?, jobs);
    }
    for (_, approval) in approvals.iter() {
        seal.update(approval.ticket);
    }
    Ok(Some(Request {
        id: found.id(),
        reason: first.reason.clone(),
        text: text.trim_end().to_owned(),
        expires_at: first.expires_at,
        seal: hex::encode(seal.finalize()),
        jobs: approvals.iter().map(|(id, approval)| (*id, approval.ticket)).collect(),
    }))
}

/// Covers the jobs of `request` that still wait, and no other.
pub async fn decide(
    call: &Call,
    request: &Request,
    by: String,
    is_granted: bool,
    remark: Option<String>,
) -> Result<()> {
    let lifetime = call.setup.config.policy.approval_expires;
    let refusal =
        remark.map_or(fail!("denied-person", by = &by), |why| fail!("denied-person_why", by = &by, why = why));
    let event = |ticket| match is_granted {
        true => Event::Approve { ticket, by: by.clone(), lifetime },
        false => Event::Refuse(refusal.clone()),
    };
    let record = Record {
        event: audit::Event::Approval,
        id: request.id,
        who: Some(by.clone()),
        pid: call.caller.pid,
        verdict: Some(if is_granted { "allow" } else { "deny" }),
        ..Record::default()
    };
    let events = request.jobs.iter().map(|(id, ticket)| (*id, event(*ticket))).collect();
    call.app.store.decide(events, record).await
}

/// For a tool that starts no job. Its request is a job all the same, which one identical call uses up once approved.
pub async fn obtain(call: &Arc<Call>, tool: &str, arguments: &Arguments, reason: Message) -> Result<()> {
    let mut sorted = serde_json::Value::from(arguments.clone());
    sorted.sort_all_objects();
    // An approval holds for these accounts and addresses alone, whatever an alias comes to mean.
    let mut endpoints = Vec::new();
    for alias in call.servers() {
        let server = call.setup.inventory.resolve(&alias).await;
        endpoints.extend(server.ok().map(|server| format!("{alias}: {}@{}", server.user, server.address())));
    }
    endpoints.sort();
    let endpoints = endpoints.join(", ");
    let print = hex::encode(Sha256::digest(format!("{} {tool} {sorted} {endpoints}", call.who())));
    for secret in ["password", "api_key", "htpasswd_pass"] {
        if let Some(value) = sorted.get_mut(secret) {
            *value = "***".into();
        }
    }
    let text = format!("{tool} {sorted}");
    let key = format!("\0permit\0{print}");
    let job = Job {
        id: call.id,
        kind: Kind::Approval,
        alias: NO_SERVER.into(),
        summary: shorten(&text, SUMMARY_CHARS),
        status: Status::AwaitingApproval,
        created_at: now(),
        held: true,
        idempotency_key: Some(key.clone()),
        approval: Some(Box::new(guard::request(&call.setup, reason.clone(), endpoints))),
        ..Job::default()
    };
    let spec = Spec {
        work: Work::Permit { call: text },
        agent: None,
        plan: None,
        tool: None,
        token: call.caller.token.clone(),
    };
    let submission = Submission {
        id: call.id,
        batch: None,
        parts: vec![(spec, vec![job])],
        key: Some((key, print)),
        most_unfinished: call.setup.config.limits.unfinished_jobs,
        record: Record {
            verdict: Some("ask"),
            reason: super::audit::reason(&reason),
            ..call.record(audit::Event::Call)
        },
    };
    let store = &call.app.store;
    let id = call.app.store.submit(submission).await?;
    let look = || store.job(id);
    let is_decided = |job: &Job| job.status != Status::AwaitingApproval;
    let deadline = call.deadline(if call.may_ask_person { 0.0 } else { DEFAULT_WAIT });
    let job = call.watch(id.into(), deadline, look, is_decided).await?;
    match job.status {
        Status::AwaitingApproval => Err(fail!("awaiting_approval", id = id, reason = reason)),
        _ => match store.apply(id, Event::Redeem).await? {
            Some(redeemed) => redeemed.error.map_or(Ok(()), Err),
            None => Err(job.error.unwrap_or_else(|| fail!("denied-spent", id = id))),
        },
    }
}
/// The job or batch on which a person must decide before the call can go on.
pub fn awaited_by(outcome: &Result<super::ToolResult>) -> Option<Uuid> {
    match outcome {
        Ok(answer) => answer.started.filter(|(_, status)| *status == Status::AwaitingApproval).map(|(id, _)| id),
        Err(error) if error.code() == crate::error::Code::AwaitingApproval => error.text("id")?.parse().ok(),
        Err(_) => None,
    }
}
