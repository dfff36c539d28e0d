//! Commands, and the truth about how they ended.

use crate::support::*;

#[test]
fn streams_codes_and_signals_are_reported_as_they_are() {
    let Lab { mcp, .. } = &mut Lab::default();
    let noted = mcp.exec("web", "echo data; echo note >&2");
    has(
        &noted,
        json!({"status": "completed", "exit_code": 0, "stdout": "data\n", "stderr": "note\n", "durable": true, "error": null}),
    );
    assert!(!mcp.is_error);
    for code in [9, 143, 255] {
        let job = mcp.exec("web", &format!("exit {code}"));
        has(&job, json!({"status": "failed", "exit_code": code, "signal": null}));
        fails(&job, "exit_status", &[&code.to_string()]);
        assert!(mcp.is_error);
    }
    let killed = mcp.exec("web", "kill -TERM $$");
    has(
        &killed,
        json!({"status": "failed", "signal": "TERM", "exit_code": null, "stderr": "", "error": {"code": "signal"}}),
    );
    let blames_memory = |job: &Value| text(&job["error"]["hint"]).contains("memory");
    assert!(!blames_memory(&killed) && blames_memory(&mcp.exec("web", "kill -KILL $$")));
    has(&mcp.exec_with("web", "exit 1", json!({"ok_codes": [0, 1]})), json!({"status": "completed", "exit_code": 1}));
    has(&mcp.exec("web", "printf '  a\\r\\n\\n\\0b '"), json!({"stdout": "  a\r\n\n\0b ", "stdout_bytes": 9}));
}

#[test]
fn a_failure_gives_its_cause_on_every_path_and_after_a_restart() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    let job = mcp.exec("web", "echo no such table >&2; exit 3");
    let (id, cause) = (text(&job["id"]), json!({"status": "failed", "exit_code": 3, "error": job["error"]}));
    fails(&job, "exit_status", &["3", "no such table"]);
    for _ in 0..2 {
        has(&mcp.status(&id[..8]), with(cause.clone(), json!({"stderr": "no such table\n"})));
        assert!(!mcp.is_error, "asking about a failed job is no error");
        has(
            &mcp.call("wait_for_task", json!({"task_id": id})),
            with(cause.clone(), json!({"task_id": id, "output": "", "stderr": "no such table\n"})),
        );
        has(&mcp.call("task_queue", json!({}))["jobs"][0], with(cause.clone(), json!({"stdout": null})));
        has(&mcp.call("task_output", json!({"id": id})), json!({"eof": true, "error": job["error"]}));
        convoi.kill();
    }
}

#[test]
fn folder_variables_and_input_reach_the_command_as_text() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    let (odd, folder) = ("it's \"$(touch pwned)\" `id` \\n !\n é", "a 'b $(touch pwned)");
    has(&mcp.exec_with("web", "mkdir \"$NAME\"", json!({"env": {"NAME": folder}})), json!({"status": "completed"}));
    let job = mcp.exec_with(
        "web",
        r#"pwd; printf '%s|%s|' "$ODD" $PORT; cat"#,
        json!({"cwd": format!("~/{folder}"), "env": {"ODD": odd, "PORT": 80}, "stdin": format!("{odd}\0%s")}),
    );
    has(&job, json!({"stdout": format!("/home/tester/{folder}\n{odd}|80|{odd}\0%s")}));
    fails(&mcp.exec_with("web", "touch pwned", json!({"cwd": "/missing"})), "bad_cwd", &["/missing"]);
    assert_eq!(sshd.sh("find /home -name pwned"), "");
    has(&mcp.exec_with("web", "wc -c", json!({"stdin": "é\\\n'".repeat(1 << 20)})), json!({"stdout": "5242880\n"}));
    has(
        &mcp.exec("web", &format!("printf %s '{}' | wc -c; echo $#", "x".repeat(1_000_000))),
        json!({"stdout": "1000000\n0\n"}),
    );
}

#[test]
fn a_command_that_never_exits_times_out_and_leaves_no_process() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    let job = mcp.exec_with("web", "echo begun; tail -f /dev/null", json!({"timeout": 3}));
    has(&job, json!({"status": "failed", "stdout": "begun\n"}));
    fails(&job, "timeout", &["3 seconds"]);
    assert_eq!(sshd.processes("tail -f /dev/null"), 0);
    has(&mcp.exec("web", "cat"), json!({"status": "completed", "stdout": ""}));
}

#[test]
fn a_background_process_neither_holds_the_job_nor_dies_with_it() {
    let Lab { mcp, sshd, convoi, .. } = &mut Lab::default();
    has(&mcp.exec("web", "sleep 240 & echo launched"), json!({"status": "completed", "stdout": "launched\n"}));
    let on_terminal = mcp.exec_with("web", "sleep 240 & test -t 1 && echo launched", json!({"pty": true}));
    has(&on_terminal, json!({"status": "completed", "stdout": "launched\r\n", "durable": false}));
    has(&mcp.exec_with("web", "kill -9 $$", json!({"pty": true})), json!({"signal": "KILL", "stdout": ""}));
    has(&mcp.exec_with("web", "exit 137", json!({"pty": true})), json!({"signal": null, "exit_code": 137}));
    convoi.kill();
    until("the sessions have closed", || !sshd.holds("pgrep -u tester sshd"));
    assert_eq!(sshd.processes("sleep 240"), 2);
}

#[test]
fn a_long_silence_is_no_failure_and_no_wait_outlasts_the_client() {
    let Lab { mcp, .. } = &mut Lab::default();
    let endless = mcp.start("web", "sleep 500", json!({}));
    let job = mcp.exec_with("web", "sleep 40; echo finished", json!({"timeout": 70, "wait": 0}));
    let late = mcp.call("wait_for_task", json!({"task_id": endless, "timeout_seconds": 9999}));
    has(&late, json!({"timeout": true, "status": "running"}));
    mentions(&late["message"], &["call again"]);
    has(
        &mcp.call("wait_for_task", json!({"task_id": job["id"]})),
        json!({"status": "completed", "output": "finished\n", "timeout": null}),
    );
}

#[test]
fn every_login_shell_gives_the_same_result() {
    let lab = &mut Lab::default();
    let script = "echo \"$(id -un | cut -c1-5) it's ! \\\\\"\ncat <<'END'\n$HOME ! \\\nEND\nexit 4";
    for (name, login_shell) in [
        ("test-bash", "/bin/bash"),
        ("test-tcsh", "/bin/tcsh"),
        ("test-fish", "/usr/bin/fish"),
        ("test-dash", "/bin/dash"),
    ] {
        lab.add_account(name, login_shell, "");
        let expected =
            json!({"exit_code": 4, "stdout": "test- it's ! \\\n$HOME ! \\\n", "stderr": "", "durable": true});
        has(&lab.mcp.exec(name, script), expected.clone());
        let queued = lab.mcp.start(name, script, json!({}));
        has(&lab.mcp.ended(&queued), expected);
        has(&lab.mcp.exec_with(name, "echo '!'", json!({"pty": true})), json!({"stdout": "!\r\n"}));
    }
}

#[test]
fn what_a_login_script_prints_is_not_the_command_s_output() {
    let Lab { mcp, sshd, convoi, .. } = &mut Lab::default();
    sshd.sh("echo 'echo Welcome; printf noise >&2' >/home/tester/.bashrc");
    has(&mcp.exec("web", "echo mine"), json!({"stdout": "mine\n", "stderr": ""}));
    convoi.write("work/file", "x");
    fails(&mcp.upload("web", "file", "file", json!({})), "sftp_unavailable", &["Welcome"]);
}

#[test]
fn a_sequence_stops_at_a_failure_unless_told_and_never_hides_it() {
    let Lab { mcp, .. } = &mut Lab::default();
    let mut run = |more| {
        mcp.call(
            "task_exec_sequence",
            with(json!({"alias": "web", "commands": ["echo one", "echo two >&2; exit 2", "echo three"]}), more),
        )
    };
    let stopped = run(json!({}));
    let steps = json!([{"status": "completed", "stdout": "one\n"}, {"status": "failed", "exit_code": 2, "stdout": "", "stderr": "two\n"}, {"status": "skipped"}]);
    has(&stopped, json!({"type": "sequence", "status": "failed", "exit_code": 2, "results": steps}));
    fails(&stopped, "exit_status", &["Step 2 of 3"]);
    has(&run(json!({"continueOnError": true})), json!({"status": "failed", "exit_code": 2, "stdout": "one\nthree\n"}));
    let timed = run(json!({"commands": [{"command": "sleep 99", "timeout": 1, "continueOnError": true}, "true"]}));
    has(&timed, json!({"status": "failed", "results": [{"error": {"code": "timeout"}}, {"status": "completed"}]}));
    let long = run(json!({"commands": vec!["seq 500"; 120]}));
    has(&long, json!({"status": "completed", "results_omitted": 70}));
    assert!(long.to_string().len() < 40_000);
}

#[test]
fn sessions_stay_within_the_server_s_limit_and_are_given_back() {
    let Lab { mcp, convoi, relay, .. } = &mut Lab::new("", "MaxSessions 2\nMaxStartups 3");
    convoi.write("work/file", "x");
    let begin = |mcp: &mut Mcp, number: usize| match number % 3 {
        0 => mcp.begin("task_exec", json!({"alias": "far", "cmd": "sleep 0.05"})),
        1 => mcp.begin("task_exec", json!({"alias": "far", "cmd": "id -u", "sudo": true})),
        _ => mcp.begin(
            "task_transfer",
            json!({"alias": "far", "direction": "upload", "local": "file", "remote": format!("f{number}")}),
        ),
    };
    let descriptors = || convoi.sh(&format!("ls /proc/{}/fd | wc -l", convoi.pid().unwrap())).parse::<usize>().unwrap();
    let mut at_start = 0;
    for number in 0..60 {
        begin(mcp, number);
        has(&mcp.finish(), json!({"status": "completed"}));
        at_start = if number == 2 { descriptors() } else { at_start };
    }
    (60..80).for_each(|number| _ = begin(mcp, number));
    (60..80).for_each(|_| has(&mcp.finish(), json!({"status": "completed"})));
    until("connections and descriptors return to their count", || {
        relay.open_connections() <= 2 && descriptors() <= at_start
    });
}

#[test]
fn sudo_works_or_says_why_and_its_password_stays_unseen() {
    let lab = &mut Lab::default();
    let (password, as_root) = ("it's $ecret \\ 1", json!({"sudo": true}));
    lab.convoi.write("password", format!("{password}\n"));
    for (name, setting) in [
        ("right", "sudo_password = { file = 'password' }"),
        ("wrong", "sudo_password = 'not this one'"),
        ("none", ""),
        ("strict", ""),
        ("stranger", ""),
    ] {
        lab.add_account(name, "/bin/bash", setting);
        lab.sshd.sh(&format!("{{ printf {name}:; cat password; }} | chpasswd"));
    }
    lab.sshd.sh("printf 'right,wrong,none ALL=(ALL) ALL\nstrict ALL=(ALL) NOPASSWD: ALL\nDefaults:strict requiretty\n' >/etc/sudoers.d/more");
    lab.add_server("unasked", lab.sshd.port, "tester", "sudo_password = { file = 'password' }");
    lab.add_server("outsider", lab.sshd.port, "stranger", "sudo_password = { file = 'password' }");
    let Lab { mcp, convoi, sshd, .. } = lab;
    for alias in ["web", "right", "unasked"] {
        has(
            &mcp.exec_with(alias, "id -u; cat", json!({"sudo": true, "stdin": "input"})),
            json!({"stdout": "0\ninput", "stderr": "", "durable": true}),
        );
    }
    has(
        &mcp.exec_with("right", "id -un; echo $A; pwd", json!({"sudo": "nobody", "env": {"A": "b"}, "cwd": "/tmp"})),
        json!({"stdout": "nobody\nb\n/tmp\n"}),
    );
    fails(&mcp.exec_with("wrong", "id -u", as_root.clone()), "sudo_password_wrong", &["wrong"]);
    fails(&mcp.exec_with("none", "id -u", as_root.clone()), "sudo_password_needed", &["none"]);
    fails(&mcp.exec_with("outsider", "id -u", as_root.clone()), "sudo_refused", &["sudoers"]);
    fails(&mcp.exec_with("strict", "id -u", as_root.clone()), "sudo_needs_tty", &["requiretty"]);
    for alias in ["strict", "right"] {
        has(&mcp.exec_with(alias, "id -u", json!({"sudo": true, "pty": true})), json!({"stdout": "0\r\n"}));
    }
    let running = mcp.start("right", "echo up; sleep 77", as_root.clone());
    mcp.when(&running, |job| job["stdout"] == "up\n");
    assert!(!sshd.holds("ps axeww | grep -q '[$]ecret' || grep -rqs -D skip '[$]ecret' /home"));
    has(&mcp.call("task_cancel", json!({"id": running})), json!({"status": "cancelled"}));
    let leak = mcp.exec_with("right", &format!("cat {}", convoi.path("password").display()), as_root);
    has(&leak, json!({"stdout": "***************\n", "masked": true}));
    assert_eq!(convoi.sh("grep -rl -D skip '[$]ecret' ../data || true"), "");
}

#[test]
fn a_server_that_cannot_hold_a_folder_runs_the_command_attached() {
    let lab = &mut Lab::default();
    lab.add_account("locked", "/bin/bash", "");
    lab.add_account("full", "/bin/bash", "");
    lab.sshd.sh("chmod 555 /home/locked; mkdir /small/full; chown full /small/full; usermod -d /small/full full; cat /dev/zero >/small/filler || true");
    for (alias, reason) in [("locked", "Permission denied"), ("full", "No space left")] {
        let job = lab.mcp.exec_with(alias, "cat; echo $A >&2; exit 5", json!({"stdin": "in", "env": {"A": "err"}}));
        has(&job, json!({"durable": false, "exit_code": 5, "stdout": "in", "stderr": "err\n"}));
        mentions(&job["warnings"], &[reason]);
    }
    fails(&lab.mcp.exec_with("locked", "sleep 91 & sleep 91", json!({"timeout": 1})), "timeout", &[]);
    assert_eq!(lab.sshd.processes("sleep 91"), 0);

    lab.add_server("device", lab.sshd.listen("ForceCommand echo \"device ran $SSH_ORIGINAL_COMMAND\""), "tester", "");
    has(
        &lab.mcp.exec("device", "show version"),
        json!({"status": "completed", "durable": false, "stdout": "device ran show version\n"}),
    );
    fails(&lab.mcp.exec_with("device", "show version", json!({"cwd": "/"})), "no_shell", &["cwd"]);

    lab.add_server("ttyless", lab.sshd.listen("PermitTTY no"), "tester", "shell = 'none'");
    fails(&lab.mcp.exec_with("ttyless", "echo unasked >>/tmp/marker", json!({"pty": true})), "no_shell", &["terminal"]);
    lab.add_server("closed", free_port(), "tester", "shell = 'none'");
    has(&lab.mcp.exec("closed", "true"), json!({"status": "failed", "error": {"code": "unreachable"}}));

    let cut = lab.mcp.start("locked", "echo once >>/tmp/marker; echo begun; sleep 92", json!({"retries": 2}));
    lab.mcp.when(&cut, |job| job["stdout"] == "begun\n");
    lab.convoi.kill();
    has(&lab.mcp.ended(&cut), json!({"status": "crashed", "stdout": "begun\n", "error": {"code": "outcome_unknown"}}));
    assert_eq!(lab.sshd.sh("cat /tmp/marker"), "once");
}

#[test]
fn the_runner_works_under_perl_dash_bash_and_busybox() {
    let lab = &mut Lab::new("[queue]\nkill_after = '1s'\n[limits]\njob_output = '64 KiB'", "");
    lab.sshd.sh("mkdir /opt/dash /opt/bash /opt/busybox; ln -s /bin/dash /opt/dash/sh; ln -s /bin/bash /opt/bash/sh; busybox --install -s /opt/busybox");
    // Under dash there is no perl, and under bash one that does not work.
    lab.sshd.sh("mkdir /opt/perl; mv /usr/bin/perl /opt/perl; ln -s /bin/false /opt/bash/perl");
    for name in ["perl", "dash", "bash", "busybox"] {
        let path = format!("/opt/{name}{}", if name == "busybox" { "" } else { ":/usr/bin" });
        lab.add_server(name, lab.sshd.listen(&format!("SetEnv PATH={path}")), "tester", "");
        let Lab { mcp, convoi, sshd, .. } = lab;
        has(
            &mcp.exec_with(name, "cat; echo e >&2; exit 130", json!({"stdin": "a\\n\0"})),
            json!({"stdout": "a\\n\0", "stderr": "e\n", "exit_code": 130, "durable": true}),
        );
        has(&mcp.exec(name, "kill -KILL $$"), json!({"signal": "KILL"}));
        has(&mcp.exec(name, "seq 400000"), json!({"status": "completed", "stdout_bytes": 2_688_895}));
        fails(&mcp.exec_with(name, "sleep 93", json!({"timeout": 1})), "timeout", &[]);
        let id = mcp.start(name, "trap '' TERM; echo up; sleep 93 & sleep 93", json!({}));
        mcp.when(&id, |job| job["stdout"] == "up\n");
        convoi.kill();
        has(&mcp.call("task_cancel", json!({"id": id, "wait": 30})), json!({"status": "cancelled", "stdout": "up\n"}));
        assert_eq!(sshd.processes("sleep 93"), 0, "under {name}");
    }
}

#[test]
fn a_command_gets_the_signals_umask_and_limits_that_ssh_gives() {
    let lab = &mut Lab::default();
    lab.add_account("plain", "/bin/dash", "");
    let script = "grep -E '^Sig(Ign|Blk)' /proc/self/status; umask; tr -d ' ' </proc/self/limits";
    let options =
        format!("-F none -i ../id -p {} -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null", lab.sshd.port);
    let by_ssh = |user: &str| lab.convoi.sh(&format!("ssh {options} {user}@127.0.0.1 \"{script}\"")) + "\n";
    let expected = [("plain", by_ssh("plain")), ("web", by_ssh("tester"))];
    for (round, shell) in ["dash", "dash", "bash", "busybox"].into_iter().enumerate() {
        lab.sshd.sh(&format!("ln -sf {shell} /bin/sh; [ {round} = 0 ] || rm -f /usr/bin/perl"));
        lab.convoi.kill();
        for (alias, expected) in &expected {
            assert_eq!(text(&lab.mcp.exec(alias, script)["stdout"]), expected, "{alias} with {shell}");
            let on_terminal = lab.mcp.exec_with(alias, script, json!({"pty": true}));
            assert_eq!(text(&on_terminal["stdout"]).replace('\r', ""), *expected, "{alias} with {shell} and pty");
        }
        has(&lab.mcp.exec("plain", "sh -c 'kill -INT $$; echo survived'"), json!({"stdout": "", "status": "failed"}));
    }
}

#[test]
fn a_short_command_takes_one_process_beside_its_login() {
    let Lab { mcp, .. } = &mut Lab::default();
    let pids = [(); 3].map(|()| text(&mcp.exec("web", "echo $$")["stdout"]).trim().parse::<u32>().unwrap());
    assert_eq!([pids[1] - pids[0], pids[2] - pids[1]], [1, 1]);
}
