//! One command on many servers, from cold and warm.

use std::process::Child;
use std::time::Duration;

use crate::measure::{self, compare, medians, seconds, time};
use crate::support::*;

const FEW: usize = 100;
const MANY: usize = 1000;
const COMMAND: &str = "echo alive";

/// Ending a hundred sessions takes the server a tenth of a turn, which must not be charged to the next one.
fn close_connections(lab: &Lab) {
    lab.convoi.cli(&["daemon", "stop"]);
    until("only the listener is left", || lab.sshd.sh("pgrep -c 'sshd|convoi-runner'") == "1");
}

/// From no connection and no shell, under a hard limit of 1,024 descriptors. Also gives the size of the reply.
fn convoi(lab: &Lab, servers: usize) -> (f64, usize) {
    convoi_on(lab, "node", servers)
}

fn convoi_on(lab: &Lab, prefix: &str, servers: usize) -> (f64, usize) {
    close_connections(lab);
    let mut limited = lab.convoi.program("sh");
    limited.args(["-c", "ulimit -n 1024; exec \"$0\" mcp", env!("CARGO_BIN_EXE_convoi")]);
    let (mut mcp, mut reply) = (Mcp::open(limited), Value::Null);
    let aliases: Vec<_> = (0..servers).map(|n| format!("{prefix}{n}")).collect();
    let arguments = json!({"alias": aliases, "cmd": COMMAND, "wait": 600});
    let call = json!({"name": "task_exec", "arguments": arguments, "_meta": {"progressToken": 1}});
    let taken = seconds(|| reply = mcp.request("tools/call", call));
    let groups = json!([{"count": servers, "stdout": "alive\n"}]);
    has(&reply["result"]["structuredContent"], json!({"status": "completed", "groups": groups}));
    (taken, reply.to_string().len())
}

fn ssh(lab: &Lab) -> f64 {
    close_connections(lab);
    let start = |n| {
        let mut ssh = lab.convoi.program("ssh");
        ssh.args(["-F", "peers", "-l", &format!("node{n}")]).args(["web", COMMAND]).spawn().unwrap()
    };
    let finish = |child: Child| assert_eq!(stdout(&child.wait_with_output().unwrap()), "alive\n");
    seconds(|| (0..FEW).map(start).collect::<Vec<_>>().into_iter().for_each(finish))
}

fn ansible(lab: &Lab) -> f64 {
    close_connections(lab);
    let hosts = (0..FEW).map(|n| format!("node{n} ansible_host=web ansible_user=node{n}\n"));
    lab.convoi.write("work/hosts", hosts.collect::<String>());
    let mut ansible = lab.convoi.program("ansible");
    ansible.args(["all", "-i", "hosts", "-m", "raw", "-a", COMMAND, "-f", "100", "-T", "120"]);
    // Its usual ControlPersist would leave connections for the next round.
    seconds(|| measure::run(ansible.env("ANSIBLE_SSH_ARGS", "-F peers")))
}

fn node_server(lab: &Lab) -> f64 {
    close_connections(lab);
    let mut node = node::start(lab, (0..FEW).map(|n| (format!("node{n}"), format!("node{n}"))));

    seconds(|| {
        assert_eq!(
            node::call(&mut node, "task_exec", json!({"alias": "all", "cmd": COMMAND})).matches("alive").count(),
            FEW
        )
    })
}

/// Every contender has met its servers before: keys are known, and Convoi's folder exists.
fn fleet(servers: usize, key_exchange: &str) -> Lab {
    let lab = measure::lab_with(&format!("MaxStartups 2000\nKexAlgorithms {key_exchange}"));
    lab.add_nodes(servers);
    measure::run(lab.convoi.program("ssh").args(["-F", "peers", "web", "true"]));
    convoi(&lab, servers);
    lab
}

/// Without the start of Python.
fn parallel_ssh(lab: &Lab) -> f64 {
    close_connections(lab);
    let client = format!("{PROJECT}/tests/client");
    let arguments = format!("{} {FEW} '{COMMAND}' alive", lab.sshd.port);
    lab.convoi.sh(&format!("{client}/venv/bin/python {client}/parallel.py {arguments}")).parse().unwrap()
}

fn warm(lab: &mut Lab) {
    let ssh = |n: usize, arguments: &[&str]| {
        let mut ssh = lab.convoi.program("ssh");
        ssh.args(["-F", "peers", "-S", &format!("master{n}"), "-l", &format!("node{n}"), "web"]).args(arguments);
        ssh
    };
    let masters: Vec<_> = (0..FEW).map(|n| ssh(n, &["-MN"]).spawn().unwrap()).collect();
    for n in 0..FEW {
        until("the master is up", || ssh(n, &["-O", "check"]).output().unwrap().status.success());
    }
    lab.convoi.kill();
    let mut mcp = lab.convoi.mcp();
    let mut convoi = || has(&mcp.exec("nodes", COMMAND), json!({"groups": [{"count": FEW, "stdout": "alive\n"}]}));
    convoi();
    let finish = |child: Child| assert_eq!(stdout(&child.wait_with_output().unwrap()), "alive\n");
    let times: [f64; 2] = medians(7, |contender| {
        // So that the tidying after one turn is not charged to the next.
        std::thread::sleep(Duration::from_millis(300));
        seconds(|| match contender {
            0 => convoi(),
            _ => (0..FEW).map(|n| ssh(n, &[COMMAND]).spawn().unwrap()).collect::<Vec<_>>().into_iter().for_each(finish),
        })
    });
    compare("100 servers, warm", &["Convoi", "ssh over ControlMaster"], &times);
    for mut master in masters {
        master.kill().and_then(|()| master.wait()).unwrap();
    }
}

pub fn run() {
    let lab = fleet(FEW, "sntrup761x25519-sha512@openssh.com");
    let times: [f64; 2] = medians(3, |contender| if contender == 0 { convoi(&lab, FEW).0 } else { ssh(&lab) });
    compare("100 servers, sntrup761", &["Convoi", "ssh"], &times);
    drop(lab);
    let mut lab = fleet(FEW, "curve25519-sha256");
    for n in 0..FEW {
        lab.add_server(&format!("plain{n}"), lab.sshd.port, &format!("node{n}"), "shell = 'none'");
    }
    let times: [f64; 6] = medians(5, |contender| match contender {
        0 => convoi(&lab, FEW).0,
        1 => ssh(&lab),
        2 => parallel_ssh(&lab),
        3 => ansible(&lab),
        4 => node_server(&lab),
        _ => convoi_on(&lab, "plain", FEW).0,
    });
    compare("100 servers, curve25519", &["Convoi", "ssh", "parallel-ssh", "ansible", "the Node server"], &times[..5]);
    compare("The same with no runner", &["Convoi", "ssh"], &[times[5], times[1]]);
    warm(&mut lab);
}

pub fn large() {
    let lab = fleet(MANY, "curve25519-sha256");
    let (few, _) = convoi(&lab, FEW);
    let (taken, bytes) = convoi(&lab, MANY);
    let (ratio, memory) = (taken / few, lab.convoi.memory("VmHWM"));
    println!(
        "  1,000 servers: {}, {ratio:.1}× the time of 100; peak {memory:.1} MiB; reply {bytes} bytes",
        time(taken)
    );
}
