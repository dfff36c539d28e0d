//! Searching a long history, and much output.

use crate::measure::{compare, lab, medians, seconds, time};
use crate::queue::fill;
use crate::support::*;

const JOBS_WITH_OUTPUT: usize = 64;

/// Every page. Returns the jobs found, and how many pages it took.
fn search(mcp: &mut Mcp, mut asked: Value) -> (usize, usize) {
    let mut found = 0;
    for pages in 1..1000 {
        let page = mcp.call("task_queue", asked.clone());
        found += items(&page["jobs"]).len();
        asked["cursor"] = page["next_cursor"].clone();
        if asked["cursor"].is_null() {
            return (found, pages);
        }
    }
    panic!("the search never ended");
}

fn by_command() {
    let convoi = Convoi::new(&format!("[servers.web]\nhost = '127.0.0.1'\nport = {}", free_port()));
    fill(&convoi, 1_000_000);
    convoi.kill();
    let mut mcp = convoi.mcp();
    for (what, text) in [("that no job has", "needle"), ("that every job has", "true")] {
        let mut page = Value::Null;
        let [first] = medians(5, |_| seconds(|| page = mcp.call("task_queue", json!({"search": text}))));
        println!(
            "  1,000,000 jobs, a command {what}: first page {}, over {} jobs",
            time(first),
            page["searched"]["jobs"]
        );
    }
    let mut pages = 0;
    let whole = seconds(|| pages = search(&mut mcp, json!({"search": "needle"})).1);
    println!("  to the end: {} in {pages} pages; peak {:.1} MiB", time(whole), convoi.memory("VmHWM"));
}

fn by_output() {
    let Lab { mcp, convoi, .. } = &mut lab();
    mcp.exec("web", "echo disk $(echo full) at 97%");
    let printing = "seq -f 'worker %g: a request was served in the usual time' 400000 | head -c 16M";
    for _ in 0..JOBS_WITH_OUTPUT {
        has(&mcp.exec("web", printing), json!({"stdout_bytes": (1 << 30) / JOBS_WITH_OUTPUT}));
    }
    convoi.kill();
    for pattern in ["disk full", "(disk|inode)s? full at [0-9]+%"] {
        let times: [f64; 2] = medians(7, |contender| match contender {
            0 => seconds(|| assert_eq!(search(mcp, json!({"output": pattern})).0, 1)),
            _ => seconds(|| assert_eq!(convoi.sh(&format!("grep -rE '{pattern}' ../data/output")).lines().count(), 1)),
        });
        compare(&format!("`{pattern}` in 1 GiB of output"), &["convoi", "grep -r"], &times);
    }
    println!("  the daemon's peak: {:.1} MiB", convoi.memory("VmHWM"));
}

pub fn run() {
    by_output();
    by_command();
}
