//! Reading, writing, listing and comparing files.

use crate::support::*;

#[test]
fn an_edit_changes_no_other_byte_and_keeps_mode_owner_and_links() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    sshd.sh(r"mkdir /srv/a; cd /srv/a; printf '\357\273\277caf\351\r\nport=80 $&\r\nend' >real; chown 1234:99 real; chmod 2640 real; ln -s real link");
    let source = on("web", "/srv/a/link");
    let read = mcp.call("file_read", json!({"source": source, "sudo": true}));
    has(&read, json!({"lossy": true, "size": 24, "hash": sshd.sh("sha256sum </srv/a/real | cut -c-64")}));
    let edit = json!({"source": source, "oldString": "80 $&", "newString": "$1 .*", "expectedHash": read["hash"], "sudo": true});
    has(&mcp.call("file_edit", with(edit.clone(), json!({"dryRun": true}))), json!({"applied": false, "added": 1}));
    let edited = mcp.call("file_edit", edit.clone());
    has(&edited, json!({"applied": true, "added": 1, "removed": 1}));
    mentions(text(&edited["diff"]), &["-port=80 $&\r\n+port=$1 .*\r\n"]);
    assert!(sshd.holds(r"printf '\357\273\277caf\351\r\nport=$1 .*\r\nend' | cmp - /srv/a/real"));
    assert_eq!(
        sshd.sh("cd /srv/a; stat -c '%N %a %u:%g' link real; ls -A | wc -l"),
        "'link' -> 'real' 777 0:0\n'real' 2640 1234:99\n2"
    );
    fails(&mcp.call("file_edit", edit), "hash_mismatch", &[text(&edited["hash"])]);
    for (old, code, part) in [
        ("absent", "oldstring_not_found", "not in"),
        (".*\nend", "oldstring_not_found", "CRLF"),
        ("\r\n", "multiple_matches", "2 times"),
        ("", "bad_argument", "empty"),
    ] {
        fails(
            &mcp.call("file_edit", json!({"source": source, "oldString": old, "newString": "", "sudo": true})),
            code,
            &[part],
        );
    }
    sshd.sh("chmod 777 /srv/a; chmod 666 /srv/a/real");
    has(&mcp.call("file_write", json!({"source": source, "content": "x"})), json!({"atomic": false}));
    assert_eq!(sshd.sh("wc -c </srv/a/real; ls -A /srv/a | wc -l"), "1\n2");
}

#[test]
fn a_write_that_fails_leaves_the_old_file_and_edits_at_once_lose_nothing() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    let source = on("web", "/small/new/f");
    fails(
        &mcp.call("file_write", json!({"source": source, "content": "", "createDirs": false})),
        "not_found",
        &["/small/new"],
    );
    let lines: String = (0..20).map(|n| format!("<{n}>\n")).collect();
    has(
        &mcp.call("file_write", json!({"source": source, "content": lines})),
        json!({"existed": false, "applied": true}),
    );
    fails(
        &mcp.call("file_write", json!({"source": source, "content": "x".repeat(2 << 20)})),
        "disk_full",
        &["/small/new/f"],
    );
    (0..20).for_each(|n| {
        _ = mcp.begin("file_edit", json!({"source": source, "old_string": format!("<{n}>"), "new_string": "done"}))
    });
    (0..20).for_each(|_| has(&mcp.finish(), json!({"applied": true})));
    assert_eq!(sshd.sh("grep -c done /small/new/f; ls -A /small/new"), "20\nf");
    fails(&mcp.call("file_write", json!({"source": on("web", "/small/new"), "content": ""})), "not_a_file", &[]);
    fails(
        &mcp.call("file_write", json!({"source": source, "content": "!", "encoding": "base64"})),
        "bad_argument",
        &["base64"],
    );
}

#[test]
fn a_call_that_the_daemon_died_in_is_not_made_twice() {
    let Lab { mcp, convoi, relay, sshd } = &mut Lab::default();
    let edit = json!({"source": on("far", "f"), "old_string": "a", "new_string": "ab"});
    mcp.exec("far", "printf a >f");
    mcp.call("file_read", json!({"source": on("far", "f")}));
    relay.hold(&[Way::Down]);
    mcp.begin("file_edit", edit);
    until("the call is on record", || convoi.read("data/audit.jsonl").contains("file_edit"));
    convoi.json(&["call", "server_note_set", r#"{"alias": "web"}"#]);
    convoi.kill();
    relay.release();
    fails(&mcp.finish(), "outcome_unknown", &["not repeated"]);
    assert_eq!(sshd.sh("cat /home/tester/f"), "a");
}

#[test]
fn a_part_of_a_huge_file_costs_only_that_part() {
    let Lab { mcp, relay, sshd, .. } = &mut Lab::default();
    sshd.sh("cd /home/tester; seq 3000 >log; truncate -s 10G log; printf '\\none\\ntwo é\\n' >>log; seq 5 >small");
    let mut read = |path, more| mcp.call("file_read", with(json!({"source": on("far", path)}), more));
    has(
        &read("log", json!({"tail": 2})),
        json!({"content": "one\ntwo é\n", "returned_lines": 2, "hash": null, "is_partial": true}),
    );
    let start = (10u64 << 30) + 5;
    has(
        &read("log", json!({"byte_offset": start, "byte_limit": 5})),
        json!({"content": "two ", "next_byte_offset": start + 4, "eof": false}),
    );
    has(&read("log", json!({"byte_offset": start + 4})), json!({"content": "é\n", "eof": true}));
    assert!(relay.carried() < 1 << 20);
    has(&read("log", json!({"offset": 2, "limit": 2})), json!({"content": "2\n3\n", "total_lines": null}));
    has(
        &read("log", json!({"byte_offset": 1 << 20, "byte_limit": 3})),
        json!({"content": "AAAA", "encoding": "base64", "binary_detected": true}),
    );
    fails(&read("log", json!({})), "too_large", &["8"]);
    assert!(relay.carried() < 8 << 20);
    has(&read("small", json!({"offset": 4})), json!({"content": "4\n5\n", "total_lines": 5, "returned_lines": 2}));
    has(&read("small", json!({"tail": 9})), json!({"content": "1\n2\n3\n4\n5\n"}));
    mentions(&read("/proc/meminfo", json!({}))["content"], &["MemTotal"]);
    fails(&read("small", json!({"tail": 1, "offset": 1})), "bad_argument", &["tail"]);
    fails(&read("/dev/zero", json!({})), "not_a_file", &[]);
    fails(&read("/etc/shadow", json!({})), "permission_denied", &["/etc/shadow"]);
}

#[test]
fn a_secret_is_masked_however_it_is_read_and_its_mask_is_never_written() {
    let Lab { mcp, sshd, .. } = &mut Lab::new("[defaults]\nsudo_password = 'hunter2hunter'", "");
    let (source, banner) = (on("web", "conf"), "*".repeat(30));
    mcp.call("file_write", json!({"source": source, "content": format!("{banner}\npass=hunter2hunter\nport=1\n")}));
    let read = mcp.call("file_read", json!({"source": source}));
    has(&read, json!({"content": format!("{banner}\npass=*************\nport=1\n"), "masked": true}));
    has(
        &mcp.call("file_read", json!({"source": source, "byte_offset": 38, "byte_limit": 3, "encoding": "base64"})),
        json!({"content": "Kioq", "masked": true}),
    );
    for path in ["conf", "copy"] {
        fails(
            &mcp.call("file_write", json!({"source": on("web", path), "content": read["content"]})),
            "masked_content",
            &[path],
        );
    }
    let edited = mcp.call("file_edit", json!({"source": source, "old_string": "port=1", "new_string": "port=2"}));
    assert!(edited["masked"] == true && !edited.to_string().contains("hunter2"));
    assert_eq!(sshd.sh("tail -n 2 /home/tester/conf"), "pass=hunter2hunter\nport=2");
}

#[test]
fn rules_and_fences_hold_through_links_and_an_approval_lets_one_write_pass() {
    let Lab { mcp, convoi, sshd, .. } =
        &mut Lab::new("[policy]\ndeny_paths = ['~/vault']\nask_paths = ['~/guarded']", "");
    sshd.sh("cd /home/tester; mkdir vault; echo s >vault/key; ln -s vault door; ln -s guarded near; echo old >guarded; chown -R tester: .");
    convoi.sh("ln -s ../config.toml out");
    for source in [on("web", "door/key"), here("out"), here("../id"), here("~/.ssh/config")] {
        fails(&mcp.call("file_read", json!({"source": source})), "denied", &[]);
        fails(&mcp.call("file_write", json!({"source": source, "content": ""})), "denied", &[]);
    }
    let listed = mcp.call("file_list", json!({"source": on("web", "~"), "recursive": true}));
    assert!(!listed.to_string().contains("vault/key"));
    fails(
        &mcp.call("snapshot_create", json!({"source": {"type": "remote", "alias": "web"}, "paths": ["~"]})),
        "denied",
        &[],
    );
    mcp.begin("file_write", json!({"source": on("web", "near"), "content": "new"}));
    convoi.approve_next();
    has(&mcp.finish(), json!({"applied": true}));
    assert_eq!(sshd.sh("cat /home/tester/guarded"), "new");
}

#[test]
fn a_listing_comes_by_pages_and_says_what_it_could_not_read() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    sshd.sh("mkdir -p /srv/t/a/b /srv/t/closed; cd /srv/t; touch a/b/c a.b 'z%41'; ln -s a link; chmod 700 closed");
    let (mut entries, mut cursor) = (Vec::new(), Value::Null);
    for _ in 0..4 {
        let page = mcp
            .call("file_list", json!({"source": on("web", "/srv/t"), "recursive": true, "limit": 2, "cursor": cursor}));
        entries.extend_from_slice(items(&page["entries"]));
        cursor = page["next_cursor"].clone();
    }
    assert_eq!(
        (column(&json!(entries), "path"), cursor),
        (json!(["a", "a/b", "a/b/c", "a.b", "closed", "link", "z%41"]), Value::Null)
    );
    has(&entries[4], json!({"type": "folder", "mode": "0700", "uid": 0, "error": {"code": "permission_denied"}}));
    has(&entries[5], json!({"type": "link", "target": "a"}));
}

#[test]
fn folders_differ_by_content_links_and_empty_folders_and_never_pass_for_equal_unread() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    convoi.sh("mkdir -p t/sub; cd t; echo same >sub/a; echo one >b; ln -s b link; echo x >x.log; head -c 3000000 /dev/urandom >big");
    sshd.sh("cp -a work/t /srv/t");
    let asked =
        json!({"source1": here("t"), "source2": on("web", "/srv/t"), "includeDiff": true, "ignorePatterns": ["*.log"]});
    has(&mcp.call("diff_folders", asked.clone()), json!({"equal": true, "identical": ["b", "big", "link", "sub/a"]}));
    sshd.sh("cd /srv/t; chmod 700 sub");
    has(
        &mcp.call("diff_folders", asked.clone()),
        json!({"equal": false, "only_in_source1": [], "errors": [{"path": "sub"}]}),
    );
    sshd.sh("cd /srv/t; chmod 755 sub; echo two >b; touch -r sub/a b; ln -sf big link; rm sub/a; mkdir empty; echo y >x.log; printf '\\0x' | dd of=big conv=notrunc");
    let compared = mcp.call("diff_folders", asked);
    has(
        &compared,
        json!({"only_in_source1": ["sub/a"], "only_in_source2": ["empty/"], "modified": [{"path": "b", "added": 1}, {"binary": true}, {"path": "link"}]}),
    );
    mentions(text(&compared["modified"][0]["diff"]), &["-one\n+two\n"]);
    fails(
        &mcp.call("diff_folders", json!({"source1": here("t"), "source2": on("web", "/srv/none")})),
        "not_found",
        &["none"],
    );
}

#[test]
fn a_file_across_a_group_folds_into_versions() {
    let lab = &mut Lab::default();
    lab.add_nodes(5);
    lab.sshd.sh("cd /home; echo odd >node0/f; for n in 1 2 3; do echo usual >node$n/f; done");
    let compared =
        lab.mcp.call("compare_all_sources", json!({"sources": [on("group:nodes", "f")], "includeContent": true}));
    has(
        &compared,
        json!({
            "drift": true,
            "groups": [{"count": 3, "is_reference": true, "content": "usual\n"}, {"sources": ["node0:f"]}],
            "drifts": [{"affected_sources": ["node0:f"], "added": 1, "removed": 1}],
            "errors": [{"source": "node4:f", "error": {"code": "not_found"}}],
            "stats": {"total_sources": 5, "unique_versions": 2},
        }),
    );
    has(&lab.mcp.call("compare_all_sources", json!({"sources": [on("node[12]", "f")]})), json!({"drift": false}));
}

#[test]
fn odd_names_stay_text() {
    let Lab { mcp, .. } = &mut Lab::default();
    for name in ODD_NAMES {
        for source in [on("web", name), here(name)] {
            mcp.call("file_write", json!({"source": source, "content": name.repeat(200_000), "sudo": true}));
        }
        has(
            &mcp.call("diff_files", json!({"source1": on("web", name), "source2": here(name)})),
            json!({"identical": true}),
        );
        let snapshot = json!({"source": {"type": "remote", "alias": "web"}, "paths": [name]});
        has(&mcp.call("snapshot_create", snapshot), json!({"files_count": 1}));
        has(&mcp.call("tail_file", json!({"alias": "web", "filepath": name})), json!({"size": name.len() * 200_000}));
    }
}

#[test]
fn an_edit_splits_no_character_or_secret_and_tells_of_hard_links() {
    let lab = &mut Lab::default();
    lab.add_server("gbk", lab.sshd.port, "tester", "encoding = 'gbk'\nsudo_password = 'hunter2hunter'");
    lab.mcp.exec("web", r"printf '\225\134 \\ hunter2hunter' >f; ln f twin");
    let edit = |old: &str| json!({"source": on("gbk", "f"), "old_string": old, "new_string": "你"});
    fails(&lab.mcp.call("file_edit", edit("r2h")), "oldstring_not_found", &[]);
    mentions(&lab.mcp.call("file_edit", edit("\\"))["warnings"], &["other hard links"]);
    assert!(lab.sshd.holds(r"printf '\225\134 \304\343 hunter2hunter' | cmp - /home/tester/f"));
}

#[test]
fn a_server_whose_disk_hangs_gives_a_timeout() {
    let hanging = "Subsystem sftp (dd bs=1 count=60 2>/dev/null; sleep 99) | /usr/lib/openssh/sftp-server";
    let Lab { mcp, .. } = &mut Lab::new("[ssh]\nkeepalive = '1s'", hanging);
    fails(&mcp.call("file_write", json!({"source": on("web", "f"), "content": "x"})), "timeout", &["SFTP on web"]);
}

#[test]
fn an_approval_holds_for_one_machine_and_the_audit_names_it() {
    let lab = &mut Lab::new("[policy]\nask_paths = ['/tmp/guarded']", "");
    lab.sshd.add_user("other", "/bin/sh");
    let record = |user| json!({"alias": "mine", "host": "127.0.0.1", "port": lab.sshd.port, "user": user, "key_path": lab.convoi.path("id")});
    let (first, second, write) =
        (record("tester"), record("other"), json!({"source": on("mine", "/tmp/guarded"), "content": "x"}));
    let waiting = || lab.convoi.json(&["jobs", "--status", "awaiting_approval"])["jobs"].take();
    for (record, count, account) in [(first, 1, "tester@"), (second, 2, "other@")] {
        let mut agent = lab.convoi.mcp();
        agent.call("server_add", record);
        agent.begin("file_write", write.clone());
        until("it asks", || items(&waiting()).len() == count);
        mentions(&lab.convoi.json(&["status", text(&waiting()[0]["id"])])["approval"]["request"], &[account]);
    }
    mentions(stdout(&lab.convoi.cli(&["audit", "export", "--alias", "mine"])), &["file_write"]);
}
