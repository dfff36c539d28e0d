//! A command that lives in a folder on its server, and is followed from there.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::control::{Control, in_braces};
use super::ending::{CommandResult, Exit};
use super::executor::Run;
use super::marks::{self, Frame};
use super::report::Report;
use super::{Sudo, revert, script};
use crate::error::{Case, Error, Result, fail};
use crate::i18n::msg;
use crate::model::attempt::{Launch, Purpose, RunnerFolder};
use crate::model::state::Event;
use crate::model::stream::Stream;
use crate::output::TAIL_BYTES;
use crate::shell::quote;
use crate::ssh::ChannelEvent;

/// A command that ends sooner sends its output with its status, and costs the server no `tail`.
const LIVE_AFTER: Duration = Duration::from_millis(50);
/// Commands that run together may share their servers' processors, and nobody reads a hundred outputs as they come.
const LIVE_LATER_FOR_EACH_OTHER: Duration = Duration::from_millis(15);
const LONGEST_BEFORE_LIVE: Duration = Duration::from_secs(3);
/// How long output is awaited after the command's end, when a process that it left behind holds the stream.
const LINGER: Duration = Duration::from_secs(1);
/// The slowest that a shell is assumed to receive a large launch, in bytes a second.
const SLOWEST_UPLOAD: usize = 50_000;

#[derive(Default)]
struct Following {
    ending: CommandResult,
    /// Where the next byte of each stream belongs.
    positions: [Option<u64>; 2],
    sent: [bool; 2],
    is_live: bool,
    is_drained: bool,
    ended_at: Option<Instant>,
    rest_asked: bool,
    cancel_sent: bool,
}

impl Run<'_> {
    pub(super) async fn launch(
        &mut self,
        mut control: Box<Control>,
        place: RunnerFolder,
        sudo: Option<Sudo>,
    ) -> Result<()> {
        let folder = place.folder.clone();
        if !self.record_launch(Launch::Durable(place)).await? {
            self.command_executor.shells.give_back(self.target, control);
            return Ok(());
        }
        if sudo.is_none() && self.launch_through_supervisor(&mut control, folder).await? {
            return self.run_to_end(control, "following", fail!("outcome_unknown-folder"), "once").await;
        }
        let order = self.launch_order(&control, sudo.as_ref());
        let (answer, detail) = self.ask(&mut control, &order).await?;
        match answer.as_str() {
            "moved" => self.record(vec![Event::Withdraw]).await.map(drop),
            "unfit" => {
                self.record(vec![Event::Withdraw]).await?;
                let reason = msg!("attached-unfit", cause = detail);
                match self.needs_durability() {
                    Some(argument) => Err(self.undurable(argument, reason)),
                    None => self.run_attached(control, sudo, reason).await,
                }
            }
            _ => self.run_to_end(control, &answer, fail!("outcome_unknown-folder"), "once").await,
        }
    }

    /// False when that is left to the shell, and nothing has been claimed.
    async fn launch_through_supervisor(&self, control: &mut Control, folder: String) -> Result<bool> {
        let is_plain = control.has_supervisor && self.commands.revert.is_none() && self.commands.secret_stdin.is_none();
        let Some(command) = is_plain.then(|| self.command_fields(control)).flatten() else { return Ok(false) };
        let name = self.name();
        let turn = marks::nonce();
        let hand_over = format!("cv_turn={turn} {}; cv_locate {name}; cv_start_watching", self.offsets());
        let settings = [
            folder,
            name,
            self.timeout_seconds().to_string(),
            self.output_quota.to_string(),
            self.identity(None),
            in_braces(&hand_over),
        ];
        let order = [&settings[..], &command].concat().join("\0");
        control.asked_at = Instant::now();
        if !self.input().is_empty() {
            control.tell_supervisor("input", self.input());
        }
        control.tell_supervisor("launch", &order);
        Ok(self.answer(control, order.len() + self.input().len()).await?.0 == "following")
    }

    /// 0 stands for no limit.
    fn timeout_seconds(&self) -> u128 {
        self.timeout().map_or(0, |limit| limit.as_millis().div_ceil(1000).min(i32::MAX as u128))
    }

    /// The claim makes it safe to send an unconfirmed launch again, but only where the first would have left one.
    pub(super) async fn resume(
        &mut self,
        mut control: Box<Control>,
        place: &RunnerFolder,
        confirmed: bool,
    ) -> Result<()> {
        let order = if self.purpose == Purpose::Watchdog {
            self.decision_order()
        } else if confirmed || control.place.as_ref() != Ok(place) {
            format!("cv_name={}; cv_follow", self.name())
        } else if self.job.cancel_asked {
            format!("cv_name={}; cv_withhold", self.name())
        } else {
            let sudo = self.fetch_secrets().await?;
            self.launch_order(&control, sudo.as_ref())
        };
        let rebooted = control.place.as_ref().is_ok_and(|now| now.boot != place.boot);
        let (answer, _) = self.ask(&mut control, &order).await?;
        // No earlier sending had claimed it, and this one could not.
        if answer == "unfit" {
            return self.record(vec![Event::Withdraw]).await.map(drop);
        }
        let cause = if rebooted { fail!("outcome_unknown-reboot") } else { fail!("outcome_unknown-folder") };
        self.run_to_end(control, &answer, cause, "resent").await
    }

    fn launch_order(&self, control: &Control, sudo: Option<&Sudo>) -> String {
        self.launch_order_with(
            control,
            sudo,
            &script::input_function(self.input()),
            self.commands.secret_stdin.is_some(),
        )
    }

    /// `input` defines `cv_input`. If `is_piped`, what that prints goes through no file.
    pub(super) fn launch_order_with(
        &self,
        control: &Control,
        sudo: Option<&Sudo>,
        input: &str,
        is_piped: bool,
    ) -> String {
        let script = quote(&self.script(control, if sudo.is_some() { "" } else { "$cv_detach" }));
        let seconds = self.timeout_seconds();
        let is_change = self.commands.revert.is_some() && self.purpose == Purpose::Command;
        let watchdog = if is_change { self.name_for(Purpose::Watchdog) } else { String::new() };
        let library = self.commands.revert.as_ref().map(|_| revert::library()).unwrap_or_default();
        format!(
            "{library}{input}{} cv_timeout={seconds} cv_cap={} cv_piped={} cv_watchdog={watchdog} cv_script={script}; \
             cv_launch",
            self.identity(sudo),
            self.output_quota,
            if is_piped { "yes" } else { "" },
        )
    }

    fn offsets(&self) -> String {
        let [out, err] = Stream::BOTH.map(|stream| self.sink.lengths[stream].saturating_sub(self.starts[stream]));
        format!("cv_out={out} cv_err={err}")
    }

    fn lost(&self) -> Error {
        self.command_executor.shells.pool.lost(self.target)
    }

    pub(super) async fn ask(&self, control: &mut Control, order: &str) -> Result<(String, String)> {
        control.asked_at = Instant::now();
        control.order(&format!("cv_turn={} {}; {order}", marks::nonce(), self.offsets()));
        self.answer(control, order.len()).await
    }

    async fn answer(&self, control: &mut Control, bytes_sent: usize) -> Result<(String, String)> {
        let connection = control.channel.session.connection.clone();
        // `cv_follow` may wait five seconds for another shell's launch.
        let limit = connection.max_wait() + Duration::from_secs(5 + (bytes_sent / SLOWEST_UPLOAD) as u64);
        loop {
            match timeout(limit, control.channel.next()).await {
                Ok(Some(Frame::Mark(_, word, rest))) => return Ok((word, rest)),
                Ok(Some(_)) => {}
                Ok(None) => return Err(connection.lost(&self.target.server)),
                Err(_) => {
                    connection.abort();
                    return Err(self.lost());
                }
            }
        }
    }

    async fn run_to_end(
        &mut self,
        mut control: Box<Control>,
        answer: &str,
        if_gone: Error,
        sendings: &str,
    ) -> Result<()> {
        let ending = match answer {
            "following" => self.follow(&mut control, if_gone).await?,
            "unstarted" => CommandResult::default(),
            _ => CommandResult::unknown(if_gone),
        };
        let name = self.name();
        if self.finish(ending).await? {
            control.forget(&name, sendings);
        }
        self.command_executor.shells.give_back(self.target, control);
        Ok(())
    }

    async fn follow(&mut self, control: &mut Control, if_gone: Error) -> Result<CommandResult> {
        // A cancel must not stop a revert.
        let mut state = Following { cancel_sent: self.purpose == Purpose::Watchdog, ..Following::default() };
        // A server that was slow to answer will be slow to run even a short command.
        let slowness = control.asked_at.elapsed() * 2;
        let followed = self.command_executor.shells.followed.add_one();
        let began_at = Instant::now();
        let when_live = || {
            let others = followed.total() as u32 - 1;
            began_at + LIVE_AFTER + (slowness + LIVE_LATER_FOR_EACH_OTHER * others).min(LONGEST_BEFORE_LIVE)
        };
        let mut live_at = when_live();
        let max_wait = control.channel.session.connection.max_wait() + self.target.server.longest_silence();
        let mut may_have_changed = true;
        while state.sent != [true; 2] {
            if std::mem::take(&mut may_have_changed) && !state.cancel_sent && self.is_cancelled().await {
                state.cancel_sent = true;
                // A cancel must not wait for space on the disk.
                self.sink.may_drop = true;
                control.order_while_following("cv_cancel");
            }
            let is_waiting = !state.is_drained && !state.rest_asked;
            tokio::select! {
                biased;
                () = self.changes.raised() => may_have_changed = true,
                () = sleep_until(live_at), if !state.is_live => {
                    live_at = when_live();
                    if live_at > Instant::now() {
                        continue;
                    }
                    state.is_live = true;
                    if is_waiting {
                        control.order_while_following("cv_live");
                    }
                    self.record(vec![Event::Confirm]).await?;
                }
                () = sleep_until(state.ended_at.unwrap_or(live_at) + LINGER), if is_waiting && state.ended_at.is_some() => {
                    state.ending.warnings.push(msg!("warning-background"));
                    self.ask_for_rest(control, &mut state);
                }
                said = control.channel.next() => match said.ok_or_else(|| control.channel.session.connection.lost(&self.target.server))? {
                    Frame::Mark(stream, word, rest) => {
                        if let Some(report) = Report::parse(&word, &rest) {
                            self.take_report(control, &mut state, stream, report, &if_gone).await?;
                        }
                    }
                    Frame::Other(ChannelEvent::Data(stream, bytes)) => {
                        if let Some(position) = &mut state.positions[stream] {
                            self.sink.write(stream, *position, bytes.clone()).await?;
                            *position = position.saturating_add(bytes.len() as u64);
                        }
                    }
                    Frame::Other(_) => return Err(self.lost()),
                },
                // The command has ended, so silence means a stuck shell, and another can take over.
                () = sleep(max_wait), if !is_waiting => return Err(self.lost()),
            }
        }
        Ok(state.ending)
    }

    fn ask_for_rest(&self, control: &Control, state: &mut Following) {
        if !std::mem::replace(&mut state.rest_asked, true) {
            control.order_while_following(&format!("{}; cv_rest", self.offsets()));
        }
    }

    async fn take_report(
        &self,
        control: &Control,
        state: &mut Following,
        stream: Stream,
        report: Report,
        if_gone: &Error,
    ) -> Result<()> {
        match report {
            Report::Exited { exit, stop, age } => {
                state.ended_at = Some(Instant::now());
                (state.ending.exit, state.ending.stop, state.ending.age) = (exit, stop, age);
            }
            Report::Lost { was_killed } => {
                state.ended_at = Some(Instant::now());
                let is_runner = was_killed && !if_gone.is(Case::ServerRebooted);
                state.ending.exit =
                    Exit::Unknown(if is_runner { fail!("outcome_unknown-runner") } else { if_gone.clone() });
            }
            Report::Drained { is_inline } => {
                state.is_drained = true;
                if !is_inline {
                    self.ask_for_rest(control, state);
                }
            }
            Report::At(offset) => state.positions[stream] = Some(self.starts[stream] + offset),
            Report::Overflow { kept, excess } => {
                let gap_start = self.starts[stream] + kept;
                let gap = gap_start..gap_start + excess.saturating_sub(TAIL_BYTES);
                state.positions[stream] = Some(gap.end);
                if !gap.is_empty() {
                    self.sink.fence(stream, gap.start).await?;
                    state.ending.output[stream].gap = Some(gap);
                }
            }
            Report::Sent { is_whole, sudo_verdict } => {
                (state.sent[stream], state.positions[stream]) = (true, None);
                state.ending.output[stream].incomplete = !is_whole;
                state.ending.sudo_verdict = sudo_verdict;
            }
        }
        Ok(())
    }
}
