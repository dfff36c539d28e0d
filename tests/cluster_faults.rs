//! Nodes that die, freeze or lose their database, and a database that stops or goes back.

use crate::support::*;

const WAITING: &str = "echo ran >>/tmp/log; echo before; until [ -e /tmp/go ]; do sleep 0.05; done; echo after";
const RUNBOOK: &str = "alias: s0
steps:
  - {name: one, run: 'echo one >>/tmp/log; until [ -e /tmp/go ]; do sleep 0.05; done; echo 7'}
  - {name: two, run: 'echo two$SEEN >>/tmp/log', env: {SEEN: '{{ steps.one.stdout }}'}}";

/// Returns once a good part of it is done.
fn start_copy<const N: usize>(cluster: &Cluster<N>, mcp: &mut Mcp) -> String {
    cluster.sshd.sh("su tester -c 'cd; mkdir to; head -c 24000000 /dev/urandom >big'");
    let copy = json!({"alias": "web", "direction": "server_to_server", "source_alias": "far", "local": "big", "remote": "to/big"});
    let id = text(&mcp.call("task_transfer", with(copy, json!({"wait": 0, "limit_rate": 3_000_000})))["id"]).to_owned();
    mcp.when(&id, |job| job["progress"]["bytes"].as_u64() > Some(9_000_000));
    id
}

#[test]
fn a_dead_nodes_work_is_adopted_and_nothing_runs_again() {
    let cluster = Cluster::<3>::new("");
    let [a, b, _] = &cluster.nodes;
    let (mut doomed, mut mcp) = (a.mcp(), b.mcp());
    cluster.write_everywhere("runbooks/two.yaml", RUNBOOK);
    let command = doomed.start("web", WAITING, json!({}));
    doomed.when(&command, |job| job["stdout"] == "before\n");
    let run = doomed.call("runbook_run", json!({"name": "two", "wait": 0}))["batch_id"].take();
    until("the first step runs", || cluster.log() == "ran,one");
    let later = doomed.start("web", "echo later", json!({"after": [command]}));
    let terminal = doomed.call("task_exec_interactive", json!({"alias": "web", "cmd": "printf 'Name? '; read name"}));
    let copy = start_copy(&cluster, &mut doomed);
    a.sh("head -c 3000000 /dev/urandom >local");
    let upload = doomed.upload("web", "local", "uploaded", json!({"wait": 0, "limit_rate": 300_000}))["id"].take();
    let waiting = doomed.upload("web", "local", "second", json!({"wait": 0, "after": [command]}))["id"].take();
    doomed.when(text(&upload), |job| job["status"] == "running");
    drop(doomed);
    a.kill();

    let adopted = mcp.when(&command, |job| job["node"] != "a");
    has(&adopted, json!({"status": "running", "stdout": "before\n"}));
    cluster.sshd.sh("touch /tmp/go");
    has(
        &mcp.ended(&command),
        json!({"status": "completed", "stdout": "before\nafter\n", "attempts": [{"attempt": 1}]}),
    );
    has(&mcp.ended(&later), json!({"stdout": "later\n"}));
    has(&mcp.ended(text(&run)), json!({"status": "completed"}));
    assert_eq!(cluster.log(), "ran,one,two7");
    let copied = mcp.ended(&copy);
    assert!(copied["status"] == "completed" && copied["bytes_resumed"].as_u64() > Some(0), "{copied}");
    assert_eq!(cluster.sshd.sh("cd /home/tester; cmp big to/big; ls -A to"), "big");
    fails(&mcp.ended(text(&terminal["id"])), "outcome_unknown", &["node a"]);

    for (id, status) in [(&upload, "running"), (&waiting, "pending")] {
        let job = mcp.when(text(id), |job| text(&job["message"]).contains("Waiting for node a"));
        has(&job, json!({"status": status, "node": "a"}));
    }
    fails(&b.json(&["nodes", "forget", "a"]), "bad_argument", &["unfinished jobs"]);
    cluster.until_all_alive();
    for id in [&upload, &waiting] {
        has(&mcp.ended(text(id)), json!({"status": "completed", "node": "a", "files_copied": 1}));
    }
    has(&b.json(&["audit", "verify"]), json!({"ok": true}));
}

fn comes_back_harmlessly(leave: impl Fn(&Daemon), come_back: impl Fn(&Daemon)) {
    let cluster = Cluster::<2>::new("");
    let [a, b] = &cluster.nodes;
    let (mut old, mut new) = (a.mcp(), b.mcp());
    let steps = json!({"alias": "web", "commands": [WAITING, "echo second >>/tmp/log"], "wait": 0});
    let sequence = text(&old.call("task_exec_sequence", steps)["id"]).to_owned();
    old.when(&sequence, |job| job["stdout"] == "before\n");
    let copy = start_copy(&cluster, &mut old);
    leave(a);

    new.when(&sequence, |job| job["node"] == "b");
    cluster.sshd.sh("touch /tmp/go");
    let ended = [&sequence, &copy].map(|id| new.ended(id));
    has(
        &json!(ended),
        json!([{"status": "completed", "stdout": "before\nafter\n"}, {"status": "completed", "node": "b"}]),
    );
    cluster.sshd.sh("cd /home/tester; cmp big to/big; echo newer >to/big");

    come_back(a);
    cluster.until_all_alive();
    until("it takes jobs again", || old.exec("web", "true")["node"] == "a");
    assert_eq!([&sequence, &copy].map(|id| old.status(id)), ended);
    assert_eq!(cluster.log(), "ran,second");
    assert_eq!(cluster.sshd.sh("cd /home/tester/to; ls -A; cat big"), "big\nnewer");
    has(&a.json(&["audit", "verify"]), json!({"ok": true}));
}

#[test]
fn a_frozen_node_does_no_harm_when_it_wakes() {
    comes_back_harmlessly(Daemon::freeze, Daemon::thaw);
}

#[test]
fn a_node_that_was_cut_off_does_no_harm_when_it_is_back() {
    comes_back_harmlessly(|node| node.link.go_down(), |node| node.link.come_up());
}

#[test]
fn while_the_database_is_away_new_jobs_are_refused_and_running_ones_go_on() {
    let mut cluster = Cluster::<2>::new("");
    let http = Http::serve(&cluster.nodes[0], "");
    cluster.nodes[1].add_config("[http.tokens.all]\nsecret = 'all-secret'\ntoolsets = ['all']");
    until("the rules agree", || cluster.nodes.iter().all(|node| node.json(&["nodes"])["warnings"].is_null()));
    let mut mcp = cluster.nodes[0].mcp();
    let ids = [json!({}), json!({"pty": true})].map(|more| mcp.start("web", WAITING, more));
    ids.iter().for_each(|id| _ = mcp.when(id, |job| job["stdout"].to_string().contains("before")));

    let person = cluster.nodes[1].command(&["exec", "web", WAITING]).spawn().unwrap();
    let [mut patient, mut hurried] = [(); 2].map(|()| cluster.nodes[1].mcp());
    patient.begin("task_exec", json!({"alias": "web", "cmd": WAITING, "wait": 45}));
    until("all run", || cluster.log() == "ran,ran,ran,ran");
    hurried.begin("task_exec", json!({"alias": "web", "cmd": WAITING, "wait": 8}));
    until("the last runs", || cluster.log() == "ran,ran,ran,ran,ran");

    cluster.postgres.crash();
    fails(&mcp.exec("web", "echo refused >>/tmp/log"), "database_unavailable", &["postgres://127.0.0.1:"]);
    until("its health says so", || http.get("/healthz", &[]) == (503, r#"{"status":"database_unavailable"}"#.into()));
    cluster.sshd.sh("touch /tmp/go");
    until("its lease has lapsed", || http.get("/metrics", &[]).1.contains("convoi_node_lease_valid 0"));
    fails(&mcp.status(&ids[0]), "database_unavailable", &[]);
    let unanswered = hurried.finish();
    // On a slow machine, its wait has ended before the database went.
    if unanswered["status"] != "running" {
        fails(&unanswered, "database_unavailable", &["was accepted"]);
    }
    has(
        &cluster.nodes[0].json(&["daemon", "status"]),
        json!({"unfinished_jobs": null, "error": {"code": "database_unavailable"}}),
    );
    assert!(!http.get("/metrics", &[]).1.contains("\nconvoi_jobs_unfinished"));

    cluster.postgres.start();
    until("it is healthy", || http.get("/healthz", &[]).0 == 200);
    has(&mcp.ended(&ids[0]), json!({"status": "completed", "stdout": "before\nafter\n", "node": "a"}));
    has(&mcp.ended(&ids[1]), json!({"status": "completed", "stdout": "before\r\nafter\r\n"}));
    mentions(patient.finish(), &["before"]);
    let person = person.wait_with_output().unwrap();
    assert_eq!((person.status.code(), stdout(&person).as_str()), (Some(0), "before\nafter\n"));
    assert_eq!(cluster.log(), "ran,ran,ran,ran,ran");
}

#[test]
fn a_database_that_went_back_is_noticed_and_runs_nothing_twice() {
    let mut cluster = Cluster::<2>::new("");
    let mut mcp = cluster.nodes[0].mcp();
    let first = mcp.start("web", WAITING, json!({}));
    let second = mcp.start("web", "echo second >>/tmp/log", json!({"after": [first]}));
    cluster.nodes[0].json(&["schedules", "set", "nightly", "--every", "1d", "web", "true"]);
    mcp.when(&first, |job| job["stdout"] == "before\n");
    cluster.postgres.crash();
    shell(cluster.postgres.top.path(), "cp -a data replica");
    cluster.postgres.start();
    cluster.sshd.sh("touch /tmp/go");
    until("both have run", || mcp.status(&second)["status"] == "completed");
    drop(mcp);

    cluster.postgres.crash();
    shell(cluster.postgres.top.path(), "mv data primary; mv replica data");
    cluster.postgres.start();
    for node in &cluster.nodes {
        until("it has stopped", || node.pid().is_none());
        fails(&node.json(&["jobs"]), "store_damaged", &["lost commits"]);
    }
    let recovered = cluster.nodes[1].json(&["recover"]);
    has(&recovered, json!({"recovered": true, "set_aside": 2, "paused_schedules": ["nightly"]}));
    cluster.until_all_alive();
    has(&cluster.nodes[0].json(&["status", &first]), json!({"status": "crashed"}));
    has(&cluster.nodes[0].json(&["status", &second]), json!({"status": "skipped"}));
    assert_eq!(cluster.log(), "ran,second");
}
