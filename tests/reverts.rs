//! Changes that revert themselves. Here the change that locks Convoi out takes the authorised keys away.

use crate::support::*;

const LOCK_OUT: &str = "echo change >>/tmp/log; mv /etc/ssh/authorized /etc/ssh/away";
const LET_IN: &str = "echo revert >>/tmp/log; mv /etc/ssh/away /etc/ssh/authorized";
const CHANGE: &str = "echo change >>/tmp/log";
const REVERT: &str = "echo revert >>/tmp/log";

#[test]
fn exactly_one_of_confirming_and_reverting_happens() {
    let lab = &mut Lab::with_nodes("", 1);
    for (cmd, revert, code, part, log) in [
        (CHANGE, json!({"cmd": REVERT}), None, "", "change"),
        (CHANGE, json!({"cmd": REVERT, "confirm": "echo confirm >>/tmp/log"}), None, "", "change,confirm"),
        (CHANGE, json!({"cmd": REVERT, "confirm": "echo down >&2; false"}), Some("reverted"), "down", "change,revert"),
        ("echo typo >&2; exit 3", json!({"cmd": REVERT}), Some("reverted"), "typo", "revert"),
        ("exit 3", json!({"cmd": "echo no backup >&2; exit 100"}), Some("revert_failed"), "no backup", ""),
        (LOCK_OUT, json!({"cmd": LET_IN}), Some("reverted"), "tester", "change,revert"),
    ] {
        for sudo in [true, false].into_iter().filter(|sudo| *sudo || cmd != LOCK_OUT) {
            let job = lab.mcp.exec_with("web", cmd, json!({"revert": revert, "sudo": sudo}));
            match code {
                Some(code) => fails(&job, code, &[part]),
                None => has(&job, json!({"status": "completed", "exit_code": 0})),
            }
            // With its watchdog gone, nothing can come later.
            until("the watchdog has left", || !lab.sshd.holds("ls /home/tester/.convoi/jobs/*.watchdog"));
            assert_eq!(lab.take_log(), log, "{job}");
        }
    }
    let steps = json!({"alias": "web", "commands": [CHANGE, "false", CHANGE], "revert": {"cmd": REVERT}});
    let results = json!([{"status": "completed"}, {"status": "failed"}, {"status": "skipped"}]);
    has(&lab.mcp.call("task_exec_sequence", steps), json!({"error": {"code": "reverted"}, "results": results}));
    assert_eq!(lab.take_log(), "change,revert");
}

#[test]
fn a_change_that_locks_convoi_out_is_reverted_while_the_daemon_is_dead() {
    let lab = &mut Lab::with_nodes("", 1);
    let change = format!("{LOCK_OUT}; until [ -e /tmp/go ]; do sleep 0.1; done");
    let id = lab.mcp.start("web", &change, json!({"sudo": true, "revert": {"cmd": LET_IN, "within": 2}}));
    until("Convoi is locked out", || lab.sshd.holds("test -e /etc/ssh/away"));
    lab.convoi.kill();
    lab.sshd.sh("touch /tmp/go");
    until("the server has reverted", || lab.sshd.holds("test -e /etc/ssh/authorized"));
    assert_eq!(lab.convoi.pid(), None);
    fails(&lab.mcp.ended(&id), "reverted", &["within 2 seconds"]);
    assert_eq!(lab.take_log(), "change,revert");
}

#[test]
fn a_change_that_cuts_the_connection_is_reported_once_the_server_is_back() {
    let lab = &mut Lab::with_nodes("[ssh]\nkeepalive = '1s'", 1);
    let change = format!("{CHANGE}; until [ -e /tmp/go ]; do sleep 0.1; done");
    let id = lab.mcp.start("far", &change, json!({"revert": {"cmd": REVERT, "within": 2}}));
    until("the change has begun", || lab.sshd.holds("test -s /tmp/log"));
    lab.relay.go_down();
    lab.sshd.sh("touch /tmp/go");
    until("the server has reverted", || lab.sshd.holds("grep -q revert /tmp/log"));
    lab.relay.come_up();
    fails(&lab.mcp.ended(&id), "reverted", &[]);
    assert_eq!(lab.take_log(), "change,revert");
}

#[test]
fn a_cancel_reverts_and_a_reboot_leaves_the_outcome_unknown() {
    let lab = &mut Lab::with_nodes("", 1);
    lab.allow_reboots();
    let id = lab.mcp.start("web", &format!("{CHANGE}; sleep 99"), json!({"revert": {"cmd": REVERT}}));
    until("the change has begun", || lab.sshd.holds("test -s /tmp/log"));
    let cancelled = lab.mcp.call("task_cancel", json!({"id": id}));
    has(&cancelled, json!({"status": "cancelled", "warning_codes": ["reverted"]}));
    assert_eq!(lab.take_log(), "change,revert");
    let id = lab.mcp.start("web", &format!("{CHANGE}; sleep 99"), json!({"revert": {"cmd": REVERT}}));
    until("the change has begun", || lab.sshd.holds("test -s /tmp/log"));
    // Stopped first, as in a power cut, so that none sees another end.
    lab.sshd.sh("echo second >/home/tester/boot; pids=$(pgrep -u tester); kill -STOP $pids || true; kill -9 $(pgrep -u tester) || true");
    let job = lab.mcp.ended(&id);
    fails(&job, "outcome_unknown", &["not confirmed", "rebooted"]);
    assert_eq!((text(&job["status"]), &lab.take_log()[..]), ("crashed", "change"));
}

#[test]
fn nothing_changes_unless_the_revert_is_armed_and_allowed() {
    let lab = &mut Lab::with_nodes("[policy]\ndeny = ['wipe-demo']", 1);
    fails(
        &lab.mcp.exec_with("node0", CHANGE, json!({"sudo": true, "revert": {"cmd": REVERT}})),
        "sudo_password_needed",
        &[],
    );
    fails(&lab.mcp.exec_with("web", CHANGE, json!({"pty": true, "revert": {"cmd": REVERT}})), "bad_argument", &["pty"]);
    for revert in [json!({"cmd": "wipe-demo"}), json!({"cmd": "true", "confirm": "wipe-demo"})] {
        fails(&lab.mcp.exec_with("web", CHANGE, json!({"revert": revert})), "denied", &["wipe-demo"]);
    }
    fails(&lab.mcp.call("task_reboot", json!({"alias": "web", "cmd": CHANGE, "ready": "wipe-demo"})), "denied", &[]);
    assert_eq!(lab.take_log(), "");
}
