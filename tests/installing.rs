//! What fits Convoi into a machine: clients' lines, the service, completions, the man page and colour.

use std::os::unix::process::CommandExt;

use crate::support::*;

/// With `convoi` on the PATH.
fn script(convoi: &Convoi, shell: &str, script: &str) -> String {
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_convoi")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let output = convoi.program(shell).env("PATH", path).args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", stderr(&output));
    stdout(&output)
}

#[test]
fn the_line_for_each_client_starts_the_server() {
    let convoi = Convoi::new("");
    let data = convoi.path("it's a $folder");
    let clients = convoi.json(&["init", "--clients", "--data-dir", data.to_str().unwrap()])["clients"].take();
    let words = |client: &str| shlex::split(text(&clients[client])).unwrap();
    let of_json = |server: &Value| {
        [&server["command"]].into_iter().chain(items(&server["args"])).map(|it| text(it).to_owned()).collect()
    };
    let listed =
        |client: &str| of_json(&serde_json::from_str::<Value>(text(&clients[client])).unwrap()["mcpServers"]["convoi"]);
    let after_dashes = |client| words(client).into_iter().skip_while(|word| word != "--").skip(1).collect();
    let lines: [Vec<String>; 5] = [
        after_dashes("claude_code"),
        listed("claude_desktop"),
        after_dashes("codex"),
        listed("cursor"),
        of_json(&serde_json::from_str(&words("vs_code")[2]).unwrap()),
    ];
    assert!(lines.iter().all(|line| *line == lines[0]));
    assert!(words("codex").windows(2).any(|pair| pair == ["--env", "SSH_AUTH_SOCK=$SSH_AUTH_SOCK"]));
    let table: Value = toml::from_str(text(&clients["codex_config"])).unwrap();
    has(
        &table["mcp_servers"]["convoi"],
        json!({"command": lines[0][0], "args": lines[0][1..], "env_vars": ["SSH_AUTH_SOCK"]}),
    );
    let mut command = convoi.program(&lines[0][0]);
    command.args(&lines[0][1..]).env_remove("CONVOI_CONFIG").env_remove("CONVOI_DATA_DIR");
    has(&Mcp::open(command).call("task_queue", json!({})), json!({"jobs": []}));
    has(
        &convoi.json(&["daemon", "stop", "--data-dir", data.to_str().unwrap()]),
        json!({"config": convoi.path("config.toml")}),
    );
}

#[test]
fn the_service_takes_over_from_a_daemon_that_a_client_started() {
    let convoi = Convoi::new("");
    convoi.cli(&["jobs"]);
    let (earlier, unit) = (convoi.pid(), stdout(&convoi.cli(&["daemon", "service", "systemd"])));
    let words = shlex::split(unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap()).unwrap();
    let mut service = convoi.program(&words[0]).args(&words[1..]).process_group(0).spawn().unwrap();
    until("the service has the folder", || convoi.pid() == Some(service.id().into()) && earlier.is_some());
    convoi.cli(&["daemon", "stop"]);
    assert!(service.wait().unwrap().success());
    let read = "import plistlib, sys; print(*plistlib.loads(sys.stdin.buffer.read())['ProgramArguments'][1:6])";
    let agent =
        script(&convoi, "sh", &format!("convoi daemon service launchd --data-dir '/a <&> b' | python3 -c \"{read}\""));
    assert_eq!(agent, "daemon run --replace --data-dir /a <&> b\n");
}

#[test]
fn a_daemon_and_its_client_outlive_the_package_cache_that_they_came_from() {
    let convoi = Convoi::new("");
    convoi.sh(&format!("mkdir -p cache/node_modules; cp {} cache/node_modules", env!("CARGO_BIN_EXE_convoi")));
    let cached = |words: &[&str]| {
        let mut command = convoi.program(convoi.path("work/cache/node_modules/convoi").to_str().unwrap());
        command.args(words);
        command
    };
    let copy = convoi.path("data/bin/convoi");
    for lines in [["daemon", "service"], ["init", "--clients"]].map(|words| stdout(&cached(&words).output().unwrap())) {
        assert!(lines.contains(copy.to_str().unwrap()) && !lines.contains("node_modules"), "{lines}");
    }
    let mut mcp = Mcp::open(cached(&["mcp"]));
    convoi.sh("rm -r cache");
    has(&mcp.call("task_queue", json!({})), json!({"jobs": []}));
    convoi.kill();
    has(&mcp.call("task_queue", json!({})), json!({"jobs": []}));
    assert_eq!(std::fs::read_link(format!("/proc/{}/exe", convoi.pid().unwrap())).unwrap(), copy);
}

#[test]
fn bash_completes_verbs_flags_and_servers_without_starting_a_daemon() {
    let convoi = Convoi::new("[servers.web1]\nhost = 'a'\ngroups = ['west']\n[servers.db]\nhost = 'b'");
    let complete = |line: &str| {
        let call = "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMP_TYPE=9; _clap_complete_convoi convoi ${COMP_WORDS[-1]}";
        let steps = format!(
            "source <(convoi completions bash); set +e; COMP_WORDS=({line}); {call} 2>/dev/null; echo ${{COMPREPLY[@]}}"
        );
        script(&convoi, "bash", &steps)
    };
    assert_eq!(complete("convoi dash"), "dashboard\n");
    assert_eq!(complete("convoi exec --can"), "--canary\n");
    assert_eq!(complete("convoi exec w"), "web1\n");
    assert_eq!(complete("convoi jobs --alias g"), "group:west\n");
    assert_eq!(convoi.pid(), None);
    ["zsh", "fish"]
        .into_iter()
        .for_each(|shell| mentions(stdout(&convoi.cli(&["completions", shell])), &["CONVOI_COMPLETE"]));
    fails(&convoi.json(&["completions", "csh"]), "usage", &["csh"]);
}

#[test]
fn each_verb_has_a_man_page_in_the_readers_language() {
    let convoi = Convoi::new("language = 'fr'");
    mentions(stdout(&convoi.cli(&["man"])), &[".TH convoi 1", "convoi\\-dashboard(1)"]);
    assert!(convoi.cli(&["man", "pages"]).status.success());
    mentions(convoi.read("work/pages/convoi-schedules-set.1"), &["\\-\\-cron", "Exemple"]);
}

#[test]
fn a_terminal_gets_colour_and_tables_that_fit_unless_it_declines() {
    let convoi = Convoi::new(&format!("[servers.gone]\nhost = '127.0.0.1'\nport = {}", free_port()));
    convoi.cli(&["exec", "gone", "--", &"long ".repeat(50)]);
    let on_terminal = |before: &str| {
        script(&convoi, "sh", &format!("TERM=xterm {before} script -qc 'stty cols 70 rows 40; convoi jobs' /dev/null"))
    };
    mentions(on_terminal(""), &["\x1b[31mfailed\x1b[0m"]);
    let plain = on_terminal("NO_COLOR=1");
    assert!(
        plain.contains("failed") && !plain.contains('\x1b') && plain.lines().all(|line| line.chars().count() <= 70),
        "{plain}"
    );
    assert!(!stdout(&convoi.cli(&["jobs"])).contains('\x1b'));
}
