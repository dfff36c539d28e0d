//! `convoi schedules`.

use clap::ArgMatches;
use serde_json::{Value, json};

use super::operator::Operator;
use super::show::{self, cell, items, text};
use super::start::{command_line, word};
use super::{Cli, CliResult};
use crate::i18n::{Language, msg};

fn timing(language: Language, schedule: &Value) -> String {
    let period = |seconds| msg!("cli-every", period = std::time::Duration::from_secs_f64(seconds));
    let pattern = || format!("{} ({})", text(&schedule["cron"]), text(&schedule["timezone"]));
    schedule["every"].as_f64().map_or_else(pattern, |seconds| language.say(&period(seconds)))
}

fn print(language: Language, schedule: &Value) {
    show::line(&format!("{}  {}  {}", text(&schedule["name"]), timing(language, schedule), text(&schedule["work"])));
    show::line(text(&schedule["message"]));
    for time in items(&schedule["next_runs"]).iter().skip(1) {
        show::line(&format!("  {}", text(time)));
    }
    let runs = items(&schedule["runs"]);
    let row = |run: &Value| ["due_at", "id", "message"].map(|field| cell(&run[field])).into();
    if !runs.is_empty() {
        show::table(language, &["due", "id", "remark"], runs.iter().map(row));
    }
}

fn setting(arguments: &ArgMatches) -> Value {
    let mut call: Value = ["name", "cron", "every", "timezone", "overlap", "missed"]
        .map(|it| (it, word(arguments, it)))
        .into_iter()
        .collect();
    if let Some(alias) = word(arguments, "target") {
        let cmd = command_line(arguments);
        let sudo = arguments.get_flag("sudo");
        call["tool"] = "task_exec".into();
        call["arguments"] = json!({"alias": alias, "cmd": cmd, "sudo": sudo});
    }
    call
}

pub async fn run(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let (verb, arguments) = arguments.subcommand().unwrap_or(("list", arguments));
    let mut operator = Operator::connect(cli).await?;
    let name = word(arguments, "name");
    let result = match verb {
        "list" => operator.call_for_all("schedule_list", json!({}), "schedules").await?,
        "remove" => operator.call("schedule_remove", json!({"name": name})).await?,
        "set" => operator.call("schedule_set", setting(arguments)).await?,
        _ => {
            let mut found = operator.call("schedule_list", json!({"name": name})).await?;
            match verb {
                "show" => found["schedules"][0].take(),
                _ => operator.call("schedule_set", json!({"name": name, "paused": verb == "pause"})).await?,
            }
        }
    };
    operator.warn(&result);
    let language = operator.language();
    let schedules = items(&result["schedules"]);
    let row = |schedule: &Value| {
        let next = schedule["next_runs"].get(0).map_or(cell(&schedule["message"]), |at| show::relative(language, at));
        let last = cell(&schedule["runs"][0]["message"]);
        vec![cell(&schedule["name"]), timing(language, schedule), cell(&schedule["work"]), next, last]
    };
    match verb {
        _ if cli.json => show::json(&result),
        "list" if schedules.is_empty() => show::line(&language.say(&msg!("cli-no_schedules"))),
        "list" => show::table(language, &["name", "when", "work", "next", "last"], schedules.iter().map(row)),
        "set" | "show" => print(language, &result),
        _ => show::line(text(&result["message"])),
    }
    Ok(0)
}
