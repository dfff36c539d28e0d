//! Pickups: taking each settled file from a server once.

use crate::support::*;

fn poll(mcp: &mut Mcp, alias: &str, remote: &str, pickup: Value) -> Value {
    mcp.download(alias, remote, "in/", json!({"pickup": pickup}))
}

fn names(job: &Value) -> Vec<&str> {
    let files = job["files"].as_array().map_or(&[][..], Vec::as_slice);
    files.iter().map(|path| text(path).split_once("/in/").unwrap().1).collect()
}

fn with_outbox() -> Lab {
    let lab = Lab::default();
    lab.sshd.sh("install -d -o tester /home/tester/out");
    lab
}

#[test]
fn each_settled_file_is_taken_once_and_an_empty_poll_is_a_success() {
    let Lab { mcp, sshd, convoi, .. } = &mut with_outbox();
    let settled = json!({"settle": 600});
    has(&poll(mcp, "web", "out/*.csv", settled.clone()), json!({"status": "completed", "message": "No new file."}));
    sshd.sh("cd /home/tester/out; echo a >a.csv; echo x >a.txt; touch -d '-1 hour' a.csv a.txt; echo half >b.csv");
    let job = poll(mcp, "web", "out/*.csv", json!({"settle": 600}));
    assert!(!names(&job).contains(&"b.csv") && job["files_waiting"].as_u64() >= Some(1), "{job}");
    let mut taken = names(&job).join(" ");
    sshd.sh("echo whole >>/home/tester/out/b.csv");
    until("both have come", || {
        taken += &names(&poll(mcp, "web", "out/*.csv", json!({"settle": 1}))).join("");
        taken.len() >= 10
    });
    assert_eq!(taken, "a.csvb.csv");
    assert_eq!(convoi.sh("cat in/*; rm in/*"), "a\nhalf\nwhole");
    convoi.kill();
    has(&poll(mcp, "web", "out/*.csv", json!({"settle": 0})), json!({"status": "completed", "files_copied": 0}));
    sshd.sh("echo another >/home/tester/out/a.csv");
    assert_eq!(names(&poll(mcp, "web", "out/*.csv", json!({"settle": 0}))), ["a.csv"]);
}

#[test]
fn a_file_that_is_being_written_waits_whatever_time_it_shows() {
    let Lab { mcp, sshd, .. } = &mut with_outbox();
    let writer = "until [ -e /tmp/stop ]; do echo more >>out/log; touch -d 2020-01-01 out/log; sleep 0.05; done";
    mcp.start("web", writer, json!({}));
    until("it is there", || sshd.holds("test -s /home/tester/out/log"));
    for _ in 0..2 {
        has(&poll(mcp, "web", "out", json!({"settle": 5})), json!({"files_copied": 0, "files_waiting": 1}));
    }
    sshd.sh("touch /tmp/stop");
}

#[test]
fn an_sftp_only_account_has_its_sources_removed_or_moved_and_never_before_their_copy() {
    let mut lab = Lab::default();
    lab.sshd.sh("install -d /jail; install -d -o tester /jail/out /jail/out/sub");
    let port = lab.sshd.listen("ChrootDirectory /jail\nForceCommand internal-sftp");
    lab.add_server("partner", port, "tester", "");
    let Lab { mcp, sshd, convoi, .. } = &mut lab;
    let moving = json!({"settle": 0, "move_to": "/out/done"});
    for round in ["first", "second"] {
        sshd.sh(&format!("cd /jail/out; echo {round} >a; echo {round} >sub/b"));
        let job = poll(mcp, "partner", "/out", moving.clone());
        assert_eq!(names(&job), ["a", "sub/b"], "{job}");
        assert_eq!(convoi.sh("cat in/a; rm -r in/*"), round);
    }
    assert_eq!(sshd.sh("cd /jail/out; cat done/a done/a.*; find . -type f ! -path './done/*'"), "first\nsecond");

    sshd.sh("echo new >/jail/out/c");
    convoi.sh("echo old >in/c");
    let removing = json!({"settle": 0, "remove": true});
    fails(&poll(mcp, "partner", "/out/c*", removing.clone()), "exists", &["in/c"]);
    assert_eq!(sshd.sh("cat /jail/out/c work/in/c; rm work/in/c"), "new\nold");
    assert_eq!(names(&poll(mcp, "partner", "/out/c*", removing)), ["c"]);
    assert!(sshd.holds("! test -e /jail/out/c && grep new work/in/c"));
}

#[test]
fn a_source_that_cannot_be_removed_fails_the_job_and_is_not_delivered_again() {
    let Lab { mcp, sshd, convoi, .. } = &mut with_outbox();
    sshd.sh("cd /home/tester/out; echo a >a; chmod 555 .");
    let removing = json!({"settle": 0, "remove": true});
    let job = poll(mcp, "web", "out", removing.clone());
    assert_ne!(job["status"], "completed");
    mentions(&job, &["was delivered, but is still on the server"]);
    convoi.sh("rm in/a");
    sshd.sh("chmod 755 /home/tester/out");
    has(&poll(mcp, "web", "out", removing), json!({"status": "completed", "files_copied": 0}));
    assert_eq!(sshd.sh("find /home/tester/out work/in -type f"), "");
}

#[test]
fn through_kills_and_cuts_each_file_arrives_whole_and_once() {
    const FILES: usize = 150;
    let Lab { mcp, sshd, convoi, relay } = &mut with_outbox();
    sshd.sh(&format!("cd /home/tester/out; for n in $(seq {FILES}); do head -c 40000 /dev/urandom >f$n; done"));
    let expected = sshd.sh("cd /home/tester/out; sha256sum * | sort");
    convoi.sh("mkdir in used");
    // As a program would that takes the files as they come.
    let consume = || {
        for entry in convoi.path("work/in").read_dir().unwrap().map(Result::unwrap) {
            let used = convoi.path("work/used").join(entry.file_name());
            if !entry.file_name().to_string_lossy().starts_with('.') {
                assert!(!used.exists(), "{used:?} came twice");
                std::fs::rename(entry.path(), used).unwrap();
            }
        }
        convoi.path("work/used").read_dir().unwrap().count()
    };
    let asked = json!({"pickup": {"settle": 0, "remove": true}, "wait": 0, "limit_rate": 2_000_000});
    let id = text(&mcp.download("far", "out", "in/", asked)["id"]).to_owned();
    for round in 1..=8 {
        until("more have come", || consume() >= round * 15);
        if round % 2 == 0 {
            relay.cut();
        } else {
            convoi.kill();
            consume();
            mcp.status(&id);
        }
    }
    has(&mcp.ended(&id), json!({"status": "completed", "files_copied": FILES}));
    assert_eq!(consume(), FILES);
    assert_eq!(convoi.sh("cd used; sha256sum * | sort"), expected);
    assert_eq!(sshd.sh("find /home/tester/out work/in -type f"), "");
}

#[test]
fn a_later_step_of_a_runbook_acts_on_the_files_that_came() {
    let lab = with_outbox();
    lab.add_runbook(
        "orders",
        "alias: web\nsteps:\n\
         - {name: fetch, tool: task_transfer, arguments: {direction: download, remote: out, local: in/, pickup: {settle: 0}}}\n\
         - {name: load, if: steps.fetch.files_copied > 0, env: {NAMES: '{{ steps.fetch.names | join(\";\") }}'}, run: 'echo \"$NAMES\" >>loaded'}",
    );
    lab.sshd.sh("cd /home/tester/out; touch 'a b' '$(c)'");
    for _ in 0..2 {
        has(&lab.convoi.json(&["run", "orders"]), json!({"status": "completed"}));
    }
    assert_eq!(lab.sshd.sh("cat /home/tester/loaded"), "$(c);a b");
}

#[test]
fn a_schedules_empty_polls_leave_one_line_and_no_jobs() {
    let Lab { sshd, convoi, .. } = &with_outbox();
    sshd.sh("echo a >/home/tester/out/a");
    convoi.json(&["schedules", "set", "poll", "--every", "1s", "--cp", "web:out", "in/", "--settle", "0"]);
    let runs = || convoi.json(&["schedules", "show", "poll"])["runs"].clone();
    let empty_polls = || {
        items(&runs())
            .iter()
            .filter(|run| run["outcome"] == "empty")
            .filter_map(|run| run["count"].as_u64())
            .sum::<u64>()
    };
    until("several polls have found nothing", || empty_polls() >= 4);
    convoi.json(&["schedules", "pause", "poll"]);
    let jobs = convoi.json(&["jobs"])["jobs"].clone();
    assert!(items(&jobs).len() <= 3, "{jobs}");
    has(items(&jobs).last().unwrap(), json!({"files_copied": 1}));
}

#[test]
fn a_pickup_that_makes_no_sense_is_refused() {
    let Lab { mcp, .. } = &mut with_outbox();
    fails(&mcp.upload("web", ".", "out", json!({"pickup": {"settle": 1}})), "bad_argument", &["no other direction"]);
    fails(&mcp.download("web", "out", "in", json!({"pickup": {}, "sync": true})), "bad_argument", &["sync"]);
    fails(&poll(mcp, "web", "out", json!({"remove": true, "move_to": "done"})), "bad_argument", &["move_to"]);
    fails(&poll(mcp, "web", "out", json!({"move_to": "."})), "bad_argument", &["polled"]);
    mentions(poll(mcp, "web", "uot", json!({})), &["does not exist"]);
}

#[test]
fn the_retry_of_a_failed_run_gets_the_files_that_it_had_picked_up_and_an_empty_poll_is_no_recovery() {
    let lab = with_outbox();
    let Lab { convoi, sshd, .. } = &lab;
    let hook = Webhook::start();
    convoi.add_config(&format!("[notify.ops]\nurl = '{}'", hook.url));
    lab.add_runbook(
        "orders",
        r#"alias: web
steps:
  - {name: fetch, tool: task_transfer, arguments: {direction: download, remote: out, local: in/, pickup: {settle: 0, remove: true}}}
  - name: load
    if: steps.fetch.files_copied > 0
    env: {NAMES: "{{ steps.fetch.names | join('\n') }}"}
    run: test -e /tmp/mended && echo "$NAMES" >>loaded
"#,
    );
    sshd.sh("touch /home/tester/out/a");
    let first = convoi.json(&["run", "orders"]);
    has(&convoi.json(&["run", "orders"]), json!({"status": "completed"}));
    sshd.sh("touch /home/tester/out/b");
    let second = convoi.json(&["retry", text(&first["batch_id"])]);
    sshd.sh("touch /tmp/mended");
    has(&convoi.json(&["retry", text(&second["batch_id"])]), json!({"status": "completed"}));
    assert_eq!(sshd.sh("cat /home/tester/loaded"), "a\nb");
    assert_eq!(column(&hook.notices(3), "event"), json!(["failed", "failed", "recovered"]));
}
