//! What the runner reports about a command, from the marked lines of `sh/control.sh`.

use std::time::Duration;

use super::ending::{Exit, Stop};

/// Keeps sums of offsets far from overflow.
const LARGEST_NUMBER: u64 = 1 << 60;

pub enum Report {
    Exited {
        exit: Exit,
        stop: Option<Stop>,
        /// How long ago.
        age: Duration,
    },
    /// There is no status. The runner was killed, or else its folder is gone.
    Lost {
        was_killed: bool,
    },
    /// No process holds the streams any more. Inline, the output follows without being asked for.
    Drained {
        is_inline: bool,
    },
    /// The stream's next bytes belong at this offset.
    At(u64),
    /// The stream went past its limit after `kept` bytes, by `excess` bytes. Their end follows.
    Overflow {
        kept: u64,
        excess: u64,
    },
    Sent {
        is_whole: bool,
        sudo_verdict: Option<String>,
    },
}

impl Report {
    pub fn parse(word: &str, rest: &str) -> Option<Self> {
        let words: Vec<_> = rest.split_whitespace().collect();
        let number =
            |at: usize| words.get(at).and_then(|word| word.parse::<u64>().ok()).unwrap_or(0).min(LARGEST_NUMBER);
        Some(match (word, &words[..]) {
            // A status that cannot be read must not pass for a success.
            ("exited", [code, signal, ..]) if let Ok(code) = code.parse() => Self::Exited {
                exit: if *signal == "-" { Exit::Code(code) } else { Exit::Signal((*signal).to_owned()) },
                stop: match number(2) {
                    3 => Some(Stop::Timeout),
                    4 => Some(Stop::Cancel),
                    _ => None,
                },
                // The server's clock gives whole seconds.
                age: Duration::from_secs(if number(3) > 1 { number(3) } else { 0 }),
            },
            ("exited" | "lost", how) => Self::Lost { was_killed: how == ["killed"] },
            ("drained", how) => Self::Drained { is_inline: how == ["inline"] },
            ("at", _) => Self::At(number(0)),
            ("rest", _) => Self::Overflow { kept: number(0), excess: number(1) },
            ("sent", [whole, verdict @ ..]) => {
                Self::Sent { is_whole: *whole == "whole", sudo_verdict: verdict.first().map(|it| (*it).to_owned()) }
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_garbled_status_is_no_success() {
        for status in ["x - 0", "4294967296 - 0", "-1 - 0", "0"] {
            assert!(matches!(Report::parse("exited", status), Some(Report::Lost { .. })), "{status}");
        }
        assert!(matches!(
            Report::parse("exited", "0 - 0"),
            Some(Report::Exited { exit: Exit::Code(0), stop: None, .. })
        ));
    }
}
