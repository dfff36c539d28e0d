//! A warm command, and the daemon's memory.

use std::process::Command;
use std::time::Duration;

use crate::measure::{LINKS, compare, lab, medians, run as finish, seconds};
use crate::support::*;

/// So that the tidying after one turn is not charged to the next.
const SETTLE: Duration = Duration::from_millis(20);

pub fn warm(Lab { mcp, convoi, .. }: &mut Lab, setting: &str) {
    for ((link, alias), rounds) in LINKS.into_iter().zip([301, 51]) {
        let ssh = |arguments: &[&str]| {
            let mut ssh = convoi.program("ssh");
            ssh.args(["-F", "peers", "-S", alias]).args(arguments);
            ssh
        };
        let mut master = ssh(&["-MN", alias]).spawn().unwrap();
        until("the master is up", || ssh(&["-O", "check", alias]).output().unwrap().status.success());
        mcp.exec(alias, "true");
        let times: [f64; 2] = medians(rounds, |contender| {
            std::thread::sleep(SETTLE);
            match contender {
                0 => seconds(|| has(&mcp.exec(alias, "true"), json!({"status": "completed", "durable": true}))),
                _ => seconds(|| finish(&mut ssh(&[alias, "true"]))),
            }
        });
        compare(&format!("{setting}warm `true`, {link}"), &["convoi", "ssh over ControlMaster"], &times);
        let runs: [f64; 2] = medians(rounds / 20 + 3, |contender| {
            let mut one = || match contender {
                0 => has(&mcp.exec(alias, "true"), json!({"status": "completed"})),
                _ => finish(&mut ssh(&[alias, "true"])),
            };
            seconds(|| (0..20).for_each(|_| one()))
        });
        compare(&format!("{setting}20 with no pause, {link}"), &["convoi", "ssh over ControlMaster"], &runs);
        finish(&mut ssh(&["-O", "exit", alias]));
        master.wait().unwrap();
    }
}

/// The container numbers its own processes, one after the other.
fn processes(Lab { mcp, convoi, sshd, .. }: &mut Lab) {
    let last_pid = || sshd.sh("read -r pid _ </proc/self/stat; echo $pid").parse::<u32>().unwrap();
    convoi.kill();
    let [cold, warm] = [(); 2].map(|()| {
        let before = last_pid();
        has(&mcp.exec("web", "echo hi"), json!({"stdout": "hi\n", "durable": true}));
        std::thread::sleep(SETTLE * 10);
        last_pid() - before - 1
    });
    println!("  processes on the server for `echo hi`: {cold} cold, {warm} warm");
}

fn idle_memory(setting: &str) {
    let Lab { mcp, convoi, .. } = &mut lab();
    mcp.exec("web", "true");
    let [resident, code] = ["VmRSS", "RssFile"].map(|field| convoi.memory(field));
    println!("  daemon, idle after a job, {setting}: {resident:.1} MiB, of which {code:.1} are mapped code");
}

pub fn run() {
    // Linux maps a file that has just been written in larger pieces than one that it reads from the disk.
    idle_memory("as the system's cache has it");
    let program = env!("CARGO_BIN_EXE_convoi");
    finish(Command::new("sync").arg(program));
    finish(Command::new("dd").args([&format!("if={program}"), "iflag=nocache", "count=0"]));
    idle_memory("read from the disk");
    let lab = &mut lab();
    warm(lab, "");
    processes(lab);
    let Lab { mcp, convoi, .. } = lab;
    convoi.kill();
    let id = mcp.start("web", "yes 'a line of output' | head -c 1G", json!({}));
    let job = mcp.ended(&id);
    has(&job, json!({"status": "completed", "stdout_bytes": 1 << 30}));
    let reply = mcp.request("tools/call", json!({"name": "task_status", "arguments": {"id": id}})).to_string().len();
    println!("  1 GiB of output: peak {:.1} MiB, reply {reply} bytes", convoi.memory("VmHWM"));
}
