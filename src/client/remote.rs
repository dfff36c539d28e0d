//! Reaching a daemon elsewhere, through its HTTP listener.

use std::pin::Pin;
use std::time::Duration;

use futures::TryStreamExt;
use reqwest::header::{ACCEPT, ACCEPT_LANGUAGE, CONTENT_TYPE};
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use tokio::time::{Instant, sleep};
use tokio_util::io::StreamReader;
use uuid::Uuid;

use super::Failure;
use crate::error::{Code, Error, Result, ShownError, fail};
use crate::handshake::{self, CALL_KEY, CallTag, Intent, LANGUAGE_HEADER, Welcome};
use crate::http_client;
use crate::i18n::Language;
use crate::model::job::back_off;
use crate::model::now;
use crate::pipeline::Caller;

pub const PROTOCOL_VERSION: &str = "2026-07-28";
const TOKEN_VARIABLE: &str = "CONVOI_TOKEN";
/// For how long a call is sent again while the daemon is out of reach, as during its restart.
const PATIENCE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub type Reader = Pin<Box<dyn AsyncBufRead + Send>>;

#[derive(Clone)]
pub struct RemoteDaemon {
    client: Client,
    /// It ends in a slash.
    pub url: Url,
    token: String,
}

/// Whether sending the same again may work.
fn is_transient(failure: &Failure) -> bool {
    match failure {
        Failure::Here(error) => error.code() == Code::DaemonUnavailable,
        Failure::FromDaemon(error) => error.code() == Code::TooFast,
    }
}

impl RemoteDaemon {
    /// `address` may be the one that MCP clients are given.
    pub fn new(address: &str) -> Result<Self> {
        let folder = format!("{}/", address.trim().trim_end_matches('/').trim_end_matches("/mcp"));
        let url = http_client::parse_url(&folder).ok_or_else(|| fail!("usage-url", given = address))?;
        let token = std::env::var(TOKEN_VARIABLE).unwrap_or_default().trim().to_owned();
        if token.is_empty() {
            return Err(fail!("usage-token", url = address));
        }
        let client = http_client::for_url(&url)
            .map_err(|cause| fail!("daemon_unavailable-remote", url = address, cause = http_client::cause(cause)))?;
        Ok(Self { client, url, token })
    }

    /// Whether the token would cross a network as it is.
    pub fn is_exposed(&self) -> bool {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback =
            host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
        self.url.scheme() == "http" && !is_loopback
    }

    fn unreachable(&self, cause: impl Into<crate::i18n::Value>) -> Error {
        fail!("daemon_unavailable-remote", url = self.url.as_str(), cause = cause)
    }

    fn post(&self, path: &str, language: Option<Language>) -> RequestBuilder {
        let request = self.client.post(format!("{}{path}", self.url)).bearer_auth(&self.token);
        request.header(LANGUAGE_HEADER, language.map_or("", <&str>::from))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Reader, Failure> {
        let response = request.send().await.map_err(|cause| self.unreachable(http_client::cause(cause)))?;
        let status = response.status();
        if status.is_success() {
            return Ok(Box::pin(StreamReader::new(response.bytes_stream().map_err(std::io::Error::other))));
        }
        let mut answer: Value = serde_json::from_slice(&response.bytes().await.unwrap_or_default()).unwrap_or_default();
        let of_proxy = [StatusCode::BAD_GATEWAY, StatusCode::SERVICE_UNAVAILABLE, StatusCode::GATEWAY_TIMEOUT];
        Err(match serde_json::from_value::<ShownError>(answer.get_mut("error").map(Value::take).unwrap_or_default()) {
            Ok(refusal) => Failure::FromDaemon(refusal),
            Err(_) if of_proxy.contains(&status) => self.unreachable(status.to_string()).into(),
            Err(_) => fail!("http_status-not_convoi", url = self.url.as_str(), status = status.to_string()).into(),
        })
    }

    /// What follows the welcome is as on the daemon's own socket.
    pub async fn open(&self, intent: Intent, caller: &Caller) -> Result<(Reader, Welcome), Failure> {
        let request = self.post(&format!("daemon/{}", <&str>::from(intent)), caller.language);
        let mut reader = self.send(request.header(ACCEPT_LANGUAGE, <&str>::from(caller.system_language))).await?;
        let stranger =
            |_| fail!("http_status-not_convoi", url = self.url.as_str(), status = StatusCode::OK.to_string());
        let welcome = handshake::receive::<Result<Welcome>>(&mut reader).await.map_err(stranger)??;
        Ok((reader, welcome))
    }

    /// `notified` sees each message that comes before the answer.
    async fn exchange(
        &self,
        call: &Value,
        language: Language,
        notified: &mut impl FnMut(Value),
    ) -> Result<Value, Failure> {
        let request = (self.post("mcp", Some(language)))
            .header(ACCEPT, "application/json, text/event-stream")
            .header(CONTENT_TYPE, "application/json")
            .header("MCP-Protocol-Version", PROTOCOL_VERSION)
            .header("Mcp-Method", "tools/call")
            .header("Mcp-Name", call["params"]["name"].as_str().unwrap_or_default());
        let mut lines = self.send(request.body(call.to_string())).await?.lines();
        while let Some(line) = lines.next_line().await.map_err(|cause| self.unreachable(&cause))? {
            match serde_json::from_str::<Value>(line.strip_prefix("data:").unwrap_or(&line)) {
                Ok(message) if message["id"] == call["id"] => return Ok(message),
                Ok(message) => notified(message),
                Err(_) => {}
            }
        }
        Err(self.unreachable(&std::io::Error::from(std::io::ErrorKind::ConnectionReset)).into())
    }

    /// A call that is sent again keeps its tag, so it starts no second job.
    pub async fn call(
        &self,
        mut call: Value,
        welcome: &Welcome,
        mut notified: impl FnMut(Value),
    ) -> Result<Value, Failure> {
        let tag = CallTag { id: Uuid::new_v4(), at: now() };
        call["params"]["_meta"][CALL_KEY] = json!(tag);
        let mut failing_since = None;
        let mut failures = 0;
        loop {
            let mut has_heard = false;
            let mut hear = |message| {
                has_heard = true;
                notified(message);
            };
            let failure = match self.exchange(&call, welcome.language, &mut hear).await {
                Err(failure) if is_transient(&failure) => failure,
                outcome => return outcome,
            };
            if has_heard {
                (failing_since, failures) = (None, 0);
            }
            if failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                let Failure::Here(cause) = failure else { return Err(failure) };
                let id = tag.id_for(welcome.token.as_ref().map(|(name, _)| name.as_str()));
                return Err(fail!("daemon_unavailable-unanswered", cause = cause, id = id).into());
            }
            sleep(back_off(failures, FIRST_PAUSE, LONGEST_PAUSE)).await;
            failures += 1;
        }
    }
}
