//! The verbs that look at the queue, and `call`.

use std::io::{IsTerminal, Read};

use clap::ArgMatches;
use serde_json::{Value, json};

use super::grammar::Verb;
use super::operator::Operator;
use super::start::word;
use super::{Cli, CliResult, Failure, follow, results, show};
use crate::error::fail;
use crate::handshake::LONGEST_MESSAGE;
use crate::i18n::{msg, shorten};

const SHORT_ID: usize = 8;
const COMMAND_CHARS: usize = 60;

pub async fn jobs(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let filters = ["status", "alias", "batch-id", "limit", "cursor"]
        .map(|name| (name.replace('-', "_"), Value::from(word(arguments, name))));
    let mut operator = Operator::connect(cli).await?;
    let listing = operator.call("task_queue", filters.into_iter().collect()).await?;
    let language = operator.language();
    operator.warn(&listing);
    let row = |job: &Value| {
        let age = show::relative(language, &job["created_at"]);
        let remark = [&job["error"]["message"], &job["reminder"]].map(show::text).concat();
        let work = shorten(&[&job["cmd"], &job["paths"]].map(show::text).concat(), COMMAND_CHARS);
        vec![
            show::text(&job["id"]).chars().take(SHORT_ID).collect(),
            show::cell(&job["alias"]),
            show::cell(&job["status"]),
            age,
            work,
            remark,
        ]
    };
    match show::items(&listing["jobs"]) {
        _ if cli.json => show::json(&listing),
        [] => show::line(&language.say(&msg!("cli-no_jobs"))),
        jobs => show::table(language, &["id", "server", "status", "created", "work", "remark"], jobs.iter().map(row)),
    }
    if let Some(cursor) = listing["next_cursor"].as_str().filter(|_| !cli.json) {
        show::remark(&language.say(&msg!("cli-more", cursor = cursor)));
    }
    Ok(0)
}

pub async fn about(cli: &Cli, arguments: &ArgMatches, verb: Verb) -> CliResult {
    let mut call = json!({"id": word(arguments, "id")});
    if verb == Verb::Cancel {
        call["abandon"] = arguments.get_flag("abandon").into();
    }
    let mut operator = Operator::connect(cli).await?;
    let result = operator.call(&format!("task_{}", <&str>::from(verb)), call).await?;
    if cli.json {
        show::json(&result)
    } else {
        show::job_or_batch(operator.language(), &result)
    }
    Ok(0)
}

pub async fn logs(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let id = word(arguments, "id").unwrap_or_default();
    let keeps_up = arguments.get_flag("follow");
    let mut operator = Operator::connect(cli).await?;
    let mut found = operator.call("task_status", json!({"id": id})).await?;
    let is_job = found.get("id").is_some();
    if !cli.json && !is_job && keeps_up {
        return follow::stream_batch(&mut operator, &found).await.map(|_| 0);
    } else if !cli.json && is_job {
        follow::copy_output(cli, id, keeps_up).await?;
    }
    if keeps_up {
        found = follow::until_ended(&mut operator, id, false).await?;
    }
    if cli.json || !is_job {
        results::print(cli, &mut operator, found).await?;
    } else {
        show::trouble(&found);
        follow::warn_of_bytes(&mut operator, found);
    }
    Ok(0)
}

pub async fn wait(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let mut operator = Operator::connect(cli).await?;
    let ended = follow::until_ended(&mut operator, word(arguments, "id").unwrap_or_default(), false).await?;
    Ok(follow::exit_code(&results::print(cli, &mut operator, ended).await?))
}

fn read_arguments(given: Option<&str>) -> Result<Value, Failure> {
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
    let result = match operator.call(tool, fields).await {
        Err(Failure::FromDaemon(error)) => json!({"error": error}),
        result => result?,
    };
    let id = follow::id_of(&result);
    let is_unfinished = !id.is_empty() && !follow::has_ended(&result);
    if is_unfinished && arguments.get_flag("wait") {
        let ended = follow::until_ended(&mut operator, id, false).await?;
        show::json(&ended);
        return Ok((ended["status"] != "completed").into());
    }
    show::json(&result);
    if is_unfinished && !["task_status", "task_remind"].contains(&tool) {
        show::remark(&operator.language().say(&msg!("cli-unfinished", id = id)));
    }
    Ok(operator.saw_failure.into())
}

/// On a terminal, an approval shows the request and asks first.
pub async fn decide(cli: &Cli, arguments: &ArgMatches, approves: bool) -> CliResult {
    let mut operator = Operator::connect(cli).await?;
    let id = word(arguments, "id");
    let mut decision = json!({"id": id, "approve": approves, "reason": word(arguments, "reason")});
    let asks = approves && !arguments.get_flag("yes") && !cli.json && std::io::stdin().is_terminal();
    if asks && let Some(approval) = operator.call("task_status", json!({"id": id})).await?.get("approval") {
        let question = operator.language().say(&msg!("cli-confirm"));
        let mut answer = String::new();
        show::line(&format!(
            "{}\n\n{}\n\n{question}",
            show::text(&approval["reason"]),
            show::text(&approval["request"])
        ));
        drop(std::io::stdin().read_line(&mut answer));
        if !operator.language().text("cli-yes").split(' ').any(|yes| yes.eq_ignore_ascii_case(answer.trim())) {
            return Ok(1);
        }
        decision["seal"] = approval["seal"].clone();
    }
    let result = operator.call("operator/decide", decision).await?;
    let state = show::cell(&result["message"]);
    // The state of a call's approval says so itself.
    let is_job = approves && result["type"] != "approval";
    let outcome = if is_job { operator.language().say(&msg!("cli-approved", state = state)) } else { state };
    match (cli.json, asks) {
        (true, _) => show::json(&result),
        (_, true) => show::line(&outcome),
        _ => show::line(&format!("{}\n\n{outcome}", show::text(&result["request"]))),
    }
    Ok(0)
}
