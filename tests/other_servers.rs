//! SFTP servers that are not OpenSSH's, or that act on a file when it is opened.

use crate::support::*;

/// ProFTPD, as the server `pro`.
fn add_proftpd(lab: &Lab) {
    let port = free_port();
    lab.sshd.sh(&format!(
        "ssh-keygen -q -t ecdsa -m PEM -N '' -f /etc/ssh/pro; ssh-keygen -e -f id.pub >/etc/ssh/pro-users
        cat >/etc/pro.conf <<END
LoadModule mod_sftp.c
DefaultAddress 127.0.0.1
SocketBindTight on
Port {port}
UseIPv6 off
UseReverseDNS off
WtmpLog off
AuthOrder mod_auth_unix.c
RequireValidShell off
AllowOverwrite on
ScoreboardFile off
SFTPEngine on
SFTPHostKey /etc/ssh/pro
SFTPAuthorizedUserKeys file:/etc/ssh/pro-users
END
        proftpd -c /etc/pro.conf"
    ));
    until("ProFTPD listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    lab.add_server("pro", port, "tester", "shell = 'none'");
}

#[test]
fn links_on_proftpd_never_touch_what_they_lead_to() {
    let lab = &mut Lab::default();
    add_proftpd(lab);
    let Lab { mcp, convoi, sshd, .. } = lab;
    mcp.exec("web", "mkdir common; echo precious >common/db.sqlite; echo other >common/other");
    let common = || sshd.sh("cd /home/tester/common; grep -r . | sort");
    let before = common();
    convoi.sh("mkdir app; ln -s ../common/db.sqlite app/db");
    has(&mcp.upload("pro", "app", "app", json!({})), json!({"status": "completed"}));
    assert_eq!(
        (sshd.sh("readlink -f /home/tester/app/db"), common()),
        ("/home/tester/common/db.sqlite".into(), before.clone())
    );
    let place = json!({"type": "remote", "alias": "pro"});
    has(&mcp.call("snapshot_create", json!({"source": place, "paths": ["app"], "tag": "s"})), json!({"error": null}));

    for (change, expected) in [
        ("ln -sf ../common/other app/db", "other"),
        ("rm app/db; echo plain >app/db", "plain"),
        ("mkdir common; ln -sf ../common app/db", "a folder"),
        ("ln -sfn ../common/db.sqlite app/db", "precious"),
    ] {
        convoi.sh(change);
        has(&mcp.upload("pro", "app", "app", json!({"sync": true, "delete": true})), json!({"status": "completed"}));
        let found = sshd.sh("cat /home/tester/app/db 2>/dev/null || echo a folder");
        assert_eq!((found, common()), (expected.into(), before.clone()), "{change}");
    }
    convoi.sh("rm app/db");
    has(&mcp.upload("pro", "app", "app", json!({"sync": true, "delete": true})), json!({"files_deleted": 1}));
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
