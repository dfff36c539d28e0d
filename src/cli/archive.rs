//! `export` and `restore`. The daemon's last line says how either went.

use std::io::Write;
use std::path::PathBuf;

use clap::ArgMatches;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt};

use super::{Cli, CliResult, show};
use crate::error::{Error, Result, fail};
use crate::handshake::{self, Intent};
use crate::i18n::msg;
use crate::platform;

fn named_file(arguments: &ArgMatches) -> Option<&PathBuf> {
    arguments.get_one::<PathBuf>("file").filter(|path| path.as_os_str() != "-")
}

fn interrupted(cli: &Cli) -> Error {
    fail!("daemon_unavailable-interrupted", path = cli.dialer.paths.logs())
}

pub async fn export(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let path = named_file(arguments);
    let failed = |cause: std::io::Error| {
        fail!("file_error", side = msg!("side-local"), path = path.cloned().unwrap_or("-".into()), cause = &cause)
    };
    let (mut stream, welcome) = cli.dialer.connect(Intent::Export).await?;
    // Under another name until it is whole, so that a failure leaves an earlier export alone.
    let unfinished = path.filter(|path| !path.exists() || path.is_file()).map(|path| path.with_added_extension("part"));
    let out: Box<dyn Write> = match unfinished.as_ref().or(path) {
        Some(path) => {
            Box::new(platform::private_file().write(true).create(true).truncate(true).open(path).map_err(failed)?)
        }
        None => Box::new(std::io::stdout()),
    };
    let mut out = std::io::BufWriter::new(out);
    let mut line = Vec::new();
    let (jobs, _) = loop {
        line.clear();
        if stream.read_until(b'\n', &mut line).await.unwrap_or(0) == 0 {
            return Err(interrupted(cli).into());
        }
        match serde_json::from_slice::<Result<(u64, u64)>>(&line) {
            Ok(counts) => break counts?,
            Err(_) => out.write_all(&line).map_err(failed)?,
        }
    };
    out.flush().map_err(failed)?;
    if let Some((unfinished, path)) = unfinished.zip(path) {
        std::fs::File::open(&unfinished)
            .and_then(|file| file.sync_all())
            .and_then(|()| std::fs::rename(unfinished, path))
            .map_err(failed)?;
    }
    let message = welcome.language.say(&msg!(
        "pair",
        first = msg!("cli-exported", count = jobs),
        second = msg!("cli-export_leaves_out")
    ));
    if cli.json && path.is_some() {
        show::json(&json!({"jobs": jobs, "message": message}))
    } else {
        show::remark(&message)
    }
    Ok(0)
}

pub async fn restore(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let unreadable = |path: &PathBuf, cause: std::io::Error| {
        fail!("file_error", side = msg!("side-local"), path = path, cause = &cause)
    };
    let mut input: Box<dyn AsyncRead + Unpin> = match named_file(arguments) {
        Some(path) => Box::new(tokio::fs::File::open(path).await.map_err(|cause| unreadable(path, cause))?),
        None => Box::new(tokio::io::stdin()),
    };
    let (mut stream, welcome) = cli.dialer.connect(Intent::Restore { resume: arguments.get_flag("resume") }).await?;
    // A daemon that refuses a line stops reading, and its answer says why.
    drop(tokio::io::copy_buf(&mut tokio::io::BufReader::with_capacity(1 << 20, &mut input), &mut stream).await);
    drop(stream.shutdown().await);
    let (added, seen) = handshake::receive::<Result<(u64, u64)>>(&mut stream).await.map_err(|_| interrupted(cli))??;
    let mut message = welcome.language.say(&msg!("cli-restored", added = added, known = seen - added));
    if !arguments.get_flag("resume") {
        message = format!("{message} {}", welcome.language.say(&msg!("cli-restored_at_rest")));
    }
    if cli.json {
        show::json(&json!({"restored": added, "already_present": seen - added, "message": message}))
    } else {
        show::line(&message)
    }
    Ok(0)
}
