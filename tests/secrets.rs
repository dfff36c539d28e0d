//! Secrets, and what rules close, stay out of results and of the audit.

use crate::support::*;

const SECRET: &str = "correct-horse-22-chars";

fn lab() -> Lab {
    Lab::new(&format!("[defaults]\nsudo_password = '{SECRET}'"), "")
}

#[track_caller]
fn assert_hidden(text: impl ToString) {
    assert!(!text.to_string().contains(&SECRET[..8]), "{:.3000}", text.to_string());
}

#[test]
fn no_value_of_a_variable_reaches_the_audit() {
    let Lab { mcp, convoi, .. } = &mut Lab::new("[policy.servers.far]\nallow = ['true']\nseparate = true", "");
    let env = json!({"DATABASE_URL": "postgres://u:hunter2@h/db", "PLAIN": "hunter2"});
    let call = json!({"alias": "web", "cmd": "true", "env": env});
    for (tool, arguments) in [
        ("task_exec", call.clone()),
        ("task_exec", with(call.clone(), json!({"env": env.to_string()}))),
        ("task_exec", with(call.clone(), json!({"env": "PLAIN=hunter2"}))),
        ("task_exec", with(call.clone(), json!({"env": {"PLAIN": ["hunter2"]}}))),
        ("task_exec", with(call.clone(), json!({"alias": "far"}))),
        ("task_exec", json!({"alias": "web", "cmd": "true postgres://u:hunter2@h/db"})),
        ("task_workflow", json!({"steps": json!([{"name": "a", "tool": "task_exec", "arguments": call}]).to_string()})),
        ("schedule_set", json!({"name": "s", "every": "1d", "tool": "task_exec", "arguments": call})),
        ("shell_create", json!({"alias": "web", "env": env})),
    ] {
        mcp.call(tool, arguments);
    }
    let audit = convoi.read("data/audit.jsonl");
    assert!(audit.contains("DATABASE_URL") && !audit.contains("hunter2"), "{audit}");
}

#[test]
fn a_secret_is_masked_before_any_cut() {
    let Lab { mcp, convoi, .. } = &mut lab();
    for cut in [60, 200, 500, 1000, 4096] {
        let command = format!(": {} {SECRET}", "x".repeat(cut - 23));
        assert_hidden(mcp.exec("web", &command));
        assert_hidden(mcp.call("task_exec_sequence", json!({"alias": "web", "commands": [command]})));
        assert_hidden(mcp.exec_with("web", &command, json!({"dry_run": true})));
        assert_hidden(mcp.exec_with("web", "true", json!({"run_at": command, "priority": command})));
        assert_hidden(mcp.exec_with("web", "true", json!({"run_at": command})));
    }
    assert_hidden(stdout(&convoi.cli(&["jobs"])) + &stdout(&convoi.cli(&["audit"])) + &convoi.read("data/audit.jsonl"));
}

#[test]
fn a_secret_in_the_name_of_a_file_is_masked_in_every_field() {
    let Lab { mcp, convoi, .. } = &mut lab();
    mcp.exec("web", &format!("mkdir d e; cd d; touch a z {SECRET}; ln -s {SECRET} link; chmod 0 {SECRET}"));
    let (mut listed, mut cursor) = (Vec::new(), Value::Null);
    while listed.is_empty() || !cursor.is_null() {
        let page = mcp.call("file_list", json!({"source": on("web", "d"), "limit": 1, "cursor": cursor}));
        assert_hidden(&page);
        listed.push(page["entries"][0]["path"].clone());
        cursor = page["next_cursor"].clone();
    }
    assert_eq!(json!(listed), json!(["*".repeat(22), "a", "link", "z"]));
    for result in [
        mcp.call("diff_folders", json!({"source1": on("web", "d"), "source2": on("web", "e")})),
        mcp.download("web", "d", "copy", json!({"dry_run": true})),
        mcp.download("web", "d", "copy", json!({})),
        mcp.call("server_note_set", json!({"alias": "web", "description": SECRET})),
    ] {
        assert_hidden(&result);
        has(&result, json!({"masked": true}));
    }
    assert_hidden(convoi.read("data/audit.jsonl"));
}

#[test]
fn a_pattern_names_nothing_inside_a_closed_folder() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    mcp.exec("web", "mkdir -p app/open app/private/inner; touch app/open/a app/private/salaries app/private/inner/b; ln -s private app/link");
    convoi.add_config("[policy]\ndeny_paths = ['/home/tester/app/private']");
    for pattern in ["app/*/*", "app/**/*", "app/*/*/*", "app/p*/sal*", "app/l*/*"] {
        for is_dry in [true, false] {
            let result = mcp.download("web", pattern, "copy/", json!({"dry_run": is_dry, "force": true})).to_string();
            assert!(result.contains("denied") && !result.contains("salaries") && !result.contains("inner"), "{result}");
        }
    }
}

#[test]
fn a_closed_folder_stays_closed_however_a_command_spells_its_home() {
    let lab = &mut Lab::new("[policy]\ndeny_paths = ['/srv/deploy/app/private', '~/keys']", "");
    lab.sshd.sh("useradd --create-home --home-dir /srv/deploy --password '*' deploy");
    lab.add_server("deploy", lab.sshd.port, "deploy", "");
    for command in [
        "cat ~/app/private/x",
        "cat \"$HOME/app/private/x\"",
        "cat app/private/x",
        "cd app; cat private/x",
        "cd app && echo >private/x",
        "cat ~deploy/app/private/x",
        "cat ../deploy/app/private/x",
        "cat /srv/deploy/keys/x",
    ] {
        fails(&lab.mcp.exec("deploy", command), "denied", &[]);
        has(&lab.mcp.exec_with("deploy", command, json!({"dry_run": true})), json!({"verdict": "deny"}));
    }
    fails(&lab.mcp.exec("web", "cat ~deploy/app/private/x"), "denied", &[]);
    let shell = lab.mcp.call("shell_create", json!({"alias": "deploy"}));
    fails(
        &lab.mcp.call("shell_exec", json!({"session_id": shell["id"], "command": "cat ~/app/private/x"})),
        "denied",
        &[],
    );
    has(&lab.mcp.exec("deploy", "ls ~/ ."), json!({"status": "completed"}));
    has(&lab.mcp.exec("web", "echo ~/app/private/x"), json!({"status": "completed"}));
}
