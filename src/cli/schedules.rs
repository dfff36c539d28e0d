//! `convoi schedules`.

use clap::ArgMatches;
use serde_json::{Value, json};

use super::grammar::{SchedulesVerb, subcommand};
use super::operator::{Operator, Reply};
use super::show::{self, cell};
use super::start::{command_line, pairs, transfer_arguments, word, words};
use super::{Cli, CliResult, Failure, options};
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

fn servers(language: Language, schedule: &ScheduleView) -> String {
    let named = schedule.aliases.as_deref().unwrap_or_default();
    match schedule.total.unwrap_or_default().saturating_sub(named.len()) {
        0 => named.join(", "),
        count => language.say(&msg!("cli-and_more", names = named.join(", "), count = count)),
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
    let (timing, servers) = (timing(language, &schedule), servers(language, &schedule));
    show::line(&format!("{}  {timing}  {servers}  {}", schedule.name, schedule.work));
    if let Some(timeout) = &schedule.timeout_message {
        show::line(timeout);
    }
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
        vec![
            schedule.name.clone(),
            timing(language, schedule),
            servers(language, schedule),
            schedule.work.clone(),
            next,
            last,
        ]
    };
    match &listing.result.schedules[..] {
        _ if cli.json => show::json(&listing.json),
        [] => show::line(&language.say(&msg!("cli-no_schedules"))),
        schedules => {
            show::table(language, &["name", "when", "server", "work", "next", "last"], schedules.iter().map(row))
        }
    }
    Ok(0)
}

async fn find(operator: &mut Operator, name: Option<&str>) -> Result<Reply<ScheduleView>, Failure> {
    let mut found: Reply<ScheduleList> = operator.call("schedule_list", json!({"name": name})).await?;
    Reply::parse(found.json.pointer_mut("/schedules/0").map(Value::take).unwrap_or_default())
}

/// The tool and the arguments that the command line gives, if it gives any.
fn work(cli: &Cli, arguments: &ArgMatches) -> Result<Option<(String, Value)>, Failure> {
    let mut given = Vec::new();
    if let Some(alias) = word(arguments, "target") {
        given.push(("TARGET", "task_exec", json!({"alias": alias, "cmd": command_line(arguments)})));
    }
    if let Some(name) = word(arguments, "runbook") {
        let call = json!({"name": name, "params": pairs(arguments, "param")?, "alias": word(arguments, "alias")});
        given.push(("--runbook", "runbook_run", call));
    }
    for flag in ["--cp", "--sync"] {
        if let [source, destination] = words(arguments, &flag[2..])[..] {
            given.push((flag, "task_transfer", transfer_arguments(cli, source, destination, flag == "--sync")?));
        }
    }
    if let Some(tool) = word(arguments, "tool") {
        given.push(("--tool", tool, super::queue::read_arguments(word(arguments, "arguments"))?));
    }
    if let [(first, ..), (second, ..), ..] = given[..] {
        return Err(fail!("usage-together", first = first, second = second).into());
    } else if word(arguments, "alias").is_some() && given.iter().any(|(flag, ..)| *flag != "--runbook") {
        return Err(fail!("usage-together", first = "--alias", second = given[0].0).into());
    }
    Ok(given.pop().map(|(_, tool, call)| (tool.to_owned(), call)))
}

fn setting(cli: &Cli, arguments: &ArgMatches) -> Result<Value, Failure> {
    let own = ["name", "cron", "every", "timezone", "overlap", "missed"];
    let mut call: Value = own.map(|it| (it, word(arguments, it))).into_iter().collect();
    match work(cli, arguments)? {
        Some((tool, given)) => {
            (call["tool"], call["arguments"]) = (tool.into(), options::with_flags(given, arguments)?)
        }
        None => {
            let mut changes = options::given(arguments)?;
            changes.extend(word(arguments, "alias").map(|alias| ("alias".into(), alias.into())));
            call["change_arguments"] = (!changes.is_empty()).then_some(changes).into();
        }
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
            let set = operator.call("schedule_set", setting(cli, arguments)?).await?;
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
