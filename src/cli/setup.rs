//! The verbs about servers, the configuration and the daemon.

use std::path::PathBuf;

use clap::ArgMatches;
use serde_json::{Value, json};

use super::operator::Operator;
use super::show::{self, cell, items, text};
use super::start::word;
use super::{Cli, CliResult};
use crate::config::files::Watched;
use crate::error::{Error, fail};
use crate::handshake::Intent;
use crate::i18n::{Message, msg};
use crate::inventory::setup::Setup;

/// As `systemctl status` answers for a service that is not running.
const NOT_RUNNING: u8 = 3;

pub fn tell(cli: &Cli, message: &Message, mut result: Value) {
    result["message"] = cli.language().say(message).into();
    if cli.json { show::json(&result) } else { show::line(text(&result["message"])) }
}

pub async fn servers(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let (verb, arguments) = arguments.subcommand().unwrap_or(("list", arguments));
    let mut operator = Operator::connect(cli).await?;
    let alias = word(arguments, "target");
    let result = match verb {
        "trust" => {
            operator
                .call(
                    "operator/trust",
                    json!({"alias": word(arguments, "alias"), "fingerprint": word(arguments, "fingerprint")}),
                )
                .await?
        }
        "status" => operator.call("fleet_status", json!({"alias": alias})).await?,
        _ => operator.call_for_all("server_list", json!({"alias": alias}), "servers").await?,
    };
    operator.warn(&result);
    let servers = items(&result["servers"]).iter();
    let language = operator.language();
    let remark =
        |server: &Value| [&server["error"]["message"], &server["problems"], &server["warnings"]].map(cell).concat();
    let row = |server: &Value, fields: &[&str]| {
        fields.iter().map(|path| server.pointer(path).map(cell).unwrap_or_default()).chain([remark(server)]).collect()
    };
    match verb {
        _ if cli.json => show::json(&result),
        "trust" => show::line(text(&result["message"])),
        "status" => {
            let fields = ["/alias", "/latency_ms", "/load/0", "/memory/used_percent", "/disk/used_percent"];
            show::table(
                language,
                &["server", "latency", "load", "memory", "disk", "remark"],
                servers.map(|server| row(server, &fields)),
            );
            show::line(text(&result["message"]));
        }
        _ if result["total"] == 0 => {
            show::line(&language.say(&msg!("cli-no_servers", path = cli.dialer.paths.config())))
        }
        _ => {
            let fields = ["/alias", "/user", "/host", "/port", "/groups", "/origin"];
            show::table(
                language,
                &["server", "user", "host", "port", "groups", "origin", "remark"],
                servers.map(|server| row(server, &fields)),
            );
        }
    }
    items(&result["problems"]).iter().filter(|_| !cli.json).for_each(show::error);
    Ok(u8::from(result["with_problems"].as_u64() > Some(0)))
}

pub async fn check(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let paths = &cli.dialer.paths;
    let language = cli.language();
    let target = word(arguments, "target");
    if paths.named_config.is_some() && !paths.config().exists() {
        return Err(fail!("bad_config-missing", path = paths.config()).into());
    }
    let Setup { config, inventory, .. } = Setup::load(&paths.config(), &paths.records(), &mut Watched::default())?;
    let unservable = crate::http::check_files(&config.http).await.err();
    let problems: Vec<_> =
        inventory.all_problems().chain(&unservable).map(|problem| json!(problem.show_to(true, language))).collect();
    // The daemon tries them, since it is its variables that hold the secrets.
    let mut tried = json!({});
    if target.is_some() || arguments.get_flag("connect") {
        tried = Operator::connect(cli).await?.call("operator/check", json!({"alias": target.unwrap_or("all")})).await?;
    }
    let servers = items(&tried["servers"]);
    if !cli.json {
        problems.iter().for_each(show::error);
        for server in servers {
            let alias = text(&server["alias"]);
            for failure in items(&server["failures"]) {
                show::line(&language.say(&msg!(
                    "cli-check_failed",
                    alias = alias,
                    stage = text(&failure["stage"]),
                    cause = show::explained(&failure["error"])
                )));
            }
            Some(msg!("cli-check_passed", alias = alias))
                .iter()
                .filter(|_| server["ok"] == true)
                .for_each(|passed| show::line(&language.say(passed)));
            for warning in items(&server["warnings"]).iter() {
                show::line(&format!("  {}", text(warning)));
            }
        }
    }
    let faults = problems.len() + servers.iter().filter(|server| server["ok"] != true).count();
    let summary = msg!("cli-checked", path = paths.config(), servers = inventory.entries.len(), problems = faults);
    tell(cli, &summary, json!({"ok": faults == 0, "problems": problems, "servers": servers}));
    Ok(u8::from(faults > 0))
}

pub async fn import(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let folder = std::path::absolute(arguments.get_one::<PathBuf>("folder").cloned().unwrap_or_default())
        .map_err(Error::internal)?;
    let result =
        Operator::connect(cli).await?.call("operator/import", json!({"folder": folder.to_string_lossy()})).await?;
    if cli.json {
        show::json(&result);
    } else {
        items(&result["skipped"]).iter().for_each(show::error);
        show::warnings(&result);
        show::line(text(&result["message"]));
        for (kind, count) in result["counts"].as_object().into_iter().flatten() {
            show::line(
                &cli.language()
                    .say(&Message::new(format!("imported-{kind}")).with("count", count.as_u64().unwrap_or(0))),
            );
        }
    }
    Ok(u8::from(!items(&result["skipped"]).is_empty()))
}

async fn run_daemon(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    if arguments.get_flag("replace") {
        cli.dialer.stop().await?;
    }
    Ok(crate::daemon::run(&cli.dialer.paths, arguments.get_flag("on-demand")).await.map(|()| 0)?)
}

pub async fn daemon(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let paths = &cli.dialer.paths;
    let (verb, arguments) = arguments.subcommand().unwrap_or(("status", arguments));
    let welcome = match verb {
        "run" => return run_daemon(cli, arguments).await,
        "service" => return super::install::service(cli, arguments),
        "stop" => cli.dialer.stop().await?,
        _ => cli.dialer.greet(Intent::Status).await?.map(|(_, welcome)| welcome),
    };
    let Some(welcome) = welcome else {
        tell(cli, &msg!("cli-daemon_absent"), json!({"running": false}));
        return Ok(if verb == "stop" { 0 } else { NOT_RUNNING });
    };
    let message = match verb {
        "stop" => msg!("cli-daemon_stopped", unfinished = welcome.unfinished_jobs),
        _ => msg!(
            "cli-daemon_running",
            pid = welcome.pid.to_string(),
            version = &welcome.version,
            unfinished = welcome.unfinished_jobs
        ),
    };
    let facts = json!({
        "running": verb != "stop",
        "pid": welcome.pid,
        "version": welcome.version,
        "unfinished_jobs": welcome.unfinished_jobs,
        "config": welcome.config,
        "data_dir": paths.data.to_string_lossy(),
    });
    tell(cli, &message, facts);
    Ok(0)
}
