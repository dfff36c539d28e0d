//! The other names that callers give an argument at their first try.

use serde_json::{Map, Value};

use crate::error::{Error, fail, near};

const OF_A_SERVER: [&str; 4] = ["server", "servers", "host", "hosts"];

/// Each spelling stands for the first of these arguments that the tool has. The audit hides values by their argument's
/// name, so none may stand for one that it hides under a name that it would not.
const SPELLINGS: [(&[&str], &[&str]); 21] = [
    (&OF_A_SERVER, &["server_alias", "alias"]),
    (&["cmd", "command"], &["cmd", "command"]),
    (&["cmds"], &["commands"]),
    (&["task_id", "job_id"], &["task_id", "id"]),
    (&["batch_id", "run_id"], &["batch_id", "id"]),
    (&["id"], &["batch_id", "session_id", "snapshot_id"]),
    (&["timeout", "timeout_s", "timeout_seconds"], &["timeout", "timeout_s", "timeout_seconds", "wait"]),
    (&["wait"], &["timeout_seconds"]),
    (&["path", "file", "file_path", "filepath"], &["path", "filepath"]),
    (&["cwd", "workdir", "working_dir", "working_directory"], &["cwd", "workdir"]),
    (&["local_path"], &["local"]),
    (&["remote_path"], &["remote"]),
    (&["old_text"], &["old_string"]),
    (&["new_text"], &["new_string"]),
    (&["text"], &["content", "message"]),
    (&["tail"], &["lines"]),
    (&["room"], &["room_id"]),
    (&["runbook"], &["name"]),
    (&["parameters"], &["params"]),
    (&["args"], &["arguments"]),
    (&["depends_on"], &["after"]),
];

pub fn snake_case(name: &str) -> String {
    if name == "rappel" {
        return "remind_after".into();
    }
    name.chars()
        .flat_map(|c| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]))
        .collect()
}

/// The argument among `known` that `name` stands for, if it is none itself.
pub fn meaning(name: &str, known: &Map<String, Value>) -> Option<&'static str> {
    if known.contains_key(name) {
        return None;
    }
    // Where jobs are started, a timeout is a limit on the work, which a wait would not be.
    let starts_jobs = known.contains_key("idempotency_key");
    let (_, meanings) = SPELLINGS.iter().find(|(spellings, _)| spellings.contains(&name))?;
    meanings.iter().copied().find(|meant| known.contains_key(*meant) && !(starts_jobs && *meant == "wait"))
}

/// Whether this argument of `given` stands for `alias`. Beside an account, a host is the address of a new server.
pub fn names_a_server(name: &str, given: &Map<String, Value>) -> bool {
    OF_A_SERVER.contains(&name) && !(name == "host" && given.contains_key("user"))
}

/// `place` is the argument as the caller wrote it, with the path to it.
pub fn unknown(place: String, name: &str, known: &Map<String, Value>) -> Error {
    let names = || known.keys().map(String::as_str);
    let spellings = SPELLINGS.iter().flat_map(|(spellings, _)| spellings.iter().copied());
    let by_spelling = || meaning(near(name, spellings.filter(|it| meaning(it, known).is_some()))?, known);
    match near(name, names()).or_else(by_spelling) {
        Some(nearest) => fail!("unknown_argument", name = place, nearest = nearest),
        None => fail!("unknown_argument-listed", name = place, known = names().collect::<Vec<_>>()),
    }
}
