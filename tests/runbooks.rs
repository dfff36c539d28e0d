//! How a run goes: steps, undoing, questions, locks, cancels and retries.

use crate::support::*;

/// `step` logs its server and its argument, waits while /tmp/hold.SERVER.ARGUMENT exists, and fails if /tmp/fail.… does.
fn lab(nodes: usize) -> Lab {
    let lab = Lab::with_nodes("", nodes);
    let name = "$CONVOI_SERVER.$1";
    lab.add_program("step", &format!("echo {name} >>/tmp/log; while [ -e /tmp/hold.{name} ]; do sleep 0.05; done\n! ls /tmp/fail.{name} >&2 2>/dev/null"));
    lab
}

const STEPS: &str = "alias: group:nodes
steps:
  - {name: a, run: step a, undo: step A, alias: web}
  - {name: b, run: step b}
  - {name: c, run: step c, undo: step C}
";

fn run(lab: &mut Lab, name: &str) -> Value {
    let id = start(lab, name);
    lab.mcp.ended(&id)
}

fn start(lab: &mut Lab, name: &str) -> String {
    text(&lab.mcp.call("runbook_run", json!({"name": name, "wait": 0}))["batch_id"]).to_owned()
}

fn await_line(lab: &Lab, line: &str) {
    until(line, || lab.sshd.holds(&format!("grep -qx {line} /tmp/log")));
}

#[test]
fn a_failure_undoes_its_own_server_and_a_retry_goes_on_from_there() {
    let lab = &mut lab(3);
    lab.add_runbook("abc", &format!("concurrency: 1\n{STEPS}before: [{{name: x, alias: web, run: step x}}]\nafter: [{{name: z, alias: web, run: step z}}]"));
    lab.sshd.sh("touch /tmp/fail.node1.c");
    let failed = run(lab, "abc");
    let servers = json!([
        {"alias": "node0", "status": "completed", "undone": []},
        {"alias": "node1", "status": "failed", "step": "c", "undone": ["c", "a"], "error": {"code": "exit_status"}},
        {"alias": "node2", "status": "skipped", "step": null, "undone": []},
    ]);
    has(&failed, json!({"status": "failed", "total": 3, "servers": servers, "after": {"status": "skipped"}}));
    fails(&failed, "exit_status", &["Step \"c\"", "/tmp/fail.node1.c"]);
    assert_eq!(lab.take_log(), "web.x,node0.a,node0.b,node0.c,node1.a,node1.b,node1.c,node1.C,node1.A");
    let output = lab
        .mcp
        .call("task_output", json!({"id": failed["batch_id"], "alias": "node1", "step": "c", "stream": "stderr"}));
    has(&output, json!({"data": "/tmp/fail.node1.c\n"}));
    mentions(
        stdout(&lab.convoi.cli(&["logs", text(&failed["batch_id"])])),
        &["=== undo:a @ node1: completed", "/tmp/fail.node1.c"],
    );
    // A run keeps the definition that it began with.
    lab.add_runbook("abc", "broken: [");
    lab.sshd.sh("rm /tmp/fail.*");
    let retried = lab.mcp.call("task_retry", json!({"id": failed["batch_id"]}));
    has(&retried, json!({"status": "completed", "retry_of": failed["batch_id"]}));
    assert_eq!(lab.take_log(), "node1.a,node1.b,node1.c,node2.a,node2.b,node2.c,web.z");
    fails(&lab.mcp.call("task_retry", json!({"id": failed["batch_id"]})), "not_retryable", &[]);
}

#[test]
fn the_next_server_starts_as_soon_as_a_slot_is_free_and_undoing_keeps_the_slot() {
    let lab = &mut lab(4);
    lab.add_runbook("abc", &format!("concurrency: 2\nmax_failures: 1\n{STEPS}"));
    lab.sshd.sh("touch /tmp/hold.node0.a /tmp/fail.node2.b /tmp/hold.node2.A");
    let id = start(lab, "abc");
    await_line(lab, "node2.A");
    let servers = json!([{"status": "running", "step": "a"}, {"status": "completed"}, {"status": "running", "step": "b"}, {"status": "pending"}]);
    has(&lab.mcp.status(&id), json!({"status": "running", "servers": servers}));
    lab.sshd.sh("rm /tmp/hold.*");
    has(&lab.mcp.ended(&id), json!({"status": "failed", "counts": {"completed": 3, "failed": 1}}));
}

#[test]
fn rollback_all_undoes_every_server_that_was_touched_and_none_undoes_nothing() {
    let lab = &mut lab(3);
    let before = "before: [{name: x, alias: web, run: step x, undo: step X}]";
    lab.add_runbook("all", &format!("concurrency: 1\nrollback: all\n{STEPS}{before}"));
    lab.add_runbook("none", &format!("concurrency: 1\nrollback: none\n{STEPS}"));
    lab.sshd.sh("touch /tmp/fail.node1.b");
    let failed = run(lab, "all");
    let servers = json!([{"status": "cancelled", "undone": ["c", "a"]}, {"status": "failed", "undone": ["a"]}, {"status": "skipped", "undone": []}]);
    has(&failed, json!({"status": "failed", "servers": servers, "before": {"undone": ["x"]}}));
    assert_eq!(lab.take_log(), "web.x,node0.a,node0.b,node0.c,node1.a,node1.b,node1.A,node0.C,node0.A,web.X");
    has(&run(lab, "none"), json!({"servers": [{"status": "completed"}, {"status": "failed", "undone": []}, {}]}));
    assert_eq!(lab.take_log(), "node0.a,node0.b,node0.c,node1.a,node1.b");
    lab.sshd.sh("rm /tmp/fail.*");
    has(
        &lab.mcp.call("task_retry", json!({"id": failed["batch_id"]})),
        json!({"status": "completed", "counts": {"completed": 3}}),
    );
    assert!(lab.take_log().starts_with("web.x,node0.a"));
}

#[test]
fn a_failed_undo_stops_there_and_a_crash_is_undone_only_when_asked() {
    let lab = &mut lab(1);
    lab.add_runbook("abc", STEPS);
    lab.sshd.sh("touch /tmp/fail.node0.c /tmp/fail.node0.C");
    let failed = run(lab, "abc");
    fails(&failed["servers"][0], "undo_failed", &["fail.node0.C", "fail.node0.c"]);
    assert_eq!(lab.take_log(), "node0.a,node0.b,node0.c,node0.C");
    lab.sshd.sh("rm /tmp/fail.*; touch /tmp/hold.node0.c");
    for _ in 0..2 {
        let undone = lab.mcp.call("task_cancel", json!({"id": failed["batch_id"], "undo": true}));
        has(&undone, json!({"status": "completed", "servers": [{"undone": ["c", "a"]}]}));
    }
    assert_eq!(lab.take_log(), "node0.C,node0.A");
    let id = start(lab, "abc");
    await_line(lab, "node0.c");
    lab.sshd.sh(
        "cd /home/node0/.convoi/jobs; for pid in folders/*/pid; do kill -9 $(cat $pid) || true; done; rm /tmp/hold.*",
    );
    has(
        &lab.mcp.ended(&id),
        json!({"status": "failed", "servers": [{"status": "crashed", "step": "c", "undone": []}]}),
    );
    assert_eq!(lab.take_log(), "node0.a,node0.b,node0.c");
    lab.mcp.call("task_cancel", json!({"id": id, "undo": true}));
    assert_eq!(lab.take_log(), "node0.C,node0.A");
}

#[test]
fn a_late_undo_shows_on_its_run_takes_before_last_and_never_wipes_out_a_later_run() {
    let lab = &mut lab(1);
    lab.add_runbook(
        "abc",
        &format!("rollback: none\n{STEPS}before: [{{name: x, alias: web, run: step x, undo: step X}}]"),
    );
    lab.sshd.sh("touch /tmp/fail.node0.c");
    let undo = |lab: &mut Lab, run: &Value| lab.mcp.call("task_cancel", json!({"id": run["batch_id"], "undo": true}));
    let first = run(lab, "abc");
    mentions(&first["warnings"], &["not undone on: before, node0"]);
    lab.take_log();
    mentions(&undo(lab, &first)["message"], &["is undone"]);
    assert_eq!(lab.take_log(), "node0.C,node0.A,web.X");
    let servers = json!([{"status": "failed", "undone": ["c", "a"], "error": {"code": "exit_status"}}]);
    let shown = json!({"status": "failed", "servers": servers, "before": {"undone": ["x"]}, "warnings": null});
    has(&lab.mcp.status(text(&first["batch_id"])), shown);
    let second = lab.mcp.call("task_retry", json!({"id": first["batch_id"]}));
    assert_eq!(lab.take_log(), "web.x,node0.a,node0.b,node0.c");
    let third = lab.mcp.call("task_retry", json!({"id": second["batch_id"]}));
    mentions(&third["warnings"], &["earlier run's steps were not undone on: node0"]);
    lab.sshd.sh("rm /tmp/fail.*");
    let later = run(lab, "abc");
    lab.take_log();
    fails(&undo(lab, &third), "bad_argument", &[text(&later["batch_id"]), "node0"]);
    assert_eq!(lab.take_log(), "");
}

#[test]
fn a_step_that_never_started_is_not_undone() {
    let lab = &mut lab(1);
    lab.relay.go_down();
    lab.add_runbook("abc", &STEPS.replace("undo: step C", "undo: step C, alias: far"));
    has(&run(lab, "abc"), json!({"servers": [{"step": "c", "undone": ["a"], "error": {"code": "unreachable"}}]}));
    assert_eq!(lab.take_log(), "node0.a,node0.b,node0.A");
}

#[test]
fn a_cancel_starts_no_further_step_and_undoes_only_when_asked() {
    let lab = &mut lab(3);
    lab.add_runbook("abc", &format!("concurrency: 1\nrollback: all\n{STEPS}"));
    lab.sshd.sh("touch /tmp/hold.node1.b");
    for (undo, undoing) in [(false, ""), (true, ",node1.A,node0.C,node0.A")] {
        let id = start(lab, "abc");
        await_line(lab, "node1.b");
        has(&lab.mcp.call("task_cancel", json!({"id": id, "undo": undo})), json!({"status": "cancelled"}));
        assert_eq!(lab.take_log(), format!("node0.a,node0.b,node0.c,node1.a,node1.b{undoing}"));
    }
}

#[test]
fn runs_that_share_a_lock_take_turns_and_one_that_waits_for_its_time_holds_nobody_up() {
    let lab = &mut lab(1);
    lab.add_runbook("first", &format!("lock: web\n{STEPS}"));
    lab.add_runbook("second", "lock: web\nalias: node0\nsteps: [{name: s, run: step s}]");
    lab.mcp.call("runbook_run", json!({"name": "second", "run_at": "2999-01-01T00:00:00Z", "wait": 0}));
    lab.sshd.sh("touch /tmp/hold.node0.b");
    start(lab, "first");
    await_line(lab, "node0.b");
    let second = start(lab, "second");
    until("it waits for the lock", || {
        lab.mcp.call("task_queue", json!({"batch_id": second})).to_string().contains("lock")
    });
    lab.convoi.kill();
    lab.sshd.sh("rm /tmp/hold.*");
    has(&lab.mcp.ended(&second), json!({"status": "completed"}));
    assert_eq!(lab.take_log(), "node0.a,node0.b,node0.c,node0.s");
}

#[test]
fn a_step_that_asks_waits_for_a_person_and_a_denial_undoes() {
    let lab = &mut lab(1);
    lab.add_runbook("ask", &STEPS.replace("run: step b", "approve: 'Go on with {{ server.alias }}?'"));
    for (verb, status, log) in [("approve", "completed", "node0.a,node0.c"), ("deny", "failed", "node0.a,node0.A")] {
        let id = start(lab, "ask");
        let waiting = lab.mcp.when(&id, |run| run["status"] == "awaiting_approval");
        has(&waiting, json!({"servers": [{"status": "awaiting_approval", "step": "b"}]}));
        mentions(&waiting["approval"]["request"], &["Go on with node0?"]);
        lab.convoi.kill();
        assert!(lab.convoi.cli(&[verb, &id]).status.success());
        has(&lab.mcp.ended(&id), json!({"status": status}));
        assert_eq!(lab.take_log(), log);
    }
}

#[test]
fn templates_see_parameters_variables_and_earlier_steps() {
    let lab = &mut lab(1);
    lab.convoi.write("hosts.yml", format!(
        "all:\n  vars: {{tier: back, ports: [80, 443], db_password: hunter2}}\n  hosts:\n    old: {{ansible_host: 127.0.0.1, ansible_port: {}, ansible_user: node0, ansible_private_key_file: id}}",
        lab.sshd.port));
    lab.convoi.add_config("[inventory]\nansible = ['hosts.yml']\n[defaults]\nvars = { tier = 'none', zone = 'a' }\n[groups.nodes]\nvars = { tier = 'front', ports = [8080] }");
    lab.add_runbook("values", r#"
params:
  version: {default: 1.10}
  count: {type: integer, min: 1, max: 9}
  extra: {type: boolean, default: false}
alias: [node0, old]
concurrency: 1
before: [{name: tag, alias: web, run: 'echo "  v$PARAM_VERSION "'}]
steps:
  - {name: probe, run: exit 3, ok_codes: [3]}
  - {name: extra, if: params.extra, run: step extra}
  - {name: never, if: "{{ steps.probe.exit_code == 0 }}", run: step never, undo: step NEVER}
  - name: write
    tool: file_write
    arguments:
      path: "conf/{{ server.alias }}"
      mode: 0640
      content: |
        {{ steps.tag.stdout }} {{ params.count + 1 }} {{ params.extra }} {{ steps.never.status }}
        {{ server.vars.tier }} {{ server.vars.zone }} {{ server.vars.ports | last }} {{ server.vars.db_password is defined }} {{ server.host }}
  - {name: show, run: "echo '{{.Names}}' $PARAM_COUNT $PARAM_EXTRA >>/tmp/log"}
"#);
    let output = lab.convoi.cli(&["run", "values", "count=2"]);
    assert!(output.status.success(), "{}{}", stdout(&output), stderr(&output));
    mentions(stdout(&output), &["node0   write: completed", "The runbook values completed."]);
    assert_eq!(lab.take_log(), "{{.Names}} 2 false,{{.Names}} 2 false");
    let head = "v1.10 3 false skipped";
    let written = lab.sshd.sh("cd /home/node0/conf; cat node0 old; stat -c %a old");
    assert_eq!(written, format!("{head}\nfront a 8080 false 127.0.0.1\n{head}\nback a 443 false 127.0.0.1\n640"));
    fails(&lab.convoi.json(&["run", "values", "count=10"]), "bad_argument", &["count", "9"]);
    fails(&lab.convoi.json(&["run", "values"]), "missing_argument", &["count"]);
    lab.add_runbook("lacks", "alias: [old, node0]\nsteps: [{name: a, run: step a}, {name: b, env: {A: '{{ server.vars.ports[1] }}'}, run: step b}]");
    fails(&lab.convoi.json(&["run", "lacks"]), "bad_runbook", &["lacks.yaml:2", "node0", "ports[1]"]);
    lab.add_runbook("fails", "alias: node0\nsteps: [{name: a, run: 'false'}]");
    assert_eq!(lab.convoi.cli(&["run", "fails"]).status.code(), Some(1));
    assert_eq!(lab.take_log(), "");
}

#[test]
fn the_result_for_a_thousand_servers_stays_small_and_keeps_the_failures() {
    let convoi = Convoi::new("");
    let port = free_port();
    let server = |n| format!("[servers.server-with-a-long-name-{n}]\nhost = '127.0.0.1'\nport = {port}\n");
    convoi.add_config(&(0..1000).map(server).collect::<String>());
    let steps: String = (0..10).map(|n| format!("  - {{name: step{n}, run: 'true', undo: 'true'}}\n")).collect();
    convoi.write("runbooks/wide.yaml", format!("alias: all\nconcurrency: 40\nmax_failures: 200\nsteps:\n{steps}"));
    let mut mcp = convoi.mcp();
    let started = mcp.call("runbook_run", json!({"name": "wide", "wait": 0}));
    let ended = mcp.call("task_status", json!({"id": started["batch_id"], "wait": 45}));
    let ended = if ended["status"] == "failed" { ended } else { mcp.ended(text(&started["batch_id"])) };
    has(&ended["servers"][0], json!({"status": "failed", "step": "step0", "error": {"code": "unreachable"}}));
    mentions(&ended["warnings"], &["of 1000"]);
    for result in [started, ended] {
        assert!(result.to_string().len() < 16_000, "{}", result.to_string().len());
    }
}
