//! SFTP servers that are not OpenSSH's, or that act on a file when it is opened.

use std::time::Duration;

use crate::support::*;

#[test]
fn links_on_proftpd_never_touch_what_they_lead_to() {
    let lab = &mut Lab::default();
    lab.add_proftpd();
    let Lab { mcp, convoi, sshd, .. } = lab;
    mcp.exec("web", "mkdir common; echo precious >common/db.sqlite; echo other >common/other");
    let common = || sshd.sh("cd /home/tester/common; grep -r . | sort");
    let before = common();
    convoi.sh("mkdir app; ln -s ../common/db.sqlite app/db");
    has(&mcp.upload("other", "app", "app", json!({})), json!({"status": "completed"}));
    assert_eq!(
        (sshd.sh("readlink -f /home/tester/app/db"), common()),
        ("/home/tester/common/db.sqlite".into(), before.clone())
    );
    let place = json!({"type": "remote", "alias": "other"});
    has(&mcp.call("snapshot_create", json!({"source": place, "paths": ["app"], "tag": "s"})), json!({"error": null}));

    for (change, expected) in [
        ("ln -sf ../common/other app/db", "other"),
        ("rm app/db; echo plain >app/db", "plain"),
        ("mkdir common; ln -sf ../common app/db", "a folder"),
        ("ln -sfn ../common/db.sqlite app/db", "precious"),
    ] {
        convoi.sh(change);
        has(&mcp.upload("other", "app", "app", json!({"sync": true, "delete": true})), json!({"status": "completed"}));
        let found = sshd.sh("cat /home/tester/app/db 2>/dev/null || echo a folder");
        assert_eq!((found, common()), (expected.into(), before.clone()), "{change}");
    }
    convoi.sh("rm app/db");
    has(&mcp.upload("other", "app", "app", json!({"sync": true, "delete": true})), json!({"files_deleted": 1}));
    let restore = json!({"snapshot_id": "s", "target": place, "dry_run": false, "force": true});
    has(&mcp.call("snapshot_restore", restore), json!({"error": null}));
    assert_eq!((sshd.sh("ls -A /home/tester/app; cat /home/tester/app/db"), common()), ("db\nprecious".into(), before));
}

#[test]
fn a_file_that_its_server_hands_out_once_arrives() {
    for disguise in ["", "plain"] {
        let lab = &mut Lab::new("", &format!("Subsystem sftp /usr/local/bin/mailbox {disguise}"));
        let Lab { mcp, convoi, sshd, .. } = lab;
        convoi.write("mailbox", include_str!("container/mailbox.sh"));
        sshd.sh("install mailbox /usr/local/bin; install -d -o tester /srv/box; install -m 666 /dev/null /tmp/opened");
        for (size, more) in
            [(600_000, json!({})), (600_000, json!({"verify": true})), (100, json!({"verify": true})), (0, json!({}))]
        {
            let hash = sshd.sh(&format!("head -c {size} /dev/urandom | tee /srv/box/mail | sha256sum; : >/tmp/opened"));
            has(
                &mcp.download("web", "/srv/box/mail", "mail", more),
                json!({"status": "completed", "bytes_copied": size}),
            );
            assert_eq!(convoi.sh("sha256sum <mail; rm mail"), hash);
            assert_eq!(sshd.sh("ls /srv/box; wc -l </tmp/opened"), "1");
        }
        sshd.sh("echo letter >/srv/box/mail");
        has(&mcp.call("file_read", json!({"source": on("web", "/srv/box/mail")})), json!({"content": "letter\n"}));
    }
}

#[test]
fn an_upload_starts_again_on_rclone_which_cannot_resume() {
    let lab = &mut Lab::default();
    lab.convoi.sh("mkdir served; head -c 16M /dev/urandom >large");
    let server = lab.add_rclone();
    let relay = Relay::start(server.port, Duration::from_millis(10));
    lab.add_server("cut", relay.port, "tester", "shell = 'none'");
    relay.cut_after(10 << 20, false);
    let id = lab.mcp.upload("cut", "large", "/large", json!({}))["id"].clone();
    has(&lab.mcp.ended(text(&id)), json!({"status": "completed"}));
    assert_eq!(lab.convoi.sh("cmp large served/large; ls -A served"), "large");
}

#[test]
fn without_sftp_an_upload_resumes_and_failures_keep_their_causes() {
    let lab = &mut Lab::default();
    let relay = Relay::start(lab.sshd.listen("Subsystem other /bin/true"), Duration::ZERO);
    lab.add_server("bare", relay.port, "tester", "");
    let Lab { mcp, convoi, sshd, .. } = lab;
    convoi.sh("head -c 16M /dev/urandom >large");
    relay.cut_after(12 << 20, false);
    let id = mcp.upload("bare", "large", "large", json!({}))["id"].clone();
    let job = mcp.ended(text(&id));
    has(&job, json!({"status": "completed", "verified": "sha256"}));
    assert!(job["bytes_resumed"].as_u64() > Some(0) && sshd.holds("cmp work/large /home/tester/large"));
    fails(&mcp.upload("bare", "large", "/small/file", json!({})), "disk_full", &["/small/file"]);
    fails(&mcp.upload("bare", "large", "/etc/file", json!({})), "permission_denied", &["/etc/file"]);
    fails(&mcp.download("bare", "/etc/shadow", "x", json!({})), "permission_denied", &["/etc/shadow"]);
    fails(&mcp.download("bare", "/root", "x", json!({})), "permission_denied", &["/root"]);
    has(&mcp.download("bare", "/etc/shadow", "x", json!({"sudo": true})), json!({"status": "completed"}));
    assert_eq!(sshd.sh("ls -A /small"), "");
}

#[test]
fn a_gateway_takes_files_in_place_and_the_error_says_so() {
    let lab = &mut Lab::default();
    let served =
        lab.convoi.sh("mkdir served tree; for n in $(seq 20); do seq $((n * 3000)) >tree/$n; done; cd served; pwd");
    let _server = lab.add_asyncssh("gateway");
    let Lab { mcp, convoi, .. } = lab;
    fails(&mcp.upload("other", "tree/1", &format!("{served}/1"), json!({})), "file_error", &["in_place"]);
    let write = json!({"alias": "other", "path": format!("{served}/1"), "content": "new"});
    fails(&mcp.call("file_write", write.clone()), "file_error", &["in_place"]);
    assert_eq!(convoi.sh("ls -A served"), "");
    let job = mcp.upload("other", "tree", &served, json!({"in_place": true}));
    has(&job, json!({"status": "completed", "files_copied": 20}));
    mentions(&job["warnings"], &["Modes"]);
    has(&mcp.download("other", &served, "back", json!({})), json!({"status": "completed"}));
    convoi.sh("diff -r tree served; diff -r tree back");
    has(&mcp.call("file_write", write), json!({"applied": true, "atomic": false}));
    assert_eq!(convoi.sh("cat served/1; ls -A served | wc -l"), "new20");
}

#[test]
fn a_drop_box_gets_each_file_once_and_under_its_own_name() {
    let lab = &mut Lab::default();
    let served =
        lab.convoi.sh("mkdir served taken tree; echo a >tree/a; head -c 3M /dev/urandom >tree/b; cd served; pwd");
    let server = lab.add_asyncssh("drop_box");
    let relay = Relay::start(server.port, Duration::ZERO);
    lab.add_server("box", relay.port, "tester", "shell = 'none'\nin_place = true");
    let Lab { mcp, convoi, .. } = lab;
    fails(
        &mcp.upload("other", "tree/a", &format!("{served}/a"), json!({})),
        "not_found",
        &["in_place", "may have collected", ".part"],
    );
    convoi.sh("rm taken.log taken/.convoi*");
    relay.cut_after(1 << 20, false);
    let id = mcp.upload("box", "tree", &served, json!({}))["id"].clone();
    let job = mcp.ended(text(&id));
    has(&job, json!({"status": "completed", "files_copied": 2}));
    mentions(&job["warnings"], &["again from its start"]);
    let write = json!({"alias": "box", "path": format!("{served}/c"), "content": "c"});
    has(&mcp.call("file_write", write), json!({"applied": true, "atomic": false}));
    assert_eq!(
        convoi.sh("cmp tree/b taken/b; grep -v b taken.log | xargs; ls -A served taken | xargs"),
        "a c\nserved: taken: a b c"
    );
}

#[test]
fn a_device_is_typed_to_through_its_pager_and_its_complaints_fail_the_job() {
    let lab = &mut Lab::new("[queue]\nkill_after = '5s'", "");
    let server = lab.add_asyncssh("device");
    lab.add_server("switch", server.port, "tester", r"prompt = '^sw1(\(\w+\))?#$'");
    lab.add_server("mistaken", server.port, "tester", "prompt = '>$'\nconnect_timeout = '3s'");
    let Lab { mcp, convoi, .. } = lab;
    mentions(&mcp.exec("other", "show run")["error"]["hint"], &["prompt"]);
    fails(&mcp.exec("mistaken", "show run"), "no_shell", &["sw1#", "nothing was typed"]);
    let shown = mcp.exec("switch", "show run");
    let expected: String = (0..25).map(|number| format!("interface {number}\n")).collect();
    has(&shown, json!({"status": "completed", "stdout": expected, "exit_code": null, "durable": false}));
    mentions(&shown["warnings"], &["no exit status"]);
    fails(&mcp.exec("switch", "configure\nvlan 1\nvlam 2\nvlan 3"), "exit_status", &["% Invalid input"]);
    fails(&mcp.exec("switch", "reloax\u{8}d"), "bad_argument", &["control character"]);
    fails(&mcp.exec_with("switch", "ping\nvlan 4", json!({"timeout": 1})), "timeout", &[]);
    has(&mcp.exec("switch", "exit"), json!({"status": "crashed"}));
    assert_eq!(
        convoi.sh("grep -v '#exit' typed.log | paste -sd,"),
        "sw1#show run,sw1#configure,sw1(config)#vlan 1,sw1(config)#vlam 2,sw1#ping"
    );
}

#[test]
fn the_key_exchange_is_the_one_that_the_newest_ssh_takes() {
    let lab = &mut Lab::default();
    let port = lab.add_openssh_10();
    has(&lab.mcp.exec("other", "echo hi"), json!({"stdout": "hi\n", "durable": true}));
    lab.convoi.sh(&format!("$CONVOI_TEST_SERVERS/bin/ssh -F none -i ../id -p {port} -o UserKnownHostsFile=../home/.ssh/known_hosts tester@127.0.0.1 true"));
    let exchanges = lab.sshd.sh("grep -o 'kex: algorithm: [^ ]*' /var/log/sshd-10 | uniq -c | xargs");
    assert_eq!(exchanges, "2 kex: algorithm: mlkem768x25519-sha256");
}

#[test]
fn what_a_server_says_as_it_closes_after_the_login_is_in_the_error() {
    let lab = &mut Lab::default();
    let server = lab.add_asyncssh("closing");
    lab.add_server("with_shell", server.port, "tester", "");
    for alias in ["other", "with_shell"] {
        fails(&lab.mcp.exec(alias, "true"), "unreachable", &["Closed for maintenance"]);
        fails(&lab.mcp.download(alias, "file", "file", json!({})), "unreachable", &["Closed for maintenance"]);
    }
}

#[test]
fn old_algorithms_work_exactly_where_they_do_for_ssh() {
    let lab = &mut Lab::default();
    let here =
        lab.convoi.sh("ssh-keygen -q -t rsa -b 2048 -N '' -f ../rsa; cat ../rsa.pub >>../id.pub; echo hi >file; pwd");
    let server = lab.add_asyncssh("old");
    let config = format!(
        "Host asked\nPubkeyAcceptedAlgorithms +ssh-rsa\nKexAlgorithms +diffie-hellman-group14-sha1\nCiphers +aes128-cbc
        Host asked unasked\nHostName 127.0.0.1\nPort {}\nUser tester
        IdentityFile {here}/../rsa\nUserKnownHostsFile {here}/../known\nStrictHostKeyChecking accept-new",
        server.port
    );
    lab.convoi.write("home/.ssh/config", config);
    for (alias, works) in [("asked", true), ("unasked", false)] {
        let by_sftp = lab
            .convoi
            .sh(&format!("echo ls | sftp -qb - -F ../home/.ssh/config {alias} >/dev/null && echo yes || echo no"));
        let read = lab.mcp.call("file_read", json!({"alias": alias, "path": format!("{here}/file")}));
        assert_eq!([by_sftp == "yes", read["content"] == "hi\n"], [works; 2], "{read}");
    }
}
