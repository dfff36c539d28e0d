//! MCP, schemas and arguments.

use crate::support::*;

const SERVER: &str = "[servers.web]\nhost = '127.0.0.1'\nport = 1";

fn tools(mcp: &mut Mcp) -> Value {
    mcp.request("tools/list", json!({}))["result"]["tools"].clone()
}

#[test]
fn the_official_client_holds_a_whole_conversation() {
    let lab = Lab::default();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/client/conversation.js");
    let output = lab.convoi.program("node").args([script, env!("CARGO_BIN_EXE_convoi")]).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
}

#[test]
fn every_revision_is_served_before_and_after_a_restart() {
    let convoi = Convoi::new(SERVER);
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"] {
        let mut mcp = Mcp::spawn(convoi.command(&["mcp"]));
        if revision == "2026-07-28" {
            mcp.declare(json!({}));
            mentions(&mcp.request("server/discover", json!({}))["result"], &[revision, "wait_for_task"]);
        } else {
            has(
                &mcp.initialize(revision)["result"],
                json!({"protocolVersion": revision, "serverInfo": {"name": "convoi"}}),
            );
        }
        for _ in 0..2 {
            has(&mcp.request("tools/list", json!({}))["result"]["tools"][0], json!({"name": "task_exec"}));
            has(
                &mcp.request("tools/call", json!({"name": "server_list"}))["result"]["structuredContent"],
                json!({"total": 1}),
            );
            convoi.kill();
        }
    }
}

fn assert_plain(schema: &Value, place: &str) {
    let fields = schema.as_object().unwrap_or_else(|| panic!("{place} is a boolean schema"));
    assert!(schema["type"].is_string() || schema["anyOf"].is_array(), "{place} has no single type: {schema}");
    assert!(
        !["$ref", "$schema", "$defs", "format", "oneOf", "allOf", "const"].iter().any(|key| fields.contains_key(*key)),
        "{place}: {schema}"
    );
    let named = schema["properties"].as_object().into_iter().flatten().map(|(name, inner)| (name.as_str(), inner));
    let unnamed = schema["anyOf"]
        .as_array()
        .into_iter()
        .flatten()
        .chain(schema.get("items"))
        .chain(schema.get("additionalProperties"));
    named
        .chain(unnamed.map(|inner| ("", inner)))
        .for_each(|(name, inner)| assert_plain(inner, &format!("{place}.{name}")));
}

#[test]
fn schemas_are_plain_described_and_small_in_both_languages() {
    let convoi = Convoi::new("");
    let reading = regex::Regex::new(
        "^(get|diff|wait|infra)_|_(list|read|get|status|stats|diff|logs|check|output|queue|wait|history|resolve|\
                 inventory|diagnostics|health|sources)$|^(help|guide|tail_file)$",
    );
    let adding =
        regex::Regex::new("^(task_remind|join_room|send_message|leave_chat|server_note_set|snapshot_create|work_.*)$");
    let (reading, adding) = (reading.unwrap(), adding.unwrap());
    for language in ["en", "fr"] {
        for tool in items(&tools(&mut Mcp::open(convoi.command(&["mcp", "--toolsets", "all", "--lang", language])))) {
            let name = text(&tool["name"]);
            for schema in [&tool["inputSchema"], &tool["outputSchema"]] {
                has(schema, json!({"type": "object", "anyOf": null}));
                assert_plain(schema, name);
            }
            let arguments = tool["inputSchema"]["properties"]
                .as_object()
                .unwrap()
                .values()
                .map(|argument| &argument["description"]);
            for sentence in arguments.chain([&tool["description"], &tool["title"]]).map(text) {
                assert!(!sentence.is_empty() && !sentence.ends_with("[]"), "{name}: {sentence}");
            }
            let (reads, adds) = (reading.is_match(name), adding.is_match(name));
            has(&tool["annotations"], json!({"readOnlyHint": reads, "destructiveHint": !reads && !adds}));
        }
        let usual = tools(&mut Mcp::open(convoi.command(&["mcp", "--lang", language])));
        let size: usize =
            ["name", "description", "inputSchema"].iter().map(|field| column(&usual, field).to_string().len()).sum();
        assert!(items(&usual).len() <= 32 && size <= 26_000, "{size}");
        println!("{language}: {size} bytes");
    }
}

#[test]
fn a_toolset_that_is_off_is_neither_listed_nor_callable() {
    let convoi = Convoi::new("");
    let mut mcp = Mcp::open(convoi.command(&["mcp"]));
    assert!(!tools(&mut mcp).to_string().contains("server_group_list"));
    fails(&mcp.call("server_group_list", json!({})), "toolset_off", &["inventory"]);
    mentions(
        &mcp.call("help", json!({"tool": "server_group_list"}))["tools"][0]["hint"],
        &["--toolsets default,inventory"],
    );
    has(&convoi.json(&["call", "server_group_list"]), json!({"groups": []}));
    convoi.write("config.toml", "toolsets = ['default', 'inventory']");
    has(&mcp.call("server_group_list", json!({})), json!({"groups": []}));
    mentions(stderr(&convoi.cli(&["mcp", "--toolsets", "inventry"])), &["inventory"]);
}

#[test]
fn arguments_are_taken_as_clients_send_them() {
    let Lab { mcp, .. } = &mut Lab::default();
    let stringified = json!({"env": "{\"A\": \"b\"}", "okCodes": "[3]", "timeout": "20", "sudo": "true", "pty": "false", "cwd": null, "priority": 1.0, "retries": "null"});
    has(
        &mcp.exec_with("web", "echo $A $(id -u); exit 3", stringified),
        json!({"status": "completed", "stdout": "b 0\n", "priority": 1}),
    );
    has(
        &mcp.call("task_exec_sequence", json!({"alias": "web", "commands": "[\"true\", {\"command\": \"echo 1\"}]"})),
        json!({"stdout": "1\n"}),
    );
    has(
        &mcp.call("task_exec_sequence", json!({"alias": "web", "commands": ["true", "[ 1 ]"], "timeout": 1e300})),
        json!({"status": "completed"}),
    );
}

#[test]
fn bad_input_gets_its_own_error_and_makes_no_job() {
    let convoi = Convoi::new(&format!("[limits]\nunfinished_jobs = 1\n{SERVER}"));
    let mut mcp = convoi.mcp();
    for (more, code, parts) in [
        (json!({"comand": "x", "cmd": null, "timeout": "soon"}), "unknown_argument", &["comand", "cmd"][..]),
        (json!({"cmd": null}), "missing_argument", &["cmd"]),
        (json!({"cmd": 5}), "bad_argument", &["cmd", "a string"]),
        (json!({"cmd": " "}), "bad_argument", &["empty"]),
        (json!({"cmd": "a\0b"}), "bad_argument", &["NUL"]),
        (json!({"timeout": -1}), "bad_argument", &["timeout", "0 or more"]),
        (json!({"ok_codes": [0, 256]}), "bad_argument", &["ok_codes[1]", "255"]),
        (json!({"env": {"A;B": "c"}}), "bad_argument", &["A;B"]),
        (json!({"priority": u64::MAX}), "bad_argument", &["priority"]),
        (json!({"run_at": "tomorrow"}), "bad_argument", &["RFC 3339"]),
        (json!({"rappel": 1, "remind_after": 2}), "bad_argument", &["two spellings"]),
        (json!({"alias": []}), "no_match", &[]),
        (json!({"cmd": "x".repeat((1 << 20) + 1)}), "too_large", &["cmd", "1.0 MiB"]),
        (json!({"stdin": "x".repeat(20 << 20)}), "too_large", &["stdin", "8.0 MiB"]),
    ] {
        fails(&mcp.exec_with("web", "true", more), code, parts);
    }
    fails(
        &mcp.call("task_exec_sequence", json!({"alias": "web", "commands": [{"command": "x", "timeuot": 1}]})),
        "unknown_argument",
        &["commands[0].timeuot", "timeout"],
    );
    fails(&mcp.upload("web", "a", "b", json!({"direction": "sideways"})), "bad_argument", &["upload, download"]);
    fails(&mcp.call("task_exce", json!({})), "unknown_tool", &["task_exce"]);
    ["", "zz", "é", &"0".repeat(99)].into_iter().for_each(|id| fails(&mcp.status(id), "unknown_id", &[]));
    has(&mcp.exec_with("web", "true", json!({"dry_run": true})), json!({"dry_run": true, "aliases": ["web"]}));
    has(&mcp.call("task_queue", json!({})), json!({"jobs": []}));
    mcp.start("web", "true", json!({"run_at": "2999-01-01T00:00:00Z"}));
    fails(&mcp.exec("web", "true"), "too_large", &["unfinished"]);

    mcp.write("{not json");
    has(&mcp.reply(), json!({"id": null, "error": {"code": -32700}}));
    let oversized = mcp.begin("task_exec", json!({"alias": "web", "cmd": "x".repeat(65 << 20)}));
    has(&mcp.reply(), json!({"id": oversized, "error": {"code": -32600}}));
    has(&mcp.call("server_list", json!({})), json!({"total": 1}));
}

#[test]
fn a_cancelled_call_leaves_its_job_alone() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    let request = mcp.begin(
        "task_exec",
        json!({"alias": "web", "cmd": "touch /tmp/begun; until [ -e /tmp/go ]; do sleep 0.05; done"}),
    );
    until("the command starts", || sshd.holds("test -e /tmp/begun"));
    mcp.write(
        &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request}}).to_string(),
    );
    let listing = mcp.call("task_queue", json!({}));
    sshd.sh("touch /tmp/go");
    has(&mcp.ended(text(&listing["jobs"][0]["id"])), json!({"status": "completed"}));
}
