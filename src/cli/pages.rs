//! Reading a job's output from the daemon, one page in memory at a time.

use std::io::IsTerminal;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::operator::Operator;
use super::{Failure, show};
use crate::error::Error;
use crate::model::stream::Stream;

const PAGE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    RawPath,
    Text,
    /// Text on which a terminal acts in no way.
    Harmless,
}

impl Form {
    /// A pipe or a file gets the exact bytes.
    pub fn for_stream(stream: Stream) -> Self {
        let is_terminal =
            if stream == Stream::Stdout { std::io::stdout().is_terminal() } else { std::io::stderr().is_terminal() };
        if is_terminal { Self::Harmless } else { Self::RawPath }
    }
}

/// A place in one stream of one job.
pub struct Pager {
    id: String,
    stream: Stream,
    form: Form,
    /// `None` for the last.
    pub attempt: Option<u64>,
    pub offset: u64,
}

pub struct Page {
    pub bytes: Vec<u8>,
    /// Nothing more will come in this attempt.
    pub is_last: bool,
    pub attempts: u64,
    pub job_has_ended: bool,
}

impl Pager {
    pub fn new(id: &str, stream: Stream, form: Form, attempt: Option<u64>) -> Self {
        Self { id: id.to_owned(), stream, form, attempt, offset: 0 }
    }

    /// Waits up to `wait` seconds for something new.
    pub async fn next(&mut self, operator: &mut Operator, wait: u64) -> Result<Page, Failure> {
        let asked = json!({
            "id": self.id,
            "stream": self.stream.name(),
            "attempt": self.attempt,
            "offset": self.offset,
            "limit": PAGE_BYTES,
            "encoding": if self.form == Form::RawPath { "base64" } else { "text" },
            "wait": wait,
        });
        let page = operator.call("task_output", asked).await?;
        let data = show::text(&page["data"]);
        self.offset = page["next_offset"].as_u64().unwrap_or(self.offset);
        Ok(Page {
            bytes: match self.form {
                Form::RawPath => BASE64_STANDARD.decode(data).map_err(Error::internal)?,
                Form::Text => data.into(),
                Form::Harmless => show::harmless(data).into_bytes(),
            },
            is_last: page["eof"] == true,
            attempts: page["attempts"].as_u64().unwrap_or(0),
            job_has_ended: super::follow::has_ended(&page),
        })
    }

    pub fn next_attempt(&mut self) {
        (self.attempt, self.offset) = (self.attempt.map(|attempt| attempt + 1), 0);
    }

    /// All that has been written so far.
    pub async fn read_all(mut self, operator: &mut Operator, mut take: impl FnMut(&[u8])) -> Result<(), Failure> {
        loop {
            let page = self.next(operator, 0).await?;
            take(&page.bytes);
            if page.is_last || page.bytes.is_empty() {
                return Ok(());
            }
        }
    }
}
