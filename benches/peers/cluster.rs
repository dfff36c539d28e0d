//! Daemons on PostgreSQL, which syncs its commits, beside one on sled.

use std::time::Duration;

use crate::measure::{compare, medians, seconds, time};
use crate::queue::{compare_histories, submit};
use crate::support::*;

const SETTLE: Duration = Duration::from_millis(20);
/// More would pass the container's limit on processes.
const SERVERS: usize = 200;

/// Straight to the database: the tests' relay would be measured too.
fn node(name: &str, postgres: &Postgres, config: &str) -> Convoi {
    let mut convoi = Convoi::as_configured(&format!("store.url = '{}'\n{config}", postgres.url()));
    convoi.variables.push(("CONVOI_NODE".into(), name.into()));
    convoi.json(&["nodes"]);
    convoi
}

fn server(sshd: &Sshd, alias: &str, user: &str) -> String {
    let key = sshd.folder.join("id");
    format!("[servers.{alias}]\nhost = '127.0.0.1'\nport = {}\nuser = '{user}'\nkey = {key:?}\n", sshd.port)
}

fn warm_command(single: &Convoi, nodes: &[Convoi; 3]) {
    let mut clients = [nodes[0].mcp(), single.mcp()];
    let times: [f64; 2] = medians(301, |contender| {
        std::thread::sleep(SETTLE);
        seconds(|| has(&clients[contender].exec("web", "echo hi"), json!({"stdout": "hi\n", "durable": true})))
    });
    compare("a warm `echo hi`", &["one of three nodes", "sled"], &times);
}

fn submissions() {
    const JOBS: usize = 20_000;
    let times: [f64; 2] = medians(3, |contender| {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = silent.local_addr().unwrap().port();
        let config = format!("[servers.held]\nhost = '127.0.0.1'\nport = {port}\nconnect_timeout = '1h'");
        let postgres = (contender == 0).then(Postgres::default);
        let convoi = postgres.as_ref().map_or_else(|| Convoi::as_configured(&config), |it| node("a", it, &config));
        submit(&convoi, JOBS, "held")
    });
    let [postgres, sled] = times.map(|time| JOBS as f64 / time);
    println!("  durable submissions a second: PostgreSQL {postgres:.0} | sled {sled:.0} ({:.2}×)", postgres / sled);
}

fn wake(nodes: &[Convoi; 3]) {
    let [mut waiter, mut sender] = [nodes[0].mcp(), nodes[1].mcp()];
    let [reader, writer] = [&mut waiter, &mut sender].map(|mcp| {
        let name = fastrand::u64(..).to_string();
        let id = mcp.call("join_room", json!({"room_id": "r", "display_name": name}))["client_id"].take();
        json!({"room_id": "r", "client_id": id})
    });
    let mut times: Vec<_> = (0..201)
        .map(|_| {
            waiter.begin("wait_for_message", reader.clone());
            // So that the message falls anywhere between two of a node's looks at the database.
            std::thread::sleep(SETTLE + SETTLE.mul_f64(fastrand::f64()));
            let time = seconds(|| {
                sender.begin("send_message", with(writer.clone(), json!({"message": "m"})));
                has(&waiter.finish(), json!({"message": "m"}));
            });
            sender.finish();
            time
        })
        .collect();
    times.sort_by(f64::total_cmp);
    println!("  a wait on one node, woken from another: median {}, longest {}", time(times[100]), time(times[200]));
}

fn adoption(nodes: &[Convoi; 3]) {
    let mut survivor = nodes[1].mcp();
    let times = [(); 5].map(|()| {
        let id = nodes[0].mcp().start("web", "while echo tick; do sleep 0.05; done", json!({"timeout": 60}));
        has(&survivor.when(&id, |job| job["stdout_bytes"].as_u64() > Some(0)), json!({"node": "a"}));
        let time = seconds(|| {
            nodes[0].kill();
            let known = survivor.when(&id, |job| job["node"] != "a")["stdout_bytes"].as_u64();
            survivor.when(&id, |job| job["stdout_bytes"].as_u64() > known);
        });
        has(&survivor.call("task_cancel", json!({"id": id})), json!({"status": "cancelled"}));
        time
    });
    println!("  from a node's kill to new output on another: {}", times.map(time).join(", "));
}

/// Seconds of processor time, for the server and all its processes that live.
fn database_time(postgres: &Postgres) -> f64 {
    let script =
        "pid=$(head -n 1 data/postmaster.pid); for each in $pid $(pgrep -P $pid); do cat /proc/$each/schedstat; done |
        awk '{ total += $1 } END { print total / 1e9 }'";
    shell(postgres.top.path(), script).parse().unwrap()
}

fn costs(sshd: &Sshd) {
    const ROUNDS: usize = 20;
    sshd.add_nodes(SERVERS);
    let postgres = Postgres::default();
    let config: String = (0..SERVERS).map(|n| server(sshd, &format!("s{n}"), &format!("node{n}"))).collect();
    let convoi = node("a", &postgres, &format!("queue.max_running = 32\nssh.connect_timeout = '1m'\n{config}"));
    let (mut mcp, pid) = (convoi.mcp(), convoi.pid().unwrap());
    let number = |sql: &str| postgres.sql(sql).parse::<f64>().unwrap();
    let read = || {
        let written = number("SELECT pg_current_wal_lsn() - '0/0'");
        let stored = number("SELECT pg_database_size(current_database()) - pg_total_relation_size('convoi.commits')");
        [
            convoi.processor_time(pid),
            database_time(&postgres),
            written,
            stored,
            number("SELECT commits FROM convoi.head"),
        ]
    };
    let spent = |work: &mut dyn FnMut(), count: usize| {
        let before = read();
        work();
        let after = read();
        std::array::from_fn::<_, 5, _>(|figure| (after[figure] - before[figure]) / count as f64)
    };
    let mut on_all = || {
        let id = mcp.start("all", "echo hi", json!({}));
        has(&mcp.ended(&id), json!({"status": "completed"}));
    };
    has(&convoi.json(&["exec", "s0", "true"]), json!({"status": "completed"}));
    let memory = convoi.memory("VmRSS");
    let [login, ..] = spent(&mut on_all, SERVERS);
    let each = (convoi.memory("VmRSS") - memory) * 1024.0 / SERVERS as f64;
    let [node, database, written, stored, commits] =
        spent(&mut || (0..ROUNDS).for_each(|_| on_all()), ROUNDS * SERVERS);
    let [idle_node, idle_database, ..] = spent(&mut || std::thread::sleep(Duration::from_secs(30)), 30);
    println!("  a first job on each of {SERVERS} servers: {} of the node's processor, {each:.0} KiB", time(login));
    println!(
        "  a later job: {} of the node's processor, {} of the database's, {commits:.2} commits, {written:.0} bytes of WAL, \
         {stored:.0} bytes stored",
        time(node),
        time(database)
    );
    println!("  each second idle with them connected: node {}, database {}", time(idle_node), time(idle_database));
}

pub fn run() {
    let single = Convoi::as_configured("");
    let sshd = Sshd::start(single.top(), "Ciphers aes128-gcm@openssh.com\nMaxStartups 100");
    let config = server(&sshd, "web", "tester");
    single.add_config(&config);
    {
        let postgres = Postgres::default();
        assert_eq!(postgres.sql("SHOW fsync; SHOW synchronous_commit"), "on\non");
        let nodes = ["a", "b", "c"].map(|name| node(name, &postgres, &config));
        warm_command(&single, &nodes);
        wake(&nodes);
        adoption(&nodes);
    }
    submissions();
    costs(&sshd);
}

pub fn history() {
    let databases = [Postgres::default(), Postgres::default()];
    let config = format!("[servers.web]\nhost = '127.0.0.1'\nport = {}", free_port());
    let nodes = databases.each_ref().map(|postgres| node("a", postgres, &config));
    // As autovacuum would have, in the time that a million jobs take to come.
    compare_histories(nodes.each_ref(), |_| drop(databases[0].sql("VACUUM ANALYZE; CHECKPOINT")));
    println!("  the database: {}", databases[0].sql("SELECT pg_size_pretty(pg_database_size(current_database()))"));
}
