//! What a server says as it refuses a login or closes a connection.

use std::time::Duration;

use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::timeout;

const MOST_REMARKS: usize = 16;
/// russh passes a server's last words on a moment after it reports the connection as closed.
const LAST_WORDS_TIME: Duration = Duration::from_secs(1);

pub struct Remarks(Receiver<String>);

impl Remarks {
    pub fn channel() -> (Sender<String>, Self) {
        let (sender, receiver) = mpsc::channel(MOST_REMARKS);
        (sender, Self(receiver))
    }

    /// What has come since the last call, as one line.
    pub fn take(&mut self) -> Option<String> {
        one_line(&std::iter::from_fn(|| self.0.try_recv().ok()).collect::<Vec<_>>())
    }

    /// For a connection that has closed.
    pub async fn take_last(&mut self) -> Option<String> {
        one_line(&self.all_to_come().await)
    }

    /// The first of several is the banner that everybody gets. A lone one may be that, or the reason.
    pub async fn take_last_after_banner(&mut self) -> Option<String> {
        match &self.all_to_come().await[..] {
            [_, rest @ ..] if !rest.is_empty() => one_line(rest),
            all => one_line(all),
        }
    }

    async fn all_to_come(&mut self) -> Vec<String> {
        let mut remarks = Vec::new();
        let listen = async {
            while let Some(remark) = self.0.recv().await {
                remarks.push(remark);
            }
        };
        drop(timeout(LAST_WORDS_TIME, listen).await);
        remarks
    }
}

fn one_line(remarks: &[String]) -> Option<String> {
    let words: Vec<_> = remarks.iter().flat_map(|remark| remark.split_whitespace()).collect();
    (!words.is_empty()).then(|| words.join(" "))
}
