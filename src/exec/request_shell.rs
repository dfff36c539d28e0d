//! A shell that answers one request after another, each with any bytes in and out.

use bytes::Bytes;

use super::marks::{self, Frame, MarkedSession};
use super::script::without_comments;
use super::{Dialog, ScriptOutput};
use crate::model::stream::Stream;
use crate::shell::{ONE_LINE_PRELUDE, quote_on_one_line};
use crate::ssh::ChannelEvent;

pub struct RequestShell {
    channel: MarkedSession,
    /// What the login printed comes before a first pair of marks.
    has_greeted: bool,
}

impl RequestShell {
    pub fn start(dialog: Dialog, functions: &str) -> Self {
        let (channel, nonce) = dialog.into_marked();
        let done = marks::echo(&nonce, "done $cv_code");
        let functions = quote_on_one_line(&without_comments(functions));
        // `read` takes nothing past its line, so a request's input is still there for it.
        channel.session.outbox.send(format!(
            "{ONE_LINE_PRELUDE} eval {functions}; while {done}; {done} >&2; IFS= read -r s; do eval \"$s\"; cv_code=$?; done\n"
        ));
        Self { channel, has_greeted: false }
    }

    /// `request` is one line, and must take all of `input`. `None` when the shell has gone.
    pub async fn ask(&mut self, mut request: Vec<u8>, input: Bytes, limit: usize) -> Option<ScriptOutput> {
        if !std::mem::replace(&mut self.has_greeted, true) {
            self.answer(0).await?;
        }
        request.push(b'\n');
        self.channel.session.outbox.send(request);
        self.channel.session.outbox.send(input);
        self.answer(limit).await
    }

    async fn answer(&mut self, limit: usize) -> Option<ScriptOutput> {
        let mut output = ScriptOutput { code: 0, streams: Default::default(), is_cut: false };
        let mut has_ended = [false; 2];
        while has_ended != [true; 2] {
            match self.channel.next().await? {
                Frame::Mark(stream, _, code) => {
                    has_ended[stream] = true;
                    if stream == Stream::Stdout {
                        output.code = code.parse().unwrap_or(1);
                    }
                }
                Frame::Other(ChannelEvent::Data(stream, bytes)) if output.streams[stream].len() < limit => {
                    output.streams[stream].extend_from_slice(&bytes);
                }
                Frame::Other(ChannelEvent::Data(..)) => output.is_cut = true,
                Frame::Other(_) => {}
            }
        }
        Some(output)
    }
}
