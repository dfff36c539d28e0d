//! Nothing lost and nothing run twice, whatever dies.

use crate::support::*;

const QUICK: &str = "[ssh]\nkeepalive = '1s'\n[queue]\nkill_after = '1s'";

fn awaiting(name: &str) -> String {
    format!("until [ -e /tmp/{name} ]; do sleep 0.05; done")
}

/// The claims, and the folders of commands that were started.
fn leftovers(sshd: &Sshd) -> String {
    sshd.sh("cd /home/tester/.convoi/jobs; ls -d *.*.* folders/*/pid 2>/dev/null | xargs")
}

fn is_out_of_reach(job: &Value) -> bool {
    job["out_of_reach_since"].is_string()
}

#[test]
fn a_running_command_outlives_every_kind_of_interruption() {
    let lab = &mut Lab::new(QUICK, "");
    let faults: [fn(&mut Lab); 6] = [
        |lab| lab.convoi.kill(),
        |lab| lab.relay.cut(),
        |lab| lab.relay.hold(&[Way::Up, Way::Down]),
        |lab| lab.sshd.restart(),
        |lab| assert!(lab.convoi.cli(&["daemon", "stop"]).status.success()),
        |lab| lab.mcp = lab.convoi.mcp(),
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        let cmd = format!(
            "echo ran >>marker{number}; for i in $(seq 15); do echo $i; echo e$i >&2; sleep 0.1; [ $i != 8 ] || {}; done; exit 7",
            awaiting(&number.to_string())
        );
        let id = lab.mcp.start("far", &cmd, json!({}));
        lab.mcp.when(&id, |job| job["stdout_bytes"].as_u64() >= Some(8));
        fault(lab);
        lab.sshd.sh(&format!("touch /tmp/{number}"));
        let lines = |prefix: &str| (1..=15).map(|line| format!("{prefix}{line}\n")).collect::<String>();
        has(
            &lab.mcp.ended(&id),
            json!({"id": id, "status": "failed", "exit_code": 7, "stdout": lines(""), "stderr": lines("e"), "attempts": [{}]}),
        );
        assert_eq!(lab.sshd.sh(&format!("cat /home/tester/marker{number}")), "ran");
    }
    until("the jobs' folders are removed", || leftovers(&lab.sshd).is_empty());
}

#[test]
fn a_kill_at_each_step_of_the_launch_runs_the_command_once() {
    let Lab { mcp, convoi, sshd, relay } = &mut Lab::new("[ssh]\nconnect_timeout = '60s'", "");
    for step in ["accepted", "sent and lost", "sent and late", "claimed", "confirmed", "ended"] {
        has(&mcp.exec("far", "true"), json!({"status": "completed"}));
        let marker = step.replace(' ', "_");
        let count = || sshd.sh(&format!("cat /home/tester/{marker} 2>/dev/null | wc -l"));
        match step {
            "sent and lost" | "sent and late" => relay.hold(&[Way::Up]),
            "claimed" | "ended" => relay.hold(&[Way::Down]),
            _ => {}
        }
        let gate = if ["accepted", "claimed", "confirmed"].contains(&step) { awaiting(&marker) } else { "true".into() };
        let id = mcp.start("far", &format!("echo ran >>{marker}; echo before; {gate}; echo after; exit 3"), json!({}));
        match step {
            "accepted" => {}
            "claimed" => until("the command starts", || count() == "1"),
            "confirmed" => drop(mcp.when(&id, |job| job["stdout"] == "before\n")),
            "ended" => {
                until("the command ends", || sshd.holds(&format!("grep -q '^3' {}/status", Sshd::job_folder(&id))))
            }
            _ => drop(mcp.when(&id, |job| job["status"] == "running")),
        }
        convoi.kill();
        if step != "sent and late" {
            relay.cut();
        }
        sshd.sh(&format!("touch /tmp/{marker}"));
        has(&mcp.ended(&id), json!({"exit_code": 3, "stdout": "before\nafter\n"}));
        until("the folder is removed", || !sshd.holds(&format!("ls -d /home/tester/.convoi/jobs/{id}*")));
        relay.release();
        until("the dead daemon's connection has drained", || {
            relay.open_connections() == 1 && sshd.sh("pgrep -c -u tester -x sshd") == "1"
        });
        assert_eq!(count(), "1", "killed when {step}");
    }
}

#[test]
fn a_call_in_flight_when_the_daemon_dies_is_answered_with_its_one_job() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    mcp.begin(
        "task_exec",
        json!({"alias": "web", "cmd": format!("echo ran >>/tmp/marker; {}; echo done", awaiting("go"))}),
    );
    until("the command starts", || sshd.holds("test -e /tmp/marker"));
    convoi.kill();
    sshd.sh("touch /tmp/go");
    has(&mcp.finish(), json!({"status": "completed", "stdout": "done\n"}));
    has(&mcp.call("task_queue", json!({})), json!({"jobs": [{}]}));
    assert_eq!(sshd.sh("cat /tmp/marker"), "ran");
}

#[test]
fn a_sequence_goes_on_at_its_next_step_and_pending_jobs_start() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::new("[queue]\nmax_per_server = 1", "");
    let steps: Vec<_> = (1..=10)
        .map(|step| format!("echo {step} >>marker; echo {step}; [ {step} != 6 ] || {}", awaiting("go")))
        .collect();
    let sequence = mcp.call("task_exec_sequence", json!({"alias": "web", "commands": steps, "wait": 0}));
    let waiting = mcp.start("web", "echo next >>marker", json!({}));
    mcp.when(text(&sequence["id"]), |job| job["results"][5]["stdout"] == "6\n");
    convoi.kill();
    sshd.sh("touch /tmp/go");
    has(&mcp.ended(text(&sequence["id"])), json!({"status": "completed", "stdout": "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n"}));
    has(&mcp.ended(&waiting), json!({"status": "completed"}));
    assert_eq!(sshd.sh("xargs </home/tester/marker"), "1 2 3 4 5 6 7 8 9 10 next");
}

#[test]
fn an_outcome_that_cannot_be_known_is_crashed_and_never_rerun() {
    let Lab { mcp, sshd, relay, .. } = &mut Lab::new(QUICK, "");
    // The container cannot reboot, but its shells can be shown another boot id.
    // Some of `$pids` served the lost connection, and may have ended by themselves.
    let reboot = "kill -9 $pids || true; mv /bin/sh /bin/sh.real
        printf '#!/bin/dash\n[ $# = 0 ] || exec dash \"$@\"\nsed -u s,/proc/sys/kernel/random/boot_id,/etc/debian_version, | dash\n' >/bin/sh; chmod +x /bin/sh; rm /usr/bin/perl";
    let disasters = [
        ("kill -9 ${pids%% *}", "was killed"),
        ("mv /home/tester/.convoi /tmp/moved", "folder on the server is gone"),
        (reboot, "rebooted"),
    ];
    for (number, (disaster, cause)) in disasters.into_iter().enumerate() {
        let id =
            mcp.start("far", &format!("echo ran >>/tmp/marker{number}; echo so far; sleep 94"), json!({"retries": 3}));
        mcp.when(&id, |job| job["stdout"] == "so far\n");
        relay.go_down();
        mcp.when(&id, is_out_of_reach);
        sshd.sh(&format!("pids='{}'; {disaster}", sshd.job_pids(&id)));
        relay.come_up();
        let job = mcp.ended(&id);
        has(&job, json!({"status": "crashed", "stdout": "so far\n", "exit_code": null, "attempts": [{}]}));
        fails(&job, "outcome_unknown", &[cause]);
        assert_eq!(sshd.sh(&format!("cat /tmp/marker{number}")), "ran");
    }
}

#[test]
fn a_cancel_ends_the_whole_tree_and_nothing_else() {
    let Lab { mcp, sshd, .. } = &mut Lab::new(QUICK, "");
    let script = "sleep 95 & (trap '' TERM; exec sleep 95) & (setsid sleep 95 &); wait";
    for sudo in [false, true] {
        let [first, second] = [(); 2].map(|()| mcp.start("web", script, json!({"sudo": sudo})));
        until("both jobs have their children", || sshd.processes("sleep 95") == 6);
        has(
            &mcp.call("task_cancel", json!({"id": first})),
            json!({"status": "cancelled", "error": {"code": "cancelled"}}),
        );
        assert_eq!(sshd.processes("sleep 95"), 3);
        has(&mcp.status(&second), json!({"status": "running"}));
        has(&mcp.call("task_cancel", json!({"id": second})), json!({"status": "cancelled"}));
        assert_eq!(sshd.processes("sleep 95"), 0);
    }
    let polite = mcp.start("web", "trap 'echo tidied; exit 0' TERM; echo up; sleep 95 & wait", json!({}));
    mcp.when(&polite, |job| job["stdout"] == "up\n");
    has(&mcp.call("task_cancel", json!({"id": polite})), json!({"status": "cancelled", "stdout": "up\ntidied\n"}));
}

#[test]
fn a_pid_that_another_process_has_taken_is_never_signalled() {
    let Lab { mcp, sshd, .. } = &mut Lab::new(QUICK, "");
    mcp.start("web", "sh -c 'sleep 96; true' bystander", json!({}));
    let id = mcp.start("web", "echo up; sleep 97", json!({}));
    mcp.when(&id, |job| job["stdout"] == "up\n");
    until("the bystander runs", || sshd.processes("sleep 96") == 1);
    sshd.sh(&format!("ps -o ppid= $(pgrep -fx 'sleep 96') | tr -d ' ' >{}/pid", Sshd::job_folder(&id)));
    has(&mcp.call("task_cancel", json!({"id": id})), json!({"status": "cancelled"}));
    assert_eq!((sshd.processes("sleep 96"), sshd.processes("sleep 97")), (1, 0));
}

#[test]
fn out_of_reach_a_cancel_is_kept_and_a_timeout_holds_by_itself() {
    let Lab { mcp, convoi, sshd, relay } = &mut Lab::new(QUICK, "");
    let jobs = [("sleep 81", 0), ("sleep 82", 4), ("sleep 83", 0)]
        .map(|(cmd, timeout)| mcp.start("far", &format!("echo up; {cmd}"), json!({"timeout": timeout})));
    jobs.iter().for_each(|id| drop(mcp.when(id, |job| job["stdout"] == "up\n")));
    relay.go_down();
    jobs.iter().for_each(|id| mentions(&mcp.when(id, is_out_of_reach)["message"], &["out of reach since"]));
    let [cancelled, timed, abandoned] = jobs;
    has(&mcp.call("task_cancel", json!({"id": cancelled})), json!({"status": "running", "cancel_requested": true}));
    has(&mcp.call("task_cancel", json!({"id": abandoned, "abandon": true})), json!({"status": "crashed"}));
    convoi.kill();
    until("the server stops the command by itself", || sshd.processes("sleep 82") == 0);
    assert_eq!(sshd.processes("sleep 81"), 1);
    relay.come_up();
    has(&mcp.ended(&cancelled), json!({"status": "cancelled", "out_of_reach_since": null}));
    assert_eq!(sshd.processes("sleep 81"), 0);
    fails(&mcp.ended(&timed), "timeout", &["4 seconds"]);
}

#[test]
fn a_result_arrives_though_the_helpers_ignore_term_or_the_control_shell_freezes() {
    let Lab { mcp, sshd, .. } = &mut Lab::new(QUICK, "");
    sshd.sh(r#"printf '#!/bin/sh\ntrap "" TERM\nexec /usr/bin/tail "$@"\n' | install /dev/stdin /usr/local/bin/tail"#);
    let gated = |gate| format!("echo begun; {}; echo ended", awaiting(gate));
    for (gate, is_frozen) in [("first", false), ("second", true)] {
        let id = mcp.start("web", &gated(gate), json!({}));
        mcp.when(&id, |job| job["stdout"] == "begun\n");
        let runner = sshd.sh(&format!("cat {}/pid", Sshd::job_folder(&id)));
        let shell = sshd.sh(&format!("pgrep -P {runner} -x sh"));
        sshd.sh(&format!("kill -s {} {shell}; touch /tmp/{gate}", if is_frozen { "STOP" } else { "CONT" }));
        has(&mcp.ended(&id), json!({"status": "completed", "stdout": "begun\nended\n"}));
        // A shell that had hung would still have its helpers.
        assert!(is_frozen || !sshd.holds(&format!("pgrep -f '^/usr/bin/tail .*{id}'")));
    }
}

#[test]
fn a_command_outlives_its_session_s_process_and_keeps_its_timeout() {
    let Lab { mcp, sshd, .. } = &mut Lab::new(QUICK, "");
    let gated = mcp.start("web", &format!("echo begun; {}; echo ended", awaiting("go")), json!({}));
    let endless = mcp.start("web", "echo begun; sleep 96", json!({"timeout": 5}));
    for id in [&gated, &endless] {
        mcp.when(id, |job| job["stdout"].as_str().is_some_and(|text| text.starts_with("begun")));
    }
    sshd.sh("kill -9 $(pgrep -u tester -f '^sh -c if command -v per[l]'); touch /tmp/go");
    has(&mcp.ended(&gated), json!({"status": "completed", "stdout": "begun\nended\n"}));
    fails(&mcp.ended(&endless), "timeout", &[]);
    assert_eq!(sshd.processes("sleep 96"), 0);
}

#[test]
fn the_process_that_waits_for_the_next_command_is_replaced_if_killed_and_leaves_with_its_connection() {
    let Lab { mcp, sshd, convoi, .. } = &mut Lab::default();
    let runners = || sshd.processes("convoi-runner");
    for disaster in ["kill -9 $(pgrep -n -x convoi-runner)", "rm -r /home/tester/.convoi/jobs/folders"] {
        mcp.exec("web", "true");
        mcp.exec("web", "true");
        until("a process waits", || runners() == 2);
        sshd.sh(disaster);
        until("no process is dying", || sshd.holds("! pgrep -r R,D -x convoi-runner"));
        has(&mcp.exec("web", "echo once >>runs"), json!({"status": "completed", "durable": true}));
        assert_eq!(sshd.sh("cd /home/tester; cat runs; rm runs"), "once");
    }
    convoi.kill();
    until("nothing is left", || runners() == 0 && sshd.sh("ls /home/tester/.convoi/jobs/folders").is_empty());
}

#[test]
fn a_background_process_can_still_write_after_later_commands_and_a_lost_connection() {
    let Lab { mcp, sshd, convoi, .. } = &mut Lab::default();
    let writer = format!("({}; seq 100000 && touch /tmp/written) &", awaiting("go"));
    has(&mcp.exec("web", &writer), json!({"status": "completed"}));
    has(&mcp.exec("web", "echo later"), json!({"stdout": "later\n", "warnings": null}));
    convoi.kill();
    until("the sessions have closed", || !sshd.holds("pgrep -u tester sshd"));
    sshd.sh("touch /tmp/go");
    until("it has written, and nothing is left", || {
        sshd.holds("test -e /tmp/written") && sshd.processes("convoi-runner") == 0
    });
}

#[test]
fn job_folders_are_private_and_old_orphans_are_swept() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let ended = mcp.exec("web", "stat -c %a ~/.convoi ~/.convoi/jobs/folders/*; umask");
    has(&ended, json!({"stdout": "700\n700\n0022\n"}));
    until("its folder is removed", || leftovers(sshd).is_empty());
    convoi.kill();
    until("the spare folder goes with its shell", || sshd.sh("ls /home/tester/.convoi/jobs/folders").is_empty());
    let [old, recent] = ["1", "2"].map(|digit| format!("{}-0000-4000-8000-000000000000", digit.repeat(8)));
    sshd.sh(&format!(
        "cd /home/tester/.convoi/jobs
        for id in {old} {recent} {}; do echo $id >$id.1.1; mkdir folders/at.$id; touch folders/at.$id/pid; done
        mkdir folders/at.spare; touch -d '40 days ago' folders/at.{old} folders/at.spare; chown -R tester .",
        text(&ended["id"])
    ));
    mcp.exec("web", "true");
    until("only what may be another controller's is left", || {
        leftovers(sshd) == format!("{recent}.1.1 folders/at.{recent}/pid")
    });
    assert!(!sshd.holds("test -e /home/tester/.convoi/jobs/folders/at.spare"));
}

/// As on macOS and the BSDs. `ps` needs /proc here, so it is hidden from the runner alone, in the text that it is sent.
#[test]
fn without_setsid_or_proc_a_job_survives_and_a_cancel_and_a_timeout_stop_its_tree() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::new(QUICK, "");
    sshd.sh(r#"rm /usr/bin/setsid; cd /usr/local/bin
        printf '#!/bin/sh\n[ $# = 0 ] || exec /bin/sh "$@"\nsed -u s,/proc/,/absent/,g | /bin/sh\n' >sh
        printf '#!/bin/sh\ntouch /tmp/asked-ps; exec /usr/bin/ps "$@"\n' >ps; chmod 755 sh ps"#);
    let tree = |number| format!("(trap '' TERM; sleep {number}) & (sleep {number} &); echo begun; wait");
    let [cancelled, spared] = [71, 72].map(|number| mcp.start("web", &tree(number), json!({})));
    let gated = mcp.start("web", &format!("echo $(($$ - $(ps -o sid= -p $$))); {}; exit 7", awaiting("go")), json!({}));
    until("all run", || sshd.processes("sleep 7[12]") == 4 && mcp.status(&gated)["stdout"] == "0\n");
    convoi.kill();
    sshd.restart();
    sshd.sh("rm /tmp/asked-ps; touch /tmp/go");
    has(&mcp.ended(&gated), json!({"exit_code": 7, "durable": true}));
    has(&mcp.call("task_cancel", json!({"id": cancelled})), json!({"status": "cancelled"}));
    assert!(sshd.holds("test -e /tmp/asked-ps"));
    fails(&mcp.exec_with("web", &tree(73), json!({"timeout": 1})), "timeout", &[]);
    assert_eq!([71, 72, 73].map(|number| sshd.processes(&format!("sleep {number}"))), [0, 2, 0]);
    has(&mcp.status(&spared), json!({"status": "running"}));
}
