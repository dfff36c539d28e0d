//! What a server can tell of itself. A fact is a command, word by word, and a parser of its output.

pub mod fail2ban;
pub mod network;
pub mod nginx;
pub mod resources;
pub mod services;

use std::time::Duration;

use crate::error::{Result, fail};
use crate::exec::{Dialog, ScriptOutput, Sudo, exports};
use crate::i18n::{Value, shorten};
use crate::masks::Masks;
use crate::output::text::decode;
use crate::shell::{quote_on_one_line, with_prelude_if_needed, word};
use crate::ssh::{ConnectionKind, Pool, Target};

const LARGEST_ANSWER: usize = 8 << 20;
const MISSING: &str = "convoi:missing";
const STOPPED: &str = "convoi:stopped";

#[derive(Default)]
pub struct Probe {
    pub words: Vec<String>,
    /// Shell text that fails if the program's own daemon is not running, where asking would start it.
    pub is_up: Option<&'static str>,
    /// For secrets, which a command line would show.
    pub input: String,
    pub merges_streams: bool,
}

pub struct Fact<T> {
    pub probe: Probe,
    pub parse: fn(&str) -> Option<T>,
}

pub struct ProbeOutput {
    pub code: u32,
    pub stdout: String,
    pub stderr: String,
}

impl Probe {
    pub fn of<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        Self { words: words.into_iter().map(str::to_owned).collect(), ..Self::default() }
    }

    /// As a rule reads it.
    pub fn command(&self) -> String {
        self.words.iter().map(|text| word(text)).collect::<Vec<_>>().join(" ")
    }

    fn script(&self, target: &Target) -> String {
        let words: Vec<_> = self.words.iter().map(|text| quote_on_one_line(text)).collect();
        let exports = exports(&Default::default(), &target.server);
        let is_up = self.is_up.unwrap_or("true");
        with_prelude_if_needed(format!(
            "export LC_ALL=C{exports}; PATH=$PATH:/usr/local/bin:/usr/local/sbin:/usr/sbin:/sbin; \
             command -v {} >/dev/null || {{ echo {MISSING} >&2; exit 127; }}; \
             {{ {is_up}; }} 2>/dev/null || {{ echo {STOPPED} >&2; exit 127; }}; exec {} {}",
            words[0],
            words.join(" "),
            if self.merges_streams { "2>&1" } else { "" },
        ))
    }

    /// Whatever its exit code, once the program has run to its end.
    pub async fn run(
        &self,
        pool: &Pool,
        target: &Target,
        sudo: Option<&String>,
        limit: Duration,
    ) -> Result<ProbeOutput> {
        let server = &target.server;
        let program = &self.words[0];
        let sudo = Sudo::of(sudo, server).await?;
        let dialog = Dialog::open(pool, target, ConnectionKind::Command, sudo.as_ref(), false).await?;
        let reply = tokio::time::timeout(limit, dialog.ask(&self.script(target), &self.input, LARGEST_ANSWER)).await;
        let reply =
            reply.map_err(|_| fail!("timeout-program", program = program, alias = &server.alias, limit = limit))?;
        let ScriptOutput { code, streams, is_cut } = reply.ok_or_else(|| pool.lost(target))?;
        let [stdout, stderr] = streams.map(|mut bytes| {
            Masks::of_login(server).hide_bytes(&mut bytes);
            decode(&bytes, server.encoding.unwrap_or(encoding_rs::UTF_8)).text
        });
        match stderr.trim() {
            MISSING => Err(fail!("program_missing", program = program, alias = &server.alias)),
            STOPPED => Err(fail!("program_stopped", program = program, alias = &server.alias)),
            _ if is_cut => {
                Err(fail!("too_large-answer", program = program, limit = Value::Bytes(LARGEST_ANSWER as u64)))
            }
            _ => Ok(ProbeOutput { code, stdout, stderr }),
        }
    }

    pub fn output(&self, ProbeOutput { code, stdout, stderr }: ProbeOutput) -> Result<String> {
        let said = if stderr.trim().is_empty() { &stdout } else { &stderr };
        match code {
            0 => Ok(stdout),
            _ => Err(fail!("program_failed", program = &self.words[0], code = code, said = said.trim())),
        }
    }
}

impl<T> Fact<T> {
    pub fn read(&self, answer: ProbeOutput) -> Result<T> {
        let output = self.probe.output(answer)?;
        let unread = || fail!("unreadable_output", program = &self.probe.words[0], said = shorten(output.trim(), 200));
        (self.parse)(&output).ok_or_else(unread)
    }
}

/// What the real programs printed.
#[cfg(test)]
fn recorded(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/recorded/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}
