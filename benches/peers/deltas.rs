//! Sending less than the files: deltas, compression, and one file to many servers.

use std::fmt::Write;
use std::process::Child;

use crate::measure::{self, compare, lab, medians, seconds};
use crate::transfers::{ROUNDS, Route};

const SIZE: u64 = 200 << 20;
const SERVERS: usize = 50;

fn changed_files() {
    let lab = &lab();
    lab.convoi.sh(&format!("head -c {SIZE} /dev/urandom >old"));
    for (work, change) in [
        ("4 bytes changed", "cp old new; printf abcd | dd of=new bs=1 seek=100000000 conv=notrunc status=none"),
        ("1 KB inserted", "{ head -c 100000000 old; head -c 1000 /dev/urandom; tail -c +100000001 old; } >new"),
    ] {
        lab.convoi.sh(change);
        lab.sshd.sh("cp work/new /home/tester");
        for is_upload in [true, false] {
            let route = Route { alias: "far", is_upload, name: "new" };
            let contenders = ["convoi", "rsync"];
            let mut sent = [0; 2];
            let times: [f64; 2] = medians(ROUNDS, |contender| {
                lab.sshd.sh(&format!(
                    "install -o tester -g tester -m 644 work/old {0}; touch -d 2020-01-01 {0}",
                    route.paths().1
                ));
                let before = lab.relay.carried();
                let taken = route.copy(lab, contenders[contender], false);
                sent[contender] = lab.relay.carried() - before;
                taken
            });
            compare(&format!("200 MiB, {work}, 50 ms, {}", if is_upload { "up" } else { "down" }), &contenders, &times);
            println!("    sent: {:.2?}%", sent.map(|bytes| bytes as f64 * 100.0 / SIZE as f64));
        }
    }
}

/// A web server's log, of 100 MB.
fn log() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let mut log = String::new();
    let mut second = 0;
    while log.len() < 100_000_000 {
        second += random.u32(0..2);
        let client = format!("198.51.{}.{}", random.u8(0..8), random.u8(..));
        let time = format!("{:02}:{:02}:{:02}", second / 3600 % 24, second / 60 % 60, second % 60);
        let page = ["/", "/login", "/api/orders/", "/api/items/", "/static/app.js?v="][random.usize(0..5)];
        let agent = ["Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0", "curl/8.5.0"]
            [random.usize(0..2)];
        let (item, status, size) = (random.u16(..5000), [200, 200, 200, 304, 404][random.usize(0..5)], random.u16(..));
        writeln!(
            log,
            r#"{client} - - [01/Mar/2026:{time} +0000] "GET {page}{item} HTTP/1.1" {status} {size} "-" "{agent}""#
        )
        .unwrap();
    }
    log
}

fn thin_link() {
    let lab = &lab();
    lab.convoi.add_config("[defaults]\ncompression = true");
    lab.convoi.write("work/log", log());
    lab.sshd.sh("cp work/log /home/tester");
    lab.relay.limit(20_000_000 / 8);
    for is_upload in [true, false] {
        Route { alias: "far", is_upload, name: "log" }.race(
            lab,
            "100 MB of logs at 20 Mbit/s",
            ["convoi", "rsync -z"],
            true,
        );
    }
}

fn many_servers() {
    let lab = &measure::lab_with("MaxStartups 200");
    lab.add_nodes(SERVERS);
    lab.convoi.sh("head -c 50M /dev/urandom >release");
    measure::run(lab.convoi.program("ssh").args(["-F", "peers", "web", "true"]));
    let scp =
        |n| lab.convoi.program("scp").args(["-qF", "peers", "release", &format!("node{n}@web:")]).spawn().unwrap();
    let finish = |mut child: Child| assert!(child.wait().unwrap().success());
    let times: [f64; 2] = medians(3, |contender| {
        lab.sshd.sh("rm -f /home/node*/release; sync");
        lab.convoi.kill();
        lab.convoi.cli(&["jobs"]);
        let taken = seconds(|| match contender {
            0 => measure::run(&mut lab.convoi.command(&["cp", "release", "nodes:release"])),
            _ => (0..SERVERS).map(scp).collect::<Vec<_>>().into_iter().for_each(finish),
        });
        lab.sshd.sh(&format!("for n in $(seq 0 {}); do cmp work/release /home/node$n/release; done", SERVERS - 1));
        taken
    });
    compare("50 MiB to 50 servers", &["convoi", "parallel scp"], &times);
}

pub fn run() {
    changed_files();
    thin_link();
    many_servers();
}
