//! `convoi servers`.

use clap::ArgMatches;
use serde_json::json;

use super::grammar::{ServersVerb, subcommand};
use super::operator::{Operator, Reply};
use super::show::{self, cell};
use super::start::word;
use super::{Cli, CliResult};
use crate::error::{ShownError, fail};
use crate::i18n::msg;
use crate::tools::inventory::servers::ServerList;
use crate::tools::monitoring::fleet::Fleet;

fn remark(error: Option<ShownError>, notes: Option<Vec<String>>) -> String {
    cell(error.map(|error| error.message)) + &notes.unwrap_or_default().join(", ")
}

async fn list(cli: &Cli, operator: &mut Operator, target: Option<&str>) -> CliResult {
    let reply: Reply<ServerList> = operator.call_for_all("server_list", json!({"alias": target}), "servers").await?;
    if cli.json {
        show::json(&reply.json);
        return Ok(0);
    }
    operator.warn(&reply.warnings);
    let language = operator.language();
    if reply.result.total == 0 {
        show::line(&language.say(&msg!("cli-no_servers", path = cli.dialer.paths.config())));
    } else {
        let rows = reply.result.servers.into_iter().map(|server| {
            vec![
                server.alias,
                cell(server.user),
                cell(server.host),
                cell(server.port),
                server.groups.join(", "),
                cell(server.origin.map(<&str>::from)),
                remark(server.error, server.warnings),
            ]
        });
        show::table(language, &["server", "user", "host", "port", "groups", "origin", "remark"], rows);
    }
    for problem in reply.result.problems.iter().flatten() {
        show::error(problem);
    }
    Ok(0)
}

async fn status(cli: &Cli, operator: &mut Operator, target: Option<&str>) -> CliResult {
    let reply: Reply<Fleet> = operator.call("fleet_status", json!({"alias": target})).await?;
    operator.warn(&reply.warnings);
    let fleet = reply.result;
    if cli.json {
        show::json(&reply.json);
    } else {
        let rows = fleet.servers.into_iter().map(|server| {
            vec![
                server.alias,
                cell(server.latency_ms),
                cell(server.load.iter().flatten().next()),
                cell(server.memory.map(|memory| memory.used_percent)),
                cell(server.disk.map(|disk| disk.used_percent)),
                remark(server.error, server.problems),
            ]
        });
        show::table(operator.language(), &["server", "latency", "load", "memory", "disk", "remark"], rows);
        show::line(&fleet.message);
    }
    Ok(u8::from(fleet.with_problems > 0))
}

pub async fn run(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    if let (Some(_), Some(verb)) = (word(arguments, "target"), arguments.subcommand_name()) {
        return Err(fail!("usage-unknown", word = verb).into());
    }
    let (verb, arguments) = subcommand(arguments);
    let operator = &mut Operator::connect(cli).await?;
    match verb {
        ServersVerb::List => list(cli, operator, word(arguments, "target")).await,
        ServersVerb::Status => status(cli, operator, word(arguments, "target")).await,
        ServersVerb::Trust => {
            let key = json!({"alias": word(arguments, "alias"), "fingerprint": word(arguments, "fingerprint")});
            operator.call("operator/trust", key).await?.print(cli, operator)
        }
    }
}
