//! The time limit that a schedule's runs will have, which is easily the default by mistake.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::config::parse_duration;
use crate::i18n::{Message, msg};
use crate::model::runbook::RunbookStep;
use crate::model::spec::Work;
use crate::pipeline::call::time_limit;
use crate::pipeline::job_request::{DEFAULT_TIMEOUT, JobRequest};

/// `None` for a step that asks a person, or whose limit is a template.
fn of_runbook_step(step: &RunbookStep) -> Option<Option<Duration>> {
    let has_default = step.tool.as_ref()?.starts_with("task_exec") || step.tool.as_ref()? == "task_reboot";
    let seconds = match step.arguments.get("timeout") {
        Some(given) => given.as_f64().or_else(|| Some(parse_duration(given.as_str()?)?.as_secs_f64()))?,
        None if has_default => DEFAULT_TIMEOUT,
        None => 0.0,
    };
    Some(time_limit(seconds))
}

fn limits(work: &Work) -> Vec<Option<Duration>> {
    match work {
        Work::Commands(commands) => match &commands.reboot {
            Some(reboot) => vec![Some(reboot.timeout)],
            None => commands.steps.iter().map(|step| step.timeout).collect(),
        },
        Work::Transfer(transfer) => vec![transfer.timeout],
        Work::Runbook(run) => run.runbook.all_steps().filter_map(of_runbook_step).collect(),
        _ => Vec::new(),
    }
}

/// The shortest limit, which is zero when there is none, and a sentence that says so.
pub fn of(request: &JobRequest) -> (Duration, Message) {
    let all: Vec<_> = request.steps.iter().flat_map(|step| limits(&step.work)).collect();
    let distinct: BTreeSet<_> = all.iter().collect();
    match all.iter().flatten().min() {
        None => (Duration::ZERO, msg!("schedule-no_timeout")),
        Some(&limit) if all.len() == 1 => (limit, msg!("schedule-timeout", limit = limit)),
        Some(&limit) if distinct.len() == 1 => (limit, msg!("schedule-timeout_each", limit = limit)),
        Some(&limit) => (limit, msg!("schedule-timeout_shortest", limit = limit)),
    }
}
