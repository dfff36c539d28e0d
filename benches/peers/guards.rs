//! The cost of the policy and the audit, and many clients over HTTP.

use crate::commands;
use crate::measure::{self, lab, seconds, time};
use crate::support::*;

const RULES: usize = 1000;
const CLIENTS: usize = 200;
const JOBS_EACH: usize = 5;

pub fn run() {
    let lab = &mut lab();
    let rules = |list: &str, pattern: &str| {
        let patterns: Vec<_> = (0..RULES / 4).map(|n| format!("'{}'", pattern.replace('N', &n.to_string()))).collect();
        format!("{list} = [{}]\n", patterns.join(", "))
    };
    let general =
        rules("deny", "denied-N* -x") + &rules("ask", "* --asked-N") + &rules("deny_paths", "/closed/N/*.key");
    // With rules of one server's own, each launch on the other also asks whether it is the same machine.
    lab.convoi.add_config(&format!("[policy]\n{general}[policy.servers.web]\n{}", rules("deny", "true stop N *")));
    fails(&lab.mcp.exec("web", "denied-7 -x"), "denied", &[]);
    commands::warm(lab, "with 1,000 rules, ");

    let (http, script) = (Http::serve(&lab.convoi, ""), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/client/crowd.js"));
    let mut crowd = lab.convoi.program("node");
    crowd.args([script, &http.url, &http.secret, &CLIENTS.to_string(), &JOBS_EACH.to_string()]);
    let taken = seconds(|| measure::run(&mut crowd));
    let marks = lab.sshd.sh("wc -l </tmp/crowd; sort -u /tmp/crowd | wc -l");
    assert_eq!(marks, format!("{0}\n{0}", CLIENTS * JOBS_EACH));
    has(&lab.convoi.json(&["audit", "verify"]), json!({"ok": true}));
    let (jobs, memory) = (CLIENTS * JOBS_EACH, lab.convoi.memory("VmHWM"));
    println!("  {CLIENTS} HTTP clients: {jobs} jobs ran once each, in {}; peak {memory:.1} MiB", time(taken));
}
