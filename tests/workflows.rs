//! Workflows.

use crate::support::*;

fn step(name: &str, alias: &str, cmd: &str, more: Value) -> Value {
    with(json!({"name": name, "tool": "task_exec", "arguments": {"alias": alias, "cmd": cmd}}), more)
}

fn statuses(mcp: &mut Mcp, batch: &Value) -> String {
    let jobs = mcp.call("task_queue", json!({"batch_id": batch["batch_id"]}));
    let said = items(&jobs["jobs"]).iter().rev().map(|job| format!("{}={}", text(&job["name"]), text(&job["status"])));
    said.collect::<Vec<_>>().join(" ")
}

fn deployment() -> Value {
    json!({
      "notify_room": "deploy",
      "wait": 0,
      "steps": [
        {"name": "upload", "tool": "task_transfer",
         "arguments": {"alias": "group:web", "direction": "upload", "local": "release", "remote": "app", "sync": true}},
        {"name": "activate", "after": ["upload"], "tool": "task_exec",
         "arguments": {"alias": "group:web", "cmd": "app/manage activate", "canary": 1, "concurrency": 2, "max_failures": 0}},
        {"name": "check", "after": ["activate"], "tool": "task_exec",
         "arguments": {"alias": "group:web", "cmd": "app/manage check"}},
        {"name": "rollback", "after": ["activate", "check"], "when": "failure", "tool": "task_exec",
         "arguments": {"alias": "group:web", "cmd": "app/manage rollback"}}
      ]
    })
}

#[test]
fn a_deployment_rolls_back_after_its_canary_fails_and_completes_on_a_retry() {
    let lab = &mut Lab::default();
    lab.add_nodes(3);
    lab.convoi.add_config("[groups.web]\nchildren = ['nodes']");
    let Lab { mcp, convoi, sshd, .. } = lab;
    sshd.sh("install -m 666 /dev/null /tmp/log");
    let script = "#!/bin/sh\necho $1 $USER >>/tmp/log; [ $1 != activate ] || [ -e /tmp/mended ]";
    convoi.write("work/release/manage", script);
    convoi.sh("chmod +x release/manage");
    let member = mcp.call("join_room", json!({"room_id": "deploy", "display_name": "agent"}));
    let failed = mcp.call("task_workflow", with(deployment(), json!({"wait": 45})));
    assert!(mcp.is_error);
    has(&failed, json!({"status": "failed", "counts": {"completed": 6, "failed": 1, "skipped": 5}}));
    has(&failed["tasks"][0], json!({"name": "activate", "alias": "node0", "status": "failed"}));
    fails(&failed["groups"][4], "dependency_failed", &["step \"activate\"", "node0"]);
    assert_eq!(sshd.sh("cut -d' ' -f1 /tmp/log | xargs"), "activate rollback rollback rollback");
    let listening = json!({"room_id": "deploy", "client_id": member["client_id"]});
    let heard: Vec<_> = (0..13).map(|_| mcp.call("wait_for_message", listening.clone())).collect();
    mentions(text(&heard[11]["message"]), &["step \"rollback\", node", "Completed"]);
    has(&heard[12], json!({"event": "ended", "batch": {"batch_id": failed["batch_id"], "status": "failed"}}));

    sshd.sh("touch /tmp/mended; : >/tmp/log");
    let again = mcp.call("task_retry", json!({"id": failed["batch_id"]}));
    assert!(!mcp.is_error);
    has(&again, json!({"status": "completed", "counts": {"completed": 6, "skipped": 3}}));
    has(&again["groups"][2], json!({"name": "rollback", "status": "skipped", "error": null}));
    assert_eq!(sshd.sh("cut -d' ' -f1 /tmp/log | xargs"), "activate activate activate check check check");
    fails(&mcp.call("task_retry", json!({"id": again["batch_id"]})), "not_retryable", &["completed"]);
}

#[test]
fn a_workflow_goes_on_after_a_kill_and_after_a_restore_and_runs_each_step_once() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let gated = |name| format!("echo {name} >>/tmp/log; until [ -e /tmp/{name} ]; do sleep 0.05; done");
    let steps = [
        step("tidy", "web", "echo tidy >>/tmp/log", json!({"after": ["undo", "c"], "when": "always"})),
        step("a", "web", &gated("a"), json!({})),
        step("b", "all", &gated("b"), json!({"after": "a"})),
        step("c", "web", "echo c >>/tmp/log", json!({"after": ["b"]})),
        step("undo", "web", "echo undo >>/tmp/log", json!({"after": ["b"], "when": "failure"})),
    ];
    let call = json!({"steps": steps, "wait": 0, "concurrency": 1, "idempotency_key": "once"});
    let batch = mcp.call("task_workflow", call.clone());
    until("a runs", || sshd.holds("test -s /tmp/log"));
    convoi.kill();
    has(&mcp.call("task_workflow", call), json!({"batch_id": batch["batch_id"]}));
    sshd.sh("touch /tmp/a");
    until("b runs", || sshd.holds("grep -q b /tmp/log"));
    convoi.json(&["export", "all"]);
    convoi.kill();
    convoi.sh("mv ../data ../lost");
    has(&convoi.json(&["restore", "--resume", "all"]), json!({"restored": 6}));
    assert_eq!(statuses(mcp, &batch), "a=completed b=running b=pending c=pending undo=pending tidy=pending");
    sshd.sh("touch /tmp/b");
    has(&mcp.ended(text(&batch["batch_id"])), json!({"status": "completed"}));
    assert_eq!(sshd.sh("xargs </tmp/log"), "a b b c tidy");
}

#[test]
fn a_graph_is_checked_whole_before_anything_starts() {
    let convoi = Convoi::new("[limits]\nsteps = 4\ntargets = 3\n[servers.web]\nhost = '127.0.0.1'\nport = 1");
    let (mut mcp, plain) = (convoi.mcp(), |name: &str, more| step(name, "web", "true", more));
    let after = |name, earlier: &str| plain(name, json!({"after": [earlier]}));
    let misspelt = plain("b", json!({"arguments": {"alias": "web", "comand": "x"}}));
    for (steps, code, parts) in [
        (vec![after("a", "b"), after("b", "c"), after("c", "b")], "bad_workflow", &["b → c → b"][..]),
        (vec![after("a", "a")], "bad_workflow", &["a → a"]),
        (vec![after("deploy", "biuld")], "bad_workflow", &["biuld", "build"]),
        (vec![after("build", "a")], "bad_workflow", &["Two steps", "build"]),
        (vec![plain("a", json!({"when": "failure"}))], "bad_workflow", &["never run"]),
        (vec![plain("a", json!({"when": "later"}))], "bad_argument", &["steps[1].when"]),
        (vec![plain("a", json!({"tool": "task_status"}))], "bad_argument", &["task_status", "task_transfer"]),
        (vec![plain("a", json!({"tool": "task_workflow"}))], "bad_argument", &["task_workflow"]),
        (vec![plain("a", json!({"arguments": {}})), misspelt], "unknown_argument", &["Step \"b\"", "comand"]),
        (vec![step("a", "wbe", "true", json!({}))], "unknown_alias", &["Step \"a\"", "wbe"]),
        (
            vec![plain("a", json!({"arguments": {"alias": "web", "cmd": "x", "dryRun": true}}))],
            "bad_argument",
            &["dry_run"],
        ),
        (vec![plain("\n", json!({}))], "bad_argument", &["steps[1].name"]),
        (["a", "b", "c"].map(|name| plain(name, json!({}))).into(), "too_large", &["4 servers"]),
        (["a", "b", "c", "d"].map(|name| plain(name, json!({}))).into(), "too_large", &["5 items"]),
    ] {
        fails(
            &mcp.call("task_workflow", json!({"steps": ([vec![plain("build", json!({}))], steps].concat())})),
            code,
            parts,
        );
    }
    fails(&mcp.call("task_workflow", json!({"steps": []})), "bad_argument", &["steps"]);
    let dry = mcp.call("task_workflow", json!({"steps": [after("b", "a"), plain("a", json!({}))], "dry_run": true}));
    has(&dry, json!({"total": 2, "steps": [{"name": "a"}, {"name": "b", "after": "a", "when": "success"}]}));
    has(&mcp.call("task_queue", json!({})), json!({"jobs": []}));
}

#[test]
fn a_cancel_runs_no_further_step_and_an_outside_failure_skips_them_all() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    let steps = [
        step("slow", "web", "touch /tmp/begun; sleep 99", json!({})),
        step("tidy", "web", "touch /tmp/ran", json!({"after": "slow", "when": "always"})),
    ];
    let batch = mcp.call("task_workflow", json!({"steps": steps, "wait": 0}));
    until("it runs", || sshd.holds("test -e /tmp/begun"));
    has(&mcp.call("task_cancel", json!({"id": batch["batch_id"]})), json!({"counts": {"cancelled": 2}}));
    has(
        &mcp.call("task_workflow", json!({"steps": steps, "after": batch["batch_id"]})),
        json!({"counts": {"skipped": 2}}),
    );
    assert!(mcp.is_error && !sshd.holds("test -e /tmp/ran"));
    let timed = mcp.call("task_workflow", json!({"steps": steps, "timeout": 1}));
    fails(&timed["groups"][0], "timeout", &["1 second"]);
    assert_eq!(statuses(mcp, &timed), "slow=failed tidy=completed");
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Completed,
    Failed,
    Unneeded,
}

#[test]
fn in_random_graphs_no_step_starts_before_its_conditions_hold_and_every_graph_ends() {
    let (Lab { mcp, convoi, sshd, .. }, mut random) = (&mut Lab::default(), fastrand::Rng::with_seed(6));
    let mut graphs = Vec::new();
    for graph in 0..30 {
        let (mut steps, mut model) = (Vec::new(), Vec::<(Vec<usize>, usize, End)>::new());
        for at in 0..random.usize(1..9) {
            let after: Vec<_> = (0..at).filter(|_| random.usize(..3) == 0).collect();
            let when = ["success", "always", "failure"][random.usize(..if after.is_empty() { 2 } else { 3 })];
            let (code, servers, canary) = (random.usize(..4) / 3, random.usize(1..3), random.usize(..2));
            let mark = |side| format!("echo {side} {at} >>/tmp/graph{graph}");
            let cmd = format!("{}; {}; exit {code}", mark("in"), mark("out"));
            let arguments = json!({"alias": (["web", "all"][servers - 1]), "cmd": cmd, "canary": canary});
            let names: Vec<_> = after.iter().map(usize::to_string).collect();
            steps.push(step(&at.to_string(), "", "", json!({"after": names, "when": when, "arguments": arguments})));
            let any = |end| after.iter().any(|earlier| model[*earlier].2 == end);
            let (runs, end) = match when {
                "success" if any(End::Failed) => (0, End::Failed),
                "success" if any(End::Unneeded) => (0, End::Unneeded),
                "failure" if !any(End::Failed) => (0, End::Unneeded),
                _ if code == 0 => (servers, End::Completed),
                _ => (if canary == 1 { 1 } else { servers }, End::Failed),
            };
            model.push((after, runs, end));
        }
        random.shuffle(&mut steps);
        let concurrency = Some(random.usize(..4)).filter(|most| *most > 0);
        graphs.push((
            mcp.call("task_workflow", json!({"steps": steps, "concurrency": concurrency, "wait": 0})),
            concurrency,
            model,
        ));
        if graph % 10 == 5 {
            convoi.kill();
        }
    }
    for (graph, (batch, concurrency, model)) in graphs.into_iter().enumerate() {
        let status = if model.iter().any(|(.., end)| *end == End::Failed) { "failed" } else { "completed" };
        has(&mcp.ended(text(&batch["batch_id"])), json!({"status": status}));
        let log = sshd.sh(&format!("cat /tmp/graph{graph}"));
        let (mut started, mut ended) = (vec![0; model.len()], vec![0; model.len()]);
        for (side, at) in log.lines().map(|line| line.split_once(' ').unwrap()) {
            let at: usize = at.parse().unwrap();
            assert!(model[at].0.iter().all(|earlier| ended[*earlier] == model[*earlier].1), "{model:?}\n{log}");
            (if side == "in" { &mut started } else { &mut ended })[at] += 1;
            assert!(started.iter().sum::<usize>() - ended.iter().sum::<usize>() <= concurrency.unwrap_or(99), "{log}");
        }
        assert_eq!(ended, model.iter().map(|(_, runs, _)| *runs).collect::<Vec<_>>(), "{model:?}");
    }
}

#[test]
fn a_retry_after_a_rollback_says_what_it_has_not_repeated() {
    let Lab { mcp, .. } = &mut Lab::default();
    let steps = [
        step("activate", "web", "true", json!({})),
        step("check", "web", "test -e mended", json!({"after": ["activate"]})),
        step("rollback", "web", "touch mended", json!({"after": ["activate", "check"], "when": "failure"})),
    ];
    let failed = mcp.call("task_workflow", json!({"steps": steps}));
    mentions(&mcp.call("task_retry", json!({"id": failed["batch_id"]}))["warnings"], &["still undone"]);
}
