//! What a person is shown, and their decision.

use std::sync::Arc;

use indexmap::IndexSet;
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Call;
use super::audit::{NAMED_SERVERS, reason};
use super::describe::Description;
use super::job_request::DEFAULT_WAIT;
use crate::error::{Result, fail};
use crate::guard;
use crate::i18n::{Message, shorten};
use crate::model::audit::{self, Record};
use crate::model::job::{Job, Kind, NO_SERVER, SUMMARY_CHARS, Status, by_spec};
use crate::model::now;
use crate::model::spec::{Spec, Work};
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
    /// Every server that it would reach.
    pub servers: IndexSet<String>,
    /// The token that the caller has asked for it, or owns the schedule that did.
    pub is_callers_own: bool,
    jobs: Vec<(Uuid, Uuid)>,
}

fn describe(Spec { work, plan, .. }: &Spec, jobs: &[Job]) -> String {
    let endpoints = |job: &Job| job.approval.as_ref().map(|approval| approval.endpoints.clone()).unwrap_or_default();
    let server = |job: &Job| match endpoints(job) {
        none if none.is_empty() => job.alias.clone(),
        endpoints => format!("{} ({endpoints})", job.alias),
    };
    let first = &jobs[0];
    let mut text = Description::default();
    text.add_any("who", first.who.as_ref());
    text.add_any("name", first.name.as_ref());
    text.add_any("alias", (first.alias != NO_SERVER).then(|| jobs.iter().map(server).collect::<Vec<_>>().join(", ")));
    text.add_any("run_id", first.step_of.map(|step| step.run));
    text.add_any("after", plan.as_ref().map(|plan| &plan.awaited).filter(|awaited| !awaited.is_empty()));
    text.add_any(
        "when",
        plan.as_ref().filter(|_| first.name.is_some()).map(|plan| format!("{:?}", plan.when).to_lowercase()),
    );
    text.add_any("run_at", first.run_at);
    text.add_any("retries", (first.retries > 0).then_some(first.retries));
    let Rollout { concurrency, canary, max_failures } = plan.as_ref().map(|plan| plan.rollout).unwrap_or_default();
    text.add_any("concurrency", concurrency);
    text.add_any("canary", (canary > 0).then_some(canary));
    match max_failures {
        Some(Tolerance::Count(count)) => text.add("max_failures", count),
        Some(Tolerance::Percent(percent)) => text.add("max_failures", format!("{percent}%")),
        None => {}
    }
    text.add_work(work);
    if first.kind == Kind::Approval {
        text.add_any("alias", Some(endpoints(first)).filter(|it| !it.is_empty()));
    }
    text.0
}

impl Request {
    /// Fails unless the caller's servers cover it, and it is somebody else's.
    pub fn check_approver(&self, call: &Call) -> Result<()> {
        self.check_decider(call)?;
        if self.is_callers_own { Err(fail!("denied-own_request", id = self.id)) } else { Ok(()) }
    }

    /// One may withdraw a request of one's own.
    pub fn check_decider(&self, call: &Call) -> Result<()> {
        if self.servers.iter().all(|alias| call.sees_server(alias)) {
            Ok(())
        } else {
            Err(fail!("denied-request_scope", id = self.id))
        }
    }
}

/// `None` when none of its jobs awaits an approval.
pub async fn request(call: &Call, found: &Found) -> Result<Option<Request>> {
    let mut jobs = call.members(found, &[Status::AwaitingApproval]).await?;
    if found.is_of_a_run() {
        for server in call.members(found, &[Status::Running]).await?.iter().filter(|it| it.has_step_awaiting_approval())
        {
            jobs.extend(call.current_step(server).await.filter(|step| step.status == Status::AwaitingApproval));
        }
    }
    let approvals: Vec<_> = jobs.iter().filter_map(|job| Some((job.id, job.approval.as_deref()?))).collect();
    let Some((_, first)) = approvals.first() else { return Ok(None) };
    let mut text = String::new();
    let mut seal = Sha256::new();
    let mut servers: IndexSet<_> = jobs.iter().flat_map(Job::servers).cloned().collect();
    let mut is_callers_own = false;
    for jobs in by_spec(&jobs) {
        let spec = call.app.store.spec(&jobs[0]).await?;
        servers.extend(spec.other_servers().cloned());
        is_callers_own |=
            call.caller.token.is_some() && (spec.token == call.caller.token || jobs[0].who == Some(call.caller.who()));
        // The first section of a run shows them all.
        if jobs[0].run.is_some() && !text.is_empty() {
            continue;
        }
        text += if text.is_empty() { "" } else { "\n" };
        text += &describe(&spec, jobs);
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
        servers,
        is_callers_own,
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
        servers: request.servers.iter().take(NAMED_SERVERS).cloned().collect(),
        reason: if is_granted { Default::default() } else { reason(&refusal.0) },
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
    let print = hex::encode(Sha256::digest(format!("{} {tool} {sorted} {endpoints}", call.caller.kind())));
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
        who: Some(call.caller.who()),
        idempotency_key: Some(key.clone()),
        approval: Some(Box::new(guard::request(&call.setup, reason.clone(), endpoints))),
        ..Job::default()
    };
    let spec = Spec {
        token: call.caller.token.clone(),
        ..Spec::of(Work::Permit { call: text, servers: call.servers().into_iter().collect() })
    };
    let submission = Submission {
        id: call.id,
        batch: None,
        parts: vec![(spec, vec![job])],
        key: Some((key, print)),
        most_unfinished: call.setup.config.limits.unfinished_jobs,
        record: Record { verdict: Some("ask"), reason: self::reason(&reason), ..call.record(audit::Event::Call) },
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
