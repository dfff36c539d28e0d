//! `export` and `restore`. The daemon's last line says how either went.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use clap::ArgMatches;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};

use super::{Cli, CliResult, show};
use crate::error::{Error, Result, fail};
use crate::handshake::{self, Intent};
use crate::i18n::msg;
use crate::platform;

/// Where an export or a backup goes. A file has another name until it is whole, so a failure leaves an earlier one alone.
pub struct Output {
    path: Option<PathBuf>,
    unfinished: Option<PathBuf>,
    writer: BufWriter<Box<dyn Write + Send>>,
    pub written: u64,
}

fn named_file(arguments: &ArgMatches) -> Option<&PathBuf> {
    arguments.get_one::<PathBuf>("file").filter(|path| path.as_os_str() != "-")
}

pub fn interrupted(cli: &Cli) -> Error {
    match &cli.remote {
        Some(remote) => fail!("daemon_unavailable-cut", url = remote.url.as_str()),
        None => fail!("daemon_unavailable-interrupted", path = cli.dialer.paths.logs()),
    }
}

fn file_error(path: Option<&PathBuf>, cause: &std::io::Error) -> Error {
    fail!("file_error", side = msg!("side-local"), path = path.cloned().unwrap_or("-".into()), cause = cause)
}

impl Output {
    pub fn create(arguments: &ArgMatches) -> Result<Self> {
        let path = named_file(arguments);
        let unfinished =
            path.filter(|path| !path.exists() || path.is_file()).map(|path| path.with_added_extension("part"));
        let writer: Box<dyn Write + Send> = match unfinished.as_ref().or(path) {
            Some(first) => {
                let file = platform::private_file().write(true).create(true).truncate(true).open(first);
                Box::new(file.map_err(|cause| file_error(path, &cause))?)
            }
            None => Box::new(std::io::stdout()),
        };
        Ok(Self { path: path.cloned(), unfinished, writer: BufWriter::new(writer), written: 0 })
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).map_err(|cause| file_error(self.path.as_ref(), &cause))
    }

    /// Then says how it went, on stdout only if the content did not go there.
    pub fn finish(mut self, cli: &Cli, result: Value, message: &str) -> CliResult {
        let failed = |cause| file_error(self.path.as_ref(), &cause);
        self.writer.flush().map_err(failed)?;
        if let Some((unfinished, path)) = self.unfinished.as_ref().zip(self.path.as_ref()) {
            platform::sync_file_at(unfinished).map_err(failed)?;
            std::fs::rename(unfinished, path).map_err(failed)?;
        }
        if cli.json && self.path.is_some() {
            show::json(&result)
        } else {
            show::remark(message)
        }
        Ok(0)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.writer.write(bytes).inspect(|length| self.written += *length as u64)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.writer.flush()
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(unfinished) = &self.unfinished {
            drop(std::fs::remove_file(unfinished));
        }
    }
}

pub async fn export(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let mut out = Output::create(arguments)?;
    let (mut stream, welcome) = cli.open(Intent::Export).await?;
    let mut line = Vec::new();
    let (jobs, _) = loop {
        line.clear();
        if stream.read_until(b'\n', &mut line).await.unwrap_or(0) == 0 {
            return Err(interrupted(cli).into());
        }
        match serde_json::from_slice::<Result<(u64, u64)>>(&line) {
            Ok(counts) => break counts?,
            Err(_) => out.add(&line)?,
        }
    };
    let message = welcome.language.say(&msg!(
        "pair",
        first = msg!("cli-exported", count = jobs),
        second = msg!("cli-export_leaves_out")
    ));
    out.finish(cli, json!({"jobs": jobs, "message": message}), &message)
}

pub async fn restore(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let path = named_file(arguments);
    let unreadable = |cause| file_error(path, &cause);
    let input: Box<dyn AsyncRead + Unpin + Send> = match path {
        Some(path) => Box::new(tokio::fs::File::open(path).await.map_err(unreadable)?),
        None => Box::new(tokio::io::stdin()),
    };
    let mut input = BufReader::with_capacity(1 << 20, input);
    if crate::backup::is_backup(input.fill_buf().await.map_err(unreadable)?) {
        return super::backup::restore(cli, input, arguments.get_flag("resume")).await;
    }
    let (mut stream, welcome) = cli.dialer.connect(Intent::Restore { resume: arguments.get_flag("resume") }).await?;
    // A daemon that refuses a line stops reading, and its answer says why.
    drop(tokio::io::copy_buf(&mut input, &mut stream).await);
    drop(stream.write_all(crate::backup::END_OF_INPUT).await);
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
