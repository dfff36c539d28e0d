//! MCP over HTTP.

use crate::support::*;

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/client");
const SERVER: &str = "[servers.web]\nhost = '127.0.0.1'\nport = 1";

#[track_caller]
fn turned_away((status, body): (u16, String), expected: u16, code: &str) {
    assert_eq!(status, expected, "{body}");
    fails(&serde_json::from_str(&body).unwrap(), code, &[]);
}

#[test]
fn official_clients_work_at_once_and_the_daemon_reports_on_itself() {
    let lab = Lab::default();
    let http = Http::serve(&lab.convoi, "");
    let crowd =
        lab.convoi.program("node").args([&format!("{CLIENTS}/crowd.js"), &http.url, &http.secret, "10", "2"]).output();
    assert_eq!(stderr(&crowd.unwrap()), "");
    assert_eq!(lab.sshd.sh("wc -l </tmp/crowd; sort -u /tmp/crowd | wc -l"), "20\n20");
    has(&lab.convoi.json(&["audit", "--tool", "task_exec", "--limit", "1"]), json!({"who": "token:all"}));
    assert_eq!(http.bearing("").get("/healthz", &[]), (200, r#"{"status":"ok"}"#.into()));
    let samples = [
        "convoi_jobs_ended_total{status=\"completed\"} 20\n",
        "convoi_calls_total{tool=\"task_exec\",outcome=\"answered\"} 20\n",
    ];
    until("the last worker has left", || http.get("/metrics", &[]).1.contains(samples[0]));
    mentions(http.get("/metrics", &[]).1, &samples);
}

#[test]
#[rustfmt::skip]
fn the_conformance_scenarios_that_need_no_fixture_pass() {
    let scenarios = [
        "server-initialize@2025-11-25", "server-session-lifecycle@2025-11-25", "ping@2025-11-25", "tools-list@2025-11-25",
        "resources-list@2025-11-25", "prompts-list@2025-11-25", "completion-complete@2025-11-25", "server-sse-multiple-streams@2025-11-25",
        "dns-rebinding-protection@2025-11-25", "tools-list@2026-07-28", "resources-list@2026-07-28", "dns-rebinding-protection@2026-07-28",
        "caching@2026-07-28", "http-header-validation@2026-07-28", "sep-2164-resource-not-found@2026-07-28",
    ];
    let convoi = Convoi::new(SERVER);
    let (http, node) = (Http::serve(&convoi, ""), std::env::var("CONVOI_TEST_NODE").expect("scripts/test names it"));
    let output = convoi.program(&node).args([&format!("{CLIENTS}/conformance.js"), &http.url, &http.secret]).args(scenarios).output().unwrap();
    assert!(stdout(&output).lines().eq(scenarios), "{}{}", stdout(&output), stderr(&output));
}

#[test]
fn strangers_other_sites_and_excess_are_turned_away() {
    let convoi = Convoi::new(SERVER);
    let http = Http::serve(
        &convoi,
        "hosts = ['convoi.example']\norigins = ['https://app.example']\nbody = '10 KB'\nwaits = 1\nrate = 999",
    );
    for secret in ["", "all-secre", "ALL-SECRET"] {
        turned_away(http.bearing(secret).get("/metrics", &[]), 401, "unauthorized");
        turned_away(Http::finish(http.bearing(secret).send("tools/list", json!({}))), 401, "unauthorized");
    }
    has(&convoi.json(&["audit", "--limit", "1"]), json!({"who": "http", "verdict": "deny"}));
    for header in ["Host: evil.example", "Origin: https://evil.example", "Origin: null", "Origin: http://127.0.0.1:1"] {
        turned_away(http.get("/mcp", &[header]), 403, "forbidden");
    }
    for header in ["Host: Convoi.example:443", "Origin: https://app.example", &format!("Origin: {}", http.url)] {
        assert_eq!(http.get("/metrics", &[header]).0, 200, "{header}");
    }
    let large = json!({"name": "help", "arguments": {"tool": "x".repeat(10_000)}});
    turned_away(Http::finish(http.send("tools/call", large.clone())), 413, "too_large");
    let chunked = Http { flags: vec!["--header".into(), "Transfer-Encoding: chunked".into()], ..http.clone() };
    assert_eq!(Http::finish(chunked.send("tools/call", large)).0, 413);
    fails(&http.call("operator/audit_head", json!({})), "unknown_tool", &[]);
    fails(&http.call("task_exec", json!({"alias": "root@127.0.0.1", "cmd": "true"})), "unknown_alias", &[]);
    fails(
        &http.call(
            "task_transfer",
            json!({"alias": "web", "direction": "upload", "local": "/etc/passwd", "remote": "x"}),
        ),
        "denied",
        &[],
    );

    let later = json!({"alias": "web", "cmd": "true", "run_at": "2999-01-01T00:00:00Z"});
    let mut waiter = http.send("tools/call", json!({"name": "task_exec", "arguments": later}));
    until("it has its job", || convoi.json(&["jobs"])["jobs"][0].is_object());
    let wait = json!({"task_id": convoi.json(&["jobs"])["jobs"][0]["id"], "timeout_seconds": 0.05});
    fails(&http.call("wait_for_task", wait.clone()), "too_many_waits", &["1"]);
    has(&http.call("task_exec", later), json!({"status": "pending"}));
    waiter.kill().and_then(|()| waiter.wait()).unwrap();
    until("the wait of a client that has gone is over", || http.call("wait_for_task", wait.clone())["timeout"] == true);

    convoi.write("config.toml", convoi.read("config.toml").replace("rate = 999", "rate = 1"));
    until("the rate is passed", || http.get("/metrics", &[]).0 == 429);
    until("and recovers", || http.get("/metrics", &[]).0 == 200);
    convoi.write("config.toml", convoi.read("config.toml").replace("all-secret", "new-secret"));
    turned_away(http.get("/metrics", &[]), 401, "unauthorized");
}

#[test]
fn a_token_sees_and_reaches_only_its_servers_and_toolsets() {
    let Lab { mcp, convoi, .. } = &mut Lab::new("[policy]\nask = ['id']\n[groups.few]\nservers = ['web']", "");
    let tokens = "[http.tokens.ci]\nsecret = 'ci-secret'\nservers = ['group:few']\ntoolsets = ['default', 'inventory']";
    let ci = Http::serve(convoi, tokens).bearing("ci-secret");
    let member = ci.call("join_room", json!({"room_id": "jobs", "display_name": "ci"}));
    let (hidden, mixed) =
        (mcp.exec_with("far", "echo hidden", json!({"idempotency_key": "k"})), mcp.exec("all", "true"));
    for alias in ["web", "far", "all"] {
        mcp.call(
            "schedule_set",
            json!({"name": alias, "every": "1d", "tool": "task_exec", "arguments": {"alias": alias, "cmd": "true"}}),
        );
    }
    let own = ci.call("task_exec", json!({"alias": "all", "cmd": "true", "idempotency_key": "k"}));
    has(&own, json!({"status": "completed", "tasks": [{"alias": "web"}]}));
    for id in [text(&hidden["id"]), &text(&hidden["id"])[..6], text(&mixed["batch_id"])] {
        for tool in ["task_status", "task_output", "task_cancel", "task_retry"] {
            fails(&ci.call(tool, json!({"id": id})), "unknown_id", &[]);
        }
        fails(&ci.call("task_exec", json!({"alias": "web", "cmd": "true", "after": id})), "unknown_id", &[]);
        has(&ci.request("resources/read", json!({"uri": format!("convoi://jobs/{id}")})), json!({"result": null}));
    }
    let listening = json!({"room_id": "jobs", "client_id": member["client_id"], "timeout": 1});
    let completion = |name| json!({"ref": {"type": "ref/resource", "uri": "convoi://jobs/{id}"}, "argument": {"name": name, "value": ""}});
    let listings = ["task_queue", "server_list", "server_group_list", "fleet_status", "schedule_list"]
        .map(|tool| ci.call(tool, json!({})));
    let events = [(); 2].map(|()| ci.call("wait_for_message", listening.clone()));
    let offered = [ci.request("resources/list", json!({})), ci.request("completion/complete", completion("alias"))];
    for seen in listings.iter().chain(&events).chain(&offered).map(Value::to_string) {
        assert!(seen.contains("web") && !seen.contains("far") && !seen.contains("hidden"), "{seen}");
    }
    assert!(!ci.request("completion/complete", completion("id")).to_string().contains(text(&hidden["id"])));
    has(&ci.call("wait_for_message", listening), json!({"timeout": true}));
    has(&listings[4], json!({"schedules": [{"name": "web"}]}));
    fails(&ci.call("schedule_remove", json!({"name": "far"})), "unknown_schedule", &[]);
    fails(&ci.call("schedule_set", json!({"name": "all", "paused": true})), "denied", &[]);
    let copy = json!({"alias": "web", "direction": "server_to_server", "source_alias": "far", "remote": "x"});
    for (tool, arguments) in
        [("task_transfer", copy), ("task_queue", json!({"alias": "far"})), ("fleet_status", json!({"alias": "fra"}))]
    {
        fails(&ci.call(tool, arguments), "denied", &["this token's servers"]);
    }
    fails(&ci.call("server_add", json!({"alias": "x", "host": "127.0.0.1", "user": "x"})), "denied", &["limited"]);
    fails(&ci.call("policy_blocklist_list", json!({})), "toolset_off", &[]);

    // It offers elicitation, and is not asked to approve for itself. What it queued dies with it.
    let asked = ci.call("task_exec", json!({"alias": "web", "cmd": "id", "wait": 0}));
    convoi.write("config.toml", convoi.read("config.toml").replace(tokens, ""));
    convoi.cli(&["approve", text(&asked["id"])]);
    fails(&mcp.ended(text(&asked["id"])), "denied", &["token ci"]);
}

#[test]
fn tls_comes_from_files_and_nothing_plain_listens_beyond_loopback_unasked() {
    let convoi = Convoi::new(SERVER);
    convoi
        .sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ../tls.key -out ../tls.pem \
        -subj /CN=convoi -addext subjectAltName=IP:127.0.0.1 2>&1");
    let plain = Http::serve(&convoi, "certificate = 'tls.pem'\nkey = 'tls.key'");
    let flags = vec!["--cacert".into(), convoi.path("tls.pem").display().to_string()];
    let secure = Http { url: plain.url.replace("http", "https"), flags, ..plain.clone() };
    has(&secure.call("server_list", json!({})), json!({"total": 1}));
    assert_eq!(plain.get("/healthz", &[]).0, 0);
    convoi.write("tls.key", "spoilt");
    until("the operator is told", || convoi.json(&["jobs"])["warnings"].to_string().contains("tls.key cannot be used"));
    convoi.write("config.toml", SERVER);
    convoi.cli(&["jobs"]);
    until("it no longer listens", || secure.get("/healthz", &[]).0 == 0);
    // `check` reads the file and listens nowhere.
    fails(&Convoi::new("[http]\nlisten = '192.0.2.1:7722'").json(&["check"]), "bad_config", &["without TLS"]);
    has(&Convoi::new("[http]\nlisten = '192.0.2.1:7722'\nallow_plain = true").json(&["check"]), json!({"ok": true}));
}

#[test]
fn the_operator_is_told_of_a_certificate_or_a_token_that_cannot_be_read() {
    for (lines, code, part) in [
        ("certificate = 'no.pem'\nkey = 'no.key'", "bad_config", "no.pem"),
        ("[http.tokens.ci]\nsecret = { file = 'no.txt' }", "secret_unavailable", "Token ci"),
    ] {
        let checked = Convoi::new(&format!("[http]\nlisten = '127.0.0.1:7722'\n{lines}")).json(&["check"]);
        fails(&json!({"error": checked["problems"][0]}), code, &[part]);
    }
    let convoi = Convoi::new("");
    let http = Http::serve(&convoi, "[http.tokens.ci]\nsecret = { env = 'CONVOI_UNSET' }");
    until("the operator is told", || convoi.json(&["jobs"])["warnings"].to_string().contains("CONVOI_UNSET"));
    has(&http.call("task_queue", json!({})), json!({"jobs": [], "warnings": null}));
}

#[test]
fn a_token_is_not_told_the_failure_of_another_server_and_health_covers_the_audit() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    let http = Http::serve(convoi, "[http.tokens.few]\nsecret = 'few-secret'\nservers = ['web']");
    let failed = mcp.exec("far", "echo private >&2; false");
    let skipped = mcp.exec_with("web", "true", json!({"after": [failed["id"]]}));
    mentions(&skipped, &["private"]);
    let seen = http.bearing("few-secret").call("task_status", json!({"id": skipped["id"]}));
    assert!(seen["status"] == "skipped" && !seen.to_string().contains("private"), "{seen}");
    convoi.sh("cd ../data; mv audit.jsonl old; mkdir audit.jsonl");
    assert_eq!(http.get("/healthz", &[]).0, 503);
}

/// As a client of a revision that has sessions.
fn post(convoi: &Convoi, http: &Http, session: &str, seconds: u32, message: Value) -> String {
    let headers = "-H 'authorization: Bearer all-secret' -H 'content-type: application/json' -H 'accept: application/json, text/event-stream'";
    let body = with(message, json!({"jsonrpc": "2.0"}));
    convoi.sh(&format!(
        "curl -si --noproxy '*' --max-time {seconds} {headers} {session} -d '{body}' {}/mcp || true",
        http.url
    ))
}

/// The flag that names the session.
fn open_session(convoi: &Convoi, http: &Http) -> String {
    let client =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}});
    let opened = post(convoi, http, "", 30, json!({"id": 1, "method": "initialize", "params": client}));
    let session = format!("-H '{}'", opened.lines().find(|line| line.starts_with("mcp-session-id")).unwrap().trim());
    post(convoi, http, &session, 30, json!({"method": "notifications/initialized"}));
    session
}

#[test]
fn a_client_that_has_been_idle_goes_on_in_its_session() {
    let mut convoi = Convoi::new("");
    let library = convoi.sh("faketime now sh -c 'echo $LD_PRELOAD'");
    let clock = convoi.path("clock").display().to_string();
    convoi.write("clock", "+0");
    let variables = [("LD_PRELOAD", library), ("FAKETIME_TIMESTAMP_FILE", clock), ("FAKETIME_NO_CACHE", "1".into())];
    convoi.variables = variables.map(|(name, value)| (name.into(), value)).into();
    let http = Http::serve(&convoi, "");
    convoi.variables.clear();
    let session = open_session(&convoi, &http);
    let call = json!({"id": 2, "method": "tools/call", "params": {"name": "task_queue"}});
    convoi.write("clock", "+1h");
    // Each request has the daemon look at its clock.
    for _ in 0..5 {
        assert_eq!(http.get("/healthz", &[]).0, 200);
    }
    mentions(post(&convoi, &http, &session, 30, call.clone()), &["200 OK", r#""jobs":[]"#]);
    convoi.sh(&format!(
        "curl -s --noproxy '*' -X DELETE -H 'authorization: Bearer all-secret' {session} {}/mcp",
        http.url
    ));
    mentions(post(&convoi, &http, &session, 30, call), &["404"]);
}

#[test]
fn a_wait_that_its_client_drops_takes_no_message() {
    let convoi = Convoi::new("");
    let http = Http::serve(&convoi, "");
    let session = open_session(&convoi, &http);
    let member = http.call("join_room", json!({"room_id": "r", "display_name": "a"}));
    let listening = json!({"room_id": "r", "client_id": member["client_id"]});
    post(
        &convoi,
        &http,
        &session,
        2,
        json!({"id": 2, "method": "tools/call", "params": {"name": "wait_for_message", "arguments": listening}}),
    );
    convoi.cli(&["rooms", "send", "r", "hello"]);
    has(&http.call("wait_for_message", with(listening, json!({"timeout": 5}))), json!({"message": "hello"}));
}

#[test]
fn a_job_that_cannot_log_in_is_counted_once() {
    let convoi = Convoi::new("[servers.web]\nhost = '127.0.0.1'\nport = 1");
    let http = Http::serve(&convoi, "");
    for _ in 0..3 {
        has(&http.call("task_exec", json!({"alias": "web", "cmd": "true"})), json!({"status": "failed"}));
    }
    until("their workers have left", || http.get("/metrics", &[]).1.contains("convoi_slots_taken 0\n"));
    mentions(http.get("/metrics", &[]).1, &["convoi_jobs_ended_total{status=\"failed\"} 3\n"]);
}
