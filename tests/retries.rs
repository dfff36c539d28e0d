//! A retry never repeats completed work, nor runs a step without what guards it.

use crate::support::*;

/// Fails until the account has the file `ready`, and notes each success.
const DEPLOY: &str = "test -e ready && echo $USER >>/tmp/deployed";

fn lab_with_nodes() -> Lab {
    let lab = Lab::default();
    lab.add_nodes(3);
    lab.sshd.sh("install -m 666 /dev/null /tmp/deployed");
    lab
}

fn retry(mcp: &mut Mcp, id: &Value) -> Value {
    mcp.call("task_retry", json!({"id": id}))
}

fn job_of(batch: &Value, field: &str, value: &str) -> Value {
    items(&batch["tasks"]).iter().find(|task| task[field] == value).unwrap()["id"].clone()
}

#[test]
fn each_retry_of_a_batch_goes_on_from_the_one_before() {
    let Lab { mcp, sshd, .. } = &mut lab_with_nodes();
    let first = mcp.exec("nodes", DEPLOY);
    sshd.sh("touch /home/node0/ready /home/node1/ready");
    let alone = retry(mcp, &job_of(&first, "alias", "node0"));
    has(&mcp.status(text(&alone["retry_of"])), json!({"retried_as": alone["id"]}));
    let second = retry(mcp, &first["batch_id"]);
    has(&second, json!({"total": 2, "status": "failed", "retry_of": first["batch_id"]}));
    has(&mcp.status(text(&first["batch_id"])), json!({"retried_as": second["batch_id"]}));
    sshd.sh("touch /home/node2/ready");
    has(&retry(mcp, &first["batch_id"]), json!({"total": 1, "status": "completed"}));

    for id in [&first["batch_id"], &second["batch_id"], &job_of(&first, "alias", "node2")] {
        fails(&retry(mcp, id), "not_retryable", &["completed"]);
    }
    mcp.call("task_purge", json!({"status": "completed", "dry_run": false}));
    fails(&retry(mcp, &first["batch_id"]), "not_retryable", &["no longer kept"]);
    assert_eq!(sshd.sh("sort /tmp/deployed | xargs"), "node0 node1 node2");
}

#[test]
fn retries_that_race_or_repeat_a_key_run_once() {
    let Lab { mcp, sshd, .. } = &mut lab_with_nodes();
    let [raced, keyed] = ["node0", "node1"].map(|alias| mcp.exec(alias, DEPLOY)["id"].take());
    sshd.sh("touch /home/node0/ready /home/node1/ready");
    (0..5).for_each(|_| _ = mcp.begin("task_retry", json!({"id": raced})));
    assert_eq!((0..5).filter(|_| mcp.finish()["status"] == "completed").count(), 1);
    let [once, again] = [(); 2].map(|()| mcp.call("task_retry", json!({"id": keyed, "idempotency_key": "k"})));
    has(&again, json!({"id": once["id"], "status": "completed"}));
    assert_eq!(sshd.sh("xargs </tmp/deployed"), "node0 node1");
}

#[test]
fn a_batch_that_has_lost_a_failure_is_not_retried() {
    let Lab { mcp, .. } = &mut lab_with_nodes();
    let batch = mcp.exec_with("nodes", DEPLOY, json!({"canary": 1}));
    fails(&retry(mcp, &job_of(&batch, "status", "skipped")), "not_retryable", &["skipped"]);
    has(&mcp.call("task_purge", json!({"status": "failed", "dry_run": false})), json!({"count": 1}));
    fails(&retry(mcp, &batch["batch_id"]), "not_retryable", &["no longer kept: 1"]);
    mentions(&mcp.status(text(&batch["batch_id"]))["warnings"], &["no longer kept"]);
}

#[test]
fn a_step_runs_only_within_its_workflow() {
    let Lab { mcp, sshd, .. } = &mut lab_with_nodes();
    let step = |name, cmd, after: &[&str], when| json!({"name": name, "tool": "task_exec", "arguments": {"alias": "node0", "cmd": cmd}, "after": after, "when": when});
    let steps = [
        step("backup", "test -e ready", &[], "success"),
        step("migrate", "echo migrate >>/tmp/deployed", &["backup"], "success"),
        step("undo", "! test -e ready || echo undo >>/tmp/deployed", &["migrate"], "failure"),
    ];
    let first = mcp.call("task_workflow", json!({"steps": steps}));
    sshd.sh("touch /home/node0/ready");
    for name in ["backup", "migrate"] {
        let refusal = retry(mcp, &job_of(&first, "name", name));
        fails(&refusal, "not_retryable", &[name]);
        mentions(&refusal["error"]["hint"], &[text(&first["batch_id"])]);
    }
    let second = retry(mcp, &first["batch_id"]);
    has(&second, json!({"status": "completed"}));
    fails(&retry(mcp, &job_of(&second, "name", "undo")), "not_retryable", &["undo"]);
    fails(&retry(mcp, &first["batch_id"]), "not_retryable", &["completed"]);
    assert_eq!(sshd.sh("xargs </tmp/deployed"), "migrate");
}

#[test]
fn a_job_that_was_skipped_still_waits_for_what_it_came_after() {
    let Lab { mcp, sshd, .. } = &mut lab_with_nodes();
    let backup = mcp.exec("node0", &format!("{DEPLOY} && until [ -e go ]; do sleep 0.05; done"))["id"].take();
    let migrate = mcp.exec_with("node1", "echo migrate >>/tmp/deployed", json!({"after": [backup]}))["id"].take();
    fails(&retry(mcp, &migrate), "not_retryable", &[text(&backup)]);
    sshd.sh("touch /home/node0/ready");
    let [_, held] = [backup, migrate].map(|id| mcp.call("task_retry", json!({"id": id, "wait": 0})));
    has(&held, json!({"status": "pending"}));
    sshd.sh("touch /home/node0/go");
    has(&mcp.ended(text(&held["id"])), json!({"status": "completed"}));
    assert_eq!(sshd.sh("xargs </tmp/deployed"), "node0 migrate");
}
