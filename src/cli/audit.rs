//! `convoi audit`. Where the audit is a file here, it reads that itself, so that it works when no daemon can start.

use std::collections::{HashMap, VecDeque};
use std::io::BufRead;
use std::path::PathBuf;

use clap::ArgMatches;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::grammar::{AuditVerb, subcommand};
use super::operator::{Operator, Reply};
use super::show::{self, cell};
use super::start::{moment, parsed, word};
use super::{Cli, CliResult, Failure};
use crate::config::{parse_end_time, parse_time};
use crate::error::{Error, Result, fail};
use crate::i18n::{Language, Message, msg, shorten};
use crate::model::audit::{AuditFilter, Event, PastRecord};
use crate::model::job::Status;
use crate::model::stream::Stream;
use crate::store::{Head, has_witness};
use crate::tools::operator::audit::AuditLines;

const DEFAULT_LIMIT: usize = 50;
const SHORT_ID: usize = 8;
/// Of a daemon elsewhere, for the calls that the listed records followed from.
const CALLS_SEARCHED: usize = 5000;

/// Who made a call, and what it asked for.
struct Origin {
    who: Option<String>,
    work: String,
}

fn filter(arguments: &ArgMatches) -> Result<AuditFilter> {
    let text = |name| word(arguments, name).map(str::to_owned);
    Ok(AuditFilter {
        alias: text("alias"),
        who: text("who"),
        tool: text("tool"),
        id: text("id"),
        verdict: text("verdict"),
        since: moment(arguments, "since", parse_time)?.map(Timestamp::as_millisecond),
        until: moment(arguments, "until", parse_end_time)?.map(Timestamp::as_millisecond),
    })
}

/// With `latest`, a daemon elsewhere may leave out all but so many. Returns how many match in all.
async fn each_match(
    cli: &Cli,
    filter: AuditFilter,
    latest: Option<usize>,
    mut visit: impl FnMut(&str, PastRecord),
) -> Result<usize, Failure> {
    let mut total = 0;
    let paths = &cli.dialer.paths;
    if cli.remote.is_none() && !has_witness(&paths.data) && paths.database_url().await == Ok(None) {
        each_local_match(cli, &filter, |line, record| {
            total += 1;
            visit(line, record);
        })?;
        return Ok(total);
    }
    let mut operator = Operator::connect(cli).await?;
    let mut cursor = Some(0);
    while cursor.is_some() {
        let asked = json!({"filter": filter, "cursor": cursor, "latest": latest});
        let page: Reply<AuditLines> = operator.call("operator/audit_lines", asked).await?;
        show::warnings(&page.warnings);
        for line in &page.result.data {
            visit(line, serde_json::from_str(line).map_err(Error::internal)?);
        }
        total += page.result.total;
        cursor = page.result.next_cursor;
    }
    Ok(total)
}

fn each_local_match(cli: &Cli, filter: &AuditFilter, mut visit: impl FnMut(&str, PastRecord)) -> Result<()> {
    let path = cli.dialer.paths.audit();
    let unreadable = |cause| Error::of_own_file(&path, &cause);
    if !path.exists() {
        return Ok(());
    }
    for (number, line) in
        (1_u64..).zip(std::io::BufReader::new(std::fs::File::open(&path).map_err(unreadable)?).lines())
    {
        let line = line.map_err(unreadable)?;
        match serde_json::from_str(&line) {
            Ok(record) if filter.admits(&record) => visit(&line, record),
            Ok(_) => {}
            Err(_) => show::remark(&cli.language().say(&fail!("audit_broken-altered", path = &path, line = number).0)),
        }
    }
    Ok(())
}

/// So that a terminal acts on nothing in it.
fn print_as_json(line: &str) {
    show::json(&serde_json::from_str(line).unwrap_or_default());
}

fn origin(record: &PastRecord) -> Option<Origin> {
    let arguments = match record.arguments.get("cmd").unwrap_or(&record.arguments) {
        Value::Null => String::new(),
        Value::String(command) => command.clone(),
        other => other.to_string(),
    };
    record.tool.as_ref().map(|tool| Origin { who: record.caller(), work: format!("{tool} {arguments}") })
}

/// A job's ending names neither its work nor its caller, so those come from its call, which the filter may have left out.
async fn origins(cli: &Cli, listed: &[&PastRecord]) -> Result<HashMap<Uuid, Option<Origin>>, Failure> {
    let mut origins: HashMap<_, _> =
        listed.iter().filter(|record| record.tool.is_none()).map(|record| (record.call_id(), None)).collect();
    let note = |origins: &mut HashMap<_, _>, record: &PastRecord| {
        if let Some(known) = origins.get_mut(&record.id).filter(|_| record.event == Event::Call) {
            *known = origin(record);
        }
    };
    listed.iter().for_each(|record| note(&mut origins, record));
    if origins.values().any(Option::is_none) {
        let until = listed.last().map(|record| record.at.as_millisecond());
        let calls = AuditFilter { tool: Some(String::new()), until, ..AuditFilter::default() };
        each_match(cli, calls, Some(CALLS_SEARCHED), |_, record| note(&mut origins, &record)).await?;
    }
    Ok(origins)
}

fn row(language: Language, record: &PastRecord, call: Option<&Origin>) -> Vec<String> {
    let what = origin(record).map(|own| own.work).unwrap_or_else(|| {
        let event = language.text(&format!("cli-event-{}", <&str>::from(record.event)));
        call.map_or(event.clone(), |call| format!("({event}) {}", call.work))
    });
    let reason = Message::deserialize(&record.reason).map(|reason| language.say(&reason));
    let outcome = [cell(record.outcome.map(Status::name)), reason.unwrap_or_else(|_| cell(record.code.as_ref()))];
    vec![
        show::relative(language, &record.at.to_string()),
        record.id.to_string().chars().take(SHORT_ID).collect(),
        cell(record.caller().or_else(|| call?.who.clone())),
        shorten(&record.servers.join(", "), 40),
        shorten(&what, 80),
        cell(record.verdict.as_ref()),
        outcome.join(" "),
    ]
}

async fn list(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let limit = parsed(arguments, "limit", |given| given.parse().ok())?.unwrap_or(DEFAULT_LIMIT);
    let language = cli.language();
    let mut latest = VecDeque::new();
    let total = each_match(cli, filter(arguments)?, Some(limit), |line, record| {
        latest.push_back((line.to_owned(), record));
        if latest.len() > limit {
            latest.pop_front();
        }
    })
    .await?;
    let columns = ["when", "id", "who", "server", "work", "verdict", "outcome"];
    match latest.is_empty() {
        _ if cli.json => latest.iter().for_each(|(line, _)| print_as_json(line)),
        true => show::line(&language.say(&msg!("cli-no_records"))),
        false => {
            let listed: Vec<_> = latest.iter().map(|(_, record)| record).collect();
            let origins = origins(cli, &listed).await?;
            let call_of = |record: &PastRecord| origins.get(&record.call_id()).and_then(Option::as_ref);
            show::table(language, &columns, listed.iter().map(|record| row(language, record, call_of(record))));
        }
    }
    if total > latest.len() {
        show::remark(&language.say(&msg!("cli-earlier_records", count = total - latest.len())));
    }
    Ok(0)
}

async fn verify(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let earlier = arguments.get_many::<PathBuf>("file").into_iter().flatten().map(std::path::absolute);
    let earlier: Vec<_> = earlier.map(|path| path.unwrap_or_default().to_string_lossy().into_owned()).collect();
    let asked = json!({"earlier": earlier});
    let reached: Head = Operator::connect(cli).await?.call("operator/audit_verify", asked).await?.result;
    let message = msg!("cli-audit_whole", count = reached.seq, hash = &reached.hash);
    super::setup::tell(cli, &message, json!({"ok": true, "records": reached.seq, "hash": reached.hash}));
    Ok(0)
}

pub async fn run(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    match subcommand(arguments) {
        (AuditVerb::Verify, arguments) => verify(cli, arguments).await,
        (AuditVerb::Export, arguments) => {
            // A pipe gets the exact lines, which the hashes cover.
            let is_terminal = std::io::IsTerminal::is_terminal(&std::io::stdout());
            let print = |line: &str, _| {
                if is_terminal {
                    print_as_json(line)
                } else {
                    show::write(Stream::Stdout, [line, "\n"].concat().as_bytes())
                }
            };
            each_match(cli, filter(arguments)?, None, print).await.map(|_| 0)
        }
        (AuditVerb::List, arguments) => list(cli, arguments).await,
    }
}
