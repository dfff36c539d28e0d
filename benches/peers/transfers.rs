//! Large files, small files and trees.

use crate::measure::{LINKS, compare, lab, medians, run as finish, seconds, time, touch_free_memory};
use crate::support::*;

const HOME: &str = "/home/tester";
pub const ROUNDS: usize = 5;

pub struct Route<'a> {
    pub alias: &'a str,
    pub is_upload: bool,
    pub name: &'a str,
}

impl Route<'_> {
    /// The source is `name` on its side, and the destination `copy` on the other.
    fn command(&self, lab: &Lab, contender: &str) -> String {
        let Self { alias, name, .. } = self;
        let ends =
            |remote: &str| if self.is_upload { format!("{name} {remote}copy") } else { format!("{remote}{name} copy") };
        let (usual, verb, convoi) =
            (ends(&format!("{alias}:")), if self.is_upload { "put" } else { "get" }, env!("CARGO_BIN_EXE_convoi"));
        let port = if *alias == "web" { lab.sshd.port } else { lab.relay.port };
        match contender {
            "convoi" => format!("{convoi} sync {usual}"),
            "sftp" => format!("echo {verb} -pR {name} copy | sftp -qF peers -b - {alias}"),
            "rsync -z" => format!("rsync -az -e 'ssh -F peers' {usual}"),
            "scp" => format!("scp -qprF peers {usual}"),
            "rsync" => format!("rsync -a -e 'ssh -F peers' {usual}"),
            _ => format!(
                "rclone copyto --config '' --sftp-disable-hashcheck {}",
                ends(&format!(":sftp,host=127.0.0.1,port={port},user=tester,key_file=../id:"))
            ),
        }
    }

    pub fn paths(&self) -> (String, String) {
        let (from, to) = if self.is_upload { ("work", HOME) } else { (HOME, "work") };
        (format!("{from}/{}", self.name), format!("{to}/copy"))
    }

    /// Every contender logs in within its time, Convoi too: only its daemon is already running.
    pub fn copy(&self, lab: &Lab, contender: &str, is_fresh: bool) -> f64 {
        let (from, to) = self.paths();
        lab.sshd.sh(&format!("{} {to}; sync", if is_fresh { "rm -rf" } else { "test -e" }));
        lab.convoi.kill();
        lab.convoi.cli(&["jobs"]);
        touch_free_memory();
        let taken = seconds(|| finish(lab.convoi.program("sh").args(["-c", &self.command(lab, contender)])));
        lab.sshd.sh(&format!("diff -rq {from} {to}"));
        taken
    }

    pub fn race<const N: usize>(&self, lab: &Lab, work: &str, contenders: [&str; N], is_fresh: bool) {
        let times: [f64; N] = medians(ROUNDS, |contender| self.copy(lab, contenders[contender], is_fresh));
        compare(&format!("{work}, {}", if self.is_upload { "up" } else { "down" }), &contenders, &times);
    }
}

fn make_tree(lab: &Lab, name: &str, files: usize, size: usize) {
    let bytes = 100 * size;
    lab.convoi.sh(&format!(
        "for n in $(seq {}); do mkdir -p {name}/$n; head -c {bytes} /dev/urandom | split -b {size} - {name}/$n/; done",
        files / 100
    ));
}

pub fn large((link, alias): (&str, &str)) {
    let lab = &lab();
    lab.sshd.sh(&format!("head -c 512M /dev/urandom | tee work/large >{HOME}/large"));
    for is_upload in [true, false] {
        let route = Route { alias, is_upload, name: "large" };
        route.race(lab, &format!("512 MiB, {link}"), ["convoi", "sftp", "scp", "rsync", "rclone"], true);
    }
}

pub fn trees() {
    let lab = &lab();
    make_tree(lab, "small", 2000, 4096);
    make_tree(lab, "many", 20_000, 256);
    lab.sshd.sh(&format!("cp -a work/small work/many {HOME}; chown -R tester: {HOME}"));
    for ((link, alias), is_upload) in LINKS.into_iter().flat_map(|link| [(link, true), (link, false)]) {
        let route = |name| Route { alias, is_upload, name };
        route("small/").race(lab, &format!("2,000 files of 4 KiB, {link}"), ["convoi", "rsync"], true);
        route("many/").copy(lab, "rsync", true);
        route("many/").race(lab, &format!("sync of 20,000 unchanged files, {link}"), ["convoi", "rsync"], false);
    }
}

pub fn distant() {
    large(LINKS[1]);
    let lab = &mut lab();
    lab.convoi.sh("head -c 512M /dev/urandom >large");
    let mcp = &mut lab.mcp;
    let command = |mcp: &mut Mcp| {
        medians::<1>(11, |_| seconds(|| has(&mcp.exec("far", "true"), json!({"status": "completed"}))))[0]
    };
    let (alone, job) = (command(mcp), mcp.upload("far", "large", "beside", json!({"wait": 0})));
    mcp.when(text(&job["id"]), |job| job["progress"]["bytes"].as_u64() > Some(32 << 20));
    compare("`true` at 50 ms", &["during an upload", "alone"], &[command(mcp), alone]);
    has(&mcp.status(text(&job["id"])), json!({"status": "running"}));
}

pub fn scale() {
    let lab = &lab();
    lab.convoi.sh("head -c 512M /dev/urandom >tenth; for n in $(seq 10); do cat tenth; done >whole");
    make_tree(lab, "bush", 20_000, 256);
    make_tree(lab, "forest", 200_000, 256);
    for (work, names) in [("5 GiB", ["whole", "tenth"]), ("200,000 files", ["forest", "bush"])] {
        let [(whole, peak), (tenth, _)] = names.map(|name| {
            (Route { alias: "web", is_upload: true, name }.copy(lab, "convoi", true), lab.convoi.memory("VmHWM"))
        });
        println!("  {work}, up: {}, {:.1}× the time of a tenth; peak {peak:.1} MiB", time(whole), whole / tenth);
    }
}
