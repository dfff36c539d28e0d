//! `until`, `task_reboot`, `fresh_login` and `login_shell`.

use crate::support::*;

#[test]
fn until_wants_its_successes_in_a_row_and_shows_the_last_try() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    let flapping = "echo x >>tries; n=$(wc -l <tries); echo try $n; [ $n != 1 ] && [ $n != 3 ]";
    let job = mcp.exec_with("web", flapping, json!({"until": {"every": "100ms", "successes": 2}}));
    has(&job, json!({"status": "completed", "tries": 5, "stdout": "try 5\n", "exit_code": 0, "attempts": [{}]}));
    has(&mcp.call("task_output", json!({"id": job["id"]})), json!({"data": "try 1\ntry 2\ntry 3\ntry 4\ntry 5\n"}));
    let late = mcp.exec_with("web", "echo refused >&2; exit 7", json!({"until": {"every": 0.1, "timeout": 1}}));
    fails(&late, "timeout", &["refused", "7"]);
    has(&late, json!({"status": "failed", "exit_code": 7}));
    fails(&mcp.exec_with("web", "sleep 99", json!({"until": {"timeout": 1}})), "timeout", &["Try 1"]);
    let flags = ["exec", "--until", "30s", "--every", "0.1", "web", "--", "echo x >>more; [ $(wc -l <more) = 3 ]"];
    assert!(convoi.cli(&flags).status.success());
}

#[test]
fn until_waits_for_a_server_and_its_deadline_outlasts_a_restart() {
    let lab = &mut Lab::default();
    lab.add_server("closed", free_port(), "tester", "");
    let Lab { mcp, convoi, relay, .. } = lab;
    relay.go_down();
    let patient = mcp.start("far", "echo up", json!({"until": {"every": 0.1}}));
    let brief = mcp.start("closed", "echo up", json!({"until": {"every": 0.1, "timeout": 4}}));
    mcp.when(&brief, |job| job["tries"].as_u64() > Some(0));
    // A deadline that began again with each daemon would never come.
    until("the deadline has passed", || {
        convoi.kill();
        mcp.call("task_status", json!({"id": brief, "wait": 1}))["status"] == "failed"
    });
    fails(&mcp.status(&brief), "timeout", &["127.0.0.1"]);
    relay.come_up();
    has(&mcp.ended(&patient), json!({"status": "completed", "stdout": "up\n"}));
    let asleep = mcp.start("web", "false", json!({"until": {"every": "1h", "timeout": "2h"}}));
    mcp.when(&asleep, |job| job["tries"] == 1);
    has(&mcp.call("task_cancel", json!({"id": asleep})), json!({"status": "cancelled"}));
}

#[test]
fn a_fresh_login_sees_new_groups_and_proves_that_logging_in_works() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    has(&mcp.exec("web", "id -Gn"), json!({"stdout": "tester\n"}));
    sshd.sh("groupadd docker; usermod -aG docker tester");
    has(&mcp.exec("web", "id -Gn"), json!({"stdout": "tester\n"}));
    for arguments in [json!({"fresh_login": true}), json!({})] {
        has(&mcp.exec_with("web", "id -Gn", arguments), json!({"stdout": "tester docker\n"}));
    }
    sshd.sh("mv /etc/ssh/authorized /tmp");
    fails(&mcp.exec_with("web", "true", json!({"fresh_login": true, "until": {}})), "auth_failed", &[]);
    has(&mcp.exec("web", "true"), json!({"status": "completed"}));
}

#[test]
fn a_login_shell_has_the_profile_and_what_the_call_sets_wins_over_it() {
    let lab = &mut Lab::default();
    lab.add_server("always", lab.sshd.port, "tester", "login_shell = true");
    lab.sshd.sh("echo 'greet() { echo hi $1; }; export A=profile B=profile; cd /usr' >/home/tester/.bash_profile");
    let mcp = &mut lab.mcp;
    let asked = json!({"login_shell": true, "env": {"A": "it's\nmine"}, "cwd": "/etc"});
    has(
        &mcp.exec_with("web", "greet $B; echo \"$A\"; pwd", asked),
        json!({"stdout": "hi profile\nit's\nmine\n/etc\n"}),
    );
    has(&mcp.exec("always", "greet you"), json!({"stdout": "hi you\n"}));
    has(&mcp.exec_with("always", "greet you", json!({"login_shell": false})), json!({"exit_code": 127}));
}

#[test]
fn a_reboot_needs_a_new_boot_id_and_gives_its_real_cause() {
    let lab = &mut Lab::with_nodes("", 1);
    lab.allow_reboots();
    let reboot = |more| with(json!({"alias": "web", "sudo": true, "wait": 0}), more);
    let id = text(&lab.mcp.call("task_reboot", reboot(json!({"ready": "test -e /tmp/ready"})))["id"]).to_owned();
    lab.mcp.when(&id, |job| text(&job["message"]).contains("`ready`"));
    lab.convoi.kill();
    lab.sshd.sh("touch /tmp/ready");
    has(&lab.mcp.ended(&id), json!({"status": "completed", "type": "reboot", "warnings": null}));
    assert_eq!(lab.take_log(), "down tester");
    let mut outcome = |more| {
        let id = lab.mcp.call("task_reboot", reboot(more))["id"].take();
        lab.mcp.ended(text(&id))
    };
    fails(&outcome(json!({"cmd": "true", "timeout": 2})), "timeout", &["boot id"]);
    fails(&outcome(json!({"cmd": "echo not allowed >&2; exit 1"})), "exit_status", &["not allowed"]);
    let new_key = "rm /etc/ssh/host*; ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/host; kill -HUP $(cat /run/[0-9]*.pid); sleep 1; reboot";
    fails(&outcome(json!({"cmd": new_key})), "host_key_changed", &[]);
}
