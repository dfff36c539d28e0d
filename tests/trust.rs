//! Host keys.

use crate::support::*;

const KNOWN: &str = "home/.ssh/known_hosts";

fn fingerprint(lab: &Lab, file: &str) -> String {
    lab.sshd.sh(&format!("ssh-keygen -lf {file} | cut -d' ' -f2"))
}

fn newest_ssh_trusts(lab: &Lab, port: u16, known_hosts: &str) -> bool {
    let options =
        format!("-F none -i ../id -p {port} -o StrictHostKeyChecking=yes -o UserKnownHostsFile=../{known_hosts}");
    let ssh = format!("$CONVOI_TEST_SERVERS/bin/ssh {options} -o UpdateHostKeys=no tester@127.0.0.1 true");
    lab.convoi.sh(&format!("{ssh} && echo yes || echo no")) == "yes"
}

#[test]
fn host_certificates_count_where_the_newest_ssh_lets_them() {
    let lab = &mut Lab::new("[ssh]\nhost_key_check = 'strict'", "");
    let authority = lab.sshd.sh("ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ca; cat /etc/ssh/ca.pub");
    lab.convoi.write(KNOWN, format!("@cert-authority 127.0.0.1 {authority}"));
    for (number, (principals, is_trusted)) in
        [("-n 127.0.0.1", true), ("-n '127.0.0.*'", true), ("-n other", false), ("", false)].into_iter().enumerate()
    {
        lab.sshd.sh(&format!(
            "cd /etc/ssh; ssh-keygen -q -s ca -I host -h {principals} host.pub; mv host-cert.pub cert{number}"
        ));
        let port = lab.sshd.listen(&format!("HostCertificate /etc/ssh/cert{number}"));
        let alias = format!("case{number}");
        lab.add_server(&alias, port, "tester", "");
        let by_convoi = lab.mcp.exec(&alias, "true")["status"] == "completed";
        assert_eq!([by_convoi, newest_ssh_trusts(lab, port, KNOWN)], [is_trusted; 2], "{principals}");
    }
}

#[test]
fn a_changed_key_fails_before_any_credential_until_the_operator_trusts_it() {
    let lab = &mut Lab::new("", "LogLevel VERBOSE");
    lab.convoi.write(KNOWN, "# kept");
    has(&lab.mcp.exec("web", "true"), json!({"status": "completed"}));
    lab.convoi.sh(&format!("ssh-keygen -F '[127.0.0.1]:{}' -f ../{KNOWN}", lab.sshd.port));
    let old = fingerprint(lab, "/etc/ssh/host");
    lab.sshd.sh("rm /etc/ssh/host*; ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/host; : >/var/log/sshd");
    lab.sshd.restart();
    lab.convoi.write(
        "home/.ssh/config",
        format!("Host lax\nHostName 127.0.0.1\nPort {}\nStrictHostKeyChecking no", lab.sshd.port),
    );
    let new = fingerprint(lab, "/etc/ssh/host");
    for alias in ["web", "lax"] {
        fails(&lab.mcp.exec(alias, "true"), "host_key_changed", &[&old, &new, "known_hosts:2"]);
    }
    assert!(!lab.sshd.holds("grep -i 'publickey\\|tester' /var/log/sshd"));
    has(&lab.convoi.json(&["check", "web"])["servers"][0], json!({"failures": [{"stage": "host_key"}]}));
    fails(&lab.mcp.call("operator/trust", json!({"alias": "web", "fingerprint": new})), "unknown_tool", &[]);
    fails(&lab.convoi.json(&["servers", "trust", "web", &old]), "host_key_changed", &["Nothing was trusted"]);
    assert!(lab.convoi.cli(&["servers", "trust", "web", &new]).status.success());
    has(&lab.mcp.exec("web", "true"), json!({"status": "completed"}));
    assert!(lab.convoi.read(KNOWN).starts_with("# kept\n"));
}

#[test]
fn known_hosts_means_what_it_means_to_openssh() {
    let lab = &mut Lab::new("[ssh]\nhost_key_check = 'strict'", "");
    lab.sshd.sh("ssh-keygen -q -t ecdsa -N '' -f /etc/ssh/second");
    let port = lab.sshd.listen("HostKey /etc/ssh/host\nHostKey /etc/ssh/second");
    let [key, second, other] = ["/etc/ssh/host.pub", "/etc/ssh/second.pub", "id.pub"]
        .map(|file| lab.sshd.sh(&format!("cut -d' ' -f1,2 {file}")));
    let name = format!("[127.0.0.1]:{port}");
    let hashed =
        lab.convoi.sh(&format!("echo '{name} {key}' >plain; ssh-keygen -qHf plain >/dev/null 2>&1; cat plain"));
    for (number, (content, more, code)) in [
        (hashed, "", None),
        (format!("[127.0.0.?]:* {key}"), "", None),
        (format!("{name} {other}\r\n{name} {key}\r\n"), "", None),
        (format!("{name} {second}"), "", None),
        (format!("nickname {key}"), "host_key_alias = 'nickname'", None),
        (String::new(), "", Some("host_key_unknown")),
        (format!("[*]:*,!{name} {key}"), "", Some("host_key_unknown")),
        (format!("{name} {other}"), "host_key_check = 'accept-new'", Some("host_key_changed")),
        (format!("{name} {key}\n@revoked * {key}"), "host_key_check = 'accept-new'", Some("host_key_revoked")),
    ]
    .into_iter()
    .enumerate()
    {
        let alias = format!("case{number}");
        lab.convoi.write(&alias, &content);
        lab.add_server(&alias, port, "tester", &format!("known_hosts = '{alias}'\n{more}"));
        has(&lab.mcp.exec(&alias, "true"), json!({"alias": alias, "error": {"code": code}}));
        assert_eq!(lab.convoi.read(&alias), content);
        if !more.contains("host_key_alias") {
            assert_eq!(newest_ssh_trusts(lab, port, &alias), code.is_none(), "{content}");
        }
    }
    let top = lab.convoi.top().display();
    let common = format!(
        "HostName 127.0.0.1\nPort {port}\nUser tester\nIdentityFile {top}/id\nUserKnownHostsFile {top}/nicknames"
    );
    lab.convoi.write("nicknames", format!("nickname {key}"));
    lab.convoi.write(
        "home/.ssh/config",
        format!("Host nicknamed\nHostKeyAlias nickname\nHost nicknamed plain\n{common}\nStrictHostKeyChecking yes"),
    );
    has(&lab.mcp.exec("nicknamed", "true"), json!({"status": "completed"}));
    fails(&lab.mcp.exec("plain", "true"), "host_key_unknown", &[]);
}
