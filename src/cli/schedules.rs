//! `convoi schedules`.

use clap::ArgMatches;
use serde_json::{Value, json};

use super::grammar::{SchedulesVerb, subcommand};
use super::operator::{Operator, Reply};
use super::show::{self, cell};
use super::start::{command_line, pairs, word};
use super::{Cli, CliResult, Failure};
use crate::error::{Error, fail};
use crate::i18n::{Language, msg};
use crate::pipeline::views::View;
use crate::pipeline::views::schedule::ScheduleView;
use crate::tools::schedules::ScheduleList;

fn timing(language: Language, schedule: &ScheduleView) -> String {
    match schedule.every.as_ref().and_then(serde_json::Number::as_f64) {
        Some(period) => language.say(&msg!("cli-every", period = crate::pipeline::call::seconds(period))),
        None => format!("{} ({})", cell(schedule.cron.as_ref()), schedule.timezone),
    }
}

fn print(cli: &Cli, operator: &mut Operator, reply: Reply<ScheduleView>) -> CliResult {
    if cli.json {
        show::json(&reply.json);
        return Ok(0);
    }
    operator.warn(&reply.warnings);
    let language = operator.language();
    let schedule = reply.result;
    show::line(&format!("{}  {}  {}", schedule.name, timing(language, &schedule), schedule.work));
    show::line(&schedule.message);
    for time in schedule.next_runs.iter().skip(1) {
        show::line(&format!("  {time}"));
    }
    if !schedule.runs.is_empty() {
        let rows = schedule.runs.into_iter().map(|run| vec![run.due_at, cell(run.id), run.message]);
        show::table(language, &["due", "id", "remark"], rows);
    }
    Ok(0)
}

async fn list(cli: &Cli, operator: &mut Operator) -> CliResult {
    let listing: Reply<ScheduleList> = operator.call_for_all("schedule_list", json!({}), "schedules").await?;
    operator.warn(&listing.warnings);
    let language = operator.language();
    let row = |schedule: &ScheduleView| {
        let next = schedule.next_runs.first().map_or(schedule.message.clone(), |at| show::relative(language, at));
        let last = cell(schedule.runs.first().map(|run| &run.message));
        vec![schedule.name.clone(), timing(language, schedule), schedule.work.clone(), next, last]
    };
    match &listing.result.schedules[..] {
        _ if cli.json => show::json(&listing.json),
        [] => show::line(&language.say(&msg!("cli-no_schedules"))),
        schedules => show::table(language, &["name", "when", "work", "next", "last"], schedules.iter().map(row)),
    }
    Ok(0)
}

async fn find(operator: &mut Operator, name: Option<&str>) -> Result<Reply<ScheduleView>, Failure> {
    let mut found: Reply<ScheduleList> = operator.call("schedule_list", json!({"name": name})).await?;
    Reply::parse(found.json.pointer_mut("/schedules/0").map(Value::take).unwrap_or_default())
}

fn setting(arguments: &ArgMatches) -> Result<Value, Failure> {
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
    if let Some(name) = word(arguments, "runbook") {
        if word(arguments, "target").is_some() {
            return Err(fail!("usage-together", first = "--runbook", second = "TARGET").into());
        }
        call["tool"] = "runbook_run".into();
        call["arguments"] = json!({"name": name, "params": pairs(arguments, "param")?});
    }
    Ok(call)
}

async fn run_now(cli: &Cli, operator: &mut Operator, arguments: &ArgMatches) -> CliResult {
    let interrupts =
        (!arguments.get_flag("detach")).then(crate::platform::interrupts).transpose().map_err(Error::internal)?;
    let started: Reply<View> = operator.call("operator/schedule_run", json!({"name": word(arguments, "name")})).await?;
    match interrupts {
        Some(interrupts) => return super::follow::attend(cli, operator, &started.result, interrupts, false).await,
        None if cli.json => show::json(&started.json),
        None => show::line(started.result.id()),
    }
    Ok(0)
}

pub async fn run(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let (verb, arguments) = subcommand(arguments);
    let operator = &mut Operator::connect(cli).await?;
    let name = word(arguments, "name");
    match verb {
        SchedulesVerb::List => list(cli, operator).await,
        SchedulesVerb::Remove => operator.call("schedule_remove", json!({"name": name})).await?.print(cli, operator),
        SchedulesVerb::Set => {
            let set = operator.call("schedule_set", setting(arguments)?).await?;
            print(cli, operator, set)
        }
        SchedulesVerb::Run => run_now(cli, operator, arguments).await,
        SchedulesVerb::Show => {
            let found = find(operator, name).await?;
            print(cli, operator, found)
        }
        SchedulesVerb::Pause | SchedulesVerb::Resume => {
            // An unknown name must be refused as such, and not as a new schedule that lacks its timing.
            find(operator, name).await?;
            let change = json!({"name": name, "paused": verb == SchedulesVerb::Pause});
            operator.call("schedule_set", change).await?.print(cli, operator)
        }
    }
}
