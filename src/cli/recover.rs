//! `convoi recover`. It runs in this process, since no daemon starts on a damaged store.

use serde_json::json;

use super::setup::tell;
use super::{Cli, CliResult, show};
use crate::i18n::msg;

async fn accept_loss(cli: &Cli, url: &str) -> CliResult {
    let Some(rest) = crate::backup::accept_loss(&cli.dialer.paths, url).await? else {
        tell(cli, &msg!("cli-nothing_to_recover"), json!({"recovered": false}));
        return Ok(0);
    };
    let message = msg!("cli-loss_accepted", jobs = rest.set_aside, schedules = rest.paused_schedules.clone());
    tell(
        cli,
        &message,
        json!({"recovered": true, "set_aside": rest.set_aside, "paused_schedules": rest.paused_schedules}),
    );
    Ok(0)
}

pub async fn run(cli: &Cli) -> CliResult {
    let paths = &cli.dialer.paths;
    let _turn = paths.lock_for_start()?;
    // Stopping the daemon unasked would end its shells and attached commands.
    let _lock = paths.lock_for_daemon()?;
    if let Some(url) = paths.database_url().await? {
        return accept_loss(cli, &url).await;
    }
    // sled panics on some damage, which is caught and reported as such.
    std::panic::set_hook(Box::new(|_| {}));

    let Some(recovery) = crate::backup::recover(paths).await? else {
        tell(cli, &msg!("cli-nothing_to_recover"), json!({"recovered": false}));
        return Ok(0);
    };
    let summary = msg!("cli-recovered", kept = recovery.kept, audit = recovery.from_audit, unknown = recovery.unknown);
    let mut result = json!(recovery);
    result["recovered"] = true.into();
    tell(cli, &summary, result);

    let calls: Vec<_> = recovery.other_calls.iter().map(|(tool, count)| format!("{tool} ({count})")).collect();
    let paused = recovery.paused_schedules;
    let notes = [
        (recovery.unknown > 0).then(|| msg!("cli-recovered_unknown")),
        (!paused.is_empty()).then(|| msg!("cli-recovered_schedules", names = paused)),
        (!calls.is_empty()).then(|| msg!("cli-recovered_calls", calls = calls)),
        Some(msg!("cli-recovered_files", path = &recovery.damaged_files)),
    ];
    for note in notes.iter().flatten().filter(|_| !cli.json) {
        show::line(&cli.language().say(note));
    }
    Ok(0)
}
