//! Printing a job or a batch with all of its output, where a tool's result has only excerpts.

use serde_json::{Value, json};

use super::operator::Operator;
use super::pages::{Form, Pager};
use super::show::{self, items, text};
use super::{Cli, Failure};
use crate::model::stream::Stream;

/// Servers with the same output share one heading, if that output is no longer than this.
const LARGEST_SHARED_BYTES: u64 = 4096;

fn length(owner: &Value, stream: Stream) -> u64 {
    owner[format!("{}_bytes", stream.name())].as_u64().unwrap_or(0)
}

/// `owner` is a job or a group. It ends with a line's end, even where the output does not.
async fn print_stream(operator: &mut Operator, owner: &Value, stream: Stream, heading: bool) -> Result<(), Failure> {
    if length(owner, stream) == 0 {
        return Ok(());
    } else if heading {
        show::line(&format!("--- {}", stream.name()));
    }
    let mut last = b'\n';
    let print = |bytes: &[u8]| {
        last = bytes.last().copied().unwrap_or(last);
        show::write(Stream::Stdout, bytes);
    };
    Pager::new(text(&owner["id"]), stream, Form::for_stream(Stream::Stdout), None).read_all(operator, print).await?;
    show::write(Stream::Stdout, if last == b'\n' { b"" } else { b"\n" });
    Ok(())
}

/// A JSON object that is written a field at a time.
fn open_object(mut fields: Value, later: &[&str]) {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|name, _| !later.contains(&name.as_str()));
    }
    let whole = show::json_text(&fields);
    show::write(Stream::Stdout, whole.strip_suffix('}').unwrap_or(&whole).as_bytes());
}

async fn print_json_with_output(operator: &mut Operator, owner: &Value) -> Result<(), Failure> {
    if owner.get("stdout_bytes").is_none() {
        show::write(Stream::Stdout, show::json_text(owner).as_bytes());
        return Ok(());
    }
    let mut fields = owner.clone();
    if fields.get("truncated").is_some() {
        fields["truncated"] = (owner["output_incomplete"] == true).into();
    }
    open_object(fields, &Stream::BOTH.map(Stream::name));
    for stream in Stream::BOTH {
        let name = stream.name();
        show::write(Stream::Stdout, format!(",\"{name}\":\"").as_bytes());
        let print = |bytes: &[u8]| {
            let quoted = show::json_text(&String::from_utf8_lossy(bytes).into());
            show::write(Stream::Stdout, &quoted.as_bytes()[1..quoted.len() - 1]);
        };
        if length(owner, stream) > 0 {
            Pager::new(text(&owner["id"]), stream, Form::Text, None).read_all(operator, print).await?;
        }
        show::write(Stream::Stdout, b"\"");
    }
    show::write(Stream::Stdout, b"}");
    Ok(())
}

/// With every group and every job, and no output yet.
pub async fn complete_batch(operator: &mut Operator, batch: &Value) -> Result<Value, Failure> {
    operator.call("operator/batch_groups", json!({"id": batch["batch_id"]})).await
}

async fn print_batch_as_json(operator: &mut Operator, batch: &Value) -> Result<(), Failure> {
    open_object(batch.clone(), &["groups"]);
    show::write(Stream::Stdout, b",\"groups\":[");
    for (at, group) in items(&batch["groups"]).iter().enumerate() {
        show::write(Stream::Stdout, if at == 0 { b"" } else { b"," });
        print_json_with_output(operator, group).await?;
    }
    show::write(Stream::Stdout, b"]}");
    Ok(())
}

async fn print_batch(operator: &mut Operator, batch: &Value) -> Result<(), Failure> {
    for group in items(&batch["groups"]) {
        let is_shared = length(group, Stream::Stdout) + length(group, Stream::Stderr) <= LARGEST_SHARED_BYTES;
        for aliases in items(&group["aliases"]).chunks(if is_shared { usize::MAX } else { 1 }) {
            show::group_heading(group, aliases, false);
            print_stream(operator, group, Stream::Stdout, false).await?;
            print_stream(operator, group, Stream::Stderr, true).await?;
            show::group_trouble(group);
        }
    }
    show::batch_summary(batch);
    Ok(())
}

/// Returns the result as it was printed, less its output.
pub async fn print(cli: &Cli, operator: &mut Operator, result: Value) -> Result<Value, Failure> {
    let is_job = result.get("id").is_some();
    let result = if is_job { result } else { complete_batch(operator, &result).await? };
    match (is_job, cli.json) {
        (true, true) => print_json_with_output(operator, &result).await?,
        (false, true) => print_batch_as_json(operator, &result).await?,
        (false, false) => print_batch(operator, &result).await?,
        (true, false) => {
            show::job_summary(&result);
            print_stream(operator, &result, Stream::Stdout, true).await?;
            print_stream(operator, &result, Stream::Stderr, true).await?;
        }
    }
    show::write(Stream::Stdout, if cli.json { b"\n" } else { b"" });
    Ok(result)
}
