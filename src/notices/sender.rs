//! One attempt to hand a notice to a webhook or a command.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode, Url};
use sha2::Sha256;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::config::notify::{Destination, Format, Receiver};
use crate::config::secret;
use crate::error::{Error, Result, fail};
use crate::http_client;
use crate::i18n::shorten;
use crate::model::notice::Notice;
use crate::model::server::Secret;
use crate::model::{elapsed, now};
use crate::sync::blocking;

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(15);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
/// For the last words of a command that has ended, whose children may hold its stderr.
const LINGER: Duration = Duration::from_millis(200);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(86_400);
const ANSWER_CHARS: usize = 300;
const KEPT_STDERR_BYTES: u64 = 4096;

pub struct Failure {
    pub error: Error,
    /// As the endpoint asked.
    pub retry_after: Duration,
    /// The endpoint works, and refuses this notice.
    pub rejects_content: bool,
}

/// Keeps its connection from one notice to the next.
#[derive(Default)]
pub struct Sender(Option<(Url, Client)>);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, retry_after: Duration::ZERO, rejects_content: false }
    }
}

fn url(text: &str) -> Result<Url> {
    http_client::parse_url(text).ok_or_else(|| fail!("notice_failed-url"))
}

fn signing_key(secret: &str) -> Result<Vec<u8>> {
    let encoded = secret.trim().trim_start_matches("whsec_").trim_end_matches('=');
    BASE64_STANDARD_NO_PAD
        .decode(encoded)
        .ok()
        .filter(|key| !key.is_empty())
        .ok_or_else(|| fail!("notice_failed-secret"))
}

/// What can be checked outside the daemon, whose variables are its own. It blocks.
pub fn check(destination: &Destination) -> Result<()> {
    let Receiver::Webhook { url: address, secret } = &destination.receiver else { return Ok(()) };
    let at_hand = |secret: &Secret| secret::at_hand(secret).filter(|_| !matches!(secret, Secret::Variable(_)));
    at_hand(address).map(|text| url(&text?)).transpose()?;
    secret.as_ref().and_then(at_hand).map(|text| signing_key(&text?)).transpose().map(drop)
}

/// As Standard Webhooks has it.
fn signature(key: &[u8], notice: &Notice, second: i64, body: &str) -> Result<String> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).map_err(Error::internal)?;
    mac.update(format!("{}.{second}.{body}", notice.id).as_bytes());
    Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())))
}

/// The header gives seconds or a date.
fn retry_after(header: &str) -> Option<Duration> {
    let until_date = || Some(elapsed(now(), jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok()?));
    let asked = header.trim().parse().ok().map(Duration::from_secs).or_else(until_date)?;
    Some(asked.min(LONGEST_RETRY_AFTER))
}

async fn refusal(mut response: Response) -> Failure {
    let status = response.status();
    let header = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let retry_after = header.and_then(retry_after).unwrap_or_default();
    let start = response.chunk().await.ok().flatten().unwrap_or_default();
    let answer = shorten(String::from_utf8_lossy(&start).trim(), ANSWER_CHARS);
    let about_content = [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNPROCESSABLE_ENTITY];
    Failure {
        error: fail!("notice_failed-status", status = status.to_string(), answer = answer),
        retry_after,
        rejects_content: about_content.contains(&status),
    }
}

async fn run(command: &str, folder: &Path, notice: &Notice, body: String) -> Result<()> {
    // The command line may itself hold a secret, so errors name its program alone.
    let program = command.split_whitespace().next().unwrap_or_default();
    let unstartable = |cause| fail!("notice_failed-command", program = program, cause = &cause);
    let mut shell = crate::platform::shell_command(command);
    shell.current_dir(folder).kill_on_drop(true);
    shell.env("CONVOI_EVENT", notice.event.name()).env("CONVOI_NOTICE_ID", notice.id.to_string());
    let mut child =
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().map_err(unstartable)?;
    let (mut input, mut errors) =
        child.stdin.take().zip(child.stderr.take()).ok_or_else(|| Error::internal("pipes"))?;
    // A command that has no use for its input is free to leave it.
    tokio::spawn(async move { input.write_all(body.as_bytes()).await });
    let said = tokio::spawn(async move {
        let mut said = Vec::new();
        drop((&mut errors).take(KEPT_STDERR_BYTES).read_to_end(&mut said).await);
        drop(tokio::io::copy(&mut errors, &mut tokio::io::sink()).await);
        said
    });
    let late = |_| fail!("notice_failed-slow", program = program, limit = COMMAND_TIMEOUT);
    let status = timeout(COMMAND_TIMEOUT, child.wait()).await.map_err(late)?.map_err(unstartable)?;
    if status.success() {
        return Ok(());
    }
    let said = timeout(LINGER, said).await.ok().and_then(Result::ok).unwrap_or_default();
    let cause = format!("{status}; {}", String::from_utf8_lossy(&said).trim());
    Err(fail!("notice_failed-command", program = program, cause = cause.trim_end_matches([';', ' '])))
}

impl Sender {
    async fn client(&mut self, url: &Url) -> Result<Client> {
        if let Some((_, client)) = self.0.as_ref().filter(|(known, _)| known == url) {
            return Ok(client.clone());
        }
        let own = url.clone();
        let build =
            move || http_client::for_url(&own).map_err(|it| fail!("notice_failed", cause = http_client::cause(it)));
        Ok(self.0.insert((url.clone(), blocking(build).await?)).1.clone())
    }

    pub async fn send(&mut self, destination: &Destination, notice: &Notice, body: String) -> Result<(), Failure> {
        let (address, secret) = match &destination.receiver {
            Receiver::Command { command, folder } => return Ok(run(command, folder, notice, body).await?),
            Receiver::Webhook { url: address, secret } => (url(&secret::reveal(address).await?)?, secret),
        };
        let kind = if destination.format == Format::Text { "text/plain; charset=utf-8" } else { "application/json" };
        let second = now().as_second();
        let mut request =
            self.client(&address).await?.post(address).timeout(WEBHOOK_TIMEOUT).header(CONTENT_TYPE, kind);
        request = request.header("webhook-id", notice.id.to_string()).header("webhook-timestamp", second);
        if let Some(secret) = secret {
            let key = signing_key(&secret::reveal(secret).await?)?;
            request = request.header("webhook-signature", signature(&key, notice, second, &body)?);
        }
        match request.body(body).send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(refusal(response).await),
            Err(cause) => Err(fail!("notice_failed", cause = http_client::cause(cause)).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_a_day() {
        assert_eq!(retry_after(" 120"), Some(Duration::from_secs(120)));
        assert_eq!(retry_after("Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        assert_eq!(retry_after("Fri, 01 Jan 2100 00:00:00 GMT"), Some(LONGEST_RETRY_AFTER));
        assert_eq!(retry_after("soon"), None);
    }
}
