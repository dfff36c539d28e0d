//! Shells that stay open between commands. They live in memory, and end with their connection or the daemon.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::marks::{self, Frame, MarkedSession};
use super::{Dialog, script};
use crate::error::{Result, fail};
use crate::masks::{self, Masks};
use crate::model::server::ShellChoice;
use crate::model::spec::Commands;
use crate::policy::Permit;
use crate::shell::{quote_on_one_line, with_prelude_if_needed};
use crate::ssh::{ChannelEvent, ConnectionKind, Pool, Target};
use crate::sync::Lock;

const IDLE: Duration = Duration::from_secs(30 * 60);
/// No command has this number.
const NEVER: u64 = u64::MAX;
const MOST_OPEN: usize = 100;
/// Interactive, so that an interrupt or a syntax error ends the command and not the shell; and at the head of its own
/// process group, so that an interrupt reaches nothing else. Marks have a descriptor that scripts seldom take, and that
/// `exec >log` leaves alone. Without `command` before `eval`, dash drops the input that follows an error.
const START: &str = "exec 2>&1; unset ENV PROMPT_COMMAND; set -- \"$cv_shell\" -i; export cv_eval=command cv_marks=7; \
    case $cv_shell in *zsh) cv_eval=;; *bash) cv_marks=187; set -- \"$cv_shell\" --norc --noediting +H +o history -i;; esac; \
    kill -s 0 -- -$$ 2>/dev/null || ! command -v setsid >/dev/null || exec setsid \"$@\"; exec \"$@\"";
/// A shell goes on with the rest of a command when the program that was interrupted has dealt with the signal, so it
/// interrupts itself. Bash ignores that from a trap on INT, and dash dies of it from any other.
const ON_INTERRUPT: &str = "case ${BASH_VERSION-} in '') trap : USR1; trap 'trap - INT; kill -s INT $$' INT;; \
    *) trap 'kill -s INT $$' USR1;; esac";

#[derive(Default)]
pub struct Sessions(Mutex<BTreeMap<String, Arc<ShellSession>>>);

pub struct ShellSession {
    pub alias: String,
    pub opened: Instant,
    pub default_timeout: Option<Duration>,
    pub state: watch::Sender<State>,
    orders: mpsc::UnboundedSender<Instruction>,
}

pub struct State {
    /// The end of what has come since it was last collected.
    pub output: Vec<u8>,
    pub is_cut: bool,
    pub is_masked: bool,
    pub commands: u64,
    pub active_at: Instant,
    pub phase: Phase,
    pub is_closed: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Idle,
    Running,
    /// Until its caller collects it.
    Ended(CommandEnd),
}

#[derive(Clone, Copy, PartialEq)]
pub enum CommandEnd {
    Exited(u32),
    TimedOut(Duration),
    Lost,
}

enum Instruction {
    Run(String, Option<Duration>),
    Close,
}

pub struct Settings {
    pub surroundings: Commands,
    pub default_timeout: Option<Duration>,
    pub kill_after: Duration,
    pub kept_bytes: usize,
}

struct SessionDriver {
    session: Arc<ShellSession>,
    pool: Arc<Pool>,
    target: Target,
    settings: Settings,
    channel: MarkedSession,
    nonce: String,
    pid: u32,
    own_masks: Masks,
}

impl Sessions {
    pub fn all(&self) -> Vec<(String, Arc<ShellSession>)> {
        let mut all = self.0.locked();
        all.retain(|_, session| !session.state.borrow().is_closed || session.state.borrow().active_at.elapsed() < IDLE);
        all.iter().map(|(id, session)| (id.clone(), session.clone())).collect()
    }

    pub async fn close(&self, id: &str) {
        let Some(session) = self.0.locked().remove(id) else { return };
        drop(session.orders.send(Instruction::Close));
        session.orders.closed().await;
    }

    pub async fn open(
        &self,
        id: String,
        pool: Arc<Pool>,
        target: Target,
        settings: Settings,
        _: &Permit,
    ) -> Result<()> {
        if self.all().iter().filter(|(_, session)| !session.state.borrow().is_closed).count() >= MOST_OPEN {
            return Err(fail!("too_large-sessions", limit = MOST_OPEN));
        }
        let server = target.server.clone();
        let dialog = Dialog::open(&pool, &target, ConnectionKind::Command, None, false).await?;
        let pid = dialog.pid;
        let (channel, nonce) = dialog.into_marked();
        let pid = pid.filter(|pid| *pid > 1).ok_or_else(|| fail!("no_shell-refused", alias = &server.alias))?;
        let shell = match &server.shell {
            ShellChoice::Program(program) => quote_on_one_line(program),
            _ => "$(command -v bash || echo sh)".into(),
        };
        let enter = script::enter(settings.surroundings.cwd.as_deref());
        let exports = script::exports(&settings.surroundings.env, &server);
        let line = format!("cv_shell={shell};{enter} export PS1= PS2={exports}; {START}\n");
        channel.session.outbox.send(with_prelude_if_needed(line));
        let (orders, queue) = mpsc::unbounded_channel();
        let active_at = Instant::now();
        let (output, is_cut, is_masked, commands, is_closed) = Default::default();
        let state = State { output, is_cut, is_masked, commands, active_at, phase: Phase::Idle, is_closed };
        let alias = server.alias.clone();
        let default_timeout = settings.default_timeout;
        let session = Arc::new(ShellSession {
            alias,
            opened: active_at,
            default_timeout,
            state: watch::Sender::new(state),
            orders,
        });
        let own_masks = Masks::of_login(&server);
        let mut driver =
            SessionDriver { session: session.clone(), pool, target, settings, channel, nonce, pid, own_masks };
        driver.channel.session.outbox.send("eval \"exec $cv_marks>&1\"");
        driver.ask_status(0);
        let greeted = timeout(server.connect_timeout, driver.until_status(0)).await;
        let mut said = Vec::new();
        session.state.send_modify(|state| said = std::mem::take(&mut state.output));
        match greeted.map_err(|_| fail!("no_shell-silent", alias = &server.alias, limit = server.connect_timeout))? {
            Ok(_) => {}
            Err(Some(code)) if code == script::BAD_CWD.1 => {
                return Err(fail!("bad_cwd", path = driver.settings.surroundings.cwd.unwrap_or_default()));
            }
            Err(_) => {
                return Err(fail!("no_shell", alias = &server.alias, answer = String::from_utf8_lossy(&said).trim()));
            }
        }
        self.0.locked().insert(id, session);
        tokio::spawn(driver.serve(queue));
        Ok(())
    }
}

impl ShellSession {
    /// False while an earlier command runs, or has not been collected.
    pub fn run(&self, command: String, limit: Option<Duration>, _: &Permit) -> bool {
        self.state.send_if_modified(|state| {
            let is_free = state.phase == Phase::Idle && self.orders.send(Instruction::Run(command, limit)).is_ok();
            is_free.then(|| (state.phase, state.commands) = (Phase::Running, state.commands + 1)).is_some()
        })
    }
}

impl SessionDriver {
    /// On a line of its own, since a syntax error or an interrupt drops the rest of a line.
    fn ask_status(&self, number: u64) {
        let mark = marks::echo(&self.nonce, &format!("{number} $?"));
        self.channel.session.outbox.send(format!("\n{{ {mark} >&$cv_marks; }} 2>/dev/null\n"));
    }

    /// The shell's own exit code is the error, if it ends first. It loses no output when cancelled.
    async fn until_status(&mut self, number: u64) -> Result<u32, Option<u32>> {
        loop {
            match self.channel.next().await.ok_or(None)? {
                Frame::Mark(_, word, status) if word == number.to_string() => return status.parse().map_err(|_| None),
                Frame::Other(ChannelEvent::Data(_, bytes)) => self.keep(&bytes),
                Frame::Other(ChannelEvent::Exit(code)) => return Err(Some(code)),
                Frame::Other(ChannelEvent::Signal(_)) => return Err(None),
                _ => {}
            }
        }
    }

    fn keep(&self, bytes: &[u8]) {
        self.session.state.send_if_modified(|State { output, is_cut, is_masked, .. }| {
            output.extend_from_slice(bytes);
            *is_masked |= masks::current().hide_bytes(output) | self.own_masks.hide_bytes(output);
            *is_cut |= output.drain(..output.len().saturating_sub(self.settings.kept_bytes)).len() > 0;
            false
        });
    }

    /// Runs beside the reading of the shell's output, which would otherwise stall the connection.
    fn signal(&self, script: String) -> tokio::task::JoinHandle<Option<()>> {
        let pool = self.pool.clone();
        let target = self.target.clone();
        tokio::spawn(async move {
            Dialog::open(&pool, &target, ConnectionKind::Command, None, false)
                .await
                .ok()?
                .ask(&script, "", 0)
                .await
                .map(drop)
        })
    }

    /// Interrupts the command, then kills its programs, and at last the shell. False when the shell is gone.
    async fn interrupt(&mut self, number: u64, name: &str) -> bool {
        let interrupt = format!("kill -s USR1 {0}; kill -s INT -- -{0}", self.pid);
        let kill = format!("{interrupt}; kill -s KILL $(grep -l {name} /proc/[0-9]*/environ | cut -d/ -f3)");
        for script in [interrupt, kill] {
            let signal = self.signal(script);
            let max_wait = self.settings.kill_after + self.channel.session.connection.max_wait();
            let answered = async {
                // The output must be read meanwhile, and no signal may be left on its way to the next command.
                tokio::select! {
                    ended = self.until_status(NEVER) => return ended,
                    _ = signal => {}
                }
                // An interrupt makes some shells drop the input that they have read ahead.
                self.ask_status(number);
                self.until_status(number).await
            };
            if let Ok(answer) = timeout(max_wait, answered).await {
                return answer.is_ok();
            }
        }
        drop(timeout(self.target.server.connect_timeout, self.signal(format!("kill -s KILL -- -{}", self.pid))).await);
        false
    }

    /// Also says whether the shell is still there.
    async fn run(
        &mut self,
        command: &str,
        limit: Option<Duration>,
        queue: &mut mpsc::UnboundedReceiver<Instruction>,
    ) -> (CommandEnd, bool) {
        let number = self.session.state.borrow().commands;
        let name = format!("CONVOI_SHELL={}/{number}/", self.pid);
        let text = crate::shell::quote(&format!(" {command}"));
        self.channel.session.outbox.send(format!("export {name}; {ON_INTERRUPT}; $cv_eval eval {text} </dev/null"));
        self.ask_status(number);
        let deadline = Instant::now() + limit.unwrap_or_default();
        tokio::select! {
            status = self.until_status(number) => match status {
                Ok(code) => (CommandEnd::Exited(code), true),
                Err(code) => (code.map_or(CommandEnd::Lost, CommandEnd::Exited), false),
            },
            () = sleep_until(deadline), if limit.is_some() => {
                (CommandEnd::TimedOut(limit.unwrap_or_default()), self.interrupt(number, &name).await)
            }
            _ = queue.recv() => {
                self.interrupt(number, &name).await;
                (CommandEnd::Lost, false)
            }
        }
    }

    async fn serve(mut self, mut queue: mpsc::UnboundedReceiver<Instruction>) {
        let mut is_open = true;
        while is_open {
            let (command, limit) = tokio::select! {
                Some(order) = queue.recv() => if let Instruction::Run(command, limit) = order { (command, limit) } else { break },
                _ = timeout(IDLE, self.until_status(NEVER)) => break,
            };
            let finish;
            (finish, is_open) = self.run(&command, limit, &mut queue).await;
            self.session.state.send_modify(|state| {
                (state.phase, state.active_at, state.is_closed) = (Phase::Ended(finish), Instant::now(), !is_open)
            });
        }
        self.channel.session.outbox.end();
        self.session.state.send_modify(|state| {
            state.is_closed = true;
            state.phase = if state.phase == Phase::Running { Phase::Ended(CommandEnd::Lost) } else { state.phase };
            queue.close();
        });
    }
}
