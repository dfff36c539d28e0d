//! The verbs that look at the queue, and `call`.

use std::io::IsTerminal;

use clap::ArgMatches;
use serde_json::{Value, json};

use super::operator::Operator;
use super::start::word;
use super::{Cli, Ending, Failure, follow, show};
use crate::error::fail;
use crate::i18n::{msg, shorten};

const SHORT_ID: usize = 8;
const COMMAND_CHARS: usize = 60;

pub async fn jobs(cli: &Cli, arguments: &ArgMatches) -> Ending {
    let filters = ["status", "alias", "batch-id", "limit", "cursor"]
        .map(|name| (name.replace('-', "_"), Value::from(word(arguments, name))));
    let mut operator = Operator::connect(cli).await?;
    let (listing, language) = (operator.call("task_queue", filters.into_iter().collect()).await?, operator.language());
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

pub async fn about(cli: &Cli, arguments: &ArgMatches, verb: &str) -> Ending {
    let mut call = json!({"id": word(arguments, "id")});
    if verb == "cancel" {
        call["abandon"] = arguments.get_flag("abandon").into();
    }
    let result = Operator::connect(cli).await?.call(&format!("task_{verb}"), call).await?;
    if cli.json {
        show::json(&result)
    } else {
        show::job_or_batch(&result)
    }
    Ok(0)
}

pub async fn logs(cli: &Cli, arguments: &ArgMatches) -> Ending {
    let (id, keeps_up) = (word(arguments, "id").unwrap_or_default(), arguments.get_flag("follow"));
    if !cli.json {
        follow::copy_output(cli, id, keeps_up).await?;
    }
    let mut operator = Operator::connect(cli).await?;
    let job = if keeps_up {
        follow::until_ended(&mut operator, id, false).await?
    } else {
        operator.call("task_status", json!({"id": id})).await?
    };
    if cli.json {
        show::json(&job)
    } else {
        show::trouble(&job)
    }
    follow::warn_of_bytes(&mut operator, job);
    Ok(0)
}

pub async fn wait(cli: &Cli, arguments: &ArgMatches) -> Ending {
    let ended =
        follow::until_ended(&mut Operator::connect(cli).await?, word(arguments, "id").unwrap_or_default(), false)
            .await?;
    if cli.json {
        show::json(&ended)
    } else {
        show::job_or_batch(&ended)
    }
    Ok(follow::exit_code(&ended))
}

pub async fn call(cli: &Cli, arguments: &ArgMatches) -> Ending {
    let read = match word(arguments, "arguments") {
        Some("-") => serde_json::from_reader(std::io::stdin().lock()),
        given => serde_json::from_str::<serde_json::Map<String, Value>>(given.unwrap_or("{}")),
    };
    let fields = read.map_err(|cause| fail!("usage-json", cause = cause.to_string()))?;
    let mut operator = Operator::connect(cli).await?;
    match operator.call(word(arguments, "tool").unwrap_or_default(), fields.into()).await {
        Ok(result) => show::json(&result),
        Err(Failure::FromDaemon(error)) => show::json(&json!({"error": error})),
        Err(failure) => return Err(failure),
    }
    Ok(operator.saw_failure.into())
}

/// On a terminal, an approval shows the request and asks first.
pub async fn decide(cli: &Cli, arguments: &ArgMatches, approves: bool) -> Ending {
    let (mut operator, id) = (Operator::connect(cli).await?, word(arguments, "id"));
    let mut decision = json!({"id": id, "approve": approves, "reason": word(arguments, "reason")});
    let asks = approves && !arguments.get_flag("yes") && !cli.json && std::io::stdin().is_terminal();
    if asks && let Some(approval) = operator.call("task_status", json!({"id": id})).await?.get("approval") {
        let (question, mut answer) = (operator.language().say(&msg!("cli-confirm")), String::new());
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
