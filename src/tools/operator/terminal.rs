//! A page of output as a terminal would show it: text with its colours, and nothing that a browser could act on.

use std::sync::Arc;

use avt::ansi::{EdScope, Function};
use avt::{Color, Observation, Observer, Parser, Pen, Row, Terminal};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::sync::blocking;
use crate::tools::jobs::output::{self, OutputPage, Read};

/// Lines that wrap are joined again, so these only bound how far back a program can redraw.
const COLUMNS: usize = 250;
const ROWS: usize = 60;

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("operator/terminal", Toolset::Operator, Effect::Reads, page)]
}

#[derive(Serialize, JsonSchema)]
struct DrawnPage {
    /// In the place of its `data`.
    spans: Vec<Span>,
    has_controls: bool,
    #[serde(flatten)]
    page: OutputPage,
}

#[derive(Default, Serialize, JsonSchema)]
struct Span {
    text: String,
    foreground: Option<Colour>,
    background: Option<Colour>,
    styles: Vec<&'static str>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Colour {
    /// Among xterm's 256.
    Indexed(u8),
    Rgb([u8; 3]),
}

/// The rows that have left the screen, as runs of text that share a pen.
#[derive(Default)]
struct Transcript(Vec<(Pen, String)>);

impl Transcript {
    fn push(&mut self, pen: Pen, character: char) {
        match self.0.last_mut() {
            Some((last, text)) if *last == pen => text.push(character),
            _ => self.0.push((pen, character.into())),
        }
    }

    fn add_row(&mut self, row: &Row) {
        let used = if row.wraps_to_next() { row.len() } else { used_length(row) };
        for cell in row.cells()[..used].iter().filter(|cell| cell.width() > 0) {
            self.push(*cell.pen(), cell.char());
        }
        if !row.wraps_to_next() {
            self.push(Pen::default(), '\n');
        }
    }
}

impl Observer for &mut Transcript {
    type Output = ();

    fn evicted(&mut self, _: &mut Observation<'_>, row: &Row) {
        self.add_row(row);
    }

    fn end(&mut self, _: &mut Observation<'_>) {}
}

fn used_length(row: &Row) -> usize {
    row.cells().iter().rposition(|cell| cell.char() != ' ').map_or(0, |last| last + 1)
}

/// What colours and progress bars need. The rest could drop the history, switch screens or multiply the text.
fn allowed(function: Function<'_>) -> Option<Function<'_>> {
    use Function::{Bs, Cha, Cnl, Cpl, Cr, Cub, Cud, Cuf, Cup, Cuu, Ech, Ed, El, Ht, Lf, Nel, Print, Sgr};
    match function {
        // No terminal has put a return before it.
        Lf => Some(Nel),
        Print(_) | Sgr(_) | Bs | Cr | Ht | Nel | El(_) | Ech(_) | Ed(EdScope::Below | EdScope::All) => Some(function),
        Cha(_) | Cnl(_) | Cpl(_) | Cub(_) | Cud(_) | Cuf(_) | Cup(..) | Cuu(_) => Some(function),
        _ => None,
    }
}

fn span((pen, text): (Pen, String)) -> Span {
    let colour = |colour| match colour {
        Color::Indexed(index) => Colour::Indexed(index),
        Color::RGB(rgb) => Colour::Rgb([rgb.r, rgb.g, rgb.b]),
    };
    let styles = [
        ("bold", pen.is_bold()),
        ("faint", pen.is_faint()),
        ("italic", pen.is_italic()),
        ("underline", pen.is_underline()),
        ("strikethrough", pen.is_strikethrough()),
        ("inverse", pen.is_inverse()),
    ];
    Span {
        text,
        foreground: pen.foreground().map(colour),
        background: pen.background().map(colour),
        styles: styles.into_iter().filter_map(|(style, is_set)| is_set.then_some(style)).collect(),
    }
}

/// It blocks.
fn draw(text: &str) -> Result<Vec<Span>> {
    let mut terminal = Terminal::new(COLUMNS, ROWS).map_err(Error::internal)?;
    let mut transcript = Transcript::default();
    // One at a time, since rows leave the terminal only between calls.
    for function in Parser::new().feed(text).filter_map(allowed) {
        terminal.execute_with(function, &mut transcript);
    }
    let rows: Vec<_> = terminal.screen().all_rows().collect();
    let used = rows.iter().rposition(|row| used_length(row) > 0).map_or(0, |last| last + 1);
    for row in &rows[..used] {
        transcript.add_row(row);
    }
    Ok(transcript.0.into_iter().map(span).collect())
}

async fn page(call: Arc<Call>, asked: Read) -> Result<DrawnPage> {
    let mut page = output::page(call, asked).await?;
    let text = std::mem::take(&mut page.data).replace("\r\n", "\n");
    let has_controls = text.contains(|c: char| c.is_control() && c != '\n' && c != '\t');
    let spans =
        if has_controls { blocking(move || draw(&text)).await? } else { vec![Span { text, ..Span::default() }] };
    Ok(DrawnPage { spans, has_controls, page })
}
