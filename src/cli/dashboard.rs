//! `convoi dashboard`.

use std::io::IsTerminal;

use clap::ArgMatches;
use serde_json::json;

use super::{Cli, CliResult, show};
use crate::error::{Result, fail};
use crate::handshake::{self, Intent};
use crate::i18n::msg;

fn has_browser() -> bool {
    cfg!(any(target_os = "macos", windows))
        || ["DISPLAY", "WAYLAND_DISPLAY", "BROWSER"].iter().any(|name| std::env::var_os(name).is_some())
}

pub async fn open(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let (mut stream, welcome) = cli.open(Intent::Dashboard).await?;
    let interrupted = |_| fail!("daemon_unavailable-interrupted", path = cli.dialer.paths.logs());
    let url = handshake::receive::<Result<String>>(&mut stream).await.map_err(interrupted)??;
    let url = cli.remote.as_ref().map_or(url.clone(), |remote| format!("{}{url}", remote.url));
    let message = welcome.language.say(&msg!("cli-dashboard"));
    if cli.json {
        show::json(&json!({"url": url, "message": message}));
        return Ok(0);
    }
    show::line(&url);
    show::remark(&message);
    // A script that reads the address needs it unused.
    if std::io::stdout().is_terminal() && has_browser() && !arguments.get_flag("no-open") {
        drop(open::that_detached(&url));
    }
    Ok(0)
}
