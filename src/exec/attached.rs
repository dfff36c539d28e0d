//! A command that lives only as long as its channel.

use std::collections::VecDeque;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::{Instant, sleep_until};

use super::control::Control;
use super::ending::{CommandResult, Exit, Stop};
use super::executor::Run;
use super::marks::Frame;
use super::prompts::Prompter;
use super::{Dialog, Sudo};
use crate::error::{Result, fail};
use crate::i18n::{Message, msg};
use crate::model::attempt::Launch;
use crate::model::state::Event;
use crate::model::stream::Stream;
use crate::output::TAIL_BYTES;
use crate::ssh::{ChannelEvent, ConnectionKind, Request};

/// After the command's end, a process that it left behind may hold the channel open.
const LINGER: Duration = Duration::from_secs(1);
const LONGEST_LINGER: Duration = Duration::from_secs(30);
pub(super) const NEVER: Duration = Duration::from_secs(100 * 365 * 86_400);

/// What a stream wrote past the limit.
#[derive(Default)]
pub(super) struct Overflow {
    count: u64,
    tail: VecDeque<u8>,
}

/// The shell that can stop the command, and its order to do so.
type Canceller = (Box<Control>, String);

impl Run<'_> {
    pub(super) async fn run_attached(
        &mut self,
        control: Box<Control>,
        sudo: Option<Sudo>,
        reason: Message,
    ) -> Result<()> {
        let pool = &self.command_executor.shells.pool;
        let dialog = Dialog::open(pool, self.target, ConnectionKind::Command, sudo.as_ref(), self.commands.pty).await?;
        if !self.record_launch(Launch::Attached(reason)).await? {
            return Ok(());
        }
        dialog.start(&self.script(&control, ""));
        let root = dialog.pid.map(|pid| pid.to_string()).unwrap_or_default();
        let order = format!("{}; cv_stop '' $$ '{root}'; cv_say stopped $?", self.identity(sudo.as_ref()));
        self.attend(dialog, Some((control, order))).await
    }

    pub(super) async fn run_plain(&mut self, reason: Message) -> Result<()> {
        let commands = self.commands;
        let uses_variables = commands.variables.keys().any(|name| commands.steps[self.step].command.contains(name));
        let needs_shell = [
            ("cwd", commands.cwd.is_some()),
            ("env", !commands.env.is_empty() || !commands.secret_env.is_empty() || uses_variables),
            ("sudo", commands.sudo.is_some()),
            ("login_shell", commands.login_shell == Some(true)),
        ];
        if let Some((argument, _)) = needs_shell.into_iter().find(|(_, is_used)| *is_used) {
            return Err(fail!("no_shell-argument", argument = argument, alias = &self.target.server.alias));
        }
        if let Some(prompt) = &self.target.server.prompt {
            return Box::pin(self.run_on_device(prompt, reason)).await;
        }
        self.command_executor.shells.pool.reach(self.target, ConnectionKind::Command).await?;
        if !self.record_launch(Launch::Attached(reason)).await? {
            return Ok(());
        }
        let request = Request::Command { line: commands.steps[self.step].command.clone(), terminal: commands.pty };
        match self.command_executor.shells.pool.session(self.target, ConnectionKind::Command, request).await {
            Ok(session) => self.attend(Dialog::plain(session), None).await,
            Err(error) => self.record(vec![Event::Withdraw]).await.and(Err(error)),
        }
    }

    /// An interactive command keeps its input open.
    fn feed(&self, dialog: &Dialog) -> Option<Prompter> {
        if let Some(responses) = &self.commands.responses {
            return Some(Prompter::start(self, dialog.session().outbox.clone(), responses));
        }
        let outbox = &dialog.session().outbox;
        let input = self.input().to_owned();
        // On a terminal, Ctrl-D ends the input only at the start of a line.
        let end = if input.is_empty() || input.ends_with('\n') { "\x04" } else { "\x04\x04" };
        outbox.send(input);
        if self.commands.pty {
            outbox.send(end)
        } else {
            outbox.end()
        }
        None
    }

    async fn attend(&mut self, mut dialog: Dialog, mut stopper: Option<Canceller>) -> Result<()> {
        // Nothing on the server keeps this output for later.
        self.sink.may_drop = true;
        let mut is_fed = stopper.is_none();
        let mut prompter = is_fed.then(|| self.feed(&dialog)).flatten();
        let mut overflows = <[Overflow; 2]>::default();
        let mut ending = CommandResult::unknown(fail!("outcome_unknown-attached"));
        let mut deadline = Instant::now() + self.timeout().unwrap_or(NEVER).min(NEVER);
        let mut exited_at = None;
        let mut is_open = true;
        let mut is_stopping = false;
        let mut signals = 0;
        let mut may_have_changed = true;
        while is_open || is_stopping {
            if std::mem::take(&mut may_have_changed)
                && ending.stop.is_none()
                && exited_at.is_none()
                && self.is_cancelled().await
            {
                (ending.stop, deadline) = (Some(Stop::Cancel), Instant::now());
            }
            let next_look = prompter.as_ref().and_then(|prompter| prompter.next_look).map(|(at, _)| sleep_until(at));
            tokio::select! {
                Some(()) = OptionFuture::from(next_look) => prompter.iter_mut().for_each(Prompter::look),
                () = self.changes.raised() => may_have_changed = true,
                heard = dialog.hear(), if is_open => {
                    match heard {
                        Some(ChannelEvent::Data(stream, bytes)) => {
                            if let Some(prompter) = &mut prompter {
                                prompter.hear(&bytes);
                            }
                            self.keep(stream, &bytes, &mut overflows[stream]).await?
                        }
                        Some(ChannelEvent::Exit(code)) => (ending.exit, exited_at) = (Exit::Code(code), Some(Instant::now())),
                        Some(ChannelEvent::Signal(name)) => (ending.exit, exited_at) = (Exit::Signal(name), Some(Instant::now())),
                        Some(ChannelEvent::Eof) => {}
                        Some(ChannelEvent::Refused) => {
                            let refused = fail!("no_shell-refused", alias = &self.target.server.alias);
                            return self.record(vec![Event::Withdraw]).await.and(Err(refused));
                        }
                        None => is_open = false,
                    }
                    if !std::mem::replace(&mut is_fed, true) {
                        prompter = self.feed(&dialog);
                    }
                    prompter.take_if(|_| exited_at.is_some() || ending.stop.is_some());
                    deadline = exited_at.map_or(deadline, |at| (Instant::now() + LINGER).min(at + LONGEST_LINGER));
                }
                said = async { stopper.as_mut()?.0.channel.next().await }, if is_stopping => match said {
                    Some(Frame::Mark(_, _, found)) => (is_stopping, ending.stop) = (false, ending.stop.filter(|_| found == "0")),
                    Some(Frame::Other(_)) => {}
                    None => return self.finish(CommandResult::unknown(fail!("outcome_unknown-unstoppable"))).await.map(drop),
                },
                () = sleep_until(deadline), if is_open => {
                    if exited_at.is_some() {
                        ending.warnings.push(msg!("warning-background"));
                        is_open = false;
                        continue;
                    }
                    ending.stop.get_or_insert(Stop::Timeout);
                    deadline = Instant::now() + if stopper.is_some() { NEVER } else { self.setup.config.queue.kill_after + LINGER };
                    match &stopper {
                        Some((control, order)) => {
                            control.order(order);
                            is_stopping = true;
                        }
                        None if signals < 2 => dialog.session().signal(signals == 1),
                        None => (ending.exit, is_open) = (Exit::Unknown(fail!("outcome_unknown-unstoppable")), false),
                    }
                    signals += 1;
                }
            }
        }
        let is_cut = exited_at.is_none() || dialog.session().connection.is_closed();
        if let Some((control, _)) = stopper {
            self.command_executor.shells.give_back(self.target, control);
        }
        self.finish_attached(ending, overflows, is_cut).await
    }

    pub(super) async fn finish_attached(
        &mut self,
        mut ending: CommandResult,
        overflows: [Overflow; 2],
        is_cut: bool,
    ) -> Result<()> {
        for (stream, overflow) in Stream::BOTH.into_iter().zip(overflows) {
            let gap =
                self.sink.lengths[stream]..self.sink.lengths[stream] + overflow.count - overflow.tail.len() as u64;
            if !gap.is_empty() {
                self.sink.fence(stream, gap.start).await?;
            }
            self.sink.write(stream, gap.end, Vec::from(overflow.tail).into()).await?;
            ending.output[stream].gap = Some(gap).filter(|gap| !gap.is_empty());
            ending.output[stream].incomplete = is_cut;
        }
        self.finish(ending).await.map(drop)
    }

    pub(super) async fn keep(&mut self, stream: Stream, bytes: &[u8], overflow: &mut Overflow) -> Result<()> {
        let (kept, excess) = bytes.split_at(self.output_quota.min(bytes.len() as u64) as usize);
        self.output_quota -= kept.len() as u64;
        overflow.count += excess.len() as u64;
        overflow.tail.extend(excess);
        overflow.tail.drain(..overflow.tail.len().saturating_sub(TAIL_BYTES as usize));
        self.sink.write(stream, self.sink.lengths[stream], kept.to_vec().into()).await
    }
}
