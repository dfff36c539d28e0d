//! Rollouts, and jobs that wait for others.

use crate::support::*;

const GATE: &str = "until [ -e /tmp/go ]; do sleep 0.05; done";

fn fleet(nodes: usize) -> Lab {
    let lab = Lab::default();
    lab.add_nodes(nodes);
    lab.sshd.sh("install -m 666 /dev/null /tmp/log");
    lab
}

/// The most jobs that were between their two marks at once.
fn most_at_once(sshd: &Sshd) -> String {
    sshd.sh("awk '/^in/ { if (++now > most) most = now } /^out/ { now-- } END { print most }' /tmp/log")
}

#[test]
fn a_rollout_keeps_its_canary_and_concurrency_through_a_kill_and_runs_each_once() {
    let Lab { mcp, convoi, sshd, .. } = &mut fleet(7);
    let cmd = "echo in $USER >>/tmp/log; until [ -e /tmp/go.$USER ] || [ -e /tmp/go ]; do sleep 0.05; done; echo out $USER >>/tmp/log";
    let batch = mcp.exec_with("group:nodes", cmd, json!({"canary": 1, "concurrency": "2", "wait": 0}));
    let id = text(&batch["batch_id"]);
    until("the canary runs", || sshd.holds("grep -q in /tmp/log"));
    convoi.kill();
    let waiting = mcp.call("task_queue", json!({"batch_id": id, "status": "pending"}));
    assert_eq!(column(&waiting["jobs"], "message"), json!(vec!["Waiting for the canary to complete."; 6]));
    sshd.sh("touch /tmp/go.node0");
    until("two more run", || sshd.sh("grep -c in /tmp/log") == "3");
    convoi.kill();
    mentions(&mcp.call("task_queue", json!({"batch_id": id}))["jobs"][0]["message"], &["its turn"]);
    has(&mcp.status(id), json!({"status": "running", "counts": {"completed": 1, "running": 2, "pending": 4}}));
    sshd.sh("touch /tmp/go");
    has(&mcp.ended(id), json!({"status": "completed", "groups": [{"count": 7}]}));
    assert_eq!(
        sshd.sh("head -2 /tmp/log | xargs; wc -l </tmp/log; sort -u /tmp/log | wc -l"),
        "in node0 out node0\n14\n14"
    );
    assert_eq!(most_at_once(sshd), "2");
}

#[test]
fn a_failed_canary_or_too_many_failures_skip_the_rest_and_say_why() {
    let Lab { mcp, sshd, .. } = &mut fleet(5);
    let cmd = "echo $USER >>/tmp/log; [ -e /tmp/mended ] || { echo broken >&2; exit 3; }";
    let batch = mcp.exec_with("group:nodes", cmd, json!({"canary": 1}));
    assert!(mcp.is_error);
    has(&batch, json!({"status": "failed", "counts": {"failed": 1, "skipped": 4}}));
    fails(&batch["groups"][1], "rollout_halted", &["canary", text(&batch["tasks"][0]["id"]), "node0"]);
    fails(&mcp.status(text(&batch["tasks"][1]["id"])), "rollout_halted", &["broken"]);
    for (tolerated, failed) in [(json!(0), 1), (json!("1"), 2), (json!("50%"), 3), (json!("100%"), 5)] {
        let batch = mcp.exec_with("group:nodes", "exit 1", json!({"concurrency": 1, "maxFailures": tolerated}));
        has(&batch, json!({"counts": {"failed": failed, "skipped": Some(5 - failed).filter(|rest| *rest > 0)}}));
    }
    let steps = json!({"alias": "group:nodes", "commands": ["true", "false"], "canary": 2, "concurrency": 1});
    has(&mcp.call("task_exec_sequence", steps), json!({"counts": {"failed": 1, "skipped": 4}}));
    let copy = mcp.upload("group:nodes", "absent", "x", json!({"canary": 1}));
    fails(&copy["groups"][0], "not_found", &["absent"]);
    fails(&copy["groups"][1], "rollout_halted", &["node0"]);
    // The retry has the same canary.
    has(&mcp.call("task_retry", json!({"id": batch["batch_id"]})), json!({"counts": {"failed": 1, "skipped": 4}}));
    sshd.sh("touch /tmp/mended");
    has(&mcp.call("task_retry", json!({"id": batch["batch_id"]})), json!({"counts": {"completed": 5}}));
    assert_eq!(sshd.sh("sort /tmp/log | xargs"), "node0 node0 node0 node1 node2 node3 node4");
    for wrong in ["ten", "-1%", "101%", "NaN%"] {
        fails(&mcp.exec_with("all", "true", json!({"max_failures": wrong})), "bad_argument", &[wrong]);
    }
    fails(&mcp.exec_with("all", "true", json!({"concurrency": -1})), "bad_argument", &["1 or more"]);
}

#[test]
fn max_failures_also_stops_jobs_that_wait_only_for_a_slot() {
    let convoi = Convoi::new("[queue]\nmax_running = 1");
    (0..9).for_each(|n| convoi.add_config(&format!("[servers.s{n}]\nhost = '127.0.0.1'\nport = {}", free_port())));
    let batch = convoi.json(&["exec", "--max-failures", "1", "all", "--", "true"]);
    has(&batch, json!({"counts": {"failed": 2, "skipped": 7}}));
}

#[test]
fn a_cancelled_rollout_starts_nothing_more() {
    let Lab { mcp, sshd, .. } = &mut fleet(4);
    let batch =
        mcp.exec_with("group:nodes", &format!("echo in >>/tmp/log; {GATE}"), json!({"concurrency": 1, "wait": 0}));
    until("one runs", || sshd.holds("test -s /tmp/log"));
    has(
        &mcp.call("task_cancel", json!({"id": batch["batch_id"]})),
        json!({"status": "cancelled", "counts": {"cancelled": 4}}),
    );
    assert_eq!(sshd.sh("cat /tmp/log"), "in");
}

#[test]
fn a_job_waits_for_jobs_and_batches_and_a_long_chain_names_the_failure_at_its_root() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let first = mcp.start("web", &format!("{GATE}; echo first >>/tmp/order"), json!({}));
    let batch = mcp.exec_with("all", "echo batch >>/tmp/order", json!({"after": &first[..8], "wait": 0}));
    let last = mcp.start("web", "cat /tmp/order", json!({"after": [batch["batch_id"], first]}));
    convoi.kill();
    mentions(&mcp.status(&last)["message"], &["Waiting for the end of", &first]);
    sshd.sh("touch /tmp/go");
    has(&mcp.ended(&last), json!({"stdout": "first\nbatch\nbatch\n"}));
    has(&mcp.exec_with("web", "true", json!({"after": last})), json!({"status": "completed"}));

    let root = mcp.start("web", "until [ -e /tmp/fail ]; do sleep 0.05; done; echo no disk >&2; exit 9", json!({}));
    let end = (0..300).fold(root.clone(), |before, _| mcp.start("web", "touch /tmp/ran", json!({"after": before})));
    sshd.sh("touch /tmp/fail");
    has(&mcp.ended(&end), json!({"status": "skipped", "started_at": null}));
    fails(&mcp.status(&end), "dependency_failed", &[&root, "no disk"]);
    fails(&mcp.exec_with("web", "touch /tmp/ran", json!({"after": root})), "dependency_failed", &["code 9"]);
    assert!(mcp.is_error && !sshd.holds("test -e /tmp/ran"));
    fails(&mcp.exec_with("web", "true", json!({"after": ["ffffffff"]})), "unknown_id", &["ffffffff"]);
}

#[test]
fn more_servers_than_descriptors_all_complete() {
    let lab = &mut Lab::new("[queue]\nmax_running = 8", "");
    lab.add_nodes(90);
    lab.convoi.kill();
    let mut limited = lab.convoi.program("sh");
    limited.args(["-c", "ulimit -n 80; exec \"$0\" mcp", env!("CARGO_BIN_EXE_convoi")]);
    let mut mcp = Mcp::open(limited);
    let batch = mcp.exec_with("group:nodes", "echo alive", json!({"wait": 0}));
    has(&mcp.ended(text(&batch["batch_id"])), json!({"counts": {"completed": 90}, "groups": [{"stdout": "alive\n"}]}));
}
