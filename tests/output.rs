//! Long output, pages, searches and encodings.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::support::*;

fn pages(mcp: &mut Mcp, asked: Value) -> Vec<Value> {
    let mut pages = vec![mcp.call("task_output", asked.clone())];
    while let Some(last) = pages.last().filter(|last| last["eof"] == false) {
        pages.push(mcp.call("task_output", with(asked.clone(), json!({"offset": last["next_offset"]}))));
    }
    pages
}

fn joined(pages: &[Value]) -> String {
    pages.iter().map(|page| text(&page["data"])).collect()
}

#[test]
fn heavy_output_on_both_streams_is_cut_in_the_reply_and_paged_exactly() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    mcp.exec("web", "true");
    let idle = convoi.memory("VmHWM");
    let id = mcp.start("web", "seq 4000000 & seq 4000000 >&2; wait", json!({}));
    let (job, expected) = (mcp.ended(&id), convoi.sh("seq 4000000") + "\n");
    has(
        &job,
        json!({"status": "completed", "truncated": true, "stdout_bytes": expected.len(), "stderr_bytes": expected.len()}),
    );
    assert!(
        job.to_string().len() < 16_000
            && text(&job["stdout"]).starts_with("1\n2\n")
            && text(&job["stderr"]).ends_with("\n4000000\n")
    );
    assert!(convoi.memory("VmHWM") < idle + 24.0);
    assert!(joined(&pages(mcp, json!({"id": id, "stream": "stderr"}))) == expected);
    assert!(stdout(&convoi.cli(&["logs", &id])) == expected);
    has(&mcp.call("task_output", json!({"id": id, "tail": 2})), json!({"data": "3999999\n4000000\n", "eof": true}));
    assert_eq!(
        joined(&pages(mcp, json!({"id": id, "grep": "^[1-3]9{6}$", "limit": 10}))),
        "1999999\n2999999\n3999999\n"
    );
    has(&mcp.call("task_output", json!({"id": id, "offset": 1u64 << 62})), json!({"data": "", "eof": true}));
    fails(&mcp.call("task_output", json!({"id": id, "grep": "("})), "bad_argument", &["("]);
}

#[test]
fn output_is_read_and_awaited_while_the_job_runs() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    let id = mcp.start(
        "web",
        "echo first; until [ -e /tmp/go ]; do sleep 0.05; done; echo second; echo ready; sleep 99",
        json!({}),
    );
    has(
        &mcp.call("task_output", json!({"id": id, "wait": 30})),
        json!({"data": "first\n", "next_offset": 6, "eof": false, "status": "running"}),
    );
    mcp.begin("task_output", json!({"id": id, "grep": "ready", "wait": 30}));
    sshd.sh("touch /tmp/go");
    has(&mcp.finish(), json!({"data": "ready\n", "eof": false}));
}

#[test]
fn output_that_trickles_is_whole_and_a_loss_on_the_server_is_said() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    let trickle = mcp.exec("web", "for n in $(seq 700); do echo $n; sleep 0.001; done");
    has(&trickle, json!({"status": "completed", "stdout_bytes": 2692, "warnings": null}));
    // Under sudo the runner is a shell, whose copiers are processes of their own.
    let id = mcp.start(
        "web",
        "trap '' PIPE; echo kept; until [ -e /tmp/go ]; do sleep 0.05; done; echo lost; true",
        json!({"sudo": true}),
    );
    mcp.when(&id, |job| job["stdout"] == "kept\n");
    let copiers = format!("ps -o ppid=,pid=,comm= -p '{}' | sed -n 's/ dd$//p'", sshd.job_pids(&id));
    sshd.sh(&format!("kill -9 $({copiers}); touch /tmp/go"));
    has(&mcp.ended(&id), json!({"truncated": true, "output_incomplete": true}));
    mentions(&mcp.call("task_output", json!({"id": id}))["warnings"], &["may be missing"]);
}

#[test]
fn past_the_limit_the_command_goes_on_and_its_end_and_totals_are_kept() {
    let lab = &mut Lab::new("[limits]\njob_output = '1 MiB'", "");
    lab.add_account("locked", "/bin/bash", "");
    lab.sshd.sh("chmod 555 /home/locked");
    let expected = lab.convoi.sh("seq 2000000") + "\n";
    let piped = lab.convoi.cli(&["exec", "web", "head -c 3M /dev/urandom"]);
    assert_eq!(piped.status.code(), Some(255));
    mentions(stderr(&piped), &["was not kept"]);
    for alias in ["web", "locked"] {
        let job = lab.mcp.exec(alias, "seq 2000000; test $(du -sk ~ | cut -f1) -lt 3000 && exit 6");
        has(&job, json!({"exit_code": 6, "truncated": true, "stdout_bytes": expected.len()}));
        let pages = pages(&mut lab.mcp, json!({"id": job["id"]}));
        for page in &pages {
            assert!(expected[page["offset"].as_u64().unwrap() as usize..].starts_with(text(&page["data"])));
        }
        let (kept, dropped) =
            (joined(&pages), pages.iter().filter_map(|page| page["dropped_bytes"].as_u64()).sum::<u64>());
        assert!(kept.ends_with(&expected[expected.len() - (1 << 20)..]) && kept.len() < 3 << 20);
        assert_eq!(kept.len() + dropped as usize, expected.len());
    }
}

#[test]
fn a_legacy_encoding_is_decoded_or_flagged_and_no_page_splits_a_character() {
    let lab = &mut Lab::default();
    lab.add_server("chinese", lab.sshd.port, "tester", "encoding = 'GBK'");
    let (mcp, greeting) = (&mut lab.mcp, r"printf '\304\343\272\303\n'");
    has(&mcp.exec("chinese", greeting), json!({"stdout": "你好\n", "lossy": null}));
    let unset = mcp.exec("web", greeting);
    has(&unset, json!({"lossy": true}));
    mentions(&unset["warnings"], &["UTF-8", "base64"]);
    has(
        &mcp.call("task_output", json!({"id": unset["id"], "encoding": "base64"})),
        json!({"data": BASE64_STANDARD.encode(b"\xc4\xe3\xba\xc3\n")}),
    );
    for (alias, character) in [("web", r"\344\275\240"), ("chinese", r"\304\343")] {
        let long = mcp.exec(alias, &format!("printf '{character}%.0s' $(seq 340000)"));
        has(&long, json!({"truncated": true, "lossy": null}));
        assert!(joined(&pages(mcp, json!({"id": long["id"], "limit": 10_001}))) == "你".repeat(340_000));
    }
}
