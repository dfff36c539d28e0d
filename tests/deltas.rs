//! Sending less than the file: delta copies and compression.

use std::time::Duration;

use crate::support::*;

const SIZE: u64 = 16 << 20;

fn distant() -> Lab {
    let lab = Lab::distant("", "", Duration::from_millis(10));
    lab.sshd.sh(&format!("head -c {SIZE} /dev/urandom >work/old"));
    lab
}

/// Copies `work/new` over `work/old`, and gives the job with the bytes that crossed the link.
fn replace(lab: &mut Lab, is_upload: bool, meanwhile: impl FnOnce(&Lab)) -> (Value, u64) {
    let (source, destination) = if is_upload { ("work", "/home/tester") } else { ("/home/tester", "work") };
    lab.sshd.sh(&format!("cp work/new {source}/file; cp work/old {destination}/file; chown tester: /home/tester/file"));
    meanwhile(lab);
    let before = lab.relay.carried();
    let direction = if is_upload { "upload" } else { "download" };
    let id = lab.mcp.upload("far", "file", "file", json!({"force": true, "direction": direction}))["id"].clone();
    let job = lab.mcp.ended(text(&id));
    has(&job, json!({"status": "completed"}));
    assert_eq!(lab.sshd.sh(&format!("cmp work/new {destination}/file; find {destination} -name '.convoi-*'")), "");
    (job, lab.relay.carried() - before)
}

#[test]
fn only_what_changed_or_was_inserted_is_sent_either_way() {
    let lab = &mut distant();
    for change in [
        "cp old new; printf abcd | dd of=new bs=1 seek=5000000 conv=notrunc status=none",
        "{ head -c 3000001 old; head -c 1000 /dev/urandom; tail -c +3000002 old; } >new",
        "{ tail -c +9000002 old; head -c 9000001 old; } >new",
    ] {
        lab.convoi.sh(change);
        for is_upload in [true, false] {
            let (job, carried) = replace(lab, is_upload, |_| {});
            has(&job, json!({"verified": "sha256", "warnings": null}));
            assert!(
                carried < SIZE / 40 && job["bytes_reused"].as_u64() > Some(SIZE - SIZE / 40),
                "{change}: {carried} {job}"
            );
        }
    }
}

#[test]
fn a_delta_resumes_and_a_wrong_one_gives_way_to_a_whole_copy() {
    let lab = &mut distant();
    lab.convoi.sh("{ head -c 6M old; head -c 8M /dev/urandom; tail -c 6M old; } >new");
    // On a quick link, the cut could come before the server has copied the first part of its old file.
    lab.relay.limit(2 << 20);
    for is_upload in [true, false] {
        let (job, _) = replace(lab, is_upload, |lab| lab.relay.cut_after(6 << 20, false));
        assert!(job["bytes_resumed"].as_u64() >= Some(4 << 20), "{job}");
        assert!(job["bytes_reused"].as_u64() >= Some(4 << 20), "{job}");
    }
    lab.relay.limit(0);
    lab.add_program("dd", "case $* in *notrunc*) exit 0 ;; esac; exec /usr/bin/dd \"$@\"");
    has(&replace(lab, true, |_| {}).0, json!({"bytes_reused": null}));
    lab.add_program("cksum", "exit 1");
    has(&replace(lab, false, |_| {}).0, json!({"bytes_reused": null}));
}

#[test]
fn compression_comes_from_the_config_or_from_ssh_config() {
    let lab = &mut Lab::default();
    let (port, top) = (lab.relay.port, lab.convoi.top().display());
    lab.add_server("thin", port, "tester", "compression = true");
    let options =
        format!("HostName 127.0.0.1\nPort {port}\nUser tester\nIdentityFile {top}/id\nUserKnownHostsFile {top}/known");
    lab.convoi.write("home/.ssh/config", format!("Host listed\nCompression yes\n{options}"));
    lab.convoi.sh("yes 'a line of a log' | head -c 3M >log; head -c 1M /dev/urandom >>log");
    for alias in ["thin", "listed"] {
        let before = lab.relay.carried();
        has(&lab.mcp.upload(alias, "log", alias, json!({})), json!({"status": "completed"}));
        has(&lab.mcp.download(alias, alias, alias, json!({})), json!({"status": "completed"}));
        assert!(lab.relay.carried() - before < 3 << 20);
        lab.convoi.sh(&format!("cmp log {alias}"));
    }
}

#[test]
fn one_file_reaches_many_servers_and_its_next_version_is_not_taken_for_it() {
    let lab = &mut Lab::with_nodes("", 4);
    for _ in 0..2 {
        lab.convoi.sh("head -c 3M /dev/urandom | dd of=file conv=notrunc status=none; touch -d 2020-01-01 file");
        has(
            &lab.mcp.upload("nodes", "file", "file", json!({"force": true, "verify": true})),
            json!({"status": "completed"}),
        );
        lab.sshd.sh("for copy in /home/node*/file; do cmp work/file $copy; done");
    }
}
