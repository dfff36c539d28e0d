//! `wait_for_task`.

use crate::support::*;

const GATED: &str =
    "until [ -e /tmp/$USER ]; do sleep 0.05; done; echo $USER; [ $USER != node1 ] || { echo why >&2; exit 5; }";

#[test]
fn a_loop_with_a_cursor_misses_no_ending_and_a_wait_outlasts_a_kill() {
    let lab = &mut Lab::default();
    lab.add_nodes(4);
    let Lab { mcp, convoi, sshd, .. } = lab;
    let batch = mcp.exec_with("group:nodes", GATED, json!({"wait": 0, "remind_after": 0.01}));
    let (id, mut other) = (text(&batch["batch_id"]), convoi.mcp());
    let asked = |more| with(json!({"batch_id": id}), more);
    other.when(id, |batch| batch["counts"]["running"] == 4);
    sshd.sh("touch /tmp/node2");
    other.when(id, |batch| batch["counts"]["completed"] == 1);
    let late = mcp.call("wait_for_task", asked(json!({"timeout_seconds": 0.1})));
    let counts = json!({"completed_tasks": 1, "running_tasks": 3, "pending_tasks": 0, "total_tasks": 4});
    has(&late, with(counts, json!({"timeout": true, "cursor": "1", "status": "running"})));
    mentions(&late["reminder"], &["Reminder"]);
    assert!(!mcp.is_error);

    // The ending comes while no daemon runs, and still after the call began.
    mcp.begin("wait_for_task", asked(json!({})));
    mcp.request("ping", json!({}));
    convoi.kill();
    sshd.sh("touch /tmp/node1");
    let next = mcp.finish();
    has(&next, json!({"batch_id": id, "status": "failed", "output": "node1\n", "stderr": "why\n", "exit_code": 5}));
    has(&next, json!({"newly_completed": true, "remaining_tasks": 2, "previously_completed": 1}));
    fails(&next, "exit_status", &["why"]);
    assert!(!mcp.is_error && next["completed_at"].is_string() && next["wait_time_seconds"].is_number());

    mcp.begin("wait_for_task", asked(json!({"returnAll": "true"})));
    sshd.sh("touch /tmp/node0 /tmp/node3");
    let all = mcp.finish();
    has(
        &all,
        json!({"all_complete": true, "status": "failed", "tasks": [{"output": "node1\n", "exit_code": 5}, {}, {}, {}]}),
    );
    fails(&all["tasks"][0], "exit_status", &["why"]);

    let (mut cursor, mut outputs) = (batch["cursor"].clone(), Vec::new());
    for remaining in [3, 2, 1, 0] {
        let ending = mcp.call("wait_for_task", asked(json!({"cursor": cursor})));
        has(&ending, json!({"remaining_tasks": remaining}));
        outputs.push(text(&ending["output"]).trim().to_owned());
        cursor = ending["cursor"].clone();
    }
    outputs[2..].sort();
    assert_eq!(outputs, ["node2", "node1", "node0", "node3"]);
    for more in [json!({"cursor": cursor}), json!({})] {
        has(&mcp.call("wait_for_task", asked(more)), json!({"all_complete": true, "tasks": all["tasks"]}));
    }
    let task = &all["tasks"][0]["id"];
    has(&mcp.call("wait_for_task", json!({"task_id": task})), json!({"task_id": task, "output": "node1\n"}));
    for (arguments, code) in [
        (json!({}), "missing_argument"),
        (asked(json!({"task_id": task})), "bad_argument"),
        (json!({"task_id": id}), "bad_argument"),
        (json!({"batch_id": task}), "bad_argument"),
        (asked(json!({"cursor": "5"})), "bad_argument"),
        (asked(json!({"cursor": "x"})), "bad_argument"),
    ] {
        fails(&mcp.call("wait_for_task", arguments), code, &[]);
    }
}
