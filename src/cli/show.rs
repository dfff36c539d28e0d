//! Printing results. Whatever a server or a user wrote reaches the terminal as text alone.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clap::builder::styling::AnsiColor;
use comfy_table::{ContentArrangement, Row, Table, presets};
use serde_json::Value;

pub use crate::i18n::harmless;
use crate::i18n::{Language, msg};
use crate::model::stream::Stream;
use crate::model::{elapsed, now};

const CLOSED_PIPE: i32 = 141;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A field as a table shows it.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// A time as its distance from now.
pub fn relative(language: Language, time: &Value) -> String {
    match (text(time).parse(), now()) {
        (Ok(at), now) if at > now => language.say(&msg!("cli-in", duration = elapsed(now, at))),
        (Ok(at), now) => language.say(&msg!("cli-ago", duration = elapsed(at, now))),
        _ => String::new(),
    }
}

static HAS_OPEN_LINE: AtomicBool = AtomicBool::new(false);

/// Whether stdout has stopped in the middle of a line.
pub fn has_open_line() -> bool {
    HAS_OPEN_LINE.load(Relaxed)
}

/// A reader that has gone ends the program quietly, and any other failure to write ends it as a failure.
pub fn write(stream: Stream, bytes: &[u8]) {
    if let (Stream::Stdout, Some(last)) = (stream, bytes.last()) {
        HAS_OPEN_LINE.store(*last != b'\n', Relaxed);
    }
    let mut out: Box<dyn Write> =
        if stream == Stream::Stdout { Box::new(std::io::stdout()) } else { Box::new(std::io::stderr()) };
    if let Err(cause) = out.write_all(bytes).and_then(|()| out.flush()) {
        let is_closed = cause.kind() == std::io::ErrorKind::BrokenPipe;
        drop((!is_closed).then(|| writeln!(std::io::stderr(), "convoi: {cause}")));
        std::process::exit(if is_closed { CLOSED_PIPE } else { super::OWN_FAILURE.into() });
    }
}

pub fn line(text: &str) {
    write(Stream::Stdout, (harmless(text) + "\n").as_bytes());
}

/// A status word in its colour, unless the output is no terminal or `NO_COLOR` is set. Anything else only as text.
fn painted(word: &str) -> String {
    let colour = match word {
        "completed" | "allow" => Some(AnsiColor::Green),
        "failed" | "crashed" | "deny" => Some(AnsiColor::Red),
        "awaiting_approval" | "ask" | "cancelled" | "skipped" => Some(AnsiColor::Yellow),
        "running" => Some(AnsiColor::Cyan),
        _ => None,
    };
    match colour.filter(|_| anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never) {
        Some(colour) => format!("{0}{word}{0:#}", colour.on_default()),
        None => harmless(word),
    }
}

fn line_with_status(before: &str, status: &Value, after: &str) {
    write(Stream::Stdout, format!("{}{}{}\n", harmless(before), painted(text(status)), harmless(after)).as_bytes());
}

/// For the person, beside whatever stdout carries.
pub fn remark(text: &str) {
    write(Stream::Stderr, format!("convoi: {}\n", harmless(text)).as_bytes());
}

pub fn json_text(value: &Value) -> String {
    let mut text = String::new();
    // JSON escapes only the first 32 control characters by itself.
    for c in value.to_string().chars() {
        if c.is_control() {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

pub fn json(value: &Value) {
    write(Stream::Stdout, (json_text(value) + "\n").as_bytes());
}

pub fn explained(error: &Value) -> String {
    format!("{} [{}]\n  {}", text(&error["message"]), text(&error["code"]), text(&error["hint"]))
}

pub fn error(error: &Value) {
    remark(&explained(error));
}

pub fn warnings(result: &Value) {
    for warning in items(&result["warnings"]).iter() {
        remark(text(warning));
    }
}

/// Each heading is the sentence `column-NAME`.
pub fn table(language: Language, columns: &[&str], rows: impl Iterator<Item = Vec<String>>) {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(columns.iter().map(|name| language.text(&format!("column-{name}"))));
    for cells in rows {
        let mut row = Row::from(cells.iter().map(|cell| painted(cell).replace(['\n', '\t'], " ")));
        row.max_height(2);
        table.add_row(row);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 1));
    }
    write(Stream::Stdout, (table.trim_fmt() + "\n").as_bytes());
}

fn block(heading: &str, content: &Value) {
    if !text(content).is_empty() {
        line(&format!("--- {heading}\n{}", text(content).trim_end_matches('\n')));
    }
}

/// Why a job did not complete, file by file where that applies.
pub fn trouble(job: &Value) {
    let failures = items(&job["failed_files"]);
    failures
        .iter()
        .filter(|failure| failure["error"] != job["error"])
        .for_each(|failure| remark(text(&failure["error"]["message"])));
    job.get("error").into_iter().for_each(error);
}

/// All but its output.
pub fn job_summary(job: &Value) {
    let names = format!("{}  {}  ", text(&job["id"]), text(&job["alias"]));
    let work = [&job["cmd"], &job["paths"]];
    line_with_status(&names, &job["status"], &format!("  {}", work.map(text).concat()));
    line(&job.get("error").map_or_else(|| cell(&job["message"]), explained));
    let notes = items(&job["failed_files"])
        .iter()
        .map(|failure| &failure["error"]["message"])
        .chain(job.get("prompt"))
        .chain(job.get("reminder"))
        .chain(items(&job["warnings"]));
    for note in notes {
        line(text(note));
    }
    for step in items(&job["results"]) {
        line(&format!("{:>3}  {:<9}  {}", cell(&step["step"]), text(&step["status"]), text(&step["command"])));
    }
    block("request", &job["approval"]["request"]);
}

pub fn group_name(group: &Value, aliases: &[Value]) -> String {
    let step = group["name"].as_str().map(|name| format!("{name} @ ")).unwrap_or_default();
    step + &aliases.iter().map(text).collect::<Vec<_>>().join(", ")
}

pub fn group_heading(group: &Value, aliases: &[Value], has_more: bool) {
    let more = if has_more { format!(", … ({})", group["count"]) } else { String::new() };
    line_with_status(&format!("=== {}{more}: ", group_name(group, aliases)), &group["status"], "");
    if let Some(message) = group.get("message") {
        line(text(message));
    }
}

pub fn group_trouble(group: &Value) {
    if let Some(error) = group.get("error") {
        line(&explained(error));
    }
    for warning in items(&group["warnings"]).iter() {
        line(text(warning));
    }
}

pub fn batch_summary(batch: &Value) {
    if let Some(reason) = batch["approval"].get("reason") {
        line(text(reason));
    }
    block("request", &batch["approval"]["request"]);
    for note in batch.get("reminder").into_iter().chain(items(&batch["warnings"])) {
        line(text(note));
    }
    line(&format!("{}  {}", text(&batch["batch_id"]), text(&batch["message"])));
}

/// With the excerpts that the result holds.
pub fn job_or_batch(language: Language, result: &Value) {
    let groups = items(&result["groups"]);
    if result.get("id").is_some() {
        job_summary(result);
        block("stdout", &result["stdout"]);
        block("stderr", &result["stderr"]);
    } else {
        for group in groups {
            let aliases = items(&group["aliases"]);
            group_heading(group, aliases, group["count"] != aliases.len());
            if !text(&group["stdout"]).is_empty() {
                line(text(&group["stdout"]).trim_end_matches('\n'));
            }
            block("stderr", &group["stderr"]);
            group_trouble(group);
        }
        batch_summary(result);
    }
    if let Some(retry) = result["retried_as"].as_str() {
        line(&language.say(&msg!("cli-retried_as", id = retry)));
    }
    let shown: u64 = groups.iter().filter_map(|group| group["count"].as_u64()).sum();
    if groups.iter().chain([result]).any(|part| part["truncated"] == true) || Some(shown) < result["total"].as_u64() {
        remark(&language.say(&msg!("cli-excerpt", id = super::follow::id_of(result))));
    }
}
