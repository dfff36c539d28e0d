//! The verbs about the configuration and the daemon.

use std::path::PathBuf;

use clap::ArgMatches;
use serde_json::{Value, json};

use super::grammar::{DaemonVerb, subcommand};
use super::operator::{Operator, Reply};
use super::start::word;
use super::{Cli, CliResult, show};
use crate::config::files::Watched;
use crate::error::{Error, fail};
use crate::handshake::Intent;
use crate::i18n::{Language, Message, msg};
use crate::inventory::setup::Setup;
use crate::model::spec::Author;
use crate::tools::operator::servers::{Checked, Imported, ServerCheck};

/// As `systemctl status` answers for a service that is not running.
const NOT_RUNNING: u8 = 3;

pub fn tell(cli: &Cli, message: &Message, mut result: Value) {
    let message = cli.language().say(message);
    if cli.json {
        result["message"] = message.into();
        show::json(&result)
    } else {
        show::line(&message)
    }
}

fn print_check(language: Language, server: &ServerCheck) {
    for failure in server.failures.iter().flatten() {
        let cause = show::explained(&failure.error);
        let failed = msg!("cli-check_failed", alias = &server.alias, stage = &failure.stage, cause = cause);
        show::line(&language.say(&failed));
    }
    if server.ok {
        show::line(&language.say(&msg!("cli-check_passed", alias = &server.alias)));
    }
    for warning in server.warnings.iter().flatten() {
        show::line(&format!("  {warning}"));
    }
}

pub async fn check(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let paths = &cli.dialer.paths;
    let language = cli.language();
    let target = word(arguments, "target");
    if paths.named_config.is_some() && !paths.config().exists() {
        return Err(fail!("bad_config-missing", path = paths.config()).into());
    }
    let setup = Setup::load(&paths.config(), &paths.records(), &mut Watched::default())?;
    let Setup { config, inventory, .. } = &setup;
    let of_secrets = config.secrets.keys().filter_map(|name| setup.named_secret(name, Author::Operator, &[]).err());
    let others: Vec<_> = of_secrets.chain(crate::tools::runbooks::check::of_all(&setup)).collect();
    let unservable = crate::http::check_files(&config.http).await.err();
    let problems: Vec<_> = inventory
        .all_problems()
        .chain(&unservable)
        .chain(&others)
        .map(|problem| problem.show_to(true, language))
        .collect();
    // The daemon tries them, since it is its variables that hold the secrets.
    let mut servers = Vec::new();
    let mut as_json = json!([]);
    if target.is_some() || arguments.get_flag("connect") {
        let asked = json!({"alias": target.unwrap_or("all")});
        let mut tried: Reply<Checked> = Operator::connect(cli).await?.call("operator/check", asked).await?;
        servers = tried.result.servers;
        as_json = tried.json["servers"].take();
    }
    if !cli.json {
        problems.iter().for_each(show::error);
        for server in &servers {
            print_check(language, server);
        }
    }
    let faults = problems.len() + servers.iter().filter(|server| !server.ok).count();
    let summary = msg!("cli-checked", path = paths.config(), servers = inventory.entries.len(), problems = faults);
    tell(cli, &summary, json!({"ok": faults == 0, "problems": problems, "servers": as_json}));
    Ok(u8::from(faults > 0))
}

pub async fn import(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let folder = std::path::absolute(arguments.get_one::<PathBuf>("folder").cloned().unwrap_or_default())
        .map_err(Error::internal)?;
    let reply: Reply<Imported> =
        Operator::connect(cli).await?.call("operator/import", json!({"folder": folder.to_string_lossy()})).await?;
    let imported = reply.result;
    if cli.json {
        show::json(&reply.json);
    } else {
        imported.skipped.iter().for_each(show::error);
        show::warnings(&reply.warnings);
        show::line(&imported.message);
        for (kind, count) in imported.counts {
            show::line(&cli.language().say(&Message::new(format!("imported-{kind}")).with("count", count)));
        }
    }
    Ok(u8::from(!imported.skipped.is_empty()))
}

async fn run_daemon(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    if arguments.get_flag("replace") {
        cli.dialer.stop().await?;
    }
    Ok(crate::daemon::run(&cli.dialer.paths, arguments.get_flag("on-demand")).await.map(|()| 0)?)
}

pub async fn daemon(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let paths = &cli.dialer.paths;
    let (verb, arguments) = subcommand(arguments);
    let welcome = match verb {
        DaemonVerb::Run => return run_daemon(cli, arguments).await,
        DaemonVerb::Service => return super::install::service(cli, arguments),
        DaemonVerb::Stop => cli.dialer.stop().await?,
        DaemonVerb::Status => cli.dialer.greet(Intent::Status).await?.map(|(_, welcome)| welcome),
    };
    let Some(welcome) = welcome else {
        tell(cli, &msg!("cli-daemon_absent"), json!({"running": false}));
        return Ok(if verb == DaemonVerb::Stop { 0 } else { NOT_RUNNING });
    };
    let message = match verb {
        DaemonVerb::Stop => msg!("cli-daemon_stopped", unfinished = welcome.unfinished_jobs),
        _ => msg!(
            "cli-daemon_running",
            pid = welcome.pid.to_string(),
            version = &welcome.version,
            unfinished = welcome.unfinished_jobs
        ),
    };
    let facts = json!({
        "running": verb != DaemonVerb::Stop,
        "pid": welcome.pid,
        "version": welcome.version,
        "unfinished_jobs": welcome.unfinished_jobs,
        "config": welcome.config,
        "data_dir": paths.data.to_string_lossy(),
    });
    tell(cli, &message, facts);
    Ok(0)
}
