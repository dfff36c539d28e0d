//! A command that asks questions on its terminal. Only the caller's own answers are ever typed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use encoding_rs::Encoding;
use tokio::time::Instant;
use uuid::Uuid;

use super::executor::Run;
use crate::output::text::decode;
use crate::policy::Permit;
use crate::ssh::Outbox;
use crate::store::{Signals, Topic};
use crate::sync::Lock;

/// How long the output must rest before a known prompt is answered, and then before another is shown.
const BEFORE_ANSWER: Duration = Duration::from_millis(60);
const BEFORE_SHOWING: Duration = Duration::from_millis(440);
/// A line that has its end is more often a heading than a question.
const AFTER_WHOLE_LINE: Duration = Duration::from_secs(2);
const KEPT_BYTES: usize = 2048;
const END_OF_INPUT: &str = "\x04";

#[derive(Clone, Default)]
pub struct Terminals(Arc<Mutex<HashMap<Uuid, Terminal>>>);

struct Terminal {
    outbox: Outbox,
    encoding: &'static Encoding,
    /// The end of what has come since anything was typed.
    unanswered: Vec<u8>,
    prompt: Option<(String, Instant)>,
}

/// Watches one job's terminal, which takes input for as long as this lives.
pub struct Prompter {
    id: Uuid,
    terminals: Terminals,
    signals: Arc<Signals>,
    responses: Vec<(String, String)>,
    /// When to look at the output, and whether that is the last look.
    pub next_look: Option<(Instant, bool)>,
}

/// The last line, and whether it is left open. One that only offers choices, as `[y/N]` does, comes with the line before.
fn last_line(output: &str) -> Option<(String, bool)> {
    let plain = anstream::adapter::strip_str(output).to_string();
    let mut lines = plain.rsplit(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    let last = lines.next()?;
    let is_open = !plain[plain.trim_end().len()..].contains(['\n', '\r']);
    let is_bare = last.starts_with(['[', '(']) && last.contains('/') || !last.contains(char::is_alphanumeric);
    Some((lines.next().filter(|_| is_bare).map_or(last.to_owned(), |before| format!("{before} {last}")), is_open))
}

impl Terminal {
    fn enter(&mut self, text: &str) {
        self.outbox.send(self.encoding.encode(text).0.into_owned());
        self.outbox.send(if text.ends_with('\n') { "" } else { "\n" });
        (self.unanswered, self.prompt) = Default::default();
    }
}

impl Terminals {
    pub fn is_open(&self, job: Uuid) -> bool {
        self.0.locked().contains_key(&job)
    }

    /// With the moment since when it has waited.
    pub fn prompt(&self, job: Uuid) -> Option<(String, Instant)> {
        self.0.locked().get(&job)?.prompt.clone()
    }

    /// False when the job has no terminal.
    pub fn enter(&self, job: Uuid, text: Option<&str>, ends_input: bool, _: &Permit) -> bool {
        let mut terminals = self.0.locked();
        let Some(terminal) = terminals.get_mut(&job) else { return false };
        if let Some(text) = text {
            terminal.enter(text);
        }
        terminal.outbox.send(if ends_input { END_OF_INPUT } else { "" });
        terminal.prompt = None;
        true
    }
}

impl Prompter {
    pub(super) fn start(run: &Run, outbox: Outbox, responses: &[(String, String)]) -> Self {
        let id = run.job.id;
        let terminals = run.command_executor.terminals.clone();
        let signals = run.command_executor.store.signals().clone();
        let encoding = run.target.server.encoding.unwrap_or(encoding_rs::UTF_8);
        terminals.0.locked().insert(id, Terminal { outbox, encoding, unanswered: Vec::new(), prompt: None });
        signals.raise(&[Topic::State(id)]);
        let responses = responses.iter().map(|(prompt, answer)| (prompt.trim().to_lowercase(), answer.clone()));
        Self { id, terminals, signals, responses: responses.collect(), next_look: None }
    }

    pub fn hear(&mut self, bytes: &[u8]) {
        if let Some(Terminal { unanswered, prompt, .. }) = self.terminals.0.locked().get_mut(&self.id) {
            unanswered.extend_from_slice(bytes);
            unanswered.drain(..unanswered.len().saturating_sub(KEPT_BYTES));
            *prompt = None;
        }
        self.next_look = Some((Instant::now() + BEFORE_ANSWER, false));
    }

    pub fn look(&mut self) {
        let mut terminals = self.terminals.0.locked();
        let is_last = self.next_look.take().is_some_and(|(_, last)| last);
        let Some(terminal) = terminals.get_mut(&self.id) else { return };
        let Some((line, is_open)) = last_line(&decode(&terminal.unanswered, terminal.encoding).text) else { return };
        let known = self.responses.iter().filter(|(prompt, _)| line.to_lowercase().contains(prompt));
        let asks =
            line.ends_with(['?', ':', ']', '>']) || (is_open && !line.ends_with("...") && !line.ends_with(['…', '%']));
        match known.max_by_key(|(prompt, _)| prompt.len()) {
            Some((_, answer)) if asks && (is_open || is_last) => terminal.enter(answer),
            None if !asks => {}
            _ if is_last => {
                terminal.prompt = Some((line, Instant::now()));
                self.signals.raise(&[Topic::State(self.id)]);
            }
            _ => {
                self.next_look = Some((Instant::now() + if is_open { BEFORE_SHOWING } else { AFTER_WHOLE_LINE }, true))
            }
        }
    }
}

impl Drop for Prompter {
    fn drop(&mut self) {
        self.terminals.0.locked().remove(&self.id);
    }
}
