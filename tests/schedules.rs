//! Schedules.

use crate::support::*;

fn set(mcp: &mut Mcp, name: &str, cmd: &str, more: Value) -> Value {
    mcp.call(
        "schedule_set",
        with(json!({"name": name, "tool": "task_exec", "arguments": {"alias": "web", "cmd": cmd}}), more),
    )
}

fn runs(mcp: &mut Mcp, name: &str) -> Value {
    mcp.call("schedule_list", json!({"name": name}))["schedules"][0]["runs"].clone()
}

fn jobs_of(mcp: &mut Mcp, name: &str) -> Vec<Value> {
    items(&mcp.call("task_queue", json!({"limit": 1000}))["jobs"])
        .iter()
        .filter(|job| job["schedule"] == name)
        .cloned()
        .collect()
}

/// A daemon whose clock starts at this time, in UTC, through libfaketime.
fn at(convoi: &mut Convoi, time: &str) -> Mcp {
    convoi.kill();
    let library = convoi.sh("faketime now sh -c 'echo $LD_PRELOAD'");
    let clock = [
        ("LD_PRELOAD", library),
        ("FAKETIME", format!("@{time}")),
        ("TZ", "UTC".into()),
        ("DONT_FAKE_MONOTONIC", "1".into()),
    ];
    convoi.variables = clock.map(|(name, value)| (name.into(), value)).into();
    let mcp = convoi.mcp();
    convoi.variables.clear();
    mcp
}

#[test]
fn case_22_a_nightly_job_runs_once_on_each_change_of_clocks_and_missed_runs_are_recorded() {
    let convoi = &mut Convoi::new("[queue]\nkeep = '9999d'\n[servers.web]\nhost = '127.0.0.1'\nport = 1");
    let nightly = json!({"cron": "30 2 * * *", "timezone": "europe/berlin"});
    let made = set(&mut at(convoi, "2027-03-27 12:00:00"), "nightly", "true", nightly.clone());
    has(&made, json!({"timezone": "Europe/Berlin", "missed": "skip", "overlap": "skip"}));
    assert_eq!(items(&made["next_runs"])[..2], ["2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"]);
    let mut latest = |time: &str, count: usize| {
        let mcp = &mut at(convoi, time);
        until("the run is recorded", || items(&runs(mcp, "nightly")).len() >= count);
        until("it has ended", || jobs_of(mcp, "nightly").iter().all(|job| job["status"] == "failed"));
        (mcp.call("schedule_list", json!({"name": "nightly"}))["schedules"][0].clone(), jobs_of(mcp, "nightly").len())
    };
    let (spring, jobs) = latest("2027-03-28 00:59:58", 1);
    has(&spring["runs"], json!([{"due_at": "2027-03-28T03:00:00+02:00", "outcome": "started", "status": "failed"}]));
    assert_eq!((jobs, text(&spring["next_runs"][0])), (1, "2027-03-29T02:30:00+02:00"));
    let (after_downtime, jobs) = latest("2027-03-31 12:00:00", 2);
    has(&after_downtime["runs"][0], json!({"due_at": "2027-03-29T02:30:00+02:00", "outcome": "missed", "count": 3}));
    assert_eq!(jobs, 1);
    latest("2027-10-30 12:00:00", 3);
    let (autumn, jobs) = latest("2027-10-31 00:29:58", 4);
    has(&autumn["runs"][0], json!({"due_at": "2027-10-31T02:30:00+02:00", "outcome": "started"}));
    assert_eq!((jobs, text(&autumn["next_runs"][0])), (2, "2027-11-01T02:30:00+01:00"));
    let (second_time, jobs) = latest("2027-10-31 01:30:01", 4);
    assert_eq!((jobs, &second_time["runs"]), (2, &autumn["runs"]));

    at(convoi, "2027-10-31 12:00:00").call("schedule_set", json!({"name": "nightly", "missed": "run_once"}));
    let mcp = &mut at(convoi, "2027-11-03 12:00:00");
    until("one run makes up for them", || jobs_of(mcp, "nightly").len() == 3);
    let caught_up = runs(mcp, "nightly");
    has(&caught_up[0], json!({"due_at": "2027-11-03T02:30:00+01:00", "outcome": "started"}));
    has(&caught_up[1], json!({"due_at": "2027-11-01T02:30:00+01:00", "outcome": "missed", "count": 2}));
}

#[test]
fn no_run_is_fired_twice_or_forgotten_across_kills() {
    let (Lab { mcp, convoi, sshd, .. }, mut random) = (&mut Lab::default(), fastrand::Rng::with_seed(3));
    let names: Vec<_> = (0..6).map(|number| format!("tick{number}")).collect();
    for name in &names {
        set(
            mcp,
            name,
            &format!("echo >>/tmp/{name}"),
            json!({"cron": "* * * * * *", "overlap": "allow", "timezone": "UTC"}),
        );
    }
    for _ in 0..6 {
        // Runs fall on whole seconds, so this is the middle of a firing.
        let (second, delay) = (jiff::Timestamp::now().as_second(), random.i32(0..20));
        let pid = rustix::process::Pid::from_raw(convoi.pid().unwrap() as i32).unwrap();
        let moment = jiff::Timestamp::new(second + 1, delay * 1_000_000).unwrap();
        std::thread::sleep(moment.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default());
        rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
        runs(mcp, "tick0");
    }
    names.iter().for_each(|name| {
        has(&mcp.call("schedule_set", json!({"name": name, "paused": true})), json!({"next_runs": []}))
    });
    for name in &names {
        let (history, jobs) = (runs(mcp, name), jobs_of(mcp, name));
        let second = |run: &Value| text(&run["due_at"]).parse::<jiff::Timestamp>().unwrap().as_second();
        for pair in items(&history).windows(2) {
            assert_eq!(second(&pair[0]) - second(&pair[1]), pair[1]["count"].as_i64().unwrap_or(1), "{history}");
        }
        let started: Value = items(&history).iter().filter_map(|run| run.get("id").cloned()).collect();
        assert_eq!(column(&json!(jobs), "id"), started);
        jobs.iter().for_each(|job| has(&mcp.ended(text(&job["id"])), json!({"status": "completed"})));
        assert_eq!(sshd.sh(&format!("wc -l </tmp/{name}")), jobs.len().to_string());
    }
}

#[test]
fn overlap_skips_or_queues_one_run_and_a_refused_run_is_recorded() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let gated = "until [ -e /tmp/go ]; do sleep 0.05; done; false";
    ["skip", "queue"].iter().for_each(|rule| _ = set(mcp, rule, gated, json!({"every": "1s", "overlap": rule})));
    until("both have overlapped", || {
        runs(mcp, "skip")[0]["outcome"] == "overlapped"
            && jobs_of(mcp, "queue").len() == 2
            && runs(mcp, "queue")[0]["outcome"] == "overlapped"
    });
    assert_eq!(jobs_of(mcp, "skip").len(), 1);
    let queued = jobs_of(mcp, "queue");
    has(&json!(queued), json!([{"status": "pending"}, {"status": "running"}]));
    has(&mcp.call("schedule_remove", json!({"name": "queue"})), json!({"schedules": [{"name": "skip"}]}));
    sshd.sh("touch /tmp/go");
    has(&mcp.ended(text(&queued[0]["id"])), json!({"exit_code": 1}));
    convoi.write("config.toml", convoi.read("config.toml").replace("servers.web", "servers.renamed"));
    until("a run is refused", || runs(mcp, "skip")[0]["outcome"] == "refused");
    fails(&runs(mcp, "skip")[0], "unknown_alias", &["web"]);
}

#[test]
fn a_schedule_keeps_an_idle_daemon_runs_a_workflow_and_has_its_owners_rights() {
    let lab = &mut Lab::new("[daemon]\nidle_exit = '200ms'", "");
    lab.add_bare_server("keyless", lab.sshd.port, "");
    let Lab { mcp, convoi, sshd, .. } = lab;
    convoi.write("secret", "x");
    let upload =
        json!({"alias": "web", "direction": "upload", "local": "../secret", "remote": "/tmp/copied", "force": true});
    let steps = json!([{"name": "copy", "tool": "task_transfer", "arguments": upload}]);
    let schedule = json!({"name": "copy", "every": 2, "tool": "task_workflow", "arguments": {"steps": steps}});
    fails(&mcp.call("schedule_set", schedule.clone()), "denied", &["outside"]);
    has(&convoi.json(&["call", "schedule_set", &schedule.to_string()]), json!({"every": 2}));
    fails(&mcp.call("schedule_set", json!({"name": "copy", "every": 1})), "denied", &["outside"]);
    convoi.cli(&["schedules", "set", "agent", "--every", "1s", "keyless", "--", "true"]);
    until("the login has failed", || runs(mcp, "agent")[0]["status"] == "failed");
    mentions(runs(mcp, "agent"), &["the daemon has no SSH_AUTH_SOCK"]);
    *mcp = Mcp::spawn(convoi.program("cat"));
    for _ in 0..2 {
        until("a run comes with no client", || sshd.holds("rm /tmp/copied"));
    }
    ["copy", "agent"].iter().for_each(|name| assert!(convoi.cli(&["schedules", "pause", name]).status.success()));
    until("the daemon has left", || !convoi.path("data/daemon.sock").exists());
}

#[test]
fn schedules_are_checked_listed_paged_and_exported() {
    let convoi = Convoi::new("[limits]\nschedules = 3\n[servers.web]\nhost = '127.0.0.1'\nport = 1");
    let mcp = &mut convoi.mcp();
    for (more, code, parts) in [
        (json!({}), "missing_argument", &["cron", "every"][..]),
        (json!({"cron": "@daily", "every": 5}), "bad_argument", &["together"]),
        (json!({"cron": "61 * * * *"}), "bad_argument", &["61 * * * *"]),
        (json!({"cron": "é/0 *"}), "bad_argument", &["cron"]),
        (json!({"cron": "0 0 30 2 *"}), "bad_argument", &["No time to come"]),
        (json!({"every": 0.5}), "bad_argument", &["one second"]),
        (json!({"every": "soon"}), "bad_argument", &["soon"]),
        (json!({"every": 5, "timezone": "Europe/Pariss"}), "bad_argument", &["Europe/Paris"]),
        (json!({"every": 5, "tool": "task_cancel"}), "bad_argument", &["task_cancel", "task_workflow"]),
        (json!({"every": 5, "arguments": {"alias": "web", "comand": "x"}}), "unknown_argument", &["comand"]),
        (
            json!({"every": 5, "arguments": {"alias": "web", "cmd": "x", "idempotency_key": "k"}}),
            "bad_argument",
            &["every run"],
        ),
    ] {
        fails(&set(mcp, "a", "true", more), code, parts);
    }
    ["a", "b"].iter().for_each(|name| has(&set(mcp, name, "true", json!({"every": "15m"})), json!({"every": 900})));
    let made = convoi.json(&[
        "schedules",
        "set",
        "c",
        "--cron",
        "0 9 * * MON",
        "--timezone",
        "UTC",
        "web",
        "--",
        "echo",
        "a b",
    ]);
    has(&made, json!({"arguments": {"cmd": "echo 'a b'"}, "next_runs": [{}, {}, {}, {}, {}]}));
    fails(&set(mcp, "d", "true", json!({"every": 60})), "too_large", &["3 schedules"]);
    has(
        &mcp.call("schedule_list", json!({"limit": 2})),
        json!({"schedules": [{"name": "a"}, {"name": "b"}], "next_cursor": "b"}),
    );
    has(&mcp.call("schedule_list", json!({"cursor": "b"})), json!({"schedules": [{"name": "c"}], "next_cursor": null}));
    mentions(stdout(&convoi.cli(&["schedules"])), &["every 15 minutes", "in 14 minutes", "0 9 * * MON (UTC)"]);
    fails(&convoi.json(&["schedules", "pause", "cc"]), "unknown_schedule", &["cc"]);
    convoi.json(&["export", "all"]);
    let elsewhere = Convoi::new("");
    elsewhere.json(&["restore", &convoi.path("work/all").display().to_string()]);
    has(&elsewhere.json(&["schedules", "show", "c"]), json!({"paused": true, "arguments": made["arguments"]}));
    has(&elsewhere.json(&["schedules", "resume", "c"]), json!({"next_runs": made["next_runs"]}));
}

#[test]
fn a_schedule_takes_its_tools_options_as_flags_and_shows_its_timeout() {
    let Lab { convoi, .. } = &Lab::default();
    let set = |more: &[&str]| convoi.json(&[&["schedules", "set", "report", "--every", "1d"], more].concat());
    let plain = set(&["--cwd", "/etc", "-e", "A=1", "--ok-codes", "4", "web", "--", "echo $A $PWD; exit 4"]);
    has(&plain, json!({"timeout": 600, "timeout_message": "A run is stopped after 10 minutes."}));
    has(&set(&["--timeout", "2h"]), json!({"timeout": 7200}));
    mentions(stdout(&convoi.cli(&["schedules", "show", "report"])), &["stopped after 2 hours"]);
    let run = convoi.json(&["schedules", "run", "report"]);
    has(&run, json!({"status": "completed", "stdout": "1 /etc\n", "schedule": "report"}));
    fails(&set(&["--verify"]), "unknown_argument", &["verify"]);

    has(&set(&["--sync", "web:/etc/skel", "skeleton", "--exclude", ".profile"]), json!({"timeout": 0}));
    has(&convoi.json(&["schedules", "run", "report"]), json!({"status": "completed"}));
    assert_eq!(convoi.sh("ls -A skeleton"), ".bash_logout\n.bashrc");

    let helps = convoi.helps("Commands:");
    let flags = |verb: &str| {
        let help = &helps.iter().find(|(name, _)| name == verb).unwrap().1;
        help.split_whitespace().filter(|word| word.starts_with("--")).map(str::to_owned).collect::<Vec<_>>()
    };
    let of_one_call = ["--stream", "--detach", "--dry-run", "--yes", "--idempotency-key", "--run-at", "--after"];
    for flag in ["exec", "cp", "sync"].into_iter().flat_map(flags) {
        assert!(flags("schedules set").contains(&flag) || of_one_call.contains(&flag.as_str()), "{flag}");
    }
}
