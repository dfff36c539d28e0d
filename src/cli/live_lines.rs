//! The lines of several jobs as they come, each after its server's name.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::Failure;
use super::follow::PATIENCE_SECONDS;
use super::operator::Operator;
use super::pages::{Form, Pager};
use super::show::{self, items, text};
use crate::model::stream::Stream;

/// A line is held until it ends, or grows to this length.
const LONGEST_HELD_BYTES: usize = 64 << 10;
/// Gathers the output of busy servers.
const PAUSE: Duration = Duration::from_millis(30);

/// One stream of one job.
struct Source {
    id: String,
    prefix: Vec<u8>,
    pager: Pager,
    held: Vec<u8>,
}

/// stdout or stderr.
struct Printer {
    stream: Stream,
    /// The job whose long line has been printed in part.
    open_line: Option<String>,
}

impl Printer {
    fn print(&mut self, source: &Source, lines: &[u8]) {
        let mut out = Vec::new();
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            match self.open_line.take() {
                Some(id) if id == source.id => {}
                Some(_) => out.extend([b"\n", &source.prefix[..]].concat()),
                None => out.extend(&source.prefix),
            }
            out.extend(line);
            self.open_line = (!line.ends_with(b"\n")).then(|| source.id.clone());
        }
        show::write(self.stream, &out);
    }

    fn take(&mut self, source: &mut Source, bytes: &[u8]) {
        source.held.extend(bytes);
        let whole = memchr::memrchr(b'\n', &source.held).map_or(0, |end| end + 1);
        let length = if source.held.len() - whole > LONGEST_HELD_BYTES { source.held.len() } else { whole };
        let rest = source.held.split_off(length);
        let lines = std::mem::replace(&mut source.held, rest);
        self.print(source, &lines);
    }

    fn end_line(&mut self, source: &mut Source) {
        if !source.held.is_empty() || self.open_line.as_ref() == Some(&source.id) {
            self.take(source, b"\n");
        }
    }

    /// Prints as much as `job` is said to have written.
    async fn catch_up(&mut self, operator: &mut Operator, source: &mut Source, job: &Value) -> Result<(), Failure> {
        let attempts = job["attempts"].as_u64();
        let length = job["bytes"][self.stream as usize].as_u64().unwrap_or(0);
        while source.pager.attempt < attempts || source.pager.offset < length {
            let page = source.pager.next(operator, 0).await?;
            self.take(source, &page.bytes);
            if page.is_last && source.pager.attempt < attempts {
                self.end_line(source);
                source.pager.next_attempt();
            } else if page.bytes.is_empty() {
                break;
            }
        }
        if job["has_ended"] == true {
            self.end_line(source);
        }
        Ok(())
    }
}

fn source(job: &Value, stream: Stream) -> Source {
    let id = text(&job["id"]);
    let step = job["name"].as_str().map(|name| format!("{name} @ ")).unwrap_or_default();
    Source {
        id: id.to_owned(),
        prefix: show::harmless(&format!("{step}{}: ", text(&job["alias"]))).into_bytes(),
        pager: Pager::new(id, stream, Form::for_stream(stream), Some(1)),
        held: Vec::new(),
    }
}

/// Returns once the job or batch has ended, and all of its output has been printed.
pub async fn print(operator: &mut Operator, id: &str) -> Result<(), Failure> {
    let mut printers = Stream::BOTH.map(|stream| Printer { stream, open_line: None });
    let mut sources = HashMap::<String, [Source; 2]>::new();
    let mut asked = json!({"id": id, "wait": PATIENCE_SECONDS});
    loop {
        let written = operator.call("operator/batch_output", asked.clone()).await?;
        for job in items(&written["jobs"]) {
            let id = text(&job["id"]);
            let streams =
                sources.entry(id.to_owned()).or_insert_with(|| Stream::BOTH.map(|stream| source(job, stream)));
            for (printer, source) in printers.iter_mut().zip(streams) {
                printer.catch_up(operator, source, job).await?;
            }
            if job["has_ended"] == true {
                sources.remove(id);
            }
        }
        if written["has_ended"] == true {
            return Ok(());
        } else if written["has_more"] != true {
            tokio::time::sleep(PAUSE).await;
        }
        asked["endings"] = written["endings"].clone();
        asked["running_bytes"] = written["running_bytes"].clone();
    }
}

/// What did not go well, on stderr, so that stdout holds the servers' lines alone.
pub fn print_trouble(batch: &Value) {
    for group in items(&batch["groups"]) {
        let servers = show::group_name(group, items(&group["aliases"]));
        let error = group.get("error").map(show::explained);
        for note in error.into_iter().chain(items(&group["warnings"]).iter().map(show::cell)) {
            show::remark(&format!("{servers}: {note}"));
        }
    }
    show::warnings(batch);
    show::remark(&format!("{}  {}", text(&batch["batch_id"]), text(&batch["message"])));
}
