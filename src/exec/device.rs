//! A command that is typed into a device's shell channel, line by line, and ends at its prompt.

use std::time::Duration;

use regex::bytes::Regex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::attached::{NEVER, Overflow};
use super::ending::{CommandResult, Exit, Stop};
use super::executor::Run;
use super::screen::Screen;
use crate::error::{Error, Result, fail};
use crate::i18n::{Message, msg};
use crate::model::attempt::Launch;
use crate::model::stream::Stream;
use crate::ssh::{ChannelEvent, ConnectionKind, Request, Session};

const PAGER: &str = r"(?i)(--+ ?\(?more\b[^-]*--+|^ *more: <space>|press (any key|space) (to continue|for more))";
const USUAL_ERROR_LINE: &str = r"(?i)^\s*(% ?(invalid|incomplete|ambiguous|unknown|unrecognized|error|bad|authorization failed|access denied|permission denied)|syntax error|unknown command|invalid input|error:|command authorization failed)";
/// A packet may end in the middle of a line that only looks like the prompt.
const SILENCE_AFTER_PROMPT: Duration = Duration::from_millis(40);
const INTERRUPT: &str = "\x03";

struct Device {
    session: Session,
    screen: Screen,
    prompt: Regex,
    pager: Regex,
}

enum Heard {
    Lines(Vec<Vec<u8>>),
    Prompt,
    Closed,
}

fn pattern(text: &str) -> Result<Regex> {
    Regex::new(text).map_err(Error::internal)
}

impl Device {
    /// It loses nothing when cancelled.
    async fn hear(&mut self) -> Heard {
        let line = self.screen.last_line();
        let is_paused = self.pager.is_match(&line);
        let is_at_prompt = self.prompt.is_match(&line) || self.prompt.is_match(line.trim_ascii_end());
        tokio::select! {
            biased;
            event = self.session.hear() => match event {
                Some(ChannelEvent::Data(_, bytes)) => Heard::Lines(self.screen.print(&bytes)),
                None | Some(ChannelEvent::Refused) => Heard::Closed,
                Some(_) => Heard::Lines(Vec::new()),
            },
            () = std::future::ready(()), if is_paused => {
                self.screen.take_line();
                self.session.outbox.send(" ");
                Heard::Lines(Vec::new())
            }
            () = sleep(SILENCE_AFTER_PROMPT), if is_at_prompt => {
                self.screen.take_line();
                Heard::Prompt
            }
        }
    }

    /// False if it closes first.
    async fn reaches_prompt(&mut self) -> bool {
        loop {
            match self.hear().await {
                Heard::Lines(_) => {}
                heard => return matches!(heard, Heard::Prompt),
            }
        }
    }
}

impl Run<'_> {
    async fn open_device(&self, prompt: &str) -> Result<Device> {
        let server = &self.target.server;
        let pool = &self.command_executor.shells.pool;
        let session = pool.session(self.target, ConnectionKind::Command, Request::Shell).await?;
        let mut device =
            Device { session, screen: Screen::default(), prompt: pattern(prompt)?, pager: pattern(PAGER)? };
        match timeout(server.connect_timeout, device.reaches_prompt()).await {
            Ok(true) => Ok(device),
            _ if device.session.connection.is_closed() => Err(device.session.connection.lost(server)),
            _ => {
                let shown = String::from_utf8_lossy(&device.screen.last_line()).into_owned();
                Err(fail!("no_shell-prompt", alias = &server.alias, prompt = prompt, shown = shown))
            }
        }
    }

    pub(super) async fn run_on_device(&mut self, prompt: &str, reason: Message) -> Result<()> {
        let server = &self.target.server;
        let command = &self.commands.steps[self.step].command;
        // With a backspace or a tab, the device would run something else than what the rules have read.
        if command.lines().any(|line| line.contains(char::is_control)) {
            return Err(fail!("bad_argument-keys", alias = &server.alias));
        } else if !self.input().is_empty() || self.commands.responses.is_some() {
            let argument = if self.commands.responses.is_some() { "responses" } else { "stdin" };
            return Err(fail!("no_shell-argument", argument = argument, alias = &server.alias));
        }
        let error_line = pattern(server.error_line.as_deref().unwrap_or(USUAL_ERROR_LINE))?;
        let mut device = self.open_device(prompt).await?;
        if !self.record_launch(Launch::Attached(reason)).await? {
            return Ok(());
        }
        self.sink.may_drop = true;
        let mut overflows = <[Overflow; 2]>::default();
        let mut ending = CommandResult::default();
        let mut deadline = Instant::now() + self.timeout().unwrap_or(NEVER).min(NEVER);
        let mut to_type = command.lines().filter(|line| !line.trim().is_empty());
        let mut complaint = None;
        let mut unechoed = None;
        let mut heard = Some(Heard::Prompt);
        ending.exit = loop {
            match heard.take() {
                Some(Heard::Prompt) => match to_type.next().filter(|_| complaint.is_none() && ending.stop.is_none()) {
                    Some(line) => {
                        device.session.outbox.send(format!("{line}\n"));
                        unechoed = Some(line.trim());
                    }
                    None => break Exit::Prompt(complaint),
                },
                Some(Heard::Lines(lines)) => {
                    for line in lines {
                        if unechoed.take().is_some_and(|typed| line.trim_ascii_end().ends_with(typed.as_bytes())) {
                            continue;
                        } else if complaint.is_none() && error_line.is_match(&line) {
                            complaint = Some(String::from_utf8_lossy(line.trim_ascii()).into_owned());
                        }
                        self.keep(Stream::Stdout, &[&line[..], b"\n"].concat(), &mut overflows[Stream::Stdout]).await?;
                    }
                }
                Some(Heard::Closed) => break Exit::Unknown(fail!("outcome_unknown-no_prompt")),
                None if ending.stop.is_none() && self.is_cancelled().await => {
                    (ending.stop, deadline) = (Some(Stop::Cancel), Instant::now());
                }
                None => {}
            }
            tokio::select! {
                next = device.hear() => heard = Some(next),
                () = self.changes.raised() => {}
                () = sleep_until(deadline) => {
                    ending.stop.get_or_insert(Stop::Timeout);
                    let shown = String::from_utf8_lossy(&device.screen.last_line()).into_owned();
                    device.session.outbox.send(INTERRUPT);
                    break match timeout(self.setup.config.queue.kill_after, device.reaches_prompt()).await {
                        Ok(true) => Exit::Prompt(None),
                        _ => Exit::Unknown(fail!("outcome_unknown-prompt", prompt = prompt, shown = shown)),
                    };
                }
            }
        };
        // It may be a question that the device is waiting on.
        self.keep(Stream::Stdout, &device.screen.take_line(), &mut overflows[Stream::Stdout]).await?;
        ending.warnings.push(msg!("warning-no_exit_status"));
        let is_cut = matches!(ending.exit, Exit::Unknown(_));
        self.finish_attached(ending, overflows, is_cut).await
    }
}
