//! SFTP servers that are not OpenSSH's, or that act on a file when it is opened.

use std::process::{Child, Command, Stdio};

use crate::support::*;

/// A server that runs on this machine, and serves a folder of the test.
struct Program(Child);

impl Program {
    fn serve(lab: &Lab, alias: &str, port: u16, command: &mut Command) -> Self {
        let program = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        until("it listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        lab.add_server(alias, port, "tester", "shell = 'none'");
        program
    }

    /// It is built on Go's pkg/sftp, which answers requests out of order, and it needs writes in order.
    fn rclone(lab: &Lab, port: u16) -> Self {
        let mut rclone = lab.convoi.program("rclone");
        rclone.args(["serve", "sftp", "served", "--authorized-keys", "../id.pub", "--dir-cache-time", "0"]);
        Self::serve(lab, "other", port, rclone.args(["--addr", &format!("127.0.0.1:{port}")]))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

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

/// What must work on any server. `remote` is a folder on it, and `on_disk` is where that folder is in the container.
fn copies_files(lab: &mut Lab, alias: &str, remote: &str, on_disk: &str) {
    let Lab { mcp, convoi, sshd, .. } = lab;
    convoi.sh("mkdir -p tree/sub tree/empty; cd tree; touch nothing; head -c 20M /dev/urandom >large
        for n in $(seq 40); do seq $((n * 50)) >sub/$n; done");
    let tree = format!("{remote}/tree");
    let mut copy = |more: Value, copied: usize| {
        let job = mcp.upload(alias, "tree", &tree, more);
        has(&mcp.ended(text(&job["id"])), json!({"status": "completed", "files_copied": copied}));
        sshd.sh(&format!("diff -r work/tree {on_disk}/tree"));
    };
    copy(json!({}), 42);
    convoi.sh("echo changed >tree/sub/1; rm tree/sub/2 tree/large");
    copy(json!({"force": true, "delete": true, "verify": true}), 40);
    sshd.sh(&format!("head -c 5M /dev/urandom >{on_disk}/tree/large"));
    let job = mcp.download(alias, &tree, "back", json!({}));
    has(&mcp.ended(text(&job["id"])), json!({"status": "completed"}));
    sshd.sh(&format!("diff -r work/back {on_disk}/tree"));
    let note = on(alias, &format!("{tree}/sub/1"));
    let edit = json!({"source": note, "old_string": "changed", "new_string": "edited"});
    has(&mcp.call("file_edit", edit), json!({"error": null}));
    assert_eq!(sshd.sh(&format!("cd {on_disk}; cat tree/sub/1; ls -A; find . -name '.convoi*'")), "edited\ntree");
}

#[test]
fn files_are_copied_and_edited_on_proftpd() {
    let lab = &mut Lab::default();
    add_proftpd(lab);
    lab.sshd.sh("install -d -o tester /srv/files");
    copies_files(lab, "pro", "/srv/files", "/srv/files");
}

#[test]
fn files_are_copied_and_edited_on_rclone_which_cannot_resume() {
    let lab = &mut Lab::default();
    lab.convoi.sh("mkdir served");
    let port = free_port();
    let _server = Program::rclone(lab, port);
    copies_files(lab, "other", "", "work/served");

    let relay = Relay::start(port, std::time::Duration::from_millis(10));
    lab.add_server("cut", relay.port, "tester", "shell = 'none'");
    lab.convoi.sh("head -c 16M /dev/urandom >large");
    relay.cut_after(10 << 20, false);
    let id = lab.mcp.upload("cut", "large", "/large", json!({}))["id"].clone();
    has(&lab.mcp.ended(text(&id)), json!({"status": "completed"}));
    assert_eq!(lab.convoi.sh("cmp large served/large; ls -A served"), "large\ntree");
}

#[test]
fn files_are_copied_and_links_point_the_right_way_on_asyncssh() {
    let lab = &mut Lab::default();
    let served = lab.convoi.sh("mkdir served links; ln -s ../elsewhere links/link; cd served; pwd");
    let port = free_port();
    let mut python = lab.convoi.program(&format!("{PROJECT}/tests/client/venv/bin/python"));
    python.args([format!("{PROJECT}/tests/client/asyncssh_server.py"), port.to_string()]);
    let _server = Program::serve(lab, "other", port, &mut python);
    copies_files(lab, "other", &served, &served);
    has(&lab.mcp.upload("other", "links", &format!("{served}/links"), json!({})), json!({"status": "completed"}));
    assert_eq!(lab.convoi.sh("find served .. -maxdepth 2 -type l -printf '%p %l\n'"), "served/links/link ../elsewhere");
}
