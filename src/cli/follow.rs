//! Staying with a job until it ends.

use indicatif::{ProgressBar, ProgressStyle};
use rmcp::model::ProgressNotificationParam;
use serde_json::json;

use super::operator::{Operator, Reply};
use super::pages::{Form, Pager};
use super::{Cli, CliResult, Failure, OWN_FAILURE, live_lines, results, runs, show, views};
use crate::error::{Code, Error, ShownError};
use crate::i18n::msg;
use crate::model::job::{Kind, Status};
use crate::model::stream::Stream;
use crate::pipeline::views::{JobView, View};
use crate::platform;

pub const LONGEST_WAIT_SECONDS: u64 = 3600;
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

pub fn exit_code(view: &View) -> u8 {
    let job = match (view.status(), view) {
        (Status::Completed, _) => return 0,
        (Status::Cancelled, _) => return INTERRUPTED,
        (_, View::Batch(_)) => return 1,
        (_, View::Job(job)) => job,
    };
    let signal = SIGNALS.iter().find(|(name, _)| job.signal.as_deref() == Some(name));
    match job.error.as_ref().map(ShownError::code) {
        Some(Code::Timeout) => TIMED_OUT,
        Some(Code::Signal) => 128 + signal.map_or(TERM, |(_, number)| *number),
        Some(Code::ExitStatus) => job.exit_code.and_then(|code| u8::try_from(code).ok()).unwrap_or(OWN_FAILURE).max(1),
        _ if job.r#type == Kind::Transfer => 1,
        _ => OWN_FAILURE,
    }
}

/// Whoever pipes the output must not take a part of it for the whole.
fn exit_code_after_output(cli: &Cli, view: &View) -> u8 {
    match exit_code(view) {
        0 if !cli.json && !results::is_whole(view) => OWN_FAILURE,
        code => code,
    }
}

async fn copy_stream(cli: &Cli, id: &str, stream: Stream, keeps_up: bool) -> Result<(), Failure> {
    let mut operator = Operator::connect(cli).await?;
    let mut pager = Pager::new(id, stream, Form::for_stream(stream), Some(1));
    loop {
        let page = pager.next(&mut operator, if keeps_up { LONGEST_WAIT_SECONDS } else { 0 }).await?;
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

pub async fn until_ended(operator: &mut Operator, id: &str, with_bar: bool) -> Result<Reply<View>, Failure> {
    let bar = if with_bar { ProgressBar::no_length() } else { ProgressBar::hidden() };
    bar.set_style(ProgressStyle::with_template("{bar:20} {percent:>3}% {wide_msg}").map_err(Error::internal)?);
    let draw = |update: ProgressNotificationParam| {
        if let Some(total) = update.total {
            bar.set_length(total as u64);
            bar.set_position(update.progress as u64);
        }
        bar.set_message(show::harmless(&update.message.unwrap_or_default()));
    };
    loop {
        let asked = json!({"id": id, "wait": LONGEST_WAIT_SECONDS});
        match operator.call_untyped("task_status", asked, draw).await.and_then(Reply::<View>::parse) {
            Ok(reply) if !reply.result.status().has_ended() => {}
            ended => {
                bar.finish_and_clear();
                return ended;
            }
        }
    }
}

/// Returns the batch, once it has ended and all its lines are printed.
pub async fn stream_batch(operator: &mut Operator, id: &str) -> Result<View, Failure> {
    live_lines::print(operator, id).await?;
    let ended = results::complete_batch(operator, id).await?.result;
    live_lines::print_trouble(&ended);
    Ok(View::Batch(ended))
}

async fn report(cli: &Cli, operator: &mut Operator, started: &View, with_names: bool) -> CliResult {
    let id = started.id();
    let is_command = matches!(started, View::Job(job) if job.cmd.is_some());
    match started {
        View::Batch(batch) if batch.run.runbook.is_some() && !cli.json => runs::print_progress(operator, id).await?,
        View::Batch(_) if with_names => return Ok(exit_code_after_output(cli, &stream_batch(operator, id).await?)),
        _ if with_names => live_lines::print(operator, id).await?,
        _ if is_command && !cli.json => copy_output(cli, id, true).await?,
        _ => {}
    }
    let ended = until_ended(operator, id, !cli.json && !is_command).await?;
    let job = match &ended.result {
        View::Job(job) if !cli.json => job,
        _ => return Ok(exit_code_after_output(cli, &results::print(cli, operator, ended).await?)),
    };
    warn_of_bytes(operator, job);
    match job.error.as_ref().map(ShownError::code) {
        None if !is_command => {
            views::picked_up_files(job);
            show::line(&job.message);
        }
        // As with ssh, the command has spoken for itself.
        Some(Code::ExitStatus) if job.exit_code.is_some() => {}
        _ => views::trouble(job),
    }
    Ok(exit_code_after_output(cli, &ended.result))
}

/// A job's warnings, but for the one about decoding, which concerns its excerpt and not the bytes that were printed.
pub fn warn_of_bytes(operator: &mut Operator, job: &JobView) {
    let about_decoding = job.warning_codes.iter().flatten().position(|code| code == "lossy");
    let others = job.warnings.iter().flatten().enumerate().filter(|(at, _)| Some(*at) != about_decoding);
    operator.warn(&others.map(|(_, warning)| warning.clone()).collect::<Vec<_>>());
}

/// The first Ctrl-C cancels the job and waits for that; the second only leaves.
pub async fn attend(
    cli: &Cli,
    operator: &mut Operator,
    started: &View,
    mut interrupts: platform::Signal,
    with_names: bool,
) -> CliResult {
    let id = started.id();
    let language = operator.language();
    cli.begin_following();
    let cancel = async {
        interrupts.recv().await;
        show::remark(&language.say(&msg!("cli-cancelling", id = id)));
        Operator::connect(cli).await?.call::<View>("task_cancel", json!({"id": id, "wait": 0})).await?;
        interrupts.recv().await;
        Ok(INTERRUPTED)
    };
    tokio::select! {
        ending = report(cli, operator, started, with_names) => ending,
        ending = cancel => ending,
    }
}
