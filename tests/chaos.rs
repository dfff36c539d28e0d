//! Jobs under random faults. CONVOI_CHAOS=JOBS,FAULTS,SEED makes the run longer.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::support::*;

const UNFINISHED_AT_MOST: usize = 60;

fn command(number: usize) -> String {
    format!(
        "echo {number} >>/tmp/markers; echo begun {number}; sleep 0.{:02}; echo ended {number}; echo note {number} >&2; exit {}",
        number * 7 % 30,
        number % 3
    )
}

fn evidence(convoi: &Convoi, sshd: &Sshd) -> String {
    let server =
        "ps -e --forest -o pid,etime,wchan:20,args; cd /home/tester/.convoi/jobs; grep -s '' *.*.*; ls folders/*";
    convoi.sh("cat ../data/logs/* | grep -v 'job ended' | tail -n 40") + &sshd.sh(server)
}

#[test]
fn every_acknowledged_job_runs_once_and_ends_right() {
    let setting = std::env::var("CONVOI_CHAOS").unwrap_or_else(|_| "300,20,1".into());
    let [jobs, faults, seed] = setting.split(',').map(|number| number.parse().unwrap()).collect::<Vec<usize>>()[..]
    else {
        panic!("JOBS,FAULTS,SEED")
    };
    let Lab { mcp, convoi, sshd, relay } = &mut Lab::new(
        "[ssh]\nkeepalive = '1s'\nconnect_timeout = '4s'\n[queue]\nretry_delay = '100ms'\nmax_per_server = 16",
        "",
    );
    let (mut random, mut ids, mut inflicted) =
        (fastrand::Rng::with_seed(seed as u64), Vec::new(), BTreeMap::<&str, usize>::new());
    let mut begun = 0;
    for round in 1..=faults {
        let (first, last) = (begun, jobs * round / faults);
        let requests: Vec<_> = (first..last)
            .map(|number| {
                mcp.begin(
                    "task_exec",
                    json!({"alias": "far", "cmd": command(number), "ok_codes": [0, 1, 2], "retries": 9, "wait": 0}),
                )
            })
            .collect();
        // The fault falls after a random number of further commands have started, or amid the submissions.
        let awaited = random.usize(first.saturating_sub(UNFINISHED_AT_MOST / 2)..=last);
        let waited = catch_unwind(AssertUnwindSafe(|| {
            until("enough commands have started", || {
                sshd.sh("cat /tmp/markers 2>/dev/null | wc -l").parse::<usize>().unwrap() >= awaited
                    || convoi.pid().is_none()
            })
        }));
        assert!(waited.is_ok(), "round {round}: {}\n{}", convoi.json(&["jobs"]), evidence(convoi, sshd));
        let fault = random.choice(["kill", "kill", "cut", "cut in a packet", "stall", "sshd restart"]).unwrap();
        *inflicted.entry(fault).or_default() += 1;
        match fault {
            "kill" => convoi.kill(),
            "cut" => relay.cut(),
            "cut in a packet" => relay.cut_after(random.u64(..20_000), false),
            "stall" => {
                relay.release();
                relay.hold(random.choice([&[Way::Up][..], &[Way::Down], &[Way::Up, Way::Down]]).unwrap());
            }
            _ => sshd.restart(),
        }
        let replies: BTreeMap<_, _> =
            requests.iter().map(|_| mcp.reply()).map(|reply| (reply["id"].as_u64(), reply)).collect();
        ids.extend(replies.values().map(|reply| text(&reply["result"]["structuredContent"]["id"]).to_owned()));
        begun = last;
        for status in ["failed", "crashed"] {
            let wrong = mcp.call("task_queue", json!({"status": status}));
            assert!(
                items(&wrong["jobs"]).is_empty(),
                "round {round}, after {fault}: {wrong}\n{}",
                evidence(convoi, sshd)
            );
        }
    }
    relay.release();
    let mut redialled = 0;
    for (number, id) in ids.iter().enumerate() {
        let job = mcp.ended(id);
        let (out, err) = (format!("begun {number}\nended {number}\n"), format!("note {number}\n"));
        has(
            &job,
            json!({"status": "completed", "exit_code": number % 3, "stdout": out, "stderr": err, "warnings": null}),
        );
        redialled += usize::from(items(&job["attempts"]).len() > 1);
    }
    assert_eq!(
        sshd.sh("sort -n /tmp/markers | xargs echo | xargs"),
        sshd.sh(&format!("seq 0 {} | xargs echo | xargs", jobs - 1))
    );
    println!("{jobs} jobs ran once each through {inflicted:?}; {redialled} needed a retry to connect");
}
