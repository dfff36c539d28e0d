//! Transfers that are large, slow, cut or cancelled.

use std::time::Duration;

use crate::support::*;

const MIB: u64 = 1 << 20;

fn id(job: &Value) -> String {
    text(&job["id"]).to_owned()
}

#[test]
fn a_large_file_goes_both_ways_across_rekeys_with_flat_memory() {
    let Lab { mcp, sshd, convoi, .. } = &mut Lab::distant("", "RekeyLimit 64M", Duration::from_millis(40));

    convoi.sh("head -c 100M /dev/urandom >medium; for n in $(seq 12); do echo $n; cat medium; done >large");
    for (alias, name) in [("web", "large"), ("far", "medium")] {
        let up = id(&mcp.upload(alias, name, name, json!({"wait": 0})));
        has(&mcp.exec(alias, "echo meanwhile"), json!({"stdout": "meanwhile\n"}));
        has(&mcp.ended(&up), json!({"status": "completed", "attempts": [{}], "bytes_resumed": null}));
        let down = id(&mcp.download(alias, name, "back", json!({"wait": 0})));
        has(&mcp.ended(&down), json!({"status": "completed", "bytes_resumed": null}));
        sshd.sh(&format!("cmp work/{name} work/back; rm work/back /home/tester/{name}"));
    }
    assert!(convoi.peak_without_code() < 104.0, "{}", convoi.peak_without_code());
}

#[test]
fn an_interrupted_file_resumes_while_the_old_one_stays_whole() {
    let Lab { mcp, sshd, convoi, relay } = &mut Lab::default();
    let (local, remote) = ("work/file", "/home/tester/file");
    for (direction, event) in [
        ("upload", "cut"),
        ("download", "cut"),
        ("upload", "kill"),
        ("download", "kill"),
        ("upload", "change"),
        ("upload", "damage"),
    ] {
        let (source, destination) = if direction == "upload" { (local, remote) } else { (remote, local) };
        sshd.sh(&format!("rm -f {local} {remote}; head -c 200M /dev/urandom >{source}; chmod 444 {source}; echo old >{destination}; chown tester: {remote}"));
        let before = relay.carried();
        relay.cut_after(100 * MIB, true);
        let job = id(&mcp.upload("far", "file", "file", json!({"direction": direction, "force": true, "wait": 0})));
        mcp.when(&job, |job| job["out_of_reach_since"].is_string());
        assert_eq!(sshd.sh(&format!("cat {destination}")), "old");
        match event {
            "kill" => {
                convoi.kill();
                sshd.sh("find /home/tester -name '.convoi-*' -exec chmod 444 {} +");
            }
            "change" => drop(sshd.sh(&format!("printf changed | dd of={source} conv=notrunc"))),
            "damage" => drop(sshd.sh("printf damaged | dd of=$(echo /home/tester/.convoi-*) conv=notrunc")),
            _ => {}
        }
        relay.come_up();
        let (ended, carried) = (mcp.ended(&job), relay.carried() - before);
        has(&ended, json!({"status": "completed", "files_copied": 1, "bytes_copied": 200 * MIB}));
        sshd.sh(&format!("cmp {local} {remote}; test -z \"$(find work /home -name '.convoi-*')\""));
        match event {
            "change" => has(&ended, json!({"bytes_resumed": null, "warnings": null})),
            "damage" => mentions(&ended["warnings"], &["sent again"]),
            _ => assert!(
                ended["verified"] == "sha256" && carried < 250 * MIB,
                "{direction} after a {event}: {carried} bytes, {ended}"
            ),
        }
    }
}

#[test]
fn an_interrupted_tree_goes_on_without_force_and_counts_each_file_once() {
    let lab = &mut Lab::default();
    lab.convoi.sh("mkdir -m 750 tree; head -c 40M /dev/urandom | split -b 10K -a 4 - tree/");
    lab.relay.cut_after(30 * MIB, true);
    let job = id(&lab.mcp.upload("far", "tree", "tree", json!({"wait": 0})));
    until("the cut", || lab.relay.is_down());
    lab.convoi.kill();
    lab.relay.come_up();
    has(&lab.mcp.ended(&job), json!({"status": "completed", "files_copied": 4096, "bytes_copied": 40 * MIB}));
    // The 1,024 files that can be in flight may be sent again. Starting afresh would carry over 70 MiB.
    assert!(lab.relay.carried() < 62 * MIB, "{}", lab.relay.carried());
    lab.assert_same_tree("work/tree", "/home/tester/tree");
    assert_eq!(lab.convoi.sh("stat -c %Y tree"), lab.sshd.sh("stat -c %Y /home/tester/tree"));
}

#[test]
fn an_interrupted_tree_tells_the_folders_that_it_made_from_those_that_were_there() {
    let lab = &mut Lab::default();
    lab.convoi.sh("mkdir -p tree/old/new/inner; head -c 20M /dev/urandom >tree/old/new/inner/file
        chmod 755 tree/old; chmod 550 tree/old/new/inner tree/old/new");
    lab.mcp.exec("web", "mkdir -p tree/old; chmod 700 tree/old");
    lab.relay.cut_after(10 * MIB, true);
    let job = id(&lab.mcp.upload("far", "tree", "tree", json!({"wait": 0})));
    until("the cut", || lab.relay.is_down());
    lab.convoi.kill();
    lab.relay.come_up();
    has(&lab.mcp.ended(&job), json!({"status": "completed", "files_copied": 1}));
    assert_eq!(lab.sshd.sh("cd /home/tester/tree; stat -c %a old old/new old/new/inner | xargs"), "700 550 550");
    lab.convoi.sh("chmod -R u+w tree");
}

#[test]
fn an_interrupted_transfer_spares_a_later_edit_and_reports_what_it_leaves() {
    let Lab { mcp, convoi, sshd, relay } = &mut Lab::default();
    convoi.sh("mkdir tree; echo first >tree/note; head -c 80M /dev/zero >tree/large");
    for name in ["edited", "forbidden"] {
        // Late enough for the note to land, though each of its requests may queue behind full windows.
        relay.cut_after(64 * MIB, true);
        let job = id(&mcp.upload("far", "tree", name, json!({"wait": 0})));
        mcp.when(&job, |job| job["out_of_reach_since"].is_string());
        if name == "edited" {
            sshd.sh("echo my own words >/home/tester/edited/note");
            relay.come_up();
            fails(&mcp.ended(&job), "exists", &["note"]);
            assert_eq!(sshd.sh("cd /home/tester/edited; ls -A; cat note"), "note\nmy own words");
        } else {
            convoi.add_config("readonly = true");
            let ended = mcp.ended(&job);
            has(&ended, json!({"files_copied": 1, "error": {"code": "denied"}}));
            mentions(&ended["warnings"], &[&sshd.sh("echo /home/tester/forbidden/.convoi-*")]);
        }
    }
}

#[test]
fn a_limited_transfer_shows_progress_and_leaves_nothing_when_stopped() {
    let Lab { mcp, sshd, convoi, relay } = &mut Lab::default();
    convoi.sh("head -c 50M /dev/zero >file");
    let (slow, left) = (json!({"limit_rate": 200_000, "wait": 0, "remind_after": 0.2}), || {
        sshd.sh("find /home/tester -name file -o -name '.convoi-*'")
    });
    let job = id(&mcp.upload("far", "file", "file", slow.clone()));
    let moving = mcp.when(&job, |job| job["progress"]["bytes"].as_u64() > Some(200_000));
    has(&moving["progress"], json!({"total_bytes": 50 * MIB, "files": 0, "total_files": 1}));
    assert!(
        moving["progress"]["bytes_per_second"].as_u64() <= Some(200_000)
            && moving["progress"]["eta_seconds"].as_u64() > Some(100)
    );
    mentions(&moving["reminder"], &["Reminder", "50.0 MiB"]);
    mcp.request(
        "tools/call",
        json!({"name": "task_status", "arguments": {"id": job, "wait": 2}, "_meta": {"progressToken": "t"}}),
    );
    has(&mcp.notifications[0]["params"], json!({"progressToken": "t", "total": 52_428_800.0}));
    assert_ne!(left(), "");
    has(
        &mcp.call("task_cancel", json!({"id": job})),
        json!({"status": "cancelled", "files_copied": 0, "progress": null}),
    );
    assert_eq!(left(), "");

    fails(
        &mcp.upload("far", "file", "file", with(slow.clone(), json!({"timeout": 1, "wait": 30}))),
        "timeout",
        &["1 second"],
    );
    assert_eq!(left(), "");

    let job = id(&mcp.upload("far", "file", "file", slow));
    mcp.when(&job, |job| job["progress"]["bytes"].as_u64() > Some(0));
    relay.go_down();
    mcp.when(&job, |job| job["out_of_reach_since"].is_string());
    has(&mcp.call("task_cancel", json!({"id": job})), json!({"status": "running", "cancel_requested": true}));
    relay.come_up();
    has(&mcp.ended(&job), json!({"status": "cancelled"}));
    assert_eq!(left(), "");
}

#[test]
fn a_file_that_never_holds_still_is_never_passed_off_as_whole() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    mcp.exec("web", "head -c 300000 /dev/zero | tee log >busy");
    mcp.start("web", "for n in $(seq 3000); do echo line >>log; touch -d @$n busy; sleep 0.02; done", json!({}));
    let slow = json!({"limit_rate": 300_000});
    let log = mcp.download("web", "log", ".", slow.clone());
    has(&log, json!({"status": "completed"}));
    mentions(&log["warnings"], &["kept growing"]);
    fails(&mcp.download("web", "busy", ".", slow), "source_changed", &["busy"]);
    assert_eq!(convoi.sh("ls -A"), "log");
}

#[test]
fn a_copy_that_starts_again_with_another_file_says_so() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    mcp.exec("web", "head -c 1500000 /dev/zero >log");
    let job = id(&mcp.download("web", "log", ".", json!({"limit_rate": 300_000, "wait": 0})));
    mcp.when(&job, |job| job["progress"]["bytes"].as_u64() > Some(0));
    mcp.exec("web", "mv log log.1; echo fresh >log");
    let ended = mcp.ended(&job);
    has(&ended, json!({"status": "completed"}));
    mentions(&ended["warnings"], &["changed during the copy"]);
    assert_eq!(convoi.sh("cat log"), "fresh");
}

fn grow(random: &mut fastrand::Rng, folder: &str, depth: u32, script: &mut String) {
    *script += &format!("mkdir -m {} '{folder}'\n", random.choice([700, 750, 755]).unwrap());
    for name in ["a", "b b", "c", "é", "-e"] {
        let path = format!("{folder}/{name}");
        match random.u8(..10) {
            0 => {}
            1 => *script += &format!("ln -s {} '{path}'\n", random.choice(["..", "a", "/tmp"]).unwrap()),
            2..=4 if depth > 0 => grow(random, &path, depth - 1, script),
            _ => {
                let (size, mode) =
                    (random.usize(..1 << random.clone().usize(..22)), random.choice([444, 600, 644, 755]).unwrap());
                *script += &format!(
                    "yes {} | head -c {size} >'{path}'; touch -d @{} '{path}'; chmod {mode} '{path}'\n",
                    random.u32(..),
                    random.u32(..1 << 30)
                );
            }
        }
    }
}

#[test]
fn random_trees_synced_under_random_cuts_end_equal() {
    let (lab, mut random) = (&mut Lab::default(), fastrand::Rng::with_seed(5));
    for round in 0..12 {
        let (mut script, source) = (String::new(), format!("tree{round}"));
        grow(&mut random, &source, 3, &mut script);
        lab.convoi.sh(&script);
        for (direction, local, landed) in
            [("upload", source.as_str(), "/home/tester/mirror"), ("download", "mirror", "work/mirror")]
        {
            let job = id(&lab.mcp.upload(
                "far",
                local,
                "mirror",
                json!({"direction": direction, "sync": true, "delete": true, "retries": 3, "wait": 0}),
            ));
            for _ in 0..3 {
                let (start, span) = (lab.relay.carried(), random.u64(6000..600_000));
                lab.relay.cut_after(span, false);
                until("the cut or the end", || {
                    lab.relay.carried() > start + span || lab.mcp.status(&job).get("completed_at").is_some()
                });
            }
            has(&lab.mcp.ended(&job), json!({"status": "completed"}));
            lab.assert_same_tree(&format!("work/{source}"), landed);
        }
    }
}
