//! The lines of several jobs as they come, each after its server's name.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::json;

use super::follow::LONGEST_WAIT_SECONDS;
use super::operator::Operator;
use super::pages::{Form, Pager};
use super::show::{self};
use super::{Failure, views};
use crate::model::stream::Stream;
use crate::pipeline::views::BatchView;
use crate::tools::operator::output::{BatchOutput, JobOutput};

/// A line is held until it ends, or grows to this length.
const LONGEST_HELD_BYTES: usize = 64 << 10;
/// Gathers the output of busy servers.
const PAUSE: Duration = Duration::from_millis(30);

/// One stream of one job.
struct JobStream {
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
    fn print(&mut self, source: &JobStream, lines: &[u8]) {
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

    fn take(&mut self, source: &mut JobStream, bytes: &[u8]) {
        source.held.extend(bytes);
        let whole = memchr::memrchr(b'\n', &source.held).map_or(0, |end| end + 1);
        let length = if source.held.len() - whole > LONGEST_HELD_BYTES { source.held.len() } else { whole };
        let rest = source.held.split_off(length);
        let lines = std::mem::replace(&mut source.held, rest);
        self.print(source, &lines);
    }

    fn end_line(&mut self, source: &mut JobStream) {
        if !source.held.is_empty() || self.open_line.as_ref() == Some(&source.id) {
            self.take(source, b"\n");
        }
    }

    /// Prints as much as `job` is said to have written.
    async fn catch_up(
        &mut self,
        operator: &mut Operator,
        source: &mut JobStream,
        job: &JobOutput,
    ) -> Result<(), Failure> {
        let attempts = Some(job.attempts);
        let length = job.bytes.get(self.stream as usize).copied().unwrap_or(0);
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
        if job.has_ended {
            self.end_line(source);
        }
        Ok(())
    }
}

fn source(job: &JobOutput, stream: Stream) -> JobStream {
    let id = &job.id;
    let step = job.name.as_ref().map(|name| format!("{name} @ ")).unwrap_or_default();
    JobStream {
        id: id.to_owned(),
        prefix: show::harmless(&format!("{step}{}: ", job.alias)).into_bytes(),
        pager: Pager::new(id, stream, Form::for_stream(stream), Some(1)),
        held: Vec::new(),
    }
}

/// Returns once the job or batch has ended, and all of its output has been printed.
pub async fn print(operator: &mut Operator, id: &str) -> Result<(), Failure> {
    let mut printers = Stream::BOTH.map(|stream| Printer { stream, open_line: None });
    let mut sources = HashMap::<String, [JobStream; 2]>::new();
    let mut asked = json!({"id": id, "wait": LONGEST_WAIT_SECONDS});
    loop {
        let written: BatchOutput = operator.call("operator/batch_output", asked.clone()).await?.result;
        for job in &written.jobs {
            let id = &job.id;
            let streams =
                sources.entry(id.to_owned()).or_insert_with(|| Stream::BOTH.map(|stream| source(job, stream)));
            for (printer, source) in printers.iter_mut().zip(streams) {
                printer.catch_up(operator, source, job).await?;
            }
            if job.has_ended {
                sources.remove(id);
            }
        }
        if written.has_ended {
            return Ok(());
        } else if !written.has_more {
            tokio::time::sleep(PAUSE).await;
        }
        asked["endings"] = written.endings.into();
        asked["running_bytes"] = written.running_bytes.into();
    }
}

/// What did not go well, on stderr, so that stdout holds the servers' lines alone.
pub fn print_trouble(batch: &BatchView) {
    for group in &batch.groups {
        let servers = views::group_name(group, &group.aliases);
        for note in group.error.as_ref().map(show::explained).iter().chain(group.warnings.iter().flatten()) {
            show::remark(&format!("{servers}: {note}"));
        }
    }
    show::warnings(batch.warnings.iter().flatten());
    show::remark(&format!("{}  {}", batch.batch_id, batch.message));
}
