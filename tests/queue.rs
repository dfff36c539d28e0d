//! Order, limits, repeats, reminders and batches.

use crate::support::*;

const GATE: &str = "until [ -e /tmp/go ]; do sleep 0.05; done";

fn count(mcp: &mut Mcp, status: &str) -> usize {
    items(&mcp.call("task_queue", json!({"status": status}))["jobs"]).len()
}

#[test]
fn limits_hold_and_a_stuck_server_delays_no_other() {
    let lab = &mut Lab::new("[queue]\nmax_per_server = 2\nmax_running = 5", "");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    lab.add_server("stuck", silent.local_addr().unwrap().port(), "tester", "connect_timeout = '10m'");
    let Lab { mcp, sshd, .. } = lab;
    let stuck: Vec<_> = (0..6).map(|_| mcp.start("stuck", "true", json!({}))).collect();
    let gated = ["web", "web", "web", "far", "far"].map(|alias| mcp.start(alias, GATE, json!({})));
    until("three run", || count(mcp, "running") == 3);
    for waiting in [&gated[2], &gated[4]] {
        mentions(&mcp.status(waiting)["message"], &["free slot"]);
    }
    sshd.sh("touch /tmp/go");
    gated.iter().for_each(|id| has(&mcp.ended(id), json!({"status": "completed"})));
    stuck.iter().for_each(|id| {
        has(&mcp.call("task_cancel", json!({"id": id})), json!({"status": "cancelled", "started_at": null}))
    });
}

#[test]
fn priority_and_run_at_order_the_queue() {
    let Lab { mcp, sshd, convoi, .. } = &mut Lab::new("[queue]\nmax_running = 1", "");
    let gate = mcp.start("web", GATE, json!({}));
    mcp.when(&gate, |job| job["status"] == "running");
    let jobs = [("low", -1), ("first", 0), ("high", 9), ("second", 0)]
        .map(|(name, priority)| mcp.start("web", &format!("echo {name} >>/tmp/order"), json!({"priority": priority})));
    convoi.kill();
    sshd.sh("touch /tmp/go");
    mcp.ended(&jobs[0]);
    assert_eq!(sshd.sh("xargs </tmp/order"), "high first second low");
    let due = jiff::Timestamp::now() + std::time::Duration::from_secs(2);
    let timed = mcp.start("web", "true", json!({"run_at": due}));
    assert!(text(&mcp.ended(&timed)["started_at"]).parse::<jiff::Timestamp>().unwrap() >= due);
    mentions(
        &mcp.exec_with("web", "true", json!({"run_at": "2999-01-01T00:00:00+01:00", "wait": 0}))["message"],
        &["its time"],
    );
}

#[test]
fn the_same_key_gives_the_same_job_once() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let keyed = json!({"alias": "web", "cmd": "echo ran >>/tmp/marker", "idempotency_key": "deploy-7"});
    (0..10).for_each(|_| _ = mcp.begin("task_exec", keyed.clone()));
    let ids: Vec<_> = (0..10).map(|_| mcp.finish()["id"].clone()).collect();
    convoi.kill();
    has(&mcp.call("task_exec", with(keyed.clone(), json!({"wait": 0}))), json!({"id": ids[0], "status": "completed"}));
    assert!(ids.iter().all(|id| *id == ids[0]));
    fails(&mcp.call("task_exec", with(keyed, json!({"cmd": "other"}))), "idempotency_conflict", &[text(&ids[0])]);
    assert_eq!(sshd.sh("cat /tmp/marker"), "ran");
}

#[test]
fn each_attempt_keeps_its_error_and_a_retry_is_a_new_linked_job() {
    let Lab { mcp, .. } = &mut Lab::new("[queue]\nretry_delay = '50ms'", "");
    let flaky = "echo x >>tries; n=$(wc -l <tries); echo try $n; [ $n = 4 ] || exit $n";
    let job = mcp.exec_with("web", flaky, json!({"retries": 1}));
    has(&job, json!({"status": "failed", "exit_code": 2, "stdout": "try 2\n"}));
    fails(&job["attempts"][0], "exit_status", &["code 1"]);
    has(&mcp.call("task_output", json!({"id": job["id"], "attempt": 1})), json!({"data": "try 1\n"}));
    let again = mcp.call("task_retry", json!({"id": job["id"]}));
    has(
        &again,
        json!({"status": "completed", "retry_of": job["id"], "error": null, "attempts": [{"error": {"code": "exit_status"}}, {"error": null}]}),
    );
    has(&mcp.status(text(&job["id"])), json!({"status": "failed"}));
    fails(&mcp.call("task_retry", json!({"id": again["id"]})), "not_retryable", &["completed"]);
    let hasty = mcp.exec_with("web", "sleep 2", json!({"timeout": 1}));
    has(&mcp.call("task_retry", json!({"id": hasty["id"], "timeout": 0})), json!({"status": "completed"}));
    let running = mcp.start("web", GATE, json!({}));
    fails(&mcp.call("task_retry", json!({"id": running})), "not_retryable", &["not ended"]);
}

#[test]
fn a_reminder_shows_when_due_survives_a_restart_and_goes_with_the_end() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::new("[queue]\nmax_per_server = 2", "");
    let talking = mcp.start("web", &format!("echo hello; {GATE}"), json!({"rappel": "0.3"}));
    let silent =
        text(
            &mcp.call(
                "task_exec_sequence",
                json!({"alias": "web", "commands": [GATE], "wait": 0, "remind_after": 3600}),
            )["id"],
        )
        .to_owned();
    let waiting = mcp.start("web", "true", json!({"remindAfter": 0.1}));
    mcp.when(&talking, |job| job["reminder"].to_string().contains("last wrote"));
    mcp.when(&silent, |job| job["status"] == "running");
    convoi.kill();
    mentions(
        &mcp.call("wait_for_task", json!({"task_id": talking, "timeout_seconds": 0}))["reminder"],
        &["running for", "task_cancel"],
    );
    let listed = mcp.call("task_queue", json!({}));
    mentions(&listed["jobs"][0]["reminder"], &["not running", "free slot"]);
    has(&listed["jobs"][1], json!({"reminder": null}));
    mcp.call("task_remind", json!({"id": silent, "remind_after": 0.1}));
    mcp.when(&silent, |job| job["reminder"].to_string().contains("written nothing"));
    has(&mcp.call("task_remind", json!({"id": silent, "remind_after": 0})), json!({"reminder": null}));
    sshd.sh("touch /tmp/go");
    [talking, waiting].iter().for_each(|id| has(&mcp.ended(id), json!({"status": "completed", "reminder": null})));
}

#[test]
fn a_batch_folds_equal_outcomes_puts_failures_first_and_retries_only_those() {
    let lab = &mut Lab::default();
    lab.add_account("odd", "/bin/sh", "");
    let Lab { mcp, sshd, .. } = lab;
    let batch = mcp.exec("all", "echo same; [ $(id -un) != odd ] || [ -e /tmp/mended ] || { echo unfit >&2; exit 4; }");
    assert!(mcp.is_error);
    let groups = json!([{"aliases": ["odd"], "exit_code": 4, "stderr": "unfit\n", "error": {"code": "exit_status"}}, {"aliases": ["far", "web"], "stdout": "same\n"}]);
    has(
        &batch,
        json!({"status": "failed", "total": 3, "counts": {"completed": 2, "failed": 1}, "groups": groups, "tasks": [{"alias": "odd"}, {}, {}]}),
    );
    has(
        &mcp.call("task_queue", json!({"batch_id": batch["batch_id"], "alias": "web"})),
        json!({"jobs": [{"alias": "web", "batch_id": batch["batch_id"]}]}),
    );
    sshd.sh("touch /tmp/mended");
    has(
        &mcp.call("task_retry", json!({"id": batch["batch_id"]})),
        json!({"status": "completed", "tasks": [{"alias": "odd"}]}),
    );
    let gated = mcp.exec_with("all", GATE, json!({"wait": 0}));
    has(
        &mcp.call("task_cancel", json!({"id": gated["batch_id"]})),
        json!({"status": "cancelled", "counts": {"cancelled": 3}}),
    );
}

#[test]
fn a_thousand_servers_fit_a_small_reply_and_page_without_loss() {
    let port = free_port();
    let convoi = Convoi::new(
        &(0..1000)
            .map(|number| format!("[servers.host{number}]\nhost = '127.0.0.1'\nport = {port}\n"))
            .collect::<String>(),
    );
    let mut mcp = convoi.mcp();
    let started = mcp.exec_with("all", "true", json!({"wait": 0}));
    let batch = mcp.ended(text(&started["batch_id"]));
    has(&batch, json!({"counts": {"failed": 1000}, "groups": [{"count": 1000, "error": {"code": "unreachable"}}]}));
    assert!(batch.to_string().len() < 10_000);
    for (tool, list) in [("task_queue", "jobs"), ("server_list", "servers")] {
        let (mut seen, mut cursor) = (Vec::new(), Value::Null);
        for _ in 0..4 {
            let page = mcp.call(tool, json!({"limit": 250, "cursor": cursor}));
            seen.extend(items(&page[list]).iter().map(|item| text(&item["alias"]).to_owned()));
            cursor = page["next_cursor"].clone();
        }
        assert_eq!((seen.iter().collect::<std::collections::HashSet<_>>().len(), cursor), (1000, Value::Null));
    }
}
