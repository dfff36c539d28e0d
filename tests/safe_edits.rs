//! `validate`, `mode`, `file_undo`, and edits as jobs.

use crate::support::*;

const CHECK: &str = "! grep broken %s >&2";

#[test]
fn a_draft_that_is_refused_never_goes_live_and_a_backup_comes_back() {
    let lab = &mut Lab::with_nodes("[policy]\ndeny = ['wipe-demo']\n[local]\nroots = ['work']", 1);
    let Lab { mcp, sshd, .. } = lab;
    let file = |more| with(json!({"alias": "web", "path": "a b/app.conf"}), more);
    has(
        &mcp.call("file_write", file(json!({"content": "good\n", "mode": "0640", "validate": CHECK}))),
        json!({"atomic": true}),
    );
    let refused =
        mcp.call("file_edit", file(json!({"old_string": "good", "new_string": "broken line", "validate": CHECK})));
    fails(&refused, "validation_failed", &["app.conf", "broken line"]);
    let state = "cd '/home/tester/a b'; ls -A; cat app.conf; stat -c %a app.conf";
    assert_eq!(sshd.sh(state), "app.conf\ngood\n640");
    let edited = mcp.call("file_write", file(json!({"content": "good\n", "mode": "600", "backup": true})));
    assert_eq!(sshd.sh(state), "app.conf\ngood\n600");
    mcp.call("file_write", file(json!({"content": "worse\n"})));
    has(&mcp.call("file_undo", json!({"backup": edited["backup"]["snapshot_id"]})), json!({"stats": {"restored": 1}}));
    has(&mcp.call("file_undo", json!({"backup": edited["backup"]})), json!({"stats": {"skipped": 1}}));
    assert_eq!(sshd.sh(state), "app.conf\ngood\n640");
    has(&mcp.call("file_read", file(json!({}))), json!({"content": "good\n"}));
    for (more, code) in [
        (json!({"validate": "wipe-demo %s"}), "denied"),
        (json!({"validate": "nginx -t"}), "bad_argument"),
        (json!({"validate": "sh -c 'cat %s'"}), "bad_argument"),
        (json!({"mode": "rw-"}), "bad_argument"),
        (json!({"source": on("web", "other")}), "bad_argument"),
    ] {
        fails(&mcp.call("file_write", file(with(json!({"content": "x"}), more))), code, &[]);
    }
    fails(
        &mcp.call("file_write", json!({"source": here("a"), "content": "", "validate": CHECK})),
        "bad_argument",
        &["validate"],
    );
    assert_eq!(sshd.sh(state), "app.conf\ngood\n640");
}

#[test]
fn an_edit_of_many_servers_is_a_batch_with_a_backup_for_each() {
    let Lab { mcp, sshd, .. } = &mut Lab::with_nodes("", 3);
    sshd.sh("for n in 0 1 2; do echo port=$((n / 2 + 1)) >/home/node$n/conf; chown node$n: /home/node$n/conf; done");
    let edit =
        json!({"alias": "group:nodes", "path": "conf", "old_string": "port=1", "new_string": "port=9", "backup": true});
    let plan = mcp.call("file_edit", with(edit.clone(), json!({"dry_run": true})));
    has(&plan, json!({"plans": [{"would_write": true}, {}, {"error": {"code": "oldstring_not_found"}}]}));
    let batch = mcp.call("file_edit", edit);
    let groups =
        json!([{"aliases": ["node2"], "error": {"code": "oldstring_not_found"}}, {"aliases": ["node0", "node1"]}]);
    has(&batch, json!({"status": "failed", "groups": groups}));
    mentions(text(&batch["groups"][1]["diff"]), &["-port=1\n+port=9"]);
    mcp.call("file_undo", json!({"backup": batch["tasks"][1]["backup"]}));
    assert_eq!(sshd.sh("cat /home/node?/conf | xargs"), "port=1 port=9 port=2");
}

#[test]
fn an_edit_that_is_a_job_is_made_once_wherever_the_daemon_dies() {
    let lab = &mut Lab::with_nodes("", 1);
    let stall = "echo validating >>/tmp/log; until [ -e /tmp/go ]; do sleep 0.1; done; test -s %s";
    let edit =
        json!({"alias": "web", "path": "list", "old_string": "a", "new_string": "a,b", "validate": stall, "wait": 0});
    // What the next daemon finds: the old content, the new, or somebody else's.
    for (found, status, content) in [("a", "completed", "a,b"), ("a,b", "completed", "a,b"), ("c", "crashed", "c")] {
        lab.sshd.sh("rm -f /tmp/go; : >/tmp/log; su tester -c 'printf a >~/list'");
        let id = lab.mcp.call("file_edit", edit.clone())["id"].take();
        until("the draft is whole", || lab.sshd.holds("test -s /tmp/log"));
        lab.convoi.kill();
        lab.sshd.sh(&format!("printf {found} >/home/tester/list; touch /tmp/go"));
        has(&lab.mcp.ended(text(&id)), json!({"type": "edit", "status": status}));
        assert_eq!(lab.sshd.sh("cat /home/tester/list"), content);
    }
}
