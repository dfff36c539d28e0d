//! Staying with a job until it ends.

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use super::operator::Operator;
use super::pages::{Form, Pager};
use super::{Cli, CliResult, Failure, OWN_FAILURE, live_lines, results, show};
use crate::error::{Code, Error};
use crate::i18n::msg;
use crate::model::stream::Stream;
use crate::platform;

pub const PATIENCE_SECONDS: u64 = 3600;
const TIMED_OUT: u8 = 124;
const INTERRUPTED: u8 = 130;
/// As Linux and macOS both number them.
const SIGNALS: [(&str, u8); 11] = [
    ("HUP", 1),
    ("INT", 2),
    ("QUIT", 3),
    ("ILL", 4),
    ("TRAP", 5),
    ("ABRT", 6),
    ("FPE", 8),
    ("KILL", 9),
    ("SEGV", 11),
    ("PIPE", 13),
    ("ALRM", 14),
];
const TERM: u8 = 15;

pub fn id_of(result: &Value) -> &str {
    show::text(result.get("id").unwrap_or(&result["batch_id"]))
}

pub fn has_ended(result: &Value) -> bool {
    !matches!(show::text(&result["status"]), "pending" | "awaiting_approval" | "running")
}

fn error_code(result: &Value) -> Option<Code> {
    result["error"]["code"].as_str().map(|name| name.parse().unwrap_or(Code::Internal))
}

pub fn exit_code(result: &Value) -> u8 {
    let signal = || SIGNALS.iter().find(|(name, _)| result["signal"] == *name).map_or(TERM, |(_, number)| *number);
    match (show::text(&result["status"]), error_code(result)) {
        ("completed", _) => 0,
        ("cancelled", _) => INTERRUPTED,
        (_, Some(Code::Timeout)) => TIMED_OUT,
        (_, Some(Code::Signal)) => 128 + signal(),
        (_, Some(Code::ExitStatus)) => {
            result["exit_code"].as_u64().and_then(|code| u8::try_from(code).ok()).unwrap_or(OWN_FAILURE).max(1)
        }
        _ if result["type"] == "transfer" || result.get("id").is_none() => 1,
        _ => OWN_FAILURE,
    }
}

/// Whoever pipes the output must not take a part of it for the whole.
pub fn exit_code_after_output(cli: &Cli, result: &Value) -> u8 {
    let groups = show::items(&result["groups"]);
    let printed: u64 = groups.iter().filter_map(|group| group["count"].as_u64()).sum();
    let is_partial = groups.iter().chain([result]).any(|part| part["output_incomplete"] == true)
        || Some(printed) < result["total"].as_u64();
    match exit_code(result) {
        0 if is_partial && !cli.json => OWN_FAILURE,
        code => code,
    }
}

async fn copy_stream(cli: &Cli, id: &str, stream: Stream, keeps_up: bool) -> Result<(), Failure> {
    let mut operator = Operator::connect(cli).await?;
    let mut pager = Pager::new(id, stream, Form::for_stream(stream), Some(1));
    loop {
        let page = pager.next(&mut operator, if keeps_up { PATIENCE_SECONDS } else { 0 }).await?;
        show::write(stream, &page.bytes);
        if page.is_last && (Some(page.attempts) > pager.attempt || (keeps_up && !page.job_has_ended)) {
            pager.next_attempt();
        } else if page.is_last || (!keeps_up && page.bytes.is_empty()) {
            return Ok(());
        }
    }
}

pub async fn copy_output(cli: &Cli, id: &str, keeps_up: bool) -> Result<(), Failure> {
    tokio::try_join!(copy_stream(cli, id, Stream::Stdout, keeps_up), copy_stream(cli, id, Stream::Stderr, keeps_up))
        .map(drop)
}

pub async fn until_ended(operator: &mut Operator, id: &str, with_bar: bool) -> Result<Value, Failure> {
    let bar = if with_bar { ProgressBar::no_length() } else { ProgressBar::hidden() };
    bar.set_style(ProgressStyle::with_template("{bar:20} {percent:>3}% {wide_msg}").map_err(Error::internal)?);
    let draw = |note: &Value| {
        if let Some((done, total)) = note["progress"].as_f64().zip(note["total"].as_f64()) {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
        bar.set_message(show::harmless(show::text(&note["message"])));
    };
    loop {
        let result = operator.call_watching("task_status", json!({"id": id, "wait": PATIENCE_SECONDS}), draw).await;
        if result.as_ref().map_or(true, has_ended) {
            bar.finish_and_clear();
            return result;
        }
    }
}

/// Returns the batch, once it has ended and all its lines are printed.
pub async fn stream_batch(operator: &mut Operator, batch: &Value) -> Result<Value, Failure> {
    live_lines::print(operator, id_of(batch)).await?;
    let ended = results::complete_batch(operator, batch).await?;
    live_lines::print_trouble(&ended);
    Ok(ended)
}

async fn report(cli: &Cli, operator: &mut Operator, started: &Value, with_names: bool) -> CliResult {
    let (id, is_job, is_command) = (id_of(started), started.get("id").is_some(), started.get("cmd").is_some());
    if with_names && !is_job {
        return Ok(exit_code_after_output(cli, &stream_batch(operator, started).await?));
    } else if with_names {
        live_lines::print(operator, id).await?;
    } else if is_command && !cli.json {
        copy_output(cli, id, true).await?;
    }
    let ended = until_ended(operator, id, !cli.json && !is_command).await?;
    if cli.json || !is_job {
        return Ok(exit_code_after_output(cli, &results::print(cli, operator, ended).await?));
    }
    warn_of_bytes(operator, ended.clone());
    match error_code(&ended) {
        None if !is_command => show::line(show::text(&ended["message"])),
        // As with ssh, the command has spoken for itself.
        Some(Code::ExitStatus) => {}
        _ => show::trouble(&ended),
    }
    Ok(exit_code_after_output(cli, &ended))
}

/// A job's warnings, but for the one about decoding, which concerns its excerpt and not the bytes that were printed.
pub fn warn_of_bytes(operator: &mut Operator, mut job: Value) {
    let about_decoding = show::items(&job["warning_codes"]).iter().position(|code| code == "lossy");
    about_decoding.zip(job["warnings"].as_array_mut()).map(|(at, warnings)| warnings.remove(at));
    operator.warn(&job);
}

/// The first Ctrl-C cancels the job and waits for that; the second only leaves.
pub async fn attend(
    cli: &Cli,
    operator: &mut Operator,
    started: &Value,
    mut interrupts: platform::Signal,
    with_names: bool,
) -> CliResult {
    let id = id_of(started);
    let language = operator.language();
    let cancel = async {
        interrupts.recv().await;
        show::remark(&language.say(&msg!("cli-cancelling", id = id)));
        Operator::connect(cli).await?.call("task_cancel", json!({"id": id, "wait": 0})).await?;
        interrupts.recv().await;
        Ok(INTERRUPTED)
    };
    tokio::select! {
        ending = report(cli, operator, started, with_names) => ending,
        ending = cancel => ending,
    }
}
