//! The dashboard in Chromium, with a large queue and a large output beside small ones.

use crate::measure::{compare, lab};
use crate::queue::fill;
use crate::support::*;

pub fn run() {
    let [large, small] = [(100_000, 1 << 30), (100, 1 << 20)].map(|(jobs, bytes)| {
        let lab = &mut lab();
        fill(&lab.convoi, jobs);
        let id = lab.mcp.start("web", &format!("yes a line of output | head -c {bytes}"), json!({}));
        has(&lab.mcp.ended(&id), json!({"stdout_bytes": bytes}));
        lab.convoi.browse("timing.js", &[&id])
    });
    for (large, small) in large.lines().zip(small.lines()) {
        let [(page, large), (_, small)] = [large, small].map(|line| line.split_once(' ').unwrap());
        let times = [large, small].map(|millis| millis.parse::<f64>().unwrap() / 1000.0);
        compare(&format!("showing {page}"), &["100,000 jobs and 1 GiB", "100 jobs and 1 MiB"], &times);
    }
}
