//! Load, memory and disks.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Fact, Probe};

/// Linux first, then macOS and the BSDs. Each line of the answer starts with what it tells.
pub const SCRIPT: &str = "exec 2>/dev/null; export LC_ALL=C; echo system $(uname -snrm); \
    echo load $(cat /proc/loadavg || sysctl -n vm.loadavg | tr -d '{}'); echo uptime $(cat /proc/uptime); \
    echo cpus $(getconf _NPROCESSORS_ONLN || nproc || sysctl -n hw.ncpu); grep '^Mem' /proc/meminfo; \
    df -Pkl / >/dev/null && cv_local=l; { df -Pk /; df -Pk$cv_local; } | sed 's/^/disk /'";
/// These hold no files of their own. Anything else may be a disk, since ZFS names its own freely.
const NOT_DISKS: &str = "tmpfs devtmpfs udev dev run shm none overlay rootfs efivarfs proc procfs sysfs cgroup cgroup2 \
    cgroup_root devfs fdescfs linprocfs linsysfs map snapfuse squashfuse";

/// What a server does not tell is absent, and never zero.
#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Resources {
    system: Option<String>,
    uptime_seconds: Option<u64>,
    pub load_average: Option<Vec<f64>>,
    pub cpus: Option<u64>,
    pub memory: Option<Memory>,
    /// The root filesystem.
    disk: Option<Disk>,
    pub disks: Vec<Disk>,
}

/// In bytes.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Memory {
    pub total: u64,
    pub used: u64,
    free: Option<u64>,
    pub available: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Disk {
    filesystem: String,
    pub mount: String,
    pub total: u64,
    used: u64,
    pub available: u64,
    pub use_percent: u64,
}

pub fn fact() -> Fact<Resources> {
    Fact { probe: Probe::of(["sh", "-c", SCRIPT]), parse: |output| Some(read(output)) }
}

fn kibibytes(word: &str) -> Option<u64> {
    word.parse::<u64>().ok()?.checked_mul(1024)
}

fn disk(words: &[&str]) -> Option<Disk> {
    let ["disk", device, total, used, available, percent, mount @ ..] = words else { return None };
    // Snaps and other images are full by nature.
    let is_image = device.starts_with("/dev/loop");
    // BusyBox's `df` cannot leave these out.
    let is_remote = device.contains(":/") || device.starts_with("//");
    let is_disk = !is_image && !is_remote && *total != "0" && !NOT_DISKS.split(' ').any(|name| name == *device);
    (mount == ["/"] || is_disk).then_some(())?;
    Some(Disk {
        filesystem: (*device).to_owned(),
        mount: mount.join(" "),
        total: kibibytes(total)?,
        used: kibibytes(used)?,
        available: kibibytes(available).unwrap_or(0),
        use_percent: percent.strip_suffix('%')?.parse().ok()?,
    })
}

pub fn read(output: &str) -> Resources {
    let lines: Vec<Vec<&str>> = output.lines().map(|line| line.split_whitespace().collect()).collect();
    let after =
        |first: &str| lines.iter().find(|words| words.first() == Some(&first)).map_or(&[][..], |words| &words[1..]);
    let bytes = |name| kibibytes(after(name).first()?);
    let memory = bytes("MemTotal:").filter(|total| *total > 0).zip(bytes("MemAvailable:"));
    let loads = after("load").iter().take(3).filter_map(|word| word.parse().ok()).filter(|load: &f64| load.is_finite());
    let disks: indexmap::IndexMap<_, _> =
        lines.iter().filter_map(|it| disk(it)).map(|it| (it.mount.clone(), it)).collect();
    Resources {
        system: Some(after("system").join(" ")).filter(|system| !system.is_empty()),
        uptime_seconds: after("uptime").first().and_then(|word| word.split('.').next()?.parse().ok()),
        load_average: Some(loads.collect::<Vec<_>>()).filter(|loads| !loads.is_empty()),
        cpus: after("cpus").first().and_then(|word| word.parse().ok()),
        memory: memory.map(|(total, available)| Memory {
            total,
            used: total.saturating_sub(available),
            free: bytes("MemFree:"),
            available,
        }),
        disk: disks.get("/").cloned(),
        disks: disks.into_values().collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zfs_datasets_are_disks_and_memory_and_shares_are_not() {
        let found = read(
            "disk rpool/ROOT 100 10 90 10% /\ndisk tank 100 1 99 1% /tank\ndisk tank/db 100 100 0 100% /tank/db\n\
             disk tmpfs 9 9 0 100% /run\ndisk nas:/export 9 9 0 100% /mnt\ndisk //nas/share 9 9 0 100% /media\n",
        );
        let disks: Vec<_> = found.disks.iter().map(|disk| (&disk.mount[..], disk.use_percent)).collect();
        assert_eq!(disks, [("/", 10), ("/tank", 1), ("/tank/db", 100)]);
    }
}
