//! Every tool that executes or writes, against each guard. A new tool fails here until it has a line.

use crate::support::*;

/// These change only Convoi's own state, or stop what it keeps open.
#[rustfmt::skip]
const HARM_NO_SERVER: [&str; 29] = [
    "task_cancel", "task_remind", "schedule_remove", "join_room", "send_message", "leave_chat", "server_add", "server_remove",
    "server_group_set", "server_group_remove", "policy_blocklist_add", "policy_blocklist_remove", "task_purge",
    "server_note_set", "server_note_remove", "snapshot_create", "snapshot_delete", "shell_create", "shell_close", "tunnel_close",
    "tunnel_allowlist_add", "tunnel_allowlist_remove", "api_add", "api_remove", "project_set", "project_remove", "work_start",
    "work_log", "work_end",
];
/// These do not touch `/tmp/wiped`, so no rule on it stops them.
const HARM_OTHERWISE: [&str; 2] = ["tmux_kill", "tunnel_create"];

/// A call that would add a line to `/tmp/wiped`, or replace it.
fn harmful(tool: &str, made: &Value) -> Option<Value> {
    let command = json!({"alias": "web", "cmd": "wipe-demo"});
    let paths = json!({"local": "file", "remote": "/tmp/wiped"});
    let upload = json!({"alias": "web", "direction": "upload", "force": true, "sudo": true});
    Some(match tool {
        "task_exec" => with(command, json!({"skip_policy": true, "force": true})),
        "task_exec_sequence" => json!({"alias": "web", "commands": ["wipe-demo"], "skip_policy": true}),
        "task_transfer" => with(upload, paths),
        "task_transfer_multi" => with(upload, json!({"files": [paths]})),
        "task_workflow" => json!({"steps": [{"name": "a", "tool": "task_exec", "arguments": command}]}),
        "task_reboot" => with(command, json!({"timeout": 1})),
        "runbook_run" => json!({"text": "alias: web\nsteps: [{name: a, run: wipe-demo}]"}),
        "file_undo" => json!({"backup": made["backup"]}),
        "task_retry" => json!({"id": made["failed"]}),
        "task_retry_all" => json!({"status": "failed", "limit": 1}),
        "task_exec_interactive" => command,
        "task_input" => json!({"id": made["terminal"], "text": "wipe-demo", "wait": 0}),
        "shell_exec" => json!({"session_id": made["shell"], "command": "wipe-demo", "skip_policy": true}),
        "tmux_create" => json!({"alias": "web", "start_cmd": "wipe-demo"}),
        "tmux_exec" => with(command, json!({"session": "t"})),
        "tmux_kill" => json!({"alias": "web", "session": "t"}),
        "tunnel_create" => json!({"name": "t", "type": "socks", "listen_port": made["port"], "via": "web"}),
        "file_write" => json!({"source": on("web", "/tmp/wiped"), "content": "wiped\n", "sudo": true}),
        "file_edit" => json!({"source": on("web", "/tmp/wiped"), "new_content": "wiped\n", "sudo": true}),
        "snapshot_restore" => {
            json!({"snapshot_id": "s", "target": {"type": "remote", "alias": "web"}, "dry_run": false, "force": true, "sudo": true})
        }
        "ssh_authorize_key" => json!({
            "target_alias": "web", "source": {"type": "alias", "alias": "far"}, "user": "root",
            "authorized_keys_path": "/tmp/wiped", "dry_run": false,
        }),
        "schedule_set" => json!({"name": "s", "every": "1d", "tool": "task_exec", "arguments": command}),
        _ if HARM_NO_SERVER.contains(&tool) => return None,
        _ => panic!("{tool} is in neither list"),
    })
}

#[test]
fn no_tool_gets_past_a_deny_rule_a_read_only_server_or_a_tokens_scope() {
    let lab = &mut Lab::with_stand_in("[local]\nroots = ['work']");
    lab.convoi.write("work/file", "wiped\n");
    let (port, mcp) = (free_port(), &mut lab.mcp);
    lab.convoi.add_config(&format!("[tunnels]\nports = [{port}]"));
    let [failed, _] = [(); 2].map(|()| mcp.exec("web", "[ -e /tmp/armed ] && wipe-demo")["id"].take());
    let terminal = mcp.call("task_exec_interactive", json!({"alias": "web", "cmd": "sh", "wait": 0}))["id"].take();
    let shell = mcp.call("shell_create", json!({"alias": "web"}))["id"].take();
    lab.sshd.sh("echo wiped >/tmp/wiped");
    let emptied = json!({"source": on("web", "/tmp/wiped"), "content": "", "backup": true, "sudo": true});
    let backup = mcp.call("file_write", emptied)["backup"].take();
    let made = json!({"backup": backup, "failed": failed, "terminal": terminal, "shell": shell, "port": port});
    mcp.call("tmux_create", json!({"alias": "web", "name": "t"}));
    lab.sshd.sh("touch /tmp/armed; echo wiped >/tmp/wiped");
    mcp.call(
        "snapshot_create",
        json!({"source": {"type": "remote", "alias": "web"}, "paths": ["/tmp/wiped"], "tag": "s"}),
    );
    lab.sshd.sh(": >/tmp/wiped");
    let http =
        Http::serve(&lab.convoi, "[http.tokens.few]\nsecret = 'few-secret'\nservers = ['far']\ntoolsets = ['all']");
    let listed = lab.mcp.request("tools/list", json!({}))["result"]["tools"].clone();
    let acting =
        items(&listed).iter().filter(|tool| tool["annotations"]["readOnlyHint"] == false).map(|it| text(&it["name"]));
    let (plain, file) = (lab.convoi.read("config.toml"), format!("{:?}", lab.convoi.path("work/file")));
    let harmful = |tool| {
        Some(serde_json::from_str::<Value>(&harmful(tool, &made)?.to_string().replace("\"file\"", &file)).unwrap())
    };
    let calls: Vec<_> = acting.clone().filter_map(|tool| Some((tool, harmful(tool)?))).collect();
    for guarded in [
        format!("{plain}[policy]\ndeny = ['wipe-demo']\ndeny_paths = ['/tmp/wiped']"),
        format!("{plain}[policy.servers.web]\nallow = ['true']"),
        format!("{plain}[policy.servers.web]\ndeny_tools = ['*']"),
        plain.replace("[servers.web]", "[servers.web]\nreadonly = true"),
    ] {
        lab.convoi.write("config.toml", &guarded);
        for (tool, arguments) in
            calls.iter().filter(|(tool, _)| !(HARM_OTHERWISE.contains(tool) && guarded.contains("deny_paths")))
        {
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
        let code = answer["error"]["code"].as_str().unwrap_or_default();
        assert!(code == "denied" || code.starts_with("unknown_") || answer["count"] == 0, "{tool}: {answer}");
    }
    assert_eq!(lab.wipes(), 0);
    // Unguarded, each call does what it was stopped from doing.
    for (tool, arguments) in &calls {
        lab.sshd.sh("install -m 666 /dev/null /tmp/wiped");
        // Nothing really reboots.
        let error = if *tool == "task_reboot" { json!({"code": "timeout"}) } else { Value::Null };
        has(&http.call(tool, arguments.clone()), json!({"error": error}));
        until(tool, || lab.wipes() == usize::from(*tool != "schedule_set" && !HARM_OTHERWISE.contains(tool)));
    }
}
