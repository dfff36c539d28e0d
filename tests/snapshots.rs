//! Snapshots.

use crate::support::*;

fn web() -> Value {
    json!({"type": "remote", "alias": "web"})
}

#[test]
fn a_restore_shows_its_plan_brings_everything_back_and_can_be_undone() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    sshd.sh(r#"mkdir -p /srv/app/empty /srv/app/ro; cd /srv/app; echo v1 >conf; echo v1 >"$(printf 'ro/twin\377')"; ln -s conf link
        head -c 3000000 /dev/urandom >big; chown 1234:99 conf empty; chmod 4750 conf; chmod 555 ro; mkfifo pipe"#);
    let describe = || {
        sshd.sh("cd /srv/app; { find . ! -type p -printf '%p %y %m %U:%G %l\\n'; find . -type f -exec sha256sum {} +; } | sort | cat -v")
    };
    let (before, create) = (describe(), json!({"source": web(), "paths": ["/srv/app"], "tag": "good", "sudo": true}));
    fails(&mcp.call("snapshot_create", with(create.clone(), json!({"sudo": false}))), "permission_denied", &["conf"]);
    let taken = mcp.call("snapshot_create", create.clone());
    has(&taken, json!({"files_count": 3, "new_objects": 2, "deduped_objects": 1, "total_bytes": 3_000_006}));
    mentions(&taken["warnings"], &["pipe"]);
    sshd.sh("cd /srv/app; echo v2 >conf; rm -r ro empty; ln -sf big link");
    let (after, restore) = (describe(), json!({"snapshotId": "good", "target": web(), "sudo": true}));
    has(
        &mcp.call("snapshot_restore", restore.clone()),
        json!({"dry_run": true, "stats": {"restored": 5, "skipped": 2, "errors": 0}}),
    );
    fails(&mcp.call("snapshot_restore", with(restore.clone(), json!({"dryRun": false}))), "confirmation_required", &[]);
    assert_eq!(describe(), after);
    let restore = with(restore, json!({"dryRun": false, "force": true}));
    let restored = mcp.call("snapshot_restore", restore.clone());
    assert_eq!(describe(), before, "{restored}");
    mcp.call(
        "snapshot_restore",
        with(restore, json!({"snapshotId": restored["backup"]["snapshot_id"], "paths": ["/srv/app/conf"]})),
    );
    assert_eq!(sshd.sh("cat /srv/app/conf; readlink /srv/app/link"), "v2\nconf");
    let again = mcp.call("snapshot_create", create);
    has(&again, json!({"new_objects": 0}));
    fails(&mcp.call("snapshot_delete", json!({"snapshotId": "good"})), "ambiguous_id", &[text(&again["snapshot_id"])]);
    let compared = mcp.call(
        "snapshot_diff",
        json!({"snapshot1": taken["snapshot_id"], "snapshot2": again["snapshot_id"], "includeDiff": true}),
    );
    has(&compared, json!({"added": [], "removed": [], "modified": [{"path": "/srv/app/conf"}]}));
    mentions(text(&compared["modified"][0]["diff"]), &["-v1\n+v2\n"]);
    has(&mcp.call("snapshot_delete", json!({"snapshotId": again["snapshot_id"]})), json!({"freed_objects": 0}));
    has(
        &mcp.call("snapshot_delete", json!({"snapshotId": "good"})),
        json!({"freed_objects": 1, "freed_bytes": 3_000_000}),
    );
}

#[test]
fn a_restore_writes_through_no_link_and_no_damaged_content() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    mcp.exec("web", "mkdir -p app/sub elsewhere; echo inner >app/sub/f; echo outer >app/g; echo fine >app/h");
    mcp.call("snapshot_create", json!({"source": web(), "paths": ["app"], "tag": "t"}));
    mcp.exec("web", "rm -r app/sub app/h; ln -s ../elsewhere app/sub; echo changed >app/g");
    convoi.sh("echo rot >$(grep -rl outer ../data/snapshots/objects)");
    let restored =
        mcp.call("snapshot_restore", json!({"snapshot_id": "t", "target": web(), "dry_run": false, "force": true}));
    fails(&restored, "partial", &["3 paths"]);
    assert!(mcp.is_error);
    assert_eq!(
        column(&column(&restored["errors"], "error"), "code"),
        json!(["snapshot_damaged", "not_a_folder", "not_a_folder"])
    );
    assert_eq!(sshd.sh("cd /home/tester; ls -A elsewhere; cat app/g app/h"), "changed\nfine");
}

#[test]
fn a_crash_leaves_no_snapshot_that_lacks_content() {
    let Lab { mcp, convoi, relay, sshd } = &mut Lab::default();
    sshd.sh("mkdir /srv/many; cd /srv/many; head -c 20000000 /dev/urandom | split -b 50000; chown -R tester: .; chown tester /srv; cp -a /srv/many /srv/copy");
    let far = json!({"type": "remote", "alias": "far"});
    relay.cut_after(8 << 20, true);
    fails(&mcp.call("snapshot_create", json!({"source": far, "paths": ["/srv/many"]})), "unreachable", &[]);
    has(&mcp.call("snapshot_list", json!({})), json!({"count": 0}));
    relay.come_up();
    let carried = relay.carried();
    mcp.begin("snapshot_create", json!({"source": far, "paths": ["/srv/many"], "tag": "t"}));
    until("some has been taken", || relay.carried() > carried + (10 << 20));
    convoi.kill();
    has(&mcp.finish(), json!({"files_count": 400}));
    sshd.sh("rm -r /srv/many");
    has(
        &mcp.call("snapshot_restore", json!({"snapshot_id": "t", "target": far, "dry_run": false, "force": true})),
        json!({"error": null}),
    );
    assert!(sshd.holds("diff -r /srv/many /srv/copy"));
    mcp.call("snapshot_delete", json!({"snapshot_id": "t"}));
    assert_eq!(convoi.sh("find ../data/snapshots -type f"), "");
}

#[test]
fn a_snapshot_shows_an_agent_nothing_that_its_source_would_not() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    mcp.exec("web", "echo s >secret");
    for (tag, source, path) in [("ours", json!({"type": "local"}), "../id"), ("theirs", web(), "secret")] {
        convoi.json(&["call", "snapshot_create", &json!({"source": source, "paths": [path], "tag": tag}).to_string()]);
    }
    convoi.add_config("[policy]\ndeny_paths = ['~/secret']");
    for tag in ["ours", "theirs"] {
        fails(&mcp.call("snapshot_diff", json!({"snapshot1": tag, "snapshot2": tag})), "denied", &[]);
        fails(&mcp.call("snapshot_restore", json!({"snapshot_id": tag, "target": web()})), "denied", &[]);
    }
}

#[test]
fn a_link_that_is_named_comes_back_and_damaged_content_is_taken_again() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    sshd.sh("cd /srv; mkdir one two; echo first >one/f; ln -s one current; chown -h 1234:99 current");
    let create = json!({"source": web(), "paths": ["/srv/current"], "sudo": true});
    mcp.call("snapshot_create", create.clone());
    convoi.sh("echo rot >$(grep -rl first ../data/snapshots/objects)");
    let taken = mcp.call("snapshot_create", create);
    sshd.sh("cd /srv; rm one/f; ln -sfn two current");
    let restore =
        json!({"snapshot_id": taken["snapshot_id"], "target": web(), "dry_run": false, "force": true, "sudo": true});
    has(&mcp.call("snapshot_restore", restore), json!({"error": null}));
    assert_eq!(sshd.sh("cat /srv/current/f; stat -c %u:%g /srv/current"), "first\n1234:99");
}
