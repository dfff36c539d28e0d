//! Large and hostile input costs little, or is refused at a stated limit.

use crate::support::*;

const SERVER: &str = "[servers.web]\nhost = '127.0.0.1'\nport = 1";

#[test]
fn a_tangled_command_is_judged_in_little_memory_and_never_waved_through() {
    let convoi = Convoi::new(&format!("{SERVER}\n[policy]\ndeny = ['wipe-demo']\ndeny_paths = ['private']"));
    let mut mcp = convoi.mcp();
    let mut verdict = |cmd: String| mcp.exec_with("web", &cmd, json!({"dry_run": true}))["verdict"].take();
    let nested = |depth| format!("{}wipe-demo{}", "echo $(".repeat(depth), ")".repeat(depth));
    let heredoc = |length| format!("cat <<'E'\n{}\nE\nwipe-demo", "x".repeat(length));
    assert_eq!([nested(16), nested(17), nested(40_000)].map(&mut verdict), ["deny", "ask", "ask"]);
    assert_eq!(verdict(heredoc(12_000)), "deny");
    assert_ne!(verdict(heredoc(1_000_000)), "allow");
    assert_eq!(verdict("cd a\n".repeat(60_000) + "wipe-demo"), "deny");
    assert_eq!(verdict(format!("cd /{}; rm {}", "a".repeat(4000), "b ".repeat(100_000))), "ask");
    assert_eq!(verdict(format!("cat {}private", "a/".repeat(200_000))), "deny");
    assert_eq!(verdict(format!("echo {}{}", "${a:-".repeat(50_000), "}".repeat(50_000))), "ask");
    assert!(convoi.peak_without_code() < 250.0, "{}", convoi.peak_without_code());
}

#[test]
fn every_list_and_pattern_has_a_limit() {
    let convoi = Convoi::new(SERVER);
    let (http, mut mcp) = (Http::serve(&convoi, ""), convoi.mcp());
    let exec = |more| with(json!({"alias": "web", "cmd": "true"}), more);
    let names = |count| (0..count).map(|n: usize| n.to_string()).collect::<Vec<_>>();
    let dense = |count| {
        let step = |n: usize| json!({"name": n.to_string(), "tool": "task_exec", "arguments": exec(json!({})), "after": names(n)});
        json!({"steps": (0..count).map(step).collect::<Value>(), "dry_run": true})
    };
    let upload =
        json!({"alias": "web", "direction": "upload", "local": "a", "remote": "b", "exclude": ["{".repeat(5000)]});
    let failed = mcp.exec("web", "true")["id"].take();
    for (tool, arguments, limit) in [
        ("task_exec", exec(json!({"ok_codes": vec![0; 1_000_000]})), "250000"),
        ("task_exec", exec(json!({"ok_codes": vec![0; 2000]})), "1000"),
        ("task_exec", exec(json!({"cwd": "a".repeat(5000)})), "4096"),
        ("task_exec", exec(json!({"alias": names(2000).join("*,")})), "1000"),
        ("task_exec_sequence", json!({"alias": "web", "commands": vec!["x".repeat(1_000_000); 9]}), "8.0 MiB"),
        ("task_workflow", dense(1000), "250000"),
        ("task_workflow", dense(300), "20000"),
        ("task_transfer", upload, "4096"),
        ("task_output", json!({"id": failed, "grep": "a".repeat(100_000)}), "65536"),
        ("server_add", json!({"alias": "a", "host": "h", "user": "u".repeat(5000)}), "4096"),
    ] {
        fails(&mcp.call(tool, arguments), "too_large", &[limit]);
    }
    has(&mcp.call("task_workflow", dense(150)), json!({"total": 150}));
    let many = exec(json!({"ok_codes": vec![0; 1_000_000]}));
    has(
        &mcp.call("task_exec", with(many.clone(), json!({"ok_codes": many["ok_codes"].to_string()}))),
        json!({"id": null}),
    );
    assert_eq!(Http::finish(http.send("tools/call", json!({"name": "task_exec", "arguments": many}))).0, 413);
    assert!(convoi.peak_without_code() < 150.0, "{}", convoi.peak_without_code());
}

#[test]
fn hosts_may_share_an_anchor_and_an_inventory_cannot_blow_up() {
    let convoi = Convoi::new("[inventory]\nansible = ['hosts.yml', 'hosts.ini']");
    let hosts: String = (0..12_000).map(|n| format!("    h{n}:\n      <<: *usual\n")).collect();
    convoi.write("hosts.yml", format!("all:\n  vars: &usual\n    ansible_port: 2222\n  hosts:\n{hosts}"));
    convoi.write("hosts.ini", "");
    has(
        &convoi.mcp().call("server_list", json!({"limit": 1})),
        json!({"total": 12_000, "problems": null, "servers": [{"port": 2222}]}),
    );

    let doubling: String = (1..40).map(|n| format!("    a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let chain: String = (0..20_000).map(|n| format!("[g{n}:children]\ng{}\n", n + 1)).collect();
    for (yaml, ini, cause) in [
        (format!("all:\n  vars:\n    a0: &a0 [x]\n{doubling}"), String::new(), "hosts.yml"),
        (String::new(), format!("h[1:900000] ansible_user={}", "u".repeat(100_000)), "256.0 MiB"),
        (String::new(), format!("{}[1:900000]", "h".repeat(100_000)), "hosts.ini:1"),
        (String::new(), chain, "64 groups deep"),
    ] {
        convoi.write("hosts.yml", yaml);
        convoi.write("hosts.ini", ini);
        mentions(&convoi.json(&["check"])["problems"], &[cause]);
    }
}

#[test]
fn what_is_ignored_or_cut_is_said() {
    let lab = &mut Lab::default();
    lab.add_nodes(12);
    let Lab { mcp, convoi, .. } = lab;
    convoi.write("work/file", "");
    let exec = |more| with(json!({"alias": "web", "cmd": "true"}), more);
    let long = mcp.exec("web", "seq 20000")["id"].take();
    mcp.call("server_note_set", json!({"alias": "far", "warnings": vec!["careful"; 12]}));
    mcp.exec("node[01]", "false");
    let upload = json!({"alias": "nodes", "direction": "upload", "local": "file", "remote": "f", "dry_run": true});
    for (tool, arguments, said) in [
        ("task_exec", exec(json!({"skip_policy": true})), "skip_policy"),
        ("task_exec", exec(json!({"force": true})), "force"),
        ("task_exec", exec(json!({"alias": "far"})), "more warnings (2)"),
        ("task_exec_interactive", exec(json!({"auto_respond": true})), "auto_respond"),
        (
            "task_workflow",
            json!({"steps": [{"name": "a", "tool": "task_exec", "arguments": exec(json!({"wait": 5}))}]}),
            "wait",
        ),
        ("task_transfer", upload, "only 10 of 12"),
        ("task_output", json!({"id": long, "tail": 15_000}), "only their end"),
        ("task_output", json!({"id": long, "attempt": 2}), "no such attempt"),
        ("wait_for_task", json!({"task_id": long, "cursor": "1"}), "cursor"),
        ("task_retry_all", json!({"status": "failed", "limit": 1, "dry_run": true}), "Call again"),
        ("task_logs", json!({"limit": 1}), "only 1 of"),
        ("api_add", json!({"alias": "a", "url": "http://localhost", "api_key": "k"}), "api_key"),
        ("work_start", json!({"alias": "web", "paths": ["/etc"]}), "paths"),
        ("file_read", json!({"source": here("file"), "sudo": true}), "servers only"),
    ] {
        mentions(&mcp.call(tool, arguments)["warnings"], &[said]);
    }
    has(&mcp.call("task_exec", exec(json!({"skip_policy": false, "force": false}))), json!({"warnings": null}));
    let many = mcp.call("task_exec_sequence", json!({"alias": "web", "commands": vec![":"; 21], "dry_run": true}));
    assert!(text(&many["cmd"]).ends_with('…'));
}

#[test]
fn a_command_that_is_slow_to_judge_holds_up_no_other_caller() {
    let convoi = Convoi::new(&format!("{SERVER}\n[policy]\ndeny = ['wipe-demo']\ndeny_paths = ['private']"));
    let mut mcp = convoi.mcp();
    let slow = json!({"alias": "web", "commands": vec!["cd a\n".repeat(200_000); 2], "dry_run": true});
    // More than the daemon has threads.
    let mut slow_callers: Vec<_> = (0..4).map(|_| convoi.mcp()).collect();
    let pid = convoi.pid().unwrap();
    let before = convoi.processor_time(pid);
    for caller in &mut slow_callers {
        caller.begin("task_exec_sequence", slow.clone());
    }
    until("they are being judged", || convoi.processor_time(pid) > before + 1.0);
    has(&mcp.call("task_queue", json!({})), json!({"jobs": []}));
    assert!(slow_callers.iter().all(|caller| !caller.has_answer()), "the quick call waited for a slow one");
}

#[test]
fn each_fixed_limit_of_a_call_or_a_file_refuses_by_its_name() {
    let convoi = Convoi::new(&format!("{SERVER}\n[inventory]\nansible = ['hosts.ini']"));
    convoi.write("hosts.ini", "");
    let mut mcp = convoi.mcp();
    let exec = |more| with(json!({"alias": "web", "cmd": "true"}), more);
    for (tool, arguments, code, limit) in [
        ("task_exec", exec(json!({"env": {"A": "a".repeat(100_000)}})), "too_large", "97.6 KiB"),
        ("task_exec", exec(json!({"alias": "a".repeat(1025)})), "too_large", "1024"),
        ("task_exec", exec(json!({"idempotency_key": "a".repeat(1025)})), "bad_argument", "1024"),
        ("project_set", json!({"name": "a", "description": "a".repeat(1 << 20)}), "too_large", "1.0 MiB"),
    ] {
        fails(&mcp.call(tool, arguments), code, &[limit]);
    }
    convoi.write("hosts.ini", "h[1:1000001]");
    mentions(&convoi.json(&["check"])["problems"], &["1000000"]);
    convoi.sh("truncate -s 65M ../hosts.ini");
    mentions(&convoi.json(&["check"])["problems"], &["64.0 MiB"]);
    convoi.write("hosts.ini", "");
    let hop = |n: usize| format!("[servers.hop{n}]\nhost = '127.0.0.1'\nport = 1\njump = 'hop{}'\n", n + 1);
    convoi.add_config(&((0..9).map(hop).collect::<String>() + "[servers.hop9]\nhost = '127.0.0.1'\nport = 1"));
    mentions(&mcp.exec("hop0", "true")["error"]["message"], &["8"]);
}
