//! Reading runbook files, and `convoi check`.

use crate::support::*;

const HEAD: &str = "params:\n  version: {type: string}\nalias: web\nsteps:\n  - name: a\n";

#[test]
fn check_names_the_file_the_line_and_the_cause_of_each_mistake() {
    let convoi = Convoi::new("[servers.web]\nhost = '127.0.0.1'");
    let mistakes = [
        ("    run: echo {{ params.version }}", 6, "$PARAM_VERSION"),
        ("    run: x\n    undo: echo {{ steps.a.stdout }}", 7, "env"),
        ("    run: x\n    revert: {cmd: 'y {{ server.alias }}'}", 7, "$CONVOI_SERVER"),
        ("    run: echo $PARAM_VERSON", 6, "PARAM_VERSION"),
        ("    run: x\n    cwd: '{{ params.verison }}'", 7, "version"),
        ("    run: x\n    cwd: '{{ steps.a.stdout }}'", 7, "steps.a.stdout"),
        ("    run: x\n    cwd: '{{ params.version'", 7, "template"),
        ("    run: x\n    if: version", 7, "params"),
        ("    run: x\n    timout: 5", 7, "timeout"),
        ("    run: x\n    udno: y", 7, "undo"),
        ("    run: x\n    until: 60s", 7, "timeout"),
        ("    run: x\n  - {name: b, run: y, if: steps.a.stdout > 80}", 7, "| int"),
        ("    run: x\n  - {name: b, run: y, if: steps.a.status == 'ok'}", 7, "completed"),
        ("    run: x\n  - {name: b-c, run: y}\n  - {name: d, run: y, if: steps.b-c.stdout}", 8, "steps['b-c']"),
        ("    run: x\n    timeout: soon", 7, "soon"),
        ("    run: x\n    concurrency: 2", 7, "whole run"),
        ("    run: x\n    alias: wbe", 7, "web"),
        ("    run: x\n    env: {A: {secret: db}}", 7, "db"),
        ("    run: x\n    tool: task_exec", 5, "exactly one"),
        ("    tool: file_read", 6, "task_exec"),
        ("    tool: task_transfer\n    arguments:\n      direction: up\n      remote: a", 8, "upload"),
        ("    tool: task_reboot\n    sudo: true", 7, "arguments"),
        ("    run: x\n  - {name: a, run: y}", 7, "Two steps"),
        ("    run: x\nbefore: [{name: b, run: y}]", 7, "alias"),
        ("    run: x\nrolback: all", 7, "rollback"),
        ("    run: x\n    run: y", 7, "YAML"),
    ];
    for (at, (rest, ..)) in mistakes.iter().enumerate() {
        convoi.write(&format!("runbooks/{at:02}.yaml"), format!("{HEAD}{rest}\n"));
    }
    let checked = convoi.json(&["check"]);
    assert_eq!(items(&checked["problems"]).len(), mistakes.len(), "{checked}");
    for (at, (problem, (_, line, part))) in items(&checked["problems"]).iter().zip(mistakes).enumerate() {
        mentions(problem, &[&format!("{at:02}.yaml:{line}:"), part]);
    }
    assert_eq!(convoi.cli(&["check"]).status.code(), Some(1));
    fails(&convoi.json(&["run", "00", "version=1"]), "bad_runbook", &["00.yaml:6"]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let convoi = Convoi::new("[servers.web]\nhost = '127.0.0.1'\n[runbooks]\npaths = ['ours', 'one.yml']");
    let clean = format!(
        "{HEAD}    run: |\n      cd app\n      echo é\n    env: {{A: '{{{{ params.version }}}}', B: 1.10, C: true}}\n"
    );
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    convoi.write("one.yml", &clean);
    convoi.write("ours/windows.YAML", format!("\u{feff}---\n{clean}").replace('\n', "\r\n"));
    convoi.write("ours/wide.yaml", utf16);
    convoi.write("ours/README.md", "Not a runbook.");
    let plan = |name| convoi.json(&["run", name, "version=2", "--dry-run"])["servers"].take();
    has(
        &plan("one"),
        json!([{"steps": [{"work": "env: A=2\nenv: B=1.10\nenv: C=true\ncmd: cd app\n  | echo é\n  |"}]}]),
    );
    assert_eq!([plan("windows"), plan("wide")], [plan("one"), plan("one")]);
    assert_eq!(column(&convoi.json(&["runbooks"])["runbooks"], "name"), json!(["one", "wide", "windows"]));
    mentions(stdout(&convoi.cli(&["runbooks", "show", "one"])), &[&clean]);
    convoi.write("ours/one.yaml", &clean);
    fails(&convoi.json(&["run", "one", "version=2"]), "bad_runbook", &["one.yml", "one.yaml"]);
    fails(&convoi.json(&["run", "windos"]), "unknown_runbook", &["windows"]);
}

#[test]
fn the_shipped_schema_is_fresh_and_accepts_the_examples() {
    let convoi = Convoi::new("");
    let path = format!("{PROJECT}/docs/reference/runbook.schema.json");
    let schema = stdout(&convoi.cli(&["runbooks", "schema"]));
    if std::env::var_os("CONVOI_REGENERATE").is_some() {
        std::fs::write(&path, &schema).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == schema,
        "{path} is stale: run this test with CONVOI_REGENERATE=1"
    );
    for file in project("ls examples/runbooks/*.yaml").lines() {
        let example: Value = serde_saphyr::from_str(&project(&format!("cat {file}"))).unwrap();
        convoi.write("work/example.json", example.to_string());
        let validate = format!("{PROJECT}/tests/client/venv/bin/python -m jsonschema -i example.json {path}");
        convoi.sh(&validate);
        convoi.write("work/example.json", with(example, json!({"rolback": "all"})).to_string());
        convoi.sh(&format!("! {validate}"));
    }
}

/// Clients refuse a result that its tool's schema does not describe.
#[test]
fn a_run_its_dry_run_and_its_jobs_fit_the_output_schema() {
    let lab = &mut Lab::default();
    lab.add_runbook(
        "one",
        "alias: web\nbefore: [{name: b, alias: web, run: 'true'}]\nsteps: [{name: a, run: 'false', undo: 'true'}]",
    );
    let listed = lab.mcp.request("tools/list", json!({}));
    let tool = items(&listed["result"]["tools"]).iter().find(|tool| tool["name"] == "runbook_run").unwrap();
    lab.convoi.write("work/schema.json", tool["outputSchema"].to_string());
    let plan = lab.mcp.call("runbook_run", json!({"name": "one", "dry_run": true}));
    let run = lab.mcp.call("runbook_run", json!({"name": "one"}));
    let jobs = lab.mcp.call("task_queue", json!({"batch_id": run["batch_id"]}));
    let job = lab.mcp.status(text(&jobs["jobs"][0]["id"]));
    assert!(job["steps"].is_array() && run["servers"].is_array() && plan["servers"].is_array());
    for result in [plan, run, job] {
        lab.convoi.write("work/result.json", result.to_string());
        lab.convoi.sh(&format!("{PROJECT}/tests/client/venv/bin/python -m jsonschema -i result.json schema.json"));
    }
}

#[test]
fn what_people_write_from_habit_means_what_they_expect_or_gets_a_word() {
    let convoi = Convoi::new("[servers.web]\nhost = '127.0.0.1'\nvars = { port = '8080' }");
    let plan = |steps: &str, version: &str| {
        convoi.write("runbooks/a.yaml", format!("{}{steps}", HEAD.replace("type: string", r"pattern: '^\d+$'")));
        convoi.json(&["run", "a", &format!("version={version}"), "--dry-run"])
    };
    let sound = plan("    sudo: yes\n    run: |\n      set -e\n      cd app\n      make", "1");
    mentions(&sound["servers"], &["sudo: root"]);
    has(&sound, json!({"warnings": null}));
    mentions(&plan("    run: |\n      cd app\n      make", "1")["warnings"], &["set -e"]);
    fails(&plan("    run: x", "١"), "bad_argument", &["version"]);
    fails(&plan("    run: x\n    if: server.vars.port > 9000", "1"), "bad_runbook", &["server.vars.port is text"]);
}
