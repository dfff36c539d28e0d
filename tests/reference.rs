//! Each of the 82 tools of mcp-sftp-orchestrator, called as its users call it. The real package gives the list.

use std::collections::BTreeSet;

use crate::support::*;

struct Tour {
    mcp: Mcp,
    called: BTreeSet<String>,
}

impl Tour {
    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value, expected: Value) -> Value {
        let result = self.mcp.call(tool, arguments);
        has(&result, with(json!({"error": null}), expected));
        self.called.insert(tool.to_owned());
        result
    }

    #[track_caller]
    fn says(&mut self, tool: &str, arguments: Value, part: &str) {
        mentions(self.call(tool, arguments, json!({})), &[part]);
    }
}

fn servers(tour: &mut Tour, convoi: &Convoi, sshd: &Sshd) {
    let vps = json!({"alias": "vps"});
    tour.says("server_add", json!({"alias": "vps", "host": "127.0.0.1", "port": sshd.port, "user": "tester", "keyPath": convoi.path("id"), "readonly": false}), "vps");
    tour.says("server_list", json!({}), "vps");
    tour.says("server_group_set", json!({"name": "g", "aliases": ["vps", "web"]}), "2");
    tour.call("server_group_list", json!({}), json!({"groups": [{"aliases": ["vps", "web"]}]}));
    tour.call(
        "fleet_status",
        json!({"alias": "g", "timeout_s": 30}),
        json!({"servers": [{"reachable": true}, {"reachable": true}]}),
    );
    let note = json!({"description": "Shop", "services": ["nginx"], "warnings": ["No reboot by day"], "conventions": ["a"], "note": "n"});
    tour.call("server_note_set", with(vps.clone(), note.clone()), json!({"note": note}));
    tour.call("server_note_set", json!({"alias": "vps", "intervention": "Patched"}), json!({"note": note}));
    tour.call(
        "server_note_get",
        vps.clone(),
        json!({"description": "Shop", "last_intervention": {"summary": "Patched"}}),
    );
    tour.call("server_note_list", json!({}), json!({"count": 1, "notes": {"vps": note}}));
    for alias in ["vps", "g"] {
        tour.call(
            "task_exec",
            json!({"alias": alias, "cmd": "true"}),
            json!({"warnings": ["Note on vps: No reboot by day"]}),
        );
    }
    tour.call(
        "infra_overview",
        json!({"live": false, "force": true, "compact": true, "timeoutMs": 9}),
        json!({"servers": [{}, {"description": "Shop"}, {}]}),
    );
    tour.call("infra_audit", json!({"compact": true}), json!({"groups": ["g"], "notes": ["vps"], "server_count": 3}));
    tour.call("server_note_remove", vps.clone(), json!({"removed": true}));
    tour.call("server_group_remove", json!({"name": "g"}), json!({}));
    tour.call("server_remove", vps, json!({}));
    tour.call("system_diagnostics", json!({"verbose": true}), json!({"groups": [], "notes": [], "server_count": 2}));
    tour.call("policy_blocklist_add", json!({"pattern": "uptime"}), json!({"command_blocklist": ["uptime"]}));
    fails(&tour.mcp.exec_with("web", "uptime", json!({"skip_policy": true})), "denied", &[]);
    tour.call("policy_blocklist_list", json!({}), json!({"command_blocklist": ["uptime"]}));
    tour.call("policy_blocklist_remove", json!({"pattern": "uptime"}), json!({"command_blocklist": []}));
    tour.says("help", json!({"tool": "file_edit"}), "old_string");
    for section in ["index", "sources", "file-editing", "workflows", "cheatsheet", "audit", "security", "pitfalls"] {
        assert!(text(&tour.call("guide", json!({"section": section}), json!({}))["message"]).len() > 200);
    }
}

fn keys(tour: &mut Tour, convoi: &Convoi, sshd: &Sshd) {
    let key = convoi.sh("ssh-keygen -q -t ed25519 -N '' -C new -f ../home/.ssh/new; cat ../home/.ssh/new.pub");
    sshd.add_user("other", "/bin/sh");
    let asked = json!({"target_alias": "web", "source": {"type": "string", "pubkey": key}, "user": "other", "comment": "it's $(x)"});
    tour.call(
        "ssh_authorize_key",
        asked.clone(),
        json!({"dry_run": true, "applied": false, "path": "/home/other/.ssh/authorized_keys"}),
    );
    let asked = with(asked, json!({"dry_run": false, "force": true}));
    tour.call("ssh_authorize_key", asked.clone(), json!({"applied": true}));
    tour.call(
        "ssh_authorize_key",
        with(asked.clone(), json!({"source": {"type": "local_path", "path": "~/.ssh/new"}})),
        json!({"already_present": true}),
    );
    tour.call(
        "ssh_authorize_key",
        with(asked.clone(), json!({"source": {"type": "alias", "alias": "far"}})),
        json!({"applied": true}),
    );
    assert_eq!(
        sshd.sh("cd /home/other/.ssh; stat -c '%a %U' . *; ssh-keygen -lf * | grep -c \"it's \\$(x)\""),
        "700 other\n600 other\n2"
    );
    fails(&tour.mcp.call("ssh_authorize_key", with(asked.clone(), json!({"user": "$(x)"}))), "not_found", &["account"]);
    fails(
        &tour.mcp.call(
            "ssh_authorize_key",
            with(asked, json!({"source": {"type": "string", "pubkey": format!("{key}\n{key}")}})),
        ),
        "bad_argument",
        &[],
    );
}

fn jobs(tour: &mut Tour, convoi: &Convoi) {
    let done = json!({"status": "completed"});
    tour.call(
        "task_purge",
        json!({"status": "all_terminal", "olderThanDays": 1, "dry_run": false}),
        json!({"count": 0}),
    );
    tour.call("task_purge", json!({"status": "completed"}), json!({"count": 3, "dry_run": true}));
    tour.call("task_purge", json!({"status": "completed", "dry_run": false}), json!({"count": 3}));
    let job = tour.call(
        "task_exec",
        json!({"alias": "web", "cmd": "echo hi", "timeout": 0, "rappel": 9, "force": true, "dry_run": false}),
        json!({"stdout": "hi\n"}),
    );
    tour.call("task_status", json!({"id": job["id"]}), done.clone());
    let steps = json!(["echo 1", {"command": "echo 2", "timeout": 5, "continueOnError": true}]);
    tour.call(
        "task_exec_sequence",
        json!({"alias": "web", "commands": steps, "continueOnError": false}),
        json!({"stdout": "1\n2\n"}),
    );
    let asking = json!({"alias": "web", "cmd": "read -p 'Who? ' a; echo $a", "responses": {"who": "me"}, "interactive": true, "autoRespond": true});
    tour.call("task_exec_interactive", asking, json!({"stdout": "Who? me\r\n"}));
    convoi.write("work/up", "1");
    tour.call(
        "task_transfer",
        json!({"alias": "web", "direction": "upload", "local": "up", "remote": "up", "force": true}),
        done.clone(),
    );
    tour.call(
        "task_transfer_multi",
        json!({"alias": "web", "direction": "download", "files": [{"local": "down", "remote": "up"}]}),
        done.clone(),
    );
    assert_eq!(convoi.read("work/down"), "1");
    let failed = ["a", "b"]
        .map(|name| tour.mcp.exec("web", &format!("test -e {name} || {{ touch {name}; false; }}"))["id"].clone());
    tour.call(
        "task_queue",
        json!({"status": "partial", "limit": 1, "compact": true}),
        json!({"jobs": [{"id": failed[1]}]}),
    );
    tour.call("task_retry", json!({"id": failed[1]}), done.clone());
    tour.call(
        "task_retry_all",
        json!({"status": "both", "dry_run": true}),
        json!({"jobs": [{"retry_of": failed[0], "id": null}]}),
    );
    let retried = tour.call("task_retry_all", json!({"status": "failed", "limit": 5}), json!({"count": 1}));
    tour.call("task_wait", json!({"id": retried["jobs"][0]["id"]}), done);
    tour.call(
        "task_history",
        json!({"alias": "web", "limit": 1, "offset": 2, "compact": true}),
        json!({"jobs": [{"id": failed[1]}], "next_offset": 3}),
    );
    let stats = json!({"total": 9, "by_status": {"failed": 2}, "by_type": {"transfer": 2}, "success_rate": 77.7});
    tour.call("queue_stats", json!({}), json!({"stats": stats, "crashed_jobs": 0}));
    assert!(tour.call("pool_stats", json!({}), json!({}))["by_server"]["web"]["total"].as_u64() > Some(0));
    tour.call(
        "task_logs",
        json!({"level": "info", "search": text(&job["id"]).to_uppercase(), "limit": 5}),
        json!({"logs": [{"level": "info"}]}),
    );
    tour.call("task_purge", json!({"status": "completed", "dry_run": false}), json!({"count": 7}));
    tour.call("task_retry_all", json!({"status": "both"}), json!({"count": 0}));
}

fn files(tour: &mut Tour, convoi: &Convoi, sshd: &Sshd) {
    let (there, web) = (with(on("web", "site/f"), json!({"label": "prod"})), json!({"type": "remote", "alias": "web"}));
    convoi.write("work/site/f", "one\n");
    tour.call(
        "file_write",
        json!({"source": there, "content": "b25lCg==", "encoding": "base64", "createDirs": true, "dryRun": false}),
        json!({"size": 4}),
    );
    tour.call(
        "file_read",
        json!({"source": there, "encoding": "utf8", "offset": 1, "limit": 1}),
        json!({"content": "one\n", "origin": {"label": "prod"}}),
    );
    let create = json!({"source": web, "paths": ["site"], "tag": "one", "message": "m", "recursive": true, "ignorePatterns": []});
    tour.call("snapshot_create", create, json!({"files_count": 1}));
    let project = json!({"name": "p", "local": {"path": "site"}, "servers": {"prod": {"alias": "web", "path": "site", "runtime": {"pm2": 1}}}, "network": {"vpn": true}});
    tour.call("project_set", project, json!({"network": {"vpn": true}}));
    tour.call("project_set", json!({"name": "p", "description": "d", "tags": ["t"], "ignore": ["*.log"]}), json!({}));
    tour.call(
        "project_get",
        json!({"name": "p"}),
        json!({"description": "d", "local": {"path": convoi.path("work/site")}}),
    );
    tour.call(
        "project_resolve",
        json!({"name": "p", "role": "prod"}),
        json!({"remote": on("web", "site"), "runtime": {"pm2": 1}}),
    );
    let work = tour.call(
        "work_start",
        json!({"alias": "web", "project": "p", "tag": "w", "snapshot": true, "paths": ["site"]}),
        json!({"status": "active"}),
    );
    let edited = tour.call(
        "file_edit",
        json!({"source": there, "newContent": "two\n", "backup": true, "replaceAll": false}),
        json!({"added": 1}),
    );
    tour.call("work_log", json!({"id": work["id"], "type": "edit", "detail": "d", "path": "f"}), json!({"events": 1}));
    tour.call("work_end", json!({"id": work["id"], "summary": "Done", "note": true}), json!({"status": "closed"}));
    tour.call(
        "work_list",
        json!({"includeHistory": true}),
        json!({"active": [], "history": [{"summary": "Done", "snapshot_id": work["snapshot_id"]}]}),
    );
    tour.says("server_note_get", json!({"alias": "web"}), "[w] Done");
    tour.says("diff_files", json!({"source1": here("site/f"), "source2": there}), "+two");
    let folders =
        json!({"source1": here("site"), "source2": on("web", "site"), "recursive": false, "compareContent": false});
    tour.call("diff_folders", folders, json!({"identical": ["f"]}));
    tour.call(
        "project_diff",
        json!({"name": "p", "includeDiff": true, "compact": true}),
        json!({"modified": [{"path": "f"}]}),
    );
    tour.call(
        "compare_all_sources",
        json!({"sources": [here("site/f"), there], "includeDiff": false}),
        json!({"drift": true}),
    );
    tour.call(
        "snapshot_list",
        json!({"sourceType": "remote", "sourceAlias": "web", "tag": "one", "limit": 5}),
        json!({"snapshots": [{"message": "m"}]}),
    );
    tour.call(
        "snapshot_diff",
        json!({"snapshot1": "one", "snapshot2": "w"}),
        json!({"stats": {"identical": 1, "modified": 0}}),
    );
    tour.call(
        "snapshot_restore",
        json!({"snapshotId": edited["backup"]["snapshot_id"], "target": web, "dryRun": false, "force": true}),
        json!({}),
    );
    assert_eq!(sshd.sh("cat /home/tester/site/f"), "one");
    tour.call("snapshot_delete", json!({"snapshotId": "one"}), json!({"deleted": true}));
    tour.call("project_remove", json!({"name": "p"}), json!({}));
    tour.call("project_list", json!({}), json!({"count": 0}));
}

fn terminals(tour: &mut Tour) {
    let id = tour.call(
        "shell_create",
        json!({"alias": "web", "workdir": "/tmp", "env": {"A": "1"}, "cmdTimeout": 0}),
        json!({"ready": true}),
    )["id"]
        .clone();
    tour.call(
        "shell_exec",
        json!({"sessionId": id, "command": "echo $PWD $A", "skip_policy": true}),
        json!({"output": "/tmp 1\n"}),
    );
    tour.call("shell_list", json!({}), json!({"sessions": [{"id": id, "command_count": 1}]}));
    tour.call("shell_close", json!({"sessionId": id}), json!({"closed": true}));
    let name = tour.call("tmux_create", json!({"alias": "web"}), json!({}))["session"].clone();
    let session = json!({"alias": "web", "session": name});
    tour.call("tmux_exec", with(session.clone(), json!({"cmd": "echo $((6 * 7))!"})), json!({}));
    until("it has run", || tour.call("tmux_read", session.clone(), json!({})).to_string().contains("42!"));
    tour.call("tmux_kill", session, json!({}));
    tour.call("tmux_list", json!({"alias": "web"}), json!({"sessions": []}));
}

fn network(tour: &mut Tour, convoi: &Convoi, sshd: &Sshd) {
    let (site, port, web) = (sshd.serve_http(), free_port(), json!({"alias": "web"}));
    convoi.json(&["call", "tunnel_allowlist_add", &json!({"port": port}).to_string()]);
    tour.call("tunnel_allowlist_add", json!({"port": port}), json!({"allowlist": [port]}));
    let tunnel = json!({"name": "t", "type": "local", "listen_port": port, "via": "web", "target": format!("localhost:{site}"), "source": "far", "key_path": "k"});
    tour.call("tunnel_create", tunnel, json!({"status": "active"}));
    let url = format!("http://127.0.0.1:{port}/");
    tour.call("check_api_health", json!({"alias": "web", "url": url}), json!({"status": "UP"}));
    tour.call(
        "api_add",
        json!({"alias": "a", "url": url, "auth_method": "none", "health_check_method": "GET", "notes": "n"}),
        json!({}),
    );
    tour.call("api_check", json!({"alias": "a", "server_alias": "web"}), json!({"http_code": 200}));
    tour.call("api_remove", json!({"alias": "a"}), json!({}));
    assert_eq!(tour.call("api_list", json!({}), json!({}))["apis"], json!({}));
    tour.call("tunnel_close", json!({"name": "t"}), json!({}));
    tour.call("tunnel_allowlist_remove", json!({"port": port}), json!({}));
    tour.call("tunnel_list", json!({}), json!({"tunnels": [], "allowlist": []}));
    sshd.add_recorded_programs();
    tour.call("get_system_resources", web.clone(), json!({"disk": {"mount": "/"}}));
    tour.call("get_services_status", web.clone(), json!({"docker": [{}, {"name": "shop"}], "unavailable": []}));
    tour.says("server_inventory", json!({"alias": "web", "force": true, "compact": true}), "broken.service");
    tour.call("get_fail2ban_status", json!({"alias": "web", "jail": "sshd"}), json!({"currently_banned": 2}));
    tour.says(
        "get_pm2_logs",
        json!({"alias": "web", "app": "night job", "lines": 7, "errors": true}),
        r"--lines\n7\n--err\n1\n",
    );
    tour.says(
        "get_docker_logs",
        json!({"alias": "web", "container": "shop", "timestamps": true}),
        r"--timestamps\n--\nshop",
    );
    tour.call(
        "tail_file",
        json!({"alias": "web", "filepath": "/tmp/access", "lines": 1}),
        json!({"returned_lines": 1}),
    );
}

#[test]
fn every_tool_of_the_reference_takes_its_arguments_and_has_its_effect() {
    let lab = Lab::default();
    let theirs = node::start(&lab, std::iter::empty()).request("tools/list", json!({}))["result"]["tools"].take();
    let Lab { mcp, convoi, sshd, .. } = &mut { lab };
    let tour = &mut Tour { mcp: convoi.mcp(), called: BTreeSet::new() };
    servers(tour, convoi, sshd);
    jobs(tour, convoi);
    keys(tour, convoi, sshd);
    files(tour, convoi, sshd);
    terminals(tour);
    network(tour, convoi, sshd);
    assert_eq!(tour.called, items(&theirs).iter().map(|tool| text(&tool["name"]).to_owned()).collect());
    assert_eq!(tour.called.len(), 82);
    for tool in items(&theirs) {
        let names = tool["inputSchema"]["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        // An unknown name is reported before any wrong value, and the last name keeps the call from running.
        let arguments = names.map(String::as_str).chain(["nonsense"]).map(|name| (name, json!([[]])));
        fails(&mcp.call(text(&tool["name"]), arguments.collect()), "unknown_argument", &["nonsense"]);
    }
}

#[test]
fn a_folder_that_the_real_package_wrote_is_imported_whole_and_twice() {
    let lab = Lab::default();
    let (port, web) = (free_port(), json!({"type": "remote", "alias": "vps"}));
    let mut old = node::start(&lab, [("vps".to_owned(), "tester".to_owned())].into_iter());
    lab.convoi.write("work/f", "x");
    let calls = json!([
        ["server_group_set", {"name": "legacy", "aliases": ["vps"]}],
        ["server_note_set", {"alias": "vps", "warnings": ["Fragile"], "intervention": "Moved"}],
        ["api_add", {"alias": "shop", "url": "http://127.0.0.1/", "auth_method": "api_key", "api_key": "sesame"}],
        ["project_set", {"name": "p", "local": {"path": "/srv"}, "servers": {"prod": {"alias": "vps", "path": "/srv"}}}],
        ["policy_blocklist_add", {"pattern": "wipe-demo"}],
        ["tunnel_allowlist_add", {"port": port}],
        ["task_exec", {"alias": "vps", "cmd": "mkdir app; echo once >>app/f; echo out; echo err >&2"}],
        ["task_exec", {"alias": "vps", "cmd": "exit 3"}],
        ["task_exec_sequence", {"alias": "vps", "commands": ["echo a", "false", "echo c"], "continueOnError": true}],
        ["task_transfer", {"alias": "vps", "direction": "upload", "local": lab.convoi.path("work/f"), "remote": "/tmp/f"}],
        ["snapshot_create", {"source": web, "paths": ["/home/tester/app"], "tag": "old"}],
        ["work_start", {"alias": "vps", "tag": "w"}],
        ["tunnel_create", {"name": "t", "type": "socks", "listen_port": port, "via": "vps"}],
    ]);
    items(&calls).iter().for_each(|call| drop(node::call(&mut old, text(&call[0]), call[1].clone())));
    let Lab { mcp, convoi, sshd, .. } = &mut { lab };
    old.begin("task_exec", json!({"alias": "vps", "cmd": "echo twice >>app/f; sleep 99"}));
    until("its queue is saved", || convoi.sh("cat ../node/queue.json || true").contains("sleep 99"));
    drop(old);
    // Its own ssh, which it leaves running.
    let tunnels: Value = serde_json::from_str(&convoi.read("node/tunnels.json")).unwrap();
    convoi.sh(&format!("kill {} || true", tunnels["t"]["pid"]));
    let gone = r#"[{"jobId": "0badcafe", "timestamp": "2020-01-01T00:00:00.000Z", "type": "ssh", "alias": "vps", "command": "uptime"},"#;
    convoi.write("node/history.json", convoi.read("node/history.json").replacen('[', gone, 1));
    let fingerprint = || convoi.sh("find ../node -type f | sort | xargs sha256sum");
    let (before, first) = (fingerprint(), convoi.json(&["import", "../node"]));
    let counts = json!({"notes": 1, "apis": 1, "projects": 1, "journals": 1, "tunnels": 1, "jobs": 5, "history": 1, "snapshots": 1, "deny_patterns": 7});
    has(&first, json!({"servers": ["vps"], "skipped": [], "counts": counts}));
    assert_eq!((convoi.json(&["import", "../node"]), fingerprint()), (first, before));
    let history = mcp.call("task_history", json!({}));
    assert_eq!(column(&history["jobs"], "status"), json!(["crashed", "completed", "failed", "failed", "completed"]));
    has(&history["imported"], json!([{"command": "uptime"}]));
    let id = &text(&history["jobs"][4]["id"])[..8];
    has(&mcp.status(id), json!({"stdout": "out", "stderr": "err", "exit_code": 0}));
    mentions(convoi.read("node/queue.json"), &[id]);
    has(
        &mcp.status(text(&history["jobs"][2]["id"])),
        json!({"results": [{"stdout": "a"}, {"status": "failed"}, {"stdout": "c"}]}),
    );
    has(&mcp.call("task_retry_all", json!({"status": "both"})), json!({"count": 0}));
    fails(&mcp.exec("vps", "wipe-demo"), "denied", &[]);
    mentions(mcp.exec("legacy", "cat app/f"), &[r"once\ntwice\n", "Fragile"]);
    mcp.call("snapshot_restore", json!({"snapshotId": "old", "target": web, "dryRun": false, "force": true}));
    assert_eq!(sshd.sh("cat /home/tester/app/f"), "once");
    until("the tunnel is up", || mcp.call("tunnel_list", json!({}))["tunnels"][0]["status"] == "active");
    has(&mcp.call("work_list", json!({})), json!({"active": [{"tag": "w"}]}));
    mcp.call("tunnel_close", json!({"name": "t"}));
    mentions(&convoi.json(&["import", "../node"])["warnings"], &["t was closed"]);
    has(&mcp.call("tunnel_list", json!({})), json!({"tunnels": []}));
    convoi.sh("cd ../node; echo '{' >apis.json; rm -r infra_snapshots/objects; sed -i s/snap_/other_/ infra_snapshots/index.json; sed -i 's/wipe-demo/a | b/' policies.json; sed -i s/Fragile/New/ server_notes.json");
    assert_eq!(
        column(&convoi.json(&["import", "../node"])["skipped"], "code"),
        json!(["bad_argument", "exists", "bad_config", "snapshot_damaged"])
    );
    fails(&convoi.json(&["import", "."]), "not_found", &["servers.json"]);
}
