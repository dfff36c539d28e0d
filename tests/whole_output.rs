//! The command line gives all the output of any number of servers.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::*;

fn lab(nodes: usize) -> Lab {
    let lab = Lab::default();
    lab.add_nodes(nodes);
    lab
}

#[test]
fn a_batch_prints_every_byte_of_every_server() {
    let Lab { convoi, mcp, .. } = &mut lab(25);
    let counted = convoi.cli(&["exec", "node[0-2]", "--", "seq 30000; printf '\\377'"]);
    assert!(counted.status.success());
    assert_eq!(stdout(&counted).lines().filter(|line| *line == "15000").count(), 3);
    assert_eq!(counted.stdout.iter().filter(|byte| **byte == 0xff).count(), 3);

    let script = "seq 3000 | sed s/^/$USER-/; echo \"$USER é\" >&2";
    let batch = convoi.json(&["exec", "nodes", "--", script]);
    assert_eq!((items(&batch["groups"]).len(), items(&batch["tasks"]).len()), (25, 25));
    for group in items(&batch["groups"]) {
        let (alias, lines) = (text(&group["aliases"][0]), text(&group["stdout"]).lines().count());
        assert_eq!(
            (lines, text(&group["stderr"]), &group["truncated"]),
            (3000, &format!("{alias} é\n")[..], &Value::Null)
        );
    }
    let id = text(&batch["batch_id"]);
    for verb in ["logs", "wait"] {
        assert_eq!(
            stdout(&convoi.cli(&[verb, id])).lines().filter(|line| line.ends_with("-1500")).count(),
            25,
            "{verb}"
        );
    }
    mentions(stderr(&convoi.cli(&["status", id])), &["excerpt", "convoi logs"]);
    let job = convoi.json(&["exec", "web", "--", "seq 300000"]);
    assert_eq!((text(&job["stdout"]).lines().count(), &job["truncated"]), (300_000, &json!(false)));

    has(&mcp.call("task_output", json!({"id": id, "alias": "node7", "tail": 1})), json!({"data": "node7-3000\n"}));
    fails(&mcp.call("task_output", json!({"id": id})), "bad_argument", &["batch"]);
    fails(&mcp.call("task_output", json!({"id": id, "alias": "nod7"})), "bad_argument", &["node7"]);
    let step =
        |name| json!({"name": name, "tool": "task_exec", "arguments": {"alias": "web", "cmd": format!("echo {name}")}});
    let workflow = mcp.call("task_workflow", json!({"steps": [step("one"), step("two")]}))["batch_id"].take();
    fails(&mcp.call("task_output", json!({"id": workflow, "alias": "web"})), "missing_argument", &["one, two"]);
    has(&mcp.call("task_output", json!({"id": workflow, "alias": "web", "step": "two"})), json!({"data": "two\n"}));
}

#[test]
fn the_client_needs_little_memory_and_fails_when_output_was_dropped() {
    let Lab { convoi, .. } = &mut lab(2);
    for form in ["", "--json", "--stream"] {
        let run = format!("\"$0\" exec {form} nodes -- 'yes $USER-of-some-length | head -c 20000000' | wc -c");
        let output =
            convoi.program("time").args(["-f", "%M", "sh", "-c", &run, env!("CARGO_BIN_EXE_convoi")]).output().unwrap();
        assert!(stdout(&output).trim().parse::<u64>().unwrap() > 40_000_000, "{form}: {}", stderr(&output));
        let kibibytes: u64 = stderr(&output).lines().last().unwrap().parse().unwrap();
        assert!(kibibytes < 70_000, "{form}: {kibibytes}");
    }
    convoi.add_config("[limits]\njob_output = '64 KiB'");
    for form in [&[][..], &["--stream"]] {
        let cut = convoi.cli(&[&["exec"], form, &["nodes", "--", "seq 500000"]].concat());
        assert_eq!(cut.status.code(), Some(255));
        mentions(stdout(&cut) + &stderr(&cut), &["was not kept"]);
    }
}

#[test]
fn lines_stream_as_they_come_after_their_servers_name() {
    let Lab { convoi, sshd, mcp, .. } = &mut lab(2);
    let script = "printf 'one\\nt'; until [ -e /tmp/go ]; do sleep 0.05; done; printf 'wo\\nend'; echo oops >&2; [ $USER = node0 ]";
    let id = mcp.start("nodes", script, json!({}));
    let mut clients = [&["exec", "--stream", "nodes", "--", script][..], &["logs", "-f", &id]].map(|arguments| {
        let mut child = convoi.command(arguments).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut first = [lines.next().unwrap(), lines.next().unwrap()];
        first.sort();
        assert_eq!(first, ["node0: one", "node1: one"]);
        Some((child, lines))
    });
    convoi.kill();
    sshd.sh("touch /tmp/go");
    for (client, code) in clients.iter_mut().zip([1, 0]) {
        let (child, lines) = client.take().unwrap();
        let mut rest: Vec<_> = lines.collect();
        rest.sort();
        assert_eq!(rest, ["node0: end", "node0: two", "node1: end", "node1: two"]);
        let ended = child.wait_with_output().unwrap();
        assert_eq!(ended.status.code(), Some(code));
        mentions(stderr(&ended), &["node0: oops\n", "node1: oops\n", "[exit_status]"]);
    }
    let long = convoi.cli(&["exec", "--stream", "web", "--", "head -c 3000000 /dev/zero | tr '\\0' x"]);
    assert!(stdout(&long) == format!("web: {}\n", "x".repeat(3_000_000)));
    assert_eq!(convoi.cli(&["exec", "--stream", "--json", "web", "--", "true"]).status.code(), Some(2));
}

#[test]
fn input_that_is_not_sent_and_work_that_has_not_ended_are_pointed_out() {
    let Lab { convoi, .. } = &mut Lab::default();
    let piped = |feed: &str, flags: &str| {
        let line = format!("{feed} | \"$0\" exec {flags} web -- cat");
        let output = convoi.program("sh").args(["-c", &line, env!("CARGO_BIN_EXE_convoi")]).output().unwrap();
        assert!(output.status.success());
        (stdout(&output), stderr(&output).contains("--stdin"))
    };
    assert_eq!(piped("echo data", ""), (String::new(), true));
    assert_eq!(piped("echo data", "--stdin"), ("data\n".into(), false));
    assert_eq!(piped("true", ""), (String::new(), false));

    let slow = r#"{"alias": "web", "cmd": "sleep 1; exit 3", "wait": 0}"#;
    let left = convoi.command(&["call", "task_exec", slow]).stdin(Stdio::null()).output().unwrap();
    assert!(left.status.success() && stderr(&left).contains("--wait"));
    let followed = convoi.cli(&["call", "--wait", "task_exec", slow]);
    assert_eq!((followed.status.code(), stderr(&followed)), (Some(1), String::new()));
    has(&serde_json::from_slice(&followed.stdout).unwrap(), json!({"exit_code": 3}));
}
#[test]
fn jobs_are_kept_past_keep_size_while_the_command_line_prints_them() {
    let Lab { convoi, mcp, .. } = &mut lab(3);
    convoi.add_config("[queue]\nkeep_size = '1 MiB'");
    let mut client = convoi.command(&["exec", "nodes", "--", "yes $USER | head -c 900000"]).spawn().unwrap();
    let mut lines = BufReader::new(client.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next().unwrap();
    // Retention has passed over the batch once it has forgotten a later job.
    let later = [0, 1].map(|_| mcp.exec("web", "yes | head -c 900000")["id"].take());
    until("a later job is forgotten", || mcp.status(text(&later[0])).get("error").is_some());
    assert_eq!(lines.filter(|line| line.starts_with("node")).count(), 3 * 150_000);
    assert!(client.wait().unwrap().success());
    until("the batch is forgotten", || items(&mcp.call("task_queue", json!({}))["jobs"]).len() == 1);
}
