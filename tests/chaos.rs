//! Jobs under random faults. CONVOI_CHAOS=JOBS,FAULTS,SEED makes the run longer.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crate::support::*;

const CONFIG: &str =
    "[ssh]\nkeepalive = '1s'\nconnect_timeout = '4s'\n[queue]\nretry_delay = '100ms'\nmax_per_server = 16";
const UNFINISHED_AT_MOST: usize = 60;

fn command(number: usize) -> String {
    format!(
        "echo {number} >>/tmp/markers; echo begun {number}; sleep 0.{:02}; echo ended {number}; echo note {number} >&2; exit {}",
        number * 7 % 30,
        number % 3
    )
}

fn evidence(convoi: &Convoi, sshd: &Sshd) -> String {
    let server =
        "ps -e --forest -o pid,etime,wchan:20,args; cd /home/tester/.convoi/jobs; grep -s '' *.*.*; ls folders/*";
    convoi.sh("cat ../data/logs/* | grep -v 'job ended' | tail -n 40") + &sshd.sh(server)
}

/// How many jobs and faults, and the seed.
fn setting() -> [usize; 3] {
    let setting = std::env::var("CONVOI_CHAOS").unwrap_or_else(|_| "300,20,1".into());
    let numbers: Vec<usize> = setting.split(',').map(|number| number.parse().unwrap()).collect();
    numbers.try_into().expect("JOBS,FAULTS,SEED")
}

/// Inflicts one fault, and names it.
fn inflict(random: &mut fastrand::Rng, convoi: &Convoi, sshd: &Sshd, relay: &Relay) -> &'static str {
    let fault = random.choice(["kill", "kill", "cut", "cut in a packet", "stall", "sshd restart"]).unwrap();
    match fault {
        "kill" => convoi.kill(),
        "cut" => relay.cut(),
        "cut in a packet" => relay.cut_after(random.u64(..20_000), false),
        "stall" => {
            relay.release();
            relay.hold(random.choice([&[Way::Up][..], &[Way::Down], &[Way::Up, Way::Down]]).unwrap());
        }
        _ => sshd.restart(),
    }
    fault
}

#[test]
fn every_acknowledged_job_runs_once_and_ends_right() {
    let [jobs, faults, seed] = setting();
    let Lab { mcp, convoi, sshd, relay } = &mut Lab::new(CONFIG, "");
    let (mut random, mut ids, mut inflicted) =
        (fastrand::Rng::with_seed(seed as u64), Vec::new(), BTreeMap::<&str, usize>::new());
    let mut begun = 0;
    for round in 1..=faults {
        let (first, last) = (begun, jobs * round / faults);
        let requests: Vec<_> = (first..last)
            .map(|number| {
                mcp.begin(
                    "task_exec",
                    json!({"alias": "far", "cmd": command(number), "ok_codes": [0, 1, 2], "retries": 9, "wait": 0}),
                )
            })
            .collect();
        // The fault falls after a random number of further commands have started, or amid the submissions.
        let awaited = random.usize(first.saturating_sub(UNFINISHED_AT_MOST / 2)..=last);
        let waited = catch_unwind(AssertUnwindSafe(|| {
            until("enough commands have started", || {
                sshd.sh("cat /tmp/markers 2>/dev/null | wc -l").parse::<usize>().unwrap() >= awaited
                    || convoi.pid().is_none()
            })
        }));
        assert!(waited.is_ok(), "round {round}: {}\n{}", convoi.json(&["jobs"]), evidence(convoi, sshd));
        let fault = inflict(&mut random, convoi, sshd, relay);
        *inflicted.entry(fault).or_default() += 1;
        let replies: BTreeMap<_, _> =
            requests.iter().map(|_| mcp.reply()).map(|reply| (reply["id"].as_u64(), reply)).collect();
        ids.extend(replies.values().map(|reply| text(&reply["result"]["structuredContent"]["id"]).to_owned()));
        begun = last;
        for status in ["failed", "crashed"] {
            let wrong = mcp.call("task_queue", json!({"status": status}));
            assert!(
                items(&wrong["jobs"]).is_empty(),
                "round {round}, after {fault}: {wrong}\n{}",
                evidence(convoi, sshd)
            );
        }
    }
    relay.release();
    let mut redialled = 0;
    for (number, id) in ids.iter().enumerate() {
        let job = mcp.ended(id);
        let (out, err) = (format!("begun {number}\nended {number}\n"), format!("note {number}\n"));
        has(
            &job,
            json!({"status": "completed", "exit_code": number % 3, "stdout": out, "stderr": err, "warnings": null}),
        );
        redialled += usize::from(items(&job["attempts"]).len() > 1);
    }
    assert_eq!(
        sshd.sh("sort -n /tmp/markers | xargs echo | xargs"),
        sshd.sh(&format!("seq 0 {} | xargs echo | xargs", jobs - 1))
    );
    println!("{jobs} jobs ran once each through {inflicted:?}; {redialled} needed a retry to connect");
}

/// Every other server fails after its third step, and in every other run all servers are then rolled back.
const RUNBOOK: &str = r#"params: {run: {type: integer}}
alias: 's*'
concurrency: 2
max_failures: 100%
lock: chaos
steps:
  - {name: a, run: mark a, undo: mark A, alias: far}
  - {name: b, run: mark b, undo: mark B}
  - {name: c, run: mark c, undo: mark C, env: {SEEN: "{{ steps.b.stdout }}"}}
  - {name: fail, if: server.vars.fails, run: "false", retries: 0}
  - {name: d, run: mark d, undo: mark D}
"#;

#[test]
fn no_step_or_undo_of_a_runbook_runs_twice_or_is_left_out() {
    const SERVERS: usize = 6;
    let [jobs, faults, seed] = setting();
    let runs = jobs / 75;
    let lab = &mut Lab::with_nodes(CONFIG, 1);
    for n in 0..SERVERS {
        lab.add_server(&format!("s{n}"), lab.relay.port, "tester", &format!("vars = {{ fails = {} }}", n % 2 == 1));
    }
    lab.add_program("mark", "echo $PARAM_RUN $CONVOI_SERVER $1$SEEN >>/tmp/log; sleep 0.05; echo +");
    lab.add_runbook("failed", RUNBOOK);
    lab.add_runbook("all", &format!("{RUNBOOK}rollback: all"));
    let Lab { mcp, convoi, sshd, relay } = lab;
    let name = |run: usize| ["failed", "all"][run % 2];
    let marks = |run: usize, server: usize| match (name(run), server % 2) {
        (_, 1) => "a b c+ C+ B A",
        ("all", _) => "a b c+ d D C+ B A",
        _ => "a b c+ d",
    };
    let mut start = |run| {
        mcp.call("runbook_run", json!({"name": name(run), "params": {"run": run}, "retries": 9, "wait": 0}))["batch_id"]
            .take()
    };
    let ids: Vec<_> = (0..runs).map(&mut start).collect();
    let total: usize = (0..runs * SERVERS).map(|at| marks(at / SERVERS, at % SERVERS).split(' ').count()).sum();
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let mut inflicted = BTreeMap::<&str, usize>::new();
    for round in 0..faults {
        let awaited = random.usize(total * round / faults..=total * (round + 1) / faults);
        // Any call starts the daemon again.
        mcp.status(text(&ids[0]));
        until("enough steps have run", || sshd.sh("wc -l </tmp/log").parse::<usize>().unwrap() >= awaited);
        *inflicted.entry(inflict(&mut random, convoi, sshd, relay)).or_default() += 1;
    }
    relay.release();
    for id in &ids {
        has(&mcp.ended(text(id))["counts"], json!({"failed": SERVERS / 2, "crashed": null}));
    }
    let log = sshd.sh("cat /tmp/log");
    let lines: Vec<Vec<_>> = log.lines().map(|line| line.split(' ').collect()).collect();
    let turns: Vec<_> = lines.chunk_by(|left, right| left[0] == right[0]).collect();
    assert_eq!(turns.len(), runs, "runs overlapped:\n{log}");
    for turn in turns {
        let run = turn[0][0].parse().unwrap();
        let mut under_way = std::collections::HashSet::new();
        for line in turn {
            under_way.insert(line[1]);
            assert!(under_way.len() <= 2, "{log}");
            under_way.retain(|server| *server != line[1] || !["d", "A"].contains(&line[2]));
        }
        for server in 0..SERVERS {
            let own: Vec<_> = turn.iter().filter(|line| line[1] == format!("s{server}")).map(|line| line[2]).collect();
            assert_eq!(own.join(" "), marks(run, server), "run {run}, s{server}");
        }
    }
    println!("{total} steps and undos of {runs} runs ran once each through {inflicted:?}");
}

/// Inflicts one fault on a node or on the database, ends it, and names it. Each node has a client with calls under way.
fn inflict_on_cluster(random: &mut fastrand::Rng, cluster: &mut Cluster<3>, mut clients: Vec<Mcp>) -> String {
    let victim = random.usize(..3);
    let fault = random.choice(["kill", "freeze", "cut off", "silence", "cut in a packet", "database restart"]).unwrap();
    let until_adoption = ["kill", "freeze", "cut off"].contains(&fault) && random.bool();
    let session = format!("SELECT session FROM convoi.nodes WHERE name = '{}'", &"abc"[victim..=victim]);
    let first_session = cluster.postgres.sql(&session);
    let node = &cluster.nodes[victim];
    match fault {
        "kill" => {
            // A client that awaits an answer starts the daemon again.
            drop(until_adoption.then(|| clients.remove(victim)));
            node.kill()
        }
        "freeze" => node.freeze(),
        "cut off" => node.link.go_down(),
        "silence" => node.link.hold(random.choice([&[Way::Up][..], &[Way::Down], &[Way::Up, Way::Down]]).unwrap()),
        "cut in a packet" => node.link.cut_after(random.u64(..20_000), false),
        _ => cluster.postgres.crash(),
    }
    if until_adoption {
        let wait = format!(
            "DO $$ BEGIN FOR n IN 1..900 LOOP EXIT WHEN coalesce(({session})::text, '') <> '{first_session}';
             PERFORM pg_sleep(0.1); END LOOP; END $$"
        );
        cluster.postgres.sql(&wait);
        assert_ne!(cluster.postgres.sql(&session), first_session, "the node was never given up");
    }
    // The fault's length is part of the input.
    std::thread::sleep(Duration::from_millis(random.u64(..1000)));
    if fault == "database restart" {
        cluster.postgres.start();
    }
    let node = &cluster.nodes[victim];
    node.thaw();
    node.link.come_up();
    node.link.release();
    node.link.cut_after(u64::MAX / 2, false);
    format!("{fault}{}", if until_adoption { " until adoption" } else { "" })
}

#[test]
fn three_nodes_run_every_acknowledged_job_once() {
    let [jobs, faults, seed] = setting();
    let faults = if std::env::var_os("CONVOI_CHAOS").is_some() { faults } else { faults / 2 };
    // No fault stalls a login here, and three daemons can make one slow.
    let cluster = &mut Cluster::<3>::new(&CONFIG.replace("connect_timeout = '4s'", "connect_timeout = '30s'"));
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let mut inflicted = BTreeMap::<String, usize>::new();
    let mut ids = BTreeMap::new();
    let mut refusals = 0;
    let call = |number: usize| {
        let alias = ["web", "far", "s0", "s1"][number % 4];
        let command = json!({"alias": alias, "cmd": command(number), "ok_codes": [0, 1, 2], "retries": 9, "wait": 0});
        with(command, json!({"idempotency_key": number.to_string()}))
    };
    cluster.sshd.sh("install -m 666 /dev/null /tmp/markers");
    for round in 1..=faults {
        let numbers = ids.len()..jobs * round / faults;
        let mut clients: Vec<_> = cluster.nodes.iter().map(|node| node.mcp()).collect();
        let started = || cluster.sshd.sh("wc -l </tmp/markers").parse::<usize>().unwrap();
        until("enough commands have started", || started() + UNFINISHED_AT_MOST >= numbers.start);
        numbers.clone().for_each(|number| _ = clients[number % 3].begin("task_exec", call(number)));
        std::thread::sleep(Duration::from_millis(random.u64(..300)));
        *inflicted.entry(inflict_on_cluster(&mut random, cluster, clients)).or_default() += 1;
        cluster.until_all_alive();
        // A caller that is not sure of its answer asks again, of any node.
        let mut mcp = cluster.nodes[random.usize(..3)].mcp();
        for number in numbers {
            until("the job is acknowledged", || {
                let job = mcp.call("task_exec", call(number));
                refusals += usize::from(job["id"].is_null());
                job["id"].as_str().map(|id| ids.insert(number, id.to_owned())).is_some()
            });
        }
    }
    until("all have ended", || cluster.nodes[0].json(&["daemon", "status"])["unfinished_jobs"] == 0);
    let mut mcp = cluster.nodes[0].mcp();
    for (number, id) in &ids {
        let (out, err) = (format!("begun {number}\nended {number}\n"), format!("note {number}\n"));
        has(&mcp.ended(id), json!({"status": "completed", "exit_code": number % 3, "stdout": out, "stderr": err}));
    }
    assert_eq!(
        cluster.sshd.sh("sort -n /tmp/markers | cksum"),
        cluster.sshd.sh(&format!("seq 0 {} | cksum", jobs - 1))
    );
    assert_eq!(cluster.postgres.sql("SELECT count(*) FROM convoi.jobs"), jobs.to_string());
    has(&cluster.nodes[1].json(&["audit", "verify"]), json!({"ok": true}));
    let moved = cluster.postgres.sql("SELECT count(*) FROM convoi.jobs WHERE data ->> 'handovers' IS NOT NULL");
    println!("{jobs} jobs ran once each through {inflicted:?}; {moved} changed node; {refusals} calls were refused");
}
