//! `convoi notify`.

use clap::ArgMatches;
use serde_json::json;

use super::grammar::{NotifyVerb, subcommand};
use super::operator::{Operator, Reply};
use super::show::{self, cell};
use super::start::word;
use super::{Cli, CliResult};
use crate::i18n::msg;
use crate::tools::operator::notices::{NoticeList, NoticeView};

async fn list(cli: &Cli, operator: &mut Operator, arguments: &ArgMatches) -> CliResult {
    let asked = json!({"name": word(arguments, "name"), "limit": word(arguments, "limit")});
    let reply: Reply<NoticeList> = operator.call("operator/notices", asked).await?;
    if cli.json {
        show::json(&reply.json);
        return Ok(0);
    }
    let language = operator.language();
    let NoticeList { destinations, deliveries } = &reply.result;
    if destinations.is_empty() {
        show::line(&language.say(&msg!("cli-no_destinations")));
    }
    for destination in destinations {
        show::line(&format!("{}  {}", destination.name, destination.message));
        if let Some(error) = &destination.error {
            show::line(&format!("  {}", show::explained(error)));
        }
    }
    let row = |notice: &NoticeView| {
        vec![
            show::relative(language, &notice.at),
            notice.destination.clone(),
            <&str>::from(notice.status).to_owned(),
            notice.attempts.to_string(),
            notice.title.clone(),
            cell(notice.error.as_ref().map(|error| &error.message)),
        ]
    };
    if !deliveries.is_empty() {
        show::line("");
        show::table(language, &["when", "name", "status", "attempts", "notice", "remark"], deliveries.iter().map(row));
    }
    operator.warn(&reply.warnings);
    Ok(0)
}

pub async fn run(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let (verb, arguments) = subcommand(arguments);
    let operator = &mut Operator::connect(cli).await?;
    match verb {
        NotifyVerb::List => list(cli, operator, arguments).await,
        NotifyVerb::Test => {
            operator.call("operator/notice_test", json!({"name": word(arguments, "name")})).await?.print(cli, operator)
        }
    }
}
