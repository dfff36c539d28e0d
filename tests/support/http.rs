//! A client of the HTTP listener, through curl.

use std::io::Write;
use std::process::{Child, Command, Stdio};

use super::{Convoi, Value, free_port, json, stdout, text, until};

#[derive(Clone)]
pub struct Http {
    pub url: String,
    pub secret: String,
    pub flags: Vec<String>,
}

impl Http {
    /// Turns HTTP on. `more` goes on in the `[http]` table, and the token `all` has every server and toolset.
    pub fn serve(convoi: &Convoi, more: &str) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let token = "[http.tokens.all]\nsecret = 'all-secret'\ntoolsets = ['all']";
        convoi.add_config(&format!("[http]\nlisten = '{address}'\n{more}\n{token}"));
        convoi.cli(&["jobs"]);
        until("it listens", || std::net::TcpStream::connect(&address).is_ok());
        Self { url: format!("http://{address}"), secret: "all-secret".into(), flags: Vec::new() }
    }

    pub fn bearing(&self, secret: &str) -> Self {
        Self { secret: secret.into(), ..self.clone() }
    }

    fn start(&self, path: &str, headers: &[&str], body: Option<String>) -> Child {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--noproxy", "*", "--max-time", "90", "--write-out", "\n%{http_code}"])
            .args(&self.flags);
        let bearer = format!("Authorization: Bearer {}", self.secret);
        curl.args(headers.iter().chain([&&bearer[..]]).flat_map(|header| ["--header", header]));
        curl.args(body.iter().flat_map(|_| ["--data-binary", "@-"])).arg(format!("{}{path}", self.url));
        let mut child = curl.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(body.unwrap_or_default().as_bytes()).unwrap();
        child
    }

    /// The status and the body.
    pub fn finish(child: Child) -> (u16, String) {
        let said = stdout(&child.wait_with_output().unwrap());
        said.rsplit_once('\n').map(|(body, status)| (status.parse().unwrap(), body.to_owned())).unwrap()
    }

    pub fn get(&self, path: &str, headers: &[&str]) -> (u16, String) {
        Self::finish(self.start(path, headers, None))
    }

    /// As a client of 2026-07-28 that offers elicitation.
    pub fn send(&self, method: &str, mut parameters: Value) -> Child {
        parameters["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
        });
        let name = parameters.get("name").or(parameters.get("uri")).map(text).unwrap_or_default();
        let (name, called) = (format!("Mcp-Name: {name}"), format!("Mcp-Method: {method}"));
        let (accept, kind) = ("Accept: application/json, text/event-stream", "Content-Type: application/json");
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}).to_string();
        self.start("/mcp", &[accept, kind, "MCP-Protocol-Version: 2026-07-28", &name, &called], Some(body))
    }

    #[track_caller]
    pub fn request(&self, method: &str, parameters: Value) -> Value {
        let (_, body) = Self::finish(self.send(method, parameters));
        let last = body.lines().rfind(|line| line.starts_with("data: {")).map_or(&body[..], |line| &line[6..]);
        serde_json::from_str(last).unwrap_or_else(|_| panic!("{body}"))
    }

    /// The tool's result, or its `{"error": …}`.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        let reply = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        serde_json::from_str(reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}")))
            .unwrap()
    }
}
