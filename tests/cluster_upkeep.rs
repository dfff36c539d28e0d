//! Running a cluster: draining, names, moving a queue in and out, and the ways to its database.

use std::process::{Child, Command, Stdio};

use crate::support::*;

#[test]
fn a_drained_node_hands_its_work_over_and_can_be_restarted() {
    let cluster = Cluster::<2>::new("[http.tokens.probe]\nsecret = 'probe-secret'\nrole = 'viewer'");
    let [a, b] = &cluster.nodes;
    let address = format!("127.0.0.1:{}", free_port());
    a.write("config.toml", format!("http.listen = '{address}'\n{}", a.read("config.toml")));
    let http = Http { url: format!("http://{address}"), secret: "probe-secret".into(), flags: Vec::new() };
    until("it is healthy", || a.node("a").is_object() && http.get("/healthz", &[]).0 == 200);
    let mut mcp = a.mcp();
    let id =
        mcp.start("web", "echo ran >>/tmp/log; echo a; until [ -e /tmp/go ]; do sleep 0.05; done; echo b", json!({}));
    mcp.when(&id, |job| job["stdout"] == "a\n");

    let drained = b.json(&["nodes", "drain", "a", "--wait"]);
    has(&drained, json!({"nodes": [{"name": "a", "draining": true, "running": 0}, {"name": "b", "running": 1}]}));
    assert_eq!(http.get("/healthz", &[]), (503, r#"{"status":"draining"}"#.into()));
    mentions(http.get("/metrics", &[]).1, &["convoi_nodes{state=\"alive\"} 2", "convoi_node_draining 1"]);
    has(&mcp.exec("web", "true"), json!({"status": "completed", "node": "b"}));
    fails(&a.json(&["nodes", "drain", "b"]), "bad_argument", &["No other node"]);
    fails(&a.json(&["nodes", "drain", "z"]), "unknown_name", &["z"]);
    mentions(stdout(&b.cli(&["--lang", "fr", "nodes"])), &["en retrait", "ce nœud"]);

    assert!(a.cli(&["daemon", "stop"]).status.success());
    has(&b.node("a"), json!({"alive": false}));
    // The data folder has the name, for a client that was not told it.
    assert!(a.command(&["jobs"]).env_remove("CONVOI_NODE").status().unwrap().success());
    has(&b.node("a"), json!({"alive": true, "draining": true}));
    b.json(&["nodes", "resume", "a"]);
    until("it is healthy again", || http.get("/healthz", &[]).0 == 200);
    cluster.sshd.sh("touch /tmp/go");
    has(&mcp.ended(&id), json!({"status": "completed", "stdout": "a\nb\n", "node": "b"}));
    assert_eq!(cluster.log(), "ran");

    let twin = Daemon::new("b", "", &cluster.postgres);
    fails(&twin.json(&["jobs"]), "bad_config", &["node named b"]);
    fails(&twin.json(&["--node", "it's", "jobs"]), "bad_config", &["it's"]);
    drop(mcp);
    assert!(a.cli(&["daemon", "stop"]).status.success());
    has(&b.json(&["nodes", "forget", "a"]), json!({"nodes": [{"name": "b"}]}));
}

#[test]
fn the_dashboard_shows_the_nodes_and_drains_one() {
    let cluster = Cluster::<2>::new("");
    let [a, b] = &cluster.nodes;
    let mut mcp = b.mcp();
    let id = mcp.start("web", "sleep 600", json!({}));
    mcp.when(&id, |job| job["status"] == "running");
    a.browse("dashboard/nodes.js", &[&id]);
    has(&a.node("b"), json!({"draining": false}));
    mentions(stdout(&a.cli(&["audit", "--tool", "operator/node_change"])), &["drain", "resume"]);
}

#[test]
fn the_dashboard_names_an_outage_of_the_database_and_recovers_by_itself() {
    let cluster = Cluster::<1>::new("");
    let [a] = &cluster.nodes;
    std::thread::scope(|scope| {
        let browser = scope.spawn(|| a.convoi.browse("dashboard/outage.js", &[]));
        let has_seen = |what: &str| a.path(&format!("work/{what}")).exists() || browser.is_finished();
        until("the page is open", || has_seen("open"));
        a.link.go_down();
        until("the page names the outage", || has_seen("outage"));
        a.link.come_up();
    });
}

/// The newer release is stood in for by what it would write: its version, and then the number of its tables' format.
#[test]
fn nodes_of_two_versions_work_together_until_the_tables_are_newer() {
    let cluster = Cluster::<2>::new("");
    let [a, b] = &cluster.nodes;
    cluster.postgres.sql("UPDATE convoi.nodes SET version = '99.0.0' WHERE name = 'b'");
    has(&a.node("b"), json!({"version": "99.0.0", "alive": true}));
    let mut mcp = a.mcp();
    let id = mcp.start("web", "echo ran >>/tmp/log; echo a; until [ -e /tmp/go ]; do sleep 0.05; done", json!({}));
    b.mcp().when(&id, |job| job["stdout"] == "a\n");
    drop(mcp);

    cluster.postgres.sql("UPDATE convoi.head SET format = format + 1");
    let commits = cluster.postgres.sql("SELECT commits FROM convoi.head");
    cluster.sshd.sh("touch /tmp/go");
    until("the older nodes have stopped", || a.pid().is_none() && b.pid().is_none());
    fails(&a.json(&["exec", "web", "true"]), "store_too_new", &["format 2"]);
    assert_eq!(cluster.postgres.sql("SELECT commits FROM convoi.head"), commits);

    cluster.postgres.sql("UPDATE convoi.head SET format = format - 1");
    has(&b.mcp().ended(&id), json!({"status": "completed", "stdout": "a\n"}));
    assert_eq!(cluster.log(), "ran");
}

#[test]
fn a_queue_moves_to_a_database_and_back() {
    let postgres = Postgres::default();
    let first = Convoi::as_configured("");
    let sshd = Sshd::start(first.top(), "");
    let key = first.path("id");
    let config = format!("[servers.web]\nhost = '127.0.0.1'\nport = {}\nuser = 'tester'\nkey = {key:?}\n", sshd.port);
    first.add_config(&config);
    let mut mcp = first.mcp();
    let ended = mcp.exec_with("web", "seq 20000 | tee numbers; exit 3", json!({"idempotency_key": "k"}));
    let running = mcp.start("web", "echo a; until [ -e /tmp/go ]; do sleep 0.05; done; echo b", json!({}));
    let held = mcp.start("web", "echo held", json!({"after": [running]}));
    mcp.when(&running, |job| job["stdout"] == "a\n");
    mcp.call("snapshot_create", json!({"alias": "web", "paths": ["numbers"], "tag": "kept"}));
    mcp.call("policy_blocklist_add", json!({"pattern": "uptime"}));
    first.json(&["schedules", "set", "nightly", "--every", "1d", "web", "true"]);
    has(&first.json(&["nodes"]), json!({"nodes": []}));
    drop(mcp);
    let is_whole = |convoi: &Convoi| {
        let mut mcp = convoi.mcp();
        let again = mcp.exec_with("web", "seq 20000 | tee numbers; exit 3", json!({"idempotency_key": "k"}));
        has(&again, json!({"id": ended["id"], "exit_code": 3, "stdout": ended["stdout"]}));
        assert_eq!(stdout(&convoi.cli(&["logs", text(&ended["id"])])).trim_end(), convoi.sh("seq 20000"));
        fails(&mcp.exec("web", "uptime"), "denied", &[]);
        sshd.sh("rm /home/tester/numbers");
        let target = json!({"type": "remote", "alias": "web"});
        let restore = json!({"snapshot_id": "kept", "target": target, "dry_run": false, "force": true});
        has(&mcp.call("snapshot_restore", restore), json!({"stats": {"restored": 1}}));
        has(&convoi.json(&["schedules"]), json!({"schedules": [{"name": "nightly", "paused": false}]}));
        has(&convoi.json(&["audit", "verify"]), json!({"ok": true}));
    };

    let without_store = first.read("config.toml");
    first.add_config(&format!("[store]\nurl = '{}'", postgres.url()));
    mentions(first.json(&["jobs"]), &["only after `convoi daemon stop`"]);
    let with_store = first.read("config.toml");
    first.write("config.toml", &without_store);
    has(&first.json(&["backup", "--final", "from-sled"]), json!({"error": null}));
    let refused = first.json(&["jobs"]);
    fails(&refused, "store_retired", &["final backup"]);
    mentions(&refused["error"]["hint"], &["--resume"]);
    has(&first.json(&["backup", "--final", "from-sled"]), json!({"error": null}));
    first.write("config.toml", &with_store);
    fails(&first.json(&["jobs"]), "config_mismatch", &["queue of its own"]);
    has(&first.json(&["--node", "a", "restore", "--resume", "from-sled"]), json!({"is_final": true}));
    fails(&first.json(&["restore", "from-sled"]), "exists", &["postgres://"]);
    let second = Daemon::new("b", &config, &postgres);
    is_whole(&second);
    sshd.sh("touch /tmp/go");
    has(&second.mcp().ended(&held), json!({"stdout": "held\n", "node": "b"}));

    let archive = second.path("work/from-postgres").display().to_string();
    assert!(second.cli(&["backup", &archive]).status.success());
    let unsafe_copy = Convoi::as_configured(&config).json(&["restore", "--resume", &archive]);
    mentions(&unsafe_copy["message"], &["may run again"]);
    let waiting = second.mcp().start("web", "true", json!({"run_at": "2999-01-01T00:00:00Z"}));
    has(&first.json(&["daemon", "start"]), json!({"running": true, "node": "a"}));
    assert!(second.cli(&["backup", "--final", &archive]).status.success());
    until("the other node has stopped", || first.pid().is_none());
    [&first, &*second].into_iter().for_each(|node| fails(&node.json(&["jobs"]), "store_retired", &["postgres://"]));
    let last = Convoi::as_configured(&config);
    has(&last.json(&["restore", "--resume", &archive]), json!({"error": null}));
    is_whole(&last);
    has(&last.json(&["status", &running]), json!({"status": "completed", "stdout": "a\nb\n"}));
    has(&last.json(&["status", &waiting]), json!({"status": "pending"}));
    first.write("config.toml", &config);
    fails(&first.json(&["jobs"]), "config_mismatch", &["a node's"]);
}

struct Bouncer(Child);

impl Drop for Bouncer {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

/// Its job fails at once, which is enough to write to every table that a job has.
fn node_on(name: &str, url: &str) -> Convoi {
    let server = format!("[servers.web]\nhost = '127.0.0.1'\nport = {}", free_port());
    let mut convoi = Convoi::as_configured(&format!("[store]\nurl = '{url}'\n{server}"));
    convoi.variables.push(("CONVOI_NODE".into(), name.into()));
    convoi
}

#[test]
fn the_database_is_reached_over_tls_with_a_password() {
    let mut postgres = Postgres::default();
    postgres.sql("CREATE ROLE team LOGIN PASSWORD 'p@ss'; CREATE DATABASE queue OWNER team");
    postgres.crash();
    let new_key = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    shell(
        postgres.top.path(),
        &format!(
            "exec 2>&1; for name in ours other; do {new_key} -keyout $name.key -out $name.pem -subj /CN=$name; done
            {new_key} -keyout data/server.key -out data/server.crt -subj /CN=db -CA ours.pem -CAkey ours.key \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
            echo 'ssl = on' >>data/postgresql.conf
            printf 'host all convoi all trust\\nhostssl all team all scram-sha-256\\n' >data/pg_hba.conf"
        ),
    );
    postgres.start();
    let url = |password: &str, options: &str| {
        format!("postgres://team:{password}@127.0.0.1:{}/queue?{options}", postgres.port)
    };
    let verified = |by: &str| format!("sslmode=verify-full&sslrootcert={}/{by}.pem", postgres.top.path().display());

    for (name, options) in [("a", verified("ours")), ("b", "sslmode=require".into())] {
        fails(&node_on(name, &url("p%40ss", &options)).json(&["exec", "web", "true"]), "unreachable", &[]);
    }
    for (url, cause) in [
        (url("p%40ss", &verified("other")), "certificate"),
        (url("p%40ss", "sslmode=disable"), "no encryption"),
        (url("not-this-one", "sslmode=require"), "password authentication failed"),
    ] {
        let refused = node_on("c", &url).json(&["jobs"]);
        fails(&refused, "database_unavailable", &[cause]);
        assert!(!refused.to_string().contains("team:"), "{refused}");
    }
    fails(&node_on("c", "mysql://db/queue").json(&["jobs"]), "bad_config", &["postgres://"]);
}

#[test]
fn nodes_work_through_pgbouncer_in_transaction_mode() {
    let (postgres, port) = (Postgres::default(), free_port());
    let settings = postgres.top.path().join("pgbouncer.ini");
    let databases = format!("[databases]\npostgres = host=127.0.0.1 port={} user=convoi", postgres.port);
    let pool = "pool_mode = transaction\ndefault_pool_size = 6\nauth_type = any\nunix_socket_dir =";
    let account = if rustix::process::geteuid().is_root() { "user = nobody" } else { "" };
    let listening = format!("listen_addr = 127.0.0.1\nlisten_port = {port}");
    std::fs::write(&settings, format!("{databases}\n[pgbouncer]\n{listening}\n{pool}\n{account}\n")).unwrap();
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    let _bouncer =
        Bouncer(Command::new("pgbouncer").arg(settings).env("PATH", path).stderr(Stdio::null()).spawn().unwrap());
    until("it listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

    let [a, b] = ["a", "b"].map(|name| node_on(name, &Postgres::url_on(port)));
    let (mut first, mut second) = (a.mcp(), b.mcp());
    let ids: Vec<_> = (0..40).map(|_| first.start("web", "true", json!({}))).collect();
    ids.iter().for_each(|id| fails(&second.ended(id), "unreachable", &[]));
    assert!(b.cli(&["backup", "backup"]).status.success());
    has(&b.json(&["audit", "verify"]), json!({"ok": true}));
}
