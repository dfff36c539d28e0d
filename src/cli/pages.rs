//! Reading a job's output from the daemon, one page in memory at a time.

use std::io::IsTerminal;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::operator::Operator;
use super::{Failure, show};
use crate::error::Error;
use crate::model::stream::Stream;
use crate::tools::jobs::output::OutputPage;

const PAGE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Bytes,
    Text,
    /// Text on which a terminal acts in no way.
    Harmless,
}

impl Form {
    /// A pipe or a file gets the exact bytes.
    pub fn for_stream(stream: Stream) -> Self {
        let is_terminal =
            if stream == Stream::Stdout { std::io::stdout().is_terminal() } else { std::io::stderr().is_terminal() };
        if is_terminal { Self::Harmless } else { Self::Bytes }
    }
}

/// A place in one stream of one job.
pub struct Pager {
    id: String,
    stream: Stream,
    form: Form,
    /// `None` for the last.
    pub attempt: Option<usize>,
    pub offset: u64,
}

pub struct Page {
    pub bytes: Vec<u8>,
    /// Nothing more will come in this attempt.
    pub is_last: bool,
    pub attempts: usize,
    pub job_has_ended: bool,
}

impl Pager {
    pub fn new(id: &str, stream: Stream, form: Form, attempt: Option<usize>) -> Self {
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
            "encoding": if self.form == Form::Bytes { "base64" } else { "text" },
            "wait": wait,
        });
        let page: OutputPage = operator.call("task_output", asked).await?.result;
        self.offset = page.next_offset;
        Ok(Page {
            bytes: match self.form {
                Form::Bytes => BASE64_STANDARD.decode(page.data).map_err(Error::internal)?,
                Form::Text => page.data.into(),
                Form::Harmless => show::harmless(&page.data).into_bytes(),
            },
            is_last: page.eof,
            attempts: page.attempts,
            job_has_ended: page.status.has_ended(),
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
