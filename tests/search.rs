//! Searching the history.

use crate::support::*;

fn found(mcp: &mut Mcp, asked: Value) -> Value {
    column(&mcp.call("task_queue", asked)["jobs"], "id")
}

#[test]
fn jobs_are_found_by_command_output_time_caller_and_server() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    let full = mcp.exec("web", "seq 50000; echo \"Disk $(echo full) on /var\" >&2; exit 1")["id"].clone();
    let long = mcp.exec("far", &format!(": {}; echo \"Été\" | wc", "x".repeat(5000)));
    let own = convoi.json(&["exec", "far", "seq 30"]);
    let copy = mcp.download("web", "/etc/passwd", "accounts", json!({}))["id"].clone();
    for (asked, expected) in [
        (json!({"search": "SEQ"}), json!([own["id"], full])),
        (json!({"search": "\"été\" |"}), json!([long["id"]])),
        (json!({"search": "/etc/passwd"}), json!([copy])),
        (json!({"search": "completed"}), json!([])),
        (json!({"search": "seq", "alias": "web"}), json!([full])),
        (json!({"output": "(?i)disk full"}), json!([full])),
        (json!({"output": "^29$", "status": "completed"}), json!([own["id"]])),
        (json!({"who": "operator"}), json!([own["id"]])),
        (json!({"who": "agent:tests", "alias": "far"}), json!([long["id"]])),
        (json!({"since": own["created_at"]}), json!([copy, own["id"]])),
        (json!({"since": "1h", "until": long["created_at"]}), json!([long["id"], full])),
        (json!({"until": "2020-01-01"}), json!([])),
    ] {
        assert_eq!(found(mcp, asked.clone()), expected, "{asked}");
    }
    let page = mcp.call("task_queue", json!({"output": "full"}));
    has(&page, json!({"jobs": [{"matches": ["Disk full on /var"]}], "searched": {"complete": true, "jobs": 4}}));
    has(&mcp.call("task_queue", json!({"output": "999"})), json!({"jobs": [{"matches_truncated": true}]}));
    fails(&mcp.call("task_queue", json!({"output": "("})), "bad_argument", &["unclosed group"]);
    fails(&mcp.call("task_queue", json!({"since": "tuesday"})), "bad_argument", &["tuesday"]);
    fails(&convoi.json(&["jobs", "--since", "1m", "--until", "2h"]), "bad_argument", &["after"]);
    mentions(stderr(&convoi.cli(&["jobs", "--since", "yesterday"])), &["yesterday", "as in 2h"]);
    mentions(stdout(&convoi.cli(&["jobs", "--output", "full", "--since", "1d"])), &["Disk full on /var"]);
    convoi.browse("search.js", &[]);
}

#[test]
fn pages_give_each_match_once_and_say_how_far_they_looked() {
    let Lab { mcp, .. } = &mut Lab::default();
    let mut expected = Vec::new();
    for number in 0..14 {
        let job = mcp.exec("web", if number % 2 == 0 { "echo needle" } else { "echo hay" });
        expected.splice(..0, (number % 2 == 0).then(|| job["id"].clone()));
    }
    for asked in [json!({"search": "needle"}), json!({"output": "needle"})] {
        let mut ids = Vec::new();
        let mut examined = 0;
        let mut cursor = Value::Null;
        loop {
            let page = mcp.call("task_queue", with(asked.clone(), json!({"limit": 3, "cursor": cursor})));
            ids.extend_from_slice(items(&column(&page["jobs"], "id")));
            examined += page["searched"]["jobs"].as_u64().unwrap();
            cursor = page["next_cursor"].clone();
            assert_eq!(page["searched"]["complete"], cursor.is_null());
            if cursor.is_null() {
                break;
            }
            mentions(&page["searched"]["message"], &["Earlier jobs have not been searched"]);
        }
        assert_eq!((&ids, examined), (&expected, 14));
    }
}

#[test]
fn a_secret_cannot_be_guessed_by_searching_for_it() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    convoi.add_config("[servers.unused]\nhost = '127.0.0.1'\nuser = 'x'\npassword = 'correct-horse-battery'");
    mcp.exec("web", "echo the password is correct-horse-battery");
    assert_eq!(items(&found(mcp, json!({"output": "the password is"}))).len(), 1);
    for asked in [json!({"search": "correct-ho"}), json!({"output": "correct-ho"})] {
        assert_eq!(found(mcp, asked), json!([]));
    }
}
