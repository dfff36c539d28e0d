//! The daemon's latest log lines, for `task_logs`.

use std::collections::VecDeque;
use std::sync::Mutex;

use jiff::Timestamp;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::layer::Context;

use crate::sync::Lock;

const KEPT: usize = 500;

static LINES: Mutex<VecDeque<Line>> = Mutex::new(VecDeque::new());

#[derive(Clone)]
pub struct Line {
    pub at: Timestamp,
    pub level: Level,
    pub text: String,
}

pub struct LogBuffer;

impl<S: Subscriber> Layer<S> for LogBuffer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line { at: crate::model::now(), level: *event.metadata().level(), text: String::new() };
        let _ = DefaultFields::new().format_fields(Writer::new(&mut line.text), event);
        let mut lines = LINES.locked();
        lines.truncate(KEPT - 1);
        lines.push_front(line);
    }
}

/// Newest first.
pub fn lines() -> Vec<Line> {
    LINES.locked().iter().cloned().collect()
}
