//! The verbs that look at the queue, and `call`.

use std::io::{IsTerminal, Read};

use clap::ArgMatches;
use serde::Deserialize;
use serde_json::{Value, json};

use super::grammar::Verb;
use super::operator::{Operator, Reply};
use super::start::{moment, word};
use super::{Cli, CliResult, Failure, follow, results, runs, show, views};
use crate::config::{parse_end_time, parse_time};
use crate::error::fail;
use crate::handshake::LONGEST_MESSAGE;
use crate::i18n::{Language, msg, shorten};
use crate::model::job::{Kind, Status};
use crate::pipeline::views::{JobView, View};
use crate::tools::jobs::listing::JobList;
use crate::tools::operator::approvals::Decided;

const SHORT_ID: usize = 8;
const COMMAND_CHARS: usize = 60;

fn print_matches(language: Language, job: &JobView) {
    let id: String = job.id.chars().take(SHORT_ID).collect();
    let rest = format!("  {}  {}", show::relative(language, &job.created_at), shorten(job.work(), COMMAND_CHARS));
    show::line_with_status(&format!("{id}  {}  ", job.alias), job.status, &rest.replace('\n', " "));
    for line in job.matches.iter().flatten() {
        show::line(&format!("    {line}"));
    }
    if job.matches_truncated == Some(true) {
        show::line(&format!("    {}", language.say(&msg!("cli-more_matches", id = id))));
    }
}

pub async fn jobs(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let mut filters: Value = ["status", "alias", "batch-id", "limit", "cursor", "search", "output", "who"]
        .map(|name| (name.replace('-', "_"), Value::from(word(arguments, name))))
        .into_iter()
        .collect();
    // Here, since a daemon elsewhere may be in another time zone.
    filters["since"] = moment(arguments, "since", parse_time)?.map(|at| at.to_string()).into();
    filters["until"] = moment(arguments, "until", parse_end_time)?.map(|at| at.to_string()).into();
    let mut operator = Operator::connect(cli).await?;
    let listing: Reply<JobList> = operator.call("task_queue", filters).await?;
    let language = operator.language();
    operator.warn(&listing.warnings);
    let row = |job: &JobView| {
        let stall = job.out_of_reach_since.as_ref().map(|_| &job.message).filter(|_| job.reminder.is_none());
        let remark = job.error.iter().map(|error| &error.message).chain(&job.reminder).chain(stall).cloned().collect();
        vec![
            job.id.chars().take(SHORT_ID).collect(),
            job.alias.clone(),
            job.status.name().to_owned(),
            show::relative(language, &job.created_at),
            show::cell(job.who.as_ref()),
            shorten(job.work(), COMMAND_CHARS),
            remark,
        ]
    };
    match &listing.result.jobs[..] {
        _ if cli.json => show::json(&listing.json),
        [] if listing.result.searched.is_some() => {}
        [] => show::line(&language.say(&msg!("cli-no_jobs"))),
        jobs if word(arguments, "output").is_some() => jobs.iter().for_each(|job| print_matches(language, job)),
        jobs => {
            show::table(language, &["id", "server", "status", "created", "who", "work", "remark"], jobs.iter().map(row))
        }
    }
    if let Some(searched) = listing.result.searched.filter(|_| !cli.json) {
        show::remark(&searched.message);
    }
    if let Some(cursor) = listing.result.next_cursor.filter(|_| !cli.json) {
        show::remark(&language.say(&msg!("cli-more", cursor = cursor)));
    }
    Ok(0)
}

pub async fn about(cli: &Cli, arguments: &ArgMatches, verb: Verb) -> CliResult {
    let mut call = json!({"id": word(arguments, "id")});
    if verb == Verb::Cancel {
        call["abandon"] = arguments.get_flag("abandon").into();
        call["undo"] = arguments.get_flag("undo").into();
    }
    let mut operator = Operator::connect(cli).await?;
    let tool = if verb == Verb::Cancel { "task_cancel" } else { "task_status" };
    let reply = operator.call(tool, call).await?;
    if cli.json {
        show::json(&reply.json)
    } else {
        views::job_or_batch(operator.language(), &reply.result)
    }
    Ok(0)
}

pub async fn logs(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let id = word(arguments, "id").unwrap_or_default();
    let keeps_up = arguments.get_flag("follow");
    if keeps_up {
        cli.begin_following();
    }
    let mut operator = Operator::connect(cli).await?;
    let mut found: Reply<View> = operator.call("task_status", json!({"id": id})).await?;
    match &found.result {
        _ if cli.json => {}
        View::Batch(batch) if batch.run.runbook.is_some() => {
            if keeps_up {
                follow::until_ended(&mut operator, id, false).await?;
            }
            return runs::print_output(&mut operator, &batch.batch_id).await.map(|()| 0);
        }
        View::Batch(batch) if keeps_up => return follow::stream_batch(&mut operator, &batch.batch_id).await.map(|_| 0),
        View::Batch(_) => {}
        View::Job(_) => follow::copy_output(cli, id, keeps_up).await?,
    }
    if keeps_up {
        found = follow::until_ended(&mut operator, id, false).await?;
    }
    match &found.result {
        View::Job(job) if !cli.json => {
            views::trouble(job);
            follow::warn_of_bytes(&mut operator, job);
        }
        _ => drop(results::print(cli, &mut operator, found).await?),
    }
    Ok(0)
}

pub async fn wait(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    cli.begin_following();
    let mut operator = Operator::connect(cli).await?;
    let ended = follow::until_ended(&mut operator, word(arguments, "id").unwrap_or_default(), false).await?;
    Ok(follow::exit_code(&results::print(cli, &mut operator, ended).await?))
}

pub fn read_arguments(given: Option<&str>) -> Result<Value, Failure> {
    let mut text = given.unwrap_or("{}").as_bytes().to_vec();
    if given == Some("-") {
        text.clear();
        let read = std::io::stdin().take(LONGEST_MESSAGE as u64 + 1).read_to_end(&mut text);
        if read.map_err(|cause| fail!("bad_argument-stdin", cause = &cause))? > LONGEST_MESSAGE {
            return Err(fail!("too_large-input", limit = crate::i18n::Value::Bytes(LONGEST_MESSAGE as u64)).into());
        }
    }
    crate::json::check_values(&text)?;
    let fields = serde_json::from_slice::<serde_json::Map<String, Value>>(&text);
    Ok(fields.map_err(|cause| fail!("usage-json", cause = cause.to_string()))?.into())
}

pub async fn call(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let tool = word(arguments, "tool").unwrap_or_default();
    let fields = read_arguments(word(arguments, "arguments"))?;
    let mut operator = Operator::connect(cli).await?;
    let result = match operator.call_untyped(tool, fields, |_| {}).await {
        Err(Failure::FromDaemon(error)) => json!({"error": error}),
        result => result?,
    };
    let unfinished = View::deserialize(&result).ok().filter(|view| !view.status().has_ended());
    if let Some(view) = unfinished.as_ref().filter(|_| arguments.get_flag("wait")) {
        let ended = follow::until_ended(&mut operator, view.id(), false).await?;
        show::json(&ended.json);
        return Ok((ended.result.status() != Status::Completed).into());
    }
    show::json(&result);
    if let Some(view) = unfinished.filter(|_| !["task_status", "task_remind"].contains(&tool)) {
        show::remark(&operator.language().say(&msg!("cli-unfinished", id = view.id())));
    }
    Ok(operator.saw_failure.into())
}

/// On a terminal, an approval shows the request and asks first.
pub async fn decide(cli: &Cli, arguments: &ArgMatches, approves: bool) -> CliResult {
    let mut operator = Operator::connect(cli).await?;
    let id = word(arguments, "id");
    let mut decision = json!({"id": id, "approve": approves, "reason": word(arguments, "reason")});
    let asks = approves && !arguments.get_flag("yes") && !cli.json && std::io::stdin().is_terminal();
    if asks
        && let Some(approval) = operator
            .call::<View>("task_status", json!({"id": id}))
            .await?
            .result
            .approval()
            .filter(|it| it.seal.is_some())
    {
        let question = operator.language().say(&msg!("cli-confirm"));
        let mut answer = String::new();
        show::line(&format!("{}\n\n{}\n\n{question}", approval.reason, show::cell(approval.request.as_ref())));
        drop(std::io::stdin().read_line(&mut answer));
        if !operator.language().text("cli-yes").split(' ').any(|yes| yes.eq_ignore_ascii_case(answer.trim())) {
            return Ok(1);
        }
        decision["seal"] = approval.seal.clone().into();
    }
    let reply: Reply<Decided> = operator.call("operator/decide", decision).await?;
    let state = reply.result.view.message().to_owned();
    // The state of a call's approval says so itself.
    let is_job = !matches!(&reply.result.view, View::Job(job) if job.r#type == Kind::Approval);
    let outcome = match (is_job, approves) {
        (true, true) => operator.language().say(&msg!("cli-approved", state = state)),
        (true, false) => operator.language().say(&msg!("cli-denied", state = state)),
        (false, _) => state,
    };
    match (cli.json, asks) {
        (true, _) => show::json(&reply.json),
        (_, true) => show::line(&outcome),
        _ => show::line(&format!("{}\n\n{outcome}", reply.result.request)),
    }
    Ok(0)
}
