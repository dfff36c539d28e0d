//! MCP messages to the daemon, over a connection that is made again when it breaks.

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use uuid::Uuid;

use super::Dialer;
use crate::error::{Error, ShownError, fail};
use crate::handshake::{self, AGAIN_KEY, CALL_KEY, CallTag, Intent};
use crate::i18n::Language;
use crate::model::now;
use crate::platform::LocalStream;

/// A call that brings the daemon down each time must not do so for ever.
const MOST_SENDINGS: usize = 20;
const REPLAYED_ID: &str = "convoi/replayed";

/// As much of a message as the link needs to read.
#[derive(Deserialize)]
struct Envelope {
    #[serde(default)]
    id: Value,
    method: Option<IgnoredAny>,
    result: Option<IgnoredAny>,
}

pub struct Link {
    dialer: Dialer,
    stream: Option<BufReader<LocalStream>>,
    line: Vec<u8>,
    unsent: Vec<u8>,
    /// Goes into the id of each request of the daemon's. An answer to an earlier daemon must not pass for one to this.
    connections: u64,
    /// The `initialize` request that was answered, to open each later connection with.
    opening: Option<Value>,
    /// The `resources/subscribe` requests that stand, by URI, likewise.
    subscriptions: IndexMap<String, Value>,
    /// By id, with how often each was sent.
    unanswered: IndexMap<String, (Value, usize)>,
    pub language: Language,
}

/// The answer to a tool call that the daemon could not be asked.
pub fn tool_error(id: &Value, error: &ShownError) -> Value {
    let content = json!([{"type": "text", "text": json!({"error": error}).to_string()}]);
    json!({"jsonrpc": "2.0", "id": id, "result": {"resultType": "complete", "isError": true, "content": content}})
}

impl Link {
    pub async fn open(dialer: Dialer) -> crate::error::Result<Self> {
        let (stream, welcome) = dialer.connect(Intent::Mcp).await?;
        Ok(Self {
            dialer,
            stream: Some(stream),
            line: Vec::new(),
            unsent: Vec::new(),
            connections: 0,
            opening: None,
            subscriptions: IndexMap::new(),
            unanswered: IndexMap::new(),
            language: welcome.language,
        })
    }

    pub fn is_waiting(&self) -> bool {
        !self.unanswered.is_empty()
    }

    /// Whether `mend` has work to do. A link with nothing to send stays down, and starts no daemon.
    pub fn is_broken(&self) -> bool {
        self.stream.is_none() && (self.is_waiting() || !self.subscriptions.is_empty())
    }

    /// Whether `receive` would give a message at once.
    pub fn has_more(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.buffer().contains(&b'\n'))
    }

    /// `flush` sends it.
    pub fn queue(&mut self, mut message: Value) {
        if message["method"] == "tools/call"
            && let Some(Value::Object(parameters)) = message.get_mut("params")
        {
            let meta = parameters.entry("_meta").or_insert(Value::Null);
            if meta.is_null() || meta.is_object() {
                meta[CALL_KEY] = json!(CallTag { id: Uuid::new_v4(), at: now() });
            }
        }
        if let Some(id) = message["id"].as_str().filter(|_| message.get("method").is_none()) {
            let own = id.strip_prefix(&format!("{}/", self.connections)).and_then(|id| serde_json::from_str(id).ok());
            let Some(id) = own else { return };
            message["id"] = id;
        }
        if message["method"] == "notifications/cancelled" {
            self.unanswered.shift_remove(&message["params"]["requestId"].to_string());
        }
        if message["method"] == "resources/unsubscribe" {
            self.subscriptions.swap_remove(&message["params"]["uri"].to_string());
        }
        drop(serde_json::to_writer(&mut self.unsent, &message));
        self.unsent.push(b'\n');
        if message["method"].is_string() && (message["id"].is_string() || message["id"].is_i64()) {
            self.unanswered.insert(message["id"].to_string(), (message, 1));
        }
    }

    pub async fn flush(&mut self) {
        let unsent = std::mem::take(&mut self.unsent);
        if let Some(stream) = self.stream.as_mut().filter(|_| !unsent.is_empty())
            && stream.write_all(&unsent).await.is_err()
        {
            self.stream = None;
        }
    }

    /// For a client that makes one call at a time. `notified` sees each message that comes before the answer.
    pub async fn call(&mut self, call: Value, mut notified: impl FnMut(Value)) -> Value {
        let id = call["id"].clone();
        self.queue(call);
        self.flush().await;
        loop {
            let message = if self.is_broken() {
                self.mend().await.pop()
            } else {
                self.receive().await.and_then(|line| serde_json::from_slice(&line).ok())
            };
            match message {
                Some(message) if message["id"] == id => return message,
                Some(message) => notified(message),
                None => {}
            }
        }
    }

    /// Keeps what a later connection must be told again.
    fn remember(&mut self, mut request: Value) {
        if request["method"] == "initialize" {
            request["id"] = REPLAYED_ID.into();
            self.opening = Some(request);
        } else if request["method"] == "resources/subscribe" {
            let uri = request["params"]["uri"].to_string();
            request["id"] = format!("{REPLAYED_ID}/{uri}").into();
            request["params"]["_meta"][AGAIN_KEY] = true.into();
            self.subscriptions.insert(uri, request);
        }
    }

    /// One message as a line, or `None` when the connection has just broken. It loses nothing when cancelled.
    pub async fn receive(&mut self) -> Option<Vec<u8>> {
        loop {
            let Some(stream) = &mut self.stream else { return std::future::pending().await };
            let is_whole = stream.read_until(b'\n', &mut self.line).await.is_ok() && self.line.ends_with(b"\n");
            let line = std::mem::take(&mut self.line);
            let Some(message) = serde_json::from_slice::<Envelope>(&line).ok().filter(|_| is_whole) else {
                self.stream = None;
                return None;
            };
            if message.id.as_str().is_some_and(|id| id.starts_with(REPLAYED_ID)) {
                continue;
            }
            if let Some(mut request) = (message.method.is_some() && !message.id.is_null())
                .then(|| serde_json::from_slice::<Value>(&line).ok())
                .flatten()
            {
                request["id"] = format!("{}/{}", self.connections, message.id).into();
                return Some(format!("{request}\n").into_bytes());
            }
            let answered = message.method.is_none().then(|| self.unanswered.swap_remove(&message.id.to_string()));
            answered
                .flatten()
                .filter(|_| message.result.is_some())
                .into_iter()
                .for_each(|(request, _)| self.remember(request));
            return Some(line);
        }
    }

    /// Connects again and repeats what is unanswered. Returns the answers to the requests that it gives up.
    pub async fn mend(&mut self) -> Vec<Value> {
        for (_, sendings) in self.unanswered.values_mut() {
            *sendings += 1;
        }
        let (hopeless, kept) = std::mem::take(&mut self.unanswered)
            .into_iter()
            .partition::<IndexMap<_, _>, _>(|(_, (_, sendings))| *sendings > MOST_SENDINGS);
        let mut given_up: Vec<_> = hopeless
            .values()
            .map(|(request, _)| {
                self.refusal(request, fail!("daemon_unavailable-dying", path = self.dialer.paths.logs()))
            })
            .collect();
        match self.dialer.connect(Intent::Mcp).await {
            Ok((mut stream, _)) => {
                let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
                for message in self
                    .opening
                    .iter()
                    .flat_map(|opening| [opening, &initialized])
                    .chain(self.subscriptions.values())
                    .chain(kept.values().map(|(request, _)| request))
                {
                    drop(handshake::send(&mut stream, message).await);
                }
                (self.stream, self.unanswered) = (Some(stream), kept);
                self.line.clear();
                self.connections += 1;
            }
            Err(error) => {
                self.subscriptions.clear();
                given_up.extend(kept.values().map(|(request, _)| self.refusal(request, error.clone())));
            }
        }
        given_up
    }

    fn refusal(&self, request: &Value, error: Error) -> Value {
        let Some(id) = request["params"]["_meta"][CALL_KEY]["id"].as_str() else {
            return json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32603, "message": error.show(self.language).message}});
        };
        tool_error(&request["id"], &fail!("daemon_unavailable-unanswered", cause = error, id = id).show(self.language))
    }
}
