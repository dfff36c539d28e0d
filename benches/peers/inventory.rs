//! From no daemon to the first page of a large Ansible inventory.

use crate::measure::{compare, medians, run as finish, seconds};
use crate::support::*;

fn fleet(servers: usize) -> Convoi {
    let convoi = Convoi::new("[inventory]\nansible = ['work/hosts.ini']");
    let host = |number: usize| {
        format!(
            "host{number} ansible_host=10.{}.{}.{} ansible_port=2222\n",
            number >> 16,
            number >> 8 & 255,
            number & 255
        )
    };
    let group = |group: usize| {
        format!(
            "[group{group}:vars]\nansible_user=deploy\n[group{group}]\n{}",
            (group * 100..group * 100 + 100).map(host).collect::<String>()
        )
    };
    convoi.write("work/hosts.ini", (0..servers / 100).map(group).collect::<String>());
    convoi
}

pub fn run() {
    let fleets = [10_000, 100_000].map(|servers| (fleet(servers), servers));
    let [small, large, peer] = medians(5, |contender| match fleets.get(contender) {
        Some((convoi, servers)) => {
            convoi.kill();
            seconds(|| has(&convoi.json(&["call", "server_list"]), json!({"total": servers, "problems": null})))
        }
        None => seconds(|| finish(fleets[0].0.program("ansible-inventory").args(["--list", "-i", "hosts.ini"]))),
    });
    compare("10,000 servers", &["convoi", "ansible-inventory --list"], &[small, peer]);
    compare("ten times as many", &["100,000 servers", "10,000 servers"], &[large, small]);
}
