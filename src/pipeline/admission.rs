//! The policy's verdict on a submission, before it is stored.

use std::collections::HashMap;

use super::Call;
use super::audit::{NAMED_SERVERS, reason};
use super::submit::Prepared;
use crate::error::{Case, Error, Result};
use crate::guard::{self, actions};
use crate::i18n::{Message, msg};
use crate::model::audit::{Event, Record};
use crate::model::job::{Job, NO_SERVER, Status};
use crate::model::spec::{Side, Spec, Work};
use crate::policy::{Action, Verdict};
use crate::store::Submission;

/// For more servers, other aliases of their machines are looked for only at each launch.
const MOST_IDENTIFIED: usize = 16;

#[derive(Default)]
pub struct Admission {
    /// The whole call is refused.
    pub refusal: Option<Error>,
    /// Some of its jobs will be, each at its launch.
    pub partial_refusal: Option<Error>,
    pub question: Option<Message>,
}

impl Admission {
    pub fn verdict(&self) -> &'static str {
        match (self.refusal.as_ref().or(self.partial_refusal.as_ref()), &self.question) {
            (Some(_), _) => "deny",
            (None, Some(_)) => "ask",
            (None, None) => "allow",
        }
    }
}

async fn same_host(call: &Call, alias: &str) -> Vec<String> {
    if !call.app.guard.same_host_index(&call.setup).may_matter(alias) {
        return Vec::new();
    }
    // A server that cannot be resolved fails at its launch, with that cause.
    let found = async { call.app.guard.same_host(&call.setup, &call.unguarded_target(alias).await?, None).await };
    Box::pin(found).await.unwrap_or_default()
}

async fn verdicts(call: &Call, actions: &[(Side, Action)], jobs: &[Job], identifies: bool) -> Result<Vec<Verdict>> {
    let mut known = HashMap::new();
    let mut verdicts = Vec::new();
    for job in jobs {
        let mut verdict = Verdict::Allow;
        for (at, (side, action)) in actions.iter().enumerate() {
            let alias = side.alias(&job.alias);
            if alias != NO_SERVER {
                call.setup.check_scope(call.caller.token.as_deref(), alias)?;
            }
            let same_host = if identifies && alias != NO_SERVER { same_host(call, alias).await } else { Vec::new() };
            let same = (at, call.setup.ruled.profile(alias), same_host.clone());
            let judged = known.entry(same).or_insert_with(|| guard::judge(&call.setup, alias, &same_host, action));
            verdict = verdict.and(|| judged.clone());
        }
        verdicts.push(verdict);
    }
    Ok(verdicts)
}

/// What a dry run adds to the verdict, which a real job learns only at its launch.
async fn resolve_homes(call: &Call, alias: &str, action: &mut Action) {
    if let Ok(target) = call.unguarded_target(alias).await {
        drop(call.app.guard.resolve_homes(&call.setup, &target, &[], action).await);
    }
}

pub async fn examine(call: &Call, Prepared { submission, run }: &Prepared, is_dry_run: bool) -> Result<Admission> {
    let mut admission = Admission::default();
    match run.as_ref().map(|run| run.verdict.clone()) {
        Some(Verdict::Deny(error)) => admission.refusal = Some(error),
        Some(Verdict::Ask(reason)) => admission.question = Some(reason),
        _ => {}
    }
    let total = submission.jobs().count();
    for (spec, jobs) in &submission.parts {
        let mut actions = actions(spec, 0..usize::MAX);
        if let ([(_, action)], [job], true) = (&mut actions[..], &jobs[..], is_dry_run) {
            Box::pin(resolve_homes(call, &job.alias, action)).await;
        }
        // As for a workflow or a retry, whose jobs have tools of their own.
        let outer = call.audited.tool.as_deref().filter(|tool| spec.tool.as_deref() != Some(tool));
        actions.extend(outer.map(|tool| (Side::Target, Action::of_tool(Some(tool)))));
        let verdicts = verdicts(call, &actions, jobs, total <= MOST_IDENTIFIED).await?;
        // A read-only server in a batch fails its own job, even when all of them are.
        let is_readonly = |error: &Error| submission.batch.is_some() && error.is(Case::ReadOnlyServer);
        let is_wholly_denied = verdicts.iter().all(|it| matches!(it, Verdict::Deny(error) if !is_readonly(error)));
        let is_step = jobs.first().and_then(|job| job.name.as_ref());
        for verdict in verdicts {
            match is_step.into_iter().fold(verdict, |it, name| it.within(msg!("place-workflow_step", name = name))) {
                Verdict::Allow => {}
                Verdict::Ask(reason) => _ = admission.question.get_or_insert(reason),
                // The steps before it would leave the work half done.
                Verdict::Deny(error) if is_wholly_denied || is_step.is_some() || run.is_some() => {
                    _ = admission.refusal.get_or_insert(error)
                }
                Verdict::Deny(error) => _ = admission.partial_refusal.get_or_insert(error),
            }
        }
    }
    Ok(admission)
}

async fn hold(call: &Call, spec: &Spec, jobs: &mut [Job], question: &Message) {
    let sides = actions(spec, 0..0);
    for job in jobs {
        let endpoints = guard::endpoints(&call.setup, &job.alias, &sides).await.unwrap_or_default();
        job.approval = Some(Box::new(guard::request(&call.setup, question.clone(), endpoints)));
        job.status = Status::AwaitingApproval;
    }
}

/// Refuses the submission, or holds all of it for one approval, or lets it pass; and gives it its audit record.
pub async fn admit(call: &Call, prepared: Prepared) -> Result<Submission> {
    let admission = examine(call, &prepared, false).await?;
    let Prepared { mut submission, run } = prepared;
    admission.refusal.clone().map_or(Ok(()), Err)?;
    if let Some(question) = &admission.question {
        for (spec, jobs) in &mut submission.parts {
            Box::pin(hold(call, spec, jobs, question)).await;
        }
        if let Some((Spec { work: Work::Runbook(first), .. }, _)) = submission.parts.first_mut() {
            first.preview = run.map(|run| super::describe::servers(&run.servers));
        }
    }
    let servers: indexmap::IndexSet<_> = submission.jobs().flat_map(Job::servers).collect();
    let record = Record {
        schedule: submission.jobs().next().and_then(|job| job.schedule.clone()),
        servers: servers.into_iter().take(NAMED_SERVERS).cloned().collect(),
        verdict: Some(if admission.question.is_some() { "ask" } else { "allow" }),
        reason: admission.question.as_ref().map(reason).unwrap_or_default(),
        ..call.record(Event::Call)
    };
    Ok(Submission { record, ..submission })
}
