//! A channel on which marked lines for Convoi travel among a command's own bytes.

use std::collections::VecDeque;

use bytes::Bytes;
use uuid::Uuid;

use crate::model::stream::Stream;
use crate::ssh::{ChannelEvent, Session};

/// The mark after which a stream holds nothing but the command's bytes.
pub const LAST_MARK: &str = "go";
const LONGEST_MARK: usize = 4096;

#[derive(Debug)]
pub enum Frame {
    /// A first word, and the rest of its line.
    Mark(Stream, String, String),
    Other(ChannelEvent),
}

pub struct MarkedSession {
    pub session: Session,
    splitters: [StreamSplitter; 2],
    waiting: VecDeque<Frame>,
}

struct StreamSplitter {
    stream: Stream,
    prefix: Option<Vec<u8>>,
    held: Vec<u8>,
}

/// Random, so that no output imitates a mark by chance.
pub fn nonce() -> String {
    Uuid::new_v4().simple().to_string()
}

pub fn prefix(nonce: &str) -> String {
    format!("\x1e{nonce} ")
}

/// Shell text that prints a mark without holding it, since a server may quote a command that it refuses.
pub fn echo(nonce: &str, words: &str) -> String {
    format!("echo \"\x1e\"\"{nonce} {words}\"")
}

impl StreamSplitter {
    fn new(stream: Stream, nonce: &str) -> Self {
        Self { stream, prefix: Some(prefix(nonce).into_bytes()), held: Vec::new() }
    }

    fn split(&mut self, bytes: Bytes, found: &mut VecDeque<Frame>) {
        let mut rest =
            if self.held.is_empty() { bytes } else { [std::mem::take(&mut self.held), bytes.into()].concat().into() };
        while !rest.is_empty() {
            let start = self.prefix.as_ref().and_then(|prefix| {
                let may_start = |at: &usize| rest[*at..].iter().zip(prefix).all(|(left, right)| left == right);
                memchr::memchr_iter(prefix[0], &rest).find(may_start)
            });
            let length = start.unwrap_or(rest.len());
            if length > 0 {
                found.push_back(Frame::Other(ChannelEvent::Data(self.stream, rest.split_to(length))));
                continue;
            }
            let newline = memchr::memchr(b'\n', &rest[..rest.len().min(LONGEST_MARK)]);
            let Some(end) = newline.or((rest.len() > LONGEST_MARK).then_some(LONGEST_MARK)) else {
                return self.held = rest.into();
            };
            let line = rest.split_to(end + 1);
            let line = String::from_utf8_lossy(&line);
            let mut words = line.trim().splitn(3, ' ').skip(1).map(|word| word.trim().to_owned());
            let word = words.next().unwrap_or_default();
            if word == LAST_MARK {
                self.prefix = None;
            }
            found.push_back(Frame::Mark(self.stream, word, words.next().unwrap_or_default()));
        }
    }
}

impl MarkedSession {
    pub fn new(session: Session, nonce: &str) -> Self {
        Self {
            session,
            splitters: Stream::BOTH.map(|stream| StreamSplitter::new(stream, nonce)),
            waiting: VecDeque::new(),
        }
    }

    pub fn unmarked(session: Session) -> Self {
        Self {
            session,
            splitters: Stream::BOTH.map(|stream| StreamSplitter { stream, prefix: None, held: Vec::new() }),
            waiting: VecDeque::new(),
        }
    }

    /// `None` once the channel has closed. It loses nothing when cancelled.
    pub async fn next(&mut self) -> Option<Frame> {
        loop {
            if let Some(said) = self.waiting.pop_front() {
                return Some(said);
            }
            match self.session.hear().await? {
                ChannelEvent::Data(stream, bytes) => self.splitters[stream].split(bytes, &mut self.waiting),
                other => return Some(Frame::Other(other)),
            }
        }
    }
}

/// The first byte gives the size of the packets, which must change nothing.
#[cfg(any(test, feature = "fuzzing"))]
pub fn fuzz(input: &[u8]) {
    let Some((size, stream)) = input.split_first() else { return };
    let read = |size: usize| {
        let mut splitter = StreamSplitter::new(Stream::Stdout, "n");
        let mut found = VecDeque::new();
        for packet in stream.chunks(size) {
            splitter.split(Bytes::copy_from_slice(packet), &mut found);
        }
        assert!(splitter.held.len() <= LONGEST_MARK);
        let mut output = Vec::new();
        let mut marks = Vec::new();
        for said in found {
            match said {
                Frame::Mark(_, word, rest) => marks.push((output.len(), word, rest)),
                Frame::Other(ChannelEvent::Data(_, bytes)) => output.extend(bytes),
                Frame::Other(_) => {}
            }
        }
        (output, marks)
    };
    let whole = read(stream.len().max(1));
    assert_eq!(read(usize::from(*size) + 1), whole);
    for (_, word, rest) in &whole.1 {
        use super::{ending::Exit, report::Report};
        if let Some(Report::Exited { exit: Exit::Code(0), .. }) = Report::parse(word, rest) {
            assert!(rest.trim_start_matches('+').starts_with('0'), "a success from {rest:?}");
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn marks_and_bytes_come_apart_however_the_packets_fall(
            parts in prop::collection::vec("[\x1eab \n]{0,8}", 1..5),
            packet in 1..20usize,
        ) {
            let stream: String = parts.iter().map(|part| format!("{part}{}at 12\n", prefix("abc"))).collect();
            let mut splitter = StreamSplitter::new(Stream::Stdout, "abc");
            let mut found = VecDeque::new();
            for chunk in stream.as_bytes().chunks(packet) {
                splitter.split(Bytes::copy_from_slice(chunk), &mut found);
            }
            let read: String = found.iter().map(|said| match said {
                Frame::Mark(_, word, rest) => format!("<{word}|{rest}>"),
                Frame::Other(ChannelEvent::Data(_, bytes)) => String::from_utf8_lossy(bytes).into_owned(),
                Frame::Other(other) => format!("{other:?}"),
            }).collect();
            prop_assert_eq!(read, parts.join("<at|12>") + "<at|12>");
        }
    }
}
