//! Printing a job or a batch as a tool's result shows it.

use super::show::{error, explained, line, line_with_status, remark};
use crate::i18n::{Language, msg};
use crate::pipeline::views::batch::Group;
use crate::pipeline::views::{ApprovalView, BatchView, JobView, View};

fn block(heading: &str, content: Option<&str>) {
    if let Some(content) = content.filter(|content| !content.is_empty()) {
        line(&format!("--- {heading}\n{}", content.trim_end_matches('\n')));
    }
}

fn request(approval: Option<&ApprovalView>) {
    block("request", approval.and_then(|approval| approval.request.as_deref()));
}

/// Why a job did not complete, file by file where that applies.
pub fn trouble(job: &JobView) {
    for failure in job.transfer.failed_files.iter().flatten() {
        if job.error.as_ref() != Some(&failure.error) {
            remark(&failure.error.message);
        }
    }
    if let Some(cause) = &job.error {
        error(cause);
    }
}

pub fn picked_up_files(job: &JobView) {
    for path in job.transfer.files.iter().flatten() {
        line(&format!("+ {path}"));
    }
}

fn asked_by(language: Language, who: Option<&String>, approval: Option<&ApprovalView>) {
    let approver = approval.and_then(|approval| approval.approved_by.as_ref());
    let sentences = [who.map(|who| msg!("notice-who", who = who)), approver.map(|by| msg!("cli-approved_by", by = by))];
    let said: Vec<_> = sentences.iter().flatten().map(|sentence| language.say(sentence)).collect();
    if !said.is_empty() {
        line(&said.join(" "));
    }
}

/// All but its output.
pub fn job_summary(job: &JobView) {
    line_with_status(&format!("{}  {}  ", job.id, job.alias), job.status, &format!("  {}", job.work()));
    line(&job.error.as_ref().map_or_else(|| job.message.clone(), explained));
    let failures = job.transfer.failed_files.iter().flatten().map(|failure| &failure.error.message);
    for note in failures.chain(&job.prompt).chain(&job.reminder).chain(job.warnings.iter().flatten()) {
        line(note);
    }
    for step in job.results.iter().flatten() {
        line(&format!("{:>3}  {:<9}  {}", step.step, step.status.name(), step.command));
    }
    for step in job.steps.iter().flatten() {
        line(&format!("  {:<9}  {}  {}", step.status.name(), step.name, step.id.as_deref().unwrap_or_default()));
    }
    picked_up_files(job);
    block("diff", job.edit.diff.as_deref());
    request(job.approval.as_ref());
}

pub fn group_name(group: &Group, aliases: &[String]) -> String {
    let step = group.name.as_ref().map(|name| format!("{name} @ ")).unwrap_or_default();
    step + &aliases.join(", ")
}

pub fn group_heading(group: &Group, aliases: &[String], has_more: bool) {
    let more = if has_more { format!(", … ({})", group.count) } else { String::new() };
    line_with_status(&format!("=== {}{more}: ", group_name(group, aliases)), group.status, "");
    if let Some(message) = &group.message {
        line(message);
    }
}

pub fn group_trouble(group: &Group) {
    block("diff", group.diff.as_deref());
    if let Some(error) = &group.error {
        line(&explained(error));
    }
    for warning in group.warnings.iter().flatten() {
        line(warning);
    }
}

pub fn batch_summary(language: Language, batch: &BatchView) {
    super::runs::print_table(language, &batch.run);
    if let Some(approval) = &batch.approval {
        line(&approval.reason);
    }
    request(batch.approval.as_ref());
    for note in batch.reminder.iter().chain(batch.warnings.iter().flatten()) {
        line(note);
    }
    line(&format!("{}  {}", batch.batch_id, batch.message));
}

/// Whether some of its jobs are in none of its groups.
pub fn lacks_jobs(batch: &BatchView) -> bool {
    batch.run.runbook.is_none() && (batch.groups.iter().map(|group| group.count).sum::<usize>() as u64) < batch.total
}

/// With the excerpts that the result holds.
pub fn job_or_batch(language: Language, view: &View) {
    let (retried_as, is_cut) = match view {
        View::Job(job) => {
            job_summary(job);
            asked_by(language, job.who.as_ref(), job.approval.as_ref());
            if let Some(node) = &job.node {
                line(&language.say(&msg!("cli-on_node", node = node)));
            }
            block("stdout", job.stdout.as_deref());
            block("stderr", job.stderr.as_deref());
            (&job.retried_as, job.truncated == Some(true))
        }
        View::Batch(batch) => {
            for group in &batch.groups {
                group_heading(group, &group.aliases, group.count != group.aliases.len());
                if let Some(stdout) = group.stdout.as_ref().filter(|stdout| !stdout.is_empty()) {
                    line(stdout.trim_end_matches('\n'));
                }
                block("stderr", group.stderr.as_deref());
                group_trouble(group);
            }
            asked_by(language, batch.who.as_ref(), batch.approval.as_ref());
            batch_summary(language, batch);
            (&batch.retried_as, lacks_jobs(batch) || batch.groups.iter().any(|group| group.truncated == Some(true)))
        }
    };
    if let Some(retry) = retried_as {
        line(&language.say(&msg!("cli-retried_as", id = retry)));
    }
    if is_cut {
        remark(&language.say(&msg!("cli-excerpt", id = view.id())));
    }
}
