//! What agents cannot reach on this machine, and secrets in what they are shown.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::support::*;

#[test]
fn whatever_the_roots_no_agent_reaches_a_key_or_what_the_config_reads_or_runs() {
    let config = "[local]\nroots = ['.']\n[ssh]\nconfig = 'work/ssh'\nknown_hosts = 'work/known'\n[inventory]\nansible = ['work/hosts']";
    let lab = &mut Lab::new(config, "");
    lab.add_bare_server(
        "vault",
        1,
        "password = { file = 'work/password' }\nsudo_password = { command = 'sh work/tell.sh' }",
    );
    let Lab { mcp, convoi, .. } = lab;
    let work = convoi.path("work").display().to_string();
    convoi.write(
        "work/ssh",
        format!("Include {work}/parts/*.conf\nHost a\nIdentityFile {work}/key-%h\nProxyCommand {work}/proxy %h"),
    );
    convoi.sh("echo h >hosts; echo hunter2 >password; touch tell.sh; echo harmless >plain; ln ../config.toml linked; cp ../id stray");
    let existing = [
        "../config.toml",
        "../id",
        "ssh",
        "known",
        "hosts",
        "password",
        "tell.sh",
        "linked",
        "stray",
        "../data/audit.jsonl",
    ];
    mcp.exec("web", "true");
    for path in existing {
        fails(&mcp.upload("web", path, "taken", json!({})), "denied", &[]);
    }
    for path in existing.iter().chain(&["parts/new.conf", "key-a", "proxy", "group_vars/all.yml", "../id-cert.pub"]) {
        fails(&mcp.download("web", "/etc/passwd", path, json!({"force": true})), "denied", &[]);
    }
    assert_eq!(convoi.read("work/stray"), convoi.read("id"));
    has(&mcp.upload("web", ".", "tree", json!({})), json!({"status": "failed", "files_copied": 1}));
    has(&mcp.download("web", "/etc/passwd", "parts/notes.txt", json!({})), json!({"status": "completed"}));
}

#[test]
fn a_folder_that_is_swapped_for_a_link_redirects_nothing() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    convoi.sh("mkdir -p tree/inner ../outside; ln -s ../../outside tree/link
        for n in $(seq 200); do echo inside >tree/inner/$n; echo outside >../outside/$n; done");
    sshd.sh("mkdir -p /tmp/from/inner; for n in $(seq 200); do echo remote >/tmp/from/inner/$n; done");
    let (is_over, [inner, link]) =
        (AtomicBool::new(false), ["inner", "link"].map(|name| convoi.path(&format!("work/tree/{name}"))));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in (0..200_000).take_while(|_| !is_over.load(Relaxed)) {
                let (here, exchange) = (rustix::fs::CWD, rustix::fs::RenameFlags::EXCHANGE);
                let _ = rustix::fs::renameat_with(here, &inner, here, &link, exchange);
                std::thread::sleep(std::time::Duration::from_micros(100));
            }
        });
        // An upload that meets the link at the folder itself copies nothing, and so shows nothing.
        let uploads = (0..200).map(|round| mcp.upload("web", "tree", &format!("/tmp/to/{round}"), json!({})));
        assert_eq!(uploads.filter(|job| job["files_copied"].as_u64() > Some(1)).take(6).count(), 6);
        (0..6).for_each(|_| _ = mcp.download("web", "/tmp/from", "tree", json!({"force": true})));
        is_over.store(true, Relaxed);
    });
    assert_eq!(sshd.sh("find /tmp/to -type f -exec cat {} + | sort -u"), "inside");
    assert_eq!(convoi.sh("cat ../outside/* | uniq -c | xargs; ls -A ../outside | wc -l"), "200 outside\n200");
}

#[test]
fn every_configured_secret_is_masked_even_in_pieces_and_in_errors() {
    let lab = &mut Lab::new("[policy]\ndeny = ['wipe-demo']\n[http.tokens.ci]\nsecret = 'token-secret'", "");
    lab.convoi.write("password", "of-another-server\n");
    lab.add_bare_server("other", 1, "password = { file = 'password' }");
    let Lab { mcp, convoi, sshd, .. } = lab;
    sshd.sh("printf of-another >/tmp/start; echo -server token-secret >/tmp/rest");
    let id = mcp.start(
        "web",
        "printf 'a '; cat /tmp/start; until [ -e /tmp/go ]; do sleep 0.05; done; cat /tmp/rest",
        json!({}),
    );
    until("the first piece is here", || convoi.sh("cat ../data/output/*.stdout 2>&1 || true") == "a of-another");
    has(&mcp.call("task_output", json!({"id": id})), json!({"data": "a ", "next_offset": 2}));
    sshd.sh("touch /tmp/go");
    has(&mcp.ended(&id), json!({"stdout": "a ***************** ************\n", "masked": true}));
    let failed = mcp.exec("web", "cat /tmp/start /tmp/rest >&2; false");
    fails(&failed, "exit_status", &["*****"]);
    assert_eq!(convoi.sh("cd ../data; grep -rlE 'another-server|token-secret' . || true"), "");
    has(&mcp.exec("web", "printf of-another"), json!({"stdout": "of-another", "masked": null}));
    has(&mcp.exec("web", ": token-secret"), json!({"cmd": ": ************", "masked": true}));
    fails(&mcp.exec("web", "wipe-demo token-secret"), "denied", &["wipe-demo ************"]);
    assert!(!convoi.read("data/audit.jsonl").contains("token-secret"));
    mcp.call("server_add", json!({"alias": "own", "host": "127.0.0.1", "port": 1, "user": "x", "password": "failure"}));
    has(&mcp.exec("web", "echo failure"), json!({"stdout": "failure\n"}));
}
