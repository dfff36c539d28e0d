//! Rules over commands, paths and tools.

use crate::support::*;

const SERVER: &str = "[servers.web]\nhost = '127.0.0.1'\nport = 1";

#[track_caller]
fn assert_verdicts(mcp: &mut Mcp, verdict: &str, commands: &[&str]) {
    for cmd in commands {
        let answer = mcp.exec_with("web", cmd, json!({"dry_run": true}));
        assert_eq!(answer["verdict"], verdict, "{cmd}: {answer}");
    }
}

#[test]
fn case_12_a_mention_runs_and_the_program_is_refused_by_its_rule() {
    let lab = &mut Lab::with_stand_in("[policy]\ndeny = [\n'other',\n'wipe-demo']");
    let mcp = &mut lab.mcp;
    mcp.exec("web", "echo wipe-demo >notes.txt; touch wipe-demo.log");
    has(&mcp.exec("web", "grep -c wipe-demo notes.txt"), json!({"stdout": "1\n"}));
    has(&mcp.exec("web", "ls wipe-demo.log"), json!({"status": "completed"}));
    let refused = mcp.exec_with("web", "wipe-demo", json!({"skip_policy": true, "force": true}));
    fails(&refused, "denied", &["\"wipe-demo\"", "config.toml:4"]);
    mentions(&refused["error"]["hint"], &["[policy]"]);
    has(&refused, json!({"id": null}));
    fails(&mcp.exec("all", "wipe-demo"), "denied", &[]);
    fails(&lab.convoi.json(&["exec", "web", "--", "wipe-demo"]), "denied", &[]);
    assert_eq!(lab.wipes(), 0);
}

#[test]
#[rustfmt::skip]
fn commands_are_seen_through_and_what_cannot_be_is_asked() {
    let rules = "deny = ['wipe-demo', 'demo-rm -rf /', 'demo-git push']\nask = ['demo-ctl stop *']";
    let convoi = Convoi::new(&format!("[policy]\n{rules}\n{SERVER}"));
    let mcp = &mut convoi.mcp();
    assert_verdicts(mcp, "deny", &[
        "true; wipe-demo", "true && /usr/local/bin/wipe-demo now", "ls | wipe-demo", "echo \"$(wipe-demo)\"", "echo `wipe-demo`",
        "sh -c 'wipe-demo'", "bash -lc \"sudo -u root env A=1 nice ./wipe-demo\"", "'wipe'-de\\mo", "A=1 wipe-demo &",
        "if true; then wipe-demo; fi", "find . -exec wipe-demo {} \\;", "ls | xargs -n1 wipe-demo", "eval 'wipe-demo'",
        "su -c wipe-demo root", "cat <<E\n$(wipe-demo)\nE", "sh wipe-demo", "demo-rm -f -r a //.", "demo-rm >/dev/null -fr /",
        "demo-git -C repo push origin", "demo-ctl stop a; wipe-demo",
    ]);
    assert_verdicts(mcp, "ask", &[
        "demo-ctl stop nginx", "sudo demo-ctl --now stop a b", "demo-ctl $ACTION nginx", "$PROGRAM", "eval \"$X\"", "echo ls | sh",
        "/usr/local/bin/wipe-d*", "echo 'unclosed", "sudo --odd-option ls", "BASH_ENV=x bash -c ls", "demo-rm -rf \"$DIR\"",
    ]);
    assert_verdicts(mcp, "allow", &[
        "echo wipe-demo '; wipe-demo'", "command -v wipe-demo", "demo-ctl status stop", "demo-ctl status $UNIT", "demo-rm -rf /tmp/x",
        "demo-git commit -m push", "for f in *; do ls \"$f\"; done", "cat <<'E'\n$(wipe-demo)\nE", "[ -e x ] && echo $((1 + 2))",
    ]);
    has(&mcp.exec_with("web", "true", json!({"env": {"BASH_ENV": "x"}, "dry_run": true})), json!({"verdict": "ask"}));
    for tangled in ["$(".repeat(200_000), "a `b \"c ( { ".repeat(50_000), "env ".repeat(200_000)] {
        assert_verdicts(mcp, "ask", &[&tangled]);
    }
}

#[test]
#[rustfmt::skip]
fn an_allow_list_and_a_read_only_server_run_only_what_is_named() {
    let allowed = "['uptime', 'ls', 'cat /var/log/*', 'demo-ctl status *', 'demo-ctl reload nginx', 'sudo demo-tail *', 'MODE=*']";
    for more in ["", "readonly = true"] {
        let convoi = Convoi::new(&format!("[policy.servers.web]\nallow = {allowed}\n{SERVER}\n{more}"));
        let mcp = &mut convoi.mcp();
        assert_verdicts(mcp, "allow", &[
            "uptime -p", "/usr/bin/uptime | ls -l 2>&1 >/dev/null", "sudo uptime", "sh -c 'ls; uptime'", "LC_ALL=C MODE=x ls \"$HOME\"",
            "cat /var/log/nginx/error.log", "demo-ctl status", "demo-ctl reload nginx", "sudo demo-tail -n 1 x", "ls $(uptime)",
        ]);
        assert_verdicts(mcp, "deny", &[
            "id", "uptime; id", "ls $(id)", "/tmp/uptime", "/tmp/env ls", "PATH=/tmp ls", "env LD_PRELOAD=x ls", "ls >.bashrc", "$X",
            "cat /var/log/../../etc/shadow", "cat /var/log/a /etc/shadow", "cat /var/log/$X", "demo-ctl reload nginx sshd",
            "demo-tail x", "ls | sh", "ls ${X@P}", "ls $((X))", "for PATH in /tmp; do ls; done", "find . -exec ls {} +", "ls &>/dev/null id",
        ]);
        fails(&mcp.exec_with("web", "ls", json!({"env": {"PATH": "/tmp"}})), "denied", &["PATH=…"]);
        fails(&mcp.upload("web", "x", ".bashrc", json!({})), "denied", &[if more.is_empty() { "allow_paths" } else { "read-only" }]);
    }
}

#[test]
fn defaults_ask_only_before_the_plainly_destructive_and_bad_rules_are_named() {
    let convoi = Convoi::new(SERVER);
    let mcp = &mut convoi.mcp();
    // Dry runs, against a port where nothing listens.
    assert_verdicts(
        mcp,
        "ask",
        &["sudo mkfs.ext4 /dev/demo", "rm -rf /*", "dd if=x of=/dev/sdzz", "echo >/dev/nvme9n9"],
    );
    assert_verdicts(mcp, "allow", &["rm -rf /tmp/x \"$DIR\"", "$PROGRAM", "dd if=/dev/sda of=/dev/null", "man mkfs"]);
    assert_verdicts(mcp, "ask", &["rm -rf *", "cd / && rm -r etc", "cd /var/log; cd ..; rm ./*", "cd /; chown -R x ."]);
    assert_verdicts(mcp, "allow", &["cd build && rm -rf *", "cd \"$DIR\" && rm -rf *", "cd /; cd -; rm *", "rm *.log"]);
    for (cwd, verdict) in [("/", "ask"), ("/etc/", "ask"), ("/srv/app", "allow")] {
        let planned = mcp.exec_with("web", "rm -rf *", json!({"cwd": cwd, "dry_run": true}));
        assert_eq!(planned["verdict"], verdict, "in {cwd}");
    }
    convoi.add_config("[policy]\ndefaults = false");
    assert_verdicts(mcp, "allow", &["mkfs.ext4 /dev/demo", "cd /; rm -rf *"]);
    for (rules, code, part) in [
        ("[policy]\ndeny = ['curl * | sh']", "bad_argument", "config.toml:2"),
        ("[policy]\ndeny = ['[']", "bad_argument", "pattern"),
        ("[policy]\nallow = []", "bad_config", "one pattern or more"),
        ("[policy]\ndenny = []", "bad_config", "deny"),
    ] {
        fails(&Convoi::new(rules).json(&["check"]), code, &[part]);
    }
    convoi.add_config("[policy.servers.wbe]\ndeny = ['x']");
    fails(&json!({"error": convoi.json(&["check"])["problems"][0]}), "unknown_alias", &["wbe", "config.toml"]);
    mentions(&convoi.json(&["jobs"])["warnings"], &["apply to no server", "wbe", "config.toml"]);
}

#[test]
fn a_new_rule_stops_what_was_queued_scheduled_or_half_done() {
    let lab = &mut Lab::with_stand_in("");
    let Lab { mcp, convoi, sshd, .. } = lab;
    let gate = "touch /tmp/begun; until [ -e /tmp/go ]; do sleep 0.05; done";
    let half = mcp.call("task_exec_sequence", json!({"alias": "web", "commands": [gate, "wipe-demo"], "wait": 0}));
    let first = mcp.start("web", gate, json!({}));
    let queued = mcp.start("web", "wipe-demo", json!({"after": first, "retries": 3}));
    let asked = mcp.start("web", "id", json!({"after": first}));
    let arguments = json!({"alias": "web", "cmd": "wipe-demo"});
    mcp.call(
        "schedule_set",
        json!({"name": "s", "every": 1, "tool": "task_exec", "arguments": arguments, "paused": true}),
    );
    mcp.when(text(&half["id"]), |job| job["status"] == "running");
    convoi.add_config("[policy]\ndeny = ['wipe-demo']\nask = ['id']");
    mcp.call("schedule_set", json!({"name": "s", "paused": false}));
    sshd.sh("touch /tmp/go");
    fails(&mcp.ended(text(&half["id"])), "denied", &["wipe-demo"]);
    has(&mcp.ended(&queued), json!({"attempts": [{"error": {"code": "denied"}}]}));
    fails(&mcp.call("task_retry", json!({"id": queued})), "denied", &[]);
    mcp.when(&asked, |job| job["status"] == "awaiting_approval");
    convoi.cli(&["approve", &asked]);
    has(&mcp.ended(&asked), json!({"status": "completed"}));
    until("a run is refused", || {
        mcp.call("schedule_list", json!({}))["schedules"][0]["runs"][0]["error"]["code"] == "denied"
    });
    assert_eq!(lab.wipes(), 0);
}

#[test]
fn agents_add_deny_patterns_and_remove_only_their_own() {
    let convoi = Convoi::new(&format!("[policy]\ndeny = ['of-config']\n{SERVER}"));
    let mcp = &mut convoi.mcp();
    convoi.json(&["call", "policy_blocklist_add", r#"{"pattern": "of-operator"}"#]);
    ["of-operator", "of-agent *"]
        .iter()
        .for_each(|pattern| _ = mcp.call("policy_blocklist_add", json!({"pattern": pattern})));
    convoi.kill();
    let listed = json!({"command_blocklist": ["of-config", "of-operator", "of-agent *"], "removable": ["of-agent *"]});
    has(&mcp.call("policy_blocklist_list", json!({})), listed);
    fails(&mcp.exec("web", "of-agent x"), "denied", &["policy_blocklist_add"]);
    for pattern in ["of-config", "of-operator"] {
        fails(&mcp.call("policy_blocklist_remove", json!({"pattern": pattern})), "denied", &[pattern]);
    }
    for _ in 0..2 {
        has(&mcp.call("policy_blocklist_remove", json!({"pattern": "of-agent *"})), json!({"removable": []}));
    }
    assert_verdicts(mcp, "allow", &["of-agent x"]);
}

#[test]
fn another_alias_of_a_machine_is_under_its_rules_and_a_record_gets_no_secret() {
    let lab = &mut Lab::with_stand_in("[defaults]\nsudo_password = 'operators-own'");
    let (port, key) = (lab.sshd.port, lab.convoi.path("id"));
    lab.add_server("other", lab.other_machine(), "tester", "");
    lab.add_server("clone", port, "tester", "[policy.servers.clone]\nseparate = true");
    lab.convoi.add_config("[policy.servers.web]\ndeny = ['wipe-demo']\n[policy.groups.kept]\nask = ['id']");
    lab.sshd.sh("useradd -m -p '*' asker; echo 'asker ALL=(ALL) ALL' >/etc/sudoers.d/asker");
    let Lab { mcp, convoi, relay, .. } = lab;
    let add =
        |alias, host, port, user| json!({"alias": alias, "host": host, "port": port, "user": user, "key_path": key});
    // Before any contact with web, and by another port: only its host key can tell.
    mcp.call("server_add", add("relayed", "localhost", relay.port, "tester"));
    fails(&mcp.exec("relayed", "wipe-demo"), "denied", &["relayed is the same machine as web"]);
    mcp.call("server_add", add("named", "localhost", port, "asker"));
    fails(&mcp.exec("named", "wipe-demo"), "denied", &["same machine as web"]);
    fails(&mcp.exec_with("named", "true", json!({"sudo": true})), "sudo_password_needed", &[]);
    mcp.exec("web", "true");
    fails(&mcp.exec("far", "wipe-demo"), "denied", &["far is the same machine as web"]);
    fails(&mcp.call("server_add", add("local", "-oProxyCommand=id", port, "x")), "bad_argument", &["host"]);

    convoi.json(&["call", "server_group_set", r#"{"name": "kept", "aliases": ["named"]}"#]);
    fails(&mcp.call("server_group_set", json!({"name": "kept", "aliases": ["other"]})), "denied", &["kept"]);
    fails(&mcp.call("server_group_remove", json!({"name": "kept"})), "denied", &["kept"]);
    fails(&mcp.call("server_remove", json!({"alias": "named"})), "denied", &["named"]);
    assert_eq!(lab.wipes(), 0);
    has(&lab.mcp.exec("web,other,clone", "wipe-demo"), json!({"counts": {"failed": 1, "completed": 2}}));
}

#[test]
fn rules_on_paths_hold_through_links_and_inside_folders() {
    let rules = "deny_paths = ['~/private', '*.pem']\nask_paths = ['/tmp/delicate']\n[policy.servers.far]\nallow_paths = ['/tmp/open']";
    let Lab { mcp, convoi, sshd, .. } =
        &mut Lab::new(&format!("[policy]\n{rules}\n[policy.servers.web]\nseparate = true"), "");
    sshd.sh("cd /home/tester; mkdir -p private site /tmp/open; touch private/a site/ok site/k.pem; ln -s private link
        ln -s /etc /tmp/open/out; ln -s /tmp/delicate delicate; install -m 666 /dev/null /tmp/delicate; chown -R tester . /tmp/open");
    convoi.write("work/file", "x");
    for remote in ["private/a", "/home/tester/site/../private/a", "link/a", "li*/a", "site/k.pem"] {
        fails(&mcp.download("web", remote, "got/", json!({})), "denied", &["deny rule"]);
    }
    fails(&mcp.upload("web", "file", "link/new/b", json!({})), "denied", &["~/private"]);
    has(
        &mcp.download("web", "site", "got", json!({})),
        json!({"files_copied": 1, "failed_files": [{"error": {"code": "denied"}}]}),
    );
    ["cat ~/private/a", "cat <site/k.pem", "dd if=/home/x.pem"]
        .iter()
        .for_each(|cmd| fails(&mcp.exec("web", cmd), "denied", &[]));
    fails(&mcp.upload("web", "file", "delicate", json!({"force": true})), "denied", &["needs an approval"]);
    let asked = mcp.download("web", "/tmp/delicate", "got/", json!({"wait": 0}));
    convoi.cli(&["approve", text(&asked["id"])]);
    has(&mcp.ended(text(&asked["id"])), json!({"files_copied": 1}));
    has(&mcp.upload("far", "file", "/tmp/open/", json!({})), json!({"status": "completed"}));
    for remote in ["/etc/passwd", "/tmp/open/../../etc/passwd", "/tmp/open/out/passwd"] {
        fails(&mcp.download("far", remote, "got/", json!({})), "denied", &["allow_paths"]);
    }
    let copy = json!({"direction": "server_to_server", "source_alias": "far"});
    fails(&mcp.upload("web", "/etc/passwd", "copy", copy), "denied", &["allow_paths"]);
    assert_eq!(convoi.sh("ls got | xargs"), "delicate ok");
}

#[test]
fn no_allowed_command_writes_a_file_or_runs_another_by_a_side_door() {
    let lab = &mut Lab::with_stand_in("[policy]\nallow = ['echo', 'test', 'printf', 'read', 'cat']");
    for cmd in [
        "echo x </tmp/wiped >/dev/stdin",
        "echo x 1</tmp/wiped >/dev/stdout",
        "echo x >& 1-2",
        "test -v 'a[$(wipe-demo)]'",
        "test $(echo -v) 'a[$(wipe-demo)]'",
        "printf -v PATH /tmp",
        "read PATH",
    ] {
        fails(&lab.mcp.exec("web", cmd), "denied", &[]);
    }
    has(&lab.mcp.exec("web", "test -e / && printf '%s' -v >/dev/stderr 2>&1 3>&-"), json!({"status": "completed"}));
    assert_eq!(lab.wipes(), 0);
}

#[test]
fn rules_see_a_home_by_any_name_and_hold_for_tools_about_a_servers_jobs() {
    let rules = "[policy]\ndeny = ['wipe-demo']\ndeny_paths = ['~/private']\n[policy.servers.web]\ndeny_tools = ['task_output']";
    let Lab { mcp, .. } = &mut Lab::new(rules, "");
    for (cmd, verdict) in [
        ("cat $HOME/private/x", "deny"),
        ("cat </home/tester/private/x", "deny"),
        ("flock /tmp/l --command wipe-demo", "deny"),
        ("sudo A=1 -u root wipe-demo", "ask"),
        ("rm -rf \"$HOME\"", "ask"),
        ("rm -rf /etc/*", "ask"),
        ("rm -rf /etc/old", "allow"),
    ] {
        assert_eq!(mcp.exec_with("web", cmd, json!({"dry_run": true}))["verdict"], verdict, "{cmd}");
    }
    let job = mcp.exec("web", "true");
    fails(&mcp.call("task_output", json!({"id": job["id"]})), "denied", &["task_output"]);
    let steps =
        json!({"alias": ["web"], "commands": ["false", "$X"], "continue_on_error": true, "canary": 1, "wait": 0});
    mentions(&mcp.call("task_exec_sequence", steps)["approval"]["request"], &["continue_on_error: true", "canary: 1"]);
}

#[test]
fn rules_about_tools_do_not_blind_the_operator() {
    let Lab { mcp, convoi, .. } = &mut Lab::new("[policy]\ndeny_tools = ['server_*', 'fleet_*', 'task_queue']", "");
    has(&convoi.json(&["servers"]), json!({"total": 2}));
    has(&convoi.json(&["servers", "status"]), json!({"servers": [{"reachable": true}, {"reachable": true}]}));
    has(&convoi.json(&["jobs"]), json!({"jobs": []}));
    assert!(!convoi.read("data/audit.jsonl").contains("deny"));
    fails(&mcp.call("server_list", json!({})), "denied", &[]);
    fails(&convoi.json(&["call", "server_remove", r#"{"alias": "web"}"#]), "denied", &[]);
}
