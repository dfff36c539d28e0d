//! What the tests and the benchmark stand on.

mod agent;
mod cluster;
mod convoi;
mod http;
mod lab;
mod mcp;
pub mod node;
mod other_servers;
mod postgres;
mod relay;
mod small_disk;
mod sshd;
mod webhook;

use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

pub use agent::Agent;
pub use cluster::{Cluster, Daemon};
pub use convoi::Convoi;
pub use http::Http;
pub use lab::Lab;
pub use mcp::Mcp;
pub use postgres::Postgres;
pub use relay::{Relay, Way};
pub use serde_json::{Value, json};
pub use small_disk::SmallDisk;
pub use sshd::Sshd;
pub use webhook::Webhook;

pub const PATIENCE: Duration = Duration::from_secs(90);
pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
/// Names that a shell or a program would read as something else.
pub const ODD_NAMES: [&str; 4] = ["a b", "$(x)", "it's", "-n"];

/// A source for the file tools.
pub fn on(alias: &str, path: &str) -> Value {
    json!({"type": "remote", "alias": alias, "path": path})
}

pub fn here(path: &str) -> Value {
    json!({"type": "local", "path": path})
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(15));
    }
}

/// Below the range that outgoing connections take theirs from, so it stays free while an sshd restarts.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidates = (0..20_000)
        .map(|_| 10_000 + ((std::process::id() % 20 * 1000 + NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16);
    candidates.into_iter().find(|port| TcpStream::connect(("127.0.0.1", *port)).is_err()).unwrap()
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[track_caller]
pub fn shell(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", stderr(&output));
    stdout(&output).trim_end().to_owned()
}

/// Runs a script at the top of the checkout.
pub fn project(script: &str) -> String {
    shell(Path::new(PROJECT), script)
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

#[track_caller]
pub fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

/// One field of each object in a list.
pub fn column(list: &Value, field: &str) -> Value {
    items(list).iter().map(|item| item[field].clone()).collect()
}

fn includes(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, value)| includes(&actual[name], value)),
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| includes(found, wanted))
        }
        _ => actual == expected,
    }
}

/// Asserts the fields that `expected` names, at any depth. `null` stands for an absent field.
#[track_caller]
pub fn has(actual: &Value, expected: Value) {
    assert!(includes(actual, &expected), "expected {expected}\n   found {:.3000}", actual.to_string());
}

#[track_caller]
pub fn mentions(actual: impl ToString, parts: &[&str]) {
    let actual = actual.to_string();
    for part in parts {
        assert!(actual.contains(part), "{part:?} is not in {actual:.3000}");
    }
}

/// Asserts a failure with this code and a hint, whose message mentions `parts`.
#[track_caller]
pub fn fails(result: &Value, code: &str, parts: &[&str]) {
    has(result, json!({"error": {"code": code}}));
    assert!(!text(&result["error"]["hint"]).is_empty(), "no hint in {result}");
    assert!(!result["error"].to_string().contains("{$"), "a placeholder was left empty in {result}");
    mentions(text(&result["error"]["message"]), parts);
}

/// `base` with the fields of `more`.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}
