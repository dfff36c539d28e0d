//! From starting the server to its list of tools, beside the Node server.

use crate::measure::{compare, lab, medians, seconds};
use crate::support::*;

pub fn run() {
    let lab = lab();
    let times: [f64; 3] = medians(11, |contender| {
        lab.convoi.cli(&["daemon", "stop"]);
        let mut server = None;
        seconds(|| {
            let started = match contender {
                0 => Mcp::open(lab.convoi.command(&["mcp"])),
                1 => node::open(&lab.convoi),
                _ => lab.convoi.mcp(),
            };
            assert!(items(&server.insert(started).request("tools/list", json!({}))["result"]["tools"]).len() > 20);
        })
    });
    compare("start to tool list, with no daemon", &["Convoi", "the Node server"], &times[..2]);
    compare("the same with every toolset", &["Convoi", "the Node server"], &[times[2], times[1]]);
}
