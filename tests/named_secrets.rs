//! Named secrets in `env` and `stdin`.

use crate::support::*;

const SECRETS: &str = "[secrets.db]\nvalue = { file = 'db.password' }\nservers = ['web']\nagents = true
[secrets.root]\nvalue = { command = 'echo opens | sed s/s/-sesame/' }";

#[test]
fn a_named_secret_reaches_its_command_and_nothing_else() {
    let lab = &mut Lab::with_nodes(SECRETS, 1);
    lab.convoi.write("db.password", "it's-hunter2\nsecond line\n");
    let wait = "until [ -e /tmp/go ]; do sleep 0.1; done; printf %s \"$DB\" | cksum; cksum; rm /tmp/go";
    let sum = lab.convoi.sh("printf \"it's-hunter2\\nsecond line\" | cksum");
    for sudo in [false, true] {
        let id = lab.mcp.start(
            "web",
            &format!("echo begun; {wait}"),
            json!({"env": {"DB": {"secret": "db"}}, "stdin": {"secret": "db"}, "sudo": sudo}),
        );
        lab.mcp.when(&id, |job| job["stdout"] == "begun\n");
        assert_eq!(
            lab.sshd.sh(
                "{ cat /proc/[0-9]*/cmdline; grep -rs -D skip hunter /home; } 2>/dev/null | grep -c 'hunter[2]' || true"
            ),
            "0"
        );
        lab.convoi.kill();
        lab.sshd.sh("install -o tester /dev/null /tmp/go");
        has(&lab.mcp.ended(&id), json!({"status": "completed", "stdout": format!("begun\n{sum}\n{sum}\n")}));
    }
    let echoed = lab.mcp.exec_with("web", "echo \"$DB\"", json!({"env": {"DB": {"secret": "db"}}}));
    has(&echoed, json!({"stdout": "*".repeat(24) + "\n", "masked": true}));
    let by_operator =
        lab.convoi.cli(&["exec", "--secret-env", "A=root", "--secret-stdin", "root", "node0", "--", "echo $A; wc -c"]);
    assert_eq!(stdout(&by_operator), "***********\n11\n");
    assert!(lab.convoi.cli(&["export", "../data/export"]).status.success());
    assert_eq!(lab.convoi.sh("grep -rlE 'hunter2|open-sesame' ../data || true"), "");
}

#[test]
fn an_agent_gets_only_the_secrets_that_are_opened_to_it_where_they_may_go() {
    let lab = &mut Lab::with_nodes(SECRETS, 1);
    let with_secret = |name| json!({"env": {"A": {"secret": name}}});
    fails(&lab.mcp.exec_with("web", "true", with_secret("root")), "denied", &["root"]);
    fails(&lab.mcp.exec_with("node0", "true", with_secret("db")), "denied", &["node0"]);
    fails(&lab.mcp.exec_with("web", "true", with_secret("rot")), "unknown_secret", &["Nearest: db."]);
    fails(&lab.mcp.exec_with("web", "true", with_secret("db")), "secret_unavailable", &["db.password"]);
    let failed = lab.convoi.json(&["exec", "--secret-env", "A=root", "web", "--", "false"]);
    fails(&lab.mcp.call("task_retry", json!({"id": failed["id"]})), "denied", &["root"]);
    let runbook = "alias: web\nsteps: [{name: a, env: {A: {secret: root}}, run: 'echo ${#A} >>/tmp/log'}]";
    fails(&lab.mcp.call("runbook_run", json!({"text": runbook})), "denied", &["root"]);
    lab.add_runbook("own", runbook);
    has(&lab.mcp.call("runbook_run", json!({"name": "own"})), json!({"status": "completed"}));
    assert_eq!(lab.take_log(), "11");
}
