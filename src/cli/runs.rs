//! Showing a run of a runbook: live, as a table of servers against steps, and its steps' output.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::json;

use super::follow::LONGEST_WAIT_SECONDS;
use super::operator::Operator;
use super::{Failure, results, show};
use crate::i18n::{Language, msg};
use crate::model::job::Status;
use crate::model::run::UNDO_PREFIX;
use crate::pipeline::views::JobView;
use crate::pipeline::views::run::{RunView, ServerView};
use crate::tools::operator::runbooks::RunProgress;

/// Gathers the steps of many servers.
const PAUSE: Duration = Duration::from_millis(100);

fn rows(run: &RunView) -> impl Iterator<Item = &ServerView> {
    run.before.iter().chain(run.servers.iter().flatten()).chain(&run.after)
}

/// The steps that have come to have a job, and then their undos, in the order in which they run.
fn jobs(server: &ServerView) -> Vec<(String, Status, &String)> {
    let steps = || server.steps.iter().flatten();
    let own = steps().filter_map(|step| Some((step.name.clone(), step.status, step.id.as_ref()?)));
    let undos = steps()
        .rev()
        .filter_map(|step| Some((format!("{UNDO_PREFIX}{}", step.name), step.undo?, step.undo_id.as_ref()?)));
    own.chain(undos).collect()
}

/// A line for each change of a step, until the run has ended.
pub async fn print_progress(operator: &mut Operator, id: &str) -> Result<(), Failure> {
    let mut printed = HashMap::new();
    let mut version = None;
    let mut told = None;
    loop {
        let asked = json!({"id": id, "version": version, "wait": LONGEST_WAIT_SECONDS});
        let RunProgress { version: latest, batch } = operator.call("operator/run_progress", asked).await?.result;
        let width = rows(&batch.run).map(|server| server.alias.chars().count()).max().unwrap_or(0);
        for server in rows(&batch.run) {
            for (name, status, job) in jobs(server) {
                if printed.insert(job.clone(), status) != Some(status) {
                    show::line_with_status(&format!("{:<width$}  {name}: ", server.alias), status, "");
                }
            }
        }
        if batch.status.has_ended() {
            show::line("");
            return Ok(());
        }
        let reason = batch.approval.map(|approval| approval.reason);
        let is_first_wait = batch.status == Status::Pending && version.is_some();
        if (reason.is_some() && reason != told) || (is_first_wait && printed.is_empty()) {
            show::remark(format!("{} {}", show::cell(reason.as_ref()), batch.message).trim());
        }
        told = reason;
        version = Some(latest);
        tokio::time::sleep(PAUSE).await;
    }
}

/// Nothing for a batch that is no run.
pub fn print_table(language: Language, run: &RunView) {
    if run.runbook.is_none() {
        return;
    }
    let row = |server: &ServerView| {
        let done = server.steps.as_ref().map(|steps| {
            let done = steps.iter().filter(|step| step.status == Status::Completed).count();
            // What a server that completed has skipped was not needed.
            format!(
                "{done}/{}",
                if server.status == Status::Completed && server.undone.is_empty() { done } else { steps.len() }
            )
        });
        vec![
            server.alias.clone(),
            server.status.name().to_owned(),
            show::cell(server.step.as_ref()),
            show::cell(done),
            server.undone.join(", "),
        ]
    };
    show::table(language, &["server", "status", "step", "done", "undone"], rows(run).map(row));
    for server in rows(run).filter(|server| matches!(server.status, Status::Failed | Status::Crashed)) {
        if let Some(error) = &server.error {
            show::line(&format!("{}: {}", server.alias, show::explained(error)));
        }
    }
}

/// Of every step that has run so far.
pub async fn print_output(operator: &mut Operator, id: &str) -> Result<(), Failure> {
    let batch = results::complete_batch(operator, id).await?.result;
    for server in rows(&batch.run) {
        for (name, status, id) in jobs(server) {
            show::line_with_status(&format!("=== {name} @ {}: ", server.alias), status, "");
            match operator.call::<JobView>("task_status", json!({"id": id})).await {
                Ok(job) => results::print_output(operator, &job.result).await?,
                Err(Failure::FromDaemon(_)) => show::line(&operator.language().say(&msg!("event-forgotten", id = id))),
                Err(failure) => return Err(failure),
            }
        }
    }
    show::line(&format!("{}  {}", batch.batch_id, batch.message));
    Ok(())
}
