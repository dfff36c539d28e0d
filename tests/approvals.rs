//! Jobs that wait for a person.

use crate::support::*;

const ASK: &str = "[policy]\nask = ['wipe-demo']";

fn wipe(argument: &str) -> Value {
    json!({"name": "task_exec", "arguments": {"alias": "web", "cmd": format!("wipe-demo {argument}")}})
}

fn answer(mcp: &mut Mcp, question: &Value, result: Value) {
    mcp.write(&json!({"jsonrpc": "2.0", "id": question["id"], "result": result}).to_string());
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

#[test]
fn a_job_waits_across_restarts_and_an_approval_covers_what_was_shown_once() {
    let lab = &mut Lab::with_stand_in(ASK);
    let Lab { mcp, convoi, .. } = lab;
    let watcher = mcp.call("join_room", json!({"room_id": "jobs", "display_name": "watcher"}));
    let cmd = format!("echo '\u{1b}[2J{}'\nwipe-demo hidden; false", "x".repeat(600));
    let job = mcp.exec_with("web", &cmd, json!({"wait": 0, "sudo": true, "env": {"A": "b"}, "stdin": "input"}));
    let id = text(&job["id"]);
    has(&job, json!({"status": "awaiting_approval", "approval": {"seal": null}}));
    mentions(text(&job["message"]), &["convoi approve", id, "\"wipe-demo\""]);
    let heard = mcp.call("wait_for_message", json!({"room_id": "jobs", "client_id": watcher["client_id"]}));
    has(&heard, json!({"event": "approval", "job": {"id": id}}));
    fails(&mcp.call("operator/decide", json!({"id": id, "approve": true})), "unknown_tool", &[]);
    convoi.kill();
    for verb in [&["status", id][..], &["jobs"], &["audit"], &["approve", id]] {
        let shown = stdout(&convoi.cli(verb));
        assert!(!shown.contains('\u{1b}') && shown.contains("[2J"), "{shown}");
        if verb.len() == 2 {
            mentions(
                shown,
                &["web (tester@127.0.0.1:", "sudo: root", "env: A=b", "\n  | wipe-demo hidden", "stdin: input"],
            );
        }
    }
    let ended = mcp.ended(id);
    has(&ended, json!({"exit_code": 1}));
    mentions(&ended["approval"]["approved_by"], &["operator"]);
    fails(&convoi.json(&["approve", id]), "not_awaiting_approval", &[]);
    let again = mcp.call("task_retry", json!({"id": id, "wait": 0}));
    convoi.cli(&["deny", text(&again["id"]), "--reason", "not today"]);
    fails(&mcp.status(text(&again["id"])), "denied", &["not today"]);
    let batch = mcp.exec_with("all", "wipe-demo", json!({"wait": 0, "canary": 1}));
    has(&batch, json!({"status": "awaiting_approval", "counts": {"awaiting_approval": 2}}));
    mentions(stdout(&convoi.cli(&["approve", text(&batch["batch_id"])])), &["Approved. "]);
    has(&mcp.ended(text(&batch["batch_id"])), json!({"status": "completed"}));
    assert!(convoi.cli(&["exec", "--yes", "web", "--", "wipe-demo"]).status.success());
    assert_eq!(lab.wipes(), 4);
}

#[test]
fn an_approval_expires_and_does_not_follow_an_alias_to_another_machine() {
    let lab = &mut Lab::with_stand_in(ASK);
    let (record, other) =
        (json!({"alias": "own", "host": "127.0.0.1", "user": "tester", "key_path": "../id"}), lab.other_machine());
    let Lab { mcp, convoi, sshd, .. } = lab;
    mcp.call("server_add", with(record.clone(), json!({"port": sshd.port})));
    let moved = mcp.start("own", "wipe-demo", json!({}));
    mcp.call("server_add", with(record, json!({"port": other})));
    convoi.cli(&["approve", &moved]);
    mcp.when(&moved, |job| job["approval"]["request"].to_string().contains(&format!(":{other})")));

    let gate = mcp.start("web", "until [ -e /tmp/go ]; do sleep 0.05; done", json!({}));
    let unused = mcp.start("web", "wipe-demo", json!({"after": gate}));
    convoi.write("config.toml", convoi.read("config.toml").replace("[policy]", "[policy]\napproval_expires = '1s'"));
    has(&convoi.json(&["approve", &unused]), json!({"status": "pending"}));
    fails(&mcp.exec("web", "wipe-demo"), "approval_expired", &["nothing was done"]);
    sshd.sh("touch /tmp/go");
    fails(&mcp.call("wait_for_task", json!({"task_id": unused})), "approval_expired", &[]);
    assert_eq!(lab.wipes(), 0);
}

#[test]
fn a_person_answers_an_elicitation_in_the_older_form() {
    let lab = Lab::with_stand_in(ASK);
    let mcp = &mut Mcp::spawn(lab.convoi.command(&["mcp", "--lang", "fr"]));
    mcp.initialize_with("2025-06-18", json!({"elicitation": {}}));
    let refusals = [json!({"action": "decline"}), json!({"action": "accept", "content": {"approve": false}})];
    for (result, status) in refusals.map(|it| (it, "failed")).into_iter().chain([(yes(), "completed")]) {
        mcp.send("tools/call", wipe("'\u{1b}[2J'"));
        let question = mcp.reply();
        has(&question, json!({"method": "elicitation/create"}));
        mentions(text(&question["params"]["message"]), &["approbation", "cmd: wipe-demo '\\u{1b}[2J'"]);
        answer(mcp, &question, result);
        has(&mcp.finish(), json!({"status": status}));
    }
    // An answer to a daemon that has died approves nothing for the next.
    mcp.begin("task_exec", json!({"alias": "web", "cmd": "wipe-demo", "wait": 0}));
    let stale = mcp.reply();
    lab.convoi.kill();
    let question = mcp.reply();
    answer(mcp, &stale, yes());
    answer(mcp, &question, json!({"action": "cancel"}));
    has(&mcp.finish(), json!({"status": "awaiting_approval"}));
    assert_eq!(lab.wipes(), 1);
}

#[test]
fn a_person_answers_an_elicitation_in_the_newer_form_for_that_call_alone() {
    let lab = Lab::with_stand_in(ASK);
    let mcp = &mut Mcp::spawn(lab.convoi.command(&["mcp"]));
    mcp.declare(json!({"elicitation": {"form": {}}}));
    let [first, second] = ["one", "two"].map(|argument| mcp.request("tools/call", wipe(argument))["result"].clone());
    has(
        &first,
        json!({"resultType": "input_required", "inputRequests": {"approval": {"method": "elicitation/create"}}}),
    );
    lab.convoi.kill();
    let mut retry = |argument, state: &str| {
        mcp.send(
            "tools/call",
            with(wipe(argument), json!({"requestState": state, "inputResponses": {"approval": yes()}})),
        );
        mcp.finish()
    };
    let (state, other) = (text(&first["requestState"]), text(&second["requestState"]));
    for (argument, state) in [("two", state), ("two", &format!("{}{}", &other[..36], &state[36..])), ("one", "x")] {
        fails(&retry(argument, state), "denied", &["does not belong"]);
    }
    for _ in 0..2 {
        has(&retry("one", state), json!({"status": "completed", "approval": {"approved_by": "elicitation:agent"}}));
    }
    assert_eq!(lab.sshd.sh("cat /tmp/wiped"), "wiped one");
    lab.convoi
        .write("config.toml", lab.convoi.read("config.toml").replace("[policy]", "[policy]\nelicitation = false"));
    has(&mcp.exec_with("web", "wipe-demo", json!({"wait": 0})), json!({"status": "awaiting_approval"}));
}

#[test]
fn a_tool_that_starts_no_job_is_approved_for_one_call() {
    let Lab { mcp, convoi, .. } =
        &mut Lab::new("[policy]\nask_tools = ['server_add']\n[policy.servers.web]\nask_tools = ['fleet_*']", "");
    let added = json!({"alias": "new", "host": "127.0.0.1", "user": "x", "password": "never-shown"});
    let decide = |verb| {
        let waiting = || convoi.json(&["jobs", "--status", "awaiting_approval"])["jobs"][0].clone();
        until("a request waits", || !waiting().is_null());
        stdout(&convoi.cli(&[verb, text(&waiting()["id"])]))
    };
    mcp.begin("server_add", added.clone());
    mentions(decide("approve"), &["tool: server_add", "\"new\"", "***"]);
    mentions(&mcp.finish()["message"], &["saved"]);
    mcp.begin("server_add", added);
    decide("deny");
    fails(&mcp.finish(), "denied", &["denied by operator"]);
    mcp.begin("fleet_status", json!({"alias": "web"}));
    decide("approve");
    has(&mcp.finish(), json!({"servers": [{"reachable": true}]}));
    assert!(!convoi.read("data/audit.jsonl").contains("never-shown"));
}

#[test]
fn a_room_shows_each_event_as_it_was_then() {
    let Lab { mcp, convoi, .. } = &mut Lab::with_stand_in("[policy]\nask = ['wipe-demo']");
    for (room, alias, kind) in [("one", "web", "job"), ("both", "all", "batch")] {
        let member = mcp.call("join_room", json!({"room_id": room, "display_name": "a"}))["client_id"].take();
        let id = mcp.start(alias, "wipe-demo", json!({"notify_room": room}));
        convoi.cli(&["approve", &id]);
        has(&mcp.ended(&id), json!({"status": "completed"}));
        let request = mcp.call("wait_for_message", json!({"room_id": room, "client_id": member}));
        has(&request, json!({"event": "approval", kind: {"status": "awaiting_approval", "completed_at": null}}));
        mentions(&request["message"], &["convoi approve"]);
    }
    assert_eq!(stdout(&convoi.cli(&["rooms", "read", "one"])).matches("Completed").count(), 1);
}

#[test]
fn forgetting_an_old_approval_leaves_a_new_one_for_the_same_call() {
    let Lab { convoi, .. } = &mut Lab::new("[policy]\nask_tools = ['server_note_set']", "");
    let ask = || {
        let mut mcp = Mcp::spawn(convoi.command(&["mcp", "--toolsets", "all"]));
        mcp.declare(json!({"elicitation": {}}));
        mcp.request("tools/call", json!({"name": "server_note_set", "arguments": {"alias": "web", "note": "n"}}))["result"].take()
    };
    for is_purged in [false, true] {
        assert!(ask().get("inputRequests").is_some());
        convoi.approve_next();
        if is_purged {
            has(
                &convoi.json(&["call", "task_purge", r#"{"status": "completed", "dry_run": false}"#]),
                json!({"count": 1}),
            );
        }
        has(&ask(), json!({"structuredContent": {"note": {"note": "n"}}}));
    }
}
