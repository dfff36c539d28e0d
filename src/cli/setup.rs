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
use crate::tools::operator::config::{self, ConfigCheck};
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

/// It needs no daemon, which may not start with this config.
async fn check_local_config(cli: &Cli) -> Result<ConfigCheck, Error> {
    let paths = &cli.dialer.paths;
    if paths.named_config.is_some() && !paths.config().exists() {
        return Err(fail!("bad_config-missing", path = paths.config()));
    }
    let setup = Setup::load(&paths.config(), &paths.records(), &mut Watched::default())?;
    let unservable = crate::http::check_files(&setup.config.http).await.err();
    let language = cli.language();
    let problems = config::problems(&setup).into_iter().chain(unservable).map(|it| it.show_to(true, language));
    Ok(ConfigCheck { servers: setup.inventory.entries.len(), problems: problems.collect() })
}

pub async fn check(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let language = cli.language();
    let target = word(arguments, "target");
    let (place, ConfigCheck { servers: known, problems }) = match &cli.remote {
        Some(remote) => {
            let reply = Operator::connect(cli).await?.call("operator/check_config", json!({})).await?;
            show::warnings(&reply.warnings);
            (remote.url.to_string(), reply.result)
        }
        None => (cli.dialer.paths.config().display().to_string(), check_local_config(cli).await?),
    };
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
    let summary = msg!("cli-checked", path = place, servers = known, problems = faults);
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
    cli.check_local("convoi daemon run")?;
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
        DaemonVerb::Service => {
            cli.check_local("convoi daemon service")?;
            return super::install::service(cli, arguments);
        }
        DaemonVerb::Start => {
            cli.check_local("convoi daemon start")?;
            Some(cli.dialer.connect(Intent::Status).await?.1)
        }
        DaemonVerb::Stop if cli.remote.is_some() => Some(cli.open(Intent::Stop).await?.1),
        DaemonVerb::Status if cli.remote.is_some() => Some(cli.open(Intent::Status).await?.1),
        DaemonVerb::Stop => cli.dialer.stop().await?,
        DaemonVerb::Status => cli.dialer.greet(Intent::Status).await?.map(|(_, welcome)| welcome),
    };
    let Some(welcome) = welcome else {
        tell(cli, &msg!("cli-daemon_absent"), json!({"running": false}));
        return Ok(if verb == DaemonVerb::Stop { 0 } else { NOT_RUNNING });
    };
    let message = match verb {
        DaemonVerb::Stop if let Some(node) = &welcome.node => msg!("cli-node_stopped", node = node),
        DaemonVerb::Start | DaemonVerb::Status if let Some(cause) = welcome.store_error.clone() => {
            msg!("cli-daemon_without_store", pid = welcome.pid.to_string(), version = &welcome.version, cause = cause)
        }
        DaemonVerb::Stop => msg!("cli-daemon_stopped", unfinished = welcome.unfinished_jobs),
        _ => msg!(
            "cli-daemon_running",
            pid = welcome.pid.to_string(),
            version = &welcome.version,
            unfinished = welcome.unfinished_jobs
        ),
    };
    let mut facts = json!({
    "running": verb != DaemonVerb::Stop,
    "pid": welcome.pid,
    "version": welcome.version,
    });
    match &welcome.store_error {
        Some(error) => facts["error"] = json!(error.show_to(true, welcome.language)),
        None => facts["unfinished_jobs"] = welcome.unfinished_jobs.into(),
    }
    if let Some(node) = &welcome.node {
        facts["node"] = node.as_str().into();
    }
    let message = match welcome.token {
        Some((name, role)) => {
            (facts["token"], facts["role"]) = (name.clone().into(), role.name().into());
            msg!("pair", first = message, second = msg!("cli-token", name = name, role = role.name()))
        }
        None => {
            (facts["config"], facts["data_dir"]) = (json!(welcome.config), paths.data.to_string_lossy().into());
            message
        }
    };
    tell(cli, &message, facts);
    Ok((verb != DaemonVerb::Stop && welcome.store_error.is_some()).into())
}
