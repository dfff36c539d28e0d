//! An MCP client of `convoi mcp`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use super::{PATIENCE, Value, json, text, until, with};

pub struct Mcp {
    child: Child,
    lines: Receiver<String>,
    requests: u64,
    /// What each request of a 2026-07-28 client carries.
    meta: Option<Value>,
    pub notifications: Vec<Value>,
    /// Of the last tool call.
    pub is_error: bool,
}

impl Mcp {
    pub fn spawn(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
        let ((sender, lines), output) = (mpsc::channel(), BufReader::new(child.stdout.take().unwrap()));
        std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines, requests: 0, meta: None, notifications: Vec::new(), is_error: false }
    }

    pub fn open(command: Command) -> Self {
        let mut mcp = Self::spawn(command);
        mcp.initialize("2025-06-18");
        mcp
    }

    /// Makes it a client of 2026-07-28, instead of `initialize`.
    pub fn declare(&mut self, capabilities: Value) {
        self.meta = Some(json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        }));
    }

    pub fn initialize(&mut self, revision: &str) -> Value {
        self.initialize_with(revision, json!({}))
    }

    pub fn initialize_with(&mut self, revision: &str, capabilities: Value) -> Value {
        let reply = self.request(
            "initialize",
            json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": {"name": "tests", "version": "1"}}),
        );
        self.write(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string());
        reply
    }

    pub fn write(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn send(&mut self, method: &str, mut parameters: Value) -> u64 {
        self.meta.iter().for_each(|meta| parameters["_meta"] = meta.clone());
        self.requests += 1;
        self.write(&json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": parameters}).to_string());
        self.requests
    }

    /// Takes the message, if one has come.
    pub fn has_answer(&self) -> bool {
        self.lines.try_recv().is_ok()
    }

    /// The next message that is no notification: an answer, or a request of the server's.
    #[track_caller]
    pub fn reply(&mut self) -> Value {
        loop {
            let message: Value = serde_json::from_str(&self.lines.recv_timeout(PATIENCE).expect("an answer"))
                .expect("JSON alone on stdout");
            if message.get("id").is_some() {
                return message;
            }
            self.notifications.push(message);
        }
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, parameters: Value) -> Value {
        let (id, reply) = (self.send(method, parameters), self.reply());
        assert_eq!(reply["id"], id, "{reply}");
        reply
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The result of the next tool call to be answered, or its `{"error": …}`.
    #[track_caller]
    pub fn finish(&mut self) -> Value {
        let reply = self.reply();
        let result = &reply["result"];
        let value: Value =
            serde_json::from_str(result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}"))).unwrap();
        self.is_error = result["isError"] == true;
        match result.get("structuredContent") {
            Some(structured) => assert_eq!(*structured, value),
            None => assert!(self.is_error && value.as_object().unwrap().keys().eq(["error"]), "{reply}"),
        }
        value
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.begin(tool, arguments);
        self.finish()
    }

    #[track_caller]
    pub fn exec(&mut self, alias: &str, cmd: &str) -> Value {
        self.exec_with(alias, cmd, json!({}))
    }

    #[track_caller]
    pub fn exec_with(&mut self, alias: &str, cmd: &str, more: Value) -> Value {
        self.call("task_exec", with(json!({"alias": alias, "cmd": cmd}), more))
    }

    /// Returns the job's id without waiting.
    #[track_caller]
    pub fn start(&mut self, alias: &str, cmd: &str, more: Value) -> String {
        let job = self.exec_with(alias, cmd, with(json!({"wait": 0}), more));
        text(job.get("id").or(job.get("batch_id")).unwrap_or(&job)).to_owned()
    }

    #[track_caller]
    pub fn upload(&mut self, alias: &str, local: &str, remote: &str, more: Value) -> Value {
        self.call(
            "task_transfer",
            with(json!({"alias": alias, "direction": "upload", "local": local, "remote": remote}), more),
        )
    }

    #[track_caller]
    pub fn download(&mut self, alias: &str, remote: &str, local: &str, more: Value) -> Value {
        self.upload(alias, local, remote, with(json!({"direction": "download"}), more))
    }

    #[track_caller]
    pub fn status(&mut self, id: &str) -> Value {
        self.call("task_status", json!({"id": id}))
    }

    /// The job as soon as `holds` is true of it.
    #[track_caller]
    pub fn when(&mut self, id: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut job = Value::Null;
        until("the job reaches the awaited state", || {
            job = self.status(id);
            assert!(holds(&job) || job.get("completed_at").is_none(), "it ended first: {job}");
            holds(&job)
        });
        job
    }

    #[track_caller]
    pub fn ended(&mut self, id: &str) -> Value {
        let mut job = Value::Null;
        for _ in 0..6 {
            job = self.call("task_status", json!({"id": id, "wait": 45}));
            if !["pending", "running"].contains(&job["status"].as_str().unwrap_or_default()) {
                return job;
            }
        }
        panic!("never ended: {job}");
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
