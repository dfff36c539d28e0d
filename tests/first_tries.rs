//! What an agent sends at its first try, and how much it has to read.

use crate::support::*;

#[test]
fn the_natural_spelling_of_an_argument_is_understood() {
    let Lab { mcp, .. } = &mut Lab::default();
    let job = mcp.call("task_exec", json!({"server": "web", "command": "echo $PWD | tee /tmp/f", "workdir": "/etc"}));
    has(&job, json!({"alias": "web", "stdout": "/etc\n"}));
    let batch = mcp.call("task_exec_sequence", json!({"hosts": ["web"], "commands": [{"cmd": "echo one"}]}));
    has(&batch, json!({"groups": [{"stdout": "one\n"}]}));
    let step = json!({"name": "a", "tool": "task_exec", "args": {"host": "web", "command": "true"}});
    for (tool, arguments, expected) in [
        ("task_status", json!({"task_id": job["id"], "timeout": 5}), json!({"id": job["id"]})),
        ("task_status", json!({"batch_id": batch["batch_id"]}), json!({"total": 1})),
        ("task_output", json!({"job_id": job["id"]}), json!({"data": "/etc\n"})),
        ("wait_for_task", json!({"id": job["id"], "timeout": 5}), json!({"output": "/etc\n"})),
        ("wait_for_task", json!({"id": batch["batch_id"], "wait": 5}), json!({"all_complete": true})),
        ("file_read", json!({"alias": "web", "path": "/tmp/f"}), json!({"content": "/etc\n"})),
        ("file_read", json!({"host": "web", "file_path": "/tmp/f"}), json!({"content": "/etc\n"})),
        ("fleet_status", json!({"server": "web", "timeout": 60}), json!({"total": 1})),
        ("task_workflow", json!({"steps": [step]}), json!({"status": "completed"})),
    ] {
        has(&mcp.call(tool, arguments), expected);
    }
    fails(&mcp.exec_with("web", "true", json!({"command": "false"})), "bad_argument", &["two spellings"]);
    // A wait is no limit on the work, so it does not stand in for one.
    fails(&mcp.call("runbook_run", json!({"name": "a", "timeout": 5})), "unknown_argument", &["timeout"]);
}

#[test]
fn another_spelling_gets_past_no_rule_and_makes_no_command_a_template() {
    let convoi = Convoi::new(
        "[servers.web]\nhost = '127.0.0.1'\nport = 1\n[policy.servers.web]\ndeny_tools = ['server_note_set']",
    );
    let mut mcp = convoi.mcp();
    for name in ["alias", "server", "host"] {
        fails(&mcp.call("server_note_set", json!({name: "web", "note": "x"})), "denied", &["server_note_set"]);
    }
    assert_eq!(stdout(&convoi.cli(&["audit", "export", "--alias", "web"])).lines().count(), 3);
    let step = "{name: a, tool: task_exec, arguments: {command: 'echo {{ run.id }}'}}";
    let refused = mcp.call("runbook_run", json!({"text": format!("alias: web\nsteps: [{step}]"), "dry_run": true}));
    fails(&refused, "bad_runbook", &["never a template"]);
}

/// What a client that leaves no argument out gives for one that it has no use for.
fn blank(schema: &Value) -> Value {
    let fields = schema["properties"].as_object();
    match schema["anyOf"][0]["type"].as_str().or(schema["type"].as_str()).unwrap() {
        "boolean" => json!(false),
        "array" => json!([]),
        "object" => Value::Object(fields.into_iter().flatten().map(|(name, it)| (name.clone(), blank(it))).collect()),
        "integer" | "number" if schema["minimum"] == 1 => json!(0),
        _ => json!(""),
    }
}

#[test]
fn blanks_count_as_absent_unless_they_have_a_meaning() {
    let Lab { mcp, sshd, convoi, .. } = &mut Lab::default();
    let listed = mcp.request("tools/list", json!({}))["result"]["tools"].take();
    let mut filled = |tool: &str, given: Value| {
        let schema = &items(&listed).iter().find(|it| it["name"] == tool).unwrap()["inputSchema"];
        let answer = mcp.call(tool, with(blank(schema), given));
        assert!(!mcp.is_error || answer["status"] == "failed", "{tool}: {answer}");
        answer
    };
    let job = filled("task_exec", json!({"alias": "web", "cmd": "echo ran >>/tmp/ran; false"}));
    has(&job, json!({"status": "failed", "tries": null, "error": {"code": "exit_status"}}));
    assert_eq!(sshd.sh("cat /tmp/ran"), "ran");
    let file = json!({"alias": "web", "path": "/tmp/f"});
    filled("file_write", with(file.clone(), json!({"content": "a b\n"})));
    filled("file_edit", with(file.clone(), json!({"new_content": "c d\n"})));
    filled("file_edit", with(file.clone(), json!({"old_string": "c "})));
    has(&filled("file_read", with(file.clone(), json!({"tail": 1, "byte_offset": 0}))), json!({"content": "d\n"}));
    convoi.write("work/up", "x");
    let upload = json!({"alias": "web", "direction": "upload", "local": "up", "remote": "/tmp/up", "pickup": {}});
    has(&filled("task_transfer", upload), json!({"files_copied": 1}));
    has(&filled("task_queue", json!({})), json!({"jobs": [{}, {}]}));
    has(&filled("task_output", json!({"id": job["id"]})), json!({"eof": true}));
    has(&filled("wait_for_task", json!({"task_id": job["id"]})), json!({"exit_code": 1}));
    has(&filled("server_list", json!({})), json!({"total": 2}));
    let call = json!({"alias": "web", "cmd": "true"});
    filled(
        "schedule_set",
        json!({"name": "s", "cron": "0 3 1 1 *", "every": 0, "tool": "task_exec", "arguments": call}),
    );
    has(&filled("schedule_set", json!({"name": "s", "paused": true})), json!({"paused": true, "arguments": call}));
    let runbook = json!({"text": "alias: all\nsteps: [{name: a, run: 'true'}]", "dry_run": true});
    has(&filled("runbook_run", runbook.clone()), json!({"total": 2}));

    has(&mcp.exec_with("web", "true", json!({"revert": {}, "env": {}})), json!({"status": "completed"}));
    fails(&mcp.call("runbook_run", with(runbook, json!({"alias": []}))), "no_match", &[]);
    mentions(stderr(&convoi.cli(&["run", "any", "--alias", ""])), &["--alias"]);
    let erasing = with(file, json!({"old_string": "", "new_string": "", "new_content": ""}));
    fails(&mcp.call("file_edit", erasing), "bad_argument", &["old_string"]);
    assert_eq!(sshd.sh("cat /tmp/f"), "d");
    mcp.call("server_note_set", json!({"alias": "web", "warnings": ["Fragile"]}));
    mcp.call("server_note_set", json!({"alias": "web", "warnings": []}));
    has(&mcp.exec("web", "true"), json!({"warnings": null}));
}

#[test]
fn an_unknown_name_gets_a_suggestion_only_when_one_is_near() {
    let convoi = Convoi::new("");
    let mut mcp = convoi.mcp();
    for (tool, name, meant) in
        [("task_output", "ofset", "offset"), ("task_exec", "comand", "cmd"), ("task_exec", "aliases", "alias")]
    {
        mentions(&mcp.call(tool, json!({name: 1}))["error"]["hint"], &[&format!("Did you mean {meant}?")]);
    }
    let far = mcp.call("task_status", json!({"id": "a", "alias": "web"}));
    fails(&far, "unknown_argument", &["\"alias\"", "id, wait"]);
    let tool = mcp.call("deploy", json!({}));
    fails(&tool, "unknown_tool", &["deploy"]);
    assert!(!format!("{far}{tool}").contains("Did you mean"), "{far}{tool}");
}

#[test]
fn a_failed_deployment_gives_its_cause_once_and_what_ran_before_what_did_not() {
    let lab = &mut Lab::with_nodes("", 3);
    let failing = "echo no space left >&2; exit 3";
    let step = |name: &str, cmd: &str, more: Value| {
        with(json!({"name": name, "tool": "task_exec", "arguments": {"alias": "group:nodes", "cmd": cmd}}), more)
    };
    let mut steps = vec![step("upload", "true", json!({})), step("activate", failing, json!({"after": "upload"}))];
    steps.extend((0..25).map(|n| step(&format!("check{n}"), "true", json!({"after": "activate"}))));
    steps.push(step("rollback", "echo restored", json!({"after": "activate", "when": "failure"})));
    let failed = lab.mcp.call("task_workflow", json!({"steps": steps, "wait": 45}));
    assert_eq!(items(&column(&failed["groups"], "name"))[..4], ["activate", "rollback", "upload", "check0"]);
    fails(&failed["groups"][3], "dependency_failed", &["step \"activate\""]);
    // As the output, and as the error's quotation of its last line.
    assert_eq!(failed.to_string().matches("no space left").count(), 2, "{failed}");

    lab.add_runbook("abc", &format!("alias: group:nodes\nmax_failures: 3\nsteps: [{{name: a, run: '{failing}'}}]"));
    let run = lab.mcp.call("runbook_run", json!({"name": "abc", "wait": 45}));
    fails(&run, "exit_status", &["no space left"]);
    fails(&run["servers"][2], "exit_status", &["node0"]);
    assert_eq!(run.to_string().matches("no space left").count(), 2, "{run}");
    fails(&lab.mcp.exec("web", failing)["attempts"][0], "exit_status", &["`error`"]);
}

#[test]
fn help_is_short_and_names_the_callers_tools_and_no_listed_argument_is_without_effect() {
    let convoi = Convoi::new("");
    let listed = convoi.mcp().request("tools/list", json!({}))["result"]["tools"].take();
    assert!(!listed.to_string().contains("without effect"));
    for language in ["en", "fr"] {
        let help = Mcp::open(convoi.command(&["mcp", "--lang", language])).call("help", json!({}));
        println!("{language}: {} bytes", help.to_string().len());
        assert!(help.to_string().len() < 4000, "{help}");
        assert_eq!(items(&help["tools"]).len(), 31);
        has(&help["tools"][0], json!({"name": "task_exec", "toolset": "default", "enabled": true}));
        mentions(&help["hint"], &["queue", "projects"]);
        mentions(&help["message"], &["task_exec", "task_transfer", "file_edit", "runbook_run", "schedule_set"]);
    }
    let all = convoi.json(&["call", "help", r#"{"toolset": "all"}"#]);
    assert_eq!(column(&all["tools"], "title"), column(&listed, "title"));
}

#[test]
fn a_schedule_takes_its_tools_flags_and_times_may_be_dates() {
    let convoi = Convoi::new("[servers.web]\nhost = '127.0.0.1'\nport = 1");
    let flags = ["--every", "1d", "--timeout", "2h", "--notify-room", "ops", "web", "true"];
    let set = convoi.json(&[&["schedules", "set", "s"], &flags[..]].concat());
    has(&set, json!({"timeout": 7200, "arguments": {"notify_room": "ops"}}));
    let count =
        |flag, date| stdout(&convoi.cli(&["audit", "export", "--tool", "schedule_set", flag, date])).lines().count();
    let counts =
        [("--since", "2020-12-26"), ("--until", "2020-12-26"), ("--since", "2999-01-01"), ("--until", "2999-01-01")];
    assert_eq!(counts.map(|(flag, date)| count(flag, date)), [2, 0, 0, 2]);
    let mut later = convoi.command(&["--json", "exec", "--detach", "--run-at", "2999-01-01 02:30", "web", "true"]);
    mentions(stdout(&later.env("TZ", "Europe/Paris").output().unwrap()), &["2999-01-01T01:30:00Z"]);
}
