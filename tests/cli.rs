//! The command line.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

#[test]
fn exec_streams_exact_bytes_and_exits_with_the_command_s_code() {
    let Lab { convoi, sshd, .. } = &Lab::default();
    let output = convoi.cli(&["exec", "web", "--", r"printf '\377\033[1m'; echo err >&2; exit 42"]);
    assert_eq!(
        (output.status.code(), &output.stdout[..], stderr(&output)),
        (Some(42), &b"\xff\x1b[1m"[..], "err\n".into())
    );
    assert_eq!(
        stdout(
            &convoi.cli(&["exec", "web", "-e", "A=b", "--cwd", "/tmp", "--", "printf", "%s|", "a b", "$A", "--json"])
        ),
        "a b|$A|--json|"
    );
    for (arguments, code, said) in [
        (&["web", "kill -KILL $$"][..], 137, "KILL"),
        (&["--timeout", "1s", "web", "sleep 99"], 124, "[timeout]"),
        (&["wbe", "true"], 255, "web"),
        (&["--timeout", "soon", "web", "true"], 2, "soon"),
        (&["--detahc", "web", "true"], 2, "--detach"),
        (&["web"], 2, "CMD"),
    ] {
        let output = convoi.cli(&[&["exec"], arguments].concat());
        assert_eq!(output.status.code(), Some(code), "{arguments:?}");
        mentions(stderr(&output), &[said]);
    }
    let mut fed = convoi.command(&["exec", "--stdin", "web", "tr a b"]).stdin(Stdio::piped()).spawn().unwrap();
    fed.stdin.take().unwrap().write_all(b"aaa").unwrap();
    assert_eq!(stdout(&fed.wait_with_output().unwrap()), "bbb");
    convoi.sh("cp ../id ../home/.ssh/id_ed25519");
    assert_eq!(stdout(&convoi.cli(&["exec", &format!("tester@127.0.0.1:{}", sshd.port), "id -un"])), "tester\n");
    mentions(stdout(&convoi.cli(&["exec", "all", "echo same"])), &["far, web: completed\nsame\n"]);
    has(&convoi.json(&["exec", "web", "echo hi"]), json!({"status": "completed", "stdout": "hi\n"}));
}

#[test]
fn ctrl_c_cancels_the_job_and_any_other_end_of_the_client_leaves_it() {
    let Lab { convoi, sshd, .. } = &Lab::default();
    for (signal, code, left) in [(Signal::INT, Some(130), 0), (Signal::KILL, None, 1)] {
        let mut client = convoi.command(&["exec", "web", "echo up; sleep 88"]).spawn().unwrap();
        assert_eq!(BufReader::new(client.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "up");
        until("it sleeps", || sshd.processes("sleep 88") == 1);
        kill_process(Pid::from_child(&client), signal).unwrap();
        assert_eq!((client.wait().unwrap().code(), sshd.processes("sleep 88")), (code, left));
    }
    let running = convoi.json(&["jobs", "--status", "running"]);
    mentions(stdout(&convoi.cli(&["cancel", text(&running["jobs"][0]["id"])])), &["cancelled"]);
}

#[test]
fn a_detached_job_is_followed_across_a_restart_awaited_and_retried() {
    let Lab { convoi, sshd, .. } = &Lab::default();
    let id = stdout(&convoi.cli(&[
        "exec",
        "--detach",
        "web",
        "echo one; until [ -e /tmp/go ]; do sleep 0.05; done; echo two; echo why >&2; exit 5",
    ]))
    .trim()
    .to_owned();
    let mut follower = convoi.command(&["logs", "-f", &id]).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "one");
    convoi.kill();
    sshd.sh("touch /tmp/go");
    assert_eq!(lines.collect::<Vec<_>>(), ["two"]);
    assert!(follower.wait().unwrap().success());
    assert_eq!(convoi.cli(&["wait", &id[..6]]).status.code(), Some(5));
    mentions(stdout(&convoi.cli(&["status", &id])), &["failed", "code 5", "--- stderr\nwhy"]);
    mentions(stdout(&convoi.cli(&["jobs"])), &[&id[..8], "failed", "code 5: why"]);
    let again = convoi.cli(&["retry", &id]);
    assert_eq!((again.status.code(), stdout(&again)), (Some(5), "one\ntwo\n".into()));
}

#[test]
fn cp_and_sync_take_a_server_on_either_side_or_both() {
    let lab = &Lab::default();
    let run = |arguments: &[&str]| {
        let output = lab.convoi.cli(arguments);
        (output.status.code().unwrap(), stdout(&output) + &stderr(&output))
    };
    lab.convoi.sh("mkdir site; echo a >site/a; echo b >site/b:c; head -c 600000 /dev/zero >slow");
    assert_eq!(
        [["cp", "site", "web:site"], ["cp", "web:site", "far:copy"], ["cp", "far:copy", "./back"]]
            .map(|arguments| run(&arguments).0),
        [0; 3]
    );
    lab.assert_same_tree("work/site", "work/back");
    assert_eq!(run(&["cp", "--detach", "--run-at", "2999-01-01", "site", "web,far:www"]).0, 0);
    mentions(run(&["jobs"]).1, &["→ web:site", "web:site → far:copy", "→ web:www", "→ far:www"]);
    let (code, said) = run(&["cp", "site/b:c", "web:site/"]);
    assert_eq!(code, 1);
    mentions(said, &["[exists]"]);
    lab.convoi.sh("rm site/a");
    mentions(run(&["sync", "--delete", "--dry-run", "site", "web:site"]).1, &["- /home/tester/site/a", "1 to delete"]);
    has(&lab.convoi.json(&["sync", "--delete", "site", "web:site"]), json!({"files_deleted": 1, "files_skipped": 1}));
    assert_eq!(run(&["cp", "site", "other"]).0, 2);
    mentions(
        on_terminal(&lab.convoi, "cp --limit-rate 300KB slow web:"),
        &["░", "% Copying", "Time left", "1 file copied"],
    );
}

fn on_terminal(convoi: &Convoi, arguments: &str) -> String {
    let line = format!("stty cols 120 rows 30; '{}' {arguments}", env!("CARGO_BIN_EXE_convoi"));
    stdout(
        &convoi
            .program("script")
            .env("TERM", "xterm")
            .env("NO_COLOR", "1")
            .args(["-qc", &line, "/dev/null"])
            .output()
            .unwrap(),
    )
}

#[test]
fn what_a_server_or_an_agent_wrote_reaches_a_terminal_as_text() {
    let Lab { convoi, mcp, .. } = &mut Lab::default();
    let job = mcp.exec("web", "printf '\\033]0;title\\007' | tee /dev/stderr; exit 1 # \u{1b}[2J \u{9b}");
    let id = text(&job["id"]);
    for arguments in [format!("logs {id}"), format!("status {id}"), format!("--json status {id}"), "jobs".into()] {
        let shown = on_terminal(convoi, &arguments);
        assert!(shown.contains("0;t") && !shown.contains(['\u{1b}', '\u{7}', '\u{9b}']), "{arguments}: {shown:?}");
    }
}

#[test]
fn a_newcomers_guesses_work_or_lead_to_what_does() {
    let server = |n| format!("[servers.web{n}]\nhost = '127.0.0.1'\nport = 1\n");
    let convoi = Convoi::new(&(1..=7).map(server).collect::<String>());
    let said = |arguments: &[&str]| {
        let output = convoi.cli(arguments);
        stdout(&output) + &stderr(&output)
    };
    mentions(said(&["stop"]), &["`convoi daemon stop`"]);
    assert!(!said(&["schedules", "stop"]).contains("daemon"));
    has(&convoi.json(&["servers", "web2"]), json!({"servers": [{"alias": "web2"}]}));
    fails(&convoi.json(&["servers", "web2", "status"]), "usage", &["status"]);
    mentions(said(&["rooms", "send", "absent", "hello"]), &["`convoi rooms`", "--notify-room"]);
    assert_eq!(said(&["init", "--example"]), include_str!("../config.example.toml"));

    let set = |name, target| said(&["schedules", "set", name, "--every", "9d", target, "true"]);
    mentions(set("one", "web7") + &set("every", "all"), &["  web7  true", "web5 and 2 more"]);
    mentions(said(&["schedules"]), &["SERVER", "web7", "web5 and 2 more"]);
}

#[test]
fn the_debug_log_has_each_call_and_login_and_no_argument() {
    let Lab { convoi, .. } = &Lab::default();
    let debugging = Convoi::new(&convoi.read("config.toml").replace("'id'", &format!("{:?}", convoi.path("id"))));
    let output = debugging.command(&["exec", "web", "true private"]).env("CONVOI_LOG", "debug").output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    let log = debugging.sh("cat ../data/logs/*");
    mentions(&log, &["call began", "call ended", "task_exec", "connecting", "logged in"]);
    assert!(!log.contains("private"), "{log}");
}
