//! Interactive commands, shells and tmux.

use crate::support::*;

#[test]
fn every_prompt_gets_its_answer_and_no_other_gets_any() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    let cmd = r#"echo 'The password file'; for n in 1 2 3; do read -p "Name $n: " name; echo "got $name"; done
        read -sp $'\e[1mPassword:\e[0m ' word; echo "${#word}"; read -p 'Delete all? [y/N] ' yes; echo "$yes" >answer; cat; exit 7"#;
    let responses = json!({"name": "it's", "NAME 2": "$(x)", "password": "sesame"});
    let job = mcp.call(
        "task_exec_interactive",
        json!({"alias": "web", "cmd": cmd, "responses": responses, "autoRespond": true}),
    );
    has(&job, json!({"type": "interactive", "status": "running", "prompt": "Delete all? [y/N]"}));
    mentions(text(&job["stdout"]), &["Name 1: got it's", "Name 2: got $(x)", "Name 3: got it's", " 6\r\n"]);
    assert!(!job.to_string().contains("sesame") && !sshd.holds("test -e /home/tester/answer"));
    has(&mcp.call("task_input", json!({"id": job["id"], "text": "no", "wait": 0})), json!({"prompt": null}));
    fails(&mcp.call("task_input", json!({"id": job["id"], "text": "x".repeat(5000)})), "too_large", &["terminal"]);
    let ended = mcp.call("task_input", json!({"id": job["id"], "text": "last", "eof": true}));
    has(&ended, json!({"status": "failed", "exit_code": 7}));
    assert!(text(&ended["stdout"]).ends_with("last\r\n") && sshd.sh("cat /home/tester/answer") == "no");
    fails(&mcp.call("task_input", json!({"id": job["id"], "text": "y"})), "no_terminal", &[]);
    let waiting = mcp.call(
        "task_exec_interactive",
        json!({"alias": "web", "cmd": "sleep 1; echo 'Sure?'; read a", "wait": 0, "timeout": 6}),
    );
    has(&mcp.call("wait_for_task", json!({"task_id": waiting["id"]})), json!({"prompt": "Sure?", "timeout": null}));
    fails(&mcp.ended(text(&waiting["id"])), "timeout", &[]);
}

#[test]
fn what_is_typed_is_under_the_rules() {
    let lab = &mut Lab::with_stand_in(
        "[policy]\ndeny = ['wipe-demo']\n[policy.servers.far]\nallow = ['cat']\nseparate = true\n[policy.servers.web]\nseparate = true",
    );
    let job = lab.mcp.call("task_exec_interactive", json!({"alias": "web", "cmd": "cat", "wait": 0}));
    fails(&lab.mcp.call("task_input", json!({"id": job["id"], "text": "true; wipe-demo"})), "denied", &["wipe-demo"]);
    fails(
        &lab.mcp.call("task_exec_interactive", json!({"alias": "web", "cmd": "cat", "responses": {"$": "wipe-demo"}})),
        "denied",
        &[],
    );
    fails(&lab.mcp.exec_with("far", "cat", json!({"pty": true, "stdin": "!sh"})), "denied", &["terminal"]);
    lab.mcp.call("tmux_create", json!({"alias": "web", "name": "t"}));
    fails(
        &lab.mcp.call("tmux_exec", json!({"alias": "web", "session": "t", "cmd": "echo \u{15}wipe-demo"})),
        "bad_argument",
        &["control"],
    );
    assert_eq!(lab.wipes(), 0);
}

#[test]
fn a_shell_keeps_its_state_through_errors_and_timeouts() {
    let lab = &mut Lab::new("[queue]\nkill_after = '0.2s'", "");
    lab.add_account("fishy", "/usr/bin/fish", "");
    lab.add_account("plain", "/bin/sh", "shell = '/bin/sh'");
    for alias in ["web", "fishy", "plain"] {
        let env = json!({"A": "it's $(x)\n"});
        let id = lab.mcp.call("shell_create", json!({"alias": alias, "workdir": "/tmp", "env": env}))["id"].clone();
        let mut run = |command: &str, timeout: f64| {
            lab.mcp.call("shell_exec", json!({"sessionId": id, "command": command, "timeout": timeout}))
        };
        has(
            &run("pwd; cd /usr; B='b!'; printf %s \"$A\" >&2; exec 9>/dev/null; sleep 998 & cat", 0.0),
            json!({"exit_code": 0}),
        );
        has(
            &run("printf 'no line end'; sh -c 'exit 9'", 0.0),
            json!({"output": "no line end", "exit_code": 9, "error": {"code": "exit_status"}}),
        );
        has(&run("if then 'open", 0.0), json!({"exit_code": 2, "closed": null}));
        for endless in [
            "sleep 999",
            "while :; do :; done",
            "sh -c \"trap 'exit 1' INT; sleep 999\"",
            "sh -c \"trap '' INT; sleep 999\"",
        ] {
            let stopped = run(&format!("echo begun; {endless}; B=went_on"), 0.5);
            has(&stopped, json!({"timed_out": true, "exit_code": null, "closed": null, "error": {"code": "timeout"}}));
            mentions(&stopped["output"], &["begun"]);
        }
        has(&run("echo \"$PWD $B $A\"", 0.0), json!({"output": "/usr b! it's $(x)\n\n", "exit_code": 0}));
        let long = run("seq 200000", 0.0);
        assert!(long["truncated"] == true && text(&long["output"]).ends_with("\n200000\n"));
        assert_eq!((lab.sshd.processes("sleep 999"), lab.sshd.processes("sleep 998")), (0, 1), "{alias}");
        has(&run("kill $!; exit 3", 0.0), json!({"exit_code": 3, "closed": true}));
        fails(&run("true", 0.0), "unknown_session", &["has ended"]);
    }
    fails(&lab.mcp.call("shell_create", json!({"alias": "web", "workdir": "-n"})), "bad_cwd", &["-n"]);
}

#[test]
fn a_shell_that_is_busy_cut_or_closed_says_so() {
    let Lab { mcp, convoi, relay, sshd } = &mut Lab::default();
    let other = &mut convoi.mcp();
    for alias in ["far", "web"] {
        let id = mcp.call("shell_create", json!({"alias": alias}))["id"].clone();
        let command = format!("sleep 99{}", alias.len() + usize::from(alias == "web"));
        mcp.begin("shell_exec", json!({"session_id": id, "command": command}));
        until("the command runs", || sshd.processes(&command) == 1);
        fails(&other.call("shell_exec", json!({"session_id": id, "command": "true"})), "session_busy", &[]);
        if alias == "far" {
            relay.cut()
        } else {
            has(&other.call("shell_close", json!({"session_id": id})), json!({"closed": true}))
        }
        has(&mcp.finish(), json!({"closed": true, "exit_code": null, "error": {"code": "outcome_unknown"}}));
    }
    assert_eq!(sshd.processes("sleep 994"), 0);
    has(&mcp.call("shell_list", json!({})), json!({"sessions": [{"alias": "far", "closed": true, "busy": false}]}));
}

#[test]
fn tmux_takes_names_and_commands_as_text() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    has(&mcp.call("tmux_list", json!({"alias": "web"})), json!({"sessions": []}));
    for name in ODD_NAMES.into_iter().chain(["#(touch ran)", "end;", "$0", "$HOME", "a\\b", "a", "é"]) {
        let session = json!({"alias": "web", "session": name});
        has(
            &mcp.call("tmux_create", json!({"alias": "web", "name": name, "start_cmd": "N=6"})),
            json!({"session": name}),
        );
        has(
            &mcp.call("tmux_exec", with(session.clone(), json!({"cmd": "echo Enter \"it's $((N * 7))\" \\;"}))),
            json!({"error": null}),
        );
        until("the command has run", || mcp.call("tmux_read", session.clone()).to_string().contains("Enter it's 42 ;"));
    }
    mcp.call("tmux_kill", json!({"alias": "web", "session": "a"}));
    fails(&mcp.call("tmux_kill", json!({"alias": "web", "session": "a"})), "unknown_session", &["a b"]);
    fails(&mcp.call("tmux_create", json!({"alias": "web", "name": "-n"})), "program_failed", &["duplicate"]);
    assert_eq!(items(&mcp.call("tmux_list", json!({"alias": "web"}))["sessions"]).len(), 10);
    mcp.exec("web", "tmux set -g remain-on-exit on");
    let ended = json!({"alias": "web", "session": "a b", "cmd": "exit"});
    mcp.call("tmux_exec", ended.clone());
    until("it is refused", || mcp.call("tmux_exec", ended.clone())["error"]["code"] == "no_terminal");
    assert_eq!(items(&mcp.call("tmux_list", json!({"alias": "web"}))["sessions"]).len(), 10);
    sshd.sh("test ! -e /home/tester/ran; mv /usr/bin/tmux /usr/bin/tmux.away");
    fails(&mcp.call("tmux_list", json!({"alias": "web"})), "program_missing", &["tmux"]);
}

#[test]
fn a_heading_is_no_question_and_a_question_may_span_two_lines() {
    let Lab { mcp, .. } = &mut Lab::default();
    let cmd = r"printf 'Building... '; sleep 1; echo 'Checking the password policy:'; sleep 0.3; read -p 'Name: ' a
        echo 'Your town:'; read b; printf 'Continue?\n[y/N] '; read c; echo $a $b $c; echo 'Type the password to go on.'; read d";
    let responses = json!({"password": "sesame", "name": "Ada", "town": "Lyon", "continue": "n"});
    let job = mcp.call("task_exec_interactive", json!({"alias": "web", "cmd": cmd, "responses": responses}));
    has(&job, json!({"prompt": "Type the password to go on."}));
    mentions(&job["stdout"], &["Ada Lyon n"]);
}
