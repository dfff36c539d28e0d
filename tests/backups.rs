//! `convoi backup`, and restoring one.

use crate::support::*;

/// Another machine, with the same config and key.
fn spare(original: &Convoi) -> Convoi {
    let spare = Convoi::new(&original.read("config.toml"));
    spare.sh(&format!("cp {0}/id ..; cp {0}/work/backup .", original.top().display()));
    spare
}

#[test]
fn a_backup_made_while_jobs_run_gives_everything_back_and_its_audit_verifies() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let done = mcp.exec("web", "seq 300000");
    sshd.sh("echo before >/home/tester/conf; chown tester /home/tester/conf");
    mcp.call(
        "snapshot_create",
        json!({"source": {"type": "remote", "alias": "web"}, "tag": "conf", "paths": ["conf"]}),
    );
    mcp.call("server_note_set", json!({"alias": "web", "note": "The shop"}));
    mcp.call("join_room", json!({"room_id": "team", "display_name": "deployer"}));
    convoi.json(&["rooms", "send", "team", "hello"]);
    convoi.json(&["schedules", "set", "nightly", "--every", "1d", "web", "true"]);
    let running = mcp.start("web", "echo ran >>runs; until [ -e /tmp/go ]; do sleep 0.1; done; echo end", json!({}));
    until("it runs", || sshd.holds("test -s /home/tester/runs"));
    let looks = [
        &["call", "snapshot_list"][..],
        &["call", "server_note_list"],
        &["rooms", "read", "team"],
        &["status", text(&done["id"])],
    ];
    let before = looks.map(|words| convoi.json(words));
    mentions(json!(before), &["conf", "The shop", "hello"]);

    let mut backup = convoi.command(&["backup", "backup"]).spawn().unwrap();
    while backup.try_wait().unwrap().is_none() {
        mcp.exec("web", "echo busy");
    }
    assert!(backup.wait().unwrap().success());
    assert_eq!(convoi.sh("stat -c %a backup"), "600");
    convoi.kill();

    let at_rest = spare(convoi);
    mentions(at_rest.json(&["restore", "backup"]), &["paused: nightly"]);
    assert_eq!(looks.map(|words| at_rest.json(words)), before);
    assert_eq!(stdout(&at_rest.cli(&["logs", text(&done["id"])])).lines().count(), 300_000);
    has(&at_rest.json(&["status", &running]), json!({"status": "crashed"}));
    for job in items(&at_rest.json(&["jobs", "--search", "busy", "--status", "completed"])["jobs"]) {
        assert_eq!(stdout(&at_rest.cli(&["logs", text(&job["id"])])), "busy\n");
    }
    fails(&at_rest.json(&["restore", "backup"]), "exists", &["empty"]);

    let resumed = spare(convoi);
    resumed.json(&["restore", "--resume", "backup"]);
    sshd.sh("touch /tmp/go");
    has(&resumed.json(&["wait", &running]), json!({"status": "completed", "stdout": "end\n"}));
    assert_eq!(sshd.sh("cat /home/tester/runs"), "ran");
    has(&resumed.json(&["schedules", "show", "nightly"]), json!({"paused": false}));
    for restored in [at_rest, resumed] {
        mentions(stdout(&restored.cli(&["audit", "verify"])), &["The chain is whole"]);
    }
}

#[test]
fn a_damaged_backup_restores_nothing_and_an_export_says_what_it_leaves_out() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    mcp.exec("web", "head -c 200000 /dev/urandom");
    convoi.json(&["backup", "backup"]);
    fails(&convoi.json(&["backup", "../data/backup"]), "usage", &["inside the data folder"]);
    convoi.write("work/notes", "precious");
    fails(&convoi.json(&["backup", "notes"]), "exists", &["not a backup"]);
    has(&convoi.json(&["backup", "backup"]), json!({"error": null}));
    mentions(convoi.json(&["export", "jobs.jsonl"]), &["leaves out", "convoi backup"]);
    let spare = spare(convoi);
    let whole = std::fs::read(spare.path("work/backup")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&flipped[..], &whole[..whole.len() / 2], &whole[..whole.len() - 4]] {
        spare.write("work/damaged", damaged);
        fails(&spare.json(&["restore", "damaged"]), "bad_archive", &["Nothing was restored"]);
    }
    spare.json(&["restore", "backup"]);
    assert_eq!(items(&spare.json(&["jobs"])["jobs"]).len(), 1);
}
