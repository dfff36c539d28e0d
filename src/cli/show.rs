//! Printing results. Whatever a server or a user wrote reaches the terminal as text alone.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clap::builder::styling::AnsiColor;
use comfy_table::{ContentArrangement, Row, Table, presets};
use serde_json::Value;

use crate::error::ShownError;
pub use crate::i18n::harmless;
use crate::i18n::{Language, msg};
use crate::model::job::Status;
use crate::model::stream::Stream;
use crate::model::{elapsed, now};

const CLOSED_PIPE: i32 = 141;

/// Empty when there is no value.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A time as its distance from now.
pub fn relative(language: Language, time: &str) -> String {
    match (time.parse(), now()) {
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

pub fn line_with_status(before: &str, status: Status, after: &str) {
    write(Stream::Stdout, format!("{}{}{}\n", harmless(before), painted(status.name()), harmless(after)).as_bytes());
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

pub fn explained(error: &ShownError) -> String {
    format!("{} [{}]\n  {}", error.message, error.code, error.hint)
}

pub fn error(error: &ShownError) {
    remark(&explained(error));
}

pub fn warnings<'a>(warnings: impl IntoIterator<Item = &'a String>) {
    for warning in warnings {
        remark(warning);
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
