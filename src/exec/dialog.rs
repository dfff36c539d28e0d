//! A script that runs on a channel of its own, perhaps under sudo or on a terminal.

use std::time::Duration;

use tokio::time::timeout;

use super::Sudo;
use super::marks::{self, Frame, LAST_MARK, MarkedSession};
use crate::error::{Result, fail};
use crate::model::server::{Escalation, Server};
use crate::shell::{quote_on_one_line, with_prelude_if_needed};
use crate::ssh::{ChannelEvent, ConnectionKind, Pool, Request, Session, Target};

/// The least of the codes that shells give to a death by a signal.
const KILLED: u32 = 128;
const PREAMBLE_BYTES: usize = 4096;
/// PAM delays its answer to a wrong password.
const SUDO_PATIENCE: Duration = Duration::from_secs(30);
/// While the script is read, the terminal must take a line of any length as it comes.
const TERMINAL_RAW: &str = "stty -icanon -echo -isig -ixon -iexten -icrnl; ";
const TERMINAL_COOKED: &str = "stty icanon isig icrnl susp undef; ";
/// When a terminal's first process ends, the foreground gets a HUP. So the script runs as a job of that shell, and
/// what it leaves in the background lives on. The shell's notice tells a signal from `exit 143`, as in `run.sh`.
const AS_A_JOB: [&str; 2] = [
    r#"trap : TERM; cv_notice=$(mktemp 2>/dev/null) || cv_notice=/dev/null; exec 3>&2 4>"$cv_notice" 5<"$cv_notice"; [ -c "$cv_notice" ] || rm -f "$cv_notice"; { (exec 2>&3 3>&- 4>&- 5>&-; "#,
    r#"); cv_code=$?; } 2>&4; trap - TERM; [ $cv_code -le 128 ] || ! read -r _ <&5 || kill -s "$(kill -l $cv_code)" $$; exit $cv_code"#,
];

pub struct ScriptOutput {
    pub code: u32,
    /// stdout, then stderr.
    pub streams: [Vec<u8>; 2],
    pub is_cut: bool,
}

pub struct Dialog {
    channel: MarkedSession,
    nonce: String,
    terminal: bool,
    /// Whether each stream has passed what the login and sudo print.
    started: [bool; 2],
    pub pid: Option<u32>,
}

/// Has no quote, backslash or `!` of a kind that tcsh and fish would read their own way.
fn bootstrap(nonce: &str, terminal: bool) -> String {
    let prepare = if terminal { TERMINAL_RAW } else { "" };
    format!("{prepare}{}; IFS= read -r s; eval \"$s\"", marks::echo(nonce, "ready $$"))
}

/// `-m` is for `AS_A_JOB`, and bash honours it only at its start.
fn shell(terminal: bool) -> &'static str {
    if terminal { "sh -mc" } else { "sh -c" }
}

impl Dialog {
    /// Stops just short of the script: nothing has run when this fails.
    pub async fn open(
        pool: &Pool,
        target: &Target,
        kind: ConnectionKind,
        sudo: Option<&Sudo>,
        terminal: bool,
    ) -> Result<Self> {
        let nonce = marks::nonce();
        let request =
            Request::Command { line: format!("{} '{}'", shell(terminal), bootstrap(&nonce, terminal)), terminal };
        let channel = MarkedSession::new(pool.session(target, kind, request).await?, &nonce);
        let mut dialog = Self { channel, nonce, terminal, started: [false; 2], pid: None };
        dialog.pid = dialog.until_ready(&target.server, None).await?.parse().ok();
        if let Some(sudo) = sudo {
            let prompt = quote_on_one_line(&format!("{}ask\n", marks::prefix(&dialog.nonce)));
            let user = quote_on_one_line(&sudo.user);
            let inner = quote_on_one_line(&bootstrap(&dialog.nonce, terminal));
            let line = format!("exec {} -S -p {prompt} -u {user} -- {} {inner}\n", sudo.program(), shell(terminal));
            dialog.session().outbox.send(with_prelude_if_needed(line));
            dialog.until_ready(&target.server, Some(sudo)).await?;
        }
        Ok(dialog)
    }

    /// For a session that is the command itself.
    pub fn plain(session: Session) -> Self {
        let channel = MarkedSession::unmarked(session);
        Self { channel, nonce: String::new(), terminal: false, started: [true; 2], pid: None }
    }

    pub fn session(&self) -> &Session {
        &self.channel.session
    }

    async fn until_ready(&mut self, server: &Server, sudo: Option<&Sudo>) -> Result<String> {
        let limit = server.connect_timeout + if sudo.is_some() { SUDO_PATIENCE } else { Duration::ZERO };
        let mut preamble = Vec::new();
        let mut asked = false;
        loop {
            let said = timeout(limit, self.channel.next()).await;
            let mut said = said.map_err(|_| fail!("no_shell-silent", alias = &server.alias, limit = limit))?;
            // On a terminal, su and doas ask in their own words.
            if let Some(Frame::Other(ChannelEvent::Data(stream, bytes))) = &said
                && self.terminal
                && sudo.is_some_and(|sudo| sudo.escalation != Escalation::Sudo)
                && bytes.ends_with(b"assword: ")
            {
                said = Some(Frame::Mark(*stream, "ask".into(), String::new()));
            }
            match said {
                Some(Frame::Mark(_, word, rest)) if word == "ready" => return Ok(rest),
                Some(Frame::Mark(..)) => match sudo.and_then(|sudo| sudo.password.as_ref()) {
                    Some(password) if !std::mem::replace(&mut asked, true) => {
                        self.session().outbox.send(format!("{password}\n"))
                    }
                    _ => return Err(Sudo::refusal(if asked { "wrong" } else { "missing" }, server, "")),
                },
                Some(Frame::Other(ChannelEvent::Data(_, bytes))) if preamble.len() < PREAMBLE_BYTES => {
                    preamble.extend(bytes)
                }
                Some(Frame::Other(ChannelEvent::Refused)) => {
                    return Err(fail!("no_shell-refused", alias = &server.alias));
                }
                Some(Frame::Other(_)) => {}
                None if self.session().connection.is_closed() => {
                    return Err(self.session().connection.lost(server));
                }
                None => {
                    let said = String::from_utf8_lossy(&preamble);
                    return Err(match sudo {
                        _ if said.contains("Password change required") => {
                            fail!("auth_failed-password_expired", alias = &server.alias)
                        }
                        Some(_) => Sudo::refusal(if said.contains("tty") { "tty" } else { "" }, server, &said),
                        None if said.contains("sftp connections only") => fail!("sftp_only", alias = &server.alias),
                        None => fail!("no_shell", alias = &server.alias, answer = said.trim()),
                    });
                }
            }
        }
    }

    /// `script` is one line. Input may follow at once, except on a terminal.
    pub fn start(&self, script: &str) {
        let go = marks::echo(&self.nonce, LAST_MARK);
        let [before, after] = AS_A_JOB;
        self.session().outbox.send(if self.terminal {
            format!("{TERMINAL_COOKED}{go}; {before}{script}{after}\n")
        } else {
            format!("{go}; {go} >&2; {script}\n")
        });
    }

    /// What the script does. Its start is heard as empty data on stdout.
    pub async fn hear(&mut self) -> Option<ChannelEvent> {
        loop {
            match self.channel.next().await? {
                Frame::Mark(stream, ..) => {
                    self.started[stream] = true;
                    return Some(ChannelEvent::Data(stream, bytes::Bytes::new()));
                }
                Frame::Other(ChannelEvent::Data(stream, _)) if !self.started[stream] => {}
                Frame::Other(heard) => return Some(heard),
            }
        }
    }

    /// For a script that goes on printing marks, under the nonce that comes with the channel.
    pub(super) fn into_marked(self) -> (MarkedSession, String) {
        (self.channel, self.nonce)
    }

    /// Runs a short script of Convoi's own, and keeps about `limit` bytes of each stream.
    pub async fn ask(mut self, script: &str, input: &str, limit: usize) -> Option<ScriptOutput> {
        self.start(script);
        self.session().outbox.send(input.to_owned());
        self.session().outbox.end();
        let mut streams = <[Vec<u8>; 2]>::default();
        let mut code = None;
        let mut is_cut = false;
        while let Some(heard) = self.hear().await {
            match heard {
                ChannelEvent::Data(stream, bytes) if streams[stream].len() < limit => streams[stream].extend(bytes),
                ChannelEvent::Data(_, bytes) => is_cut |= !bytes.is_empty(),
                ChannelEvent::Exit(status) => code = Some(status),
                ChannelEvent::Signal(_) => code = Some(KILLED),
                _ => {}
            }
        }
        code.map(|code| ScriptOutput { code, streams, is_cut })
    }
}
