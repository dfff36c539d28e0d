//! `convoi audit`. It reads the file itself, a line at a time.

use std::collections::VecDeque;
use std::io::BufRead;
use std::path::PathBuf;

use clap::ArgMatches;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::grammar::{AuditVerb, subcommand};
use super::operator::Operator;
use super::show::{self, cell};
use super::start::{parsed, word};
use super::{Cli, CliResult};
use crate::error::{Error, Result, fail};
use crate::i18n::{Language, Message, msg, shorten};
use crate::model::audit::PastRecord;
use crate::model::job::Status;
use crate::model::now;
use crate::model::stream::Stream;
use crate::store::{Head, verify_audit};

const DEFAULT_LIMIT: usize = 50;
const SHORT_ID: usize = 8;

fn each_match(cli: &Cli, arguments: &ArgMatches, mut visit: impl FnMut(&str, PastRecord)) -> Result<()> {
    let ago = |given: &str| now().checked_sub(crate::config::parse_duration(given)?).ok();
    let since = parsed(arguments, "since", |given| given.parse::<Timestamp>().ok().or_else(|| ago(given)))?;
    let wanted = |name, holds: &dyn Fn(&str) -> bool| word(arguments, name).is_none_or(holds);
    let starts = |name, value: Option<&String>| wanted(name, &|given| value.is_some_and(|it| it.starts_with(given)));
    let is_match = |record: &PastRecord| {
        starts("who", record.who.as_ref())
            && starts("tool", record.tool.as_ref())
            && starts("verdict", record.verdict.as_ref())
            && wanted("alias", &|given| record.servers.iter().any(|alias| alias == given))
            && wanted("id", &|given| {
                record.batch_id.iter().chain([&record.id]).any(|id| id.to_string().starts_with(given))
            })
            && since.is_none_or(|since| record.at >= since)
    };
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
            Ok(record) if is_match(&record) => visit(&line, record),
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

fn row(language: Language, record: &PastRecord) -> Vec<String> {
    let arguments = match record.arguments.get("cmd").unwrap_or(&record.arguments) {
        Value::Null => String::new(),
        Value::String(command) => command.clone(),
        other => other.to_string(),
    };
    let what = record.tool.as_ref().map_or(<&str>::from(record.event).to_owned(), |tool| format!("{tool} {arguments}"));
    let reason = Message::deserialize(&record.reason).map(|reason| language.say(&reason));
    let outcome = [cell(record.outcome.map(Status::name)), reason.unwrap_or_else(|_| cell(record.code.as_ref()))];
    vec![
        show::relative(language, &record.at.to_string()),
        record.id.to_string().chars().take(SHORT_ID).collect(),
        cell(record.who.as_ref()),
        shorten(&record.servers.join(", "), 40),
        shorten(&what, 80),
        cell(record.verdict.as_ref()),
        outcome.join(" "),
    ]
}

fn list(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let limit = parsed(arguments, "limit", |given| given.parse().ok())?.unwrap_or(DEFAULT_LIMIT);
    let language = cli.language();
    let mut latest = VecDeque::new();
    let mut total = 0_usize;
    each_match(cli, arguments, |line, record| {
        total += 1;
        latest.push_back((line.to_owned(), record));
        if latest.len() > limit {
            latest.pop_front();
        }
    })?;
    let columns = ["when", "id", "who", "server", "work", "verdict", "outcome"];
    match latest.is_empty() {
        _ if cli.json => latest.iter().for_each(|(line, _)| print_as_json(line)),
        true => show::line(&language.say(&msg!("cli-no_records"))),
        false => show::table(language, &columns, latest.iter().map(|(_, record)| row(language, record))),
    }
    if total > limit {
        show::remark(&language.say(&msg!("cli-earlier_records", count = total - limit)));
    }
    Ok(0)
}

async fn verify(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    // First, so that what is written meanwhile only adds to the file.
    let head: Head = Operator::connect(cli).await?.call("operator/audit_head", json!({})).await?.result;
    let mut reached = Head::default();
    let earlier = arguments.get_many::<PathBuf>("file").into_iter().flatten();
    let current = cli.dialer.paths.audit();
    earlier
        .chain(Some(&current).filter(|it| it.exists()))
        .try_for_each(|file| verify_audit(file, &mut reached, &head))?;
    if reached.seq < head.seq {
        return Err(fail!("audit_broken-cut", path = current, found = reached.seq, due = head.seq).into());
    }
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
            Ok(each_match(cli, arguments, print).map(|()| 0)?)
        }
        (AuditVerb::List, arguments) => list(cli, arguments),
    }
}
