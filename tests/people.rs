//! People with roles, who reach a daemon elsewhere.

use std::collections::BTreeSet;

use crate::support::*;

const ROLES: [&str; 4] = ["agent", "viewer", "approver", "operator"];
const TOKENS: &str = "[http.tokens.agent]\nsecret = 'agent-secret'
    [http.tokens.viewer]\nsecret = 'viewer-secret'\nrole = 'viewer'
    [http.tokens.approver]\nsecret = 'approver-secret'\nrole = 'approver'
    [http.tokens.operator]\nsecret = 'operator-secret'\nrole = 'operator'
    [http.tokens.limited]\nsecret = 'limited-secret'\nrole = 'operator'\nservers = ['web']";

fn team() -> (Lab, Http) {
    let lab = Lab::with_stand_in("[policy]\nask = ['wipe-demo']");
    lab.add_runbook("look", "alias: web\nsteps: [{name: look, run: 'true'}]");
    lab.convoi.add_config("[notify.ops]\ncommand = 'cat'");
    let http = Http::serve(&lab.convoi, TOKENS);
    (lab, http)
}

/// Another machine, which has nothing but the address and a token.
fn colleague(http: &Http, token: &str) -> Convoi {
    let mut convoi = Convoi::new("");
    let secret = format!("{token}-secret");
    convoi.variables = vec![("CONVOI_URL".into(), http.url.clone()), ("CONVOI_TOKEN".into(), secret)];
    convoi
}

/// The flags that make curl a signed-in browser.
fn sign_in(person: &Convoi, http: &Http) -> Vec<String> {
    let url = stdout(&person.cli(&["dashboard", "--no-open"]));
    assert!(url.starts_with(&http.url), "{url}");
    let landing =
        person.sh(&format!("curl -s --noproxy '*' -c jar -o /dev/null -w '%{{redirect_url}}' '{}'", url.trim()));
    let key = landing.split_once("#key=").unwrap().1;
    let jar = person.path("work/jar").display().to_string();
    vec!["-b".into(), jar, "-H".into(), format!("convoi-key: {key}")]
}

fn post(person: &Convoi, flags: &[String], url: &str) -> (u16, String) {
    let mut curl = person.program("curl");
    curl.args(["-s", "--noproxy", "*", "-o", "body", "-w", "%{http_code}", "-H", "content-type: application/json"]);
    let status = stdout(&curl.args(flags).args(["-d", "{}", url]).output().unwrap());
    (status.parse().unwrap(), String::from_utf8_lossy(&std::fs::read(person.path("work/body")).unwrap()).into())
}

/// Of the call itself, and not of a job that it shows.
fn error_code(reply: &str) -> Value {
    let reply: Value = serde_json::from_str(reply).unwrap_or_default();
    if reply.get("id").is_some() { Value::Null } else { reply["error"]["code"].clone() }
}

/// Each verb, and the initials of the roles that may use it. `DONE`, `FAILED` and `ASKED` stand for jobs.
const VERBS: &str = "avpo jobs
    avpo status DONE
    avpo logs DONE
    avpo wait DONE
    avpo servers list
    avpo servers status web
    avpo call task_queue
    avpo daemon status
    -vpo runbooks list
    -vpo runbooks show look
    avpo runbooks schema
    avpo schedules list
    avpo schedules show kept
    avpo completions bash
    avpo man
    avpo init --clients
    avpo help
    -vpo audit list
    -vpo audit export
    -vpo audit verify
    -vpo rooms list
    -vpo rooms read team
    -vpo notify list
    -vpo nodes list
    -vpo dashboard --no-open
    --po rooms send team hello
    --po approve ASKED
    --po deny ASKED
    a--o exec web true
    a--o cp -f web:/etc/passwd far:copy
    a--o sync web:/etc/skel far:skeleton
    a--o run look
    a--o retry -d FAILED
    a--o cancel ASKED
    a--o schedules set own --every 1d web true
    a--o schedules pause own
    a--o schedules resume own
    ---o schedules run own
    a--o schedules remove own
    ---o rooms close team
    ---o rooms open team
    ---o servers trust web FINGERPRINT
    ---o notify test ops
    ---o nodes drain none
    ---o nodes resume none
    ---o nodes forget none
    ---o check
    ---o export out.jsonl
    ---o backup out.tar.gz
    ---- mcp
    ---- import .
    ---- restore out.jsonl
    ---- recover
    ---- daemon run
    ---- daemon start
    ---- daemon service
    ---o daemon stop";
const ROUTES: [(&str, &str); 4] =
    [("avpo", "/daemon/status"), ("-vpo", "/daemon/dashboard"), ("---o", "/daemon/export"), ("---o", "/daemon/backup")];
const DASHBOARD_CALLS: &str = "-vpo task_queue task_status task_output server_list fleet_status schedule_list
    -vpo operator/rooms operator/room_read operator/activity operator/stages operator/transfers operator/audit
    -vpo operator/batch_groups operator/overview operator/graph operator/terminal operator/job_request
    -vpo operator/runbooks operator/notices
    --po operator/decide
    ---o task_cancel task_retry runbook_run schedule_set operator/schedule_run
    ---- task_exec operator/notice_test";

#[test]
fn every_route_and_verb_keeps_to_every_role() {
    let (mut lab, http) = team();
    let helps = lab.convoi.helps("Commands:");
    let leaves = helps.iter().filter(|(_, help)| !help.contains("\nCommands:")).map(|(verb, _)| verb);
    let rows: Vec<_> = VERBS.lines().map(|row| row.trim().split_once(' ').unwrap()).collect();
    let untried: BTreeSet<_> = leaves.filter(|verb| !rows.iter().any(|(_, line)| line.starts_with(*verb))).collect();
    assert_eq!(untried, BTreeSet::new());

    let done = lab.mcp.exec("web", "echo done");
    lab.mcp.call("join_room", json!({"room_id": "team", "display_name": "deployer"}));
    let fingerprint = lab.sshd.sh("ssh-keygen -lf /etc/ssh/host.pub | cut -d' ' -f2");
    lab.convoi.json(&["schedules", "set", "kept", "--every", "1d", "web", "true"]);
    let mut wrong = Vec::new();
    for (index, role) in ROLES.into_iter().enumerate() {
        let person = colleague(&http, role);
        let mut judge = |roles: &str, what: &str, is_allowed: bool, said: String| {
            if is_allowed != (roles.as_bytes()[index] != b'-') {
                wrong.push(format!("{role}: {what}: {said:.300}"));
            }
        };
        let bearer = ["-H".to_owned(), format!("Authorization: Bearer {role}-secret")];
        for (roles, path) in ROUTES {
            let (status, body) = post(&person, &bearer, &format!("{}{path}", http.url));
            judge(roles, path, status == 200, body);
            assert_eq!(post(&person, &[], &format!("{}{path}", http.url)).0, 401);
        }
        for (roles, path) in [("avpo", "/metrics"), ("avpo", "/healthz"), ("----", "/dashboard/api/words")] {
            let (status, body) = http.bearing(&format!("{role}-secret")).get(path, &[]);
            judge(roles, path, status == 200, body);
        }
        let browser = if role == "agent" { bearer.to_vec() } else { sign_in(&person, &http) };
        for (roles, tools) in DASHBOARD_CALLS.lines().map(|row| row.trim().split_once(' ').unwrap()) {
            for tool in tools.split(' ') {
                let (status, body) = post(&person, &browser, &format!("{}/dashboard/api/call/{tool}", http.url));
                let is_refused = ["denied", "forbidden"].iter().any(|code| error_code(&body) == *code);
                judge(roles, tool, status == 200 && !is_refused, body);
            }
        }
        for (roles, line) in &rows {
            let word = |word: &str| match word {
                "DONE" => text(&done["id"]).to_owned(),
                "FAILED" => text(&lab.mcp.exec("web", "false")["id"]).to_owned(),
                "ASKED" => lab.mcp.start("web", "wipe-demo", json!({})),
                "FINGERPRINT" => fingerprint.clone(),
                _ => word.to_owned(),
            };
            let output = person.command(&["--json"]).args(line.split(' ').map(word)).output().unwrap();
            let said = stdout(&output) + &stderr(&output);
            let code = error_code(&stdout(&output));
            // These have no schedule of their own to pause.
            let is_refused = ["denied", "unknown_tool", "usage", "unknown_schedule"].iter().any(|known| code == *known);
            // The test machine's load counts as a problem, and this daemon has no nodes to change.
            let has_worked = output.status.success()
                || said.contains("with_problems")
                || said.contains("convoi nodes")
                || said.contains("in no cluster");
            judge(roles, line, has_worked, said.clone());
            judge(roles, line, !is_refused, said);
        }
        assert!(!person.path("data/queue").exists(), "a daemon was started on the colleague's machine");
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    until("the operator has stopped the daemon", || lab.convoi.pid().is_none());
}

#[test]
fn an_approver_sees_the_whole_request_nobody_approves_their_own_and_records_name_everyone() {
    let (mut lab, http) = team();
    let [approver, operator] = ["approver", "operator"].map(|role| colleague(&http, role));
    let long = format!("wipe-demo {} the-end", "x".repeat(20_000));
    let id = stdout(&operator.cli(&["exec", "-d", "web", "--", &long])).trim().to_owned();
    fails(&operator.json(&["approve", &id]), "denied", &["own request"]);
    assert!(!operator.cli(&["exec", "--yes", "web", "wipe-demo"]).status.success());
    mentions(stdout(&approver.cli(&["status", &id])), &[&long, "token:operator"]);
    assert_eq!(lab.wipes(), 0);
    assert!(approver.cli(&["approve", &id]).status.success());
    let job = operator.json(&["wait", &id]);
    has(&job, json!({"status": "completed", "who": "token:operator", "approval": {"approved_by": "token:approver"}}));

    let unwanted = lab.mcp.start("web", "wipe-demo", json!({}));
    approver.json(&["deny", &unwanted, "--reason", "after the backup"]);
    let job = lab.mcp.status(&unwanted);
    has(&job, json!({"who": "agent:tests"}));
    mentions(&job["error"]["message"], &["token:approver", "after the backup"]);
    let records = stdout(&approver.cli(&["audit", "export", "--id", &unwanted]));
    mentions(records, &[r#""name":"tests""#, "token:approver", "after the backup"]);
    let account = lab.convoi.sh("id -un");
    has(&lab.convoi.json(&["exec", "web", "true"]), json!({"who": format!("operator:{account}")}));
    assert_eq!(lab.wipes(), 1);
}

#[test]
fn a_colleague_gets_output_and_exit_codes_and_never_the_daemons_own_files() {
    let (lab, http) = team();
    let operator = colleague(&http, "operator");
    let output = operator.cli(&["exec", "web", "--", "seq 200000; echo oops >&2; exit 7"]);
    assert_eq!((output.status.code(), stdout(&output).lines().count()), (Some(7), 200_000));
    mentions(stderr(&output), &["oops"]);
    let config = lab.convoi.path("config.toml").display().to_string();
    operator.write("work/note", "mine");
    for words in [
        &["cp", "note", "web:"][..],
        &["cp", &config, "web:"],
        &["cp", "web:/etc/passwd", "."],
        &["sync", ".", "web:tree"],
        &["schedules", "set", "copy", "--every", "1d", "--cp", &config, "web:"],
        &["audit", "verify", &config],
    ] {
        fails(&operator.json(words), "denied", &["another machine"]);
    }
    let upload = json!({"alias": "web", "direction": "upload", "local": config, "remote": "."});
    fails(&operator.json(&["call", "task_transfer", &upload.to_string()]), "denied", &[]);
    assert_eq!(lab.sshd.sh("ls /home/tester"), "");
    fails(&colleague(&http, "nobody").json(&["jobs"]), "unauthorized", &[]);
    lab.convoi.write("config.toml", lab.convoi.read("config.toml").replace("operator-secret", "viewer-secret"));
    fails(&colleague(&http, "viewer").json(&["jobs"]), "unauthorized", &["operator", "viewer"]);
}

#[test]
fn a_token_with_servers_sees_and_decides_only_what_is_on_them() {
    let (mut lab, http) = team();
    let limited = colleague(&http, "limited");
    let own = lab.mcp.exec("web", "echo needle");
    let other = lab.mcp.exec("far", "echo needle elsewhere");
    for words in [&["jobs"][..], &["jobs", "--search", "needle"], &["jobs", "--output", "needle"]] {
        assert_eq!(column(&limited.json(words)["jobs"], "id"), json!([own["id"]]));
    }
    fails(&limited.json(&["logs", text(&other["id"])]), "unknown_id", &[]);
    assert!(!stdout(&limited.cli(&["audit", "export"])).contains("elsewhere"));
    let both = lab.mcp.start("web,far", "wipe-demo", json!({}));
    for words in [&["approve", &both][..], &["exec", "far", "true"], &["backup", "all"], &["daemon", "stop"]] {
        assert!(limited.json(words)["error"].is_object(), "{words:?}");
    }
    has(&lab.mcp.status(&both), json!({"status": "awaiting_approval"}));
}

#[test]
fn a_browser_has_its_tokens_rights_and_loses_them_with_the_token() {
    let (mut lab, http) = team();
    let id = lab.mcp.start("web", "wipe-demo", json!({}));
    colleague(&http, "viewer").browse("colleague.js", &[&id, "viewer"]);
    assert_eq!(lab.wipes(), 0);
    let approver = colleague(&http, "approver");
    approver.browse("colleague.js", &[&id, "approver"]);
    has(&lab.mcp.status(&id), json!({"status": "completed", "approval": {"approved_by": "token:approver"}}));

    let browser = sign_in(&approver, &http);
    let status = || post(&approver, &browser, &format!("{}/dashboard/api/call/task_queue", http.url)).0;
    assert_eq!(status(), 200);
    let table = "[http.tokens.approver]\nsecret = 'approver-secret'\nrole = 'approver'";
    lab.convoi.write("config.toml", lab.convoi.read("config.toml").replace(table, ""));
    assert_eq!(status(), 401);
}

#[test]
fn only_an_operator_reads_the_input_and_the_variables_of_a_job() {
    let (mut lab, http) = team();
    let job = lab.mcp.exec_with("web", "true", json!({"stdin": "private input", "env": {"MOT": "private\nvalue"}}));
    let request =
        |role| colleague(&http, role).json(&["call", "operator/job_request", &json!({"id": job["id"]}).to_string()]);
    assert_eq!(column(&request("approver")["fields"], "value"), json!(["MOT=***", "true", "***"]));
    assert_eq!(column(&request("operator")["fields"], "value"), json!(["MOT=private\nvalue", "true", "private input"]));
}
