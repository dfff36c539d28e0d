//! What a call would do.

use futures::{StreamExt, stream};
use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::job_request::PlannedServer;
use super::submit::Prepared;
use super::views::unless_empty;
use super::{Call, admission};
use crate::error::{Code, Result, ShownError};
use crate::guard::Clearance;
use crate::i18n::msg;
use crate::model::job::{Job, Kind, NO_SERVER};
use crate::model::spec::{Spec, Work};
use crate::model::stage::When;
use crate::store::Submission;
use crate::transfer::Preview;

const PREVIEWED_SERVERS: usize = 10;
const NAMED: usize = 100;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DryRun {
    pub dry_run: bool,
    pub verdict: String,
    pub reason: Option<String>,
    pub message: String,
    pub total: usize,
    pub aliases: Vec<String>,
    pub cmd: Option<String>,
    pub plans: Option<Vec<PlannedJob>>,
    pub steps: Option<Vec<PlannedStep>>,
    /// Of a runbook.
    pub servers: Option<Vec<PlannedServer>>,
    pub error: Option<ShownError>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct PlannedJob {
    pub alias: String,
    #[serde(flatten)]
    pub preview: Option<Preview>,
    /// Of an edit.
    pub diff: Option<String>,
    pub would_write: Option<bool>,
    pub warnings: Option<Vec<String>>,
    pub error: Option<ShownError>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PlannedStep {
    pub name: Option<String>,
    pub work: String,
    pub total: usize,
    pub after: Option<String>,
    pub when: When,
}

/// What needs an approval is not looked at, since a plan shows the names of files.
async fn plan(call: &Call, spec: &Spec, job: &Job) -> PlannedJob {
    let mut planned = PlannedJob { alias: job.alias.clone(), ..PlannedJob::default() };
    planned.preview = (job.kind == Kind::Transfer).then(Preview::default);
    let previewed = async {
        let target = call.unguarded_target(&job.alias).await?;
        match (call.app.guard.clear(&call.setup, job, spec, &target).await?, &spec.work) {
            (Clearance::Ask(approval), _) => Ok((vec![approval.reason], None)),
            (Clearance::Go(guard), Work::Transfer(transfer)) => {
                let (preview, warnings, error) =
                    call.app.transfer_executor.preview(transfer, &target, &call.setup, guard).await?;
                planned.preview = Some(preview);
                Ok((warnings, error))
            }
            (Clearance::Go(guard), Work::Edit(edit)) => {
                call.warn_if_ignored("validate", edit.validate.is_some());
                let report = call.app.edit_executor.preview(edit, &target, &call.setup, guard).await?;
                planned.diff = report.diff;
                planned.would_write = Some(report.is_changed);
                Ok((report.warnings, None))
            }
            _ => Ok((Vec::new(), None)),
        }
    };
    let (warnings, error) = previewed.await.unwrap_or_else(|error| (Vec::new(), Some(error)));
    let warnings = unless_empty(warnings.iter().map(|warning| call.say(warning)).collect());
    PlannedJob { warnings, error: error.map(|error| call.show(&error)), ..planned }
}

fn step((spec, jobs): &(Spec, Vec<Job>)) -> Option<PlannedStep> {
    let plan = spec.plan.as_ref()?;
    let job = jobs.first()?;
    let after = Some(plan.awaited.clone()).filter(|awaited| !awaited.is_empty());
    Some(PlannedStep { name: job.name.clone(), work: job.summary.clone(), total: jobs.len(), after, when: plan.when })
}

pub async fn dry_run(call: &Call, prepared: Prepared) -> Result<DryRun> {
    let admission = admission::examine(call, &prepared, true).await?;
    let Prepared { submission: Submission { batch, parts, .. }, run } = prepared;
    let jobs = || parts.iter().flat_map(|(spec, jobs)| jobs.iter().map(move |job| (spec, job)));
    let aliases: IndexSet<_> = jobs().map(|(_, job)| job.alias.clone()).filter(|alias| alias != NO_SERVER).collect();
    // A step's files may be the work of an earlier step, so a workflow's transfers are not tried.
    let only = jobs().next().filter(|_| !batch.as_ref().is_some_and(|batch| batch.is_workflow));
    let mut plans = Vec::new();
    if let Some((spec @ Spec { work: Work::Transfer(_) | Work::Edit(_), .. }, _)) =
        only.filter(|_| admission.refusal.is_none())
    {
        let previewed = call.first_of("plans", call.unless_person(PREVIEWED_SERVERS), jobs());
        let some: Vec<_> = previewed.into_iter().map(|(_, job)| plan(call, spec, job)).collect();
        plans = stream::iter(some).buffered(PREVIEWED_SERVERS).collect().await;
    }
    let refusal = admission.refusal.as_ref().or(admission.partial_refusal.as_ref());
    let error = refusal.map(|error| call.show(error)).or_else(|| plans.iter().find_map(|plan| plan.error.clone()));
    Ok(DryRun {
        verdict: if error.as_ref().is_some_and(|error| error.code() == Code::Denied) {
            "deny"
        } else {
            admission.verdict()
        }
        .into(),
        reason: admission.question.as_ref().map(|question| call.say(question)),
        dry_run: true,
        message: call.say(&msg!("job-dry_run", count = aliases.len())),
        total: if run.is_some() { aliases.len() } else { jobs().count() },
        aliases: call.first_of("aliases", call.unless_person(NAMED), aliases),
        cmd: only.filter(|(_, job)| job.kind.runs_commands()).map(|(_, job)| job.summary.clone()),
        plans: unless_empty(plans),
        steps: (only.is_none() && run.is_none())
            .then(|| call.first_of("steps", call.unless_person(NAMED), parts.iter().filter_map(step))),
        servers: run.map(|run| call.first_of("servers", call.unless_person(PREVIEWED_SERVERS), run.servers)),
        error,
    })
}
