//! MCP tasks, resources and completion.

use crate::support::*;

const FAILING: &str = "echo begun; until [ -e /tmp/go ]; do sleep 0.05; done; echo broken >&2; exit 3";
const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/client");

fn modern(convoi: &Convoi, language: &str) -> Mcp {
    let mut mcp = Mcp::spawn(convoi.command(&["mcp", "--lang", language]));
    mcp.declare(json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}));
    mcp
}

fn task(mcp: &mut Mcp, id: &Value) -> Value {
    mcp.request("tasks/get", json!({"taskId": id}))["result"].clone()
}

fn start(mcp: &mut Mcp, arguments: Value) -> Value {
    mcp.request("tools/call", json!({"name": "task_exec", "arguments": arguments}))["result"].clone()
}

#[test]
fn a_task_outlasts_client_and_daemon_and_a_failed_one_gives_what_the_plain_call_gives() {
    let Lab { mcp: plain, convoi, sshd, .. } = &mut Lab::default();
    let arguments = json!({"alias": "web", "cmd": FAILING, "wait": 0, "remind_after": 0.1, "idempotency_key": "k"});
    let created = start(&mut modern(convoi, "en"), arguments.clone());
    has(&created, json!({"resultType": "task", "status": "working"}));
    convoi.kill();
    let (id, french, english) = (&created["taskId"], &mut modern(convoi, "fr"), &mut modern(convoi, "en"));
    until("the reminder shows", || {
        task(french, id)["statusMessage"].to_string().contains("Rappel : cette tâche tourne")
    });
    sshd.sh("touch /tmp/go");
    until("it has ended", || task(english, id)["status"] != "working");
    let (ended, expected) = (task(english, id), start(plain, arguments.clone()));
    has(&expected, json!({"isError": true, "structuredContent": {"id": id, "exit_code": 3, "stderr": "broken\n"}}));
    has(&ended, json!({"status": "completed", "result": expected}));
    mentions(&ended["statusMessage"], &["Failed", "broken"]);
    has(&start(english, arguments), json!({"resultType": "complete", "isError": true}));

    let batch = start(english, json!({"alias": "all", "cmd": "sleep 99", "wait": 0.1}));
    mentions(&batch["statusMessage"], &["0 of 2 jobs"]);
    for _ in 0..2 {
        has(&english.request("tasks/cancel", json!({"taskId": batch["taskId"]})), json!({"error": null}));
        until("it is cancelled", || task(english, &batch["taskId"])["status"] == "cancelled");
    }
    assert_eq!(sshd.processes("sleep 99"), 0);
    for unknown in [&text(id)[..8], "nonsense"] {
        has(&english.request("tasks/get", json!({"taskId": unknown})), json!({"error": {"code": -32602}}));
    }
}

#[test]
fn a_request_in_the_2025_form_gets_the_ordinary_result_with_the_real_error() {
    let lab = Lab::default();
    let mut mcp = Mcp::spawn(lab.convoi.command(&["mcp"]));
    let capabilities =
        json!({"tasks": {"requests": {"tools": {"call": {}}}}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
    has(&mcp.initialize_with("2025-11-25", capabilities)["result"]["capabilities"], json!({"tasks": null}));
    let mut call = |arguments| {
        mcp.request("tools/call", json!({"name": "task_exec", "arguments": arguments, "task": {"ttl": 60000}}))
    };
    let failed = call(json!({"alias": "web", "cmd": "echo broken >&2; exit 3"}));
    has(
        &failed["result"],
        json!({"task": null, "isError": true, "structuredContent": {"exit_code": 3, "stderr": "broken\n"}}),
    );
    let unfinished = call(json!({"alias": "web", "cmd": "true", "wait": 0}))["result"].clone();
    has(&unfinished, json!({"taskId": null, "structuredContent": {"cmd": "true"}}));
    let asked = json!({"taskId": unfinished["structuredContent"]["id"]});
    has(&mcp.request("tasks/result", asked), json!({"error": {"code": -32601}}));
}

#[test]
fn the_official_clients_read_a_failed_task_whole() {
    let lab = Lab::default();
    for (program, script) in
        [("node".to_owned(), "failed_task.js"), (format!("{CLIENTS}/venv/bin/python"), "failed_task.py")]
    {
        let arguments =
            [&format!("{CLIENTS}/{script}"), env!("CARGO_BIN_EXE_convoi"), "sleep 0.5; echo broken >&2; exit 3"];
        let output = lab.convoi.program(&program).args(arguments).output().unwrap();
        let read: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", stderr(&output)));
        has(
            &read,
            json!({"wasTask": true, "isError": true, "structuredContent": {"exit_code": 3, "stderr": "broken\n"}}),
        );
        fails(&serde_json::from_str(text(&read["content"][0]["text"])).unwrap(), "exit_status", &["broken"]);
    }
}

fn is_told(mcp: &mut Mcp, uri: &str) -> bool {
    mcp.request("resources/templates/list", json!({}));
    std::mem::take(&mut mcp.notifications).iter().any(|notice| notice["params"]["uri"] == uri)
}

#[test]
fn jobs_and_their_output_are_resources_with_subscriptions_that_outlast_a_restart() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::new("[limits]\noutput_page = 8", "");
    let cmd = "for gate in one two; do until [ -e /tmp/$gate ]; do sleep 0.05; done; echo $gate; done; echo three";
    let id = mcp.start("web", cmd, json!({}));
    let (job, output) = (format!("convoi://jobs/{id}"), format!("convoi://jobs/{id}/stdout"));
    has(&mcp.request("resources/list", json!({}))["result"]["resources"], json!([{"uri": job}]));
    assert_eq!(items(&mcp.request("resources/templates/list", json!({}))["result"]["resourceTemplates"]).len(), 4);
    mcp.when(&id, |job| job["status"] == "running");
    has(&mcp.request("resources/subscribe", json!({"uri": output})), json!({"error": null}));
    sshd.sh("touch /tmp/one");
    until("the output is told of", || is_told(mcp, &output));
    let listener = &mut modern(convoi, "en");
    let server = "convoi://servers/web/jobs";
    listener.send(
        "subscriptions/listen",
        json!({"notifications": {"resourceSubscriptions": [job, server, "convoi://jobs/00000000"]}}),
    );
    until("the listening has begun", || is_told(listener, server));
    convoi.kill();
    until("both are told to read again", || is_told(mcp, &output));
    until("the other too", || is_told(listener, server));
    sshd.sh("touch /tmp/two");
    until("the end is told of", || is_told(listener, &job));
    until("the rest is told of", || is_told(mcp, &output));
    mcp.ended(&id);
    let mut read = |uri: &str| mcp.request("resources/read", json!({"uri": uri}));
    has(
        &read(&output)["result"]["contents"],
        json!([{"text": "one\ntwo\n"}, {"text": format!("The output goes on at {output}?offset=8")}]),
    );
    has(&read(&format!("{output}?offset=8"))["result"]["contents"], json!([{"text": "three\n"}]));
    [job.as_str(), server]
        .iter()
        .for_each(|uri| mentions(&read(uri)["result"]["contents"][0]["text"], &["completed", &id]));
    ["convoi://jobs/00000000", "file:///etc/passwd", "convoi://servers/jobs"]
        .iter()
        .for_each(|uri| has(&read(uri), json!({"error": {"code": -32002}})));
    for (name, typed, values) in [("alias", "w", json!(["web"])), ("id", &id[..3], json!([id])), ("id", "é", json!([]))]
    {
        let asked = json!({"ref": {"type": "ref/resource", "uri": "convoi://jobs/{id}"}, "argument": {"name": name, "value": typed}});
        has(&mcp.request("completion/complete", asked)["result"]["completion"], json!({"values": values}));
    }
}
