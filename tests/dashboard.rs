//! The dashboard, in headless Chromium and Firefox, and from outside it.

use crate::support::*;

const RULES: &str = "[policy]\nask = ['wipe-demo']";

/// Runs a script of `tests/client/dashboard`, which adds to the config what else it needs.
fn browse(script: &str, browser: &str) {
    let mut lab = Lab::with_stand_in(RULES);
    lab.add_nodes(12);
    lab.convoi.variables.push(("FIREFOX".into(), std::env::var("FIREFOX").expect("scripts/test names it")));
    lab.convoi.variables.push(("CONVOI_TEST_BROWSER".into(), browser.into()));
    let ports = [lab.sshd.port, free_port(), free_port(), free_port()].map(|port| port.to_string());
    lab.convoi.browse(&format!("dashboard/{script}.js"), &ports.each_ref().map(String::as_str));
}

#[test]
fn a_person_watches_cancels_approves_and_reads_all_that_ran() {
    browse("job", "chromium");
}

#[test]
fn a_person_does_the_same_in_firefox() {
    browse("job", "firefox");
}

#[test]
fn every_page_fits_and_is_accessible_in_both_languages_and_at_both_widths() {
    browse("pages", "chromium");
}

#[test]
fn every_page_fits_in_firefox() {
    browse("pages", "firefox");
}

#[test]
fn a_failed_batch_is_counted_drawn_and_linked_to_its_retry() {
    browse("batches", "chromium");
}

#[test]
fn the_overview_and_the_servers_say_what_is_wrong_and_why() {
    browse("incident", "chromium");
}

#[test]
fn lists_keep_their_focus_filters_and_pages_and_the_audit_joins_a_call_to_its_outcome() {
    browse("lists", "chromium");
}

#[test]
fn a_person_starts_a_runbook_pauses_a_schedule_and_reads_rooms_and_notices() {
    browse("procedures", "chromium");
}

#[test]
fn a_page_outlasts_a_dropped_ssh_tunnel_and_says_when_its_sign_in_has_ended() {
    browse("connection", "chromium");
}

#[test]
fn every_route_needs_the_sign_in_which_no_token_cookie_alone_or_other_site_gives() {
    let convoi = Convoi::new("[servers.web]\nhost = '127.0.0.1'\nport = 1");
    let http = Http::serve(&convoi, "[http.tokens.agent]\nsecret = 'agent-secret'");
    let url = text(&convoi.json(&["dashboard"])["url"]).to_owned();
    let origin = url.split("/sign-in").next().unwrap();
    assert!(origin.starts_with("http://127.0.0.1:"));
    let ask = |more: &str| convoi.sh(&format!("curl -si --noproxy '*' --max-time 20 {more}"));
    let signed = ask(&format!("-c jar '{url}'"));
    mentions(&signed, &["303", "HttpOnly", "SameSite=Lax"]);
    let key = signed.split("#key=").nth(1).unwrap().lines().next().unwrap().trim();
    let (cookie, both) = ("-b jar".to_owned(), format!("-b jar -H 'convoi-key: {key}'"));
    let post = "-H 'content-type: application/json' -d '{}'";
    for (route, manner, keys) in [
        ("", "", &cookie),
        ("main.js", "", &cookie),
        ("nothing/here", "", &cookie),
        ("api/words", "", &both),
        ("api/changes", "-I", &both),
        ("api/call/task_queue", post, &both),
        ("api/health", "-H 'content-type: application/json' -d '{\"alias\": [\"all\"]}'", &both),
    ] {
        let status = |more: &str| ask(&format!("{manner} {more} {origin}/{route}"))[9..12].to_owned();
        assert_eq!(status(keys), if route == "nothing/here" { "404" } else { "200" }, "{route}");
        let lacking =
            [String::new(), "-H 'authorization: Bearer agent-secret'".into(), format!("-H 'convoi-key: {key}'")];
        lacking
            .iter()
            .chain((keys == &both).then_some(&cookie))
            .for_each(|more| assert_eq!(status(more), "401", "{route} {more}"));
        for header in ["origin: http://127.0.0.1:1", "origin: null", "host: rebound.example"] {
            assert_eq!(status(&format!("{keys} -H '{header}'")), "403", "{route} {header}");
        }
    }
    mentions(ask(&format!("-H 'accept-language: fr-CA,en' '{url}'")), &["401", "a déjà servi", "default-src 'none'"]);
    mentions(ask(&format!("{both} {post} {origin}/api/call/task_exec")), &["forbidden"]);
    for (tool, written) in [("runbook_run", "text"), ("schedule_set", "arguments")] {
        let body = format!("-H 'content-type: application/json' -d '{}'", json!({written: "x"}));
        mentions(ask(&format!("{both} {body} {origin}/api/call/{tool}")), &["forbidden"]);
    }
    fails(&http.call("operator/activity", json!({"minutes": 1})), "unknown_tool", &[]);
    assert_ne!(http.get("/sign-in", &[]).0, 303);
    has(&convoi.json(&["audit", "--tool", "dashboard"]), json!({"who": "operator"}));
}
