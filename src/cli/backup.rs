//! `convoi backup`, and `convoi restore` of a backup.

use clap::ArgMatches;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::SyncIoBridge;

use super::archive::{Output, interrupted};
use super::{Cli, CliResult, show};
use crate::backup::{self, Contents};
use crate::error::{Result, fail};
use crate::handshake::{self, Intent};
use crate::i18n::{Message, Value, msg};
use crate::sync::{blocking, on_own_thread};

/// The backup would hold a part of itself, and be lost with what it is to save.
fn check_outside_data(cli: &Cli, arguments: &ArgMatches) -> Result<()> {
    let Some(path) = arguments.get_one::<std::path::PathBuf>("file").filter(|it| it.as_os_str() != "-") else {
        return Ok(());
    };
    let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
    match folder.zip(cli.dialer.paths.data.canonicalize().ok()).filter(|_| cli.remote.is_none()) {
        Some((folder, data)) if folder.starts_with(&data) => Err(fail!("usage-inside_data", path = path, data = data)),
        _ => Ok(()),
    }
}

/// It replaces an earlier backup, and nothing else.
fn check_replaceable(arguments: &ArgMatches) -> Result<()> {
    let Some(path) = arguments.get_one::<std::path::PathBuf>("file").filter(|path| path.is_file()) else {
        return Ok(());
    };
    match std::fs::File::open(path) {
        Ok(file) if file.metadata().is_ok_and(|it| it.len() > 0) && !backup::has_manifest(&file) => {
            Err(fail!("exists-not_backup", path = path))
        }
        _ => Ok(()),
    }
}

pub async fn backup(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    check_outside_data(cli, arguments)?;
    check_replaceable(arguments)?;
    let mut out = Output::create(arguments)?;
    if arguments.get_flag("final") {
        return final_backup(cli, out).await;
    }
    let (mut stream, welcome) = cli.open(Intent::Backup).await?;
    loop {
        let mut frame =
            vec![0; stream.read_u32().await.map_err(|_| interrupted(cli))?.min(backup::LARGEST_FRAME) as usize];
        if frame.is_empty() {
            break;
        }
        stream.read_exact(&mut frame).await.map_err(|_| interrupted(cli))?;
        out.add(&frame)?;
    }
    let contents = handshake::receive::<Result<Contents>>(&mut stream).await.map_err(|_| interrupted(cli))??;
    let message = welcome.language.say(&backed_up(&out, &contents));
    finish(cli, out, &contents, &message)
}

fn backed_up(out: &Output, contents: &Contents) -> Message {
    msg!("cli-backed_up", files = contents.files, size = Value::Bytes(out.written))
}

fn finish(cli: &Cli, out: Output, contents: &Contents, message: &str) -> CliResult {
    let result = json!({"bytes": out.written, "files": contents.files, "message": message});
    out.finish(cli, result, message)
}

async fn final_backup(cli: &Cli, mut out: Output) -> CliResult {
    cli.check_local("convoi backup --final")?;
    let (paths, same_paths) = (cli.dialer.paths.clone(), cli.dialer.paths.clone());
    let _turn = blocking(move || same_paths.lock_for_start()).await?;
    cli.dialer.stop().await?;
    let write = move || backup::write_final_backup(&paths, &mut out).map(|contents| (out, contents));
    let (out, contents) = on_own_thread(write).await?;
    let message = cli.language().say(&msg!("pair", first = backed_up(&out, &contents), second = msg!("cli-retired")));
    finish(cli, out, &contents, &message)
}

/// It runs in this process, since a daemon would begin a queue of its own.
pub async fn restore(cli: &Cli, input: impl AsyncRead + Unpin + Send + 'static, resume: bool) -> CliResult {
    let paths = cli.dialer.paths.clone();
    let input = SyncIoBridge::new(input);
    let restored = on_own_thread(move || backup::restore_backup(&paths, input, resume)).await?;
    let mut sentences = vec![msg!("cli-backup_restored", time = restored.taken_at, records = restored.audit_records)];
    if !resume {
        let schedules = restored.paused_schedules.clone();
        sentences.push(msg!("cli-backup_at_rest", jobs = restored.set_aside, schedules = schedules));
    } else if !restored.is_final {
        sentences.push(msg!("cli-backup_not_final"));
    }
    let message = sentences.iter().map(|sentence| cli.language().say(sentence)).collect::<Vec<_>>().join(" ");
    if cli.json {
        let mut result = json!(restored);
        result["message"] = message.into();
        show::json(&result);
    } else {
        show::line(&message);
    }
    Ok(0)
}
