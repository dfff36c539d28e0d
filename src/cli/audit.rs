//! `convoi audit`. It reads the file itself, a line at a time.

use std::collections::VecDeque;
use std::io::BufRead;
use std::path::PathBuf;

use clap::ArgMatches;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::operator::Operator;
use super::show::{self, cell, items, text};
use super::start::{parsed, word};
use super::{Cli, CliResult};
use crate::error::{Error, Result, fail};
use crate::i18n::{Language, Message, msg, shorten};
use crate::model::now;
use crate::model::stream::Stream;
use crate::store::{Head, verify_audit};

const DEFAULT_LIMIT: usize = 50;
const SHORT_ID: usize = 8;

fn each_match(cli: &Cli, arguments: &ArgMatches, mut visit: impl FnMut(&str, Value)) -> Result<()> {
    let ago = |given: &str| now().checked_sub(crate::config::parse_duration(given)?).ok();
    let since = parsed(arguments, "since", |given| given.parse::<Timestamp>().ok().or_else(|| ago(given)))?;
    let wanted = |name, holds: &dyn Fn(&str) -> bool| word(arguments, name).is_none_or(holds);
    let is_match = |record: &Value| {
        ["who", "tool", "verdict"].iter().all(|name| wanted(name, &|given| text(&record[name]).starts_with(given)))
            && wanted("alias", &|given| items(&record["servers"]).iter().any(|alias| alias == given))
            && wanted("id", &|given| ["id", "batch_id"].iter().any(|name| text(&record[name]).starts_with(given)))
            && since.is_none_or(|since| text(&record["at"]).parse().is_ok_and(|at: Timestamp| at >= since))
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

fn row(language: Language, record: &Value) -> Vec<String> {
    let arguments = record["arguments"].get("cmd").unwrap_or(&record["arguments"]);
    let what = record.get("tool").map_or(cell(&record["event"]), |tool| format!("{} {}", text(tool), cell(arguments)));
    let reason = serde_json::from_value::<Message>(record["reason"].clone()).map(|reason| language.say(&reason));
    let outcome = [cell(&record["outcome"]), reason.unwrap_or_else(|_| cell(&record["code"]))].join(" ");
    let time = show::relative(language, &record["at"]);
    let id = text(&record["id"]).chars().take(SHORT_ID).collect();
    let who = cell(&record["who"]);
    let servers = shorten(&cell(&record["servers"]), 40);
    vec![time, id, who, servers, shorten(&what, 80), cell(&record["verdict"]), outcome]
}

fn list(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let limit = parsed(arguments, "limit", |given| given.parse().ok())?.unwrap_or(DEFAULT_LIMIT);
    let language = cli.language();
    let mut latest = VecDeque::new();
    let mut total = 0_usize;
    each_match(cli, arguments, |_, record| {
        total += 1;
        latest.push_back(record);
        drop((latest.len() > limit).then(|| latest.pop_front()));
    })?;
    let columns = ["when", "id", "who", "server", "work", "verdict", "outcome"];
    match latest.is_empty() {
        _ if cli.json => latest.iter().for_each(show::json),
        true => show::line(&language.say(&msg!("cli-no_records"))),
        false => show::table(language, &columns, latest.iter().map(|record| row(language, record))),
    }
    if total > limit {
        show::remark(&language.say(&msg!("cli-earlier_records", count = total - limit)));
    }
    Ok(0)
}

async fn verify(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    // First, so that what is written meanwhile only adds to the file.
    let head = Operator::connect(cli).await?.call("operator/audit_head", json!({})).await?;
    let head = serde_json::from_value::<Head>(head).map_err(Error::internal)?;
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
    match arguments.subcommand() {
        Some(("verify", arguments)) => verify(cli, arguments).await,
        Some(("export", arguments)) => {
            // A pipe gets the exact lines, which the hashes cover.
            let is_terminal = std::io::IsTerminal::is_terminal(&std::io::stdout());
            let print = |line: &str, record| {
                if is_terminal {
                    show::json(&record)
                } else {
                    show::write(Stream::Stdout, [line, "\n"].concat().as_bytes())
                }
            };
            Ok(each_match(cli, arguments, print).map(|()| 0)?)
        }
        other => list(cli, other.map_or(arguments, |(_, arguments)| arguments)),
    }
}
