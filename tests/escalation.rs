//! Becoming another account through su and doas.

use crate::support::*;

fn is_as_good_as_sudo(lab: &mut Lab, program: &str) {
    let port = lab.sshd.port;
    for (alias, password) in
        [("right", "sudo_password = \"it's $ecret\""), ("wrong", "sudo_password = 'guess'"), ("none", "")]
    {
        lab.add_server(alias, port, "tester", &format!("become = '{program}'\n{password}"));
    }
    let Lab { mcp, convoi, sshd, .. } = lab;
    let sudo = || json!({"sudo": true});
    has(
        &mcp.exec_with("right", "id -un; cat; echo e >&2; exit 3", with(sudo(), json!({"stdin": "in\n"}))),
        json!({"stdout": "root\nin\n", "stderr": "e\n", "exit_code": 3, "durable": true}),
    );
    has(&mcp.exec_with("right", "id -un", with(sudo(), json!({"pty": true}))), json!({"stdout": "root\r\n"}));
    fails(&mcp.exec_with("wrong", "touch /ran", sudo()), "sudo_password_wrong", &[program]);
    fails(&mcp.exec_with("none", "touch /ran", sudo()), "sudo_password_needed", &[program]);
    has(
        &mcp.call("file_write", json!({"alias": "right", "path": "/etc/new", "content": "x", "sudo": true})),
        json!({"applied": true}),
    );

    let script = "echo up; until [ -e /tmp/go ]; do sleep 0.05; done; echo on; (trap '' TERM; sleep 91) & (setsid sleep 91 &); wait";
    let id = mcp.start("right", script, sudo());
    mcp.when(&id, |job| job["stdout"] == "up\n");
    assert!(
        !sshd.holds(
            "grep -rsa 'ecret' /home/tester /proc/[0-9]*/cmdline /proc/[0-9]*/environ /tmp/tmp.* | grep -av grep"
        )
    );
    convoi.kill();
    sshd.restart();
    sshd.sh("touch /tmp/go");
    mcp.when(&id, |job| job["stdout"] == "up\non\n");
    until("its children run", || sshd.processes("sleep 91") == 2);
    mcp.call("task_cancel", json!({"id": id}));
    has(&mcp.ended(&id), json!({"status": "cancelled"}));
    assert!(sshd.processes("sleep 91") == 0 && !sshd.holds("test -e /ran"));
}

#[test]
fn su_is_as_durable_and_cancellable_as_sudo() {
    let lab = &mut Lab::new("[queue]\nkill_after = '1s'", "");
    lab.sshd.sh(r#"rm /usr/bin/sudo; echo "root:it's \$ecret" | chpasswd"#);
    is_as_good_as_sudo(lab, "su");
}

#[test]
fn doas_is_as_durable_and_cancellable_as_sudo() {
    let lab = &mut Lab::new("[queue]\nkill_after = '1s'", "");
    lab.sshd.sh(r#"rm /usr/bin/sudo; echo "tester:it's \$ecret" | chpasswd
        printf 'permit tester as root\npermit nopass tester as nobody\n' >/etc/doas.conf"#);
    is_as_good_as_sudo(lab, "doas");
    for alias in ["right", "none"] {
        has(&lab.mcp.exec_with(alias, "id -un", json!({"sudo": "nobody", "cwd": "/"})), json!({"stdout": "nobody\n"}));
        fails(&lab.mcp.exec_with(alias, "true", json!({"sudo": "daemon"})), "sudo_refused", &["not permitted"]);
    }
}
