//! Every tool that executes or writes, against each guard. A new tool fails here until it has a line.

use crate::support::*;

/// These change only Convoi's own state.
#[rustfmt::skip]
const REACH_NO_SERVER: [&str; 12] = [
    "task_cancel", "task_remind", "schedule_remove", "join_room", "send_message", "leave_chat", "server_add", "server_remove",
    "server_group_set", "server_group_remove", "policy_blocklist_add", "policy_blocklist_remove",
];

/// A call that would add a line to `/tmp/wiped`, or replace it.
fn harmful(tool: &str, failed: &Value) -> Option<Value> {
    let command = json!({"alias": "web", "cmd": "wipe-demo"});
    let paths = json!({"local": "file", "remote": "/tmp/wiped"});
    let upload = json!({"alias": "web", "direction": "upload", "force": true, "sudo": true});
    Some(match tool {
        "task_exec" => with(command, json!({"skip_policy": true, "force": true})),
        "task_exec_sequence" => json!({"alias": "web", "commands": ["wipe-demo"], "skip_policy": true}),
        "task_transfer" => with(upload, paths),
        "task_transfer_multi" => with(upload, json!({"files": [paths]})),
        "task_workflow" => json!({"steps": [{"name": "a", "tool": "task_exec", "arguments": command}]}),
        "task_retry" => json!({"id": failed["id"]}),
        "schedule_set" => json!({"name": "s", "every": "1d", "tool": "task_exec", "arguments": command}),
        _ if REACH_NO_SERVER.contains(&tool) => return None,
        _ => panic!("{tool} is in neither list"),
    })
}

#[test]
fn no_tool_gets_past_a_deny_rule_a_read_only_server_or_a_tokens_scope() {
    let lab = &mut Lab::with_stand_in("[local]\nroots = ['work']");
    lab.convoi.write("work/file", "wiped\n");
    let failed = lab.mcp.exec("web", "[ -e /tmp/armed ] && wipe-demo");
    lab.sshd.sh("touch /tmp/armed");
    let http =
        Http::serve(&lab.convoi, "[http.tokens.few]\nsecret = 'few-secret'\nservers = ['far']\ntoolsets = ['all']");
    let listed = lab.mcp.request("tools/list", json!({}))["result"]["tools"].clone();
    let acting =
        items(&listed).iter().filter(|tool| tool["annotations"]["readOnlyHint"] == false).map(|it| text(&it["name"]));
    let (plain, file) = (lab.convoi.read("config.toml"), format!("{:?}", lab.convoi.path("work/file")));
    let harmful = |tool| {
        Some(serde_json::from_str::<Value>(&harmful(tool, &failed)?.to_string().replace("\"file\"", &file)).unwrap())
    };
    let calls: Vec<_> = acting.clone().filter_map(|tool| Some((tool, harmful(tool)?))).collect();
    for guarded in [
        format!("{plain}[policy]\ndeny = ['wipe-demo']\ndeny_paths = ['/tmp/wiped']"),
        format!("{plain}[policy.servers.web]\nallow = ['true']"),
        format!("{plain}[policy.servers.web]\ndeny_tools = ['*']"),
        plain.replace("[servers.web]", "[servers.web]\nreadonly = true"),
    ] {
        lab.convoi.write("config.toml", &guarded);
        for (tool, arguments) in &calls {
            let answer = lab.mcp.call(tool, arguments.clone());
            assert_eq!(answer["error"]["code"], "denied", "{tool} under {guarded}: {answer}");
        }
    }
    lab.convoi.write("config.toml", format!("{plain}[policy]\ndeny_tools = ['*']"));
    for tool in acting {
        fails(&lab.mcp.call(tool, harmful(tool).unwrap_or(json!({}))), "denied", &[tool]);
    }
    lab.convoi.write("config.toml", &plain);
    for (tool, arguments) in &calls {
        let answer = http.bearing("few-secret").call(tool, arguments.clone());
        assert!(["denied", "unknown_id"].contains(&text(&answer["error"]["code"])), "{tool}: {answer}");
    }
    assert_eq!(lab.wipes(), 0);
    // Unguarded, each call does what it was stopped from doing.
    for (tool, arguments) in &calls {
        lab.sshd.sh("install -m 666 /dev/null /tmp/wiped");
        has(&http.call(tool, arguments.clone()), json!({"error": null}));
        assert_eq!(lab.wipes(), usize::from(*tool != "schedule_set"), "{tool}");
    }
}
