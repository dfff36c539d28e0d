//! Printing a job or a batch with all of its output, where a tool's result has only excerpts.

use serde_json::{Value, json};

use super::operator::{Operator, Reply};
use super::pages::{Form, Pager};
use super::{Cli, Failure, show, views};
use crate::model::stream::Stream;
use crate::pipeline::views::batch::Group;
use crate::pipeline::views::{BatchView, JobView, View};

/// Servers with the same output share one heading, if that output is no longer than this.
const LARGEST_SHARED_BYTES: u64 = 4096;

/// What there is to read, for a job or for the job that stands for a group.
struct Output<'a> {
    id: &'a str,
    lengths: [u64; 2],
    is_incomplete: bool,
}

impl<'a> Output<'a> {
    fn of_job(job: &'a JobView) -> Option<Self> {
        let lengths = [job.stdout_bytes?, job.stderr_bytes?];
        Some(Self { id: &job.id, lengths, is_incomplete: job.output_incomplete == Some(true) })
    }

    fn of_group(group: &'a Group) -> Option<Self> {
        let source = group.source.as_ref()?;
        let lengths = [source.stdout_bytes?, source.stderr_bytes?];
        Some(Self { id: &source.id, lengths, is_incomplete: source.output_incomplete == Some(true) })
    }

    /// It ends with a line's end, even where the output does not.
    async fn print(&self, operator: &mut Operator, stream: Stream, heading: bool) -> Result<(), Failure> {
        if self.lengths[stream] == 0 {
            return Ok(());
        } else if heading {
            show::line(&format!("--- {}", stream.name()));
        }
        let mut last = b'\n';
        let print = |bytes: &[u8]| {
            last = bytes.last().copied().unwrap_or(last);
            show::write(Stream::Stdout, bytes);
        };
        Pager::new(self.id, stream, Form::for_stream(Stream::Stdout), None).read_all(operator, print).await?;
        show::write(Stream::Stdout, if last == b'\n' { b"" } else { b"\n" });
        Ok(())
    }
}

pub async fn print_output(operator: &mut Operator, job: &JobView) -> Result<(), Failure> {
    let Some(output) = Output::of_job(job) else { return Ok(()) };
    output.print(operator, Stream::Stdout, false).await?;
    output.print(operator, Stream::Stderr, true).await
}

/// Whether all of the output can be had.
pub fn is_whole(view: &View) -> bool {
    match view {
        View::Job(job) => job.output_incomplete != Some(true),
        View::Batch(batch) => {
            !views::lacks_jobs(batch) && !batch.groups.iter().filter_map(Output::of_group).any(|it| it.is_incomplete)
        }
    }
}

/// A JSON object that is written a field at a time.
fn open_object(mut fields: Value, later: &[&str]) {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|name, _| !later.contains(&name.as_str()));
    }
    let whole = show::json_text(&fields);
    show::write(Stream::Stdout, whole.strip_suffix('}').unwrap_or(&whole).as_bytes());
}

async fn print_json(operator: &mut Operator, mut fields: Value, output: Option<Output<'_>>) -> Result<(), Failure> {
    let Some(output) = output else {
        show::write(Stream::Stdout, show::json_text(&fields).as_bytes());
        return Ok(());
    };
    if let Some(truncated) = fields.get_mut("truncated") {
        *truncated = output.is_incomplete.into();
    }
    open_object(fields, &Stream::BOTH.map(Stream::name));
    for stream in Stream::BOTH {
        show::write(Stream::Stdout, format!(",\"{}\":\"", stream.name()).as_bytes());
        let print = |bytes: &[u8]| {
            let quoted = show::json_text(&String::from_utf8_lossy(bytes).into());
            show::write(Stream::Stdout, &quoted.as_bytes()[1..quoted.len() - 1]);
        };
        if output.lengths[stream] > 0 {
            Pager::new(output.id, stream, Form::Text, None).read_all(operator, print).await?;
        }
        show::write(Stream::Stdout, b"\"");
    }
    show::write(Stream::Stdout, b"}");
    Ok(())
}

/// With every group and every job, and no output yet.
pub async fn complete_batch(operator: &mut Operator, id: &str) -> Result<Reply<Box<BatchView>>, Failure> {
    operator.call("operator/batch_groups", json!({"id": id})).await
}

async fn print_batch_as_json(operator: &mut Operator, batch: &Reply<Box<BatchView>>) -> Result<(), Failure> {
    open_object(batch.json.clone(), &["groups"]);
    show::write(Stream::Stdout, b",\"groups\":[");
    for (at, group) in batch.result.groups.iter().enumerate() {
        show::write(Stream::Stdout, if at == 0 { b"" } else { b"," });
        print_json(operator, batch.json["groups"][at].clone(), Output::of_group(group)).await?;
    }
    show::write(Stream::Stdout, b"]}\n");
    Ok(())
}

async fn print_batch(operator: &mut Operator, batch: &BatchView) -> Result<(), Failure> {
    for group in &batch.groups {
        let output = Output::of_group(group);
        let is_shared = output.as_ref().is_none_or(|it| it.lengths.iter().sum::<u64>() <= LARGEST_SHARED_BYTES);
        for aliases in group.aliases.chunks(if is_shared { usize::MAX } else { 1 }) {
            views::group_heading(group, aliases, false);
            if let Some(output) = &output {
                output.print(operator, Stream::Stdout, false).await?;
                output.print(operator, Stream::Stderr, true).await?;
            }
            views::group_trouble(group);
        }
    }
    views::batch_summary(operator.language(), batch);
    Ok(())
}

/// Returns the result as it was printed, less its output.
pub async fn print(cli: &Cli, operator: &mut Operator, reply: Reply<View>) -> Result<View, Failure> {
    match &reply.result {
        View::Job(job) if cli.json => {
            print_json(operator, reply.json, Output::of_job(job)).await?;
            show::write(Stream::Stdout, b"\n");
        }
        View::Job(job) => {
            views::job_summary(job);
            if let Some(output) = Output::of_job(job) {
                output.print(operator, Stream::Stdout, true).await?;
                output.print(operator, Stream::Stderr, true).await?;
            }
        }
        View::Batch(batch) => {
            let batch = complete_batch(operator, &batch.batch_id).await?;
            if cli.json {
                print_batch_as_json(operator, &batch).await?;
            } else {
                print_batch(operator, &batch.result).await?;
            }
            return Ok(View::Batch(batch.result));
        }
    }
    Ok(reply.result)
}
