//! Runbooks as the way to hand servers to an agent.

use crate::support::*;

const GREET: &str = r#"description: Greets
params:
  who: {description: Whom to greet}
  times: {type: integer, default: 1, choices: [1, 2]}
alias: group:nodes
concurrency: 1
steps:
  - {name: greet, run: 'echo "$PARAM_WHO" >>/tmp/log'}
  - {name: note, tool: file_write, arguments: {path: "notes/{{ params.who }}", content: hello}}
"#;

fn names(mcp: &mut Mcp) -> Value {
    column(&mcp.request("tools/list", json!({}))["result"]["tools"], "name")
}

#[test]
fn an_agent_with_only_this_toolset_runs_and_follows_runbooks_and_nothing_else() {
    let lab = &mut Lab::with_nodes("[policy]\nallow = ['uptime']", 2);
    lab.add_runbook("say-hi", GREET);
    let other = lab.mcp.exec("web", "uptime");
    let mut agent = Mcp::open(lab.convoi.command(&["mcp", "--toolsets", "runbooks"]));
    assert_eq!(
        names(&mut agent),
        json!(["task_status", "task_output", "wait_for_task", "task_cancel", "help", "run_say_hi"])
    );
    let schema = json!({"required": ["who"], "properties": {"who": {"type": "string"}, "times": {"enum": [1, 2]}}});
    has(&agent.request("tools/list", json!({}))["result"]["tools"][5], json!({"inputSchema": schema}));
    let code = "$(touch pwned); `id` 'x' {{ 7 * 7 }}";
    let run = agent.call("run_say_hi", json!({"who": code, "alias": "node1"}));
    has(&run, json!({"status": "completed", "servers": [{"alias": "node1"}]}));
    assert_eq!(lab.take_log(), code);
    has(&agent.status(text(&run["batch_id"])), json!({"status": "completed"}));
    for tool in ["task_status", "task_output", "task_cancel"] {
        fails(&agent.call(tool, json!({"id": other["id"]})), "unknown_id", &[]);
    }
    fails(&agent.exec("web", "uptime"), "toolset_off", &[]);
    fails(&agent.call("runbook_run", json!({"text": GREET})), "toolset_off", &[]);
    for (arguments, code) in [
        (json!({"who": "../.bashrc"}), "bad_argument"),
        (json!({"who": "a", "alias": "web"}), "denied"),
        (json!({"who": "a", "times": 3}), "bad_argument"),
        (json!({"who": "a", "concurrency": 9}), "unknown_argument"),
        (json!({}), "missing_argument"),
    ] {
        fails(&agent.call("run_say_hi", arguments), code, &[]);
    }
    // The same text is an agent's own command, which the allow list refuses.
    fails(&lab.mcp.call("runbook_run", json!({"text": GREET, "params": {"who": "a"}})), "denied", &["allow"]);
    fails(
        &lab.mcp.call("runbook_run", json!({"name": "say-hi", "params": {"who": "a"}, "concurrency": 2})),
        "denied",
        &[],
    );
    assert_eq!(lab.take_log() + &lab.sshd.sh("find /home -name pwned"), "");
}

#[test]
fn clients_hear_that_the_tools_have_changed() {
    let convoi = Convoi::new("toolsets = ['runbooks']");
    let mut mcp = Mcp::open(convoi.command(&["mcp"]));
    assert!(!names(&mut mcp).to_string().contains("run_"));
    convoi.write("runbooks/greet.yml", GREET);
    until("the client is told", || {
        mcp.request("ping", json!({}));
        mcp.notifications.iter().any(|it| it["method"] == "notifications/tools/list_changed")
    });
    mentions(names(&mut mcp), &["run_greet"]);
}

#[test]
fn deny_ask_and_readonly_hold_with_the_real_values() {
    let lab = &mut Lab::with_nodes("[policy]\ndeny = ['service stop db']\nask = ['service stop web']", 2);
    lab.add_program("service", "echo $USER $* >>/tmp/log");
    lab.add_server("frozen", lab.other_machine(), "tester", "readonly = true");
    lab.add_runbook(
        "stop",
        r#"params: {unit: }
steps:
  - {name: first, run: service status}
  - {name: stop, run: 'service stop "$PARAM_UNIT"', undo: 'service start "$PARAM_UNIT"'}"#,
    );
    let stop = |unit, more| with(json!({"name": "stop", "params": {"unit": unit}, "alias": "node0", "wait": 0}), more);
    fails(&lab.mcp.call("runbook_run", stop("db", json!({}))), "denied", &["service stop db", "node0"]);
    fails(&lab.mcp.call("runbook_run", stop("cache", json!({"alias": "frozen"}))), "denied", &["frozen"]);
    let plan = lab.mcp.call("runbook_run", stop("web", json!({"dry_run": true})));
    has(
        &plan,
        json!({"verdict": "ask", "servers": [{"alias": "node0", "steps": [{"name": "first"}, {"name": "stop"}]}]}),
    );
    mentions(&plan["servers"][0]["steps"][1]["undo"], &["PARAM_UNIT=web", "service start"]);
    assert_eq!(lab.take_log(), "");
    has(&lab.mcp.call("runbook_run", stop("cache", json!({"wait": 45}))), json!({"status": "completed"}));
    lab.take_log();
    let asking = lab.mcp.call("runbook_run", stop("web", json!({})));
    has(&asking, json!({"status": "awaiting_approval"}));
    mentions(&asking["approval"]["request"], &["unit=web", "== node0", "PARAM_UNIT=web", "undo cmd: service start"]);
    lab.add_runbook("stop", "params: {unit: }\nsteps: [{name: other, run: service other}]");
    assert!(lab.convoi.cli(&["approve", text(&asking["batch_id"])]).status.success());
    has(&lab.mcp.ended(text(&asking["batch_id"])), json!({"status": "completed"}));
    assert_eq!(lab.take_log(), "node0 status,node0 stop web");
    // A value that a server gives is judged when it is known.
    lab.add_runbook("late", r#"alias: node0
steps: [{name: which, run: echo db}, {name: stop, env: {UNIT: "{{ steps.which.stdout }}"}, run: 'service stop "$UNIT"'}]"#);
    let late = lab.mcp.call("runbook_run", json!({"name": "late", "wait": 0}));
    lab.convoi.cli(&["approve", text(&late["batch_id"])]);
    fails(&lab.mcp.ended(text(&late["batch_id"])), "denied", &["service stop db"]);
    assert_eq!(lab.take_log(), "");
}

#[test]
fn an_agent_can_neither_change_a_runbook_nor_widen_its_servers() {
    let lab = &mut Lab::with_nodes("[local]\nroots = ['.']", 1);
    lab.add_runbook("glob", "alias: 'node*'\nsteps: [{name: a, run: 'echo $CONVOI_SERVER >>/tmp/log'}]");
    lab.add_runbook("group", "alias: group:mine\nsteps: [{name: a, run: 'true'}]");
    lab.add_runbook("hop", "params: {to: }\nalias: node0\nsteps: [{name: a, alias: '{{ params.to }}', run: 'true'}]");
    let mcp = &mut lab.mcp;
    for file in ["runbooks/glob.yaml", "runbooks/new.yaml"] {
        let source = here(lab.convoi.path(file).to_str().unwrap());
        fails(&mcp.call("file_write", json!({"source": source, "content": "x"})), "denied", &[]);
    }
    let record = json!({"alias": "node9", "host": "127.0.0.1", "port": lab.sshd.port, "user": "tester", "password": "none-at-all"});
    has(&mcp.call("server_add", record), json!({"error": null}));
    has(&mcp.call("server_group_set", json!({"name": "mine", "aliases": ["web"]})), json!({"error": null}));
    let run = mcp.call("runbook_run", json!({"name": "glob"}));
    has(&run, json!({"servers": [{"alias": "node0"}]}));
    mentions(&run["warnings"], &["node9"]);
    fails(&mcp.call("runbook_run", json!({"name": "group"})), "denied", &["mine"]);
    fails(&mcp.call("runbook_run", json!({"name": "hop", "params": {"to": "node9"}})), "denied", &["node9"]);
    fails(&mcp.call("runbook_run", json!({"name": "hop", "params": {"to": "root@127.0.0.1"}})), "unknown_alias", &[]);
    let bomb = "alias: node0\nsteps: [{name: a, run: 'true', stdin: \"{{ 'x' * 99999999 }}\"}]";
    fails(&mcp.call("runbook_run", json!({"text": bomb})), "bad_runbook", &["*"]);
    let fenced = "alias: node0\nsteps: [{name: a, tool: task_transfer, arguments: {direction: upload, local: /etc/hostname, remote: x}}]";
    fails(&mcp.call("runbook_run", json!({"text": fenced})), "denied", &["/etc/hostname"]);
}
