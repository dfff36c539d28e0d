//! What must hold on every filesystem: this machine's, and those of real servers.

use crate::support::*;

struct Site<'a> {
    /// `None` for this machine, which is then reached by downloads.
    alias: Option<&'a str>,
    /// A folder, as the server names it and as the container does.
    folder: &'a str,
    on_disk: &'a str,
    keeps_modes_and_links: bool,
}

const IN_CONTAINER: Site =
    Site { alias: Some("other"), folder: "/srv/files", on_disk: "/srv/files", keeps_modes_and_links: true };

impl Site<'_> {
    fn source(&self, name: &str) -> Value {
        let path = format!("{}/{name}", self.folder);
        self.alias.map_or(here(&path), |alias| on(alias, &path))
    }

    /// Of the test's folder `tree`.
    fn copy_in(&self, lab: &mut Lab, more: Value) -> Value {
        let tree = format!("{}/tree", self.folder);
        let job = match self.alias {
            Some(alias) => lab.mcp.upload(alias, "tree", &tree, more),
            None => {
                lab.sshd.sh("rm -rf /srv/tree; cp -a work/tree /srv");
                lab.mcp.download("web", "/srv/tree", &tree, more)
            }
        };
        lab.mcp.ended(text(&job["id"]))
    }

    fn conforms(&self, lab: &mut Lab) {
        let on_disk = self.on_disk;
        lab.sshd.sh(&format!("install -d -m 777 {on_disk}; cd {on_disk}; echo precious >outside; chmod 666 outside"));
        let outside = |lab: &Lab| {
            lab.sshd.sh(&format!(
                "cd {on_disk}; find . -mindepth 1 -path ./tree -prune -o -printf '%p %y %m %T@\\n'; cat outside; find . -name '.convoi*'"
            ))
        };
        let before = outside(lab);
        let step = |lab: &mut Lab, change: &str, more: Value, expected: Value| {
            lab.convoi.sh(change);
            has(&self.copy_in(lab, more), expected);
            lab.sshd.sh(&format!("diff -r --no-dereference -x link work/tree {on_disk}/tree"));
            assert_eq!(outside(lab), before, "{change}");
        };
        let copied = |count: usize| json!({"status": "completed", "files_copied": count});
        let first = r#"mkdir -p tree/sub tree/empty; cd tree; touch nothing; head -c 12M /dev/urandom >large
            for n in $(seq 20); do seq $((n * 50)) >sub/$n; done; chmod 755 sub/3
            for name in 'a b' '$(x)' "it's" -n é .hidden; do echo "$name" >"./$name"; done"#;
        step(lab, first, json!({}), copied(28));
        step(lab, "true", json!({}), json!({"status": "failed", "error": {"code": "exists"}}));
        let forced = json!({"force": true, "delete": true, "verify": true});
        step(lab, "echo changed >tree/sub/1; rm tree/sub/2 tree/large", forced, copied(26));
        step(lab, "seq 3 >tree/sub/4", json!({"force": true, "in_place": true}), json!({"status": "completed"}));
        if self.keeps_modes_and_links {
            let sync = || json!({"sync": true, "delete": true});
            step(lab, "true", sync(), copied(0));
            assert_eq!(lab.sshd.sh(&format!("stat -c %a {on_disk}/tree/sub/3")), "755");
            step(lab, "ln -s ../outside tree/link", sync(), copied(1));
            assert_eq!(lab.sshd.sh(&format!("cat {on_disk}/tree/link")), "precious");
            step(lab, "rm tree/link; echo plain >tree/link", with(sync(), json!({"in_place": true})), copied(1));
        }
        if let Some(alias) = self.alias {
            lab.sshd.sh(&format!("head -c 5M /dev/urandom >{on_disk}/tree/large"));
            let job = lab.mcp.download(alias, &format!("{}/tree", self.folder), "back", json!({}));
            has(&lab.mcp.ended(text(&job["id"])), json!({"status": "completed"}));
            lab.sshd.sh(&format!("diff -r work/back {on_disk}/tree"));
        }
        let mut call = |tool, name, more| lab.mcp.call(tool, with(json!({"source": self.source(name)}), more));
        has(
            &call("file_edit", "tree/sub/1", json!({"old_string": "changed", "new_string": "edited"})),
            json!({"applied": true}),
        );
        has(&call("file_read", "tree/sub/1", json!({})), json!({"content": "edited\n"}));
        has(&call("file_write", "tree/new/file", json!({"content": "one\ntwo\n"})), json!({"applied": true}));
        has(&call("file_read", "tree/new/file", json!({"tail": 1})), json!({"content": "two\n"}));
        assert_eq!(items(&call("file_list", "tree/sub", json!({}))["entries"]).len(), 19);
        fails(&call("file_read", "tree/absent", json!({})), "not_found", &["absent"]);
        assert_eq!(outside(lab), before);
    }
}

fn conforms_in_container(add: impl FnOnce(&Lab)) {
    let lab = &mut Lab::default();
    add(lab);
    IN_CONTAINER.conforms(lab);
}

#[test]
fn this_machine() {
    Site { alias: None, folder: "served", on_disk: "work/served", ..IN_CONTAINER }.conforms(&mut Lab::default());
}

#[test]
fn openssh_9() {
    conforms_in_container(|lab| lab.add_server("other", lab.sshd.port, "tester", ""));
}

#[test]
fn openssh_10() {
    conforms_in_container(|lab| _ = lab.add_openssh_10());
}

#[test]
fn dropbear() {
    conforms_in_container(Lab::add_dropbear);
}

#[test]
fn dropbear_with_busybox_and_no_sftp() {
    conforms_in_container(|lab| {
        lab.sshd.sh("rm /usr/lib/openssh/sftp-server; mkdir /opt/busybox; busybox --install -s /opt/busybox
            printf '#!/bin/dash\\nPATH=/opt/busybox exec /opt/busybox/sh \"$@\"\\n' >/bin/small; chmod 755 /bin/small
            echo /bin/small >>/etc/shells; usermod -s /bin/small tester");
        lab.add_dropbear();
    });
}

#[test]
fn proftpd() {
    conforms_in_container(Lab::add_proftpd);
}

#[test]
fn go_sftp() {
    conforms_in_container(Lab::add_go_sftp);
}

#[test]
fn rclone() {
    let lab = &mut Lab::default();
    lab.convoi.sh("mkdir served");
    let _server = lab.add_rclone();
    Site { folder: "", on_disk: "work/served", keeps_modes_and_links: false, ..IN_CONTAINER }.conforms(lab);
}

#[test]
fn asyncssh() {
    let lab = &mut Lab::default();
    let served = lab.convoi.sh("mkdir served; cd served; pwd");
    let _server = lab.add_asyncssh("plain");
    Site { folder: &served, on_disk: &served, ..IN_CONTAINER }.conforms(lab);
}
