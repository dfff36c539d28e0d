//! A store that is damaged, or interrupted at any step: it ends whole, or is refused until `convoi recover`.

use std::process::Stdio;

use crate::support::*;

/// Every job, as its id, status and exit code, in the order of the ids.
fn outcomes(listing: &Value) -> Vec<String> {
    let outcome = |job: &Value| format!("{} {} {}", job["id"], job["status"], job["exit_code"]);
    let mut all: Vec<_> = items(&listing["jobs"]).iter().map(outcome).collect();
    all.sort();
    all
}

fn listing(convoi: &Convoi) -> Value {
    convoi.json(&["jobs", "--limit", "1000"])
}

fn save(convoi: &Convoi) {
    convoi.cli(&["daemon", "stop"]);
    convoi.sh("rm -rf ../saved; cp -a ../data ../saved");
}

fn bring_back(convoi: &Convoi) {
    convoi.cli(&["daemon", "stop"]);
    convoi.sh("rm -rf ../data; cp -a ../saved ../data");
}

/// `CONVOI_DAMAGE` gives another number of trials for each of the two rounds.
#[test]
fn no_bit_flip_or_truncation_runs_a_job_again_or_loses_one() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let trials = std::env::var("CONVOI_DAMAGE").map_or(25, |count| count.parse().unwrap());
    let (mut random, mut refusals) = (fastrand::Rng::with_seed(1), 0);
    // In the second round sled has a snapshot, and reads the older jobs only when they are asked for.
    for round in 1..=2 {
        let start = |n| {
            mcp.start(
                "web",
                &format!("echo ran >>/tmp/marker; echo out; exit {}", n % 2),
                json!({"stdin": "x".repeat(9000)}),
            )
        };
        let ids: Vec<_> = (0..30).map(start).collect();
        ids.iter().for_each(|id| _ = mcp.ended(id));
        let expected = outcomes(&listing(convoi));
        save(convoi);
        for trial in 0..trials {
            let files = convoi.sh("cd ../data; ls queue/db queue/conf queue.witness queue/snap.* 2>/dev/null || true");
            let others: Vec<_> = files.lines().collect();
            let name = if trial % 8 == 7 { others[random.usize(..others.len())] } else { "queue/db" };
            let path = convoi.path("data").join(name);
            let mut bytes = std::fs::read(&path).unwrap();
            let at = random.usize(..bytes.len());
            match trial % 5 {
                0 => bytes.truncate(at),
                // The header of a segment, which sled then passes over.
                1 => bytes[(at >> 19 << 19) + at % 20] ^= 1 << random.u8(..8),
                _ => bytes[at] ^= 1 << random.u8(..8),
            }
            std::fs::write(&path, bytes).unwrap();

            let place = format!("round {round}, trial {trial}: {name} at {at}");
            let mut found = listing(convoi);
            if found.get("error").is_some() {
                refusals += 1;
                for refusal in [found, listing(convoi)] {
                    fails(&refusal, "store_damaged", &[]);
                    mentions(&refusal["error"]["hint"], &["convoi recover"]);
                }
                has(&convoi.json(&["recover"]), json!({"recovered": true, "unknown": 0}));
                found = listing(convoi);
                has(&convoi.json(&["audit", "verify"]), json!({"ok": true}));
            }
            assert_eq!(outcomes(&found), expected, "{place}");
            has(&convoi.json(&["status", &ids[29]]), json!({"stdout": "out\n"}));
            convoi.sh("rm -rf ../data/logs");
            bring_back(convoi);
        }
        assert_eq!(sshd.sh("wc -l </tmp/marker"), (30 * round).to_string());
    }
    println!("{refusals} of {} trials were refused and recovered", 2 * trials);
    assert!(refusals > 0);
}

#[test]
fn a_recovery_keeps_what_cannot_have_run_and_sets_the_rest_aside() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let gated =
        |name: &str| format!("echo {name} >>/tmp/marker; until [ -e /tmp/{name} ]; do sleep 0.05; done; echo end");
    let followed = mcp.start("web", &gated("followed"), json!({}));
    let first = mcp.start("web", &gated("first"), json!({}));
    let second = mcp.start("web", &gated("second"), json!({"after": [first]}));
    let later = mcp.start("web", "true", json!({"run_at": "2999-01-01T00:00:00Z"}));
    mcp.call("server_note_set", json!({"alias": "web", "note": "kept"}));
    let nightly =
        json!({"name": "nightly", "every": "1d", "tool": "task_exec", "arguments": {"alias": "web", "cmd": "true"}});
    mcp.call("schedule_set", nightly);
    until("two run", || sshd.holds("test $(wc -l </tmp/marker) = 2"));
    let pid = convoi.pid();
    fails(&convoi.json(&["recover"]), "daemon_running", &[]);
    assert_eq!(convoi.pid(), pid);
    convoi.sh("cp -a ../data/queue earlier");

    sshd.sh("touch /tmp/first");
    let keyed = json!({"idempotency_key": "once"});
    let lost = mcp.exec_with("web", "echo lost >>/tmp/marker; echo said; exit 3", keyed.clone());
    let batch = mcp.exec("all", "echo both");
    mcp.call("server_note_set", json!({"alias": "far", "note": "lost"}));
    until("the second runs", || sshd.holds("grep -q second /tmp/marker"));
    convoi.kill();
    convoi.sh("rm -r ../data/queue; mv earlier ../data/queue");
    fails(&mcp.status(&later), "daemon_unavailable", &["went back"]);

    let counts = json!({"kept": 2, "from_audit": 4, "unknown": 1, "paused_schedules": ["nightly"]});
    has(&convoi.json(&["recover"]), with(counts, json!({"other_calls": {"server_note_set": 1}})));
    has(&mcp.status(&later), json!({"status": "pending"}));
    has(&mcp.status(&first), json!({"status": "completed", "stdout": "end\n"}));
    fails(&mcp.status(&second), "outcome_unknown", &["may have run"]);
    has(
        &mcp.status(text(&lost["id"])),
        json!({"status": "failed", "exit_code": 3, "stdout": "said\n", "cmd": lost["cmd"]}),
    );
    has(&mcp.status(text(&batch["batch_id"])), json!({"status": "completed", "total": 2}));
    fails(&mcp.exec_with("web", text(&lost["cmd"]), keyed), "idempotency_conflict", &[text(&lost["id"])]);
    fails(&mcp.call("task_retry", json!({"id": lost["id"]})), "not_retryable", &["lost"]);
    has(&mcp.call("server_note_get", json!({"alias": "web"})), json!({"note": "kept"}));
    has(&mcp.call("schedule_list", json!({}))["schedules"], json!([{"paused": true}]));
    sshd.sh("touch /tmp/followed /tmp/second");
    has(&mcp.ended(&followed), json!({"status": "completed", "stdout": "end\n"}));
    assert_eq!(sshd.sh("sort /tmp/marker | xargs"), "first followed lost second");
}

#[test]
fn a_retry_that_only_the_audit_remembers_is_not_made_again() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let script = "test -e /tmp/mended && echo ran >>/tmp/marker";
    let step = json!({"name": "only", "tool": "task_exec", "arguments": {"alias": "web", "cmd": script}});
    let ids = [
        mcp.exec("web", script)["id"].take(),
        mcp.exec("all", script)["batch_id"].take(),
        mcp.call("task_workflow", json!({"steps": [step]}))["batch_id"].take(),
    ];
    let mut retry = |id: &Value| mcp.call("task_retry", json!({"id": &text(id)[..8]}));
    let second_tries = ids.each_ref().map(&mut retry).map(|it| it.get("id").unwrap_or(&it["batch_id"]).clone());
    convoi.sh("cp -a ../data/queue earlier");
    sshd.sh("touch /tmp/mended");
    ids.iter().for_each(|id| has(&retry(id), json!({"status": "completed"})));
    convoi.kill();
    convoi.sh("rm -r ../data/queue; mv earlier ../data/queue");
    has(&convoi.json(&["recover"]), json!({"recovered": true, "from_audit": 4}));
    ids.iter().chain(&second_tries).for_each(|id| fails(&retry(id), "not_retryable", &[]));
    assert_eq!(sshd.sh("wc -l </tmp/marker"), "4");
}

#[test]
fn a_store_of_an_earlier_format_is_checked_against_the_audit() {
    let convoi = Convoi::frozen(2);
    let expected = outcomes(&listing(&convoi));
    let convoi = Convoi::frozen(2);
    convoi.sh("truncate -s 4000 ../data/queue/db");
    fails(&listing(&convoi), "store_damaged", &["the audit shows"]);
    has(&convoi.json(&["recover"]), json!({"recovered": true}));
    let completed = |all: Vec<String>| all.into_iter().filter(|it| it.ends_with("\"completed\" 0")).collect::<Vec<_>>();
    assert_eq!(completed(outcomes(&listing(&convoi))), completed(expected));
}

#[test]
fn a_recovery_sets_aside_a_job_whose_stored_input_is_damaged() {
    let convoi = Convoi::new("[servers.web]\nhost = '127.0.0.1'\nport = 1");
    let mut mcp = convoi.mcp();
    let note = "x".repeat(900_000);
    (0..20).for_each(|n| {
        has(&mcp.call("project_set", json!({"name": n.to_string(), "description": note})), json!({"error": null}))
    });
    let id = mcp.start("web", "true", json!({"run_at": "2999-01-01T00:00:00Z", "stdin": note}));
    convoi.kill();
    has(&mcp.status(&id), json!({"status": "pending"}));
    convoi.kill();
    convoi.sh("printf y | dd of=../data/queue/specs/1 seek=500 bs=1 conv=notrunc");
    has(&convoi.json(&["recover"]), json!({"recovered": true, "unknown": 1}));
    assert_eq!(mcp.call("project_get", json!({"name": "19"}))["description"], note);
}

const STEPS: [&str; 10] = [
    "write",
    "pwrite64",
    "fsync",
    "fdatasync",
    "sync_file_range",
    "rename",
    "unlink",
    "mkdir",
    "ftruncate",
    "fallocate",
];

/// Has strace bring about each fault at each call of each system call that writes, in a daemon that starts or, with
/// `action`, in one that has started and then gets that command. `check` then looks at the next daemon.
fn interrupt_each_step(convoi: &Convoi, action: &[&str], check: impl Fn(&str)) {
    save(convoi);
    let mut interruptions = 0;
    for (step, fault) in STEPS.into_iter().flat_map(|step| [(step, "signal=KILL"), (step, "error=ENOSPC")]) {
        // `write` also wakes threads and feeds sockets, which a full disk leaves alone.
        if step == "write" && (fault != "signal=KILL" || !action.is_empty()) {
            continue;
        }
        for count in 1.. {
            let trace = format!("strace -f -o trace -e trace={step} -e inject={step}:{fault}:when={count}");
            let ready = "until \"$0\" daemon status; do kill -0 $!; done";
            let script = match action {
                [] => format!("exec {trace} \"$0\" daemon run"),
                _ => format!("\"$0\" daemon run & {ready}; exec {trace} -p $! 2>attached"),
            };
            convoi.sh("rm -f trace attached");
            let mut traced = convoi.program("sh");
            traced.args(["-ec", &script, env!("CARGO_BIN_EXE_convoi")]).stdout(Stdio::null()).stderr(Stdio::null());
            let mut traced = traced.spawn().unwrap();
            let is_attached = || action.is_empty() || convoi.sh("cat attached 2>&1 || true").contains(" attached");
            until("it has started or died", || {
                traced.try_wait().unwrap().is_some() || (is_attached() && convoi.pid().is_some())
            });
            if !action.is_empty() {
                convoi.cli(action);
            }
            convoi.cli(&["daemon", "stop"]);
            traced.wait().unwrap();
            let trace = convoi.read("work/trace");
            check(&format!("{fault} at {step} {count}"));
            bring_back(convoi);
            if !trace.contains("INJECTED") && !trace.contains("killed by SIGKILL") {
                break;
            }
            interruptions += 1;
        }
    }
    println!("{interruptions} interruptions");
    assert!(interruptions > 15, "{interruptions}");
}

#[test]
fn a_first_start_can_be_interrupted_at_any_step() {
    let convoi = Convoi::new("");
    convoi.sh("mkdir -m 700 ../data");
    interrupt_each_step(&convoi, &[], |place| assert_eq!(listing(&convoi), json!({"jobs": []}), "{place}"));
}

#[test]
fn a_start_and_a_migration_can_be_interrupted_at_any_step() {
    let convoi = Convoi::frozen(1);
    let expected = outcomes(&listing(&Convoi::frozen(1)));
    interrupt_each_step(&convoi, &[], |place| assert_eq!(outcomes(&listing(&convoi)), expected, "{place}"));
}

#[test]
fn a_purge_and_its_compaction_can_be_interrupted_at_any_step() {
    let convoi = Convoi::new("[servers.web]\nhost = '127.0.0.1'\nport = 1");
    let mut mcp = convoi.mcp();
    let kept = mcp.start("web", "true", json!({"run_at": "2999-01-01T00:00:00Z", "stdin": "x".repeat(50_000)}));
    let step = |n: usize| json!({"name": n.to_string(), "tool": "task_exec", "arguments": {"alias": "web", "cmd": "true", "stdin": "x".repeat(16_000)}});
    let steps: Value = (0..150).map(step).collect();
    let batch = mcp.call("task_workflow", json!({"steps": steps, "run_at": "2999-01-01T00:00:00Z", "wait": 0}));
    mcp.call("task_cancel", json!({"id": batch["batch_id"]}));
    let purge = ["call", "task_purge", r#"{"status": "all_terminal", "dry_run": false}"#];
    interrupt_each_step(&convoi, &purge, |place| {
        has(&convoi.json(&purge), json!({"error": null}));
        assert_eq!(column(&listing(&convoi)["jobs"], "id"), json!([kept]), "{place}");
        assert!(convoi.sh("du -k ../data/queue/db | cut -f1").parse::<u64>().unwrap() < 2200, "{place}");
        convoi.cli(&["daemon", "stop"]);
        has(&convoi.json(&["recover"]), json!({"recovered": false}));
    });
}

#[test]
fn a_kill_at_any_step_of_an_ending_leaves_one_record_of_it() {
    let convoi = Convoi::new("[servers.web]\nhost = '127.0.0.1'\nport = 1");
    let id = convoi.mcp().start("web", "true", json!({"run_at": "2999-01-01T00:00:00Z"}));
    save(&convoi);
    for step in ["write", "pwrite64", "fdatasync"] {
        for count in 1..=4 {
            let inject = format!("inject={step}:signal=KILL:when={count}");
            let mut traced = convoi.program("strace");
            traced.args(["-f", "-o", "trace", "-e", &inject, "-P"]).arg(convoi.path("data/audit.jsonl"));
            traced.arg("-P").arg(convoi.path("data/queue/db")).args([env!("CARGO_BIN_EXE_convoi"), "daemon", "run"]);
            let mut traced = traced.spawn().unwrap();
            until("it has started or died", || traced.try_wait().unwrap().is_some() || convoi.pid().is_some());
            has(&convoi.json(&["cancel", &id]), json!({"status": "cancelled"}));
            has(&convoi.json(&["audit", "verify"]), json!({"ok": true}));
            assert_eq!(convoi.read("data/audit.jsonl").matches(r#""event":"ended""#).count(), 1, "{inject}");
            bring_back(&convoi);
            traced.wait().unwrap();
        }
    }
}
