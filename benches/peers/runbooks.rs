//! A runbook on distant servers, beside the same playbook.

use crate::measure::{self, compare, medians, seconds};
use crate::support::*;

const SERVERS: usize = 20;
const STEPS: usize = 10;
/// Convoi's own key exchange and cipher.
const SSH_ARGUMENTS: &str = "-F peers -o KexAlgorithms=curve25519-sha256 -o Ciphers=aes128-gcm@openssh.com";

fn steps(key: &str, indent: &str) -> String {
    (0..STEPS).map(|n| format!("{indent}- {{name: step{n}, {key}: 'echo {n} >>~/log'}}\n")).collect()
}

fn convoi(lab: &Lab) -> f64 {
    lab.convoi.cli(&["daemon", "stop"]);
    let run = || lab.convoi.mcp().call("runbook_run", json!({"name": "steps"}));
    seconds(|| has(&run(), json!({"status": "completed", "total": SERVERS})))
}

fn ansible(lab: &Lab, strategy: &str) -> f64 {
    let control_path = format!("ControlPath={}/master-%r", lab.convoi.top().display());
    let persist = format!("-o ControlMaster=auto -o ControlPersist=60s -o {control_path}");
    let mut playbook = lab.convoi.program("ansible-playbook");
    playbook.args(["-i", "hosts", "-f", &SERVERS.to_string(), "-T", "120", "playbook.yaml"]).envs([
        ("ANSIBLE_SSH_ARGS", format!("{SSH_ARGUMENTS} {persist}").as_str()),
        ("ANSIBLE_PIPELINING", "true"),
        ("ANSIBLE_STRATEGY", strategy),
        ("ANSIBLE_STRATEGY_PLUGINS", &std::env::var("MITOGEN_STRATEGIES").expect("scripts/bench names them")),
    ]);
    let taken = seconds(|| measure::run(&mut playbook));
    // The next round starts from no connection too.
    for n in 0..SERVERS {
        let exit = ["-F", "peers", "-o", &control_path, "-O", "exit", "-l", &format!("node{n}"), "far"];
        lab.convoi.program("ssh").args(exit).output().unwrap();
    }
    taken
}

pub fn run() {
    let lab = measure::lab_with("MaxStartups 100");
    lab.sshd.add_nodes(SERVERS);
    for n in 0..SERVERS {
        lab.add_server(&format!("node{n}"), lab.relay.port, &format!("node{n}"), "");
    }
    lab.add_runbook("steps", &format!("alias: 'node*'\nsteps:\n{}", steps("run", "")));
    let host =
        |n| format!("node{n} ansible_host=far ansible_user=node{n} ansible_python_interpreter=/usr/bin/python3\n");
    lab.convoi.write("work/hosts", (0..SERVERS).map(host).collect::<String>());
    lab.convoi.write(
        "work/playbook.yaml",
        format!("- hosts: all\n  gather_facts: false\n  tasks:\n{}", steps("shell", "  ")),
    );
    // Every contender has met its servers before: keys are known, and Convoi's folder exists.
    measure::run(lab.convoi.program("ssh").args(["-F", "peers", "far", "true"]));
    convoi(&lab);
    let times: [f64; 3] = medians(3, |contender| {
        lab.sshd.sh("truncate -s 0 /home/node*/log");
        let taken = match contender {
            0 => convoi(&lab),
            1 => ansible(&lab, "linear"),
            _ => ansible(&lab, "mitogen_linear"),
        };
        assert_eq!(lab.sshd.sh("cat /home/node*/log | wc -l"), (SERVERS * STEPS).to_string());
        taken
    });
    compare("10 steps on 20 servers, 50 ms", &["Convoi", "Ansible", "Ansible with Mitogen"], &times);
}
