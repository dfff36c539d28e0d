//! One daemon for a data folder: its start, its privacy and its end.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;

use crate::support::*;

const SERVER: &str = "[servers.web]\nhost = '127.0.0.1'\nport = 1";

#[test]
fn ten_clients_that_start_at_once_share_one_private_daemon() {
    let convoi = Convoi::new(SERVER);
    assert_eq!(convoi.cli(&["daemon", "status"]).status.code(), Some(3));
    assert!(!convoi.path("data").exists(), "status starts nothing");
    std::thread::scope(|scope| {
        (0..10).for_each(|_| drop(scope.spawn(|| convoi.mcp().start("web", "true", json!({})))))
    });
    assert_eq!(items(&convoi.json(&["jobs"])["jobs"]).len(), 10);
    assert_eq!(convoi.sh("cd ../data; cat logs/* | grep -c 'daemon started'; stat -c %a . daemon.sock"), "1\n700\n600");
    has(&convoi.json(&["daemon", "status"]), json!({"running": true, "version": env!("CARGO_PKG_VERSION")}));
    fails(&convoi.json(&["daemon", "run"]), "daemon_running", &["data"]);
}

#[test]
fn a_client_that_names_another_config_is_refused_with_both_paths() {
    let convoi = Convoi::new(SERVER);
    convoi.write("other.toml", "");
    convoi.mcp().start("web", "true", json!({"run_at": "2999-01-01T00:00:00Z"}));
    for _ in 0..2 {
        fails(&convoi.json(&["jobs", "--config", "../other.toml"]), "config_mismatch", &["config.toml", "other.toml"]);
        convoi.kill();
    }
    let unnamed = convoi.command(&["servers"]).env_remove("CONVOI_CONFIG").output().unwrap();
    mentions(stdout(&unnamed), &["web"]);
}

#[test]
fn no_file_is_needed_and_any_length_of_path_will_do() {
    let mut convoi = Convoi::new("");
    let bare = |arguments: &[&str]| {
        convoi.command(arguments).env_remove("CONVOI_CONFIG").env_remove("CONVOI_DATA_DIR").output().unwrap()
    };
    mentions(stdout(&bare(&["servers"])), &["No servers", ".config/convoi/config.toml"]);
    assert!(bare(&["daemon", "stop"]).status.success() && convoi.path("home/.local/share/convoi/queue").exists());
    convoi.sh("mkdir -m 755 shared; touch shared/theirs");
    fails(&convoi.json(&["jobs", "--data-dir", "shared"]), "data_not_private", &["shared"]);
    convoi.variables.push(("CONVOI_DATA_DIR".into(), "long/".repeat(40)));
    has(&convoi.json(&["jobs"]), json!({"jobs": []}));
}

#[test]
fn an_idle_daemon_leaves_but_not_while_work_is_due() {
    let convoi = Convoi::new(&format!("[daemon]\nidle_exit = '200ms'\n{SERVER}"));
    let due = (jiff::Timestamp::now() + std::time::Duration::from_secs(3)).to_string();
    assert!(convoi.cli(&["exec", "--detach", "--run-at", &due, "web", "true"]).status.success());
    until("the daemon leaves", || !convoi.path("data/daemon.sock").exists());
    assert_eq!(convoi.sh("cat ../data/logs/* | grep -o 'job ended\\|daemon stopped'"), "job ended\ndaemon stopped");
}

#[test]
fn the_foreground_daemon_logs_to_stderr_and_stops_on_request() {
    let convoi = Convoi::new("");
    let daemon = convoi.command(&["daemon", "run"]).spawn().unwrap();
    until("it answers", || convoi.pid() == Some(daemon.id().into()));
    assert!(convoi.cli(&["daemon", "stop"]).status.success());
    let output = daemon.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty());
    mentions(stderr(&output), &["daemon started", "daemon stopped"]);
}

#[test]
fn a_client_replaces_a_daemon_older_than_itself() {
    let convoi = Convoi::new("");
    convoi.sh("mkdir -m 700 ../data");
    let listener = UnixListener::bind(convoi.path("data/daemon.sock")).unwrap();
    let older = std::thread::spawn(move || {
        let welcome =
            json!({"Ok": {"version": "0.0.9", "pid": 1, "language": "en", "config": "/", "unfinished_jobs": 0}});
        let greet = |mut client: std::os::unix::net::UnixStream| {
            let hello: Value = serde_json::from_str(&BufReader::new(&client).lines().next().unwrap().unwrap()).unwrap();
            writeln!(client, "{welcome}").unwrap();
            hello["intent"].clone()
        };
        listener.incoming().flatten().take(2).map(greet).collect::<Value>()
    });
    has(&convoi.json(&["jobs"]), json!({"jobs": []}));
    assert_eq!(older.join().unwrap(), json!(["mcp", "stop"]));
}

#[test]
fn a_file_that_never_answers_holds_up_no_other_work() {
    let Lab { mcp, sshd, convoi, .. } = &mut Lab::default();
    convoi.sh("mkfifo ../stuck_key ../stuck_hosts");
    for (alias, setting) in [("key", "key = 'stuck_key'"), ("hosts", "key = 'id'\nknown_hosts = 'stuck_hosts'")] {
        let port = sshd.port;
        convoi.add_config(&format!("[servers.{alias}]\nhost = '127.0.0.1'\nport = {port}\nuser = 'tester'\n{setting}"));
    }
    let printed = mcp.exec("web", "echo kept")["id"].take();
    convoi.sh(&format!("file=$(find ../data -name '{}.1.stdout'); rm $file; mkfifo $file", text(&printed)));
    // With one thread for all tasks, any of them that waited for a file would stop the daemon.
    convoi.kill();
    convoi.variables.push(("TOKIO_WORKER_THREADS".into(), "1".into()));
    convoi.cli(&["jobs"]);
    let pid = convoi.pid().unwrap();
    let mut readers = [convoi.mcp(), convoi.mcp()];
    readers[0].begin("task_output", json!({"id": printed}));
    readers[1].begin("task_status", json!({"id": printed}));
    let mut other = convoi.mcp();
    other.start("key", "true", json!({}));
    other.start("hosts", "true", json!({}));
    let waiting = format!("grep -l 'wait_for_partner\\|fifo_open' /proc/{pid}/task/*/wchan | wc -l");
    until("all four wait for their file", || convoi.sh(&waiting) == "4");
    has(&other.exec("web", "echo meanwhile"), json!({"stdout": "meanwhile\n"}));
    convoi.kill();
}
