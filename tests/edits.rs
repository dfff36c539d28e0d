//! An edit changes what was asked, and nothing else.

use crate::support::*;

#[test]
fn text_that_an_edit_would_ignore_is_refused() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    mcp.exec("web", "printf 'port=80\\nhost=a\\n' >conf");
    let mut edit = |more| mcp.call("file_edit", with(json!({"source": on("web", "conf")}), more));
    for (arguments, code) in [
        (json!({"old_string": "port=80", "new_content": "port=8080"}), "bad_argument"),
        (json!({"old_string": "port=80", "new_string": "a", "new_content": "b"}), "bad_argument"),
        (json!({"new_string": "a", "new_content": "b"}), "bad_argument"),
        (json!({"new_content": "b", "replace_all": true}), "bad_argument"),
        (json!({"old_string": "port=80"}), "missing_argument"),
        (json!({"old_string": "port=80", "new_content": ""}), "missing_argument"),
    ] {
        fails(&edit(arguments), code, &["not changed"]);
    }
    assert_eq!(sshd.sh("cat /home/tester/conf"), "port=80\nhost=a");
    has(&edit(json!({"old_string": "port=80\n", "new_string": ""})), json!({"applied": true}));
    assert_eq!(sshd.sh("cat /home/tester/conf"), "host=a");
}

#[test]
fn nobodys_access_changes() {
    let lab = &mut Lab::new("[local]\nroots = ['work']", "");
    lab.add_server("bare", lab.sshd.port, "tester", "shell = 'none'");
    let Lab { mcp, sshd, .. } = lab;
    let remote = "/dev/shm/acl";
    sshd.sh(&format!(
        "mkdir {remote}; for folder in {remote} work; do (cd $folder; echo a | tee listed >plain; chmod 600 listed
        setfacl -m u:nobody:rw listed; setfacl -d -m u:nobody:rwx .); done; chown -R tester: {remote}"
    ));
    let access = || sshd.sh(&format!("getfacl -p {remote}/* work/*"));
    let before = access();
    mcp.call("snapshot_create", json!({"source": {"type": "remote", "alias": "web"}, "paths": [remote], "tag": "s"}));
    for name in ["listed", "plain"] {
        let path = format!("{remote}/{name}");
        for (source, sudo) in [(on("web", &path), false), (on("web", &path), true), (here(name), false)] {
            let edit = json!({"source": source, "old_string": "a", "new_string": "ab", "sudo": sudo});
            has(&mcp.call("file_edit", edit), json!({"applied": true, "warnings": null}));
        }
    }
    assert_eq!(access(), before);
    let restore =
        json!({"snapshot_id": "s", "target": {"type": "remote", "alias": "web"}, "dry_run": false, "force": true});
    has(&mcp.call("snapshot_restore", restore), json!({"stats": {"restored": 2, "errors": 0}}));
    assert_eq!(access(), before);
    let write = |name| json!({"source": on("bare", &format!("{remote}/{name}")), "content": "c\n"});
    has(&mcp.call("file_write", write("listed")), json!({"applied": true, "atomic": false}));
    assert_eq!((access(), sshd.sh(&format!("cd {remote}; ls -A; cat listed"))), (before, "listed\nplain\nc".into()));
    let unseen = mcp.call("file_write", write("plain"));
    has(&unseen, json!({"atomic": true}));
    mentions(&unseen["warnings"], &["Access control lists cannot be read"]);
}

#[test]
fn a_draft_that_a_cut_leaves_is_removed_or_named() {
    let Lab { mcp, sshd, relay, .. } = &mut Lab::default();
    let is_clean = || sshd.sh("cd /home/tester/d; ls -A; cat f") == "f\nold";
    mcp.exec("far", "mkdir d; head -c 6000000 /dev/urandom >d/f");
    mcp.call("snapshot_create", json!({"source": {"type": "remote", "alias": "far"}, "paths": ["d"], "tag": "s"}));
    mcp.exec("far", "echo old >d/f");
    let restore =
        json!({"snapshot_id": "s", "target": {"type": "remote", "alias": "far"}, "dry_run": false, "force": true});
    for (tool, arguments) in [
        ("file_edit", json!({"source": on("far", "d/f"), "new_content": "x".repeat(6_000_000)})),
        ("snapshot_restore", restore),
    ] {
        relay.cut_after(2_000_000, false);
        assert!(mcp.call(tool, arguments.clone()).get("error").is_some());
        assert!(is_clean());
        relay.cut_after(2_000_000, true);
        let failure = mcp.call(tool, arguments);
        mentions(&failure["error"]["message"], &["/home/tester/d/.convoi-"]);
        until("the server has removed the draft", is_clean);
        relay.come_up();
    }
}

#[test]
fn an_edit_does_not_wait_for_a_stalled_one_and_neither_is_lost() {
    let Lab { mcp, convoi, sshd, relay } =
        &mut Lab::distant("[ssh]\nkeepalive = '5m'", "", std::time::Duration::from_millis(200));
    mcp.exec("web", "printf 'a b' >nginx.conf");
    let edit = |alias, old, new| json!({"source": on(alias, "nginx.conf"), "old_string": old, "new_string": new});
    let mut stalled = convoi.mcp();
    stalled.begin("file_edit", edit("far", "a", "A"));
    until("its draft is there", || sshd.holds("ls /home/tester/.convoi-*.new"));
    relay.hold(&[Way::Down]);
    has(&mcp.call("file_edit", edit("web", "b", "B")), json!({"applied": true}));
    relay.release();
    has(&stalled.finish(), json!({"applied": true}));
    assert_eq!(sshd.sh("cat /home/tester/nginx.conf"), "A B");
}

#[test]
fn the_server_removes_the_draft_of_a_daemon_that_is_killed() {
    let Lab { mcp, sshd, relay, convoi } = &mut Lab::default();
    mcp.exec("far", "mkdir d; echo old >d/f");
    // It holds the edit between its draft and its rename.
    sshd.sh("printf '#!/bin/sh\\ntouch /tmp/held; until [ -e /tmp/go ]; do sleep 0.05; done' >/usr/local/bin/cp
        chmod 755 /usr/local/bin/cp");
    mcp.begin("file_write", json!({"source": on("far", "d/f"), "content": "new"}));
    until("the draft is written", || sshd.holds("test -e /tmp/held; ls /home/tester/d/.convoi-*"));
    convoi.kill();
    fails(&mcp.finish(), "outcome_unknown", &[]);
    until("the connections have closed", || relay.open_connections() == 0);
    sshd.sh("touch /tmp/go");
    until("the draft has gone", || sshd.sh("cd /home/tester/d; ls -A; cat f") == "f\nold");
}

#[test]
fn a_file_that_cannot_be_replaced_as_it_is_is_backed_up_and_written_in_place() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    sshd.sh(
        "cd /home/tester; mkdir closed; for name in group theirs linked tagged closed/file; do echo old >$name; done
        chown tester:root group; chown nobody:tester theirs; chmod 664 theirs; ln linked twin
        chown tester: linked tagged closed/file; chmod 4555 linked; setfattr -n user.origin -v here tagged; chmod 444 tagged",
    );
    let identity = |name: &str| sshd.sh(&format!("cd /home/tester; stat -c '%U %G %a %h' {name}; getfattr -d {name}"));
    for (name, reason) in [("group", "owner"), ("theirs", "owner"), ("linked", "hard links"), ("closed/file", "folder")]
    {
        let before = identity(name);
        let edit = json!({"alias": "web", "path": name, "old_string": "old", "new_string": "new"});
        fails(&mcp.call("file_edit", with(edit.clone(), json!({"validate": "grep old %s"}))), "validation_failed", &[]);
        let edited = mcp.call("file_edit", with(edit.clone(), json!({"validate": "grep new %s"})));
        has(&edited, json!({"atomic": false}));
        mentions(&edited["warnings"], &["in place", reason]);
        assert_eq!((sshd.sh(&format!("cat /home/tester/{name}")), identity(name)), ("new".into(), before.clone()));
        has(&mcp.call("file_undo", json!({"backup": edited["backup"]})), json!({"error": null}));
        assert_eq!((sshd.sh(&format!("cat /home/tester/{name}")), identity(name)), ("old".into(), before));
        let job = mcp.call("file_edit", with(edit, json!({"retries": 0})));
        has(&job, json!({"status": "completed", "atomic": false}));
        assert!(job["backup"].is_object());
    }
    let before = identity("tagged");
    has(&mcp.call("file_write", json!({"alias": "web", "path": "tagged", "content": "new"})), json!({"atomic": true}));
    assert_eq!(
        (identity("tagged"), sshd.sh("cd /home/tester; cat twin; find . -name '.convoi-*'")),
        (before, "new".into())
    );

    // The container's /etc/hostname is a file that is mounted there.
    let hosts = json!({"alias": "web", "path": "/etc/hostname", "content": "edited\n", "sudo": true});
    has(&mcp.call("file_write", hosts), json!({"atomic": false}));
    sshd.sh("echo copied >work/name");
    let copy = json!({"force": true, "sudo": true});
    fails(&mcp.upload("web", "name", "/etc/hostname", copy.clone()), "file_error", &["in_place"]);
    has(
        &mcp.upload("web", "name", "/etc/hostname", with(copy, json!({"in_place": true}))),
        json!({"status": "completed"}),
    );
    assert_eq!(sshd.sh("cat /etc/hostname"), "copied");
}

#[test]
fn writing_in_place_on_a_full_disk_puts_the_old_content_back_and_a_file_survives_a_copy_onto_itself() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    mcp.exec("web", "echo old >/small/file");
    let write = json!({"alias": "web", "path": "/small/file", "content": "x".repeat(2 << 20), "in_place": true});
    fails(&mcp.call("file_write", write), "disk_full", &[]);
    let onto_itself = json!({"direction": "server_to_server", "source_alias": "far", "in_place": true, "force": true});
    has(&mcp.upload("web", "/small/file", "/small/file", onto_itself), json!({"status": "completed"}));
    assert_eq!(sshd.sh("cat /small/file"), "old");
}

/// No SELinux runs in a container. Here the server's shell is shown its switch, and `cp` keeps labels by inode.
#[test]
fn an_edit_keeps_an_selinux_label_or_writes_in_place() {
    let lab = &mut Lab::default();
    lab.add_program(
        "cp",
        "case $2 in *,context) ;; *) exec /bin/cp \"$@\" ;; esac
        label=$(cat /tmp/labels/$(stat -c %i \"$3\")); [ $label != forbidden_t ] || exit 1
        echo $label >/tmp/labels/$(stat -c %i \"$4\"); exec /bin/cp $1 ${2%,context} \"$3\" \"$4\"",
    );
    lab.add_program("sh", "[ $# = 0 ] || exec dash \"$@\"\nsed -u s,/sys/fs/selinux/enforce,/tmp/labels, | dash");
    let Lab { mcp, sshd, .. } = lab;
    sshd.sh("install -d -m 777 /tmp/labels");
    for (label, is_atomic) in [("httpd_config_t", true), ("forbidden_t", false)] {
        let label_file = format!("/tmp/labels/$(stat -c %i /home/tester/{label})");
        sshd.sh(&format!("su tester -c 'echo old >~/{label}; echo {label} >{label_file}'"));
        let written = mcp.call("file_write", json!({"alias": "web", "path": label, "content": "new"}));
        has(&written, json!({"applied": true, "atomic": is_atomic}));
        assert_eq!(sshd.sh(&format!("cat {label_file} /home/tester/{label}")), format!("{label}\nnew"));
    }
}
