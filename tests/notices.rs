//! Notices, by webhook and by command.

use std::time::Duration;

use crate::support::*;

const SECRET: &str = "whsec_YSBrZXkgZm9yIHRoZSB0ZXN0cyBvZiBub3RpY2VzIQ==";

fn add_destination(convoi: &Convoi, name: &str, more: &str) -> Webhook {
    let hook = Webhook::start();
    convoi.add_config(&format!("[notify.{name}]\nurl = '{}'\n{more}", hook.url));
    hook
}

fn listed(convoi: &Convoi) -> Value {
    convoi.json(&["notify", "list"])
}

#[test]
fn a_failure_gives_one_signed_notice_with_its_cause_its_masked_stderr_and_what_to_do() {
    let Lab { mcp, convoi, .. } = &mut Lab::new("", "");
    convoi.add_config("[servers.unused]\nhost = '127.0.0.1'\nuser = 'x'\npassword = 'correct-horse-battery'");
    let hook = add_destination(convoi, "ops", &format!("secret = '{SECRET}'"));
    mcp.exec("web", "true");
    let job = mcp.exec("web", "seq 100 >&2; echo disk full, correct-horse-$(echo battery) >&2; exit 3");
    let request = hook.accepted(1).remove(0);
    let notice = request.json();
    has(&notice, json!({"event": "failed", "job": {"id": job["id"], "exit_code": 3, "who": "agent:tests"}}));
    let id = text(&job["id"]);
    mentions(text(&notice["message"]), &["Failed", "on web", "code 3", &format!("convoi retry {id}")]);
    mentions(text(&notice["stderr"]), &["100\ndisk full"]);
    assert!(!request.body.contains("correct-horse-battery") && !text(&notice["stderr"]).contains("\n50\n"));

    convoi.write("work/request.json", json!(request).to_string());
    let verify = |secret: &str| {
        let clients = format!("{PROJECT}/tests/client");
        convoi.sh(&format!("{clients}/venv/bin/python {clients}/verify_notice.py request.json {secret}"))
    };
    assert_eq!(verify(SECRET), text(&notice["id"]));
    assert_eq!(verify("whsec_YW5vdGhlciBrZXk="), "refused");
    until("it is listed as delivered", || listed(convoi)["deliveries"][0]["status"] == "delivered");
    has(&listed(convoi), json!({"deliveries": [{"id": notice["id"], "subject_id": id, "attempts": 1}]}));
}

#[test]
fn notices_outlast_kills_and_an_endpoint_that_is_down_in_order_and_with_their_ids() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    let hook = add_destination(convoi, "ops", "");
    let healthy = add_destination(convoi, "other", "");
    hook.answer_always(Webhook::SILENCE);
    let ids: Vec<_> = (1..=3).map(|code| mcp.exec("web", &format!("exit {code}"))["id"].clone()).collect();
    assert_eq!(items(&healthy.notices(3)).len(), 3);
    until("the first is under way", || !hook.requests().is_empty());
    hook.answer_always("503 Service Unavailable");
    convoi.kill();
    until("its error shows", || listed(convoi)["destinations"][0]["error"].is_object());
    fails(&listed(convoi)["destinations"][0], "notice_failed", &["503"]);
    has(&listed(convoi)["destinations"][0], json!({"name": "ops", "pending": 3}));
    convoi.kill();
    hook.answer_always(Webhook::ACCEPT);
    convoi.cli(&["jobs"]);
    let notices = hook.notices(3);
    assert_eq!(column(&column(&notices, "job"), "id"), json!(ids));
    let first = &hook.requests()[0];
    assert_eq!([&first.headers["webhook-id"][..], text(&first.json()["id"])], [text(&notices[0]["id"]); 2]);
}

#[test]
fn retries_back_off_and_honour_retry_after_and_a_notice_that_is_refused_gives_way() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    let hook = add_destination(convoi, "ops", "");
    hook.answer_next(&["429 Too Many Requests\r\nRetry-After: 3", "500 Oops"]);
    mcp.exec("web", "false");
    hook.accepted(1);
    let times: Vec<_> = hook.requests().iter().map(|request| request.at).collect();
    assert!(times[1].duration_since(times[0]).unwrap() >= Duration::from_millis(2990));
    assert!(times[2].duration_since(times[1]).unwrap() >= Duration::from_millis(400));

    hook.answer_next(&["400 Bad Request"; 5]);
    mcp.exec("web", "exit 2");
    mcp.exec("web", "exit 3");
    has(&hook.notices(2)[1], json!({"job": {"exit_code": 3}, "dropped": 1}));
    has(&listed(convoi)["deliveries"][1], json!({"status": "rejected", "attempts": 5}));
}

#[test]
fn a_full_backlog_drops_its_oldest_and_says_so() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    let hook = add_destination(convoi, "ops", "backlog = 2");
    hook.answer_always("503 Service Unavailable");
    (1..=5).for_each(|code| drop(mcp.exec("web", &format!("exit {code}"))));
    has(&listed(convoi), json!({"destinations": [{"pending": 2, "dropped": 3}]}));
    // A request for a notice that has been dropped since may still be on its way.
    until("the oldest that is left is tried", || hook.requests().iter().any(|it| it.json()["job"]["exit_code"] == 4));
    hook.answer_always(Webhook::ACCEPT);
    let notices = hook.notices(2);
    has(&notices, json!([{"job": {"exit_code": 4}, "dropped": 3}, {"job": {"exit_code": 5}, "dropped": null}]));
    mentions(&notices[0]["message"], &["never reached this destination: 3"]);
}

#[test]
fn a_servers_text_stays_text_in_slack_and_in_a_commands_input() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    let slack = add_destination(convoi, "chat", "format = 'slack'");
    convoi.add_config("[notify.mail]\nformat = 'text'\ncommand = 'cat >draft.txt; mv draft.txt $CONVOI_EVENT.txt'");
    mcp.exec("web", r"printf '<!channel> <http://x|y> &\n~!touch ran\n.\n\033[2J$(touch ran)\n' >&2; exit 1");
    let posted = &slack.notices(1)[0];
    mentions(text(&posted["text"]), &["| &lt;!channel&gt; &lt;http://x|y&gt; &amp;"]);
    assert!(posted["mrkdwn"] == false && !text(&posted["text"]).contains('<'));
    until("the command has run", || convoi.path("failed.txt").exists());
    let mail = convoi.read("failed.txt");
    mentions(&mail, &["| ~!touch ran", "$(touch ran)"]);
    assert!(!mail.contains('\x1b') && !mail.contains("\n~") && !mail.contains("\n."), "{mail}");
    assert!(!convoi.path("ran").exists());
}

#[test]
fn a_batch_is_one_event_and_filters_choose_by_event_and_server() {
    let Lab { mcp, convoi, .. } = &mut Lab::with_nodes("[policy]\nask = ['uname']", 3);
    let all = add_destination(convoi, "all", "events = ['failed', 'completed', 'approval', 'reminder']");
    let nodes = add_destination(convoi, "nodes", "servers = ['group:nodes']");
    mcp.exec("web", "false");
    let batch = mcp.exec("group:nodes", "echo no on $USER >&2; test $USER = node0");
    mcp.exec("group:nodes", "true");
    let asked = mcp.exec_with("node1", "uname", json!({"wait": 0}));
    mcp.start("web", "sleep 60", json!({"remind_after": 0.2}));
    let notices = all.notices(5);
    assert_eq!(column(&notices, "event"), json!(["failed", "failed", "completed", "approval", "reminder"]));
    has(&notices[1], json!({"job": null, "batch": {"batch_id": batch["batch_id"], "failed": ["node1", "node2"]}}));
    mentions(&notices[1]["stderr"], &["no on node"]);
    mentions(&notices[3]["message"], &[&format!("convoi approve {}", text(&asked["id"])), "agent:tests"]);
    assert_eq!(column(&nodes.notices(2), "event"), json!(["failed", "approval"]));
}

#[test]
fn the_first_success_of_a_schedule_or_a_runbook_after_a_failure_is_a_recovery() {
    let lab = Lab::default();
    let convoi = &lab.convoi;
    lab.add_runbook("deploy", "alias: web\nsteps: [{name: check, run: 'ls /tmp/mended'}]");
    let hook = add_destination(convoi, "ops", "schedules = ['nightly']\nrunbooks = ['deploy']");
    convoi.json(&["schedules", "set", "nightly", "--every", "1d", "web", "--", "ls /tmp/mended"]);
    let run_both = || {
        convoi.cli(&["schedules", "run", "nightly"]);
        convoi.cli(&["run", "deploy"]);
    };
    convoi.cli(&["exec", "web", "false"]);
    run_both();
    lab.sshd.sh("touch /tmp/mended");
    convoi.kill();
    run_both();
    run_both();
    lab.sshd.sh("rm /tmp/mended");
    convoi.cli(&["run", "deploy"]);
    let notices = hook.notices(5);
    assert_eq!(column(&notices, "event"), json!(["failed", "failed", "recovered", "recovered", "failed"]));
    has(&notices[2], json!({"title": "Works again: schedule nightly", "job": {"schedule": "nightly"}}));
    has(&notices[1], json!({"batch": {"runbook": "deploy"}}));
    mentions(&notices[1]["stderr"], &["/tmp/mended"]);
}

#[test]
fn a_run_that_does_not_start_is_told_of() {
    let Lab { convoi, .. } = &Lab::default();
    let hook = add_destination(convoi, "ops", "");
    convoi.json(&["schedules", "set", "slow", "--every", "1s", "web", "--", "sleep 60"]);
    let notice = &hook.notices(1)[0];
    has(notice, json!({"event": "missed", "schedule": {"name": "slow"}}));
    mentions(&notice["message"], &["convoi schedules run slow"]);
}

#[test]
fn a_trial_says_what_went_wrong_without_the_address_and_mistakes_in_the_config_are_named() {
    let convoi = &Convoi::new("[notify.broken]\ncommand = 'echo no such user >&2; exit 67'");
    let hook = add_destination(convoi, "ops", "schedules = ['nighlty']");
    convoi.add_config(&format!("[notify.dead]\nurl = 'http://127.0.0.1:{}/hidden-part'", free_port()));
    mentions(convoi.json(&["notify", "test", "ops"]), &["accepted", "nighlty"]);
    has(&hook.notices(1), json!([{"event": "test"}]));
    fails(&convoi.json(&["notify", "test", "broken"]), "notice_failed", &["67", "no such user"]);
    let dead = convoi.json(&["notify", "test", "dead"]);
    fails(&dead, "notice_failed", &["refused"]);
    assert!(!dead.to_string().contains("hidden-part"));
    fails(&convoi.json(&["notify", "test", "opz"]), "unknown_name", &["ops"]);
    for (table, cause) in [
        ("", "either `url` or `command`"),
        ("url = 'example.org/hook'", "https://"),
        ("command = 'cat'\nsecret = 'eA=='", "signs webhooks"),
        ("command = 'cat'\nevents = ['faild']", "failed"),
        ("command = 'cat'\nservers = []", "at least one"),
        ("command = 'cat'\nservers = ['group:nowhere']", "nowhere"),
        ("url = 'http://127.0.0.1:1'\nsecret = 'not base64!'", "base64"),
    ] {
        let output = Convoi::new(&format!("[notify.ops]\n{table}")).cli(&["check"]);
        assert!(!output.status.success(), "{table}");
        mentions(stdout(&output) + &stderr(&output), &[cause]);
    }
}
