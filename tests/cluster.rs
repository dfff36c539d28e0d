//! Several daemons on one database, while all of them are well.

use std::collections::BTreeSet;

use crate::support::*;

#[test]
fn a_job_of_one_node_is_followed_approved_and_cancelled_from_any() {
    let cluster = Cluster::<3>::new("[policy]\nask = ['uptime']\n[secrets.pin]\nvalue = 'hush-hush-1234'");
    let [mut a, mut b, mut c] = cluster.nodes.each_ref().map(|node| node.mcp());

    let id =
        a.start("web", "echo first; until [ -e /tmp/go ]; do sleep 0.05; done; echo hush-hush-1234 >&2", json!({}));
    has(&b.when(&id, |job| job["stdout"] == "first\n"), json!({"status": "running", "node": "a"}));
    has(&cluster.nodes[2].node("a"), json!({"alive": true, "version": env!("CARGO_PKG_VERSION"), "running": 1}));
    c.begin("task_status", json!({"id": id, "wait": 45}));
    cluster.sshd.sh("touch /tmp/go");
    has(&c.finish(), json!({"status": "completed", "stdout": "first\n", "stderr": "**************\n", "masked": true}));
    has(&cluster.nodes[1].json(&["jobs", "--output", "fir.t"]), json!({"jobs": [{"id": id}]}));

    let asking = a.start("web", "uptime", json!({}));
    cluster.nodes[1].approve_next();
    has(&c.ended(&asking), json!({"status": "completed", "node": "a"}));

    let long = b.start("web", "echo up; sleep 600", json!({}));
    a.when(&long, |job| job["stdout"] == "up\n");
    has(&c.call("task_cancel", json!({"id": long})), json!({"status": "cancelled"}));
    assert_eq!(cluster.sshd.processes("sleep 600"), 0);

    let once = json!({"alias": "web", "cmd": "echo once >>/tmp/log", "idempotency_key": "k"});
    [&mut a, &mut b, &mut c].into_iter().for_each(|mcp| _ = mcp.begin("task_exec", once.clone()));
    let ids: BTreeSet<_> = [&mut a, &mut b, &mut c].map(|mcp| mcp.finish()["id"].to_string()).into();
    assert_eq!((ids.len(), cluster.log().as_str()), (1, "once"));

    let reader = a.call("join_room", json!({"room_id": "ops", "display_name": "reader"}))["client_id"].take();
    a.begin("wait_for_message", json!({"room_id": "ops", "client_id": reader}));
    cluster.nodes[2].json(&["rooms", "send", "ops", "deploying"]);
    mentions(a.finish(), &["deploying"]);

    has(&cluster.nodes[1].json(&["audit", "verify"]), json!({"ok": true}));
    mentions(stdout(&cluster.nodes[2].cli(&["audit", "--id", &long])), &["sleep 600", "cancelled"]);
    assert_eq!(cluster.nodes[0].sh("find ../data/output -type f; ls -d ../data/queue ../data/audit* || true"), "");
}

#[test]
fn limits_rollouts_and_locks_hold_for_the_whole_cluster() {
    let cluster = Cluster::<3>::new("[queue]\nmax_per_server = 2");
    let mut clients = cluster.nodes.each_ref().map(|node| node.mcp());
    let command = "echo + >>/tmp/log; sleep 0.2; echo - >>/tmp/log";
    let most_at_once = || {
        let marks = cluster.sshd.sh("cat /tmp/log; : >/tmp/log");
        let step = |count: &mut i32, mark: &str| {
            *count += if mark == "+" { 1 } else { -1 };
            Some(*count)
        };
        (marks.lines().scan(0, step).max().unwrap(), marks.lines().count() / 2)
    };

    let ids: Vec<_> = (0..12).map(|n| clients[n % 3].start("web", command, json!({}))).collect();
    ids.iter().for_each(|id| has(&clients[0].ended(id), json!({"status": "completed"})));
    assert!(matches!(most_at_once(), (1..=2, 12)));

    let rollout = clients[0].start("s*", command, json!({"concurrency": 1}));
    has(&clients[1].ended(&rollout), json!({"status": "completed"}));
    assert_eq!(most_at_once(), (1, 6));
    let jobs = clients[2].call("task_queue", json!({"batch_id": rollout}))["jobs"].take();
    assert!(items(&column(&jobs, "node")).iter().map(text).collect::<BTreeSet<_>>().len() > 1, "{jobs}");

    cluster.write_everywhere(
        "runbooks/alone.yaml",
        &format!("alias: 's*'\nlock: one\nsteps: [{{name: mark, run: '{command}'}}]"),
    );
    let runs: Vec<_> = (0..3)
        .map(|n| clients[n].call("runbook_run", json!({"name": "alone", "alias": format!("s{n}"), "wait": 0})))
        .collect();
    runs.iter().for_each(|run| has(&clients[0].ended(text(&run["batch_id"])), json!({"status": "completed"})));
    assert_eq!(most_at_once(), (1, 3));

    // Each edit reads the file and writes it whole, so two at once would lose one.
    cluster.sshd.sh("su tester -c 'seq -f old%g. 0 8 >~/lines'");
    for n in 0..9 {
        let edit = json!({"alias": "web", "path": "lines", "old_string": format!("old{n}."), "new_string": "new"});
        clients[n % 3].begin("file_edit", edit);
    }
    (0..9).for_each(|n| has(&clients[n % 3].finish(), json!({"error": null})));
    assert_eq!(cluster.sshd.sh("grep -c new /home/tester/lines"), "9");
}

#[test]
fn a_schedule_fires_once_and_its_notices_are_sent_once_whichever_nodes_live() {
    let hook = Webhook::start();
    let cluster = Cluster::<3>::new(&format!("[notify.ops]\nurl = '{}'\nevents = ['completed']", hook.url));
    let [a, b, _] = &cluster.nodes;
    has(
        &a.json(&["schedules", "set", "tick", "--every", "1s", "--overlap", "allow", "web", "echo x >>/tmp/log"]),
        json!({"error": null}),
    );
    hook.accepted(3);
    assert!(a.cli(&["daemon", "stop"]).status.success());
    hook.accepted(hook.requests().len() + 3);
    b.json(&["schedules", "pause", "tick"]);
    until("the last run has ended", || b.json(&["daemon", "status"])["unfinished_jobs"] == 0);

    let jobs = b.json(&["jobs", "--limit", "100"])["jobs"].take();
    let count = items(&jobs).len();
    assert_eq!(cluster.log().split(',').count(), count);
    let shown = b.json(&["schedules", "show", "tick"]);
    let times: Vec<_> = items(&shown["runs"]).iter().map(|run| run["due_at"].to_string()).collect();
    assert_eq!(times.iter().collect::<BTreeSet<_>>().len(), times.len(), "{shown}");
    hook.accepted(count);
    until("nothing is left to send", || b.json(&["notify"])["destinations"][0]["pending"] == 0);
    // The node that stopped may have sent one without recording that.
    let ids: Vec<_> = hook.requests().iter().map(|request| request.json()["id"].to_string()).collect();
    assert!(ids.iter().collect::<BTreeSet<_>>().len() == count && ids.len() <= count + 1, "{ids:?}");
}

#[test]
fn records_and_snapshots_are_shared() {
    let cluster = Cluster::<2>::new("");
    let [mut a, mut b] = cluster.nodes.each_ref().map(|node| node.mcp());
    a.call("policy_blocklist_add", json!({"pattern": "uptime"}));
    fails(&b.exec("web", "uptime"), "denied", &["uptime"]);
    b.call("server_add", json!({"alias": "added", "host": "127.0.0.1", "port": 1, "user": "x", "password": "p"}));
    fails(&a.exec("added", "true"), "unreachable", &["127.0.0.1:1"]);

    cluster
        .sshd
        .sh("su tester -c 'cd; mkdir site; head -c 3000000 /dev/urandom >site/big; : >site/empty; cp -a site kept'");
    has(
        &a.call("snapshot_create", json!({"alias": "web", "paths": ["site"], "tag": "good"})),
        json!({"files_count": 2}),
    );
    cluster.sshd.sh("cd /home/tester/site; rm big; echo changed >empty");
    let restore =
        json!({"snapshot_id": "good", "target": {"type": "remote", "alias": "web"}, "dry_run": false, "force": true});
    has(&b.call("snapshot_restore", restore), json!({"stats": {"errors": 0}}));
    cluster.sshd.sh("cd /home/tester; diff -r site kept");
    has(
        &b.call("snapshot_delete", json!({"snapshot_id": "good"})),
        json!({"freed_objects": 2, "freed_bytes": 3_000_000}),
    );
    has(&a.call("snapshot_list", json!({"tag": "good"})), json!({"total": 0}));

    cluster.nodes[0].write("work/notes", "old");
    let written = a.call("file_write", json!({"source": here("notes"), "content": "new", "backup": true}));
    fails(&b.call("file_undo", json!({"backup": written["backup"]})), "on_another_node", &["node a"]);
    has(&a.call("file_undo", json!({"backup": written["backup"]})), json!({"stats": {"restored": 1}}));
}

#[test]
fn a_call_about_what_one_node_holds_says_where_to_go() {
    let port = free_port();
    let cluster = Cluster::<2>::new(&format!("[tunnels]\nports = [{port}]"));
    let [mut a, mut b] = cluster.nodes.each_ref().map(|node| node.mcp());

    let shell = a.call("shell_create", json!({"alias": "web"}))["id"].take();
    let typed = json!({"session_id": shell, "command": "echo hi"});
    fails(&b.call("shell_exec", typed.clone()), "on_another_node", &["node a"]);
    has(&a.call("shell_exec", typed), json!({"output": "hi\n"}));
    mentions(b.call("shell_list", json!({})), &["shells of node b"]);

    let job = a.call("task_exec_interactive", json!({"alias": "web", "cmd": "printf 'Name? '; read name"}));
    let answer = json!({"id": job["id"], "text": "me"});
    mentions(b.status(text(&job["id"])), &["Only node a"]);
    fails(&b.call("task_input", answer.clone()), "on_another_node", &["node a"]);
    has(&a.call("task_input", answer), json!({"status": "completed"}));

    let tunnel = json!({"name": "t", "type": "socks", "listen_port": port, "via": "web"});
    has(&a.call("tunnel_create", tunnel), json!({"status": "active", "node": "a"}));
    has(&b.call("tunnel_list", json!({})), json!({"tunnels": [{"status": "on_another_node", "node": "a"}]}));
    mentions(b.call("tunnel_close", json!({"name": "t"})), &["Node a closes"]);
    until("the port is closed", || std::net::TcpStream::connect(("127.0.0.1", port)).is_err());

    // Only a has the key of these servers, so the jobs that b gets come back.
    let key = format!("{:?}", cluster.folder.path("id"));
    cluster.nodes[1].write("config.toml", cluster.nodes[1].read("config.toml").replace(&key, "'missing'"));
    let batch = a.start("s*", "true", json!({}));
    has(&a.ended(&batch), json!({"status": "completed"}));
    assert_eq!(column(&a.call("task_queue", json!({"batch_id": batch}))["jobs"], "node"), json!(["a"; 6].to_vec()));
}

#[test]
fn nodes_whose_rules_differ_give_an_agent_no_way_round() {
    let cluster = Cluster::<2>::new("");
    let [strict, lax] = &cluster.nodes;
    let mut agent = lax.mcp();
    let first = agent.start("web", "until [ -e /tmp/go ]; do sleep 0.05; done", json!({}));
    let queued = ["uptime", "true"].map(|command| agent.start("web", command, json!({"after": [first]})));
    agent.when(&first, |job| job["status"] == "running");

    let rule = "[policy]\ndeny = ['uptime']";
    strict.add_config(rule);
    until("the other node knows", || lax.node("a")["same_rules"] == false);
    fails(&agent.exec("web", "uptime"), "denied", &["node b", "a"]);
    has(&lax.json(&["exec", "web", "echo operator"]), json!({"stdout": "operator\n"}));
    mentions(stderr(&lax.cli(&["exec", "web", "true"])), &["differ from those of a"]);
    cluster.sshd.sh("touch /tmp/go");
    until("its jobs wait", || lax.json(&["status", &queued[1]])["message"].to_string().contains("differ"));

    // Stopping the stricter node is no way round either.
    strict.kill();
    until("it is down", || lax.node("a")["alive"] == false);
    fails(&agent.exec("web", "true"), "denied", &["differ"]);
    has(&lax.json(&["status", &queued[0]]), json!({"status": "pending"}));

    lax.add_config(rule);
    fails(&agent.ended(&queued[0]), "denied", &["uptime"]);
    has(&agent.ended(&queued[1]), json!({"status": "completed"}));
}

#[test]
fn a_host_key_that_one_node_knows_is_not_new_to_another() {
    let cluster = Cluster::<3>::new("");
    let [a, b, c] = &cluster.nodes;
    has(&a.json(&["exec", "web", "true"]), json!({"status": "completed"}));
    let new = cluster.sshd.sh("cd /etc/ssh; rm host host.pub; ssh-keygen -q -t ed25519 -N '' -f host; ssh-keygen -lf host.pub | cut -d' ' -f2");
    cluster.sshd.restart();
    fails(&b.json(&["exec", "web", "true"]), "host_key_changed", &[&new]);

    assert!(c.cli(&["servers", "trust", "web", &new]).status.success());
    for node in [a, b] {
        has(&node.json(&["exec", "--fresh-login", "web", "true"]), json!({"status": "completed"}));
    }
}

#[test]
fn a_job_that_needs_its_submitters_agent_runs_on_that_node_or_names_it() {
    let cluster = Cluster::<2>::new("");
    let [a, b] = &cluster.nodes;
    let key = cluster.folder.path("id");
    for (n, node) in (0..6).flat_map(|n| [(n, a), (n, b)]) {
        let place = format!("host = '127.0.0.1'\nport = {}\nuser = 'node{n}'", cluster.sshd.port);
        node.add_config(&format!("[servers.keyless{n}]\n{place}"));
        node.add_config(&format!("[servers.lent{n}]\n{place}\nkey = {key:?}\nforward_agent = true"));
    }
    let agent = Agent::start(a, key.to_str().unwrap());
    let mut mcp = agent.client(a);
    let nodes_of = |batch: &Value| -> BTreeSet<_> {
        items(&batch["tasks"]).iter().map(|job| b.json(&["status", text(&job["id"])])["node"].to_string()).collect()
    };
    let aliases = |start: &str| (0..6).map(|n| format!("{start}{n}")).collect::<Vec<_>>();
    for (servers, cmd) in [("keyless", "true"), ("lent", "ssh-add -l")] {
        let batch = mcp.call("task_exec", json!({"alias": aliases(servers), "cmd": cmd, "wait": 50}));
        has(&batch, json!({"status": "completed", "total": 6}));
        assert_eq!(nodes_of(&batch), ["\"a\"".to_owned()].into());
    }

    b.json(&["nodes", "drain", "a"]);
    until("it knows that it drains", || a.node("a")["draining"] == true);
    fails(&mcp.exec("lent0", "echo ran >>/tmp/log"), "on_another_node", &["ssh-agent", "node a"]);
    fails(&mcp.exec("keyless0", "echo ran >>/tmp/log"), "auth_failed", &["node b", "in place of a"]);
    assert_eq!(cluster.log(), "");
}
