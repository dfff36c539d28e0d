//! The runbooks of `examples/runbooks`, as they are shipped.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::support::*;

/// Its nodes are the group `web`, and may use sudo.
fn lab(config: &str, nodes: usize) -> Lab {
    let lab = Lab::with_nodes(&format!("{config}\n[groups.web]\nchildren = ['nodes']"), nodes);
    lab.convoi.sh(&format!("cp -r '{PROJECT}/examples/runbooks' .."));
    lab.sshd.sh("echo '%users ALL=(ALL) NOPASSWD: ALL' >>/etc/sudoers.d/tests");
    lab
}

fn get(port: u16) -> String {
    let mut answer = String::new();
    let asked = TcpStream::connect(("127.0.0.1", port)).and_then(|mut stream| {
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut answer)
    });
    match answer.split_once("\r\n\r\n") {
        Some((head, body)) if head.starts_with("HTTP/1.1 200") => body.trim().to_owned(),
        _ => format!("failed: {asked:?} {answer}"),
    }
}

/// The server is down for a while, so any request that reached it then would fail.
const RESTART: &str = r#"#!/bin/sh
[ ! -e ~/pid ] || kill "$(cat ~/pid)"
sleep 0.5
setsid busybox httpd -f -p "127.0.0.1:$PORT" -h ~/app/current/ >/dev/null 2>&1 &
echo $! >~/pid
until curl -s "http://127.0.0.1:$PORT/" >/dev/null; do sleep 0.05; done
"#;

#[test]
fn a_good_release_fails_no_request_and_a_bad_one_is_put_back_on_its_first_server() {
    let lab = &mut lab("", 4);
    lab.add_server("lb", lab.sshd.port, "tester", "");
    for version in ["1.0.0", "1.1.0", "1.2.0"] {
        lab.convoi.write(&format!("runbooks/releases/{version}/restart"), RESTART);
        lab.convoi.write(&format!("runbooks/releases/{version}/index.html"), version);
    }
    lab.convoi.sh("cd ../runbooks/releases; chmod +x */restart; touch 1.0.0/health 1.1.0/health");
    lab.sshd.sh("mkdir /etc/nginx/web.d; rm /etc/nginx/sites-enabled/*");
    for n in 0..4 {
        let port = free_port();
        lab.convoi.add_config(&format!("[groups.own{n}]\nservers = ['node{n}']\nvars = {{ app_port = {port} }}"));
        lab.sshd.sh(&format!(
            "mkdir /home/node{n}/app; cp -r runbooks/releases/1.0.0 /home/node{n}/app; chown -R node{n} /home/node{n}; cd /
             su node{n} -c 'ln -s 1.0.0 ~/app/current; PORT={port} ~/app/current/restart'
             echo 'server 127.0.0.1:{port};' >/etc/nginx/web.d/node{n}.conf"
        ));
    }
    let port = free_port();
    lab.sshd.sh(&format!(
        "echo 'upstream web {{ include /etc/nginx/web.d/*.conf; }} server {{ listen 127.0.0.1:{port};
         location / {{ proxy_pass http://web; proxy_next_upstream off; }} }}' >/etc/nginx/conf.d/web.conf; nginx"
    ));
    until("the balancer answers", || get(port) == "1.0.0");
    let deploy = |version: &str| {
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let requests = scope.spawn(|| {
                let pause = || std::thread::sleep(std::time::Duration::from_millis(10));
                (0..50_000).take_while(|_| !is_over.load(Relaxed)).map(|_| (get(port), pause()).0).collect::<Vec<_>>()
            });
            let run = lab.convoi.json(&["run", "deploy", &format!("version={version}")]);
            is_over.store(true, Relaxed);
            let answers = requests.join().unwrap();
            assert!(answers.len() > 20);
            (run, answers.into_iter().collect::<std::collections::BTreeSet<_>>())
        })
    };
    let (good, answers) = deploy("1.1.0");
    has(&good, json!({"status": "completed", "counts": {"completed": 4}}));
    assert_eq!(json!(answers), json!(["1.0.0", "1.1.0"]));
    let (bad, answers) = deploy("1.2.0");
    let untouched = json!({"status": "skipped", "step": null});
    let first = json!({"alias": "node0", "status": "failed", "step": "health", "undone": ["switch", "drain"]});
    has(&bad, json!({"status": "failed", "servers": [first, untouched, untouched, untouched]}));
    fails(&bad, "timeout", &["404"]);
    assert_eq!(json!(answers), json!(["1.1.0"]));
    assert_eq!(
        lab.sshd.sh(
            "readlink /home/node?/app/current | uniq; ls -d /home/*/app/1.2.0; grep -r down /etc/nginx/web.d || true"
        ),
        "1.1.0\n/home/node0/app/1.2.0"
    );
    has(
        &lab.mcp.call("task_queue", json!({"alias": "node1", "limit": 2}))["jobs"],
        json!([{"status": "skipped"}, {"name": "health", "run_id": good["batch_id"]}]),
    );
}

#[test]
fn patching_reboots_one_server_at_a_time_and_only_when_needed() {
    let lab = &mut lab("", 3);
    lab.allow_reboots();
    lab.add_program("apt-get", "[ $1 = update ] || [ $SUDO_USER = node1 ] || touch /run/reboot-required");
    lab.add_program("systemctl", "rm /run/reboot-required; echo up $SUDO_USER >>/tmp/log");
    has(&lab.convoi.json(&["run", "patch"]), json!({"status": "completed"}));
    assert_eq!(lab.take_log(), "down node0,up node0,down node2,up node2");
}

#[test]
fn firewall_rules_that_lock_convoi_out_are_reverted_and_never_saved() {
    let lab = &mut lab("", 2);
    // The container shares this machine's network, so the stand-in shuts sshd's door by its keys.
    lab.add_program(
        "nft",
        r#"[ $1 != --check ] || exec grep -q 'policy drop' "$3"
if grep -q '{ 22' "$2"; then chmod 644 /etc/ssh/authorized; else chmod 0 /etc/ssh/authorized; fi"#,
    );
    has(&lab.convoi.json(&["run", "firewall", "ports=22,443"]), json!({"status": "completed"}));
    let locked = lab.convoi.json(&["run", "firewall", "ports=443"]);
    has(
        &locked,
        json!({"servers": [{"step": "load", "undone": ["write"], "error": {"code": "reverted"}}, {"status": "skipped"}]}),
    );
    assert_eq!(
        lab.sshd.sh("grep -ho '{ [0-9,]* }' /etc/nftables.*; stat -c %a /etc/ssh/authorized"),
        "{ 22,443 }\n644"
    );
}

#[test]
fn a_schedule_dumps_a_database_with_a_secret_and_brings_the_dump_here() {
    let lab = &mut lab("[secrets.db]\nvalue = 'hunter2'\nservers = ['db1']", 1);
    lab.add_server("db1", lab.sshd.port, "tester", "");
    lab.add_server("lb", lab.sshd.port, "tester", "");
    lab.add_program("pg_dump", r#"[ "$PGPASSWORD" = hunter2 ] && echo "rows of $3" >"${2#--file=}""#);
    has(&lab.convoi.json(&["check"]), json!({"ok": true}));
    let set =
        ["schedules", "set", "nightly-dump", "--cron", "30 2 1 1 *", "--runbook", "dump", "--param", "database=shop"];
    has(&lab.convoi.json(&set), json!({"tool": "runbook_run"}));
    let run = lab.convoi.json(&["schedules", "run", "nightly-dump"]);
    has(&run, json!({"status": "completed", "schedule": "nightly-dump"}));
    assert_eq!(lab.convoi.sh("cat ../runbooks/dumps/shop-2???-??-??-??????.dump"), "rows of shop");
    assert_eq!(lab.sshd.sh("ls /home/tester"), "");
    lab.convoi.cli(&["schedules", "set", "nightly-dump", "--every", "1s"]);
    until("it has fired by itself", || {
        let runs = lab.convoi.json(&["schedules", "show", "nightly-dump"])["runs"].take();
        items(&runs).iter().any(|it| it["status"] == "completed" && it["id"] != run["batch_id"])
    });
}
