//! Control shells: one `sh` on a channel, kept open so that a command costs one round trip.
//!
//! Where the server has perl, the supervisor stands in front of that shell, and orders are framed for it.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use super::marks::{self, Frame, MarkedSession};
use super::script::without_comments;
use crate::error::{Case, Result, fail};
use crate::i18n::{Message, msg};
use crate::model::attempt::RunnerFolder;
use crate::model::server::ShellChoice;
use crate::shell::quote;
use crate::ssh::{ChannelEvent, ConnectionKind, KEEP_IN_A_CROWD, Pool, Request, Target};
use crate::store::Store;
use crate::sync::{Gauge, Lock};

const LIBRARY: [&str; 4] =
    [include_str!("sh/control.sh"), include_str!("sh/claim.sh"), include_str!("sh/run.sh"), include_str!("sh/stop.sh")];
const SUPERVISOR: [&str; 2] = [include_str!("perl/runner.pl"), include_str!("perl/supervisor.pl")];
const KEEP_LAST: Duration = Duration::from_secs(300);
const KEEP_EXTRA: Duration = Duration::from_secs(2);
const REMEMBER_NO_SHELL: Duration = Duration::from_secs(60);
const SWEEP_EVERY: Duration = Duration::from_secs(3600);
const NOISE_BYTES: usize = 2048;

pub struct Control {
    pub channel: MarkedSession,
    /// Or why the server cannot hold a command's folder.
    pub place: Result<RunnerFolder, Message>,
    pub shell: String,
    pub asked_at: Instant,
    pub has_supervisor: bool,
    nonce: String,
}

pub enum ShellAccess {
    Shell(Box<Control>),
    /// No POSIX shell answers, for this reason.
    Plain(Message),
}

#[derive(Default)]
struct ServerShells {
    idle: Vec<(Instant, Box<Control>)>,
    plain: Option<(Instant, Message)>,
    swept: Option<Instant>,
    has_broken_perl: bool,
}

pub struct Shells {
    pub pool: Arc<Pool>,
    /// How many commands are being followed.
    pub followed: Gauge,
    store: Arc<dyn Store>,
    sites: Arc<Mutex<HashMap<Target, ServerShells>>>,
}

fn library() -> &'static str {
    static TEXT: LazyLock<String> = LazyLock::new(|| LIBRARY.map(without_comments).concat());
    &TEXT
}

/// Plain enough for every login shell. Perl is not the session's own process, which some servers kill as they close.
fn login_line(nonce: &str, may_use_perl: bool) -> String {
    let start_shell = format!("{}; exec sh", marks::echo(nonce, "ready"));
    if !may_use_perl {
        return format!("sh -c '{start_shell}'");
    }
    let start_perl = format!("{}; PERL_BADLANG=0 perl - $$; exit", marks::echo(nonce, "ready perl"));
    format!("sh -c 'if command -v perl >/dev/null; then {start_perl}; fi; {start_shell}'")
}

/// Perl reads ahead in its program, so nothing may follow until it has answered.
fn supervisor(nonce: &str, must_sweep: bool) -> String {
    // Loading `strict` would cost the server as much as a further process. CI checks the text with it.
    static TEXT: LazyLock<String> =
        LazyLock::new(|| SUPERVISOR.map(without_comments).concat().replace("use strict;\n", ""));
    let must_sweep = u8::from(must_sweep);
    format!("push @ARGV, '{nonce}', {must_sweep}, <<'{nonce}';\n{}{nonce}\n{}__END__\n", library(), *TEXT)
}

/// So that a text cut short by a lost connection does nothing.
pub fn in_braces(text: &str) -> String {
    format!("{{ {text}\n}}\n")
}

impl Control {
    pub fn tell_supervisor(&self, kind: &str, text: &str) {
        self.channel.session.outbox.send(format!("{kind}\n{text}\n\x1e{}\n", self.nonce));
    }

    fn order_of_kind(&self, kind: &str, text: &str) {
        if self.has_supervisor {
            self.tell_supervisor(kind, &in_braces(text));
        } else {
            self.channel.session.outbox.send(in_braces(text));
        }
    }

    pub fn order(&self, text: &str) {
        self.order_of_kind("shell", text);
    }

    /// About the command that is being followed. It is void if that has been reported on meanwhile.
    pub fn order_while_following(&self, text: &str) {
        self.order_of_kind("follow", text);
    }

    /// Removes the command that was followed. `sendings` says whether its launch went `once`, or was `resent`.
    pub fn forget(&self, name: &str, sendings: &str) {
        self.order_of_kind("forget", &format!("cv_forget {name} {sendings}"));
    }

    fn is_alive(&mut self) -> bool {
        let connection = &self.channel.session.connection;
        !connection.is_closed() && !connection.is_retired() && self.channel.next().now_or_never().is_none()
    }
}

impl Shells {
    pub fn new(pool: Arc<Pool>, store: Arc<dyn Store>) -> Self {
        Self { pool, store, sites: Arc::default(), followed: Gauge::default() }
    }

    fn on_server<T>(&self, target: &Target, visit: impl FnOnce(&mut ServerShells) -> T) -> T {
        visit(self.sites.locked().entry(target.clone()).or_default())
    }

    pub async fn take(&self, target: &Target) -> Result<ShellAccess> {
        if target.server.shell == ShellChoice::None {
            return Ok(ShellAccess::Plain(msg!("attached-configured")));
        }
        while let Some((_, mut control)) = self.on_server(target, |on_server| on_server.idle.pop()) {
            if control.is_alive() {
                return Ok(ShellAccess::Shell(control));
            }
        }
        let remembered = self
            .on_server(target, |on_server| on_server.plain.clone().filter(|(at, _)| at.elapsed() < REMEMBER_NO_SHELL));
        if let Some((_, reason)) = remembered {
            return Ok(ShellAccess::Plain(reason));
        }
        let mut opened = self.open(target).await;
        for _ in 0..2 {
            if opened.as_ref().is_err_and(|error| error.is(Case::ConnectionLost)) {
                opened = self.open(target).await;
            }
        }
        opened
    }

    pub async fn log_in_afresh(&self, target: &Target) -> Result<()> {
        self.pool.log_in_afresh(target).await?;
        for (known, shells) in self.sites.locked().iter_mut() {
            if known.server.alias == target.server.alias {
                shells.idle.clear();
                shells.plain = None;
            }
        }
        Ok(())
    }

    pub fn give_back(&self, target: &Target, control: Box<Control>) {
        // A server that had no space may have some next time.
        if control.place.is_err() || control.channel.session.connection.is_retired() {
            return;
        }
        let since = Instant::now();
        let is_crowded = control.channel.session.connection.is_one_too_many();
        self.on_server(target, |on_server| on_server.idle.push((since, control)));
        let sites = self.sites.clone();
        let target = target.clone();
        tokio::spawn(async move {
            for (wait, spared) in [if is_crowded { (KEEP_IN_A_CROWD, 0) } else { (KEEP_EXTRA, 1) }, (KEEP_LAST, 0)] {
                sleep(wait).await;
                let mut sites = sites.locked();
                let idle = &mut sites.get_mut(&target)?.idle;
                let position = idle.iter().position(|(other, _)| *other == since)?;
                if idle.len() > spared {
                    idle.remove(position);
                }
            }
            Some(())
        });
    }

    async fn open(&self, target: &Target) -> Result<ShellAccess> {
        let nonce = marks::nonce();
        let server = &target.server;
        let line = login_line(&nonce, !self.on_server(target, |on_server| on_server.has_broken_perl));
        let mut channel = MarkedSession::new(
            self.pool.session(target, ConnectionKind::Command, Request::command(line)).await?,
            &nonce,
        );
        let limit = server.connect_timeout + channel.session.connection.max_wait();
        let mut noise = Vec::new();
        let mut shell = String::new();
        let mut greeted = false;
        let mut has_supervisor = false;
        let mut leftovers = Vec::new();
        let place = loop {
            let Ok(said) = timeout(limit, channel.next()).await else {
                channel.session.connection.abort();
                return Err(if greeted {
                    fail!("unreachable-lost", address = server.address())
                } else {
                    fail!("no_shell-silent", alias = &server.alias, limit = limit)
                });
            };
            match said {
                Some(Frame::Mark(_, word, rest)) => match word.as_str() {
                    // Nothing is sent until `sh` has answered.
                    "ready" => {
                        (greeted, has_supervisor) = (true, rest == "perl");
                        channel.session.outbox.send(self.introduction(target, &nonce, has_supervisor));
                    }
                    "shell" => shell = rest,
                    "left" => leftovers.extend(self.to_be_swept(&rest).await),
                    "place" => {
                        let (folder, boot) = rest.split_once(' ').unwrap_or((&rest, ""));
                        break Ok(RunnerFolder { folder: folder.to_owned(), boot: boot.to_owned() });
                    }
                    _ => break Err(msg!("attached-unfit", cause = rest)),
                },
                Some(Frame::Other(ChannelEvent::Data(_, bytes))) if noise.len() < NOISE_BYTES => noise.extend(bytes),
                Some(Frame::Other(ChannelEvent::Refused)) => {
                    return Err(fail!("no_shell-refused", alias = &server.alias));
                }
                Some(Frame::Other(ChannelEvent::Exit(_) | ChannelEvent::Signal(_))) if has_supervisor => {
                    self.on_server(target, |on_server| (on_server.has_broken_perl, on_server.swept) = (true, None));
                }
                Some(Frame::Other(_)) => {}
                None if greeted || channel.session.connection.is_closed() => {
                    return Err(channel.session.connection.lost(server));
                }
                None => return self.without_shell(target, String::from_utf8_lossy(&noise).trim()),
            }
        };
        let control = Control { channel, place, shell, asked_at: Instant::now(), has_supervisor, nonce };
        for name in leftovers {
            control.order(&format!("cv_forget {} resent", quote(&name)));
        }
        Ok(ShellAccess::Shell(Box::new(control)))
    }

    fn introduction(&self, target: &Target, nonce: &str, is_for_perl: bool) -> String {
        let must_sweep = self.on_server(target, |on_server| {
            let is_due = on_server.swept.is_none_or(|at| at.elapsed() > SWEEP_EVERY);
            on_server.swept = if is_due { Some(Instant::now()) } else { on_server.swept };
            is_due
        });
        if is_for_perl {
            return supervisor(nonce, must_sweep);
        }
        let first = if must_sweep { "cv_list" } else { "true" };
        format!("{}{{ cv_nonce={nonce}; cv_hello {first}; }}\n", library())
    }

    /// A folder that no job here knows may be another controller's, so it goes only when old.
    async fn to_be_swept(&self, listed: &str) -> Option<String> {
        let (name, age) = listed.split_once(' ').unwrap_or((listed, ""));
        let id = Uuid::parse_str(name.split('.').next()?).ok().filter(|_| !name.contains('/'))?;
        let known = self.store.if_kept(id).await.ok()?;
        known.map_or(age == "old", |job| job.status().has_ended()).then(|| name.to_owned())
    }

    fn without_shell(&self, target: &Target, answer: &str) -> Result<ShellAccess> {
        if answer.contains("sftp connections only") {
            return Err(fail!("sftp_only", alias = &target.server.alias));
        }
        let reason = msg!("attached-no_shell", answer = answer);
        self.on_server(target, |on_server| on_server.plain = Some((Instant::now(), reason.clone())));
        Ok(ShellAccess::Plain(reason))
    }

    /// Whether a POSIX shell answers.
    pub async fn has_shell(&self, target: &Target) -> Result<bool> {
        let ShellAccess::Shell(control) = self.take(target).await? else { return Ok(false) };
        self.give_back(target, control);
        Ok(true)
    }

    /// For `convoi check`: why commands would not be durable, if they would not.
    pub async fn examine(&self, target: &Target) -> Result<Option<Message>> {
        Ok(match self.take(target).await? {
            ShellAccess::Shell(control) => control.place.err(),
            ShellAccess::Plain(reason) => Some(reason),
        })
    }
}
