//! A data folder on a small filesystem, which lives as long as this value.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use super::{Convoi, shell};

pub struct SmallDisk {
    holder: Child,
    folder: std::path::PathBuf,
}

impl SmallDisk {
    /// Every process reaches the mount through `/proc`. The socket, whose path must be a real one, stays outside.
    pub fn for_data(convoi: &Convoi, mebibytes: u32) -> Self {
        convoi.kill();
        convoi.sh("rm -rf ../data; mkdir disk; mkdir -m 700 ../data");
        let mount = format!("mount -t tmpfs -o size={mebibytes}m none disk; echo mounted; exec cat");
        let mut holder = convoi.program("unshare");
        let mut holder =
            holder.args(["--map-root-user", "--mount", "sh", "-ec", &mount]).stdin(Stdio::piped()).spawn().unwrap();
        assert!(BufReader::new(holder.stdout.take().unwrap()).lines().next().is_some());
        let folder = format!("/proc/{}/cwd/disk", holder.id());
        convoi.sh(&format!(
            "mkdir -m 700 {folder}/queue {folder}/output
            for name in queue output audit.jsonl queue.witness; do ln -s {folder}/$name ../data; done"
        ));
        Self { holder, folder: folder.into() }
    }

    pub fn fill(&self) {
        shell(&self.folder, "cat /dev/zero >>filler || true");
    }

    pub fn free(&self) {
        shell(&self.folder, "rm filler");
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        drop(self.holder.stdin.take());
        drop(self.holder.wait());
    }
}
