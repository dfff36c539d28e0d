//! Comparing folders and taking snapshots, beside the Node server.

use crate::measure::{compare, lab, medians, seconds};
use crate::support::*;

pub fn run() {
    let lab = &mut lab();
    lab.convoi.sh("mkdir equal; cd equal; for n in $(seq 100); do mkdir $n; head -c 409600 /dev/urandom | split -b 4096 - $n/; done");
    lab.sshd.sh("cp -a work/equal /srv/equal");
    let mut node = node::start(lab, [("web".to_owned(), "tester".to_owned())].into_iter());
    let folders =
        json!({"source1": here(&lab.convoi.path("work/equal").to_string_lossy()), "source2": on("web", "/srv/equal")});
    let times: [f64; 2] = medians(3, |contender| match contender {
        0 => seconds(|| has(&lab.mcp.call("diff_folders", folders.clone()), json!({"stats": {"identical": 10_000}}))),
        _ => seconds(|| mentions(node::call(&mut node, "diff_folders", folders.clone()), &["\"identical\": 10000"])),
    });
    compare("diff_folders on 10,000 equal files", &["Convoi", "the Node server"], &times);
    let snapshot = json!({"source": {"type": "remote", "alias": "web"}, "paths": ["/srv/fresh"]});
    let times: [f64; 2] = medians(3, |contender| {
        lab.sshd.sh("mkdir -p /srv/fresh; cd /srv/fresh; for n in $(seq 20); do mkdir -p $n; head -c 409600 /dev/urandom | split -b 4096 - $n/; done; sync");
        match contender {
            0 => seconds(|| has(&lab.mcp.call("snapshot_create", snapshot.clone()), json!({"new_objects": 2000}))),
            _ => seconds(|| {
                mentions(node::call(&mut node, "snapshot_create", snapshot.clone()), &["\"newObjects\": 2000"])
            }),
        }
    });
    compare("a snapshot of 2,000 new files", &["Convoi", "the Node server"], &times);
    println!("  peak {:.1} MiB", lab.convoi.memory("VmHWM"));
}
