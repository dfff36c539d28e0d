//! The audit.

use crate::support::*;

fn records(convoi: &Convoi, filters: &[&str]) -> Value {
    let lines = stdout(&convoi.cli(&[&["audit", "export"], filters].concat()));
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

#[test]
fn it_says_who_asked_what_where_with_verdict_and_outcome() {
    let Lab { mcp, convoi, .. } = &mut Lab::with_stand_in("[policy]\ndeny = ['wipe-demo']\nask = ['id']");
    let job = mcp.exec_with("web", "exit 3", json!({"stdin": "not kept"}));
    mcp.exec("far", "wipe-demo");
    mcp.status(text(&job["id"]));
    convoi.kill();
    convoi.cli(&["exec", "--yes", "web", "--", "id"]);
    Mcp::open(convoi.command(&["mcp"])).call("server_remove", json!({"alias": "web"}));
    mcp.call("server_group_set", json!({"name": "g", "aliases": ["web"]}));
    let expected = json!([
        {"seq": 1, "event": "call", "id": job["id"], "who": "agent", "tool": "task_exec", "servers": ["web"], "verdict": "allow"},
        {"event": "ended", "id": job["id"], "outcome": "failed", "code": "exit_status", "exit_code": 3},
        {"who": "agent", "servers": ["far"], "arguments": {"cmd": "wipe-demo"}, "verdict": "deny", "code": "denied"},
        {"who": "operator", "verdict": "ask"},
        {"event": "approval", "verdict": "allow"},
        {"event": "ended", "outcome": "completed"},
        {"tool": "server_remove", "verdict": "deny", "code": "toolset_off"},
        {"event": "call", "tool": "server_group_set"},
        {"event": "outcome", "outcome": "completed"},
    ]);
    has(&records(convoi, &[]), expected);
    assert!(!convoi.read("data/audit.jsonl").contains("not kept"));
    for (filter, numbers) in [
        (["--verdict", "deny"], json!([3, 7])),
        (["--alias", "far"], json!([3])),
        (["--who", "operator"], json!([4, 5])),
        (["--id", &text(&job["id"])[..8]], json!([1, 2])),
        (["--tool", "server_group_set"], json!([8, 9])),
        (["--since", "2999-01-01T00:00:00Z"], json!([])),
    ] {
        assert_eq!(column(&records(convoi, &filter), "seq"), numbers, "{filter:?}");
    }
    mentions(stdout(&convoi.cli(&["--lang", "fr", "audit", "--since", "1h"])), &["QUI", "wipe-demo", "refusé"]);
    has(&convoi.json(&["audit", "--limit", "1"]), json!({"seq": 9}));
    let ending = stdout(&convoi.cli(&["audit", "--id", text(&job["id"]), "--limit", "1"]));
    mentions(ending, &["agent:tests", "(ended) task_exec ", "failed"]);
}

#[test]
fn any_alteration_breaks_the_chain_and_a_crash_or_a_rotation_does_not() {
    let convoi = Convoi::new("[servers.web]\nhost = '127.0.0.1'\nport = 1");
    let act = || convoi.cli(&["exec", "web", "--", "true"]);
    (0..3).for_each(|_| _ = act());
    let whole = convoi.read("data/audit.jsonl");
    for (harm, part) in [
        ("sed -i 3s/operator/agent/", "audit.jsonl:3 has been altered"),
        ("sed -i 2d", "record 3, where record 2"),
        ("sed -i '$d'", "ends at record 5"),
        ("rm", "ends at record 0"),
    ] {
        convoi.sh(&format!("{harm} ../data/audit.jsonl"));
        fails(&convoi.json(&["audit", "verify"]), "audit_broken", &[part]);
        convoi.write("data/audit.jsonl", &whole);
    }
    let other = Convoi::new(&convoi.read("config.toml"));
    (0..3).for_each(|_| _ = other.cli(&["exec", "web", "--", "true"]));
    convoi.write("data/audit.jsonl", other.read("data/audit.jsonl"));
    fails(&convoi.json(&["audit", "verify"]), "audit_broken", &["rewritten"]);
    convoi.kill();
    convoi.write("data/audit.jsonl", whole + "{\"seq\":7,\"at\":\"20");
    act();
    has(&convoi.json(&["audit", "verify"]), json!({"ok": true, "records": 8}));
    convoi.sh("mv ../data/audit.jsonl earlier");
    act();
    fails(&convoi.json(&["audit", "verify"]), "audit_broken", &["record 9"]);
    has(&convoi.json(&["audit", "verify", "earlier"]), json!({"records": 10}));
}

#[test]
fn what_cannot_be_recorded_does_not_run() {
    let lab = &mut Lab::with_stand_in("");
    let Lab { mcp, convoi, sshd, .. } = lab;
    let running = mcp.start("web", "until [ -e /tmp/go ]; do sleep 0.05; done; touch /tmp/done", json!({}));
    mcp.when(&running, |job| job["status"] == "running");
    // Each swap is one rename. While the name is free, the daemon takes that for a rotation and starts a new file.
    convoi.sh("cd ../data; ln audit.jsonl aside; ln -s output folder; mv -T folder audit.jsonl");
    fails(&mcp.exec("web", "wipe-demo"), "storage", &["audit.jsonl"]);
    fails(&mcp.call("server_group_set", json!({"name": "g", "aliases": ["web"]})), "storage", &["Nothing was done"]);
    has(&mcp.call("server_group_list", json!({})), json!({"groups": []}));
    sshd.sh("touch /tmp/go");
    until("the command has ended", || sshd.holds("test -e /tmp/done"));
    convoi.sh("cd ../data; mv -T aside audit.jsonl");
    has(&mcp.ended(&running), json!({"status": "completed"}));
    has(&convoi.json(&["audit", "verify"]), json!({"records": 2}));
    has(&mcp.call("task_queue", json!({})), json!({"jobs": [{"id": running}]}));
    assert_eq!(lab.wipes(), 0);
}
