//! The dashboard, in headless Chromium and from outside it.

use crate::support::*;

const RULES: &str = "[policy]\nask = ['wipe-demo']";

#[test]
fn a_person_watches_cancels_approves_and_switches_language_and_markup_stays_text() {
    let lab = Lab::with_stand_in(RULES);
    lab.convoi.browse("dashboard.js", &[]);
    assert_eq!(lab.sshd.sh("cat /tmp/wiped"), "wiped yes");
}

#[test]
fn every_page_fits_in_both_languages_and_at_both_widths() {
    let lab = Lab::with_stand_in(RULES);
    lab.add_nodes(12);
    lab.convoi.add_config(&format!("[servers.backup]\nhost = '127.0.0.1'\nport = {}\nuser = 'tester'", free_port()));
    lab.convoi.sh("truncate -s 20M release.tar");
    lab.add_runbook(
        "release",
        "alias: 'node[5-9]'\nconcurrency: 1\nbefore: [{name: migrate, alias: web, run: 'true'}]\nsteps:\n\
         - {name: drain, alias: web, run: 'true', undo: 'true'}\n- {name: switch, run: 'true', undo: 'true'}\n\
         - {name: health, run: 'test $USER != node7 || ls /srv/shop'}\n- {name: enable, alias: web, run: 'true'}",
    );
    lab.convoi.browse("pages.js", &[]);
}

#[test]
fn every_route_needs_the_sign_in_which_no_token_cookie_alone_or_other_site_gives() {
    let convoi = Convoi::new("");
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
    fails(&http.call("operator/activity", json!({"minutes": 1})), "unknown_tool", &[]);
    assert_ne!(http.get("/sign-in", &[]).0, 303);
    has(&convoi.json(&["audit", "--tool", "dashboard"]), json!({"who": "operator"}));
}
