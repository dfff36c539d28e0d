//! The store: its formats, its retention, its archive, and a disk that fails it.

use crate::support::*;

#[test]
fn a_data_folder_of_format_1_opens_whole() {
    let convoi = Convoi::frozen(1);
    let (mut mcp, expected) = (convoi.mcp(), serde_json::from_str::<Value>(include_str!("formats/1.json")).unwrap());
    items(&expected)
        .iter()
        .for_each(|job| has(&mcp.status(text(job.get("id").unwrap_or(&job["batch_id"]))), job.clone()));
    for status in ["pending", "awaiting_approval", "running", "completed", "failed", "cancelled", "skipped", "crashed"]
    {
        let stored: Value = items(&expected)
            .iter()
            .rev()
            .filter(|job| job["status"] == status)
            .filter_map(|job| job.get("id").cloned())
            .collect();
        assert!(!items(&stored).is_empty());
        assert_eq!(column(&mcp.call("task_queue", json!({"status": status}))["jobs"], "id"), stored);
    }
    has(
        &mcp.call("server_list", json!({}))["servers"],
        json!([{"alias": "recorded", "origin": "record", "groups": ["kept"]}]),
    );
    fails(&mcp.exec_with("recorded", "other", json!({"idempotency_key": "frozen"})), "idempotency_conflict", &[]);
    let batch = &items(&expected).last().unwrap()["batch_id"];
    for (cursor, remaining) in [("0", 1), ("1", 0)] {
        let ending = mcp.call("wait_for_task", json!({"batch_id": batch, "cursor": cursor}));
        has(&ending, json!({"output": "both\n", "remaining_tasks": remaining}));
    }
    convoi.add_config("[servers.web]\nhost = '127.0.0.1'\nport = 1");
    let repeated = json!({"stdin": "déjà vu\n", "env": {"MOT": "été"}, "idempotency_key": "frozen"});
    has(&mcp.exec_with("web", "cat; echo $MOT >&2", repeated), json!({"id": expected[0]["id"]}));
    assert_eq!(convoi.read("data/queue/format"), "3\n");
}

#[test]
fn a_data_folder_of_format_2_opens_whole() {
    assert_holds_all_of_format_2(&Convoi::frozen(2));
}

/// It holds the folder of format 2, and what only format 3 can hold.
#[test]
fn a_data_folder_of_format_3_opens_whole() {
    let convoi = Convoi::frozen(3);
    has(&convoi.json(&["recover"]), json!({"recovered": false}));
    assert_holds_all_of_format_2(&convoi);
    let mut mcp = convoi.mcp();
    for call in items(&serde_json::from_str(include_str!("formats/3.json")).unwrap()) {
        has(&mcp.call(text(&call[0]), call[1].clone()), call[2].clone());
    }
    assert!(convoi.read("export").contains(&r"déjà vu\n".repeat(3000)));
}

fn assert_holds_all_of_format_2(convoi: &Convoi) {
    has(&convoi.json(&["audit", "verify"]), json!({"ok": true}));
    let (mut mcp, calls) = (convoi.mcp(), serde_json::from_str::<Value>(include_str!("formats/2.json")).unwrap());
    items(&calls).iter().for_each(|call| has(&mcp.call(text(&call[0]), call[1].clone()), call[2].clone()));
    let (export, copy) = (convoi.path("export"), Convoi::new(""));
    convoi.cli(&["export", export.to_str().unwrap()]);
    copy.cli(&["restore", export.to_str().unwrap()]);
    for tool in ["server_note_list", "api_list", "project_list", "work_list"] {
        assert_eq!(copy.mcp().call(tool, json!({})), mcp.call(tool, json!({})));
    }
}

#[test]
fn a_newer_or_damaged_store_is_refused_by_name() {
    for (harm, code) in [
        ("echo 99 >format", "store_too_new"),
        ("rm db", "store_damaged"),
        ("rm -f snap*; yes | head -c 500000 >db", "store_damaged"),
        ("echo not what sled wrote >conf", "store_damaged"),
    ] {
        let convoi = Convoi::frozen(1);
        convoi.sh(&format!("cd ../data/queue; {harm}"));
        for _ in 0..2 {
            fails(&convoi.json(&["jobs"]), code, &["data/queue"]);
        }
    }
}

#[test]
fn a_checkpoint_loses_no_job_and_fails_no_call() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    let snapshots = || convoi.sh("ls ../data/queue | grep snap || true");
    let (before, running) = (snapshots(), mcp.start("web", "sleep 99", json!({})));
    let later = json!({"run_at": "2999-01-01T00:00:00Z"});
    let mut ids = Vec::new();
    for number in 0..80 {
        let heavy = json!({"name": number.to_string(), "description": "x".repeat(1_000_000)});
        has(&mcp.call("project_set", heavy), json!({"error": null}));
        ids.push(mcp.start("web", "true", later.clone()));
    }
    assert_ne!(snapshots(), before);
    has(&mcp.call("task_cancel", json!({"id": running})), json!({"status": "cancelled"}));
    convoi.kill();
    ids.iter().for_each(|id| has(&mcp.status(id), json!({"status": "pending"})));
    has(&mcp.status(&running), json!({"status": "cancelled"}));
}

#[test]
fn old_jobs_go_with_their_output_by_size_and_by_age() {
    let Lab { mcp, convoi, .. } = &mut Lab::new("[queue]\nkeep_size = '250 KB'\nkeep = '1d'", "");
    let running = mcp.start("web", "sleep 99", json!({}));
    let ids: Vec<_> =
        (0..4).map(|_| mcp.exec_with("web", "cat", json!({"stdin": "x".repeat(50_000)}))["id"].clone()).collect();
    until("the two oldest have gone", || {
        column(&mcp.call("task_queue", json!({}))["jobs"], "id") == json!([ids[3], ids[2], running])
    });
    assert_eq!(convoi.sh("ls ../data/output | wc -l"), "2");
    convoi.write("config.toml", convoi.read("config.toml").replace("'1d'", "'1s'"));
    until("only the running one is left", || {
        column(&mcp.call("task_queue", json!({}))["jobs"], "id") == json!([running])
    });
    assert_eq!(convoi.sh("ls ../data/output"), "");
}

#[test]
fn an_export_taken_while_jobs_run_restores_whole_and_runs_nothing_twice() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::new("[limits]\njob_output = '64 KiB'", "");
    let ended = [mcp.exec("web", "seq 500000; printf '\\377' >&2; exit 3"), mcp.exec("all", "echo both")];
    let running = mcp.start(
        "web",
        "echo ran >>/tmp/marker; echo begun; until [ -e /tmp/go ]; do sleep 0.05; done; echo done",
        json!({}),
    );
    let pending = mcp.start("web", "true", json!({"run_at": "2999-01-01T00:00:00Z"}));
    mcp.when(&running, |job| job["stdout"] == "begun\n");
    has(&convoi.json(&["export", "all.jsonl"]), json!({"jobs": 5}));
    let archive = convoi.path("work/all.jsonl").display().to_string();

    let elsewhere = Convoi::new("");
    has(&elsewhere.json(&["restore", &archive]), json!({"restored": 5}));
    has(&elsewhere.json(&["restore", &archive]), json!({"restored": 0, "already_present": 5}));
    for job in &ended {
        assert_eq!(elsewhere.mcp().status(text(job.get("id").unwrap_or(&job["batch_id"]))), *job);
    }
    has(&elsewhere.json(&["status", &running]), json!({"status": "crashed", "stdout": "begun\n"}));
    has(&elsewhere.json(&["status", &pending]), json!({"status": "cancelled"}));
    elsewhere.sh(&format!("head -n -1 {archive} >cut; echo nonsense >other"));
    fails(&elsewhere.json(&["restore", "cut"]), "bad_archive", &["incomplete"]);
    fails(&elsewhere.json(&["restore", "other"]), "bad_archive", &["Line 1"]);

    convoi.kill();
    convoi.sh("mv ../data ../lost");
    has(&convoi.json(&["restore", "--resume", &archive]), json!({"restored": 5}));
    sshd.sh("touch /tmp/go");
    has(&mcp.ended(&running), json!({"status": "completed", "stdout": "begun\ndone\n"}));
    assert_eq!(sshd.sh("cat /tmp/marker"), "ran");
}

#[test]
fn a_full_disk_acknowledges_nothing_and_recovers_once_there_is_room() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    convoi.kill();
    convoi.sh("rm -r ../data/queue ../data/output; mkdir disk; ln -s ../work/disk/queue ../work/disk/output ../data");
    let on_small_disk =
        "mount -t tmpfs -o size=32m none disk; mkdir -m 700 disk/queue disk/output; exec \"$0\" daemon run 2>/dev/null";
    let mut daemon = convoi
        .program("unshare")
        .args(["--map-root-user", "--mount", "sh", "-ec", on_small_disk, env!("CARGO_BIN_EXE_convoi")])
        .spawn()
        .unwrap();
    until("it answers", || convoi.pid() == Some(daemon.id().into()));
    let filler = format!("/proc/{}/cwd/disk/filler", daemon.id());
    let gated = |then: &str| {
        format!("echo ran >>/tmp/marker; until [ -e /tmp/go ]; do sleep 0.05; done; {then}; echo ended >>/tmp/ends")
    };
    let talking = mcp.start("web", &gated("seq 100000"), json!({}));
    let steps = [vec![gated("true")], vec!["true".into(); 40]].concat();
    let quiet = mcp.call("task_exec_sequence", json!({"alias": "web", "commands": steps, "wait": 0}));
    until("both run", || sshd.holds("test $(wc -l </tmp/marker) = 2"));
    convoi.sh(&format!("cat /dev/zero >{filler} || true"));
    let refused = mcp.exec("web", "echo refused >>/tmp/marker");
    fails(&refused, "disk_full", &["data"]);
    has(&refused, json!({"id": null}));
    sshd.sh("touch /tmp/go");
    until("both commands end", || sshd.holds("test $(wc -l </tmp/ends) = 2"));
    assert_ne!(mcp.call("task_status", json!({"id": talking, "wait": 2}))["status"], "completed");
    convoi.sh(&format!("rm {filler}"));
    has(&mcp.ended(&talking), json!({"status": "completed", "stdout_bytes": 588_895}));
    has(&mcp.ended(text(&quiet["id"])), json!({"status": "completed"}));
    has(&mcp.exec("web", "cat /tmp/marker"), json!({"stdout": "ran\nran\n"}));
    assert_eq!(items(&mcp.call("task_queue", json!({}))["jobs"]).len(), 3);
    convoi.cli(&["daemon", "stop"]);
    assert!(daemon.wait().unwrap().success());
}
